"""Run the command line on the planner: in this process, or as a real process with or without a terminal."""

import json
import os
import shlex
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import pexpect
import pytest

from reprieve.cli import run
from reprieve.demo import create_planner


@dataclass
class Ran:
    status: int
    out: str
    err: str

    @property
    def json(self):
        parsed = json.loads(self.out)
        assert isinstance(parsed, dict)
        return parsed


@pytest.fixture(autouse=True)
def clean_environment(monkeypatch, tmp_path):
    for name in ("REPRIEVE_DB", "FORCE_COLOR", "TTY_COMPATIBLE", "COLUMNS", "PYTHONIOENCODING"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def cli(capsys):
    """Return a function that runs a command, typed as in a shell, with no terminal."""

    def invoke(command, *words, **options):
        capsys.readouterr()
        status = run([*shlex.split(command), *words], **options)
        return Ran(status, *capsys.readouterr())

    return invoke


@pytest.fixture
def shell():
    """Return a function that runs a command in a real shell, with no terminal."""

    def invoke(command, **environment):
        done = subprocess.run(
            command,
            shell=True,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            env=os.environ | environment,
            timeout=120,
        )
        return Ran(done.returncode, done.stdout, done.stderr)

    return invoke


class Typist(pexpect.spawn):
    def answer(self, question, answer):
        """Wait for a question, answer it, and return what was shown before it."""
        self.expect_exact(question)
        shown = self.before
        self.sendline(answer)
        return shown

    def finish(self):
        """Wait for the end, and return the exit status with what was shown since the last question."""
        self.expect(pexpect.EOF)
        self.close()
        return Ran(self.exitstatus, self.before.replace("\r\n", "\n"), "")


@pytest.fixture
def terminal():
    """Return a function that starts a shell command in a pseudo-terminal."""
    started = []

    def start(command):
        # No colour or emphasis, so that what is expected is plain text.
        environment = os.environ | {"TERM": "dumb"}
        arguments = ["-c", f"exec {command}"]
        started.append(Typist("/bin/sh", arguments, env=environment, encoding="utf-8", timeout=120))
        return started[-1]

    yield start
    for process in started:
        process.close(force=True)


@pytest.fixture
def bare_planner(db, monkeypatch):
    """The planner before `install`, named by REPRIEVE_DB."""
    create_planner(db.engine)
    monkeypatch.setenv("REPRIEVE_DB", db.url)
    return db


@pytest.fixture
def planner(bare_planner):
    bare_planner.trash(mark=["resources", "projects"])
    return bare_planner


@pytest.fixture
def strict_planner(bare_planner):
    """The planner with four invoices that restrict project 1, and a review that unlinks from resource 1."""
    bare_planner.run(
        "CREATE TABLE invoices (id int PRIMARY KEY, project_id int, FOREIGN KEY (project_id) REFERENCES projects (id))",
        "INSERT INTO invoices VALUES (1, 1), (2, 1), (3, 1), (4, 1)",
        """CREATE TABLE reviews (id int PRIMARY KEY, author_id int,
           FOREIGN KEY (author_id) REFERENCES resources (id) ON DELETE SET NULL)""",
        "INSERT INTO reviews VALUES (1, 1)",
    )
    bare_planner.trash()
    return bare_planner
