"""A parent that goes with its last owner."""

import random
import threading

import pytest

from reprieve import ConfigError, ParentDeleted, Trash
from reprieve.sql.cascade import owned

TABLES = {
    "cities": "name varchar(20)",
    "addresses": "street varchar(20), city_id int, FOREIGN KEY (city_id) REFERENCES cities (id)",
    "shops": "name varchar(20)",
    "customers": "shop_id int, home_id int, billing_id int, FOREIGN KEY (shop_id) REFERENCES shops (id), "
    "FOREIGN KEY (home_id) REFERENCES addresses (id), FOREIGN KEY (billing_id) REFERENCES addresses (id)",
    "staff": "address_id int, FOREIGN KEY (address_id) REFERENCES addresses (id) ON DELETE CASCADE",
}
REFERENCES = {
    "addresses": {"city_id": "cities"},
    "customers": {"shop_id": "shops", "home_id": "addresses", "billing_id": "addresses"},
    "staff": {"address_id": "addresses"},
}
OWNING = {"city_id", "home_id", "billing_id"}
ROWS = {
    "cities": {1: {}, 2: {}},
    "addresses": {1: {"city_id": 1}, 2: {"city_id": 2}, 3: {"city_id": 2}, 4: {"city_id": 2}},
    "shops": {1: {}, 2: {}},
    "customers": {
        1: {"shop_id": 1, "home_id": 1, "billing_id": 1},
        2: {"shop_id": 1, "home_id": 2, "billing_id": None},
        3: {"shop_id": 2, "home_id": 2, "billing_id": None},
        4: {"shop_id": 2, "home_id": 3, "billing_id": 4},
    },
    "staff": {1: {"address_id": 3}},
}
WAYS = {"moving": (), "marking": tuple(TABLES), "mixed": ("customers", "cities")}


def config(rule=None):
    owns = {"owns": True} | ({"rule": rule} if rule else {})
    links = {"customers.shop_id": "cascade", "addresses.city_id": {"owns": True}}
    return {"links": links | {"customers.home_id": owns, "customers.billing_id": owns}}


def fill(db, rows):
    for table, by_key in rows.items():
        for key, values in by_key.items():
            names = ["id", *values]
            db.run(f"INSERT INTO {table} ({', '.join(names)}) VALUES (:{', :'.join(names)})", id=key, **values)


def create(db, marked=(), rule=None, rows=ROWS):
    db.run(*(f"CREATE TABLE {name} (id int PRIMARY KEY, {rest})" for name, rest in TABLES.items()))
    fill(db, rows)
    return db.trash(config(rule), mark=marked)


@pytest.mark.parametrize(("way", "rule"), [("moving", None), ("marking", "cascade"), ("mixed", "unlink")])
def test_a_parent_goes_with_its_last_owner_and_returns_with_any(db, way, rule):
    create(db, WAYS[way], rule)
    trash, before = Trash(db.engine), db.snapshot()  # Install has recorded the links.

    plan = trash.preview("customers", 1)
    assert plan.counts == {"customers": 1, "addresses": 1, "cities": 1}
    assert {(each.link, each.table, each.count, each.owned) for each in plan.branches} == {
        ("customers.home_id", "addresses", 1, True),
        ("customers.billing_id", "addresses", 1, True),
        ("addresses.city_id", "cities", 1, True),
    }
    assert trash.delete("customers", 1, expect=plan).counts == plan.counts
    assert trash.restore_row("customers", 1).counts == plan.counts

    plan = trash.preview("customers", 4, cascade=True)
    assert plan.counts == {"customers": 1, "addresses": 1}
    assert {(each.table, each.link, each.count) for each in plan.staying} == {
        ("addresses", "staff.address_id", 1),
        ("cities", "addresses.city_id", 1),
    }
    assert all(each.link in each.why for each in plan.staying)

    for first_back in (0, 1):
        deletions = [trash.delete("customers", key) for key in (2, 3)]
        assert [each.counts for each in deletions] == [{"customers": 1}, {"customers": 1, "addresses": 1}]
        assert trash.restore(deletions[first_back].id).counts == {"customers": 1, "addresses": 1}
        assert trash.deletion(deletions[1 - first_back].id).counts == {"customers": 1}
        assert trash.restore(deletions[1 - first_back].id).counts == {"customers": 1}
    both = trash.delete("customers", [2, 3])
    assert trash.restore_row("customers", 3).counts == {"customers": 1, "addresses": 1}
    trash.restore(both.id)

    customer, shop = trash.delete("customers", 1), trash.delete("shops", 1)
    with pytest.raises(ParentDeleted):
        trash.restore(customer.id)
    trash.restore([customer.id, shop.id])
    assert db.snapshot() == before

    earlier, later = (trash.delete("customers", key) for key in (2, 3))
    result = trash.purge(deletion=later)
    assert (result.counts, result.waiting) == ({}, 1)
    plan = trash.preview_erase("customers", 3)
    assert (plan.counts, plan.staying[0].table, plan.staying[0].link) == (
        {"customers": 1},
        "addresses",
        "customers.home_id",
    )
    trash.erase("customers", 3)
    assert trash.restore(earlier.id, dry_run=True).counts == {"customers": 1, "addresses": 1}
    assert trash.erase("customers", 2).counts == {"customers": 1, "addresses": 1}
    assert trash.erase("customers", 1).counts == {"customers": 1, "addresses": 1, "cities": 1}
    trash.delete("customers", 4)
    assert trash.purge(older_than="0").counts == {"customers": 1, "addresses": 1}
    assert (db.live("addresses"), db.live("staff"), db.live("cities")) == ([3], [1], [2])


