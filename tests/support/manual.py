"""The examples in the README and the manual."""

import re
from pathlib import Path

ROOT = Path(__file__).parents[2]


def page(path):
    return (ROOT / path).read_text(encoding="utf-8")


def examples(path, language):
    """Return a page's fenced blocks in one language."""
    return re.findall(rf"```{language}\n(.*?)```", page(path), re.DOTALL)
