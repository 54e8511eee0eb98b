"""The `keep` rule, and the blanking of `personal` columns."""

import json

import pytest
import sqlalchemy as sa

import reprieve
from reprieve.cli import run
from tests.retention.support import everything, ids, insert, table

SECRETS = ("Tanaka", "aiko@", "Maple")
CONFIG = {
    "links": {"invoices.user_id": "keep", "reviews.user_id": "keep"},
    "tables": {
        "users": {"personal": {"name": "nobody", "email": "{random}@erased.invalid"}},
        "invoices": {"personal": ["billed_to", "token"], "label": "billed_to"},
        "reviews": {"personal": ["signed"]},
        "tickets": {"personal": ["sender"]},
    },
}


def shop(db, mark=("orgs", "users"), adopted=False, config=CONFIG):
    """Aiko (1) has invoices 1 and 2, a review, a ticket and a note. Bruno (2), whom she invited, has one of each."""
    db.run(
        table("orgs", "name varchar(20)", marks=adopted),
        table(
            "users",
            "org_id int NOT NULL",
            "invited_by>users SET NULL",
            "name varchar(20) NOT NULL",
            "email varchar(40) NOT NULL UNIQUE CHECK (email LIKE '%@%')",
            marks=adopted,
        )[:-1]
        + ", FOREIGN KEY (org_id) REFERENCES orgs (id) ON DELETE CASCADE)",
        table(
            "invoices",
            "user_id int NOT NULL",
            "total int",
            "billed_to varchar(50) NOT NULL",
            "token varchar(20) NOT NULL UNIQUE",
            "shouted varchar(50) GENERATED ALWAYS AS (upper(billed_to)) STORED",
        )[:-1]
        + ", FOREIGN KEY (user_id) REFERENCES users (id) ON DELETE CASCADE)",
        table("reviews", "user_id>users", "signed varchar(50)"),
        table("tickets", "user_id>users SET NULL", "sender varchar(50)"),
        table("notes", "user_id>users CASCADE"),
    )
    insert(db, "orgs", "id name", [(1, "one"), (2, "two")])
    users = [(1, 1, None, "Aiko Tanaka", "aiko@example.org"), (2, 2, 1, "Bruno", "bruno@example.org")]
    insert(db, "users", "id org_id invited_by name email", users)
    invoices = [(1, 1, 10, "A. Tanaka", "Maple-1"), (2, 1, 20, "Ms Tanaka", "Maple-2"), (3, 2, 30, "Bruno", "Hill")]
    insert(db, "invoices", "id user_id total billed_to token", invoices)
    insert(db, "reviews", "id user_id signed", [(1, 1, "Tanaka"), (2, 2, "Bruno")])
    insert(db, "tickets", "id user_id sender", [(1, 1, "aiko@example.org"), (2, 2, "bruno@example.org")])
    insert(db, "notes", "id user_id", [(1, 1), (2, 2)])
    return db.trash(config, mark=() if adopted else mark)


def traces(db):
    stored = repr(everything(db)).lower()
    return [secret for secret in SECRETS if secret.lower() in stored]


def assert_healthy(trash):
    assert [finding for finding in trash.doctor() if finding.fault] == []


