"""Catch DELETE with one trigger before each row.

InnoDB's cascades fire no triggers. So that trigger copies all that the cascade is about to take, working through the
rows that it has put in the trash so far, and leaves the deleting to InnoDB.

The trash is first read without locks, and written only if there is something to change: a write that finds nothing
would still lock a gap, and two DELETEs that each insert into the other's gap would deadlock.

After a migration the DELETE still works. The trigger copies what it can, and marks the deletion as `outdated`.
"""

from __future__ import annotations

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import filterfalse
from types import SimpleNamespace

import sqlalchemy as sa

from reprieve.graph import components
from reprieve.sql.dialects.mysql.family import MySQLFamily
from reprieve.sql.dialects.reflected import Kind
from reprieve.sql.dialects.values import STAMP
from reprieve.sql.install.installer import DbObject, digest
from reprieve.sql.install.mysql.schema_checks import SchemaChecks
from reprieve.sql.install.mysql.trigger_sql import MySQLTriggerSql
from reprieve.sql.install.triggers.delete_capture import DeleteCapture, PinUpdate
from reprieve.sql.install.triggers.guards import referring_columns
from reprieve.sql.install.triggers.trigger_sql import Part, any_of, is_overwritten, on_delete, when
from reprieve.sql.schema.places import MOVE, TableStore
from reprieve.sql.schema.references import Reference
from reprieve.sql.storage.ledger import CAUGHT

_HAS_CHILD = 1451

_CATCH = """
BEFORE DELETE ON {table} FOR EACH ROW reprieve_row: BEGIN
    {one_more_leaf}
    -- The hash has the trigger made anew when the application adds one, so that it stays the last to fire.
    IF {not_writing} THEN /* {other_triggers} */ BEGIN
        DECLARE reprieve_now, reprieve_pinned datetime(6);
        DECLARE reprieve_found, reprieve_next, reprieve_busy, reprieve_cut, {done_variables} bigint;
        DECLARE {live_variables} bigint DEFAULT 0;
        -- The clock stands still during a statement, so these two blocks run once for each.
        IF NOT (@reprieve_checked_{table_hash} <=> @@timestamp) THEN
            {check_schema}
            IF NOT (@reprieve_started_{family} <=> @@timestamp) THEN
                SET @reprieve_root_{family} = {name}, reprieve_now = UTC_TIMESTAMP(6) - INTERVAL 1 MICROSECOND;
                REPEAT BEGIN
                    DECLARE CONTINUE HANDLER FOR 1062 SET reprieve_found = 1;
                    SET reprieve_now = reprieve_now + INTERVAL 1 MICROSECOND, reprieve_found = 0;
                    INSERT {new_entry};
                END; UNTIL reprieve_found = 0 END REPEAT;
                SET @reprieve_started_{family} = @@timestamp, @reprieve_stamp_{family} = reprieve_now,
                    {entry_id} = LAST_INSERT_ID();
            END IF;
            SET @reprieve_checked_{table_hash} = @@timestamp;
        END IF;
        SELECT @reprieve_stamp_{family}, count(*) INTO reprieve_now, reprieve_found FROM {ledger} WHERE {this_entry};
        IF reprieve_found = 0 THEN
            INSERT {new_entry};
            SET {entry_id} = LAST_INSERT_ID();
        END IF;
        BEGIN
            DECLARE CONTINUE HANDLER FOR {cannot_run} BEGIN END;
            DECLARE CONTINUE HANDLER FOR {does_not_fit} SET reprieve_cut = 1;
            -- In a strict mode MySQL refuses a value that does not fit, even under IGNORE. This ends with the trigger.
            IF {outdated_variable} THEN
                SET @@sql_mode = 'NO_AUTO_VALUE_ON_ZERO';
            END IF;
            {note_last_trash_ids}
            {copy_to_trash}
            {follow_cascades}
            {add_counts}
            IF {outdated_variable} THEN
                {record_outdated}
            {allow_short_way}
            END IF;
        END;
        -- A DELETE that took only marked rows is no new deletion.
        {drop_empty_entry}
    END; END IF;
END"""
_ONE_MORE_LEAF = """
-- Most of what follows is needed only for a statement's first rows, or after a migration.
IF {is_under_way} <=> @@timestamp THEN reprieve_leaf: BEGIN
    -- A row with the same parents as the one before needs no lookup.
    IF NOT ({is_live} AND {last_parents} <=> {parents}) THEN
        SELECT IF({is_usual}, {parents}, NULL) INTO {last_parents};
        IF {last_parents} IS NULL THEN
            LEAVE reprieve_leaf;
        END IF;
    END IF;
    INSERT IGNORE {copy};
    {count}
    LEAVE reprieve_row;
END; END IF;"""
_ALLOW_SHORT_WAY = """
ELSEIF {is_root_table} THEN
    SELECT IF(roots > 1 AND {is_usual}, {this_statement}, NULL), NULL INTO {is_under_way}, {last_parents}
    FROM {ledger} WHERE {this_entry};"""
