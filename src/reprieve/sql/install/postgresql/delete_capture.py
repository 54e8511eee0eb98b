"""Catch DELETE and TRUNCATE with statement triggers.

A setting that lasts for the transaction says which deletion is under way. Each outermost statement starts another.
After a migration, what the triggers were not made for is kept as text instead: see `unfiled_rows`.
"""

from __future__ import annotations

import copy
import json
from collections.abc import Iterator, Sequence
from functools import cached_property

from reprieve.sql.dialects.postgresql.reflection import FIRST
from reprieve.sql.install.installer import DbObject, digest
from reprieve.sql.install.postgresql.trigger_sql import BY_INDEX, SAFE_PATH, dollar_quoted
from reprieve.sql.install.postgresql.unfiled_rows import (
    ALL_TABLES,
    EXCLUDED,
    HAS_UNKNOWN_KEYS,
    UNSUPPORTED,
    UnfiledRowFunctions,
    has_trigger,
)
from reprieve.sql.install.triggers.delete_capture import DeleteCapture
from reprieve.sql.install.triggers.trigger_sql import is_overwritten, on_delete, stem_for, with_semicolons
from reprieve.sql.schema.places import MOVE, TableStore
from reprieve.sql.schema.references import Reference
from reprieve.sql.storage.ledger import CAUGHT

_TRUNCATION = "'reprieve.caught_truncate'"
_ACTIONS = {"CASCADE": "c", "SET NULL": "n", "SET DEFAULT": "d"}

