"""What reprieve should do, on rows held in memory. It shares no code with the product.

A row is known by its tag and refers to other rows by their tags, so a key used twice cannot confuse it.
"""

import copy
from collections import Counter
from dataclasses import dataclass, field

BLANKED = 0
"""The `holder` of a blanked parent, which is in no deletion."""


@dataclass(eq=False)
class Row:
    table: str
    values: dict
    parents: dict = field(default_factory=dict)
    """The tag of the row that each link leads to."""
    holder: int | None = None
    """The deletion that holds it."""
    moved: bool = False
    moved_by: int = 0
    displaced: bool = False
    """It could go back marked but for a rival, or left by a raw DELETE: it may be in its table or in the trash."""

    @property
    def tag(self):
        return self.values["tag"]

    @property
    def live(self):
        return self.holder is None

    @property
    def blanked(self):
        return self.holder == BLANKED

    def at(self, columns):
        return tuple(self.values[column] for column in columns)

    def __repr__(self):
        return f"{self.table}#{self.tag}"


@dataclass
class Entry:
    """One deletion. Ids rise with time."""

    cascade: bool
    state: str = "restorable"
    held: bool = False
    had: set = field(default_factory=set)
    """The tags of the rows that it had when a restore took some while it was held."""


@dataclass
class Reach:
    """What a delete or an erase touches."""

    taken: set
    blocking: set
    unlinked: set
    kept: set


@dataclass
class Outcome:
    """What a restore does, unless `refusals` names errors that it may raise instead."""

    returning: set
    handed: dict
    refusals: set
    blocking: set
    doomed: bool
    """A row's parent is gone for good. If that row can be handed over, to refuse and not to are both right."""
    relinked: set = field(default_factory=set)
    may_refuse: set = field(default_factory=set)
    """Errors that are right or not depending on where a `displaced` row is."""


def counts(rows):
    return dict(Counter(row.table for row in rows))