_OR_ELSE = """
BEGIN
    DECLARE EXIT HANDLER FOR {cannot_run} BEGIN
        {instead}
    END;
    {attempt}
END;"""
_COUNT_ROOT = """
IF {was_live} AND {is_root_table} THEN
    {count_as_root}
ELSEIF {live} > 0 THEN
    {count}
END IF;"""
_EACH_NEW_TRASH_ROW = """
SELECT ({next_id}) INTO reprieve_next;
WHILE reprieve_next IS NOT NULL DO
    SET {done} = reprieve_next, reprieve_busy = 1;
    {each_row}
    SELECT ({next_id}) INTO reprieve_next;
END WHILE;"""
_CYCLE = """
REPEAT
    SET reprieve_busy = 0;
    {loops}
UNTIL reprieve_busy = 0 END REPEAT;"""
_LOCK_CHILDREN = """
-- Below REPEATABLE READ no gap lock keeps new rows from coming to refer to the children that are about to go.
IF {isolation} LIKE 'READ%' THEN BEGIN
    -- A trigger may not lock a table that its statement uses.
    DECLARE CONTINUE HANDLER FOR 1442 BEGIN
        {refuse_if_any}
    END;
    SELECT count(*) INTO reprieve_found FROM {children} FOR UPDATE;
END; END IF;"""


