"""work, status and --background."""

import re
from pathlib import Path

import pytest

from reprieve.cli import jobs
from tests.support.manual import examples

pytestmark = pytest.mark.engines("sqlite")


def test_a_job_is_shown_until_work_has_finished_it(planner, cli, monkeypatch):
    monkeypatch.setattr(jobs, "LARGE_PLAN", 15)
    assert "--background" in cli("preview resources 1").out
    assert cli("work").out == "Nothing to do.\n"
    for command, shown in re.findall(r"^\$ reprieve (.*)\n([^$]*)", examples("docs/background.md", "console")[0], re.M):
        ran = cli(command)
        assert (ran.status, shown in (ran.out, "...\n")) == (0, True), ran.out

    assert cli("restore resources 1 --background --yes").status == 2
    assert cli("restore 1 --background --yes --json").json["state"] == "restoring"
    assert "restoring" in cli("list").out
    assert "0 of 15 rows (0%), not begun" in cli("show 1").out
    early = cli("work --batch-size 1 --time-budget 0")
    assert (early.status, "is not finished: 1 of 15 rows" in early.out) == (3, True), early.out
    assert re.search(r'restore resources "Aiko Tanaka" +1 of 15 rows \(6%\) +about \d+ s left', cli("status").out)
    assert cli("status --json").json["jobs"][0]["done"] == 1
    metrics = cli("status --prometheus").out
    assert 'reprieve_job_rows{deletion="1",verb="restore",table="resources"} 15\n' in metrics
    assert "Aiko" not in metrics

    (taken,) = planner.column("SELECT max(id) FROM reprieve_trash_assignments")
    (rival,) = planner.column("SELECT max(id) FROM assignments")
    planner.run(f"UPDATE assignments SET id = {taken} WHERE id = {rival}")
    stopped = cli("work")
    assert (stopped.status, "The job of deletion 1 is stopped: Cannot restore" in stopped.out) == (1, True)
    assert "is stopped: Cannot restore" in cli("status").out
    assert "reprieve_jobs_stopped 1\n" in cli("status --prometheus").out
    planner.run(f"DELETE FROM assignments WHERE id = {taken}")
    assert cli("work 1").out == "Restored 1 resource and 14 assignments from deletion 1.\n"


def test_a_restored_row_is_said_to_expire_again(db, cli, monkeypatch):
    db.run("CREATE TABLE logs (id int PRIMARY KEY, created_at text)", "INSERT INTO logs VALUES (1, '2001-01-01')")
    monkeypatch.setenv("REPRIEVE_DB", db.url)
    Path("reprieve.toml").write_text(examples("docs/background.md", "toml")[0])
    cli("install --yes")
    assert "Old enough to expire: 1 log." in cli("status").out
    assert cli("work").out == "Expired 1 log.\n"
    assert "deletes 1 log again" in cli("restore 1 --yes").out
