"""An index of the words in the ledger's texts, so that an erase need not read every entry for its values.

A GIN index never forgets a key, even after VACUUM. So it is not given the words themselves: each letter becomes one
of four signs, and each digit one of five. An entry that is long or not all ASCII has only the key `?`, and is read by
every erase.
"""

from __future__ import annotations

import string
from collections.abc import Iterable

import sqlalchemy as sa

from reprieve.sql.dialects.values import Condition, sql_text

_COLUMNS = ("root_table", "root_key", "root_keys", "label", "root_condition", "reason", "deleted_by", "restored_by")
_LONGEST = 2_000
"""A key of the index has room for a word of this length."""
_LETTERS = "etaoinshrdlcumwfgypbvkjxqz"
"""The commonest first, which `translate` finds soonest, and which spreads them evenly over the signs."""
_SIGNS = {
    " ": " ",
    **{letter: "abcd"[place % 4] for place, letter in enumerate(_LETTERS)},
    **{digit: "01234"[place % 5] for place, digit in enumerate(string.digits)},
    **{letter: "abcd"[place % 4] for place, letter in enumerate(_LETTERS.upper())},
    **dict.fromkeys(string.punctuation + "\t\n\r", " "),
}


def _literal(text: Iterable[str]) -> str:
    """Spell text with no sign that a driver or a dump could take for its own."""
    return "E'" + "".join(each if each.isalnum() or each == " " else f"\\x{ord(each):02x}" for each in text) + "'"


_TEXT = "(" + " || ' ' || ".join(f"coalesce({name}, '')" for name in _COLUMNS) + ")"
_OTHER_CHARACTER = _literal("[^ -~\t\n\r]")
_IN_SIGNS = f"translate({_TEXT}, {_literal(_SIGNS)}, {_literal(_SIGNS.values())})"
_WORDS = (
    f'(CASE WHEN octet_length({_TEXT}) > {_LONGEST} OR {_TEXT} COLLATE "C" ~ {_OTHER_CHARACTER} '
    f"THEN ARRAY['?'] ELSE string_to_array({_IN_SIGNS}, ' ') END)"
)
INDEX = f"USING gin ({_WORDS}) WITH (gin_pending_list_limit = 256)"


def may_have_any(texts: Iterable[str]) -> Condition:
    """Select the entries that have all the words of one of the texts, and some others."""
    wanted = {"?"}
    for text in texts:
        if not (text.isascii() and text.isprintable()):  # A list of keys has such a one with escapes.
            return sa.true()
        wanted.add(",".join(text.translate(str.maketrans(_SIGNS)).split()))
    return sql_text(" OR ".join(f"{_WORDS} @> '{{{words}}}'" for words in sorted(wanted)))
