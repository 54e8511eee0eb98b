"""Have each of the back end's verbs run the project's bookkeeping, whichever interface called it."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from reprieve.core.observing import Verb
from reprieve.core.spool import Spool
from reprieve.django.bookkeeping.copies import copies_of
from reprieve.django.bookkeeping.declarations import Handler, declared, overrides, receivers_for_table, send_restored
from reprieve.django.bookkeeping.deleting import run_delete
from reprieve.django.bookkeeping.destroying import announce
from reprieve.django.bookkeeping.erasing import add_own_copies, prepare_erase
from reprieve.django.bookkeeping.menders import menders_of
from reprieve.django.bookkeeping.model_rows import ModelRows
from reprieve.django.internals.connection import leaving_usable
from reprieve.django.internals.known_code import When
from reprieve.django.tables import model_of, project_tables
from reprieve.sql.integration import Catalog, Deleting, Destroying, Erasing, Observer, Returning, VerbRows


class DjangoObserver(Observer):
    def __init__(self, alias: str) -> None:
        self.alias = alias

    def watches(self, verb: Verb, table: str, catalog: Catalog) -> bool:
        """A receiver that has not been declared counts for every verb, which then refuses."""
        if (model := model_of(table)) is None:
            return False
        handlers, menders = receivers_for_table(model), menders_of(model)
        if not all(each.timing for each in handlers):
            return True
        if verb is Verb.DELETE:
            return any(each.topic for each in menders) or not all(each.runs(When.DESTROY) for each in handlers)
        if verb is Verb.RESTORE:
            return bool(menders or _to_undo(model, handlers))
        if verb is Verb.PURGE:
            return any(each.topic for each in menders) or any(each.runs(When.DESTROY) for each in handlers)
        return bool(handlers or copies_of(model)) or any(each.topic for each in menders)

    def deleting(self, rows: Deleting) -> None:
        with leaving_usable(self.alias):
            run_delete(rows, self.alias)

    def gathering(self, rows: Returning) -> None:
        for each in self._with_rows(rows):
            for mender in menders_of(each.model):
                mender(each).gather()

    def restoring(self, rows: Returning) -> Callable[[], None]:
        tables = self._with_rows(rows)
        undoing = [
            (each, [(handler.undoing(), handler.sender) for handler in handlers], Spool(each.key_chunks()))
            for each in tables
            if (handlers := _to_undo(each.model, declared(receivers_for_table(each.model))))
        ]
        mending = [mender(each).restoring() for each in tables for mender in menders_of(each.model)]

        def finish() -> None:
            with leaving_usable(self.alias):
                for mend in mending:
                    mend()
                for each, functions, chunks in undoing:
                    for keys in chunks:
                        loaded = {sender: each.load(keys, sender) for sender in {sender for _, sender in functions}}
                        for function, sender in dict.fromkeys(functions):
                            for instance in loaded[sender]:
                                send_restored(function, sender, instance, self.alias)

        return finish

    def extending(self, rows: Erasing) -> None:
        for table in rows.watched:
            for mender in menders_of(model := model_of(table)):
                mender(ModelRows(rows, table, model, self.alias)).extend_erase()

    def erasing(self, rows: Erasing) -> None:
        for each in self._with_rows(rows):
            prepare_erase(each)

    def blanking(self, rows: Erasing) -> None:
        for each in self._with_rows(rows):
            add_own_copies(each)

    def destroying(self, rows: Destroying) -> Callable[[str], None]:
        with leaving_usable(self.alias):
            afterwards = {each.table: announce(each) for each in reversed(self._with_rows(rows))}

        def gone(table: str) -> None:
            if table in afterwards:
                with leaving_usable(self.alias):
                    afterwards[table]()

        return gone

    def _with_rows(self, rows: VerbRows) -> list[ModelRows[Any]]:
        return [ModelRows(rows, table, model_of(table), self.alias) for table in rows.watched if rows.has(table)]


def _to_undo(model: Any, receivers: list[Handler]) -> list[Handler]:
    methods = (each for sender in (model, *project_tables().proxies.get(model, ())) for each in overrides(sender))
    handlers = [*receivers, *{each.name: each for each in reversed(list(methods))}.values()]
    return [each for each in handlers if each.timing and each.timing.restore]
