"""What each storage format stored opens whole."""

import pytest

import reprieve
from tests.dynamodb import formats
from tests.dynamodb.support import AIKO, Crash, assignment, resource


@pytest.fixture
def planner(new_planner):
    return new_planner(**formats.LAYOUT)


def opened(planner):
    return reprieve.Trash(planner.table, config=planner.config)


def assert_whole(planner, first):
    trash = opened(planner)
    listed = trash.deletions(state=None)
    assert [(entry.id, entry.state) for entry in listed if entry.state != "restorable"] == [
        (11, "erasing"),
        (9, "deleting"),
        (8, "restoring"),
        (6, "purged"),
        (5, "restored"),
        (4, "erased"),
        (3, "purged"),
    ]
    held = listed[-1]
    assert (held.id, held.label, held.key, held.by, held.reason, held.hold) == (
        1,
        "Aiko",
        AIKO,
        "admin",
        "left",
        "case 7",
    )
    assert (held.counts, held.unlinked) == ({"resource": 1, "assignment": 3, "badge": 1}, {"project": 1})
    by_scope = {scope: [entry.id for entry in trash.deletions(scope=scope, state=None)] for scope in ("t1", "by hand")}
    assert by_scope == {"t1": [11, 4, 3, 2, 1], "by hand": [10]}
    assert not any(entry.scope for entry in trash.deletions(scope="purged", state=None))
    assert trash.delete("user", "u0").already_deleted == 1
    assert planner.items.visible([resource("r1", "t3"), assignment("a8", team="t4")]) == []
    assert trash.deletion(10).by == "gone@example.com"
    trash.purge(deletion=11)
    assert trash.deletion(10).by is None
    assert [finding for finding in trash.doctor(fix=True) if finding.fault and not finding.fixed] == []
    for number in (1, 2, 7, 9, 10):
        trash.restore(number)
    assert planner.snapshot() == first
    with pytest.raises(reprieve.OnHold):
        trash.erase("resource", AIKO)
    assert trash.delete("user", "u0").id == 12


@pytest.mark.parametrize("number", [1, 2])
def test_what_a_release_stored_opens_whole(planner, number):
    first = formats.fill(planner)
    formats.load(planner, number)
    assert len(planner.trash.install().steps) == (number == 1)
    assert planner.trash.install().steps == ()
    assert_whole(planner, first)


def test_until_the_upgrade_verbs_refuse_and_the_application_goes_on(planner):
    formats.load(planner, 1)
    before, trash = planner.everything(), planner.trash
    assert "format 2" in trash.install(index=True, dry_run=True).steps[0].description
    for call in (
        lambda: trash.preview("resource", "team=t1,id=r2"),
        lambda: trash.delete("resource", "team=t1,id=r2"),
        lambda: trash.erase("resource", "team=t1,id=r2"),
        lambda: trash.restore(2),
        lambda: trash.release(1),
        lambda: trash.deletions(scope="t1"),
        trash.purge,
        trash.doctor,
        trash.uninstall,
    ):
        with pytest.raises(reprieve.NotInstalled, match="reprieve install"):
            call()
    assert planner.everything() == before
    planner.items.put(assignment("new", "r2", None))
    planner.other.install()
    assert trash.restore(2).counts == {"project": 1, "assignment": 1}


def test_an_interrupted_upgrade_finishes_on_the_next_run(planner):
    first = formats.fill(planner)
    formats.load(planner, 1)
    crashes = 0
    while True:
        planner.wire.before.clear()
        planner.wire.crash_before_write(2)
        try:
            planner.trash.install()
            break
        except Crash:
            crashes += 1
            with pytest.raises(reprieve.NotInstalled, match="reprieve install"):
                opened(planner).restore(10)
    assert crashes >= 5
    assert_whole(planner, first)
