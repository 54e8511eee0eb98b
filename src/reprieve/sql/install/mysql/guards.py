"""Guards on MariaDB and MySQL.

A transaction's snapshot can be older than a delete, and only a read that locks sees past it. So a guard locks what the
foreign key has locked already, or else an entry of the `guard_index`. The ledger and the trash are read from the
snapshot wherever that can answer, because a locking read that finds nothing there would hold up other deletes.
"""

from __future__ import annotations

from collections.abc import Iterator

from reprieve.sql.install.installer import DbObject
from reprieve.sql.install.mysql.indexes import OwnIndex, guard_index
from reprieve.sql.install.mysql.trigger_sql import MySQLTriggerSql
from reprieve.sql.install.triggers.guards import Guards
from reprieve.sql.install.triggers.key_tracking import unique_index
from reprieve.sql.install.triggers.trigger_sql import when
from reprieve.sql.schema.places import TableStore
from reprieve.sql.schema.references import Reference
from reprieve.sql.storage.ledger import OPEN

_NO_PARENT = 1452
_GUARD = """
AFTER {event} ON {table} FOR EACH ROW BEGIN
    -- A migration that one link's check does not fit leaves the others in force.
    DECLARE CONTINUE HANDLER FOR {cannot_run}, {does_not_fit} BEGIN END;
    {checks}
END"""
# Each step of a trigger, and each term of a test, costs about as much as writing a row. So the usual row meets few.
_CHECK = """
IF {applies} AND {may_be_deleted} THEN BEGIN
    DECLARE reprieve_deleted, reprieve_known int;
    DECLARE reprieve_mark datetime(6);
    IF {not_loading} THEN
        {decide}
    END IF;
    IF reprieve_deleted THEN
        {refuse}
    END IF;
END; END IF;"""
_MANAGED = "SELECT {is_marked} INTO reprieve_deleted;"
_ADOPTED = """
SELECT {current_mark} INTO reprieve_mark;
IF reprieve_mark IS NOT NULL THEN
    -- A snapshot that has the mark also has its entry, if reprieve made it.
    SELECT {snapshot_mark} <=> reprieve_mark, {has_entry} INTO reprieve_known, reprieve_deleted;
    IF NOT reprieve_known THEN
        SELECT count(*) INTO reprieve_deleted FROM {ledger} WHERE stamp = reprieve_mark AND state IN ({states}){share};
    END IF;
END IF;"""
_MOVED = """
SELECT ({in_trash}) INTO reprieve_deleted;
IF reprieve_deleted IS NULL THEN
    SELECT ({in_trash}{share}) INTO reprieve_deleted;
END IF;"""


class MySQLGuards(Guards, MySQLTriggerSql):
    def indexes(self) -> list[OwnIndex]:
        found = (self._index(reference) for store in self.tables() for reference in self.guarded(store))
        return list({(index.store, index.name): index for index in found if index}.values())

    def on_table(self, store: TableStore) -> Iterator[DbObject]:
        for event in ("INSERT", "UPDATE"):
            checks = (self._check(reference, event) for reference in self.guarded(store))
            yield self.trigger("guard", store, _GUARD, event=event, checks=checks)

    def _index(self, reference: Reference) -> OwnIndex | None:
        """A verb that is catching up builds no index, so its guards lock the row until the next install."""
        index = guard_index(reference)
        return index if index and (index.exists or not self.installer.catching_up) else None

    def _check(self, reference: Reference, event: str) -> str:
        is_live = self._of_parent(reference, f"({self.live(reference.parent, 'p')})", self.share)
        check = self.fill(
            _CHECK,
            applies=self.all_of(
                None if reference.link.foreign_key else self.refers(reference, "NEW"),
                reference.child.app_table.as_row("NEW").live,
                self.not_writing,
            ),
            may_be_deleted=self._may_be_deleted(reference, is_live),
            decide=self._decide(reference, is_live),
            refuse=self.fail(f"A foreign key constraint fails: {self.refusal(reference)}", _NO_PARENT),
        )
        # The server prepares a test's subqueries for each row, even if it does not run them. Few updates need any.
        return when(self.all_of(self.not_writing, self.newly_refers(reference)), check) if event == "UPDATE" else check

    def _may_be_deleted(self, reference: Reference, is_live: str) -> str:
        """Lock the parent, and tell whether it is marked or, where no foreign key has found it, missing."""
        parent, index = reference.parent, self._index(reference)
        rows = self._parents(reference, index)
        if index and index.has_stamps:
            return f"NOT EXISTS (SELECT 1 FROM {rows} AND {self.live(parent, 'p')} LIMIT 1{self.share})"
        if reference.link.foreign_key and not index:
            return f"EXISTS (SELECT 1 FROM {rows} AND {self.marked(parent, 'p')}{self.share})"
        return f"{is_live} = 0" if reference.link.foreign_key else f"NOT ({is_live} <=> 1)"

    def _decide(self, reference: Reference, is_live: str) -> Iterator[str]:
        """Tell whether a parent that is marked, or not in its table, is one that takes no children."""
        parent = reference.parent
        if parent.adopted:
            mark = self.text(parent.app_table.as_row("p").stamp)
            yield self.fill(
                _ADOPTED,
                current_mark=self._of_parent(reference, mark, self.share),
                snapshot_mark=self._of_parent(reference, mark),
                has_entry=self.has_open_entry("reprieve_mark"),
                states=", ".join(f"'{state.value}'" for state in OPEN),
            )
        elif parent.deleted_at:
            yield self.fill(_MANAGED, is_marked=f"{is_live} = 0")
        if parent.record and not reference.link.foreign_key:
            in_trash = f"SELECT 1 FROM {self.trash(parent)} p WHERE {self.parent_of(reference, 'NEW', 'p')} LIMIT 1"
            yield when(f"{is_live} IS NULL", self.fill(_MOVED, in_trash=in_trash))

    def _of_parent(self, reference: Reference, value: str, lock: str = "") -> str:
        """Read a value of the parent `p`, or the highest if there can be several. It is NULL if there is none."""
        index = self._index(reference)
        rows = self._parents(reference, None if index and index.has_stamps else index)
        if unique_index(reference.parent, reference.link.parent_columns):
            return f"(SELECT {value} FROM {rows} LIMIT 1{lock})"
        return f"(SELECT max({value}) FROM {rows}{lock})"

    def _parents(self, reference: Reference, index: OwnIndex | None) -> str:
        hint = f" FORCE INDEX ({self.dialect.quote(index.name)})" if index else ""
        return f"{self.app_table(reference.parent)} p{hint} WHERE {self.parent_of(reference, 'NEW', 'p')}"
