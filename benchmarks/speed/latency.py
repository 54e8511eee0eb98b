"""Small deletes and restores on a network, where round trips are most of the time."""

import statistics
from collections import defaultdict
from contextlib import ExitStack

from benchmarks.speed import tree
from benchmarks.speed.contenders import everyone
from benchmarks.speed.measure import duration, print_table
from tests.support.proxy import distant

DELAY = 0.001
VERBS = ("delete", "restore")


def compare(kind, new_database, only):
    if kind == "sqlite":  # It has no round trips.
        return
    baseline, *others = everyone(kind)
    others = [each for each in others if not each.name.startswith(("CLI", "console", "django-safedelete"))]
    contenders = [baseline, *(each for each in others if any(part in each.name for part in only))]
    seconds = defaultdict(list)
    with ExitStack() as stack:
        for contender in contenders:
            db = stack.enter_context(distant(stack.enter_context(new_database()), DELAY))
            keys = tree.fill(stack, db, contender, (11, 1_000))[11]
        for key in keys:
            for contender in contenders:
                for verb in VERBS:
                    seconds[verb, contender].append(getattr(contender, verb)(key))

    def cell(verb, contender):
        taken, by_hand = (statistics.median(seconds[verb, each]) for each in (contender, baseline))
        return duration(taken) if contender is baseline else f"{taken / by_hand:.2f}x"

    rows = [(each.name, *(cell(verb, each) for verb in VERBS)) for each in contenders]
    print_table(f"{kind}, 11 rows, with {duration(DELAY)} added to each round trip", ("", *VERBS), rows)
