"""State machines that hold a back end to the laws, step by step, against the model and the twin.

A failure prints its history as Python that can be pasted into a test.
"""

import os
from collections import Counter
from contextlib import ExitStack

import hypothesis
from hypothesis import note
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, precondition, rule
from hypothesis.stateful import run_state_machine_as_test as run_machine

import reprieve
from tests.laws import application
from tests.laws.model import Entry, Model, counts
from tests.laws.schemas import rarely, schemas
from tests.laws.store import InjectedFault
from tests.laws.twin import hard_delete

MOST_ROUNDS = 12


def run(machine, store, *, examples, reaching=(), steps=30):
    """Run seeded histories, more of them if need be until each case in `reaching` has come up, and count the cases.

    REPRIEVE_LAWS_EXAMPLES asks for a longer search, and REPRIEVE_LAWS_SEED for another one. With
    REPRIEVE_LAWS_SHRINK set, a history that fails is shortened, which can take many minutes.
    """
    seen = Counter()
    shrink = "REPRIEVE_LAWS_SHRINK" in os.environ
    settings = hypothesis.settings(
        max_examples=int(os.environ.get("REPRIEVE_LAWS_EXAMPLES", examples)),
        stateful_step_count=steps,
        deadline=None,
        database=None,
        report_multiple_bugs=False,
        suppress_health_check=list(hypothesis.HealthCheck),
        phases=[hypothesis.Phase.generate, *[hypothesis.Phase.shrink] * shrink],
    )
    first = int(os.environ.get("REPRIEVE_LAWS_SEED", 0))
    for seed in range(first, first + MOST_ROUNDS):
        run_machine(hypothesis.seed(seed)(lambda: machine(store, seen)), settings=settings)
        if not (missed := [case for case in reaching if not seen[case]]):
            return +seen
    raise AssertionError(f"no history reached {missed}")


def by_tag(rows):
    return sorted(rows, key=lambda values: values["tag"])


def has_live_rows(machine):
    return machine.model.live()


def has_deletions(machine):
    return machine.model.restorable()


