"""Turn SIGTERM and Ctrl-C into a request to stop at the next safe point."""

import signal
import threading
import time
from typing import Any, Self

_GLANCE_SECONDS = 0.1


class StopRequest:
    """Inside its `with`, the first signal only makes calling this return True. A second has its usual effect."""

    def __init__(self) -> None:
        self._requested = False
        self._usual: dict[signal.Signals, Any] = {}

    def __enter__(self) -> Self:
        # Python lets no other thread handle signals.
        if threading.current_thread() is threading.main_thread():
            self._usual = {number: signal.signal(number, self._request) for number in (signal.SIGTERM, signal.SIGINT)}
        return self

    def __exit__(self, *_: object) -> None:
        for number, handler in self._usual.items():
            signal.signal(number, handler)

    def __call__(self) -> bool:
        return self._requested

    def wait_until(self, deadline: float) -> bool:
        """Sleep until a time of `time.monotonic` or a request to stop, and tell whether there was one."""
        # An Event would deadlock if the handler set it while this thread held its lock.
        while not self._requested and (left := deadline - time.monotonic()) > 0:
            time.sleep(min(left, _GLANCE_SECONDS))
        return self._requested

    def _request(self, *_: object) -> None:
        self._requested = True
        self.__exit__()
