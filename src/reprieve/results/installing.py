"""What `install` and `doctor` report."""

from __future__ import annotations

from dataclasses import dataclass

from reprieve.results.rows import Counts


@dataclass(frozen=True)
class Step:
    """One change to the database's structure."""

    description: str
    statements: tuple[str, ...] = ()


@dataclass(frozen=True)
class Summary:
    """What someone who approves an install has to know. The first five fields are sentences, which `str` shows."""

    changes: tuple[str, ...]
    """What changes for the application."""
    additions: tuple[str, ...]
    tables: tuple[str, ...]
    purge: tuple[str, ...]
    warnings: tuple[str, ...]
    added: dict[str, int]
    """How many `tables`, `indexes`, `triggers` and `views` the database gains, with zeros left out."""
    treatments: dict[str, str]
    """Each table is `moved`, `adopted` or `managed`, or is left out as `excluded`, `migration tool`, `other owner` or
    `not named`."""
    marks: Counts
    """The rows that are marked already in the tables that become managed. Purge may destroy them."""

    @property
    def sections(self) -> dict[str, tuple[str, ...]]:
        """The sentences under their headings."""
        sections = {
            "What changes for the application": self.changes,
            "What is added": self.additions,
            "Tables": self.tables,
            "What purge may destroy": self.purge,
            "Warnings": self.warnings,
        }
        return {heading: sentences for heading, sentences in sections.items() if sentences}

    def __str__(self) -> str:
        return "\n".join("\n  ".join([heading, *sentences]) for heading, sentences in self.sections.items())


@dataclass(frozen=True)
class Installation:
    """The steps that `install` or `uninstall` took, or would take. There are none if all is up to date."""

    steps: tuple[Step, ...]
    script: str = ""
    """The same steps as a file for the database's own client."""
    dry_run: bool = False
    summary: Summary | None = None
    """From an `install` on SQL that has steps."""
    subscriber_script: str = ""
    """What the subscribers of a PostgreSQL publication have to run before these steps, if anything."""


@dataclass(frozen=True)
class Finding:
    """Something `doctor` noticed."""

    check: str
    table: str | None
    problem: str
    remedy: str
    fault: bool = True
    """False for advice, which does not fail the check."""
    fixable: bool = False
    fixed: bool = False
    config: str = ""
    """TOML that the remedy says to add."""
