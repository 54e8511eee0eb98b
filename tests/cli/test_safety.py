"""Data stays text, and passwords stay off the screen."""

import json
import uuid

import pytest
import sqlalchemy as sa

from reprieve.cli.passwords import quote_database
from tests.support.servers import free_port

HOSTILE = "[/bold][link=x]:smile: \x1b]0;title\x07\r\n\x9b2J\u202e"
ESCAPED = r"[/bold][link=x]:smile: \x1b]0;title\x07\r\n\x9b2J\u202e"


@pytest.mark.engines("sqlite")
def test_markup_and_control_characters_are_shown_not_obeyed(db, cli, monkeypatch):
    monkeypatch.setenv("REPRIEVE_DB", db.url)
    db.run('CREATE TABLE "[red]t" (id int PRIMARY KEY, name text)')
    db.run('INSERT INTO "[red]t" VALUES (1, :name)', name=HOSTILE)
    assert "[red]t" in cli("install --yes").out
    for ran in (
        cli("browse [red]t"),
        cli("preview [red]t 1"),
        cli("delete [red]t 1"),
        cli("delete [red]t 1 --yes --by", HOSTILE, "--reason", HOSTILE),
        cli("list"),
        cli("show 1"),
        cli("show 1 [red]t"),
        cli("hold 1 --yes --reason", HOSTILE),
        cli("preview", HOSTILE, "1"),
    ):
        shown = ran.out + ran.err
        assert shown.replace("\n", "").isprintable()
        assert ESCAPED in shown or "no terminal" in shown
    listed = cli("list --json")
    assert listed.out.isascii()
    assert listed.json["deletions"][0]["reason"] == HOSTILE


@pytest.mark.engines("sqlite")
def test_a_locale_without_japanese_still_gets_the_undo_command(planner, shell):
    deleted = shell("reprieve delete resources 2 --yes", PYTHONIOENCODING="ascii")
    assert (deleted.status, deleted.err) == (0, "")
    assert "reprieve restore 1" in deleted.out


@pytest.mark.parametrize(
    "template",
    [
        "list --db postgresql://app:s3cret@127.0.0.1:{port}/shop",
        "list --db mysql://app:s3cret@127.0.0.1:{port}/shop",
        "list --db postgresql://127.0.0.1:{port}/shop?password=s3cret",
        "list --db nosuch://app:s3cret@127.0.0.1:{port}/shop",
        "list postgresql://app:s3cret@127.0.0.1:{port}/shop",
        "postgresql://app:s3cret@127.0.0.1:{port}/shop list",
    ],
)
def test_an_error_never_shows_the_password(cli, template):
    for form in ("", "--json"):
        ran = cli(f"{template.format(port=free_port())} {form}")
        assert ran.status in (1, 2)
        assert "s3cret" not in ran.out + ran.err


@pytest.mark.parametrize(
    ("database", "quoted"),
    [
        ("my app.db", "'my app.db'"),
        ("postgresql://app@db:5432/shop", "postgresql://app@db:5432/shop"),
        ("postgresql://app:p@ss w/rd@db:5432/shop", "'postgresql://app:***@db:5432/shop'"),
        ("postgresql://db/shop?password=a@b&sslmode=require", "'postgresql://db/shop?password=***&sslmode=require'"),
    ],
)
def test_only_the_password_is_hidden(database, quoted):
    assert quote_database(database) == quoted


@pytest.fixture
def url_with_password(planner):
    user = f"test_{uuid.uuid4().hex[:12]}"
    url = sa.make_url(planner.url).set(username=user, password="s3/cr@t")
    accounts = [f"'{user}'@'{host}'" for host in ("%", "localhost")]
    for account in accounts:
        planner.run(f"CREATE USER {account} IDENTIFIED BY 's3/cr@t'", f"GRANT ALL ON {url.database}.* TO {account}")
    yield url.render_as_string(hide_password=False)
    planner.run(f"DROP USER {', '.join(accounts)}")


@pytest.mark.engines("mysql")
def test_the_undo_command_works_without_showing_the_password(planner, url_with_password, cli, shell, terminal):
    deleted = cli("delete resources 1 --yes --json --db", url_with_password)
    assert "s3" not in deleted.json["undo"]
    assert "in place of ***" in shell(f"{deleted.json['undo']} --yes").err
    restoring = terminal(f"{deleted.json['undo']} --yes")
    restoring.answer("Database password: ", "s3/cr@t")
    assert restoring.finish().status == 0

    deleted = shell('reprieve delete resources 1 --yes --json --db "$SHOP"', SHOP=url_with_password)
    undo = json.loads(deleted.out)["undo"]
    assert undo == 'reprieve restore 2 --db "$SHOP"'
    assert shell(f"{undo} --yes", SHOP=url_with_password).status == 0
    assert 1 in planner.live("resources")
