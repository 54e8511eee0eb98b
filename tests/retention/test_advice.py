"""Advice on the personal-looking columns that an erase leaves."""

import pytest

from reprieve import Trash

SCHEMA = (
    "CREATE TABLE addresses (id int PRIMARY KEY, street varchar(40), city varchar(40), phone varchar(20))",
    "CREATE TABLE companies (id int PRIMARY KEY, name varchar(40), email varchar(40))",
    """CREATE TABLE users (id int PRIMARY KEY, email varchar(40), address_id int, company_id int,
        FOREIGN KEY (address_id) REFERENCES addresses (id), FOREIGN KEY (company_id) REFERENCES companies (id))""",
    """CREATE TABLE invoices (id int PRIMARY KEY, user_id int, billed_to varchar(40) NOT NULL, email varchar(40) UNIQUE,
        email_status varchar(9), FOREIGN KEY (user_id) REFERENCES users (id) ON DELETE SET NULL)""",
    """CREATE TABLE customers (id int PRIMARY KEY, first_name varchar(40), user_id int,
        FOREIGN KEY (user_id) REFERENCES users (id) ON DELETE SET NULL)""",
    "CREATE TABLE newsletter (id int PRIMARY KEY, email varchar(40))",
    "CREATE TABLE products (id int PRIMARY KEY, name varchar(40), file_name varchar(40))",
    "INSERT INTO addresses VALUES (1, '1 High St', 'Leeds', '555')",
    "INSERT INTO companies VALUES (1, 'Globex', 'hello@example.com')",
    "INSERT INTO users VALUES (1, 'aiko@example.com', 1, 1), (2, 'bruno@example.com', NULL, 1)",
    "INSERT INTO invoices VALUES (1, 1, 'Aiko', 'aiko@example.com', 'sent')",
    "INSERT INTO customers VALUES (1, 'Carla', 1)",
    "INSERT INTO newsletter VALUES (1, 'aiko@example.com'), (2, 'other@example.com')",
)
EXISTING = '[links]\n"users.company_id" = "restrict"\n\n[tables.invoices]\nretention = "7y"\n'


@pytest.mark.parametrize("existing", ["", EXISTING], ids=["empty", "existing"])
def test_the_advised_settings_can_be_appended_and_then_leave_nothing(db, tmp_path, existing):
    db.run(*SCHEMA)
    (path := tmp_path / "reprieve.toml").write_text(existing)
    trash = db.trash(path)
    advice = trash.preview_erase("users", 1).uncovered
    assert {each.table: each.columns for each in advice} == {
        "invoices": ("billed_to", "email"),
        "addresses": ("street", "city", "phone"),
        "newsletter": ("email",),
    }
    assert [each.table for each in trash.preview_erase("users", 2).uncovered] == ["newsletter"]
    findings = [each for each in trash.doctor() if each.check == "personal data"]
    assert [(each.config, each.fault) for each in findings] == [(each.config, False) for each in advice]

    path.write_text("\n".join([existing, *(each.config for each in advice)]))
    trash = db.trash(path)
    assert trash.preview_erase("users", 1).uncovered == ()
    assert [each for each in trash.doctor() if each.check == "personal data"] == []
    assert trash.erase("users", 1).counts == {"users": 1, "addresses": 1, "newsletter": 1}
    assert "aiko" not in repr(db.snapshot()).lower()


@pytest.mark.engines("sqlite")
def test_advice_replaces_what_is_set_already_and_an_ignored_link_silences_it(db):
    db.run(*SCHEMA)
    links = {"users.address_id": "cascade", "newsletter.email": {"parent": "users", "rule": "ignore"}}
    config = {"links": links, "tables": {"invoices": {"personal": {"billed_to": "Erased"}}}}
    db.trash(config)
    assert [
        each.config.splitlines()[1:] for each in Trash(db.engine, config=config).preview_erase("users", 1).uncovered
    ] == [
        ["[tables.invoices]", 'personal = { billed_to = "Erased", email = "{random}" }'],
        ['[links."users.address_id"]', 'rule = "cascade"', "owns = true"],
    ]