class Machine(RuleBasedStateMachine):
    """Deletes and restores whole deletions, and compares rows and ledger with the model after every step."""

    def __init__(self, store, seen):
        super().__init__()
        self.store, self.seen = store, seen
        self.resources = ExitStack()
        self.model = None
        self.written = False

    @initialize(data=st.data())
    def create(self, data):
        # Drawing from the underlying data keeps hundreds of small choices out of the printed history.
        self.draw = data.conjecture_data.draw
        self.schema = self.draw(schemas(self.store.shapes))
        self.model = Model(self.schema, unique_among_live=self.store.unique_among_live)
        application.populate(self.model, self.draw)
        self.first_rows = self.live_values()
        self.resources.enter_context(self.store.open(self.schema, self.first_rows, self.draw))
        self.trash = self.store.trash

    def teardown(self):
        self.resources.close()
        if self.model:
            self.seen.update(self.model.seen)

    def pick(self, choices):
        return self.draw(st.sampled_from(list(choices)))

    def live_values(self):
        return {table.name: by_tag(row.values for row in self.model.live(table.name)) for table in self.schema.tables}

    def key_of(self, row):
        return {column: row.values[column] for column in self.schema.table(row.table).key}

    def call(self, verb, *arguments, writes=True, atomic=True, **options):
        """Return a verb's result or its refusal, at times after a spoilt attempt. What fails must change nothing."""
        shown = {name: value for name, value in options.items() if value not in (None, False) and name != "expect"}
        words = [*map(repr, arguments), *(f"{name}={value!r}" for name, value in shown.items())]
        spoilt = writes and atomic and self.store.mishaps and rarely(self.draw, 4)
        mishaps = [self.pick(self.store.mishaps)] if spoilt else []
        before = self.store.fingerprint()

        def act(trash):
            return getattr(trash, verb)(*arguments, **options)

        for mishap in [*mishaps, None]:
            position = mishap and self.pick(range(60))
            note(f"trash.{verb}({', '.join(words)})" + (f"  # {mishap}, at {position}" if mishap else ""))
            try:
                result = self.store.attempt(act, mishap, position) if mishap else act(self.trash)
            except (reprieve.Refused, reprieve.NotFound, reprieve.UsageError) as refusal:
                note(f"# {type(refusal).__name__}: {refusal}")
                assert self.store.fingerprint() == before, "a refusal left something changed"
                self.seen[type(refusal).__name__] += 1
                return refusal
            except InjectedFault as fault:
                assert self.store.fingerprint() == before, f"a failed call left something changed: {fault}"
                self.seen[mishap] += 1
            else:
                assert writes or self.store.fingerprint() == before, "a call that only looks wrote something"
                self.written |= writes
                return result
        raise AssertionError("a fault struck where none was injected")

    @precondition(has_live_rows)
    @rule()
    def delete_by_key(self):
        self.delete_keys([self.pick(self.model.live())])

    @precondition(has_live_rows)
    @rule()
    def delete_by_keys(self):
        first = self.pick(self.model.live())
        self.delete_keys([first, *(self.pick(self.model.of(first.table)) for _ in range(self.pick((1, 2))))])

    @precondition(lambda self: self.store.conditions and has_live_rows(self))
    @rule()
    def delete_by_condition(self):
        row = self.pick(self.model.live())
        roots = [other for other in self.model.live(row.table) if other.values["shade"] == row.values["shade"]]
        self.delete(row.table, roots, where={"shade": row.values["shade"]})

    @precondition(has_deletions)
    @rule()
    def restore_any(self):
        self.restore_deletion(self.pick(self.model.restorable()))

    @precondition(lambda self: len(self.model.restorable()) > 1)
    @rule()
    def restore_oldest(self):
        """Restoring out of turn is what hands rows over."""
        self.restore_deletion(self.model.restorable()[0])

    @precondition(lambda self: self.model.shared())
    @rule()
    def delete_two_parents_and_restore_the_first(self):
        """Chance alone seldom makes a row wait."""
        earlier = set(self.model.ledger)
        for tag in self.draw(st.permutations(self.pick(self.model.shared())))[:2]:
            if self.model.rows[tag].live:
                self.delete_keys([self.model.rows[tag]])
        if made := [number for number in self.model.ledger if number not in earlier]:
            self.restore_deletion(made[0], with_parents=False)

    def delete_keys(self, rows):
        table = self.schema.table(rows[0].table)
        if not table.key:
            return self.delete(table.name, rows[:1], where={"tag": rows[0].tag})
        keys = [self.key_of(row) for row in rows]
        roots = [row for row in self.model.live(table.name) if self.key_of(row) in keys]
        return self.delete(table.name, roots, keys=keys if len(keys) > 1 else keys[0])

    def delete(self, table, roots, said=None, **selection):
        cascade = self.pick((False, True))
        reach = self.model.reach(roots, cascade, self.model.live())
        left, orphans = hard_delete(self.schema, self.live_values(), table, [row.tag for row in roots], cascade)
        assert orphans == bool(reach.blocking), "the model and the twin disagree"
        reach.blocking |= self.model.stranded(reach.taken)
        self.seen["kept"] += bool(reach.kept)
        plan = None
        if rarely(self.draw, 2):
            plan = self.call("preview", table, **selection, cascade=cascade, writes=False)
            assert isinstance(plan, reprieve.Plan), plan
            assert plan.roots == len(roots)
            assert_planned(plan, reach)
        deletion = self.call("delete", table, **selection, cascade=cascade, expect=plan, **(said or {}))
        if reach.blocking:
            assert isinstance(deletion, reprieve.Blocked), f"{reach.blocking} should block it"
            return assert_planned(deletion.plan, reach)
        assert isinstance(deletion, reprieve.Deletion), deletion
        assert (deletion.counts, deletion.unlinked) == (counts(reach.taken), counts(reach.unlinked))
        assert deletion.kept == counts(reach.kept)
        assert deletion.id > max(self.model.ledger, default=0)
        self.model.delete(reach.taken, deletion.id, Entry(cascade))
        assert {name: by_tag(rows) for name, rows in left.items()} == self.live_values(), "the twin disagrees"
        self.seen["deleted"] += 1
        return self.deleted(deletion, roots)

    def deleted(self, deletion, roots):
        """Take note of a deletion that was made."""

    def restore_deletion(self, number, *, with_parents=None):
        return self.restore(self.model.held_by(number), "restore", number, with_parents=with_parents)

    def restore(self, asked, verb, *target, with_parents=None):
        if with_parents is None:
            with_parents = rarely(self.draw, 4)
        rehearsal = None
        if rarely(self.draw, 4):
            rehearsal = self.call(verb, *target, with_parents=with_parents, dry_run=True, writes=False)
        result = self.call(verb, *target, with_parents=with_parents)
        if isinstance(result, Exception):
            assert rehearsal is None or type(rehearsal) is type(result), "the dry run ended otherwise"
            self.assert_rightly_refused(result, asked, with_parents)
            return False
        if rehearsal is not None:
            assert vars(rehearsal) == vars(result) | {"dry_run": True}, "the dry run ended otherwise"
        self.model = self.checked_restore(result, asked, with_parents)
        self.seen["restored"] += 1
        return True

    def imagine(self, asked, deletions=()):
        """Restore rows, and whole deletions with them, in a copy of the model."""
        model = self.model.copy()
        return model, model.restore({model.rows[row.tag] for row in asked}, deletions)

    def widenings(self, asked):
        """Yield ever larger sets of the deletions that stand in the way, each with the outcome of adding them."""
        deletions = set()
        while True:
            _, outcome = self.imagine(asked, deletions)
            yield deletions, outcome
            if "ParentDeleted" not in outcome.refusals | outcome.may_refuse or outcome.blocking <= deletions:
                return
            deletions = deletions | outcome.blocking

    def assert_rightly_refused(self, refusal, asked, with_parents):
        outcomes = [outcome for _, outcome in self.widenings(asked)]
        allowed = outcomes[0].refusals
        if with_parents:
            allowed = set().union(*(outcome.refusals for outcome in outcomes)) - {"ParentDeleted"}
        allowed |= set().union(*(outcome.may_refuse for outcome in outcomes[: None if with_parents else 1]))
        if any(outcome.doomed for outcome in outcomes[: None if with_parents else 1]):
            allowed.add("ParentGone")
        assert type(refusal).__name__ in allowed, f"expected {allowed or 'no refusal'}, not {refusal!r}"
        if isinstance(refusal, reprieve.ParentDeleted) and not with_parents:
            assert refusal.deletions and set(refusal.deletions) <= outcomes[0].blocking

    def checked_restore(self, result, asked, with_parents):
        holders = {row.holder for row in asked}
        *_, (in_the_way, _) = self.widenings(asked) if with_parents else [(set(), None)]
        assert holders <= set(result.deletions) <= holders | in_the_way
        model, outcome = self.imagine(asked, in_the_way & set(result.deletions))
        assert not outcome.refusals, f"expected {outcome.refusals}, not {result}"
        assert result.counts == counts(outcome.returning)
        assert result.waiting == counts(outcome.handed)
        assert set(result.waiting_for) == set(outcome.handed.values())
        assert result.relinked == counts(row for row in outcome.relinked - outcome.returning if row.live)
        self.seen["restored with parents"] += len(result.deletions) > len(holders)
        return model

    @invariant()
    def tables_are_as_in_the_model(self):
        for table in self.schema.tables:
            found = sorted(self.store.read(table.name), key=lambda pair: pair[0]["tag"])
            present = {values["tag"] for values, _ in found}
            for row in self.model.of(table.name):
                if row.displaced:
                    row.moved = row.displaced = row.tag not in present
            expected = [(row.values, not row.live) for row in self.model.of(table.name) if not row.moved]
            assert found == expected, f"{table.name} holds {found}, not {expected}"
        self.model.find_kept_parents()

    @invariant()
    def ledger_is_as_in_the_model(self):
        if not self.written:
            return
        self.written = False
        listed = {deletion.id: deletion for deletion in self.trash.deletions(state=None, limit=1000)}
        assert list(listed) == list(reversed(self.model.ledger))
        stamps = [deletion.stamp for deletion in listed.values()]
        assert stamps == sorted(set(stamps), reverse=True)
        assert {n: found.state for n, found in listed.items()} == {n: e.state for n, e in self.model.ledger.items()}
        for number in self.model.restorable():
            held = self.model.held_by(number)
            assert listed[number].counts == counts(held), f"deletion {number} should hold {held}"
            for table in listed[number].counts:
                found = by_tag(self.held_values(table, row.values) for row in self.trash.rows(number, table))
                expected = by_tag(row.values for row in held if row.table == table)
                assert found == expected, f"deletion {number} holds {found} of {table}, not {expected}"

    def held_values(self, table, values):
        return {name: values[name] for name in self.schema.columns(table)}


