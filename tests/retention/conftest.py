import pytest

from reprieve.sql import batches
from tests.retention.support import Shop

WAYS = {"moving": (), "marking": ("users", "orders", "items", "invoices"), "mixed": ("users", "items", "invoices")}


@pytest.fixture(params=WAYS)
def shop(request, db):
    return Shop(db, WAYS[request.param])


@pytest.fixture(params=["inline", "spilled"])
def any_size(request, monkeypatch):
    """Also run with every set of keys in a temporary table, as large ones are."""
    if request.param == "spilled":
        monkeypatch.setattr(batches, "INLINE_ROWS", 0)
