from datetime import timedelta

import pytest

import reprieve


def test_filters_and_pages(shop, install):
    trash = install({"retention": "30 days", "tables": {"orders": {"retention": "1y"}}})
    made = [trash.delete("items", key, by=f"user {key % 2}", scope=key // 3) for key in (1, 2, 3, 4)]
    made.append(trash.delete("users", 1, reason="50% off"))
    trash.restore(4)

    def ids(**wanted):
        return [deletion.id for deletion in trash.deletions(**wanted)]

    assert ids() == [5, 3, 2, 1]
    assert (ids(state="Restored"), len(ids(state=None))) == ([4], 5)
    assert (ids(table="ITEMS"), ids(by="User 1"), ids(scope=0)) == ([3, 2, 1], [3, 1], [2, 1])
    assert (ids(search="aik"), ids(search="%")) == ([5], [])
    assert ids(since=made[1].stamp, until=made[4].stamp) == [3, 2]
    first = trash.deletions(limit=3)
    assert (len(first), ids(after=first.next), trash.deletions(after=first.next).next) == (3, [1], None)
    assert [made[n].purge_at - made[n].stamp for n in (0, 4)] == [timedelta(days=30), timedelta(days=365)]
    with pytest.raises(reprieve.UsageError, match="page"):
        trash.deletions(after="yesterday")


def test_the_rows_inside_a_deletion(mixed):
    mixed.delete("items", 4)
    mixed.delete("users", 1)
    first = mixed.rows(2, "items", limit=2)
    rest = mixed.rows(2, "items", after=first.next)
    assert [row.values["note"] for row in (*first, *rest)] == ["50%: a", None, "日本"]
    assert (str(mixed.rows(2, "users")[0].ref), rest.next) == ('users 1 ("Aiko")', None)


@pytest.mark.engines("sqlite")
def test_marks_in_any_spelling_are_listed_in_order(shop):
    trash = shop.trash(mark=["items"])
    for key, mark in enumerate(["2021-01-01T09:00:00+09:00", 1609459300, 1609459400000, "2021-01-01 00:05:00"], 1):
        shop.run("UPDATE items SET deleted_at = :mark WHERE id = :key", mark=mark, key=key)
    first = trash.deletions(limit=2)
    assert [deletion.key for deletion in (*first, *trash.deletions(after=first.next))] == ["4", "3", "2", "1"]
    assert trash.restore_row("items", [1, 2, 3, 4]).counts == {"items": 4}
