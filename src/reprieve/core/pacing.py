"""What happens between the batches of a long job: pause, wait for replicas, and decide whether to go on."""

from __future__ import annotations

import time
from collections.abc import Callable
from datetime import timedelta
from numbers import Number

from reprieve.core.requests import Pacing
from reprieve.errors import UsageError

DEFAULT_LAG = timedelta(seconds=1)
"""The limit for a `lag_probe` that is given without `max_lag`."""
_BETWEEN_STOP_CHECKS = 0.1
_BETWEEN_PROBES = 0.5


class Pace:
    """Paces one job. `server_lag` is the probe to use if the request has a `max_lag` but no `lag_probe`."""

    def __init__(
        self,
        request: Pacing,
        sleep: Callable[[float], None] = time.sleep,
        server_lag: Callable[[], float] | None = None,
    ) -> None:
        self._sleep = sleep
        self._probe = request.lag_probe or (None if request.max_lag is None else server_lag)
        self.request = request
        self.stopped = False
        budget = request.time_budget
        self._deadline = time.monotonic() + (float("inf") if budget is None else budget.total_seconds())
        self._begun = self._pause_due = False

    def worked(self) -> None:
        """Note that a batch has changed something, so that a pause is due before the next."""
        self._begun = self._pause_due = True

    def proceed(self) -> bool:
        """Wait until another batch may start, and tell whether it should. The first ignores the time budget."""
        request = self.request
        if self._pause_due and request.pause:
            self.wait(request.pause.total_seconds())
        self._pause_due = False
        self._should_stop(timed=self._begun)
        while not self.stopped and self._is_lagging():
            self.wait(_BETWEEN_PROBES)
        return not self.stopped

    def is_over(self) -> bool:
        """Tell whether the time is up, or the caller has asked to stop."""
        return self._should_stop()

    def wait(self, seconds: float) -> None:
        """Sleep, but only until the job `is_over`."""
        end = time.monotonic() + seconds
        while not self._should_stop() and (left := end - time.monotonic()) > 0:
            self._sleep(min(left, _BETWEEN_STOP_CHECKS))

    def _should_stop(self, *, timed: bool = True) -> bool:
        late = timed and time.monotonic() >= self._deadline
        self.stopped = self.stopped or late or bool(self.request.stop and self.request.stop())
        return self.stopped

    def _is_lagging(self) -> bool:
        if self._probe is None:
            return False
        limit = self.request.max_lag
        lag: object = self._probe()
        lag = lag.total_seconds() if isinstance(lag, timedelta) else lag
        if not isinstance(lag, Number) or lag != lag:
            raise UsageError(f"Stopped: lag_probe returned {lag!r}. Have it return a number of seconds.")
        return bool(lag > (DEFAULT_LAG if limit is None else limit).total_seconds())  # type: ignore[operator]
