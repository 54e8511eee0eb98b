"""The page that asks before a restore, or says what is in its way and offers a remedy."""

from collections import Counter
from collections.abc import Iterable
from typing import Annotated, Any
from urllib.parse import unquote

from fastapi import Query
from starlette.responses import Response

from reprieve import errors
from reprieve.results import Deletion, Restoration, State
from reprieve.web.access import Action
from reprieve.web.background.service import is_large
from reprieve.web.dependencies import Service
from reprieve.web.failures import redacted
from reprieve.web.forms import MOST_LISTED, Field, Texts, Ticked, confirmed, form_router, once, row_to_show, written
from reprieve.web.notices import Notice
from reprieve.web.rendering import CurrentView, View
from reprieve.web.service import ConsoleService
from reprieve.web.targets import DeletedRows, ToRestore

router = form_router()


@router.api_route("/trash/{number}/restore", methods=["GET", "POST"])
@once
def restore(
    view: CurrentView,
    service: Service,
    number: int,
    together: bool = True,
    with_parents: bool = False,
    partial: bool = False,
    expect: Field = "",
    background: Ticked = False,
) -> Response:
    """Undo a deletion and, unless told otherwise, the others of its transaction."""
    return _restore(view, service, ToRestore([number], together, with_parents, partial, background), expect)


@router.api_route("/restore-deletions", methods=["GET", "POST"])
@once
def restore_several(
    view: CurrentView,
    service: Service,
    selected: Annotated[list[int], Query(default_factory=list)],
    together: bool = False,
    with_parents: bool = False,
    partial: bool = False,
    expect: Field = "",
    background: Ticked = False,
) -> Response:
    return _restore(view, service, ToRestore(selected, together, with_parents, partial, background), expect)


@router.api_route("/restore", methods=["GET", "POST"])
@once
def restore_rows(
    view: CurrentView,
    service: Service,
    table: str,
    key: Texts,
    selected: Texts,
    pick: int | None = None,
    with_parents: bool = False,
    partial: bool = False,
    expect: Field = "",
) -> Response:
    rows = DeletedRows(table, [*key, *map(unquote, selected)], pick)
    return _restore(view, service, ToRestore(rows, False, with_parents, partial), expect)


def _restore(view: View, service: ConsoleService, target: ToRestore, expect: str) -> Response:
    """Restore on a POST. Otherwise, or if that is refused, show what would happen or what is in the way."""
    writing, result, refusal, changed = view.request.method == "POST", None, None, False
    if not writing and (question := _ask_without_dry_run(view, service, target)):
        return question
    try:
        try:
            result, hook_failed = written(
                lambda: service.restore(target, not writing, confirmed(expect) if expect else None)
            )
        except errors.PlanChanged:
            result, changed = service.restore(target, True, None), True
    except errors.RestoreRefused as error:
        refusal = redacted(error, service)
    if result and result.state.unfinished and not result.dry_run:
        return view.done(Notice("started"), job=result.deletions[0])
    if result and not result.dry_run:
        rows, waiting = sum(result.counts.values()), sum(result.waiting.values())
        left = sum(sum(each.counts.values()) for each in result.left)
        return view.done(Notice("restored", rows=rows, waiting=waiting, left=left, hook_failed=hook_failed))
    return view.render(
        "restore",
        409 if writing else 200,
        target=target,
        result=result,
        refusal=refusal,
        changed=changed,
        listed=lambda numbers: _listed(service, numbers),
        **_subject(view, service, target, result),
    )


def _ask_without_dry_run(view: View, service: ConsoleService, target: ToRestore) -> Response | None:
    """Ask from the ledger's counts, if the deletions are large or still growing. A dry run is as slow as a restore."""
    if isinstance(target.what, DeletedRows) or target.with_parents or target.partial:
        return None
    service.require(Action.RESTORE)
    asked = [service.deletion(number) for number in dict.fromkeys(target.what)]
    action = {each for number in target.what for each in service.action(number)} if target.together else set()
    deletions = [*asked, *service.visible_deletions(sorted(action.difference(target.what)))]
    states, counts = (
        {each.state for each in deletions},
        sum((Counter(each.counts) for each in deletions), Counter[str]()),
    )
    large = states == {State.RESTORABLE} and is_large(counts) and "dry_run" not in view.request.query_params
    if not (large or State.DELETING in states):
        return None
    return view.render("restore_large", deletions=deletions, counts=counts, cancels=not large, most=MOST_LISTED)


def _subject(view: View, service: ConsoleService, target: ToRestore, result: Restoration | None) -> dict[str, Any]:
    """Describe what was asked for. `along` are the deletions that the result adds to that."""
    if isinstance(rows := target.what, DeletedRows):
        table = service.graph.table(rows.table).name
        grid = row_to_show(service, table, rows.keys[0], rows.pick) if len(rows.keys) == 1 else None
        name = view.language.rows_of(len(rows.keys), table)
        if grid:
            name = view.language.name(grid.page[0].ref) if grid.page else f"{table} {rows.keys[0]}"
        along = [each for each in result.deletions if each != rows.pick] if result and target.with_parents else []
        return {"name": name, "grid": grid, "asked": [], "action": [], "along": along, "pick": rows.pick}
    asked = list(dict.fromkeys(rows))
    action = {each for number in asked for each in service.action(number)}.difference(asked)
    return {
        "name": view.language.name(service.deletion(asked[0])) if len(asked) == 1 else None,
        "grid": None,
        "asked": asked,
        "action": sorted(action),
        "along": [each for each in result.deletions if each not in asked] if result else [],
        "pick": asked[0] if len(asked) == 1 and not (action and target.together) else None,
    }


def _listed(service: ConsoleService, numbers: Iterable[int]) -> list[Deletion]:
    return service.visible_deletions(list(numbers)[:MOST_LISTED])
