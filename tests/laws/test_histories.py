"""Short histories on which the state machines, or the soak, once caught the engine out."""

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
