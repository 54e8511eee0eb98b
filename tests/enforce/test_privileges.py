"""Nobody reads a deleted value who could not read it live, and whoever could work or dump before still can."""

import subprocess
import uuid
from contextlib import suppress

import pytest
import sqlalchemy as sa

import reprieve
from tests.enforce.conftest import run_script
from tests.support.database import Database, statements
from tests.support.servers import find_program, pg_dump_version

pytestmark = pytest.mark.engines("postgresql")
owns_public = pytest.mark.superuser("before 15, the schema public belongs to one")
SECRET = "078-05-1120"
WRITE = "SELECT, INSERT, UPDATE, DELETE"
TENANT = (
    "ALTER TABLE users ENABLE ROW LEVEL SECURITY",
    "CREATE POLICY tenant ON users USING (plan = 'free')",
)


@pytest.fixture
def people(db):
    db.run(
        "CREATE TABLE users (id int PRIMARY KEY, plan text, name text UNIQUE, ssn text)",
        "CREATE TABLE notes (id int PRIMARY KEY, author text REFERENCES users (name) ON DELETE SET NULL)",
        "CREATE TABLE tags (id int PRIMARY KEY, name text)",
        f"INSERT INTO users VALUES (1, 'pro', 'A {SECRET}', '{SECRET}'), (2, 'free', 'Bo', '2')",
        f"INSERT INTO notes VALUES (1, 'A {SECRET}')",
        "INSERT INTO tags VALUES (1, 'red'), (2, 'blue')",
    )
    return db


@pytest.fixture
def new_role(db):
    """Return a function that makes a role, runs statements that name it as `{role}`, and connects as it."""
    opened = []

    def make(*grants):
        name = f"r{uuid.uuid4().hex[:10]}"
        db.run(f"CREATE USER {name} PASSWORD 'pw'", f"GRANT {name} TO CURRENT_USER")
        role = Database("postgresql", db.engine.url.set(username=name, password="pw"))
        role.name = name
        opened.append(role)
        db.run(*(grant.format(role=name) for grant in grants))
        return role

    yield make
    for role in reversed(opened):
        role.engine.dispose()
        if db.rows("SELECT 1 FROM pg_roles WHERE rolname = :name", name=role.name):
            db.run(f"DROP OWNED BY {role.name} CASCADE", f"DROP USER {role.name}")


@pytest.fixture(params=[pytest.param("event_triggers", marks=pytest.mark.superuser("event triggers")), "policies"])
def config(request):
    """The two ways in which the trash follows a change of rights at once."""
    return {"trash_access": request.param}


def blanket(db, role, privileges=WRITE):
    db.run(
        f"GRANT USAGE ON SCHEMA reprieve TO {role.name}",
        f"GRANT {privileges} ON ALL TABLES IN SCHEMA reprieve TO {role.name}",
    )


def delete_secret(db, config=None, **options):
    """Put the secret in each of reprieve's tables that holds values."""
    trash = db.trash(config, **options)
    deletion = trash.delete("users", 1, reason=SECRET, scope=SECRET)
    trash.hold(deletion.id, reason=SECRET)
    values = {"id": deletion.id, "secret": SECRET}
    db.run(
        "INSERT INTO reprieve.events (kind, table_name, row_values, created_at) "
        "VALUES ('deleted', 'users', :secret, now())",
        "INSERT INTO reprieve.jobs (deletion, verb, request, created_at) VALUES (:id, 'delete', :secret, now())",
        "INSERT INTO reprieve.holds (deletion, reason) VALUES (:id, :secret)",
        "INSERT INTO reprieve.held_rows (hold, storage, key_form, row_key, since) "
        "SELECT max(id), 'users', '', :secret, now() FROM reprieve.holds",
        **values,
    )
    return trash, deletion


def leaks(db, role):
    """Return the tables of ours in which the role can read the secret, trying each column that it is granted."""
    columns = db.rows(
        "SELECT attrelid::regclass::text, attname FROM pg_attribute JOIN pg_class c ON c.oid = attrelid "
        "WHERE relnamespace = 'reprieve'::regnamespace AND relkind = 'r' AND attnum > 0 AND NOT attisdropped "
        "AND has_column_privilege(:role, attrelid, attnum, 'SELECT')",
        role=role.name,
    )
    found = set()
    for table, column in columns:
        with suppress(sa.exc.ProgrammingError):
            if SECRET in str(role.rows(f'SELECT "{column}" FROM {table}')):
                found.add(table.removeprefix("reprieve."))
    return found