@pytest.mark.parametrize("adopted", [False, True])
def test_a_users_invoices_outlive_her_deletion_and_her_erasure(db, adopted):
    trash = shop(db, adopted=adopted)
    plan = trash.preview("users", 1)
    assert (plan.counts, plan.kept) == ({"users": 1, "notes": 1}, {"invoices": 2, "reviews": 1})
    assert reprieve.Branch("users", "invoices", "invoices.user_id", reprieve.Rule.KEEP, 2) in plan.branches
    invoice = trash.delete("invoices", 2)
    deletion = trash.delete("users", 1, cascade=True)
    assert deletion.kept == {"invoices": 1, "reviews": 1}
    db.run("UPDATE invoices SET total = 11 WHERE id = 1")
    new_invoice = "INSERT INTO invoices (id, user_id, billed_to, token) VALUES (9, 1, 'x', 'x')"
    with pytest.raises(sa.exc.IntegrityError):
        db.run(new_invoice)
    assert trash.restore(invoice.id).counts == {"invoices": 1}
    invoice = trash.delete("invoices", 2)
    assert_healthy(trash)

    plan = trash.preview_erase("users", 1)
    assert (plan.counts, plan.kept) == ({"notes": 1}, {"invoices": 2, "reviews": 1})
    assert plan.blanked == {"users": 1, "invoices": 2, "reviews": 1, "tickets": 1}
    assert {(each.table, each.link, each.blanked, each.parent) for each in plan.staying} == {
        ("users", "invoices.user_id", ("name", "email"), True),
        ("invoices", "invoices.user_id", ("billed_to", "token"), False),
        ("reviews", "reviews.user_id", ("signed",), False),
        ("tickets", "tickets.user_id", ("sender",), False),
    }
    assert trash.erase("users", 1, expect=plan).staying == plan.staying
    assert traces(db) == []
    assert db.rows("SELECT id, user_id, signed FROM reviews ORDER BY id") == [(1, None, None), (2, 2, "Bruno")]
    assert db.column("SELECT name FROM users ORDER BY id") == ["nobody", "Bruno"]
    assert db.live("users") == [2]
    assert trash.deletion(deletion.id).state == "purged"
    assert [each.id for each in trash.deletions()] == [invoice.id]
    assert not trash.find("nobody") and not trash.find("1", table="users")
    with pytest.raises(reprieve.NotRestorable, match="kept rows"):
        trash.restore_row("users", 1)
    with pytest.raises(sa.exc.IntegrityError):
        db.run(new_invoice)
    assert_healthy(trash)

    trash.restore(invoice.id)
    assert db.rows("SELECT total, billed_to FROM invoices ORDER BY id") == [(11, ""), (20, ""), (30, "Bruno")]
    assert trash.purge(older_than="0") == reprieve.Purge({})
    assert trash.erase("orgs", 1).counts == {}
    assert trash.erase("invoices", 1).counts == {"invoices": 1}
    assert trash.erase("invoices", 2).counts == {"invoices": 1, "users": 1, "orgs": 1}
    assert (ids(db, "users"), ids(db, "orgs")) == ([2], [2])


def test_purge_leaves_a_blanked_parent_until_other_code_removes_its_last_child(db, any_size):
    trash = shop(db)
    deletion = trash.delete("orgs", 1)
    expected = {"notes": 1}, {"users": 1, "orgs": 1}, 1, (), {}
    for dry_run in (True, False):
        result = trash.purge(older_than="0", dry_run=dry_run, batch_size=1)
        assert (result.counts, result.blanked, result.deletions, result.blockers, result.backlog) == expected
    assert trash.deletion(deletion.id).state == "purged"
    assert db.rows("SELECT name FROM users WHERE id = 1") == [("nobody",)]
    assert db.rows("SELECT user_id, signed FROM reviews WHERE id = 1") == [(None, "Tanaka")]
    assert trash.erase("users", 1).blanked == {"users": 1, "invoices": 2}
    db.run("DELETE FROM invoices WHERE user_id = 1")
    trash = db.trash({"links": {}})
    assert trash.purge(dry_run=True).counts == trash.purge().counts == {"users": 1, "orgs": 1}


def test_no_foreign_key_is_broken_for_a_kept_row(db):
    with pytest.raises(reprieve.ConfigError, match="install --mark users"):
        shop(db, mark=())
    db.trash()
    for verb in ("preview", "delete", "erase"):
        with pytest.raises(reprieve.ConfigError, match="install --mark users"):
            getattr(reprieve.Trash(db.engine, config=CONFIG), verb)("users", 1)
    trash = db.trash(CONFIG, mark=["users"])
    with pytest.raises(reprieve.ConfigError, match="install --mark users"):
        trash.install(move=["users"])
    before = db.snapshot()
    for verb in (trash.delete, trash.erase):
        with pytest.raises(reprieve.Blocked) as blocked:
            verb("orgs", 1, cascade=True)
        assert all("install --mark orgs" in each.remedy for each in blocked.value.plan.blockers)
    assert db.snapshot() == before
    invoices, review = trash.delete("invoices", [1, 2]), trash.delete("reviews", 1)
    org = trash.delete("orgs", 1)
    with pytest.raises(reprieve.ParentDeleted) as refused:
        trash.restore(invoices.id)
    assert refused.value.deletions == (org.id,)
    assert trash.restore(invoices.id, with_parents=True).counts["users"] == 1
    trash.restore(review.id)
    assert db.snapshot() == before


