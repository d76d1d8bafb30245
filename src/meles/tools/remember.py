"""The Remember tool, which adds a fact to the user's MEMORY.md."""

from pathlib import Path

from meles.core.errors import ToolError
from meles.core.places import Places
from meles.tools.context import current
from meles.tools.tool import deferred_tool
from meles.workspace.files import TextFile, decode, read_bytes, write_bytes


@deferred_tool(name="Remember")
async def remember(text: str) -> str:
    """Add one lasting fact to MEMORY.md, which every later session and chat is told. Never a secret."""
    path = add_memory(current().places, text)
    return f"Saved in {path}."


def add_memory(places: Places, text: str) -> Path:
    """Add the text to MEMORY.md as one list item, in the file's own encoding and line endings. Return the path."""
    path = places.folder() / "MEMORY.md"
    file = _read_memory(path)
    line_ending = "\r\n" if "\r\n" in file.text else "\n"

    content = file.text
    if content and not content.endswith("\n"):
        content += line_ending
    fact = " ".join(text.split())
    content += f"- {fact}{line_ending}"
    write_bytes(path, file.encode(content))
    return path


def _read_memory(path: Path) -> TextFile:
    if not path.exists() or path.stat().st_size == 0:
        return TextFile("")
    file = decode(read_bytes(path))
    if file is None:
        raise ToolError(f"{path} is not text. Nothing was saved.")
    return file
