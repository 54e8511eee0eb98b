"""Do a long job a batch at a time, each in a transaction of its own, with pacing and progress between them.

A job keeps in the database all that it needs in order to resume, so it can be killed at any time or run twice at once.
A position only saves the next batch from searching for its rows.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Generic, TypeAlias, TypeVar

from reprieve.core.pacing import Pace
from reprieve.core.requests import Pacing
from reprieve.errors import Contention, DatabaseError, Refused, Unreachable
from reprieve.sql.running.context import VerbContext
from reprieve.sql.running.runner import Runner

Position = TypeVar("Position")


@dataclass
class Outcome(Generic[Position]):
    """What one batch did. `following` is where the next begins, or None after the last."""

    following: Position | None
    counts: Counter[str] = field(default_factory=Counter)
    closed: int = 0
    """How many deletions it finished."""
    worked: bool = False
    """Whether it wrote enough to call for a pause and a report of progress."""
    blanked: Counter[str] = field(default_factory=Counter)
    """The rows that it left as blanked parents."""


Batch: TypeAlias = Callable[[VerbContext, Position], Outcome[Position]]
Recover: TypeAlias = Callable[[Position, Exception], Position | None]
"""Given a batch that was refused and rolled back, returns where to go on from, or None to raise the error."""


class BatchLoop:
    """`counts`, `blanked` and `closed` add up the outcomes of the batches that were committed."""

    def __init__(self, runner: Runner, pacing: Pacing) -> None:
        self.counts = Counter[str]()
        self.blanked = Counter[str]()
        self.closed = 0
        self.runner = runner
        self._progress = pacing.progress
        self._pace = Pace(pacing, runner.sleep, lambda: runner.run(runner.dialect.replica_lag))

    @property
    def stopped(self) -> bool:
        """Whether the time is up, or the caller has asked to stop."""
        return self._pace.stopped

    def run(
        self,
        batch: Batch[Position],
        position: Position | None,
        recover: Recover[Position] | None = None,
        *,
        takes_turns: bool = True,
        committed: Callable[[], None] | None = None,
    ) -> None:
        """Call `batch` with each position that the call before gave, until there is none or the loop has `stopped`.

        A batch that `takes_turns` has the lock that restores, erases and purges share. `committed` follows each.
        """
        while position is not None and self._pace.proceed():
            outcome = self._commit(batch, position, recover, takes_turns)
            position = outcome.following
            if committed:
                committed()
            self.counts += outcome.counts
            self.blanked += outcome.blanked
            self.closed += outcome.closed
            if outcome.worked:
                self._pace.worked()
                if self._progress:
                    self._progress(dict(self.counts))

    def _commit(
        self, batch: Batch[Position], position: Position, recover: Recover[Position] | None, takes_turns: bool
    ) -> Outcome[Position]:
        begun = False

        def transaction(context: VerbContext) -> Outcome[Position]:
            nonlocal begun
            with context.dialect.serialize_batch(context) if takes_turns else context.dialect.by_index(context):
                begun = True
                return batch(context, position)

        try:
            return self.runner.run(transaction, write=True)
        except (Unreachable, Contention):
            raise
        except (DatabaseError, Refused) as error:
            if not (begun and recover) or (following := recover(position, error)) is None:
                raise
            return Outcome(following)
