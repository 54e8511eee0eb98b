"""Undoable deletes for SQLAlchemy sessions, and queries that never show a deleted row."""

from reprieve.core.attribution import acting
from reprieve.sqlalchemy.declarations import keep, personal
from reprieve.sqlalchemy.deleting import set_actor
from reprieve.sqlalchemy.erasing import erase, export, get_trash, preview_erase
from reprieve.sqlalchemy.mixin import SoftDelete, preview, restore, soft_delete
from reprieve.sqlalchemy.rules import links
from reprieve.sqlalchemy.sessions import enable
from reprieve.sqlalchemy.stamp import Stamp
from reprieve.sqlalchemy.states import StaleObject

__all__ = [
    "SoftDelete",
    "StaleObject",
    "Stamp",
    "acting",
    "enable",
    "erase",
    "export",
    "get_trash",
    "keep",
    "links",
    "personal",
    "preview",
    "preview_erase",
    "restore",
    "set_actor",
    "soft_delete",
]
