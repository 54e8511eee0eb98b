"""The outbox: which rows are reported, with what, and until when."""

import asyncio
import json
import signal
import subprocess
import sys
from collections import Counter
from pathlib import Path

import pytest
import sqlalchemy as sa

import reprieve
from reprieve.cli import run
from reprieve.sql.storage import key_sets
from tests.formats.record import dump
from tests.support import manual
from tests.support.database import statements

CONFIG = {"tables": {"photos": {"events": ["path"]}}}


def create(db, config=CONFIG, **install):
    db.run(
        "CREATE TABLE users (id int PRIMARY KEY, name varchar(50))",
        "CREATE TABLE albums (id int PRIMARY KEY)",
        """CREATE TABLE photos (id int PRIMARY KEY, user_id int NOT NULL, album_id int, path varchar(99),
           FOREIGN KEY (user_id) REFERENCES users (id) ON DELETE CASCADE,
           FOREIGN KEY (album_id) REFERENCES albums (id) ON DELETE CASCADE)""",
        "INSERT INTO users VALUES (1, 'Ann'), (2, 'Bo')",
        "INSERT INTO albums VALUES (1)",
        "INSERT INTO photos VALUES (1, 1, NULL, 'ann-1.jpg'), (2, 1, 1, 'ann-2.jpg'), (3, 1, NULL, 'ann-3.jpg')",
        "INSERT INTO photos VALUES (4, 2, NULL, 'bo-4.jpg')",
    )
    return db.trash(config, **install)


def drain(trash):
    """Acknowledge every event, and return the kind, the row's id and the deletion of each."""
    events = trash.events(limit=1000)
    assert trash.acknowledge(events) == len(events)
    return sorted((event.kind, event.key.get("id"), event.deletion) for event in events)


@pytest.mark.parametrize("mark", [(), ("users", "albums", "photos"), ("photos",)], ids=["moving", "marking", "mixed"])
def test_each_verb_reports_the_rows_that_it_changes(db, mark, monkeypatch):
    if len(mark) == 1:  # Every set of keys is in a temporary table, as large ones are.
        monkeypatch.setattr(key_sets, "INLINE_ROWS", 0)
    create(db, mark=mark)
    trash = reprieve.Trash(db.engine)  # It has no configuration, and goes by what was recorded.
    one = trash.delete("photos", 1).id
    (event,) = trash.events()
    assert (event.table, event.key, event.values, event.blanked) == ("photos", {"id": 1}, {"path": "ann-1.jpg"}, False)
    ann, album = trash.delete("users", 1).id, trash.delete("albums", 1).id
    assert drain(trash) == [("deleted", 1, one), ("deleted", 2, ann), ("deleted", 3, ann)]

    trash.restore(ann, dry_run=True), trash.purge(older_than="0s", dry_run=True), trash.preview_erase("users", 1)
    with db.engine.connect() as connection:
        trash.using(connection).delete("users", 2)
        connection.rollback()
    assert drain(trash) == []
    assert trash.restore(ann).waiting == {"photos": 1}
    assert drain(trash) == [("restored", 3, ann)]

    bo = trash.delete("users", 2).id
    trash.purge(deletion=bo, batch_size=1)
    assert drain(trash) == [("deleted", 4, bo), ("destroyed", 4, bo)]
    assert trash.deletion(album).counts == {"albums": 1, "photos": 1}
    receipt = trash.erase("users", 1).id
    assert sorted(each.values["path"] for each in trash.events()) == ["ann-1.jpg", "ann-2.jpg", "ann-3.jpg"]
    with pytest.raises(reprieve.Refused, match="not been acknowledged"):
        trash.purge(older_than="0s"), trash.uninstall()
    assert drain(trash) == [("destroyed", number, receipt) for number in (1, 2, 3)]
    assert trash.acknowledge(event) == 0
    assert ".jpg" not in dump(db)
    assert db.kind != "sqlite" or b"ann-3.jpg" not in Path(db.engine.url.database).read_bytes()


def test_values_are_the_same_wherever_the_row_is_and_follow_renames(db):
    db.run(
        'CREATE TABLE files (id {blob} PRIMARY KEY, "a%b\'" varchar(40), size bigint, price numeric(6, 2), n int)',
        "CREATE TABLE logs (path varchar(20))",
        "INSERT INTO logs VALUES ('x'), ('x'), (NULL)",
    )
    text = 'a"\\\n日本語😀'
    db.run("INSERT INTO files VALUES (:id, :text, 9007199254740993, 1.25, NULL)", id=b"\xff\0", text=text)
    tables = {"files": {"events": ["a%b'", "SIZE", "price", "n"]}, "logs": {"events": ["path"]}}
    db.trash({"tables": tables})
    trash = reprieve.Trash(db.engine)
    trash.restore(trash.delete("files", b"\xff\0").id)
    values = {"a%b'": text, "size": 2**53 + 1, "price": "1.25", "n": None}
    assert [(each.key, each.values) for each in trash.events()] == [({"id": "0xff00"}, values)] * 2

    trash.suspend()
    db.run("ALTER TABLE files RENAME TO blobs", "ALTER TABLE blobs RENAME COLUMN size TO bytes")
    trash.install(rename={"files": "blobs", "blobs.size": "bytes"})
    trash.erase("blobs", b"\xff\0")
    assert [each.table for each in trash.events()] == ["blobs"] * 3
    assert trash.events()[-1].values["bytes"] == 2**53 + 1
    drain(trash)

    trash.purge(deletion=trash.delete("logs", where="path IS NULL"), batch_size=1)
    trash.delete("logs", where="path = 'x'")
    trash.suspend()
    db.run("DROP TABLE logs")
    trash.purge(older_than="0s", batch_size=1)
    found = [each.values["path"] for each in trash.events() if each.kind == "destroyed"]
    assert found == [None, "x", "x"]