def test_without_a_foreign_key_a_reused_key_is_never_guessed_at(db):
    db.run(table("users", "name varchar(20)"), table("posts", "user_id int", "signed varchar(20)"))
    insert(db, "users", "id name", [(1, "Aiko"), (2, "Bruno")])
    insert(db, "posts", "id user_id signed", [(1, 1, "Aiko"), (2, 1, "Aiko"), (3, 2, "Bruno")])
    links = {"posts.user_id": {"parent": "users", "rule": "keep"}}
    trash = db.trash({"links": links, "tables": {"posts": {"personal": ["signed"]}}})
    aiko, _ = trash.delete("users", 1), trash.delete("users", 2)
    assert trash.restore(trash.delete("posts", 2).id).counts == {"posts": 1}
    post = trash.delete("posts", 2)
    db.run("INSERT INTO users (id, name) VALUES (1, 'Chidi')")
    with pytest.raises(reprieve.ParentDeleted):
        trash.restore(post.id)
    for pick in ("current", aiko.id):
        with pytest.raises(reprieve.Refused, match="Two rows have had the key"):
            trash.erase("users", 1, pick=pick)
    assert trash.erase("users", 2).blanked == {"posts": 1}
    trash.purge(deletion=aiko.id)
    trash.restore(post.id)
    assert db.rows("SELECT * FROM posts ORDER BY id") == [(1, 1, "Aiko"), (2, None, "Aiko"), (3, None, None)]


def test_an_erase_respects_holds_confirmations_scopes_and_triggers(db):
    trash = shop(
        db, config=CONFIG | {"tables": CONFIG["tables"] | {"tickets": {"personal": ["sender"], "scope": "id"}}}
    )
    invoice = trash.delete("invoices", 1)
    trash.hold(invoice.id)
    assert trash.preview_erase("users", 1).holds == (invoice.id,)
    with pytest.raises(reprieve.OnHold):
        trash.erase("users", 1)
    trash.release(invoice.id)
    plan = trash.preview_erase("users", 1)
    db.run("INSERT INTO reviews (id, user_id) VALUES (3, 1)")
    with pytest.raises(reprieve.PlanChanged):
        trash.erase("users", 1, expect=plan)
    trash.delete("users", 1)
    assert [trash.stays_within(scope, "users", 1, erase=True) for scope in ("1", "2")] == [True, False]
    db.run("CREATE TABLE history (name varchar(50))")
    copy = "INSERT INTO history VALUES (OLD.billed_to);"
    if db.kind == "postgresql":
        db.run(f"CREATE FUNCTION log() RETURNS trigger AS $$ BEGIN {copy} RETURN NEW; END $$ LANGUAGE plpgsql")
    body = "EXECUTE FUNCTION log()" if db.kind == "postgresql" else f"BEGIN {copy} END"
    db.run(f"CREATE TRIGGER logged AFTER UPDATE ON invoices FOR EACH ROW {body}")
    before = db.snapshot()
    with pytest.raises(reprieve.Refused, match="logged on invoices"):
        trash.erase("users", 1)
    assert db.snapshot() == before


def test_values_from_before_a_migration_are_blanked_too(db):
    trash = shop(db)
    db.run("ALTER TABLE reviews ADD COLUMN street varchar(20)", "UPDATE reviews SET street = 'Maple Row' WHERE id = 1")
    trash.install()
    review = trash.delete("reviews", 1)
    trash.suspend()
    db.run("ALTER TABLE reviews DROP COLUMN street")
    if db.kind != "sqlite":
        db.run("UPDATE reviews SET signed = '7'")
        retype = "ALTER signed TYPE int USING signed::int" if db.kind == "postgresql" else "MODIFY signed int"
        db.run(f"ALTER TABLE reviews {retype}")
    trash.install()
    trash.erase("users", 1)
    assert traces(db) == []
    assert trash.deletion(review.id).state == "restorable"


