"""PL/pgSQL functions, the triggers that call them, and the guards."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from textwrap import indent

from reprieve.sql.dialects.enforcer import NAME, Fixture, digest, versioned
from reprieve.sql.dialects.postgresql.reflection import OWN_SCHEMA
from reprieve.sql.dialects.triggers import GUARD, UUID_PATTERN, Phrases, all_of, any_of, foreign_key, watched, when
from reprieve.sql.references import Reference
from reprieve.sql.storage import Store
from reprieve.sql.structure import PREFIX, Column, Kind, Shape

WRITING = "current_setting('reprieve.writing', true) = 'on'"
NOT_WRITING = "current_setting('reprieve.writing', true) IS DISTINCT FROM 'on'"
BY_INDEX = " SET enable_seqscan = off SET jit = off"
"""A function keeps its first plan, which may have been made while a table was still empty."""
AWAITED = "awaited"
"""A table that stays empty. Passing a row through it schedules a check for the end of the transaction."""
_NUMBERS = {Kind.INTEGER, Kind.NUMBER}


def has_locked_parent(reference: Reference) -> bool:
    """Tell whether a foreign key has found and locked each new row's parent by the time that a guard runs."""
    key = foreign_key(reference)
    return bool(key and key.trusted and not key.deferrable)


def may_come_late(reference: Reference) -> bool:
    key = foreign_key(reference)
    return bool(key and key.deferrable and reference.parent.marker)


