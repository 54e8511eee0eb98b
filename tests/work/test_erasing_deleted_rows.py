"""A background erase of rows that are in the trash already, where no index leads from a parent to its children."""

import pytest
import sqlalchemy as sa

from tests.work import company
from tests.work.company import finish, refers


@pytest.mark.parametrize("deleted", [[1], [1, 2]], ids=["alone", "with another"])
def test_a_job_takes_only_what_is_below_its_root(db, deleted):
    company.create(db)
    trash = db.trash()
    deletion = trash.delete("orgs", deleted)
    plan = trash.preview_erase("orgs", 1)

    assert finish(trash, trash.erase("orgs", 1, background=True)).counts == plan.counts
    if 2 in deleted:
        trash.restore(deletion.id)
    assert [db.live(table) for table in ("orgs", "projects", "tasks")] == [[2], [4], [31, 32, 33]]
    assert db.rows("SELECT count(*) FROM tags") == [(6,)]


@pytest.mark.engines("sqlite")
@pytest.mark.parametrize(
    ("table", "where", "batch_size"),
    [("orgs", "id = {}", 200), ("projects", "org = {}", None)],
    ids=["the root", "its children"],
)
def test_ten_times_the_rows_take_about_ten_times_the_steps(db, monkeypatch, table, where, batch_size):
    monkeypatch.setattr("reprieve.sql.jobs.working.LARGEST_BATCH", 200)
    up_to = "WITH RECURSIVE up (n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM up WHERE n < {})".format
    db.run(
        "CREATE TABLE orgs (id int PRIMARY KEY)",
        f"CREATE TABLE projects (id int PRIMARY KEY, org int, {refers('org', 'orgs')})",
        f"CREATE TABLE tasks (id int PRIMARY KEY, project int, {refers('project', 'projects')})",
        "CREATE INDEX tasks_project ON tasks (project)",
    )
    trash, ticks, steps = db.trash(), [], []
    sa.event.listen(db.engine, "checkout", lambda raw, *_: raw.set_progress_handler(lambda: ticks.append(1), 100))
    for org, rows in ((1, 2_000), (2, 20_000)):
        db.run(
            f"INSERT INTO orgs VALUES ({org})",
            f"{up_to(rows // 10)} INSERT INTO projects SELECT n, {org} FROM up",
            f"{up_to(rows)} INSERT INTO tasks SELECT n, (n + 9) / 10 FROM up",
        )
        trash.delete(table, where=where.format(org))
        job = trash.erase("orgs", org, background=True)
        ticks.clear()
        assert finish(trash, job, batch_size).counts["tasks"] == rows
        steps.append(len(ticks))
    assert 0 < steps[1] < 20 * steps[0]
