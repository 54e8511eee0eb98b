"""One customer with its orders and nine lines to an order, among five times as many other rows."""

import statistics
import tracemalloc
from collections import defaultdict
from contextlib import ExitStack

from benchmarks.speed.contenders import TABLES, Library, everyone
from benchmarks.speed.measure import divided, duration, numbers, print_table, settle

SIZES = (11, 1_000, 100_000)
CUSTOMERS = {11: 120, 1_000: 24, 100_000: 6, 1_000_000: 3}
PATIENCE = 4
"""A contender that has spent this many seconds on one call is not given another round of that size."""
VERBS = ("preview", "delete", "list", "restore", "purge", "erase")


def load(db, contender, sizes):
    """Fill the tables, and return the keys of the customers of each size."""
    flags, false = "".join(f", {flag}" for flag in contender.flags), ", false" * len(contender.flags)
    keys, customer, order = {}, 1, 0
    for size in sizes:
        count, orders = CUSTOMERS[size], size // 10
        db.run(
            f"INSERT INTO customer (id, name{flags}) SELECT n + {customer}, "
            + (f"'customer ' || (n + {customer})" if db.kind != "mysql" else f"concat('customer ', n + {customer})")
            + f"{false} FROM {numbers(db, count)}",
            f"INSERT INTO orders (id, customer_id, note{flags}) "
            f"SELECT n + {order + 1}, {divided(db, orders)} + {customer}, "
            f"'an order of the usual kind'{false} FROM {numbers(db, count * orders)}",
            f"INSERT INTO line (id, order_id, quantity, note{flags}) "
            f"SELECT n + {order * 9 + 1}, {divided(db, 9)} + {order + 1}, "
            f"1, 'a line of the usual kind'{false} FROM {numbers(db, count * orders * 9)}",
        )
        keys[size] = list(range(customer, customer + count))
        customer, order = customer + count, order + count * orders
    return keys


def prepare(stack, new_database, contender, sizes):
    return fill(stack, stack.enter_context(new_database()), contender, sizes)


def fill(stack, db, contender, sizes):
    contender.create(db)
    keys = load(db, contender, sizes)
    contender.start()
    stack.callback(contender.stop)
    settle(db, *TABLES)
    return keys


def compare(kind, new_database, sizes, only, loaded=SIZES):
    """Print a table per size, and return the seconds by size, verb and contender."""
    contenders = [each for n, each in enumerate(everyone(kind)) if n == 0 or any(part in each.name for part in only)]
    results = {}
    with ExitStack() as stack:
        for contender in contenders:
            keys = prepare(stack, new_database, contender, loaded)
        for size in sizes:
            results[size] = _race(contenders, keys[size])
            _report(f"{kind}, {size:,} rows", contenders, results[size])
    return results


def million(kind, new_database, only):
    """Repeat the library at ten times the rows, and weigh what Python holds meanwhile."""
    compare(kind, new_database, (100_000, 1_000_000), ["library"] if only == [""] else only, (100_000, 1_000_000))
    rows = []
    for contender in (Library("library, moved", False), Library("library, marked", True)):
        with ExitStack() as stack:
            key = prepare(stack, new_database, contender, [1_000_000])[1_000_000][0]
            tracemalloc.start()
            for verb in ("preview", "delete", "restore"):
                getattr(contender, verb)(key)
            rows.append((contender.name, f"{tracemalloc.get_traced_memory()[1] / 1e6:.1f} MB"))
            tracemalloc.stop()
    print_table(f"{kind}, peak Python memory for a million rows", ("", "preview, delete and restore"), rows)


def _race(contenders, keys):
    """Give each round a customer that nothing has touched. The contenders take turns, and the median counts."""
    seconds = defaultdict(list)
    sixth = max(len(keys) // 6, 1)
    scripts = [(("preview", "delete", "list", "restore"), keys[: -2 * sixth])]
    scripts += [(("delete", "purge"), keys[-2 * sixth : -sixth]), (("erase",), keys[-sixth:])]
    for verbs, customers in scripts:
        for key in customers:
            for contender in contenders:
                spent = seconds[verbs[-1], contender.name]
                if verbs[-1] in contender.verbs and not (spent and (spent[-1] > PATIENCE or sum(spent) > PATIENCE * 3)):
                    for verb in (verb for verb in verbs if verb in contender.verbs):
                        seconds[verb, contender.name].append(getattr(contender, verb)(key))
    return {case: statistics.median(taken) for case, taken in seconds.items() if taken}


def _report(title, contenders, seconds):
    def cell(verb, name):
        taken, baseline = seconds.get((verb, name)), seconds.get((verb, "by hand"))
        if taken is None:
            return ""
        return duration(taken) if baseline is None or name == "by hand" else f"{taken / baseline:.2f}x"

    print_table(title, ("", *VERBS), [(each.name, *(cell(verb, each.name) for verb in VERBS)) for each in contenders])
