"""Commands that report on the machine or its tools and name no file. Only the exact forms listed here count."""

import os
import re
from pathlib import Path

from meles.permissions.shell.words import Word

# Variables that hold no secret.
PUBLIC_VARIABLES = (
    "PWD|OLDPWD|HOME|PATH|USER|LOGNAME|UID|EUID|SHELL|SHLVL|BASH_VERSION|OSTYPE|HOSTNAME|TERM|LANG|LC_ALL|TZ|TMPDIR|CI"
    "|EDITOR|VIRTUAL_ENV|CONDA_PREFIX|CONDA_DEFAULT_ENV|PYTHONPATH|NODE_ENV|NODE_PATH|NVM_DIR|GOPATH|GOROOT|JAVA_HOME"
    "|CARGO_HOME|RUSTUP_HOME|LD_LIBRARY_PATH|XDG_(CACHE|CONFIG|DATA|STATE)_HOME"
)
PUBLIC_VARIABLE = rf"\$({PUBLIC_VARIABLES})\b|\$\{{({PUBLIC_VARIABLES})(:?-[\w ]*)?\}}"
PRINTERS = {"echo", "printf", "basename", "dirname"}

# yarn, pnpm, mvn, gradle and pytest are left out, because they load the project's code even to print a version.
KNOWS_VERSION = (
    r"python[\d.]*|pip[\d.]*|uv|ruff|mypy|black|node|npm|deno|bun|tsc|cargo|rustc|rustup|java|javac|ruby|gem|perl|php"
    r"|gcc|g\+\+|cc|clang|clang\+\+|make|cmake|ninja|bash|zsh|docker|podman|gh|curl|wget|tar|sqlite3|psql"
)
LOOKUPS = (
    rf"({KNOWS_VERSION}) --version",
    r"(python[\d.]*|pip[\d.]*|uv|cargo|rustc) -V",
    r"(node|npm|bun|tsc|ruby|perl|php) -v",
    r"javac? -version",
    r"go version",
    r"go env( GO(PATH|ROOT|OS|ARCH|VERSION|MOD|MODCACHE|CACHE|BIN))+",
    r"pip[\d.]* (list|freeze)( --format[= ](columns|freeze|json)| -e| --editable)*",
    r"pip[\d.]* show( -f| --files)?( \w[\w.-]*)+",
    r"npm (ls|list)( --depth[= ]\d+| --all| --json| -g| @?\w[\w./-]*)*",
    r"hostname|uptime|groups|arch|tty|lscpu|umask|sw_vers",
    r"locale( -a)?",
    r"free( -[bkmgh])?",
    r"lsb_release( -[a-z]+)*",
    r"getconf \w+",
    r"ulimit -[a-z]",
    r"ps( aux| ax| -ef| -A)?",
    r"pgrep( -[aflx]+)* \w[\w.-]*",
    rf"printenv( ({PUBLIC_VARIABLES}))+",
    r"set( [-+][eux]+| [-+][eux]*o (pipefail|errexit|nounset|xtrace))+",
    r"exit( \d+)?",
)
LOOKUP = "|".join(LOOKUPS)

RUSTUP_PROGRAMS = {"cargo", "rustc", "rustup"}
RUSTUP_FILES = ("rust-toolchain", "rust-toolchain.toml")


def is_lookup(name: str, args: list[str]) -> bool:
    words = [name, *args]
    if any(" " in word for word in words):  # it would read as two words
        return False
    return re.fullmatch(LOOKUP, " ".join(words)) is not None


def is_chosen_by_project(name: str, folder: Path) -> bool:
    """Return whether a file of the project says which program this name runs."""
    if name not in RUSTUP_PROGRAMS:
        return False
    return any(os.path.lexists(each / file) for each in (folder, *folder.parents) for file in RUSTUP_FILES)


def prints_only_public_text(words: list[Word]) -> bool:
    """Return whether a command just prints its arguments, and what is unknown in them is no secret."""
    name = words[0].text
    if name not in PRINTERS:
        return False
    if name == "printf":  # its format or its option can assign to a variable
        has_plain_format = len(words) > 1 and words[1].is_literal and not words[1].text.startswith("-")
        if not has_plain_format:
            return False
    return all(word.is_literal or _is_public(word) for word in words[1:])


def _is_public(word: Word) -> bool:
    """Return whether a word holds only plain text, public variables and the quoted output of commands.

    Those commands are checked by themselves. Without quotes, their output could be a glob that lists any folder.
    """
    rest = re.sub(PUBLIC_VARIABLE, "", word.source)
    if re.fullmatch(r'"[^"]*"', rest):
        return not re.search(r"\$(?![(?])", rest)
    return re.fullmatch(r"[\w/.:=,-]*", rest) is not None
