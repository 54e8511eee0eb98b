"""A privacy request from start to finish: export, erase, events, a backup's return, and the replay."""

import re
import zipfile
from contextlib import nullcontext
from pathlib import Path

import pytest

import reprieve
from tests.formats.record import dump
from tests.formats.test_formats import load
from tests.retention.support import insert, table
from tests.support.roles import app_role

TABLES = (
    table("addresses", "street varchar(50) NOT NULL"),
    "CREATE TABLE users (id {serial}, name varchar(50) NOT NULL, email varchar(50) NOT NULL, phone varchar(50), "
    "address_id int, FOREIGN KEY (address_id) REFERENCES addresses (id))",
    "CREATE TABLE invoices (id int PRIMARY KEY, user_id int NOT NULL, billed_to varchar(50) NOT NULL, "
    "scan varchar(50), total int, FOREIGN KEY (user_id) REFERENCES users (id))",
    table("invoice_lines", "invoice_id>invoices CASCADE", "amount int"),
    table("payments", "user_id>users", "holder varchar(50)", "total int"),
    table("tickets", "user_id>users SET NULL", "contact varchar(50)"),
    table("posts", "user_id>users CASCADE", "body varchar(50)"),
    table("photos", "post_id>posts CASCADE", "path varchar(50)"),
    table("notes", "user_id int", "body varchar(50)"),
)
CONFIG = """
erasure_log = "erasures.jsonl"

[links]
"users.address_id" = { owns = true }
"invoices.user_id" = "keep"
"payments.user_id" = "keep"
"notes.user_id" = { parent = "users", rule = "cascade" }

[tables]
addresses = { events = ["street"] }
users = { personal = ["name", "email", "phone"], account = true, events = ["email"] }
invoices = { personal = ["billed_to", "scan"], events = ["scan"] }
payments = { personal = ["holder"] }
tickets = { personal = ["contact"] }
photos = { events = ["path"] }
"""
PEOPLE = {1: "ann", 2: "zqx", 3: "cyd"}
"""Each of a person's values begins with their three letters. The request is from the second."""


def plant(db, number, who):
    """Give a person rows of every kind. Their ids end in 1, 2 and 3, after the person's own."""
    first, second, third = (10 * number + n for n in (1, 2, 3))
    insert(db, "addresses", "id street", [(number, f"{who}street")])
    user = (f"{who}name", f"{who}mail@example.org", f"{who}phone", number)
    insert(db, "users", "name email phone address_id", [user])
    invoices = [(n, number, f"{who}billed{n}", f"{who}scan{n}", n) for n in (first, second)]
    insert(db, "invoices", "id user_id billed_to scan total", invoices)
    insert(db, "invoice_lines", "id invoice_id amount", [(n, n, n) for n in (first, second)])
    insert(db, "payments", "id user_id holder total", [(first, number, f"{who}holder", 7)])
    for name, column in (("tickets", "contact"), ("posts", "body"), ("notes", "body")):
        insert(db, name, f"id user_id {column}", [(n, number, f"{who}{name}{n}") for n in (first, second)])
    photos = [(first, first), (second, second), (third, first)]
    insert(db, "photos", "id post_id path", [(n, post, f"{who}photo{n}") for n, post in photos])


def use_the_trash(trash, number, who):
    """Leave marked rows, moved rows and words in the ledger."""
    trash.delete("posts", 10 * number + 2, by=number, reason=f"{who}reason")
    trash.delete("photos", where=f"path = '{who}photo{number}3'")
    for name in ("invoices", "tickets", "notes"):
        trash.delete(name, 10 * number + 2, by=f"{who}mail@example.org")
    trash.restore(trash.delete("users", number, reason=f"{who}left").id, by=number)


def values_of(who, text):
    return set(re.findall(rf"{who}(?:street|name|mail|phone|holder|reason|left|[a-z]+\d\d)", text))


def stored(db):
    """Return all that the database and the erasure log have, as text."""
    files = [*Path().glob("erasures.*"), *Path().glob(f"{Path(db.engine.url.database).name}*")]
    return dump(db) + "".join(file.read_bytes().decode("latin-1") for file in files)


