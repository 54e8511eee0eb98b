import asyncio
import csv
import io
import json
import os
import zipfile
from contextlib import contextmanager
from html.parser import HTMLParser

import pytest
import sqlalchemy as sa

import reprieve
from reprieve import AmbiguousKey, NotFound, Refused, UsageError
from reprieve.cli import run
from reprieve.core.serialize import plain
from reprieve.sql.storage import key_sets
from tests.retention.support import AIKO, Shop, everything, insert, table
from tests.support.database import statements


def listed(export):
    """Return the ids by table, those of deleted rows negated."""
    return {
        name: sorted(row.values["id"] * (-1 if row.deleted else 1) for row in rows)
        for name, rows in export.rows.items()
    }


def csv_rows(archive, name):
    return list(csv.reader(io.StringIO(archive.read(name).decode("utf-8-sig"), newline="")))


class Page(HTMLParser):
    def __init__(self, archive):
        super().__init__()
        self.tags, self.texts = set(), []
        self.feed(archive.read("index.html").decode())

    def handle_starttag(self, tag, attrs):
        self.tags.add(tag)

    def handle_data(self, data):
        self.texts.append(data.strip("\n"))


def test_an_export_has_the_live_and_deleted_rows_and_what_the_ledger_says_of_them(shop, monkeypatch):
    trash = shop.trash
    trash.restore(trash.delete("users", 1, reason="moved to Osaka", by="staff-9").id)
    trash.delete("orders", 1, reason="wrong door")
    trash.delete("items", [3, 5], reason="Bruno complained too")
    trash.hold(trash.delete("users", 3, reason="spam").id)
    trash.hold(2, "litigation")
    before = everything(shop.db)
    for inline in (500, 0):
        monkeypatch.setattr(key_sets, "INLINE_ROWS", inline)
        with statements(shop.db.engine) as sent:
            export = trash.export("users", 1)
        assert not [sql for sql in sent if sql.startswith(("CREATE", "INSERT", "UPDATE", "DELETE")) or "FOR UP" in sql]
        assert listed(export) == {"users": [1], "orders": [-1, 2], "items": [-3, -2, -1, 4]}
        assert (export.counts, export.deleted, export.withheld) == (AIKO, {"orders": 1, "items": 3}, {})
        said = [(entry["label"], entry["reason"]) for entry in export.deletions]
        assert said == [("Aiko Tanaka", "moved to Osaka"), (trash.deletion(2).label, "wrong door")]
        assert not any(word in repr(export) for word in ("Bruno", "Chidi", "staff-9", "litigation"))
        assert trash.export("users", where="email = 'aiko@example.org'") == export
    assert everything(shop.db) == before
    assert listed(trash.export("users", where={"name": "Chidi Okafor"})) == {"users": [-3]}


