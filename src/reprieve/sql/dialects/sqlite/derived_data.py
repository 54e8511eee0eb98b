"""Rid SQLite's full-text indexes and statistics of the rows that have been deleted. VACUUM copies both as they are."""

from __future__ import annotations

import re
import sqlite3
import warnings
from collections.abc import Callable
from typing import Any

from reprieve.sql.dialects.sqlite.reflection import split_list, tokens, unquoted

_FULL_TEXT = re.compile(r"fts[345]", re.IGNORECASE)
_SAMPLES = ("sqlite_stat3", "sqlite_stat4")
"""These have whole entries of indexes, where `sqlite_stat1` has only counts."""


def refresh(cursor: Any, quote: Callable[[str], str]) -> None:
    """Work in a transaction of its own, through a DBAPI cursor."""

    def run(sql: str) -> list[Any]:
        cursor.execute(sql)
        return list(cursor.fetchall())

    tables = dict(run("SELECT name, sql FROM main.sqlite_master WHERE type = 'table'"))
    indexes = {name: sql for name, sql in tables.items() if _is_full_text(sql)}
    if not (indexes or tables.keys() & _SAMPLES):
        return
    run("BEGIN IMMEDIATE")
    try:
        for name, definition in indexes.items():
            _refresh_index(run, quote, name, definition, has_sizes=f"{name}_docsize" in tables)
        for samples in tables.keys() & _SAMPLES:
            for (table,) in run(f"SELECT DISTINCT tbl FROM main.{samples}"):
                if table in tables:
                    run(f"ANALYZE main.{quote(table)}")
            run(f"DELETE FROM main.{samples} WHERE tbl NOT IN (SELECT name FROM main.sqlite_master)")
    except BaseException:
        run("ROLLBACK")
        raise
    run("COMMIT")


def _is_full_text(definition: str) -> bool:
    if not definition.startswith("CREATE VIRTUAL TABLE"):
        return False
    return bool(_FULL_TEXT.fullmatch(unquoted(list(tokens(split_list(definition)[0] or definition))[-1][0])))


def _refresh_index(
    run: Callable[[str], list[Any]], quote: Callable[[str], str], name: str, definition: str, *, has_sizes: bool
) -> None:
    """A deleted row's words stay until the index is merged into one piece.

    An index of another table's rows may never have been told of the delete. Only a rebuild mends that.
    """
    items = ([token[0] for token in tokens(item)] for item in split_list(definition)[1])
    options = {words[0].lower(): unquoted(words[2]) for words in items if words[1:2] == ["="] and words[2:]}
    try:
        outdated = bool(content := options.get("content"))
        if content and has_sizes:
            key, sizes = quote(options.get("content_rowid", "rowid")), quote(f"{name}_docsize")
            gone = f"NOT EXISTS (SELECT 1 FROM main.{quote(content)} c WHERE c.{key} = s.rowid)"
            outdated = bool(run(f"SELECT 1 FROM main.{sizes} s WHERE {gone} LIMIT 1"))
        run(f"INSERT INTO main.{quote(name)} ({quote(name)}) VALUES ('{'rebuild' if outdated else 'optimize'}')")
    except sqlite3.Error as error:
        if error.sqlite_errorcode != sqlite3.SQLITE_ERROR:
            raise
        warnings.warn(  # As when only the application has its tokenizer. Trying again later would not help.
            f"The erase is committed, but the full-text index {name} may still hold its words: {error}. "
            "Rebuild that index from the application, then run VACUUM.",
            RuntimeWarning,
            stacklevel=1,
        )
