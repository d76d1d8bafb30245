"""/retry sends the last request again, as it was."""

import asyncio
import shlex

import pytest
from proof.projects import shop
from support import YOLO

from meles.commands.lines import respond
from meles.engine import Conversation
from meles.testing import Reply, call

REFUSED = Reply("No.", status=401)
GO_ON = [*YOLO, "-c"]


def test_the_same_request_is_sent_again_with_its_attachments(meles):
    meles.file("a.txt", "heron")
    assert meles.run(REFUSED, prompt="Explain @a.txt").returncode == 1
    failed = meles.last
    assert meles.run("It wades.", prompt="/retry", flags=GO_ON).stdout == "It wades.\n"
    assert meles.last.body == failed.body


def test_the_model_is_told_of_changes_that_the_first_try_left(meles):
    meles.run(call("Bash", command="touch a"), REFUSED)
    meles.run(prompt="/retry", flags=GO_ON)
    assert "still in the files" in meles.last.text and "touch a" not in meles.last.text


def test_a_plan_is_retried_read_only(meles):
    meles.run(REFUSED, prompt="/plan Add a file")
    meles.run(call("Write", file_path="a", content=""), prompt="/retry", flags=GO_ON)
    assert meles.last.results[0].startswith("Denied") and not (meles.work / "a").exists()


def test_there_must_be_a_request(meles):
    assert "no turn to run again" in meles.run(prompt="/retry").stderr


@pytest.mark.parametrize("command", ["/retry", "/rerun"])
@pytest.mark.parametrize("settings", [{"verify": "grep good a"}, {"protect": ["a"]}])
def test_what_the_first_try_left_is_judged_even_if_the_second_only_answers(meles, command, settings):
    async def last_event(conversation, line):
        return [event async for event in await respond(conversation, line)][-1]

    async def main():
        async with Conversation(*meles.configure(maxReruns=0, **settings), can_ask=True) as conversation:
            assert (await last_event(conversation, "Change a.")).outcome == "error"
            return await last_event(conversation, command)

    meles.file("a", "good")
    meles.service.script = [call("Bash", command="echo bad > a"), REFUSED, "The change is in place."]
    assert asyncio.run(main()).outcome == "unverified"


def test_a_question_that_is_retried_is_still_not_checked(meles):
    async def main():
        async with Conversation(*meles.configure(verify="false"), can_ask=True) as conversation:
            for line in ("Why?", "/retry"):
                events = [event async for event in await respond(conversation, line)]
            return events[-1]

    meles.service.script = [REFUSED, "Because."]
    assert asyncio.run(main()).outcome == "success"


def test_the_command_offered_after_a_broken_test_still_judges_the_first_change(meles):
    shop(meles)
    flags = [*YOLO, "--max-reruns", "0"]
    said = meles.run(call("Bash", command="echo 'def total(prices): return -1' > shop.py"), flags=flags).stderr
    _, *words = shlex.split(said.partition("Go on with: ")[2])
    done = meles.cli(*words)
    assert done.returncode == 1 and "test_total" in done.stderr
