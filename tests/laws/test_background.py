"""Jobs in random schemas and histories. See test_machines.py for a long search."""

from tests.laws.background import Working
from tests.laws.machines import run
from tests.laws.sql_store import SqlStore


def test_a_job_ends_as_the_atomic_verb_would_or_is_cancelled_exactly(engine_kind, new_database):
    quick = engine_kind == "sqlite"
    hard_cases = ["cancelled", "re-pointed an emptied row", "deleted during a job", "job: kill", "erased by a job"]
    reaching = ["job finished", *hard_cases * quick]
    run(Working, SqlStore(new_database), examples=4 if quick else 2, steps=12, reaching=reaching)