class PostgreSQLPhrases(Phrases):
    share = " FOR KEY SHARE"

    def equal(self, sought: str, column: Column, value: str, source: Column, parent: Column) -> str:
        if column.kind is not source.kind and {column.kind, source.kind} - _NUMBERS:
            value = f"{value}::text"
            if column.kind is Kind.INTEGER:
                fits = f"CASE WHEN abs({value}::numeric) <= {2**63 - 1} THEN {value}::bigint END"
                return f"{sought} = CASE WHEN {value} ~ '^-?[0-9]{{1,19}}$' THEN {fits} END"
            if column.kind is Kind.UUID:
                return f"{sought} = CASE WHEN {value} ~ '{UUID_PATTERN}' THEN {value}::uuid END"
            return f"{sought}::text = {value}"
        if column.collation and source.collation not in (None, column.collation):
            value += ' COLLATE "default"'
        return f"{sought} {column.equals if column.equals == source.equals else '='} {value}"

    def differs(self, left: str, right: str) -> str:
        return super().differs(f"{left}::text", f"{right}::text")

    def parent_marked(self, reference: Reference, row: str, lock: str = "") -> str:
        state = f"({self.marked(reference.parent, 'p')})::integer"
        found = f"SELECT {state} FROM {self.home(reference.parent)} p WHERE {self.parent_of(reference, row, 'p')}{lock}"
        return f"({found})" if reference.link.foreign_key else f"(SELECT min(state) FROM ({found}) s (state))"

    def function(
        self,
        stem: str,
        body: Iterable[str],
        purpose: str,
        *,
        declare: str = "",
        settings: str = "",
        private: bool = False,
    ) -> Fixture:
        """Define a trigger function. It has its owner's rights, since a writer may not be able to read what it does."""
        lines = indent("\n".join([*body, "RETURN NULL;"]), "    ")
        text = "\n".join(
            ["#variable_conflict use_column", *([f"DECLARE {declare}"] if declare else []), "BEGIN", lines, "END"]
        )
        options = f"LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp{settings}"
        statements = [f"CREATE FUNCTION {NAME}() RETURNS trigger {options} AS {dollar_quoted(text)}"]
        statements += [f"REVOKE ALL ON FUNCTION {NAME}() FROM PUBLIC"] if private else []
        return self.routine(stem, statements, purpose)

    def routine(self, stem: str, statements: Sequence[str], purpose: str) -> Fixture:
        name = versioned(stem, statements)
        return Fixture(name, None, tuple(sql.replace(NAME, self.called(name)) for sql in statements), purpose)

    def called(self, function: str) -> str:
        return f"{OWN_SCHEMA}.{self.dialect.quote(function)}"

    def trigger(
        self,
        stem: str,
        store: Store,
        event: str,
        how: str,
        function: Fixture,
        on: Shape | None = None,
        arguments: str = "",
    ) -> Fixture:
        """Attach a function to a table, or to the partition of it that it is `on`."""
        kind = "CONSTRAINT TRIGGER" if how.startswith("DEFERRABLE") else "TRIGGER"
        call = f"{self.called(function.name)}({arguments})"
        rest = f"{event} ON {self.table(on or store.shape)} {how} EXECUTE FUNCTION {call}"
        name = versioned(stem, rest)
        return Fixture(name, store.name, (f"CREATE {kind} {self.dialect.quote(name)} {rest}",), function.purpose)

    def fail(self, code: str, message: str, **more: str | None) -> str:
        options = "".join(f", {name.upper()} = {self.dialect.literal(text)}" for name, text in more.items() if text)
        return f"RAISE {code} USING MESSAGE = {self.dialect.literal(message)}{options};"

    def guards(self, store: Store, references: Sequence[Reference]) -> Iterator[Fixture]:
        assert store.record
        storage, live = store.record.storage, self.live(store, "NEW")
        by_row = self.function(
            f"guard_{storage}",
            map(self._check_row, references),
            GUARD,
            settings=BY_INDEX,
        )
        yield by_row
        for reference in filter(may_come_late, references):
            yield from self._check_at_commit(reference)
        changed = [f"NEW.{n} IS DISTINCT FROM OLD.{n}" for n in map(self.dialect.quote, watched(references))]
        touched = any_of([*changed, self.marked(store, "OLD") if store.marker else None])
        yield self.trigger(
            "guard_update", store, "AFTER UPDATE", f"FOR EACH ROW WHEN ({all_of(live, touched, NOT_WRITING)})", by_row
        )
        if store.shape.partitioned:  # Only a row trigger is passed on to partitions, those still to come included.
            yield self.trigger(
                "guard_insert", store, "AFTER INSERT", f"FOR EACH ROW WHEN ({all_of(live, NOT_WRITING)})", by_row
            )
            return
        checks = map(self._check_rows, references)
        by_statement = self.function(f"guards_{storage}", checks, GUARD, settings=BY_INDEX)
        yield by_statement
        how = "REFERENCING NEW TABLE AS reprieve_new FOR EACH STATEMENT"
        yield self.trigger("guard_insert", store, "AFTER INSERT", f"{how} WHEN ({NOT_WRITING})", by_statement)

    def _check_row(self, reference: Reference) -> str:
        new = f"CASE TG_OP WHEN 'INSERT' THEN true ELSE {self.newly_refers(reference)} END"
        return when(f"{self.refers(reference, 'NEW')} AND ({new})", self._lock_and_check(reference, "NEW", ""))

    def _check_rows(self, reference: Reference) -> str:
        columns = ", ".join(self.column("n", name) for name in reference.link.columns)
        wanted = all_of(self.live(reference.child, "n"), self.refers(reference, "n"))
        rows = f"FROM (SELECT DISTINCT {columns} FROM reprieve_new n WHERE {wanted}) n"
        if not has_locked_parent(reference):
            return self._lock_and_check(reference, "n", rows)
        return when(
            f"EXISTS (SELECT {rows} WHERE {self.parent_marked(reference, 'n')} = 1)", self._violation(reference)
        )

    def _lock_and_check(self, reference: Reference, row: str, rows: str) -> str:
        # Two statements, because only a later one sees the trash of the delete that the first has waited for.
        suspects = f"SELECT count(*) {rows} WHERE {self.parent_marked(reference, row, self.share)} IS DISTINCT FROM 0"
        checks = [
            when(f"EXISTS (SELECT {rows} WHERE {self.parent_deleted(reference, row)})", self._violation(reference))
        ]
        if may_come_late(reference):
            values = ", ".join(f"{self.column(row, name)}::text" for name in reference.link.columns)
            unlocked = f"{self.parent_marked(reference, row, self.share)} IS DISTINCT FROM 0"
            checks += [
                f"INSERT INTO {OWN_SCHEMA}.{AWAITED} SELECT {reference.number}, ARRAY[{values}] {rows} WHERE {unlocked};",
                f"DELETE FROM {OWN_SCHEMA}.{AWAITED};",
            ]
        return when(f"({suspects}) > 0", *checks)

    def _check_at_commit(self, reference: Reference) -> Iterator[Fixture]:
        """Look again for a parent that was not there to be locked: by now it may have come, and been marked."""
        child, names = reference.child, list(enumerate(reference.link.columns, 1))
        declare = " ".join(
            f"{PREFIX}{n} {self.column(self.home(child), name)}%TYPE := NEW.key[{n}];" for n, name in names
        )
        awaited = ", ".join(f"{PREFIX}{n} AS {self.dialect.quote(name)}" for n, name in names)
        same = (f"{self.column('c', name)} {child.shape.columns[name].equals} {PREFIX}{n}" for n, name in names)
        orphan = f"EXISTS (SELECT FROM {self.home(child)} c WHERE {all_of(*same, self.live(child, 'c'))})"
        marked = f"(SELECT {self.parent_marked(reference, 'n', self.share)} FROM (SELECT {awaited}) n) = 1"
        function = self.function(
            "late", [when(marked, when(orphan, self._violation(reference)))], GUARD, declare=declare
        )
        how = f"DEFERRABLE INITIALLY DEFERRED FOR EACH ROW WHEN (NEW.link = {reference.number})"
        yield from (function, self.trigger("late", child, "AFTER INSERT", how, function, self.dialect.own(AWAITED)))

    def _violation(self, reference: Reference) -> str:
        key, shape = foreign_key(reference), reference.child.shape
        name = key.name if key else reference.link.name
        return self.fail(
            "foreign_key_violation",
            f'insert or update on table "{shape.table}" violates foreign key constraint "{name}"',
            detail=f"{self.refusal(reference)}.",
            hint="Restore that row first, or refer to another.",
            constraint=name,
            table=shape.table,
            schema=shape.schema,
        )


def dollar_quoted(text: str) -> str:
    tag = f"$_{digest(text)}$" if "$$" in text else "$$"
    return f"{tag}\n{text}\n{tag}"