def told(role, deletion):
    """Return all that reprieve's verbs say to the role."""
    trash, said = reprieve.Trash(role.engine), []
    for call in (
        trash.deletions,
        lambda: trash.deletion(deletion.id),
        lambda: trash.rows(deletion.id, "users"),
        lambda: trash.restore(deletion.id, dry_run=True),
        lambda: trash.restore_row("users", 1, dry_run=True),
        lambda: trash.preview_erase("users", 1),
        lambda: trash.purge(older_than="0s", dry_run=True),
    ):
        try:
            said.append(call())
        except reprieve.ReprieveError as error:
            said.append(str(error))
    return repr(said)


def dump(db, role, *options):
    url = role.engine.url.set(drivername="postgresql").render_as_string(hide_password=False)
    if pg_dump_version() < db.engine.dialect.server_version_info[0]:
        pytest.skip("pg_dump is older than the server")
    return subprocess.run([find_program("pg_dump"), *options, url], capture_output=True, text=True)


EVERYWHERE = {"trash_users", "deletions", "events", "jobs", "holds", "held_rows"}
SOME_COLUMNS = "GRANT SELECT (id, plan) ON users TO {role}"
READS_ALL = "GRANT SELECT ON ALL TABLES IN SCHEMA public TO {role}"
WRITES_ALL = f"GRANT {WRITE} ON ALL TABLES IN SCHEMA public TO {{role}}"


def test_default_privileges_open_no_more_than_the_table_does(people, new_role, config):
    analyst = new_role(
        SOME_COLUMNS,
        "ALTER DEFAULT PRIVILEGES GRANT SELECT ON TABLES TO {role}",
        "ALTER DEFAULT PRIVILEGES GRANT USAGE ON SCHEMAS TO {role}",
    )
    trash, deletion = delete_secret(people, config)
    assert leaks(people, analyst) == set()
    assert SECRET not in told(analyst, deletion)
    assert analyst.rows("SELECT id, plan FROM reprieve.trash_users") == [(1, "pro")]
    assert trash.install().steps == ()


@pytest.mark.parametrize("privileges", ["SELECT", "ALL"])
@pytest.mark.parametrize("mark", [[], ["users"]], ids=["moved", "marked"])
def test_a_blanket_grant_after_install_opens_nothing(people, new_role, config, privileges, mark):
    analyst = new_role(SOME_COLUMNS, "GRANT SELECT ON tags TO {role}")
    trash, deletion = delete_secret(people, config, mark=mark)
    people.run(f"INSERT INTO users VALUES (3, 'pro', 'A {SECRET}')" if not mark else "SELECT 1")
    blanket(people, analyst, privileges)
    assert leaks(people, analyst) == set()
    assert SECRET not in told(analyst, deletion)
    trash.install()
    assert leaks(people, analyst) == set()
    assert trash.install().steps == ()


@pytest.mark.parametrize(
    "change",
    [
        ["REVOKE SELECT ON users FROM {role}"],
        ["REVOKE SELECT ON users FROM {role}", SOME_COLUMNS],
        pytest.param(["REVOKE USAGE ON SCHEMA public FROM PUBLIC"], marks=owns_public),
        ["ALTER TABLE users ENABLE ROW LEVEL SECURITY"],
        TENANT,
    ],
    ids=["revoked", "narrowed", "schema closed", "default deny", "policy"],
)
@pytest.mark.parametrize("rights", [WRITES_ALL, READS_ALL], ids=["writer", "reader"])
def test_rights_that_are_taken_after_install_close_the_trash_at_once(people, new_role, config, change, rights):
    trash, deletion = delete_secret(people, config)
    role = new_role(rights)
    blanket(people, role, WRITE if rights == WRITES_ALL else "SELECT")
    assert leaks(people, role) == {*EVERYWHERE, "unlinks_notes"}
    people.run(*(statement.format(role=role.name) for statement in change))
    assert not leaks(people, role) & EVERYWHERE
    assert SECRET not in told(role, deletion)
    trash.install()
    assert not leaks(people, role) & EVERYWHERE


def test_the_end_of_a_membership_closes_the_trash(people, new_role, config):
    group, member = new_role(WRITES_ALL), new_role()
    people.run(f"GRANT {group.name} TO {member.name}")
    trash, deletion = delete_secret(people, config)
    blanket(people, member)
    trash.install()
    assert reprieve.Trash(member.engine).rows(deletion.id, "users")[0].values["ssn"] == SECRET
    people.run(f"REVOKE {group.name} FROM {member.name}")
    assert leaks(people, member) == set()


