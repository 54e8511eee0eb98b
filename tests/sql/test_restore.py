import pytest

import reprieve


@pytest.fixture
def planner(db):
    """Assignment 1 has resource 1 and project 1. Assignment 2 has resource 1 and project 2."""
    db.run(
        "CREATE TABLE resource (id int PRIMARY KEY)",
        "CREATE TABLE project (id int PRIMARY KEY)",
        "CREATE TABLE assignment (id int PRIMARY KEY, resource_id int NOT NULL, project_id int NOT NULL, "
        "FOREIGN KEY (resource_id) REFERENCES resource (id), FOREIGN KEY (project_id) REFERENCES project (id))",
        "INSERT INTO resource VALUES (1)",
        "INSERT INTO project VALUES (1), (2)",
        "INSERT INTO assignment VALUES (1, 1, 1), (2, 1, 2)",
    )
    return db


def test_a_row_deleted_earlier_stays_deleted(db, mixed, either_batch_size):
    mixed.delete("items", 1)
    without_item = db.snapshot()
    mixed.delete("users", 1)
    assert mixed.restore(2).counts == {"users": 1, "orders": 2, "items": 2}
    assert db.snapshot() == without_item
    assert mixed.restore(1).counts == {"items": 1}


def test_a_row_waits_for_its_other_parent(planner, install, either_batch_size):
    trash = install()
    before = planner.snapshot()
    trash.delete("resource", 1, cascade=True)
    trash.delete("project", 1, cascade=True)
    restored = trash.restore(1)
    assert (restored.counts, restored.waiting) == ({"resource": 1, "assignment": 1}, {"assignment": 1})
    assert restored.waiting_for == (2,)
    assert trash.deletion(2).counts == {"project": 1, "assignment": 1}
    trash.restore(2)
    assert planner.snapshot() == before


def test_a_row_passes_only_along_a_link_that_would_have_been_followed(planner, install):
    trash = install()
    trash.delete("resource", 1, cascade=True)
    trash.delete("project", 1)
    with pytest.raises(reprieve.ParentDeleted, match=r"assignment 1 while project 1.*--with-parents") as refusal:
        trash.restore(1)
    assert refusal.value.deletions == (2,)
    assert trash.restore(1, with_parents=True).deletions == (2, 1)
    assert planner.live("assignment") == [1, 2]
    assert not trash.deletions()


def test_with_parents_leaves_alone_what_only_a_descendant_waits_for(planner, install):
    planner.run("ALTER TABLE resource ADD team_id int", "CREATE TABLE team (id int PRIMARY KEY)")
    planner.run("INSERT INTO team VALUES (1)", "UPDATE resource SET team_id = 1")
    trash = install({"links": {"resource.team_id": {"parent": "team", "rule": "cascade"}}})
    for table in ("resource", "project", "team"):
        trash.delete(table, 1, cascade=True)
    restored = trash.restore(1, with_parents=True)
    assert (restored.deletions, restored.waiting_for) == ((3, 1), (2,))


def test_a_link_that_now_unlinks_holds_no_row_back(shop, install):
    shop.run("CREATE TABLE notes (id int PRIMARY KEY, user_id int)", "INSERT INTO notes VALUES (1, 1)")
    install({"links": {"notes.user_id": {"parent": "users", "rule": "cascade"}}}).delete("users", 1)
    trash = reprieve.Trash(shop.engine, config={"links": {"notes.user_id": {"parent": "users", "rule": "unlink"}}})
    trash.restore_row("notes", 1)
    assert shop.live("notes", "user_id") == [None]
    assert trash.restore(1).relinked == {"notes": 1}


def test_dry_run_gives_the_same_answer_and_changes_nothing(db, mixed):
    mixed.delete("users", 1)
    before = db.snapshot()
    rehearsed = mixed.restore(1, dry_run=True)
    assert db.snapshot() == before
    assert rehearsed.counts == mixed.restore(1).counts


def test_restoring_one_row_leaves_the_rest_of_its_deletion(db, mixed, either_batch_size):
    before = db.snapshot()
    mixed.delete("users", [1, 2])
    with pytest.raises(reprieve.ParentDeleted):
        mixed.restore_row("orders", 3)
    assert mixed.restore_row("users", 2).counts == {"users": 1, "orders": 1, "items": 1}
    assert mixed.deletion(1).counts == {"users": 1, "orders": 2, "items": 3}
    mixed.restore_row("items", 1, with_parents=True)
    assert db.snapshot() == before
    assert mixed.deletion(1).state == "restored"


def test_nothing_is_restored_twice(mixed):
    mixed.restore(mixed.delete("users", 1).id)
    with pytest.raises(reprieve.NotRestorable, match="already"):
        mixed.restore(1)
    with pytest.raises(reprieve.NotRestorable, match="not deleted"):
        mixed.restore_row("users", 1)


@pytest.mark.parametrize(
    ("rival", "column"), [("3, 'Cy', 'a@example.com'", "email"), ("1, 'Cy', 'c@example.com'", "id")]
)
def test_a_taken_value_names_both_rows(shop, rival, column):
    trash = shop.trash()
    trash.delete("users", 1)
    shop.run(f"INSERT INTO users VALUES ({rival})")
    with pytest.raises(reprieve.Conflict, match=f'"Aiko".*{column}.*"Cy"') as refusal:
        trash.restore(1)
    assert refusal.value.columns == (column,)
    assert shop.live("orders") == [3]


