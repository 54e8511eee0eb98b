"""`work` and `status`, with several things to do at once."""

import threading
import time

import pytest
import sqlalchemy as sa

import reprieve
from reprieve import Backlog, State
from reprieve.core import working


def test_it_finishes_jobs_and_purges_and_each_hook_runs_once(tenants):
    trash, told = tenants.trash({"tables": {"notes": {"retention": "0"}}}), []
    for register in (trash.after_delete, trash.after_restore, trash.after_destroy):
        register(told.append)
    trash.delete("notes", 2)
    first = trash.delete("tenants", 1)
    trash.restore(first.id, background=True)
    second = trash.delete("tenants", 2, background=True)
    status = trash.status()
    assert [(job.deletion, job.verb, job.label) for job in status.jobs] == [
        (first.id, "restore", "Acme"),
        (second.id, "delete", "Bolt"),
    ]
    assert status.backlog == Backlog({"notes": 1}, 1)
    told.clear()

    assert trash.work(time_budget="0", batch_size=1).cut_short
    workers = [threading.Thread(target=trash.work, kwargs={"batch_size": 2}) for _ in range(2)]
    for step in (threading.Thread.start, threading.Thread.join):
        for worker in workers:
            step(worker)
    assert sorted(type(each).__name__ for each in told) == ["Deletion", "Purge", "Restoration"]
    assert (tenants.live("tenants"), trash.deletion(second.id).state) == ([1], State.RESTORABLE)
    assert trash.status() == reprieve.Status((), Backlog())
    with pytest.raises(reprieve.NotFound):
        trash.work(jobs=99)


@pytest.mark.engines("sqlite")
def test_a_small_job_that_comes_later_is_finished_first_and_a_failing_hook_stops_nothing(tenants, monkeypatch):
    monkeypatch.setattr(working, "TURN_SECONDS", 0)
    trash, small = tenants.trash(), []
    trash.backend.seconds_between_polls = 0
    trash.after_delete(lambda _: 1 / 0)
    large = trash.delete("tenants", 1, background=True)
    work = trash.work(
        batch_size=1, progress=lambda _: small or small.append(trash.delete("tasks", 24, background=True))
    )
    assert [each.id for each in work.finished] == [small[0].id, large.id]
    assert [each.task for each in work.problems] == ["hook"]


@pytest.mark.engines("postgresql")
def test_a_running_worker_outlasts_its_connections_and_takes_up_new_jobs(tenants):
    tenants.trash()
    engine, parts, down = sa.create_engine(tenants.url), [], threading.Event()

    @sa.event.listens_for(engine, "do_connect")
    def refuse(*_):
        if down.is_set():
            raise ConnectionRefusedError

    def wait_for(field):
        deadline = time.monotonic() + 30
        while not any(getattr(part, field) for part in parts) and time.monotonic() < deadline:
            time.sleep(0.02)

    trash, stop = reprieve.Trash(engine), threading.Event()
    trash.backend.seconds_between_polls = 0.05
    worker = threading.Thread(target=trash.work, kwargs={"every": "1h", "stop": stop.is_set, "report": parts.append})
    worker.start()
    try:
        wait_for("purge")
        down.set()
        others = "datname = current_database() AND pid <> pg_backend_pid() AND backend_type = 'client backend'"
        tenants.engine.dispose()
        tenants.run(f"SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE {others}")
        wait_for("problems")
        deletion = reprieve.Trash(tenants.engine).delete("tenants", 1, background=True)
        down.clear()
        wait_for("finished")
    finally:
        stop.set()
        worker.join()
        engine.dispose()
    assert {each.task for part in parts for each in part.problems} == {"work"}
    assert [each.id for part in parts for each in part.finished] == [deletion.id]
