"""Chooses the allow rule to offer when the user is asked about a command."""

import re
from os.path import basename

from meles.permissions.shell.launchers import INTERPRETERS, LAUNCHERS, leading_text, reads_code_from_input, unwrap
from meles.permissions.shell.words import Word, as_written

# Given a wildcard, these could do anything, so the rule offered for them is the exact command.
POWERFUL = re.compile(
    r"rm|rmdir|mv|cp|ln|dd|tee|shred|truncate|chmod|chown|kill|pkill|killall|curl|wget|ssh|scp|rsync|nc|tar|[gm]?awk"
    r"|eval|source|\.|trap|alias|export|declare|typeset|local|readonly|unset|set|shopt|read|deno|sqlite3|psql|mysql"
)

# Each of these matches whole words at the start of a command, with the space that follows them.
VARIABLE = re.compile(r"\w+=\S* ")
RUNNER = re.compile(r"(python[\d.]* -m|(uv|poetry|pdm|pipenv) run|(npm|pnpm|yarn|bundle) exec|npx|uvx|bunx) ")
HAS_SUBCOMMANDS = re.compile(
    r"((npm|pnpm|yarn|bun) run|docker compose|uv pip|gh \w+|git|npm|pnpm|yarn|bun|cargo|go|docker|podman|kubectl|uv"
    r"|pip3?|poetry|make|just|brew|apt|apt-get|systemctl|dotnet|mvn|gradle|terraform|aws|gcloud|gh|meles) "
)
NAME = re.compile(r"[\w./][\w./:@-]* ")


def rule_to_offer(words: list[Word], *, exact: bool) -> str | None:
    """Return the narrowest rule worth saving, such as `Bash(uv run pytest *)` for `uv run pytest -q`.

    There is none for a command that runs code from its input, since the next input could be anything.
    """
    command = unwrap(words)
    text = leading_text(command)
    preamble = _preamble(text)
    text = text.removeprefix(preamble)
    program = basename(text.partition(" ")[0])
    args = command[preamble.count(" ") + 1 :]
    if INTERPRETERS.fullmatch(program) and reads_code_from_input(args):
        return None

    could_do_anything = program in LAUNCHERS or POWERFUL.fullmatch(program) or INTERPRETERS.fullmatch(program)
    name = _command_name(text)
    if name and not exact and not could_do_anything:
        prefix = preamble + name
        is_written_so = f"{as_written(command)} ".startswith(prefix)  # quotes would keep the rule from matching
        if is_written_so and not RUNNER.fullmatch(prefix):
            return f"Bash({prefix}*)"

    pattern = as_written(words).replace("*", r"\*")
    if not pattern:
        return None
    return f"Bash({pattern})"


def _preamble(text: str) -> str:
    """Return the variables and runners before the program, such as `DEBUG=1 uv run `."""
    end = 0
    while match := VARIABLE.match(text, end) or RUNNER.match(text, end):
        end = match.end()
    return text[:end]


def _command_name(text: str) -> str | None:
    """Return the program with its subcommand, such as `git commit `, or None if an option comes between them."""
    name_start = 0
    if parent := HAS_SUBCOMMANDS.match(text):
        name_start = parent.end()
    name = NAME.match(text, name_start)
    if not name:
        return None
    return text[: name.end()]
