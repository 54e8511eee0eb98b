"""Django: an undoable `delete()`, querysets that hide deleted rows, and a trash in the admin."""

from reprieve.errors import MissingExtra

try:
    import django  # noqa: F401
except ModuleNotFoundError as error:
    raise MissingExtra("django") from error

from reprieve.core.attribution import acting
from reprieve.django.bookkeeping.trees import restoring_under
from reprieve.django.databases import get_trash
from reprieve.django.internals.visibility import with_deleted
from reprieve.django.keeping import KEEP
from reprieve.django.verbs import erase, export, in_background, preview_delete, preview_erase, restore

__all__ = [
    "KEEP",
    "acting",
    "erase",
    "export",
    "get_trash",
    "in_background",
    "preview_delete",
    "preview_erase",
    "restore",
    "restoring_under",
    "with_deleted",
]
