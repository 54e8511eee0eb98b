"""Questions, asked of a real process in a pseudo-terminal."""

import json
from pathlib import Path

import pytest

QUESTION = 'Delete "Aiko Tanaka" and 14 related assignments? [y/N] '
sqlite_only = pytest.mark.engines("sqlite")


def test_install_delete_and_the_printed_undo_command(bare_planner, terminal, monkeypatch):
    monkeypatch.delenv("REPRIEVE_DB")
    Path("my settings.toml").write_text('retention = "7d"')
    monkeypatch.setenv("SHOP", bare_planner.url)
    common = "--db \"$SHOP\" --config 'my settings.toml'"
    before = bare_planner.snapshot()

    installing = terminal(f"reprieve {common} install")
    installing.answer("to the database? [y/N] ", "y")
    assert installing.finish().status == 0

    deleting = terminal(f"reprieve delete resources 1 {common}")
    assert "assignments  14  through assignments.resource_id" in deleting.answer(QUESTION, " Yes ")
    deleted = deleting.finish()
    assert deleted.status == 0
    assert 1 not in bare_planner.live("resources")

    undo = deleted.out.splitlines()[-1].partition(": ")[2]
    assert undo.endswith("--config 'my settings.toml'")
    restoring = terminal(undo)
    restoring.answer('Restore 1 resource and 14 assignments from deletion 1 ("Aiko Tanaka")? [y/N] ', "y")
    assert restoring.finish().status == 0
    assert bare_planner.snapshot() == before


@sqlite_only
@pytest.mark.parametrize(("keys", "status"), [("\n", 1), ("nope\n", 1), ("\x04", 1), ("\x03", 130)])
def test_anything_but_yes_changes_nothing(planner, terminal, keys, status):
    deleting = terminal("reprieve delete resources 1")
    deleting.expect_exact(QUESTION)
    deleting.send(keys)
    ended = deleting.finish()
    assert ended.status == status
    assert "Traceback" not in ended.out
    assert 1 in planner.live("resources")


@pytest.mark.parametrize("verb", ["delete", "erase"])
def test_rows_added_while_the_question_is_open_stop_it(planner, terminal, verb):
    asking = terminal(f"reprieve {verb} resources 1")
    asking.expect_exact("[y/N] ")
    planner.run("INSERT INTO assignments VALUES (900, 1, 2, 'Late', '2027-01-04', 8)")
    asking.sendline("y")
    ended = asking.finish()
    assert ended.status == 1
    assert "changed since" in ended.out
    assert 1 in planner.live("resources")


@sqlite_only
def test_json_stays_alone_on_standard_output_while_it_asks(planner, terminal):
    deleting = terminal("reprieve delete resources 9 --json > result.json")
    deleting.answer('Delete "Emi Nakamura"? [y/N] ', "y")
    assert deleting.finish().status == 0
    assert json.loads(Path("result.json").read_text())["counts"] == {"resources": 1}


@sqlite_only
@pytest.mark.parametrize(
    ("command", "question", "outcome"),
    [
        ("erase resources 1", '"Aiko Tanaka" and 14 related assignments? This cannot be undone.', "Erased"),
        ("purge 1", "Destroy 14 assignments and 1 resource? This cannot be undone.", "Purged"),
        ("hold 1", 'Put deletion 1 ("Aiko Tanaka") on legal hold?', "is on hold"),
    ],
)
def test_the_question_says_what_is_at_stake(planner, cli, terminal, command, question, outcome):
    cli("delete resources 1 --yes")
    asking = terminal(f"reprieve {command}")
    asking.answer(f"{question} [y/N] ", "y")
    ended = asking.finish()
    assert ended.status == 0
    assert outcome in ended.out


@sqlite_only
@pytest.mark.parametrize(
    "command",
    [
        "install --mark assignments",
        "delete resources 2",
        "restore 1",
        "restore resources 1",
        "hold 1",
        "release 1",
        "purge",
        "purge 1",
        "purge --every 1h",
        "erase resources 2",
        "doctor --fix",
        "suspend",
    ],
)
def test_with_no_terminal_and_no_yes_a_command_that_writes_refuses(planner, cli, command):
    cli("delete resources 1 --yes")
    before = planner.snapshot(), cli("list --json").json
    refused = cli(command)
    assert (refused.status, refused.out) == (1, "")
    assert "--yes" in refused.err
    assert cli(f"{command} --json").json["error"]["type"] == "NotConfirmed"
    assert (planner.snapshot(), cli("list --json").json) == before


@sqlite_only
def test_a_piped_yes_is_not_a_terminal(planner, shell):
    assert shell("echo y | reprieve delete resources 1").status == 1
    assert 1 in planner.live("resources")
