import os
import subprocess

import pytest
import sqlalchemy as sa

from tests.sql.conftest import mixed, shop

__all__ = ["mixed", "shop"]


def refused(db, statement, match="(?i)foreign key"):
    with pytest.raises(sa.exc.IntegrityError, match=match):
        db.run(statement)


def run_script(db, script):
    """Feed a script to the database's own client."""
    url = sa.make_url(db.url)
    command = {
        "sqlite": ["sqlite3", "-bail", url.database],
        "postgresql": [
            "psql",
            "-qX",
            "-v",
            "ON_ERROR_STOP=1",
            url.set(drivername="postgresql").render_as_string(False),
        ],
        "mysql": ["mariadb", "--no-defaults", "-h", url.host, "-P", str(url.port), "-u", url.username, url.database],
    }[db.kind]
    try:
        done = subprocess.run(
            command, input=script, text=True, capture_output=True, env={**os.environ, "MYSQL_PWD": url.password or ""}
        )
    except FileNotFoundError:
        pytest.skip(f"{command[0]} is not installed")
    assert done.returncode == 0, done.stderr
