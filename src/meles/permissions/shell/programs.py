"""Which programs only read, with which options, and which files they look at."""

import re
from functools import cache

from meles.permissions.shell import git, lookups
from meles.permissions.shell.arguments import Arguments, Effects, Program, Reach


def _each(names: str, program: Program) -> dict[str, Program]:
    return dict.fromkeys(names.split(), program)


SEARCH_VALUE_OPTIONS = "-e -A -B -C -m -d --regexp --max-count --context"
PROGRAMS = {
    # These open no file.
    **_each("echo true false : pwd whoami id uname nproc sleep seq basename dirname tr which type", Program("nothing")),
    **_each("printf command expr", Program("nothing")),
    "date": Program("nothing", unsafe_options="-s --set -f --file -r --reference", value_options="-d --date"),
    # These look at names.
    **_each("cd readlink realpath df test [ [[ find", Program("names")),
    "ls": Program("names", unsafe_options="-L --dereference"),
    "tree": Program("names", unsafe_options="-o -R -l --fromfile --fromtabfile --hintro --houtro"),
    "du": Program("names", unsafe_options="-L --dereference -X"),
    "stat": Program("names", value_options="-c --format --printf"),
    # These read the files that they are given.
    **_each("cat tac nl rev cmp comm od fold expand join strings xxd", Program("text")),
    **_each("md5sum sha1sum sha256sum sha512sum shasum cksum", Program("text", unsafe_options="--check -c")),
    "base64": Program("text", unsafe_options="-o --output -i"),  # on macOS these name files
    "hexdump": Program("text", unsafe_options="-f --format-file"),
    **_each("awk gawk mawk", Program("text", value_options="-F -v", takes_pattern=True)),
    **_each("head tail", Program("text", value_options="-n -c")),
    "file": Program("text", unsafe_options="-C --compile -f --files-from -m --magic-file -z -Z --uncompress-noreport"),
    "wc": Program("text"),
    "cut": Program("text", value_options="-d -f -c -b --delimiter"),
    "paste": Program("text", value_options="-d"),
    "column": Program("text", value_options="-s"),
    "sort": Program(
        "text", unsafe_options="-o --output --compress-program -T --temporary-directory", value_options="-k -t"
    ),
    "uniq": Program("text", value_options="-f -s -w"),
    "sed": Program("text", value_options="-e --expression", takes_pattern=True),
    "jq": Program("text", unsafe_options="-f --from-file -L --library-path --run-tests", takes_pattern=True),
    # These can read whole folders.
    **_each(
        "grep egrep fgrep",
        Program(
            "text",
            unsafe_options="-f --file",
            value_options=f"{SEARCH_VALUE_OPTIONS} -D -X --include --exclude --exclude-dir",
            takes_pattern=True,
        ),
    ),
    "rg": Program(
        "trees",
        unsafe_options="-f --file --pre --hostname-bin -z --search-zip -L --follow",
        value_options=f"{SEARCH_VALUE_OPTIONS} -g -t -T -r -M -j -E --glob --iglob --type",
        takes_pattern=True,
    ),
    "diff": Program("links", unsafe_options="-X -l --paginate --from-file --to-file"),
}
WRITERS = {"rm", "mv", "tee", "touch", "truncate", "chmod", "shred"}  # these change every file that they name

FIND_UNSAFE = r"-(exec|execdir|ok|okdir|delete|fls|fprint.*|files0-from|follow|[A-Zdsx]*L[A-Zdsx]*|f/.*)"
FIND_TAKES_TEXT = r"-(i?(name|path|wholename|regex)|printf|perm)"
SED_SAFE_OPTION = re.compile(r"-[nErsuze]|--(quiet|expression)")
# These run programs, open other files or read the environment. Before the first `print`, a `>` only compares.
AWK_UNSAFE = r"system|getline|ARGV|ENVIRON|SYMTAB|extension|[@|]|\\\r?\n"
XXD_ARGUMENTS = r"(-(p|ps|u|b|i) |-[lscg] ?\d+ )*([^-\s]\S* )?"  # a second operand is its output


@cache
def _safe_sed_script() -> re.Pattern[str]:
    """Build the pattern for sed scripts that only print, delete and substitute, and so open and run nothing."""

    def regex_up_to(delimiter: str) -> str:
        # No delimiter may stand in brackets, so that there is only one way to read where the regex ends.
        brackets = rf"\[\^?+\]?+(?:\[:\w+:\]|\\\w|[^][\\\n{delimiter}])*+\]"
        return rf"(?:\\.|{brackets}|[^[\\\n{delimiter}])*+"

    def substitution(delimiter: str) -> str:
        replacement = rf"(?:\\.|[^\\\n{delimiter}])*+"
        flags = r"[gpI\d]*+"
        return f"s[{delimiter}]{regex_up_to(delimiter)}[{delimiter}]{replacement}[{delimiter}]{flags}"

    address = rf"(?:[\d$+~]++|/{regex_up_to('/')}/I?)"
    address_range = f"(?:{address}(?:,{address})?)?"
    action = "|".join(["[pdqnNP={}]", substitution("/"), substitution("|"), substitution("#")])
    separators = r"[\s;]*+"
    return re.compile(f"(?:{separators}{address_range} *+!?(?:{action}))*+{separators}")