def test_what_cannot_be_blanked_is_refused_at_install(db):
    kinds = {"postgresql": "mood", "mysql": "enum('sad', 'calm')", "sqlite": "text CHECK (mood IN ('sad', 'calm'))"}
    if db.kind == "postgresql":
        db.run("CREATE TYPE mood AS ENUM ('sad', 'calm')", "CREATE DOMAIN zip AS text CHECK (VALUE <> '')")
    columns = {
        "mood": kinds[db.kind].replace(" CHECK", " NOT NULL CHECK")
        if db.kind == "sqlite"
        else f"{kinds[db.kind]} NOT NULL",
        "zip": "zip NOT NULL" if db.kind == "postgresql" else "varchar(9) NOT NULL CHECK (zip != '')",
        "pin": "varchar(4) NOT NULL UNIQUE",
        "number": "int NOT NULL UNIQUE",
        "login": "varchar(40) NOT NULL UNIQUE",
        "born": "date NOT NULL",
        "age": "smallint NOT NULL",
        "vip": "boolean NOT NULL",
        "extra": "json NOT NULL",
        "badge": ("char(36)" if db.is_oracle_mysql else "uuid") + " NOT NULL UNIQUE",
        "mail": "varchar(9)",
        "phone": "varchar(9)",
        "twice": "int GENERATED ALWAYS AS (age * 2) STORED",
    }
    definitions = [f"{name} {kind}" for name, kind in columns.items()]
    either = "CHECK (mail IS NOT NULL OR phone IS NOT NULL)"
    db.run(table("users"), table("cards", "user_id>users SET NULL", *definitions, either))
    db.run("INSERT INTO users VALUES (1)")
    for n in (1, 2):
        badge = f"{str(n) * 8}-1111-4111-8111-{'1' * 12}"
        values = f"{n}, 1, 'sad', 'N1', 'p{n}', {n}, 'l{n}', '1990-01-01', 30, true, '[1]', '{badge}'"
        db.run(f"INSERT INTO cards (id, user_id, {', '.join(list(columns)[:11])}) VALUES ({values}, 'm')")

    def install(personal):
        return db.trash({"tables": {"cards": {"personal": personal}, "users": {"personal": ["id"]}}})

    refused = [["id"], ["mood"], ["zip"], ["pin"], ["number"], ["twice"], ["mail"], {"mood": "glad"}, {"age": "old"}]
    for personal in [*refused, {"login": "same"}, {"phone": "much too long"}, {"user_id": 1}]:
        with pytest.raises(reprieve.ConfigError, match=rf"{next(iter(personal))} cannot be blanked"):
            install(personal)
    trash = install(["login", "born", "age", "vip", "badge", "user_id"])
    assert trash.erase("users", 1).blanked == {"cards": 2}
    found = db.rows("SELECT born, age, vip, twice FROM cards")
    assert [(str(born), *rest) for born, *rest in found] == [("1970-01-02", 0, 0, 0)] * 2
    assert all(len(login) == 32 for login in db.column("SELECT login FROM cards"))
    db.run("INSERT INTO users VALUES (2)", "UPDATE cards SET user_id = 2")
    install({"mood": "calm", "zip": "none", "extra": "{}", "mail": "-", "vip": True}).erase("users", 2)
    assert db.rows("SELECT mood, zip, mail, vip FROM cards") == [("calm", "none", "-", 1)] * 2


@pytest.mark.engines("sqlite")
def test_the_command_line_says_what_stays_and_why(db, capsys):
    shop(db)

    def output(*words):
        capsys.readouterr()
        assert run([*words, "--db", db.url]) == 0
        return " ".join(capsys.readouterr().out.split())

    assert "1 user, with nothing blanked" in output("erase", "users", "1", "--dry-run")
    assert "invoices 2 kept" in output("preview", "users", "1")
    assert "invoices 1 kept" in output("delete", "users", "2", "--yes")
    assert "Blanked, since kept rows refer to them: 1 user." in output("purge", "--older-than", "0", "--yes")
    plan = output("erase", "users", "1", "--dry-run")
    assert "2 invoices, with billed_to and token blanked. The link invoices.user_id has the rule keep." in plan
    assert 'This would erase "Aiko Tanaka" and 1 related note for good.' in plan
    assert json.loads(output("erase", "users", "1", "--dry-run", "--json"))["staying"][0]["parent"] is True
    assert "Erased 1 note for good, and blanked 5 rows in 4 tables." in output("erase", "users", "1", "--yes")


