"""A restore in the background ends as the atomic restore would have.

With REPRIEVE_LAWS_EXAMPLES set, more kinds of history are tried, and on every engine.
"""

import os

import pytest

from tests.laws.adopting import Adopting
from tests.laws.enforcing import Catching
from tests.laws.in_background import RestoringInBackground
from tests.laws.machines import Undoing, run
from tests.laws.partial import Partial
from tests.laws.retiring import Retiring

SEARCHING = "REPRIEVE_LAWS_EXAMPLES" in os.environ
CASES = {
    "undoing": (Undoing, ["handed over" if SEARCHING else "restored"], {}),
    "partial": (Partial, ["left rows"], {}),
    "retiring": (Retiring, ["restored"], {}),
    "catching": (Catching, ["restored"], {"catch_deletes": True}),
    "adopting": (Adopting, ["all restored"], {"adopting": True}),
}


@pytest.mark.engines(*("sqlite", "postgresql", "mysql")[: 3 if SEARCHING else 1])
@pytest.mark.parametrize("case", list(CASES)[: None if SEARCHING else 2])
def test_a_job_in_tiny_batches_ends_as_the_atomic_restore_would(engine_kind, new_database, case):
    machine, reaching, options = CASES[case]
    store = RestoringInBackground(new_database, **options)
    run(machine, store, examples=2, reaching=reaching, steps=20)
    assert store.jobs and store.failures
