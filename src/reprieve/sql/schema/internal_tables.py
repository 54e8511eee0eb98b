"""The tables that reprieve has one of in each database. docs/storage.md says what their columns hold."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field

from reprieve.results import Origin
from reprieve.sql.dialects.base import Dialect

DJANGO_NOTES = "django_reprieve_notes"
"""The Django app creates this table among the project's own, if it needs it."""


@dataclass(frozen=True)
class InternalTable:
    """`install` creates what is missing, so a column that is added later has to be nullable or have a default."""

    columns: Mapping[str, str]
    """As DDL."""
    indexes: Mapping[str, tuple[tuple[str, ...], str | None]] = field(default_factory=dict)
    """The columns of each, and the rows that it needs to cover."""


def internal_tables(dialect: Dialect) -> dict[str, InternalTable]:
    """Describe them by name, the catalog first."""
    text, time, serial = dialect.long_text_type, dialect.stamp_type, dialect.serial_type
    return {
        "catalog": InternalTable(
            {
                "id": "integer PRIMARY KEY",
                "format": "integer NOT NULL",
                "revision": "integer NOT NULL",
                "contents": f"{text} NOT NULL",
                "identities": text,
            }
        ),
        "deletions": InternalTable(
            {
                "id": serial,
                "stamp": f"{time} NOT NULL UNIQUE",
                "state": "varchar(20) NOT NULL",
                "root_table": "varchar(255) NOT NULL",
                "roots": "bigint NOT NULL",
                "root_key": text,
                "label": text,
                "root_condition": text,
                "deleted_by": "varchar(255)",
                "reason": text,
                "scope": "varchar(255)",
                "cascaded": "smallint NOT NULL",
                "counts": f"{text} NOT NULL",
                "unlinked": f"{text} NOT NULL",
                "hold": text,
                "closed_at": time,
                "origin": f"varchar(20) NOT NULL DEFAULT '{Origin.CALL}'",
                "action": "varchar(64)",
                "restored_by": "varchar(255)",
                "root_keys": text,
                "outdated": "smallint",
                "lacks": text,
            },
            {
                "by_state": (("state", "stamp"), None),
                "by_scope": (("scope", "stamp"), "scope IS NOT NULL"),
                "by_action": (("action",), "action IS NOT NULL"),
            },
        ),
        "holds": InternalTable(
            {
                "id": serial,
                "deletion": "bigint",
                "reason": text,
                "placed_at": time,
                "placed_by": "varchar(255)",
                "released_at": time,
                "released_by": "varchar(255)",
                "scope": "varchar(255)",
            },
            {"by_deletion": (("deletion",), None)},
        ),
        "held_rows": InternalTable(
            {
                "id": serial,
                "hold": "bigint NOT NULL",
                "deletion": "bigint",
                "storage": "varchar(64) NOT NULL",
                "key_form": "varchar(32) NOT NULL",
                "row_key": "varchar(64) NOT NULL",
                "since": f"{time} NOT NULL",
                "row_name": text,
            },
            {"by_key": (("row_key", "storage", "hold"), None)},
        ),
        "jobs": InternalTable(
            {
                "id": serial,
                "deletion": "bigint NOT NULL",
                "verb": "varchar(20) NOT NULL",
                "request": f"{text} NOT NULL",
                "progress": text,
                "stopped_because": text,
                "created_at": f"{time} NOT NULL",
                "worked_at": time,
            },
            {"by_deletion": (("deletion",), None)},
        ),
        "returned_rows": InternalTable(
            {"id": serial, "deletion": "bigint NOT NULL", "digest": "varchar(100) NOT NULL"},
            {"by_digest": (("deletion", "digest"), None)},
        ),
        "events": InternalTable(
            {
                "id": serial,
                "kind": "varchar(20) NOT NULL",
                "stamp": time,
                "table_name": "varchar(255) NOT NULL",
                "row_key": text,
                "row_values": text,
                "created_at": f"{time} NOT NULL",
            }
        ),
    }
