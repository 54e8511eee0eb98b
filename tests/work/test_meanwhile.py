"""A job ends as its call asked, whoever carries it out and whatever happens between the two."""

import pytest

import reprieve
from reprieve.sql.verbs import restore_job
from reprieve.sql.verbs.background import starting
from tests.support.roles import app_role
from tests.work.company import finish, refers, work_until


@pytest.fixture
def bills(db):
    """User 1 has 20 bills, and user 2 has two."""
    db.run(
        "CREATE TABLE users (id int PRIMARY KEY, kind varchar(9))",
        f"CREATE TABLE bills (id int PRIMARY KEY, payer int, name varchar(9), {refers('payer', 'users')})",
        "CREATE TABLE other (id int PRIMARY KEY, name varchar(9))",
        "INSERT INTO users VALUES (1, 'x'), (2, 'y')",
        f"INSERT INTO bills VALUES {', '.join(f'({n}, {1 + n // 20}, {n})' for n in range(22))}",
    )
    return db


def test_a_worker_with_other_rules_than_the_caller_stops(bills):
    plain = bills.trash(mark=["users"])
    config = {"links": {"bills.payer": "keep"}, "tables": {"bills": {"personal": ["name"]}}}
    keeping = reprieve.Trash(bills.engine, config=config)
    job = keeping.erase("users", 1, background=True)

    assert "bills.payer this job has keep, and this worker has cascade" in plain.work().problems[0].message
    half = reprieve.Trash(bills.engine, config={"links": config["links"]})
    assert "personal under [tables.bills]" in half.work().problems[0].message
    assert finish(keeping, job).blanked == {"bills": 20} and len(bills.live("bills")) == 22

    job = plain.delete("users", 2, background=True)
    assert "this job has cascade, and this worker has keep" in keeping.work().problems[0].message
    unrelated = reprieve.Trash(bills.engine, config={"tables": {"other": {"personal": ["name"]}}})
    assert finish(unrelated, job).counts == {"users": 1, "bills": 2}

    plain.restore(job.id)
    job = keeping.erase("users", 2, background=True)
    keeping.install()
    assert finish(plain, job).blanked == {"bills": 2}, "an install gives every worker the rules"


@pytest.mark.parametrize("verb", ["delete", "erase"])
def test_a_job_forgets_a_root_that_another_erase_has_destroyed(bills, verb):
    trash = bills.trash()
    job = getattr(trash, verb)("users", [1, 2], background=True)
    trash.erase("users", 1)
    bills.run("INSERT INTO users VALUES (1, 'new')")
    trash.delete("users", 2)
    bills.run("INSERT INTO users VALUES (2, 'new')")
    trash.erase("users", 2, pick="current")

    assert finish(trash, job).counts == ({"users": 1, "bills": 2} if verb == "erase" else {})
    assert bills.live("users") == [1]


def test_an_erased_value_does_not_stay_in_the_condition_of_a_job(bills):
    trash = bills.trash()
    job = trash.delete("users", where={"kind": "x"}, background=True)
    trash.erase("users", 1)
    (request,) = bills.column(f"SELECT request FROM reprieve{'.' if bills.kind == 'postgresql' else '_'}jobs")
    bills.run("INSERT INTO users VALUES (3, 'x')")

    assert '"x"' not in request and finish(trash, job).counts == {}


def test_a_job_that_counts_nothing_at_the_call_still_finds_its_tenant(bills, monkeypatch):
    monkeypatch.setattr(starting, "FEW_ROOTS", 3)
    trash = bills.trash({"tables": {"bills": {"scope": "payer"}}})
    for where, scope in (("id < 9", "1"), ("id >= 9", None)):
        assert finish(trash, trash.delete("bills", where=where, background=True), size=4).scope == scope


def test_an_erase_finds_roots_whose_marks_the_application_has_overwritten(bills):
    bills.run("ALTER TABLE users ADD COLUMN deleted_at {stamp}")
    trash = bills.trash()
    job = trash.erase("users", [1, 2], background=True)
    with pytest.raises(reprieve.Refused, match="still erasing"):
        trash.restore_row("users", 1)
    bills.run("UPDATE users SET deleted_at = NULL WHERE id = 1")
    bills.run("UPDATE users SET deleted_at = '2026-01-01 00:00:00' WHERE id = 2")

    assert finish(trash, job).counts == {"users": 2, "bills": 22}
    assert bills.rows("SELECT id FROM users") == []


def test_jobs_outlast_renames_and_keep_their_tables_installed(bills, monkeypatch):
    monkeypatch.setattr(restore_job, "TRIED_ROWS", 2)
    monkeypatch.setattr(starting, "FEW_ROOTS", 0)
    trash = bills.trash()
    job = trash.delete("users", where="kind = 'x'", background=True)
    with pytest.raises(reprieve.Refused, match="still deleting"):
        trash.install(exclude=["users", "bills"])
    work_until(trash, job, lambda: len(bills.live("bills")) < 18)
    bills.run("ALTER TABLE users RENAME COLUMN kind TO sort")
    trash.install(rename={"users.kind": "sort"})
    assert "Cancel this" in trash.work().problems[0].message
    trash.restore(job.id)
    assert len(bills.live("bills")) == 22

    job = trash.delete("users", 1)
    trash.restore(job.id, background=True)
    work_until(trash, job, lambda: len(bills.live("bills")) > 4)
    bills.run("ALTER TABLE bills RENAME TO invoices")
    trash.install(rename={"bills": "invoices"})
    (restoration,) = trash.work(time_budget="30s").finished
    assert restoration.counts == {"users": 1, "invoices": 20} and len(bills.live("invoices")) == 22


@pytest.mark.engines("postgresql", "mysql")
def test_a_role_with_the_documented_grants_asks_for_jobs_and_works_on_them(bills, monkeypatch):
    monkeypatch.setattr(restore_job, "TRIED_ROWS", 2)
    bills.trash({"tables": {"bills": {"events": ["name"]}}})
    with app_role(bills) as url, reprieve.Trash(url.render_as_string(hide_password=False)) as trash:
        job = trash.delete("users", 1, background=True)
        work_until(trash, job, lambda: len(bills.live("bills")) < 18)
        trash.restore(job.id, background=True)
        finish(trash, job)
        assert len(bills.live("bills")) == 22
        trash.erase("users", 1, background=True)
        work = trash.work(batch_size=8)
        assert (work.problems, work.finished[0].counts) == ((), {"users": 1, "bills": 20})
        assert not trash.status().jobs
