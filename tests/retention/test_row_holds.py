"""Legal holds on live rows."""

import pytest

from reprieve import NotFound, OnHold, Refused, Trash

TABLES = {
    "teams": "name varchar(20)",
    "users": "name varchar(20), team_id int, FOREIGN KEY (team_id) REFERENCES teams (id) ON DELETE CASCADE",
    "tags": "name varchar(20)",
    "notes": "user_id int, tag_id int, "
    "FOREIGN KEY (user_id) REFERENCES users (id) ON DELETE CASCADE ON UPDATE CASCADE, "
    "FOREIGN KEY (tag_id) REFERENCES tags (id) ON DELETE SET NULL",
}


def create(db, marked=()):
    db.run(
        *(f"CREATE TABLE {name} (id int PRIMARY KEY, {rest})" for name, rest in TABLES.items()),
        "INSERT INTO teams VALUES (1, 'red'), (2, 'blue')",
        "INSERT INTO users VALUES (1, 'Aiko', 1), (2, 'Bruno', 1), (3, 'Carla', 2)",
        "INSERT INTO tags VALUES (1, 'urgent'), (2, 'later')",
        "INSERT INTO notes VALUES (1, 1, 1), (2, 1, NULL), (3, 2, 2), (4, 3, NULL)",
    )
    return db.trash(mark=marked)


def held_by(trash, table, key, **options):
    return [row.key["id"] for row in trash.preview_erase(table, key, **options).held_rows]


@pytest.mark.parametrize("marked", [(), ("users", "notes", "tags")], ids=["moving", "marking"])
def test_a_held_row_and_its_descendants_outlast_purge_and_erase_wherever_they_go(db, marked):
    trash = create(db, marked)
    earlier = trash.delete("notes", 2)
    (hold,) = trash.hold_row("users", 1, "case 114", by="kim", scope="red")
    assert (str(hold.row), hold.reason, hold.placed_by, hold.scope) == ('users 1 ("Aiko")', "case 114", "kim", "red")
    assert trash.hold_row("users", 1, "case 114", by="kim", scope="red") == (hold,)
    trash.hold_row("users", 3)
    db.run("INSERT INTO notes (id, user_id) VALUES (5, 1)")
    before = db.snapshot()
    for table, key in (("users", 1), ("teams", 1), ("notes", 2), ("notes", 5), ("tags", 1)):
        assert held_by(trash, table, key) == [1]
        with pytest.raises(OnHold, match="reprieve release users 1") as refusal:
            trash.erase(table, key)
        assert (refusal.value.rows, refusal.value.deletions) == ((hold.row,), ())
    assert db.snapshot() == before
    with pytest.raises(OnHold, match="Aiko"):
        trash.purge(deletion=earlier)

    trash.delete("notes", 3)
    tag, user, team = (trash.delete(table, 1) for table in ("tags", "users", "teams"))
    assert held_by(trash, "tags", 1) == [1]
    for dry_run in (True, False):
        result = trash.purge(older_than="0", dry_run=dry_run)
        assert (result.counts, result.held, result.holds, result.held_rows) == ({"notes": 1}, 4, (), (hold.row,))
    trash.restore([team.id, user.id])
    assert trash.purge(older_than="0").counts == {}
    trash.restore([tag.id, earlier.id])
    assert trash.erase("users", 2).counts == {"users": 1}
    with pytest.raises(Refused, match="legal hold on a row of users"):
        trash.uninstall()

    second = trash.hold_row("users", 1, "tax")[-1]
    assert [each.number for each in trash.release_row("users", 1, hold=second.number, by="lee")] == [second.number]
    assert held_by(trash, "users", 1) == [1]
    for key, number in ((9, None), (1, 99)):
        with pytest.raises(NotFound):
            trash.release_row("users", key, hold=number)
    trash.release_row("users", [1, 3], by="max")
    history = [(each.reason, each.placed_by, each.released_by) for each in trash.row_holds("users", 1)]
    assert history == [(None, "kim", "max"), (None, None, "lee")]
    assert trash.erase("users", 1).counts == {"users": 1, "notes": 3}
    trash.purge(deletion=trash.delete("users", 3))
    assert [(each.row.key, each.released_by) for each in trash.row_holds()] == [({}, "max"), ({}, "max"), ({}, "lee")]
    trash.uninstall()


def test_a_hold_follows_its_row_and_not_the_key(db):
    trash = create(db)
    trash.hold_row("users", 1)
    first = trash.delete("users", 1)
    db.run("INSERT INTO users VALUES (1, 'Dora', 2)")
    assert (held_by(trash, "users", 1, pick="current"), held_by(trash, "users", 1, pick=first.id)) == ([], [1])
    second = trash.delete("users", 1)
    trash.restore(first.id)
    assert held_by(trash, "users", 1, pick="current") == [1]
    trash.release_row("users", 1)
    trash.purge(deletion=second)

    trash.hold_row("users", 1)
    db.run("UPDATE users SET id = 7 WHERE id = 1")
    assert (held_by(trash, "notes", 1), held_by(trash, "users", 2)) == ([7], [])
    db.run("INSERT INTO users VALUES (1, 'Emil', 2)")
    assert held_by(trash, "notes", 1) and not held_by(trash, "users", 2)
    note = trash.delete("notes", 1)
    assert trash.purge(older_than="0").held == 1
    trash.restore(note.id)

    db.run("DELETE FROM users WHERE id = 1", "UPDATE users SET name = 'Aiko T.' WHERE id = 7")
    assert held_by(trash, "users", 2), "it could be any of them by now"
    assert len(trash.release_row("users", 1)) == 1
    assert not held_by(trash, "users", 7)


def test_a_hold_covers_owned_parents_and_the_rows_that_an_erase_would_blank(db):
    create(db)
    config = {"links": {"users.team_id": {"owns": True}}, "tables": {"notes": {"personal": ["user_id"]}}}
    trash = db.trash(config)
    trash.hold_row("tags", 1)
    assert (held_by(trash, "notes", 1), held_by(trash, "notes", 2)) == ([1], [])
    trash.delete("tags", 1)
    assert held_by(trash, "notes", 1) == [1]
    trash.hold_row("users", 3)
    assert trash.delete("users", 3).counts == {"users": 1, "notes": 1, "teams": 1}
    assert trash.purge(older_than="0").counts == {}


@pytest.mark.engines("sqlite")
def test_a_hold_stops_a_purge_that_has_begun_and_outlasts_migrations(db):
    trash = create(db)
    trash.delete("notes", 3), trash.delete("notes", 1)
    result = trash.purge(older_than="0", batch_size=1, progress=lambda _: trash.hold_row("users", 1))
    assert (result.counts, result.held) == ({"notes": 1}, 1)
    with pytest.raises(Refused, match="a row of users is on legal hold"):
        trash.install(exclude=["notes"])
    db.run("ALTER TABLE users RENAME TO people", "ALTER TABLE people RENAME COLUMN id TO number")
    trash = Trash(db.engine)
    trash.install(rename={"users": "people", "people.id": "number"})
    assert [str(row) for row in trash.preview_erase("notes", 2).held_rows] == ['people 1 ("Aiko")']
    assert trash.preview_erase("people", 2).held_rows == ()
