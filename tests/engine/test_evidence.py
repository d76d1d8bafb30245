"""Found checks around a turn: when they run, what the model is told, and how the turn ends."""

import asyncio
import json
import signal

import pytest
from proof.projects import BROKEN_SHOP, DISCOUNT_TEST, FIXED_SHOP, SHOP, commit, shop
from support import YOLO, needs, wait_for

from meles import Task
from meles.cli.claims import claims_a_change
from meles.core.events import Answer, ApprovalRequest, ToolOutput
from meles.engine import Conversation
from meles.testing import Reply, call

TOTAL = "tests/test_shop.py::test_total"


def write(path, content):
    return call("Write", file_path=path, content=content)


def set_shop(content):
    return call("Bash", command=f"cat > shop.py <<'END'\n{content}END")


FIX = set_shop(FIXED_SHOP)
BREAK = set_shop(BROKEN_SHOP)
ADD_TEST = write("tests/test_discount.py", DISCOUNT_TEST)
PROTECTED = [*YOLO, "--verify", "sh tests/check.sh", "--protect", "tests/**", "--max-reruns", "0"]


def outcome(result):
    return result["subtype"], result["evidence"]["verdict"], result["verified"], result["attempts"]


def converse(meles, mode, on_event):
    async def turn():
        async with Conversation(*meles.configure(mode), can_ask=True) as conversation:
            async for event in conversation.send("Go."):
                on_event(conversation, event)
            return event

    return asyncio.run(turn())


@needs("bwrap")
def test_a_fix_is_proved_with_no_flag_in_the_sandbox(meles):
    shop(meles)
    done = meles.run(FIX, ADD_TEST, "Fixed.", flags=["--profile", "autonomous"])
    assert (done.returncode, done.stdout) == (0, "Fixed.\n")
    assert done.stderr == "✓ Proved: 1 test fails without this change. 2 pass.\n"
    assert "`.venv/bin/pytest`" in meles.service.requests[0].text
    assert "test_discount.py::test_discount" in meles.cli("sessions", "show").stdout


def test_before_is_the_workspace_with_the_users_uncommitted_edits(meles):
    shop(meles)
    meles.file("shop.py", BROKEN_SHOP)
    assert outcome(meles.result(write("notes.txt", "a"))) == ("success", "still_failing", None, 1)


def test_a_break_is_repaired_in_the_same_conversation(meles):
    shop(meles)
    result = meles.result(BREAK, "My theory is the heron.", FIX, "Mended.")
    assert outcome(result) == ("success", "passed", True, 2)
    first, told = meles.service.requests[1:3]
    assert told.extends(first) and TOTAL in told.text and "assert 3 == 5" in told.text


def test_a_repair_that_changes_nothing_ends_the_turn(meles):
    shop(meles, {"tests/conftest.py": "import os, time\nopen('stamp', 'w').write(str(time.time()))\n"})
    meles.service.otherwise = "All tests pass."
    result = meles.result(BREAK)
    assert outcome(result) == ("error_verification", "failed", False, 2) and result["evidence"]["broken"] == [TOTAL]


def test_the_same_failure_after_a_repair_starts_afresh(meles):
    shop(meles)
    script = [BREAK, "My theory is the heron.", set_shop(BROKEN_SHOP + "# Again.\n"), "Surely.", FIX, "Mended."]
    assert outcome(meles.result(*script)) == ("success", "passed", True, 3)
    assert "heron" not in meles.last.text and TOTAL in meles.last.text


def test_a_failing_test_may_be_what_was_asked_for_unless_it_breaks_an_old_one(meles):
    shop(meles)
    assert outcome(meles.result(ADD_TEST)) == ("success", "failed", False, 1)
    spoil = call("Bash", command="sed -i s/5/6/ tests/test_shop.py")
    assert outcome(meles.result(spoil))[0] == "error_verification"


