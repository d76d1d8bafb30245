"""Which git commands only read, and whether they can print what the repository has stored."""

import os
import re
import shutil
import subprocess
from pathlib import Path

from meles.permissions.paths import normalized, real
from meles.permissions.shell.arguments import Arguments, Effects, Program, Reach

LIST_FILES_SECONDS = 5

# Options that come before the subcommand.
GLOBAL_VALUE_OPTIONS = {"-C", "-c", "--git-dir", "--work-tree", "--namespace"}
HARMLESS_GLOBAL_OPTIONS = {"--no-pager", "-P", "--no-optional-locks"}
HARMLESS_SETTING = r"(color\.\w+|core\.quotepath)=\w+|core\.pager=(cat)?"  # for `-c`

READING_COMMANDS = (
    r"(status|log|diff|show|blame|grep|shortlog|describe|rev-parse|rev-list|merge-base|name-rev|show-ref|for-each-ref"
    r"|ls-files|ls-tree|cat-file|diff-tree|diff-index|diff-files|range-diff|cherry|show-branch|count-objects"
    r"|check-ignore|check-attr|stash (list|show)|worktree list|reflog show|submodule status)( .*)?"
)
# Settings that hold no secret. The user's own configuration lies outside the workspace, and may hold some.
PUBLIC_SETTING = r"(user\.(name|email)|(core|init|pull|push|branch|commit)\.[\w./-]+|remote\.[\w-]+\.(url|fetch))"
# Subcommands that only read in exactly these forms.
READING_FORMS = (
    r"--version|version|submodule|bisect log|notes list"
    r"|remote( -v| --verbose| get-url( --push| --all)? \w[\w-]*)?"
    r"|reflog( -\d+| -n \d+| --oneline| --all| --date=\w+)*"
    r"|symbolic-ref( --short| -q| --quiet)* \w[\w./-]*"
    r"|clean (-[dxX]*n[dxX]*|--dry-run)( -[dxX]+)*"
    rf"|config( --local| --global)?( --get| get)? {PUBLIC_SETTING}|config (--local (-l|--list)|(-l|--list) --local)"
)
UNSAFE_OPTIONS = (
    "--output --ext-diff --textconv --filters --show-signature --help -O --open-files-in-pager -X --alternate-refs"
)
SUBCOMMANDS = {
    "log": Program("names", value_options="-S -G --grep --author --since --until"),
    "grep": Program("history", unsafe_options="-f", value_options="-e", takes_pattern=True),
    "blame": Program("text", unsafe_options="-S", value_options="-L"),
}
OTHER_SUBCOMMAND = Program("names")

# Options of `git branch` and `git tag`. With a filter, operands select what to list. Without one, they are created.
LISTING_OPTION = r"-[arv]+|-n\d*|--(all|remotes|verbose|show-current|no-color)|--(sort|format)=.*"
LISTING_FILTERS = {"-l", "--list", "--contains", "--merged", "--no-merged", "--points-at"}

# Options that print a summary in place of a patch, and options that do not ask for a patch.
SUMMARY_OPTIONS = {"--stat", "--numstat", "--shortstat", "--name-only", "--name-status", "--quiet", "-s"}
NO_PATCH_OPTION = (
    r"-[\dniSG]|--(oneline|graph|all|decorate|format|pretty|author|grep|since|until|date|reverse|follow|no-merges"
    r"|first-parent|max-count|cached|staged|no-color|ignore-submodules)"
)


def without_global_options(args: list[str]) -> list[str]:
    """Return git's arguments from the subcommand on."""
    start = 0
    while start < len(args) and args[start].startswith("-") and args[start] != "--version":
        if args[start] in GLOBAL_VALUE_OPTIONS:
            start += 2
        else:
            start += 1
    return args[start:]


def effects_of(args: list[str]) -> Effects | None:
    """Return what git does with these arguments, or None if the subcommand is not one that can just read."""
    command = without_global_options(args)
    if not command:
        return None
    subcommand = command[0]
    program = SUBCOMMANDS.get(subcommand, OTHER_SUBCOMMAND)
    given = Arguments(command[1:], program)

    if subcommand in ("branch", "tag"):
        read_only = _only_lists(command[1:], given)
    elif re.fullmatch(READING_FORMS, " ".join(command)):
        read_only = not any(" " in arg for arg in command)
    elif re.fullmatch(READING_COMMANDS, " ".join(command), flags=re.DOTALL):
        read_only = not given.has(UNSAFE_OPTIONS) and not given.has(program.unsafe_options)
    else:
        return None

    folder = "."
    global_options = _without_harmless_options(args[: -len(command)])
    if len(global_options) == 2 and global_options[0] == "-C":
        folder = global_options[1]
    elif global_options:  # such as `-c`, which can name a program to run
        read_only = False

    operands = given.operands
    if program.takes_pattern and not given.has("-e -f"):
        operands = given.operands_after_pattern()
    files = operands + given.option_files()
    reach = _reach(command, given, operands) or program.reach
    if reach == "trees":
        files.append(".")

    revision_paths = [operand.rpartition(":")[2] for operand in operands if ":" in operand]
    return Effects(read_only, reach, files, folder, revision_paths, _pathspecs(command, given))


