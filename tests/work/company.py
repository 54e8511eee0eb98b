"""A schema with each shape that a job has to take apart, and ways to watch a job on it."""

from collections import Counter

import sqlalchemy as sa

WAYS = {"moved": (), "marked above": ("orgs", "projects")}


def refers(column, parent, action="CASCADE"):
    return f"FOREIGN KEY ({column}) REFERENCES {parent} (id) ON DELETE {action}"


def create(db):
    """Org 1 has users 1 to 3, and projects 1 to 3 with tasks 1 to 30, two tags on each. Org 2 has a little of each.

    Tasks reach their org by two ways, form chains, and restrict the deletion of their authors. Tags have no key.
    """
    tasks = (f"({n}, {1 + n // 31}, {(n + 9) // 10}, {1 + n % 3 if n < 31 else 4}, NULL, 't{n}')" for n in range(1, 34))
    db.run(
        "CREATE TABLE orgs (id int PRIMARY KEY, name varchar(20))",
        f"CREATE TABLE users (id int PRIMARY KEY, org int, email varchar(40), {refers('org', 'orgs')})",
        f"CREATE TABLE projects (id int PRIMARY KEY, org int, lead_id int, {refers('org', 'orgs')}, "
        f"{refers('lead_id', 'users', 'SET NULL')})",
        f"CREATE TABLE tasks (id int PRIMARY KEY, org int, project int, author int, above int, code varchar(9) UNIQUE, "
        f"{refers('org', 'orgs')}, {refers('project', 'projects')}, {refers('author', 'users', 'NO ACTION')}, "
        f"{refers('above', 'tasks')})",
        f"CREATE TABLE tags (task int, word varchar(9), {refers('task', 'tasks')})",
        f"CREATE TABLE logs (id int PRIMARY KEY, org int, who int, {refers('org', 'orgs', 'SET NULL')}, "
        f"{refers('who', 'users', 'SET NULL')})",
        "INSERT INTO orgs VALUES (1, 'Acme'), (2, 'Bolt')",
        "INSERT INTO users VALUES (1, 1, 'a@x.org'), (2, 1, 'b@x.org'), (3, 1, 'c@x.org'), (4, 2, 'd@x.org')",
        "INSERT INTO projects VALUES (1, 1, 1), (2, 1, 2), (3, 1, 3), (4, 2, 1)",
        f"INSERT INTO tasks VALUES {', '.join(tasks)}",
        "UPDATE tasks SET above = id - 1 WHERE id BETWEEN 22 AND 30",
        "INSERT INTO tags SELECT id, 'x' FROM tasks UNION ALL SELECT id, 'x' FROM tasks",
        "INSERT INTO logs SELECT id, org, author FROM tasks",
    )


def stored(db, *stamps):
    """Return every row, reprieve's copies and records too, with some stamps replaced by their positions."""
    inspector, found = sa.inspect(db.engine), {}
    names = [f'"{name}"' for name in inspector.get_table_names() if not name.startswith("reprieve_")]
    own = inspector.get_table_names("reprieve" if db.kind == "postgresql" else None)
    prefix = "reprieve." * (db.kind == "postgresql")
    names += [prefix + name for name in own if name.removeprefix("reprieve_").startswith(("trash_", "unlinks_"))]
    spellings = {stamp.strftime("%M:%S.%f"): number for number, stamp in enumerate(stamps)}

    def comparable(value):
        text = value.strftime("%M:%S.%f") if hasattr(value, "strftime") else str(value)[-12:]
        return ("stamp", spellings[text]) if text in spellings else value

    with db.engine.connect() as connection:
        for name in names:
            rows = connection.execute(db.sql(f"SELECT * FROM {name}")).mappings()
            found[name] = Counter(
                tuple(comparable(value) for column, value in row.items() if column != "reprieve_id") for row in rows
            )
    return found


def work_until(trash, job, reached, size=4):
    """Leave a job unfinished as soon as something is true."""
    work = trash.work(jobs=job.id, batch_size=size, stop=reached)
    assert reached() and trash.job(job.id), work


def finish(trash, job, size=8):
    work = trash.work(jobs=job.id, batch_size=size)
    assert not work.problems
    return work.finished[0]
