"""From its second call on, a verb's statements skip SQLAlchemy, and with psycopg they share round trips."""

import asyncio
import json
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
import sqlalchemy as sa

import reprieve
from tests.support.database import statements
from tests.support.proxy import distant

POSTGRESQL = pytest.mark.engines("postgresql")
ALL = {"users": 1, "orders": 2, "items": 3}
WAYS = pytest.mark.parametrize("marked", [[], ["users"], list(ALL)], ids=["moved", "mixed", "marked"])


def warm(trash, table="users", key=1):
    """Delete and restore until every statement is compiled, prepared and expected."""
    for _ in range(6):
        trash.restore(trash.delete(table, key).id)
    return trash


@POSTGRESQL
@WAYS
def test_a_small_delete_takes_two_round_trips(shop, marked):
    shop.trash(mark=marked)
    with distant(shop, delay=0) as far:
        trash = warm(reprieve.Trash(far.engine))
        start = far.proxy.trips
        deletion = trash.delete("users", 1)
        assert far.proxy.trips - start == 2
        assert (deletion.counts, trash.deletion(deletion.id)) == (ALL, deletion)
        start = far.proxy.trips
        assert trash.restore(deletion.id).counts == ALL
        assert far.proxy.trips - start <= 5 + bool(marked)
        with far.engine.begin() as connection:
            joined, start = warm(trash.using(connection)), far.proxy.trips
            assert joined.delete("users", 1).counts == ALL
            assert far.proxy.trips - start == 2


def test_the_ledger_spells_counts_in_one_way(db):
    odd = "100% o'clock: é"
    db.run(
        "CREATE TABLE lists (id integer PRIMARY KEY)",
        f'CREATE TABLE "{odd}" (list int, FOREIGN KEY (list) REFERENCES lists (id) ON DELETE CASCADE)'.replace(
            ":", r"\:"
        ),
        "INSERT INTO lists VALUES (1), (2), (3), (4), (5), (6), (7)",
        f'INSERT INTO "{odd}" VALUES (1), (1), (7)'.replace(":", r"\:"),
    )
    trash = warm(db.trash(), "lists")
    ledger = "reprieve.deletions" if db.kind == "postgresql" else "reprieve_deletions"
    for keys, counts in (
        (1, {"lists": 1, odd: 2}),
        (2, {"lists": 1}),
        ([2, 3, 4, 5, 7], {"lists": 5, odd: 1}),
        ([1, 2, 3, 4, 5, 6], {"lists": 6, odd: 2}),
    ):
        deletion = trash.delete("lists", keys)
        stored = db.rows(f"SELECT counts, roots FROM {ledger} WHERE id = {deletion.id}")
        assert stored == [(json.dumps(counts, ensure_ascii=False), counts["lists"])]
        assert deletion.counts == trash.restore(deletion.id).counts == counts


def test_a_write_keeps_the_columns_that_only_its_parameters_name(shop):
    trash = shop.trash()
    deletions = [trash.delete("items", item) for item in (1, 2, 3, 4)]
    trash.purge(older_than="0s", batch_size=1)
    assert all(trash.deletion(each.id).closed_at for each in deletions)


def test_a_new_foreign_key_is_noticed(shop):
    trash = warm(shop.trash())
    shop.run(
        "CREATE TABLE cards (item int, FOREIGN KEY (item) REFERENCES items (id) ON DELETE CASCADE)",
        "INSERT INTO cards VALUES (1)",
    )
    assert trash.delete("users", 1).counts == {**ALL, "cards": 1}


def test_a_listener_hears_every_statement_and_can_stop_the_commit(shop):
    trash = shop.trash()
    trash.restore(trash.delete("users", 1).id)
    with statements(shop.engine) as first:
        trash.restore(trash.delete("users", 1).id)
    warm(trash)
    with statements(shop.engine) as later:
        trash.restore(trash.delete("users", 1).id)
    assert len(later) == len(first) > 10
    sa.event.listen(shop.engine, "commit", lambda _: 1 / 0, once=True)
    with pytest.raises(ZeroDivisionError):
        trash.delete("users", 1)
    shop.engine.dispose()
    assert shop.live("users") == [1, 2]


def test_refusals_are_the_same_and_leave_the_callers_work(shop):
    trash = warm(shop.trash())
    deletion, plan = trash.delete("users", 1), trash.preview("users", 2)
    with shop.engine.begin() as connection:
        joined = trash.using(connection)
        connection.execute(sa.text("INSERT INTO orders (id, user_id) VALUES (1, 2)"))
        for _ in range(4):
            with pytest.raises(reprieve.Conflict, match="orders"):
                joined.restore(deletion.id)
            with pytest.raises(reprieve.NotFound):
                joined.delete("users", 99)
            with pytest.raises(reprieve.PlanChanged):
                joined.delete("users", 2, expect=plan)
            assert joined.delete("users", 1).already_deleted == 1
    assert (shop.live("users"), shop.live("orders"), shop.live("items")) == ([2], [1, 3], [4])


