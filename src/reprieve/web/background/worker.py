"""The thread with which `reprieve serve` finishes the jobs that were started in it."""

from __future__ import annotations

import logging
import threading
from collections.abc import Iterable
from datetime import timedelta

from reprieve.trash import Trash

RETRY_SECONDS = 15.0
"""How long a job that has stopped waits for its next try."""
PAUSE = timedelta(milliseconds=100)
"""Between batches. On SQLite, other writers get their turn only then."""

log = logging.getLogger("reprieve.web")


class LocalWorker:
    """Advances only the jobs that it is given. It never purges or expires, and its thread ends with the last job."""

    def __init__(self, trash: Trash) -> None:
        self._trash = trash
        self._jobs: set[int] = set()
        self._lock = threading.Lock()
        self._changed = threading.Event()
        self._thread: threading.Thread | None = None
        self._closed = False

    def __contains__(self, deletion: int) -> bool:
        return deletion in self._jobs

    def take(self, deletions: Iterable[int]) -> None:
        with self._lock:
            self._jobs.update(deletions)
            self._changed.set()
            if self._thread is None:
                self._thread = threading.Thread(target=self._run, name="reprieve jobs", daemon=True)
                self._thread.start()

    def close(self) -> list[int]:
        """Stop after the current batch, and return the jobs that are unfinished."""
        with self._lock:
            self._closed, thread = True, self._thread
            self._changed.set()
        if thread:
            thread.join()
        return sorted(self._jobs)

    def _run(self) -> None:
        while jobs := self._next_round():
            try:
                work = self._trash.work(jobs=jobs, pause=PAUSE, stop=self._changed.is_set)
            except Exception:  # The jobs are as the last batch left them, and the database may come back.
                log.exception("The jobs in the background could not be advanced.")
            else:
                for problem in work.problems:
                    log.error("%s", problem.message)
                with self._lock:
                    if self._closed or not self._changed.is_set():  # Otherwise one of them may have a new job.
                        self._jobs &= {job.deletion for job in work.jobs}
            if self._jobs:
                self._changed.wait(RETRY_SECONDS)

    def _next_round(self) -> list[int]:
        """Return the jobs to work on. With none, the thread has to end."""
        with self._lock:
            if self._closed or not self._jobs:
                self._thread = None
                return []
            self._changed.clear()
            return sorted(self._jobs)