def test_an_export_stops_at_other_peoples_rows_and_is_never_silently_incomplete(db):
    db.run(
        table("people", "name varchar(20)", "invited_by>people CASCADE"),
        table("posts", "author>people CASCADE"),
        table("comments", "post>posts CASCADE", "author>people SET NULL"),
        table("votes", "comment>comments CASCADE"),
        table("bills", "payer>people"),
        table("lines_of_bills", "bill>bills"),
        table("clients", "advisor>people"),
    )
    insert(db, "people", "id name invited_by", [(1, "Aiko", None), (2, "Bruno", 1), (3, "Chidi", None)])
    insert(db, "posts", "id author", [(1, 1), (2, 2)])
    insert(db, "comments", "id post author", [(1, 1, 1), (2, 1, 2), (3, 1, None), (4, 2, 2)])
    insert(db, "votes", "id comment", [(1, 1), (2, 2)])
    insert(db, "bills", "id payer", [(1, 1), (2, 2)])
    insert(db, "lines_of_bills", "id bill", [(1, 1), (2, 2)])
    insert(db, "clients", "id advisor", [(1, 1)])
    trash = db.trash({"links": {"bills.payer": "restrict"}, "tables": {"clients": {"account": True}}})
    with pytest.raises(Refused, match=r"would lack 1 bill \(through bills.payer\). Add --cascade"):
        trash.export("people", 1)
    export = trash.export("people", 1, cascade=True)
    own = {"people": [1], "posts": [1], "comments": [1, 3], "votes": [1], "bills": [1], "lines_of_bills": [1]}
    assert (listed(export), export.withheld) == (own, {"people": 1, "comments": 1, "clients": 1})
    everyone = trash.export("people", 1, cascade=True, with_others=True)
    assert (listed(everyone)["comments"], everyone.withheld) == ([1, 2, 3, 4], {})

    insert(db, "posts", "id author", [(3, 3)])
    first = trash.delete("people", 3, reason="left")
    insert(db, "people", "id name", [(3, "Dara")])
    with pytest.raises(AmbiguousKey):
        trash.export("people", 3)
    newcomer, earlier = trash.export("people", 3, pick="current"), trash.export("people", 3, pick=first.id)
    assert (listed(newcomer), newcomer.deletions) == ({"people": [3]}, ())
    assert (listed(earlier), earlier.deletions[0]["reason"]) == ({"people": [-3], "posts": [-3]}, "left")


def test_an_export_has_values_that_only_the_trash_still_has_but_no_secret(db):
    columns = "phone varchar(20)", "api_token varchar(20)", "password varchar(20)", "settings text", "pet varchar(9)"
    db.run(table("people", *columns))
    settings = '{"theme": "dark", "secret": "hunter2", "feed": "https://aiko:hunter2@example.org/"}'
    insert(
        db, "people", "id phone api_token password settings pet", [(1, "555-0100", *["hunter2"] * 2, settings, "Rex")]
    )
    trash = db.trash({"tables": {"people": {"masked": ["pet"]}}})
    trash.delete("people", where="password = 'hunter2'")
    db.run("ALTER TABLE people DROP COLUMN phone", "ALTER TABLE people DROP COLUMN api_token")
    trash.install()
    db.run("ALTER TABLE people DROP COLUMN settings", "ALTER TABLE people ADD COLUMN settings int")
    trash.install()
    export = trash.export("people", 1)
    values = export.rows["people"][0].values
    assert values["phone"] == "555-0100"
    assert json.loads(values.get("settings (former)") or values["settings"])["theme"] == "dark"
    assert "hunter2" not in repr(export) and "Rex" not in repr(export)
    assert sorted(export.masked["people"]) == ["api_token", "password", "pet"]


@contextmanager
def read_only_url(db):
    url, name = sa.make_url(db.url), db.engine.url.database
    if db.kind == "sqlite":
        yield f"sqlite:///file:{name}?mode=ro&uri=true"
        return
    if db.kind == "mysql":
        db.run(f"CREATE USER {name} IDENTIFIED BY 'pw'", f"GRANT SELECT ON {name}.* TO {name}")
    else:
        db.run(
            f"CREATE USER {name} PASSWORD 'pw' ROLE CURRENT_USER",
            f"GRANT USAGE ON SCHEMA reprieve TO {name}",
            f"GRANT SELECT ON ALL TABLES IN SCHEMA public, reprieve TO {name}",
        )
        url = url.update_query_dict({"options": "-c default_transaction_read_only=on"})
    try:
        yield url.set(username=name, password="pw")
    finally:
        db.run(*[f"DROP OWNED BY {name}"] * (db.kind == "postgresql"), f"DROP USER {name}")


