"""Programs that start other programs.

A *wrapper*, such as `timeout 5`, changes nothing about what the command inside it may do, so that command is judged in
its place. A *launcher*, such as `sudo`, is judged as itself, and what it may start must still clear the deny rules.
"""

import re
from collections.abc import Iterator
from itertools import dropwhile
from os.path import basename

from meles.permissions.shell.words import UNKNOWN, Word

MAX_WRAPPERS = 8
MAX_LEADING_WORDS = 16

ASSIGNMENT = re.compile(r"[A-Za-z_]\w*(\[.*\])?\+?=")
HARMLESS_VARIABLES = "LANG|LC_[A-Z]+|TZ|TERM|COLUMNS|NO_COLOR|FORCE_COLOR|CI|PYTHONUNBUFFERED|RUST_BACKTRACE"
PLAIN_WORD = re.compile(r"[\w./:=@+-]+|(-I)?\{\}")
# What each wrapper may say before the command that it runs. With other options it is a launcher.
WRAPPERS = {
    "timeout": r"(-[sk] ?\w+ |--(signal|kill-after)=\w+ |--foreground |--preserve-status )*[\d.]+[smhd]? ",
    "nice": r"(-n ?-?\d+ |-\d+ )?",
    "stdbuf": r"(-[ioe] ?\w+ )+",
    "xargs": r"(-[0rt]+ |-[nPL] ?\d+ |-I ?\{\} |--null |--no-run-if-empty )*",
    "time": r"(-p )?",
    "env": "",
    "nohup": "",
    "command": "",
    "builtin": "",
}
LAUNCHERS = {
    *WRAPPERS,
    *("exec", "sudo", "doas", "setsid", "ionice", "chrt", "taskset", "flock", "watch", "strace", "busybox", "chroot"),
    *("unshare", "parallel", "coproc", "{", "!", "if", "then", "elif", "else", "while", "until", "do"),
}
SHELLS = {"sh", "bash", "zsh", "dash", "ksh", "fish", "su"}
INTERPRETERS = re.compile(r"(python|pypy|node|ruby|perl|php|lua)[\d.]*|sh|bash|zsh|dash|ksh|fish|su")
RUN_QUOTED_CODE = {"trap", "alias", "watch", "flock", "parallel", "env"}
FIND_ACTIONS = {"-exec", "-execdir", "-ok", "-okdir"}


def leading_text(words: list[Word]) -> str:
    """Return the first plain words, each followed by one space, for regular expressions to match."""
    text = ""
    for word in words[:MAX_LEADING_WORDS]:
        if not PLAIN_WORD.fullmatch(word.text):
            break
        text += f"{word.text} "
    return text


def unwrap(words: list[Word]) -> list[Word]:
    """Return the command inside any wrappers."""
    for _ in range(MAX_WRAPPERS):
        wrapper_length = _wrapper_length(words)
        if not wrapper_length:
            break
        inner = words[wrapper_length:]
        if not inner or inner[0].text.startswith("-"):
            break
        if words[0].text == "xargs":
            inner.append(Word("…", UNKNOWN))  # the arguments that it reads from its input
        words = inner
    return words


def _wrapper_length(words: list[Word]) -> int:
    """Return how many of the first words make up one wrapper with its options, or one harmless assignment."""
    name, _, rest = leading_text(words).partition(" ")
    if "=" in name and re.fullmatch(rf"({HARMLESS_VARIABLES})=[\w.-]*", name):
        return 1
    if name in WRAPPERS and (options := re.match(WRAPPERS[name], rest)):
        return 1 + options[0].count(" ")
    return 0


def launched_commands(words: list[Word]) -> Iterator[list[Word]]:
    """Yield every command that this one might start."""
    words = unwrap(words)
    if not words:
        return
    name = basename(words[0].text)
    only_looks_up = [word.text for word in words[:2]] == ["command", "-v"]

    if ASSIGNMENT.match(words[0].text):
        command = list(dropwhile(lambda word: ASSIGNMENT.match(word.text), words))
        if command:
            yield command
            yield from launched_commands(command)
    elif name == "find":
        for index, word in enumerate(words):
            if word.text in FIND_ACTIONS:
                command = _find_action(words[index + 1 :])
                yield command
                yield from launched_commands(command)
    elif name in LAUNCHERS and not only_looks_up:
        # A launcher's options are not known, so its command might start at any word.
        for start in range(1, len(words)):
            yield words[start:]


def _find_action(words: list[Word]) -> list[Word]:
    """Return the command that starts at the word after find's `-exec`."""
    command = []
    for word in words:
        if word.text in (";", "+"):
            break
        if word.text == "{}":
            command.append(Word(word.source, UNKNOWN))
        else:
            command.append(word)
    return command


def scripts(words: list[Word]) -> list[str | None]:
    """Return the shell code that a command is given to run. None stands for code that cannot be known."""
    words = unwrap(words)
    if not words:
        return []
    name = basename(words[0].text)
    args = words[1:]

    if name == "eval":
        if all(word.is_literal for word in args):
            return [" ".join(word.text for word in args)]
        return [None]
    if name in SHELLS and any(re.fullmatch(r"-[a-zA-Z]*c[a-zA-Z]*", word.text) for word in args):
        operands = [word for word in args if not re.fullmatch(r"-[\w-]*", word.text)]
        return [word.text if word.is_literal else None for word in operands]
    if name in SHELLS or name in ("source", "."):
        if reads_code_from_input(args):
            return [None]
        return []
    if name in RUN_QUOTED_CODE:
        quoted = [word for word in args if word.source != word.text and word.is_literal]
        # The code follows the `-S` of `env -S'…'`, or the name in `alias name='…'`.
        return [re.sub(r"^(-S|[\w-]+=)", "", word.text) for word in quoted]
    return []


def reads_code_from_input(args: list[Word]) -> bool:
    """Return whether an interpreter with these arguments takes its program from standard input or a pipe."""
    texts = [word.text for word in args]
    if texts in (["--version"], ["-V"], ["--help"]):
        return False
    operands = [word for word in args if word.text == "-" or not word.text.startswith("-")]
    if not operands or texts[0] == "-s":
        return True
    script = operands[0]
    return script.text in ("-", "/dev/stdin") or script.source.startswith("<(")