def test_a_large_verb_takes_no_more_statements_and_pages_miss_nothing(db):
    trash = create(db)
    with db.engine.begin() as connection:
        connection.execute(sa.text("INSERT INTO photos VALUES (:n, 2, NULL, 'p')"), [{"n": n} for n in range(5, 1204)])
    with statements(db.engine) as sent:
        trash.delete("users", 2)
    assert sum("events" in each for each in sent) == 1
    first = trash.events(limit=1000)
    rest = trash.events(limit=1000, after=first.next)
    assert (sorted(each.key["id"] for each in (*first, *rest)), rest.next) == (list(range(4, 1204)), None)
    assert trash.acknowledge([each.id for each in (*first, *rest)]) == 1200
    trash.purge(older_than="0s", batch_size=700)
    assert len(drain(trash)) + len(drain(trash)) == 1200
    with pytest.raises(reprieve.UsageError, match="whole number"):
        trash.acknowledge("12")


@pytest.mark.engines("postgresql", "mysql")
def test_an_event_that_is_committed_late_is_not_lost(db):
    trash = create(db)
    with db.engine.begin() as slow:
        trash.using(slow).delete("photos", 1)
        trash.delete("photos", 4)
        assert [each[1] for each in drain(trash)] == [4]
    assert [each[1] for each in drain(trash)] == [1]


@pytest.mark.engines("postgresql", "sqlite")
def test_a_row_that_a_trigger_keeps_from_purge_is_not_reported(db):
    trash = create(db, {**CONFIG, "triggers": "run"}, mark=["users", "photos"])
    trash.delete("photos", [1, 3])
    drain(trash)
    if db.kind == "sqlite":
        db.run("CREATE TRIGGER keep BEFORE DELETE ON photos WHEN OLD.id = 1 BEGIN SELECT RAISE(IGNORE); END")
    else:
        db.run(
            "CREATE FUNCTION keep() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RETURN NULL; END'",
            "CREATE TRIGGER keep BEFORE DELETE ON photos FOR EACH ROW WHEN (OLD.id = 1) EXECUTE FUNCTION keep()",
        )
    assert trash.purge(older_than="0s").counts == {"photos": 1}
    assert [each[:2] for each in drain(trash)] == [("destroyed", 3)]


def test_a_value_that_awaits_its_conversion_is_reported_as_it_was(db):
    trash = create(db)
    trash.delete("photos", [1, 4])
    drain(trash)
    trash.suspend()
    db.run("ALTER TABLE photos DROP COLUMN path")
    reprieve.Trash(db.engine).install()
    trash.suspend()
    db.run("ALTER TABLE photos ADD COLUMN path int")
    trash.install()
    trash.erase("users", 1)
    trash.purge(older_than="0s")
    paths = {event.key["id"]: event.values["path"] for event in trash.events()}
    assert paths == {1: "ann-1.jpg", 2: None, 3: None, 4: "bo-4.jpg"}


def test_each_row_of_a_caught_delete_is_reported_once(db):
    trash = create(db, {"tables": {**CONFIG["tables"], "users": {"events": ["name"]}}}, catch_deletes=True)
    db.run("INSERT INTO photos VALUES (5, 2, NULL, 'bo-5.jpg'), (6, 2, NULL, '写真'), (7, 2, NULL, NULL)")
    db.run("DELETE FROM photos WHERE id > 3")
    db.run("DELETE FROM users")
    users, photos = trash.deletions()
    assert (users.counts, photos.counts) == ({"users": 2, "photos": 3}, {"photos": 4})
    found = Counter((event.deletion, *event.values.values()) for event in trash.events())
    assert found == Counter(
        [(photos.id, path) for path in ("bo-4.jpg", "bo-5.jpg", "写真", None)]
        + [(users.id, value) for value in ("Ann", "Bo", "ann-1.jpg", "ann-2.jpg", "ann-3.jpg")]
    )


def test_a_caught_delete_is_reported(db):
    trash = create(db, catch_deletes=True, mark=["photos"], views=False)
    trash.delete("photos", 1)
    drain(trash)
    db.run("DELETE FROM users WHERE id = 1")
    caught = trash.deletions()[0].id
    assert drain(trash) == [("deleted", 2, caught), ("deleted", 3, caught)]
    trash.purge(older_than="0s")
    assert [each[:2] for each in drain(trash)] == [("destroyed", number) for number in (1, 2, 3)]
    db.run("ALTER TABLE photos DROP COLUMN path")  # Neither a migration nor a later DELETE fails.
    db.run("DELETE FROM users")
    assert db.live("photos") == []


