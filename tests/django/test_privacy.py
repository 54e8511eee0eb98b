"""`KEEP` and `TrashMeta.personal`, erasing and exporting instances, and jobs."""

import pytest

MODELS = """
from django.db import models
from reprieve.django import KEEP
from reprieve.django.models import SoftDeleteModel

class Author({base}):
    name = models.CharField(max_length=40)

    class TrashMeta:
        personal = ["name"]

class Book(models.Model):
    author = models.ForeignKey(Author, models.CASCADE)

class Invoice(models.Model):
    author = models.ForeignKey(Author, KEEP)
    billed_to = models.CharField(max_length=40, db_column="addressee")

    class TrashMeta:
        personal = {{"{personal}": "A former customer"}}
"""
STORY = """
from django.core.management import call_command
from library.models import *
from reprieve.django import acting, export, get_trash, in_background

aiko, bo, cy = (Author.objects.create(name=name) for name in ("Aiko", "Bo", "Cy"))
for author in (aiko, bo, cy):
    Book.objects.create(author=author)
    Invoice.objects.create(author=author, billed_to=author.name)

assert aiko.delete() == (2, {"library.Author": 1, "library.Book": 1})
for invoices in (Invoice.objects, Invoice.objects.select_related("author"), Invoice.objects.prefetch_related("author")):
    assert [each.author.name for each in invoices.order_by("id")] == ["Aiko", "Bo", "Cy"]
assert not Author.objects.filter(invoice__billed_to="Aiko")
invoice = Invoice.objects.get(billed_to="Aiko")
invoice.full_clean()
invoice.save()
assert export(aiko).counts == {"library_author": 1, "library_book": 1, "library_invoice": 1}
assert aiko.erase(reason="request 7").kept == {"library_invoice": 1}
invoice = Invoice.objects.get(pk=invoice.pk)
assert invoice.billed_to == "A former customer" and "Aiko" not in invoice.author.name

trash = get_trash()
with acting() as made:
    Author.objects.filter(name="Bo").delete(background=True)
assert (Author.objects.count(), len(trash.jobs())) == (1, 1)
with in_background():
    Author.objects.create(name="Di").delete()
assert len(trash.jobs()) == 2
call_command("reprieve", "work")
assert (Book.objects.count(), trash.jobs()) == (1, ())
trash.restore(made[0][1].id, background=True)
assert cy.erase(background=True).state == "erasing"
call_command("reprieve", "work")
assert [each.author.name for each in Book.objects.all()] == ["Bo"]
print(list(Invoice.objects.order_by("id").values_list("billed_to", flat=True)))
"""


def test_invoices_outlive_their_author(library):
    library.write("library/models.py", MODELS.format(base="SoftDeleteModel", personal="billed_to"))
    library.migrate()
    assert "reprieve.django.KEEP" in (library.folder / "library/migrations/0001_initial.py").read_text()
    assert library.shell(STORY).endswith("['A former customer', 'Bo', 'A former customer']")


@pytest.mark.engines("sqlite")
def test_what_cannot_work_is_found_by_check(library):
    library.write("library/models.py", MODELS.format(base="models.Model", personal="biled_to"))
    found = library.manage("check", status=1)
    assert "reprieve.E008" in found and "reprieve.E009" in found and "biled_to" in found
