"""Get out of a migration's way. The trash, the ledger and uniqueness stay, and the next install restores the rest."""

from __future__ import annotations

from collections.abc import Sequence

from reprieve.results import Step
from reprieve.sql.dialects.enforcer import Enforcer, Plan
from reprieve.sql.install.fixtures import drop_by_table


def plan_suspension(enforcer: Enforcer, typed: Sequence[str]) -> Plan:
    schema = enforcer.work.schema
    shapes = [schema.store(name).shape for name in typed] or list(schema.structure.tables.values())
    names, quoted = {shape.name for shape in shapes}, [enforcer.dialect.quote(shape.table) for shape in shapes]
    in_the_way = [
        fixture
        for fixture in enforcer.inventory().found
        if fixture.source and (not typed or fixture.table in names or any(name in fixture.source for name in quoted))
    ]
    steps = list(drop_by_table(in_the_way))
    for shape in shapes:
        if statements := enforcer.drop_indexes(shape, enforcer.indexes_in_the_way(shape)):
            steps.append(Step(f"Drop reprieve's indexes on {shape.name}", tuple(statements)))
    return Plan(steps)
