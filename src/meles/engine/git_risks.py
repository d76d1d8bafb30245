"""Notices the git commands that need a question even in auto mode. The sandbox refuses what is not noticed here."""

import asyncio
import os
from collections.abc import Mapping
from pathlib import Path

from meles.core.errors import MelesError
from meles.core.places import Places
from meles.engine.changes import Changes
from meles.permissions.access import Access
from meles.permissions.policy import Policy
from meles.permissions.shell.words import as_written
from meles.sandbox.git.checkout import blob_id, is_blob
from meles.sandbox.git.intent import find_calls, restored_paths, risk_of
from meles.workspace.repository import git_root
from meles.workspace.snapshots.git import Repository
from meles.workspace.snapshots.records import SavedFile

MAX_COMPARED_BYTES = 10 * 2**20
RECENT_COMMITS = ("log", "--max-count=1", "--since=1.week", "--format=%h", "--no-patch", "--no-show-signature")


async def find_git_risk(access: Access, policy: Policy, changes: Changes, places: Places) -> str:
    """Return why the user must be asked about a command line, or nothing."""
    for call in find_calls(access.target, access.path or places.workspace, places.user_home):
        if policy.allowed.find_for_target("Bash", as_written(call.invocation.words)):
            continue
        if risk := risk_of(call):
            return f"{call.invocation.label} {risk}"
        if paths := restored_paths(call):
            try:
                at_risk = await _find_users_work(call.folder or places.workspace, paths, changes, places)
            except (MelesError, OSError):
                return f"{call.invocation.label} may discard uncommitted work"
            if at_risk:
                return f"{call.invocation.label} discards changes to {places.show(at_risk)} that the agent did not make"
    return ""


async def _find_users_work(folder: Path, paths: list[str], changes: Changes, places: Places) -> Path | None:
    """Return one of these files that holds uncommitted work of the user's."""
    top = git_root(places.workspace)
    if top is None or not folder.is_relative_to(top):  # the sandbox keeps no changes elsewhere
        return None
    await changes.look()
    workspace = places.workspace
    ids = [snapshot.id for snapshot in changes.session.standing() if snapshot.workspace == changes.workspace]
    originals = await _read_originals(ids, changes, workspace)
    if earlier := [id for id in ids if id != changes.id]:
        changed_now = await _read_originals([id for id in ids if id == changes.id], changes, workspace)
        for name in (await changes.snapshots.plan(earlier)).conflicts:
            if workspace / name not in changed_now:  # so the user has edited it since the agent did
                originals.pop(workspace / name, None)
    repository = Repository(folder if folder.is_dir() else workspace, top, places.own_env)
    return await asyncio.to_thread(_first_uncommitted, repository, paths, originals)


async def _read_originals(ids: list[str], changes: Changes, workspace: Path) -> dict[Path, SavedFile | None]:
    if not ids:
        return {}
    saved = await changes.snapshots.originals(ids)
    return {workspace / os.fsdecode(name): file for name, file in saved.files.items()}


def _first_uncommitted(
    repository: Repository, paths: list[str], originals: Mapping[Path, SavedFile | None]
) -> Path | None:
    """Compare the files here. `git diff` would run the repository's filters, outside the sandbox."""
    committed = {}
    for entry in os.fsdecode(repository.run("ls-tree", "-rz", "--full-tree", "HEAD")).split("\0")[:-1]:
        details, _, name = entry.partition("\t")
        committed[name] = details.split()[2]
    for name in os.fsdecode(repository.run("ls-files", "-z", "--full-name", "--", *paths)).split("\0")[:-1]:
        path = repository.top / name
        id = committed.get(name, "")
        if path in originals:
            is_safe = _was_committed(repository, originals[path], id)
        else:
            is_safe = _is_unchanged(path, id)
        if not is_safe:
            return path
    return None


def _was_committed(repository: Repository, original: SavedFile | None, id: str) -> bool:
    """Return whether git has a file as the agent found it: under this id, or in a commit before the agent's own."""
    if original is None or is_blob(original.data, id):
        return True
    return bool(repository.run(*RECENT_COMMITS, f"--find-object={blob_id(original.data, like=id)}"))


def _is_unchanged(path: Path, id: str) -> bool:
    if not path.is_file() or path.is_symlink():
        return True  # there is no content to lose
    return path.stat().st_size <= MAX_COMPARED_BYTES and is_blob(path.read_bytes(), id)
