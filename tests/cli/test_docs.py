"""docs/cli.md and the examples for scheduling, run as they are written."""

import configparser
import doctest
import re
import shlex
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from reprieve.cli import COMMANDS
from reprieve.cli.terminal import Terminal
from tests.support.manual import ROOT, examples, page

MANUAL = page("docs/cli.md")
UNIT = ROOT / "examples/systemd/reprieve-work.service"
TRANSCRIPT = "".join(examples("docs/cli.md", "console"))


def timeless(text):
    return re.sub(r"\d{4}-\d\d-\d\d( \d\d:\d\d)?", "DATE", text)


def test_the_transcript_is_what_the_commands_print(cli, monkeypatch):
    monkeypatch.setattr(Terminal, "interactive", True)
    monkeypatch.setattr(Terminal, "_answer", lambda terminal: terminal.line("y") or "y")
    for example in re.split(r"^\$ ", TRANSCRIPT, flags=re.MULTILINE)[1:]:
        command, _, expected = example.partition("\n")
        program, _, arguments = command.partition(" ")
        if program == "export":
            monkeypatch.setenv(*arguments.split("="))
            continue
        ran = cli(arguments)
        shown = timeless(ran.err + ran.out)
        assert ran.status == 0, f"{command}\n{shown}"
        assert doctest.OutputChecker().check_output(timeless(expected), shown, doctest.ELLIPSIS), f"{command}\n{shown}"


@pytest.mark.parametrize("name", COMMANDS)
def test_the_manual_covers_every_command_and_option(cli, name):
    assert f"reprieve {name}" in MANUAL
    for option in re.findall(r"--[a-z-]+", cli(f"{name} --help").out):
        assert re.search(rf"{option}(?![a-z-])", MANUAL), option


@pytest.fixture
def deployed(planner, cli, monkeypatch):
    """Put one overdue deletion in the planner, and return a function that points an example at it."""
    cli("delete resources 1 --yes")
    monkeypatch.delenv("REPRIEVE_DB")
    config = Path("deployed.toml").resolve()
    config.write_text(f'db = "{planner.url}"\nretention = "0"')
    programs = str(Path(sys.executable).parent)
    return lambda text: text.replace("/opt/reprieve/bin", programs).replace("/etc/reprieve/reprieve.toml", str(config))


@pytest.mark.engines("sqlite")
def test_the_cron_job_purges_quietly_and_speaks_up_on_failure(planner, deployed, shell):
    *_, path, _, entry = deployed(page("examples/cron/reprieve-work")).splitlines()
    job = f"{path}; {entry.split(maxsplit=6)[6]}"
    quiet = shell(job)
    assert (quiet.out, quiet.err) == ("", "")
    assert planner.column("SELECT id FROM resources WHERE id = 1") == []
    Path("deployed.toml").unlink()
    assert "Cannot read" in shell(job).out


@pytest.mark.engines("sqlite")
def test_the_systemd_service_purges_and_stops_on_sigterm(deployed):
    unit = configparser.ConfigParser()
    unit.read_string(deployed(UNIT.read_text()))
    with subprocess.Popen(shlex.split(unit["Service"]["ExecStart"]), stdout=subprocess.PIPE, text=True) as service:
        first_round = service.stdout.readline()
        service.send_signal(signal.SIGTERM)
        assert service.wait(30) == 0
    assert "Purged 14 assignments and 1 resource." in first_round


@pytest.mark.skipif(not shutil.which("systemd-analyze"), reason="systemd is not installed")
@pytest.mark.engines("sqlite")
def test_systemd_accepts_the_unit(deployed, shell):
    Path(UNIT.name).write_text(deployed(UNIT.read_text()))
    verified = shell(f"systemd-analyze verify ./{UNIT.name}")
    assert (verified.status, UNIT.name in verified.err) == (0, False), verified.err
