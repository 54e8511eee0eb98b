"""Write to a terminal or a pipe. Values from the database are never read as markup or as control sequences."""

from __future__ import annotations

import re
import sys
import unicodedata
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from enum import Enum, auto
from functools import cached_property
from itertools import zip_longest
from typing import TYPE_CHECKING, TextIO

if TYPE_CHECKING:
    from rich.console import Console
    from rich.text import Text

Span = str | tuple[str, str]
"""Text, or text and the name of its style."""

# Control characters, line separators, marks that reorder text, and bytes that were not UTF-8.
_UNSAFE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
_UNLIMITED = 100_000


class Fit(Enum):
    """What a column does when the screen is too narrow."""

    WHOLE = auto()
    NUMBER = auto()
    """Stays whole, aligned right."""
    WRAP = auto()
    CLIP = auto()
    MINOR = auto()
    """Is clipped before the others are."""


def printable(text: str) -> str:
    """Spell out, as Python would, each character that a terminal might act on."""
    return _UNSAFE.sub(lambda found: ascii(found[0])[1:-1], text)


class Terminal:
    """One output stream."""

    def __init__(self, stream: TextIO) -> None:
        self.stream = stream

    @cached_property
    def _console(self) -> Console:
        from rich.console import Console

        # What goes to a file or a pipe is never cut to a width.
        return Console(file=self.stream, width=None if self.stream.isatty() else _UNLIMITED)

    @property
    def interactive(self) -> bool:
        """Whether someone can read a question here and answer it."""
        return self.stream.isatty() and sys.stdin is not None and sys.stdin.isatty()

    def line(self, *spans: Span, indent: int = 0) -> None:
        """Write a sentence, wrapped between words."""
        from rich.padding import Padding

        self._print(Padding(_text(*spans), (0, 0, 0, indent), expand=False))

    def unbroken(self, *spans: Span, end: str = "\n") -> None:
        """Write one line however long it is, so that it can be pasted or searched for."""
        self._console.print(_text(*spans), soft_wrap=True, end=end)

    def command(self, purpose: str, command: str) -> None:
        """Suggest a command."""
        self.unbroken(f"{purpose} ", (command, "bold cyan"))

    def table(self, rows: Iterable[Sequence[Span]], *fits: Fit, titles: Sequence[str] = ()) -> None:
        """Write aligned columns, indented unless they have titles."""
        from rich.padding import Padding
        from rich.table import Table

        table = Table(box=None, show_header=bool(titles), header_style="bold", pad_edge=False)
        for fit, title in zip_longest(fits, titles, fillvalue=""):
            table.add_column(
                str(title),
                justify="right" if fit is Fit.NUMBER else "left",
                no_wrap=fit not in (Fit.WRAP, Fit.CLIP),
                overflow="fold" if fit is Fit.WRAP else "ellipsis",
                max_width=self._console.width // 8 if fit is Fit.MINOR else None,
            )
        for row in rows:
            cells = [_text(cell) for cell in row]
            for cell, fit in zip(cells, fits, strict=True):
                cell.no_wrap = fit is not Fit.WRAP
            table.add_row(*cells)
        self._print(Padding(table, (0, 0, 0, 0 if titles else 2), expand=False))

    def document(self, text: str) -> None:
        """Write something for a program to read, escaped only if the stream is a terminal."""
        if self.stream.isatty():
            text = "\n".join(map(printable, text.expandtabs().split("\n")))
        print(text.rstrip("\n"), file=self.stream, flush=True)

    def ask(self, question: str) -> bool:
        """Ask for a yes or a no. Anything but a yes is a no."""
        self.unbroken((question, "bold"), " [y/N] ", end="")
        return unicodedata.normalize("NFKC", self._answer()).strip().casefold() in ("y", "yes")

    @contextmanager
    def progress(self, description: str, total: int | None) -> Iterator[Callable[[int, int | None], None]]:
        """Show a bar, and yield the function that sets how far it has come, and any new total."""
        from rich.progress import MofNCompleteColumn, Progress

        columns = *Progress.get_default_columns(), MofNCompleteColumn()
        with Progress(*columns, console=self._console, transient=True, redirect_stdout=False) as bar:
            task = bar.add_task(description, total=total)
            yield lambda done, total: bar.update(task, completed=done, total=total)

    def _answer(self) -> str:
        answer = sys.stdin.readline()
        if not answer.endswith("\n"):
            self.line()
        return answer

    def _print(self, renderable: object) -> None:
        with self._console.capture() as rendered:
            self._console.print(renderable)
        print(*(line.rstrip(" ") for line in rendered.get().splitlines()), sep="\n", file=self.stream, flush=True)


def _text(*spans: Span) -> Text:
    from rich.text import Text

    styled = ((span, "") if isinstance(span, str) else span for span in spans)
    return Text.assemble(*((printable(text), style) for text, style in styled))