def the_rest(db, trash):
    """Return what no erase of the second person may change: the totals, and all that there is of the others."""
    sums = (("invoices", "total"), ("invoice_lines", "amount"), ("payments", "total"), ("tickets", "id"))
    totals = [db.rows(f"SELECT count(*), sum({column}) FROM {name}") for name, column in sums]
    rows = [row for rows in db.snapshot().values() for row in rows if re.search("ann|cyd|new", row)]
    return totals, sorted(rows), [trash.export("users", number, with_others=True) for number in (1, 3)]


def finish(db, trash, planted, rest):
    """Act on the events of the erase, and check that nothing of the person is left and nothing else is lost."""
    events = trash.events(limit=1000)
    destroyed = str([event.values for event in events if event.kind == "destroyed"])
    assert values_of("zqx", destroyed) == {each for each in planted if re.search("street|mail|scan|photo", each)}
    assert not re.search("ann|cyd|new", destroyed)
    trash.acknowledge(events)
    assert re.findall(r"zqx\w*", stored(db)) == []
    assert the_rest(db, trash) == rest


@pytest.mark.parametrize(
    ("mark", "deleted"),
    [(("users", "addresses", "posts"), False), (("users", "addresses", "invoices", "photos"), True)],
    ids=["live", "deleted"],
)
def test_a_request_leaves_nothing_of_the_person_even_after_a_restore(
    db, new_database, tmp_path, monkeypatch, mark, deleted
):
    monkeypatch.chdir(tmp_path)
    Path("reprieve.toml").write_text(CONFIG)
    db.run(*TABLES)
    for number, who in PEOPLE.items():
        plant(db, number, who)
    trash = db.trash("reprieve.toml", mark=mark)
    for number, who in PEOPLE.items():
        use_the_trash(trash, number, who)
    if deleted:
        trash.delete("users", 2, reason="zqxleft")
    backup = dump(db)
    planted = values_of("zqx", backup)
    assert len(planted) == 20

    # The backup misses a change of the person's, and someone who comes and is erased.
    insert(db, "users", "name email", [("zqxname Junior", "zqxjunior@example.org")])
    db.run("UPDATE users SET phone = 'zqxphone 2' WHERE id = 2")

    with nullcontext(db.url) if db.kind == "sqlite" else app_role(db) as url, reprieve.Trash(url) as trash:
        export = trash.export("users", 2, out="export.zip")
        with zipfile.ZipFile("export.zip") as archive:
            for name in ("data.json", "index.html"):
                text = archive.read(name).decode()
                assert values_of("zqx", text) == planted - {"zqxtickets21", "zqxtickets22"}
                assert not values_of("ann", text) | values_of("cyd", text)
        assert export.withheld == {"tickets": 2}  # An unlinked row may be about someone else.
        assert values_of("zqx", str(trash.export("users", 2, with_others=True))) == planted

        rest = the_rest(db, trash)
        plan = trash.preview_erase("users", where="email LIKE 'zqx%'")
        erasure = trash.erase("users", where="email LIKE 'zqx%'", reason="asked by zqxname", expect=plan)
        assert (erasure.counts, erasure.staying) == (plan.counts, plan.staying)
        assert erasure.blanked == {"users": 1, "invoices": 2, "payments": 1, "tickets": 2}
        finish(db, trash, planted, rest)

    with new_database() as db:
        load(db, backup)
        if deleted:
            insert(db, "users", "name email", [("newname", "newmail@example.org")])
            assert db.column("SELECT name FROM users WHERE id = 4") == ["newname"]
        trash = reprieve.Trash(db.engine)
        rest = the_rest(db, trash)
        replay = trash.replay()
        assert [row.key for row in replay.erased] == [{"id": 2}]
        assert [each.row.label for each in replay.left] == ["newname"] * deleted
        finish(db, trash, planted, rest)
        assert trash.replay().erased == ()
        for deletion in trash.deletions():
            trash.restore(deletion.id)
        assert values_of("ann", str(db.snapshot())) == values_of("ann", backup) - {"annreason", "annleft"}
        assert "zqx" not in stored(db)
