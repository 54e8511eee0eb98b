"""What the state machines need of a back end. `sql_store.py` is one example."""

from abc import ABC, abstractmethod

from tests.laws.schemas import Shapes


class InjectedFault(Exception):
    """Raised in place of a statement or a request."""


class Store(ABC):
    """Opens one fresh database for each history, and reads and writes it as the application would."""

    shapes = Shapes()
    unique_among_live = True
    """Marked rows give up their unique values, except their keys and those that links point at."""
    conditions = True
    """`delete` takes `where`, as a mapping."""
    mishaps = ("fault",)
    """The ways in which `attempt` can spoil a call, so that it must change nothing."""
    interruptions = ("fault",)
    """The ways in which it can cut short a purge, which keeps the batches that it has finished."""

    trash = None
    """The installed `Trash`, while the store is open."""

    @abstractmethod
    def open(self, schema, rows, draw):
        """Return a context manager that makes the tables, loads `rows` (lists of values, by table) and installs.

        `draw` draws from a Hypothesis strategy, for whatever else the back end wants to vary.
        """

    @abstractmethod
    def insert(self, table, values):
        """Add a live row."""

    @abstractmethod
    def update(self, table, values, changes):
        """Change columns, never of the key, in the live row that has `values`."""

    @abstractmethod
    def read(self, table):
        """Return the values of each row that is in the table itself, with whether it is marked."""

    @abstractmethod
    def fingerprint(self):
        """Return all that is stored, reprieve's own records too, in a form that can be compared."""

    @abstractmethod
    def attempt(self, call, mishap, position):
        """Return `call(trash)`, or raise `InjectedFault` if the mishap struck, so that nothing should have changed.

        The mishap `fault` makes the statement or request at `position`, counted from 0, fail.
        """
