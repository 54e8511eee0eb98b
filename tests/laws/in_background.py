"""Have the state machines restore through jobs, in tiny batches, with a worker that fails and starts again."""

import random
from contextlib import contextmanager, suppress
from dataclasses import replace

import reprieve
from reprieve import State
from tests.laws.sql_store import SqlStore
from tests.laws.store import InjectedFault


class RestoringInBackground(SqlStore):
    """Each restore of whole deletions also has to give the result that a dry run of the atomic restore gave."""

    def __init__(self, *arguments, **options):
        super().__init__(*arguments, **options)
        self.jobs = self.failures = 0
        self.random = random.Random(0)

    @contextmanager
    def open(self, schema, rows, draw):
        with super().open(schema, rows, draw):
            self.atomic, self.trash = self.trash, _Through(self.trash, self._restore)
            yield

    def attempt(self, call, mishap, position):
        """The mishaps are those of one transaction, so they are for the atomic verbs."""
        through, self.trash = self.trash, self.atomic
        try:
            return super().attempt(call, mishap, position)
        finally:
            self.trash = through

    def _restore(self, ids, **options):
        trash = self.atomic
        if options.get("dry_run"):
            return trash.restore(ids, **options)
        expected = None
        with suppress(reprieve.Refused):
            expected = trash.restore(ids, **{**options, "dry_run": True})
        begun = trash.restore(ids, **options, background=True)
        if begun.state is State.RESTORED:
            return begun
        self.jobs += 1
        assert {trash.deletion(number).state for number in begun.deletions} == {State.RESTORING}
        finished, statements = [], 10
        while not finished:
            statements *= 2  # A batch can need any number, and has to succeed in the end.
            try:
                with self._failing(self.random.randrange(statements)):
                    work = trash.work(
                        jobs=begun.deletions[-1],
                        batch_size=self.random.choice((1, 1, 2, 5)),
                        report=lambda part: finished.extend(part.finished),
                    )
                assert not work.problems
            except InjectedFault:
                self.failures += 1
        (result,) = finished
        assert (result.counts, result.missing) == (expected.counts, expected.missing)
        assert result.relinked == expected.relinked
        if not expected.left:
            assert (result.waiting, result.deletions) == (expected.waiting, expected.deletions)
            assert set(result.waiting_for) == set(expected.waiting_for)
        return replace(result, fingerprint=expected.fingerprint)


class _Through:
    def __init__(self, trash, restore):
        self._trash, self.restore = trash, restore

    def __getattr__(self, name):
        return getattr(self._trash, name)
