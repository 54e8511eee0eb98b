import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
import sqlalchemy as sa

import reprieve
from reprieve import AmbiguousKey, Blocked, NotFound, NotRestorable, ParentGone, PlanChanged, UsageError
from tests.retention.support import AIKO, BRUNO, Shop, everything, ids, insert, kept, table


def mentions_aiko(db):
    text = repr(everything(db)).lower()
    return [word for word in ("aiko", "tanaka", "maple", "quay") if word in text]


def test_erase_takes_live_marked_and_moved_rows_as_planned(shop, any_size):
    item = shop.trash.delete("items", 1)
    orders = shop.trash.delete("orders", [1, 3], reason="4 Maple Row is wrong")
    before = everything(shop.db)
    plan = shop.trash.preview_erase("users", 1)
    assert everything(shop.db) == before
    assert (plan.counts, plan.unlinked, plan.deletions) == (AIKO, {"invoices": 1}, (item.id, orders.id))
    assert {branch.table: branch.count for branch in plan.branches} == {"orders": 2, "items": 4, "invoices": 1}
    erasure = shop.trash.erase("users", "1", expect=plan, by="privacy")
    assert (erasure.counts, erasure.unlinked, erasure.deletions) == (plan.counts, plan.unlinked, plan.deletions)
    assert mentions_aiko(shop.db) == []
    assert shop.db.rows("SELECT id, user_id FROM invoices ORDER BY id") == [(1, None), (2, 2)]
    receipt = shop.trash.deletion(erasure.id)
    assert (receipt.state, receipt.counts, receipt.by, receipt.key) == ("erased", AIKO, "privacy", None)
    assert receipt.closed_at
    with pytest.raises(NotRestorable):
        shop.trash.restore(item.id)
    assert shop.trash.deletion(orders.id).counts == shop.trash.restore(orders.id).counts == {"orders": 1, "items": 2}


def test_erasing_a_deleted_row_drops_its_unlink_records(shop, any_size):
    both = shop.trash.delete("users", [1, 2])
    assert shop.trash.erase("users", 1).counts == AIKO
    assert (mentions_aiko(shop.db), kept(shop.db, "unlinks")) == ([], 1)
    restoration = shop.trash.restore(both.id)
    assert (restoration.counts, restoration.relinked) == (BRUNO, {"invoices": 1})


def test_a_deleted_row_that_stays_is_unlinked_and_restorable(shop):
    invoice = shop.trash.delete("invoices", 1)
    shop.trash.erase("users", 1)
    shop.db.run("INSERT INTO users (id, name) VALUES (1, 'Newcomer')")
    shop.trash.restore(invoice.id)
    assert shop.db.column("SELECT user_id FROM invoices WHERE id = 1") == [None]


def test_a_reference_that_erase_cleared_is_not_filled_by_an_older_record(shop):
    bruno = shop.trash.delete("users", 2)
    shop.db.run("UPDATE invoices SET user_id = 1 WHERE id = 2")
    shop.trash.erase("users", 1)
    assert shop.trash.restore(bruno.id).relinked == {}


@pytest.mark.parametrize("marks", [False, True])
def test_restrict_blocks_even_through_deleted_rows_until_cascade(db, marks):
    db.run(table("users", marks=marks), table("invoices", "user_id>users", marks=marks))
    db.run("INSERT INTO users (id) VALUES (1)", "INSERT INTO invoices (id, user_id) VALUES (1, 1), (2, 1)")
    trash = db.trash()
    trash.delete("invoices", 1)
    before = everything(db)
    assert [(each.link, each.count) for each in trash.preview_erase("users", 1).blockers] == [("invoices.user_id", 2)]
    with pytest.raises(Blocked, match="--cascade"):
        trash.erase("users", 1)
    with pytest.raises(Blocked, match="set to restrict"):
        reprieve.Trash(db.engine, config={"links": {"invoices.user_id": "restrict"}}).erase("users", 1, cascade=True)
    assert everything(db) == before
    assert trash.erase("users", 1, cascade=True).counts == {"users": 1, "invoices": 2}


@pytest.mark.parametrize("action", ["CASCADE", ""])
@pytest.mark.parametrize("marks", [False, True])
def test_erase_goes_round_a_cycle(db, action, marks, any_size):
    db.run(table("nodes", f"parent_id>nodes {action}", marks=marks), "CREATE TABLE tags (node_id int, tag int)")
    insert(db, "nodes", "id parent_id", [(n, n - 1 or None) for n in range(1, 13)] + [(50, None)])
    insert(db, "tags", "node_id tag", [(2, 1), (2, 1), (12, 1), (50, 1)])
    db.run("UPDATE nodes SET parent_id = 3 WHERE id = 1")
    trash = db.trash({"links": {"tags.node_id": {"parent": "nodes", "rule": "cascade"}}})
    trash.delete("nodes", 10, cascade=True)
    assert trash.erase("nodes", 2, cascade=True).counts == {"nodes": 12, "tags": 3}
    assert (ids(db, "nodes"), db.column("SELECT node_id FROM tags"), kept(db, "trash")) == ([50], [50], 0)


