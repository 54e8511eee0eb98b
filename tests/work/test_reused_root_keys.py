"""Other code removes or changes the row that a waiting job was asked for."""

import pytest

import reprieve
from tests.work.company import finish, refers, work_until


@pytest.fixture
def people(db):
    db.run(
        "CREATE TABLE people (id int PRIMARY KEY, name varchar(9), joined {stamp}, posts int)",
        f"CREATE TABLE posts (id int PRIMARY KEY, person int, {refers('person', 'people')})",
        "INSERT INTO people VALUES (1, 'Aiko', NULL, 0), (2, 'Bo', '2020-01-01 10:11:12.13', 0), (3, 'Cy', NULL, 0)",
        f"INSERT INTO posts VALUES {', '.join(f'({n}, {1 + n % 3})' for n in range(36))}",
    )
    return db


def replace(db, key):
    db.run(f"DELETE FROM posts WHERE person = {key}", f"DELETE FROM people WHERE id = {key}")
    db.run(f"INSERT INTO people VALUES ({key}, 'New', NULL, 0)", f"INSERT INTO posts VALUES ({key + 100}, {key})")


@pytest.mark.parametrize("verb", ["delete", "erase"])
def test_a_job_stops_at_a_row_that_may_be_another_until_it_is_told(people, verb):
    db, trash = people, people.trash()
    start = getattr(trash, verb)
    replaced, lasting, updated = (start("people", key, background=True) for key in (1, 2, 3))
    replace(db, 1)
    db.run("UPDATE people SET name = 'Renamed' WHERE id > 1")

    work = trash.work()
    assert [each.id for each in work.finished] == [lasting.id], "its exact time tells that it is the same row"
    assert f"If it is the same, {verb} it again" in trash.job(replaced.id).stopped_because
    assert db.live("people") == [1, 3] and len(db.live("posts")) == 13

    trash.restore(replaced.id)
    start("people", 3, background=True)
    assert not trash.work().problems and trash.job(updated.id) is trash.job(replaced.id) is None
    assert (db.live("people"), db.live("posts")) == ([1], [101])


@pytest.mark.engines("sqlite")
@pytest.mark.parametrize("verb", ["delete", "erase"])
def test_a_root_that_is_replaced_midway_or_after_a_purge_is_not_taken(people, verb):
    db, trash = people, people.trash()
    job = getattr(trash, verb)("people", 1, background=True)
    work_until(trash, job, lambda: len(db.live("posts")) < 33)
    replace(db, 1)
    assert bool(trash.work().problems) == (verb == "erase"), "a delete that has begun knows that its root is gone"

    job = getattr(trash, verb)("people", 3, background=True)
    trash.purge(deletion=trash.delete("people", 3))
    replace(db, 3)
    assert trash.work(jobs=job.id).problems and db.live("people") == [1, 2, 3] and db.live("posts")[-2:] == [101, 103]


@pytest.mark.engines("sqlite")
def test_an_identity_and_the_jobs_own_triggers_stop_nothing(people):
    db = people
    db.run(
        "CREATE TRIGGER n AFTER DELETE ON posts BEGIN UPDATE people SET posts = posts - 1 WHERE id = OLD.person; END"
    )
    trash = db.trash({"triggers": "run"})
    job = trash.erase("people", 1, background=True)
    with pytest.raises(reprieve.NotRestorable):
        trash.restore(job.id)
    assert finish(trash, job, 4).counts == {"people": 1, "posts": 12}

    trash = db.trash({"triggers": "run", "tables": {"people": {"identity": ["name"]}}})
    job = trash.erase("people", 3, background=True)
    db.run("UPDATE people SET posts = 9")
    assert finish(trash, job).counts == {"people": 1, "posts": 12}


@pytest.mark.parametrize("verb", ["delete", "erase"])
def test_a_root_that_the_application_keeps_updating_is_known_by_its_children(people, verb):
    db = people
    db.run("ALTER TABLE posts ADD COLUMN title varchar(9)", "UPDATE posts SET title = 'a title'")
    trash = db.trash()
    updated, replaced = (getattr(trash, verb)("people", key, background=True) for key in (1, 3))
    db.run("DELETE FROM posts WHERE person = 3", "DELETE FROM people WHERE id = 3")
    db.run("INSERT INTO people VALUES (3, 'New', NULL, 0)", "INSERT INTO posts VALUES (2, 3, 'a title')")

    def update_until_few_are_left():
        db.run("UPDATE people SET posts = posts + 1 WHERE id = 1")
        return len(db.rows("SELECT id FROM posts WHERE person = 1")) < 8

    update_until_few_are_left()
    work_until(trash, updated, update_until_few_are_left)
    assert [each.counts for each in trash.work().finished] == [{"people": 1, "posts": 12}]
    assert "may be another row" in trash.job(replaced.id).stopped_because and db.live("people") == [2, 3]
