"""Finding what differs between two states of the workspace, and describing it."""

import os

from msgspec import Struct

from meles.core.text import count, well_formed
from meles.workspace.snapshots.records import NOTHING, Change, Changes, Entry, FileChange, Tree
from meles.workspace.snapshots.store import Store

MAX_NOTES = 20


class Comparison(Struct):
    changes: Changes
    notes: list[str]  # for the user, on changes that cannot be taken back
    lost: list[str] = []  # those of the notes that tell of something which was there before


def find_entry(store: Store, tree: Tree, path: bytes) -> Entry | None:
    """Return what a tree has at a path, or None if the scan did not look there."""
    folder, name = os.path.split(path)
    if not tree or not name:
        return None
    if folder in tree:
        return store.get_listing(tree[folder]).get(name, NOTHING)
    parent = find_entry(store, tree, folder)
    if parent is not None and (parent.is_file or not parent.exists):
        return NOTHING  # nothing can have been below it
    return None


def compare_trees(store: Store, before: Tree, after: Tree) -> Comparison:
    changes: Changes = {}
    notes = []
    differing_folders = {folder for folder, _ in before.items() ^ after.items()}
    for folder in sorted(differing_folders):  # parents first, so that a folder's own change is known by its turn
        if folder not in before or folder not in after:
            # Only one side has a listing. It can be compared with an empty one only if the folder came or went.
            change = changes.get(folder)
            if change is None:
                continue
            unlisted_side = change.new if folder in before else change.old
            if unlisted_side.is_folder:
                shown = show_path(folder)
                notes.append(
                    f"{shown}/ was ignored or unreadable for part of the turn. Any change in it then was not saved."
                )
                continue
        old_listing = store.get_listing(before.get(folder))
        new_listing = store.get_listing(after.get(folder))
        for name in old_listing.keys() | new_listing.keys():
            old = old_listing.get(name, NOTHING)
            new = new_listing.get(name, NOTHING)
            if not old.matches(new):
                changes[os.path.join(folder, name)] = Change(old, new)
    return Comparison(changes, notes)


def separate_unsaved(changes: Changes) -> Comparison:
    """Keep the changes of which both sides are saved, and turn the others into notes."""
    saved = {}
    notes = []
    lost = []
    for path, change in sorted(changes.items()):
        if change.old.matches(change.new):
            continue
        if change.old.is_saved and change.new.is_saved:
            saved[path] = change
        else:
            described = describe(path, change)
            reason = change.old.unsaved or change.new.unsaved
            notes.append(f"{described.path} was {described.kind} but not saved: {reason}.")
            if change.old.exists:
                lost.append(notes[-1])
    notes = list(dict.fromkeys([*lost, *notes]))  # the losses first
    if len(notes) > MAX_NOTES:
        rest = count(len(notes) - MAX_NOTES, "more path")
        notes = [*notes[:MAX_NOTES], f"Also not saved: {rest}."]
    return Comparison(saved, notes, lost[:MAX_NOTES])


def name_some(paths: list[bytes]) -> str:
    names = ", ".join(map(show_path, paths[:MAX_NOTES]))
    if len(paths) > MAX_NOTES:
        names += f" and {len(paths) - MAX_NOTES:,} more"
    return names


def summarize(changes: Changes) -> list[FileChange]:
    """Describe the changes in order. A folder that comes or goes with its files gets no line of its own."""
    parents = {os.path.dirname(path) for path in changes}
    summary = []
    for path, change in sorted(changes.items()):
        came_or_went = not change.old.exists or not change.new.exists
        if came_or_went and path in parents:
            continue
        summary.append(describe(path, change))
    return summary


def describe(path: bytes, change: Change) -> FileChange:
    name = show_path(path)
    latest = change.new if change.new.exists else change.old
    if latest.is_folder:
        name += "/"
    if not change.old.exists:
        return FileChange(name, "created")
    if not change.new.exists:
        return FileChange(name, "deleted")
    return FileChange(name, "changed")


def show_path(path: bytes) -> str:
    return well_formed(os.fsdecode(path))
