"""A confirmation holds for the rows that were shown, and no others."""

import uuid

import pytest

from reprieve import Contention, PlanChanged, Trash, UsageError
from reprieve.sql.verbs import erase
from tests.retention.support import AIKO, Shop, everything, ids, insert, table
from tests.support.database import statements


@pytest.fixture
def notes(db):
    db.run(table("notes", "name varchar(20)", "body varchar(80)", "password varchar(20)", "seen int"))
    insert(db, "notes", "id name body", [(8, "Old", "a"), (9, "Junk", "b")])
    return db.trash({"tables": {"notes": {"volatile": ["seen"]}}})


@pytest.mark.parametrize(
    "choice", [{"keys": 9}, {"keys": [8, 9]}, {"where": "id > 0"}], ids=["key", "keys", "condition"]
)
def test_a_row_that_took_the_key_and_the_name_is_not_deleted(db, notes, choice, any_size):
    plan = notes.preview("notes", **choice)
    db.run("DELETE FROM notes WHERE id = 9", "INSERT INTO notes (id, name, body) VALUES (9, 'Junk', 'real')")
    with pytest.raises(PlanChanged):
        notes.delete("notes", **choice, expect=plan)
    assert ids(db, "notes") == [8, 9]
    assert notes.delete("notes", **choice, expect=notes.preview("notes", **choice)).counts == plan.counts


@pytest.mark.parametrize("keys", [9, [8, 9]], ids=["key", "keys"])
def test_nor_is_it_erased(db, notes, keys):
    plan = notes.preview_erase("notes", keys)
    db.run("DELETE FROM notes WHERE id = 9", "INSERT INTO notes (id, name, body) VALUES (9, 'Junk', 'real')")
    with pytest.raises(PlanChanged):
        notes.erase("notes", keys, expect=plan)
    assert notes.erase("notes", keys, expect=notes.preview_erase("notes", keys)).counts == plan.counts


def test_a_condition_that_now_selects_as_many_other_rows_is_refused(db):
    db.run("CREATE TABLE log (line int, done int)", "INSERT INTO log VALUES (1, 1), (1, 1), (2, 0), (2, 0)")
    trash = db.trash()
    plan = trash.preview("log", where={"done": 1})
    db.run("UPDATE log SET done = 1 - done")
    with pytest.raises(PlanChanged):
        trash.delete("log", where={"done": 1}, expect=plan)


def test_secrets_and_volatile_columns_are_no_part_of_it(db, notes):
    db.run("UPDATE notes SET body = 'ftp://me:one@host/'")
    plan = notes.preview("notes", [8, 9])
    db.run("UPDATE notes SET password = 'two', seen = 3, body = 'ftp://me:two@host/'")
    assert notes.delete("notes", [9, 8], expect=plan).counts == {"notes": 2}


@pytest.mark.engines("postgresql")
def test_a_role_that_may_read_only_some_columns_can_still_preview(db, notes):
    role = f"r{uuid.uuid4().hex[:10]}"
    with db.engine.connect() as connection:  # It is rolled back, and the role with it.
        for statement in (
            f"CREATE ROLE {role} ROLE CURRENT_USER",
            f"GRANT SELECT (id, name) ON notes TO {role}",
            f"GRANT USAGE ON SCHEMA reprieve TO {role}",
            f"GRANT SELECT ON reprieve.catalog TO {role}",
            f"SET LOCAL ROLE {role}",
        ):
            connection.exec_driver_sql(statement)
        assert Trash(db.engine).using(connection).preview("notes", 9).fingerprint


def test_only_a_confirmed_delete_reads_the_roots_values(db, notes):
    notes.restore(notes.delete("notes", 8).id)
    plan = notes.preview("notes", 9)
    with statements(db.engine) as plain:
        notes.delete("notes", 8)
    with statements(db.engine) as confirmed:
        notes.delete("notes", 9, expect=plan)
    assert len(confirmed) == len(plain) + 1


def test_a_confirmed_restore_by_key_does_not_take_a_later_row(db, notes):
    notes.delete("notes", 9)
    plan = notes.restore_row("notes", 9, dry_run=True)
    insert(db, "notes", "id name", [(9, "Real")])
    notes.delete("notes", 9)
    with pytest.raises(PlanChanged):
        notes.restore_row("notes", 9, expect=plan)
    assert ids(db, "notes") == [8]
    assert notes.restore_row("notes", 9, expect=notes.restore_row("notes", 9, dry_run=True)).counts == {"notes": 1}


def test_nor_another_row_that_the_application_marked(db):
    db.run(table("notes", marks=True), "INSERT INTO notes VALUES (9, '2020-01-01 00:00:00')")
    trash = db.trash()
    plan = trash.restore_row("notes", 9, dry_run=True)
    db.run("DELETE FROM notes", "INSERT INTO notes VALUES (9, '2021-01-01 00:00:00')")
    with pytest.raises(PlanChanged):
        trash.restore_row("notes", 9, expect=plan)


def test_a_confirmed_purge_leaves_what_was_deleted_since(db):
    shop = Shop(db)
    shop.trash.delete("users", 1)
    plan = shop.trash.purge(older_than="0", dry_run=True)
    later = shop.trash.delete("users", 2)
    result = shop.trash.purge(older_than="0", expect=plan)
    assert (result.counts, result.backlog, shop.state(later)) == (AIKO, {}, "restorable")


def test_a_confirmed_purge_is_refused_once_a_hold_is_lifted(db):
    shop = Shop(db)
    held, _ = (shop.trash.delete("users", key) for key in (1, 2))
    shop.trash.hold(held.id)
    plan = shop.trash.purge(older_than="0", dry_run=True)
    shop.trash.release(held.id)
    before = everything(db)
    with pytest.raises(PlanChanged):
        shop.trash.purge(older_than="0", expect=plan)
    assert everything(db) == before


def test_keys_from_an_iterator_outlast_a_change_of_the_schema(db):
    shop = Shop(db)
    trash, other = shop.trash, db.trash()
    calls = [
        lambda keys: trash.preview("users", keys),
        lambda keys: trash.delete("users", keys),
        lambda keys: trash.restore_row("users", keys),
        lambda keys: trash.preview_erase("users", keys),
        lambda keys: trash.erase("users", keys),
    ]
    for number, call in enumerate(calls):
        trash.preview("users", 3)
        db.run(table(f"unrelated_{number}"))
        other.install()
        assert call(map(int, ["1", "2"])).counts["users"] == 2
    assert ids(db, "users") == [3]


def test_keys_from_an_iterator_outlast_a_deadlock(db, monkeypatch):
    shop, scrub, failures = Shop(db), erase.scrub, [Contention("deadlock")]

    def fail_once(*arguments):
        if failures:
            raise failures.pop()
        scrub(*arguments)

    monkeypatch.setattr(erase, "scrub", fail_once)
    assert shop.trash.erase("users", map(int, ["1"])).counts == AIKO
    assert (failures, ids(db, "users")) == ([], [2, 3])


def test_an_erase_of_nothing_gives_no_receipt(db):
    shop = Shop(db)
    for nothing in ([], iter(())):
        with pytest.raises(UsageError, match="nothing to erase"):
            shop.trash.erase("users", nothing)
    assert not shop.trash.deletions(state=None)
