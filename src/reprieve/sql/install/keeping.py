"""Refuse, before anything is installed, a `keep` link or a `personal` column that an erase would stop at."""

from __future__ import annotations

from collections.abc import Mapping

import sqlalchemy as sa

from reprieve.core.wording import listed
from reprieve.errors import ConfigError
from reprieve.sql.dialects.failures import explain
from reprieve.sql.dialects.statements import Select
from reprieve.sql.dialects.values import ERASED, STAMP, Expression, inline, sql_text
from reprieve.sql.install.target import InstallTarget
from reprieve.sql.running.context import VerbContext
from reprieve.sql.schema.blanks import blanks, cannot_blank, mentions
from reprieve.sql.schema.keeping import blanks_children, require_about_links, require_keepable, staying_tables
from reprieve.sql.schema.places import TableStore


def check_keeping(target: InstallTarget) -> None:
    """Also record the tables that can have blanked parents, so that purge finds those after a rule has changed."""
    schema, staying = target.schema, staying_tables(target.schema)
    for store in staying:
        assert store.record
        store.record.blanked_parents = True
    if target.request.catching_up:
        return
    for reference in (each for each in schema.references.values() if each.keeps):
        require_keepable(reference)
    for store in schema.installed:
        require_about_links(schema, store)
        as_child = any(blanks_children(schema, each) for each in schema.parents(store))
        if as_child or store in staying:
            values = {name: blank.value for name, blank in blanks(schema, store).items()}
            marks = store.app_table.stamped(sa.literal(ERASED, STAMP))
            for written in [values] * as_child + [values | marks] * (store in staying):
                _require_accepted(target.context, store, written)


def _require_accepted(context: VerbContext, store: TableStore, values: Mapping[str, Expression]) -> None:
    """Have the database judge the new values by their types and by each CHECK, without writing."""
    dialect, columns = context.dialect, store.info.columns
    typed = {name: dialect.as_stored(value, columns[name]) for name, value in values.items()}
    for name, value in typed.items():
        _finds_any(context, store, name, sa.select(value))
    for check in dialect.checks(context.connection, store.info):
        named = [name for name in columns if mentions(check, name)]
        if not (changed := [name for name in named if name in typed]):
            continue
        others, trials = [name for name in named if name not in typed], []
        if all(columns[name].nullable for name in others):
            trials.append({name: dialect.as_stored(sa.null(), columns[name]) for name in others})
        if others:
            trials.append({name: store.app_table[name] for name in others})
        for trial in trials:
            row = sa.select(*((typed | trial)[name].label(sa.quoted_name(name, True)) for name in named))
            refused = sa.select(inline(1)).select_from(row.subquery(sa.quoted_name(store.info.table, True)))
            if _finds_any(context, store, listed(changed), refused.where(sql_text(f"NOT ({check})"))):
                raise _breaks(store, changed, check)


def _finds_any(context: VerbContext, store: TableStore, columns: str, select: Select) -> bool:
    try:
        return context.execute(select.limit(inline(1))).first() is not None
    except sa.exc.DataError as error:
        cause = f"the database refuses the new value: {explain(error).rstrip('.')}"
        raise cannot_blank(store, columns, cause, "Give it a replacement that fits") from error


def _breaks(store: TableStore, changed: list[str], check: str) -> ConfigError:
    if personal := [name for name in changed if name in store.table.personal]:
        remedy = f"Give a replacement that passes, as in personal = {{ {personal[0]} = ... }}, or change the constraint"
        return cannot_blank(store, listed(personal), f"that would break CHECK {check}", remedy)
    return ConfigError(
        f"A row of {store.name} that stays for the sake of kept rows gets a {changed[0]} of {ERASED:%Y-%m-%d}, which "
        f"would break CHECK {check}. Change that constraint, or let the keep link's columns be NULL."
    )
