"""Remove rows for good, and whatever of reprieve's own refers to them. Purge and erase both end here."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any

from reprieve.core.observing import Verb
from reprieve.errors import PermissionDenied, Refused
from reprieve.results import EventKind
from reprieve.sql.cascade.rows import Rows, links_to
from reprieve.sql.cascade.walk import RowSet, groups_of, is_cyclic
from reprieve.sql.dialects.reflected import Kind
from reprieve.sql.dialects.values import Stamp
from reprieve.sql.observing import observer_of, watched
from reprieve.sql.observing.rows import Destroying
from reprieve.sql.running.context import VerbContext
from reprieve.sql.schema.places import TableStore
from reprieve.sql.schema.references import Reference
from reprieve.sql.storage import outbox, pins, unlink
from reprieve.sql.storage.row_filters import RowFilter


class RowsKept(Refused):
    """The database kept rows that it was told to delete."""

    def __init__(self, store: TableStore) -> None:
        super().__init__(
            f"Some rows of {store.name} were not destroyed, so none were. A trigger or a rule kept them, or their key "
            "is NULL. Let this user delete them."
        )


def address_columns(context: VerbContext, store: TableStore) -> list[str]:
    """Return the columns that could hold a row's own email address. A reference is a value of some other row."""
    others = {store.deleted_by, *(name for each in context.schema.parents(store) for name in each.link.columns)}
    columns = store.info.columns.values()
    return [each.name for each in columns if each.kind in (Kind.TEXT, Kind.OTHER) and each.name not in others]


def with_children(context: VerbContext, stores: Iterable[TableStore]) -> list[TableStore]:
    """Return tables together with those that destroying their rows could affect."""
    found = {each: None for store in stores for each in (store, *(link.child for link in links_to(context, store)))}
    return list(found)


def require_visible(context: VerbContext, stores: Sequence[TableStore], *, ledger: bool = False) -> None:
    """Refuse if a row policy can hide rows of these tables, or of the `ledger`.

    A foreign key could then destroy rows that were not counted, or a legal hold be missed.
    """
    infos = [*(store.info for store in stores), *([context.schema.reflected.internal["deletions"]] if ledger else [])]
    if hiding := context.dialect.filtered_tables(context, infos):
        raise PermissionDenied(
            f"A row policy on {hiding[0].name} can hide rows from this user, so it cannot tell what destroying rows "
            "would take along or leave behind. Connect as the table's owner, or as a role with BYPASSRLS."
        )


def destroy(to_destroy: RowSet, verb: Verb, *, partly: bool = False, receipt: Stamp | None = None) -> Counter[str]:
    """Delete rows that nothing outside the set needs, children first. Unless `partly`, raise if any stays.

    `receipt` is the stamp of an erase's entry in the ledger, which its events name.
    """
    context, counts = to_destroy.context, Counter[str]()
    observed = watched(context, verb, to_destroy.stores)
    gone = observer_of(context).destroying(Destroying(to_destroy, verb, observed)) if observed else None
    for each in to_destroy.filters:
        for records in unlink.records_naming(context, each):
            context.execute(records.delete())
    with context.dialect.relaxed_foreign_keys(context), outbox.unless_kept(context, to_destroy.filters):
        for each in to_destroy.filters:
            outbox.report(context, EventKind.DESTROYED, each, receipt)
        for group in reversed(groups_of(context, to_destroy.stores)):
            trash = [to_destroy[store.trash] for store in group]
            app_tables = [to_destroy[store.app_table] for store in group if to_destroy[store.app_table].size]
            done = {rows: _delete(rows) for rows in trash}
            done |= (
                _delete_at_once(app_tables)
                if is_cyclic(context, group)
                else {rows: _delete(rows) for rows in app_tables}
            )
            for rows, deleted in done.items():
                # SQLite does not count a row that a cascade from another of the set reached first.
                if deleted < rows.size and not partly and any(each.exists(context) for each in rows.filters):
                    raise RowsKept(rows.place.store)
                if rows.unlocked and deleted != rows.size:
                    raise context.concurrent_change_error()
                counts[rows.place.store.name] += deleted if partly else rows.size
            if gone:
                for store in group:
                    gone(store.name)
    for store in to_destroy.stores:
        for reference in context.schema.pinned(store):
            for children in to_destroy[store.app_table].children(reference, [reference.child.trash]):
                context.execute(pins.record_parent_gone(children))
    return +counts


def clear(parents: RowSet, reference: Reference, going: RowSet | None = None) -> None:
    """Unlink, for good, the rows that refer to `parents`, but for those that are `going`: by default the same set."""
    for children in parents.children(reference):
        clear_rows(parents.context, reference, children.outside((going or parents).filters_in(children.place)))


def clear_rows(context: VerbContext, reference: Reference, rows: RowFilter) -> None:
    """Take a reference from some rows for good."""
    store, link = reference.child, reference.link
    if not rows.exists(context):
        return
    # The record of an earlier parent would fill the column again when that parent was restored.
    if reference.keeps_unlink_records:
        unlink.forget_earlier(context, reference, rows)
    context.execute(rows.update(reference.without(rows.place, link.replacement() if link.replacement else None)))
    if rows.place is store.app_table and store.info.intercepts("UPDATE") and rows.exists(context):
        raise Refused(
            f"A trigger or a rule kept {link.name} from being cleared, so nothing was destroyed. "
            f"Let this user update {store.name}."
        )


def _delete(rows: Rows) -> int:
    return sum(rows.context.count(each.delete()) for each in rows.filters)


def _delete_at_once(cycle: Sequence[Rows]) -> dict[Rows, int]:
    if not cycle:
        return {}
    context = cycle[0].context
    statements: list[Any] = [rows.whole().delete() for rows in cycle]
    return dict(zip(cycle, context.dialect.together(statements)(context, {}), strict=True))
