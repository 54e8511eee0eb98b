"""A legal hold protects its items wherever they go, and the parents that they need."""

import pytest

import reprieve
from tests.dynamodb.support import AIKO, APOLLO, assignment, resource

A0 = "team=t1,startDate=2027-01-04,id=a0"


def assert_protected(planner, holds, *rows):
    before = planner.everything()
    for table, key in rows:
        with pytest.raises(reprieve.OnHold) as refusal:
            planner.trash.erase(table, key)
        assert refusal.value.deletions == planner.trash.preview_erase(table, key).holds == holds
    assert planner.everything() == before


def test_a_live_item_cannot_be_held(planner):
    with pytest.raises(reprieve.Unsupported, match="holds on live items"):
        planner.trash.hold_row("resource", AIKO)
    assert planner.trash.row_holds() == ()


def test_items_that_are_handed_to_another_deletion_stay_held(planner):
    first = planner.fill(2)
    planner.trash.delete("resource", AIKO)
    planner.trash.delete("project", APOLLO)
    planner.trash.hold(1, "case 7")
    assert planner.trash.restore(1).waiting_for == (2,)
    result = planner.trash.purge(older_than="0s")
    assert (result.counts, result.held, result.holds) == ({}, 1, (1,))
    with pytest.raises(reprieve.OnHold):
        planner.trash.purge(deletion=2)
    assert_protected(planner, (1,), ("assignment", A0), ("project", APOLLO), ("resource", AIKO))
    planner.trash.restore(2)
    assert planner.snapshot() == first
    assert_protected(planner, (1,), ("assignment", A0))


@pytest.mark.parametrize("children", [2, 12], ids=["one transaction", "several"])
def test_a_restore_does_not_shed_a_hold(planner, small_transactions, children):
    planner.fill(children)
    planner.trash.hold(planner.trash.delete("resource", AIKO, reason="left").id, "case 7")
    planner.trash.restore(1)
    assert (planner.trash.deletion(1).state, planner.trash.deletion(1).hold) == ("restored", "case 7")
    assert_protected(planner, (1,), ("resource", AIKO), ("assignment", A0), ("project", APOLLO))
    with pytest.raises(reprieve.OnHold):
        planner.trash.uninstall()
    for _ in range(2):
        again = planner.trash.delete("assignment", A0).id
        assert planner.trash.purge(older_than="0s").held == 1
        assert_protected(planner, (1,), ("assignment", A0))
        planner.trash.restore(again)
    assert planner.trash.deletion(1).reason == "left"
    assert planner.trash.erase("resource", "team=t1,id=r2").counts == {"resource": 1, "assignment": 1}
    planner.trash.delete("resource", AIKO)
    assert planner.trash.release(1).hold is None
    assert planner.trash.purge(older_than="0s").counts == {"resource": 1, "assignment": children}
    assert not any("held" in sort_key for _, sort_key in planner.everything())


def test_the_parents_and_ancestors_of_held_items_are_kept(new_planner):
    planner = new_planner(links={"resource.team": {"parent": "team", "rule": "cascade"}})
    planner.add({"pk": "TEAM#t1", "sk": "META"})
    first = planner.fill(1)
    for row in (("assignment", A0), ("resource", AIKO), ("team", "t1"), ("resource", "team=t2,id=r1")):
        planner.trash.delete(*row)
    planner.trash.hold(1)
    result = planner.trash.purge(older_than="0s")
    assert (result.deletions, result.held, result.holds) == (1, 3, (1,))
    planner.trash.restore(1, with_parents=True)
    assert planner.snapshot() == {key: item for key, item in first.items() if key[0] != "TEAM#t2" or "PRJ" in key[1]}


@pytest.mark.parametrize("unlinked", ["before", "after"])
def test_a_held_item_keeps_the_reference_that_a_restore_would_give_back(new_planner, unlinked):
    planner = new_planner(links={"assignment.projectId": {"parent": "project", "rule": "unlink"}})
    first = planner.fill(1)
    rows = [("project", APOLLO), ("assignment", A0)]
    numbers = {table: planner.trash.delete(table, key).id for table, key in rows[:: 1 if unlinked == "before" else -1]}
    planner.trash.hold(hold := numbers["assignment"])
    for restored in (hold, numbers["project"]):
        assert planner.trash.purge(older_than="0s").counts == {}
        assert_protected(planner, (hold,), ("project", APOLLO))
        planner.trash.restore(restored)
    assert_protected(planner, (hold,), ("project", APOLLO))
    assert planner.snapshot() == first


def test_a_hold_does_not_cover_another_item_that_had_or_has_the_key(planner):
    planner.add(resource("r1", name="First"))
    planner.trash.delete("resource", AIKO)
    planner.add(resource("r1", name="Held"))
    planner.trash.hold(planner.trash.delete("resource", AIKO).id)
    planner.add(resource("r1", name="Third"))
    planner.trash.erase("resource", AIKO, pick="current")
    planner.trash.restore(2)
    assert planner.trash.purge(older_than="0s").deletions == 1
    assert_protected(planner, (2,), ("resource", AIKO))


@pytest.mark.parametrize("verb", ["purge", "erase"])
def test_a_hold_placed_at_the_last_moment_protects_the_parents(planner, verb):
    first = planner.fill(1)
    planner.trash.delete("assignment", A0)
    planner.trash.delete("resource", AIKO)
    planner.wire.before_write(lambda: planner.other.hold(1))
    if verb == "purge":
        assert planner.trash.purge(deletion=2).held == 1
    else:
        with pytest.raises(reprieve.OnHold):
            planner.trash.erase("resource", AIKO)
    planner.trash.restore(1, with_parents=True)
    assert planner.snapshot() == first


def test_a_parent_waits_for_a_child_with_a_longer_retention(new_planner):
    planner = new_planner()
    first = planner.fill(1)
    trash = reprieve.Trash(
        planner.table, config=planner.config | {"retention": "0s", "tables": {"assignment": {"retention": "7y"}}}
    )
    trash.delete("assignment", A0)
    trash.delete("resource", AIKO)
    planner.add(resource("alone"), assignment("unrelated", "r2"))
    trash.delete("resource", "team=t1,id=alone")
    result = trash.purge()
    assert (result.counts, result.waiting) == ({"resource": 1}, 1)
    trash.restore(1, with_parents=True)
    assert planner.snapshot().items() >= first.items()
