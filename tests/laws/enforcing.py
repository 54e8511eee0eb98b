"""Histories in which the application breaks the rules in plain SQL, and the database has to stop it or catch it."""

import sqlalchemy as sa
from hypothesis.stateful import precondition, rule

from tests.laws import application
from tests.laws.machines import Living, has_deletions, has_live_rows
from tests.laws.model import Entry, Row
from tests.laws.retiring import Retiring


class Guarded(Living):
    """Law 3, for one writer."""

    def refused(self, write, *arguments):
        before = self.store.fingerprint()
        try:
            write(*arguments)
        except sa.exc.IntegrityError:
            assert self.store.fingerprint() == before
            self.seen["guarded"] += 1
        else:
            raise AssertionError("a live row may now refer to a deleted one")

    def links_to_the_deleted(self):
        return [
            (link, link.pointing_at(row.values))
            for link in self.schema.links
            for row in self.model.of(link.parent)
            if link.rule != "ignore"
            and all(live.at(link.parent_columns) != row.at(link.parent_columns) for live in self.model.live(row.table))
        ]

    @precondition(links_to_the_deleted)
    @rule()
    def insert_under_a_deleted_row(self):
        link, reference = self.pick(self.links_to_the_deleted())
        if not (values := application.new_row(self.model, self.schema.table(link.child), self.draw)):
            return
        row = Row(link.child, values | reference)
        if link.parent != link.child or link.reference(row.values) != row.at(link.parent_columns):
            self.refused(self.store.insert, link.child, row.values)
        elif not self.model.rivals(row):  # It has taken the deleted row's key, and so is its own parent.
            self.store.insert(link.child, row.values)
            self.model.write(link.child, row.values)
            self.seen["its own parent"] += 1

    @precondition(links_to_the_deleted)
    @rule()
    def point_at_a_deleted_row(self):
        link, reference = self.pick(self.links_to_the_deleted())
        if rows := [row for row in self.model.live(link.child) if row.values | reference != row.values]:
            self.refused(self.store.update, link.child, self.pick(rows).values, reference)

    @precondition(has_deletions)
    @rule()
    def unmark_by_hand_under_a_deleted_row(self):
        row = self.pick(row for row in self.model.rows.values() if not row.live)
        if not row.moved and any(parent is not row and not parent.live for _, parent in self.model.parents(row)):
            self.refused(self.store.update, row.table, row.values, {"deleted_at": None})


class Catching(Retiring):
    """A raw DELETE is a deletion like any other. Its store must catch deletes, and have foreign keys for all links."""

    @precondition(has_live_rows)
    @rule()
    def delete_one_row_in_plain_sql(self):
        self.delete_raw([self.pick(self.model.live())])

    @precondition(has_live_rows)
    @rule()
    def delete_many_rows_in_plain_sql(self):
        rows = self.model.live(self.pick(self.model.live()).table)
        self.delete_raw([row for position, row in enumerate(rows) if not position or self.pick((True, False))])

    def held_values(self, table, values):
        """A caught row may keep a reference that it has lost for as long as it is in the trash, where none sees it."""
        row = self.model.rows[values["tag"]]
        recorded = [name for tag, columns in self.model.unlinks if tag == row.tag for name in columns]
        lost = [name for name in recorded if row.values[name] is None]
        return super().held_values(table, values) | dict.fromkeys(lost)

    def delete_raw(self, roots):
        present = [row for row in self.model.rows.values() if not row.moved]
        leaving = self.model.spread(roots, present, cascade=False)
        try:
            self.store.delete(roots[0].table, [row.tag for row in roots])
        except sa.exc.IntegrityError:
            # Databases differ on whether a restricting row that the same statement deletes is in the way.
            links = [link for row in present for link, parent in self.model.parents(row) if parent in leaving]
            assert any(link.rule == "restrict" for link in links)
        else:
            entry = self.trash.deletions(limit=1)[0]
            assert entry.id not in self.model.ledger, "the DELETE was not recorded"
            self.model.delete({row for row in leaving if row.live}, entry.id, Entry(cascade=False), hard=True)
            self.seen["caught"] += 1
        self.written = True
