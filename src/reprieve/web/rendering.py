"""Turn a template into a response, in the reader's language."""

from __future__ import annotations

import json
import math
import re
import secrets
from collections.abc import Iterable, Mapping
from datetime import UTC, datetime, timedelta
from functools import cache
from typing import Annotated, Any
from urllib.parse import quote, urlencode

import jinja2
from fastapi import Depends, Request
from starlette.responses import HTMLResponse, RedirectResponse, Response

from reprieve.core.keys import exact_key
from reprieve.core.masking import MASK
from reprieve.core.serialize import plain
from reprieve.graph import Link
from reprieve.results import Row, RowRef, format_key
from reprieve.web import notices
from reprieve.web.background.service import is_large
from reprieve.web.dependencies import Service
from reprieve.web.language import Language, negotiate
from reprieve.web.security import CSRF_COOKIE, LONGEST_QUERY, root_of, set_cookie
from reprieve.web.service import ConsoleService
from reprieve.web.targets import RowToErase
from reprieve.web.tree import plan_tree

LONGEST_CELL = 300
MOST_PAGES_BACK = 20
IN_DIALOG = "x-reprieve-dialog"
"""The header with which the page's script asks for a dialog's contents alone."""


class View:
    """One request for a page. `service` is None on an error page, which has to render without the database."""

    def __init__(self, request: Request, service: ConsoleService | None) -> None:
        self.request = request
        self.service = service
        self.root = root_of(request)
        self.language = negotiate(request.headers.get("accept-language", ""))
        self.in_dialog = IN_DIALOG in request.headers
        self.csrf = request.cookies.get(CSRF_COOKIE) or secrets.token_urlsafe(24)
        self.path = quote(request.scope["path"].removeprefix(request.scope.get("root_path", "")))
        query = request.scope["query_string"].decode("latin-1")
        self.here = f"{self.path}?{query}" if query else self.path
        self.back = (
            _local(request.query_params.get("back", self.here if service and _is_page(self.path) else "/")) or "/"
        )
        """The page that dialogs return to."""

    def render(self, template: str, status: int = 200, **values: Any) -> Response:
        reader = None if self.in_dialog else self.service
        page = environment(self.language).get_template(f"{template}.html")
        shown = notices.to_show(self.request, reader) if reader else []
        text = page.render(view=self, service=self.service, status=status, notices=shown, **values)
        response = self.answer(HTMLResponse(text.encode(errors="replace"), status, {"Vary": "Accept-Language"}))
        if CSRF_COOKIE not in self.request.cookies:
            set_cookie(self.request, response, CSRF_COOKIE, self.csrf)
        if reader:
            notices.mark_shown(self.request, response)
        return response

    def answer(self, response: Response) -> Response:
        """Mark a response to the script, so that it can be told from a proxy's error page."""
        if self.in_dialog:
            response.headers[IN_DIALOG] = "1"
        return response

    def done(self, notice: notices.Notice | None, job: int | None = None) -> Response:
        """Leave a dialog for the page that it was opened from, or `then` for the question that it was a remedy for.

        If it started a `job`, go to that deletion's page, which shows the progress.
        """
        then = _local(self.request.query_params.get("then", ""))
        if job and self.service and self.service.may("view"):
            self.back, then = f"/trash/{job}", None
        response: Response = RedirectResponse(self.root + (then or self.back), 303)
        if self.in_dialog:  # A script cannot see where a redirect leads without following it.
            headers = {"Location": RedirectResponse(self.root + self.back).headers["location"]}
            if then:
                headers["X-Reprieve-Then"] = response.headers["location"]
            response = self.answer(Response(status_code=204, headers=headers))
        if notice:
            notice.leave(self.request, response)
        return response

    def new_attempt(self) -> str:
        """Return a name for one form, by which its answer can be asked for again."""
        return secrets.token_urlsafe(16)

    def url(self, path: str, /, **query: Any) -> str:
        given = urlencode(
            {name: value for name, value in query.items() if value is not None and value is not False}, doseq=True
        )
        return self.root + path + (f"?{given}" if given else "")

    def dialog(self, path: str, *, anchor: str = "", **query: Any) -> str:
        """Return a question's address. Without the script, its answer leads back to the `anchor` on this page."""
        return self.url(path, **query, back=self.back + (anchor and f"#{anchor}"))

    def remedy(self, path: str, **query: Any) -> str:
        """Return the address of a question that removes what is in this one's way, and then leads back to it."""
        return self.dialog(path, **query, then=self.here)

    def export(self, row: RowToErase) -> str:
        """Return the address that downloads a row's export."""
        return self.url("/export.zip", **vars(row), back=self.back)

    def url_with(self, **changes: Any) -> str:
        """Return this page's address with some parameters changed, or with None, dropped."""
        given = self.request.query_params
        changes = {"earlier": None, **changes} if "after" in changes else changes
        return self.url(self.path, **{name: given.getlist(name) for name in given} | changes)

    def next_page(self, after: str) -> str:
        """A cursor only leads forward, so the address keeps those of the `earlier` pages."""
        given = self.request.query_params
        earlier = [*given.getlist("earlier"), given.get("after", "")][-MOST_PAGES_BACK:]
        while sum(map(len, earlier)) > LONGEST_QUERY // 8:
            del earlier[0]
        return self.url_with(after=after, earlier=earlier)

    def previous_page(self) -> str | None:
        earlier = self.request.query_params.getlist("earlier")
        return self.url_with(after=earlier[-1] or None, earlier=earlier[:-1]) if earlier else None

    def table(self, name: str, where: Mapping[str, Any] | None = None) -> str:
        pairs = [f"{column}={plain(value)}" for column, value in (where or {}).items()]
        return self.url(f"/tables/{quote(name, safe='')}", where=pairs)

    def row(self, ref: RowRef) -> str | None:
        """Return an address that leads to a row, live or deleted, if this person can look at it."""
        assert self.service
        key = _exact_key(ref) if ref.key and self.service.may("view") and self.service.has_keys(ref.table) else None
        return None if key is None else self.url("/row", table=ref.table, key=key)

    def parent(self, links: Iterable[Link], row: Row) -> str | None:
        """Return the address of the row that a column refers to. A polymorphic column has several `links`."""
        return next(filter(None, (self.linked_url(link, row, down=False) for link in links)), None)

    def linked_url(self, link: Link, row: Row, *, down: bool) -> str | None:
        """Return the address of a row's children through a link or, unless `down`, of its parent."""
        assert self.service
        pairs = list(zip(link.columns, link.parent_columns, strict=False))
        parent_key = self.service.graph.tables[link.parent].key
        if set(link.parent_columns) < set(parent_key):  # On DynamoDB a link leaves out the fields that both share.
            shared = set(self.service.graph.tables[link.child].key) - {*link.columns, *link.parent_columns}
            pairs += [(name, name) for name in parent_key if name in shared]
        where = dict((own, row.values.get(theirs)) if down else (theirs, row.values.get(own)) for own, theirs in pairs)
        if link.type_column and down:
            where[link.type_column] = link.type_value
        elif link.type_column and str(row.values.get(link.type_column)) != str(link.type_value):
            return None
        known = all(value is not None and value != MASK for value in where.values())
        return self.table(link.child if down else link.parent, where) if known else None


