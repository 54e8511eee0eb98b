"""Keep a worker from carrying out a job under other rules than its caller had.

A process takes its rules from its own configuration and models, and otherwise from what `install` recorded. So a job
notes where its caller differed from the record. Each such rule stays in force until an install changes that one.
"""

from __future__ import annotations

import json
from collections.abc import Iterable
from dataclasses import replace
from typing import NamedTuple

import msgspec

from reprieve.config import Config
from reprieve.errors import Refused, SchemaChanged
from reprieve.graph import Rule, reachable
from reprieve.results import Deletion
from reprieve.sql.jobs.records import JobRecord
from reprieve.sql.running.context import VerbContext
from reprieve.sql.schema.catalog import LinkRecord
from reprieve.sql.schema.reading import RUN_INSTALL, Schema
from reprieve.sql.storage import ledger

_IGNORED = Rule.IGNORE.value
_UNNUMBERED = "new link"


class _Stated(NamedTuple):
    """One rule or setting, as `value`. It bears on a job that reaches any of its `tables`."""

    subject: str
    tables: set[str]
    value: str


def callers_rules(context: VerbContext, entries: Iterable[Deletion]) -> dict[str, list[str]]:
    """Return this process's value and the recorded one, for each rule in which they differ. A job's request has it."""
    differing = {}
    for entry in entries:
        own, recorded = _rules(context, entry.cascade)
        if own != recorded:
            reached = _reached(context.schema, entry)
            for name, rule in own.items():
                usual = recorded[name].value if name in recorded else _IGNORED
                if rule.value != usual and rule.tables & reached:
                    if name.startswith(_UNNUMBERED):
                        raise SchemaChanged(f"A job needs {rule.subject} to be installed. {RUN_INSTALL}")
                    differing[name] = [rule.value, usual]
    return differing


def require_callers_rules(context: VerbContext, job: JobRecord) -> None:
    noted = job.request.get("rules", {})
    if not (noted or _has_own_rules(context.schema)):
        return
    entry = ledger.get(context, job.deletion)
    own, recorded = _rules(context, entry.cascade)
    for name, rule in own.items():
        usual = recorded[name].value if name in recorded else _IGNORED
        callers, then = noted.get(name, (usual, usual))
        expected = callers if then == usual else usual
        if rule.value != expected and rule.tables & _reached(context.schema, entry):
            context.verify([])  # An install may just have changed the record.
            raise Refused(
                f"For {rule.subject} this job has {expected}, and this worker has {rule.value}. Run the worker with "
                "the configuration and models of the program that asked for the job, or install with those that apply."
            )


def _has_own_rules(schema: Schema) -> bool:
    config = schema.config
    return bool(config.tables) or any(each is not None for each in (config.links, config.triggers, schema.model_links))


def _rules(context: VerbContext, cascade: bool) -> tuple[dict[str, _Stated], dict[str, _Stated]]:
    """Return the rules of this process, and those of one that has no configuration and no models."""
    schema = context.schema

    def read() -> tuple[dict[str, _Stated], dict[str, _Stated]]:
        if not _has_own_rules(schema):
            return (own := _rules_of(schema, cascade)), own
        return _rules_of(schema, cascade), _rules_of(replace(schema, config=Config(), model_links=None), cascade)

    return context.cached(("rules for jobs", cascade), read)


def _rules_of(schema: Schema, cascade: bool) -> dict[str, _Stated]:
    """Name them by link numbers and trash names, which a renaming does not change."""
    rules = {}
    for reference in schema.references.values():
        link = LinkRecord.of(reference.link).link()
        name = f"{_UNNUMBERED} {link.identity}" if reference.number is None else f"link {reference.number}"
        value = link.effect(cascade).value + " with protect" * link.protect + " with owns" * link.owns
        rules[name] = _Stated(f"the link {link.name}", {link.child, link.parent}, value)
    for table, record in schema.catalog.tables.items():
        settings = schema.settings(table)
        tables = {table, *(link.parent for link in schema.graph.parents(table))} if table in schema.stores else set()
        for setting, stated in (
            ("personal", settings.personal),
            ("about", settings.about),
            ("events", sorted(settings.events)),
            ("account", settings.account),
            ("triggers", schema.triggers(table)),
        ):
            value = json.dumps(msgspec.to_builtins(stated), sort_keys=True) if stated or stated == () else "none"
            rules[f"{setting} {record.storage}"] = _Stated(f"{setting} under [tables.{table}]", tables, value)
    return rules


def _reached(schema: Schema, entry: Deletion) -> set[str]:
    def below(name: str) -> list[str]:
        return [link.child for link in schema.graph.children(name) if link.effect(entry.cascade) is Rule.CASCADE]

    tables = set(reachable({entry.table, *entry.counts} & schema.stores.keys(), below))
    return {*tables, *schema.graph.owned_by(tables)}