@pytest.mark.superuser("it makes a user")
def test_a_user_who_can_only_read_exports_many_parents_from_one_snapshot(db, monkeypatch):
    db.run(
        table("users"),
        table("folders", "user_id>users CASCADE", "parent>folders CASCADE"),
        table("files", "folder>folders CASCADE"),
        table("shares", "file>files CASCADE"),
    )
    insert(db, "users", "id", [(1,), (2,)])
    tree = [(n, 1, None) for n in range(1, 601)] + [(n, None, n - 600) for n in range(601, 1202)]
    insert(db, "folders", "id user_id parent", [*tree, *((n, None, n - 1) for n in range(1202, 1212))])
    insert(db, "files", "id folder", [(n, n) for n in range(1, 1212)])
    insert(db, "shares", "id file", [(n, n) for n in range(1, 1212)])
    trash = db.trash()
    trash.delete("files", list(range(1, 601)))
    if db.kind == "sqlite":
        db.rows("PRAGMA journal_mode = WAL")
    waiting = [lambda: trash.delete("files", 700)]

    def delete_meanwhile(connection, cursor, statement, parameters, context, many):
        if waiting and context.execution_options.get("stream_results"):
            waiting.pop()()

    with read_only_url(db) as url, reprieve.Trash(url) as reader:
        sa.event.listen(reader.backend.engine, "before_cursor_execute", delete_meanwhile)
        export = reader.export("users", 1)
    assert not waiting
    assert export.counts == {"users": 1, "folders": 1211, "files": 1211, "shares": 1211}
    assert export.deleted == {"files": 600, "shares": 600}
    monkeypatch.setattr(type(trash.backend.dialect), "most_listed_keys", 700)  # The cycle then needs a temporary table.
    assert trash.export("users", 1).counts == export.counts


TEXTS = [
    "=cmd|' /C calc'!A0",
    "+81 90 5555 0100",
    " @SUM(A1)",
    "<script>alert(1)</script>",
    'a;=1,"b"\r\nc',
    "007",
    "'quoted",
    "佐藤 健",
]


def test_the_zip_keeps_text_as_text(db, tmp_path):
    odd = "<b>..\\con" if db.kind != "mysql" else "<b>..con"
    db.run(
        table("users", "name text"),
        table(f'"{odd}"', "user_id>users CASCADE", '"=note" text', "big bigint", "sum decimal(30, 2)", "bits {blob}"),
    )
    insert(db, "users", "id", [(1,)])
    for number, text in enumerate(TEXTS):
        db.run(
            f'INSERT INTO "{odd}" VALUES ({number}, 1, :text, {2**62 if number else -5}, -2.5, :bits)',
            text=text,
            bits=b"\0\xff",
        )
    if db.kind == "sqlite":
        db.run(f"""INSERT INTO "{odd}" (id, user_id, "=note") VALUES (9, 1, CAST(x'61ff0062' AS text))""")
    trash = db.trash()
    trash.delete(odd, 7)
    export = trash.export("users", 1, out=tmp_path / "a.zip")
    archive, whole = zipfile.ZipFile(tmp_path / "a.zip"), plain(trash.export("users", 1))
    assert (export.counts, export.rows) == (whole["counts"], {})
    assert archive.namelist() == ["index.html", "data.json", "csv/users.csv", "csv/b_con.csv"]
    assert json.loads(archive.read("data.json")) | {"withheld": {}} == whole
    assert {row["values"]["=note"] for row in whole["rows"][odd]} >= set(TEXTS)
    header, *rows = csv_rows(archive, "csv/b_con.csv")
    rows.sort()
    assert header == ["id", "user_id", "'=note", "big", "sum", "bits", "row_is_deleted"]
    assert [row[2] for row in rows[:8]] == ["'" * (n in (0, 1, 2, 5, 6)) + text for n, text in enumerate(TEXTS)]
    assert (rows[0][3], rows[1][3], float(rows[0][4]), rows[0][5]) == ("-5", f"'{2**62}", -2.5, "0x00ff")
    assert [row[6] for row in rows[6:8]] == ["no", "yes"]
    assert [row[2] for row in rows[8:]] == ["a\\xff\\x00b"] * (db.kind == "sqlite")
    assert archive.read("csv/users.csv") == b'\xef\xbb\xbf"id","name","row_is_deleted"\r\n1,"","no"\r\n'
    page = Page(archive)
    assert "script" not in page.tags and {*TEXTS, "deleted"} <= set(page.texts)
    assert odd in "".join(page.texts)


