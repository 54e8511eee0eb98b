"""Whether a plan may be carried out: nothing blocks it, and it is the one that was confirmed."""

import hashlib
import json
from collections import Counter
from collections.abc import Iterable
from datetime import UTC, datetime

from reprieve.core.masking import without_secrets
from reprieve.core.serialize import plain
from reprieve.errors import Blocked, PlanChanged
from reprieve.results import Deletion, Plan, Purge, Restoration

_ENCODER = json.JSONEncoder(sort_keys=True)


def fingerprint(rows: Iterable[Iterable[object]]) -> str:
    """Digest some rows, each given as its values, whatever order the rows come in.

    Leave out masked columns: whoever is shown the digest could try guesses against it.
    """
    total = 0
    for row in rows:
        spelled = _ENCODER.encode([_comparable(value) for value in row])
        total += int.from_bytes(hashlib.sha256(spelled.encode()).digest())
    return f"{total % 2**128:032x}"


def check_plan(plan: Plan, expect: Plan | None = None) -> None:
    """Raise `Blocked`, or `PlanChanged` if the roots or the counts are not those of `expect`."""
    if plan.blockers:
        raise Blocked(plan)
    check_roots(plan.fingerprint, expect)
    check_counts(plan, expect)


def counted(expect: Plan | None, background: bool) -> Plan | None:
    """Return `expect` if its counts are to be compared. A job can be confirmed by a fingerprint alone."""
    return None if background and expect and not expect.counts else expect


def check_roots(found: str | None, expect: Plan | Restoration | None) -> None:
    """Raise `PlanChanged` if the rows asked for, whose fingerprint is `found`, are not those that were confirmed."""
    if expect and expect.fingerprint not in (None, found):
        raise PlanChanged("The rows asked for have changed, or others have their keys now. Preview again and confirm.")


def check_counts(found: Plan | Deletion, expect: Plan | None) -> None:
    """Raise `PlanChanged` if other numbers of rows are taken or unlinked than were confirmed."""
    if expect and (expect.counts, expect.unlinked) != (found.counts, found.unlinked):
        raise PlanChanged


def check_erase_plan(plan: Plan, expect: Plan | None) -> None:
    """Raise `PlanChanged` if the roots, the counts or the deletions that would lose rows are not those of `expect`."""
    check_roots(plan.fingerprint, expect)
    check_counts(plan, expect)
    if expect and (expect.root, expect.deletions) != (plan.root, plan.deletions):
        raise PlanChanged
    if expect and (expect.kept, expect.blanked) != (plan.kept, plan.blanked):
        raise PlanChanged


def check_restoration(found: Restoration, expect: Restoration | None) -> None:
    """Raise `PlanChanged` if a restore brings back other rows than its dry run did."""
    check_roots(found.fingerprint, expect)
    if expect and (expect.counts, expect.deletions) != (found.counts, found.deletions):
        raise PlanChanged


def check_purge(found: Purge, expect: Purge) -> None:
    """Raise `PlanChanged` if a dry run at the time `expect.as_of` now finds rows that `expect` did not."""
    more = Counter(found.counts) - Counter(expect.counts) or Counter(found.blanked) - Counter(expect.blanked)
    if more or found.deletions > expect.deletions or found.held < expect.held:
        raise PlanChanged


def _comparable(value: object) -> object:
    """Drop time zones, in which two connections can differ, and any secrets inside the value."""
    if isinstance(value, datetime) and value.tzinfo:
        return (value - datetime(1970, 1, 1, tzinfo=UTC)).total_seconds()
    return without_secrets(plain(value))
