import doctest
import os
import re
import shlex
import shutil
import sqlite3
import sys
from contextlib import closing
from pathlib import Path

import pytest

from reprieve.cli import run
from reprieve.cli.terminal import Terminal
from tests.support import manual


@pytest.mark.parametrize(
    ("page", "states"), [("privacy", ["erased", "purged"]), ("retention", ["restorable", "purged"])]
)
def test_the_examples_run_in_order(tmp_path, monkeypatch, page, states):
    monkeypatch.chdir(tmp_path)
    names = {}
    for example in manual.examples(f"docs/{page}.md", "python"):
        exec(example, names)
    with names["trash"] as trash:
        assert [entry.state for entry in trash.deletions(state=None)] == states


def test_the_worked_request_prints_what_is_shown_and_leaves_no_trace(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("REPRIEVE_DB", raising=False)
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.setenv("COLUMNS", "200")
    monkeypatch.setattr(Terminal, "interactive", True)
    monkeypatch.setattr(Terminal, "_answer", lambda terminal: terminal.line("y") or "y")

    def enter(folder):
        os.chdir(folder)
        Path("reprieve.toml").write_text(manual.examples("docs/privacy.md", "toml")[0])
        Path("remove_files.py").write_text(manual.examples("docs/events.md", "python")[0])

    others = {"cd": enter, "cp": shutil.copy, "ls": lambda folder: print(*os.listdir(folder))}
    for step in re.split(r"(?m)^\$ ", "".join(manual.examples("docs/privacy.md", "console")))[1:]:
        command, _, expected = step.partition("\n")
        program, *arguments = shlex.split(command)
        if program == "reprieve":
            assert run(arguments) == 0, capsys.readouterr()
        else:
            others[program](*arguments)
        shown = "".join(reversed(capsys.readouterr()))
        assert doctest.OutputChecker().check_output(expected, shown, doctest.ELLIPSIS), f"{command}\n{shown}"

    hers = re.compile(rb"(?i)nadia|haddad|maple|leeds|555-0101")
    assert hers.search(Path("backup.db").read_bytes())
    assert not any(hers.search(file.read_bytes()) for file in (*Path().glob("shop.db*"), Path("erasures.jsonl")))
    with closing(sqlite3.connect("shop.db")) as connection:
        assert connection.execute("SELECT count(*), sum(total) FROM invoices").fetchall() == [(3, 245)]
    assert (run(["demo", "--shop", "uploads"]), run(["demo", "--shop", "new", "--serve"])) == (2, 2)
