"""Which of a few files have changed, to judge by their status. It serves a turn whose folders are not scanned."""

import os
from collections.abc import Iterable


class FileWatcher:
    """Paths are absolute, or relative to `root`."""

    def __init__(self, root: bytes) -> None:
        self._root = root
        self._stamps: dict[bytes, object] = {}

    def add(self, paths: Iterable[bytes]) -> None:
        for path in paths:
            self._stamps[path] = self._stamp(path)

    def has_news(self) -> bool:
        return any(self._stamp(path) != stamp for path, stamp in self._stamps.items())

    def take(self) -> set[bytes]:
        """Return the paths that have changed since they were added, or since the last call."""
        changed = {path for path, stamp in self._stamps.items() if self._stamp(path) != stamp}
        self.add(changed)
        return changed

    def _stamp(self, path: bytes) -> object:
        try:
            status = os.lstat(os.path.join(self._root, path))
        except OSError:
            return None
        return status.st_ino, status.st_ctime_ns, status.st_mtime_ns, status.st_size
