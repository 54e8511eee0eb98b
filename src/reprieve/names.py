"""Match a name as someone typed it against the names that exist."""

from collections.abc import Collection
from difflib import get_close_matches

from reprieve.errors import UsageError


def resolve(name: str, known: Collection[str], what: str, error: type[UsageError] = UsageError) -> str:
    """Return the known name that is `name`, or the only one that differs from it in letter case."""
    if name in known:
        return name
    known = list(map(str, known))
    folded = name.strip().casefold()
    fits = sorted(candidate for candidate in known if candidate.casefold() == folded)
    if len(fits) == 1:
        return fits[0]
    if fits:
        raise error(f"The {what} {name!r} could be {' or '.join(map(repr, fits))}. Type it in its exact letter case.")
    by_folded = {candidate.casefold(): candidate for candidate in known}
    if nearest := get_close_matches(folded, by_folded, n=1):
        raise error(f"There is no {what} {name!r}. Did you mean {by_folded[nearest[0]]!r}?")
    choices = ", ".join(sorted(known)[:12]) + (", ..." if len(known) > 12 else "")
    raise error(f"There is no {what} {name!r}. " + (f"Choose from: {choices}." if known else "There are none at all."))
