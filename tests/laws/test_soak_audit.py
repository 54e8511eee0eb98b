"""The soak's audit passes a sound database, and notices each kind of damage."""

import pytest

import reprieve
from benchmarks.soak import planner
from benchmarks.soak.audit import audit

pytestmark = pytest.mark.engines("sqlite")
DAMAGE = {
    "lost": "DELETE FROM project WHERE id = 1",
    "doubled": f"INSERT INTO resource VALUES (2, 'kept', '{planner.name_of(2)}')",
    "changed": "UPDATE project SET name = 'another'",
    "ledger": "UPDATE reprieve_deletions SET counts = json_object('resource', 2)",
    "half deletion": "UPDATE project SET deleted_at = '2030-01-01 00:00:00.000000'",
}


@pytest.fixture
def soaked(db):
    planner.create(db)
    for row_id, table in enumerate(("project", "resource"), start=1):
        db.run(
            f"INSERT INTO {table} (id, team, name) VALUES ({row_id}, 'kept', '{planner.name_of(row_id)}')",
            f"INSERT INTO birth VALUES ({row_id}, '{table}', 'kept')",
        )
    reprieve.Trash(db.engine, config=planner.CONFIG).delete("resource", 2, scope="kept")
    return db


def test_a_sound_database_passes(soaked):
    assert audit(soaked) == []


@pytest.mark.parametrize("kind", DAMAGE)
def test_damage_is_noticed(soaked, kind):
    soaked.run(DAMAGE[kind])
    assert kind in {fault.partition(":")[0] for fault in audit(soaked)}