def effects_of(name: str, args: list[str], *, piped: bool = False) -> Effects | None:
    """Return what a program does with these arguments, or None if the program is not known."""
    if name == "git":
        return git.effects_of(args)
    program = PROGRAMS.get(name)
    if not program:
        if lookups.is_lookup(name, args):
            return Effects(True, "nothing", files=[])
        return None
    given = Arguments(args, program)
    reach = _reach(name, args, given) or program.reach
    read_only = not _has_unsafe_option(name, given, reach) and _passes_special_checks(name, args, given)
    if reach == "nothing":
        return Effects(read_only, reach, files=[])

    has_pattern_operand = program.takes_pattern and reach != "names" and not _has_pattern_option(name, given)
    if name == "find":
        operands = _possible_paths_of_find(args)
    elif has_pattern_operand:
        operands = given.operands_after_pattern()
    else:
        operands = given.operands
    files = operands + given.option_files()

    # A recursive search that is given no path searches the current folder, except that rg prefers a pipe.
    is_recursive_search = reach in ("trees", "links") and name != "diff"
    searches_input = name == "rg" and piped
    if is_recursive_search and not searches_input and not _surely_names_a_path(given, has_pattern_operand):
        files.append(".")
    return Effects(read_only, reach, files)


def changes_named_files(name: str, args: list[str]) -> bool:
    if name == "sed":
        return any(re.match(r"-\w*i|--in", arg) for arg in args)  # in place
    return name in WRITERS


def _reach(name: str, args: list[str], given: Arguments) -> Reach | None:
    """Return the reach of a command whose options decide it, or None if it is the program's usual one."""
    if name.endswith("grep"):
        if given.has("-R -S --dereference-recursive"):
            return "links"
        if given.has("-r -d --recursive --directories"):
            return "trees"
    if name == "rg" and args and args[0] == "--files":
        return "names"
    return None


def _has_unsafe_option(name: str, given: Arguments, reach: Reach) -> bool:
    if given.has(PROGRAMS[name].unsafe_options):
        return True
    # Many GNU tools take a list of further files this way. In `rg --files`, it would look like an abbreviation.
    may_take_file_list = reach != "names" or name == "du"
    return may_take_file_list and given.has("--files0-from")


def _has_pattern_option(name: str, given: Arguments) -> bool:
    if given.has("-f --file --from-file"):
        return True
    return name != "jq" and given.has("-e --regexp --expression")  # jq's -e sets the exit status


def _surely_names_a_path(given: Arguments, has_pattern_operand: bool) -> bool:
    if given.pattern_is_unclear:
        return False
    sure_paths = len(given.operands) - len(given.maybe_values)
    if has_pattern_operand:
        sure_paths -= 1
    return sure_paths > 0


def _possible_paths_of_find(args: list[str]) -> list[str]:
    """Return every argument of find but the patterns that follow tests such as `-name`."""
    paths = []
    previous = ""
    for arg in args:
        if not re.fullmatch(FIND_TAKES_TEXT, previous):
            paths.append(arg)
        previous = arg
    return paths


def _passes_special_checks(name: str, args: list[str], given: Arguments) -> bool:
    """Return whether a command only reads, in the ways that a table of options cannot express."""
    match name:
        case "find":
            return not any(re.fullmatch(FIND_UNSAFE, arg) for arg in args)
        case "uniq":  # a second operand is its output
            return len(given.operands) < 2
        case "xxd":
            return re.fullmatch(XXD_ARGUMENTS, "".join(f"{arg} " for arg in args)) is not None and _has_no_blanks(args)
        case "strings":  # it reads further arguments from `@FILE`
            return not any(arg.startswith("@") for arg in args)
        case "awk" | "gawk" | "mawk":
            return _awk_only_reads(given)
        case "date":  # an operand that is no format sets the clock
            return all(operand.startswith("+") for operand in given.operands)
        case "command":
            return bool(args) and args[0] in ("-v", "-V")
        case "cd":
            return len(args) == 1 and args[0] != "-"
        case "printf":  # -v and %n assign to a variable
            return not given.has("-v") and not any(re.search(r"%[^a-zA-Z%]*[hlLjzt]*n", arg) for arg in args)
        case "test" | "[":  # these tests evaluate their operands as code
            return not any(arg in ("-v", "-R") for arg in args)
        case "[[":  # and here the comparisons of numbers do so too
            return not any(arg in ("-v", "-R", "-eq", "-ne", "-lt", "-le", "-gt", "-ge") for arg in args)
        case "jq":  # these read the environment or other files
            return not any(re.search(r"(?<![.\w])(env|ENV|import|include|modulemeta)\b", arg) for arg in args)
        case "sed":
            return _sed_only_reads(given)
    return True


def _has_no_blanks(args: list[str]) -> bool:
    return not any(" " in arg for arg in args)


def _awk_only_reads(given: Arguments) -> bool:
    if not all(option.name in ("-F", "-v") for option in given.options):
        return False
    for operand in given.operands:  # the script is one of them
        after_print = operand.partition("print")[2]
        if ">" in after_print or re.search(AWK_UNSAFE, operand.replace("||", " ")):
            return False
    return True


def _sed_only_reads(given: Arguments) -> bool:
    if not all(SED_SAFE_OPTION.fullmatch(option.name) for option in given.options):
        return False
    scripts = [option.value for option in given.options if option.name in ("-e", "--expression")]
    if not scripts and given.operands:
        scripts = [given.operands[0]]
    return all(script and _safe_sed_script().fullmatch(script) for script in scripts)
