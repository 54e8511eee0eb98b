"""Jobs, a few rows at a time, against the model's atomic verbs at the time of their last batch.

The model knows nothing of a job until it has finished. Meanwhile the application writes to the rows that it still sees.
"""

from contextlib import suppress
from unittest import mock

from hypothesis import note
from hypothesis.stateful import precondition, rule

import reprieve
from reprieve.sql.verbs.background import starting
from tests.laws import application
from tests.laws.machines import Living, has_live_rows
from tests.laws.model import Entry, counts
from tests.laws.schemas import rarely
from tests.laws.store import InjectedFault

MOST_BATCHES = 400


def one_batch(trash, number, size):
    done = []
    return trash.work(jobs=number, batch_size=size, progress=done.append, stop=lambda: bool(done))


class Working(Living):
    """Each job runs to its end within one step. The ordinary steps around it show whether it left the trash right."""

    def __init__(self, store, seen):
        super().__init__(store, seen)
        self.other_worker, self.has_updated = None, False

    @precondition(has_live_rows)
    @rule()
    def delete_in_background(self):
        self.run_delete(self.pick(self.model.live()))

    @precondition(has_live_rows)
    @rule()
    def delete_most_in_background(self):
        """Chance alone seldom picks a row with much below it."""
        self.run_delete(self.largest())

    @precondition(lambda self: self.model.rows)
    @rule()
    def erase_in_background(self):
        """What has been erased cannot come back, so meanwhile the application only inserts."""
        root = self.largest() if self.model.live() and rarely(self.draw, 3) else self.pick(self.model.rows.values())
        if not (key := self.key_of(root)):
            return
        roots, cascade = [root, *self.model.namesakes(root)], self.pick((False, True, True))

        def reach():
            return self.model.reach(roots, cascade, self.model.rows.values())

        erasure = self.call("erase", root.table, key, pick="all", cascade=cascade, background=True)
        assert isinstance(erasure, reprieve.Blocked if reach().blocking else reprieve.Erasure), erasure
        if reach().blocking:
            return
        size = self.pick((1, 2, 3))
        for _ in range(MOST_BATCHES):
            if rarely(self.draw, 5):
                self.insert_meanwhile(reach)
            assert not self.batch(erasure.id, size)
            if self.trash.job(erasure.id) is None:
                break
        assert self.trash.deletion(erasure.id).counts == counts(reach().taken)
        self.model.purge([], reach().taken)
        self.model.ledger[erasure.id] = Entry(cascade, state="erased")
        found = {each.table: each.live + each.deleted for each in self.trash.census()}
        assert found == {table.name: len(self.model.of(table.name)) for table in self.schema.tables}
        self.seen["erased by a job"] += 1

    def insert_meanwhile(self, reach):
        table = self.pick(self.schema.tables)
        values = application.new_row(self.model, table, self.draw)
        if values and self.has_parents(table, values, self.still_live()):
            row = self.model.write(table.name, values)
            if reach().blocking:
                del self.model.rows[row.tag]
            else:
                self.store.insert(table.name, values)

    def has_parents(self, table, values, visible):
        references = ((link, link.reference(values)) for link in self.schema.links_from(table.name))
        return all(
            any(parent.table == link.parent and parent.at(link.parent_columns) == wanted for parent in visible)
            for link, wanted in references
            if wanted
        )

    def largest(self):
        return max(self.model.live(), key=lambda row: len(self.model.spread([row], self.model.rows.values())))

    def run_delete(self, root):
        table, cascade = self.schema.table(root.table), self.pick((False, True, True))
        few = starting.FEW_ROOTS
        if table.key and not rarely(self.draw, 4):
            named = {root, self.pick(self.model.live(root.table))} if rarely(self.draw, 3) else {root}
            selection = {"keys": [self.key_of(row) for row in sorted(named, key=lambda row: row.tag)]}
            chosen = named.__contains__
        else:
            shade = root.values["shade"]
            selection = {"where": self.pick(({"shade": shade}, f"shade = {shade}"))}
            chosen = lambda row: row.values["shade"] == shade  # noqa: E731
            if isinstance(selection["where"], str):  # Only for many rows does a job keep the condition.
                few = 0
            elif table.key:
                tags = {row.tag for row in self.model.live(root.table) if chosen(row)}
                chosen = lambda row: row.tag in tags  # noqa: E731

        def reach():
            return self.model.reach(list(filter(chosen, self.model.live(root.table))), cascade, self.model.live())

        with mock.patch.object(starting, "FEW_ROOTS", few):
            deletion = self.call("delete", root.table, **selection, cascade=cascade, background=True)
        if reach().blocking:
            assert isinstance(deletion, reprieve.Blocked), f"{reach().blocking} should block it"
            return
        assert isinstance(deletion, reprieve.Deletion) and deletion.state == "deleting", deletion
        if table.marks and table.key and few:
            assert not any(chosen(row) for row in self.still_live() if row.table == root.table), "a root is not hidden"
        self.carry_out(deletion.id, cascade, reach)

    def carry_out(self, number, cascade, reach):
        self.has_updated = False
        size, other, calm = self.pick((1, 1, 2, 3)), None, rarely(self.draw, 5)
        for turn in range(MOST_BATCHES):
            event = (
                "batch"
                if calm or turn > 40
                else self.pick(["batch"] * 24 + ["write"] * 14 + ["other", "other", "cancel"])
            )
            if event == "write":
                self.write_meanwhile()
            elif event == "other":
                other = self.restore_other(other) if other else self.delete_other()
            elif event == "cancel" and not other:
                return self.cancel(number)
            elif problems := self.batch(number, size):
                changed_root = "may be another row" in problems[0].message and self.has_updated
                assert other or reach().blocking or changed_root, problems
                self.seen["job stopped"] += 1
                return self.cancel(number, other)
            if self.trash.job(number) is None:
                return self.finished(number, cascade, reach(), other)
        raise AssertionError("the job does not end")

    def batch(self, number, size):
        """Have some worker do one batch, or be cut short in it. Return what stopped the job."""
        if rarely(self.draw, 6):
            mishap, position = self.pick(("fault", "fault", "fault", "kill")), self.pick(range(50))
            note(f"one_batch(trash, {number}, {size})  # {mishap}, at {position}")
            with suppress(InjectedFault):
                self.store.attempt(lambda trash: one_batch(trash, number, size), mishap, position)
            self.seen[f"job: {mishap}"] += 1
            return ()
        self.other_worker = self.other_worker or reprieve.Trash(self.store.db.engine)
        note(f"one_batch(trash, {number}, {size})")
        problems = one_batch(self.pick((self.trash, self.other_worker)), number, size).problems
        assert not problems or self.trash.job(number).stopped_because == problems[0].message
        return problems

    def still_live(self):
        """Return the rows that the application sees just as the model has them."""
        found = [values for table in self.schema.tables for values, marked in self.store.read(table.name) if not marked]
        return [row for row in self.model.live() if row.values in found]

    def write_meanwhile(self):
        """Insert or re-point a row, preferably one that has lost children already."""
        visible = self.still_live()
        emptied = [
            row
            for row in visible
            if any(row.tag in child.parents.values() for child in self.model.live() if child not in visible)
        ]
        row = self.pick(emptied or visible) if visible and not rarely(self.draw, 3) else None
        table = self.schema.table(row.table) if row else self.pick(self.schema.tables)
        changes = application.new_values(self.model, row, self.draw) if row else None
        values = changes and row.values | changes if row else application.new_row(self.model, table, self.draw)
        changed = {name: value for name, value in (values or {}).items() if not row or name in changes}
        if not values or not self.has_parents(table, dict.fromkeys(values) | changed, visible):
            return
        self.store.update(row.table, row.values, changes) if row else self.store.insert(table.name, values)
        self.model.write(table.name, values)
        self.has_updated |= bool(row)
        self.seen["re-pointed an emptied row" if row in emptied else "wrote during a job"] += 1

    def delete_other(self):
        """Make a deletion that the model is not told of, since it will be restored."""
        if not (visible := self.still_live()):
            return None
        row = self.pick(visible)
        made = self.call("delete", row.table, where={"tag": row.tag}, cascade=self.pick((False, True)))
        self.seen["deleted during a job"] += isinstance(made, reprieve.Deletion)
        return made.id if isinstance(made, reprieve.Deletion) else None

    def restore_other(self, other):
        result = self.call("restore", other)
        assert isinstance(result, reprieve.Restoration | reprieve.ParentDeleted), result
        return other if isinstance(result, Exception) else None

    def cancel(self, number, other=None):
        ids = [each for each in (number, other) if each and self.trash.deletion(each).state != "restored"]
        if rarely(self.draw, 3):
            assert isinstance(self.call("restore", ids, dry_run=True, writes=False), reprieve.Restoration)
        result = self.call("restore", ids)
        assert isinstance(result, reprieve.Restoration), result
        assert self.trash.job(number) is None
        self.seen["cancelled"] += 1
        self.note_restored()

    def finished(self, number, cascade, reach, other):
        if other or reach.blocking:  # The model cannot tell which deletion has each row, but both can be undone.
            assert other or self.seen["re-pointed an emptied row"], f"{reach.blocking} should have stopped it"
            return self.cancel(number, other) if other or self.trash.deletion(number).counts else self.note_restored()
        self.note_restored()
        if reach.taken:
            assert self.trash.deletion(number).counts == counts(reach.taken)
            self.model.delete(reach.taken, number, Entry(cascade))
        self.seen["job finished"] += 1
        return None

    def note_restored(self):
        for deletion in reversed(self.trash.deletions(state=None, limit=1000)):
            self.model.ledger.setdefault(deletion.id, Entry(deletion.cascade, "restored"))
        self.written = True