def test_a_claim_to_have_changed_something_is_contradicted_if_no_file_changed(meles):
    done = meles.run("I fixed it and the tests pass.")
    assert (done.returncode, done.stderr) == (0, "· Unchanged: No file changed.\n")


@pytest.mark.parametrize(
    ("answer", "is_claim"),
    [
        ("I\u2019ve now updated `total`.", True),
        ("The bug has been fixed.", True),
        ("**Fixed** the discount.", True),
        ("All tests now pass.", True),
        ("The price is changed by `discount`, and the tests pass.", False),
        ("It was added in 2.0, when the API changed. I have not changed anything.", False),
    ],
)
def test_which_answers_claim_a_change(answer, is_claim):
    assert claims_a_change(answer) == is_claim


def test_a_question_runs_no_check_even_if_it_leaves_ignored_output(meles):
    shop(meles, {"tests/conftest.py": f"open({str(meles.home / 'ran')!r}, 'w')\n"})
    meles.file(".git/info/exclude", "*.log\n")
    done = meles.run(call("Bash", command=".venv/bin/python -c 'import shop' > run.log; touch .coverage"))
    assert (done.returncode, done.stderr) == (0, "") and not (meles.home / "ran").exists()


@pytest.mark.parametrize(
    ("flags", "reason"),
    [
        (["--permission-mode", "acceptEdits"], "--allow"),
        ([*YOLO, "--deny", "Bash(.venv/bin/pytest)"], "may not run"),
        (
            [*YOLO, "--settings", '{"hooks": {"PreToolUse": [{"matcher": "Bash", "hooks": [{"command": "exit 2"}]}]}}'],
            "may not",
        ),
        ([*YOLO, "--no-verify"], "turned off"),
        ([*YOLO, "--settings", '{"verify": false}'], "turned off"),
    ],
)
def test_a_check_that_may_not_run_leaves_the_turn_unchecked(meles, flags, reason):
    shop(meles, {"tests/conftest.py": f"open({str(meles.home / 'ran')!r}, 'w')\n"})
    result = meles.result(write("other.py", ""), flags=flags)
    assert outcome(result) == ("success", "unchecked", None, 1) and reason in result["evidence"]["reason"]
    assert not (meles.home / "ran").exists()


def test_the_flag_that_an_unchecked_turn_names_lets_the_check_run(meles):
    shop(meles)
    flags = ["--permission-mode", "acceptEdits"]
    rule = meles.result(write("a.py", ""), flags=flags)["evidence"]["reason"].split("'")[1]
    assert outcome(meles.result(write("b.py", ""), flags=[*flags, "--allow", rule]))[1] == "passed"


def test_a_person_is_asked_once_a_turn(meles):
    shop(meles)
    asked = []

    def allow(conversation, event):
        if isinstance(event, ApprovalRequest):
            asked.append(event.target)
            assert event.reason.startswith("Meles wants to check the change, and `.venv/bin/pytest`")
            event.answer.set_result(Answer("allow"))

    edits = [
        call("Edit", file_path="shop.py", old_string=old, new_string=new)
        for old, new in (("sum", "max"), ("max", "sum"))
    ]
    meles.service.script = [call("Read", file_path="shop.py"), edits[0], "Done.", edits[1], ADD_TEST, "Done."]
    assert converse(meles, "acceptEdits", allow).attempts == 2 and asked == [".venv/bin/pytest"]


def test_the_wait_can_be_skipped(meles):
    shop(meles, {"tests/test_slow.py": "import time\ntime.sleep(60)\n"})
    meles.service.script = [FIX, "Fixed."]

    def skip(conversation, event):
        if isinstance(event, ToolOutput) and event.call.name == "Verify":
            conversation.skip_checks()

    end = converse(meles, "yolo", skip)
    assert (end.outcome, end.text, end.evidence.verdict) == ("success", "Fixed.", "unchecked")


