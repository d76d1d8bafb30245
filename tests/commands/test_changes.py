import json
import re

import pytest
from support import YOLO, written_pid

from meles.testing import call


def turn(meles, command, prompt="Do it.", first=False):
    meles.run(call("Bash", command=command), prompt=prompt, flags=[*YOLO, *["-c"] * (not first)])


def slash(meles, line):
    return meles.cli("-c", "-p", line)


def contents(meles):
    return {path.name: path.read_text().strip() for path in meles.work.iterdir()}


def test_undo_and_redo_walk_through_the_turns_that_changed_something(meles):
    turn(meles, "echo 1 > a", first=True)
    turn(meles, "echo 2 > a; echo 2 > b")
    turn(meles, "ls")
    assert "delete  b" in meles.cli("undo", "-n").stdout and contents(meles) == {"a": "2", "b": "2"}
    for command, expected in [("undo", {"a": "1"}), ("undo", {}), ("redo", {"a": "1"}), ("redo", {"a": "2", "b": "2"})]:
        assert meles.cli(command).returncode == 0 and contents(meles) == expected
    assert "nothing to redo" in meles.cli("redo").stderr
    slash(meles, "What now?")
    assert "with undo" in meles.last.text


def test_a_later_edit_is_left_alone(meles):
    turn(meles, "echo 1 > a; echo 1 > b", first=True)
    meles.file("a", "mine")
    done = meles.cli("undo", "--json")
    assert (done.returncode, json.loads(done.stdout)["conflicts"], contents(meles)) == (1, ["a"], {"a": "mine"})


def test_undo_by_id_from_elsewhere_covers_a_write_outside_the_workspace(meles):
    session = meles.result(call("Write", file_path="~/note", content="x"), call("Bash", command="touch a"))[
        "session_id"
    ]
    assert meles.cli("undo", session, "--cwd", "/").returncode == 0
    assert not (meles.home / "note").exists() and not contents(meles)


def test_undo_does_not_race_a_running_session(meles):
    meles.service.script = [call("Bash", command="echo $$ > pid; sleep 30")]
    with meles.start("-p", "Wait.", *YOLO) as process:
        written_pid(meles.work / "pid")
        assert "Use /undo there" in meles.cli("undo").stderr
        process.terminate()


def test_diff(meles):
    turn(meles, "echo one > a", first=True)
    turn(meles, "echo two > a")
    assert "-one" not in slash(meles, "/diff").stdout and "-one\n+two" in slash(meles, "/diff last").stdout


@pytest.mark.parametrize(
    ("scope", "a", "remembered"), [("both", "1", False), ("files", "1", True), ("conversation", "3", False)]
)
def test_rewind(meles, scope, a, remembered):
    for number in "123":
        turn(meles, f"echo {number} > a", f"Request {number}", first=number == "1")
    assert slash(meles, f"/rewind 2 {scope}").returncode == 0 and contents(meles) == {"a": a}
    slash(meles, "Next")
    assert "Request 1" in meles.last.text and ("Request 2" in meles.last.text) == remembered
    assert "Request 3" in meles.cli("sessions", "show").stdout
    meles.cli("redo")
    assert contents(meles) == {"a": "3"}


def test_rewind_reaches_behind_a_compaction(meles):
    turn(meles, "ls", "Request 1", first=True)
    turn(meles, "ls", "Request 2")
    meles.service.script = ["The gist."]
    assert "Compacted from" in slash(meles, "/compact keep the herons").stderr and "herons" in meles.last.text
    slash(meles, "/rewind 2 conversation")
    slash(meles, "Next")
    assert "Request 1" in meles.last.text and "The gist" not in meles.last.text


def test_one_file_is_taken_back_and_its_turns_go_on_without_it(meles):
    meles.file("a", "0")
    turn(meles, "echo 1 > a; echo 1 > b", first=True)
    turn(meles, "echo 2 > a; echo 2 > b")
    for line, expected in [
        ("/undo ./a", {"a": "0", "b": "2"}),
        ("/undo", {"a": "0", "b": "1"}),
        ("/redo", {"a": "0", "b": "2"}),
        ("/redo", {"a": "2", "b": "2"}),
        ("/undo", {"a": "1", "b": "1"}),
        ("/undo b", {"a": "1"}),
    ]:
        done = slash(meles, line)
        assert done.returncode == 0 and "left alone" not in done.stdout and contents(meles) == expected, line
    assert re.findall("diff --git a/(.)", slash(meles, "/diff").stdout) == ["a"]
    assert "no change to b" in slash(meles, "/undo b").stderr


def test_a_file_that_is_taken_back_takes_its_folders_along(meles):
    meles.file("old/deep/a", "0")
    turn(meles, "rm -r old; mkdir -p new/deep; touch new/deep/b", first=True)
    slash(meles, "/undo old/deep/a")
    slash(meles, "/undo new/deep/b")
    assert (meles.work / "old/deep/a").read_text() == "0" and not (meles.work / "new").exists()
    assert "nothing to undo" in slash(meles, "/undo").stderr
    assert meles.cli("redo").returncode == 0 and (meles.work / "new/deep/b").exists()


def test_undo_says_how_to_reach_an_earlier_session(meles):
    first = meles.result(call("Write", file_path="a.txt", content="a"), flags=YOLO)["session_id"]
    meles.run("Only an answer.")
    done = meles.cli("undo")
    assert done.returncode == 1 and "give its id from `meles sessions list`" in done.stderr
    assert meles.cli("undo", first).returncode == 0 and not (meles.work / "a.txt").exists()
