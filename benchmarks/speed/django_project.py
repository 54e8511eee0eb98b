"""The tree as a Django project on one soft-delete package. It reads `VERB KEY` lines and answers with seconds."""

import contextlib
import sys
import tempfile
from pathlib import Path

import django
import pymysql
import sqlalchemy as sa
from django.conf import settings
from django.core.management import call_command
from django.db import transaction

from benchmarks.speed.measure import timed

MODELS = """
from django.db import models
from {module} import {base} as Base

class Customer({root}):
    name = models.CharField(max_length=40)
    {policy}
    class Meta:
        db_table = "customer"

class Order({child}):
    customer = models.ForeignKey(Customer, models.CASCADE)
    note = models.CharField(max_length=40)
    {policy}
    class Meta:
        db_table = "orders"

class Line({child}):
    order = models.ForeignKey(Order, models.CASCADE)
    quantity = models.IntegerField()
    note = models.CharField(max_length=40)
    {policy}
    class Meta:
        db_table = "line"
"""

# The app, the base class, and the manager that sees deleted rows.
FLAVOURS = {
    "marked": ("reprieve.django", "reprieve.django.models", "SoftDeleteModel", "all_objects"),
    "moved": ("reprieve.django", "reprieve.django.models", "SoftDeleteModel", "all_objects"),
    "guitars": ("guitars", "guitars.models", "SoftDeletableModel", "_all_objects"),
    "django_resurrected": (None, "django_resurrected.models", "SoftDeleteModel", "all_objects"),
    "safedelete": ("safedelete", "safedelete.models", "SafeDeleteModel", "all_objects"),
}
RESTORE = {
    "guitars": lambda row: type(row)._all_objects.filter(pk=row.pk).update(_deleted_at=None),
    "django_resurrected": lambda row: row.restore(with_related=True),
    "safedelete": lambda row: row.undelete(),
}


def database_settings(url):
    pymysql.install_as_MySQLdb()
    engine = {"sqlite": "sqlite3"}.get(url.get_backend_name(), url.get_backend_name())
    database = {"ENGINE": f"django.db.backends.{engine}", "NAME": url.database, "USER": url.username or ""}
    return database | {"PASSWORD": url.password or "", "HOST": url.host or "", "PORT": url.port or ""}


def set_up(flavour, url, folder):
    app, module, base, _ = FLAVOURS[flavour]
    policy = "_safedelete_policy = __import__('safedelete').SOFT_DELETE_CASCADE" if flavour == "safedelete" else ""
    child = "models.Model" if flavour == "moved" else "Base"
    (folder / "tree").mkdir()
    (folder / "tree/__init__.py").touch()
    (folder / "tree/models.py").write_text(
        MODELS.format(module=module, base=base, root="Base", child=child, policy=policy)
    )
    sys.path.insert(0, str(folder))
    settings.configure(
        DATABASES={"default": database_settings(url)},
        INSTALLED_APPS=[*filter(None, [app]), "tree"],
        LOCAL_APPS=["tree"],
        DEFAULT_AUTO_FIELD="django.db.models.AutoField",
    )
    django.setup()
    with contextlib.redirect_stdout(sys.stderr):
        call_command("makemigrations", "tree", verbosity=0)
        call_command("migrate", verbosity=0)


def main():
    flavour = sys.argv[1]
    with tempfile.TemporaryDirectory() as folder:
        set_up(flavour, sa.make_url(sys.argv[2]), Path(folder))
        from tree.models import Customer, Line

        verbs = {"delete": lambda row: row.delete(), "restore": RESTORE.get(flavour, lambda row: row.restore())}
        for verb, key in map(str.split, sys.stdin):
            seconds = 0
            if verb in verbs:
                row = getattr(Customer, FLAVOURS[flavour][3]).get(pk=key)
                # Some of the peers open no transaction of their own, and would pay for a commit per row.
                seconds, _ = timed(
                    verbs[verb] if flavour in ("marked", "moved") else transaction.atomic(verbs[verb]), row
                )
                if Line.objects.filter(order__customer_id=key).exists() != (verb == "restore"):
                    sys.exit(f"{flavour} did not {verb} the lines of customer {key}")
            print(seconds, flush=True)


if __name__ == "__main__":
    main()
