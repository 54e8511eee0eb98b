from contextlib import contextmanager

import pytest
import sqlalchemy as sa
from sqlalchemy import orm

from reprieve import Trash
from reprieve.sqlalchemy import enable
from tests.sqlalchemy import shop


@pytest.fixture
def trash(db):
    return Trash(db.engine)


@pytest.fixture
def start(db, trash):
    """Return a function that creates the tables of a base, and returns an enabled sessionmaker for them."""

    def start(base, **settings):
        sessions = orm.sessionmaker(db.engine, **settings)
        enable(sessions, base, trash=trash)
        base.metadata.create_all(db.engine)
        trash.install()
        return sessions

    yield start
    orm.close_all_sessions()


@pytest.fixture
def sessions(db, start):
    sessions = start(shop.Base)
    shop.fill(db.engine)
    return sessions


@pytest.fixture
def session(sessions):
    with sessions() as session:
        yield session


@pytest.fixture
def base():
    """A declarative base for models that one test declares."""

    class Base(orm.DeclarativeBase):
        type_annotation_map = {str: sa.String(40)}  # noqa: RUF012

    return Base


@pytest.fixture
def watch(db):
    """Return a context manager that collects the execution contexts of the statements sent inside it."""

    @contextmanager
    def watch():
        seen = []

        def note(connection, cursor, statement, parameters, context, many):
            seen.append(context)

        sa.event.listen(db.engine, "before_cursor_execute", note)
        yield seen
        sa.event.remove(db.engine, "before_cursor_execute", note)

    return watch
