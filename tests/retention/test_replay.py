"""The erasure log, and its replay on a database that was restored from a backup."""

import json
import shlex
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

import pytest
import sqlalchemy as sa
from sqlalchemy.orm import Session

import reprieve
from reprieve.cli import run
from tests.formats.record import dump
from tests.formats.test_formats import load
from tests.retention.support import insert

NAMES = ("Ann", "Bo", "Cy", "Di", "Eve", "Flo")
TABLES = (
    "CREATE TABLE users (id {serial}, name varchar(50), email varchar(50) DEFAULT '' UNIQUE, joined varchar(20))",
    "CREATE TABLE orders (id int PRIMARY KEY, user_id int NOT NULL, FOREIGN KEY (user_id) REFERENCES users (id))",
)


@pytest.fixture
def log(tmp_path, monkeypatch):
    """The log that ./conf/reprieve.toml names. No configuration is in the current folder."""
    monkeypatch.chdir(tmp_path)
    Path("conf").mkdir()
    Path("conf/reprieve.toml").write_text('erasure_log = "erasures.jsonl"')
    return tmp_path / "conf/erasures.jsonl"


@pytest.fixture
def restore(new_database):
    """Return a function that loads a dump into a new database."""
    with ExitStack() as databases:

        def restored(backup):
            db = databases.enter_context(new_database())
            load(db, backup)
            return db

        yield restored


def join(db, *names):
    for name in names:
        values = {"name": name, "email": f"{name.lower()}@example.com", "joined": f"day of {name}"}
        db.run("INSERT INTO users (name, email, joined) VALUES (:name, :email, :joined)", **values)


def create(db, config="conf/reprieve.toml", **install):
    db.run(*TABLES)
    join(db, *NAMES)
    db.run("INSERT INTO orders VALUES (1, 1), (2, 2), (3, 6)")
    return db.trash(config, **install)


def ids(rows):
    return sorted(row.key["id"] for row in rows)


@pytest.mark.parametrize("mark", [(), ("users", "orders")], ids=["moving", "marking"])
def test_a_replay_erases_who_is_back_and_nobody_else(db, log, restore, mark, capsys, monkeypatch):
    trash = create(db, mark=mark)
    trash.delete("users", 2, cascade=True)
    backup = dump(db)
    join(db, "Gus", "Hal")
    db.run("UPDATE users SET name = 'Cyril' WHERE id = 3", "UPDATE users SET email = NULL, joined = '?' WHERE id = 4")
    trash.erase("users", [1, 2], cascade=True)
    for number in (3, 4, 7, 8):
        reprieve.Trash(db.engine).erase("users", number)  # It has no configuration.
    assert not any(name in log.read_text() for name in (*NAMES, "example"))
    assert trash.replay() == reprieve.Replay((), {}, skipped=6)

    db = restore(backup)
    join(db, "Newcomer")
    assert db.column("SELECT name FROM users WHERE id = 7") == ["Newcomer"]
    before, trash = db.snapshot(), reprieve.Trash(db.engine)
    plan = trash.replay(log, dry_run=True)
    assert (ids(plan.erased), db.snapshot()) == ([1, 2, 3], before)
    done = trash.replay(log, by="ops")
    assert (ids(done.erased), done.counts, done.skipped) == ([1, 2, 3], {"users": 3, "orders": 2}, 1)
    assert [(each.cause, each.row.label) for each in done.left] == [("undecided", "Di"), ("undecided", "Newcomer")]
    assert trash.deletion(done.receipts[0]).by == "ops"
    assert not any(f"{name}@" in dump(db) for name in ("ann", "bo", "cy"))

    capsys.readouterr()
    monkeypatch.setenv("REPRIEVE_DB", db.url)
    assert run(["erase", "--replay", str(log), "--yes"]) == 1
    command = next(line for line in capsys.readouterr().out.splitlines() if "erase users 4" in line)
    assert run([*shlex.split(command.partition("reprieve")[2]), "--yes"]) == 0
    db.run("INSERT INTO users (id, name) VALUES (1, 'Later')")
    again = trash.replay(log)
    assert (again.erased, ids(each.row for each in again.left)) == ((), [7])
    assert db.live("users", "name") == ["Eve", "Flo", "Later", "Newcomer"]


