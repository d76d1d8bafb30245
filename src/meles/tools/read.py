"""The Read tool, for text files, images, PDFs, notebooks and folders."""

import os
from pathlib import Path
from typing import Annotated

from msgspec import Meta, Struct

from meles.core.errors import ToolError
from meles.core.text import count
from meles.tools.context import current
from meles.tools.paths import PATH_ALIASES, file_access, last_seen, locate, mark_seen, require_exists, show
from meles.tools.tool import Output, tool
from meles.workspace.files import MAX_FILE_BYTES, decode, digest, read_bytes

DEFAULT_LINES = 2000
MAX_LINE_CHARACTERS = 2000
MAX_FOLDER_ENTRIES = 500
RESERVED_FOR_NOTES = 300  # characters of a result, for the notes after the last line
RESERVED_FOR_CUT_LINE = 200  # characters for a line's number, and the note that it was cut


class Excerpt(Struct):
    """The numbered lines that fit in one result. Lines count from 1."""

    text: str
    first_line: int
    last_line: int
    last_intact_line: int  # no line up to this one was cut short


@tool(
    name="Read",
    aliases=["ReadFile", "read_file", "list_dir"],
    argument_aliases=PATH_ALIASES,
    unlisted=["pages"],
    access=file_access("read"),
)
def read(
    file_path: str,
    offset: Annotated[int, Meta(description="first line")] = 1,
    limit: int = DEFAULT_LINES,
    pages: str | int = "",
) -> Output:
    """Read a text file (with line numbers), image, PDF or notebook, or list a folder."""
    from meles.workspace import images
    from meles.workspace.pdfs import is_pdf

    path = locate(file_path)
    require_exists(path)
    if path.is_dir():
        return _list_folder(path)
    if path.suffix.lower() in images.SUFFIXES:
        image, size = images.prepare_image(read_bytes(path))
        return Output(f"{show(path)}: {size}", images=[image])
    if limit <= 0:
        limit = DEFAULT_LINES
    if is_pdf(path):
        from meles.tools.read_pdf import read_pdf

        return read_pdf(path, offset, limit, str(pages), current().output_limit - RESERVED_FOR_NOTES)
    return _read_text(path, offset, limit)


def _read_text(path: Path, offset: int, limit: int) -> Output:
    size = path.stat().st_size
    is_huge = size > MAX_FILE_BYTES
    data = _read_head(path) if is_huge else read_bytes(path)
    file = decode(data)
    if file is None:
        raise ToolError(f"{show(path)} is binary ({size:,} bytes). Use Bash: file, unzip -l, xxd | head.")

    text = _text_to_show(path, file.text)
    total_lines = _count_lines(text)
    if offset < 0:
        offset += total_lines + 1  # -1 is the last line
    first_line = max(1, offset)
    if first_line > max(total_lines, 1):  # line 1 of an empty file may be asked for
        problem = f"{show(path)} has only {count(total_lines, 'line')}"
        if is_huge:
            raise ToolError(f"{problem} in the part that Read reaches. For the rest use Bash.")
        raise ToolError(f"{problem}. Use a lower offset.")

    excerpt = _number_lines(text, first_line, min(total_lines, first_line + limit - 1))
    _record_reading(path, data, excerpt, total_lines, is_huge)
    result = excerpt.text
    for note in _notes(file.encoding, excerpt, total_lines, is_huge):
        result += f"\n[{note}]"
    return Output(result or "(empty file)", value=file.text)


def _read_head(path: Path) -> bytes:
    """Return as many whole lines as fit in MAX_FILE_BYTES, or that many bytes if they hold no line break."""
    with path.open("rb") as file:
        head = file.read(MAX_FILE_BYTES)
    end = head.rfind(b"\n") + 1
    if end == 0:
        return head
    if end % 2 == 1 and head[end : end + 1] == b"\0":
        end += 1  # in little-endian UTF-16, this NUL is the second byte of the line break
    return head[:end]