class MySQLDeleteCapture(DeleteCapture, MySQLTriggerSql):
    stamp = "reprieve_now"
    user = "left(USER(), 255)"
    text_type = "CHAR CHARACTER SET utf8mb4"
    root: TableStore
    """The table whose trigger is being written."""
    reached: list[TableStore]
    """That table and those that its cascades reach, parents first."""
    checks: SchemaChecks
    entry_id: str
    """The variable that holds the id of the statement's entry. Finding that by its stamp would lock a gap."""

    @property
    def this_entry(self) -> str:
        return f"id = {self.entry_id}"

    def on_table(self, store: TableStore) -> Iterator[DbObject]:
        groups = components([store], lambda parent: [reference.child for reference in self._cascades(parent)])
        self.root, self.reached = store, [each for group in groups for each in group]
        links = [link for each in self.reached for link in self._acting(each)]
        self.checks, family = SchemaChecks(self.installer, self.schema, self.reached, links), self.families[store]
        self.entry_id = f"@reprieve_entry_{family}"
        is_empty = f"{self.this_entry} AND counts = '{{}}' AND outdated IS NULL"
        yield self.trigger(
            "catch",
            store,
            _CATCH,
            other_triggers=digest([trigger.name for trigger in store.info.user_triggers("DELETE")]),
            done_variables=", ".join(map(self._done, self.reached)),
            live_variables=", ".join(map(self._live, self.reached)),
            table_hash=digest(store.name),
            check_schema=self.checks.statements(),
            family=family,
            name=self.dialect.literal(store.name),
            new_entry=self._into(self.ledger, self.new_entry(f"@reprieve_root_{family}", f"'{CAUGHT} DELETE'")),
            note_last_trash_ids=(
                f"SELECT coalesce(max(reprieve_id), 0) INTO {self._done(each)} FROM {self.trash(each)};"
                for each in filterfalse(self._is_leaf, self.reached)
                if each is not store
            ),
            copy_to_trash=self._copy_root(),
            follow_cascades=(sql for group in groups for sql in self._follow(group)),
            add_counts=self._add_counts(f"@reprieve_root_{family}"),
            **self._short_way(family),
            outdated_variable=self.checks.outdated,
            record_outdated=self._record_outdated(),
            drop_empty_entry=when(f"{self._live(store)} = 0", f"DELETE FROM {self.ledger} WHERE {is_empty};")
            if store.deleted_at
            else "",
        )

    def _short_way(self, family: str) -> dict[str, str]:
        """Fill the slots that let a row which nothing refers to be copied and counted, and no more."""
        root, stamp = self.root, sa.literal_column(f"@reprieve_stamp_{family}", STAMP)
        if self.children(root) or root.unlinkable or self.has_events(root):
            return {"one_more_leaf": "", "allow_short_way": ""}
        scope = {name: value for name, value in self.describe_root(root, "OLD").items() if name == "scope"}
        old = root.app_table.as_row("OLD")
        parts = {
            "is_under_way": f"@reprieve_under_way_{digest(root.name)}",
            "is_live": self.text(old.live),
            "parents": self._spelled_parents(root),
            "last_parents": f"@reprieve_parents_{digest(root.name)}",
            "is_usual": self.all_of(old.live, *map(self._needs_no_pin, self.parents(root))),
            "copy": self._into(self.trash(root), self.texts(old.to_trash(stamp))),
            "count": self._set_in_entry(self.add_roots(scope) | {"counts": self.counts_plus(root, "1")}),
            "is_root_table": self.same_text(f"@reprieve_root_{family}", self.dialect.literal(root.name)),
        }
        return {
            "one_more_leaf": self.fill(_ONE_MORE_LEAF, **parts),
            "allow_short_way": self.fill(_ALLOW_SHORT_WAY, **parts),
        }

    def _spelled_parents(self, store: TableStore) -> str:
        """Give text that two rows share only if they have the same parents. It is never NULL."""
        names = referring_columns(self.parents(store))
        if any(store.info.columns[name].kind not in (Kind.INTEGER, Kind.TEXT, Kind.UUID) for name in names):
            return "UUID()"
        return self.concat(["''", *(f"coalesce(hex({self.column('OLD', name)}), '-'), ' '" for name in names)])

    def _needs_no_pin(self, reference: Reference) -> str:
        parent = f"{self.app_table(reference.parent)} p WHERE {self.parent_of(reference, 'OLD', 'p')}"
        return any_of([f"EXISTS (SELECT 1 FROM {parent})", f"NOT ({self.refers(reference, 'OLD')})"])

    def _into(self, table: str, values: Mapping[str, str]) -> str:
        """With INSERT ... SELECT, the statement would keep the table's AUTO_INCREMENT lock until it ends."""
        return f"INTO {table} ({self.names(values)}) VALUES ({', '.join(values.values())})"

    def _or_else(self, attempt: Part, *instead: str) -> str:
        """Do something, or else other things if a migration has made it fail."""
        return self.fill(_OR_ELSE, attempt=attempt, instead=instead)

    def _set_in_entry(self, values: Mapping[str, str]) -> str:
        return f"UPDATE {self.ledger} SET {self.assignments(values)} WHERE {self.this_entry};"

    def _record_lacking(self, store: TableStore) -> str:
        return self._add_to_lacks(self.dialect.literal(json.dumps([store.name])))

    def _add_to_lacks(self, names: str) -> str:
        added = f"JSON_MERGE_PRESERVE(coalesce(lacks, '[]'), {names})"
        return self._set_in_entry({"outdated": "1", "lacks": f"IF(JSON_CONTAINS(lacks, {names}), lacks, {added})"})

    def _record_outdated(self) -> Iterator[str]:
        yield self._set_in_entry({"outdated": "1"})
        for store in self.reached:
            columns = self.checks.inexact_columns(store, was_cut="reprieve_cut")
            copied = None if store.deleted_at else f"{self._live(store)} > 0"
            yield when(self.all_of(copied, f"{columns} IS NOT NULL"), self._add_to_lacks(columns))

    def _copy_root(self) -> list[str]:
        """Copy the row that is being deleted. If it has lost a column, copy the others one by one."""
        trash, values, done = self.trash(self.root), self.to_trash(self.root, "OLD"), self._done(self.root)
        stamps = self.texts(self.root.trash.stamped(sa.literal_column(self.stamp, STAMP))) | {MOVE: self.stamp}
        one_by_one = (
            f"UPDATE IGNORE {trash} SET {self.assignments({name: value})} WHERE reprieve_id = LAST_INSERT_ID();"
            for name, value in values.items()
        )
        whole, bare = (f"INSERT IGNORE {self._into(trash, each)};" for each in (values, stamps))
        return [self._or_else(whole, bare, *one_by_one), f"SET {done} = LAST_INSERT_ID();"]

    def _follow(self, group: Sequence[TableStore]) -> Iterator[str]:
        """Work through the new trash rows of one table, or of a cycle."""
        root = self.root
        if root in group and not self._root_is_in_cycle:
            yield from self._each_row(root)
            return
        if root in group:
            yield f"SET {self._done(root)} = {self._done(root)} - 1;"
        if not self._is_leaf(group[0]):
            yield self.fill(_CYCLE, loops=map(self._loop, group)) if group[1:] else self._loop(group[0])

    def _add_counts(self, root_table: str) -> Iterator[str]:
        for store in self.reached:
            live = self._live(store)
            counts = {"counts": self.counts_plus(store, live)}
            if store is not self.root:
                yield when(f"{live} > 0", self._set_in_entry(counts))
                continue
            described, plain = (self.add_roots(each) | counts for each in (self.describe_root(store, "OLD"), {}))
            if store.deleted_at:
                yield self._or_else(f"SET reprieve_found = {self.live(store, 'OLD')};", "SET reprieve_found = 1;")
            yield self.fill(
                _COUNT_ROOT,
                was_live="reprieve_found" if store.deleted_at else "1 = 1",
                is_root_table=self.same_text(root_table, self.dialect.literal(store.name)),
                count_as_root=self._or_else(self._set_in_entry(described), self._set_in_entry(plain)),
                live=live,
                count=self._set_in_entry(counts),
            )

    def counts_plus(self, store: TableStore, count: str) -> str:
        path = self.dialect.literal(f"$.{json.dumps(store.name, ensure_ascii=False)}")
        return f"JSON_SET(counts, {path}, CAST(coalesce(JSON_EXTRACT(counts, {path}), 0) AS SIGNED) + {count})"

    def same_text(self, left: str, right: str) -> str:
        return f"{left} = CAST({right} AS BINARY)"

    def parent_stays(self, reference: Reference, row: str) -> str:
        """Lock the parent only if this transaction's snapshot does not have it."""
        return any_of([self.has_parent(reference, row), self.has_parent(reference, row, self.share)])

    def _cascades(self, store: TableStore) -> list[Reference]:
        return [reference for reference in self.children(store) if on_delete(reference) == "CASCADE"]

    def _is_leaf(self, store: TableStore) -> bool:
        """Tell whether nothing is left to do for a table's rows once the cascade to them has been copied."""
        has_work = self.children(store) or store.unlinkable or self.parents(store)[1:] or self.has_events(store)
        return store is not self.root and not has_work

    def _done(self, store: TableStore) -> str:
        """Name the variable that holds the id of the last trash row of `store` that has been worked on."""
        return f"reprieve_done_{self.reached.index(store)}"

    def _live(self, store: TableStore) -> str:
        """Name the variable that counts the live rows taken from `store`."""
        return f"reprieve_live_{self.reached.index(store)}"

    @property
    def _root_is_in_cycle(self) -> bool:
        return any(link.child is self.root for store in self.reached for link in self._cascades(store))

    def _acting(self, store: TableStore) -> list[Reference]:
        return [reference for reference in self.children(store) if on_delete(reference)]

    def _loop(self, store: TableStore) -> str:
        done = self._done(store)
        return self.fill(
            _EACH_NEW_TRASH_ROW,
            next_id=f"SELECT reprieve_id FROM {self.trash(store)} WHERE reprieve_id > {done} AND {MOVE} = {self.stamp} "
            "ORDER BY reprieve_id LIMIT 1",
            done=done,
            each_row=self._each_row(store),
        )

    def _each_row(self, store: TableStore) -> Iterator[str]:
        """Do all that follows from a row `o` that this statement has put in a table's trash."""
        source, row, live = f"{self.trash(store)} o", f"o.reprieve_id = {self._done(store)}", self._live(store)
        if store.deleted_at:
            yield f"SELECT {live} + (o.reprieve_stamp = {self.stamp}) INTO {live} FROM {source} WHERE {row};"
        else:
            yield f"SET {live} = {live} + 1;"
        if self.has_events(store):
            yield self._report(store, f"FROM {source} WHERE {row}")
        yield from (self._store_pin(reference, source, row) for reference in self.parents(store))
        yield from (sql for each in self.pin_updates(store, "o") for sql in self._carry_out(each, source, row))
        for link in self._acting(store):
            if acts := self._before_action(link, source, row):
                yield when(f"@@foreign_key_checks AND {self.checks.is_unchanged(link)}", *acts)
            if on_delete(link) in ("CASCADE", "SET NULL"):
                renamed = f"{self.checks.outdated} AND {self.checks.may_be_renamed(link)}"
                yield when(renamed, self._record_lacking(link.child))

    def _report(self, store: TableStore, row: str) -> str:
        """Write the event of a row that was live, from its copy in the trash."""
        values = self.event(store.trash.as_row("o"))
        values |= {name: f"(SELECT {values[name]} {row})" for name in ("row_key", "row_values")}
        was_live = f"SELECT o.reprieve_stamp = {self.stamp} INTO reprieve_found {row};"
        return f"{was_live}\n{when('reprieve_found', f'INSERT {self._into(self.events, values)};')}"

    def _store_pin(self, reference: Reference, source: str, row: str) -> str:
        pin, value = reference.pin, self.pins(reference.child, "o")[reference.pin]
        store = self._or_else(
            [
                f"SELECT CASE WHEN o.{pin} IS NULL THEN {value} END INTO reprieve_pinned FROM {source} WHERE {row};",
                when("reprieve_pinned IS NOT NULL", f"UPDATE {source} SET {pin} = reprieve_pinned WHERE {row};"),
            ]
        )
        if reference.child is not self.root or reference.parent in self.reached or self._root_is_in_cycle:
            return store
        # The row is `OLD`. It usually has its parent, and needs no pin.
        stays = self._needs_no_pin(reference)
        return self._or_else([f"SELECT {stays} INTO reprieve_found;", when("NOT reprieve_found", store)])

    def _carry_out(self, update: PinUpdate, source: str, row: str) -> list[str]:
        sources, condition = f"{source} STRAIGHT_JOIN {update.table} t", f"{row} AND {update.condition}"
        recording = self._record(update.unlinks, sources, condition, moved=True) if update.unlinks else []
        change = f"UPDATE {sources} SET {self.assignments(update.values, 't.')} WHERE {condition};"
        return _if_any(f"{sources} WHERE {condition}", *recording, change)

    def _record(self, reference: Reference, sources: str, condition: str, moved: bool) -> list[str]:
        records, replaced = self.unlinks(reference.child), self.replaced_records(reference, "t", moved)
        earlier = f"{sources} STRAIGHT_JOIN {records} r WHERE {condition} AND {replaced}"
        values = self.record(reference, "t", f"t.{MOVE}" if moved else "NULL")
        insert = self.insert(records, values, f"FROM {sources} WHERE {condition}{self.share};")
        return [*_if_any(earlier, f"DELETE r FROM {earlier};"), insert]

    def _before_action(self, reference: Reference, source: str, row: str) -> Sequence[str]:
        """Keep what the ON DELETE action of one foreign key is about to destroy, or else refuse."""
        child, share = reference.child, self.share
        sources, condition = (
            f"{source} STRAIGHT_JOIN {self.app_table(child)} t",
            f"{row} AND {self.child_of(reference, 't', 'o')}",
        )
        children = f"{sources} WHERE {condition}"
        if on_delete(reference) == "CASCADE":
            lock = () if self._is_leaf(child) else self._lock(child, children)
            return [*lock, self._copy_children(reference, source, row, children)]
        if is_overwritten(reference) and self.can_record(reference):
            return [
                self._or_else(self._record(reference, sources, condition, moved=False), self._record_lacking(child))
            ]
        if is_overwritten(reference):
            return _if_any(children, self.fail(self.unrecordable(reference)), lock=share)
        if any(each.child is child for store in self.reached for each in self._cascades(store)):
            return []
        # InnoDB would refuse too, but under DELETE IGNORE it would leave the rows both in their table and in the trash.
        message = f"Cannot delete a parent row: a foreign key constraint fails ({reference.link.name})"
        return _if_any(children, self.fail(message, _HAS_CHILD), lock=share)

    def _copy_children(self, reference: Reference, source: str, row: str, children: str) -> str:
        child, uncopied = reference.child, list(self._not_yet_copied(reference))

        def copy(values: Mapping[str, str], rows: str) -> list[str]:
            rest = f"FROM {self.all_of(rows, *uncopied)}{self.share};"
            insert = self.insert(self.trash(child), {**values, reference.pin: self.stamp}, rest)
            return [f"INSERT IGNORE{insert.removeprefix('INSERT')}", *self._count_leaves(child)]

        # A NATURAL JOIN gives each name the table's own column, or else NULL if the table has lost it.
        quoted = {name: self.dialect.quote(name) for name in child.info.columns}
        nulls = ", ".join(f"NULL AS {name}" for name in quoted.values())
        unqualified = SimpleNamespace(c={name: sa.literal_column(each) for name, each in quoted.items()})
        values = self.texts(replace(child.app_table, source=unqualified).to_trash(sa.literal_column(self.stamp, STAMP)))
        matches = (
            self.equal(
                self.column("t", c.name), c, f"(SELECT o.{self.names([p.name])} FROM {source} WHERE {row})", p, p
            )
            for c, p in reference.pairs
        )
        rows = f"{self.app_table(child)} t NATURAL LEFT JOIN (SELECT {nulls} LIMIT 0) n WHERE {self.all_of(*matches)}"
        what_is_left = self._or_else(copy(values, rows), self._record_lacking(child))
        return self._or_else(copy(self.to_trash(child, "t"), children), what_is_left)

    def _count_leaves(self, store: TableStore) -> Iterator[str]:
        """Count the live rows that have just been copied, if no loop is going to."""
        live = self._live(store)
        if self._is_leaf(store) and store.deleted_at:
            rows = f"{self.trash(store)} WHERE reprieve_id >= LAST_INSERT_ID() AND reprieve_stamp = {self.stamp}"
            yield when("ROW_COUNT() > 0", f"SELECT {live} + count(*) INTO {live} FROM {rows};")
        elif self._is_leaf(store):
            yield f"SET {live} = {live} + ROW_COUNT();"

    def _not_yet_copied(self, reference: Reference) -> Iterator[str]:
        """Leave out the row being deleted, and those that another of their parents has brought already."""
        child = reference.child
        if child is self.root:
            names = child.key or self._cascades(child)[0].link.parent_columns
            yield any_of(self.differs(self.column("t", name), self.column("OLD", name)) for name in names)
        for other in self.parents(child):
            if other is not reference and on_delete(other) == "CASCADE" and other.parent in self.reached:
                pending = other.parent is reference.parent and (other.number or 0) > (reference.number or 0)
                worked_on = f"p.reprieve_id {'<' if pending else '<='} {self._done(other.parent)}"
                found = f"{self.parent_of(other, 't', 'p')} AND p.{MOVE} = {self.stamp} AND {worked_on}"
                copied = f"{found} AND {self.checks.is_unchanged(other)}"
                yield f"(SELECT 1 FROM {self.trash(other.parent)} p WHERE {copied} LIMIT 1) IS NULL"

    def _lock(self, child: TableStore, children: str) -> Iterator[str]:
        assert isinstance(self.dialect, MySQLFamily)
        if any(on_delete(each) in ("CASCADE", "SET NULL") for each in self.children(child)):
            refuse = self.fail(
                "This cascade cannot be caught below REPEATABLE READ. Use that level, or reprieve delete"
            )
            yield self.fill(
                _LOCK_CHILDREN,
                isolation=self.dialect.isolation_variable,
                children=children,
                refuse_if_any=_if_any(children, refuse, lock=self.share),
            )


def _if_any(rows: str, *statements: str, lock: str = "") -> list[str]:
    """Only the application's tables are read with a `lock`. If a migration makes that fail, there are no rows."""
    look = f"SELECT (SELECT 1 FROM {rows} LIMIT 1{lock}) INTO reprieve_found;"
    return [*["SET reprieve_found = 0;"] * bool(lock), look, when("reprieve_found", *statements)]
