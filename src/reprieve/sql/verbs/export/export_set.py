"""The rows that an export holds: those of an erase's walk that are the person's own. `core.own_rows` says which."""

from __future__ import annotations

from collections import defaultdict

import sqlalchemy as sa

from reprieve.core.own_rows import followed, leads_to_people, require_complete
from reprieve.core.requests import ExportRequest
from reprieve.graph import Rule
from reprieve.results import Counts
from reprieve.sql.cascade.plans import count_by_table
from reprieve.sql.cascade.walk import RowSet
from reprieve.sql.dialects.values import Condition, is_false
from reprieve.sql.running.context import VerbContext
from reprieve.sql.schema.places import Place, TableStore
from reprieve.sql.schema.references import Reference
from reprieve.sql.storage.row_filters import RowFilter, any_of, count, disjoint
from reprieve.sql.verbs.erase.erase_set import EraseSet


class ExportSet(EraseSet):
    """`own` selects each of a table's rows once: those that the walk has `reached`, and `own_kept`.

    An unlinked row that an erase would blank may be someone else's, and a shared parent is someone else's too. So
    those are withheld unless they are asked for.
    """

    destroys = False

    def __init__(self, context: VerbContext, request: ExportRequest) -> None:
        self.with_others = request.with_others
        super().__init__(context, request.selection)
        self.own: dict[TableStore, list[RowFilter]] = defaultdict(list)
        self.own_kept = RowSet(context)
        for link in self.links(Rule.KEEP):
            for rows in self._own_left_by(link):
                self.own_kept.add(rows)
        for rows in self._maybe_own() if self.with_others else ():
            self.own_kept.add(rows)
        for rows in (*self.reached.filters, *self.own_kept.filters):
            self.own[rows.place.store].append(rows)
        restricting = (link for link in self.links(Rule.RESTRICT) if not self.cascade)
        require_complete({link.link: count(context, self._missed(self._own_left_by(link))) for link in restricting})

    def cascades(self, reference: Reference) -> bool:
        return followed(reference.link, self.cascade) and (self.with_others or not self._leads_to_people(reference))

    def narrow(self, reference: Reference, children: RowFilter) -> RowFilter:
        if self.with_others or not (links := self._deciding_links(reference)):
            return children
        theirs = [rows for link in links for rows in self.children(link) if rows.place is children.place]

        def is_own(row: Place) -> Condition:
            return sa.or_(any_of(theirs, row), is_false(sa.or_(*(link.refers(row) for link in links))))

        return children.narrowed(is_own)

    def withheld(self) -> Counts:
        """Count the other people's rows at which the walk stopped."""
        links = (link for rule in (Rule.CASCADE, Rule.RESTRICT, Rule.KEEP) for link in self.links(rule))
        narrowed = (link for link in links if self._leads_to_people(link) or self._deciding_links(link))
        stopped_at = [*(rows for link in narrowed for rows in self.children(link)), *self._maybe_own()]
        return count_by_table(self.context, self._missed(disjoint(stopped_at)))

    def _maybe_own(self) -> list[RowFilter]:
        return [*self.keeping.unlinked_to_blank(), *(self.owned.stay.filters if self.owned else ())]

    def _leads_to_people(self, reference: Reference) -> bool:
        return leads_to_people(self.context.schema.graph, reference.link, self.store.name)

    def _deciding_links(self, reference: Reference) -> list[Reference]:
        """Return the links that say whose the children are, unless this link says so itself."""
        links = self.context.schema.parents(reference.child) if reference.parent is not self.store else ()
        return [link for link in links if link.parent is self.store and not link.names_deleter]

    def _own_left_by(self, reference: Reference) -> list[RowFilter]:
        if self._leads_to_people(reference) and not self.with_others:
            return []
        return [self.narrow(reference, rows) for rows in self.left_by(reference)]

    def _missed(self, filters: list[RowFilter]) -> list[RowFilter]:
        return [rows.outside(self.own.get(rows.place.store, ())) for rows in filters]
