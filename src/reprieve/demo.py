"""Samples to try reprieve on: a team planner for deleting and restoring, and a shop for a privacy request."""

from __future__ import annotations

import os
import sqlite3
from collections.abc import Sequence
from contextlib import closing
from datetime import date, timedelta
from pathlib import Path

import sqlalchemy as sa

from reprieve.config import Config
from reprieve.trash import Trash

ARCHIVED = 50_000
PLANNER = sa.MetaData()
sa.Table(
    "resources",
    PLANNER,
    sa.Column("id", sa.Integer, primary_key=True, autoincrement=False),
    sa.Column("name", sa.Unicode(100), nullable=False),
    sa.Column("role", sa.Unicode(100), nullable=False),
    sa.Column("email", sa.Unicode(100), nullable=False, unique=True),
)
sa.Table(
    "projects",
    PLANNER,
    sa.Column("id", sa.Integer, primary_key=True, autoincrement=False),
    sa.Column("name", sa.Unicode(100), nullable=False),
    sa.Column("client", sa.Unicode(100), nullable=False),
)
sa.Table(
    "assignments",
    PLANNER,
    sa.Column("id", sa.Integer, primary_key=True, autoincrement=False),
    sa.Column("resource_id", sa.ForeignKey("resources.id", ondelete="CASCADE"), nullable=False, index=True),
    sa.Column("project_id", sa.ForeignKey("projects.id", ondelete="CASCADE"), nullable=False, index=True),
    sa.Column("title", sa.Unicode(100), nullable=False),
    sa.Column("starts_on", sa.Date, nullable=False),
    sa.Column("hours", sa.Integer, nullable=False),
)

_TASKS = {
    "Designer": ("User interviews", "Wireframes", "Visual design", "Usability test", "アイコン制作"),
    "Backend developer": ("Data model", "API endpoints", "Load test", "決済連携"),
    "Frontend developer": ("Page templates", "Accessibility pass", "Offline mode", "多言語対応"),
    "Project manager": ("Kick-off", "Sprint planning", "Client review", "要件定義"),
    "QA engineer": ("Test plan", "Regression run", "受け入れテスト"),
}
_PROJECTS = (
    ("Website relaunch", "Harbour Books"),
    ("Mobile ordering", "Kissa Komorebi"),
    ("在庫管理システム", "青葉物流"),
    ("Billing migration", "Lindqvist Energy"),
    ("採用サイト", "さくら製菓"),
)
# The last field is how many assignments the person has on each project, in the order above.
_PEOPLE = (
    ("Aiko Tanaka", "Designer", "aiko", (4, 5, 2, 0, 3)),
    ("佐藤 健", "Backend developer", "ken", (2, 3, 4, 2, 0)),
    ("Marta Kowalska", "Project manager", "marta", (3, 2, 0, 3, 0)),
    ("鈴木 陽菜", "Frontend developer", "hina", (3, 0, 2, 0, 4)),
    ("Daniel Okafor", "Backend developer", "daniel", (0, 2, 1, 4, 0)),
    ("José Álvarez", "QA engineer", "jose", (1, 3, 0, 2, 1)),
    ("高橋 大輔", "Project manager", "daisuke", (0, 0, 4, 0, 2)),
    ("Priya Nair", "Frontend developer", "priya", (0, 4, 0, 1, 0)),
    ("Emi Nakamura", "Designer", "emi", (0, 0, 0, 0, 0)),
)
_SHOP = """
CREATE TABLE addresses (id integer PRIMARY KEY, street text NOT NULL, city text NOT NULL);
CREATE TABLE customers (
    id integer PRIMARY KEY, name text NOT NULL, email text NOT NULL UNIQUE, phone text,
    address_id integer REFERENCES addresses
);
CREATE TABLE invoices (
    id integer PRIMARY KEY, customer_id integer NOT NULL REFERENCES customers,
    billed_to text NOT NULL, total integer NOT NULL
);
CREATE TABLE photos (
    id integer PRIMARY KEY, customer_id integer NOT NULL REFERENCES customers ON DELETE CASCADE, path text NOT NULL
);
INSERT INTO addresses VALUES (1, '4 Maple Row', 'Leeds'), (2, '9 Quay Street', 'Cork'), (3, '1 Hill Road', 'Kobe');
INSERT INTO customers VALUES
    (1, 'Nadia Haddad', 'nadia@example.com', '555-0101', 1),
    (2, 'Liam Byrne', 'liam@example.com', '555-0102', 2),
    (3, 'Yui Mori', 'yui@example.com', NULL, 3);
INSERT INTO invoices VALUES (1, 1, 'Nadia Haddad', 120), (2, 2, 'Liam Byrne', 45), (3, 1, 'Nadia Haddad', 80);
INSERT INTO photos VALUES (1, 1, 'nadia-portrait.jpg'), (2, 1, 'nadia-garden.jpg'), (3, 2, 'liam-boat.jpg');
"""


