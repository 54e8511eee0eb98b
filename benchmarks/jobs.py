"""Time a tenant's delete, restore and erase in the background, beside the same in one transaction.

    python -m benchmarks.jobs [--rows 100000] [--engine postgresql] [--way moved] [--only-delete]

A writer updates the tenant's rows throughout. Each job is also timed with a tenth of the rows, and two deletes with one
worker and with two.
"""

import argparse
import multiprocessing
import random
import resource
import time
from contextlib import contextmanager, suppress
from itertools import pairwise

import sqlalchemy as sa

from benchmarks.databases import ENGINES, databases
from benchmarks.speed.measure import divided, duration, numbers, print_table, settle, timed

WAYS = ("moved", "marked")
VERBS = ("delete", "restore", "erase", "erase when deleted")
TABLES = ("tenants", "projects", "tasks")
TASKS_PER_PROJECT = 100
SECONDS_BETWEEN_WRITES = 0.02
CREATED = "'2020-01-01 10:11:12'"
FORK = multiprocessing.get_context("fork")


def prepare(db, way, rows, tenants):
    """Give each tenant about `rows` rows."""
    projects = max(rows // (TASKS_PER_PROJECT + 1), 1)
    db.run(
        "CREATE TABLE tenants (id int PRIMARY KEY, name varchar(80), created_at {stamp})",
        """CREATE TABLE projects (id int PRIMARY KEY, tenant_id int NOT NULL, name varchar(80), created_at {stamp},
           FOREIGN KEY (tenant_id) REFERENCES tenants (id) ON DELETE CASCADE)""",
        """CREATE TABLE tasks (id int PRIMARY KEY, project_id int NOT NULL, name varchar(80),
           FOREIGN KEY (project_id) REFERENCES projects (id) ON DELETE CASCADE)""",
        f"INSERT INTO tenants SELECT n, 'tenant', {CREATED} FROM {numbers(db, tenants)}",
        f"""INSERT INTO projects SELECT n, {divided(db, projects)}, 'project', {CREATED}
            FROM {numbers(db, tenants * projects)}""",
        f"""INSERT INTO tasks SELECT n, {divided(db, TASKS_PER_PROJECT)}, '{"x" * 60}'
            FROM {numbers(db, tenants * projects * TASKS_PER_PROJECT)}""",
        "CREATE INDEX projects_tenant ON projects (tenant_id)",
        "CREATE INDEX tasks_project ON tasks (project_id)",
    )
    trash = db.trash(mark=TABLES if way == "marked" else ())
    settle(db, *TABLES)
    trash.restore(trash.delete("tasks", 0).id)
    return trash, projects


def forked(db, target, *arguments):
    def run():
        db.inherited_pool = db.engine.pool  # Kept from the collector: its connections are the parent's.
        db.engine.dispose(close=False)
        target(*arguments)

    process = FORK.Process(target=run)
    process.start()
    return process


@contextmanager
def writing(db, projects):
    """Update tenant 0's rows from another process. Yield a value that ends as the longest time that one update took."""
    longest, done = FORK.Value("d", 0), FORK.Event()

    def write():
        chance = random.Random(0)
        db.rows("SELECT 1")
        while not done.wait(SECONDS_BETWEEN_WRITES):
            table, size = chance.choice(list(zip(TABLES, (1, projects, projects * TASKS_PER_PROJECT), strict=True)))
            began = time.perf_counter()
            with suppress(sa.exc.OperationalError):  # It has timed out.
                db.run(f"UPDATE {table} SET name = 'written' WHERE id = {chance.randrange(size)}")
            longest.value = max(longest.value, time.perf_counter() - began)

    writer = forked(db, write)
    try:
        yield longest
    finally:
        done.set()
        writer.join()


def work(db, trash, workers=1):
    """Finish the jobs in other processes. Return the time, the longest batch, and by how many MB a worker grew."""
    results = FORK.SimpleQueue()

    def run():
        trash.jobs()
        times, before = [time.perf_counter()], resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
        result = trash.work(jobs=ids, progress=lambda _: times.append(time.perf_counter()))
        grown = (resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before) / 1024
        longest = max((end - start for start, end in pairwise(times)), default=0)
        results.put((result.problems, times[0], times[-1], longest, grown))

    ids = [job.deletion for job in trash.jobs()]
    for process in [forked(db, run) for _ in range(workers)]:
        process.join()
        assert process.exitcode == 0
    problems, starts, ends, longest, grown = zip(*(results.get() for _ in range(workers)), strict=True)
    assert not any(problems) and not trash.jobs(), problems
    return max(ends) - min(starts), max(longest), max(grown)


def measure(new_database, way, rows, verbs, background):
    """Return for each verb the time to return, the total time, the longest batch, the longest wait and the growth."""
    with new_database() as db:
        trash, projects = prepare(db, way, rows, 2)
        before, found = trash.count("tasks", up_to=2**30), {}
        calls = {
            "delete": lambda: trash.delete("tenants", 0, background=background),
            "restore": lambda: trash.restore(trash.deletions()[0].id, background=background),
            "erase": lambda: trash.erase("tenants", 0, background=background),
            "erase when deleted": lambda: trash.erase("tenants", 1, background=background),
        }
        for (verb, call), left in zip(calls.items(), (before // 2, before, before // 2, 0), strict=True):
            if verb not in verbs:
                break
            if verb == "erase when deleted":
                trash.delete("tenants", 1)
            with writing(db, projects) as wait:
                returned, _ = timed(call)
                seconds, longest, grown = work(db, trash) if background else (0, returned, 0)
            assert trash.count("tasks", up_to=2**30) == left
            found[verb] = returned, returned + seconds, longest, wait.value, grown
    return found


def two_jobs(new_database, way, rows, workers):
    with new_database() as db:
        trash, _ = prepare(db, way, rows, 2)
        for tenant in range(2):
            trash.delete("tenants", tenant, background=True)
        return work(db, trash, workers)[0]


def report(kind, new_database, rows=100_000, ways=WAYS, verbs=VERBS):
    lines, workers, small, each = [], [], max(rows // 10, 1), min(rows // 2, 500_000)
    for way in ways:
        atomic = measure(new_database, way, rows, verbs, background=False)
        jobs = {size: measure(new_database, way, size, verbs, background=True) for size in (small, rows)}
        for verb, (_, whole, _, waited, _) in atomic.items():
            lines.append(
                (f"{verb}, {way}, atomic", f"{rows:,}", *map(duration, (whole, whole, waited, whole)), "", "", "")
            )
            for size, found in jobs.items():
                returned, total, longest, wait, grown = found[verb]
                times = map(duration, (returned, longest, wait, total))
                ratio = f"{total / whole:.2f}x" if size == rows else ""
                lines.append(
                    ("  as a job", f"{size:,}", *times, ratio, f"{total / size * 1e6:.1f} µs", f"{grown:.0f} MB")
                )
        one, two = (two_jobs(new_database, way, each, count) for count in (1, 2))
        workers.append((way, f"{each:,}", duration(one), duration(two), f"{two / one:.2f}x"))
    header = "rows", "returns in", "longest transaction", "longest wait", "total", "of atomic", "per row", "worker grew"
    print_table(f"{kind}, a tenant", ("", *header), lines)
    print_table(f"{kind}, two deletes", ("", "rows each", "one worker", "two workers", "ratio"), workers)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--rows", type=int, default=100_000)
    parser.add_argument("--engine", nargs="+", choices=ENGINES, default=ENGINES)
    parser.add_argument("--way", nargs="+", choices=WAYS, default=WAYS)
    parser.add_argument("--only-delete", action="store_true")
    options = parser.parse_args()
    for kind in options.engine:
        with databases(kind) as new_database:
            report(kind, new_database, options.rows, options.way, VERBS[:1] if options.only_delete else VERBS)


if __name__ == "__main__":
    main()
