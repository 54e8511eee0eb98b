"""A database that deletes for real, through its own foreign keys."""

import sqlite3
from contextlib import closing


def hard_delete(schema, rows, table, tags, cascade):
    """Load `rows` (lists of values, by table) and delete some. Return what is left, and whether it has orphans."""
    links = [link for link in schema.links if link.rule not in ("ignore", "keep")]
    with closing(sqlite3.connect(":memory:", isolation_level=None)) as twin:
        twin.row_factory = sqlite3.Row
        for name in rows:
            own = [link for link in links if link.child == name]
            twin.execute(_definition(schema, name, own, cascade))
            for values in rows[name]:
                values = values | {
                    _columns(link)[0]: (link.reference(values) or [None])[0] for link in own if link.type_column
                }
                places = ", ".join("?" * len(values))
                twin.execute(f"INSERT INTO {name} ({', '.join(values)}) VALUES ({places})", [*values.values()])
        twin.execute("PRAGMA foreign_keys = ON")
        twin.execute("BEGIN")
        twin.execute(f"DELETE FROM {table} WHERE tag IN ({', '.join(map(str, tags))})")
        left = {
            name: [_read(schema, name, row, links) for row in twin.execute(f"SELECT * FROM {name}")] for name in rows
        }
        return left, bool(twin.execute("PRAGMA foreign_key_check").fetchall())


def _columns(link):
    """A foreign key cannot be polymorphic, so the twin has a column for each kind of parent."""
    return (f"{link.columns[0]}_{link.parent}",) if link.type_column else link.columns


def _definition(schema, name, links, cascade):
    parts = list(dict.fromkeys([*schema.columns(name), *(column for link in links for column in _columns(link))]))
    parts += [f"UNIQUE ({', '.join(columns)})" for columns in schema.unique(name)]
    for link in links:
        action = "CASCADE" if link.followed(cascade) else "SET NULL" if link.rule == "unlink" else "NO ACTION"
        parts.append(
            f"FOREIGN KEY ({', '.join(_columns(link))}) REFERENCES {link.parent} ({', '.join(link.parent_columns)}) "
            f"ON DELETE {action} DEFERRABLE INITIALLY DEFERRED"
        )
    return f"CREATE TABLE {name} ({', '.join(parts)})"


def _read(schema, name, row, links):
    values = {column: row[column] for column in schema.columns(name)}
    for link in links:
        if link.child == name and link.type_column and values[link.type_column] == link.parent:
            values[link.columns[0]] = row[_columns(link)[0]]
    return values
