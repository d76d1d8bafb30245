"""/review: has the model look for problems in the uncommitted changes, or in all that a branch has changed."""

import asyncio
from collections.abc import AsyncGenerator

from meles.commands.command import command
from meles.core.errors import MelesError
from meles.core.events import Event
from meles.core.messages import Note
from meles.core.places import Places
from meles.core.text import clip, one_line
from meles.engine import Conversation, Turn
from meles.workspace.repository import git_root

REVIEW = """\
Review these changes as a careful colleague would. Read the code around them, and any new file. Report real \
problems only, worst first, each with its file and line, how it goes wrong, and a fix. If there are none, say so."""
NAMES_ONLY = "Only the names are shown. To see a change, run `git diff {} -- PATH`, or read the file."

STATUS = "git status --short --ignore-submodules=none"
DIFF = "git diff --no-color --ignore-submodules=none"
PATCH_OPTIONS = "--no-ext-diff --submodule=diff --stat --patch"
MAX_COMMITS_LISTED = 50


@command(usage="[REF] [FOCUS]")
async def review(conversation: Conversation, args: str) -> AsyncGenerator[Event]:
    """Review the uncommitted changes, or all since REF"""
    first_word, _, rest = " ".join(args.split()).partition(" ")

    async def work(turn: Turn) -> str:
        base = ""
        if git_root(conversation.places.workspace):
            base = await asyncio.to_thread(_find_base, conversation.places, first_word)
            changes = await _read_git_changes(turn, base)
        else:
            changes = await _read_session_changes(conversation, turn)

        if base:
            if not changes:
                raise MelesError(f"There are no changes to review since {first_word}.")
            prompt = f"Review the changes since {first_word}. {rest}"
        else:
            not_a_ref = f"{first_word!r} names no branch or commit"
            if not changes and args:
                raise MelesError(f"There are no changes to review, and {not_a_ref}.")
            if not changes:
                raise MelesError("There are no changes to review. For a branch's commits, name its base: /review main")
            if args and not rest:
                turn.notify(f"{not_a_ref}, so it is the focus for a review of the uncommitted changes.")
            prompt = f"Review the working changes. {args}"
        return await turn.request_read_only(prompt.strip(), [Note(f"{REVIEW}\n\n{changes}")])

    return conversation.run(work)


def _find_base(places: Places, ref: str) -> str:
    """Return the commit at which the current branch left `ref`, or nothing if `ref` names no commit."""
    from meles.workspace.snapshots.git import GitFailed, Repository

    repository = Repository.find(places.workspace, places)
    if not repository or not ref or ref.startswith(("-", "^")):
        return ""
    try:
        commit = repository.lines("rev-parse", "--verify", "--short", f"{ref}^{{commit}}")[0]
    except GitFailed:
        return ""
    try:
        fork = repository.lines("merge-base", commit, "HEAD")[0]
    except GitFailed:  # they have no history in common
        return commit
    return repository.lines("rev-parse", "--short", fork)[0]


async def _read_git_changes(turn: Turn, base: str) -> str:
    """Return the changes since a commit, or else the uncommitted ones. Git runs under the model's permissions."""
    result = await turn.call("Bash", {"command": _git_commands(base, PATCH_OPTIONS)}, in_workspace=True)
    advice = ""
    if result.denial and result.denial.cause == "policy":  # the patch may hold a file that a rule hides
        result = await turn.call("Bash", {"command": _git_commands(base, "--stat")}, in_workspace=True)
        advice = NAMES_ONLY.format(base or "HEAD")
    if result.denial:
        reason = result.denial.reason or "you declined it"
        raise MelesError(f"Nothing was reviewed, because git was not allowed to show the changes: {reason}.")
    if result.is_error:
        raise MelesError(f"Nothing was reviewed, because git could not show the changes: {one_line(result.text, 300)}")
    if result.shell and result.shell.is_silent:
        return ""
    return f"{result.text}\n{advice}".rstrip()


def _git_commands(base: str, diff_options: str) -> str:
    diff = f"{DIFF} {diff_options}"
    if base:
        log = f"git log --no-color --oneline -{MAX_COMMITS_LISTED} {base}..HEAD"
        return f"{log} && {STATUS} && {diff} {base} --"
    return f"{STATUS} && {diff} --cached && {diff}"


async def _read_session_changes(conversation: Conversation, turn: Turn) -> str:
    changes = await conversation.history.diff()
    if changes and conversation.hidden:  # the snapshots also hold files that the model may not read
        return "Look at the files that this session changed."
    return clip(changes, turn.output_limit)
