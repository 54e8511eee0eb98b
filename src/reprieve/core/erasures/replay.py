"""Erase again the rows of an erasure log that are back, and no other row that has since been given one of the keys."""

from __future__ import annotations

import itertools
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any, Protocol

from reprieve.core.confirmation import check_plan
from reprieve.core.erasures.likeness import Evidence, Likeness
from reprieve.core.erasures.lines import Line, LoggedRow, Outcome, outcomes, read_lines
from reprieve.core.erasures.log import secret_path, secrets_beside
from reprieve.core.erasures.recognising import Digests, StoredRow, TableFacts, key_parts, secret_name
from reprieve.core.erasures.source import ErasureSource
from reprieve.core.holds import refuse_protected
from reprieve.core.keys import exact_key
from reprieve.core.names import first_few
from reprieve.core.serialize import plain
from reprieve.errors import ConfigError, HookFailed, PlanChanged, ReprieveError, Unreachable, UsageError
from reprieve.results import Erasure, NotReplayed, Plan, Replay, ReplayObstacle, RowRef

ROWS_PER_ERASE = 500


class Eraser(Protocol):
    def preview_erase(self, table: str, keys: Any, *, cascade: bool, pick: int | str | None) -> Plan: ...
    def erase(
        self, table: str, keys: Any, *, cascade: bool, pick: int | str | None, by: object, expect: Plan | None
    ) -> Erasure: ...


@dataclass(eq=False)
class _Entry:
    """One logged row, and the `holders` that have its key now."""

    number: int
    line: Line
    row: LoggedRow
    committed: bool
    in_ledger: bool
    """The database is from after this erase, or from after a replay of it."""
    holders: list[StoredRow] = field(default_factory=list)


