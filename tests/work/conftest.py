import pytest

from reprieve.sql.verbs import restore_job


@pytest.fixture
def tenants(db, monkeypatch):
    """Two tenants of 3 projects with 4 tasks each, and a note on each tenant. All deletions count as large."""
    monkeypatch.setattr(restore_job, "TRIED_ROWS", 2)
    tasks = ", ".join(f"({n}, {(n - 1) // 4 + 1}, 't{n}')" for n in range(1, 25))
    db.run(
        "CREATE TABLE tenants (id int PRIMARY KEY, name varchar(20))",
        """CREATE TABLE projects (id int PRIMARY KEY, tenant int,
           FOREIGN KEY (tenant) REFERENCES tenants (id) ON DELETE CASCADE)""",
        """CREATE TABLE tasks (id int PRIMARY KEY, project int, code varchar(9) UNIQUE,
           FOREIGN KEY (project) REFERENCES projects (id) ON DELETE CASCADE)""",
        """CREATE TABLE notes (id int PRIMARY KEY, tenant int,
           FOREIGN KEY (tenant) REFERENCES tenants (id) ON DELETE SET NULL)""",
        "INSERT INTO tenants VALUES (1, 'Acme'), (2, 'Bolt')",
        "INSERT INTO projects VALUES (1, 1), (2, 1), (3, 1), (4, 2), (5, 2), (6, 2)",
        f"INSERT INTO tasks VALUES {tasks}",
        "INSERT INTO notes VALUES (1, 1), (2, 2)",
    )
    return db


def work_until(trash, reached, **options):
    """Work in batches of one row, until something is true."""
    work = trash.work(batch_size=1, stop=reached, **options)
    assert reached()
    return work
