"""Restores of several deletions at once, whole or in part."""

from collections import Counter

from hypothesis import strategies as st

from tests.laws.machines import Living
from tests.laws.model import counts


class Partial(Living):
    """A partial restore has to equal a whole one of the rows that it did not leave, and to leave none needlessly."""

    def restore_deletion(self, number, *, with_parents=None):
        others = [each for each in self.model.restorable() if each != number]
        numbers = self.draw(st.permutations([number, *others[: self.pick((2, 1, 0))]]))
        if self.pick((True, True, False)):
            self.restore_in_part(numbers)
        else:
            self.restore(self.model.held_by(*numbers), "restore", numbers)

    def restore_in_part(self, numbers):
        moved = sorted((row for row in self.model.held_by(*numbers) if row.moved), key=lambda row: -row.tag)
        if moved and self.pick((True, True, False)):  # Chance alone seldom puts anything in the way.
            row = self.pick(moved)
            self.insert_into(self.schema.table(row.table), self.key_of(row))
        asked = self.model.held_by(*numbers)
        _, whole = self.imagine(asked)
        result = self.call("restore", numbers, partial=True)
        if isinstance(result, Exception):
            assert whole.refusals or whole.doomed, f"nothing stood in the way, and yet {result!r}"
            return
        held = {
            row.values["tag"]
            for number in numbers
            if (entry := self.trash.deletion(number)).state == "restorable"
            for table in entry.counts
            for row in self.trash.rows(number, table, limit=1000)
        }
        left = {row for row in asked if row.tag in held}
        assert sum((Counter(each.counts) for each in result.left), Counter()) == counts(left)
        # The rows of `whole` are copies.
        returning, handed = {row.tag for row in whole.returning}, {row.tag: to for row, to in whole.handed.items()}
        causes = {row for row in left if row.tag not in returning or self.has_rival(row, asked) or whole.doomed}
        assert left <= self.model.spread(causes, asked), "rows were left that could have returned"
        # A row that waits passes to another deletion before its other parent is left.
        passed_on = {row for row in asked - left if row.tag in handed}
        for row in passed_on:
            self.model.rows[row.tag].holder = handed[row.tag]
        self.model, outcome = self.imagine(asked - left - passed_on)
        assert not outcome.refusals
        assert result.counts == counts(outcome.returning)
        self.seen["left rows"] += bool(left)

    def has_rival(self, row, asked):
        model, _ = self.imagine(asked)
        return model.rivals(model.rows[row.tag])
