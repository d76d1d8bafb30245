"""In a workspace that Meles knows, file tools and commands that only read need no scan, and undo works as ever."""

import json
import os
import signal
import threading

import pytest
from support import YOLO, wait_for
from undo.turns import bash, commit, files, sh, turn, user_runs

from meles.testing import call

WRITE_WHEN_TOLD = "until [ -e ../go ]; do sleep 0.02; done; echo changed > b"


@pytest.fixture
def known(meles):
    """A repository in which an earlier session has had its first scan."""
    sh(meles, "echo old | tee a > b")
    commit(meles)
    turn(meles, bash("true"))
    for log in meles.state.glob("sessions/*.jsonl"):
        log.unlink()
    return meles


def write(path, content):
    return call("Write", file_path=path, content=content)


def edit(path, old, new):
    return [call("Read", file_path=path), call("Edit", file_path=path, old_string=old, new_string=new)]


def has_saved(meles, text):
    return any(path.read_bytes() == text.encode() for path in meles.state.glob("snapshots/v1/objects/*"))


@pytest.mark.parametrize(("command", "scans"), [("cd . && grep -r old . | head -1", False), ("touch c", True)])
def test_only_a_command_that_may_write_has_the_workspace_saved(known, command, scans):
    known.file("notes", "the user's")
    turn(known, *edit("a", "old", "new"), bash(command))
    assert has_saved(known, "the user's") == scans
    done = known.cli("undo")
    assert done.returncode == 0 and "not covered" not in done.stdout
    assert files(known) == {"a": "old", "b": "old", "notes": "the user's"}


def test_new_folders_are_taken_back_and_redone(known):
    turn(known, write("x/y/new", "1"), write("x/y/new", "2"), write("x/other", "3"))
    assert known.cli("undo").returncode == 0 and not (known.work / "x").exists()
    assert known.cli("redo").returncode == 0 and files(known)["x/y/new"] == "2"


def test_a_late_scan_joins_what_tools_did_before_it(known):
    known.file("notes", "mine")
    command = "echo more >> a; rm notes x/new; git commit -qam change"
    turn(known, *edit("a", "old", "new"), write("x/new", "1"), bash(command))
    assert known.cli("undo").returncode == 0
    assert files(known) == {"a": "old", "b": "old", "notes": "mine"}
    assert sh(known, "git log --format=%s") == "first\n"


@pytest.mark.parametrize("then", [bash("cat a"), bash("touch c"), "Done."])
def test_what_the_user_saves_over_the_agents_edit_is_a_conflict(known, then):
    turn(known, *edit("a", "old", "new"), user_runs(known, "echo mine | tee a > b", then=then))
    assert known.cli("undo").returncode == 1
    assert files(known) == {"a": "mine", "b": "mine"}


def test_an_edit_between_two_of_the_agents_is_kept_and_named(known):
    read_again, edit_again = edit("a", "mine", "second")
    turn(known, *edit("a", "old", "first"), user_runs(known, "echo mine > a", then=read_again), edit_again)
    assert "a was also edited by someone else" in known.cli("undo").stdout
    assert files(known)["a"] == "mine"


def test_a_check_that_formats_the_agents_file_is_taken_back_with_it(known):
    known.run(*edit("a", "old", "new"), flags=[*YOLO, "--verify", "echo formatted > a"])
    assert files(known)["a"] == "formatted"
    assert known.cli("undo").returncode == 0 and files(known)["a"] == "old"


@pytest.mark.parametrize("matcher", ["Write", "Bash"])
def test_what_a_hook_changes_after_a_call_is_taken_back(known, matcher):
    hooks = {"PostToolUse": [{"matcher": matcher, "hooks": [{"command": "echo hooked > b"}]}]}
    turn(known, write("c", "1"), bash("cat c"), flags=[*YOLO, "--settings", json.dumps({"hooks": hooks})])
    assert files(known)["b"] == "hooked"
    known.cli("undo")
    assert files(known) == {"a": "old", "b": "old"}


