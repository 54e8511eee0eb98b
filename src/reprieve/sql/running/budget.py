"""A limit on the rows that one batch may reach. The walk stops as soon as it is passed, before anything is written."""

from dataclasses import dataclass


class TooManyRows(Exception):
    """The batch has to be tried again with fewer rows. It never reaches the caller."""


@dataclass
class Budget:
    limit: int
    spent: int = 0

    @property
    def too_many(self) -> int:
        """The fewest further rows that would pass the limit, and so the most that a statement need look at."""
        return self.limit - self.spent + 1

    def spend(self, rows: int) -> None:
        self.spent += rows
        if self.spent > self.limit:
            raise TooManyRows
