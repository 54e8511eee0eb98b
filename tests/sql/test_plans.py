"""However misleading the statistics, the database's work follows the size of the job."""

from contextlib import contextmanager

import pytest
import sqlalchemy as sa

ROWS = 2_000
READS = "SELECT sum(seq_tup_read + coalesce(idx_tup_fetch, 0)) FROM pg_stat_xact_user_tables"


@pytest.fixture
def forum(db):
    """Each user has a topic. Each topic has a post, which another user has edited, and a link."""
    db.run(
        "CREATE TABLE users (id integer PRIMARY KEY)",
        "CREATE TABLE topics (id integer PRIMARY KEY, user_id int NOT NULL REFERENCES users ON DELETE CASCADE)",
        "CREATE TABLE posts (id integer PRIMARY KEY, topic_id int NOT NULL REFERENCES topics ON DELETE CASCADE, "
        "editor_id int REFERENCES users ON DELETE SET NULL)",
        "CREATE TABLE links (id integer PRIMARY KEY, topic_id int REFERENCES topics ON DELETE SET NULL)",
        "CREATE INDEX topics_user ON topics (user_id)",
        "CREATE INDEX posts_topic ON posts (topic_id)",
        "CREATE INDEX posts_editor ON posts (editor_id)",
        "CREATE INDEX links_topic ON links (topic_id)",
    )
    return db


def fill(db, first, last):
    numbers = f"WITH RECURSIVE c(n) AS (SELECT {first} UNION ALL SELECT n + 1 FROM c WHERE n < {last}) SELECT"
    values = {
        "users (id)": "n",
        "topics (id, user_id)": "n, n",
        "posts (id, topic_id, editor_id)": f"n, n, {first + last} - n",
        "links (id, topic_id)": "n, n",
    }
    db.run(*(f"INSERT INTO {table} {numbers} {row} FROM c" for table, row in values.items()))


@contextmanager
def effort(db):
    """Yield a list that sums to SQLite's steps, in tens, or to the rows that a large job reads on PostgreSQL."""
    counted = []

    def count_steps(raw, _):
        raw.set_progress_handler(lambda: counted.append(1), 10)

    def count_reads(connection, cursor, statement, *_):
        if statement.startswith("DROP TABLE"):  # A temporary table takes its counters with it.
            counted[:] = [max(*counted, 0, cursor.execute(READS).fetchone()[0])]

    listener = ("connect", count_steps) if db.kind == "sqlite" else ("before_cursor_execute", count_reads)
    db.engine.dispose()
    sa.event.listen(db.engine, *listener)
    yield counted
    sa.event.remove(db.engine, *listener)
    db.engine.dispose()


@pytest.mark.engines("sqlite")
@pytest.mark.parametrize("analysed", [False, True])
def test_a_small_job_does_not_read_a_large_deletion(forum, install, analysed):
    fill(forum, 1, ROWS * 5)
    trash = install()
    trash.delete("users", where=f"id > {ROWS * 3}")
    forum.run(*["ANALYZE"] * analysed)
    trash.preview("users", 1)
    with effort(forum) as counted:
        trash.restore(trash.delete("users", 1).id)
        trash.delete("users", [1, 2])
        trash.restore_row("users", 1)
    assert 0 < sum(counted) < ROWS


@pytest.mark.engines("postgresql", "sqlite")
@pytest.mark.parametrize("analysed", ["never", "when small", "when emptied", "before each step"])
def test_a_large_job_does_not_compare_every_pair_of_rows(forum, install, analysed):
    trash = install()
    if forum.kind == "postgresql":  # Only the test decides when statistics are gathered.
        tables = forum.rows("SELECT relid::regclass::text FROM pg_stat_user_tables")
        forum.run(*(f"ALTER TABLE {table} SET (autovacuum_enabled = false)" for (table,) in tables))
    fill(forum, 1, 30)
    trash.delete("users", 1)
    forum.run(*["ANALYZE"] * (analysed == "when small"))
    fill(forum, 31, ROWS)

    def check(step, *arguments, **options):
        forum.run(*["ANALYZE"] * (analysed == "before each step"))
        with effort(forum) as counted:
            result = step(*arguments, **options)
        assert 0 < sum(counted) < ROWS * 150
        return result

    for _ in range(2):
        check(trash.restore, check(trash.delete, "users", where="id > 100").id)
        forum.run(*["ANALYZE"] * (analysed == "when emptied"))  # The trash has many pages then, and hardly a row.


