"""Erase user 1 of `benchmarks.privacy` with django-gdpr-assist, and print how many seconds that took.

Only the user is a private model, which is its quickest setting: it then logs one row, and not each of them.
"""

import sys
import time

import django
import sqlalchemy as sa
from django.conf import settings
from django.core.management import call_command
from django.db import models

from benchmarks.speed.django_project import database_settings


def configure(url):
    settings.configure(
        DATABASES={
            "default": database_settings(url),
            "gdpr_log": {"ENGINE": "django.db.backends.sqlite3", "NAME": ":memory:"},
        },
        DATABASE_ROUTERS=["gdpr_assist.routers.EventLogRouter"],
        INSTALLED_APPS=["django.contrib.contenttypes", "gdpr_assist", "benchmarks"],
        DEFAULT_AUTO_FIELD="django.db.models.AutoField",
    )
    django.setup()
    for database in settings.DATABASES:
        call_command("migrate", database=database, verbosity=0)


def model(name, /, **fields):
    meta = type("Meta", (), {"app_label": "benchmarks", "db_table": name})
    return type(name.title(), (models.Model,), {"__module__": __name__, "Meta": meta, **fields})


def main():
    configure(sa.make_url(sys.argv[1]))
    private = type("PrivacyMeta", (), {"fields": ["name", "email"]})
    users = model("users", name=models.TextField(), email=models.TextField(), PrivacyMeta=private)
    orders = model("orders", user=models.ForeignKey(users, models.CASCADE), address=models.TextField())
    price = models.DecimalField(max_digits=10, decimal_places=2)
    model("items", order=models.ForeignKey(orders, models.CASCADE), title=models.TextField(), price=price)
    user, start = users.objects.get(pk=1), time.perf_counter()
    user.delete()
    print(time.perf_counter() - start)


if __name__ == "__main__":
    main()
