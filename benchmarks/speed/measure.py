"""Clocks, tables of results, and bulk data."""

import time

from rich import box
from rich.console import Console
from rich.table import Table


def timed(call, *arguments, **options):
    """Return how many seconds a call took, and its result."""
    start = time.perf_counter()
    result = call(*arguments, **options)
    return time.perf_counter() - start, result


def duration(seconds):
    return f"{seconds:.2f} s" if seconds >= 1 else f"{seconds * 1000:.3g} ms"


def print_table(title, header, rows):
    table = Table(*header, box=box.MARKDOWN)
    for row in rows:
        table.add_row(*row)
    Console(width=200).print(f"\n{title}", table, markup=False, highlight=False)


def numbers(db, count):
    """Return a FROM clause whose column `n` runs from 0 up to `count`."""
    if db.kind == "postgresql":
        return f"generate_series(0, {count - 1}) numbers (n)"
    if db.kind == "mysql":
        return f"(SELECT seq AS n FROM seq_0_to_{count - 1}) numbers"
    return f"(WITH RECURSIVE c(n) AS (SELECT 0 UNION ALL SELECT n + 1 FROM c LIMIT {count}) SELECT n FROM c) numbers"


def divided(db, by):
    return f"n {'DIV' if db.kind == 'mysql' else '/'} {by}"


def settle(db, *tables):
    """Give the planner statistics, and write out what loading left in memory."""
    commands = {
        "postgresql": [f"VACUUM ANALYZE {', '.join(tables)}", "CHECKPOINT"],
        "mysql": [f"ANALYZE TABLE {', '.join(tables)}"],
        "sqlite": ["ANALYZE"],
    }
    with db.engine.connect().execution_options(isolation_level="AUTOCOMMIT") as connection:
        for command in commands[db.kind]:
            connection.exec_driver_sql(command)
