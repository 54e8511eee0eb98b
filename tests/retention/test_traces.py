"""What is left of an erased person in the bytes of a SQLite file."""

from pathlib import Path

import pytest

from tests.retention.support import insert

pytestmark = pytest.mark.engines("sqlite")

INDEXES = {
    "CREATE VIRTUAL TABLE by_triggers USING fts5(bio, content='people', content_rowid='id')": (
        "INSERT INTO by_triggers (rowid, bio) VALUES (new.id, new.bio)",
        "INSERT INTO by_triggers (by_triggers, rowid, bio) VALUES ('delete', old.id, old.bio)",
    ),
    "CREATE VIRTUAL TABLE copied USING FTS4(bio)": (
        "INSERT INTO copied (rowid, bio) VALUES (new.id, new.bio)",
        "DELETE FROM copied WHERE rowid = old.id",
    ),
    "CREATE VIRTUAL TABLE bare USING fts5(bio, content='')": (
        "INSERT INTO bare (rowid, bio) VALUES (new.id, new.bio)",
        "INSERT INTO bare (bare, rowid, bio) VALUES ('delete', old.id, old.bio)",
    ),
}


def traces(db):
    path = Path(db.engine.url.database)
    stored = b"".join(each.read_bytes() for each in path.parent.glob(f"{path.name}*"))
    return [word for word in (b"zanzibar", b"quokka") if word in stored]


@pytest.mark.parametrize(
    "journal, marks, deleted", [("wal", False, False), ("persist", True, True), ("wal", False, True)]
)
def test_an_erase_leaves_no_word_in_full_text_indexes_or_statistics(db, journal, marks, deleted):
    db.rows(f"PRAGMA journal_mode = {journal}")
    db.run("CREATE TABLE people (id integer PRIMARY KEY, email text UNIQUE, bio text)", *INDEXES)
    for number, (adding, removing) in enumerate(INDEXES.values()):
        db.run(
            f"CREATE TRIGGER adding_{number} AFTER INSERT ON people BEGIN {adding}; END",
            f"CREATE TRIGGER removing_{number} AFTER DELETE ON people BEGIN {removing}; END",
        )
    insert(
        db, "people", "id email bio", [(1, "quokka@example.org", "from zanzibar"), (2, "b@example.org", "from oslo")]
    )
    db.run(
        'CREATE VIRTUAL TABLE "by hand" USING fts5(bio, content = people, content_rowid = id)',
        """INSERT INTO "by hand" ("by hand") VALUES ('rebuild')""",
        "ANALYZE",
        "PRAGMA writable_schema = ON",  # Not every build of SQLite makes this table.
        "CREATE TABLE IF NOT EXISTS sqlite_stat4 (tbl, idx, neq, nlt, ndlt, sample)",
        "PRAGMA writable_schema = OFF",
        """INSERT INTO sqlite_stat4 VALUES ('people', 'sqlite_autoindex_people_1', '1 1', '1 1', '1 1',
           CAST(x'033109' || 'quokka@example.org' AS blob))""",
    )
    trash = db.trash({"tables": {"people": {"triggers": "run"}}}, mark=["people"] * marks)
    if deleted:
        trash.delete("people", 1)
    assert traces(db) == [b"zanzibar", b"quokka"]
    assert trash.deletion(trash.erase("people", 1).id).closed_at
    assert traces(db) == []
    for index in ("by_triggers", "copied", "bare", '"by hand"'):
        assert db.column(f"SELECT rowid FROM {index} WHERE {index} MATCH 'oslo OR zanzibar'") == [2]
