"""Judges a change: finds its checks, compares each before and after, and gives the evidence."""

from collections.abc import Sequence

from msgspec import Struct

from meles.core.evidence import UNCHANGED, CheckResult, Evidence
from meles.core.places import Places
from meles.proof.change import Change
from meles.proof.checks import CheckPair
from meles.proof.discovery import checks_for, explicit_check
from meles.proof.project import Project, workspace_folder
from meles.proof.roles import SplitChange
from meles.proof.site import Setup

NO_CHECK = "No tests were found. Name a check with --verify or the verify setting."


class Judgement(Struct):
    evidence: Evidence
    output: str = ""  # the end of what the last check printed on the new code
    is_new_failing_test: bool = False  # only tests changed, and none that passed before has broken


def choose_checks(change: Change, places: Places, command: str) -> list[CheckPair]:
    """Return the user's own command, or else the checks of the packages that a change touches."""
    project = Project(change.root, places.env)
    if command:
        from meles.proof.explicit_script import with_report

        check = explicit_check(command, workspace_folder(places, change.root))
        check = with_report(check, [project, project.before(change)])
        return [CheckPair(check, check)]

    # A check that the change has removed still counts.
    new_checks = checks_for(project, change.files)
    unmatched = [check for check in checks_for(project.before(change), change.files) if project.is_folder(check.folder)]
    pairs = []
    for new in new_checks:
        same_folder = [old for old in unmatched if old.folder == new.folder]
        same_runner = [old for old in same_folder if old.runner == new.runner]
        old = same_runner[0] if same_runner else new
        if same_runner:
            unmatched.remove(old)
        pairs.append(CheckPair(new, old))
    return pairs + [CheckPair(old, old) for old in unmatched]


async def prove(change: Change, checks: Sequence[CheckPair], setup: Setup) -> Judgement:
    """Run the checks and weigh what they show. With no change, they run once and the verdict is `unchanged`."""
    if not checks and change.files:
        return Judgement(Evidence("unchecked", reason=NO_CHECK))
    if not checks:
        return Judgement(_without_change(change, []))
    from meles.proof.prover import run_checks  # a project with no tests need not import these
    from meles.proof.verdict import weigh

    findings = await run_checks(change, checks, setup)
    evidence = weigh(findings, change.notes)
    if not change.files:
        evidence = _without_change(change, evidence.checks)
    only_tests_changed = not SplitChange(change).code_paths
    broke_old_test = any(found.broke_old_test for found in findings)
    return Judgement(evidence, findings[-1].after.output, only_tests_changed and not broke_old_test)


def _without_change(change: Change, checks: list[CheckResult]) -> Evidence:
    if change.notes:  # something may have changed that is not known
        return Evidence("unchecked", checks=checks, reason=" ".join(change.notes))
    return Evidence("unchanged", checks=checks, reason=UNCHANGED)