@pytest.mark.engines("sqlite")
def test_the_file_is_private_and_a_failure_loses_nothing(db, tmp_path, monkeypatch, capsys):
    trash, folder = Shop(db).trash, tmp_path / "out"
    folder.mkdir()
    path = folder / "aiko.zip"
    assert run(["export", "users", "1", "--out", str(path), "--db", db.url]) == 0
    assert "Exported 7 rows in 3 tables" in capsys.readouterr().out
    assert path.stat().st_mode & 0o777 == 0o600
    first = path.read_bytes()
    with pytest.raises(NotFound):
        trash.export("users", 9, out=path)

    def no_room(_):
        raise OSError(28, "No space left on device")

    with monkeypatch.context() as patch, pytest.raises(UsageError, match="No space left"):
        patch.setattr(os, "fsync", no_room)
        trash.export("users", 2, out=path)
    assert (list(folder.iterdir()), path.read_bytes()) == ([path], first)
    for bad, cause in (
        (db.engine.url.database, "is not a zip"),
        (folder, "Is a directory"),
        (folder / "no" / "a.zip", "No such file"),
        (io.StringIO(), "binary mode"),
    ):
        with pytest.raises(UsageError, match=cause):
            trash.export("users", 1, out=bad)
    assert run(["export", "users", "1", "--json", "--db", db.url]) == 0
    printed = json.loads(capsys.readouterr().out)
    assert (printed["counts"], printed["rows"]["users"][0]["values"]["name"]) == (AIKO, "Aiko Tanaka")


def test_an_async_export_is_written_to_a_file_object(db):
    Shop(db)

    async def export():
        async with reprieve.AsyncTrash(db.url) as trash:
            return await trash.export("users", 1, out=file)

    file = io.BytesIO()
    assert asyncio.run(export()).counts == AIKO
    assert len(csv_rows(zipfile.ZipFile(file), "csv/items.csv")) == 5


def test_an_export_has_kept_rows_and_owned_parents_but_no_shared_one(db, monkeypatch):
    db.run(
        table("addresses", "street varchar(20)"),
        table("users", "name varchar(20)", "home>addresses", "office>addresses"),
        table("invoices", "user_id>users", "billed_to varchar(20)"),
    )
    insert(db, "addresses", "id street", [(1, "Maple Row"), (2, "Quay St"), (3, "Hill Rd")])
    insert(db, "users", "id name home office", [(1, "Aiko", 1, 2), (2, "Bruno", 3, 2)])
    insert(db, "invoices", "id user_id billed_to", [(1, 1, "Aiko"), (2, 1, "Aiko"), (3, 2, "Bruno")])
    links = {"invoices.user_id": "keep", "users.home": {"owns": True}, "users.office": {"owns": True}}
    trash = db.trash({"links": links, "tables": {"invoices": {"personal": ["billed_to"]}}}, mark=["users", "addresses"])
    trash.delete("invoices", 2, reason="misspelt")
    assert listed(trash.export("users", 1)) == {"users": [1], "addresses": [1], "invoices": [-2, 1]}
    assert trash.export("users", 1).withheld == {"addresses": 1}
    assert listed(trash.export("users", 1, with_others=True))["addresses"] == [1, 2]
    trash.delete("users", 1)
    monkeypatch.setattr(key_sets, "INLINE_ROWS", 0)
    export = trash.export("users", 1)
    assert listed(export) == {"users": [-1], "addresses": [-1], "invoices": [-2, 1]}
    assert [(entry["table"], entry["reason"]) for entry in export.deletions] == [
        ("invoices", "misspelt"),
        ("users", None),
    ]
