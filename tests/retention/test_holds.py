import pytest

from reprieve import NotFound, NotRestorable, OnHold
from tests.retention.support import AIKO, BRUNO, Shop, everything


def test_a_hold_keeps_purge_and_erase_off_until_it_is_released(shop):
    first, held, last = (shop.trash.delete("users", key) for key in (3, 1, 2))
    assert shop.trash.hold(held.id, "case 114").hold == "case 114"
    result = shop.trash.purge(older_than="0")
    assert (result.counts, result.held, result.backlog) == ({**BRUNO, "users": 2}, 1, {})
    assert [shop.state(each) for each in (first, held, last)] == ["purged", "restorable", "purged"]
    before = everything(shop.db)
    for destroy in (lambda: shop.trash.purge(deletion=held), lambda: shop.trash.erase("items", 1)):
        with pytest.raises(OnHold, match="reprieve release") as refusal:
            destroy()
        assert refusal.value.deletions == (held.id,)
    assert everything(shop.db) == before
    assert shop.trash.release(held.id).hold is None
    assert shop.trash.purge(older_than="0").counts == AIKO


def test_a_hold_stops_a_purge_that_has_begun(db):
    shop = Shop(db)
    deletion = shop.trash.delete("users", 1)
    result = shop.trash.purge(older_than="0", batch_size=2, progress=lambda _: shop.trash.hold(deletion.id))
    assert (result.counts, result.held) == ({"items": 2}, 1)
    shop.trash.release(deletion.id)
    assert shop.trash.purge().counts == {**AIKO, "items": 2}


def test_only_a_deletion_with_rows_can_be_held(db):
    shop = Shop(db)
    deletion = shop.trash.delete("users", 1)
    shop.trash.restore(deletion.id)
    with pytest.raises(NotRestorable, match="restored"):
        shop.trash.hold(deletion.id)
    with pytest.raises(NotFound):
        shop.trash.hold(99)
