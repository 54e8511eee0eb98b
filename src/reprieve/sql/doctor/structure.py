"""Checks of the schema."""

from __future__ import annotations

import re
from collections.abc import Iterator

import inflection

from reprieve.core.wording import counted
from reprieve.results import Finding
from reprieve.sql.doctor.survey import Diagnosis, Survey
from reprieve.sql.install.choosing import is_wanted
from reprieve.sql.install.db_objects import name_is_taken, view_of, wants_view
from reprieve.sql.install.indexes import has_full_index
from reprieve.sql.install.statements import has_rows
from reprieve.sql.install.uniques import CONFIGURED, Uniques, spelled
from reprieve.sql.schema.linking import DELETED_AT
from reprieve.sql.schema.places import TableStore
from reprieve.sql.schema.uncovered import uncovered_in_schema
from reprieve.sql.storage.app_triggers import may_write

_MOST_NAMED = 5
_LOOKALIKE_COLUMNS = (DELETED_AT, "deletedat", "deleted_on", "discarded_at", "removed_at")


def failing_triggers(survey: Survey) -> Iterator[Diagnosis]:
    for account, tables in survey.installer.failing_triggers().items():
        problem = (
            f"Writes to {_some(tables, ', ')} fail: their triggers run as {account}, which is gone or has no rights."
        )
        remedy = "Run `reprieve install` as an account that will stay."
        yield Diagnosis(Finding("missing account", None, problem, remedy), account, survey.reinstall())


def installation(survey: Survey) -> Iterator[Diagnosis]:
    if survey.refusal:
        yield Diagnosis(Finding("behind the schema", None, "`reprieve install` would refuse to run.", survey.refusal))
    elif not survey.installed:
        remedy = "Run `reprieve install`, which shows its plan first. Then `reprieve doctor --fix` can do its part."
        yield Diagnosis(Finding("not installed", None, "reprieve is not installed in this database.", remedy))
    elif survey.steps:
        named = _some([step.description.partition(". ")[0] for step in survey.steps], "; ")
        problem = f"An install would make {counted(len(survey.steps), 'change')}: {named}."
        yield Diagnosis(Finding("behind the schema", None, problem, "Run `reprieve install`."), fix=survey.reinstall())


def missing_tables(survey: Survey) -> Iterator[Diagnosis]:
    for name in sorted(survey.schema.catalog.tables.keys() - survey.schema.stores.keys()):
        remedy = f"Run `reprieve install --rename {name}=NEW`, or give that up with --drop-column {name}."
        if not survey.target or name in survey.target.missing_tables.with_rows:
            problem = f"{name} is gone, but deletions still hold rows of it, and cannot be restored."
            yield Diagnosis(Finding("missing table", name, problem, remedy))
        else:
            problem = f"{name} is gone, so a restore cannot give its rows back the references that they lost."
            yield Diagnosis(Finding("missing table", name, problem, remedy, fault=False))


def uniqueness(survey: Survey) -> Iterator[Diagnosis]:
    for store in survey.schema.installed:
        if not survey.target or store.adopted or not (deleted_at := survey.deleted_at(store)):
            continue
        uniques = Uniques(survey.target, store)
        for index in uniques.to_make_live_only:
            problem = f"Deleted rows go on holding their values of {spelled(store.info, index)}."
            remedy = "Run `reprieve install` to limit it to live rows, or list it under global_unique in reprieve.toml."
            yield Diagnosis(
                Finding("unique among deleted rows", store.name, problem, remedy), index.name, survey.reinstall()
            )
        for index, reason in uniques.kept:
            if reason != CONFIGURED and has_rows(survey.context, store.info, f"NOT ({survey.installer.live(store)})"):
                problem = f"Deleted rows hold values of {spelled(store.info, index)}, which stays global: {reason}."
                remedy = f"Free them with `reprieve install --move {store.name}`, or accept that under global_unique."
                yield Diagnosis(
                    Finding("unique among deleted rows", store.name, problem, remedy, fault=False), index.name
                )
        for index in uniques.unique:
            if deleted_at.name in index.columns and index.nulls_distinct:
                problem = f"{spelled(store.info, index)} lets live duplicates in, since no NULL equals another."
                remedy = f"Take {deleted_at.name} out of it. `reprieve install` then limits it to live rows."
                yield Diagnosis(Finding("not unique", store.name, problem, remedy, fault=False), index.name)


def unindexed_links(survey: Survey) -> Iterator[Diagnosis]:
    for store in survey.schema.stores.values():
        for link in {link.columns: link for link in survey.schema.graph.parents(store.name)}.values():
            choices = [link.columns, *([(link.type_column, *link.columns)] if link.type_column else [])]
            if not any(has_full_index(survey.installer, store.info.indexes, columns) for columns in choices):
                problem = (
                    f"No index covers {link.name}, so each delete or purge of {link.parent} reads all of {store.name}."
                )
                remedy = f"Index {', '.join(link.columns)} for all rows, or let `reprieve doctor --fix` do it."
                finding = Finding("unindexed link", store.name, problem, remedy, fault=False)
                yield Diagnosis(finding, link.name, survey.reinstall("index_links", store))


