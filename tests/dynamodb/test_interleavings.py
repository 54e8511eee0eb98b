"""One call runs between each two requests of another, to its end or to a crash. Nothing may be lost or orphaned.

REPRIEVE_INTERLEAVINGS=N tries N of all the combinations instead of the usual few.
"""

import contextlib
import functools
import itertools
import os
import random

import pytest

import reprieve
from reprieve.dynamodb import Items
from tests.dynamodb.support import AIKO, APOLLO, Crash, Wire, assignment, project

A1 = "team=t1,startDate=2027-01-04,id=a1"
COMMENT = {"pk": "TEAM#t1", "sk": "CMT#new", "assignmentId": "a1"}
CALLS = {
    "delete resource": lambda trash: trash.delete("resource", AIKO),
    "delete project": lambda trash: trash.delete("project", [APOLLO, "team=t1,id=p2"]),
    "delete assignment": lambda trash: trash.delete("assignment", A1),
    "restore 1": lambda trash: trash.restore(1),
    "restore 2": lambda trash: trash.restore(2),
    "erase": lambda trash: trash.erase("resource", AIKO),
    "doctor": lambda trash: trash.doctor(fix=True),
    "comment": lambda trash: Items(trash).put(COMMENT),
}
BOTH = ("delete resource", "delete project")
CASES = [
    ((), "delete resource", "delete project", None),
    ((), "delete resource", "restore 1", 2),
    ((), "delete resource", "comment", None),
    (BOTH[:1], "restore 1", "delete project", 1),
    (BOTH[:1], "restore 1", "delete resource", None),
    (BOTH, "restore 1", "restore 2", None),
    (BOTH, "restore 2", "restore 1", 2),
    (BOTH[1:], "erase", "restore 1", None),
]
if more := int(os.environ.get("REPRIEVE_INTERLEAVINGS", 0)):
    HISTORIES = ((), BOTH[:1], BOTH[1:], BOTH, BOTH[::-1])
    CASES = list(itertools.product(HISTORIES, [name for name in CALLS if name != "doctor"], CALLS, (None, 1, 2)))
    CASES = random.Random(0).sample(CASES, min(more, len(CASES)))


@pytest.mark.parametrize(("history", "call", "rival", "writes"), CASES, ids=str)
def test_everything_comes_back(new_planner, small_transactions, no_waiting, history, call, rival, writes):
    planner = new_planner(
        entities={"comment": {"pk": "TEAM#{team}", "sk": "CMT#{id}", "version": "v"}},
        links={
            "comment.assignmentId": {"parent": "assignment", "rule": "cascade"},
            "project.lead": {"parent": "resource", "rule": "unlink"},
        },
    )
    planner.add(project("p2", lead="r1"), project("p3", lead="r1"), assignment("b0", project="p2"))
    planner.add({"pk": "TEAM#t1", "sk": "CMT#0", "assignmentId": "a0"})
    first = planner.fill(4)
    tapped = planner.server.table(planner.table.name)
    their_wire, theirs = Wire(tapped), reprieve.Trash(tapped, config=planner.config)
    planner.other.erase("resource", AIKO)
    erased = planner.snapshot()
    planner.reset(first)
    for name in history:
        CALLS[name](planner.other)
    start, interfered, succeeded = planner.everything(), [True], set()

    def run(name, trash):
        with contextlib.suppress(reprieve.Refused, reprieve.NotFound, Crash):
            CALLS[name](trash)
            succeeded.add(name)

    def interfere(due, *_):
        if len(planner.wire.log) == due:
            interfered.append(True)
            their_wire.before.clear()
            if writes:
                their_wire.crash_before_write(writes)
            run(rival, theirs)

    for position in itertools.takewhile(lambda _: interfered, itertools.count(1)):
        planner.reset(start)
        interfered.clear()
        succeeded.clear()
        planner.wire.after.append(functools.partial(interfere, len(planner.wire.log) + position))
        run(call, planner.trash)
        assert {finding.check for finding in planner.faults()} <= ({"unfinished", "orphans"} if writes else set())
        if writes and "erase" in (call, rival):
            planner.other.purge()
        assert not writes or planner.faults(fix=True) == []
        while left := planner.other.deletions():
            planner.other.restore(left[-1].id, with_parents=True)
        now = planner.snapshot()
        if planner.other.deletions(state="erased"):
            assert now == erased, position
        else:
            assert (now.pop(("TEAM#t1", "CMT#new"), None) is not None) == ("comment" in succeeded)
            assert now == first, position
