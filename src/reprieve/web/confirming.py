"""Whether a write is the one that a person confirmed."""

from __future__ import annotations

import unicodedata
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from reprieve.core.confirmation import check_plan, check_roots, counted
from reprieve.results import Plan, format_key
from reprieve.web.access import NotConfirmed

LONGEST_TYPED_NAME = 60


def expected(plan: Plan | None, background: bool) -> Plan | None:
    """Return what to pass as `expect=`. A job takes what is there when it runs, so only its roots are compared."""
    return (
        replace(plan, counts={}, unlinked={}, kept={}, blanked={}) if plan and plan.fingerprint and background else plan
    )


def check_confirmed(plan: Plan, expect: Plan | None, background: bool) -> None:
    """Raise `Blocked`, or `PlanChanged` if this is not the plan that was shown."""
    check_plan(plan, counted(expected(expect, background), background))
    check_roots(plan.fingerprint, expect)


def name_to_type(plan: Plan, key: Any) -> str:
    """Return what a person has to type to confirm an erase: the row's label if it is short, else its key."""
    if plan.root and plan.root.label and len(plan.root.label) <= LONGEST_TYPED_NAME:
        return plan.root.label
    return format_key(plan.root.key if plan.root else key) if plan.root or isinstance(key, Mapping) else str(key)


def check_typed(typed: str, name: str) -> None:
    if _normalized(typed) != _normalized(name):
        raise NotConfirmed(f"To confirm, type the name {name!r}.")


def _normalized(name: str) -> str:
    """Ignore letter case, full-width forms and spaces."""
    return "".join(unicodedata.normalize("NFKC", name).casefold().split())
