"""What `keep` links mean for a schema: whose rows can stay as blanked parents, and whose are blanked by an erase.

A blanked parent is a row that purge or erase would have destroyed, had a kept row not still referred to it by columns
that cannot be cleared. It is marked with the stamp `ERASED`, which no deletion has. So are the ancestors that it needs.
"""

from __future__ import annotations

import json

from reprieve.core.personal_names import holds_people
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

    Those of the parent's own table describe someone else. So do those of an account, unless its `about` says otherwise.
    """
    child = reference.child
    stays = reference.link.rule in (Rule.KEEP, Rule.UNLINK) or reference.keeps_unlink_records
    if not (stays and child.table.personal) or reference.names_deleter or child is reference.parent:
        return False
    if (about := schema.settings(child.name).about) is not None:
        require_about_links(schema, child)
        return not set(about).isdisjoint(_own_columns(schema, reference))
    return not is_account(schema, child)


def others_described(schema: Schema, reference: Reference) -> list[str]:
    """Name whom else the children that a link would blank could describe, while no `about` says."""
    child, link = reference.child, reference.link
    if not blanks_children(schema, reference) or schema.settings(child.name).about is not None:
        return []

    def is_rival(other: Reference) -> bool:
        if other.link.columns == link.columns or other.names_deleter or other.link.owns or other.parent is child:
            return False
        parent = other.parent
        to_people = parent is reference.parent or parent.table.personal or is_account(schema, parent)
        to_people = to_people or holds_people(parent.info.table)
        return bool(other.keeps and to_people if reference.keeps else other.keeps or to_people)

    others = [f"whoever {each.link.name} refers to" for each in schema.parents(child) if is_rival(each)]
    has_kept_rows = any(each.keeps for each in schema.children(child))
    if holds_people(child.info.table) or (has_kept_rows and not reference.keeps):
        others.append("people of their own")
    return others


def require_about_parent(schema: Schema, reference: Reference) -> None:
    """Refuse to blank children whose `personal` columns could as well describe someone other than this parent."""
    child, link = reference.child, reference.link
    if others := others_described(schema, reference):
        raise ConfigError(
            f"Rows of {child.name} would stay, and their personal columns may describe whoever {link.name} refers to, "
            f"or {others[0]}. So nothing was changed. Under [tables.{child.name}] in reprieve.toml, list the "
            f"references that they describe: about = {json.dumps(_own_columns(schema, reference), ensure_ascii=False)} "
            "has this erase blank them, and a list without that, or about = [], leaves them as they are."
        )


def require_about_links(schema: Schema, store: TableStore) -> None:
    """Refuse an `about` that names a column which refers to nothing, since no erase would then blank the rows."""
    referring = {name for each in schema.parents(store) for name in each.link.columns}
    for name in schema.settings(store.name).about or ():
        if name not in referring:
            raise ConfigError(
                f"about under [tables.{store.name}] is not valid: {name} refers to no other row. Name the column of a "
                "foreign key, or add a link for it."
            )


def _own_columns(schema: Schema, reference: Reference) -> list[str]:
    """Return a link's columns, less any that it shares with the table's other links, such as the tenant's."""
    columns = reference.link.columns
    others = (each.link.columns for each in schema.parents(reference.child) if each.link.columns != columns)
    shared = {name for each in others for name in each}
    return [name for name in columns if name not in shared] or list(columns)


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
