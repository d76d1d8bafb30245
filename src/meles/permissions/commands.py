"""Decides a shell command line: each of its commands and redirections must pass the rules and the mode."""

import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from meles.permissions.access import Access, Decision, strictest
from meles.permissions.paths import normalized
from meles.permissions.restrictions import CommandRestrictions
from meles.permissions.shell import git, lookups
from meles.permissions.shell.arguments import Effects
from meles.permissions.shell.invocation import (
    RELATIVE_TO_PROCESS,
    STANDARD_STREAM,
    Invocation,
    expand_command,
    quote,
    resolve_name,
)
from meles.permissions.shell.parser import Command, Redirect, Script
from meles.permissions.shell.words import Disk, TooLarge, as_written

if TYPE_CHECKING:
    from meles.permissions.policy import Policy

# Programs take their settings from variables in upper case, apart from `http_proxy` and its like.
SCRIPT_VARIABLE_ASSIGNMENT = re.compile(r"[a-z]+=|[a-z]+_(?!proxy)[a-z]+=")
UNCLEAR_REASON = "the command is malformed, too large or too unusual to check"


class CommandCheck:
    """The check of one command line. If it is `approved` already, it needs only to clear the deny and ask rules.

    Decisions are yielded one by one, so that the first denial ends the work.
    """

    def __init__(self, policy: "Policy", access: Access, *, approved: bool) -> None:
        self._policy = policy
        self._access = access
        self._approved = approved
        self._disk = Disk(policy.home)
        self._script = Script(access.target, access.path or policy.workspace, self._disk)
        self._restrictions = CommandRestrictions(policy, self._disk, sandboxed=access.sandboxed)

    def decide(self) -> Decision:
        return strictest(self._check_script())

    def _check_script(self) -> Iterator[Decision]:
        script = self._script
        unclear = script.unclear
        try:
            for redirect in script.redirects:
                yield from self._check_redirect(redirect)
            for command in script.commands:
                yield from self._check_command(command)
            yield from self._check_loop_values()
        except TooLarge:
            unclear = True

        nothing_asked_in_strict_mode = self._policy.mode == "strict" and not script.commands
        if not self._approved and (unclear or nothing_asked_in_strict_mode):
            yield self._policy.require_approval(UNCLEAR_REASON)
        if unclear and (self._restrictions.command_rules or self._restrictions.guards_edits):
            yield Decision("ask", f"{UNCLEAR_REASON} against the deny and ask rules")
        if script.runs_unknown_code and self._restrictions.command_rules:
            yield Decision("ask", "the command runs shell code that cannot be checked against the deny and ask rules")

    def _check_loop_values(self) -> Iterator[Decision]:
        """Check the files that `for` loops name, since the loop's body knows them only as a variable."""
        if not self._policy.hidden:
            return
        for value in self._script.loop_values:
            if not value.word.is_literal:
                continue
            for folder in value.folders:
                if folder and os.path.lexists(folder / value.word.text):
                    yield self._policy.restriction(folder / value.word.text, "Read")

    # Redirections

    def _check_redirect(self, redirect: Redirect) -> Iterator[Decision]:
        # What another command starts is approved along with that command.
        needs_approval = not self._approved and not redirect.indirect
        for path in self._redirect_paths(redirect):
            if path is None:
                yield from self._check_unknown_redirect(redirect, needs_approval)
            elif needs_approval and redirect.writes:
                yield self._policy.decide_edit(path)
            elif needs_approval:
                yield self._policy.decide_read(path)
            elif redirect.writes:
                yield self._policy.edit_restriction(path)
            else:
                yield self._policy.restriction(path, "Read")

    def _redirect_paths(self, redirect: Redirect) -> Iterator[Path | None]:
        """Yield each file that a redirection may open, with None for one that cannot be known."""
        for folder in redirect.folders:
            names = self._disk.expand(redirect.target, folder)
            if names is None:
                yield None
                continue
            for name in names:
                if not name or RELATIVE_TO_PROCESS.match(name):
                    yield None
                elif not STANDARD_STREAM.fullmatch(name):
                    yield resolve_name(name, folder)
                elif redirect.writes and not _is_no_file(name, self._script):
                    yield None

    def _check_unknown_redirect(self, redirect: Redirect, needs_approval: bool) -> Iterator[Decision]:
        reason = f"the file behind {quote(redirect.target.source)} cannot be known"
        if needs_approval:
            yield self._policy.require_approval(reason)
        may_break_a_rule = self._restrictions.guards_edits if redirect.writes else self._restrictions.guards_reads
        if may_break_a_rule:
            yield Decision("ask", reason)

    # Commands

    def _check_command(self, command: Command) -> Iterator[Decision]:
        if not command.words:
            return
        for folder in sorted(command.folders, key=str):
            invocation = expand_command(command, folder, self._disk)
            yield from self._restrictions.check(invocation)
            if not self._approved and not command.indirect:
                yield from self._check_approval(invocation)

    def _check_approval(self, invocation: Invocation) -> Iterator[Decision]:
        """Yield what the mode and the allow rules say about a command."""
        if self._has_allow_rule(invocation):
            return
        words = invocation.command.words
        effects = invocation.effects
        if self._policy.mode == "strict":
            reason = "strict mode asks before every call"
        elif all(SCRIPT_VARIABLE_ASSIGNMENT.match(word.source) for word in words):
            return
        elif not effects or not _is_read_only(invocation):
            reason = f"{invocation.label} is not known to be read-only"
        elif self._access.leaves_sandbox and invocation.program != "cd":
            # A confined command may have left a git configuration or a program for this one to run.
            reason = f"no rule allows {invocation.label}"
        elif not invocation.fully_known and lookups.prints_only_public_text(invocation.words):
            return
        elif not invocation.fully_known or (not invocation.folder and effects.reach != "nothing"):
            reason = f"the arguments or the folder of {invocation.label} cannot be known"
        else:
            for path in self._paths_read(invocation, effects):
                yield self._policy.read_approval(path)
            return
        # A known program needs approval for its arguments, so a rule must not allow all others too.
        from meles.permissions.shell.offers import rule_to_offer

        yield self._policy.require_approval(reason, rule_to_offer(words, exact=effects is not None))

    def _has_allow_rule(self, invocation: Invocation) -> bool:
        if self._policy.mode == "read-only":
            return False
        with_wrappers = as_written(invocation.command.words)
        without_wrappers = as_written(invocation.words)
        return self._policy.allowed.find_for_target("Bash", with_wrappers, without_wrappers) is not None

    def _paths_read(self, invocation: Invocation, effects: Effects) -> Iterator[Path]:
        """Yield the paths through which a read-only command could look outside the workspace."""
        names = [*effects.files, *invocation.from_globs]
        if effects.reach != "nothing":
            names.append(".")
        paths = invocation.resolve(names)
        yield from paths
        if invocation.program == "cd":  # it takes `..` by the name, not by the link
            yield from map(normalized, paths)
        if effects.reach == "links":
            for top in invocation.resolve(effects.files):
                yield from filter(os.path.islink, self._disk.walk(top, follow_links=True))


