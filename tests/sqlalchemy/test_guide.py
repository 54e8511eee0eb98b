"""docs/sqlalchemy.md, run as it is written."""

import doctest
import re
import sys
import types

import pytest
import sqlalchemy as sa

from tests.sqlalchemy.test_alembic import Project
from tests.support.manual import page

# Scripts and transcripts alternate, and have to run in the page's order.
BLOCKS = re.findall(r"```(\w+)\n(.*?)```", page("docs/sqlalchemy.md"), re.DOTALL)


@pytest.fixture
def guide(tmp_path, monkeypatch):
    """Run the examples in order, and return their names."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setitem(sys.modules, "guide", module := types.ModuleType("guide"))
    for language, code in BLOCKS:
        if language == "python":
            exec(code, vars(module))
        elif language == "pycon":
            examples = doctest.DocTestParser().get_doctest(code, {}, "guide", None, 0)
            examples.globs = vars(module)
            assert not doctest.DocTestRunner().run(examples, clear_globs=False).failed
    yield module
    module.engine.dispose()


def test_the_examples_run_and_the_migration_is_what_autogenerate_writes(guide, tmp_path):
    assert guide.trash.deletions()[0].by == "self-service"
    with guide.engine.begin() as connection:
        connection.execute(sa.text("ALTER TABLE orders ADD COLUMN note text"))
    guide.trash.install()
    project = Project(types.SimpleNamespace(url=guide.engine.url), tmp_path)
    project.config.attributes |= {"base": guide.Base, "batch": False}
    written = project.generate().read_text()
    (shown,) = (code for language, code in BLOCKS if language == "py" and "def upgrade" in code)
    assert shown.partition("\n")[2] in written
    project.upgrade()