def _text_to_show(path: Path, text: str) -> str:
    """Return the cells of a valid notebook, and the text itself for any other file."""
    if path.suffix == ".ipynb":
        from meles.tools.ipynb import parse_notebook, render_notebook

        notebook = parse_notebook(text)
        if notebook is not None:
            return render_notebook(notebook)
    return text


def _count_lines(text: str) -> int:
    lines = text.count("\n")
    if text and not text.endswith("\n"):
        lines += 1
    return lines


def _number_lines(text: str, first_line: int, last_line: int) -> Excerpt:
    """Number the lines in this range. Cut the ones that are too long, and stop when the result is full."""
    room = current().output_limit - RESERVED_FOR_NOTES
    max_width = room - RESERVED_FOR_CUT_LINE
    if first_line != last_line:  # a line that is read alone may fill the result
        max_width = min(max_width, MAX_LINE_CHARACTERS)

    lines = text.split("\n", last_line)[first_line - 1 : last_line]
    entries = []
    last_intact_line = last_line
    for number, line in enumerate(lines, first_line):
        visible = line[:max_width].removesuffix("\r")
        entry = f"{number}\t{visible}"
        if len(line) > max_width:
            entry += f" [… cut; the line has {len(line):,} characters. See the rest with Bash: cut -c]"
            last_intact_line = min(last_intact_line, number - 1)
        room -= len(entry) + len("\n")
        if room < 0:
            break
        entries.append(entry)

    last_shown = first_line + len(entries) - 1
    return Excerpt("\n".join(entries), first_line, last_shown, min(last_shown, last_intact_line))


def _record_reading(path: Path, data: bytes, excerpt: Excerpt, total_lines: int, is_huge: bool) -> None:
    """Record how much of the file the model has now seen. Write replaces only a file that it has seen whole."""
    known_lines = 0
    knows_whole_file = False
    earlier = last_seen(path)
    if earlier and earlier.digest == digest(data):
        known_lines = earlier.lines
        knows_whole_file = earlier.whole

    leaves_no_gap = excerpt.first_line <= known_lines + 1
    if leaves_no_gap:
        known_lines = max(known_lines, excerpt.last_intact_line)
    if known_lines == total_lines and not is_huge:
        knows_whole_file = True
    mark_seen(path, data, known_lines, whole=knows_whole_file)


def _notes(encoding: str, excerpt: Excerpt, total_lines: int, is_huge: bool) -> list[str]:
    """Return what the model must know about an excerpt, such as where to read on."""
    notes = []
    if not encoding.startswith("utf"):
        notes.append(f"Not UTF-8. Shown as {encoding}, a guess. Edit keeps the bytes that it does not replace.")
    if excerpt.last_line < total_lines:
        total = f"over {total_lines}" if is_huge else str(total_lines)
        next_line = excerpt.last_line + 1
        notes.append(f"Lines {excerpt.first_line}-{excerpt.last_line} of {total}. Go on with offset={next_line}.")
    if is_huge:
        notes.append(f"Read reaches only the first {MAX_FILE_BYTES // 2**20} MiB. For the rest use Grep, or Bash.")
    return notes


def _list_folder(path: Path) -> Output:
    policy = current().policy
    entries = [entry for entry in os.scandir(path) if not policy.hides(Path(entry.path))]
    entries.sort(key=lambda entry: entry.name)

    lines = []
    for entry in entries[:MAX_FOLDER_ENTRIES]:
        if os.path.isdir(entry):
            lines.append(f"{entry.name}/")
        else:
            lines.append(entry.name)
    if len(entries) > MAX_FOLDER_ENTRIES:
        lines.append(f"[{len(entries) - MAX_FOLDER_ENTRIES:,} more. Use Glob to narrow them down.]")
    return Output("\n".join(lines) or "(empty folder)", value=[entry.name for entry in entries])
