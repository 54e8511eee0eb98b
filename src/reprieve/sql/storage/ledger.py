"""The ledger: the table that has an entry for each deletion."""

from __future__ import annotations

import json
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from datetime import datetime
from typing import Any

import sqlalchemy as sa

from reprieve.errors import NotFound
from reprieve.results import Counts, Deletion, Origin, State
from reprieve.sql.dialects.base import Dialect
from reprieve.sql.dialects.reflected import SEEN_BY
from reprieve.sql.dialects.sending import run_sql
from reprieve.sql.dialects.statements import Select
from reprieve.sql.dialects.values import STAMP, Condition, Expression, Stamp, inline
from reprieve.sql.running.actions import current_action
from reprieve.sql.running.context import VerbContext
from reprieve.sql.schema.internal_tables import internal_tables
from reprieve.sql.storage.key_sets import chunks
from reprieve.sql.storage.noted_counts import LIVE_ROOTS, NotedCounts
from reprieve.sql.storage.unconverted import lacking_so_far

LONGEST_TEXT = 10_000
CAUGHT = "caught: raw"
"""Begins the reason of a deletion that was made by a raw DELETE. It is only for people to read."""
OPEN = (State.RESTORABLE, State.PURGING, State.DELETING, State.RESTORING, State.ERASING)
"""The states of a deletion that still holds rows."""
SCRUBBED = dict.fromkeys(("root_key", "root_keys", "label", "root_condition", "reason"))
"""Blanks the columns of an entry that describe its rows."""
_UNDOABLE = (State.RESTORABLE, State.DELETING)
_PAGE = 5_000
_as_json = json.JSONEncoder(ensure_ascii=False).encode
_TABLES: dict[Dialect, sa.Table] = {}

# Each column, and the field of `Deletion` that it holds as it is.
_FIELDS = {
    "id": "id",
    "stamp": "stamp",
    "root_table": "table",
    "roots": "roots",
    "root_key": "key",
    "label": "label",
    "root_condition": "where",
    "deleted_by": "by",
    "reason": "reason",
    "scope": "scope",
    "hold": "hold",
    "closed_at": "closed_at",
    "action": "action",
    "restored_by": "restored_by",
}


def table(context: VerbContext) -> sa.Table:
    if context.dialect not in _TABLES:  # Every thread has to get the same object.
        _TABLES.setdefault(context.dialect, _describe(context.dialect))
    return _TABLES[context.dialect]


def _describe(dialect: Dialect) -> sa.Table:
    info = dialect.internal_table("deletions")
    types: dict[str, Any] = {"stamp": STAMP, "closed_at": STAMP, "roots": sa.BigInteger, "cascaded": sa.SmallInteger}
    types["outdated"] = sa.SmallInteger
    columns = (
        sa.Column(name, types.get(name, sa.Text))
        for name in internal_tables(dialect)["deletions"].columns
        if name != "id"
    )
    key = sa.Column("id", sa.BigInteger, primary_key=True)
    return sa.Table(info.table, sa.MetaData(), key, *columns, schema=info.schema)


def select_entries(context: VerbContext) -> Select:
    """Start a SELECT of what `to_deletion` reads."""
    return sa.select(*(column for column in table(context).c if column.name != "root_keys"))


def has_rows_in(context: VerbContext, name: str) -> Condition:
    """Test for the entries that count rows of a table."""
    counts = table(context).c.counts
    return sa.func.replace(counts, json.dumps(name, ensure_ascii=False) + ":", "") != counts


def has_exactly(counts: Expression, name: str, rows: Expression) -> Condition:
    """Test whether an entry's `counts` have this many rows of a table. It misses any that is spaced otherwise."""
    listed = sa.func.replace(counts, "}", ",")
    count = sa.literal(json.dumps(name, ensure_ascii=False) + ": ", sa.Text).concat(sa.Grouping(rows)).concat(",")
    return sa.func.replace(listed, count, "") != listed


def is_open(context: VerbContext) -> Condition:
    return table(context).c.state.in_([state.value for state in OPEN])


def on_hold(context: VerbContext) -> list[Deletion]:
    select = select_entries(context).where(table(context).c.hold.is_not(None))
    return [to_deletion(context, row) for row in context.execute(context.current(select))]