_BEGIN = """
-- Start a deletion before an outermost DELETE, and end one after a TRUNCATE.
-- It is given a setting, a table's name and its known keys.
DECLARE setting text := TG_ARGV[0];
BEGIN
    IF TG_OP = 'TRUNCATE' THEN
        PERFORM set_config(setting, '', true);
        RETURN NULL;
    ELSIF pg_trigger_depth() = 1 THEN
        PERFORM set_config({setting_in_use}, CASE WHEN {not_writing}
            THEN jsonb_build_object('statement', {statement}, 'root', TG_ARGV[1])::text ELSE '' END, true);
    END IF;
    IF {not_writing} OR pg_trigger_depth() > 1 THEN
        PERFORM {unknown_keys}(TG_RELID, TG_ARGV[2]::jsonb, setting);
    END IF;
    RETURN NULL;
END"""
_STAMP_SIGNATURE = "(setting text, root text, verb text, listed boolean) RETURNS timestamptz"
_STAMP = """
-- Return the stamp of the deletion under way, and if it is to be `listed`, see that it has an entry.
DECLARE state jsonb; reprieve_now timestamptz;
BEGIN
    setting := CASE verb WHEN 'DELETE' THEN {setting_in_use} ELSE setting END;
    state := nullif(current_setting(setting, true), '')::jsonb;
    IF state ->> 'statement' IS DISTINCT FROM {statement} THEN
        -- What a trigger deletes from an unrelated table joins no action: a trigger is likely to write it again.
        state := jsonb_build_object('statement', {statement}, 'root', root, 'apart', pg_trigger_depth() > 1);
    END IF;
    reprieve_now := state ->> 'stamp';
    WHILE reprieve_now IS NULL LOOP
        reprieve_now := clock_timestamp();
        {insert_entry} ON CONFLICT (stamp) DO NOTHING;
        IF NOT FOUND THEN
            reprieve_now := NULL;
        ELSIF NOT listed THEN
            DELETE FROM {ledger} WHERE stamp = reprieve_now AND counts = '{}';
        END IF;
    END LOOP;
    PERFORM set_config(setting, (state || jsonb_build_object('stamp', reprieve_now))::text, true);
    IF listed THEN
        {insert_entry} WHERE NOT EXISTS (SELECT FROM {ledger} WHERE stamp = reprieve_now);
    END IF;
    RETURN reprieve_now;
END"""
_CATCH = """
DECLARE reprieve_now timestamptz; reprieve_rows bigint;
BEGIN
    -- Deeper down, a statement is one that reprieve's own has set off in a trigger of the application's.
    IF {writing} AND pg_trigger_depth() = 1 OR NOT EXISTS (SELECT FROM reprieve_gone) THEN
        RETURN NULL;
    END IF;
    IF NOT {fits}(TG_RELID, {tables_used}) THEN
        reprieve_now := {get_stamp}({setting}, {name}, 'DELETE', true);
        EXECUTE {keeping}(TG_RELID, reprieve_now, {name}, '', false) || 'reprieve_gone o';
        RETURN NULL;
    END IF;
    SELECT count(*) INTO reprieve_rows FROM reprieve_gone o WHERE {was_live};
    reprieve_now := {get_stamp}({setting}, {name}, 'DELETE', reprieve_rows > 0);
    {copy_and_pin}
    IF reprieve_rows > 0 THEN
        {update_entry};
    END IF;
    RETURN NULL;
END"""
_TRUNCATE = """
DECLARE reprieve_now timestamptz; reprieve_rows bigint; reprieve_leaf oid; reprieve_with text;
BEGIN
    IF current_setting('transaction_isolation') IN ('repeatable read', 'serializable') THEN
        RAISE feature_not_supported USING MESSAGE =
            'TRUNCATE cannot be caught at this isolation level, which may not see every row. Use READ COMMITTED';
    END IF;
    PERFORM {keep_truncated}(TG_RELID, {setting}, {name}, {known_keys});
    -- Each table that is being emptied and has no trigger of its own to copy it: a partition may be new.
    FOR reprieve_leaf IN
        SELECT TG_RELID WHERE (SELECT relkind FROM pg_class WHERE oid = TG_RELID) = 'r'
        UNION SELECT relid FROM pg_partition_tree(TG_RELID) p WHERE isleaf AND TG_RELID = (
            SELECT a.relid FROM pg_partition_ancestors(p.relid) WITH ORDINALITY a (relid, n)
            WHERE {ancestor_has_trigger} ORDER BY n LIMIT 1)
    LOOP
        reprieve_with := format(
            'WITH reprieve_gone AS NOT MATERIALIZED (SELECT * FROM ONLY %s) ', reprieve_leaf::regclass);
        EXECUTE reprieve_with || 'SELECT count(*) FROM (SELECT FROM reprieve_gone LIMIT 1) o' INTO reprieve_rows;
        CONTINUE WHEN reprieve_rows = 0;
        IF NOT {fits}(TG_RELID, {tables_used}) THEN
            reprieve_now := {get_stamp}({setting}, {name}, 'TRUNCATE', true);
            EXECUTE {keeping}(TG_RELID, reprieve_now, {name}, '', false) || 'ONLY ' || reprieve_leaf::regclass || ' o';
            CONTINUE;
        END IF;
        EXECUTE reprieve_with || {count_live} INTO reprieve_rows;
        reprieve_now := {get_stamp}({setting}, {name}, 'TRUNCATE', reprieve_rows > 0);
        {copy_and_pin}
        IF reprieve_rows > 0 THEN
            {update_entry}
        END IF;
    END LOOP;
    RETURN NULL;
END"""
_UNLINK = """
-- Record what ON DELETE SET NULL and SET DEFAULT overwrite. After a migration, the parent's trigger has done that.
DECLARE reprieve_now timestamptz; reprieve_overwritten boolean[];
BEGIN
    IF {writing} AND pg_trigger_depth() = 1 THEN
        RETURN NULL;
    END IF;
    BEGIN
        {find_overwritten}
    EXCEPTION WHEN {schema_changed} THEN
        RETURN NULL;
    END;
    {each_link}
    RETURN NULL;
END"""
_IS_OVERWRITTEN = """
IF {overwritten}
    AND (nullif(current_setting({setting}, true), '')::jsonb ->> 'statement' = {statement} OR {writing}) THEN
    reprieve_overwritten[{place}] := NOT {old_parent_exists};
END IF;"""
_UNLINK_ONE = """
IF reprieve_overwritten[{place}] THEN
    reprieve_now := {get_stamp}({setting}, {parent}, 'DELETE', false);
    IF current_setting({fitted}, true) IS DISTINCT FROM reprieve_now::text THEN
        IF NOT {fits}(TG_RELID, {tables_used}) THEN
            RETURN NULL;
        END IF;
        PERFORM set_config({fitted}, reprieve_now::text, true);
    END IF;
    {record_or_refuse}
END IF;"""
_PARTITION = """
-- Catch a DELETE that names a partition made after `install`: only row triggers are passed on to those.
BEGIN
    IF TG_LEVEL = 'STATEMENT' THEN
        PERFORM set_config(TG_ARGV[0], CASE TG_WHEN WHEN 'BEFORE' THEN TG_OP ELSE '' END, true);
    ELSIF NOT {has_own_trigger} THEN
        EXECUTE {keeping}(TG_RELID, {get_stamp}(TG_ARGV[0], TG_ARGV[1], 'DELETE', true), TG_ARGV[1], '', false)
            || '(SELECT ($1).*) o' USING OLD;
    END IF;
    RETURN NULL;
END"""