def test_a_changed_policy_closes_the_trash(people, new_role, config):
    app = new_role(WRITES_ALL)
    people.run(TENANT[0], "CREATE POLICY tenant ON users USING (plan <> '')")
    delete_secret(people, config)
    blanket(people, app)
    assert "trash_users" in leaks(people, app)
    people.run("ALTER POLICY tenant ON users USING (plan = 'free')")
    assert not leaks(people, app) & EVERYWHERE


@owns_public
def test_a_grant_to_everyone_in_a_closed_schema_is_not_copied(people, new_role, config):
    people.run("GRANT SELECT ON users TO PUBLIC", "REVOKE USAGE ON SCHEMA public FROM PUBLIC")
    insider, outsider = new_role("GRANT USAGE ON SCHEMA public TO {role}"), new_role()
    delete_secret(people, config)
    blanket(people, outsider, "SELECT")
    assert (leaks(people, insider), leaks(people, outsider)) == ({"trash_users"}, set())


@pytest.mark.parametrize(
    "migration",
    [
        ["ALTER TABLE users DROP ssn, DROP name CASCADE", "GRANT SELECT ON users TO {role}"],
        [
            "ALTER TABLE users RENAME ssn TO old",
            "ALTER TABLE users ADD ssn text",
            "GRANT SELECT (ssn) ON users TO {role}",
        ],
        ["ALTER TABLE users RENAME TO private", "CREATE TABLE users (id int)", "GRANT SELECT ON users TO {role}"],
        ["ALTER TABLE users RENAME TO private", "GRANT SELECT ON tags TO {role}"],
    ],
    ids=["column dropped", "column replaced", "table replaced", "table renamed"],
)
def test_a_migration_gives_nobody_the_values_that_it_took_away(people, new_role, config, migration):
    analyst = new_role(SOME_COLUMNS)
    delete_secret(people, config)
    people.run(*(statement.format(role=analyst.name) for statement in migration))
    assert leaks(people, analyst) == set()


@pytest.mark.parametrize("mark", [[], ["users"]], ids=["moved", "marked"])
def test_an_application_with_the_blanket_grant_works_as_the_owner_does(people, new_role, config, mark):
    app, owner = new_role(WRITES_ALL), people.trash(config, mark=mark, catch_deletes=True)
    blanket(people, app)
    counts = []
    for trash, engine in ((owner, people.engine), (reprieve.Trash(app.engine), app.engine)):
        trash.restore(trash.delete("users", 1).id)
        with statements(engine) as sent:
            trash.restore(trash.delete("users", 1).id)
        counts.append(len(sent))
    assert counts[0] == counts[1]
    owner.install()
    app.run("DELETE FROM tags WHERE id = 1")
    trash.delete("users", 1)
    assert [each.label for each in trash.deletions()] == [f"A {SECRET}", "red"]
    assert trash.purge(older_than="0s").counts == {"users": 1, "tags": 1}
    assert trash.erase("users", 2).counts == {"users": 1}


def test_an_application_with_some_of_the_tables_works_on_those(people, new_role, config):
    app = new_role(f"GRANT {WRITE} ON tags TO {{role}}")
    owner, _ = delete_secret(people, config, mark=["users"])
    blanket(people, app)
    owner.install()
    trash = reprieve.Trash(app.engine)
    deletion = trash.delete("tags", 1)
    assert [each.id for each in trash.deletions()] == [deletion.id]
    assert trash.restore(deletion.id).counts == {"tags": 1}
    assert leaks(people, app) == set()


def test_a_role_with_some_of_the_tables_purges_unless_it_could_miss_a_hold(people, new_role, config):
    app = new_role(f"GRANT {WRITE} ON tags TO {{role}}")
    owner = people.trash(config)
    blanket(people, app)
    owner.install()
    trash = reprieve.Trash(app.engine)
    trash.delete("tags", 1)
    assert trash.purge(older_than="0s").counts == {"tags": 1}
    owner.hold_row("users", 1, SECRET)
    assert trash.row_holds() == ()
    for call in (lambda: trash.purge(older_than="0s"), lambda: trash.hold_row("tags", 2)):
        with pytest.raises(reprieve.PermissionDenied):
            call()
    owner.release_row("users", 1)
    assert trash.purge(older_than="0s").counts == {}
    owner.delete("users", 1)
    with pytest.raises(reprieve.PermissionDenied):
        trash.purge(older_than="0s")