class Model:
    def __init__(self, schema, *, unique_among_live=True):
        self.schema = schema
        self.unique_among_live = unique_among_live
        self.rows = {}
        self.ledger = {}
        self.unlinks = {}
        """From (child's tag, the link's columns) to (link, parent's tag)."""
        self.last_tag = 0
        self.seen = Counter()
        """How often the history reached each of the hard cases."""

    def copy(self):
        shared = {id(part): part for part in (self.schema, *self.schema.links)}
        return copy.deepcopy(self, shared)

    def of(self, table):
        return [row for row in self.rows.values() if row.table == table]

    def live(self, table=None):
        return [row for row in self.rows.values() if row.live and table in (None, row.table)]

    def unpurged(self):
        return [number for number, entry in self.ledger.items() if entry.state in ("restorable", "purging")]

    def held_by(self, *deletions):
        return {row for row in self.rows.values() if row.holder in deletions}

    def restorable(self):
        return [number for number, entry in self.ledger.items() if entry.state == "restorable"]

    def parents(self, row, which="needs_live_parent"):
        """Return each link that the row cannot be live without, and its parent: None if that was destroyed.

        `which` names another property of the links to choose them by.
        """
        return [(link, self.rows.get(tag)) for link, tag in row.parents.items() if getattr(link, which)]

    def shared(self):
        """Return the tags of the parents of each live row that has several."""
        families = ({parent.tag for _, parent in self.parents(row)} - {row.tag} for row in self.live())
        return [sorted(tags) for tags in families if len(tags) > 1]

    def spread(self, start, among, cascade=None, which="needs_live_parent"):
        """Return `start` and its descendants in `among`: all, or those a deletion with this `cascade` would take."""
        found = set(start)
        while more := {
            row
            for row in among
            for link, parent in self.parents(row, which)
            if row not in found and parent in found and (cascade is None or link.followed(cascade))
        }:
            found |= more
        return found

    def rivals(self, row):
        """Return the rows that a unique constraint would not let stand in a table beside this one."""
        table = self.schema.table(row.table)
        found = []
        for columns in self.schema.unique(row.table):
            everyone = not self.unique_among_live or columns == table.key or self.schema.is_target(row.table, columns)
            found += [
                other
                for other in self.of(row.table)
                if other.tag != row.tag and not other.moved and (everyone or (row.live and other.live))
                if None not in row.at(columns) and other.at(columns) == row.at(columns)
            ]
        return found

    def write(self, table, values):
        """Insert or update a live row, as the application does."""
        row = self.rows.setdefault(values["tag"], Row(table, values))
        row.values = values
        self.last_tag = max(self.last_tag, row.tag)
        key = self.schema.table(table).key
        self.seen["key reused"] += any(key and other.moved and other.at(key) == row.at(key) for other in self.of(table))
        row.parents = {
            link: parent.tag
            for link in self.schema.links_from(row.table)
            for parent in self.live(link.parent)
            if link.rule != "ignore" and link.reference(row.values) == parent.at(link.parent_columns)
        }
        self.find_kept_parents()
        return row

    def holders(self, link, row):
        """Return the rows that have had the values which a row refers to, the latest last."""
        found = [other for other in self.of(link.parent) if other.at(link.parent_columns) == link.reference(row.values)]
        return sorted(found, key=lambda other: (not other.moved, other.moved_by))

    def find_kept_parents(self):
        """A kept row in its table belongs to the last row that has had the key, since it has nothing else to go by."""
        for link in (link for link in self.schema.links if link.keeps):
            for row in (row for row in self.of(link.child) if not row.moved):
                row.parents.pop(link, None)
                if holders := self.holders(link, row):
                    row.parents[link] = holders[-1].tag

    def reach(self, roots, cascade, among):
        taken = self.spread(roots, among, cascade)
        outside = [(row, link) for row, link, _ in self.references_to(taken) if row in among and row not in taken]
        return Reach(
            taken,
            blocking={row for row, link in outside if link.needs_live_parent},
            unlinked={row for row, link in outside if link.rule == "unlink"},
            kept={row for row, link in outside if link.keeps},
        )

    def stranded(self, taken):
        """Return the kept rows whose foreign keys would break, because a delete moves their parents."""
        deleted = [row for row in self.rows.values() if row in taken or not row.live]
        leaving = {row for row in taken if not self.schema.table(row.table).marks}
        leaving = self.spread(leaving, deleted, which="needs_parent_in_table")
        referring = self.references_to(leaving)
        return {row for row, link, _ in referring if link.keeps and link.has_foreign_key and row not in deleted}

    def delete(self, taken, number, entry, *, hard=False):
        """Take live rows. `hard` makes them leave even the tables that mark, as a raw DELETE does."""
        self.ledger[number] = entry
        for row in taken:
            row.holder = number
        for row, link, tag in self.references_to(taken):
            if link.rule == "unlink":
                self._unlink(row, link)
                self.unlinks[row.tag, link.columns] = link, tag
                self.seen["deleted row unlinked"] += row.holder not in (None, number)
        leaving = {row for row in self.rows.values() if row.moved}
        leaving |= {row for row in taken if hard or not self.schema.table(row.table).marks}
        for row in self.spread(leaving, self.rows.values(), which="needs_parent_in_table"):
            self.seen["carried"] += not row.moved and row not in taken
            if not row.moved:
                row.moved, row.moved_by = True, number
                row.displaced = hard and self.schema.table(row.table).marks

    def family(self, roots):
        """Return deleted rows with the descendants that the same deletion holds."""
        return set().union(*(self.spread([root], self.held_by(root.holder)) for root in roots))

    def restore(self, asked, deletions=()):
        """Restore rows, and whole deletions with them. A refusal leaves the model unusable, so call this on a copy."""
        for number in {row.holder for row in asked} | set(deletions):
            if self.ledger[number].held:
                self.ledger[number].had |= {row.tag for row in self.held_by(number)}
        outcome = self._plan(asked | self.held_by(*deletions))
        if not asked & outcome.returning:
            outcome.refusals.add("ParentDeleted")
        arriving = {row for row in outcome.returning if row.moved}
        for row in outcome.returning:
            self.seen["returned beside a namesake"] += any(other.moved for other in self.namesakes(row))
            row.holder, row.moved, row.displaced = None, False, False
        for row, holder in outcome.handed.items():
            self.seen["handed over"] += row.holder != holder
            row.holder = holder
        outcome.relinked = self._relink()
        if any(self.rivals(row) for row in self.rows.values() if not row.moved):
            outcome.refusals.add("Conflict")
        self._put_back()
        for row in arriving:
            self._check_kept_parents(row, outcome)
        self.find_kept_parents()
        self._close_empty(self.restorable(), "restored")
        return outcome

    def _check_kept_parents(self, row, outcome):
        """A kept row returns if its parent is in its table, or if no foreign key or other row is in the way."""
        for link, parent in self.parents(row, "keeps"):
            self.seen["returned under a deleted parent"] += bool(parent and not parent.live)
            if parent and not parent.moved:
                continue
            others = [each for each in self.holders(link, row) if each is not parent]
            later = [each for each in others if not (parent and each.moved and each.moved_by < parent.moved_by)]
            waits_for = parent and (parent.holder or parent.moved_by)
            error = "ParentDeleted" if waits_for in self.restorable() else "ParentGone"
            unsure = any(each.displaced for each in (*others, *filter(None, [parent])))
            unsure |= not (parent or link.has_foreign_key or any(not each.moved for each in others))
            if link.has_foreign_key or later or unsure:
                (outcome.may_refuse if unsure else outcome.refusals).add(error)
                outcome.blocking |= {waits_for} if error == "ParentDeleted" else set()

    def namesakes(self, row):
        key = self.schema.table(row.table).key
        return [other for other in self.of(row.table) if key and other is not row and other.at(key) == row.at(key)]

    def on_hold(self):
        numbers = [number for number, entry in self.ledger.items() if entry.held]
        return self.held_by(*numbers) | {self.rows[tag] for number in numbers for tag in self.ledger[number].had}

    def referred_to(self, rows):
        """Return the parents of rows through any link, and those that a restore would link them to again."""
        tags = {tag for row in rows for tag in row.parents.values()}
        tags |= {parent for (child, _), (_, parent) in self.unlinks.items() if self.rows[child] in rows}
        return {self.rows[tag] for tag in tags if tag in self.rows}

    def kept_for_holds(self):
        """Return the deletions that have held rows, and those that any of their rows needs."""
        rows = self.on_hold()
        while True:
            numbers = {row.holder for row in rows | self.referred_to(rows)} - {None, BLANKED}
            if self.held_by(*numbers) <= rows:
                return numbers
            rows |= self.held_by(*numbers)

    def purgeable(self, deletions):
        """Split the rows of these deletions into those that can go, and those that a row in its table still needs."""
        going = self.held_by(*deletions)
        present = {row for row in self.rows.values() if not row.moved}
        while needed := going & {parent for row in present - going for _, parent in self.parents(row)}:
            going -= needed
        return going, self.held_by(*deletions) - going

    def purge(self, deletions, rows, blanked=()):
        """Make deletions unrestorable, destroy rows, and leave others as `blanked` parents."""
        for number in deletions:
            self.ledger[number].state = "purging"
        for row in blanked:
            row.holder, row.values = BLANKED, row.values | {"shade": None}
        for row, link, _ in self.references_to({*rows, *blanked}):
            if link.rule == "unlink" or (not link.required and (link.keeps or row.blanked)):
                self._unlink(row, link)
                self.unlinks.pop((row.tag, link.columns), None)
        for row in rows:
            del self.rows[row.tag]
        self.find_kept_parents()
        tags = self.rows.keys() - {row.tag for row in blanked}
        self.unlinks = {
            (child, columns): (link, parent)
            for (child, columns), (link, parent) in self.unlinks.items()
            if child in tags and parent in tags
        }
        self._close_empty(self.unpurged(), "purged")

    def _close_empty(self, deletions, state):
        for number in deletions:
            if not self.held_by(number):
                self.ledger[number].state = state

    def references_to(self, parents):
        tags = {row.tag for row in parents}
        return [(row, link, tag) for row in self.rows.values() for link, tag in row.parents.items() if tag in tags]

    def _unlink(self, row, link):
        del row.parents[link]
        row.values = row.values | dict.fromkeys(link.columns)

    def _plan(self, asked):
        outside = {row for row in self.rows.values() if not row.live} - asked
        waiting = self.spread(outside, asked) - outside
        handed = {}
        for number in self.restorable():
            own = self.held_by(number) - asked
            # Rows that stay in the deletion they were in need no link to have been followed.
            staying = {row.holder for row in asked} == {number}
            reached = self.spread(own, waiting - set(handed), None if staying else self.ledger[number].cascade)
            handed |= dict.fromkeys(reached - own, number)
        above = {parent for row in waiting for _, parent in self.parents(row)} & outside
        refusals = set()
        if waiting != set(handed):
            refusals.add("ParentDeleted")
        doomed = {row for row in asked for _, parent in self.parents(row) if self._is_gone(parent)}
        if doomed - set(handed):
            refusals.add("ParentGone")
        blocking = {row.holder for row in above if not self._is_gone(row)}
        return Outcome(asked - waiting, handed, refusals, blocking, doomed=bool(doomed))

    def _is_gone(self, row):
        return row is None or row.blanked or (not row.live and self.ledger[row.holder].state != "restorable")

    def _relink(self):
        relinked = set()
        for (tag, columns), (link, parent_tag) in list(self.unlinks.items()):
            row, parent = self.rows[tag], self.rows[parent_tag]
            if parent.live:
                del self.unlinks[tag, columns]
                retyped = link.type_column and row.values[link.type_column] != link.parent
                if set(row.at(columns)) == {None} and not retyped:
                    row.values = row.values | link.pointing_at(parent.values)
                    row.parents[link] = parent_tag
                    relinked.add(row)
                    self.seen["relinked"] += 1
        return relinked

    def _put_back(self):
        """Return carried rows to their tables, still marked, where their parents are back and their place is free."""
        moved = {row for row in self.rows.values() if row.moved}
        staying = {row for row in moved if not self.schema.table(row.table).marks or row.displaced}
        tied = "needs_parent_in_table"
        staying |= {row for row in moved if any(parent is None for _, parent in self.parents(row, tied))}
        free = moved - self.spread(staying, moved, which=tied)
        for row in free:
            row.moved = False
        kept = [row for row in free if any(not each or each.moved for _, each in self.parents(row, "keeps"))]
        for row in self.spread([row for row in free if self.rivals(row) or row in kept], free, which=tied):
            row.moved = row.displaced = True
        self.seen["put back marked"] += sum(not row.moved for row in free)
        self.seen["displaced"] += sum(row.moved for row in free)
