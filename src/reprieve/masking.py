"""Columns whose values the console never shows, and which a search never looks in."""

import re
from functools import lru_cache

import inflection

from reprieve.config import Config

_ANYWHERE = r"passw(or)?d|passphrase|passcode|secret|token(?!s|iz)|credential|パスワード|トークン|暗証"
_KEYS = r"(api|access|private|session|auth|encryption|signing|license|activation|reset|recovery)_?keys?"
_CODES = r"(auth|access|backup|recovery|reset|verification|confirmation|security)_?codes?"
_WORDS = (
    r"pass|pwd?|pw_?hash|salt|t?otp|pin|cv[vc]|jwt|bearer|cookie|session_?(id|data)|(access|refresh|api|auth)_?tokens"
)
_SECRET = re.compile(rf"{_ANYWHERE}|(^|_)({_KEYS}|{_CODES}|{_WORDS})\d*(_|$)")


@lru_cache(maxsize=10_000)
def looks_secret(name: str) -> bool:
    """Tell whether a column or attribute is named like a password or a token, in any naming style."""
    return bool(_SECRET.search(re.sub(r"\W", "_", inflection.underscore(name))))


def is_masked(config: Config, table: str, column: str) -> bool:
    """Tell whether a column is secret by its name, by its table's name (`api_tokens.value`), or by config."""
    listed = (name.casefold() for name in getattr(config.table(table), "masked", ()))
    holds_it = column.casefold() in ("key", "value", "code", "hash", "digest")
    return looks_secret(column) or column.casefold() in listed or (holds_it and _stores_secrets(table))


@lru_cache(maxsize=10_000)
def _stores_secrets(table: str) -> bool:
    return looks_secret(inflection.singularize(table))
