"""Run project/cases with Django's own test runner, which also shows that test databases get a trash."""

import re

import pytest

from tests.support.browser import chromium
from tests.support.servers import find_program


def run(site, *labels, **environment):
    report = site.manage("test", "--noinput", *labels, **environment)
    assert re.search(r"Ran [1-9]\d* tests?", report), report


def test_the_orm_and_the_admin(shop):
    run(shop, "cases")


def test_every_kind_of_migration_forwards_and_backwards(site):
    run(site, "cases.migrating", "--settings=bare_settings")


def test_a_project_without_time_zones(shop):
    run(shop, "cases", "--tag=clock", USE_TZ="0")


@pytest.mark.engines("sqlite")
def test_the_admin_in_a_browser(shop):
    with chromium():  # It skips the test, or in CI fails it, if there is none.
        program = find_program("chromium", "chromium-browser", "google-chrome")
    run(shop, "cases.browser", CHROMIUM=program)
