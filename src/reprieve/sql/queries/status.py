"""What there is for `work` to do. It reads the ledger and not the trash, and no count goes on without limit."""

from __future__ import annotations

import json
from collections import Counter
from contextlib import suppress
from dataclasses import replace
from functools import partial

import sqlalchemy as sa

from reprieve.errors import PermissionDenied, ReprieveError, Unreachable
from reprieve.results import Backlog, Problem, State, Status
from reprieve.sql.dialects.values import inline
from reprieve.sql.running.context import VerbContext
from reprieve.sql.running.runner import Runner
from reprieve.sql.storage import ledger
from reprieve.sql.storage.held_rows import internal_table
from reprieve.sql.verbs.expire import MOST_COUNTED, count_some, expiring_tables, old_rows
from reprieve.sql.verbs.work import jobs


def status(runner: Runner) -> Status:
    unfinished, backlog = runner.run(lambda context: (jobs(context, None), _due(context)))
    expiring, problems, events = {}, [], 0
    for table in runner.run(expiring_tables):
        try:
            expiring[table] = runner.run(partial(_count_expiring, table))
        except Unreachable:
            raise
        except ReprieveError as error:
            problems.append(Problem("expire", str(error), table))
    with suppress(PermissionDenied):  # Events have the values of every table, so not every reader may see them.
        events = runner.run(_count_events)
    at_least = backlog.at_least or MOST_COUNTED in (*expiring.values(), events)
    backlog = replace(backlog, expiring=dict(+Counter(expiring)), events=events, at_least=at_least)
    return Status(tuple(unfinished), backlog, tuple(problems))


def _due(context: VerbContext) -> Backlog:
    now, schema, entries = context.verify([]), context.schema, ledger.table(context).c
    shortest = min((schema.retention_of([name]) for name in schema.catalog.tables), default=schema.usual_retention)
    old = sa.and_(entries.state == State.RESTORABLE.value, entries.stamp <= now - shortest, entries.hold.is_(None))
    select = sa.select(entries.state, entries.stamp, entries.counts)
    select = select.where(sa.or_(old, entries.state == State.PURGING.value)).limit(inline(MOST_COUNTED))
    rows, deletions, read = Counter[str](), 0, 0
    for state, stamp, text in context.stream(select):
        counts, read = json.loads(text), read + 1
        if state == State.PURGING.value or stamp <= now - schema.retention_of(counts):
            rows.update(counts)
            deletions += 1
    return Backlog(dict(rows), deletions, at_least=read == MOST_COUNTED)


def _count_expiring(table: str, context: VerbContext) -> int:
    return count_some(context, old_rows(context, table, context.verify([])))


def _count_events(context: VerbContext) -> int:
    some = sa.select(internal_table(context, "events").c.id).limit(inline(MOST_COUNTED)).subquery()
    return int(context.execute(sa.select(sa.func.count()).select_from(some)).scalar_one())
