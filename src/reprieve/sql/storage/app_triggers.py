"""Decide whether the application's triggers run for the statements of a delete or a restore.

One that writes nothing but its own row needs no decision. Whether any other should run is for the table's `triggers`
setting to say: an insert trigger may take from stock a second time, and a delete trigger may keep an audit log or
destroy a file. Without the setting, the verb is refused unless such triggers were off or wrote nothing.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence

import sqlalchemy as sa

from reprieve.config import Triggers
from reprieve.core.wording import listed
from reprieve.errors import Refused, RestoreRefused
from reprieve.graph import components
from reprieve.sql.running.context import VerbContext
from reprieve.sql.schema.places import Place, TableStore


def may_write(context: VerbContext, store: TableStore, event: str) -> list[str]:
    """Name a table's triggers on `event` that could write more than their own row."""
    if not store.info.user_triggers(event):
        return []
    return context.cached(
        ("may write", store, event), lambda: context.dialect.writing_triggers(context, store.info, event)
    )


def switched_off(context: VerbContext, stores: Sequence[TableStore], event: str) -> list[TableStore]:
    """Return the tables whose triggers on `event` will not run. Insert triggers do not, if that blocks no writer."""

    def is_unwanted(store: TableStore) -> bool:
        setting = _setting(context, store) if may_write(context, store, event) else None
        if setting is None and event == "INSERT":
            return not context.dialect.switching_triggers_blocks_writers(context, [s.info for s in stores], event)
        return setting is Triggers.SKIP

    triggered = (store for store in stores if store.info.user_triggers(event))
    return [
        store for store in triggered if is_unwanted(store) and context.dialect.can_switch_triggers(context, store.info)
    ]


def write(
    context: VerbContext,
    stores: Sequence[TableStore],
    event: str,
    run: Callable[[], Sequence[int]],
    refusal: type[Refused] = Refused,
) -> Sequence[int]:
    """Have `run` write these tables' rows and return how many, or raise `refusal` if triggers did more unasked."""
    if not any(store.info.user_triggers(event) for store in stores):
        return run()
    off = switched_off(context, stores, event)
    watched = [store for store in stores if store not in off and _needs_setting(context, store, event)]
    infos = [store.info for store in watched]
    with context.dialect.triggers_off(context, [store.info for store in off], event, alone=len(stores) == 1):
        if not watched:
            return run()
        if (before := context.dialect.rows_written(context, infos)) is not None:
            counts = run()
            if (context.dialect.rows_written(context, infos) or 0) <= before + sum(counts):
                return counts
    raise refusal(
        f"Nothing was changed, since {_named(context, watched, event)} would change other rows too, and reprieve "
        f"cannot tell whether that is wanted. {_remedy(context, watched)}"
    )


def update(context: VerbContext, place: Place, statement: sa.Update, refusal: type[Refused] = Refused) -> int:
    """Do as `write` for one UPDATE. A trash table has no triggers."""
    stores = [] if place.moved else [place.store]
    return write(context, stores, "UPDATE", lambda: [context.count(statement)], refusal)[0]


def require_movable(context: VerbContext, moving: Sequence[TableStore], has_rows: Callable[[TableStore], bool]) -> None:
    """Refuse to take rows out of tables whose delete triggers could do what a restore would not undo."""
    undecided = [store for store in moving if _needs_setting(context, store, "DELETE")]
    off = switched_off(context, undecided, "DELETE")
    if refused := [store for store in undecided if store not in off and has_rows(store)]:
        above = components(
            refused, lambda store: [r.parent for r in context.schema.parents(store) if r.parent in moving]
        )
        marks = " ".join(f"--mark {store.name}" for group in reversed(above) for store in group if not store.deleted_at)
        marking = f" Or keep deleted rows in their tables, which fires no delete trigger: `reprieve install {marks}`."
        raise Refused(
            f"Moving these rows to the trash would fire {_named(context, refused, 'DELETE')}, and a restore may not "
            f"undo what that does. {_remedy(context, refused)}{marking if marks else ''}"
        )


def require_returnable(context: VerbContext, moved: Iterable[TableStore]) -> None:
    """Refuse to guess whether insert triggers should make up for delete triggers, which ran for a caught DELETE."""
    if refused := [
        store for store in moved if may_write(context, store, "DELETE") and _setting(context, store) is None
    ]:
        raise RestoreRefused(
            f"These rows may have fired {_named(context, refused, 'DELETE')} when they were deleted, and a restore "
            f"does not undo what that did. To have the rows back all the same, say whether insert triggers should "
            f"run for them. {_remedy(context, refused)}"
        )


def _setting(context: VerbContext, store: TableStore) -> Triggers | None:
    return context.schema.triggers(store.name)


def _needs_setting(context: VerbContext, store: TableStore, event: str) -> bool:
    return bool(may_write(context, store, event)) and _setting(context, store) is not Triggers.RUN


def _named(context: VerbContext, stores: Sequence[TableStore], event: str) -> str:
    names = [f"{name} on {store.name}" for store in stores for name in may_write(context, store, event)]
    return f"the {event.lower()} trigger{'s' * (len(names) > 1)} {listed(names)}"


def _remedy(context: VerbContext, stores: Sequence[TableStore]) -> str:
    sections = listed(f'[tables."{each.name}"]' if "." in each.name else f"[tables.{each.name}]" for each in stores)
    run = f'To let them run, set triggers = "run" in reprieve.toml, under {sections} or at the top for every table'
    if all(context.dialect.can_switch_triggers(context, store.info) for store in stores):
        return f'{run}. Or set "skip" to switch them off for deletes and restores.'
    return (
        f"{run}. This user cannot switch them off, so if one should not run, first have it do nothing when "
        f"{context.dialect.is_writing_sql}."
    )
