"""Time reprieve beside hand-written SQL and the peers, as ratios from one run.

scripts/bench [--engine postgresql] [--suite tree] [--rows 11] [--only library] [--chart FILE.svg]
"""

import argparse

from benchmarks import django_reads, jobs, privacy, purge, sqlalchemy_reads
from benchmarks.databases import ENGINES, databases
from benchmarks.speed import chart, latency, shapes, tree

SUITES = ("tree", "latency", "million", "shapes", "purge", "jobs", "privacy", "reads")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--engine", action="append", choices=ENGINES)
    parser.add_argument("--suite", action="append", choices=SUITES)
    parser.add_argument("--rows", action="append", type=int, choices=tree.SIZES, help="sizes of the tree")
    parser.add_argument("--only", action="append", help="contenders or shapes whose name contains this")
    parser.add_argument("--chart", help="draw the largest tree on the first engine")
    parser.add_argument("--plain-owner", action="store_true", help="on PostgreSQL, be an owner who is no superuser")
    options = parser.parse_args()
    suites, only, drawn = options.suite or SUITES, options.only or [""], None
    for kind in options.engine or ENGINES:
        with databases(kind, superuser=not options.plain_owner) as new_database:
            if "tree" in suites:
                timings = tree.compare(kind, new_database, options.rows or tree.SIZES, only)
                drawn = drawn or timings
            if "latency" in suites:
                latency.compare(kind, new_database, only)
            if "million" in suites:
                tree.million(kind, new_database, only)
            if "shapes" in suites:
                shapes.compare(kind, new_database, only)
            if "purge" in suites:
                purge.report(kind, new_database)
            if "jobs" in suites:
                jobs.report(kind, new_database)
            if "privacy" in suites:
                privacy.report(kind, new_database)
            if "reads" in suites:
                sqlalchemy_reads.report(kind, new_database)
                django_reads.report(kind, new_database)
    if options.chart and drawn:
        chart.draw(drawn, options.chart)


if __name__ == "__main__":
    main()
