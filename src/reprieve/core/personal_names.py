"""Guess from names which tables hold people and which columns describe one. Only advice and questions use this."""

import re
from functools import lru_cache

import inflection

_PERSON = (
    "user|customer|person|member|employee|staff|contact|client|patient|student|teacher|author|subscriber|guest|"
    "admin|administrator|owner|buyer|seller|donor|candidate|applicant|driver|passenger|lead|account"
)
_GROUP = "organi[sz]ation|org|company|tenant|team|workspace|entity|store|shop|supplier|vendor|merchant|site|office"
_DETAILS = "address|profile|detail|info|information|phone|email|location|identity"
_EMAIL = r"e_?mail(_?address)?"
_PERSONAL = re.compile(
    rf"""(^|_)({_EMAIL} | (tele|cell|mobile)?_?phone(_?(number|no))? | mobile(_number)? | fax
    | (first|last|middle|full|given|family|maiden|sur|nick|billing|shipping|recipient|holder|{_PERSON})_?name
    | (billed|bill|shipped|ship|sold)_to | street(_?address)? | post(al)?_?code | zip_?code | address_?line
    | (billing|shipping|postal|home|mailing|delivery|ip|{_PERSON})_?address | (client|remote|sign_in|login|user)_ip
    | birth_?(date|day) | date_of_birth | dob | ssn | passport(_number)? | national_id | iban)_?\d?$
    | ^(address|ip|zip)_?\d?$ | 氏名 | 住所 | 電話 | メール | 生年月日""",
    re.VERBOSE,
)
_PERSONAL_BESIDE_OTHERS = re.compile(r"^name$|(^|_)(city|district|town)$")
_ACTOR = re.compile(r"(^|_)(by|creator|inviter|editor|reviewer|approver|assignee|manager)(_|$)")


@lru_cache(maxsize=10_000)
def _words(name: str) -> str:
    return re.sub(r"\W", "_", inflection.underscore(name))


@lru_cache(maxsize=10_000)
def noun_of(table: str) -> str:
    """Return the last word of a table's name, in the singular."""
    word = _words(table).rpartition("_")[2]
    return word if word.endswith("ss") else inflection.singularize(word)


def holds_people(table: str) -> bool:
    return bool(re.fullmatch(_PERSON, noun_of(table)))


def holds_others(table: str) -> bool:
    """Tell whether a table's rows seem to be people or organisations, whose names and addresses are their own."""
    return bool(re.fullmatch(f"{_PERSON}|{_GROUP}", noun_of(table)))


def holds_details(table: str) -> bool:
    """Tell whether a table's rows seem to describe whichever row refers to them, as addresses do."""
    return bool(re.fullmatch(_DETAILS, noun_of(table)))


def personal_looking(columns: list[str]) -> list[str]:
    """Return the columns that are named like personal data. A name or a city counts only beside another."""
    if not any(_PERSONAL.search(_words(name)) for name in columns):
        return []
    return [name for name in columns if _PERSONAL.search(_words(name)) or _PERSONAL_BESIDE_OTHERS.search(_words(name))]


def is_email(column: str, of: str = "") -> bool:
    """Tell whether a column is named as an email address is: with nothing before that, or only the noun `of`."""
    return bool(re.fullmatch(f"({re.escape(of)}_)?{_EMAIL}", _words(column)))


def is_key_of(column: str, noun: str) -> bool:
    return _words(column) in (f"{noun}_id", f"{noun}_uuid")


def names_an_actor(column: str) -> bool:
    """Tell whether a reference seems to say who did something to a row, and not whom the row is about."""
    return bool(_ACTOR.search(_words(column)))
