"""Reading files as text, and writing them so that nothing else about them changes."""

import os
import stat
from collections import Counter, deque
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from msgspec import Struct

from meles.core.errors import ToolError

MAX_FILE_BYTES = 20 * 2**20
BOM = "\ufeff"
# The name of a codec that adds a BOM by itself, and the codecs for each byte order, which add none.
BYTE_ORDERS = {"utf-16": ("utf-16-le", "utf-16-be"), "utf-32": ("utf-32-le", "utf-32-be")}


class TextFile(Struct, frozen=True):
    """A file's text, and what it takes to save the file in the same way again."""

    text: str  # with the line endings that the file has
    encoding: str = "utf-8"
    bom: str = ""
    data: bytes = b""  # what the text was decoded from

    def encode(self, text: str) -> bytes:
        """Return new text as this file would hold it. Raise ToolError if that would lose a character or a byte."""
        with suppress(UnicodeEncodeError):
            if (self.bom + self.text).encode(self.encoding) == self.data:
                return self._encode_strictly(self.bom + text)
        return self._encode_keeping_lines(self.bom + text)

    def _encode_keeping_lines(self, text: str) -> bytes:
        """Encode for a file that has invalid bytes, or a character that its encoding can spell in two ways.

        Each line that holds one is written back from its own bytes, so it must still be in the text.
        """
        newline = "\n".encode(self.encoding)
        old_lines = (self.bom + self.text).split("\n")
        raw_lines = self.data.split(newline)
        if [raw.decode(self.encoding, "replace") for raw in raw_lines] != old_lines:
            raise ToolError("The file's encoding cannot be written back unchanged. Nothing was changed. Use Bash.")
        pairs = list(zip(old_lines, raw_lines, strict=True))
        to_keep: dict[str, deque[bytes]] = {
            line: deque() for line, raw in pairs if line.encode(self.encoding, "ignore") != raw
        }
        for line, raw in pairs:
            if line in to_keep:
                to_keep[line].append(raw)

        new_lines = text.split("\n")
        counts = Counter(new_lines)
        for line, copies in to_keep.items():
            if counts[line] != len(copies):
                raise ToolError(
                    f"Line {old_lines.index(line) + 1} has bytes that {self.encoding} cannot write back unchanged. "
                    "Nothing was changed. Edit only other lines, or use Bash."
                )
        encoded = [to_keep[line].popleft() if line in to_keep else self._encode_strictly(line) for line in new_lines]
        return newline.join(encoded)

    def _encode_strictly(self, text: str) -> bytes:
        try:
            return text.encode(self.encoding)
        except UnicodeEncodeError as error:
            character = error.object[error.start]
            raise ToolError(
                f"The file is in {self.encoding}, which cannot hold {character!r}. Nothing was changed. "
                "Use other characters or an escape sequence."
            ) from None


def decode(data: bytes) -> TextFile | None:
    """Return the text in `data`, or None if the data is binary."""
    try:
        encoding = "utf-8"
        text = data.decode(encoding)
    except UnicodeDecodeError:
        encoding = _guess_encoding(data)
        text = data.decode(encoding, "replace")
    if "\0" in text:
        return None
    if text.startswith(BOM):
        return TextFile(text.removeprefix(BOM), encoding, BOM, data)
    return TextFile(text, encoding, data=data)


def _guess_encoding(data: bytes) -> str:
    """Return the name of a codec that leaves a BOM in the text, so that the file is written back with the same one."""
    from chardet import EncodingEra, detect

    # Short text is easily taken for EBCDIC, in which even the ASCII around it would be unreadable.
    eras = EncodingEra.ALL & ~EncodingEra.MAINFRAME
    result = detect(_telling_lines(data), encoding_era=eras, prefer_superset=True, compat_names=False)
    guess = result["encoding"] or "utf-8"
    if guess in BYTE_ORDERS:
        little_endian, big_endian = BYTE_ORDERS[guess]
        return little_endian if data.startswith(b"\xff") else big_endian
    return guess.removesuffix("-sig")


