"""Let an application's own code take part in a delete, a restore, a purge or an erase, in the verb's transaction."""

from __future__ import annotations

from collections.abc import Callable, Iterable

from reprieve.core.observing import Verb
from reprieve.errors import Unsupported
from reprieve.sql.observing.rows import Deleting, Destroying, Erasing, Returning, VerbRows
from reprieve.sql.running.context import VerbContext
from reprieve.sql.schema.catalog import Catalog
from reprieve.sql.schema.places import TableStore


class Observer:
    """What a runner's `observer` is. This class is for a process that lacks the code, and refuses in its place.

    A method is called only if the verb may have rows in a table that the observer `watches`.
    """

    def watches(self, verb: Verb, table: str, catalog: Catalog) -> bool:
        return verb in catalog.needs_application.get(table, ())

    def deleting(self, rows: Deleting) -> None:
        """Called when the rows are locked and still live. Those that it does not `take` are taken afterwards."""
        _refuse(rows)

    def gathering(self, rows: Returning) -> None:
        """Called first in a restore of single rows, to `add` others that belong with them."""

    def restoring(self, rows: Returning) -> Callable[[], None]:
        """Called before the rows return, also in a dry run. What it returns is called once they are live."""
        _refuse(rows)
        return lambda: None

    def extending(self, rows: Erasing) -> None:
        """Called first in an erase or its preview, to `add` rows that belong with these, until it adds none."""

    def erasing(self, rows: Erasing) -> None:
        """Called when an erase or its preview has found its rows, to `add` copies of them. It must not write."""
        _refuse(rows)

    def blanking(self, rows: Erasing) -> None:
        """Do as `erasing`, for the rows that an erase keeps and blanks. Their copies still have the values."""
        _refuse(rows)

    def destroying(self, rows: Destroying) -> Callable[[str], None]:
        """Called before rows are destroyed. What it returns is called with each table once its rows are gone."""
        _refuse(rows)
        return lambda table: None


def observer_of(context: VerbContext) -> Observer:
    """Return the observer, to call it. Its code may use the connection, so from now on no statement waits."""
    context.sender.stop_batching()
    return _observer(context)


def _observer(context: VerbContext) -> Observer:
    return context.observer if isinstance(context.observer, Observer) else Observer()


def watched(context: VerbContext, verb: Verb, stores: Iterable[TableStore]) -> list[str]:
    """Name the tables whose rows the application has to see."""
    observer, catalog = _observer(context), context.schema.catalog
    return [store.name for store in stores if observer.watches(verb, store.name, catalog)]


def record_needs(context: VerbContext, catalog: Catalog) -> None:
    """Note what the observer watches, for the processes that have none."""
    observer = observer_of(context)
    needs = {name: [verb.value for verb in Verb if observer.watches(verb, name, catalog)] for name in catalog.tables}
    catalog.needs_application = {name: verbs for name, verbs in needs.items() if verbs}


def _refuse(rows: VerbRows) -> None:
    for table in filter(rows.has, rows.watched):
        raise Unsupported(
            f"To {rows.verb} rows of {table}, the application has to run code of its own, which this program does not "
            "have. In a Django project, use `python manage.py reprieve` or get_trash()."
        )
