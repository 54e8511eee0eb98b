"""A call that shares round trips, and is stopped by a timeout or meets a migration."""

import asyncio
import signal
import time

import pytest
import sqlalchemy as sa

import reprieve
from tests.sql.test_repeated_calls import ALL, warm

pytestmark = pytest.mark.engines("postgresql")


class OutOfTime(Exception):
    """A task queue raises such an error from a signal handler."""


def wait_for_the_server(other):
    """Release the locks, and return when the call that was waiting for them has ended there."""
    other.rollback()
    busy = "SELECT 1 FROM pg_locks WHERE relation = 'users'::regclass AND database = (SELECT oid FROM pg_database "
    while other.scalar(sa.text(busy + "WHERE datname = current_database())")):
        time.sleep(0.01)


@pytest.mark.parametrize(
    ("locked", "error"), [("users", OutOfTime), ("items", OutOfTime), ("items", KeyboardInterrupt)]
)
def test_a_delete_that_a_signal_stops_is_neither_repeated_nor_committed_later(shop, locked, error):
    trash = warm(shop.trash())

    def stop(*_):
        raise error

    with sa.create_engine(shop.url, poolclass=sa.NullPool).connect() as other:
        other.execute(sa.text("SET LOCAL idle_in_transaction_session_timeout = '10s'"))
        other.execute(sa.text(f"SELECT 1 FROM {locked} FOR UPDATE"))  # It waits for items with its COMMIT sent.
        before = signal.signal(signal.SIGALRM, stop), signal.setitimer(signal.ITIMER_REAL, 0.5)
        try:
            with pytest.raises(error):
                trash.delete("users", 1)
        finally:
            signal.signal(signal.SIGALRM, before[0])
            signal.setitimer(signal.ITIMER_REAL, *before[1])
        wait_for_the_server(other)
    assert trash.delete("users", 1).counts == ALL


def test_a_delete_that_is_cancelled_again_and_again_is_not_committed_later(shop):
    """That is how anyio cancels, and so FastAPI."""
    shop.trash()

    async def run():
        async with reprieve.AsyncTrash(shop.url) as trash:
            for _ in range(6):
                await trash.restore((await trash.delete("users", 1)).id)
            with shop.engine.connect() as other:
                other.execute(sa.text("SELECT 1 FROM items FOR UPDATE"))
                deleting = asyncio.create_task(trash.delete("users", 1))
                await asyncio.sleep(0.5)
                while deleting.cancel():
                    await asyncio.sleep(0)
                assert deleting.cancelled()
                wait_for_the_server(other)
            assert (await trash.delete("users", 1)).counts == ALL

    asyncio.run(run())


def test_asyncpg_goes_on_after_a_key_changes_its_type(shop):
    installer = shop.trash()

    async def run():
        async with reprieve.AsyncTrash(sa.make_url(shop.url).set(drivername="postgresql+asyncpg")) as trash:
            for _ in range(3):
                await trash.restore((await trash.delete("users", 1)).id)
            shop.run("ALTER TABLE users ALTER id TYPE bigint")
            installer.install()
            for _ in range(3):
                assert (await trash.restore((await trash.delete("users", 1)).id)).counts == ALL

    asyncio.run(run())


def test_a_key_whose_enum_is_replaced(db):
    db.run(
        "CREATE TYPE size AS ENUM ('s', 'm')",
        "CREATE TABLE sizes (name size PRIMARY KEY)",
        "INSERT INTO sizes VALUES ('s'), ('m')",
    )
    db.trash()
    # As on Django's connection, psycopg has prepared nothing of its own, so a rollback discards nothing.
    engine = sa.create_engine(db.url, connect_args={"prepare_threshold": 1000})
    trash = warm(reprieve.Trash(engine), "sizes", "s")
    db.run(
        "ALTER TYPE size RENAME TO old_size",
        "CREATE TYPE size AS ENUM ('s', 'm', 'l')",
        "ALTER TABLE sizes ALTER name TYPE size USING name::text::size",
        "DROP TYPE old_size",
    )
    assert trash.delete("sizes", "s").counts == {"sizes": 1}
    engine.dispose()
