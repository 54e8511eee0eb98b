"""To a query, the database looks as if its deleted rows had been deleted for good."""

import random
import sqlite3

import pytest
import sqlalchemy as sa
from sqlalchemy import orm

from tests.sqlalchemy import corpus, shop
from tests.sqlalchemy.shop import Car, Line, Maker, Member, Note, Order, Place, Project, Tag, User

DELETED = {User: [2], Order: [12, 41, 42, 43], Line: [112], Tag: [2], Project: [3], Member: [11], Maker: [1], Car: [3]}
DELETED |= {Place: [1, 2, 3, 4], Note: [13]}


@pytest.fixture
def twin(new_database):
    """A sessionmaker, without reprieve, for a database with the same rows."""
    with new_database() as twin:
        shop.Base.metadata.create_all(twin.engine)
        shop.fill(twin.engine)
        yield orm.sessionmaker(twin.engine)


def delete_some(sessions):
    with sessions.begin() as session:
        for model, keys in DELETED.items():
            session.execute(sa.delete(model).where(model.id.in_(keys)))


def answer(sessions, query):
    with sessions() as session:
        return sorted(map(repr, session.execute(query) if isinstance(query, sa.Executable) else query(session)))


def test_every_query_answers_as_on_a_hard_deleted_twin(engine_kind, sessions, twin):
    queries = dict(corpus.queries(engine_kind))
    before = {name: answer(twin, query) for name, query in queries.items()}
    delete_some(sessions)
    delete_some(twin)
    expected = {name: answer(twin, query) for name, query in queries.items()}
    assert [name for name in queries if expected[name] == before[name]] == [], "these would not notice a leak"
    for _ in ("compiled", "cached"):
        assert {name: answer(sessions, query) for name, query in queries.items()} == expected


def random_join(chance, depth, full):
    """Return a FROM and the id columns in it."""
    if depth == 0 or chance.random() < 0.2:
        table = chance.choice([User, Tag, Project, Maker, Car]).__table__
        source = chance.choice([table.alias, sa.select(table.c.id).subquery, sa.select(table.c.id).cte])()
        return source, [source.c.id]
    (left, lefts), (right, rights) = random_join(chance, depth - 1, full), random_join(chance, depth - 1, full)
    kind = chance.choice([{}, {"isouter": True}, {"isouter": True}, {"full": full}])
    return left.join(
        right, chance.choice(lefts) == chance.choice(rights) + chance.choice([-1, 0, 1]), **kind
    ), lefts + rights


def test_random_trees_of_joins_answer_as_on_the_twin(engine_kind, sessions, twin):
    delete_some(sessions)
    delete_some(twin)
    chance = random.Random(6)
    full = engine_kind == "postgresql" or (engine_kind == "sqlite" and sqlite3.sqlite_version_info >= (3, 39))
    for _ in range(150):
        source, columns = random_join(chance, 3, full)
        query = sa.select(*columns).select_from(source)
        assert answer(sessions, query) == answer(twin, query), str(query)
