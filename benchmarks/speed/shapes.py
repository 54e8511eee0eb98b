"""Shapes of data that nothing was tuned to. Each is timed moved and marked, beside UPDATEs written for it by hand."""

import random
import statistics
from dataclasses import dataclass, field

import reprieve
from benchmarks.speed.measure import divided, duration, numbers, print_table, settle, timed

ROUNDS = 3
MARK = "UPDATE {table} SET deleted_at = '2030-01-01' WHERE deleted_at IS NULL AND {rows}"


@dataclass
class Shape:
    """`targets` has, for each round, the root keys and the rows by table that hand-written SQL would mark."""

    tables: list
    root: str
    targets: list
    afterwards: list = field(default_factory=list)
    """SQL to run once the statistics have been taken."""
    warm_ups: list = field(default_factory=list)
    """For each round, the targets to delete first, untimed."""


def family(db, marker, *, parents=100_000, children=5, owners=10, key="int", index=True, dead=""):
    """Owners have parents, and parents have children."""

    def spell(number):
        if key == "int":
            return number
        return {"postgresql": f"md5(({number})::text)::uuid", "mysql": f"md5({number})"}.get(
            db.kind, f"printf('%032x', ({number}) * 2654435761 % 4294967296)"
        )

    kind = {"int": "integer", "uuid": "uuid" if db.kind == "postgresql" else "char(32)"}[key]
    references = "" if db.kind == "mysql" and not index else ", FOREIGN KEY (parent_id) REFERENCES parent (id)"
    db.run(
        f"CREATE TABLE owner (id integer PRIMARY KEY{marker})",
        f"CREATE TABLE parent (id {kind} PRIMARY KEY, owner_id int NOT NULL{marker}, "
        "FOREIGN KEY (owner_id) REFERENCES owner (id))",
        f"CREATE TABLE child (id {kind} PRIMARY KEY, parent_id {kind} NOT NULL{marker}{references})",
        f"INSERT INTO owner (id) SELECT n FROM {numbers(db, owners)}",
        f"INSERT INTO parent (id, owner_id) SELECT {spell('n')}, {divided(db, parents // owners)} "
        f"FROM {numbers(db, parents)}",
        f"INSERT INTO child (id, parent_id{dead and ', deleted_at'}) "
        f"SELECT {spell('n')}, {spell(divided(db, children))}{dead} "
        f"FROM {numbers(db, parents * children)}",
        "CREATE INDEX parent_owner ON parent (owner_id)",
        *(["CREATE INDEX child_parent ON child (parent_id)"] if index else []),
    )
    return Shape(["owner", "parent", "child"], "owner", [owned_by(owner) for owner in range(ROUNDS)])


def owned_by(owner):
    children = f"parent_id IN (SELECT id FROM parent WHERE owner_id = {owner})"
    return owner, {"child": children, "parent": f"owner_id = {owner}", "owner": f"id = {owner}"}


def many_tables(db, marker):
    """150 tables with 350 links. The cascade reaches 11 rows in three of them."""
    chance = random.Random(1)
    shape = family(db, marker, parents=60, children=9, owners=60)
    for number in range(147):
        parents = [chance.randrange(number) for _ in range(2 + (number <= 56))] if number else []
        columns = "".join(f", r{n} int" for n in range(len(parents)))
        keys = "".join(f", FOREIGN KEY (r{n}) REFERENCES t{parent} (id)" for n, parent in enumerate(parents))
        db.run(f"CREATE TABLE t{number} (id integer PRIMARY KEY{columns}{marker}{keys})")
    shape.targets = [owned_by(owner) for owner in range(60)]
    return shape


def deep_tree(db, marker):
    """Chains 1,000 rows deep in one table."""
    db.run(
        f"CREATE TABLE node (id integer PRIMARY KEY, up int{marker}, FOREIGN KEY (up) REFERENCES node (id))",
        "CREATE INDEX node_up ON node (up)",
        f"INSERT INTO node (id, up) SELECT n, CASE WHEN n % 1000 > 0 THEN n - 1 END FROM {numbers(db, 100_000)}",
    )
    below = "SELECT n.id FROM node n JOIN c ON n.up = c.id"
    chain = f"id IN (WITH RECURSIVE c(id) AS (SELECT {{}} UNION ALL {below}) SELECT id FROM c)"
    return Shape(["node"], "node", [(top, {"node": chain.format(top)}) for top in range(0, ROUNDS * 1000, 1000)])