def pages(context: VerbContext, select: Select) -> Iterator[Sequence[Any]]:
    """Run a SELECT of any number of entries, `id` among its columns. Other statements may run between its pages."""
    key, after = select.selected_columns.id, 0
    select = select.order_by(key).limit(inline(_PAGE))
    while page := context.execute(select.where(key > after)).all():
        yield page
        if len(page) < _PAGE:
            return
        after = page[-1].id


def encode(counts: Mapping[str, int]) -> str:
    return _as_json({name: count for name, count in counts.items() if count > 0}) if counts else "{}"


def has_outdated(context: VerbContext) -> bool:
    """Tell whether a deletion was caught after a migration, and no install has run since."""
    found = context.schema.reflected.internal.get("deletions")
    select = sa.select(inline(1)).where(table(context).c.outdated == inline(1)).limit(inline(1))
    return bool(found and "outdated" in found.columns and context.execute(select).first())


def to_deletion(context: VerbContext, row: Any) -> Deletion:
    counts, lacks = json.loads(row.counts), json.loads(row.lacks) if row.lacks else []
    if row.outdated and not context.dialect.captures_any_schema:
        lacks.extend(lacking_so_far(context.schema, counts))
    state = State(row.state)
    return Deletion(
        **{field: getattr(row, column) for column, field in _FIELDS.items()},
        state=state,
        purge_at=_purge_date(context, state, row.stamp, counts),
        origin=Origin(row.origin),
        cascade=bool(row.cascaded),
        counts=counts,
        lacks=tuple(sorted(set(lacks))),
        unlinked=json.loads(row.unlinked),
    )


def with_purge_date(context: VerbContext, deletion: Deletion, **changes: Any) -> Deletion:
    purge_at = _purge_date(context, deletion.state, deletion.stamp, changes.get("counts", deletion.counts))
    return replace(deletion, purge_at=purge_at, **changes)


def _purge_date(context: VerbContext, state: State, stamp: datetime | None, tables: Iterable[str]) -> datetime | None:
    if state is not State.RESTORABLE or not stamp:
        return None
    return stamp + context.cached(("retention", *tables), lambda: context.schema.retention_of(tables))


def record(context: VerbContext, deletion: Deletion, root_keys: Sequence[str] = ()) -> Deletion:
    """Add an entry, and return it with its id. By `root_keys`, an erase knows an entry with several roots."""
    return record_later(context, deletion, root_keys)()


def record_later(
    context: VerbContext, deletion: Deletion, root_keys: Sequence[str] = (), noted: NotedCounts | None = None
) -> Callable[[], Deletion]:
    """Do as `record`. If the result is asked for only after the transaction, the entry can be sent with its end.

    `noted` takes the place of the deletion's counts.
    """
    values = {column: getattr(deletion, field) for column, field in _FIELDS.items() if column != "id"}
    values |= {
        "root_condition": deletion.where and deletion.where[:LONGEST_TEXT],
        "root_keys": json.dumps(root_keys) if root_keys else None,
        "state": deletion.state.value,
        "cascaded": int(deletion.cascade),
        "counts": encode(deletion.counts),
        "unlinked": encode(deletion.unlinked),
    }
    in_action = context.joined and deletion.state in _UNDOABLE  # Only then can there be others in it.
    from_server = context.dialect.transaction_name_sql if in_action else None
    values["action"] = current_action(context.connection) if in_action and not from_server else None

    def build() -> sa.Insert:
        ledger, given = table(context), dict[str, Any]((name, sa.bindparam(name)) for name in values)
        given |= {"action": sa.literal_column(from_server)} if from_server else {}
        insert = ledger.insert().values(given | (noted.values(context.dialect, deletion.table) if noted else {}))
        return insert.inline() if context.dialect.reports_last_id else insert.returning(ledger.c.id, ledger.c.action)

    insert = context.cached(("record", from_server, noted and (deletion.table, noted.notes, noted.tables)), build)
    if noted:
        del values["counts"]
        values[LIVE_ROOTS] = noted.live_roots
    try:
        answer = context.send(insert, values)
    except sa.exc.IntegrityError as error:  # Two deletions read the clock in the same microsecond.
        raise context.concurrent_change_error() from error

    def recorded() -> Deletion:
        number, action = answer.rows[0] if answer.rows else (answer.last_id, values["action"])
        counts = noted.read() if noted else deletion.counts
        return with_purge_date(context, deletion, id=number, action=action, counts=counts)

    return recorded


