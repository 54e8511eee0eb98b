"""Keep the password of a database URL off the screen, without breaking the commands that are suggested."""

import getpass
import os
import re
import shlex
from urllib.parse import quote

from reprieve.errors import ConfigError

MASK = "***"
_IN_LOGIN = r"(://[^:/\s]*:){any}+(?=@)"
_IN_QUERY = r"([?&]\w*(?:password|passwd|pwd)=)(?:(?!&){any})+"


def mask_text(text: str) -> str:
    """Hide the passwords of any URLs in a message."""
    return _mask(text, r"\S")


def quote_database(database: str) -> str:
    """Spell a value of --db for the shell. With a password it becomes the variable that holds it, or is masked."""
    masked = _mask(database, ".")
    if masked != database:
        for name, value in os.environ.items():
            if value == database and name.isidentifier():
                return f'"${name}"'
    return shlex.quote(masked)


def unmask(database: str, interactive: bool) -> str:
    """Ask for the password of a URL that `quote_database` masked."""
    if f":{MASK}@" not in database and f"={MASK}" not in database:
        return database
    if not interactive:
        raise ConfigError(f"The password in --db is hidden. Put it in place of {MASK}, or set REPRIEVE_DB.")
    return database.replace(MASK, quote(getpass.getpass("Database password: "), safe=""))


def _mask(text: str, character: str) -> str:
    for pattern in (_IN_QUERY, _IN_LOGIN):
        text = re.sub(pattern.format(any=character), rf"\1{MASK}", text, flags=re.IGNORECASE | re.DOTALL)
    return text