def many_roots(db, marker):
    """10,000 keys in one call, with 50,000 children."""
    shape = family(db, marker)
    shape.root, shape.targets = "parent", []
    for first in range(ROUNDS):
        keys = list(range(first, 100_000, 10))
        listed = ", ".join(map(str, keys))
        shape.targets.append((keys, {"child": f"parent_id IN ({listed})", "parent": f"id IN ({listed})"}))
    return shape


def uuid_keys(db, marker):
    """60,000 rows with UUID keys."""
    return family(db, marker, key="uuid")


def mostly_deleted(db, marker):
    """10,000 live rows in a table of 5 million that is 80% deleted."""
    return marker and family(
        db,
        marker,
        children=50,
        owners=100,
        dead=", CASE WHEN n % 5 > 0 THEN {} END".format(
            "timestamp '2020-01-01 00:00:00'" if db.kind != "sqlite" else "'2020-01-01'"
        ),
    )


def stale_statistics(db, marker):
    """60,000 rows added since the tables were analysed at 60."""
    shape = family(db, marker, parents=10, owners=10)
    shape.afterwards = [
        f"ALTER TABLE {name} SET (autovacuum_enabled = off)" for name in shape.tables if db.kind == "postgresql"
    ]
    shape.afterwards += [
        f"INSERT INTO parent (id, owner_id) SELECT n + 10, {divided(db, 10_000)} FROM {numbers(db, 100_000)}",
        f"INSERT INTO child (id, parent_id) SELECT n + 50, {divided(db, 5)} + 10 FROM {numbers(db, 500_000)}",
    ]
    return shape


def no_index(db, marker):
    """6,000 rows, through a reference with no index."""
    return family(db, marker, parents=10_000, index=False)


def large_after_small(db, marker):
    """60,000 rows, each time after ten deletes of one row on the same connection."""
    shape = family(db, marker)
    shape.afterwards = [f"INSERT INTO owner (id) SELECT n + 10 FROM {numbers(db, 10 * ROUNDS)}"]
    shape.warm_ups = [[owned_by(10 + 10 * turn + n) for n in range(10)] for turn in range(ROUNDS)]
    return shape


SHAPES = (many_tables, deep_tree, many_roots, uuid_keys, mostly_deleted, stale_statistics, no_index, large_after_small)


def compare(kind, new_database, only):
    rows = []
    for build in (build for build in SHAPES if any(part in build.__name__ for part in only)):
        by_hand, _ = _time(new_database, build, "by hand")
        ways = [_time(new_database, build, way) for way in ("moved", "marked")]
        ratios = [f"{seconds / by_hand:.2f}x" if seconds else "" for way in ways for seconds in way]
        rows.append((build.__doc__.rstrip("."), duration(by_hand), *ratios))
    header = ("", "delete by hand", "moved: delete", "restore", "marked: delete", "restore")
    print_table(f"{kind}, other shapes", header, rows)


def _time(new_database, build, way):
    """Return the median seconds of a delete and of a restore."""
    with new_database() as db:
        shape = build(db, "" if way == "moved" else ", deleted_at {stamp}")
        if not shape:
            return None, None
        links = {"child.parent_id": {"parent": "parent", "rule": "cascade"}} if "child" in shape.tables else {}
        trash = reprieve.Trash(db.engine, config={"links": links})
        if way != "by hand":
            trash.install()
        settle(db, *shape.tables)
        db.run(*shape.afterwards)

        def delete(keys, rows):
            if way != "by hand":
                return trash.delete(shape.root, keys, cascade=True).id
            # A second table in the statement has MariaDB plan IN as a join.
            name = "{}, (SELECT 1) one" if db.kind == "mysql" else "{}"
            return db.run(*(MARK.format(table=name.format(table), rows=where) for table, where in rows.items()))

        deletes, restores = [], []
        for turn, target in enumerate(shape.targets):
            for small in shape.warm_ups[turn] if shape.warm_ups else ():
                delete(*small)
            seconds, deletion = timed(delete, *target)
            deletes.append(seconds)
            restores.append(timed(trash.restore, deletion)[0] if deletion else 0)
        return statistics.median(deletes), statistics.median(restores)