@pytest.mark.engines("postgresql")
def test_an_export_of_a_new_deletion_does_not_compare_every_pair_of_rows(forum, install, tmp_path):
    """No counter has the comparisons, so the test sets a timeout that only so many would reach."""
    forum.run("ALTER TABLE posts ADD reply_to int REFERENCES posts ON DELETE CASCADE")
    forum.run("CREATE INDEX posts_reply ON posts (reply_to)")
    trash, rows = install(), ROWS * 20
    fill(forum, 1, rows)
    forum.run("DELETE FROM links", "UPDATE topics SET user_id = 1", "UPDATE posts SET editor_id = NULL", "ANALYZE")
    trash.delete("users", 1)
    with forum.engine.begin() as connection:
        connection.exec_driver_sql("SET LOCAL statement_timeout = '5s'")
        export = trash.using(connection).export("users", 1, out=tmp_path / "rows.zip")
    assert export.counts == {"users": 1, "topics": rows, "posts": rows}


@pytest.mark.engines("sqlite")
def test_a_job_does_not_read_all_unlink_records_for_each_row(forum, install):
    trash = install()
    fill(forum, 1, ROWS)
    forum.run("UPDATE topics SET user_id = 1", "DELETE FROM posts")
    job = trash.delete("users", 1, background=True)
    with effort(forum) as counted:
        (deletion,) = trash.work(jobs=job.id, batch_size=200).finished
    assert deletion.unlinked == {"links": ROWS} and 0 < sum(counted) < ROWS * 150


@pytest.mark.engines("sqlite")
def test_the_applications_inserts_do_not_read_a_trash_that_has_grown(forum, install):
    fill(forum, 1, ROWS)
    trash = install()
    trash.delete("users", 1)
    forum.run("ANALYZE")
    trash.delete("users", where="id > 100")
    with effort(forum) as counted:
        fill(forum, ROWS + 1, ROWS + 10)
    assert 0 < sum(counted) < ROWS / 2


@pytest.mark.engines("postgresql")
@pytest.mark.superuser("only one can switch foreign keys off")
@pytest.mark.parametrize("enabled", [None, "", "REPLICA"])
def test_a_large_move_skips_foreign_key_checks_unless_a_trigger_would_notice(forum, enabled):
    fill(forum, 1, 600)
    if enabled is not None:
        forum.run(
            "CREATE TABLE seen (id int)",
            "CREATE FUNCTION see() RETURNS trigger LANGUAGE plpgsql AS "
            "'BEGIN INSERT INTO seen VALUES (OLD.id); RETURN NULL; END'",
            "CREATE TRIGGER see AFTER DELETE ON posts FOR EACH ROW EXECUTE FUNCTION see()",
            f"ALTER TABLE posts ENABLE {enabled} TRIGGER see",
        )
    trash = forum.trash({"triggers": "run"})
    scans = sa.text("SELECT seq_scan + idx_scan FROM pg_stat_xact_user_tables WHERE relname = 'topics'")
    with forum.engine.begin() as connection:
        before = connection.scalar(scans)
        assert trash.using(connection).delete("users", where="id > 0").counts["posts"] == 600
        assert connection.exec_driver_sql("SHOW session_replication_role").scalar() == "origin"
        assert (connection.scalar(scans) - before >= 600) == (enabled is not None)
    if enabled is not None:
        assert forum.column("SELECT count(*) FROM seen") == [0 if enabled else 600]