def test_a_row_that_only_looks_like_the_erased_one_stays(db, log, restore):
    db.run(
        "CREATE TABLE bare (id {serial}, plan varchar(9) DEFAULT 'free', n int)",
        "CREATE TABLE twins (id {serial}, state varchar(9))",
        "CREATE TABLE guests (id {serial}, name varchar(9), email varchar(50) UNIQUE)",
        "CREATE TABLE members (id {serial}, email varchar(50) UNIQUE, created {stamp})",
        "CREATE TABLE logins (email varchar(50) PRIMARY KEY, name varchar(9))",
        "CREATE TABLE follows (a int, b int, state varchar(9), PRIMARY KEY (a, b))",
        "INSERT INTO twins (state) VALUES ('active')",
        "INSERT INTO follows VALUES (2, 1, 'accepted')",
    )
    trash = db.trash("conf/reprieve.toml")
    backup = dump(db)

    def sign_up(db, name, year):
        db.run(
            "INSERT INTO bare (n) VALUES (0)",
            "INSERT INTO twins (state) VALUES ('active')",
            f"INSERT INTO guests (name, email) VALUES ('{name}', 'guest-1@example.com')",
            f"INSERT INTO members (email, created) VALUES ('ann@example.com', '{year}-01-02 03:04:05')",
            f"INSERT INTO logins VALUES ('desk@example.com', '{name}')",
        )

    sign_up(db, "Ann", 2020)
    keys = {"bare": 1, "twins": 2, "guests": 1, "members": 1, "logins": "desk@example.com"}
    for table, key in keys.items():
        trash.erase(table, key)
    db.run("INSERT INTO follows VALUES (1, 2, 'accepted')")
    trash.erase("follows", (1, 2))
    assert "desk" not in log.read_text()
    db = restore(backup)
    sign_up(db, "Bo", 2999)
    before, done = db.snapshot(), reprieve.Trash(db.engine).replay()
    assert ([each.row.table for each in done.left], db.snapshot()) == (list(keys), before)


def test_an_earlier_version_is_erased_if_no_newcomer_could_be_like_it(db, log, restore):
    """No column is unique, and nothing is declared."""
    ann, stays = ("Ann Lee", "lee@example.com", "Oslo", None, 1), ("Cy", "cy@example.com", "Rome", None, 1)
    timed, namesake = (*ann[:3], "2020-01-02 03:04:05", 1), ("Ann Lee", "other@example.com", *ann[2:])
    relative, random_key = ("Bo Lee", *ann[1:]), "0b9e3c1a-52d7-4f6b-9a10-7c2e5d8f4b63"
    back = {  # The rows of the backup, and the first one's change since.
        "counted": ([ann], "visits = 2"),
        "moved": ([ann, stays], "name = 'Ann Wu', city = 'Bern'"),
        "readdressed": ([ann, stays], "email = 'new@example.com'"),
        "timed": ([timed], "email = 'new@example.com', visits = 2"),
        "random": ([ann], "name = 'Ann Wu'"),
    }
    newcomers = {  # The rows that came after the backup, and those that were given their keys after the restore.
        "relative": ([ann, stays], [relative, ("Di", "di@example.com", "Rome", None, 1)]),
        "namesake": ([ann], [namesake]),
        "again": ([timed], [(*ann[:3], "2999-01-02 03:04:05", 1)]),
        "blank": ([ann, ("guest", None, None, None, 1)], [relative, *[("guest", None, None, None, 1)] * 2]),
    }

    def add(db, name, rows):
        keyed = [(random_key if name == "random" else number, *row) for number, row in enumerate(rows, 1)]
        insert(db, name, "id name email city created visits", keyed)

    columns = "name varchar(20), email varchar(50), city varchar(20), created {stamp}, visits int"
    for name in (*back, *newcomers):
        db.run(f"CREATE TABLE {name} (id {'varchar(36)' if name == 'random' else 'int'} PRIMARY KEY, {columns})")
    for name, (rows, _) in back.items():
        add(db, name, rows)
    trash, backup = db.trash("conf/reprieve.toml"), dump(db)
    for name, (_, change) in back.items():
        db.run(f"UPDATE {name} SET {change} WHERE name = 'Ann Lee'")
    for name, (rows, _) in newcomers.items():
        add(db, name, rows)
    for name in (*back, *newcomers):
        trash.erase(name, where="name LIKE 'Ann%'")

    db = restore(backup)
    for name, (_, rows) in newcomers.items():
        add(db, name, rows)
    done = reprieve.Trash(db.engine).replay()
    assert ([row.table for row in done.erased], [each.row.table for each in done.left]) == ([*back], [*newcomers])


