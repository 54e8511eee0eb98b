"""All that differs between databases."""

from importlib import import_module

import sqlalchemy as sa

from reprieve.errors import Unsupported
from reprieve.sql.dialects.base import Dialect

_PACKAGES = {"postgresql": "postgresql", "mysql": "mysql", "mariadb": "mysql", "sqlite": "sqlite"}


def dialect_for(engine: sa.Engine) -> Dialect:
    """Return the dialect of an engine, importing only that one."""
    if engine.name not in _PACKAGES:
        raise Unsupported(f"reprieve does not support {engine.name}. Use PostgreSQL, MySQL, MariaDB or SQLite.")
    dialect: Dialect = import_module(f"{__name__}.{_PACKAGES[engine.name]}").DIALECT
    return dialect
