import pytest

from reprieve.demo import open_planner
from tests.support.browser import chromium
from tests.support.ministack import ministack  # noqa: F401
from tests.web.support import Console


@pytest.fixture
def planner(db):
    with open_planner(db.url) as trash:
        yield trash


@pytest.fixture
def console(planner):
    return Console(planner)


@pytest.fixture(scope="module")
def browser():
    with chromium() as running:
        yield running
