"""Where the benchmarks run."""

import tempfile
from contextlib import contextmanager
from functools import partial

import sqlalchemy as sa

from tests.support.database import empty_database
from tests.support.postgresql import plain_owner
from tests.support.servers import running

ENGINES = ("postgresql", "mysql", "sqlite")


@contextmanager
def databases(kind, *, superuser=True):
    """Yield a function that opens an empty database, on a server that flushes its commits to disk."""
    with running(kind, durable=True) as url, tempfile.TemporaryDirectory() as folder:
        as_user = url if superuser or kind != "postgresql" else _owner(url)
        yield partial(empty_database, kind, as_user, folder)


def _owner(superuser_url):
    url = plain_owner(superuser_url)
    with sa.create_engine(superuser_url, poolclass=sa.NullPool).begin() as connection:
        connection.exec_driver_sql("GRANT pg_checkpoint TO plain_owner")  # For `measure.settle`.
    return url
