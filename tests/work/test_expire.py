"""`expire` deletes the rows that are certainly old enough, and no other."""

from datetime import UTC, datetime, timedelta, timezone

import pytest

import reprieve
from reprieve.sql.verbs import expire

NOW = datetime.now(UTC)


def ago(**span):
    return f"{NOW - timedelta(**span):%Y-%m-%d %H:%M:%S}"


def expiring(**tables):
    return {"tables": {name: {"expire": {"column": "made", "after": "10d", **more}} for name, more in tables.items()}}


def fill(db, table, kind, values, key="id int PRIMARY KEY"):
    db.run(f"CREATE TABLE {table} ({key}, made {kind})")
    for number, value in enumerate(values, 1):
        db.run(f"INSERT INTO {table} VALUES ({number}, {value!r})".replace("None", "NULL").replace(":", r"\:"))


def test_old_rows_go_to_the_trash_in_batches_and_blocked_ones_stay(db):
    fill(db, "logs", "{stamp}", [ago(days=30)] * 8 + [ago(days=9), None])
    fill(db, "visits", "{stamp}", [ago(days=30), ago(days=29), ago(days=28), ago(days=1)], key="id int")
    db.run(
        "ALTER TABLE logs ADD COLUMN reply_to int REFERENCES logs (id)",
        "UPDATE logs SET reply_to = 1 WHERE id = 8",
        "UPDATE logs SET reply_to = 5 WHERE id = 9",
        "CREATE TABLE tags (id int PRIMARY KEY, log int, FOREIGN KEY (log) REFERENCES logs (id) ON DELETE CASCADE)",
        "CREATE TABLE cases (id int PRIMARY KEY, tag int, FOREIGN KEY (tag) REFERENCES tags (id))",
        "INSERT INTO tags VALUES (1, 2), (2, 3)",
        "INSERT INTO cases VALUES (1, 2)",
    )
    db.trash(expiring(logs={}, visits={}))
    trash, told = reprieve.Trash(db.engine), []
    trash.after_delete(told.append)
    assert trash.status().backlog.expiring == {"logs": 8, "visits": 3}

    work = trash.work(batch_size=2)
    assert (db.live("logs"), db.live("visits"), db.live("tags")) == ([3, 5, 9, 10], [4], [2])
    assert work.expired == {"logs": 6, "tags": 1, "visits": 3}
    (problem,) = work.problems
    assert (problem.task, problem.table) == ("expire", "logs")
    assert "2 logs" in problem.message
    assert [each.id for each in told] == [each.id for each in trash.deletions()][::-1]
    assert {(each.roots <= 2, each.reason, each.where[:11]) for each in told} == {(True, "expired", "made before")}

    restored = trash.restore_row("logs", 4)
    assert restored.expiring == {"logs": 1}
    assert trash.work().expired == {"logs": 1}


def test_a_value_without_a_zone_has_to_be_old_in_every_zone_unless_one_is_named(db):
    plain = "timestamp" if db.kind == "postgresql" else "datetime"
    times = [ago(days=10, hours=13), ago(days=10, hours=1), ago(days=10, hours=-8), ago(days=10, hours=-10)]
    for table in ("anywhere", "utc", "tokyo"):
        fill(db, table, plain, times)
    fill(db, "days", "date", [ago(days=11)[:10], ago(days=10)[:10]])
    seconds = int(NOW.timestamp())
    fill(db, "numbers", "bigint", [(seconds - 11 * 86400) * 1000, (seconds - 9 * 86400) * 1000, seconds, 0])
    fill(db, "instants", {"postgresql": "timestamptz", "mysql": "timestamp NULL", "sqlite": "text"}[db.kind], [])
    earlier = {
        "postgresql": "now() - interval '{} hours'",
        "mysql": "now() - interval {} hour",
        "sqlite": "datetime('now', '-{} hours') || 'Z'",
    }[db.kind]
    db.run(f"INSERT INTO instants VALUES (1, {earlier.format(241)}), (2, {earlier.format(239)})")
    zones = {"utc": {"zone": "UTC"}, "tokyo": {"zone": "Asia/Tokyo"}, "days": {"zone": "UTC"}}
    work = db.trash(expiring(anywhere={}, instants={}, numbers={"unit": "ms"}, **zones)).work()
    left = {"anywhere": [2, 3, 4], "utc": [3, 4], "tokyo": [4], "days": [2], "numbers": [2, 3, 4], "instants": [2]}
    assert {table: db.live(table) for table in left} == left
    (problem,) = work.problems
    assert "In 1 number, made is not a number" in problem.message