def test_an_owned_parent_stays_with_its_owner_and_blanked_values_are_reported(db):
    required = "FOREIGN KEY ({0}_id) REFERENCES {1} (id))"
    db.run(
        table("addresses", "street varchar(20) NOT NULL"),
        table("users", "address_id int NOT NULL")[:-1] + ", " + required.format("address", "addresses"),
        table("invoices", "user_id int NOT NULL", "pdf varchar(20)")[:-1] + ", " + required.format("user", "users"),
        "INSERT INTO addresses VALUES (1, 'Maple Row')",
        "INSERT INTO users VALUES (1, 1)",
        "INSERT INTO invoices VALUES (1, 1, 'Tanaka.pdf')",
    )
    tables = {"addresses": {"personal": ["street"]}, "invoices": {"personal": ["pdf"], "events": ["pdf"]}}
    config = {"links": {"invoices.user_id": "keep", "users.address_id": {"owns": True}}, "tables": tables}
    trash = db.trash(config, mark=["users"])
    with pytest.raises(reprieve.Blocked, match="install --mark addresses"):
        trash.erase("users", 1)
    trash.install(mark=["addresses"])
    trash.hold_row("invoices", 1)
    with pytest.raises(reprieve.OnHold):
        trash.erase("users", 1)
    trash.release_row("invoices", 1)
    assert trash.export("users", 1).counts == {"users": 1, "addresses": 1, "invoices": 1}
    for _ in range(2):
        assert trash.erase("users", 1).blanked == {"addresses": 1, "invoices": 1}
    events = trash.events()
    assert [event.values for event in events] == [{"pdf": "Tanaka.pdf"}]
    trash.acknowledge(events)
    assert traces(db) == []
    assert trash.erase("invoices", 1).counts == {"invoices": 1, "users": 1, "addresses": 1}


@pytest.mark.engines("sqlite")
def test_an_erase_asks_whom_personal_columns_describe_before_it_blanks_them(db):
    customers = table("customers", "agent_id>agents SET NULL", "name varchar(20)", "phone varchar(20)", "fax int")
    invoices = table("invoices", "buyer_id>customers", "seller_id>agents SET NULL", "billed_to varchar(20)")
    invoices = invoices.replace("buyer_id int", "buyer_id int NOT NULL")
    db.run(table("agents"), customers, invoices, "INSERT INTO agents VALUES (1), (2)")
    db.run("INSERT INTO customers VALUES (1, 1, 'Aiko', '555', NULL), (2, NULL, 'Bo', NULL, NULL)")
    db.run(
        "INSERT INTO invoices VALUES (1, 1, 2, 'Aiko'), (2, 2, 2, 'Bo')", "UPDATE customers SET fax = 1 WHERE id = 2"
    )
    tables = {"customers": {"personal": ["name"]}, "invoices": {"personal": ["billed_to"]}}
    config = {"links": {"invoices.buyer_id": "keep"}, "tables": tables}
    trash = db.trash(config, mark=["customers"])
    before = db.snapshot()
    for background in (False, True):
        with pytest.raises(reprieve.ConfigError, match=r"customers\.agent_id refers to, or people of their own"):
            trash.erase("agents", 1, background=background)
        with pytest.raises(reprieve.ConfigError, match=r"or whoever invoices\.buyer_id refers to"):
            trash.erase("agents", 2, background=background)
    assert (db.snapshot(), len(trash.deletions(state=None))) == (before, 0)
    parent, _ = trash.erase("customers", 1).staying  # The one keep link leaves no doubt.
    assert (parent.blanked, parent.unblanked) == (("name",), ("phone",))

    tables["invoices"]["about"] = ["billed_to"]
    with pytest.raises(reprieve.ConfigError, match="billed_to refers to no other row"):
        db.trash(config)
    tables["customers"]["about"], tables["invoices"]["about"] = [], ["buyer_id"]
    db.trash(config)
    trash = reprieve.Trash(db.engine)
    staying = trash.erase("agents", [1, 2]).staying
    assert [(each.blanked, "describe someone else" in each.why) for each in staying] == [((), True)] * 2
    assert (db.live("customers", "name"), db.column("SELECT billed_to FROM invoices")) == (["Bo"], [None, "Bo"])
    assert trash.erase("customers", 2).blanked == {"customers": 1, "invoices": 1}


def test_a_caught_delete_does_what_the_foreign_keys_say(db):
    db.run(table("users"), table("invoices", "user_id>users CASCADE"), table("posts", "user_id int"))
    db.run("INSERT INTO users VALUES (1)", "INSERT INTO invoices VALUES (1, 1)", "INSERT INTO posts VALUES (1, 1)")
    links = {"invoices.user_id": "keep", "posts.user_id": {"parent": "users", "rule": "keep"}}
    trash = db.trash({"links": links}, mark=["users"], catch_deletes=True)
    before = db.snapshot()
    db.run("DELETE FROM users")
    db.run("DELETE FROM posts")
    post, user = trash.deletions()
    assert (user.counts, post.counts) == ({"users": 1, "invoices": 1}, {"posts": 1})
    with pytest.raises(reprieve.ParentDeleted):
        trash.restore_row("invoices", 1)
    trash.restore(post.id)
    assert_healthy(trash)
    trash.restore(user.id)
    assert db.snapshot() == before
