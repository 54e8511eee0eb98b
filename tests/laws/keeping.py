"""Histories with `keep` links: what purge and erase leave, blank, and take later. The store has to be `keeping`."""

from contextlib import suppress

from hypothesis import note
from hypothesis.stateful import precondition, rule

import reprieve
from tests.laws.enforcing import Guarded
from tests.laws.model import BLANKED, Entry, counts
from tests.laws.retiring import Retiring
from tests.laws.schemas import rarely
from tests.laws.store import InjectedFault


def blanked_parents(model):
    return {row for row in model.rows.values() if row.blanked}


def can_stay(model, row):
    return model.schema.table(row.table).marks and not row.moved


def needed(model, among, stays):
    """Return those of some rows that kept rows and blanked parents cannot do without, if those are rows that `stay`."""
    found = set()
    while more := {
        model.rows[tag]
        for row, link, tag in model.references_to(among - found)
        if link.required and can_stay(model, model.rows[tag])
        if row in found or (stays(row) and (link.keeps or (row.blanked and not row.moved)))
    }:
        found |= more
    return found


def purge_outcome(model, deletions):
    """Return the rows that go, those that become blanked parents, and those that are left in their deletions."""
    due = model.held_by(*deletions)
    blanked = needed(model, due, lambda row: row not in due)
    waiting = set(model.unpurged()) - set(deletions)
    going = due | {row for row in blanked_parents(model) if not (row.moved and row.moved_by in waiting)}

    def holds(row, link, parent):
        if link.keeps:
            return link.required and not parent.moved
        return not row.moved and (link.required or not (row.blanked or row in blanked))

    while held := {
        model.rows[tag]
        for row, link, tag in model.references_to(going)
        if row not in going and holds(row, link, model.rows[tag])
    }:
        going -= held
    return going, blanked, due - going - blanked


def erase_outcome(model, taken):
    """Return the rows that go, the reached ones that stay blanked, and the blanked parents that are in the way."""
    above = set()
    while more := {
        parent
        for row in taken | above
        for parent in map(model.rows.get, row.parents.values())
        if parent and parent.blanked and parent not in taken | above
    }:
        above |= more
    going = taken | above
    while True:
        left = needed(model, going & taken, lambda row, going=going: row not in going)
        references = [(row, link, model.rows[tag]) for row, link, tag in model.references_to(going) if row not in going]
        left |= {parent for row, link, parent in references if parent in above and (link.keeps or not row.moved)}
        left |= {
            parent
            for row, link, parent in references
            if row in taken and link.required and parent in taken and can_stay(model, parent)
        }
        if not (left := {row for row in left if not row.moved}):
            break
        going = going - left
    stuck = {
        row
        for row, link, parent in references
        if link.required and link.has_foreign_key and not link.keeps and not (row.moved or parent.moved)
        if row in taken or row.blanked
    }
    return going, taken - going, stuck


def is_ambiguous(model, taken):
    """Tell whether a kept row with no foreign key could belong to one of the rows, or as well to another."""
    return any(
        (holders := set(model.holders(link, row))) & taken and any(not each.blanked for each in holders - taken)
        for link in model.schema.links
        if link.keeps and not link.has_foreign_key
        for row in model.of(link.child)
        if not (row.moved or row in taken)
    )


def to_blank(model, taken, root):
    """Return the kept and unlinked rows that an erase blanks, and those that an earlier delete unlinked."""
    found = [(row, link) for row, link, _ in model.references_to(taken) if not link.needs_live_parent]
    for (tag, columns), (link, parent) in model.unlinks.items():
        row = model.rows[tag]
        same_type = not link.type_column or row.values[link.type_column] == link.parent
        found += [(row, link)] * (model.rows[parent] in taken and set(row.at(columns)) == {None} and same_type)
    return {row for row, link in found if link.child not in (link.parent, root)} - taken