def test_a_parent_that_was_deleted_for_its_own_sake_stays_deleted(db):
    trash = create(db)
    customer = trash.delete("customers", 2)
    for table, key in (("addresses", 2), ("addresses", [1, 2]), ("cities", 2)):
        parent = trash.delete(table, key, cascade=True)
        with pytest.raises(ParentDeleted) as refusal:
            trash.restore(customer.id)
        assert refusal.value.deletions == (parent.id,)
        trash.restore(parent.id)


def test_rows_can_own_others_of_their_table_and_the_applications_marks_count_as_live(db):
    db.run(
        "CREATE TABLE nodes (id int PRIMARY KEY, up int, deleted_at {stamp}, FOREIGN KEY (up) REFERENCES nodes (id))",
        "INSERT INTO nodes (id, up) VALUES (1, NULL), (2, 1), (3, 2), (4, 2), (5, NULL), (6, 5), (7, 5)",
        "UPDATE nodes SET up = 1 WHERE id = 1",
        "UPDATE nodes SET deleted_at = '2020-01-01' WHERE id = 7",
    )
    trash = db.trash({"links": {"nodes.up": {"owns": True}}})
    deletions = [trash.delete("nodes", key) for key in (3, 4, 6)]
    assert [each.counts["nodes"] for each in deletions] == [1, 3, 1]
    trash.restore(deletions[0].id)
    assert db.live("nodes") == [1, 2, 3, 5]
    assert trash.export("nodes", 3).counts == {"nodes": 1}


def test_a_partial_restore_leaves_a_parent_with_its_owner(db):
    trash = create(db)
    deletion = trash.delete("customers", [1, 4])
    db.run("INSERT INTO customers (id) VALUES (1)")
    assert trash.restore(deletion.id, partial=True).counts == {"customers": 1, "addresses": 1}
    assert trash.deletion(deletion.id).counts == {"customers": 1, "addresses": 1, "cities": 1}


@pytest.mark.engines("sqlite")
def test_an_owner_that_stays_for_kept_rows_needs_a_parent_that_marks(db):
    create(db)
    db.run(
        "CREATE TABLE invoices (id int PRIMARY KEY, customer_id int NOT NULL REFERENCES customers (id))",
        "INSERT INTO invoices VALUES (1, 1), (2, 2)",
    )
    keeping = {"links": config()["links"] | {"invoices.customer_id": "keep"}}
    plan = db.trash(keeping, mark=["customers"]).preview("customers", 1)
    assert (plan.counts, plan.blockers) == ({"customers": 1}, ())
    assert "--mark addresses" in plan.staying[0].why
    trash = db.trash(keeping, mark=["addresses", "cities"])
    assert trash.delete("customers", 1).counts == {"customers": 1, "addresses": 1, "cities": 1}
    assert trash.erase("customers", 2).counts == {}
    assert trash.erase("customers", 3).counts == {"customers": 1, "addresses": 1}


