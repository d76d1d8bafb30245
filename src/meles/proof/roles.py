"""Tells the tests in a change from its code, so that the old tests can run on the new code, and the reverse."""

import os
import re
from collections.abc import Collection
from functools import partial
from typing import Literal

from msgspec import Struct

from meles.proof.change import Change, FileChange, Version, read_version

Age = Literal["old", "new"]

TEST_FOLDERS = {"tests", "test", "__tests__", "spec", "testdata", "__snapshots__", "__mocks__", "__fixtures__"}
TEST_FILE = r"""
      test_.*\.py | .*_test\.py | tests?\.py
    | .*[._-](test|spec)\.[cm]?[jt]sx? | test([._-].*)?\.[cm]?[jt]sx?
    | .*_test\.go
    | tests?\.rs
    """
# A runner finds these by their names, so even a new one can change what every test does.
TEST_CONFIGURATION = (
    r"conftest\.py|\.?pytest\.(ini|toml)|(jest|vitest)\.(config|setup|workspace)\.\w+|setupTests\.\w+|\.mocharc\.\w+"
)
# In these, only some sections configure the tests.
INI_SECTION = r"^\[{name}\b.*?(?=^\[|\Z)"
TEST_SECTIONS = {
    "pyproject.toml": INI_SECTION.format(name=r"tool\.pytest"),
    "tox.ini": INI_SECTION.format(name="pytest"),
    "setup.cfg": INI_SECTION.format(name="tool:pytest"),
    "Cargo.toml": INI_SECTION.format(name=r"\[test") + r"|^(?:autotests|doctest|test|harness) *=[^\n]*",
    "package.json": r'^(?P<indent>[ \t]+)"jest": *\{.*?^(?P=indent)\}|"(?:pre)?test": *"[^\n]*"',
    "Makefile": r"^test *:[^\n]*(?:\n\t[^\n]*)*",
    "vite.config.js": r"\btest: *\{.*",
    "vite.config.ts": r"\btest: *\{.*",
}


class Variant(Struct, frozen=True):
    """A state of the project, with the code of one age and the tests of one age."""

    code: Age
    tests: Age


BEFORE = Variant(code="old", tests="old")
AFTER = Variant(code="new", tests="new")
NEW_TESTS_ON_OLD_CODE = Variant(code="old", tests="new")
OLD_TESTS_ON_NEW_CODE = Variant(code="new", tests="old")


class SplitChange:
    """A change, with each file's part in the code and its part in the tests."""

    def __init__(self, change: Change, files_with_tests: Collection[str] = ()) -> None:
        """`files_with_tests` are those in which a runner has found tests, whatever their names."""
        self.files = change.files
        self._files_with_tests = {*files_with_tests, *_rust_test_modules(change)}
        self.test_paths = [path for path in change.files if self._differs(path, NEW_TESTS_ON_OLD_CODE)]
        self.code_paths = [path for path in change.files if self._differs(path, OLD_TESTS_ON_NEW_CODE)]

    def version(self, path: str, variant: Variant) -> Version | None:
        """Return what a changed path holds in a variant."""
        file = self.files[path]
        code = file.old if variant.code == "old" else file.new
        tests = file.old if variant.tests == "old" else file.new
        if self.is_test_file(path) or configures_tests(path, file):
            return tests
        if path.endswith(".rs") and code and code is not tests:
            from meles.proof.inline_tests import graft_rust_tests

            return Version(graft_rust_tests(code.data, tests.data if tests else b""), code.mode)
        return code

    def is_test_file(self, path: str) -> bool:
        return has_test_name(path) or path in self._files_with_tests

    def _differs(self, path: str, variant: Variant) -> bool:
        version = self.version(path, variant)
        old = self.files[path].old
        if path.endswith(".rs") and version and old:  # grafting leaves blank lines behind
            return version.data.split() != old.data.split()
        return version != old


def has_test_name(path: str) -> bool:
    *folders, name = path.split("/")
    return not TEST_FOLDERS.isdisjoint(folders) or bool(re.fullmatch(TEST_FILE, name, flags=re.VERBOSE))


def _rust_test_modules(change: Change) -> list[str]:
    """Return the changed Rust files that are compiled only for tests, whatever their names."""
    paths = [path for path in change.files if path.endswith(".rs")]
    if not paths:
        return []
    from meles.proof.inline_tests import is_test_module

    def read(path: str, age: Age) -> bytes:
        if path in change.files:
            version = change.files[path].new if age == "new" else change.files[path].old
        else:
            version = read_version(change.root / path)
        return version.data if version else b""

    return [
        path for path in paths if is_test_module(path, partial(read, age="new" if change.files[path].new else "old"))
    ]


def configures_tests(path: str, file: FileChange) -> bool:
    """Return whether a change to a file is one to the configuration of the tests."""
    name = os.path.basename(path)
    if re.fullmatch(TEST_CONFIGURATION, name):
        return True
    if name not in TEST_SECTIONS:
        return False
    return _test_sections(name, file.old) != _test_sections(name, file.new)


def _test_sections(name: str, version: Version | None) -> list[list[str]]:
    """Return the words of each section that configures the tests."""
    text = version.data.decode(errors="replace") if version else ""
    return [section[0].split() for section in re.finditer(TEST_SECTIONS[name], text, re.MULTILINE | re.DOTALL)]