def create_planner(engine: sa.Engine) -> None:
    """Create and fill the planner's tables, with work that starts this week."""
    monday = date.today() - timedelta(days=date.today().weekday())
    work = [
        (resource, project, title, monday + timedelta(weeks=project - 1 + 2 * step), 8 * (1 + (resource + step) % 5))
        for resource, (_, role, _, load) in enumerate(_PEOPLE, 1)
        for project, count in enumerate(load, 1)
        for step, title in enumerate(_TASKS[role][:count])
    ]
    rows: dict[str, Sequence[tuple[object, ...]]] = {
        "resources": [(name, role, f"{login}@example.com") for name, role, login, _ in _PEOPLE],
        "projects": _PROJECTS,
        "assignments": sorted(work, key=lambda assignment: assignment[3]),
    }
    with engine.begin() as connection:
        PLANNER.create_all(connection, checkfirst=False)
        for name, values in rows.items():
            numbered = [(number, *row) for number, row in enumerate(values, 1)]
            connection.execute(PLANNER.tables[name].insert().values(numbered))


def _add_archive(engine: sa.Engine) -> None:
    """Add a project with so many assignments that deleting it is work for the background."""
    resource, project, tables = len(_PEOPLE) + 1, len(_PROJECTS) + 1, PLANNER.tables
    shared = {"resource_id": resource, "project_id": project, "title": "Support ticket", "hours": 1}
    work = [{**shared, "id": 1_000 + n, "starts_on": date(2015, 1, 1) + timedelta(n // 20)} for n in range(ARCHIVED)]
    with engine.begin() as connection:
        connection.execute(tables["resources"].insert().values((resource, "Help desk", "Support", "help@example.com")))
        connection.execute(tables["projects"].insert().values((project, "Archive", "Earlier years")))
        connection.execute(tables["assignments"].insert(), work)


def open_planner(database: str | os.PathLike[str], *, archive: bool = False) -> Trash:
    """Create the planner at a SQLAlchemy URL or in a new SQLite file, and install reprieve on it.

    Resources and projects are marked, and assignments are moved. No reprieve.toml is read. `archive` adds one large
    project.
    """
    location = os.fspath(database)
    engine = sa.create_engine(location if "://" in location else sa.URL.create("sqlite", database=location))
    try:
        create_planner(engine)
        if archive:
            _add_archive(engine)
    finally:
        engine.dispose()
    trash = Trash(location, config=Config())
    trash.install(mark=["resources", "projects"])
    return trash


def create_shop(folder: Path) -> None:
    """Create a new folder with shop.db, on which nothing is installed, and an empty file for each of its photos."""
    folder.mkdir()
    (folder / "uploads").mkdir()
    with closing(sqlite3.connect(folder / "shop.db")) as connection:
        connection.executescript(_SHOP)
        for (path,) in connection.execute("SELECT path FROM photos"):
            (folder / "uploads" / path).touch()


def live_rows(trash: Trash) -> dict[str, list[dict[str, object]]]:
    """Return every value of the planner's live rows, to compare one moment with another."""
    return {name: [row.values for row in trash.browse(name, limit=1000)] for name in PLANNER.tables}
