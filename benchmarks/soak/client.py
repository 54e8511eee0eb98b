"""One process of the soak: it writes at random until it is killed."""

import json
import logging
import random
import time
import traceback
from datetime import timedelta

import sqlalchemy as sa

import reprieve
from benchmarks.soak import planner
from benchmarks.soak.planner import KEPT, TABLES, TEAMS
from reprieve.sql.verbs import restore_job
from reprieve.sql.verbs.background.starting import Repeated
from tests.retention.support import own
from tests.support.database import Database

WEIGHTS = {"insert": 40, "repoint": 10, "delete": 16, "restore": 12, "restore_row": 4, "purge": 3, "watch": 4}
WEIGHTS |= {"start_delete": 4, "start_restore": 3, "cancel": 6, "work_on_jobs": 6}
CHOICES = 6
"""Clients choose among this many of a table's newest rows, so that they often want the same one."""
FORGETFULNESS = 0.1
"""How often a client leaves out the filter on `deleted_at`, which the guards then have to make up for."""


class NothingToDo(Exception):
    """There is no row or deletion to act on yet."""


class ParentPurged(Exception):
    """The chosen parent was deleted and purged before the write, and no foreign key is there to object."""


EXPECTED = (
    ParentPurged,
    reprieve.Blocked,
    Repeated,
    reprieve.RestoreRefused,
    reprieve.OnHold,
    reprieve.NotFound,
    reprieve.Contention,
    # The application's own statements meet guards, foreign keys and deadlocks. Those of reprieve are never raw.
    sa.exc.IntegrityError,
    sa.exc.OperationalError,
)


class Client:
    def __init__(self, kind, url, seed):
        self.database = Database(kind, url)
        self.random = random.Random(seed)
        self.trash = None

    def work(self, journal_path):
        """Act for ever, adding a line to the journal for each action."""
        logging.getLogger("sqlalchemy.pool").setLevel(logging.CRITICAL)  # It reports each connection that a crash cut.
        restore_job.TRIED_ROWS = self.random.choice(
            (1, restore_job.TRIED_ROWS)
        )  # With 1, each deletion counts as large.
        with open(journal_path, "ab", buffering=0) as journal:
            while True:
                [action] = self.random.choices(list(WEIGHTS), list(WEIGHTS.values()))
                entry = {"action": action, "outcome": "done", "started": time.time()}
                try:
                    self.trash = self.trash or reprieve.Trash(self.database.engine, config=planner.CONFIG)
                    if faults := getattr(self, action)(self.random.choice(TEAMS)):
                        entry |= {"outcome": "fault", "detail": "\n".join(faults)}
                except NothingToDo:
                    continue
                except EXPECTED as error:
                    entry["outcome"] = type(error).__name__
                    time.sleep(0.01)
                except Exception as error:
                    outcome = (
                        "database error" if isinstance(error, reprieve.DatabaseError | sa.exc.DBAPIError) else "fault"
                    )
                    entry |= {"outcome": outcome, "detail": traceback.format_exc()}
                    time.sleep(0.1)
                journal.write(json.dumps(entry | {"ended": time.time()}).encode() + b"\n")

    def row_id_in(self, table, team):
        """Choose a row without locking it, so another client may be deleting it. Now and then it is marked already."""
        condition = "1 = 1" if self.random.random() < FORGETFULNESS else planner.is_live(table, "t")
        query = f"SELECT id FROM {table} t WHERE team = :team AND {condition} ORDER BY id DESC"
        if found := self.database.column(f"{query} LIMIT {CHOICES}", team=team):
            return self.random.choice(found)
        raise NothingToDo

    def deletion(self, team):
        if found := self.trash.deletions(scope=team, limit=CHOICES):
            return self.random.choice(found)
        raise NothingToDo

    def write(self, references, *statements, **values):
        """Roll back a reference to a row that is nowhere. One to a marked or moved row is left to the guards."""
        with self.database.engine.begin() as connection:
            for statement in statements:
                connection.execute(sa.text(statement), values)
            for each in (each for each in references if each.action is None):
                places = each.parent, own(self.database, f"trash_{each.parent}")
                query = " UNION ALL ".join(f"SELECT id FROM {place} WHERE id = :{each.column}" for place in places)
                if connection.execute(sa.text(query), values).first() is None:
                    raise ParentPurged

    def insert(self, team):
        [table] = self.random.choices(list(TABLES), [1 + len(references) for references in TABLES.values()])
        row_id = time.time_ns() // 1000 * 1000 + self.random.randrange(1000)
        values = {"id": row_id, "team": team, "name": planner.name_of(row_id)}
        for each in TABLES[table]:
            if not each.optional or self.random.random() < 0.5:
                values[each.column] = self.row_id_in(each.parent, team)
        self.write(
            TABLES[table],
            f"INSERT INTO {table} ({', '.join(values)}) VALUES ({', '.join(f':{name}' for name in values)})",
            f"INSERT INTO birth VALUES (:id, '{table}', :team)",
            **values,
        )

    def repoint(self, team):
        table, each = self.random.choice([(table, each) for table in TABLES for each in TABLES[table]])
        self.write(
            [each],
            f"UPDATE {table} SET {each.column} = :{each.column} WHERE id = :id AND {planner.is_live(table, table)}",
            id=self.row_id_in(table, team),
            **{each.column: self.row_id_in(each.parent, team)},
        )

    def delete(self, team, tables=TABLES, background=False):
        table = self.random.choice(list(tables))
        keys = [self.row_id_in(table, team) for _ in range(self.random.choice((1, 1, 2)))]
        options = {"cascade": self.random.random() < 0.7, "scope": team, "background": background}
        if team != KEPT:
            self.trash.delete(table, keys, **options)
            return
        with self.database.engine.begin() as connection:
            joined = self.trash.using(connection)
            if number := joined.delete(table, keys, **options).id:
                joined.hold(number)

    def restore(self, team):
        self.trash.restore(self.deletion(team).id, with_parents=self.random.random() < 0.3)

    def start_delete(self, team):
        self.delete(team, ("project", "resource", "assignment"), background=True)

    def start_restore(self, team):
        options = {name: self.random.random() < 0.3 for name in ("with_parents", "partial")}
        self.trash.restore(self.deletion(team).id, background=True, **options)

    def cancel(self, team):
        if not (jobs := [job for job in self.trash.jobs() if (job.verb, job.scope) == ("delete", team)]):
            raise NothingToDo
        self.trash.restore(self.random.choice(jobs).deletion, background=self.random.random() < 0.5)

    def work_on_jobs(self, _team):
        """Work for a moment, so that jobs stay unfinished while other clients write."""
        if not (ids := [job.deletion for job in self.trash.jobs()]):
            raise NothingToDo
        budget = timedelta(seconds=self.random.uniform(0, 0.3))
        chosen = self.random.sample(ids, min(len(ids), 3))
        self.trash.work(jobs=chosen, batch_size=self.random.randint(1, 5), time_budget=budget)

    def restore_row(self, team):
        deletion = self.deletion(team)
        table = self.random.choice(list(deletion.counts or TABLES))
        if not (rows := self.trash.rows(deletion.id, table)):
            raise NothingToDo
        self.trash.restore_row(table, self.random.choice(rows).ref.key)

    def purge(self, _team):
        self.trash.purge(older_than=timedelta(seconds=self.random.uniform(0, 3)), batch_size=self.random.randint(1, 20))

    def watch(self, _team):
        """Catch an orphan before a later delete hides it."""
        return planner.orphans(self.database)
