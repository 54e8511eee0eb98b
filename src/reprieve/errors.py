"""Everything reprieve raises. Each message names a cause and a remedy, and the data is as it was."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from reprieve.results import Plan, RowRef


class ReprieveError(Exception):
    """The root of every error."""

    def __reduce__(self) -> tuple[object, ...]:
        # Pickle would call the class with the message alone, and process pools and task queues pickle their errors.
        return type(self).__new__, (type(self), *self.args), vars(self)


class UsageError(ReprieveError):
    """The request makes no sense as written."""


class ConfigError(UsageError):
    """The configuration or the database URL is wrong."""


class MissingExtra(UsageError):
    """An optional dependency is not installed."""

    def __init__(self, extra: str) -> None:
        super().__init__(
            f"This needs reprieve's {extra} extra. In a clone of reprieve, run: pip install '.[{extra}]'. "
            f"From its git URL: pip install 'reprieve[{extra}] @ git+URL'"
        )
        self.extra = extra


class UnknownTable(UsageError):
    """No table has that name."""


class InvalidKey(UsageError):
    """A key does not fit the table's key columns."""


class NotFound(ReprieveError):
    """No such row or deletion."""


class DatabaseError(ReprieveError):
    """The database reported a failure. The driver's exception is the `__cause__`."""


class Unreachable(DatabaseError):
    """The server could not be reached, or refused the login."""


class PermissionDenied(DatabaseError):
    """The database user lacks a privilege."""


class Contention(DatabaseError):
    """A deadlock or a lock timeout. The same call may succeed if it is made again."""


class Refused(ReprieveError):
    """The request is valid, but carrying it out would break a guarantee."""


class NotInstalled(Refused):
    """`install` has not been run on this database."""


class SchemaChanged(NotInstalled):
    """The schema or its links changed since `install` was last run."""


class Unsupported(Refused):
    """This database, table or isolation level cannot do it safely."""


class Vetoed(Refused):
    """For a `before_delete` hook to raise."""


class AmbiguousKey(Refused):
    """Several rows have had the key, and an erase was not told which to `pick`."""


class OnHold(Refused):
    """A legal hold forbids destroying these rows. It is on one of the `deletions`, or on one of the `rows`."""

    def __init__(self, message: str, deletions: Sequence[int], rows: Sequence[RowRef] = ()) -> None:
        super().__init__(message)
        self.deletions = tuple(deletions)
        self.rows = tuple(rows)


class Blocked(Refused):
    """Rows outside the deletion refer to it through a restricting link."""

    def __init__(self, plan: Plan) -> None:
        reasons = " ".join(f"{blocker} {blocker.remedy}" for blocker in plan.blockers)
        super().__init__(f"Cannot delete {plan.subject}. {reasons}")
        self.plan = plan
        self.blockers = plan.blockers


class PlanChanged(Refused):
    """The counts are no longer those that were confirmed."""

    def __init__(self, message: str = "The rows changed since they were counted. Preview again and confirm.") -> None:
        super().__init__(message)


class RestoreRefused(Refused):
    """The root of the reasons a restore can be refused."""

    partial_helps = False
    """A partial restore would bring back some of the rows."""


class NotRestorable(RestoreRefused):
    """The deletion was restored or purged already, or the row is not deleted."""


class ParentDeleted(RestoreRefused):
    """Rows cannot return until the `deletions` that hold their parents are restored. `parent` names one."""

    def __init__(self, message: str, deletions: Sequence[int], parent: RowRef | None = None) -> None:
        super().__init__(message)
        self.deletions = tuple(deletions)
        self.parent = parent


class ParentGone(RestoreRefused):
    """The parent of `row`, in `parent_table`, no longer exists."""

    def __init__(self, message: str, row: RowRef, parent_table: str | None = None) -> None:
        super().__init__(message)
        self.row = row
        self.parent_table = parent_table


class Conflict(RestoreRefused):
    """`rival` has taken the key or unique value that `row` needs in `columns`.

    With `rival_deleted`, it is either returning too, or is marked and keeps its value.
    """

    def __init__(self, row: RowRef, rival: RowRef, columns: Sequence[str], rival_deleted: bool = False) -> None:
        names = ", ".join(columns)
        super().__init__(
            f"Cannot restore {row}: {rival}, which is deleted too, has the same {names}. "
            f"Restore that row by itself and change its {names}, or erase it. Then restore again."
            if rival_deleted
            else f"Cannot restore {row}: its {names} is now taken by {rival}. "
            "Change or delete that row, then restore again."
        )
        self.rival_deleted = rival_deleted
        self.row = row
        self.rival = rival
        self.columns = tuple(columns)


class HookFailed(ReprieveError):
    """An after-commit hook raised. Unlike after any other error, the change in `result` was made."""

    def __init__(self, message: str, result: object) -> None:
        super().__init__(message)
        self.result = result