def _telling_lines(data: bytes) -> bytes:
    """Leave out the ASCII lines, which in source code would outweigh the rest and make any file look Western."""
    if b"\0" in data:  # UTF-16 and UTF-32 cannot be split at a byte
        return data
    lines = data.split(b"\n")
    return b"\n".join(line for line in lines if not line.isascii()) + b"\n"


def read_bytes(path: Path, limit: int = MAX_FILE_BYTES) -> bytes:
    """Return the whole of a regular file. Pipes and devices are refused, since reading them may never end."""
    status = path.stat()
    if stat.S_ISDIR(status.st_mode):
        raise ToolError(f"{path} is a folder, not a file.")
    if not stat.S_ISREG(status.st_mode):
        raise ToolError(f"{path} is a pipe, socket or device, not a file.")
    if status.st_size > limit:
        raise ToolError(f"{path} has {status.st_size:,} bytes; the limit is {limit:,}. Use Bash for it.")
    with path.open("rb") as file:
        return file.read(limit)


def read_text(path: Path, limit: int = MAX_FILE_BYTES) -> str:
    """Return the text of a file that a person wrote for Meles to read, with LF line endings."""
    file = decode(read_bytes(path, limit))
    if file is None:
        raise ToolError(f"{path} is not a text file.")
    return file.text.replace("\r\n", "\n")


def read_path_text(path: Path) -> str:
    """Return the text of a file in which a program keeps paths, decoded as paths are, or "" if it cannot be read."""
    try:
        return os.fsdecode(path.read_bytes())
    except OSError:
        return ""


def digest(data: bytes) -> str:
    import hashlib  # the first request needs no digest

    return hashlib.sha256(data).hexdigest()


def file_digest(path: Path) -> str:
    """Return the SHA-256 of a file, or "" if it cannot be read."""
    import hashlib

    try:
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    except OSError:
        return ""


def write_bytes(path: Path, data: bytes) -> None:
    """Replace a file's content, atomically where that keeps its mode, owner and links."""
    path = Path(os.path.realpath(path))
    try:
        status = path.stat()
    except FileNotFoundError:
        status = None
    if status is None:
        _create(path, data)
    elif _can_replace_by_rename(path, status):
        _replace_by_rename(path, data, status)
    else:
        _overwrite_in_place(path, data)


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield the name of a draft to write. The draft takes the place of `path` unless the block fails."""
    draft = path.with_name(f".meles-{os.getpid()}_{os.urandom(6).hex()}.tmp")
    try:
        yield draft
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def clear_drafts(folder: Path, pid: int) -> None:
    """Remove the drafts that a process left when it was killed in the middle of a write."""
    with suppress(OSError):
        for draft in folder.glob(f".meles-{pid}_*.tmp"):
            draft.unlink()


def _can_replace_by_rename(path: Path, status: os.stat_result) -> bool:
    """Return false for a file that is hard-linked, read-only, in a read-only folder, another user's or bind-mounted."""
    return (
        status.st_nlink <= 1
        and os.access(path, os.W_OK)
        and os.access(path.parent, os.W_OK)
        and os.geteuid() in (0, status.st_uid)
        and status.st_dev == path.parent.stat().st_dev
    )


def _create(path: Path, data: bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with replacing(path) as draft, draft.open("xb") as file:
        file.write(data)


def _replace_by_rename(path: Path, data: bytes, status: os.stat_result) -> None:
    with replacing(path) as draft:
        # The draft is private until it has the old file's owner and mode.
        descriptor = os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600)
        with open(descriptor, "wb") as file:
            file.write(data)
            with suppress(PermissionError):
                os.fchown(descriptor, status.st_uid, status.st_gid)
            os.fchmod(descriptor, stat.S_IMODE(status.st_mode))


def _overwrite_in_place(path: Path, data: bytes) -> None:
    with path.open("r+b") as file:
        file.write(data)
        file.truncate()
