"""The process dies after each request in turn, and another one carries on."""

import itertools

import pytest

import reprieve
from tests.dynamodb.support import AIKO, APOLLO, INDEXES, Crash, assignment, project


@pytest.fixture
def planner(request, new_planner, small_transactions):
    """Three levels, two parents, and references to unlink."""
    planner = new_planner(
        indexes=getattr(request, "param", None),
        entities={"comment": {"pk": "TEAM#{team}", "sk": "CMT#{id}"}},
        links={
            "comment.assignmentId": {"parent": "assignment", "rule": "cascade"},
            "project.lead": {"parent": "resource", "rule": "unlink"},
        },
    )
    planner.add(*({"pk": "TEAM#t1", "sk": f"CMT#{n}", "assignmentId": f"a{n}"} for n in range(3)))
    planner.add(project("p2", lead="r1"), project("p3", lead="r1"), assignment("b0", project="p2"))
    planner.fill(4)
    planner.trash.install()
    return planner


def crashes(planner, call):
    """Yield after each way in which the call can be cut short, having started from the same table."""
    start = planner.everything()
    for requests in itertools.count(1):
        planner.reset(start)
        planner.wire.crash_after(requests)
        try:
            call(planner.trash)
        except Crash:
            if planner.everything() != start:
                yield requests
        else:
            assert requests > 5
            return


def outcome(planner, call):
    """Return what readers see before and after a call, and the items after it. Leave the table as it was."""
    start, before = planner.everything(), planner.visible()
    call(planner.other)
    result = before, planner.visible(), planner.snapshot()
    planner.reset(start)
    return result


@pytest.mark.parametrize("planner", [None, INDEXES], ids=["prefix query", "index"], indirect=True)
def test_a_delete_is_whole_to_readers_and_any_process_finishes_it(planner):
    def delete(trash):
        trash.delete("resource", AIKO)

    first = planner.snapshot()
    _, after, done = outcome(planner, delete)
    finishers = itertools.cycle([lambda: planner.other.doctor(fix=True), planner.other.purge, None])
    for _, finish in zip(crashes(planner, delete), finishers, strict=False):
        assert planner.visible() == after
        if finish:
            finish()
            assert (planner.snapshot(), planner.faults()) == (done, [])
        assert planner.other.restore(1).counts == {"resource": 1, "assignment": 5, "comment": 3}
        assert planner.snapshot() == first


@pytest.mark.parametrize("how", ["by id", "by key", "handing over"])
def test_a_restore_is_all_or_nothing_to_readers_and_any_process_finishes_it(planner, how):
    def restore(trash):
        trash.restore_row("resource", AIKO) if how == "by key" else trash.restore(1)

    first = planner.snapshot()
    planner.other.delete("resource", [AIKO, "team=t1,id=r2"])
    if how == "handing over":
        planner.other.delete("project", APOLLO)
    before, after, done = outcome(planner, restore)
    finishers = itertools.cycle([lambda trash: trash.doctor(fix=True), lambda trash: trash.purge(), restore])
    for _, finish in zip(crashes(planner, restore), finishers, strict=False):
        seen = planner.visible()
        assert seen in (before, after)
        assert [finding.check for finding in planner.faults()] == ["unfinished"] * (seen == before)
        if seen == before:
            finish(planner.other)
        assert (planner.snapshot(), planner.visible()) == (done, after)
        for deletion in planner.other.deletions():
            planner.other.restore(deletion.id)
        assert planner.snapshot() == first


def test_a_purge_makes_a_deletion_unrestorable_before_it_destroys_anything(planner):
    planner.other.delete("resource", AIKO)
    live = planner.snapshot()
    for _ in crashes(planner, lambda trash: trash.purge(older_than="0s", batch_size=3)):
        with pytest.raises(reprieve.NotRestorable):
            planner.other.restore(1)
        planner.other.purge()
        assert planner.other.deletion(1).state == "purged"
        assert planner.snapshot() == live
        assert not any("trash" in partition for partition, _ in planner.everything())


def test_an_erase_is_whole_to_readers_and_a_purge_finishes_it(planner):
    def erase(trash):
        trash.erase("resource", AIKO)

    planner.other.delete("assignment", where={"team": "t1", "id": ["a0", "a1"]}, reason="secret")
    _, after, done = outcome(planner, erase)
    for _ in crashes(planner, erase):
        assert planner.visible() == after
        with pytest.raises(reprieve.RestoreRefused):
            planner.other.restore(1)
        planner.other.purge()
        assert (planner.snapshot(), planner.faults()) == (done, [])
        assert planner.other.deletion(2).counts == {"resource": 1, "assignment": 5, "comment": 3}
        assert "secret" not in str(planner.everything())
        assert not any("trash" in partition for partition, _ in planner.everything())
