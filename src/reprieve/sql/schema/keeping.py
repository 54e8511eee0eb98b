"""What `keep` links mean for a schema: whose rows can stay as blanked parents, and whose are blanked by an erase.

A blanked parent is a row that purge or erase would have destroyed, had a kept row not still referred to it by columns
that cannot be cleared. It is marked with the stamp `ERASED`, which no deletion has. So are the ancestors that it needs.
"""

from __future__ import annotations

from reprieve.errors import ConfigError
from reprieve.graph import Rule, reachable
from reprieve.sql.schema.places import TableStore
from reprieve.sql.schema.reading import Schema
from reprieve.sql.schema.references import Reference


def can_stay(store: TableStore) -> bool:
    """Tell whether a table could hold blanked parents."""
    return bool(store.deleted_at and store.key)


def staying_tables(schema: Schema) -> list[TableStore]:
    """Return the tables that may have blanked parents, by the links in force or by those of an earlier install."""

    def above(store: TableStore) -> list[TableStore]:
        return [each.parent for each in schema.parents(store) if not each.can_clear and can_stay(each.parent)]

    if "staying tables" not in schema.cache:
        starts = [each.parent for each in schema.references.values() if each.keeps and not each.can_clear]
        starts += [store for store in schema.installed if store.record and store.record.blanked_parents]
        found = reachable(filter(can_stay, starts), above)
        schema.cache["staying tables"] = [store for store in schema.installed if store in found]
    stores: list[TableStore] = schema.cache["staying tables"]
    return stores


def is_account(schema: Schema, store: TableStore) -> bool:
    """Tell whether `by` can name a table's rows: its settings say so, or a `deleted_by` column refers to it."""
    return bool(store.key) and (store.table.account or any(each.names_deleter for each in schema.children(store)))


def blanks_children(schema: Schema, reference: Reference) -> bool:
    """Tell whether erasing a parent blanks the children that stay, whose `personal` columns then describe that parent.

    Those of an account, or of another row of the parent's own table, describe someone else. So do those of an unlinked
    row that has kept rows of its own, as a customer who loses a sales agent has.
    """
    child = reference.child
    stays = reference.link.rule in (Rule.KEEP, Rule.UNLINK) or reference.keeps_unlink_records
    if not (stays and child.table.personal) or reference.names_deleter:
        return False
    is_kept_for = not reference.keeps and any(each.keeps for each in schema.children(child))
    return not (child is reference.parent or is_account(schema, child) or is_kept_for)


def require_keepable(reference: Reference) -> None:
    """Refuse a `keep` link whose foreign key would break when its parent is deleted."""
    parent, name = reference.parent, reference.link.name
    if not (reference.link.foreign_key and parent.record) or can_stay(parent):
        return
    cause, remedy = "has no primary key", "Give it one"
    if parent.key:
        cause = "moves its deleted rows to the trash"
        remedy = f"Have it mark them with `reprieve install --mark {parent.name}`"
    raise ConfigError(
        f"The link {name} cannot keep its rows: its foreign key needs a deleted parent to stay in {parent.name}, which "
        f"{cause}. {remedy}, or give the link another rule."
    )