def assert_planned(plan, reach):
    assert {blocker.table for blocker in plan.blockers} == {row.table for row in reach.blocking}
    assert (plan.counts, plan.unlinked) == (counts(reach.taken), counts(reach.unlinked))
    assert plan.kept == counts(reach.kept)


class Undoing(Machine):
    """Law 2 without the model's help: nothing else writes, so the twin can replay the deletions that still stand."""

    def __init__(self, store, seen):
        super().__init__(store, seen)
        self.calls = {}

    def deleted(self, deletion, roots):
        self.calls[deletion.id] = deletion.table, [row.tag for row in roots], deletion.cascade

    @precondition(lambda self: len(self.model.restorable()) > 1)
    @rule()
    def restore_everything(self):
        while self.model.restorable():
            assert self.restore_deletion(self.pick(self.model.restorable()), with_parents=True)
            self.tables_are_as_in_the_model()

    @invariant()
    def live_rows_are_what_the_other_deletions_leave(self):
        rows, orphans = self.first_rows, False
        for deletion in reversed(self.trash.deletions(limit=1000)):
            rows, orphans = hard_delete(self.schema, rows, *self.calls[deletion.id])
        assert not orphans
        for table, expected in rows.items():
            assert by_tag(values for values, marked in self.store.read(table) if not marked) == by_tag(expected)


