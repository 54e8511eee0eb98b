"""The arguments and options that several commands share."""

from typing import Annotated

from typer import Argument, Option

from reprieve.errors import UsageError

Db = Annotated[
    str | None,
    Option(
        "--db", metavar="URL", help="The database: a URL or a SQLite file. Otherwise REPRIEVE_DB, or db in the config."
    ),
]
ConfigPath = Annotated[
    str | None,
    Option("--config", metavar="FILE", help="Read this in place of ./reprieve.toml."),
]
Json = Annotated[bool, Option("--json", help="Print one JSON object.")]

Yes = Annotated[bool, Option("--yes", "-y", help="Go ahead without showing the plan and asking.")]
DryRun = Annotated[bool, Option("--dry-run", help="Show what would happen, and change nothing.")]
Cascade = Annotated[
    bool, Option("--cascade", help="Also take the rows that would block it, unless config says restrict.")
]
By = Annotated[str | None, Option("--by", metavar="WHO", help="Who is doing this, for the ledger.")]
Scope = Annotated[str | None, Option("--scope", metavar="TENANT", help="The tenant to file it under in the ledger.")]
Reason = Annotated[str | None, Option("--reason", metavar="WHY", help="Why, for the ledger.")]
Where = Annotated[str | None, Option("--where", metavar="SQL", help="Choose the rows by a condition.")]
Pick = Annotated[
    str | None,
    Option("--pick", metavar="WHICH", help="Which row, if several have had the key: a deletion's id, current or all."),
]
Limit = Annotated[int, Option("--limit", metavar="N", help="How many to show, up to 1,000.")]
After = Annotated[str | None, Option("--after", metavar="CURSOR", help="Go on where the page before ended.")]

TableName = Annotated[str, Argument(metavar="TABLE", help="The table, or the entity on DynamoDB.")]
DeletionId = Annotated[int, Argument(metavar="ID", help="The deletion, as numbered by list.")]
KEY_HELP = "Primary keys. A composite one is written a=1,b=2."
Keys = Annotated[list[str] | None, Argument(metavar="KEY", help=KEY_HELP)]
PAGE = 50


def parse_id(text: str) -> int:
    try:
        return int(text)
    except ValueError:
        raise UsageError(f"{text!r} is not a deletion's id. Give ids from list, or a table and a key.") from None


def option_words(**options: object) -> list[str]:
    """Spell the options that have a value, to repeat them in a suggested command."""
    return [word for name, value in options.items() if value is not None for word in (f"--{name}", str(value))]
