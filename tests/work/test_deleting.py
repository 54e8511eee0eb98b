import threading
from itertools import pairwise

import pytest
import sqlalchemy as sa

import reprieve
from reprieve.sql.jobs import portions
from reprieve.sql.verbs.background import starting
from tests.work import company
from tests.work.company import finish, refers, stored, work_until


@pytest.fixture
def trash(db):
    company.create(db)
    return db.trash()


def has_begun(db, project):
    return lambda: 0 < len(db.rows(f"SELECT id FROM tasks WHERE project = {project}")) <= 6


@pytest.mark.parametrize("way", company.WAYS)
def test_a_job_stores_just_what_the_atomic_delete_does_in_small_batches(db, way, monkeypatch):
    monkeypatch.setattr(portions, "UNORDERED_ROWS", 5)
    company.create(db)
    trash = db.trash(mark=company.WAYS[way])
    trash.delete("tasks", [1, 2, 3, 11])
    before = stored(db)
    atomic = trash.delete("orgs", 1, by="ann")
    expected = stored(db, atomic.stamp)
    trash.restore(atomic.id)
    after, sizes = [], [0]
    trash.after_delete(after.append)

    job = trash.delete("orgs", 1, by="ann", background=True)
    assert (job.state, job.label, db.live("orgs")) == (
        "deleting",
        "Acme",
        [2] if "orgs" in company.WAYS[way] else [1, 2],
    )
    assert trash.deletions()[0].id == job.id and not after
    trash.work(jobs=job.id, batch_size=8, progress=lambda counts: sizes.append(sum(counts.values())))

    assert stored(db, job.stamp) == expected
    assert after == [trash.deletion(job.id)] and trash.job(job.id) is None
    assert (after[0].state, after[0].counts, after[0].unlinked) == ("restorable", atomic.counts, atomic.unlinked)
    assert max(later - earlier for earlier, later in pairwise(sizes)) <= 13
    trash.restore(job.id)
    assert stored(db) == before

    job = trash.delete("orgs", 1, background=True)
    work_until(trash, job, lambda: db.rows("SELECT count(*) FROM logs WHERE org IS NULL") != [(0,)], size=8)
    assert not [each for each in trash.doctor() if each.fault]
    trash.restore(job.id)
    assert stored(db) == before and trash.deletion(job.id).state == "restored"


def test_what_was_taken_from_under_a_repointed_row_comes_back(db):
    company.create(db)
    db.run("UPDATE tasks SET org = NULL, author = NULL")
    trash = db.trash()
    job = trash.delete("orgs", 1, background=True)
    work_until(trash, job, has_begun(db, 1))
    db.run("UPDATE projects SET org = 2 WHERE id = 1", "INSERT INTO tasks (id, project) VALUES (50, 2)")
    db.run("UPDATE tasks SET code = 't1' WHERE id = 33")

    assert "code" in trash.work(jobs=job.id).problems[0].message == trash.job(job.id).stopped_because
    db.run("UPDATE tasks SET code = 't33' WHERE id = 33")
    assert finish(trash, job).counts == {"orgs": 1, "users": 3, "projects": 2, "tasks": 21, "tags": 40}
    assert db.live("tasks") == [*range(1, 11), 31, 32, 33] and len(db.rows("SELECT * FROM tags")) == 26


def test_a_row_that_replaces_an_opened_one_does_not_get_its_children(db, trash):
    job = trash.delete("orgs", 1, background=True)
    work_until(trash, job, has_begun(db, 1))
    db.run("DELETE FROM tags WHERE task <= 10", "DELETE FROM tasks WHERE project = 1")
    db.run("DELETE FROM projects WHERE id = 1", "INSERT INTO projects VALUES (1, 2, NULL)")

    assert finish(trash, job).counts == {"orgs": 1, "users": 3, "projects": 2, "tasks": 20, "tags": 40}
    trash.restore(job.id)
    assert db.live("tasks") == list(range(11, 34))
    (apart,) = trash.deletions()
    assert apart.counts["tasks"] >= 4 and "other code removed" in apart.reason


@pytest.mark.engines("sqlite")
def test_an_opened_row_that_another_call_deletes_gets_its_children(db, trash):
    before, job = stored(db), trash.delete("orgs", 1, background=True)
    work_until(trash, job, has_begun(db, 1))
    other = trash.delete("projects", 1)
    finish(trash, job)

    assert trash.deletion(other.id).counts == {"projects": 1, "tasks": 10, "tags": 20}
    trash.restore([job.id, other.id])
    assert stored(db) == before


