"""The refusal that a legal hold causes."""

from collections.abc import Iterable

from reprieve.errors import OnHold
from reprieve.results import Deletion


def refuse_held(deletions: Iterable[Deletion], verb: str) -> None:
    held = sorted(deletion.id for deletion in deletions if deletion.id and deletion.hold is not None)
    if held:
        listed = ", ".join(map(str, held[:10])) + (", ..." if len(held) > 10 else "")
        subject, them = (f"Deletions {listed} are", "them") if len(held) > 1 else (f"Deletion {listed} is", "it")
        raise OnHold(f"{subject} on legal hold. Lift {them} with `reprieve release`, then {verb}.", held)
