"""The state machines' view of PostgreSQL, MySQL and SQLite."""

import itertools
import multiprocessing
import os
import re
import signal
from collections import Counter
from contextlib import contextmanager, suppress
from unittest import mock

import sqlalchemy as sa
from hypothesis import note
from hypothesis import strategies as st

import reprieve
from reprieve.sql.storage import key_sets
from tests.laws.schemas import KEEPING, Shapes
from tests.laws.store import InjectedFault, Store

ACTIONS = {"cascade": " ON DELETE CASCADE", "unlink": " ON DELETE SET NULL", "restrict": ""}
WRITE = re.compile(r"\b(INSERT INTO|DELETE FROM|UPDATE \S+ SET)\b")
SPARED = re.compile(r"^\s*(ROLLBACK|RELEASE|DROP)\b|closed_at IS NULL")
"""Undoing and tidying up, which fail only with the connection, and the compaction that follows a committed erase."""


class SqlStore(Store):
    mishaps = ("fault", "fault in the caller's transaction", "the caller rolls back", "kill before commit")
    interruptions = ("fault", "kill")

    def __init__(self, new_database, *, catch_deletes=False, retentions=False, adopting=False, keeping=False):
        self.new_database = new_database
        self.catch_deletes = catch_deletes
        self.retentions = retentions
        self.adopting = adopting
        if keeping:
            self.shapes = KEEPING
        if catch_deletes:
            self.shapes = Shapes(sources=("foreign key",))

    @contextmanager
    def open(self, schema, rows, draw):
        self.schema = schema
        inline_rows = draw(st.sampled_from((key_sets.INLINE_ROWS, 0, 1, 2)))
        note(f"key_sets.INLINE_ROWS = {inline_rows}")
        with self.new_database() as self.db, mock.patch.object(key_sets, "INLINE_ROWS", inline_rows):
            self._create(rows)
            config = {"links": {links[0].name: _declaration(links) for links in _declared(schema)}}
            if self.retentions:
                config |= {"retention": "0s", "tables": {schema.tables[0].name: {"retention": "7y"}}}
            if self.shapes is KEEPING:
                config["tables"] = {table.name: {"personal": ["shade"], "about": []} for table in schema.tables}
                for link in schema.links:
                    config["tables"][link.child]["about"] += link.columns * (link.rule != "ignore")
            marked = [table.name for table in schema.tables if table.marks and not self.adopting]
            note(f"trash = db.trash({config}, mark={marked}, catch_deletes={self.catch_deletes})")
            self.trash = self.db.trash(config, mark=marked, catch_deletes=self.catch_deletes)
            self._find_tables()
            yield

    def _find_tables(self):
        inspector = sa.inspect(self.db.engine)
        self.all_tables = inspector.get_table_names()
        if self.db.kind == "postgresql":
            self.all_tables += [f'reprieve"."{name}' for name in inspector.get_table_names("reprieve")]

    def migrate(self, *statements, **told):
        """Change the schema and install, from then on with no configuration but what was recorded."""
        self.trash = reprieve.Trash(self.db.engine)
        self.trash.suspend()
        self._run(*statements)
        note(f"trash.install(**{told})")
        self.trash.install(**told)
        self._find_tables()

    def insert(self, table, values):
        self._run(_insert(table, [values]))

    def update(self, table, values, changes):
        assignments = ", ".join(f"{column} = {_literal(value)}" for column, value in changes.items())
        self._run(f"UPDATE {table} SET {assignments} WHERE tag = {values['tag']}")

    def delete(self, table, tags):
        self._run(f"DELETE FROM {table} WHERE tag IN ({', '.join(map(str, tags))})")

    def read(self, table):
        columns = self.schema.columns(table)
        marker = "deleted_at" if self.schema.table(table).marks else "NULL"
        found = self.db.rows(f"SELECT {', '.join(columns)}, {marker} FROM {table}")
        return [(dict(zip(columns, values, strict=True)), stamp is not None) for *values, stamp in found]

    def fingerprint(self):
        return {table: Counter(map(repr, self.db.rows(f'SELECT * FROM "{table}"'))) for table in self.all_tables}

    def attempt(self, call, mishap, position):
        if mishap == "fault":
            with self._failing(position):
                return call(self.trash)
        if mishap.startswith("kill"):
            doomed = multiprocessing.get_context("fork").Process(
                target=self._die, args=[call, position, mishap != "kill"]
            )
            doomed.start()
            doomed.join()
            assert doomed.exitcode in (0, -signal.SIGKILL)
            raise InjectedFault
        with self.db.engine.connect() as connection:
            connection.begin()
            joined = self.trash.using(connection)
            if mishap == "the caller rolls back":
                call(joined)
                connection.rollback()
                raise InjectedFault
            try:
                with self._failing(position):
                    return call(joined)
            finally:
                connection.commit()

    def _die(self, call, position, before_commit):
        """Make the call in a forked process, which kills itself at a statement or just short of its first commit."""
        self.inherited_pool = self.db.engine.pool  # Kept from the collector: its connections are the parent's.
        self.db.engine.dispose(close=False)
        sent = []

        def kill_if(due):
            if due:
                os.kill(os.getpid(), signal.SIGKILL)

        @sa.event.listens_for(self.db.engine, "before_cursor_execute")
        def count(_connection, _cursor, statement, *_):
            kill_if(len(sent) == position)
            sent.append(statement)

        @sa.event.listens_for(self.db.engine, "commit")
        def commit(_connection):
            kill_if(before_commit and any(map(WRITE.search, sent)))

        with suppress(reprieve.Refused, reprieve.NotFound, reprieve.UsageError):
            call(self.trash)

    @contextmanager
    def _failing(self, position):
        sent = itertools.count()

        def count(_connection, _cursor, statement, *_):
            if not SPARED.search(statement) and next(sent) == position:
                raise InjectedFault(statement)

        sa.event.listen(self.db.engine, "before_cursor_execute", count)
        try:
            yield
        finally:
            sa.event.remove(self.db.engine, "before_cursor_execute", count)

    def _create(self, rows):
        """Load the rows before foreign keys are checked, since NOT NULL references may form cycles."""
        inline = self.db.kind == "sqlite"
        tables, later = [], []
        for table in self.schema.tables:
            keys = [_foreign_key(link) for link in self.schema.links_from(table.name) if link.has_foreign_key]
            parts = _columns(self.schema, table) + (keys if inline else [])
            parts = ["deleted_at {stamp}"] * (self.adopting and table.marks) + parts
            tables.append(f"CREATE TABLE {table.name} ({', '.join(parts)})")
            later += [] if inline else [f"ALTER TABLE {table.name} ADD {key}" for key in keys]
        self._run(*tables)
        deferring = ["BEGIN", "PRAGMA defer_foreign_keys = ON"] if inline else []
        self._run(*deferring, *(_insert(name, values) for name, values in rows.items() if values), *later)

    def _run(self, *statements):
        note(f"db.run({', '.join(map(repr, statements))})")
        self.db.run(*statements)