def writes_no_file(command: str, folder: Path, home: Path) -> bool:
    """Return whether a command line surely changes no file. It may still read what it should not."""
    disk = Disk(home)
    script = Script(command, folder, disk)
    if script.unclear or script.runs_unknown_code:
        return False
    for redirect in script.redirects:
        if redirect.writes and not _is_no_file(redirect.target.text, script):
            return False
    try:
        for each in script.commands:
            if each.words and not all(
                _surely_writes_nothing(expand_command(each, place, disk)) for place in each.folders
            ):
                return False
    except TooLarge:
        return False
    return True


def _is_no_file(name: str, script: Script) -> bool:
    """Return whether writing to this name reaches no file. After `< a`, writing to /dev/stdin overwrites `a`."""
    if name == "/dev/null":
        return True
    return STANDARD_STREAM.fullmatch(name) is not None and all(redirect.writes for redirect in script.redirects)


def _surely_writes_nothing(invocation: Invocation) -> bool:
    if invocation.program == "git":  # its settings can name programs for it to run, such as diff.external
        return False
    if not _is_read_only(invocation):
        return False
    # An argument that is not known could be an option that writes, and echo has none.
    return invocation.program == "echo" or (invocation.fully_known and invocation.folder is not None)


def _is_read_only(invocation: Invocation) -> bool:
    """Return whether a program only reads, to judge by those of its arguments that are known."""
    return invocation.effects is not None and invocation.effects.read_only and not _may_run_project_code(invocation)


def _may_run_project_code(invocation: Invocation) -> bool:
    """Return whether a command with a familiar name may still run code from the project."""
    if "/" in invocation.program:  # as in `./ls`
        return True
    folder = invocation.working_folder
    if folder is None:
        return invocation.program in lookups.RUSTUP_PROGRAMS
    if invocation.program == "git":
        # A bare repository is made of ordinary files, and git runs programs that its config names.
        return git.is_in_bare_repository(folder)
    return lookups.is_chosen_by_project(invocation.program, folder)
