"""MariaDB and MySQL have no row security, so the trash is as private as the grants that the manual asks for."""

import pytest
import sqlalchemy as sa

import reprieve
from tests.sql.test_hidden_keys import account

pytestmark = pytest.mark.engines("mysql")
SHARED = ("catalog", "deletions", "holds", "held_rows", "jobs", "returned_rows")
SOME_COLUMNS = "SELECT (id) ON users"


def ours(privileges, *tables):
    return [f"{privileges} ON reprieve_{table}" for table in tables]


def test_a_grant_on_some_columns_opens_nothing_of_ours(shop):
    with account(shop, SOME_COLUMNS) as engine, engine.connect() as connection:
        shop.trash(mark=["orders"]).delete("users", 1)
        assert sa.inspect(connection).get_table_names() == ["users"]
        with pytest.raises(sa.exc.DBAPIError, match="denied"):
            connection.exec_driver_sql("SELECT name FROM reprieve_trash_users")


@pytest.mark.parametrize("grant", ["SELECT ON reprieve_trash_users", "SELECT (label) ON reprieve_deletions"])
def test_install_refuses_a_grant_that_opens_more_than_the_table(shop, grant):
    trash, name = shop.trash(), shop.engine.url.database
    with account(shop, SOME_COLUMNS, grant, "SELECT ON orders", "SELECT ON items"):
        with pytest.raises(reprieve.Refused, match=f"{name}.* reads {grant.split()[-1]} but not all of users"):
            trash.install()
        shop.run(f"REVOKE {grant} FROM {name}", f"GRANT SELECT (id) ON reprieve_trash_users TO {name}")
        assert trash.install().steps == ()
        shop.run(f"GRANT {grant} TO {name}")
        shop.trash({"trash_access": "grants"})


@pytest.mark.parametrize("more", [[], [SOME_COLUMNS, "SELECT ON reprieve_trash_users"]], ids=["none", "a column"])
def test_an_account_works_on_its_own_tables_and_is_told_nothing_of_others(shop, more):
    shop.run("CREATE TABLE tags (id int PRIMARY KEY, name varchar(9))", "INSERT INTO tags VALUES (1, 'red')")
    theirs = shop.trash().delete("users", 1)
    write = "SELECT, INSERT, UPDATE, DELETE"
    with account(shop, f"{write} ON tags", *ours(write, "trash_tags", *SHARED), *more) as engine:
        trash = reprieve.Trash(engine)
        mine = trash.delete("tags", 1)
        assert [each.label for each in trash.deletions()] == ["red"]
        for verb in (trash.deletion, trash.restore, lambda number: trash.rows(number, "users")):
            with pytest.raises(reprieve.NotFound):
                verb(theirs.id)
        assert trash.restore(mine.id).counts == {"tags": 1}
        job = trash.delete("tags", 1, background=True)
        assert trash.status().jobs[0].deletion == job.id and trash.work(jobs=job.id).finished[0].counts == {"tags": 1}
        assert trash.erase("tags", 1).counts == {"tags": 1}


def test_rows_of_another_database_do_not_move_to_where_more_can_read_them(shop, new_database):
    name = shop.engine.url.database
    with new_database() as other, account(shop, f"SELECT ON {name}.*"):
        bills = f"{other.engine.url.database}.bills"
        other.run(
            "CREATE TABLE bills (id int PRIMARY KEY, order_id int, "
            f"FOREIGN KEY (order_id) REFERENCES {name}.orders (id) ON DELETE CASCADE)",
            "INSERT INTO bills VALUES (1, 1)",
        )
        trash = shop.trash()
        for refused in (lambda: trash.delete("users", 1), lambda: trash.install(catch_deletes=True)):
            with pytest.raises(reprieve.Refused, match=f"not all of {bills}"):
                refused()
        shop.run(f"GRANT SELECT ON {bills} TO {name}")
        assert trash.delete("users", 1).counts[bills] == 1
