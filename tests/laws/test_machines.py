"""Random schemas and histories on each SQL engine."""

from tests.laws.machines import Living, Undoing, run
from tests.laws.sql_store import SqlStore

EXAMPLES = {"sqlite": 30, "postgresql": 8, "mysql": 8}


def test_restores_leave_what_the_other_deletions_would_have(engine_kind, new_database):
    seen = run(Undoing, SqlStore(new_database), examples=EXAMPLES[engine_kind])
    assert seen["restored"]


def test_deletes_and_restores_match_the_model_while_the_application_writes(engine_kind, new_database):
    seen = run(Living, SqlStore(new_database), examples=EXAMPLES[engine_kind])
    assert seen["restored"]
