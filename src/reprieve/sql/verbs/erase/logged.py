"""Tie an erase's transaction to the erasure log, and read what a replay needs."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Self

import sqlalchemy as sa

from reprieve.core.erasures.lines import Outcome, Receipt
from reprieve.core.erasures.log import ErasureLog
from reprieve.core.erasures.recognising import StoredRow, TableFacts
from reprieve.core.erasures.source import Read
from reprieve.core.requests import Selection
from reprieve.core.reused_keys import CURRENT
from reprieve.errors import ReprieveError, Unreachable
from reprieve.results import State
from reprieve.sql.cascade.roots import typed_keys, with_keys
from reprieve.sql.dialects.reflected import Kind
from reprieve.sql.dialects.values import as_time, inline
from reprieve.sql.running.context import VerbContext
from reprieve.sql.running.runner import Runner
from reprieve.sql.schema.places import TableStore
from reprieve.sql.schema.reading import Schema
from reprieve.sql.storage import ledger
from reprieve.sql.storage.key_sets import chunks
from reprieve.sql.storage.row_filters import RowFilter, all_rows
from reprieve.sql.verbs.destroy import require_visible

_PAGE = 1_000
_LATER_ROWS = 5


@dataclass
class EraseLogging:
    """Goes around one `Runner.run`, whose verb calls `record`. It logs whether that transaction was committed."""

    runner: Runner
    _begun: list[tuple[ErasureLog, Receipt, VerbContext]] = field(default_factory=list)

    def record(
        self, context: VerbContext, selection: Selection, roots: Sequence[RowFilter], receipt: int, stamp: Any
    ) -> None:
        """Log the `roots`, if there is a log. Call it once their receipt is written, and before they are changed."""
        if not (log := log_of(context.schema)):
            return
        store = context.store(selection.table)
        others: dict[str, list[StoredRow]] = defaultdict(list)
        if selection.pick is not None and selection.keys is not None and store.key:
            for row in _stream(context, (rows.outside(roots) for rows in _with_keys(store, selection.keys))):
                others[str(row.ref.key)].append(row)
        later = _later_rows(context, store, roots)
        self._begun.append((log, (receipt, as_time(stamp)), context))
        rows = ((row, others.get(str(row.ref.key), ())) for row in _stream(context, roots))
        log.begin(self._begun[-1][1], facts_of(context, store), selection.cascade, rows, later)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, _: object, error: BaseException | None, *__: object) -> None:
        if not self._begun:
            return
        *repeated, (log, receipt, context) = self._begun
        # A lost connection or an interruption can come during the commit.
        refused = isinstance(error, Exception) and not isinstance(error, Unreachable)
        log.end([*(each for _, each, _ in repeated), *[receipt] * refused], Outcome.ROLLED_BACK)
        if error is None and not context.joined:
            log.end([receipt], Outcome.DONE)
            settle(self.runner, recent=True)
        elif error is None:
            self._follow_caller(log, receipt, context)

    def _follow_caller(self, log: ErasureLog, receipt: Receipt, context: VerbContext) -> None:
        def committed() -> None:
            # The caller may have rolled back to a savepoint of its own, so only the receipt is proof.
            with suppress(ReprieveError, sa.exc.SQLAlchemyError):
                check = partial(_in_ledger, receipts=[receipt])
                found = self.runner.run(check) if self.runner.commits_elsewhere else check(context)
                log.end([receipt], Outcome.DONE if found else Outcome.ROLLED_BACK)

        self.runner.at_end(committed, partial(log.end, [receipt], Outcome.ROLLED_BACK))


def log_of(schema: Schema) -> ErasureLog | None:
    return ErasureLog.in_force(schema.config.erasure_log, schema.catalog.erasure_log, schema.catalog.erasure_secret)


def settle(runner: Runner, *, recent: bool = False) -> None:
    """Log the outcome of the erases that were killed just after their commit."""
    if (schema := runner.last_schema) and (log := log_of(schema)) and not runner.joins_caller():
        with suppress(ReprieveError):
            log.settle(lambda receipts: runner.run(partial(_in_ledger, receipts=receipts)), recent=recent)


def _in_ledger(context: VerbContext, receipts: Collection[Receipt]) -> list[Receipt]:
    entries = ledger.by_stamp(context, {stamp for _, stamp in receipts})
    states = State.ERASED, State.ERASING
    return [
        (number, at)
        for number, at in receipts
        if (each := entries.get(at)) and each.id == number
        if each.state in states
    ]


def facts_of(context: VerbContext, store: TableStore) -> TableFacts:
    settings, columns = context.schema.settings(store.name), store.info.columns
    referring = (name for each in context.schema.parents(store) for name in each.link.columns)
    defaults = {name: str(column.default) for name, column in columns.items() if column.has_default}
    chosen = (  # From a list of values, or by a function that may count.
        name
        for name, column in columns.items()
        if column.custom_type
        or column.type.lower().startswith(("enum", "set("))
        or ("(" in defaults.get(name, "") and column.kind not in (Kind.TIMESTAMP, Kind.UUID))
    )
    updating = (name for name, column in columns.items() if column.on_update or column.generated)
    return TableFacts(
        store.name,
        store.record.storage if store.record else store.name,
        settings.identity,
        {str(index.columns[0]) for index in store.info.indexes if index.unique and len(index.columns) == 1},
        settings.personal,
        {*store.key, *referring, *chosen},
        {*store.mark_columns, *filter(None, [store.deleted_by]), *settings.volatile, *updating} - {*store.key},
        defaults,
        tuple(sorted(set(_rules(context.schema)))),
        {each.record.storage for each in context.schema.installed if each.record},
    )


def _rules(schema: Schema) -> Iterator[str]:
    for store in schema.installed:
        settings, parents = schema.settings(store.name), schema.parents(store)
        in_force = {
            "keep": any(each.keeps for each in parents),
            "owns": any(each.link.owns for each in parents),
            "personal": settings.personal,
            "events": settings.events,
        }
        yield from (f"{word} {store.record.storage}" for word, stated in in_force.items() if stated and store.record)


def _with_keys(store: TableStore, keys: Any) -> list[RowFilter]:
    typed = typed_keys(store, keys)
    return [with_keys(place, chunk) for chunk in chunks(typed) for place in (store.app_table, store.trash)]


def _later_rows(context: VerbContext, store: TableStore, roots: Sequence[RowFilter]) -> list[StoredRow]:
    """Read, without locks, a few other rows whose keys follow those of roots, if the key is a number."""
    if len(store.key) != 1 or store.info.columns[name := store.key[0]].kind is not Kind.INTEGER:
        return []
    ends = (rows.select(sa.func.min(rows.place[name]), sa.func.max(rows.place[name])) for rows in roots)
    numbers = [each for select in ends for each in context.execute(context.current(select)).one()]
    if not (numbers := sorted({each for each in numbers if isinstance(each, int)})):
        return []
    key, lowest, highest = store.app_table[name], inline(numbers[0]), inline(numbers[-1])
    others = all_rows(store.app_table).outside(roots).select(key).limit(inline(_LATER_ROWS))
    selects = [others.where(key > highest).order_by(key)]
    if numbers[1:]:  # The backup may be older than the last of the roots.
        selects += [others.where(key > lowest, key < highest).order_by(order) for order in (key, key.desc())]
    with context.without_locks():
        keys = list({tuple(each) for select in selects for each in context.execute(select).all()})
        return list(_stream(context, [with_keys(store.app_table, keys)] if keys else []))


def _stream(context: VerbContext, filters: Iterable[RowFilter]) -> Iterator[StoredRow]:
    """Read whole rows. No other statement may run until the last is read."""
    entries = ledger.table(context).c
    for rows in filters:
        place, store = rows.place, rows.place.store
        names = [
            name for name in store.info.columns if name not in context.dialect.unreadable_columns(context, store.info)
        ]
        deletion = sa.select(entries.id).where(entries.stamp == place.stamp_column).scalar_subquery()
        is_blanked = sa.case((place.is_blanked_parent, inline(1)), else_=inline(0))
        select = rows.select(deletion if place.moved else sa.null(), is_blanked, *place.columns(names))
        with context.dialect.escaping(context.connection), context.dialect.in_utc(context):
            for number, blanked, *found in context.stream(context.current(select), page=_PAGE):
                values = dict(zip(names, found, strict=True))
                ref = store.ref([values.get(name) for name in store.naming])
                yield StoredRow(ref, values, number if place.moved else CURRENT, bool(blanked))


@dataclass
class SqlErasures:
    """The `ErasureSource` of a SQL database. `run` runs a verb once the trash has followed any migration."""

    runner: Runner
    run: Callable[[Callable[[VerbContext], Any]], Any]

    def log(self) -> ErasureLog | None:
        return log_of(self._schema())

    def secret(self) -> str | None:
        return self._schema().catalog.erasure_secret

    def in_ledger(self, receipts: Collection[Receipt]) -> Collection[Receipt]:
        return self.runner.run(partial(_in_ledger, receipts=receipts))

    def facts(self, table: str, storage: str) -> TableFacts:
        def find(context: VerbContext) -> TableFacts:
            stores = (each for each in context.schema.installed if each.record and each.record.storage == storage)
            return facts_of(context, next(stores, None) or context.store(table))

        return self.runner.run(find)

    def read(self, table: str, use: Callable[[Iterator[StoredRow]], Read], keys: Sequence[Any] | None = None) -> Read:
        def give(context: VerbContext) -> Read:
            store = context.store(table)
            context.verify([store], before_writing=True)
            context.schema.require_matching_trash([store])
            require_visible(context, [store], ledger=True)
            whole = [all_rows(store.app_table), all_rows(store.trash)]
            return use(_stream(context, whole if keys is None or not store.key else _with_keys(store, keys)))

        result: Read = self.run(give)
        return result

    def _schema(self) -> Schema:
        self.runner.forget_schema()  # A backup has the revision that it had, whatever has been read since.
        return self.runner.run(lambda context: context.schema)
