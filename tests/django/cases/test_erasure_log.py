"""The erasure log, in transactions that Django ends."""

import json

import pytest
from django.db import transaction

from reprieve.django import get_trash
from tests.django.shop.models import Author

pytestmark = pytest.mark.usefixtures("flushed")


@pytest.mark.filterwarnings("ignore:The erase is committed")  # SQLite cannot compact before a commit by hand.
def test_only_a_committed_erase_is_logged_as_done(tmp_path, monkeypatch, request):
    trash, log = get_trash(), tmp_path / "erasures.jsonl"
    monkeypatch.setattr(trash.backend.config, "erasure_log", str(log))
    trash.backend.forget_schema()
    request.addfinalizer(trash.backend.forget_schema)
    undone, inside, nested, alone, by_hand = (Author.objects.create().pk for _ in range(5))
    with pytest.raises(ZeroDivisionError), transaction.atomic():
        trash.erase("shop_author", undone)
        raise ZeroDivisionError
    with transaction.atomic():
        trash.erase("shop_author", inside)
        with pytest.raises(ZeroDivisionError), transaction.atomic():
            trash.erase("shop_author", nested)
            raise ZeroDivisionError
    trash.erase("shop_author", alone)
    transaction.set_autocommit(False)
    try:
        trash.erase("shop_author", by_hand)
    finally:
        transaction.rollback()
        transaction.set_autocommit(True)
    outcomes = [json.loads(line).get("outcome") for line in log.read_text().splitlines()]
    assert outcomes == [None, "rolled back", None, None, "rolled back", "done", None, "done", None, "rolled back"]
    replay = trash.replay()
    assert (replay.erased, replay.left) == ((), ())
    assert {author.pk for author in Author.objects.all()} == {undone, nested, by_hand}
