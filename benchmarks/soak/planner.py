"""The soak's database: a team planner with marked and moved tables, a diamond, a tree and every rule that binds."""

import zlib
from typing import NamedTuple

from tests.retention.support import own


class Reference(NamedTuple):
    column: str
    parent: str
    action: str | None
    """The foreign key's ON DELETE action. None stands for a cascading link that only config knows of."""
    optional: bool = False


TABLES = {
    "project": [],
    "resource": [],
    "assignment": [
        Reference("project_id", "project", "CASCADE"),
        Reference("resource_id", "resource", "CASCADE"),
        Reference("reviewer_id", "resource", "SET NULL", optional=True),
    ],
    "note": [
        Reference("assignment_id", "assignment", "CASCADE"),
        Reference("reply_to", "note", "CASCADE", optional=True),
    ],
    "invoice": [
        Reference("project_id", "project", "NO ACTION"),
        Reference("assignment_id", "assignment", "SET NULL", optional=True),
    ],
    "bookmark": [Reference("assignment_id", "assignment", None), Reference("project_id", "project", "CASCADE")],
}
MARKED = ("project", "assignment", "invoice")
CONFIG = {
    "links": {
        f"{table}.{reference.column}": {"parent": reference.parent, "rule": "cascade"}
        for table, references in TABLES.items()
        for reference in references
        if reference.action is None
    }
}

KEPT, MORTAL = TEAMS = ("kept", "mortal")
"""Rows refer only to their own team's. Every deletion in the team KEPT is put on hold, so none of its rows may go."""


def create(database):
    """Make the tables, and `birth`, which gets a row in the same transaction as each of theirs."""
    database.run("CREATE TABLE birth (id bigint PRIMARY KEY, kind varchar(20) NOT NULL, team varchar(8) NOT NULL)")
    for table, references in TABLES.items():
        parts = ["id bigint PRIMARY KEY", "team varchar(8) NOT NULL", "name varchar(20) NOT NULL"]
        parts += [f"{each.column} bigint{'' if each.optional else ' NOT NULL'}" for each in references]
        parts += [
            f"FOREIGN KEY ({each.column}) REFERENCES {each.parent} (id) ON DELETE {each.action}"
            for each in references
            if each.action
        ]
        indexes = [f"CREATE INDEX {table}_{each.column} ON {table} ({each.column})" for each in references]
        database.run(f"CREATE TABLE {table} ({', '.join(parts)})", *indexes)
    database.trash(CONFIG, mark=MARKED)


def name_of(row_id):
    """Derive a row's name from its id, so that the audit can tell if a value changed."""
    return f"{zlib.crc32(str(row_id).encode()):08x}"


def is_live(table, alias):
    return f"{alias}.deleted_at IS NULL" if table in MARKED else "1 = 1"


def orphans(database):
    """Describe each live row that refers to a parent that is not live. Each query sees one moment of the data.

    A parent that a job has marked may have live children until the job ends.
    """
    unfinished = f"SELECT stamp FROM {own(database, 'deletions')} WHERE state = 'deleting'"

    def counts_as_live(table):
        return f"({is_live(table, 'p')} OR p.deleted_at IN ({unfinished}))" if table in MARKED else "1 = 1"

    return [
        f"orphan: {table} {row_id} is live, but its {each.column} {parent_id} is not"
        for table, references in TABLES.items()
        for each in references
        for row_id, parent_id in database.rows(
            f"SELECT c.id, c.{each.column} FROM {table} c "
            f"LEFT JOIN {each.parent} p ON p.id = c.{each.column} AND {counts_as_live(each.parent)} "
            f"WHERE {is_live(table, 'c')} AND c.{each.column} IS NOT NULL AND p.id IS NULL"
        )
    ]