def _foreign_key(link):
    # Config must win over the action of a foreign key, even one that would destroy or change the child.
    action = link.rule if link.source == "foreign key" else "restrict" if link.rule == "cascade" else "cascade"
    columns, targets = ", ".join(link.columns), ", ".join(link.parent_columns)
    return f"FOREIGN KEY ({columns}) REFERENCES {link.parent} ({targets}){ACTIONS[action]}"


def _columns(schema, table):
    required = {
        *table.key,
        "tag",
        *(c for link in schema.links_from(table.name) if link.required for c in link.columns),
    }
    parts = []
    for column in schema.columns(table.name):
        text = column.endswith("_type") or (schema.text_keys and column not in ("tag", "shade"))
        parts.append(f"{column} {'varchar(8)' if text else 'integer'}{' NOT NULL' * (column in required)}")
    for columns in schema.unique(table.name):
        parts.append(f"{'PRIMARY KEY' if columns == table.key else 'UNIQUE'} ({', '.join(columns)})")
    return parts


def _declared(schema):
    groups = (links for table in schema.tables for links in schema.references(table.name))
    return [links for links in groups if links[0].source != "foreign key"]


def _declaration(links):
    link = links[0]
    if link.source == "override":
        return link.rule
    if link.type_column:
        parents = {each.parent: each.parent for each in links}
        return {"rule": link.rule, "type_column": link.type_column, "parents": parents}
    return {"rule": link.rule, "parent": link.parent, "parent_columns": list(link.parent_columns)}


def _insert(table, rows):
    columns = list(rows[0])
    tuples = (f"({', '.join(_literal(values[column]) for column in columns)})" for values in rows)
    return f"INSERT INTO {table} ({', '.join(columns)}) VALUES {', '.join(tuples)}"


def _literal(value):
    return "NULL" if value is None else repr(value)
