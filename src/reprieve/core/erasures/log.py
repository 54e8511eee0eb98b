"""Write the erasure log.

A file and a database cannot commit together. So an erase's rows are on the disk before it commits, and its outcome is
added afterwards. If a crash comes between, a later erase or purge finds the receipt in the ledger and adds the outcome.
"""

from __future__ import annotations

import itertools
import os
import secrets
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TypeAlias

from reprieve.core.erasures.lines import Line, Outcome, Receipt, append, outcomes, read_lines, read_texts
from reprieve.core.erasures.recognising import Digests, StoredRow, TableFacts, secret_name
from reprieve.errors import ConfigError

ROWS_PER_LINE = 100
RECENT_BYTES = 64_000
"""How much of the log's end an erase reads, so that its cost does not grow with the log."""
InLedger: TypeAlias = Callable[[Collection[Receipt]], Collection[Receipt]]
"""Returns those of the receipts that the ledger has."""


@dataclass(frozen=True)
class ErasureLog:
    """`secret` is the one that `install` recorded. A file beside the log has a copy, for backups from before that."""

    path: Path
    secret: str | None = None
    must_exist: bool = False

    @classmethod
    def in_force(cls, stated: str | None, recorded: str | None, secret: str | None) -> ErasureLog | None:
        """Return the log that the configuration states, or else the one that `install` recorded."""
        path = recorded if stated is None else stated
        return cls(Path(path), secret, must_exist=stated is None) if path else None

    def create(self) -> None:
        with self._writing():
            append(self.path, ())

    def begin(
        self,
        receipt: Receipt,
        facts: TableFacts,
        cascade: bool,
        rows: Iterable[tuple[StoredRow, Sequence[StoredRow]]],
        later: Sequence[StoredRow] = (),
    ) -> None:
        """Log the rows that an erase is about to take, each with the others that have had its key and that stay.

        `later` are a few other rows whose keys follow theirs, if the key is a number.
        """
        if self.must_exist and not os.path.exists(self.path):
            raise ConfigError(
                f"Erases are logged in {self.path}, and this process finds no such file, so nothing was erased. Give "
                "it the configuration that has erasure_log, or set that to a file which it can write."
            )
        with self._writing():
            secret = self._kept_secret()
            digests = Digests(secret, facts)
            logged, later_digests = itertools.starmap(digests.of, rows), tuple(map(digests.whole, later))
            groups = iter(lambda: tuple(itertools.islice(logged, ROWS_PER_LINE)), ())
            line = partial(Line, *receipt, None, facts.name, facts.storage, cascade, secret_name(secret))
            append(self.path, (line(facts.identity, group, later_digests, facts.rules) for group in groups))

    def end(self, receipts: Collection[Receipt], outcome: Outcome) -> None:
        """Log how erases ended. If that fails they are left as after a crash, and the caller's result stands."""
        if receipts:
            with suppress(OSError):
                append(self.path, (Line(*receipt, outcome) for receipt in receipts))

    def settle(self, in_ledger: InLedger, *, recent: bool = False) -> None:
        """Log as done the erases that have a receipt and no such line. Call it outside any erase's transaction."""
        with suppress(OSError):
            lines = read_lines(self.path, RECENT_BYTES if recent else None)
            found = outcomes(line for _, line in lines if line)
            if unproven := [receipt for receipt, outcome in found.items() if outcome is not Outcome.DONE]:
                self.end(in_ledger(unproven), Outcome.DONE)

    def _kept_secret(self) -> str:
        """Return the secret to use, once it is kept where a replay will look for it."""
        kept = secrets_beside(self.path)
        if self.secret and self.secret not in kept:
            with suppress(PermissionError):  # The file is another user's, and the database has the secret too.
                append(secret_path(self.path), [self.secret], 0o600)
        elif not self.secret and not kept:
            append(secret_path(self.path), [secrets.token_hex(32)], 0o600)
        return self.secret or secrets_beside(self.path)[0]

    @contextmanager
    def _writing(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise ConfigError(
                f"Cannot write the erasure log, {error.filename or self.path}: {error.strerror}. Nothing was changed. "
                "Create its folder, let this user write there, or change erasure_log in the configuration."
            ) from error


def to_record(stated: str | None, recorded: str | None, secret: str | None) -> tuple[str | None, str | None]:
    """Return the path and the secret for `install` to record. A secret stays for good, since old logs need it."""
    if stated and not secret:
        secret = next(iter(secrets_beside(Path(stated))), secrets.token_hex(32))
    return recorded if stated is None else stated or None, secret


def secret_path(log: Path) -> Path:
    return log.with_name(f"{log.name}.key")


def secrets_beside(log: Path) -> list[str]:
    """Return the secrets in a log's key file, if this user can read one."""
    try:
        return list(filter(None, read_texts(secret_path(log))))
    except OSError:
        return []
