"""No orphans, whichever of a delete and a write gets there first."""

import random
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest
import sqlalchemy as sa

import reprieve

pytestmark = pytest.mark.engines("postgresql", "mysql")
KEYS = {
    "immediate": ", FOREIGN KEY (parent_id) REFERENCES parents (id) ON DELETE CASCADE",
    "deferred": ", FOREIGN KEY (parent_id) REFERENCES parents (id) ON DELETE CASCADE DEFERRABLE INITIALLY DEFERRED",
    "no key": "",
}
WRITES = ["INSERT INTO children (id, parent_id) VALUES (9, 1)", "UPDATE children SET parent_id = 1 WHERE id = 2"]
WAITING = {
    "postgresql": "SELECT 1 FROM pg_stat_activity WHERE datname = current_database() AND wait_event_type = 'Lock'",
    "mysql": "SELECT 1 FROM information_schema.innodb_trx JOIN information_schema.processlist "
    "ON id = trx_mysql_thread_id "
    "WHERE db = DATABASE() AND trx_state = 'LOCK WAIT'",
}


def family(db, key, mark):
    if key == "deferred" and db.kind == "mysql":
        pytest.skip("MySQL defers no foreign key")
    db.run(
        "CREATE TABLE parents (id int PRIMARY KEY)",
        f"CREATE TABLE children (id int PRIMARY KEY, parent_id int NOT NULL{KEYS[key]})",
        "CREATE INDEX by_parent ON children (parent_id)",
        "INSERT INTO parents VALUES (1), (2), (3), (4)",
        "INSERT INTO children VALUES (1, 1), (2, 2)",
    )
    return db.trash({"links": {"children.parent_id": {"parent": "parents", "rule": "cascade"}}}, mark=mark)


@pytest.fixture(params=KEYS)
def key(request):
    return request.param


@pytest.fixture(params=[("parents", "children"), ()], ids=["marked", "moved"])
def trash(request, db, key):
    return family(db, key, request.param)


def once_blocked(db, pool, call, *arguments):
    """Start a call, and return its future when it is waiting for a lock."""
    future = pool.submit(call, *arguments)
    while not db.rows(WAITING[db.kind]):
        assert not future.done(), future.exception() or "it did not wait"
        time.sleep(0.11 if db.kind == "mysql" else 0.01)  # InnoDB refreshes its list only when it is left alone.
    return future


def orphans(db):
    return set(db.live("children", "parent_id")) - set(db.live("parents"))


def test_a_write_that_waits_for_a_delete_is_refused(db, trash):
    for write in WRITES:
        with ThreadPoolExecutor(1) as pool:
            with db.engine.begin() as deleter:
                deletion = trash.using(deleter).delete("parents", 1)
                writer = once_blocked(db, pool, db.run, write)
            assert isinstance(writer.exception(), sa.exc.IntegrityError)
        assert not orphans(db)
        trash.restore(deletion.id)


def test_a_delete_takes_a_row_that_was_written_first(db, trash, key):
    if key == "deferred" and trash.graph().table("parents").way == "move":
        with db.engine.connect() as writer, pytest.raises(sa.exc.IntegrityError):  # Nothing is locked until the commit.
            writer.exec_driver_sql(WRITES[0])
            trash.delete("parents", 1)
            writer.commit()
        return
    for children, write in enumerate(WRITES, 2):
        with ThreadPoolExecutor(1) as pool:
            with db.engine.begin() as writer:
                writer.exec_driver_sql(write)
                deleter = once_blocked(db, pool, trash.delete, "parents", 1)
            assert deleter.result().counts["children"] == children
        trash.restore(deleter.result().id)


def test_a_writer_with_an_old_snapshot_is_refused(db, trash):
    with db.engine.connect().execution_options(isolation_level="REPEATABLE READ") as writer:
        assert writer.exec_driver_sql("SELECT count(*) FROM parents").scalar() == 4
        trash.delete("parents", 1)
        with pytest.raises(sa.exc.DBAPIError, match=r"(?i)foreign key|serialize"):
            writer.exec_driver_sql(WRITES[0])
            writer.commit()
    assert not orphans(db)


def test_unmarking_waits_for_the_parents_delete(db, key):
    trash = family(db, key, ["parents", "children"])
    trash.delete("children", 1)
    with ThreadPoolExecutor(1) as pool:
        with db.engine.begin() as deleter:
            trash.using(deleter).delete("parents", 1)
            writer = once_blocked(db, pool, db.run, "UPDATE children SET deleted_at = NULL WHERE id = 1")
        assert isinstance(writer.exception(), sa.exc.IntegrityError)


@pytest.mark.engines("postgresql")
def test_a_deferred_parent_that_comes_and_goes_before_the_commit(db):
    trash = family(db, "deferred", ["parents"])
    db.run("INSERT INTO children VALUES (7, 7)", "INSERT INTO parents VALUES (7)")
    with db.engine.connect() as writer:
        writer.exec_driver_sql("INSERT INTO children VALUES (8, 8)")
        db.run("INSERT INTO parents VALUES (8)")
        trash.delete("parents", 8)
        with pytest.raises(sa.exc.IntegrityError, match="deleted row of parents"):
            writer.commit()


@pytest.mark.engines("postgresql", "mysql", "sqlite")
def test_many_writers_leave_no_orphan(db, trash):
    end, outcomes = time.monotonic() + 1, set()

    def going():
        return time.monotonic() < end or (len(outcomes) < 3 and time.monotonic() < end + 30)

    def write(seed):
        choose = random.Random(seed)
        for number in range(seed * 100_000, (seed + 1) * 100_000):
            if not going():
                return
            try:
                db.run(f"INSERT INTO children (id, parent_id) VALUES ({number}, {choose.choice((1, 2))})")
                outcomes.add("written")
            except sa.exc.IntegrityError:
                outcomes.add("refused")
            except sa.exc.OperationalError:
                pass

    def delete(parent):
        while going():
            with suppress(reprieve.Contention):
                deletion = trash.delete("parents", parent)
                time.sleep(0.02)
                assert parent not in db.live("children", "parent_id")
                outcomes.add("checked")
                trash.restore(deletion.id) if deletion.id else trash.restore_row("parents", parent)

    with ThreadPoolExecutor(8) as pool:
        for future in [*(pool.submit(write, n) for n in range(1, 7)), *(pool.submit(delete, n) for n in (1, 2))]:
            future.result()
    assert outcomes == {"written", "refused", "checked"}


def test_raw_deletes_of_different_rows_do_not_wait_for_each_other(shop):
    trash, before = shop.trash(catch_deletes=True), shop.snapshot()
    shop.run("INSERT INTO users (id) VALUES (3), (4)")
    with shop.engine.begin() as first, shop.engine.begin() as second:
        second.exec_driver_sql(
            "SET lock_timeout = '2s'" if shop.kind == "postgresql" else "SET innodb_lock_wait_timeout = 2"
        )
        for connection, user in ((first, 1), (second, 2), (first, 3), (second, 4)):
            connection.exec_driver_sql(f"DELETE FROM users WHERE id = {user}")
    for deletion in trash.deletions()[2:]:
        trash.restore(deletion.id)
    assert shop.snapshot() == before
