"""The delete button for a database: preview, cascade atomically, undo exactly, purge on schedule."""

from typing import TYPE_CHECKING, Any

from reprieve.config import Config, LinkConfig, TableConfig
from reprieve.errors import (
    AmbiguousKey,
    Blocked,
    ConfigError,
    Conflict,
    Contention,
    DatabaseError,
    HookFailed,
    InvalidKey,
    MissingExtra,
    NotFound,
    NotInstalled,
    NotRestorable,
    OnHold,
    ParentDeleted,
    ParentGone,
    PermissionDenied,
    PlanChanged,
    Refused,
    ReprieveError,
    RestoreRefused,
    SchemaChanged,
    UnknownTable,
    Unreachable,
    Unsupported,
    UsageError,
    Vetoed,
)
from reprieve.graph import Graph, Link, Rule, Table, Way
from reprieve.results import (
    Blocker,
    Branch,
    Census,
    DeletedRow,
    Deletion,
    Erasure,
    Finding,
    Hold,
    Installation,
    LeftRows,
    Obstacle,
    Origin,
    Page,
    Plan,
    Purge,
    Restoration,
    Row,
    RowHold,
    RowRef,
    State,
    Step,
    Summary,
    UncoveredColumns,
)
from reprieve.trash import Trash

if TYPE_CHECKING:
    from reprieve.async_trash import AsyncTrash

__all__ = [
    "AmbiguousKey",
    "AsyncTrash",
    "Blocked",
    "Blocker",
    "Branch",
    "Census",
    "Config",
    "ConfigError",
    "Conflict",
    "Contention",
    "DatabaseError",
    "DeletedRow",
    "Deletion",
    "Erasure",
    "Finding",
    "Graph",
    "Hold",
    "HookFailed",
    "Installation",
    "InvalidKey",
    "LeftRows",
    "Link",
    "LinkConfig",
    "MissingExtra",
    "NotFound",
    "NotInstalled",
    "NotRestorable",
    "Obstacle",
    "OnHold",
    "Origin",
    "Page",
    "ParentDeleted",
    "ParentGone",
    "PermissionDenied",
    "Plan",
    "PlanChanged",
    "Purge",
    "Refused",
    "ReprieveError",
    "Restoration",
    "RestoreRefused",
    "Row",
    "RowHold",
    "RowRef",
    "Rule",
    "SchemaChanged",
    "State",
    "Step",
    "Summary",
    "Table",
    "TableConfig",
    "Trash",
    "UncoveredColumns",
    "UnknownTable",
    "Unreachable",
    "Unsupported",
    "UsageError",
    "Vetoed",
    "Way",
]


def __getattr__(name: str) -> Any:
    # AsyncTrash needs SQLAlchemy, which `reprieve --help` and DynamoDB users should not wait for.
    if name == "AsyncTrash":
        from reprieve.async_trash import AsyncTrash

        return AsyncTrash
    raise AttributeError(f"module 'reprieve' has no attribute {name!r}")