def test_identity_decides_and_renames_holds_and_reused_keys_are_followed(db, log, restore):
    config = {"erasure_log": str(log), "tables": {"users": {"identity": ["joined"]}}}
    trash = create(db, config)
    held = trash.hold(trash.delete("users", 5).id).id
    earlier = trash.delete("users", 4).id
    db.run("INSERT INTO users VALUES (4, 'Second', 'second@example.com', 'later')")
    backup = dump(db)
    join(db, "Gus")
    db.run("UPDATE users SET name = 'Other', email = NULL WHERE id = 3")
    trash.release(held)
    trash.suspend()
    db.run("ALTER TABLE users RENAME TO people")
    (trash := reprieve.Trash(db.engine)).install(rename={"users": "people"})
    trash.erase("people", [3, 5, 7])
    trash.erase("people", 4, pick=earlier)

    db = restore(backup)
    join(db, "Newcomer")
    done = reprieve.Trash(db.engine).replay()
    assert (ids(done.erased), done.skipped) == ([3, 4], 1)
    assert [(each.cause, each.row.label, "hold" in each.message) for each in done.left] == [("refused", "Eve", True)]
    assert db.live("users", "name") == ["Ann", "Bo", "Flo", "Newcomer", "Second"]


@pytest.mark.engines("sqlite")
def test_a_row_that_an_erase_passed_over_stays_and_any_key_can_be_decided(db, log, restore, capsys):
    trash = create(db)
    trash.delete("users", 3)
    db.run("INSERT INTO users VALUES (3, 'Cyril', 'cy@example.com', 'later'), (-5, 'Neg', NULL, 'x')")
    backup = dump(db)
    db.run("UPDATE users SET joined = 'changed', name = 'Other' WHERE id IN (3, -5)")
    trash.erase("users", [3, -5], pick="current")
    db = restore(backup)
    db.run("DELETE FROM users WHERE id = 3")
    assert run(["erase", "--replay", str(log), "--db", db.url, "--yes"]) == 1
    (command,) = (line for line in capsys.readouterr().out.splitlines() if "erase users" in line)
    assert run(["erase", "--yes", *shlex.split(command.partition("reprieve erase")[2])]) == 0
    assert (db.live("users"), [row.label for row in reprieve.Trash(db.engine).find("3")]) == ([1, 2, 4, 5, 6], ["Cy"])
    assert run(["erase", "users", "1", "--replay", str(log), "--db", db.url]) == run(["erase", "--db", db.url]) == 2


