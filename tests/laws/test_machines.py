"""Random schemas and histories on each SQL engine. SQLite is quick enough to be run until every hard case comes up.

For a long search: REPRIEVE_LAWS_EXAMPLES=500 REPRIEVE_LAWS_SEED=7 pytest tests/laws/test_machines.py --timeout=0
"""

import pytest
from hypothesis import strategies as st

from tests.laws import machines
from tests.laws.adopting import Adopting
from tests.laws.changing import Changing
from tests.laws.enforcing import Catching, Guarded
from tests.laws.keeping import Keeping
from tests.laws.machines import Undoing, run
from tests.laws.partial import Partial
from tests.laws.retiring import Retiring
from tests.laws.schemas import Link, Schema, Table
from tests.laws.sql_store import SqlStore


@pytest.fixture
def search(engine_kind, new_database):
    def search(machine, always, hard_cases, **options):
        quick = engine_kind == "sqlite"
        store = SqlStore(new_database, **options)
        run(machine, store, examples=8 if quick else 3, reaching=[*always, *hard_cases * quick])

    return search


def test_restores_leave_what_the_other_deletions_would_have(search):
    search(Undoing, ["restored"], ["handed over", "restored with parents", "ParentDeleted", "Blocked"])


def test_deletes_and_restores_match_the_model_while_the_application_writes(search):
    hard_cases = ["key reused", "carried", "put back marked", "relinked", "Conflict", "guarded", "kill before commit"]
    search(Guarded, ["restored"], hard_cases)


@pytest.mark.engines("sqlite")
def test_several_deletions_return_at_once_or_in_part(engine_kind, new_database):
    run(Partial, SqlStore(new_database), examples=4, reaching=["left rows"])


@pytest.mark.engines("sqlite")
def test_a_new_row_with_a_deleted_rows_key_may_be_its_own_parent(engine_kind, new_database, monkeypatch):
    link = Link("t0", ("r0id",), "t0", ("id",), "cascade", "foreign key")
    schema = Schema((Table("t0", ("id",), marks=False, coded=False),), (link,))
    monkeypatch.setattr(machines, "schemas", lambda shapes: st.just(schema))
    run(Guarded, SqlStore(new_database), examples=3, reaching=["its own parent"], steps=10)


def test_purge_and_erase_destroy_only_what_they_should(search):
    search(Retiring, ["purged", "erased"], ["erased from the trash", "OnHold", "purge: kill"])


def test_kept_rows_stay_and_their_parents_go_with_the_last_of_them(engine_kind, new_database):
    hard_cases = ["returned under a deleted parent", "blanked by erase"]
    quick, store = engine_kind == "sqlite", SqlStore(new_database, keeping=True)
    run(Keeping, store, examples=4 if quick else 2, reaching=["erased", *hard_cases * quick], steps=20)


def test_nothing_is_guessed_when_names_columns_and_keys_change(search):
    hard_cases = ["waited for a conversion", "parent replaced", "key followed", "PlanChanged", "kept beside an erase"]
    search(Changing, ["renamed", "restored"], hard_cases, retentions=True)


def test_a_raw_delete_becomes_a_deletion_like_any_other(search):
    search(Catching, ["caught", "restored"], ["relinked"], catch_deletes=True)


def test_the_applications_own_marks_are_passed_through_and_kept(search):
    search(Adopting, ["all restored"], ["reached a mark", "purged"], adopting=True)