def test_a_role_that_may_write_the_ledger_gets_the_tables_that_go_with_it(people, new_role, config):
    app, owner = new_role(WRITES_ALL), people.trash(config)
    people.run(f"GRANT {WRITE} ON reprieve.deletions TO {app.name}")
    owner.install()
    trash = reprieve.Trash(app.engine)
    assert trash.hold(trash.delete("users", 1).id, reason="audit").hold == "audit"
    assert trash.restore(1).counts == {"users": 1}


def test_a_policy_keeps_no_write_of_ours_from_an_index_on_a_numeric_key(db, new_role):
    db.run(
        "CREATE TABLE accounts (id numeric PRIMARY KEY, name text)",
        "CREATE TABLE cards (id int PRIMARY KEY, account numeric REFERENCES accounts)",
        f"INSERT INTO accounts SELECT n, '{SECRET}' FROM generate_series(1, 3000) n",
    )
    app, trash = new_role(WRITES_ALL), db.trash({"trash_access": "policies"})
    trash.delete("accounts", where="id > 0")
    db.run("ANALYZE reprieve.trash_accounts")
    lookup = ("SET LOCAL reprieve.writing = 'on'", "EXPLAIN SELECT * FROM reprieve.trash_accounts WHERE id = 5")
    with app.engine.begin() as connection:
        _, plan = map(connection.exec_driver_sql, lookup)
        assert "Index" in plan.scalar()
    db.run(f"REVOKE SELECT ON accounts FROM {app.name}")
    assert leaks(db, app) == set()
    with pytest.raises(sa.exc.ProgrammingError, match="permission denied"):
        app.run(*lookup)


def test_a_role_that_may_not_write_the_table_cannot_restore_to_it(people, new_role, config):
    trash = people.trash(config)
    deletion, reader = trash.delete("users", 1), new_role(READS_ALL)
    blanket(people, reader)
    with pytest.raises(reprieve.PermissionDenied):
        reprieve.Trash(reader.engine).restore(deletion.id)
    assert trash.restore(deletion.id).counts == {"users": 1}


@pytest.mark.parametrize("when", ["before", "after"])
def test_a_backup_role_dumps_the_trash(people, new_role, when):
    analyst, app = new_role(SOME_COLUMNS), new_role(WRITES_ALL)
    backup = new_role(READS_ALL) if when == "before" else None
    trash, _ = delete_secret(people)
    blanket(people, analyst, "SELECT")
    blanket(people, app)
    if when == "after":
        backup = new_role(READS_ALL)
        trash.install()
    done = dump(people, backup)
    assert done.stderr == ""
    assert f"1\tpro\tA {SECRET}\t{SECRET}" in done.stdout

    people.run("CREATE TABLE later (id int PRIMARY KEY)")  # For a while the role does not read every table.
    trash.install()
    assert leaks(people, analyst) == set()
    assert people.column("SELECT relrowsecurity FROM pg_class WHERE relname = 'trash_users'") == [False]


@pytest.mark.superuser("event triggers")
def test_a_role_whose_grants_were_revoked_can_be_dropped(people, new_role):
    role = new_role(WRITES_ALL)
    people.trash()
    people.run(f"REVOKE ALL ON ALL TABLES IN SCHEMA public FROM {role.name}", f"DROP USER {role.name}")
    assert people.rows("SELECT 1 FROM pg_roles WHERE rolname = :name", name=role.name) == []


@pytest.mark.superuser("to install both as a superuser and not")
def test_dumps_work_after_a_plain_install_by_anyone(people, new_role, new_database):
    def changes(db):
        return " ".join(reprieve.Trash(db.engine).install(dry_run=True).summary.changes)

    people.trash()
    owner = new_role(f"GRANT CREATE ON DATABASE {people.engine.url.database} TO {{role}}")
    with new_database() as other:
        other.run(f"ALTER DATABASE {other.engine.url.database} OWNER TO {owner.name}")
        other.url = owner.engine.url.set(database=other.engine.url.database)
        run_script(other, dump(people, people, "--no-owner", "--no-privileges").stdout)
    reprieve.Trash(people.engine).uninstall()

    people.run(*(f"ALTER TABLE {table} OWNER TO {owner.name}" for table in ("users", "notes", "tags")))
    app = new_role(WRITES_ALL)
    assert f"pg_dump as {app.name} needs --enable-row-security" in changes(owner)
    assert "event triggers" in changes(people)
    backup = new_role(READS_ALL)
    assert changes(owner) == "Nothing."
    trash = owner.trash()
    trash.delete("users", 1)
    done = dump(people, backup)
    assert (done.stderr, f"1\tpro\tA {SECRET}\t{SECRET}" in done.stdout) == ("", True)
    assert trash.install().steps == ()
    for change in (f"REVOKE ALL ON users FROM {app.name}", "ALTER TABLE users ENABLE ROW LEVEL SECURITY"):
        trash.restore_row("users", 1)
        owner.run(change)
        trash.delete("users", 1)
        assert "trash_users" not in leaks(people, app)
    assert "trash_users" not in leaks(people, backup)
    with pytest.raises(reprieve.PermissionDenied, match="superuser"):
        owner.trash({"trash_access": "event_triggers"})