@dataclass
class Replayer:
    """One replay. It reads each table that the log names, since the log has only digests of the keys."""

    source: ErasureSource
    eraser: Eraser
    by: object
    dry_run: bool

    def __post_init__(self) -> None:
        self._erased: list[RowRef] = []
        self._counts = Counter[str]()
        self._receipts: list[int] = []
        self._left: list[NotReplayed] = []
        self._rows_left: dict[str, tuple[StoredRow, NotReplayed]] = {}
        self._skipped = 0
        self._chosen: set[str] = set()

    def run(self, path: Path | None) -> Replay:
        own = self.source.log()
        if not (path := path or (own.path if own else None)):
            raise UsageError("Say which log to replay. The configuration has no erasure_log.")
        secrets = [self.source.secret(), *secrets_beside(path), *(secrets_beside(own.path) if own else ())]
        self._secrets = {secret_name(secret): secret for secret in secrets if secret}
        entries = self._read(path)
        tables: dict[tuple[str, str], list[_Entry]] = defaultdict(list)
        for entry in entries:
            tables[entry.line.table, entry.line.storage].append(entry)
        back: dict[_Entry, StoredRow] = {}
        for (table, storage), some in tables.items():
            try:
                back |= self._find(self.source.facts(table, storage), some)
            except Unreachable:
                raise
            except ReprieveError as error:
                for number in dict.fromkeys(entry.number for entry in some):
                    self._left.append(NotReplayed(number, ReplayObstacle.REFUSED, str(error)))
        self._rows_left = {name: left for name, left in self._rows_left.items() if name not in self._chosen}
        in_turn = (entry for entry in entries if entry in back)
        for _, group in itertools.groupby(in_turn, lambda entry: (entry.line.receipt, back[entry].pick)):
            while chunk := {entry: back[entry] for entry in itertools.islice(group, ROWS_PER_ERASE)}:
                self._erase(chunk)
        standing = [each for row, each in self._rows_left.values() if self._still_stands(row)]
        left = sorted([*self._left, *standing], key=lambda each: each.line)
        skipped = self._skipped + len(self._rows_left) - len(standing)
        return Replay(
            tuple(self._erased), dict(self._counts), skipped, tuple(left), tuple(self._receipts), self.dry_run
        )

    # The log

    def _read(self, path: Path) -> list[_Entry]:
        """Return the rows of the erases that were not rolled back, oldest first."""
        numbers: dict[Line, int] = {}
        unreadable = []
        try:
            for number, line in read_lines(path):
                if line:
                    numbers.setdefault(line, number)
                else:
                    unreadable.append(number)
        except OSError as error:
            raise ConfigError(f"Cannot read the erasure log, {path}: {error.strerror}. Check the path.") from error
        if len(set(unreadable)) > 1 and not numbers:
            raise UsageError(f"{path} is not an erasure log: that has one JSON object on each line. Check the path.")
        message = "It is cut short or damaged. Take it from another copy of the log; if a crash tore it, remove it."
        self._left += [NotReplayed(number, ReplayObstacle.UNREADABLE, message) for number in dict.fromkeys(unreadable)]
        ended = outcomes(numbers)
        present = set(self.source.in_ledger(ended))
        entries = []
        for line in sorted(numbers, key=lambda line: line.at):
            in_ledger = line.receipt in present
            outcome = Outcome.DONE if in_ledger else ended[line.receipt]
            if not line.rows or outcome is Outcome.ROLLED_BACK:
                continue
            if line.secret in self._secrets:
                entries += [_Entry(numbers[line], line, row, bool(outcome), in_ledger) for row in line.rows]
            else:
                message = f"This database does not have its secret. Put the log's key file at {secret_path(path)}."
                self._left.append(NotReplayed(numbers[line], ReplayObstacle.UNREADABLE, message))
        repeated: set[str] = set()
        for entry in reversed(entries):
            digests = {entry.row.values, *entry.row.own, entry.row.identity, *entry.row.parts} - {""}
            entry.in_ledger |= not repeated.isdisjoint(digests)
            repeated |= digests if entry.in_ledger else set()
        return entries

    # Who is back

    def _find(self, facts: TableFacts, entries: Sequence[_Entry]) -> dict[_Entry, StoredRow]:
        digests = [Digests(self._secrets[name], facts) for name in {entry.line.secret for entry in entries}]
        wanted = {entry.row.key for entry in entries}

        logged_later = {digest for entry in entries for digest in entry.line.later}

        def logged(rows: Iterator[StoredRow]) -> tuple[dict[str, list[StoredRow]], list[StoredRow]]:
            found, later = defaultdict(list), []
            for row in rows:
                for key in wanted.intersection(each.key(row) for each in digests):
                    found[key].append(row)
                if logged_later and any(each.whole(row) in logged_later for each in digests):
                    later.append(row)
            return found, later

        holders, later = self.source.read(facts.name, logged)
        gather = partial(Evidence.gather, facts, [row for rows in holders.values() for row in rows], later)
        evidence = self.source.read(facts.name, gather) if holders else Evidence(facts)
        last_done = {entry.row.key: entry.line.at for entry in entries if entry.in_ledger}
        back = {}
        for entry in entries:
            # A blanked row that no erase has left is a purge's, and its kept rows still have their values.
            is_done = entry.row.key in last_done and last_done[entry.row.key] >= entry.line.at
            entry.holders = [row for row in holders.get(entry.row.key, []) if not (row.blanked and is_done)]
            if not (row := self._decide(entry, evidence)):
                continue
            if lacking := _lacking_rules(facts, entry.line):
                self._chosen.discard(_identity(row))
                self._leave(entry, row, ReplayObstacle.REFUSED, lacking)
            else:
                back[entry] = row
        return back

    def _decide(self, entry: _Entry, evidence: Evidence) -> StoredRow | None:
        """Return the row that is certainly the erased one. Otherwise report those that may be."""
        line, rows = entry.line, defaultdict(list)
        for row in entry.holders:
            rows[evidence.likeness(self._secrets[line.secret], line, entry.row, row)].append(row)
        same, alike, unlike = rows[Likeness.SAME] or rows[Likeness.EARLIER], rows[Likeness.ALIKE], rows[Likeness.UNLIKE]
        if len(same) == 1 and entry.committed and not entry.in_ledger:
            if (mark := _identity(same[0])) not in self._chosen:
                self._chosen.add(mark)
                return same[0]
            doubtful, why = [], ""
        elif entry.in_ledger:
            doubtful = same + alike
            why = "It is like the erased row, but this database has that erase's receipt, so it may be a new one."
        elif not entry.committed:
            doubtful = same or alike + unlike
            why = "The log does not say whether that erase was committed or rolled back."
        else:
            doubtful = same or alike + unlike
            why = "It may be the erased row, or another that has been given its key."
            why += " It is partly like the erased one." * bool(alike and not (same or unlike))
        self._skipped += not doubtful
        for row in doubtful:
            message = f"Its key was in the erase of {line.at:%Y-%m-%d %H:%M} UTC. {why}"
            self._leave(entry, row, ReplayObstacle.UNDECIDED, message)
        return None

    # Erasing

    def _erase(self, rows: dict[_Entry, StoredRow]) -> None:
        """Erase rows together, as they may refer to each other. If that is refused, try each alone."""
        try:
            self._erase_together(rows)
        except (Unreachable, HookFailed):
            raise
        except ReprieveError as error:
            for entry, row in rows.items():
                if len(rows) > 1:
                    self._erase({entry: row})
                else:
                    self._leave(entry, row, ReplayObstacle.REFUSED, str(error))

    def _erase_together(self, rows: dict[_Entry, StoredRow]) -> None:
        entry, first = next(iter(rows.items()))
        table, keys = first.ref.table, [row.ref.key for row in rows.values()]
        plan = self.eraser.preview_erase(table, keys, cascade=entry.line.cascade, pick=first.pick)
        # The plan's fingerprint ties the erase to the rows that were previewed, and this ties those to the log.
        now = {_identity(row) for row in self.source.read(table, list, keys)}
        if plan.roots != len(rows) or not now.issuperset(map(_identity, rows.values())):
            raise PlanChanged("It was changed during the replay. Replay the log again.")
        check_plan(plan)
        refuse_protected(plan.holds, "erase", plan.held_rows)
        if not self.dry_run:
            cascade = entry.line.cascade
            erasure = self.eraser.erase(table, keys, cascade=cascade, pick=first.pick, by=self.by, expect=plan)
            self._receipts.append(erasure.id or 0)
        self._erased += [RowRef(table, key) for key in keys]
        self._counts.update(plan.counts)

    def _leave(self, entry: _Entry, row: StoredRow, cause: ReplayObstacle, message: str) -> None:
        command = _command(entry, row)
        self._rows_left.setdefault(_identity(row), (row, NotReplayed(entry.number, cause, message, row.ref, command)))

    def _still_stands(self, row: StoredRow) -> bool:
        """Tell whether a row that was left is still there. The erase of another entry may have taken it."""
        if not self._receipts:
            return True
        now = self.source.read(row.ref.table, list, [row.ref.key])
        return any((each.pick, each.blanked) == (row.pick, row.blanked) for each in now)


def _lacking_rules(facts: TableFacts, line: Line) -> str:
    """Say which settings an erase had that are not in force now, if any. Without them it could destroy kept rows."""
    lacking = (rule.partition(" ") for rule in line.rules if rule not in facts.rules)
    if not (named := [f"{word} for {table}" for word, _, table in lacking if table in facts.storages]):
        return ""
    return (
        f"It was erased with settings that are not in force here: {first_few(named)}. The backup may be older than "
        "they are. Install with the configuration that has them, and replay again, or else erase it without them."
    )


def _command(entry: _Entry, row: StoredRow) -> tuple[str, ...]:
    """Return the arguments that erase one of the rows with an entry's key, if any can tell it from the others."""
    several, key = len(entry.holders) > 1, exact_key(row.ref.key)
    if several and row.pick is None:
        return ()
    options = [*["--cascade"] * entry.line.cascade, *["--pick", str(row.pick)] * several]
    return ("erase", row.ref.table, *((*options, "--", key) if key.startswith("-") else (key, *options)))


def _identity(row: StoredRow) -> str:
    """Return text that is the same only for a row as it was read."""
    return repr((row.ref.table, row.pick, sorted(plain(row.values).items()), key_parts(row)))
