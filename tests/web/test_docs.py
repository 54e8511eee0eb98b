"""docs/console.md, run as it is written."""

import re
import tomllib
from types import SimpleNamespace

import pytest

from reprieve.config import load_config
from tests.support import manual
from tests.support.browser import serving

pytestmark = pytest.mark.engines("sqlite")
MANUAL = "docs/console.md"


def test_the_script_drives_the_mounted_application(browser, planner, db, monkeypatch):
    monkeypatch.setenv("REPRIEVE_DB", db.url)
    names = {"current_user": lambda request: SimpleNamespace(name="ken", is_staff=True)}
    exec(manual.examples(MANUAL, "python")[0], names)
    with serving(names["app"]) as address, browser.new_page() as page:
        page.goto(f"{address}/trash/trash")
        counts = page.evaluate(
            f"async () => {{ {manual.examples(MANUAL, 'js')[0]}; return [plan.counts, undone.counts]; }}"
        )
    assert counts == [{"resources": 1, "assignments": 14}] * 2
    assert (planner.deletion(1).by, planner.deletion(1).state) == ("ken", "restored")


def test_the_settings_are_valid():
    scoped, masked = (load_config(tomllib.loads(text)) for text in manual.examples(MANUAL, "toml"))
    assert scoped.table("projects").scope and masked.table("resources").masked


def test_every_operation_is_listed(console):
    paths = console.read("/api/openapi.json")["paths"]
    assert set(re.findall(r"`(GET|POST) (\S+)`", manual.page(MANUAL))) == {
        (verb.upper(), path) for path in paths for verb in paths[path]
    }
