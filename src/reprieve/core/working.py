"""`work`: give the jobs, each table's `expire` and purge turns, until nothing is left."""

from __future__ import annotations

import time
from collections import Counter, defaultdict, deque
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from datetime import timedelta
from functools import partial
from typing import Any

from reprieve.core.backend import Backend
from reprieve.core.hooks import Hooks
from reprieve.core.pacing import Pace
from reprieve.core.requests import ExpireRequest, Pacing, PurgeRequest, WorkRequest
from reprieve.errors import HookFailed, ReprieveError, Unreachable
from reprieve.results import Counts, Deletion, Erasure, Job, Problem, Purge, Restoration, Work

TURN_SECONDS = 1.0
"""How long one task goes on while another is waiting."""
RETRY_SECONDS = 60.0
"""With `every`, the longest time until a stopped job is tried again."""
MOST_FINISHED = 1_000
_BUSY_SECONDS = 0.2

Finished = Deletion | Restoration | Erasure


@dataclass
class _Tally:
    """What has been done, in a form that does not grow with the time that a worker runs."""

    finished: deque[Finished] = field(default_factory=lambda: deque(maxlen=MOST_FINISHED))
    expired: Counter[str] = field(default_factory=Counter)
    purge: Purge | None = None
    problems: dict[tuple[str, object], Problem] = field(default_factory=dict)

    def add(self, work: Work) -> None:
        self.finished += work.finished
        self.expired.update(work.expired)
        if work.purge:
            before = self.purge or Purge({})
            counts = dict(Counter(before.counts) + Counter(work.purge.counts))
            blanked = dict(Counter(before.blanked) + Counter(work.purge.blanked))
            deletions = before.deletions + work.purge.deletions
            self.purge = replace(work.purge, counts=counts, blanked=blanked, deletions=deletions)
        self.problems |= {(each.task, each.deletion or each.table): each for each in work.problems}