def _without_harmless_options(global_options: list[str]) -> list[str]:
    remaining = []
    words = iter(global_options)
    for option in words:
        if option in GLOBAL_VALUE_OPTIONS:
            value = next(words, "")
            if option != "-c" or not re.fullmatch(HARMLESS_SETTING, value, flags=re.IGNORECASE):
                remaining += [option, value]
        elif option not in HARMLESS_GLOBAL_OPTIONS:
            remaining.append(option)
    return remaining


def _only_lists(args: list[str], given: Arguments) -> bool:
    """Return whether `git branch` or `git tag` changes nothing with these arguments."""
    has_filter = any(arg in LISTING_FILTERS for arg in args)
    if given.operands and not has_filter:
        return False
    options = [arg for arg in args if arg.startswith("-")]
    return all(option in LISTING_FILTERS or re.fullmatch(LISTING_OPTION, option) for option in options)


def _reach(command: list[str], given: Arguments, operands: list[str]) -> Reach | None:
    """Return the reach of a command whose arguments decide it, or None if it is the subcommand's usual one."""
    subcommand = command[0]
    options = [option.name for option in given.options]
    asks_for_summary = any(option in SUMMARY_OPTIONS for option in options)
    may_ask_for_patch = not all(
        option in SUMMARY_OPTIONS or re.fullmatch(NO_PATCH_OPTION, option) for option in options
    )
    names_only_files = bool(operands) and all(":" in operand for operand in operands) and not given.maybe_values

    if subcommand in ("diff", "grep") and given.has("--no-index --untracked"):
        return "trees"
    if subcommand in ("show", "cat-file") and names_only_files:
        return "text"
    if subcommand in ("diff", "show", "diff-tree", "diff-index", "diff-files") or command[:2] == ["stash", "show"]:
        if asks_for_summary and not may_ask_for_patch:
            return "names"
        return "history"
    if subcommand in ("cat-file", "range-diff"):
        return "history"
    if subcommand in ("log", "stash", "reflog") and may_ask_for_patch:
        return "history"
    if subcommand == "status" and given.has("-v --verbose"):
        return "history"
    return None


def _pathspecs(command: list[str], given: Arguments) -> list[str]:
    """Return the paths after `--`, if the command prints nothing about other files."""
    if command[0] not in ("diff", "log", "grep") or "--" not in command:
        return []
    if given.has("--full-diff --follow -L"):
        return []
    return command[command.index("--") + 1 :]


def is_in_bare_repository(folder: Path) -> bool:
    """Return whether git, looking upwards from this folder, may find a bare repository before an ordinary one."""
    folder = real(folder)
    for each in (folder, *folder.parents):
        if os.path.lexists(each / ".git/HEAD"):
            return False
        if os.path.lexists(each / "HEAD"):
            return True
    return False


def find_top_level(folder: Path) -> Path | None:
    """Return the nearest folder, from this one upwards, that has a `.git`."""
    for each in (folder, *folder.parents):
        if os.path.lexists(each / ".git"):
            return each
    return None


def list_tracked_files(folder: Path, pathspecs: list[str]) -> list[Path] | None:
    """Return the files in the index, the last commit or a submodule, or None outside a repository."""
    git = shutil.which("git", path=os.defpath) or "git"  # not one that a command has put on PATH
    if not pathspecs:
        pathspecs = [":/"]  # the whole repository
    sources = ["--with-tree=HEAD"]
    top = find_top_level(folder)
    if top and os.path.lexists(top / ".gitmodules"):
        sources.append("--recurse-submodules")  # git does not take both options at once
    output = b""
    try:
        for source in sources:
            argv = [git, "-c", "core.fsmonitor=", "ls-files", "-z", source, "--", *pathspecs]
            output += subprocess.check_output(argv, cwd=folder, stderr=subprocess.DEVNULL, timeout=LIST_FILES_SECONDS)
        start = real(folder)
    except (OSError, subprocess.SubprocessError):
        return None
    return [normalized(start / os.fsdecode(name)) for name in output.split(b"\0") if name]
