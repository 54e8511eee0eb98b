from itertools import pairwise

import pytest

import reprieve
from tests.work import company
from tests.work.company import finish, refers, stored, work_until


def test_a_job_leaves_just_what_the_atomic_erase_does(db, tmp_path):
    company.create(db)
    config = {"erasure_log": str(tmp_path / "erasures.jsonl")}
    trash, after, sizes = db.trash(config, mark=company.WAYS["marked above"]), [], [0]
    earlier = trash.delete("projects", 1, reason="asked by Acme"), trash.delete("tasks", [11, 31])
    plan = trash.preview_erase("orgs", 1)
    trash.after_destroy(after.append)

    job = trash.erase("orgs", 1, by="ann", background=True)
    assert (job.state, db.live("orgs"), after) == ("erasing", [2], [])
    assert (tmp_path / "erasures.jsonl").read_text()
    trash.work(jobs=job.id, batch_size=8, progress=lambda counts: sizes.append(sum(counts.values())))

    (erasure,) = after
    assert (erasure.id, erasure.counts, erasure.deletions) == (job.id, plan.counts, plan.deletions)
    assert max(later - earlier for earlier, later in pairwise(sizes)) <= 13
    receipt, gone, partly = (trash.deletion(each.id) for each in (job, *earlier))
    assert (receipt.state, receipt.counts, receipt.by) == ("erased", plan.counts, "ann") and receipt.closed_at
    assert (gone.state, gone.reason, partly.counts) == ("purged", None, {"tasks": 1, "tags": 2})
    assert trash.restore(partly.id) and db.live("tasks") == [31, 32, 33] and db.live("users") == [4]
    assert db.rows("SELECT count(*), count(org), count(who) FROM logs") == [(33, 3, 3)]
    assert not any(rows for name, rows in stored(db).items() if "trash_" in name or "unlinks_" in name)
    assert not trash.status().jobs and not trash.replay().erased


@pytest.mark.engines("sqlite")
def test_holds_refuse_the_call_and_stop_a_batch(db):
    company.create(db)
    trash = db.trash()
    held = trash.delete("tasks", 15)
    trash.hold(held.id)
    with pytest.raises(reprieve.OnHold):
        trash.erase("orgs", 1, background=True)
    trash.release(held.id)
    job = trash.erase("orgs", 1, background=True)
    trash.hold(held.id)

    assert "hold" in trash.work(jobs=job.id, batch_size=8).problems[0].message
    assert trash.deletion(held.id).counts == held.counts
    trash.release(held.id)
    assert finish(trash, job).counts["tasks"] == 30


def test_a_job_follows_its_root_and_spares_a_later_row_with_the_key(db):
    company.create(db)
    trash = db.trash()
    job = trash.erase("projects", 1, background=True)
    work_until(trash, job, lambda: len(db.live("tasks")) < 30)
    trash.delete("projects", 1)
    db.run("INSERT INTO projects VALUES (1, 2, NULL)")
    assert finish(trash, job).counts == {"projects": 1, "tasks": 10, "tags": 20}

    deleted = trash.delete("projects", 2)
    job = trash.erase("projects", 2, background=True)
    with pytest.raises(reprieve.RestoreRefused):
        trash.restore(deleted.id)
    db.run("INSERT INTO projects VALUES (2, 2, NULL)")
    assert finish(trash, job).counts == deleted.counts and trash.deletion(deleted.id).state == "purged"

    job = trash.erase("projects", 3, background=True)
    work_until(trash, job, lambda: 3 not in db.live("projects"))
    db.run("INSERT INTO projects VALUES (3, 2, NULL)")
    finish(trash, job)
    assert db.live("projects") == [1, 2, 3, 4]


@pytest.mark.engines("sqlite")
def test_kept_rows_are_blanked_and_owned_parents_go(db):
    db.run(
        "CREATE TABLE places (id int PRIMARY KEY)",
        f"CREATE TABLE users (id int PRIMARY KEY, email varchar(40), place int, "
        f"{refers('place', 'places', 'NO ACTION')})",
        f"CREATE TABLE bills (id int PRIMARY KEY, payer int, name varchar(9), {refers('payer', 'users', 'NO ACTION')})",
        "INSERT INTO places VALUES (1), (2)",
        "INSERT INTO users VALUES (1, 'aiko@example.com', 1), (2, 'bo@example.com', 2)",
        f"INSERT INTO bills VALUES {', '.join(f'({n}, {1 + n // 20}, {n!r})' for n in range(22))}",
    )
    links = {"bills.payer": "keep", "users.place": {"owns": True}}
    trash = db.trash({"links": links, "tables": {"bills": {"personal": ["name"]}}}, mark=["users", "places"])
    deleted = finish(trash, trash.delete("users", 2, background=True))
    assert deleted.counts == {"users": 1, "places": 1}

    erasure = finish(trash, trash.erase("users", 1, reason="from aiko@example.com", background=True), size=4)
    assert (erasure.counts, erasure.kept, erasure.blanked) == ({"users": 1, "places": 1}, {"bills": 20}, {"bills": 20})
    assert db.rows("SELECT count(*), count(payer), count(name) FROM bills") == [(22, 2, 2)]
    assert "aiko" not in trash.deletion(erasure.id).reason


@pytest.mark.parametrize("mark", [[], ["people"]], ids=["moved", "marked"])
def test_a_job_keeps_no_key_of_a_root_that_it_has_erased(db, mark):
    db.run(
        "CREATE TABLE people (id int PRIMARY KEY, boss int, " + refers("boss", "people") + ")",
        f"INSERT INTO people VALUES {', '.join(f'({n}, NULL)' for n in range(1, 602))}",
        "UPDATE people SET boss = 1 WHERE id = 600",
    )
    trash = db.trash(mark=mark)
    job = trash.erase("people", list(range(1, 601)), background=True)
    work_until(trash, job, lambda: not db.rows("SELECT id FROM people WHERE id = 600"), size=400)
    db.run("INSERT INTO people (id) VALUES (600)")

    assert finish(trash, job, size=400).counts == {"people": 600} and db.live("people") == [600, 601]