def test_a_changed_key_stops_the_job_until_it_is_changed_back(db):
    db.run(
        "CREATE TABLE a (id int PRIMARY KEY)",
        f"CREATE TABLE b (id int PRIMARY KEY, a int, {refers('a', 'a')} ON UPDATE CASCADE)",
        "INSERT INTO a VALUES (1)",
        f"INSERT INTO b VALUES {', '.join(f'({n}, 1)' for n in range(20))}",
    )
    trash = db.trash()
    job = trash.delete("a", 1, background=True)
    work_until(trash, job, lambda: len(db.live("b")) < 15)
    db.run("UPDATE a SET id = 2")

    assert "Change it back" in trash.work(jobs=job.id).problems[0].message
    with pytest.raises(reprieve.Refused, match="Change it back"):
        trash.restore(job.id)
    db.run("UPDATE a SET id = 1", "INSERT INTO b VALUES (0, 1)")
    assert finish(trash, job).counts == {"a": 1, "b": 20}, "the second row with key 0 is in a deletion of its own"
    assert db.live("b") == [] and trash.restore(job.id).counts == {"a": 1, "b": 20}


@pytest.mark.engines("sqlite")
def test_a_blocker_refuses_the_call_or_stops_the_job_until_it_is_gone(db, trash):
    db.run("UPDATE tasks SET author = 1 WHERE id = 33")
    with pytest.raises(reprieve.Blocked):
        trash.delete("orgs", 1, background=True)
    db.run("UPDATE tasks SET author = 4 WHERE id = 33")
    job = trash.delete("orgs", 1, background=True)
    with pytest.raises(reprieve.Refused, match="already"):
        trash.delete("orgs", 1, background=True)
    db.run("UPDATE tasks SET author = 1 WHERE id = 33")

    assert trash.work(jobs=job.id, batch_size=8).problems
    assert "tasks.author: tasks 33." in trash.job(job.id).stopped_because
    db.run("UPDATE tasks SET author = 4 WHERE id = 33")
    assert finish(trash, job).counts["tasks"] == 30


@pytest.mark.engines("sqlite")
def test_other_verbs_stay_right_or_refuse_while_a_job_runs(db, trash):
    earlier, job = trash.delete("tasks", [1, 2]), trash.delete("orgs", 1, background=True)
    work_until(trash, job, lambda: db.rows("SELECT count(*) FROM logs WHERE org IS NULL") != [(0,)])
    unfinished = f"Deletion {job.id} is still deleting"
    for refused in (
        lambda: trash.restore(earlier.id),
        lambda: trash.restore_row("tasks", 5),
        lambda: trash.erase("orgs", 1),
        lambda: trash.erase("tasks", 5),
        lambda: trash.export("orgs", 1),
        lambda: trash.install(mark=["tasks"]),
        trash.uninstall,
    ):
        with pytest.raises(reprieve.Refused, match=unfinished):
            refused()
    assert trash.find("t5")[0].deletion == job.id and trash.job(job.id).total >= trash.job(job.id).done > 0
    assert trash.purge(older_than="0s").counts == earlier.counts
    trash.hold(job.id)
    db.run("ALTER TABLE projects RENAME TO boards", "ALTER TABLE orgs ADD COLUMN size int")
    trash.install(rename={"projects": "boards"})

    finished = finish(trash, job)
    assert finished.hold and finished.counts == {"orgs": 1, "users": 3, "boards": 3, "tasks": 28, "tags": 56}
    assert trash.restore(job.id).counts == finished.counts


def test_a_condition_is_tested_again_only_if_that_cannot_widen_it(db, monkeypatch):
    monkeypatch.setattr(starting, "FEW_ROOTS", 3)
    db.run(
        f"CREATE TABLE a (id int PRIMARY KEY, kind varchar(9), above int, {refers('above', 'a', 'SET NULL')})",
        f"INSERT INTO a VALUES {', '.join(f'({n}, NULL, NULL)' for n in range(1, 41))}",
        "UPDATE a SET above = id - 1, kind = CASE WHEN id > 20 THEN 'it''s' END WHERE id > 1",
    )
    trash = db.trash()
    job = trash.delete("a", where="kind = 'it''s' AND id NOT IN (21, 22)", background=True)
    assert (job.roots, trash.job(job.id).total) == (0, None), "the call has counted nothing"
    db.run("UPDATE a SET kind = NULL WHERE id = 30", "INSERT INTO a VALUES (41, 'it''s', NULL)")
    assert finish(trash, job).roots == 18
    assert db.live("a") == [*range(1, 23), 30]

    lowest = "id = (SELECT lowest FROM (SELECT min(id) AS lowest FROM a) found)"
    for where, taken in (("above IS NULL AND id < 9", 1), (lowest, 1), (sa.column("id") > 15, 8)):
        assert finish(trash, trash.delete("a", where=where, background=True), size=1).counts == {"a": taken}


