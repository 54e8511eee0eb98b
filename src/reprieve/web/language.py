"""The reader's language: choosing it, and the phrases that need more than a lookup."""

from __future__ import annotations

import io
import re
from datetime import UTC, datetime, timedelta
from functools import cache
from gettext import GNUTranslations, NullTranslations
from importlib.resources import files

from babel import Locale, dates, numbers
from babel.messages.mofile import write_mo
from babel.messages.pofile import read_po

from reprieve.core import wording
from reprieve.results import Deletion, Plan, RowRef, format_key

SOURCE = "en"
_CATALOGS = files("reprieve.web") / "locale"
AVAILABLE = (SOURCE, *sorted(folder.name for folder in _CATALOGS.iterdir() if folder.is_dir()))
_PREFERENCE = re.compile(r"\s*([a-z]+)[\w-]*\s*(?:;\s*q\s*=\s*(\d(?:\.\d*)?))?\s*", re.ASCII)


def negotiate(accept_language: str) -> Language:
    """Return the available language that an Accept-Language header ranks highest."""
    matches = (_PREFERENCE.fullmatch(part) for part in accept_language[:1000].lower().split(","))
    ranked = [(float(match[2] or 1), match[1]) for match in matches if match and match[1] in AVAILABLE]
    weight, code = max(ranked, key=lambda entry: entry[0], default=(0, SOURCE))
    return language(code if weight else SOURCE)


@cache
def language(code: str) -> Language:
    return Language(code)


class Language:
    """One language's texts and formats. Its .po file is compiled here, so no .mo file has to be shipped."""

    def __init__(self, code: str) -> None:
        self.code = code
        self.locale = Locale.parse(code)
        self.translations = NullTranslations()
        if code != SOURCE:
            compiled = io.BytesIO()
            write_mo(compiled, read_po(io.BytesIO((_CATALOGS / code / "LC_MESSAGES" / "messages.po").read_bytes())))
            self.translations = GNUTranslations(io.BytesIO(compiled.getvalue()))
        self.gettext, self.ngettext = self.translations.gettext, self.translations.ngettext

    def number(self, count: int) -> str:
        return numbers.format_decimal(count, locale=self.locale)

    def ago(self, moment: datetime) -> str:
        age = datetime.now(UTC) - moment
        if age.total_seconds() < 60:
            return self.gettext("just now")
        return dates.format_timedelta(-age, threshold=1, add_direction=True, locale=self.locale)

    def duration(self, seconds: float) -> str:
        return dates.format_timedelta(timedelta(seconds=max(seconds, 1)), threshold=1.5, locale=self.locale)

    def moment(self, moment: datetime, *, with_time: bool) -> str:
        """Spell a time in UTC. The page's script respells it in the reader's zone."""
        day = dates.format_date(moment := moment.astimezone(UTC), locale=self.locale)
        return f"{day} {moment:%H:%M} UTC" if with_time else day

    def rows(self, count: int) -> str:
        return self.ngettext("%(count)s row", "%(count)s rows", count) % {"count": self.number(count)}

    def rows_of(self, count: int, table: str) -> str:
        """Only English can make a noun of a table's name."""
        if self.code == SOURCE:
            return wording.rows_of(count, table)
        return self.gettext("%(rows)s of %(table)s") % {"rows": self.rows(count), "table": table}

    def name(self, source: RowRef | Deletion | Plan) -> str:
        """Name a row, or the rows that were asked for, without quotation marks."""
        if isinstance(source, Plan):
            return self.name(source.root) if source.root else self.rows_of(source.roots, source.table)
        if isinstance(source, RowRef):
            return source.label or f"{source.table} {format_key(source.key)}".strip()
        if source.label or source.key:
            return source.label or f"{source.table} {source.key}"
        return self.rows_of(source.roots, source.table) if source.roots else source.table

    def with_related(self, source: Deletion | Plan, longest: int = 80) -> str:
        """Name the rows that were asked for and those that go with them."""
        label = source.label if isinstance(source, Deletion) else source.root and source.root.label
        label = label[: longest - 1] + "…" if label and len(label) > longest else label
        subject = self.gettext("“%(name)s”") % {"name": label} if label else self.name(source)
        if self.code == SOURCE:
            return subject + wording.with_related(source).removeprefix(wording.subject_of(source))
        related = sum(source.counts.values()) - source.roots
        values = {"subject": subject, "rows": self.rows(related)}
        return self.gettext("%(subject)s and %(rows)s related to it") % values if related > 0 else subject
