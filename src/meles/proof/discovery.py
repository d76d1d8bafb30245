"""Finds the checks for a change, with no set-up and without running anything."""

import os
import re
import shlex
from collections.abc import Collection

from meles.core.places import Places
from meles.proof.checks import Check
from meles.proof.dependents import MAX_PACKAGE_DEPTH, NOT_PACKAGES, dependent_folders
from meles.proof.project import Project, project_root, self_and_ancestors, workspace_folder
from meles.proof.roles import TEST_FOLDERS
from meles.proof.runners import FALLBACK, FAMILIES, all_runners
from meles.proof.runners.exit_status import MAKEFILES
from meles.proof.runners.python import PROJECT_FILES

# Below the root, a package has one of these files. Looking for them first spares each runner its own search.
MANIFESTS = {*PROJECT_FILES, *MAKEFILES, "package.json", "Cargo.toml", "go.mod", "go.work"}
MAX_FOLDERS_SEARCHED = 300
SHELL_SYNTAX = re.compile(r"[;&|<>()$`*?~{}\n#]")
ASSIGNMENT = re.compile(r"[A-Za-z_]\w*=.*", re.DOTALL)


def checks_in(project: Project, folder: str) -> list[Check]:
    """Return the checks of the package in this very folder: one for each language that it has tests in."""
    checks: list[Check] = []
    if folder and not project.has_any(folder, MANIFESTS):
        return checks
    for family in FAMILIES:
        for runner in family:
            if check := runner.find(project, folder):
                checks.append(check)
                break
    if not checks and (check := FALLBACK.find(project, folder)):
        checks.append(check)
    return checks


def checks_around(project: Project, folder: str) -> list[Check]:
    """Return the checks of the nearest package, from this folder upward, that has any."""
    for ancestor in self_and_ancestors(folder):
        if checks := checks_in(project, ancestor):
            return checks
    return []


def checks_for(project: Project, paths: Collection[str]) -> list[Check]:
    """Return the checks of the packages that hold these files, and of those that depend on them.

    A file outside them all may affect any.
    """
    checks = []
    has_stray_file = False
    for folder in sorted({_folder_above_tests(path) for path in paths}):
        found = checks_around(project, folder)
        checks += found
        has_stray_file = has_stray_file or not found
    if has_stray_file and not checks:
        checks = _checks_below_root(project)
    for folder in dependent_folders(project, paths):
        checks += checks_around(project, folder)
    return list(dict.fromkeys(checks))


def checks_near(places: Places) -> list[Check]:
    """Return the checks that a change in the workspace is likely to run."""
    root = project_root(places)
    project = Project(root, places.env)
    checks = checks_around(project, workspace_folder(places, root))
    if not checks and project.exists(".git"):  # any other folder may be too large to search
        checks = _checks_below_root(project)
    return checks


def explicit_check(command: str, folder: str) -> Check:
    """Return the check for a command that the user gave. One plain call of a known runner is read test by test."""
    words = _split_simple_command(command)
    prefix = ""
    while words and ASSIGNMENT.fullmatch(words[0]):
        name, _, value = words.pop(0).partition("=")
        prefix += f"{name}={shlex.quote(value)} "
    for runner in all_runners():
        if words and runner.recognizes(words):
            return Check(runner.name, folder, command, "verify", tuple(words), prefix, is_explicit=True)
    return Check(FALLBACK.name, folder, command, "verify", is_explicit=True)


def _split_simple_command(command: str) -> list[str]:
    """Return the words of a command, or none if the shell would do more with it than split it."""
    outside_quotes = re.sub(r"""'[^']*'|"[^"$`\\]*\"""", "", command.strip())
    if SHELL_SYNTAX.search(outside_quotes):
        return []
    try:
        return shlex.split(command)
    except ValueError:
        return []


def _folder_above_tests(path: str) -> str:
    """Return a file's folder, or the one above its test folder. A package inside that is only a fixture."""
    folders = path.split("/")[:-1]
    for index, name in enumerate(folders):
        if name in TEST_FOLDERS:
            return "/".join(folders[:index])
    return "/".join(folders)


def _checks_below_root(project: Project) -> list[Check]:
    checks = []
    pending = [""]
    for folder in pending:
        if found := checks_in(project, folder):
            checks += found
        elif len(self_and_ancestors(folder)) <= MAX_PACKAGE_DEPTH and len(pending) < MAX_FOLDERS_SEARCHED:
            for name in project.subfolders(folder):
                if name not in TEST_FOLDERS and not NOT_PACKAGES.fullmatch(name):
                    pending.append(os.path.join(folder, name))
    return checks
