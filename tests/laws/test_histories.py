"""Short histories that are easy to get wrong, found by the model and the state machines."""

import pytest

import reprieve

both_ways = pytest.mark.parametrize("mark", [(), ("parent", "child")], ids=["moved", "marked"])


def two_parents(db, action):
    db.run(
        "CREATE TABLE parent (id int PRIMARY KEY)",
        "CREATE TABLE child (id int PRIMARY KEY, a int, b int, "
        f"FOREIGN KEY (a) REFERENCES parent (id) ON DELETE {action}, "
        f"FOREIGN KEY (b) REFERENCES parent (id) ON DELETE {action})",
        "INSERT INTO parent VALUES (1), (2)",
    )


@both_ways
def test_with_parents_brings_back_a_row_whose_two_parents_were_deleted_apart(db, mark):
    two_parents(db, "CASCADE")
    db.run("INSERT INTO child VALUES (1, 1, 2)")
    trash = db.trash(mark=mark)
    own, first, second = trash.delete("child", 1), trash.delete("parent", 1), trash.delete("parent", 2)
    with pytest.raises(reprieve.ParentDeleted):
        trash.restore(own.id)
    assert trash.restore(own.id, with_parents=True).deletions == (second.id, first.id, own.id)
    assert db.live("child") == [1]


@both_ways
def test_a_row_that_gets_two_references_back_counts_once(db, mark):
    two_parents(db, "SET NULL")
    db.run("INSERT INTO child VALUES (1, 1, 1)")
    trash = db.trash(mark=mark)
    deletion = trash.delete("parent", 1)
    assert trash.restore(deletion.id).relinked == deletion.unlinked == {"child": 1}


@pytest.mark.parametrize("child, parent", [(1, 2), (2, 1)])
def test_a_caught_row_can_return_without_the_row_it_was_unlinked_from(db, child, parent):
    db.run(
        "CREATE TABLE post (id int PRIMARY KEY, quotes int, "
        "FOREIGN KEY (quotes) REFERENCES post (id) ON DELETE SET NULL)",
        f"INSERT INTO post VALUES ({parent}, NULL), ({child}, {parent})",
    )
    trash = db.trash(catch_deletes=True)
    db.run("DELETE FROM post")
    trash.restore_row("post", child)
    assert db.rows("SELECT * FROM post") == [(child, None)]
    trash.restore_row("post", parent)
    assert db.rows("SELECT quotes FROM post WHERE id = :id", id=child) == [(parent,)]


def test_with_parents_frees_two_deletions_that_wait_for_each_other(db):
    db.run(
        "CREATE TABLE parent (id int PRIMARY KEY)",
        "CREATE TABLE child (id int PRIMARY KEY, owner int, needs int, "
        "FOREIGN KEY (owner) REFERENCES parent (id) ON DELETE CASCADE, FOREIGN KEY (needs) REFERENCES parent (id))",
        "INSERT INTO parent VALUES (1), (2)",
        "INSERT INTO child VALUES (1, 1, 2), (2, 2, 1), (3, NULL, NULL)",
    )
    trash = db.trash()
    before = db.snapshot()
    children, first, second = trash.delete("child", [2, 3]), trash.delete("parent", 1), trash.delete("parent", 2)
    assert trash.restore(children.id).waiting_for == (second.id,)
    for deletion in (first, second):
        with pytest.raises(reprieve.ParentDeleted):
            trash.restore(deletion.id)
    trash.restore(first.id, with_parents=True)
    assert db.snapshot() == before


def test_two_rows_with_one_key_in_one_deletion_are_a_conflict(db):
    two_parents(db, "CASCADE")
    db.run("INSERT INTO child VALUES (1, 1, 2)")
    trash = db.trash()
    first = trash.delete("parent", 1)
    db.run("INSERT INTO child VALUES (1, NULL, 2)")
    second = trash.delete("parent", 2)
    assert trash.restore(first.id).waiting == {"child": 1}
    with pytest.raises(reprieve.Conflict):
        trash.restore(second.id)


def test_a_relink_that_would_break_a_unique_column_is_a_conflict(db):
    two_parents(db, "SET NULL")
    db.run("CREATE UNIQUE INDEX one_child_each ON child (a)", "INSERT INTO child VALUES (1, 1, NULL)")
    trash = db.trash()
    child = trash.delete("child", 1)
    db.run("INSERT INTO child VALUES (2, 1, NULL)")
    parent = trash.delete("parent", 1)
    trash.restore(child.id)
    with pytest.raises(reprieve.Conflict):
        trash.restore(parent.id)
