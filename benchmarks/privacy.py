"""Time export and erase beside plain SQL, and erase beside django-gdpr-assist.

    python -m benchmarks.privacy [--rows 100000] [--engine postgresql] [--repeat 3] [--ledger 100000]

One person has the rows: an order for each 100, and the orders' items. Another person has a quarter as many. The sides
take turns, and the best time counts.
"""

import argparse
import csv
import importlib.util
import subprocess
import sys
import tempfile
import tracemalloc
from collections import defaultdict
from pathlib import Path

from benchmarks.databases import ENGINES, databases
from benchmarks.purge import SECONDS_LATER
from benchmarks.speed.measure import divided, duration, numbers, print_table, settle, timed
from tests.retention.support import own

ITEMS_PER_ORDER = 99
SHORT_LEDGER = 100
TABLES = ("users", "orders", "items")
CONDITIONS = {
    "items": "order_id IN (SELECT id FROM orders WHERE user_id = 1)",
    "orders": "user_id = 1",
    "users": "id = 1",
}


def text(db, *parts):
    return f"concat({', '.join(parts)})" if db.kind == "mysql" else " || ".join(f"({part})" for part in parts)


def create(db, rows):
    db.run(
        "CREATE TABLE users (id int PRIMARY KEY, name varchar(80), email varchar(80))",
        """CREATE TABLE orders (id int PRIMARY KEY, user_id int NOT NULL, address varchar(80),
           FOREIGN KEY (user_id) REFERENCES users (id))""",
        """CREATE TABLE items (id int PRIMARY KEY, order_id int NOT NULL, title varchar(80), price decimal(10, 2),
           created_at {stamp}, FOREIGN KEY (order_id) REFERENCES orders (id))""",
        "CREATE INDEX orders_user ON orders (user_id)",
        "CREATE INDEX items_order ON items (order_id)",
    )
    add_person(db, 2, rows // 4, first_order=rows)
    return db.trash({"tables": {"users": {"personal": ["name"], "account": True}}})


def add_person(db, number, rows, first_order=0):
    orders, first_item = max(rows // (ITEMS_PER_ORDER + 1), 1), first_order * ITEMS_PER_ORDER
    name = "Aiko Tanaka" if number == 1 else "Bruno Costa"
    db.run(
        f"INSERT INTO users VALUES ({number}, '{name}', '{name.replace(' ', '.').lower()}@example.org')",
        f"""INSERT INTO orders SELECT {first_order} + n, {number}, {text(db, "'Maple Row '", "n")}
            FROM {numbers(db, orders)}""",
        f"""INSERT INTO items SELECT {first_item} + n, {first_order} + {divided(db, ITEMS_PER_ORDER)},
            {text(db, "'Blue teapot with a lid, model '", "n * 7919")}, n * 0.25, {SECONDS_LATER[db.kind].format("n")}
            FROM {numbers(db, rows - orders - 1)}""",
    )
    settle(db, *TABLES)


def fill_ledger(db, first, last):
    """Write the entries that deletions of other people would have left, half of them since restored."""
    n = f"(n + {first})"
    db.run(
        f"""INSERT INTO {own(db, "deletions")}
        (stamp, state, root_table, roots, root_key, label, deleted_by, reason, cascaded, counts, unlinked)
        SELECT {SECONDS_LATER[db.kind].format(n)}, CASE WHEN n % 2 = 0 THEN 'restored' ELSE 'restorable' END,
            'users', 1, {text(db, "''", f"{n} + 10")}, {text(db, "'Customer '", n)},
            {text(db, "'staff'", "n % 50 + 10", "'@example.org'")}, {text(db, "'Closed in ticket T'", n)},
            0, :counts, '{{}}' FROM {numbers(db, last - first)}""",
        counts='{"users": 1}',
    )
    settle(db, own(db, "deletions"))


def select_to_file(db, path):
    with db.engine.connect() as connection, open(path, "w", newline="") as file:
        for table, condition in CONDITIONS.items():
            cursor = connection.connection.cursor()
            cursor.execute(f"SELECT * FROM {table} WHERE {condition}")
            csv.writer(file).writerows(cursor.fetchall())


def bare_delete(db):
    db.run(*(f"DELETE FROM {table} WHERE {condition}" for table, condition in CONDITIONS.items()))


def erase(trash, rows):
    seconds, erasure = timed(trash.erase, "users", 1, cascade=True)
    assert sum(erasure.counts.values()) == rows
    return seconds


def gdpr_assist(db):
    """Django's settings are for a whole process, so it gets one of its own."""
    command = [sys.executable, "-m", "benchmarks.speed.gdpr_assist_project", db.url]
    return float(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)


def measure(db, rows, repeat, long_ledger):
    """Return the best time of each side, and the most memory that an export took."""
    trash, times = create(db, rows), defaultdict(list)
    add_person(db, 1, rows)
    with tempfile.TemporaryDirectory() as folder:
        for _ in range(repeat):
            times["SELECT"].append(timed(select_to_file, db, Path(folder, "rows.csv"))[0])
            seconds, export = timed(trash.export, "users", 1, cascade=True, out=Path(folder, "rows.zip"))
            assert sum(export.counts.values()) == rows
            times["export"].append(seconds)
        tracemalloc.start()
        trash.export("users", 1, cascade=True, out=Path(folder, "rows.zip"))
        memory = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    bare_delete(db)

    def run(name, size, side):
        add_person(db, 1, size)
        times[name].append(side())
        assert db.column("SELECT id FROM users") == [2]

    if importlib.util.find_spec("gdpr_assist"):
        run("gdpr-assist", rows, lambda: gdpr_assist(db))
    for first, entries in ((0, SHORT_LEDGER), (SHORT_LEDGER, long_ledger)):
        fill_ledger(db, first, entries)
        for _ in range(repeat):
            run(("DELETE", entries), rows, lambda: timed(bare_delete, db)[0])
            run(("erase", entries), rows, lambda: erase(trash, rows))
            run(("small", entries), 11, lambda: erase(trash, 11))
    return {name: min(seconds) for name, seconds in times.items()}, memory


def report(kind, new_database, rows=100_000, repeat=3, long_ledger=100_000):
    with new_database() as db:
        best, memory = measure(db, rows, repeat, long_ledger)
    pairs = [
        (f"export, in {memory / 1e6:.1f} MB of Python's memory", "export", "SELECT to a CSV file", "SELECT"),
        (
            f"erase, {SHORT_LEDGER} entries in the ledger",
            ("erase", SHORT_LEDGER),
            "bare DELETE",
            ("DELETE", SHORT_LEDGER),
        ),
        (f"erase, {long_ledger:,} entries", ("erase", long_ledger), "bare DELETE", ("DELETE", long_ledger)),
        (
            f"erase of 11 rows, {long_ledger:,} entries",
            ("small", long_ledger),
            f"with {SHORT_LEDGER}",
            ("small", SHORT_LEDGER),
        ),
        ("erase", ("erase", SHORT_LEDGER), "django-gdpr-assist", "gdpr-assist"),
    ]
    lines = [
        (title, duration(best[ours]), other, duration(best[theirs]), f"{best[ours] / best[theirs]:.2f}x")
        for title, ours, other, theirs in pairs
        if theirs in best
    ]
    print_table(f"Privacy on {kind}, {rows:,} rows", ("reprieve", "time", "beside", "time", "ratio"), lines)
    if "gdpr-assist" not in best:
        print("django-gdpr-assist is not installed. `scripts/bench --suite privacy` installs it.")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--engine", action="append", choices=ENGINES, help="by default, postgresql")
    parser.add_argument("--rows", type=int, default=100_000)
    parser.add_argument("--repeat", type=int, default=3)
    parser.add_argument("--ledger", type=int, default=100_000, help="entries in the long ledger")
    options = parser.parse_args()
    for kind in options.engine or ["postgresql"]:
        with databases(kind) as new_database:
            report(kind, new_database, options.rows, options.repeat, options.ledger)


if __name__ == "__main__":
    main()
