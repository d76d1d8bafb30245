"""The test commands to name in the first request. They are remembered, because finding them delays that request."""

import os
import time
from binascii import crc32
from contextlib import suppress

from meles import __version__
from meles.core.places import Places
from meles.workspace.files import write_bytes
from meles.workspace.repository import git_root

FORMAT_VERSION = 2
MAX_FILES = 256
KEEP_SECONDS = 3600  # for what the stamp does not show, such as a new package deep in a monorepo
MAX_STAMPED_ENTRIES = 500


def likely_commands(places: Places) -> list[str]:
    """Return the checks that a change in the workspace is likely to run. Those that do run are always found afresh."""
    if not os.listdir(places.workspace):
        return []
    file = places.state / "hints" / f"{crc32(bytes(places.workspace)) % MAX_FILES:02x}"
    stamp = _stamp(places)
    with suppress(OSError, ValueError):
        saved_stamp, *commands = file.read_bytes().decode().split("\0")
        if saved_stamp == stamp and time.time() - file.stat().st_mtime < KEEP_SECONDS:
            return commands

    from meles.proof.discovery import checks_near

    commands = list(dict.fromkeys(check.command for check in checks_near(places)))
    if stamp and places.state.is_dir():
        with suppress(OSError, ValueError):
            places.folder("hints")
            write_bytes(file, "\0".join([stamp, *commands]).encode())
    return commands


def _stamp(places: Places) -> str | None:
    """Return text that changes with PATH, and with any entry of the workspace or of the project's folders above it."""
    top = git_root(places.workspace) or places.workspace
    facts: list[object] = [FORMAT_VERSION, __version__, places.workspace]
    facts += [places.env.get("PATH"), places.env.get("VIRTUAL_ENV")]
    folders = [each for each in (places.workspace, *places.workspace.parents) if each.is_relative_to(top)]
    try:
        for folder in folders:
            entries = [entry for entry in os.scandir(folder) if entry.name != ".git"]
            if len(entries) > MAX_STAMPED_ENTRIES:
                return None
            facts += sorted((entry.name, entry.stat(follow_symlinks=False).st_ctime_ns) for entry in entries)
    except OSError:
        return None
    return ascii(facts)