@pytest.mark.engines("postgresql", "mysql")
def test_of_two_deletes_of_the_last_owners_one_takes_the_parent(db):
    trash = create(db)
    with db.engine.connect() as connection:
        with connection.begin():
            assert trash.using(connection).delete("customers", 2).counts == {"customers": 1}
            other = threading.Thread(target=trash.delete, args=("customers", 3))
            other.start()
            other.join(0.3)
            assert other.is_alive()
        other.join()
    assert db.live("addresses") == [1, 3, 4]
    for _ in range(3):
        trash.restore([each.id for each in trash.deletions()])
        threads = [threading.Thread(target=trash.delete, args=("customers", key)) for key in (2, 3)]
        for step in (threading.Thread.start, threading.Thread.join):
            list(map(step, threads))
        assert (db.live("customers"), db.live("addresses")) == ([1, 4], [1, 3, 4])


@pytest.mark.engines("sqlite")
def test_owns_is_checked_recorded_and_follows_renames(db):
    create(db)
    for link, problem in (({}, "needs a rule"), ({"owns": True, "rule": "ignore"}, "ignored")):
        with pytest.raises(ConfigError, match=problem):
            Trash(db.engine, config={"links": {"customers.home_id": link}})
    with pytest.raises(ConfigError, match="owns = true"):
        Trash(db.engine, config={"links": {"shops.name": {"owns": True}}}).graph()
    owning = Trash(db.engine, config={"links": {"staff.address_id": {"owns": True}}}).graph().parents("staff")
    assert [(link.rule, link.owns) for link in owning] == [("cascade", True)]

    db.run("ALTER TABLE addresses RENAME TO places", "ALTER TABLE customers RENAME COLUMN home_id TO place_id")
    trash = Trash(db.engine)
    trash.install(rename={"addresses": "places", "customers.home_id": "place_id"})
    assert trash.delete("customers", [2, 3]).counts == {"customers": 2, "places": 1}


def left_by(rows, deletions):
    """Return the rows that are live after some deletions, each of which names a row."""
    live = {(table, key) for table, by_key in rows.items() for key in by_key}

    def parents(row, columns=None):
        links = REFERENCES.get(row[0], {}).items()
        return {(to, rows[row[0]][row[1]][name]) for name, to in links if columns is None or name in columns}

    for root in deletions:
        going = live & ({root} | {row for row in live if root in parents(row, {"shop_id"})})
        while going:
            live -= going
            parents_owned = {parent for row in going for parent in parents(row, OWNING)} & live
            going = parents_owned - {parent for row in live for parent in parents(row)}
    return live


@pytest.mark.parametrize("seed", range(3))
def test_any_history_leaves_what_the_remaining_deletions_alone_would(db, seed, monkeypatch):
    if seed % 2:  # As if there were many parents.
        monkeypatch.setattr(owned, "_FEW", 0)
    dice = random.Random(f"{db.kind} {seed}")
    rows = {"cities": {1: {}, 2: {}, 3: {}}, "shops": {1: {}, 2: {}, 3: {}}}
    rows["addresses"] = {key: {"city_id": dice.randint(1, 3)} for key in range(1, 7)}
    rows["customers"] = {
        key: {"shop_id": dice.randint(1, 3), "home_id": dice.randint(1, 6), "billing_id": dice.choice([None, 1, 2])}
        for key in range(1, 8)
    }
    rows["staff"] = {key: {"address_id": dice.randint(1, 6)} for key in (1, 2)}
    marked = [table for table in TABLES if dice.random() < 0.5]
    trash, made = create(db, marked, [None, "cascade", "unlink"][seed % 3], rows), {}
    before = db.snapshot()
    for _ in range(24):
        live = left_by(rows, made.values())
        assert {(table, key) for table in TABLES for key in db.live(table)} == live
        roots = sorted(row for row in live if row[0] in ("shops", "customers", "staff"))
        if made and (dice.random() < 0.4 or not roots):
            number = dice.choice(sorted(made))
            try:
                trash.restore(number)
            except ParentDeleted:
                assert left_by(rows, (root for other, root in made.items() if other != number)) == live
            else:
                del made[number]
        else:
            root = dice.choice(roots)
            made[trash.delete(*root, expect=trash.preview(*root)).id] = root
    if made:
        trash.restore(list(made))
    assert db.snapshot() == before
