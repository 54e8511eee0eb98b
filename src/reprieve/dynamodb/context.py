"""What every verb works with."""

from __future__ import annotations

from dataclasses import dataclass

from reprieve.config import Config
from reprieve.dynamodb.layout import Layout
from reprieve.dynamodb.ledger import Ledger
from reprieve.dynamodb.store import Store


@dataclass(frozen=True)
class Context:
    """One table and its description. It keeps nothing from a call, so threads can share it."""

    config: Config
    layout: Layout
    store: Store
    ledger: Ledger