@POSTGRESQL
@WAYS
def test_a_child_added_while_the_delete_waits_is_taken(shop, marked):
    trash = warm(shop.trash(mark=marked))
    with ThreadPoolExecutor() as pool, sa.create_engine(shop.url, poolclass=sa.NullPool).connect() as writer:
        writer.execute(sa.text("INSERT INTO orders (id, user_id) VALUES (9, 1)"))
        writer.execute(sa.text("INSERT INTO items (id, order_id) VALUES (9, 9)"))
        deleting = pool.submit(trash.delete, "users", 1)
        while not (deleting.done() or writer.scalar(sa.text("SELECT count(*) FROM pg_locks WHERE NOT granted"))):
            time.sleep(0.01)
        writer.commit()
        assert deleting.result().counts == {"users": 1, "orders": 3, "items": 4}


@POSTGRESQL
def test_keys_that_were_equal_by_chance_lock_no_other_rows(shop):
    """User 5 has only order 5. That must not make a delete of user 2 lock the items of order 2."""
    shop.run(
        "CREATE TABLE parts (item int REFERENCES items ON DELETE CASCADE)",
        "INSERT INTO users (id) VALUES (5)",
        "INSERT INTO orders (id, user_id) VALUES (5, 5)",
        "INSERT INTO items (id, order_id) VALUES (5, 5)",
    )
    trash = warm(shop.trash(), key=5)
    with shop.engine.begin() as connection, shop.engine.begin() as other:
        assert other.execute(sa.text("SELECT id FROM items WHERE order_id = 2 FOR UPDATE")).all()
        connection.execute(sa.text("SET LOCAL lock_timeout = '1s'"))
        assert trash.using(connection).delete("users", 2).counts == {"users": 1, "orders": 1, "items": 1}


@POSTGRESQL
def test_a_hook_writes_as_the_application_and_sees_no_write_yet(shop):
    trash, seen = warm(shop.trash()), []
    query = sa.text("SELECT current_setting('reprieve.writing', true) = 'on', (SELECT count(*) FROM users)")
    with shop.engine.begin() as connection:
        joined = warm(trash.using(connection))
        trash.before_delete(lambda _: seen.append(tuple(connection.execute(query).one())))
        joined.delete("users", 1)
        seen.append(tuple(connection.execute(query).one()))
    assert seen == [(False, 2), (False, 1)]


@POSTGRESQL
@pytest.mark.parametrize("joined", [False, True])
def test_prepared_statements_follow_migrations_and_resets(shop, joined):
    trash = shop.trash()

    def counts():
        with shop.engine.connect() as connection:
            used = trash.using(connection) if joined else trash
            if not joined:
                connection.close()  # Every call gets the same one.
            deletion = used.delete("users", 1)
            used.restore(deletion.id)
            if joined:
                connection.commit()
        return deletion.counts

    def migrate(*migration):
        with sa.create_engine(shop.url, poolclass=sa.NullPool).begin() as connection:
            for statement in migration:
                connection.exec_driver_sql(statement)

    def roll_back():
        with shop.engine.connect() as connection:
            for _ in range(7):  # psycopg prepares this, and so sends DEALLOCATE ALL after the rollback.
                connection.execute(sa.text("SELECT 1"))

    for change, expected in (
        (roll_back, ALL),
        (lambda: migrate("ALTER TABLE users ALTER id TYPE bigint"), ALL),
        (lambda: migrate("DROP TABLE items"), {"users": 1, "orders": 2}),
        (lambda: shop.run("DEALLOCATE ALL"), {"users": 1, "orders": 2}),
    ):
        for _ in range(6):
            counts()
        assert shop.rows("SELECT 1 FROM pg_prepared_statements WHERE starts_with(name, 'reprieve_')")
        change()
        if "items" not in expected:
            reprieve.Trash(sa.create_engine(shop.url, poolclass=sa.NullPool)).install()
        assert counts() == expected


@POSTGRESQL
def test_a_failure_at_the_commit_changes_nothing(shop):
    shop.run(
        "CREATE FUNCTION refuse() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN RAISE 'not now'; END $$",
    )
    trash = warm(shop.trash())
    shop.run(
        "CREATE CONSTRAINT TRIGGER late AFTER INSERT ON reprieve.deletions DEFERRABLE INITIALLY DEFERRED "
        "FOR EACH ROW EXECUTE FUNCTION refuse()"
    )
    with pytest.raises(reprieve.DatabaseError, match="not now"):
        trash.delete("users", 1)
    assert (shop.live("users"), trash.deletions().items) == ([1, 2], ())


@POSTGRESQL
def test_a_dead_connection_is_replaced(shop):
    shop.trash()
    with reprieve.Trash(shop.url) as trash:
        with warm(trash).backend.engine.connect() as connection:
            process = connection.scalar(sa.text("SELECT pg_backend_pid()"))
        shop.run(f"SELECT pg_terminate_backend({process})")
        while shop.rows(f"SELECT 1 FROM pg_stat_activity WHERE pid = {process}"):
            time.sleep(0.005)
        assert trash.delete("users", 1).counts == ALL


@POSTGRESQL
def test_a_cancelled_call_changes_nothing(shop):
    shop.trash()

    async def run():
        async with reprieve.AsyncTrash(shop.url) as trash:
            for _ in range(6):
                await trash.restore((await trash.delete("users", 1)).id)
            with shop.engine.begin() as other:
                other.execute(sa.text("SELECT 1 FROM items FOR UPDATE"))  # The delete waits with its COMMIT sent.
                with pytest.raises(TimeoutError):
                    await asyncio.wait_for(trash.delete("users", 1), 0.5)
            assert (await trash.delete("users", 1)).counts == ALL

    asyncio.run(run())
