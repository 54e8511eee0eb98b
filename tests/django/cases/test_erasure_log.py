"""The erasure log, in transactions that Django ends."""

import json

import pytest
from django.db import transaction

from reprieve.django import get_trash
from tests.django.shop.models import Author

pytestmark = pytest.mark.usefixtures("flushed")


def test_only_a_committed_erase_is_logged_as_done(tmp_path, monkeypatch):
    trash, log = get_trash(), tmp_path / "erasures.jsonl"
    monkeypatch.setattr(trash.backend.config, "erasure_log", str(log))
    undone, inside, alone = (Author.objects.create().pk for _ in range(3))
    with pytest.raises(ZeroDivisionError), transaction.atomic():
        trash.erase("shop_author", undone)
        raise ZeroDivisionError
    with transaction.atomic():
        trash.erase("shop_author", inside)
    trash.erase("shop_author", alone)
    outcomes = [json.loads(line).get("outcome") for line in log.read_text().splitlines()]
    assert outcomes == [None, None, "done", None, "done"]
    replay = trash.replay()
    assert (replay.erased, [each.row.key for each in replay.left]) == ((), [{"id": undone}])
    assert Author.objects.get().pk == undone
