"""Jobs on DynamoDB."""

import pytest

import reprieve
from reprieve import State
from tests.dynamodb.support import AIKO, Crash

ITEMS = {"resource": 1, "assignment": 20}


def test_each_verb_commits_its_roots_and_leaves_the_rest_to_work(planner, small_transactions):
    before, trash, told = planner.fill(20), planner.trash, []
    for register in (trash.after_delete, trash.after_restore, trash.after_destroy):
        register(told.append)
    deletion = trash.delete("resource", AIKO, background=True)
    assert (deletion.state, len(planner.snapshot())) == (State.DELETING, len(before) - 1)
    assert trash.purge(older_than="0").counts == {}
    assert trash.work(batch_size=2, time_budget="0").cut_short
    (job,) = trash.status().jobs
    assert (job.verb, job.done, job.total, told) == ("delete", 3, 21, [])
    assert [(each.state, each.counts) for each in trash.work().finished] == [(State.RESTORABLE, ITEMS)]

    assert trash.restore(deletion.id, background=True).state is State.RESTORING
    assert trash.job(deletion.id).verb == "restore"
    trash.work()
    assert planner.snapshot() == before

    assert trash.erase("resource", AIKO, background=True).state is State.ERASING
    trash.work()
    assert (len(planner.snapshot()), trash.jobs(), planner.faults()) == (len(before) - 21, (), [])
    assert [(each.state, each.counts) for each in told] == [
        (state, ITEMS) for state in (State.RESTORABLE, State.RESTORED, State.ERASED)
    ]


def test_work_finishes_an_interrupted_delete_and_expire_is_refused(planner, small_transactions):
    planner.fill(20)
    planner.wire.crash_before_write(2)
    with pytest.raises(Crash):
        planner.trash.delete("resource", AIKO)
    (job,) = planner.other.jobs()
    assert planner.other.work().jobs == ()
    assert planner.other.deletion(job.deletion).counts == ITEMS
    expire = {"tables": {"assignment": {"expire": {"column": "startDate", "after": "1d"}}}}
    with pytest.raises(reprieve.ConfigError, match="time to live"):
        reprieve.Trash(planner.table, config=planner.config | expire)