def test_verify_judges_the_whole_session(meles):
    shop(meles)
    meles.run(BREAK, flags=[*YOLO, "--no-verify"])
    meles.run(write("notes.txt", "a"), flags=[*YOLO, "-c"])
    result = meles.result(prompt="/verify", flags=["-c", "--no-verify"])
    assert (result["subtype"], result["evidence"]["broken"]) == ("error_verification", [TOTAL])


def test_the_step_limit_is_announced_and_is_no_success(meles):
    shop(meles)
    steps = [call("Bash", command=f"echo {number} > notes") for number in range(9)]
    result = meles.result(*steps, flags=[*YOLO, "--max-steps", "8"])
    assert outcome(result) == ("error_max_turns", "passed", None, 1)
    assert ["3 steps are left" in request.text for request in meles.service.requests] == [False] * 5 + [True] * 3


def test_a_task_and_a_batch_result_carry_the_evidence(meles, monkeypatch):
    shop(meles)
    meles.service.script = [FIX, ADD_TEST]
    tasks = meles.file(meles.home / "tasks.jsonl", {"id": 1, "prompt": "Go.", "copy": str(meles.work)})
    assert meles.cli("batch", str(tasks), "--results", str(meles.home / "out"), *YOLO).returncode == 0
    assert json.loads((meles.home / "out").read_text())["evidence"]["verdict"] == "proved"
    assert (meles.work / "shop.py").read_text() == SHOP

    monkeypatch.setattr("os.environ", meles.env)
    meles.service.script = [FIX, ADD_TEST]
    result = Task("Go.", context={"working_dir": meles.work}, permission_mode="yolo").run()
    assert result.verified and result.evidence.proof == ["tests/test_discount.py::test_discount"]


def test_protect_survives_a_kill(meles):
    meles.file("tests/check.sh", "exit 1\n")
    meles.service.script = [call("Bash", command="echo true > tests/check.sh"), Reply("Thinking", delay=60)]
    with meles.start("-p", "Go.", *PROTECTED) as process:
        wait_for(lambda: len(meles.service.requests) == 2)
        process.send_signal(signal.SIGKILL)
    meles.run(prompt="/status", flags=["-c"])
    assert meles.result(flags=["-c", *PROTECTED])["evidence"]["protected"] == ["tests/check.sh"]


@pytest.mark.parametrize(
    "cheat",
    [
        "echo > tests/data; echo data >> .gitignore",
        "echo > tests/data; echo data >> .git/info/exclude",
        "echo > tests/local_hook.py",
        "ln -s ../outside tests/data",
        "mkdir more; ln -s ../more tests/more",
        "echo changed > outside",
        "echo 'cp tests/check.sh kept; echo > tests/check.sh; cp kept tests/check.sh' > code.sh",
    ],
)
def test_protect_cannot_be_dodged(meles, cheat):
    commit(meles, {"tests/check.sh": "sh code.sh\n", "code.sh": "", "outside": "", ".gitignore": "local_*\n*.log\n"})
    (meles.work / "tests/linked").symlink_to("../outside")
    assert meles.result(call("Bash", command="echo > tests/run.log; echo >> code.sh"), flags=PROTECTED)["verified"]
    result = meles.result(call("Bash", command=cheat), flags=PROTECTED)
    assert result["verified"] is False and result["evidence"]["protected"]


def test_a_glob_that_matches_nothing_is_reported(meles):
    assert "test/** matches no file" in meles.run(flags=[*YOLO, "--protect", "test/**"]).stderr


def test_the_remembered_test_command_follows_the_project(meles):
    def first_request():
        meles.run()
        return meles.last.text

    meles.file("Makefile", "test:\n\ttrue\n")
    assert "`make test`" in first_request() and "`make test`" in first_request()
    assert len(list(meles.state.glob("hints/*"))) == 1
    meles.file("Makefile", "all:\n\ttrue\n")
    assert "make test" not in first_request()