def test_an_erase_around_kept_rows_reports_what_it_blanks_and_is_replayed_once(db, log, restore):
    db.run(*TABLES, "ALTER TABLE orders ADD COLUMN scan varchar(20)", "ALTER TABLE orders ADD COLUMN pdf varchar(20)")
    join(db, "Ann")
    db.run("INSERT INTO orders VALUES (1, 1, 'passport.jpg', '1.pdf'), (2, 1, NULL, '2.pdf')")
    tables = {"users": {"personal": ["name", "email"]}, "orders": {"personal": ["scan"], "events": ["scan", "pdf"]}}
    trash = db.trash({"erasure_log": str(log), "links": {"orders.user_id": "keep"}, "tables": tables}, mark=["users"])
    backup = dump(db)
    receipt = trash.erase("users", 1).id
    (event,) = trash.events()
    assert (event.kind, event.blanked, event.deletion) == ("destroyed", True, receipt)
    assert event.values == {"scan": "passport.jpg"}

    db = restore(backup)
    trash = reprieve.Trash(db.engine)
    assert ids(trash.replay().erased) == [1]
    assert trash.acknowledge(trash.events()) == 1
    assert "passport" not in dump(db) and "ann@" not in dump(db)
    again = trash.replay()
    assert (again.erased, again.left, db.live("orders")) == ((), (), [1, 2])


@pytest.mark.engines("sqlite")
def test_a_replay_keeps_what_the_erase_kept_and_blanks_what_a_purge_left(db, log, restore):
    db.run(*TABLES, "ALTER TABLE orders ADD COLUMN scan varchar(20)")
    join(db, "Ann", "Bo")
    db.run("INSERT INTO orders VALUES (1, 1, 'passport.jpg'), (2, 2, 'licence.jpg')")
    db.trash({"erasure_log": str(log)}, mark=["users"])
    before_keep = dump(db)
    tables = {"users": {"personal": ["name", "email", "joined"]}, "orders": {"personal": ["scan"]}}
    config = {"links": {"orders.user_id": "keep"}, "tables": tables}
    trash = db.trash(config)
    trash.purge(deletion=trash.delete("users", 2).id)
    trash.hold_row("orders", 1)
    after_purge = dump(db)
    trash.release_row("orders", 1)
    trash.erase("users", [1, 2], cascade=True)

    db = restore(before_keep)
    refused = reprieve.Trash(db.engine).replay().left[0]
    assert ("keep for orders" in refused.message, db.live("orders")) == (True, [1, 2])
    done = db.trash(config).replay()
    assert (ids(done.erased), ids(each.row for each in done.left)) == ([1], [2])  # The log knows only Bo's remains.

    db = restore(after_purge)
    trash = reprieve.Trash(db.engine)
    plan = trash.replay(dry_run=True)
    assert (ids(plan.erased), ["legal hold" in each.message for each in plan.left]) == ([2], [True])
    trash.release_row("orders", 1)
    assert (ids(trash.replay().erased), db.column("SELECT scan FROM orders")) == ([1, 2], [None, None])
    again = trash.replay()
    assert (again.erased, again.left) == ((), ())


KILLED = """
import os, signal, sys, reprieve, sqlalchemy as sa
engine = sa.create_engine(sys.argv[1])
commit = engine.dialect.do_commit
def die(connection):
    if os.path.getsize("conf/erasures.jsonl") > size:
        if sys.argv[3] == "after":
            commit(connection)
        os.kill(os.getpid(), signal.SIGKILL)
    commit(connection)
size, engine.dialect.do_commit = os.path.getsize("conf/erasures.jsonl"), die
reprieve.Trash(engine).erase("users", int(sys.argv[2]))
"""


