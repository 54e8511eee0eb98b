import pytest

from reprieve import Trash

AIKO = {"resources": 1, "assignments": 14}
sqlite_only = pytest.mark.engines("sqlite")


def test_preview_delete_list_and_restore_in_json(planner, cli):
    before = planner.snapshot()
    assert cli("preview resources 1 --json").json["counts"] == AIKO
    assert planner.snapshot() == before

    deleted = cli("delete resources 1 --by marta --reason 'ticket 7' --scope team-1 --yes --json")
    assert (deleted.status, deleted.err) == (0, "")
    assert deleted.json.items() >= {"id": 1, "counts": AIKO, "by": "marta", "undo": "reprieve restore 1"}.items()
    assert 1 not in planner.live("resources")

    (listed,) = cli("list --json").json["deletions"]
    assert listed.items() >= {"id": 1, "counts": AIKO, "reason": "ticket 7", "scope": "team-1"}.items()

    assert cli("restore 1 --dry-run --json").json.items() >= {"counts": AIKO, "dry_run": True}.items()
    assert 1 not in planner.live("resources")
    assert cli("restore 1 --yes --json").json["counts"] == AIKO
    assert planner.snapshot() == before


def test_several_keys_and_a_condition_choose_rows(planner, cli):
    assert "Deleted 2 resources and 25 related assignments." in cli("delete resources 1 2 --yes").out
    assert cli("delete projects --where 'id > 3' --yes --json").json["counts"]["projects"] == 2
    assert planner.live("projects") == [1, 2, 3]


def test_a_composite_key_is_typed_with_its_columns(db, cli):
    db.run("CREATE TABLE seats (a int, b int, PRIMARY KEY (a, b))", "INSERT INTO seats VALUES (1, 2), (2, 1)")
    db.trash()
    assert "Deleted seats a=1,b=2." in cli("delete seats b=2,a=1 --yes --db", db.url).out
    assert db.rows("SELECT a, b FROM seats") == [(2, 1)]
    assert cli("restore seats a=1,b=2 --yes --json --db", db.url).json["counts"] == {"seats": 1}


@sqlite_only
@pytest.mark.parametrize(
    "command", ["delete resources --yes", "delete resources --where ' ' --yes", "preview resources"]
)
def test_no_key_never_means_every_row(planner, cli, command):
    ran = cli(command)
    assert (ran.status, ran.out) == (2, "")
    assert "Say which rows" in ran.err
    assert len(planner.live("resources")) == 9


@sqlite_only
def test_deleting_again_changes_nothing_and_says_so(planner, cli):
    cli("delete resources 1 --yes")
    again = cli("delete resources 1 --yes")
    assert (again.status, again.out) == (0, "Nothing to delete: 1 resource was already deleted.\n")
    assert cli("delete resources 1 --yes --json").json.items() >= {"id": None, "counts": {}, "undo": None}.items()
    assert "no live row of resources matches" in cli("delete resources --where 'id > 99' --yes").out


def test_a_blocked_delete_shows_counts_samples_and_the_way_out(strict_planner, cli):
    before = strict_planner.snapshot()
    refused = cli("delete projects 1 --yes")
    assert (refused.status, refused.out) == (1, "")
    for expected in ("4 invoices refer to projects through invoices.project_id", "invoices 1", "--cascade"):
        assert expected in refused.err
        assert expected in cli("preview projects 1").out
    error = cli("delete projects 1 --yes --json").json["error"]
    assert (error["type"], error["blockers"][0]["count"]) == ("Blocked", 4)
    assert strict_planner.snapshot() == before
    assert cli("delete projects 1 --cascade --yes --json").json["counts"]["invoices"] == 4


@sqlite_only
def test_unlinked_rows_are_shown_going_and_coming_back(strict_planner, cli):
    assert "reviews       1  kept, but unlinked" in cli("delete resources 1 --yes").out
    assert "reviews       1  linked again" in cli("restore 1 --yes").out


@sqlite_only
def test_restore_says_which_rows_wait_and_for_what(planner, cli):
    cli("delete resources 1 --yes")
    cli("delete projects 1 --yes")
    assert "4 assignments will return with deletion 2." in cli("restore 1 --yes").out


def test_a_row_under_a_deleted_parent_needs_with_parents(planner, cli):
    before = planner.snapshot()
    cli("delete assignments 1 --yes")
    cli("delete resources 1 --yes")
    refused = cli("restore assignments 1 --yes --json")
    assert (refused.status, refused.json["error"]["deletions"]) == (1, [2])
    assert cli("restore assignments 1 --with-parents --yes --json").json["counts"] == AIKO
    assert planner.snapshot() == before


@sqlite_only
def test_yes_computes_no_plan(planner, cli, monkeypatch):
    monkeypatch.delattr(Trash, "preview")
    assert cli("delete resources 1 --yes --json").json["counts"] == AIKO


@sqlite_only
@pytest.mark.parametrize(
    ("command", "status", "kind", "words"),
    [
        ("delete resorces 1 --yes", 2, "UnknownTable", "Did you mean 'resources'?"),
        ("delete resources abc --yes", 2, "InvalidKey", "abc"),
        ("delete resources 99 --yes", 1, "NotFound", "99"),
        ("restore 7 --yes", 1, "NotFound", "no deletion 7"),
        ("restore resources --yes", 2, "UsageError", "a table and a key"),
        ("show 99999999999999999999", 1, "NotFound", "no deletion"),
        ("list --limit 0", 2, "UsageError", "1,000"),
        ("list --state gone", 2, "UsageError", "restorable"),
        ("list --config absent.toml", 2, "ConfigError", "absent.toml"),
        ("list --db ''", 2, "ConfigError", "--db is empty"),
        ("list --colour", 2, "UsageError", "No such option"),
        ("show", 2, "UsageError", "Missing argument"),
        ("remove", 2, "UsageError", "No such command"),
    ],
)
def test_a_mistake_gets_a_status_and_a_message_in_both_forms(planner, cli, command, status, kind, words):
    plain = cli(command)
    assert (plain.status, plain.out) == (status, "")
    assert words in plain.err
    for as_json in (cli(f"--json {command}"), cli(f"{command} --json")):
        assert (as_json.status, as_json.json["error"]["type"]) == (status, kind)
        assert words in as_json.json["error"]["message"]
