"""Undoable deletes for SQLAlchemy sessions, and queries that never show a deleted row."""

from reprieve.sqlalchemy.bridge import acting, set_actor
from reprieve.sqlalchemy.mixin import SoftDelete, preview, restore, soft_delete
from reprieve.sqlalchemy.models import Stamp, links
from reprieve.sqlalchemy.objects import StaleObject
from reprieve.sqlalchemy.sessions import enable

__all__ = [
    "SoftDelete",
    "StaleObject",
    "Stamp",
    "acting",
    "enable",
    "links",
    "preview",
    "restore",
    "set_actor",
    "soft_delete",
]
