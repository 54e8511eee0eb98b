"""The rules that a link can have. `graph` exports them, and `results` cannot import it without a cycle."""

from enum import StrEnum


class Rule(StrEnum):
    """What a link does when its parent is deleted."""

    CASCADE = "cascade"
    RESTRICT = "restrict"
    UNLINK = "unlink"
    KEEP = "keep"
    IGNORE = "ignore"