class PostgreSQLDeleteCapture(DeleteCapture, UnfiledRowFunctions):
    stamp = "reprieve_now"
    user = "coalesce(nullif(current_setting('role'), 'none'), session_user)"
    statement = "(extract(epoch FROM statement_timestamp()) * 1000000)::bigint::text"
    """Tells the client's current statement from its others, whatever its settings for dates and floats."""

    def shared(self) -> Iterator[DbObject]:
        yield from (self._begin, self._stamp_function, *self.unfiled_row_objects())

    def on_table(self, store: TableStore) -> Iterator[DbObject]:
        name, setting, each = self.dialect.literal(store.name), self._setting(store), "FOR EACH STATEMENT"
        parts = {**self.calls, "name": name, "tables_used": self.array(self.tables_used(store))}
        known_keys = self.dialect.literal(json.dumps(self._known_keys(store), sort_keys=True))
        catch = self.function(
            stem_for("catch", store),
            _CATCH,
            self.keeping_settings,
            True,
            (),
            setting=setting,
            was_live=self.live(store, "o"),
            copy_and_pin=with_semicolons(self._copy_and_pin(store)),
            update_entry=self._update_entry(store, "reprieve_rows"),
            **parts,
        )
        truncate, arguments = (
            self._truncate(store, {**parts, "known_keys": known_keys}),
            f"{setting}, {name}, {known_keys}",
        )
        yield from (catch, truncate)
        for table in self.with_partitions(store.info):
            yield self.trigger("begin", store, "BEFORE DELETE", each, self._begin, table, arguments)
            yield self.trigger(
                "catch", store, "AFTER DELETE", f"REFERENCING OLD TABLE AS reprieve_gone {each}", catch, table
            )
            yield self.trigger("empty", store, "BEFORE TRUNCATE", each, truncate, table)
            yield self.trigger("emptied", store, "AFTER TRUNCATE", each, self._begin, table, _TRUNCATION)
        needed = HAS_UNKNOWN_KEYS
        if store.info.partitioned:
            through = f"'reprieve.through_{digest(store.name)}'"
            yield from self._new_partitions(store, through)
            # An UPDATE that moves a row to another partition fires DELETE triggers too.
            cases = f"WHEN 'UPDATE' THEN false WHEN 'DELETE' THEN {needed} ELSE true"
            needed = f"CASE current_setting({through}, true) {cases} END"
        how = f"FOR EACH ROW WHEN ({needed} AND ({self.not_writing} OR pg_trigger_depth() > 0))"
        yield self.trigger("children", store, "AFTER DELETE", how, self.keep_children, None, arguments, FIRST)
        if overwritten := [reference for reference in self.parents(store) if is_overwritten(reference)]:
            yield from self._unlinking(store, overwritten)

    def tables_used(self, store: TableStore) -> list[str]:
        """Name the tables that one table's triggers read or write, beginning with itself."""
        names = [self.app_table(store)]
        for parent in (each.parent for each in self.parents(store)):
            names += [self.app_table(parent), *([self.trash(parent)] if parent.record else [])]
        for each in (store, *(each.child for each in self.children(store))):
            names += [self.trash(each), *([self.unlinks(each)] if each.unlinkable else [])]
        return list(dict.fromkeys(names))

    def _known_keys(self, store: TableStore) -> dict[str, str | list[str]]:
        """Describe the foreign keys to a table as `unknown_keys` looks them up, with what has to fit for each."""
        known: dict[str, str | list[str]] = dict(self._uncaught_children[store.name])
        for reference in (each for each in self.children(store) if each.child in self.families):
            if action := _ACTIONS.get(on_delete(reference) or ""):
                key = f"{reference.child.name} {','.join(reference.link.columns)} {action}"
                known[key] = [] if action == "c" else self.tables_used(reference.child)
        return known

    @cached_property
    def _uncaught_children(self) -> dict[str, dict[str, str]]:
        found: dict[str, dict[str, str]] = {name: {} for name in self.schema.stores}
        for child in (store for store in self.schema.stores.values() if store not in self.families):
            for key in child.info.foreign_keys:
                found[key.parent][child.name] = UNSUPPORTED if child.record else EXCLUDED
        return found

    def counts_plus(self, store: TableStore, count: str) -> str:
        name = self.dialect.literal(store.name)
        total = f"coalesce((counts::jsonb ->> {name})::bigint, 0) + {count}"
        return f"(counts::jsonb || jsonb_build_object({name}, {total}))::text"

    # Which deletion is under way

    @cached_property
    def _begin(self) -> DbObject:
        unknown_keys = self.calls["unknown_keys"]
        return self.function("begin", _BEGIN, BY_INDEX, setting_in_use=_in_use("setting"), unknown_keys=unknown_keys)

    @cached_property
    def _stamp_function(self) -> DbObject:
        action = f"CASE WHEN state ->> 'apart' IS DISTINCT FROM 'true' THEN {self.dialect.transaction_name_sql} END"
        values = self.new_entry("state ->> 'root'", f"'{CAUGHT} ' || verb")
        entry = self.insert(self.ledger, {**values, "action": action})
        return self.helper("stamp", _STAMP_SIGNATURE, _STAMP, insert_entry=entry, setting_in_use=_in_use("setting"))

    @property
    def get_stamp(self) -> str:
        return self.function_name(self._stamp_function.name)

    def _setting(self, store: TableStore) -> str:
        return f"'reprieve.caught_{self.families[store]}'"

    # One table's triggers

    def _truncate(self, store: TableStore, parts: dict[str, str]) -> DbObject:
        dynamic = copy.copy(self)
        dynamic.stamp = "$1"  # A statement that EXECUTE runs cannot see the function's variables.

        def execute(sql: str) -> str:
            return f"EXECUTE reprieve_with || {dollar_quoted(sql)} USING reprieve_now, reprieve_rows;"

        return self.function(
            stem_for("empty", store),
            _TRUNCATE,
            # Rows that a policy hides from the function's owner would be lost, so that has to be an error.
            f"{SAFE_PATH} SET row_security = off SET jit = off{self.exact_text}",
            True,
            (),
            setting=_TRUNCATION,
            ancestor_has_trigger=has_trigger("a.relid"),
            count_live=dollar_quoted(f"SELECT count(*) FROM reprieve_gone o WHERE {self.live(store, 'o')}"),
            copy_and_pin=map(execute, dynamic._copy_and_pin(store)),
            update_entry=execute(dynamic._update_entry(store, "$2")),
            **parts,
        )

    def _gone(self, store: TableStore) -> str:
        """Return the deleted rows with every value. A trigger has to compute virtual columns for itself."""
        columns, quote = store.info.columns.values(), self.dialect.quote
        if not any(column.virtual for column in columns):
            return "reprieve_gone"
        values = (f"({c.virtual})::{c.type} AS {quote(c.name)}" if c.virtual else quote(c.name) for c in columns)
        return f"(SELECT {', '.join(values)} FROM reprieve_gone)"

    def _copy_and_pin(self, store: TableStore) -> Iterator[str]:
        gone = f"FROM {self._gone(store)} o"
        yield self.insert(self.trash(store), self.to_trash(store, "o") | self.pins(store, "o"), gone)
        yield from self.report(store, "o", gone)
        for update in self.pin_updates(store, "o"):
            # A lateral lookup for each deleted row is the one plan that suits a DELETE of any size.
            lookup = f"SELECT t.ctid AS reprieve_place, t.* FROM {update.table} t WHERE {update.condition} OFFSET 0"
            rows = f"{gone}, LATERAL ({lookup}) t"
            if reference := update.unlinks:
                records = self.unlinks(reference.child)
                earlier = f"SELECT r.ctid FROM {records} r WHERE {self.replaced_records(reference, 't', True)} OFFSET 0"
                yield f"DELETE FROM {records} WHERE ctid = ANY (ARRAY(SELECT r.ctid {rows}, LATERAL ({earlier}) r))"
                yield self.insert(records, self.record(reference, "t", f"t.{MOVE}"), rows)
            places = f"ARRAY(SELECT t.reprieve_place {rows})"
            yield f"UPDATE {update.table} SET {self.assignments(update.values)} WHERE ctid = ANY ({places})"

    def root_values(self, store: TableStore, rows: str, count: str) -> dict[str, str]:
        """Return what an entry says of its roots once it has gained the `rows`, which are a FROM clause for `o`."""
        described = self.describe_root(store, "o")
        first = {name: f"(SELECT {value} {rows} LIMIT 1)" for name, value in described.items()}
        if scope := described.get("scope"):
            shared = f"count({scope}) = count(*) AND count(DISTINCT {scope}) = 1"
            first["scope"] = f"(SELECT CASE WHEN {shared} THEN min({scope}) END {rows})"
        return self.add_roots(first, count)

    def _update_entry(self, store: TableStore, count: str) -> str:
        rows = f"FROM {self._gone(store)} o WHERE {self.live(store, 'o')}"
        values = {"counts": self.counts_plus(store, count)}
        for name, value in self.root_values(store, rows, count).items():
            values[name] = f"CASE WHEN root_table = {self.dialect.literal(store.name)} THEN {value} ELSE {name} END"
        return f"UPDATE {self.ledger} SET {self.assignments(values)} WHERE stamp = {self.stamp}"

    def _unlinking(self, store: TableStore, references: Sequence[Reference]) -> Iterator[DbObject]:
        finding, recording = [], []
        for place, reference in enumerate(each for each in references if each.parent in self.families):
            setting = self._setting(reference.parent)
            parts = {
                "place": str(place),
                "overwritten": self.overwrote(reference),
                "old_parent_exists": self.has_parent(reference, "OLD"),
                "parent": self.dialect.literal(reference.parent.name),
                "fitted": f"'reprieve.fitted_{digest(store.name)}'",
                "tables_used": self.array(self.tables_used(store)),
                "record_or_refuse": "\n".join(self._record_or_refuse(reference)),
            }
            finding.append(self.fill(_IS_OVERWRITTEN, setting=_in_use(setting), **parts))
            recording.append(self.fill(_UNLINK_ONE, setting=setting, **parts, **self.calls))
        reads = [store.info.columns[name] for name in (*store.key, *(n for r in references for n in r.link.columns))]
        function = self.function(
            stem_for("unlink", store), _UNLINK, BY_INDEX, reads=reads, find_overwritten=finding, each_link=recording
        )
        how = "FOR EACH ROW WHEN (pg_trigger_depth() > 0)"
        yield from (function, self.trigger("unlink", store, "AFTER UPDATE", how, function))

    def _record_or_refuse(self, reference: Reference) -> list[str]:
        if not self.can_record(reference):
            return [self.fail("feature_not_supported", self.unrecordable(reference))]
        child = reference.child
        present = f"EXISTS (SELECT FROM {self.app_table(child)} c WHERE {self.same_key(child, 'c', 'OLD')})"
        record = self.record(reference, "OLD", f"CASE WHEN NOT {present} THEN {self.stamp} END", "NEW")
        return [
            f"DELETE FROM {self.unlinks(child)} r WHERE {self.replaced_records(reference, 'OLD', False)};",
            f"{self.insert(self.unlinks(child), record)};",
        ]

    def _new_partitions(self, store: TableStore, through: str) -> Iterator[DbObject]:
        """The setting `through` has the kind of statement that is running on a table with statement triggers."""
        parts = {"has_own_trigger": has_trigger("TG_RELID"), **self.calls}
        function = self.function("partition", _PARTITION, self.keeping_settings, True, (), **parts)
        how = f"FOR EACH ROW WHEN (coalesce(current_setting({through}, true), '') = '' AND {self.not_writing})"
        arguments = f"{self._setting(store)}, {self.dialect.literal(store.name)}"
        yield from (function, self.trigger("partition", store, "AFTER DELETE", how, function, None, arguments))
        for table in self.with_partitions(store.info):
            for event in ("BEFORE DELETE OR UPDATE", "AFTER DELETE OR UPDATE"):
                yield self.trigger("through", store, event, "FOR EACH STATEMENT", function, table, through)


def _in_use(setting: str) -> str:
    return f"CASE WHEN {HAS_UNKNOWN_KEYS} THEN {ALL_TABLES} ELSE {setting} END"
