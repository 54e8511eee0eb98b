"""An empty database for one test, and short ways to talk to it."""

import re
import uuid
from collections import Counter
from contextlib import contextmanager

import sqlalchemy as sa

import reprieve

TYPES = {
    "postgresql": {"stamp": "timestamptz", "blob": "bytea", "serial": "serial PRIMARY KEY"},
    "mysql": {"stamp": "datetime(6)", "blob": "varbinary(64)", "serial": "int AUTO_INCREMENT PRIMARY KEY"},
    "sqlite": {"stamp": "datetime", "blob": "blob", "serial": "integer PRIMARY KEY"},
}
_NO_PRIMARY_KEY = 3750


class Database:
    """SQL given to `run` and `rows` may say `{stamp}`, `{blob}` and `{serial}`, and quotes names with `"`."""

    def __init__(self, kind, url):
        self.kind = kind
        self.url = url
        self.engine = sa.create_engine(url)
        if kind == "sqlite":
            sa.event.listen(self.engine, "connect", lambda raw, _: raw.execute("PRAGMA foreign_keys = ON"))
        if kind == "mysql":
            sa.event.listen(self.engine, "first_connect", self._listen_if_keys_are_required)

    def _listen_if_keys_are_required(self, raw, _):
        """A listener has reprieve send every statement through SQLAlchemy, so other servers are spared it."""
        with raw.cursor() as cursor:
            required = cursor.execute("SHOW VARIABLES WHERE variable_name = 'sql_require_primary_key' AND value = 'ON'")
        for event in ("do_execute", "do_execute_no_params") if required else ():
            sa.event.listen(self.engine, event, _allow_keyless_tables)

    @property
    def is_oracle_mysql(self):
        """Tell Oracle's MySQL from MariaDB. Both are of the kind "mysql"."""
        with self.engine.connect() as connection:
            return self.kind == "mysql" and not connection.dialect.is_mariadb

    def sql(self, statement):
        for name, spelling in TYPES[self.kind].items():
            statement = statement.replace(f"{{{name}}}", spelling)
        return sa.text(statement.replace('"', "`") if self.kind == "mysql" else statement)

    def run(self, *statements, **values):
        with self.engine.begin() as connection:
            for statement in statements:
                connection.execute(self.sql(statement), values)

    def rows(self, statement, **values):
        with self.engine.connect() as connection:
            return [tuple(row) for row in connection.execute(self.sql(statement), values)]

    def column(self, statement, **values):
        return [row[0] for row in self.rows(statement, **values)]

    def live(self, table, column="id"):
        """Return the sorted values of one column among the table's live rows."""
        with self.engine.connect() as connection:
            rows = connection.execute(self.sql(f'SELECT * FROM "{table}"')).mappings()
            return sorted(row[column] for row in rows if row.get("deleted_at") is None)

    def snapshot(self):
        """Return every value of every application table, marked rows included."""
        tables = [name for name in sa.inspect(self.engine).get_table_names() if not name.startswith("reprieve_")]
        return {table: Counter(map(repr, self.rows(f'SELECT * FROM "{table}"'))) for table in tables}

    def trash(self, config=None, **install):
        """Return a `Trash` that has been installed with these options."""
        trash = reprieve.Trash(self.engine, config=config)
        trash.install(**install)
        return trash


def _allow_keyless_tables(cursor, statement, *arguments):
    """Exempt a test's own tables from MySQL's sql_require_primary_key. Those that reprieve makes have to obey it."""
    if not re.match(r"\s*(CREATE|ALTER|DROP) ", statement) or re.search(r"(TABLE|ON) `?reprieve_", statement):
        return False
    parameters = arguments[:-1]
    try:
        cursor.execute(statement, *parameters)
    except Exception as error:
        if error.args[:1] != (_NO_PRIMARY_KEY,):
            raise
        cursor.execute("SET sql_require_primary_key = OFF")
        try:
            cursor.execute(statement, *parameters)
        finally:
            cursor.execute("SET sql_require_primary_key = ON")
    return True


@contextmanager
def empty_database(kind, server_url, folder):
    name = f"test_{uuid.uuid4().hex[:12]}"
    if kind == "sqlite":
        database = Database(kind, f"sqlite:///{folder}/{name}.db")
        try:
            yield database
        finally:
            database.engine.dispose()
        return
    server = sa.create_engine(server_url, isolation_level="AUTOCOMMIT", poolclass=sa.NullPool)
    with server.connect() as connection:
        connection.exec_driver_sql(f"CREATE DATABASE {name}")
    database = Database(kind, server.url.set(database=name).render_as_string(hide_password=False))
    try:
        yield database
    finally:
        database.engine.dispose()
        with server.connect() as connection:
            connection.exec_driver_sql(f"DROP DATABASE {name}" + (" WITH (FORCE)" if kind == "postgresql" else ""))


@contextmanager
def statements(engine):
    """Yield a list that collects the SQL sent inside the block."""
    seen = []

    def note(connection, cursor, statement, *_):
        seen.append(statement)

    sa.event.listen(engine, "before_cursor_execute", note)
    try:
        yield seen
    finally:
        sa.event.remove(engine, "before_cursor_execute", note)
