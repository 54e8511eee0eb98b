"""Checks of the data. A fix deletes or unlinks the way `delete` does, so that a restore undoes it."""

from __future__ import annotations

import shlex
from collections.abc import Callable, Iterator
from functools import partial

import inflection
import sqlalchemy as sa

from reprieve.core.names import first_few
from reprieve.core.requests import Attribution, DeleteRequest, Selection
from reprieve.core.wording import counted
from reprieve.graph import Link, Rule
from reprieve.results import Finding, State
from reprieve.sql.cascade.app_marks import is_recorded
from reprieve.sql.dialects.reflected import Kind
from reprieve.sql.dialects.values import STAMP, Condition, Expression, among, equal, inline, sql_text
from reprieve.sql.doctor.survey import Diagnosis, Fix, Survey
from reprieve.sql.install.installer import render
from reprieve.sql.running.context import VerbContext
from reprieve.sql.schema.keeping import staying_tables
from reprieve.sql.schema.places import Place, TableStore
from reprieve.sql.schema.references import Reference
from reprieve.sql.storage import ledger, unlink
from reprieve.sql.storage.key_sets import KeySet, columns_of
from reprieve.sql.storage.row_filters import RowFilter
from reprieve.sql.storage.unconverted import remedy_for, waiting_changes
from reprieve.sql.verbs.delete import delete
from reprieve.sql.verbs.restore.unstamped import remedy_for_unstamped

MOSTLY_DELETED = 0.5
FEWEST_WORTH_MOVING = 1_000
_FLAGS = ("is_deleted", "deleted", "is_removed", "deleted_flag", "del_flag")


def orphans(survey: Survey) -> Iterator[Diagnosis]:
    """Find live rows under a parent that is marked or in the trash.

    A parent that never existed is not a fault, and neither is one that the application marked in an adopted table.
    """
    graph, schema = survey.schema.graph, survey.schema
    for store in (schema.stores[name] for group in graph.groups(schema.stores) for name in group):
        for reference in schema.parents(store):
            link = reference.link
            where = None if reference.names_deleter or reference.keeps else _under_deleted(survey, reference)
            if where is None or not (count := _count(survey, store, where)):
                continue
            problem = f"{counted(count, 'live row')} under deleted rows of {link.parent}, through {link.name}."
            remedy, fix = _orphans_remedy(survey, reference, where)
            yield Diagnosis(Finding("orphans", store.name, problem, remedy), f"{link.name} {link.parent}", fix)


def _orphans_remedy(survey: Survey, reference: Reference, where: str) -> tuple[str, Fix | None]:
    link, ready = reference.link, survey.has_trash(reference.child)
    if link.rule is Rule.CASCADE:
        fix = _deleting(reference.child, where, f"orphans through {link.name}") if ready else None
        return "`reprieve doctor --fix` deletes them, as one deletion that can be restored.", fix
    if link.rule is Rule.UNLINK and reference.parent.deleted_at:
        remedy = "`reprieve doctor --fix` unlinks them. Restoring a parent gives the references back."
        return remedy, _writing(partial(_unlink, link=link)) if ready else None
    command = f"reprieve delete {shlex.quote(link.child)} --where {shlex.quote(where)}"
    return (
        f"Restore the parents, re-point the rows, or give the link a rule in reprieve.toml. To delete them: {command}",
        None,
    )


def _under_deleted(survey: Survey, reference: Reference) -> str | None:
    """Return the condition as SQL, which a person can give to `--where`."""
    store, parent, dialect = reference.child, reference.parent, survey.context.dialect
    row = store.app_table.as_row(dialect.quote(store.info.table))
    places = [parent.app_table] if survey.deleted_at(parent) and (survey.installed or not parent.adopted) else []
    places += [parent.trash] if survey.has_trash(parent) and not reference.validated else []
    if not places:
        return None
    jobs = _stamps_of_jobs(survey)  # A job has yet to come to the children of the rows that it has marked.
    deleted = sa.union_all(
        *(
            sa.select(*reference.targets(place)).where(
                _deleted(survey.context, place), *(place.stamp != at for at in jobs)
            )
            for place in places
        )
    )
    conditions: list[Condition] = [reference.applies(row), among(reference.values(row), deleted)]
    if places[-1].moved or not reference.link.foreign_key:  # Another row may have the same key by now.
        app_table = parent.app_table.alias()
        live = ~_deleted(survey.context, app_table) if parent.app_table in places else sa.true()
        conditions.append(~sa.exists().where(equal(reference.values(row), reference.targets(app_table)), live))
    return " ".join(render(survey.context, sa.and_(*conditions)).splitlines())


def _stamps_of_jobs(survey: Survey) -> list[Expression]:
    if not survey.installed or "deletions" not in survey.context.schema.reflected.internal:
        return []
    entries = ledger.table(survey.context).c
    select = sa.select(entries.stamp).where(entries.state.in_([each.value for each in State if each.unfinished]))
    return [sa.literal(stamp, STAMP) for stamp in survey.context.execute(select).scalars()]


def _deleted(context: VerbContext, place: Place) -> Condition:
    """Select a place's deleted rows, but for those that an application has marked and keeps in its own table."""
    if place.moved or not place.store.adopted:
        return place.deleted
    return sa.and_(place.deleted, is_recorded(context, place.store.name, place.stamp))


def _unlink(context: VerbContext, link: Link) -> None:
    reference = context.schema.references[link]
    app_table = reference.parent.app_table
    context.dialect.serialize(context)
    deleted = columns_of(reference.targets(app_table)).where(_deleted(context, app_table))
    parents = KeySet(context).fill(context.lock(deleted))
    context.verify([reference.parent, reference.child])
    if parents.size:
        with context.dialect.writing(context):
            unlink.unlink(context, reference, [parents.keys()])


