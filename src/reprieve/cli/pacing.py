"""The options that slow and stop a command which works in batches."""

import subprocess
from datetime import timedelta
from functools import partial
from typing import Annotated, Any

from typer import Option

from reprieve.core.durations import parse_duration
from reprieve.errors import ReprieveError, UsageError

SHORTEST_INTERVAL = timedelta(seconds=1)
LAG_COMMAND_SECONDS = 60


def time_option(purpose: str) -> Any:
    return Option(metavar="TIME", help=purpose)


TimeBudget = Annotated[str | None, time_option("Start no batch after this long.")]
Pause = Annotated[str | None, time_option("Wait this long between batches.")]
MaxLag = Annotated[str | None, time_option("Wait while replicas are further behind than this.")]
LagCommand = Annotated[str | None, Option(metavar="COMMAND", help="A command that prints that lag in seconds.")]


def read_interval(every: str | None) -> timedelta | None:
    interval = None if every is None else parse_duration(every)
    if interval is not None and interval < SHORTEST_INTERVAL:
        raise UsageError(f"--every {every} is too often. Give a second or more, such as 1h.")
    return interval


def pacing(
    batch_size: int | None, time_budget: str | None, pause: str | None, max_lag: str | None, lag_command: str | None
) -> dict[str, Any]:
    """Return the options as the library's arguments."""
    if lag_command is not None and max_lag is None:
        raise UsageError("--lag-command needs a limit to compare with. Add --max-lag, such as --max-lag 5s.")
    probe = None if lag_command is None else partial(_read_lag, lag_command)
    return {
        "batch_size": batch_size,
        "time_budget": time_budget,
        "pause": pause,
        "max_lag": max_lag,
        "lag_probe": probe,
    }


def _read_lag(command: str) -> float:
    try:
        printed = subprocess.run(command, shell=True, check=True, stdout=subprocess.PIPE, timeout=LAG_COMMAND_SECONDS)
        return parse_duration(f"{float(printed.stdout):f}s").total_seconds()
    except (subprocess.SubprocessError, ValueError, UsageError) as error:
        # The command itself is left out of the message, since it may hold a password.
        raise ReprieveError(
            f"Stopped: --lag-command has to print a number of seconds and exit 0 within {LAG_COMMAND_SECONDS} s. "
            "Fix it, then run this again."
        ) from error