@pytest.mark.engines("sqlite")
def test_a_later_row_with_the_key_of_a_root_is_left_alone(db, trash):
    job = trash.delete("projects", 1, background=True)
    trash.delete("projects", 1)
    db.run("INSERT INTO projects VALUES (1, 2, NULL)")

    assert finish(trash, job).state == "restored" and db.live("projects") == [1, 2, 3, 4]


@pytest.mark.engines("sqlite")
def test_expect_and_hooks_see_the_plan_at_the_call(db, trash):
    plan, seen = trash.preview("orgs", 1), []
    db.run("INSERT INTO tags VALUES (1, 'y')")
    with pytest.raises(reprieve.PlanChanged):
        trash.delete("orgs", 1, expect=plan, background=True)
    trash.before_delete(seen.append)
    job = trash.delete("orgs", 1, expect=trash.preview("orgs", 1), background=True)
    assert trash.job(job.id).total == sum(seen[0].counts.values()) == sum(finish(trash, job).counts.values())


def test_workers_share_jobs_while_the_application_adds_rows(db, trash):
    jobs = [trash.delete("projects", number, background=True) for number in (1, 2, 3)]
    workers = [threading.Thread(target=trash.work, kwargs={"batch_size": 6}) for _ in range(3)]
    for worker in workers:
        worker.start()
    added = 0
    for number in range(100, 120):
        try:
            db.run(f"INSERT INTO tasks (id, project) VALUES ({number}, {number % 3 + 1})")
            added += 1
        except sa.exc.IntegrityError:
            pass
    for worker in workers:
        worker.join()
    assert not trash.work().problems and db.live("tasks") == [31, 32, 33]
    assert trash.restore([job.id for job in jobs]).counts == {"projects": 3, "tasks": 30 + added, "tags": 60}


@pytest.mark.engines("postgresql")
@pytest.mark.parametrize(("kind", "key"), [("uuid", "md5({}::text)::uuid"), ("text", "' \"a,\\' || {}")])
def test_large_portions_of_a_tree_in_a_partitioned_table_are_taken_whole(db, kind, key):
    db.run(
        "CREATE TABLE a (id int PRIMARY KEY)",
        f"CREATE TABLE b (id {kind} PRIMARY KEY, a int, above {kind}, {refers('a', 'a')}, {refers('above', 'b')})",
        f"CREATE TABLE c (n int, a int, b {kind}, {refers('a', 'a')}, {refers('b', 'b')}) PARTITION BY HASH (n)",
        *(f"CREATE TABLE c{n} PARTITION OF c FOR VALUES WITH (MODULUS 2, REMAINDER {n})" for n in (0, 1)),
        *(f"CREATE INDEX ON {columns}" for columns in ("b (a)", "b (above)", "c (a)", "c (b)")),
        "INSERT INTO a VALUES (1), (2)",
        f"INSERT INTO b SELECT {key.format('n')}, 1 + n / 3000 FROM generate_series(0, 3009) n",
        f"UPDATE b SET above = {key.format(7)} WHERE id = {key.format(3001)}",
        "INSERT INTO c SELECT row_number() OVER (), NULL, id FROM b",
        "INSERT INTO c SELECT n, 1 + n % 5 / 4 FROM generate_series(1, 5000) n",
    )
    trash = db.trash()
    before, plan = stored(db), trash.preview("a", 1)
    job = trash.delete("a", 1, background=True)
    assert finish(trash, job, 2000).counts == plan.counts == {"a": 1, "b": 3001, "c": 7001}
    trash.restore(job.id)
    assert stored(db) == before


@pytest.mark.engines("sqlite")
@pytest.mark.parametrize("mark", [(), ("a",)])
def test_a_deep_chain_that_ends_in_a_cycle_is_taken_and_its_first_levels_are_counted(db, mark):
    db.run(
        f"CREATE TABLE a (id int PRIMARY KEY, above int, {refers('above', 'a')})",
        f"INSERT INTO a VALUES (0, NULL), (1, 300), {', '.join(f'({n}, {n - 1})' for n in range(2, 301))}",
    )
    trash = db.trash(mark=mark)
    before, job = stored(db), trash.delete("a", 1, background=True)
    work_until(trash, job, lambda: trash.job(job.id).worked_at is not None)
    assert trash.job(job.id).total == 9
    assert finish(trash, job).counts == {"a": 300} and db.live("a") == [0]
    trash.restore(job.id)
    assert stored(db) == before