def test_a_crash_loses_no_erase_and_a_rollback_is_never_replayed(db, log, restore):
    trash = create(db)
    join(db, "Gus", "Hal", "Ida", "Jo")
    backup = dump(db)
    with Session(db.engine) as session:
        trash.using(session).erase("users", 7)
    with db.engine.begin() as connection:
        with connection.begin_nested() as savepoint:
            trash.using(connection).erase("users", 8)
            savepoint.rollback()
        trash.using(connection).erase("users", 5)
        connection.exec_driver_sql("SAVEPOINT unknown_to_sqlalchemy")
        trash.using(connection).erase("users", 9)
        connection.exec_driver_sql("ROLLBACK TO SAVEPOINT unknown_to_sqlalchemy")
    with Session(db.engine) as session, session.begin():
        trash.using(session).erase("users", 10)
    for number, moment in ((3, "after"), (4, "before")):
        killed = subprocess.run([sys.executable, "-c", KILLED, db.url, str(number), moment])
        assert killed.returncode == -signal.SIGKILL
    assert db.live("users") == [1, 2, 4, 6, 7, 8, 9]

    restored = reprieve.Trash(restore(backup).engine)
    unsettled = restored.replay(dry_run=True)
    assert (ids(unsettled.erased), ids(each.row for each in unsettled.left)) == ([5, 10], [3, 4])
    trash.purge()
    done = restored.replay()
    assert (ids(done.erased), ids(each.row for each in done.left)) == ([3, 5, 10], [4])
    assert "committed or rolled back" in done.left[0].message


@pytest.mark.engines("sqlite")
def test_logs_as_people_save_them(db, log, restore, tmp_path):
    create(db, {})
    backup = dump(db)  # It is from before the log and its secret.
    trash = db.trash("conf/reprieve.toml")
    trash.erase("users", 3), trash.erase("users", 4)
    text, saved = log.read_text(), tmp_path / "saved.jsonl"
    lines, trash = text.splitlines(), reprieve.Trash(restore(backup).engine)

    def replayed(data):
        saved.write_bytes(data)
        result = trash.replay(saved, dry_run=True)
        return ids(result.erased), [(each.line, each.cause) for each in result.left]

    assert replayed(text.encode()) == ([], [(1, "unreadable"), (3, "unreadable")])
    Path(f"{saved}.key").write_text(Path(f"{log}.key").read_text() + "\r\n", encoding="utf-8-sig")
    for data in (
        text.replace("\n", "\r\n\r\n").encode("utf-8-sig"),
        text.replace("\n", "\r\n").encode("utf-16"),
        text.rstrip().encode("utf-8-sig") * 2,
        "\n".join(json.dumps(json.loads(line), sort_keys=True) for line in reversed(lines)).encode(),
    ):
        assert replayed(data) == ([3, 4], [])
    assert replayed((text + lines[0][:50]).encode()) == ([3, 4], [(5, "unreadable")])
    assert replayed((lines[0][:50] + text).encode()) == ([3, 4], [(1, "unreadable")])
    assert replayed(text.replace('"users"', '"gone"').encode()) == ([], [(1, "refused"), (3, "refused")])
    assert replayed(b"") == ([], [])
    with pytest.raises(reprieve.UsageError, match="not an erasure log"):
        replayed(backup.encode())
    with pytest.raises(reprieve.ConfigError, match="Cannot read the erasure log"):
        trash.replay("missing.jsonl")
    with pytest.raises(reprieve.UsageError, match="Say which log"):
        trash.replay()


@pytest.mark.engines("postgresql")
def test_no_erase_goes_unlogged(db, log, restore):
    trash = create(db)
    join(db, *(f"Person{letter}" for letter in "abcdefgh"))
    backup = dump(db)
    secret = json.loads(db.column("SELECT contents FROM reprieve.catalog")[0])["erasure_secret"]
    assert backup.count(secret) == 1  # A dump without data does not have it.
    log.unlink()
    with pytest.raises(reprieve.ConfigError, match="finds no such file"):
        reprieve.Trash(db.engine).erase("users", 3)
    with pytest.raises(reprieve.ConfigError, match="Cannot write the erasure log"):
        reprieve.Trash(db.engine, config={"erasure_log": "missing/log"}).erase("users", 3)
    assert 3 in db.live("users")
    log.write_text('{"erase":1,"at":"20')
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda number: trash.erase("users", number), range(7, 13)))
    trash.erase("users", where=sa.column("id") > 12)
    done = reprieve.Trash(restore(backup).engine).replay()
    assert (ids(done.erased), [each.line for each in done.left]) == (list(range(7, 15)), [1])