@pytest.mark.engines("sqlite")
def test_sqlite_values_that_may_not_be_times_are_reported_and_stay(db):
    west = (NOW - timedelta(days=10, hours=-1)).astimezone(timezone(timedelta(hours=-11))).isoformat()
    east = (NOW - timedelta(days=10, hours=1)).astimezone(timezone(timedelta(hours=13))).isoformat()
    fill(
        db,
        "logs",
        "",
        [east, ago(days=12)[:10], west, "", 0, 1_000_000_000, 2451545.0, "12:30", "01/02/2001", "2001-13-45"],
    )
    (problem,) = db.trash(expiring(logs={})).work().problems
    assert db.live("logs") == [3, 4, 5, 6, 7, 8, 9, 10]
    assert "In 5 logs, made is not text like" in problem.message


@pytest.mark.engines("sqlite")
@pytest.mark.parametrize(
    ("kind", "setting", "message"),
    [
        ("integer", {}, "Say what it counts"),
        ("text", {"unit": "s"}, "unit is for numbers"),
        ("text", {"zone": "Mars/Olympus"}, "not a time zone"),
        ("text", {"after": "0"}, "every row"),
        ("text", {"after": "6m"}, "minutes or months"),
        ("text", {"column": "maid"}, "made"),
    ],
)
def test_a_setting_that_would_need_a_guess_is_refused(db, kind, setting, message):
    fill(db, "logs", kind, [])
    with pytest.raises(reprieve.ConfigError, match=message):
        db.trash(expiring(logs=setting))


def test_it_follows_a_renaming_and_a_vetoed_table_stops_no_other(db):
    for table in ("logs", "visits"):
        fill(db, table, "{stamp}", [ago(days=30), ago(days=1)])
    db.trash(expiring(logs={}, visits={})).suspend()
    db.run("ALTER TABLE visits RENAME COLUMN made TO seen", "ALTER TABLE visits ADD COLUMN made {stamp}")
    db.run(f"UPDATE visits SET made = '{ago(days=99)}'".replace(":", r"\:"))
    trash = reprieve.Trash(db.engine)
    trash.install(rename={"visits.made": "seen"})

    @trash.before_delete
    def veto(plan):
        if plan.table == "logs":
            raise reprieve.Vetoed("Not during the audit.")

    (problem,) = trash.work().problems
    assert (db.live("logs"), db.live("visits")) == ([1, 2], [2])
    assert "Not during the audit." in problem.message
    assert db.trash({"links": {}}).work().expired == {}


def test_a_row_with_many_descendants_becomes_one_job(tenants, monkeypatch):
    monkeypatch.setattr(expire, "MOST_DESCENDANTS", 10)
    tenants.run("ALTER TABLE tenants ADD COLUMN made {stamp}", "DELETE FROM projects WHERE id > 4")
    tenants.run("UPDATE tenants SET made = '2001-01-01'")
    trash = tenants.trash(expiring(tenants={}))
    work = trash.work()
    assert (work.expired, work.problems) == ({"tenants": 1, "projects": 1, "tasks": 4}, ())
    assert [(each.counts, each.reason) for each in work.finished] == [
        ({"tenants": 1, "projects": 3, "tasks": 12}, "expired")
    ]
