"""Soak each SQL engine: clients write, delete, restore, purge and run jobs while they and the server are killed.

The servers are started for the purpose, and removed afterwards. The exit status is 1 if anything is amiss.
"""

import argparse
import json
import multiprocessing
import random
import sys
import tempfile
import time
from collections import Counter
from contextlib import ExitStack
from pathlib import Path

from benchmarks.soak import planner
from benchmarks.soak.audit import audit
from benchmarks.soak.client import WEIGHTS, Client
from tests.support.database import empty_database
from tests.support.servers import SERVERS, NotInstalled

ENGINES = ("sqlite", *SERVERS)
SECONDS_BETWEEN_KILLS = 0.7
SECONDS_BETWEEN_CRASHES = 12
SECONDS_TO_RECONNECT = 3
"""For this long after the server is back, a client may still find its connection dead."""


def torment(database, server, journal, clients, seconds, chance):
    """Run the clients for `seconds` of the server's uptime. Return how many were killed, and the outages."""
    database.engine.dispose()

    def start():
        client = Client(database.kind, database.url, chance.random())
        process = multiprocessing.get_context("fork").Process(target=client.work, args=[journal], daemon=True)
        process.start()
        return process

    def kill(process):
        process.kill()
        process.join()

    running = [start() for _ in range(clients)]
    kills, outages = 0, []
    crashes = sorted(chance.uniform(0.1, 0.9) * seconds for _ in range(max(1, int(seconds / SECONDS_BETWEEN_CRASHES))))
    elapsed = 0
    try:
        while elapsed < seconds:
            time.sleep(pause := chance.uniform(0, 2 * SECONDS_BETWEEN_KILLS))
            elapsed += pause
            kill(running.pop(chance.randrange(clients)))
            running.append(start())
            kills += 1
            if server and crashes and elapsed > crashes[0]:
                crashes.pop(0)
                outages.append(crash(server))
    finally:
        for process in running:
            kill(process)
    return kills, outages


def crash(server):
    """Stop the server with no shutdown, so that it has to recover from its log. Return the time it was away."""
    began = time.time()
    server.process.send_signal(server.stop_signal)
    server.process.wait()
    server.start()
    return began, time.time() + SECONDS_TO_RECONNECT


def is_fault(entry, outages):
    if entry["outcome"] == "database error":
        return not any(entry["started"] <= ended and began <= entry["ended"] for began, ended in outages)
    return entry["outcome"] == "fault"


def soak(kind, clients, seconds, seed):
    """Soak one engine, print what was done, and return the faults."""
    with ExitStack() as resources:
        folder = Path(resources.enter_context(tempfile.TemporaryDirectory()))
        server = resources.enter_context(SERVERS[kind](durable=True)) if kind in SERVERS else None
        database = resources.enter_context(empty_database(kind, server and server.url, folder))
        planner.create(database)
        kills, outages = torment(database, server, folder / "journal", clients, seconds, random.Random(seed))
        entries = [json.loads(line) for line in (folder / "journal").read_text().splitlines()]
        faults = [entry["detail"] for entry in entries if is_fault(entry, outages)] + audit(database)
    print(f"{kind}: {clients} clients for {seconds:g} s, {kills} clients killed, {len(outages)} server crashes")
    for action in WEIGHTS:
        outcomes = Counter(entry["outcome"] for entry in entries if entry["action"] == action)
        print(f"  {action:13}", ", ".join(f"{count:,} {outcome}" for outcome, count in outcomes.most_common()))
        if not outcomes["done"]:
            faults.append(f"untested: no {action} was completed. Give the soak more --seconds.")
    return list(dict.fromkeys(faults))


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks.soak", description=__doc__)
    parser.add_argument("--engine", action="append", choices=ENGINES, help="may be repeated (default: all)")
    parser.add_argument("--seconds", type=float, default=60, help="for each engine (default: 60)")
    parser.add_argument("--clients", type=int, default=8, help="processes at once (default: 8)")
    parser.add_argument("--seed", type=int, default=0, help="fixes the choices, though not their timing (default: 0)")
    options = parser.parse_args()
    if options.clients < 1 or not 0 < options.seconds <= 86_400:
        parser.error("it needs at least one client, and up to a day of --seconds")
    failed = False
    for kind in options.engine or ENGINES:
        try:
            faults = soak(kind, options.clients, options.seconds, options.seed)
        except NotInstalled as error:
            faults = [f"{kind} is untested: {error}. Install it, or choose others with --engine."]
        print(*faults[:10], f"  faults found: {len(faults)}", sep="\n", flush=True)
        failed |= bool(faults)
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