def unprotected(survey: Survey) -> Iterator[Diagnosis]:
    """A table that is left out is a fault only where the user counts on every DELETE being caught."""
    catching, inventory = survey.schema.catalog.catch_deletes, survey.installer.inventory()
    uncaught = ", and a raw DELETE is not caught" if catching else ""
    owned = [store for store in survey.schema.stores.values() if is_wanted(survey.schema, store.info)]
    if left_out := [store.name for store in owned if survey.target and not store.record]:
        problem = f"There is no trash for {_some(left_out, ', ')}{uncaught}."
        yield Diagnosis(Finding("left out", None, problem, "Run `reprieve install` to take in every table.", catching))
    for store in survey.schema.installed:
        if store.info.unsupported:
            cause, _, remedy = store.info.unsupported.partition(". ")
            problem = f"reprieve cannot delete its rows{uncaught}: {cause}."
            yield Diagnosis(Finding("unsupported table", store.name, problem, f"{remedy}.", catching))
        if wants_view(survey.schema, store) and name_is_taken(inventory, view := view_of(store)):
            problem = f"It has no view of its live rows, because the name {view.table} is taken."
            remedy = "If you want that view, rename the other object and run `reprieve install`."
            yield Diagnosis(Finding("no view", store.name, problem, remedy, fault=False))


def unexpected_moves(survey: Survey) -> Iterator[Diagnosis]:
    """Find tables that move, where their owner may expect something else."""
    for store in (store for store in survey.schema.installed if not store.deleted_at):
        triggers = may_write(survey.context, store, "DELETE")
        if triggers and survey.schema.triggers(store.name) is None:
            problem = f"Deletes are refused: they would fire {_some(triggers, ', ')}, which a restore may not undo."
            remedy = f"Set `triggers` for the table in reprieve.toml, or run `reprieve install --mark {store.name}`."
            yield Diagnosis(Finding("delete trigger", store.name, problem, remedy, fault=False))
        for name in store.info.columns:
            if name.lower() != DELETED_AT and inflection.underscore(name).lower() in _LOOKALIKE_COLUMNS:
                problem = f"{name} looks like a mark, but reprieve reads only {DELETED_AT}: all rows count as live."
                remedy = f"To adopt those marks, rename it to {DELETED_AT}, and have your ORM map the old name to that."
                yield Diagnosis(Finding("unread marker", store.name, problem, remedy, fault=False), name)


def undeclared_links(survey: Survey) -> Iterator[Diagnosis]:
    """Find columns that are named like references and have no link. Writing `ignore` for one silences this."""
    stores = list(survey.schema.stores.values())
    nouns = {(store.info.schema, _noun(store.info.table)): store for store in stores if len(store.key) == 1}
    linked = {(link.child, name) for link in survey.schema.links for name in link.columns}
    for store in stores:
        spellings = {inflection.underscore(name): name for name in store.info.columns}
        for plain, name in spellings.items():
            if (store.name, name) in linked or not (found := re.fullmatch(r"(.+?)_(id|uuid|fk)", plain)):
                continue
            words = found[1].split("_")
            guesses = (nouns.get((store.info.schema, _noun("_".join(words[n:])))) for n in range(len(words)))
            parent = store if found[1] == "parent" and len(store.key) == 1 else next(filter(None, guesses), None)
            if kind := spellings.get(f"{found[1]}_type"):
                yield _undeclared(
                    store, name, f"a polymorphic reference, with {kind}", f'type_column = "{kind}", parents = {{ ... }}'
                )
            elif parent and (parent, parent.key) != (store, (name,)) and _same_kind(store, name, parent):
                yield _undeclared(store, name, f"a reference to {parent.name}", f'parent = "{parent.name}"')


def personal_data(survey: Survey) -> Iterator[Diagnosis]:
    for each in uncovered_in_schema(survey.schema):
        problem = f"An erase would leave {_some(list(each.columns), ', ')}, which may be personal. {each.why}"
        remedy = (
            "If that data is the erased person's, add the setting below to reprieve.toml, and run `reprieve install`."
        )
        yield Diagnosis(
            Finding("personal data", each.table, problem, remedy, fault=False, config=each.config), each.config
        )


def _undeclared(store: TableStore, column: str, likeness: str, setting: str) -> Diagnosis:
    problem = f"{store.name}.{column} looks like {likeness}, but has no link, so a delete would leave it dangling."
    entry = f'"{store.name}.{column}" = {{ {setting}, rule = "cascade" }}'
    remedy = f"Under [links] in reprieve.toml, add {entry}, or the same with another rule, such as ignore."
    return Diagnosis(Finding("undeclared link", store.name, problem, remedy, fault=False), column)


def _noun(name: str) -> str:
    return inflection.singularize(inflection.underscore(name))


def _same_kind(store: TableStore, column: str, parent: TableStore) -> bool:
    return store.info.columns[column].kind is parent.info.columns[parent.key[0]].kind


def _some(items: list[str], separator: str) -> str:
    more = len(items) - _MOST_NAMED
    return separator.join(items[:_MOST_NAMED]) + (f"{separator}and {more:,} more" if more > 0 else "")
