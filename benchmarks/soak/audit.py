"""Check a database that no client is writing to any more."""

from collections import Counter
from datetime import timedelta
from functools import partial
from itertools import product

import reprieve
from benchmarks.soak import planner
from benchmarks.soak.planner import KEPT, TABLES


def audit(database):
    """Describe every fault. It finishes jobs and interrupted purges, and ends by restoring all of the team KEPT."""
    trash = reprieve.Trash(database.engine, config=planner.CONFIG)
    faults = _finish_jobs(trash) + planner.orphans(database)
    trash.purge(older_than=timedelta(days=1))
    deletions = _all(partial(trash.deletions, state=None))
    places = {table: Counter(_live(database, table)) for table in TABLES}
    for deletion in deletions:
        if deletion.id is None:
            faults.append(f"half deletion: {deletion.counts} are marked with a stamp that the ledger does not have")
        elif deletion.state == "restorable":
            faults += _count_rows(trash, deletion, places)
    for table in TABLES:
        purged = sum(each.counts.get(table, 0) for each in deletions if each.state in ("purging", "purged"))
        faults += _account_for_rows(database, table, places[table], purged)
    return faults or _restore_kept(database, trash)


def _finish_jobs(trash):
    """Finish the jobs. Of those that stop, cancel a delete, and have a restore bring back parents or leave rows."""
    refusals = []
    while jobs := trash.work(jobs=[job.deletion for job in trash.jobs()]).jobs:
        refusals.clear()
        for job, with_parents in product(jobs, (True, False)):
            try:
                trash.restore(job.deletion, partial=True, with_parents=with_parents)
                break
            except reprieve.Refused as refusal:
                refusals.append(f"stuck: the job of deletion {job.deletion}: {job.stopped_because} Then: {refusal}")
        else:
            return refusals
    return []


def _all(pages):
    page = pages(limit=1000)
    found = list(page)
    while page.next:
        page = pages(limit=1000, after=page.next)
        found += page
    return found


def _live(database, table):
    return database.rows(f"SELECT id, name FROM {table} t WHERE {planner.is_live(table, 't')}")


def _count_rows(trash, deletion, places):
    found = {}
    for table in TABLES:
        if rows := _all(partial(trash.rows, deletion.id, table)):
            places[table].update((row.values["id"], row.values["name"]) for row in rows)
            found[table] = len(rows)
    if found != deletion.counts or not found:
        yield f"ledger: deletion {deletion.id} counts {deletion.counts}, but holds {found}"


def _account_for_rows(database, table, places, purged):
    teams = dict(database.rows("SELECT id, team FROM birth WHERE kind = :table", table=table))
    for (row_id, name), times in places.items():
        if times > 1:
            yield f"doubled: {table} {row_id} is in {times} places"
        if row_id not in teams or name != planner.name_of(row_id):
            yield f"changed: {table} {row_id}, named {name}, was never inserted"
    gone = teams.keys() - {row_id for row_id, _ in places}
    yield from (f"lost: {table} {row_id} was never due to be purged" for row_id in gone if teams[row_id] == KEPT)
    if len(gone) != purged:
        yield f"lost: {len(gone)} rows of {table} are gone, and the ledger says that {purged} were purged"


def _restore_kept(database, trash):
    try:
        while newest := trash.deletions(scope=KEPT, limit=1):
            trash.restore(newest[0].id, with_parents=True)
    except reprieve.ReprieveError as error:
        return [f"half deletion: deletion {newest[0].id} cannot be restored: {error}"]
    live = {row_id for table in TABLES for row_id, _ in _live(database, table)}
    kept = database.rows("SELECT kind, id FROM birth WHERE team = :team", team=KEPT)
    missing = [f"lost: {table} {row_id} did not come back" for table, row_id in kept if row_id not in live]
    return missing + planner.orphans(database)
