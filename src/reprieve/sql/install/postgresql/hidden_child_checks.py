"""Triggers that refuse a delete which has missed children because a row policy hid them."""

from __future__ import annotations

from collections.abc import Iterator

import sqlalchemy as sa

from reprieve.sql.dialects.reflected import HIDDEN_CHILD_TRIGGER, PREFIX
from reprieve.sql.dialects.values import STAMP
from reprieve.sql.install.installer import DbObject
from reprieve.sql.install.postgresql.policies import Policies
from reprieve.sql.install.postgresql.trigger_sql import PostgreSQLTriggerSql
from reprieve.sql.install.triggers.trigger_sql import in_order, is_overwritten, on_delete, stem_for, when
from reprieve.sql.schema.places import TableStore
from reprieve.sql.schema.references import Reference

_ON_CHILD = """
-- Foreign keys ignore policies. Their actions run inside a trigger, but queue this one for the outermost statement.
BEGIN
    IF pg_trigger_depth() = 1 AND (TG_OP = 'DELETE' OR {overwritten}) THEN
        {refuse}
    END IF;
    RETURN NULL;
END"""
_ON_LEDGER = """
-- Where no foreign key acts, the children would be left live. A delete ends by writing the ledger.
BEGIN
    {refuse_if_children_left}
    {refuse_if_unable_to_see}
    RETURN NULL;
END"""


class HiddenChildChecks(PostgreSQLTriggerSql):
    purpose = "a check for children that a policy hides"

    def db_objects(self, policies: Policies) -> Iterator[DbObject]:
        for child in filter(policies.is_secured, policies.schema.installed):
            references = in_order(policies.schema.parents(child))
            message = f"a row policy hides rows of {child.name} that refer to what is being deleted"
            refuse = self.fail("insufficient_privilege", message)
            yield from self._on_child(child, references, refuse)
            yield from self._on_ledger(child, references, refuse, policies.hides_rows(child))

    def _on_child(self, child: TableStore, references: list[Reference], refuse: str) -> Iterator[DbObject]:
        names = [name for each in references if is_overwritten(each) for name in each.link.columns]
        if events := ["DELETE"] * ("CASCADE" in map(on_delete, references)) + ["UPDATE"] * bool(names):
            stem, reads = HIDDEN_CHILD_TRIGGER.removeprefix(PREFIX), [child.info.columns[name] for name in names]
            function = self.function(
                stem_for(stem, child), _ON_CHILD, reads=reads, overwritten=self.changed(names), refuse=refuse
            )
            how = f"FOR EACH ROW WHEN ({self.writing} AND pg_trigger_depth() > 0)"
            yield from (function, self.trigger(stem, child, f"AFTER {' OR '.join(events)}", how, function))

    def _on_ledger(
        self, child: TableStore, references: list[Reference], refuse: str, hides: bool
    ) -> Iterator[DbObject]:
        """`hides` says that the application's own policies can hide rows of `child`."""
        if not (queries := [query for reference in references for query in self._parents_and_orphans(reference)]):
            return
        filtered = f"row_security_active(to_regclass({self.dialect.literal(self.app_table(child))})::oid)"
        unable = self.fail(
            "insufficient_privilege",
            f"row security is forced on {child.name}, so rows of it that refer to what is being deleted could be "
            "missed. Give the role that installed BYPASSRLS; or see that the link has a foreign key, and lift FORCE "
            "while you run `reprieve install --move` for the parent",
        )
        function = self.function(
            stem_for("left", child),
            _ON_LEDGER,
            refuse_if_children_left=(when(f"EXISTS ({taken} AND {orphan})", refuse) for taken, orphan in queries),
            refuse_if_unable_to_see=(when(f"{filtered} AND EXISTS ({taken})", unable) for taken, _ in queries if hides),
        )
        how, ledger = (
            f"FOR EACH ROW WHEN (pg_trigger_depth() = 0 AND {filtered})",
            self.dialect.internal_table("deletions"),
        )
        yield from (function, self.trigger(stem_for("left", child), child, "AFTER INSERT", how, function, ledger))

    def _parents_and_orphans(self, reference: Reference) -> Iterator[tuple[str, str]]:
        """Yield each query for the parents that a new entry holds, with the test for a live child of one."""
        parent, child = reference.parent, reference.child.app_table.as_row("c")
        rows = self.all_of(self.child_of(reference, "c", "o"), reference.applies(child), child.live)
        orphan = f"(SELECT true FROM {self.app_table(reference.child)} c WHERE {rows} LIMIT 1)"
        for place in parent.places if parent.record and not reference.keeps else []:
            if place.moved and reference.link.foreign_key:  # The foreign key has acted, or refused.
                continue
            in_deletion = place.as_row("o").with_stamp(sa.literal_column("NEW.stamp", STAMP))
            yield f"SELECT FROM {self.table_of(place)} o WHERE {self.text(in_deletion)}", orphan