class Living(Machine):
    """Laws 1, 2 and 4 while the application goes on writing."""

    @rule()
    def insert(self):
        self.insert_into(self.pick(self.schema.tables))

    @precondition(has_deletions)
    @rule()
    def take_the_place_of_a_deleted_row(self):
        """The newcomer may get a child, and be deleted in its turn, so that the trash has two families to confuse."""
        old = self.pick(row for row in self.model.rows.values() if not row.live)
        table = self.schema.table(old.table)
        newcomer = self.insert_into(table, self.key_of(old) if old.moved else {})
        links = [link for link in self.schema.links if link.parent == old.table]
        if newcomer and links and self.pick((False, True, True)):
            link = self.pick(links)
            self.insert_into(self.schema.table(link.child), link.pointing_at(newcomer.values))
        if newcomer and self.pick((False, True)):
            self.delete_keys([newcomer])

    def insert_into(self, table, given=None):
        if values := application.new_row(self.model, table, self.draw, given=given):
            self.store.insert(table.name, values)
            return self.model.write(table.name, values)
        return None

    @precondition(has_live_rows)
    @rule()
    def update(self):
        row = self.pick(self.model.live())
        if changes := application.new_values(self.model, row, self.draw):
            self.store.update(row.table, row.values, changes)
            self.model.write(row.table, row.values | changes)

    @precondition(has_deletions)
    @rule()
    def restore_by_key(self):
        """Of several deleted rows with one key, it means the one in the table, or else the one that left it last."""
        row = self.pick(row for row in self.model.rows.values() if row.holder in self.model.restorable())
        if not (key := self.key_of(row)):
            return
        row = max([row, *self.model.namesakes(row)], key=lambda each: (not each.moved, each.moved_by))
        if row.live:
            assert isinstance(self.call("restore_row", row.table, key), reprieve.Conflict)
        elif row.holder in self.model.restorable():
            self.restore(self.model.family([row]), "restore_row", row.table, key)

    @precondition(lambda self: self.model.ledger)
    @rule()
    def repeat_what_was_done(self):
        number = self.pick(self.model.ledger)
        if self.model.ledger[number].state != "restorable":
            assert isinstance(self.call("restore", number), reprieve.NotRestorable)
            return
        row = self.pick(sorted(self.model.held_by(number), key=lambda row: row.tag))
        if self.key_of(row) and not any(other.live for other in self.model.namesakes(row)):
            again = self.call("delete", row.table, self.key_of(row), writes=False)
            assert (again.id, again.counts, again.already_deleted) == (None, {}, 1)