def get(context: VerbContext, deletion_id: int) -> Deletion:
    ledger = table(context)
    select = context.cached(
        ("entry", context.write),
        lambda: context.current(select_entries(context).where(ledger.c.id == sa.bindparam("id"))),
    )
    row = next(iter(context.read(select, {"id": deletion_id})), None)
    if row is None or row.root_table in context.access.tables_not_fully_readable():
        raise NotFound(f"There is no deletion {deletion_id}. `reprieve list` shows them.")
    return to_deletion(context, row)


def by_stamp(context: VerbContext, stamps: Iterable[Stamp]) -> dict[Stamp, Deletion]:
    """Return the entries that have these stamps. A stamp with none was written by other code."""
    ledger = table(context)
    found: dict[Stamp, Deletion] = {}
    for chunk in chunks([stamp for stamp in stamps if isinstance(stamp, datetime)]):
        select = context.cached(
            ("entries", context.write),
            lambda: context.current(
                select_entries(context).where(ledger.c.stamp.in_(sa.bindparam("stamps", expanding=True)))
            ),
        )
        rows = context.read(select, {"stamps": chunk})
        found |= {row.stamp: to_deletion(context, row) for row in rows}
    return found


def with_actions(context: VerbContext, deletions: Sequence[Deletion]) -> list[Deletion]:
    """Return the restorable deletions among these, and among the others of their actions."""
    ledger, found = table(context), {deletion.id: deletion for deletion in deletions}
    for chunk in chunks(sorted({deletion.action for deletion in deletions if deletion.action})):
        # This takes no lock: on MySQL, one on a gap in the index would keep other transactions from deleting.
        select = context.cached(
            ("actions",), lambda: select_entries(context).where(ledger.c.action.in_(sa.bindparam("of", expanding=True)))
        )
        for row in context.read(select, {"of": chunk}):
            if row.id not in found and row.root_table not in context.access.tables_not_fully_readable():
                found[row.id] = to_deletion(context, row)
    return [deletion for deletion in found.values() if deletion.state in _UNDOABLE]


def ids_of(deletions: Iterable[Deletion]) -> tuple[int, ...]:
    """Return the ids, newest first."""
    return tuple(each.id or 0 for each in sorted(deletions, key=lambda each: each.stamp or 0, reverse=True))


def keep_entries_visible(context: VerbContext, deletions: Iterable[Deletion]) -> None:
    """Keep entries visible to this transaction. Row security would hide them once a restore has taken their rows."""
    info = context.schema.reflected.internal["deletions"]
    if SEEN_BY in info.columns and (ids := ", ".join(str(deletion.id) for deletion in deletions)):
        run_sql(
            context.connection, f"UPDATE {context.dialect.qualified(info)} SET {SEEN_BY} = DEFAULT WHERE id IN ({ids})"
        )


def adjust(
    context: VerbContext,
    changes: Mapping[Stamp, Counter[str]],
    now: datetime,
    emptied: State,
    restored_by: Mapping[Stamp, str | None] | None = None,
    entries: Mapping[Stamp, Deletion] | None = None,
) -> None:
    """Add to the counts of the entries with these stamps. One left with no rows is closed, with its last counts.

    They are read first, unless they are given as `entries`.
    """
    ledger = table(context)
    updates = []
    for stamp, deletion in (entries or by_stamp(context, changes)).items():
        counts = Counter(deletion.counts)
        counts.update(changes[stamp])
        left: Counts = dict(+counts)
        state, closed_at = (deletion.state, deletion.closed_at) if left else (emptied, now)
        updates.append(
            {
                "entry": deletion.id,
                "counts": encode(left or deletion.counts),
                "state": state.value,
                "closed_at": closed_at,
                "restored_by": (restored_by or {}).get(stamp, deletion.restored_by),
            }
        )

    def build() -> sa.Update:
        values: dict[str, Any] = {name: sa.bindparam(name) for name in updates[0] if name != "entry"}
        return ledger.update().where(ledger.c.id == sa.bindparam("entry")).values(values)

    if len(updates) > 1:
        context.connection.execute(context.cached(("adjust",), build), updates)
    elif updates:
        context.send(context.cached(("adjust",), build), updates[0])


def update(context: VerbContext, deletion_id: int, **values: Any) -> None:
    ledger = table(context)
    context.execute(ledger.update().where(ledger.c.id == deletion_id).values(**values))
