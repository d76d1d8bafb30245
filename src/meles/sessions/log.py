"""The append-only file behind a session."""

import fcntl
import os
from collections.abc import Iterable
from pathlib import Path

import msgspec

from meles.core.errors import MelesError
from meles.sessions.records import VERSION, Header, Record

ENCODER = msgspec.json.Encoder()
MAX_HEADER_BYTES = 65536


class InUse(MelesError):
    """Another process has the session open."""


class VersionStamp(msgspec.Struct):
    """The part of a header that every version of the format shares."""

    version: int = VERSION


def read_records(path: Path, offset: int = 0) -> tuple[list[Record], list[int]]:
    """Return the records of a log from a byte offset on, and the numbers of the lines there that are damaged."""
    records: list[Record] = []
    damaged = []
    decoder = msgspec.json.Decoder(Record)
    with path.open("rb") as file:
        version = _read_version(file.readline(MAX_HEADER_BYTES))
        if version > VERSION:
            raise MelesError(f"{path} has format version {version}, from a newer Meles. Upgrade to open it.")
        file.seek(offset)
        for number, line in enumerate(file, 1):
            if not line.strip():
                continue
            try:
                records.append(decoder.decode(line))
            except (msgspec.DecodeError, UnicodeDecodeError):
                damaged.append(number)
    if version < VERSION:
        from meles.sessions.upgrade import upgrade_records

        upgrade_records(records)
    return records, damaged


def _read_version(first_line: bytes) -> int:
    try:
        return msgspec.json.decode(first_line, type=VersionStamp).version
    except (msgspec.DecodeError, UnicodeDecodeError):
        return 1  # the header is damaged, and upgrading newer records does no harm


def read_header(path: Path) -> Header | None:
    """Return the first record of a log, or None if it is damaged."""
    with path.open("rb") as file:
        try:
            return msgspec.json.decode(file.readline(MAX_HEADER_BYTES), type=Header)
        except (msgspec.DecodeError, UnicodeDecodeError):
            return None


class Log:
    """The one writer of a log. The lock is on the log itself, so it dies with its process and leaves no file."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._file = os.fdopen(os.open(path, os.O_RDWR | os.O_APPEND | os.O_CREAT, 0o600), "ab")
        try:
            fcntl.flock(self._file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            self._file.close()
            raise InUse(
                f"Session {path.stem} is open in another process. Close it there, or add --fork-session."
            ) from None
        self.size = self._file.tell()
        self._is_torn = self.size > 0 and os.pread(self._file.fileno(), 1, self.size - 1) != b"\n"

    def append(self, records: Iterable[Record]) -> None:
        data = ENCODER.encode_lines(records)
        if self._is_torn:  # a record that a crash cut short must not swallow the next one
            data = b"\n" + data
        try:
            self._file.write(data)
            self._is_torn = False
            self._file.flush()
        except OSError as error:
            raise MelesError(f"Cannot save the session to {self.path}: {error.strerror}.") from None
        self.size += len(data)

    @property
    def is_closed(self) -> bool:
        return self._file.closed

    def close(self) -> None:
        self._file.close()