def test_a_copied_policy_stops_no_migration(people, new_role):
    people.run(
        "CREATE TYPE level AS ENUM ('low')",
        "ALTER TABLE users ADD level level DEFAULT 'low'",
        TENANT[0],
        "CREATE POLICY tenant ON users USING (level = 'low' AND id IN (SELECT id FROM tags WHERE name = 'blue'))",
    )
    app, trash = new_role(READS_ALL), people.trash()
    trash.delete("users", [1, 2])
    assert app.column("SELECT id FROM reprieve.trash_users") == [2]
    people.run("DROP POLICY tenant ON users", "DROP TABLE tags", "ALTER TABLE users DROP level", "DROP TYPE level")


@pytest.mark.superuser("event triggers")
def test_a_ledger_that_needs_row_security_does_not_break_a_backup_unasked(people, new_role):
    backup = new_role(READS_ALL)
    app = new_role("GRANT ALL ON tags TO {role}", "ALTER DEFAULT PRIVILEGES GRANT ALL ON TABLES TO {role}")
    with pytest.raises(reprieve.Refused, match=f"Grant {app.name} SELECT on every table"):
        people.trash()
    people.run(READS_ALL.format(role=app.name))
    people.trash()
    assert dump(people, backup).stderr == ""


@pytest.mark.superuser("event triggers")
def test_a_grant_that_gives_the_ledger_row_security_warns_of_dumps(people, new_role):
    app, warnings = new_role("GRANT ALL ON tags TO {role}"), []
    people.trash({"trash_access": "event_triggers"})
    with people.engine.begin() as connection:
        connection.connection.driver_connection.add_notice_handler(lambda note: warnings.append(note.message_primary))
        connection.exec_driver_sql(f"GRANT ALL ON ALL TABLES IN SCHEMA reprieve TO {app.name}")
    assert ["--enable-row-security" in text for text in warnings] == [True]


# Children that a policy hides

BILLS = ("CREATE TABLE bills (id int PRIMARY KEY, user_id int REFERENCES users)", "INSERT INTO bills VALUES (1, 1)")
HIDE_BILLS = "ALTER TABLE bills ENABLE ROW LEVEL SECURITY"


def test_children_that_are_hidden_after_install_stop_the_delete(people, new_role, config):
    people.run(*BILLS)
    app, owner = new_role(WRITES_ALL), people.trash(config, mark=["users"])
    blanket(people, app)
    people.run(HIDE_BILLS)
    trash = reprieve.Trash(app.engine)
    with pytest.raises(reprieve.SchemaChanged, match="bills has gained row security"):
        trash.delete("users", 1)
    owner.install()
    with pytest.raises(reprieve.PermissionDenied, match="hides rows of bills"):
        trash.delete("users", 1)
    assert people.live("users") == [1, 2]


@pytest.mark.superuser("BYPASSRLS")
@pytest.mark.parametrize("remedy", ["BYPASSRLS", "move"])
def test_an_owner_does_not_mark_a_parent_whose_children_are_hidden_from_it(people, new_role, remedy):
    people.run(*BILLS, HIDE_BILLS, "ALTER TABLE bills FORCE ROW LEVEL SECURITY")
    tables = (f"ALTER TABLE {table} OWNER TO {{role}}" for table in ("users", "notes", "tags", "bills"))
    owner = new_role(f"GRANT CREATE ON DATABASE {people.engine.url.database} TO {{role}}", *tables)
    people.run(f"GRANT CREATE ON SCHEMA public TO {owner.name}")
    trash = owner.trash(mark=["users"])
    with pytest.raises(reprieve.PermissionDenied, match="forced on bills"):
        trash.delete("users", 1)
    if remedy == "BYPASSRLS":
        people.run(f"ALTER ROLE {owner.name} BYPASSRLS")
    else:
        owner.run("ALTER TABLE bills NO FORCE ROW LEVEL SECURITY")
        trash.install(move=["users"])
        owner.run("ALTER TABLE bills FORCE ROW LEVEL SECURITY")
    assert trash.delete("users", 2).counts == {"users": 1}


