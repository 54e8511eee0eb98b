"""One run of a command: its database, its streams, and how it asks and reports."""

from __future__ import annotations

import json
import shlex
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import cached_property
from typing import TypeVar

from reprieve.cli import passwords
from reprieve.cli.terminal import Terminal
from reprieve.core.serialize import plain
from reprieve.errors import ConfigError, Refused
from reprieve.trash import Trash

Outcome = TypeVar("Outcome")


class NotConfirmed(Refused):
    """The user did not confirm a command that writes."""


@dataclass
class Invocation:
    """Results go to `out`. Plans, questions, progress and errors go to `err`."""

    out: Terminal
    err: Terminal
    program: str
    open_trash: Callable[[], Trash] | None = None
    db: str | None = None
    config: str | None = None
    json: bool = False
    status: int = 0
    """1 once a command finds that it left something undone."""
    cleanup: ExitStack = field(default_factory=ExitStack)

    @cached_property
    def trash(self) -> Trash:
        """The database, opened on first use."""
        if self.open_trash:
            return self.open_trash()
        if self.db is not None and not self.db.strip():
            raise ConfigError("--db is empty. If it comes from a variable, check that the variable is set.")
        database = self.db and passwords.unmask(self.db, self.err.interactive)
        return self.cleanup.enter_context(Trash(database, config=self.config))

    def names_table(self, word: str) -> bool:
        """A number is a deletion's id, unless a table has that name."""
        return not word.isdecimal() or word in self.trash.graph().tables

    def confirm(self, question: str | None) -> None:
        """Go on only if the user says yes. With no question there is nothing to do, and so nothing to ask.

        A script that forgot --yes is refused either way: it should fail on its first run, not on the first with work.
        """
        if not self.err.interactive:
            raise NotConfirmed("There is no terminal to ask on, so nothing was changed. Add --yes to go ahead.")
        if question and not self.err.ask(question):
            raise NotConfirmed("Cancelled. Nothing was changed.")

    def report(self, outcome: Outcome, view: Callable[[Terminal, Outcome], object]) -> None:
        """Print the outcome as JSON, or through `view` for a person."""
        if self.json:
            self.print_json(outcome)
        else:
            view(self.out, outcome)

    def print_json(self, outcome: object) -> None:
        """Print the result under --json. A command calls this once."""
        self.out.document(json.dumps(plain(outcome), indent=2))

    def command_line(self, *words: object) -> str:
        """Spell a command that works on the same database when it is pasted."""
        parts = [self.program, *(shlex.quote(str(word)) for word in words)]
        if self.db is not None:
            parts += ["--db", passwords.quote_database(self.db)]
        if self.config is not None:
            parts += ["--config", shlex.quote(self.config)]
        return " ".join(parts)

    def suggest(self, purpose: str, *words: object) -> None:
        """Tell a person which command comes next."""
        if not self.json:
            self.out.command(purpose, self.command_line(*words))
