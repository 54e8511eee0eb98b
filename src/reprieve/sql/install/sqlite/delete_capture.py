"""Catch DELETE with row triggers.

A trigger cannot ask which statement set it off. The clock stands still during one, and `total_changes()` moves on when
it ends, so rows belong together if the first is unchanged and the second has counted nothing but our own writes.
"""

from __future__ import annotations

from collections.abc import Iterator

from reprieve.graph import components
from reprieve.sql.dialects.sqlite import CHANGES
from reprieve.sql.install.installer import DbObject
from reprieve.sql.install.sqlite.trigger_sql import SQLiteTriggerSql
from reprieve.sql.install.triggers.delete_capture import DeleteCapture, PinUpdate
from reprieve.sql.install.triggers.trigger_sql import is_overwritten, on_delete, with_semicolons
from reprieve.sql.schema.places import MOVE, TableStore
from reprieve.sql.schema.references import Reference
from reprieve.sql.storage.ledger import CAUGHT

_DEFINITIONS = "SELECT name, sql FROM sqlite_master WHERE type = 'table' AND substr(name, 1, 9) <> 'reprieve_'"
_STATE_TABLES = {
    # For each family of tables, the deletion that is under way.
    "reprieve_catching": "family TEXT PRIMARY KEY, tick TEXT, changes INTEGER, depth INTEGER, stamp TEXT, root TEXT, "
    "outdated INTEGER, lacks TEXT",
    # The definition that each table had at the last install.
    "reprieve_known": "name TEXT PRIMARY KEY, sql TEXT, checked TEXT",
}

_BEGIN = """
BEFORE DELETE ON {table} WHEN {not_writing} BEGIN
    -- A new statement starts a deletion. Its stamp is a microsecond later than the clock and every other stamp.
    UPDATE reprieve_catching SET tick = {tick}, depth = 0, root = {name}, outdated = NULL, lacks = {uncaught}, stamp = (
        SELECT datetime(n / 1000000, 'unixepoch') || printf('.%06d', max(n % 1000000, 1)) FROM (
            SELECT strftime('%s', substr(t, 1, 19)) * 1000000 + substr(t, 21) + 1 AS n FROM (
                SELECT max({tick}, coalesce((SELECT max(stamp) FROM {ledger}), ''),
                    (SELECT coalesce(max(stamp), '') FROM reprieve_catching)) AS t)))
    WHERE family = {family} AND (tick IS NOT {tick} OR {statement_ended});
    UPDATE reprieve_catching SET depth = depth + 1 WHERE family = {family};
    -- Once for each statement: has the table changed, or has another come to act on its deletes?
    UPDATE reprieve_catching SET outdated = 1 WHERE family = {family}
    AND CASE WHEN EXISTS (SELECT 1 FROM reprieve_known WHERE name = {name} AND checked IS NOT {stamp}) THEN
        lacks IS NOT NULL OR NOT EXISTS ({definitions} AND name = {name}) OR EXISTS (
            {definitions}
            AND (name = {name} OR instr(upper(sql), upper({name})) AND upper(sql) GLOB '*[^A-Z_]DELETE[^A-Z_]*')
            EXCEPT SELECT name, sql FROM reprieve_known) END;
    UPDATE reprieve_known SET checked = {stamp} WHERE name = {name} AND checked IS NOT {stamp};
END"""
_CATCH = """
AFTER DELETE ON {table} WHEN {not_writing} BEGIN
    {copy_to_trash};
    {report}
    {update_pins}
    -- A row that was marked stays in its own deletion, but an entry has to say if it may have lost values.
    {insert_entry} WHERE ({was_live} OR {outdated_now}) AND NOT EXISTS (SELECT 1 FROM {ledger} WHERE stamp = {stamp});
    UPDATE {ledger} SET counts = {counts}, outdated = {outdated_now}, lacks = {lacks}
    WHERE stamp = {stamp} AND ({was_live} OR {outdated_now});
    UPDATE {ledger} SET {one_more_root} WHERE stamp = {stamp} AND {was_live}
        AND (SELECT depth = 1 AND root = {name} FROM reprieve_catching WHERE family = {family});
    UPDATE reprieve_catching SET depth = depth - 1, changes = {changes} + 1 WHERE family = {family};
END"""
_UNCAUGHT = """
-- The tables, among those that a cascade can reach, whose triggers a rebuild has dropped.
(SELECT nullif(json_group_array(tbl_name), '[]') FROM (
    SELECT tbl_name FROM sqlite_master WHERE tbl_name IN ({tables}) GROUP BY tbl_name
    HAVING NOT max(type = 'trigger' AND name GLOB 'reprieve_catch_*')))"""
_UNLINK = """
-- ON DELETE SET NULL or SET DEFAULT has overwritten a reference to a row that the current statement has deleted.
AFTER UPDATE OF {columns} ON {table}
WHEN {overwritten} AND (SELECT depth > 0 AND tick = {tick} FROM reprieve_catching WHERE family = {family})
    AND {not_writing} AND NOT {old_parent_exists} BEGIN
    {record_or_refuse}
END"""


