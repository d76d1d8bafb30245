"""Glob patterns, with `**` and `{a,b}`."""

import fnmatch
import re

from meles.core.errors import ToolError

TOKEN = r"""
      \*\*/             # any number of folders
    | \*\*              # anything, slashes included
    | \[!?[^/][^\]/]*\] # a character class, or a name such as [id]
    | \\.               # an escaped character
    | .
    """
WILDCARDS = {"**/": "(?:.*/)?", "**": ".*", "*": "[^/]*", "?": "[^/]"}


def split_glob(pattern: str) -> tuple[str, str]:
    """Return the literal folder that a pattern starts with, and the rest. A bare name matches at any depth."""
    if "/" not in pattern:
        return "", f"**/{pattern}"
    literal_start = re.split(r"[*?\[{]", pattern)[0]
    folder_end = literal_start.rfind("/") + 1
    return pattern[:folder_end], pattern[folder_end:] or "**"


def compile_glob(pattern: str) -> re.Pattern[str]:
    """Translate a glob into a regular expression. Raise ToolError if it is not valid."""
    parts = []
    open_braces = 0
    for token in re.findall(TOKEN, pattern, flags=re.DOTALL | re.VERBOSE):
        if token == "{":
            open_braces += 1
            parts.append("(?:")
        elif token == "}":
            open_braces -= 1
            parts.append(")")
        elif token == "," and open_braces:
            parts.append("|")
        else:
            parts.append(_translate(token))
    try:
        return re.compile("".join(parts), re.DOTALL)
    except re.error as error:
        raise ToolError(f"The glob {pattern!r} is not valid: {error.msg}.") from None


def _translate(token: str) -> str:
    if token in WILDCARDS:
        return WILDCARDS[token]
    if token.startswith("[") and token.endswith("]"):
        return _translate_brackets(token)
    character = token[-1]  # without the backslash, if it was escaped
    return re.escape(character)


def _translate_brackets(token: str) -> str:
    """Match a character of the class, or the brackets as they stand, since web frameworks name files `[id].tsx`."""
    character_class = fnmatch.translate(token.replace("[^", "[!", 1)).removesuffix(r"\Z").removesuffix(r"\z")
    return f"(?:{re.escape(token)}|{character_class})"