@pytest.mark.engines("postgresql", "sqlite")
def test_an_expression_index_names_both_rows(shop, install):
    shop.run("CREATE UNIQUE INDEX by_name ON users (lower(name)) WHERE email LIKE '%@%'")
    trash = install()
    trash.delete("users", 1)
    shop.run("INSERT INTO users (id, name, email) VALUES (3, 'AIKO', 'c@example.com')")
    with pytest.raises(reprieve.Conflict, match=r'"Aiko".*lower.*"AIKO"'):
        trash.restore(1)


@pytest.mark.engines("postgresql", "sqlite")
def test_a_constraint_that_would_not_complain_is_checked_first(db):
    manner = "ON CONFLICT REPLACE" if db.kind == "sqlite" else "DEFERRABLE INITIALLY DEFERRED"
    db.run(f"CREATE TABLE t (id int PRIMARY KEY, code int UNIQUE {manner})", "INSERT INTO t VALUES (1, 7)")
    trash = db.trash()
    trash.delete("t", 1)
    db.run("INSERT INTO t VALUES (2, 7)")
    with pytest.raises(reprieve.Conflict):
        trash.restore(1)
    assert db.live("t") == [2]


def test_old_children_never_attach_to_a_newcomer(shop, either_batch_size):
    trash = shop.trash()
    trash.delete("orders", 1)
    trash.delete("users", 1)
    shop.run("INSERT INTO users VALUES (1, 'Newcomer', NULL)")
    with pytest.raises(reprieve.ParentDeleted, match="Aiko"):
        trash.restore(1)
    trash.delete("users", 1)
    trash.restore(2)
    trash.restore(1)
    assert shop.live("users", "name") == ["Aiko", "Bo"]
    assert shop.live("orders") == [1, 2, 3]


def test_a_dead_row_whose_key_is_taken_does_not_block_the_living(shop):
    trash = shop.trash(mark=["orders", "items"])
    trash.delete("orders", 1)
    trash.delete("users", 1)
    shop.run("INSERT INTO orders (id, user_id) VALUES (1, 2)")
    assert trash.restore(2).counts == {"users": 1, "orders": 1, "items": 1}
    assert shop.column("SELECT id FROM items WHERE order_id = 1") == []
    with pytest.raises(reprieve.Conflict):
        trash.restore(1)
    shop.run("DELETE FROM orders WHERE id = 1")
    assert trash.restore(1).counts == {"orders": 1, "items": 2}


def test_a_parent_that_is_gone_refuses(shop):
    trash = shop.trash()
    trash.delete("orders", 1)
    shop.run("DELETE FROM users WHERE id = 1")
    with pytest.raises(reprieve.ParentGone, match="orders 1"):
        trash.restore(1)


def test_a_reference_that_never_had_a_parent_comes_back_as_it_was(shop, install):
    shop.run("CREATE TABLE notes (id int PRIMARY KEY, user_id int)", "INSERT INTO notes VALUES (1, 99)")
    trash = install({"links": {"notes.user_id": {"parent": "users", "rule": "cascade"}}})
    trash.restore(trash.delete("notes", 1).id)
    assert shop.live("notes", "user_id") == [99]


def test_relinking_into_a_taken_one_to_one_names_both_rows(db):
    db.run(
        "CREATE TABLE p (id int PRIMARY KEY)",
        "CREATE TABLE c (id int PRIMARY KEY, p_id int UNIQUE, FOREIGN KEY (p_id) REFERENCES p (id) ON DELETE SET NULL)",
        "INSERT INTO p VALUES (1)",
        "INSERT INTO c VALUES (1, 1)",
    )
    trash = db.trash()
    trash.delete("c", 1)
    db.run("INSERT INTO c VALUES (2, 1)")
    trash.delete("p", 1)
    trash.restore(1)
    with pytest.raises(reprieve.Conflict) as refusal:
        trash.restore(2)
    assert {str(refusal.value.row), str(refusal.value.rival)} == {"c 1", "c 2"}


def test_rows_marked_by_other_code_are_listed_and_restored_by_key(shop):
    trash = shop.trash(mark=["users", "orders"])
    before = shop.snapshot()
    shop.run(
        "UPDATE orders SET deleted_at = '2020-01-02 03:04:05' WHERE user_id = 1",
        "UPDATE users SET deleted_at = '2020-01-02 03:04:05' WHERE id = 1",
    )
    trash.delete("users", 2)
    ours, theirs = trash.deletions()
    assert (ours.id, theirs.id, theirs.label, theirs.counts) == (1, None, "Aiko", {"users": 1, "orders": 2})
    assert theirs.stamp.year == 2020
    with pytest.raises(reprieve.ParentDeleted, match="Aiko"):
        trash.restore_row("orders", 1)
    assert trash.restore_row("orders", 1, with_parents=True).counts == {"users": 1, "orders": 2}
    trash.restore(1)
    assert shop.snapshot() == before


def test_rows_left_live_under_a_mark_of_other_code_come_back_live(shop, either_batch_size):
    shop.run("ALTER TABLE orders ADD deleted_at {stamp}", "UPDATE orders SET deleted_at = '2020-01-02' WHERE id = 1")
    trash = shop.trash()
    before = shop.snapshot()
    assert trash.delete("users", 1).counts == {"users": 1, "orders": 1, "items": 3}
    trash.restore(1)
    assert shop.snapshot() == before
