"""The README, and the pages of the manual that no feature's own tests run."""

import re
import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest

import reprieve
from tests.support.manual import ROOT, examples, page

PAGES = ["README.md", *(f"docs/{path.name}" for path in sorted((ROOT / "docs").glob("*.md")))]


@pytest.fixture
def shop(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("REPRIEVE_DB", raising=False)
    with closing(sqlite3.connect("shop.db")) as connection:
        connection.executescript("""
            CREATE TABLE users (id integer PRIMARY KEY, name text);
            CREATE TABLE orders (id integer PRIMARY KEY, user_id int REFERENCES users, total int, reference text);
            CREATE TABLE notes (id integer PRIMARY KEY, author_id int);
            CREATE TABLE tags (id integer PRIMARY KEY, kind text, target_id int);
            INSERT INTO users VALUES (42, 'Aiko');
            INSERT INTO orders VALUES (1, 42, 30, 'A-1'), (2, 42, 5, 'A-2');
            INSERT INTO notes VALUES (1, 42);
            INSERT INTO tags VALUES (1, 'order', 2), (2, 'user', 2);
        """)
    return tmp_path


@pytest.mark.parametrize(
    ("path", "states"), [("README.md", ["restored"]), ("docs/library.md", ["restored", "restorable", "restored"])]
)
def test_the_python_examples_run(shop, path, states):
    subprocess.run([sys.executable, "-c", "\n".join(examples(path, "python"))], check=True)
    with reprieve.Trash("shop.db") as trash:
        assert [deletion.state for deletion in trash.deletions(state=None)] == states


def test_the_sample_configuration_does_what_it_says(shop):
    (shop / "reprieve.toml").write_text(examples("docs/configuration.md", "toml")[0])
    with reprieve.Trash() as trash:
        trash.install()
        assert trash.preview("orders", 1).root.label == "A-1"
        deletion = trash.delete("users", 42)
    assert (deletion.counts, deletion.unlinked) == ({"users": 1, "orders": 2, "tags": 1}, {"notes": 1})
    assert (deletion.purge_at - deletion.stamp).days == 730


def test_the_transcript_is_the_demos():
    demo = subprocess.run([sys.executable, "-m", "reprieve", "demo"], check=True, capture_output=True, text=True).stdout
    for command in examples("README.md", "console")[0].split("\n\n"):
        assert re.sub(r"\d{4}-\d\d-\d\d", "", command) in re.sub(r"\d{4}-\d\d-\d\d", "", demo)


def test_every_public_name_is_in_the_manual():
    manual = page("docs/library.md") + page("docs/configuration.md")
    names = [
        *reprieve.__all__,
        *vars(reprieve.Trash),
        *reprieve.Config.__struct_fields__,
        *reprieve.TableConfig.__struct_fields__,
    ]
    assert [name for name in names if not name.startswith("_") and not re.search(rf"`\[?{name}\b", manual)] == []


@pytest.mark.parametrize("path", PAGES)
def test_links_lead_somewhere(path):
    assert path == "README.md" or f"({path})" in page("README.md")
    for target, anchor in re.findall(
        r"\]\((?!http)([^)#]*)#?([^)]*)\)", re.sub("```.*?```", "", page(path), flags=re.DOTALL)
    ):
        file = (ROOT / path).parent / target if target else ROOT / path
        assert file.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", page(file), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]
