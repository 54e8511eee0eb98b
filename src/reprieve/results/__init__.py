"""What the verbs return."""

from reprieve.results.deletions import Deletion, Hold, LeftRows, Obstacle, Origin, Purge, Restoration, RowHold, State
from reprieve.results.installing import Finding, Installation, Step, Summary
from reprieve.results.jobs import Backlog, Job, Problem, Status, Work
from reprieve.results.plans import Blocker, Branch, Plan, StayingRows, UncoveredColumns
from reprieve.results.privacy import Erasure, Event, EventKind, Export, ExportedRow, NotReplayed, Replay, ReplayObstacle
from reprieve.results.rows import Census, Counts, DeletedRow, Page, Row, RowRef, format_key

__all__ = [
    "Backlog",
    "Blocker",
    "Branch",
    "Census",
    "Counts",
    "DeletedRow",
    "Deletion",
    "Erasure",
    "Event",
    "EventKind",
    "Export",
    "ExportedRow",
    "Finding",
    "Hold",
    "Installation",
    "Job",
    "LeftRows",
    "NotReplayed",
    "Obstacle",
    "Origin",
    "Page",
    "Plan",
    "Problem",
    "Purge",
    "Replay",
    "ReplayObstacle",
    "Restoration",
    "Row",
    "RowHold",
    "RowRef",
    "State",
    "Status",
    "StayingRows",
    "Step",
    "Summary",
    "UncoveredColumns",
    "Work",
    "format_key",
]