async def _open_view(request: Request, service: Service) -> View:
    return View(request, service)


CurrentView = Annotated[View, Depends(_open_view)]


@cache
def environment(language: Language) -> jinja2.Environment:
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("reprieve.web"),
        extensions=["jinja2.ext.i18n"],
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        auto_reload=False,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.install_gettext_translations(language.translations, newstyle=True)  # type: ignore[attr-defined]
    templates.globals.update(say=language, plan_tree=plan_tree, is_large=is_large, MASK=MASK)
    templates.filters.update(
        number=language.number,
        key=_key,
        exact_key=_exact_key,
        cell=_cell,
        days_left=_days_left,
        kind=lambda value: type(value).__name__,
    )
    return templates


def _local(address: str) -> str | None:
    """Return an address from a request only if it is one of the console's own."""
    return (
        address if address.startswith("/") and not address.startswith(("//", "/\\")) and address.isprintable() else None
    )


def _is_page(path: str) -> bool:
    return re.fullmatch(r"/|/find|/events|/jobs|/tables/.*|/trash(/\d+)?", path) is not None


def _key(ref: RowRef) -> str:
    return format_key(ref.key)


def _exact_key(ref: RowRef) -> str | None:
    """Spell a key for an address. SQLite allows NULL in a key, and nothing can name such a row."""
    return None if None in ref.key.values() else exact_key(ref.key)


def _cell(value: object) -> str:
    shown = plain(value[:LONGEST_CELL] if isinstance(value, bytes | memoryview) else value)
    text = shown if isinstance(shown, str) else json.dumps(shown, ensure_ascii=False)
    if isinstance(value, datetime):
        text = value.isoformat(" ", "seconds")
    return text if len(text) <= LONGEST_CELL else f"{text[:LONGEST_CELL]}…"


def _days_left(moment: datetime) -> int:
    """Count a day that has only just begun as whole, and the last hours as none."""
    days = (moment - datetime.now(UTC)) / timedelta(days=1)
    return math.floor(days + 0.05) if days > 0 else -1
