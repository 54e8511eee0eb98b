"""What any release stored has to open, whole, in this one."""

import sqlite3
import subprocess
from contextlib import closing

import pytest

import reprieve
from reprieve.sql.catalog import FORMAT
from tests.formats.record import FOLDER, TABLES, client


def load(db, script):
    if db.kind == "sqlite":
        with closing(sqlite3.connect(db.engine.url.database)) as connection:
            connection.executescript(script)
        return
    command = (
        [*client(db, "psql"), "-v", "ON_ERROR_STOP=1"] if db.kind == "postgresql" else client(db, "mariadb", "mysql")
    )
    subprocess.run(command, input=script, check=True, stdout=subprocess.DEVNULL, encoding="utf-8")


@pytest.mark.parametrize("version", range(1, FORMAT + 1))
def test_a_stored_trash_restores_to_the_first_data(db, new_database, version):
    load(db, (FOLDER / f"{version}-{db.kind}.sql").read_text(encoding="utf-8"))
    trash = reprieve.Trash(db.engine)
    trash.install()
    first, held = trash.deletion(1), trash.deletion(3)
    assert (first.label, first.by, first.reason, first.scope) == ("Aiko", "admin", "left", "design")
    assert (held.hold, held.counts) == ("audit", {"teams": 1, "people": 1, "tasks": 1})
    assert (held.purge_at - held.stamp).days == 36500
    for deletion in (3, 1, 4, 2):
        trash.restore(deletion)
    with new_database() as untouched:
        untouched.run(*TABLES)
        assert db.snapshot() == untouched.snapshot()


def test_a_newer_format_is_refused(db):
    db.run(*TABLES)
    db.trash()
    db.run(f"UPDATE reprieve{'.' if db.kind == 'postgresql' else '_'}catalog SET format = {FORMAT + 1}")
    with pytest.raises(reprieve.Unsupported, match="Upgrade reprieve"):
        reprieve.Trash(db.engine).deletions()