def test_a_reused_key_is_refused_until_one_row_is_picked(db):
    shop = Shop(db)
    aiko = shop.trash.delete("users", 1)
    db.run("INSERT INTO users (id, name) VALUES (1, 'Newcomer')", "INSERT INTO orders (id, user_id) VALUES (9, 1)")
    for verb in (shop.trash.preview_erase, shop.trash.erase):
        with pytest.raises(AmbiguousKey, match=f"Newcomer.*--pick current.*Aiko Tanaka.*--pick {aiko.id}"):
            verb("users", 1)
    with pytest.raises(NotFound, match="Choose from"):
        shop.trash.erase("users", 1, pick=99)
    with pytest.raises(UsageError, match="Cannot pick"):
        shop.trash.erase("users", 1, pick="oldest")
    assert shop.trash.preview_erase("users", 1, pick=" All").counts == {"users": 2, "orders": 3, "items": 4}
    old = shop.trash.preview_erase("users", 1, pick=str(aiko.id))
    assert (old.root.label, old.counts, old.deletions) == ("Aiko Tanaka", AIKO, (aiko.id,))
    assert shop.trash.erase("users", 1, pick="current").counts == {"users": 1, "orders": 1}
    assert shop.trash.deletion(aiko.id).label == "Aiko Tanaka"
    assert shop.trash.restore(aiko.id).counts == AIKO


def test_a_confirmed_plan_does_not_cover_another_row_with_the_key(db):
    shop = Shop(db)
    plan = shop.trash.preview_erase("users", 3)
    db.run("DELETE FROM users WHERE id = 3", "INSERT INTO users (id, name) VALUES (3, 'Newcomer')")
    with pytest.raises(PlanChanged):
        shop.trash.erase("users", 3, expect=plan)


def test_one_missing_key_stops_the_whole_erase(db):
    shop = Shop(db)
    with pytest.raises(NotFound, match="users 9"):
        shop.trash.erase("users", [1, 9])
    assert ids(db, "users") == [1, 2, 3]


def test_an_orphan_with_no_key_can_be_erased_as_the_refusal_names_it(db):
    db.run(
        table("users"), "CREATE TABLE log (user_id int, line varchar(9), FOREIGN KEY (user_id) REFERENCES users (id))"
    )
    db.run("INSERT INTO users VALUES (1), (2)", "INSERT INTO log VALUES (1, NULL), (1, NULL), (2, 'b')")
    trash = db.trash()
    lines = trash.delete("log", where="user_id > 0")
    trash.purge(deletion=trash.delete("users", 1))
    with pytest.raises(ParentGone) as refusal:
        trash.restore(lines.id)
    table_name, typed = str(refusal.value.row).split()
    assert trash.preview_erase(table_name, [typed]).counts == {"log": 2}
    trash.erase(table_name, refusal.value.row.key)
    assert trash.restore(lines.id).counts == {"log": 1}


def test_erase_joins_the_callers_transaction(shop):
    before = everything(shop.db)
    with shop.db.engine.connect() as connection:
        assert shop.trash.using(connection).erase("users", 1).counts == AIKO
        connection.rollback()
    assert everything(shop.db) == before


def file_bytes(db):
    path = Path(db.engine.url.database)
    return b"".join(each.read_bytes() for each in path.parent.glob(f"{path.name}*"))


@pytest.mark.engines("sqlite")
@pytest.mark.parametrize("journal", ["DELETE", "WAL", "PERSIST"])
@pytest.mark.parametrize("joined", [False, True])
def test_nothing_is_left_in_the_sqlite_file(db, journal, joined):
    pragmas = f"PRAGMA secure_delete = OFF; PRAGMA journal_mode = {journal}"
    sa.event.listen(db.engine, "connect", lambda raw, _: raw.executescript(pragmas))
    shop = Shop(db)
    insert(db, "orders", "id user_id address", [(n, 1, "Maple" * 50) for n in range(10, 200)])
    shop.trash.restore(shop.trash.delete("users", 1).id)
    with db.engine.begin() as connection:
        (shop.trash.using(connection) if joined else shop.trash).erase("users", 1)
    assert b"Bruno" in file_bytes(db)
    assert not any(word in file_bytes(db) for word in (b"Tanaka", b"Maple"))


@pytest.mark.engines("sqlite")
def test_the_next_purge_compacts_a_file_that_a_reader_kept_erase_from(db):
    pragmas = "PRAGMA journal_mode = WAL; PRAGMA busy_timeout = 10"
    sa.event.listen(db.engine, "connect", lambda raw, _: raw.executescript(pragmas))
    shop = Shop(db)
    with closing(sqlite3.connect(db.engine.url.database)) as reader:
        reader.executescript("BEGIN; SELECT * FROM users")
        with pytest.warns(RuntimeWarning, match="reprieve purge"):
            receipt = shop.trash.erase("users", 1).id
        assert shop.trash.deletion(receipt).closed_at is None
        reader.rollback()
        shop.trash.purge()
        assert b"Tanaka" not in file_bytes(db)
    assert shop.trash.deletion(receipt).closed_at
