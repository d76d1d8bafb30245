"""The lines of an ignore file as regular expressions. Like git, they match bytes, not characters."""

import re
import string
from functools import lru_cache

from msgspec import Struct

TOKEN = rb"""(?sx)
      \*+
    | \[ [!^]?+ (?P<members> (?: \[:[^\]]*:\] | \\. | [^\\] ) (?: \[:[^\]]*:\] | \\. | [^\\\]] )*+ ) \]
    | \\.
    | .
"""
CLASS_MEMBER = rb"(?s)\[:(?P<name>[^\]]*):\]|\\?(?P<first>.)(?:-\\?(?P<last>.))?"
BEFORE_TRAILING_SPACES = re.compile(rb"(?: *+(?:\\.?|[^ ]))*+", re.DOTALL)
GRAPHIC = string.ascii_letters + string.digits + string.punctuation
NAMED_CLASSES = {
    b"alnum": string.ascii_letters + string.digits,
    b"alpha": string.ascii_letters,
    b"blank": " \t",
    b"cntrl": "".join(map(chr, [*range(32), 127])),
    b"digit": string.digits,
    b"graph": GRAPHIC,
    b"lower": string.ascii_lowercase,
    b"print": GRAPHIC + " ",
    b"punct": string.punctuation,
    b"space": " \t\n\r",
    b"upper": string.ascii_uppercase,
    b"xdigit": string.hexdigits,
}
NEVER = b"(?!)"  # what an invalid part of a pattern matches

Tokens = list[re.Match[bytes]]


class Pattern(Struct, frozen=True):
    """One line of an ignore file."""

    regex: re.Pattern[bytes]
    is_anchored: bool  # whether it is matched against the whole path, and not only the last name
    only_folders: bool
    is_negated: bool

    def matches(self, path: bytes, name: bytes, is_folder: bool) -> bool:
        """Return whether this matches a path, which starts at the ignore file's folder and ends with `name`."""
        if self.only_folders and not is_folder:
            return False
        return self.regex.fullmatch(path if self.is_anchored else name) is not None


@lru_cache(256)
def parse(text: bytes) -> list[Pattern]:
    patterns = []
    for raw_line in text.split(b"\n"):
        kept = BEFORE_TRAILING_SPACES.match(raw_line.removesuffix(b"\r"))
        assert kept
        if kept[0] and not kept[0].startswith(b"#"):
            patterns.append(_parse_line(kept[0]))
    return patterns


def _parse_line(line: bytes) -> Pattern:
    glob = line.removeprefix(b"!").removesuffix(b"/")
    regex = re.compile(_translate_path(glob.removeprefix(b"/")), re.DOTALL)
    return Pattern(regex, is_anchored=b"/" in glob, only_folders=line.endswith(b"/"), is_negated=line.startswith(b"!"))


def _translate_path(glob: bytes) -> bytes:
    *folders, last = _split_at_slashes(glob)
    runs = [b""]  # what lies between each `**/` and the next
    for folder in folders:
        if _is_double_star(folder):
            runs.append(b"")
        else:
            runs[-1] += _translate_name(folder) + b"/"
    runs[-1] += b".*" if _is_double_star(last) else _translate_name(last)
    return _join_with_wildcard(runs, b"(?:[^/]*/)*")


def _split_at_slashes(glob: bytes) -> list[Tokens]:
    names: list[Tokens] = [[]]
    for token in re.finditer(TOKEN, glob):
        if token[0] in (b"/", b"\\/"):
            names.append([])
        else:
            names[-1].append(token)
    return names


def _is_double_star(name: Tokens) -> bool:
    return len(name) == 1 and name[0][0].startswith(b"**")


def _translate_name(name: Tokens) -> bytes:
    runs = [b""]  # what lies between each star and the next
    for token in name:
        if token[0].startswith(b"*"):
            runs.append(b"")
        else:
            runs[-1] += _translate_character(token)
    return _join_with_wildcard(runs, b"[^/]*")


def _join_with_wildcard(runs: list[bytes], wildcard: bytes) -> bytes:
    """Join the runs so that each in the middle keeps its first match. Backtracking would take exponential time."""
    if len(runs) == 1:
        return runs[0]
    first, *middle, last = runs
    return first + b"".join(b"(?>%s?%s)" % (wildcard, run) for run in middle) + wildcard + last


def _translate_character(token: re.Match[bytes]) -> bytes:
    if token["members"]:
        return _translate_class(token["members"], is_negated=token[0].startswith((b"[!", b"[^")))
    if token[0] == b"?":
        return b"[^/]"
    if token[0] in (b"[", b"\\"):  # a class that is not closed, or an escape with nothing after it
        return NEVER
    return re.escape(token[0][-1:])


def _translate_class(members: bytes, *, is_negated: bool) -> bytes:
    values: set[int] = set()
    for member in re.finditer(CLASS_MEMBER, members):
        if member["first"]:
            values.update(member["first"])  # git matches it even if the range is backwards
            values.update(range(ord(member["first"]), ord(member["last"] or member["first"]) + 1))
        elif member["name"] in NAMED_CLASSES:
            values.update(NAMED_CLASSES[member["name"]].encode())
        else:
            return NEVER
    if is_negated:
        return b"[^/%s]" % re.escape(bytes(sorted(values)))
    return b"(?!/)[%s]" % re.escape(bytes(sorted(values)))