class Keeping(Retiring, Guarded):
    repeat_what_was_done = delete_by_keys = delete_two_parents_and_restore_the_first = None  # Others see to these.

    def purge(self, chosen, **options):
        self.release_ambiguous_holds()
        due = [number for number in chosen if number not in self.model.kept_for_holds()]
        options["batch_size"] = self.pick((10_000, 1, 2))
        going, blanked, left = purge_outcome(self.model, due)
        results = [self.call("purge", **options, dry_run=True, writes=False)]
        if interrupted := rarely(self.draw, 4):
            mishap, position = self.pick(self.store.interruptions), self.pick(range(80))
            note(f"trash.purge(**{options})  # {mishap}, at {position}")
            with suppress(InjectedFault):
                self.store.attempt(lambda trash: trash.purge(**options), mishap, position)
        results.append(self.call("purge", **options, atomic=False))
        self.written = True
        for result in results[:1] if interrupted else results:
            assert (result.counts, result.backlog) == (counts(going), counts(left))
            assert result.blanked == counts(blanked - going if result.dry_run else blanked)
            assert (bool(result.blockers), result.held) == (bool(left), len(chosen) - len(due))
        self.seen["blanked by purge"] += bool(blanked)
        self.seen["blanked parent freed"] += any(row.blanked for row in going)
        self.model.purge(due, going, blanked)

    def erase_rows(self, roots, key, options):
        model, table = self.model, roots[0].table
        reach = model.reach(roots, options["cascade"], model.rows.values())
        if is_ambiguous(model, reach.taken):
            assert "Two rows have had the key" in str(self.call("erase", table, key, **options))
            self.seen["ambiguous"] += 1
            return
        going, staying, stuck = erase_outcome(model, reach.taken)
        blocking, blanked = (
            {row for row in reach.blocking if not row.blanked} | stuck,
            to_blank(model, reach.taken, table),
        )
        losing = {row.holder for row in reach.taken} - {None, BLANKED}
        unlinked = counts(row for row in reach.unlinked if row.live)
        expected = counts(going), unlinked, counts(reach.kept - going), counts((blanked - going) | staying), losing
        plan = self.call("preview_erase", table, key, **options, writes=False)
        assert (plan.counts, plan.unlinked, plan.kept, plan.blanked, set(plan.deletions)) == expected
        assert {each.table: each.count for each in plan.staying if each.parent} == counts(staying)
        assert {blocker.table for blocker in plan.blockers} == {row.table for row in blocking}
        result = self.call("erase", table, key, **options, expect=plan)
        refusals, held = [reprieve.Blocked] * bool(blocking), model.on_hold()
        refusals += [reprieve.OnHold] * bool(reach.taken & (held | model.referred_to(held)))
        assert type(result) in (refusals or [reprieve.Erasure]), f"expected {refusals}, not {result!r}"
        if refusals:
            return
        assert (result.counts, result.unlinked, result.kept, result.blanked, set(result.deletions)) == expected
        for row in blanked:
            row.values = row.values | {"shade": None}
        self.seen["blanked parent freed"] += any(row.blanked for row in going)
        model.purge([], going, staying)
        model.ledger[result.id] = Entry(options["cascade"], state="erased")
        self.seen["erased"] += 1
        self.seen["blanked by erase"] += bool(staying)

    def kept_rows(self):
        """Return each row that has a key, with its parent through a `keep` link. Those that need it come often."""
        return [
            (row, parent)
            for row in self.model.rows.values()
            for link, parent in self.model.parents(row, "keeps")
            if parent and self.key_of(row)
            for _ in range(5 if link.required and can_stay(self.model, parent) else 1)
        ]

    @precondition(kept_rows)
    @rule()
    def part_a_kept_row_from_its_parent(self):
        """Chance alone seldom destroys a parent before its child, or restores the child without it."""
        row, parent = self.pick(self.kept_rows())
        for each in (parent, row)[: self.pick((1, 2))][:: self.pick((1, -1))]:
            if each.live:
                self.delete_keys([each])
        if (
            self.pick((True, True, False))
            and parent.holder in set(self.model.restorable()) - self.model.kept_for_holds()
        ):
            self.purge([parent.holder], deletion=parent.holder)
        elif row.holder in self.model.restorable():
            self.restore_deletion(row.holder)

    @precondition(kept_rows)
    @rule()
    def erase_a_parent_and_then_its_kept_row(self):
        for row in self.pick(self.kept_rows())[::-1][: self.pick((1, 2))]:
            if row.tag in self.model.rows:
                self.release_ambiguous_holds()
                options = {"cascade": self.pick((False, True)), "pick": "all"}
                self.erase_rows([row, *self.model.namesakes(row)], self.key_of(row), options)

    @precondition(lambda self: blanked_parents(self.model))
    @rule()
    def ask_for_a_blanked_parent(self):
        row = self.pick(sorted(blanked_parents(self.model), key=lambda row: row.tag))
        if not self.model.namesakes(row):
            assert isinstance(self.call("restore_row", row.table, self.key_of(row)), reprieve.NotRestorable)
        assert row.tag not in [
            found.values["tag"] for found in self.trash.find(str(row.values["tag"]), table=row.table)
        ]

    @precondition(lambda self: self.model.ledger)
    @rule()
    def ask_the_doctor(self):
        if rarely(self.draw, 3):
            assert [finding for finding in self.trash.doctor() if finding.fault] == []