class Worker:
    """One call of `work`. A task is a job, one table's `expire`, or purge."""

    def __init__(self, backend: Backend, hooks: Hooks, request: WorkRequest) -> None:
        self.backend, self.hooks, self.request = backend, hooks, request
        self._began = time.monotonic()
        self._pace = Pace(replace(request, max_lag=None, lag_probe=None), backend.sleep)
        self._tally, self._rows = _Tally(), Counter[str]()
        self._jobs: list[Job] = []
        self._read_at = self._began
        self._stopped: set[int] = set()
        """The jobs that are not tried again until something else has changed."""
        self._chores: list[str | None] = []
        """The tables that have yet to be expired, and None for purge."""
        self._memory: dict[str | None, dict[str, Any]] = defaultdict(dict)
        self._chores_at = self._retry_at = self._began

    def run(self) -> Work:
        if self.request.jobs is not None:  # A restore of several deletions goes by one of them.
            for number in self.request.jobs:
                self.backend.deletion(number)
            named = (job.deletion for number in self.request.jobs for job in self.backend.jobs(number))
            self.request = replace(self.request, jobs=(*self.request.jobs, *named))
        self._read_jobs()  # A first failure means wrong settings. A later one may be a restart, and will pass.
        if self.request.every is None:
            self._work_until_idle()
        else:
            self._work_repeatedly(self.request.every.total_seconds())
        tally = self._tally
        problems, cut_short = tally.problems.values(), self._pace.stopped and bool(self._chores or self._runnable())
        return Work(
            tuple(tally.finished), tuple(self._jobs), dict(tally.expired), tally.purge, tuple(problems), cut_short
        )

    def _work_repeatedly(self, interval: float) -> None:
        while not self._pace.stopped:
            try:
                self._read_jobs()
                self._work_until_idle()
                self._tally.problems.pop(("work", None), None)
            except ReprieveError as error:
                self._note(Work(problems=(Problem("work", str(error)),)))
            self._pace.wait(min(interval, self.backend.seconds_between_polls))

    def _work_until_idle(self) -> None:
        idle_rounds = 0
        while idle_rounds < 2:
            self._schedule()
            jobs, chores = self._runnable(), self._chores[:1]
            if not (jobs or chores):
                return
            tasks = [*(partial(self._advance, job) for job in jobs), *(partial(self._do_chore, c) for c in chores)]
            worked = [task() for task in tasks if self._pace.proceed()]
            self._read_jobs()
            if self._pace.stopped:
                return
            # Other workers have the jobs that are left. They are asked for once more, in case one was only a moment.
            idle_rounds = 0 if any(worked) else idle_rounds + 1
            if idle_rounds == 1 and self._runnable():
                self._pace.wait(_BUSY_SECONDS)

    def _schedule(self) -> None:
        """Add `expire` and purge when their time has come, and give the stopped jobs another try."""
        now, every = time.monotonic(), self.request.every
        interval = float("inf") if every is None else every.total_seconds()
        if now >= self._retry_at:
            self._stopped.clear()
            self._retry_at = now + (interval if every is None else min(interval, RETRY_SECONDS))
        if now >= self._chores_at and self.request.jobs is None:
            self._chores = list(dict.fromkeys([*self._chores, *self.backend.expiring_tables(), None]))
            self._chores_at = now + interval

    def _read_jobs(self) -> None:
        wanted = self.request.jobs
        self._jobs = [job for job in self.backend.jobs(None) if wanted is None or job.deletion in wanted]
        self._read_at = time.monotonic()

    def _poll_is_due(self) -> bool:
        return time.monotonic() >= self._read_at + self.backend.seconds_between_polls

    def _runnable(self) -> list[Job]:
        """Return the jobs to try, first those that no worker has begun."""
        jobs = (job for job in self._jobs if job.deletion not in self._stopped)
        return sorted(jobs, key=lambda job: job.worked_at is not None)

    # One turn

    def _advance(self, job: Job) -> bool:
        turn = _Turn(self, job.deletion)
        try:
            result = self.backend.advance(job, self.request.batch_size, turn.pacing)
        except Unreachable:
            raise
        except ReprieveError as error:
            self._stopped = {job.deletion, *(() if turn.worked else self._stopped)}
            self._note(Work(problems=(Problem("job", str(error), job.table, job.deletion),)))
            return True
        if result or turn.worked:
            self._tally.problems.pop(("job", job.deletion), None)
            self._stopped.clear()  # They may have been waiting for these rows.
        if result:
            self._note(Work(finished=(result,)))
            self._run_hooks(result)
        return bool(result) or turn.worked

    def _do_chore(self, table: str | None) -> bool:
        turn, task = _Turn(self, None), "purge" if table is None else "expire"
        self._tally.problems.pop((task, table), None)
        try:
            work = self._purge(turn.pacing) if table is None else self._expire(table, turn.pacing)
        except Unreachable:
            raise
        except ReprieveError as error:
            work, turn.ended = Work(problems=(Problem(task, str(error), table),)), False
        self._chores.remove(table)
        if turn.ended or self._pace.is_over():
            self._chores.append(table)
        else:
            self._memory.pop(table, None)
        self._note(work)
        return True

    def _purge(self, pacing: Pacing) -> Work:
        size = self.request.batch_size or PurgeRequest.batch_size
        purge = self.backend.purge(PurgeRequest(batch_size=size, **vars(pacing)))
        self._run_hooks(purge)
        causes = " ".join(f"{each} {each.advice or 'Delete or re-point those rows.'}" for each in purge.blockers)
        return Work(purge=purge, problems=(Problem("purge", causes),) if causes else ())

    def _expire(self, table: str, pacing: Pacing) -> Work:
        def deleted(deletion: Deletion) -> None:
            expired.update(deletion.counts)
            self._run_hooks(deletion)

        expired, approve = Counter[str](), self.hooks.approve if self.hooks.before_delete else None
        try:
            causes = self.backend.expire(
                ExpireRequest(table, self.request.batch_size, deleted, approve, self._memory[table], **vars(pacing))
            )
        finally:
            self._note(Work(expired=dict(expired)))
        return Work(problems=(Problem("expire", " ".join(causes), table),) if causes else ())

    def _run_hooks(self, result: Finished | Purge) -> None:
        hooks = self.hooks
        of_kind = {Deletion: hooks.after_delete, Restoration: hooks.after_restore}.get(
            type(result), hooks.after_destroy
        )
        if not (of_kind and result.counts):
            return
        try:
            self.backend.after_commit(partial(hooks.run_all, of_kind, result))
        except HookFailed as error:
            self._note(Work(problems=(Problem("hook", str(error)),)))

    def _note(self, work: Work) -> None:
        known = set(self._tally.problems.values())
        self._tally.add(work)
        if self.request.report:
            self.request.report(replace(work, problems=tuple(each for each in work.problems if each not in known)))

    def time_left(self) -> timedelta | None:
        budget = self.request.time_budget
        return None if budget is None else budget - timedelta(seconds=time.monotonic() - self._began)

    def batch_done(self, rows: Counter[str]) -> None:
        self._rows += rows
        self._pace.worked()
        if self.request.progress:
            self.request.progress(dict(self._rows))

    def has_other_task(self, job: int | None) -> bool:
        """Tell whether anything is waiting for a job, or with None, for the first chore."""
        if self._poll_is_due():
            self._read_jobs()
        chores_due = self.request.jobs is None and time.monotonic() >= self._chores_at
        others = [each for each in self._runnable() if each.deletion != job]
        return bool(others or (self._chores[1:] if job is None else self._chores or chores_due))


class _Turn:
    """The `pacing` of one task, which ends it after a batch if it has had its time and another task is waiting."""

    def __init__(self, worker: Worker, job: int | None) -> None:
        self.worked = self.ended = False
        self._worker, self._job, self._reported = worker, job, Counter[str]()
        self._began = self._until = time.monotonic()
        request = worker.request
        stop: Callable[[], bool] = request.stop or bool
        self.pacing = Pacing(
            time_budget=worker.time_left(),
            pause=request.pause,
            max_lag=request.max_lag,
            lag_probe=request.lag_probe,
            progress=self._after_batch,
            stop=lambda: self.ended or stop(),
        )

    def _after_batch(self, counts: Counts) -> None:
        if not self.worked:  # A task that is slow to find its place must not spend most of each turn on that.
            self._until += max(TURN_SECONDS, min(4 * (time.monotonic() - self._began), 30 * TURN_SECONDS))
        self.worked, rows, self._reported = True, Counter(counts) - self._reported, Counter(counts)
        self._worker.batch_done(rows)
        self.ended = time.monotonic() >= self._until and self._worker.has_other_task(self._job)
