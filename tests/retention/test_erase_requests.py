import json

import pytest
import sqlalchemy as sa

import reprieve
from reprieve import AmbiguousKey, NotFound, PlanChanged, UsageError
from reprieve.cli import run
from reprieve.sql.storage import key_sets
from tests.retention.support import AIKO, Shop, everything, ids, insert, kept


def test_a_condition_reaches_live_marked_and_moved_rows_and_is_not_stored(shop, monkeypatch):
    trash, db = shop.trash, shop.db
    trash.delete("users", 1)
    schema = {"postgresql": "public", "mysql": db.engine.url.database, "sqlite": "main"}[db.kind]
    users = sa.table("users", sa.column("email"), schema=schema)
    for where in ("users.email LIKE 'aiko%'", {"email": "aiko@example.org"}, users.c.email == "aiko@example.org"):
        plan = trash.preview_erase("users", where=where)
        assert (plan.counts, plan.root.label) == (AIKO, "Aiko Tanaka")
    with pytest.raises(PlanChanged):
        trash.erase("users", where="id = 2", expect=plan)
    monkeypatch.setattr(key_sets, "INLINE_ROWS", 0)
    where = "email IN ('aiko@example.org', 'chidi@example.org')"
    erasure = trash.erase("users", where=where, reason="Ticket 7, from AIKO@example.org")
    receipt = trash.deletion(erasure.id)
    assert (erasure.counts, ids(db, "users")) == ({**AIKO, "users": 2}, [2])
    assert (receipt.roots, receipt.where, receipt.reason) == (2, None, "Ticket 7, from [erased]")
    assert not any(word in repr(everything(db)).lower() for word in ("aiko", "chidi"))


def test_an_erase_refuses_what_it_would_have_to_guess(db):
    db.run("CREATE TABLE logins (email varchar(50))")
    insert(db, "logins", "email", [("a@example.org",), ("a@example.org",), ("b@example.org",)])
    trash = Shop(db).trash
    first = trash.delete("users", 3)
    insert(db, "users", "id name", [(3, "Dara")])
    before = everything(db)
    for arguments, error, cause in (
        ({"where": "id = 3"}, AmbiguousKey, "Dara.*Chidi"),
        ({"where": "name = 'Nobody'"}, NotFound, "matches the condition"),
        ({"where": "nom = 1"}, UsageError, "The condition on users failed"),
        ({"where": " "}, UsageError, "Say which rows"),
        ({"where": "id = 1", "keys": 1}, UsageError, "not both"),
        ({"keys": [7, 1, 8]}, NotFound, "no users 7; 8, live or deleted.*--skip-missing"),
    ):
        with pytest.raises(error, match=cause):
            trash.erase("users", **arguments)
    assert everything(db) == before
    assert trash.preview_erase("users", where="id = 3", pick="current").root.label == "Dara"
    assert trash.erase("users", where="id = 3", pick=first.id).deletions == (first.id,)
    erasure = trash.erase("users", [7, 1], skip_missing=True)
    assert (erasure.counts, list(map(str, erasure.missing)), ids(db, "users")) == (AIKO, ["users 7"], [2, 3])
    assert trash.erase("users", [7, 1], skip_missing=True).id is None
    trash.delete("logins", where="email = 'a@example.org'")
    insert(db, "logins", "email", [("a@example.org",)])
    assert trash.erase("logins", where="email = 'a@example.org'").counts == {"logins": 3}
    assert "a@example.org" not in repr(everything(db)) and db.column("SELECT email FROM logins") == ["b@example.org"]


@pytest.mark.engines("sqlite")
def test_the_command_takes_a_condition_a_reason_and_missing_keys(db, capsys):
    trash = Shop(db).trash
    assert run(["erase", "users", "--where", "id = 1", "--reason", "Ticket 7", "-y", "--json", "--db", db.url]) == 0
    assert trash.deletion(json.loads(capsys.readouterr().out)["id"]).reason == "Ticket 7"
    for outcome in ("Erased 4 rows", "Nothing to erase"):
        assert run(["erase", "users", "1", "2", "--skip-missing", "-y", "--db", db.url]) == 0
        printed = capsys.readouterr().out
        assert "no such row: users 1" in printed and outcome in printed


@pytest.mark.engines("postgresql")
def test_a_row_that_moves_to_the_trash_after_it_was_counted_is_erased_there(db):
    trash = Shop(db).trash
    waiting = [lambda: reprieve.Trash(db.engine).delete("items", 1)]

    def delete_meanwhile(connection, cursor, statement, *_):
        if waiting and "held_rows" in statement:
            waiting.pop()()

    sa.event.listen(db.engine, "before_cursor_execute", delete_meanwhile)
    erasure = trash.erase("users", 1)
    assert (waiting, erasure.counts, erasure.deletions, kept(db, "trash")) == ([], AIKO, (1,), 0)


@pytest.mark.engines("postgresql")
def test_an_erase_finds_its_mentions_without_reading_the_ledger(db):
    trash = Shop(db, config={"tables": {"users": {"personal": ["name"], "account": True}}}).trash
    reasons = [
        "for AIKO\ttanaka",
        "田中 (aiko@example.org)",
        "x" * 9_000 + " aiko@example.org",
        "50% of Aiko_Tanaka's",
        "aiko",
    ]
    for reason in reasons:
        trash.restore(trash.delete("orders", 3, reason=reason, by=1).id, by="aiko@example.org")
    db.run(
        """INSERT INTO reprieve.deletions
           (stamp, state, root_table, roots, root_key, reason, cascaded, counts, unlinked)
           SELECT timestamptz '2020-01-01' + n * interval '1 s', 'restored', 'users', 1, n + 1000, 'Ticket ' || n, 0,
               '{"users": 1}', '{}' FROM generate_series(1, 5000) n""",
        "SELECT gin_clean_pending_list('reprieve.reprieve_deletions_by_word')",
        "ANALYZE reprieve.deletions",
    )
    read = "SELECT seq_tup_read + idx_tup_fetch FROM pg_stat_xact_all_tables WHERE relname = 'deletions'"
    with db.engine.begin() as connection:
        before = connection.exec_driver_sql(read).scalar()
        trash.using(connection).erase("users", 1)
        assert connection.exec_driver_sql(read).scalar() - before < 500
    entries = [trash.deletion(number) for number in range(1, 6)]
    assert ["aiko" in entry.reason.lower() for entry in entries] == [False] * 4 + [True]
    assert {(entry.by, entry.restored_by) for entry in entries} == {(None, None)}
