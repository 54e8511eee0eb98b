"""doctor."""

from collections.abc import Sequence
from typing import Annotated

from typer import Option

from reprieve.cli import views
from reprieve.cli.invocation import Invocation
from reprieve.cli.options import Yes
from reprieve.cli.terminal import Terminal
from reprieve.core import wording
from reprieve.results import Finding


def doctor(
    call: Invocation,
    fix: Annotated[bool, Option("--fix", help="Apply the remedies that can be undone.")] = False,
    yes: Yes = False,
) -> None:
    """Look for broken guarantees and risks. Exits 1 on a fault, which suits CI.

    Example: reprieve doctor --fix
    """
    findings = call.trash.doctor(fix=fix and yes)
    if fix and not yes:
        fixable = [finding for finding in findings if finding.fixable]
        _show_findings(call.err, fixable)
        call.confirm(f"Apply {wording.counted(len(fixable), 'fix')}?" if fixable else None)
        if fixable:
            findings = call.trash.doctor(fix=True)
    remaining = [finding for finding in findings if not finding.fixed]
    faults = sum(finding.fault for finding in remaining)
    call.status = int(faults > 0)
    if call.json:
        call.print_json({"ok": not faults, "findings": findings})
        return
    _show_findings(call.out, findings)
    found = [wording.counted(faults, "fault") if faults else "no faults"]
    if advice := len(remaining) - faults:
        found.append(f"{wording.counted(advice, 'piece')} of advice")
    fixed = f"Applied {wording.counted(len(findings) - len(remaining), 'fix')}. " if findings != remaining else ""
    call.out.line(fixed, (f"Found {wording.listed(found)}.", "bold red" if faults else "bold green"))
    if not fix and (count := sum(finding.fixable for finding in remaining)):
        call.suggest(f"To fix {count:,} of them:", "doctor", "--fix")


def _show_findings(out: Terminal, findings: Sequence[Finding]) -> None:
    for finding in findings:
        kind = ("Fault:", "bold red") if finding.fault else ("Advice:", "yellow")
        heading = f" {finding.check}" + (f" ({finding.table})" if finding.table else "")
        out.line(("Fixed:", "bold green") if finding.fixed else kind, (heading, "bold"))
        out.line(finding.problem, indent=2)
        if not finding.fixed:
            out.line((finding.remedy, "cyan"), indent=2)
            views.show_config(out, finding.config)
        out.line()
