"""@file in what a person types."""

import os
import re
from collections.abc import Iterable
from pathlib import Path

from meles.core.events import Emit
from meles.core.messages import Block, Note
from meles.core.places import Places
from meles.engine.harness import Harness
from meles.workspace.look_alikes import as_on_disk

MENTION = r'(?<![^\s(])@(?:"([^"\n]+)"|(\S+))'
MAX_MENTIONS = 20


def mentioned(text: str, places: Places) -> list[Path]:
    """Return the files and folders that the text names. Any other @word is just a word."""
    if "@" not in text:
        return []
    found: list[Path] = []
    for quoted, bare in re.findall(MENTION, text):
        names = [quoted] if quoted else [bare, bare.rstrip(".,;:!?)'\"")]
        for name in names:
            path = as_on_disk(places.locate(name))
            if name and os.path.exists(path):
                found.append(path)
                break
    return list(dict.fromkeys(found))[:MAX_MENTIONS]


async def attach(items: Iterable[Path | Block], harness: Harness, emit: Emit) -> list[Block]:
    """Return the items as blocks. A file is read as the model would read it, so the same rules apply."""
    blocks: list[Block] = []
    for item in items:
        if isinstance(item, Path):
            name = harness.places.show(item)
            result = await harness.gate.run_side_call("Read", {"file_path": name}, emit)
            blocks += [Note(f"The user mentioned {name}. Read gives:\n{result.text}"), *result.images]
        else:
            blocks.append(item)
    return blocks
