"""Columns whose type a migration has changed, while the trash holds values of the old one."""

from __future__ import annotations

import re

from reprieve.errors import SchemaChanged
from reprieve.sql.install.ddl import has_rows
from reprieve.sql.install.failures import Converting
from reprieve.sql.install.target import Target
from reprieve.sql.storage import Store
from reprieve.sql.structure import Column, Kind, Shape


def before_retyping(target: Target, store: Store, trash: Shape | None) -> tuple[list[str], list[str]]:
    """Return a phrase for each conversion, and the statements that clear the values which were given up."""
    dialect, given_up = target.work.dialect, {typed.casefold() for typed in target.request.drop_columns}
    phrases, statements = [], []
    for name, new in store.shape.columns.items():
        if not trash or not (old := trash.columns.get(name)) or old.can_copy(new):
            continue
        table, quoted = dialect.qualified(trash), dialect.quote(name)
        phrase = f"converting {name} in {table} from {old.type} to {new.type}"
        phrases.append(phrase)
        if f"{store.name}.{name}".casefold() in given_up:
            statements.append(f"UPDATE {table} SET {quoted} = NULL")
        elif target.enforcer.rounds and (lossy := _rounded(quoted, old, new)):
            renamed = name not in target.current.structure.own[trash.name].columns
            if not renamed and has_rows(target.work, trash, lossy):
                raise SchemaChanged(f"Deleted rows of {store.name} would be rounded by {phrase}. {Converting.remedy}")
    return phrases, statements


def _rounded(value: str, old: Column, new: Column) -> str | None:
    """Select the values that the database would shorten without complaint."""
    if (old.kind, new.kind) == (Kind.TIMESTAMP, Kind.DATE):
        return f"{value} <> CAST({value} AS date)"
    scale = re.match(r"(?:numeric|decimal)\(\d+,(\d+)\)", new.type)
    if old.kind is Kind.NUMBER and old.type != "money" and (scale or new.kind is Kind.INTEGER):
        exact = f"CAST({value} AS decimal(65, 15))"
        return f"{exact} <> round({exact}, {scale[1] if scale else 0})"
    return None
