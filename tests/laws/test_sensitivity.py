"""The state machines notice an engine that has been broken on purpose."""

import pytest

from tests.laws.machines import Living, run
from tests.laws.retiring import Retiring
from tests.laws.sql_store import SqlStore

pytestmark = pytest.mark.engines("sqlite")


@pytest.mark.parametrize(
    ("machine", "step"),
    [
        (Living, "reprieve.sql.restore.handover.HandOver.run"),
        (Living, "reprieve.sql.unlink.unlink"),
        (Retiring, "reprieve.sql.ledger.adjust"),
    ],
)
def test_an_engine_that_skips_a_step_fails(engine_kind, new_database, monkeypatch, machine, step):
    monkeypatch.setattr(step, lambda *_, **__: None)
    with pytest.raises(AssertionError) as failure:
        run(machine, SqlStore(new_database), examples=200, shrink=False)
    assert "trash.restore" in "".join(failure.value.__notes__) or "trash.erase" in "".join(failure.value.__notes__)