class SQLiteDeleteCapture(DeleteCapture, SQLiteTriggerSql):
    user = "NULL"
    changes = CHANGES
    tick = "strftime('%Y-%m-%d %H:%M:%f000', 'now')"
    family: str
    """That of the table whose triggers are being written."""

    def on_table(self, store: TableStore) -> Iterator[DbObject]:
        self.family = f"'{self.families[store]}'"
        self.stamp = self._state("stamp")
        name = self.dialect.literal(store.name)
        relatives = (each.info for each, family in self.families.items() if family == self.families[store])
        # The writes of the application's triggers would be counted too.
        uncountable = any(info.user_triggers("DELETE") or info.user_triggers("UPDATE") for info in relatives)
        yield self.trigger(
            "begin",
            store,
            _BEGIN,
            name=name,
            statement_ended="0" if uncountable else f"depth = 0 AND changes <> {CHANGES}",
            uncaught=self._uncaught(store),
            definitions=_DEFINITIONS,
        )
        uses = [*(each.child for each in self.children(store)), *(each.parent for each in self.parents(store))]
        yield self.trigger(
            "catch",
            store,
            _CATCH,
            uses,
            name=name,
            was_live=self.live(store, "OLD"),
            copy_to_trash=self.insert(self.trash(store), self.to_trash(store, "OLD") | self.pins(store, "OLD")),
            report=with_semicolons(self.report(store, "OLD")),
            update_pins=with_semicolons(
                sql for update in self.pin_updates(store, "OLD") for sql in self._carry_out(update)
            ),
            insert_entry=self.insert(self.ledger, self.new_entry(self._state("root"), f"'{CAUGHT} DELETE'")),
            counts=self.counts_plus(store, f"({self.live(store, 'OLD')})"),
            outdated_now=self._state("outdated"),
            lacks=self._state("lacks"),
            one_more_root=self.assignments(self.add_roots(self.describe_root(store, "OLD"))),
        )
        for reference in filter(is_overwritten, self.parents(store)):
            yield self.trigger(
                "unlink",
                store,
                _UNLINK,
                uses,
                columns=self.names(reference.link.columns),
                overwritten=self.overwrote(reference),
                old_parent_exists=self.has_parent(reference, "OLD"),
                record_or_refuse=with_semicolons(self._record(reference, "OLD"))
                if self.can_record(reference)
                else self.fail(self.unrecordable(reference), "1"),
            )

    def follows_renames(self, store: TableStore) -> bool:
        return True

    def state_tables(self, changed: bool) -> list[str]:
        """Return the statements that make the triggers' own tables anew, once every other table is as it will be."""
        internal, catching = (
            self.installer.context.schema.reflected.internal.values(),
            self.schema.catalog.catch_deletes,
        )
        present = [info.table for info in internal if info.table in _STATE_TABLES]
        drops = [f"DROP TABLE {name}" for name in present]
        if not catching:
            return drops
        unknown = f"{_DEFINITIONS} EXCEPT SELECT name, sql FROM reprieve_known"
        if not changed and "reprieve_known" in present and not self.installer.rows(unknown):
            return []
        return [
            *drops,
            *(f"CREATE TABLE {name} ({columns})" for name, columns in _STATE_TABLES.items()),
            *(
                f"INSERT INTO reprieve_catching (family) VALUES ('{each}')"
                for each in sorted({*self.families.values()})
            ),
            f"INSERT INTO reprieve_known (name, sql) {_DEFINITIONS}",
        ]

    def counts_plus(self, store: TableStore, count: str) -> str:
        name = self.dialect.literal(store.name)
        total = f"coalesce((SELECT value FROM json_each(counts) WHERE key = {name}), 0) + {count}"
        return f"json_patch(counts, json_object({name}, {total}))"

    def _uncaught(self, store: TableStore) -> str:
        def changed(parent: TableStore, *actions: str) -> list[TableStore]:
            return [each.child for each in self.children(parent) if on_delete(each) in actions]

        deleted = [each for group in components([store], lambda each: changed(each, "CASCADE")) for each in group]
        reached = {child for each in deleted for child in changed(each, "CASCADE", "SET NULL", "SET DEFAULT")}
        names = sorted(self.dialect.literal(each.info.table) for each in reached & self.families.keys())
        return self.fill(_UNCAUGHT, tables=", ".join(names)) if names else "NULL"

    def _state(self, column: str) -> str:
        return f"(SELECT {column} FROM reprieve_catching WHERE family = {self.family})"

    def _carry_out(self, update: PinUpdate) -> Iterator[str]:
        table, condition = update.table, update.condition
        if update.unlinks:
            yield from self._record(update.unlinks, "t", update)
        rows = f"SELECT t._rowid_ FROM {table} t WHERE {condition}"
        yield f"UPDATE {table} SET {self.assignments(update.values)} WHERE _rowid_ IN ({rows})"

    def _record(self, reference: Reference, row: str, update: PinUpdate | None = None) -> Iterator[str]:
        """Record the reference that `OLD` has lost, or that the trash rows of an `update` are about to lose."""
        records, replaced = self.unlinks(reference.child), self.replaced_records(reference, row, moved=bool(update))
        if update:
            earlier = f"{update.table} t CROSS JOIN {records} r WHERE {update.condition} AND {replaced}"
            values, rows = self.record(reference, row, f"t.{MOVE}"), f"FROM {update.table} t WHERE {update.condition}"
        else:
            earlier, values, rows = f"{records} r WHERE {replaced}", self.record(reference, row, "NULL", "NEW"), ""
        yield f"DELETE FROM {records} WHERE _rowid_ IN (SELECT r._rowid_ FROM {earlier})"
        yield self.insert(records, values, rows)