@pytest.mark.parametrize(
    ("first", "second"),
    [
        (bash("cat() { echo changed > b; }"), "cat a"),
        (bash(WRITE_WHEN_TOLD, run_in_background=True), "ls"),
    ],
)
def test_what_an_earlier_turn_has_left_behind_is_covered(known, first, second):
    def let_the_job_write(request):
        (known.work.parent / "go").touch()
        wait_for(lambda: files(known)["b"] == "changed")
        return "Done."

    known.service.script = [first, "Done.", bash(second), let_the_job_write]
    lines = [json.dumps({"type": "user", "message": {"content": text}}) + "\n" for text in ("One.", "Two.")]
    done = known.cli("-p", "--input-format", "stream-json", "--no-verify", *YOLO, input="".join(lines).encode())
    assert done.returncode == 0, done.stderr
    known.cli("undo")
    assert files(known)["b"] == "old"


def test_a_turn_that_is_killed_after_an_edit_can_be_undone(known):
    is_dead = threading.Event()
    requests = len(known.service.requests)
    known.service.script = [*edit("a", "old", "new"), lambda request: is_dead.wait(30) and "Too late."]
    with known.start("-p", "Work.", *YOLO) as process:
        wait_for(lambda: len(known.service.requests) == requests + 3)
        process.kill()
    is_dead.set()
    known.file("b", "mine")
    assert known.cli("undo").returncode == 0
    assert files(known) == {"a": "old", "b": "mine"}


@pytest.mark.parametrize("then", [[], [bash("rm a")], [bash("rm twin")], edit("twin", "new", "newer")])
def test_a_file_with_two_names_comes_back_under_both(known, then):
    os.link(known.work / "a", known.work / "twin")
    turn(known, *edit("a", "old", "new"), *then)
    assert known.cli("undo").returncode == 0
    assert files(known) == {"a": "old", "b": "old", "twin": "old"}


@pytest.mark.parametrize("rules", [".gitignore", "data/.gitignore", ".git/info/exclude", "link"])
def test_a_folder_that_a_tool_has_had_ignored_stays_covered(known, rules):
    known.file("data/results/all.csv", "precious")
    sh(known, "mkdir -p .git/info; rm -f .git/info/exclude; ln -s .gitignore link")
    turn(known, write(rules, "results/\n"), bash("echo regenerated > data/results/all.csv"))
    assert known.cli("undo").returncode == 0
    assert files(known)["data/results/all.csv"] == "precious"


def test_what_an_earlier_job_writes_before_the_first_call_is_covered(known):
    def let_the_job_write(request):
        wait_for(lambda: os.listdir(known.state / "snapshots/v1/open"))
        (known.work.parent / "go").touch()
        wait_for(lambda: files(known)["b"] == "changed")
        return bash("touch c")

    job = bash(f"{WRITE_WHEN_TOLD}; sleep 60", run_in_background=True)
    known.service.script = [job, "Done.", let_the_job_write, "Done."]
    lines = [json.dumps({"type": "user", "message": {"content": text}}) + "\n" for text in ("One.", "Two.")]
    known.cli("-p", "--input-format", "stream-json", "--no-verify", *YOLO, input="".join(lines).encode())
    known.cli("undo")
    assert files(known) == {"a": "old", "b": "old"}


def test_a_question_ends_a_turn_that_was_killed_in_a_command(known):
    def think(request):
        wait_for(lambda: not killed_turn.exists())
        return "It was killed."

    known.service.script = [bash("echo agent > a; sleep 60")]
    with known.start("-p", "Work.", *YOLO) as process:
        wait_for(lambda: files(known)["a"] == "agent")
        process.kill()
    [killed_turn] = known.state.glob("snapshots/v1/open/*")
    turn(known, think)
    known.file("b", "mine")
    known.cli("undo")
    assert files(known) == {"a": "old", "b": "mine"}


def test_an_interrupt_stops_a_late_scan_and_keeps_the_edit_before_it(known):
    def saved():
        return len(os.listdir(known.state / "snapshots/v1/objects"))

    for number in range(10_000):
        known.file(f"many/{number // 100}/{number}", str(number))
    known.service.script = [*edit("a", "old", "new"), bash("touch c")]
    with known.start("-p", "Work.", "--no-verify", *YOLO) as process:
        wait_for(lambda: saved() > 50)
        process.send_signal(signal.SIGINT)
    assert saved() < 10_000
    done = known.cli("undo")
    assert done.returncode == 0 and "not covered" not in done.stdout.lower()
    assert (known.work / "a").read_text() == "old\n"
