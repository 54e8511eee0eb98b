"""Add the copies of rows to their erase. Refuse one that would leave a copy behind, or a tree broken."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from django.apps import apps
from django.db import connections, router
from django.db.models import CharField, Q, TextField

from reprieve.django.bookkeeping.copies import Copies, copies_of
from reprieve.django.bookkeeping.mender import inherits
from reprieve.django.bookkeeping.menders import menders_of
from reprieve.django.bookkeeping.model_rows import ModelRows
from reprieve.django.internals.orm import to_values
from reprieve.django.meta import table_of
from reprieve.django.tables import project_tables
from reprieve.errors import AmbiguousKey, Unsupported

if TYPE_CHECKING:
    from reprieve.sql.integration import Erasing


class MustBeDeletedFirst(Unsupported):
    """An erase has a live row whose removal changes other rows, which only its `delete()` may do."""


def prepare_erase(rows: ModelRows[Erasing]) -> None:
    if any(mender.is_tree for mender in menders_of(rows.model)) and rows.rows.has_live(rows.table):
        raise MustBeDeletedFirst(
            f"This erase would take live nodes out of the tree of {rows.model._meta.label}, which changes other nodes. "
            "Call delete() on them first, and then erase."
        )
    for copies in copies_of(rows.model):
        _Search(rows, copies).run()


def add_own_copies(rows: ModelRows[Erasing]) -> None:
    """Add the copies of rows that stay, and not those of their children or of references to them."""
    for copies in copies_of(rows.model):
        if copies.has_values_of(rows.model):
            _Search(rows, copies).run()


class _Search:
    """Looks in one table of copies for those of one table's rows."""

    def __init__(self, rows: ModelRows[Erasing], copies: Copies) -> None:
        self.rows, self.copies = rows, copies
        self.target = copies.target or rows.model._meta.pk
        self.is_here = router.allow_migrate_model(rows.alias, copies.model)
        self.alias = rows.alias if self.is_here else router.db_for_write(copies.model)
        self.where = {copies.content_type: self._content_types()} if copies.content_type else {}
        if inherits(copies.model, "reversion.Version"):  # It keeps the versions of every database's rows in one.
            self.where[copies.model._meta.get_field("db")] = [rows.alias]

    def run(self) -> None:
        rows, copies = self.rows, self.copies
        if not all(self.where.values()):
            return
        if self.is_here:
            columns = {field.column: values for field, values in self.where.items()}
            rows.rows.add(table_of(copies.model), columns, copies.key.column, self._keys)
        elif not copies.can_be_left and any(map(self._has_copies, self._keys())):
            raise Unsupported(
                f"{copies.model._meta.label} has copies of these rows of {rows.model._meta.label}, in a database "
                "that this erase cannot reach. Delete those copies first."
            )

    def _keys(self) -> Iterator[list[Any]]:
        """Yield the rows' keys as the copies have them, leaving out any that another row has had too."""
        rows, column = self.rows, self.target.column
        for chunk in rows.rows.read(rows.table, [column]):
            shared = self._as_in_copies(rows.rows.shared(rows.table, column, [row[column] for row in chunk]))
            if shared and not self.copies.can_be_left and self._has_copies(shared):
                raise AmbiguousKey(
                    f"More than one row has been {rows.name(shared[0])}, and {self.copies.model._meta.label} does not "
                    'say which of them its entries are about. Erase them all with pick="all". Or delete this row\'s '
                    "entries yourself, and purge its deletion."
                )
            if keys := [key for key in self._as_in_copies(chunk) if key not in shared]:
                yield keys

    def _as_in_copies(self, chunk: list[dict[str, Any]]) -> list[Any]:
        key, connection = self.copies.key, connections[self.alias]
        values = [value for (value,) in to_values(self.rows.model, [self.target], chunk, self.rows.alias)]
        as_text = isinstance(key, CharField | TextField)
        return [
            str(each) if as_text else key.get_db_prep_value(each, connection) for each in values if each is not None
        ]

    def _has_copies(self, keys: list[Any]) -> bool:
        lookups = {f"{field.name}__in": values for field, values in {**self.where, self.copies.key: keys}.items()}
        return bool(self.copies.model._base_manager.using(self.alias).filter(**lookups).exists())

    def _content_types(self) -> list[Any]:
        classes = (self.rows.model, *project_tables().proxies.get(self.rows.model, ()))
        named = Q.create([Q(app_label=each._meta.app_label, model=each._meta.model_name) for each in classes], Q.OR)
        types = apps.get_model("contenttypes.ContentType").objects.using(self.alias)
        return list(types.filter(named).values_list("pk", flat=True))