@pytest.mark.superuser("it makes roles")
@pytest.mark.engines("postgresql", "mysql")
@pytest.mark.parametrize("access", ["auto", "grants"])
def test_nobody_reads_in_an_event_what_they_could_not_read_live(db, access):
    config, role = {**CONFIG, "trash_access": access}, db.engine.url.database
    trash = create(db, config)
    trash.delete("photos", 1)
    theirs = sa.create_engine(db.engine.url.set(username=role, password="pw"), poolclass=sa.NullPool)
    prefix = "reprieve." if db.kind == "postgresql" else "reprieve_"
    db.run(f"CREATE USER {role} {'PASSWORD' if db.kind == 'postgresql' else 'IDENTIFIED BY'} 'pw'")
    try:
        db.run(f"GRANT SELECT (id) ON photos TO {role}", f"GRANT SELECT, INSERT ON {prefix}deletions TO {role}")
        trash.install()
        if db.kind == "mysql" and access == "auto":
            db.run(f"GRANT SELECT ON reprieve_events TO {role}")
            with pytest.raises(reprieve.Refused, match="reads reprieve_events but not all of photos"):
                trash.install()
            return
        with theirs.connect() as connection:
            try:
                seen = connection.exec_driver_sql(f"SELECT row_values FROM {prefix}events").all()
            except sa.exc.DBAPIError as error:
                seen = [] if "denied" in str(error) else error
        assert seen == []
        if db.kind == "postgresql":
            db.run(f"GRANT SELECT ON users, albums, photos TO {role}")
            trash.install()
            assert len(reprieve.Trash(theirs).events()) == 1
    finally:
        db.run(*([f"DROP OWNED BY {role}"] if db.kind == "postgresql" else []), f"DROP USER {role}")


@pytest.mark.engines("postgresql")
def test_events_and_replay_can_be_awaited(db, tmp_path):
    config = {**CONFIG, "erasure_log": str(tmp_path / "log")}
    create(db, config)

    async def story():
        async with reprieve.AsyncTrash(db.url, config=config) as trash:
            async with trash.engine.begin() as connection:
                await trash.using(connection).erase("users", 1)
            return await trash.acknowledge(await trash.events()), (await trash.replay()).skipped

    assert asyncio.run(story()) == (3, 1)
    assert '"done"' in (tmp_path / "log").read_text()


KILLED_AFTER_COMMIT = """
import os, signal, sys, reprieve
trash = reprieve.Trash(sys.argv[1])
trash.after_destroy(lambda _: os.kill(os.getpid(), signal.SIGKILL))
trash.erase("users", 1)
"""


def test_the_manuals_example_removes_the_files_of_a_process_that_was_killed(db, tmp_path, monkeypatch, capfd):
    monkeypatch.chdir(tmp_path)
    trash = create(db)
    script, loop = manual.examples("docs/events.md", "python")
    Path("remove_files.py").write_text(script)
    Path("uploads").mkdir()
    Path("uploads/link").symlink_to(tmp_path)
    outside = [Path("outside"), Path("uploads/bo-4.jpg")]
    for file in (*outside, Path("uploads/ann-1.jpg"), Path("uploads/$(touch run); x")):
        file.touch()
    paths = {2: "../outside", 3: str(tmp_path / "outside"), 5: "link/outside", 6: "$(touch run); x"}
    db.run("DELETE FROM photos WHERE id IN (2, 3)")
    for number, path in paths.items():
        db.run("INSERT INTO photos VALUES (:number, 1, NULL, :path)", number=number, path=path)
    trash.delete("photos", 4)
    assert subprocess.run([sys.executable, "-c", KILLED_AFTER_COMMIT, db.url]).returncode == -signal.SIGKILL

    def cli(*words):
        capfd.readouterr()
        return run(["events", "--json", "--db", db.url, *words]), json.loads(capfd.readouterr().out)

    status, result = cli("--exec", f"{sys.executable} -S remove_files.py")
    left = trash.events()
    assert (status, result) == (1, {"acknowledged": 3, "failed": [each.id for each in left]})
    assert sorted(each.key["id"] for each in left) == [2, 3, 5]
    assert sorted(each.name for each in Path("uploads").iterdir()) == ["bo-4.jpg", "link"]
    assert outside[0].exists() and not Path("run").exists()
    assert cli("--exec", "no-such-command")[0] == cli("--exec", "'")[0] == cli("7")[0] == 2
    assert cli("--ack", str(left[0].id)) == (0, {"acknowledged": 1})
    assert [each["id"] for each in cli("--ack", "--limit", "1")[1]["events"]] == [left[1].id]
    assert trash.events().items == (left[2],)
    exec(loop, {"trash": trash})
    assert not trash.events()
