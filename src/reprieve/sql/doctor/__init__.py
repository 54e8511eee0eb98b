"""Look for broken guarantees and risks, and apply the remedies that can be undone."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from reprieve.core.requests import PurgeRequest
from reprieve.core.wording import summary
from reprieve.errors import PermissionDenied, Refused
from reprieve.results import Finding
from reprieve.sql.doctor import rows, structure
from reprieve.sql.doctor.survey import Diagnosis, Survey
from reprieve.sql.running.context import VerbContext
from reprieve.sql.running.runner import Runner
from reprieve.sql.verbs.purge import purge

_CHECKS = (
    structure.failing_triggers,
    structure.installation,
    structure.missing_tables,
    structure.uniqueness,
    structure.unindexed_links,
    structure.unprotected,
    structure.unexpected_moves,
    structure.undeclared_links,
    structure.personal_data,
    rows.unconverted,
    rows.unstamped,
    rows.flags,
    rows.orphans,
    rows.mostly_deleted,
)
"""In the order of their fixes: a delete needs an up-to-date trash, and can make later findings go away."""


def doctor(runner: Runner, fix: bool) -> list[Finding]:
    found = _examine(runner)
    if not fix or not any(each.fix for each in found):
        return [each.finding for each in found]
    tried: dict[object, Diagnosis] = {}
    failures: dict[object, str] = {}
    # One fix can make another possible or needed, as when an install lets orphans be deleted.
    while due := [each for each in found if each.fix and each.identity not in tried]:
        for each in due:
            assert each.fix
            tried[each.identity] = each
            try:
                each.fix(runner)
            except Refused as refusal:
                failures[each.identity] = str(refusal)
        found = _examine(runner)
    left = {each.identity for each in found}
    return [
        *(replace(each.finding, fixed=True) for identity, each in tried.items() if identity not in left),
        *(
            replace(each.finding, remedy=failures[each.identity], fixable=False)
            if each.identity in failures
            else each.finding
            for each in found
        ),
    ]


def _examine(runner: Runner) -> list[Diagnosis]:
    def look(context: VerbContext) -> list[Diagnosis]:
        survey = Survey(context)
        return [diagnosis for check in _CHECKS for diagnosis in check(survey)]

    runner.forget_schema()
    return [*runner.run(look, installed=False), *_overdue(runner)]


def _overdue(runner: Runner) -> Iterator[Diagnosis]:
    try:
        due = purge(runner, PurgeRequest(dry_run=True))
    except (Refused, PermissionDenied):  # Another check says what has to be installed first.
        return
    if due.counts or due.backlog:
        counts = {table: due.counts.get(table, 0) + due.backlog.get(table, 0) for table in due.counts | due.backlog}
        problem = f"The retention period is over for {summary(counts)}."
        remedy = "Run `reprieve purge` on a schedule, or set a longer retention in reprieve.toml."
        yield Diagnosis(Finding("overdue purge", None, problem, remedy, fault=False))
