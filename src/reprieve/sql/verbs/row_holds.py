"""Place, lift and list legal holds on rows."""

from __future__ import annotations

from typing import Any

from reprieve.core.requests import RowHoldRequest
from reprieve.errors import Unsupported
from reprieve.results import RowHold
from reprieve.sql.running.context import VerbContext


def set_row_hold(context: VerbContext, request: RowHoldRequest) -> list[RowHold]:
    raise Unsupported("Rows cannot be held yet. Hold a deletion.")


def list_row_holds(context: VerbContext, table: str | None, keys: Any) -> list[RowHold]:
    return []
