"""Checks for a server that hides the tables which a user has no grant on, and has no row security to protect the trash.

Such a server is MySQL or MariaDB. The catalog has the tables and links that the installing user could see, so comparing
it with this user's view shows what is hidden.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import sqlalchemy as sa

from reprieve.config import TrashAccess
from reprieve.errors import PermissionDenied, Refused, SchemaChanged
from reprieve.graph import Rule, Way
from reprieve.sql.dialects.base import Context
from reprieve.sql.dialects.reflected import Account
from reprieve.sql.dialects.values import name_of
from reprieve.sql.schema.catalog import LinkRecord
from reprieve.sql.schema.internal_tables import internal_tables
from reprieve.sql.schema.places import TableStore
from reprieve.sql.schema.reading import Schema

_MOST_NAMED = 5


class HiddenTable(PermissionDenied, SchemaChanged):
    """This user cannot see a table. It is also a `SchemaChanged`, so the runner reads the schema again and retries."""


@dataclass
class Access:
    context: Context
    schema: Schema

    def tables_not_fully_readable(self) -> list[str]:
        """Return the installed tables that this user may not read in full. It must not be shown their deletions."""
        context, infos, records = self.context, self.schema.reflected.tables, self.schema.catalog.tables

        def partly_seen() -> list[str]:
            return [n for n, each in records.items() if n not in infos or {*each.columns} - {*infos[n].columns}]

        doubtful = context.cached(("partly seen",), partly_seen)
        return [name for name in doubtful if context.dialect.can_read(context, name) is False]

    def check_write(self, statement: Any) -> None:
        """Refuse a DELETE from a table with a hidden child, and an INSERT into one with a hidden parent that marks."""
        table: Any = statement.table if isinstance(statement, sa.Delete | sa.Insert) else None
        if table is None or not (store := self.schema.stores.get(name_of(table))):
            return
        if isinstance(statement, sa.Delete):
            self.require_children_visible(store, removing=True)
            return
        for parent in self.context.dialect.hidden_parents(self.context, store.info):
            # Its foreign key would take a marked row for a live one.
            if (record := self.schema.catalog.tables.get(parent)) and record.way is Way.MARK:
                raise _needs_grant(f"{store.name} refers to {parent}", parent)

    def require_children_visible(self, store: TableStore, *, removing: bool) -> None:
        """Refuse to take rows that a hidden table is on record as referring to.

        If the rows are leaving their table (`removing`), a restricting foreign key needs no check: the server makes it.
        """
        context, catalog = self.context, self.schema.catalog

        def hidden_links() -> list[LinkRecord]:
            links = (link for link in catalog.numbered.values() if link.parent == store.name)
            unseen = (link for link in links if link.rule is not Rule.IGNORE and link.child not in self.schema.stores)
            return [link for link in unseen if context.dialect.can_read(context, link.child) is not None]

        for link in context.cached(("hidden links", store), hidden_links):
            declared = {record.link().identity for record in (*catalog.from_models, *catalog.from_config)}
            if not (removing and link.rule is Rule.RESTRICT and link.link().identity not in declared):
                raise _needs_grant(f"{link.child} refers to {store.name}", link.child)

    def require_private_trash_to_move(self, stores: Sequence[TableStore]) -> None:
        """Check the tables of other databases. `install` leaves those out, as it matters only once their rows move."""
        self.require_private_trash([store for store in stores if store.info.schema])

    def require_private_trash(self, stores: Sequence[TableStore]) -> None:
        """Refuse if an account could read deleted values of these tables that it cannot read live."""
        if not stores or self.schema.catalog.trash_access is TrashAccess.GRANTS:
            return
        accounts = self.context.dialect.accounts(self.context, [store.info for store in stores])
        found = [f"{name} {leak}" for name, account in accounts.items() for leak in self._leaks(stores, account)]
        if found:
            more = f"; and {len(found) - _MOST_NAMED} more" if len(found) > _MOST_NAMED else ""
            raise Refused(
                f"Deleted values would be open to accounts that cannot read them live: {'; '.join(found[:_MOST_NAMED])}"
                f"{more}. Revoke SELECT on the first, or grant it on the second. If a role gives the account that, set "
                'trash_access = "grants" in the configuration.'
            )

    def _leaks(self, stores: Sequence[TableStore], account: Account) -> Iterator[str]:
        """Describe what an account can read in reprieve's tables and not in the application's."""
        dialect, internal = self.schema.dialect, self.schema.reflected.internal
        closed = [store for store in stores if account.readable(store.info) != set(store.info.columns)]
        for store in closed:
            hidden = set(store.info.columns) - account.readable(store.info)
            for kind, columns in (("trash", hidden), ("unlinks", hidden & {*store.unlink_columns})):
                if any(account.may("SELECT", store.internal_table(kind), column) for column in columns):
                    yield f"reads {store.internal_table(kind).table} but not all of {store.name}"
        events = internal.get("events") or dialect.internal_table("events")
        for store in closed if any(account.may("SELECT", events, name) for name in ("row_key", "row_values")) else ():
            reported = self.schema.settings(store.name).events
            if reported and {*reported, *store.key} - account.readable(store.info):
                yield f"reads {events.table} but not all of {store.name}"
        # Whoever deletes has to read the ledger, which holds no more of a row than its key and label.
        if closed and not account.may("INSERT", dialect.internal_table("deletions")):
            for info in (
                internal.get(each) or dialect.internal_table(each)
                for each in internal_tables(dialect)
                if each != "catalog"
            ):
                if account.may("SELECT", info) or account.readable(info):
                    yield f"reads {info.table} but not all of {closed[0].name}"


def _needs_grant(fact: str, table: str) -> HiddenTable:
    return HiddenTable(
        f"{fact}, and this user cannot see {table}. Grant it SELECT, INSERT, UPDATE and DELETE on that table. "
        "If it was dropped, run `reprieve install`."
    )
