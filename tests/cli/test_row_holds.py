"""hold and release on rows, owned parents, and the advice on personal data."""

import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

SHOP = """
CREATE TABLE addresses (id integer PRIMARY KEY, street text);
CREATE TABLE users (id integer PRIMARY KEY, name text, address_id integer REFERENCES addresses);
INSERT INTO addresses VALUES (1, '1 High St');
INSERT INTO users VALUES (1, 'Aiko', 1), (2, 'Bruno', 1);
"""


@pytest.fixture(autouse=True)
def shop(cli):
    with closing(sqlite3.connect("shop.db")) as connection:
        connection.executescript(SHOP)
    Path("reprieve.toml").write_text('db = "shop.db"\n')
    assert cli("install --yes").status == 0


def test_a_row_is_held_listed_and_released(cli):
    assert cli("hold").out.startswith("No row has had a legal hold")
    assert [cli(typed).status for typed in ("hold users 1", "hold users --yes", "release users --yes")] == [1, 2, 2]
    held = cli("hold users 1 --reason 'case 114' --by kim --yes").out
    assert held == 'users 1 ("Aiko") is on hold: case 114\nTo release it: reprieve release users 1\n'
    assert cli("erase users 1 --dry-run --json").json["held_rows"] == [
        {"table": "users", "key": {"id": 1}, "label": "Aiko"}
    ]
    shown = cli("erase users 1 --dry-run").out
    assert 'a legal hold on users 1 ("Aiko")' in shown and "would erase" not in shown
    refused = cli("erase users 1 --yes")
    assert refused.status == 1 and "reprieve release users 1" in refused.err
    cli("delete users 1 --yes")
    assert 'Kept on legal hold: 1 deletion. See users 1 ("Aiko").' in cli("purge --older-than 0s --yes").out
    assert cli("release users 1 --by lee --yes").out == 'Lifted hold 1 on users 1 ("Aiko").\n'
    (hold,) = cli("hold --json").json["holds"]
    assert (hold["row"]["key"], hold["placed_by"], hold["released_by"]) == ({"id": 1}, "kim", "lee")
    assert "by kim" in cli("hold users").out


def test_the_printed_advice_can_be_pasted_and_the_plan_then_says_why_a_parent_stays(cli):
    toml = '    [links."users.address_id"]\n    owns = true\n'
    doctor = cli("doctor")
    assert (doctor.status, toml in doctor.out, toml in cli("erase users 1 --dry-run").out) == (0, True, True)
    assert cli("erase users 1 --dry-run --json").json["uncovered"][0]["columns"] == ["street"]
    with Path("reprieve.toml").open("a") as file:
        file.write(toml)
    for command in ("preview users 1", "erase users 1 --dry-run"):
        assert "rows of users still own it, through users.address_id" in cli(command).out
    assert "through users.address_id (owned)" in cli("preview users 1 2").out
    assert cli("erase users 1 2 --yes --json").json["counts"] == {"users": 2, "addresses": 1}
