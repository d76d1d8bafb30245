"""File names that look the same and differ in their characters, as those that macOS gives to screenshots."""

import os
import re
import unicodedata
from pathlib import Path

UNUSUAL_SPACE = "[\u00a0\u2000-\u200a\u202f\u205f\u3000]"
CURLY_APOSTROPHE = "\u2019"


def as_typed(name: str) -> str:
    """Return a name as one would type it: with composed accents, ordinary spaces and straight apostrophes."""
    if name.isascii():
        return name
    composed = unicodedata.normalize("NFC", name)
    return re.sub(UNUSUAL_SPACE, " ", composed).replace(CURLY_APOSTROPHE, "'")


def as_on_disk(path: Path) -> Path:
    """Replace each name in the path that does not exist with its look-alike, if it has exactly one."""
    if os.path.lexists(path):
        return path
    found = Path()
    for name in path.parts:
        if not os.path.lexists(found / name):
            name = _only_look_alike(found, name) or name
        found /= name
    return found


def _only_look_alike(folder: Path, name: str) -> str | None:
    try:
        entries = os.listdir(folder)
    except (OSError, ValueError):
        return None
    wanted = as_typed(name)
    matches = [entry for entry in entries if as_typed(entry) == wanted]
    return matches[0] if len(matches) == 1 else None
