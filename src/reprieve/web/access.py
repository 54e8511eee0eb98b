"""Who is at the console, and what they may do."""

from __future__ import annotations

from collections.abc import Iterable
from enum import Enum, StrEnum

from reprieve.core import names
from reprieve.core.requests import storable
from reprieve.errors import ConfigError, Refused, ReprieveError, UsageError


class Action(StrEnum):
    """What a grant can allow. `hold` covers releasing too, and `erase` acknowledging events."""

    VIEW = "view"
    DELETE = "delete"
    RESTORE = "restore"
    HOLD = "hold"
    ERASE = "erase"
    EXPORT = "export"


class _Unscoped(Enum):
    UNSCOPED = "every tenant"


UNSCOPED = _Unscoped.UNSCOPED
"""The scope of someone who may see the whole database."""


class Grant:
    """What an authorisation callback returns: the `actor` for the ledger, their `actions`, and their tenant.

    `scope` has no default and cannot be None, so that a user with no tenant is never taken for one with all of them.
    """

    def __init__(self, actor: object, actions: Iterable[Action | str], *, scope: object) -> None:
        if scope is None or not str(scope).strip():
            raise ConfigError("A grant needs a tenant as its scope. For the whole database, pass scope=UNSCOPED.")
        wanted = names.several(actions)
        self.actor = storable("actor", actor)
        self.actions = frozenset(Action(names.resolve(name, set(Action), "action", ConfigError)) for name in wanted)
        self.scope = None if scope is UNSCOPED else storable("scope", scope)

    def limited_to(self, *actions: Action) -> Grant:
        """Return the same grant with no action but these."""
        return Grant(self.actor, self.actions & set(actions), scope=self.scope or UNSCOPED)


class NotSignedIn(ReprieveError):
    """The request has no grant."""


class Forbidden(Refused):
    """The grant does not allow the action, or the request did not come from the console's own pages."""


class OutOfScope(Forbidden):
    """The row is the tenant's, but acting on it would involve rows that are not."""

    def __init__(self) -> None:
        super().__init__("This involves rows outside your scope. Ask someone who can see the whole database.")


class NotYourHold(Forbidden):
    """A tenant cannot lift a hold that someone with a wider scope placed."""

    def __init__(self) -> None:
        super().__init__("Only someone who can see the whole database can release this hold. Ask them.")


class NotConfirmed(UsageError):
    """The name typed to confirm an erase is not the row's."""
