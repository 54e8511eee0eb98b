"""What an erase's plan says of the personal-looking columns that it would leave."""

from __future__ import annotations

from reprieve.results import UncoveredColumns
from reprieve.sql.schema.references import Reference
from reprieve.sql.schema.uncovered import uncovered
from reprieve.sql.verbs.erase.erase_set import EraseSet


def left_uncovered(erasing: EraseSet) -> tuple[UncoveredColumns, ...]:
    """Advise only on the links that lead from these rows to some that stay."""
    context = erasing.context

    def has_children(reference: Reference) -> bool:
        unlinked_earlier = reference.keeps_unlink_records and bool(erasing.deletions)
        return unlinked_earlier or any(rows.exists(context) for rows in erasing.left_by(reference))

    def has_parents(reference: Reference) -> bool:
        return any(rows.narrowed(reference.refers).exists(context) for rows in erasing.taken(reference.child))

    found = uncovered(
        context.schema,
        [erasing.store],
        erasing.stores,
        blanked_parents=erasing.staying.stores,
        has_children=has_children,
        has_parents=has_parents,
    )
    return tuple(found)