def unconverted(survey: Survey) -> Iterator[Diagnosis]:
    """Find rows in the trash whose restore is refused because of a migration."""
    for store in filter(survey.has_trash, survey.context.schema.installed):
        for change in waiting_changes(survey.context, store, sa.true()):
            problem = f"Rows that were deleted before a migration cannot be restored: {change.column} {change.cause}."
            finding = Finding("not converted", store.name, problem, remedy_for(store.info, [change]))
            yield Diagnosis(finding, change.column)


def unstamped(survey: Survey) -> Iterator[Diagnosis]:
    """Find deletions whose restore is refused because a migration took the stamps from their marked rows."""
    for name, record in survey.context.schema.catalog.tables.items():
        if ids := [each for each in record.unstamped if ledger.get(survey.context, each).state is State.RESTORABLE]:
            problem = f"A migration took the stamps from marked rows, so deletion {first_few(ids)} cannot be restored."
            yield Diagnosis(Finding("lost stamps", name, problem, remedy_for_unstamped(name)))


def flags(survey: Survey) -> Iterator[Diagnosis]:
    """Compare a boolean left from an older scheme with `deleted_at`, which is all that reprieve reads or writes."""
    for store in filter(survey.deleted_at, survey.schema.installed):
        for name, column in store.info.columns.items():
            if (
                inflection.underscore(name) not in _FLAGS
                or column.generated
                or column.kind not in (Kind.BOOLEAN, Kind.INTEGER)
            ):
                continue
            quoted = survey.context.dialect.quote(name)
            flagged = f"{quoted} IS TRUE" if column.kind is Kind.BOOLEAN else f"coalesce({quoted}, 0) <> 0"
            if not store.adopted and (count := _count(survey, store, flagged)):
                problem = f"{name} is set in {counted(count, 'row')} with no deleted_at, which reprieve takes for live."
                remedy = "`reprieve doctor --fix` deletes them, as one deletion that can be restored."
                fix = _deleting(store, flagged, f"{name} was set") if survey.has_trash(store) else None
                yield Diagnosis(Finding("flag disagrees", store.name, problem, remedy), f"{name} set", fix)
            remedy = (
                f"Filter on deleted_at. Then drop {name}, or make it a column generated from deleted_at IS NOT NULL."
            )
            if count := _count_deleted(survey, store, f"NOT ({flagged})"):
                problem = f"{name} is not set in {counted(count, 'deleted row')}, so code that goes by it shows them."
                yield Diagnosis(Finding("flag disagrees", store.name, problem, remedy), f"{name} unset")
            else:
                problem = f"{name} repeats deleted_at, and reprieve does not write it."
                yield Diagnosis(Finding("redundant flag", store.name, problem, remedy, fault=False), name)


def mostly_deleted(survey: Survey) -> Iterator[Diagnosis]:
    for store in filter(survey.deleted_at, survey.schema.installed):
        deleted = 0 if store in staying_tables(survey.schema) else _count_deleted(survey, store)  # It cannot move.
        if deleted < FEWEST_WORTH_MOVING or (live := _count_live_up_to(survey, store, deleted)) is None:
            continue
        total = deleted + live
        problem = f"{deleted / total:.0%} of its {total:,} rows are deleted, and queries have to skip them."
        remedy = f"Take them out with `reprieve install --move {store.name}`. They stay restorable."
        yield Diagnosis(Finding("mostly deleted", store.name, problem, remedy, fault=False))
        assert store.record
        links = [link.name for link in survey.schema.graph.parents(store.name) if link.needs_live_parent]
        if links and not store.record.index_live_links:
            problem = f"Finding live rows by {', '.join(dict.fromkeys(links))} reads the deleted ones too."
            remedy = "If the table is to go on marking, `reprieve doctor --fix` indexes its live rows by each link."
            finding = Finding("no live index", store.name, problem, remedy, fault=False)
            yield Diagnosis(finding, fix=survey.reinstall("index_live_links", store))


def _count_live_up_to(survey: Survey, store: TableStore, deleted: int) -> int | None:
    """Count the live rows, unless there are so many that the deleted ones do not matter."""
    most = int(deleted / MOSTLY_DELETED) - deleted
    some = sa.select(inline(1)).where(store.app_table.live).limit(most + 1).subquery()
    live: int = survey.context.execute(sa.select(sa.func.count()).select_from(some)).scalar_one()
    return live if live <= most else None


def _count_deleted(survey: Survey, store: TableStore, where: str = "1 = 1") -> int:
    if store.adopted and not survey.installed:
        return 0
    return RowFilter.fixed(store.app_table, _deleted(survey.context, store.app_table), sql_text(where)).count(
        survey.context
    )


def _count(survey: Survey, store: TableStore, where: str) -> int:
    """Count live rows."""
    state = survey.installer.live(store) if survey.deleted_at(store) else "1 = 1"
    table = survey.context.dialect.qualified(store.info)
    query = f"SELECT count(*) FROM {table} WHERE ({state}) AND ({where})"
    return int(survey.installer.rows(query)[0][0])


def _deleting(store: TableStore, where: str, reason: str) -> Fix:
    request = DeleteRequest(Selection(store.name, where=where), Attribution("reprieve doctor", reason))
    return _writing(partial(delete, request=request))


def _writing(verb: Callable[[VerbContext], object]) -> Fix:
    return lambda runner: runner.run(verb, write=True)
