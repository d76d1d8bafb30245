"""The folder that holds the file contents, turns and scans of all workspaces."""

import hashlib
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from msgspec import DecodeError, json, msgpack

from meles.core.errors import MelesError
from meles.core.places import Places
from meles.workspace.snapshots.records import Index, Listing, Turn, Window

FORMAT = "v1"

# The folders of the store.
OBJECTS = "objects"
SCANS = "scans"
OPEN_TURNS = "open"
ENDED_TURNS = "turns"
WINDOWS = "windows"


def digest(data: bytes) -> bytes:
    return hashlib.sha256(data).digest()


def read_index(path: Path) -> Index:
    """Return a stored scan. One that is missing or damaged is empty, so that everything is scanned again."""
    try:
        return msgpack.decode(path.read_bytes(), type=Index)
    except (FileNotFoundError, DecodeError):
        return {}


class Store:
    def __init__(self, places: Places) -> None:
        self._places = places
        self.path = places.state / "snapshots" / FORMAT
        self._new_objects: list[str] | None = None

    def create_folders(self) -> None:
        for name in (OBJECTS, SCANS, OPEN_TURNS, ENDED_TURNS, WINDOWS):
            if not os.path.isdir(f"{self.path}/{name}"):
                self._places.folder("snapshots", FORMAT, name)

    def put(self, data: bytes) -> bytes:
        """Save some bytes, and return the key that gets them back."""
        key = digest(data)
        path = self._object_path(key)
        with suppress(FileNotFoundError):
            if os.stat(path).st_size == len(data):  # a power cut can leave it short
                return key
        self._write_atomically(path, data)
        if self._new_objects is not None:
            self._new_objects.append(path)
        return key

    @contextmanager
    def removing_new_objects_on_failure(self) -> Iterator[None]:
        """Give the space back if saving fails, as it does on a full disk."""
        self._new_objects = []
        try:
            yield
        except OSError:
            for path in self._new_objects:
                with suppress(OSError):
                    os.unlink(path)
            raise
        finally:
            self._new_objects = None

    def get(self, key: bytes) -> bytes:
        """Return the bytes saved under a key. Raise MelesError if they are missing or damaged."""
        with suppress(FileNotFoundError), open(self._object_path(key), "rb") as file:
            data = file.read()
            if digest(data) == key:
                return data
        raise MelesError(f"A saved file in {self.path} is missing or damaged. Delete that folder to start afresh.")

    def put_listing(self, listing: Listing) -> bytes:
        return self.put(msgpack.encode(listing))

    def get_listing(self, key: bytes | None) -> Listing:
        """Return the listing saved under a key, or an empty one if there is no key."""
        if not key:
            return {}
        return msgpack.decode(self.get(key), type=Listing)

    def load_index(self, root: Path) -> Index:
        return read_index(self._index_path(root))

    def index_size(self, root: Path) -> int | None:
        """Return the bytes in a folder's last scan, or None if it has had none."""
        with suppress(OSError):
            return self._index_path(root).stat().st_size
        return None

    def save_index(self, root: Path, index: Index) -> None:
        self._index_path(root).unlink(missing_ok=True)  # ext4 waits for the disk when a rename replaces a file
        self._write_atomically(self._index_path(root), msgpack.encode(index))

    def add_window(self, id: str, window: Window) -> None:
        """Note a window of an open turn, in case its process is killed. A later line on it replaces an earlier one."""
        with suppress(OSError), open(f"{self.path}/{WINDOWS}/{id}", "ab", buffering=0) as file:
            file.write(json.encode(window) + b"\n")

    def load_windows(self, id: str) -> list[Window]:
        windows = {}
        with suppress(FileNotFoundError, DecodeError):
            for line in (self.path / WINDOWS / id).read_bytes().splitlines():
                window = json.decode(line, type=Window)
                windows[window.start, window.kind] = window
        return list(windows.values())

    def load_turn(self, id: str) -> Turn | None:
        """Return a turn, open or ended, or None if it is missing or damaged."""
        if not id.isalnum():  # it becomes part of a path
            return None
        for folder in (OPEN_TURNS, ENDED_TURNS):
            with suppress(FileNotFoundError, DecodeError):
                return msgpack.decode((self.path / folder / id).read_bytes(), type=Turn)
        return None

    def turn_ids(self, folder: str) -> list[str]:
        """Return the ids in OPEN_TURNS or ENDED_TURNS, of every workspace."""
        return os.listdir(self.path / folder)

    def save_turn(self, id: str, turn: Turn) -> None:
        data = msgpack.encode(turn)
        if turn.ended:
            self._write_atomically(self.path / ENDED_TURNS / id, data)
            self.delete_open_turn(id)
        else:
            self._write_atomically(self.path / OPEN_TURNS / id, data)

    def delete_open_turn(self, id: str) -> None:
        (self.path / OPEN_TURNS / id).unlink(missing_ok=True)
        (self.path / WINDOWS / id).unlink(missing_ok=True)

    def delete_workspace(self) -> None:
        """Delete this workspace's scan and turns. File contents are shared, so they wait for pruning."""
        self._index_path(self._places.workspace).unlink(missing_ok=True)
        for folder in (OPEN_TURNS, ENDED_TURNS):
            for id in self.turn_ids(folder):
                turn = self.load_turn(id)
                if turn and turn.workspace == bytes(self._places.workspace):
                    (self.path / folder / id).unlink(missing_ok=True)

    def _index_path(self, root: Path) -> Path:
        return self.path / SCANS / digest(bytes(root)).hex()

    def _object_path(self, key: bytes) -> str:
        # A string is much quicker to build than a Path, and a first scan builds one for every file.
        return f"{self.path}/{OBJECTS}/{key.hex()}"

    def _write_atomically(self, path: str | Path, data: bytes) -> None:
        draft = f"{self.path}/{OBJECTS}/{os.urandom(8).hex()}.tmp"  # where pruning finds it if we are killed
        descriptor = os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600)
        try:
            with open(descriptor, "wb") as file:
                file.write(data)
            os.replace(draft, path)
        except OSError:
            os.unlink(draft)
            raise