# A table whose row security reprieve switched on


@pytest.mark.superuser("event triggers")
@pytest.mark.parametrize(
    "change",
    [
        ["ALTER TABLE users ENABLE ROW LEVEL SECURITY"],
        ["ALTER TABLE public.USERS ADD more int, ENABLE /* it */ ROW\nLEVEL SECURITY"],
        ["DO $$ BEGIN EXECUTE format('ALTER TABLE %I ENA' || 'BLE ROW LEVEL SECURITY', 'us' || 'ers'); END $$"],
        ["ALTER TABLE users DISABLE ROW LEVEL SECURITY", "ALTER TABLE users ENABLE ROW LEVEL SECURITY"],
        ["ALTER TABLE users FORCE ROW LEVEL SECURITY"],
        [*TENANT, "DROP POLICY tenant ON users"],
        [TENANT[1], "DROP POLICY tenant ON users"],
        ["CREATE POLICY narrow ON users AS RESTRICTIVE USING (id > 0)"],
    ],
    ids=["enable", "among others", "dynamic", "again", "force", "policy dropped", "only a policy", "restrictive"],
)
def test_the_applications_own_row_security_denies_by_default(people, new_role, change):
    app, other = new_role(WRITES_ALL), new_role(READS_ALL)
    trash, _ = delete_secret(people, mark=["users", "tags"], row_security=[app.name])
    assert (app.column("SELECT id FROM users"), len(other.rows("SELECT id FROM users"))) == ([2], 2)
    people.run(*change)
    for _ in range(2):
        assert app.rows("SELECT id FROM users") == other.rows("SELECT id FROM users") == []
        assert not leaks(people, app) & EVERYWHERE
        assert len(app.rows("SELECT id FROM tags")) == 2
        trash.install()
    trash.install(row_security=["none"])
    assert other.rows("SELECT id FROM users") == []


@pytest.mark.superuser("event triggers")
def test_other_migrations_leave_the_table_open_and_its_marked_rows_hidden(people, new_role):
    app = new_role(WRITES_ALL)
    trash = people.trash(mark=["users"], row_security=[app.name])
    trash.delete("users", 1)
    people.run(
        "ALTER TABLE users SET (fillfactor = 90); ALTER TABLE tags ENABLE ROW LEVEL SECURITY; "
        "ALTER TABLE users ADD x int",
        WRITES_ALL.format(role=app.name),
    )
    assert app.column("SELECT id FROM users") == [2]


@pytest.mark.superuser("event triggers")
def test_no_table_is_kept_open_without_event_triggers(people, new_role):
    app = new_role(WRITES_ALL)
    people.trash(mark=["users"], row_security=[app.name])
    with pytest.raises(reprieve.Unsupported, match="drop `everyone`") as refusal:
        people.trash({"trash_access": "policies"})
    people.run(*str(refusal.value).splitlines()[1:])
    people.trash({"trash_access": "policies"})
    people.run("DROP POLICY everyone ON users")
    assert app.rows("SELECT id FROM users") == []


def test_uninstall_leaves_the_applications_row_security_on(people, new_role):
    app = new_role(WRITES_ALL)
    with pytest.raises(reprieve.Unsupported, match="drop `everyone`") as refusal:
        people.trash({"trash_access": "policies"}, mark=["users"], row_security=[app.name])
    people.run(*str(refusal.value).splitlines()[1:])
    owner = people.trash({"trash_access": "policies"}, mark=["users"], row_security=[app.name])
    trash = reprieve.Trash(app.engine)
    deletion = trash.delete("users", 1)
    assert app.column("SELECT id FROM users") == [2]
    trash.restore(deletion.id)
    assert trash.deletion(deletion.id).state == "restored"
    people.run("DROP POLICY everyone ON users")
    assert app.rows("SELECT id FROM users") == []
    owner.uninstall()
    assert app.rows("SELECT id FROM users") == []
    assert people.rows("SELECT 1 FROM pg_event_trigger") == []
