"""Law 5: histories that also purge, erase and hold."""

import itertools
from datetime import timedelta

from hypothesis import note
from hypothesis.stateful import invariant, precondition, rule

import reprieve
from tests.laws.machines import Living, has_deletions
from tests.laws.model import Entry, counts
from tests.laws.schemas import rarely
from tests.laws.store import InjectedFault


def has_unpurged(machine):
    return machine.model.unpurged()


class Retiring(Living):
    @precondition(has_deletions)
    @rule()
    def hold_or_release(self):
        restored = [number for number, entry in self.model.ledger.items() if entry.had and entry.state == "restored"]
        self.toggle_hold(self.pick([*self.model.restorable(), *restored]))

    def toggle_hold(self, number):
        entry = self.model.ledger[number]
        entry.held, entry.had = not entry.held, set()
        assert bool(self.call("hold" if entry.held else "release", number).hold) == entry.held

    def release_ambiguous_holds(self):
        """A hold also keeps rows that a key cannot tell from its own, and the model does not say which."""
        for number, entry in self.model.ledger.items():
            rows = [self.model.rows[tag] for tag in entry.had]
            if any(self.model.namesakes(row) or not self.schema.table(row.table).key for row in rows):
                self.toggle_hold(number)

    @precondition(has_unpurged)
    @rule()
    def purge_one(self):
        number = self.pick(self.model.unpurged())
        self.release_ambiguous_holds()
        if number in self.model.kept_for_holds():
            assert isinstance(self.call("purge", deletion=number, writes=False), reprieve.OnHold)
        else:
            self.purge([number], deletion=number)

    @precondition(has_unpurged)
    @rule()
    def purge_by_age(self):
        """What an earlier purge began is due at any age."""
        begun = [number for number in self.model.unpurged() if self.model.ledger[number].state == "purging"]
        if rarely(self.draw, 3):
            self.purge(self.model.unpurged(), older_than=timedelta(0))
        else:
            self.purge(begun, older_than=timedelta(days=1))

    def purge(self, chosen, **options):
        self.release_ambiguous_holds()
        due = [number for number in chosen if number not in self.model.kept_for_holds()]
        options["batch_size"] = self.pick((10_000, 1, 2))
        if rarely(self.draw, 3):
            return self.purge_in_part(due, options)
        going, left = self.model.purgeable(due)
        results = [self.call("purge", **options, dry_run=True, writes=False)] if rarely(self.draw, 3) else []
        results.append(self.call("purge", **options, atomic=False))
        for result in results:
            assert (result.counts, result.backlog) == (counts(going), counts(left))
            assert (bool(result.blockers), result.held) == (bool(left), len(chosen) - len(due))
        self.seen["purged"] += bool(going)
        self.seen["left by purge"] += bool(left)
        return self.model.purge(due, going)

    def purge_in_part(self, due, options):
        """Cut a purge short. How far it got is its own affair, but the history goes on from there."""
        position = self.pick(range(50))
        batches = itertools.count()
        if mishap := self.pick((None, *self.store.interruptions)):
            note(f"trash.purge(**{options})  # {mishap}, at {position}")
            try:
                self.store.attempt(lambda trash: trash.purge(**options), mishap, position)
            except InjectedFault:
                self.seen[f"purge: {mishap}"] += 1
        else:
            note(f"trash.purge(**{options}, stop=lambda n=itertools.count(): next(n) > {position % 4})")
            self.trash.purge(**options, stop=lambda: next(batches) > position % 4)
        begun = [number for number in due if self.trash.deletion(number).state != "restorable"]
        remaining = {
            row.values["tag"]
            for number in begun
            for table in counts(self.model.held_by(number))
            for row in self.trash.rows(number, table)
        }
        gone = {row for row in self.model.held_by(*begun) if row.tag not in remaining}
        assert gone <= self.model.purgeable(due)[0]
        self.model.purge(begun, gone)
        self.leave_to_the_next_purge(begun)
        self.written = True

    def leave_to_the_next_purge(self, begun):
        """An entry that a purge began may stay open when its last row has gone, until a purge finds it empty."""
        for number in begun:
            if not self.model.held_by(number) and self.trash.deletion(number).state == "purging":
                self.model.ledger[number].state = "purging"

    @precondition(lambda self: self.model.rows)
    @rule()
    def erase(self):
        row = self.pick(self.model.rows.values())
        if not (key := self.key_of(row)):
            return
        self.release_ambiguous_holds()
        roots, options = [row], {"cascade": self.pick((False, True))}
        if namesakes := self.model.namesakes(row):
            assert isinstance(self.call("erase", row.table, key, **options), reprieve.AmbiguousKey)
            options["pick"] = self.pick(("all", (row.holder or "all") if row.moved else "current"))
            roots += [other for other in namesakes if options["pick"] in ("all", other.holder)]
        self.erase_rows(roots, key, options)

    def erase_rows(self, roots, key, options):
        row, reach = roots[0], self.model.reach(roots, options["cascade"], self.model.rows.values())
        losing = {other.holder for other in reach.taken} - {None}
        expected = counts(reach.taken), counts(other for other in reach.unlinked if other.live), losing
        plan = None
        if rarely(self.draw, 2):
            plan = self.call("preview_erase", row.table, key, **options, writes=False)
            assert (plan.counts, plan.unlinked, set(plan.deletions)) == expected
            assert {blocker.table for blocker in plan.blockers} == {other.table for other in reach.blocking}
        result = self.call("erase", row.table, key, **options, expect=plan)
        refusals = [reprieve.Blocked] if reach.blocking else []
        held = self.model.on_hold()
        refusals += [reprieve.OnHold] if reach.taken & (held | self.model.referred_to(held)) else []
        assert type(result) in (refusals or [reprieve.Erasure]), f"expected {refusals}, not {result!r}"
        if not refusals:
            assert (result.counts, result.unlinked, set(result.deletions)) == expected
            begun = [number for number, entry in self.model.ledger.items() if entry.state == "purging"]
            self.model.purge([], reach.taken)
            self.leave_to_the_next_purge(begun)
            self.model.ledger[result.id] = Entry(options["cascade"], state="erased")
            self.seen["erased"] += 1
            self.seen["erased from the trash"] += bool(losing)

    @invariant()
    def no_destroyed_row_lingers(self):
        found = {entry.table: entry.live + entry.deleted for entry in self.trash.census()}
        assert found == {table.name: len(self.model.of(table.name)) for table in self.schema.tables}
