import asyncio
import time
from contextlib import suppress
from itertools import pairwise

import pytest
from support import alive

from meles import TOOL_REGISTRY, harmless, tool
from meles.core.events import Changed, Replied, TextDelta, ToolFinished, ToolOutput, ToolStarted, TurnEnded
from meles.testing import Call, Reply, call


def echoes(n):
    return [call("Bash", command=f"echo {i}") for i in range(n)]


def test_events_come_in_order(meles):
    events = meles.events(Reply("Look.", [Call("bash", {"command": "echo hi"})]), "Done.")
    kinds = [type(event) for event in events if not isinstance(event, ToolOutput)]
    assert kinds == [TextDelta, Replied, ToolStarted, Changed, ToolFinished, TextDelta, Replied, TurnEnded]
    started = next(event for event in events if isinstance(event, ToolStarted))
    assert (started.call.name, started.target) == ("Bash", "echo hi")
    assert (events[-1].outcome, events[-1].text, events[-1].steps) == ("success", "Done.", 2)


@pytest.mark.parametrize("limit, outcome, requests", [({}, "max_steps", 25), ({"maxSteps": 0}, "success", 31)])
def test_step_ceiling(meles, limit, outcome, requests):
    assert meles.events(*echoes(30), **limit)[-1].outcome == outcome
    assert len(meles.service.requests) == requests
    assert all(later.extends(earlier) for earlier, later in pairwise(meles.service.requests))


def test_budget_stops_the_turn(meles):
    end = meles.events(*echoes(20), maxBudgetUsd=0.01)[-1]
    assert end.outcome == "max_budget"
    assert 0.01 <= end.usage.cost < 0.01 + 1.5 * end.usage.cost / end.steps


@pytest.mark.parametrize("cycle", [echoes(1), echoes(2), echoes(3)])
def test_going_in_circles_is_warned_of_and_stopped(meles, cycle):
    end = meles.events(*cycle * 20)[-1]
    assert (end.outcome, end.steps) == ("error", len(cycle) + 4)
    assert "You are repeating" in meles.last.text


def test_one_command_with_changing_results_is_no_circle(meles):
    assert meles.events(*[call("Bash", command="echo x >> log; wc -l log")] * 8)[-1].outcome == "success"


def test_a_reply_that_was_cut_off_is_completed(meles):
    assert meles.events(Reply("One half, ", stop="length"), "the other.")[-1].text == "One half, the other."


@pytest.mark.parametrize(
    "script, outcome", [(["", "Here."], "success"), (["", " "], "error"), ([Reply(stop="refusal")], "error")]
)
def test_no_answer_is_no_success(meles, script, outcome):
    assert meles.events(*script)[-1].outcome == outcome


def converse(meles, react, *script):
    """A turn in which `react` sees each event, then a second turn."""

    async def run():
        async with meles.agent() as agent:
            async for event in agent.turn("First."):
                react(agent, event)
            meles.service.script = []
            async for _ in agent.turn("Second."):
                pass
            return event

    meles.service.script = list(script)
    return asyncio.run(run())


def test_interrupting_a_reply_keeps_what_was_said(meles):
    def react(agent, event):
        if isinstance(event, TextDelta):
            agent.interrupt()

    assert converse(meles, react, Reply("Heron", fault="stall")).outcome == "interrupted"
    assert "Heron" in meles.last.text


def test_interrupting_a_call_ends_it_and_skips_the_rest(meles):
    def react(agent, event):
        if isinstance(event, ToolOutput):
            agent.interrupt()

    calls = [Call("Bash", {"command": "echo $$ | tee pid; sleep 60"}), Call("Bash", {"command": "touch later"})]
    assert converse(meles, react, Reply(calls=calls)).outcome == "interrupted"
    pid = (meles.work / "pid").read_text().strip()
    first, second = meles.last.results
    assert pid in first and "Interrupted" in first and "Not run" in second
    assert not alive(pid) and not (meles.work / "later").exists()


def test_an_interrupt_counts_even_if_a_timeout_expires_at_that_moment(meles, monkeypatch):
    agents = []

    @tool(access=harmless)
    async def poll() -> str:
        await asyncio.sleep(0.01)  # so that an event has been seen
        with suppress(TimeoutError):
            async with asyncio.timeout(0.01):
                asyncio.get_running_loop().call_later(0.01, agents[0].interrupt)
                time.sleep(0.05)  # both are due when the event loop next looks
                await asyncio.sleep(60)
        return "Nothing yet."

    monkeypatch.setitem(TOOL_REGISTRY, "poll", poll)
    assert converse(meles, lambda agent, event: agents.append(agent), call("poll")).outcome == "interrupted"


def test_closing_the_stream_cancels_the_turn(meles):
    async def run():
        async with meles.agent() as agent:
            events = agent.turn("Wait.")
            while not isinstance(await anext(events), ToolOutput):
                pass
            await events.aclose()
            return alive((meles.work / "pid").read_text().strip())

    meles.service.script = [call("Bash", command="echo $$ | tee pid; sleep 60")]
    assert not asyncio.run(run())


def test_queued_text_and_a_new_mode_reach_the_next_step(meles):
    def react(agent, event):
        if isinstance(event, ToolStarted):
            agent.queued.append("Mind the otter.")
            agent.policy.mode = "read-only"

    converse(meles, react, call("Bash", command="sleep 0.2"))
    first, second, _ = meles.service.requests
    assert "Mind the otter." in second.text and "Read-only mode" in second.text and second.extends(first)


@pytest.mark.parametrize(
    "reply, advice",
    [
        (Reply("More. ", stop="length"), "finish in a few lines"),
        (Reply(thinking="Hmm.", stop="length"), "Think very briefly"),
        (Reply(calls=[Call("Write", '{"content": "a')], stop="length"), "half as long"),
    ],
)
def test_replies_that_are_cut_off_again_and_again(meles, reply, advice):
    step = call("Bash", command="true")
    assert meles.events(*[reply] * 4, step, *[reply] * 4, "Done.")[-1].outcome == "success"
    assert advice in meles.last.text

    end = meles.events(*[reply] * 50, maxSteps=0)[-1]
    assert (end.outcome, end.steps, end.text) == ("error", 5, reply.text * 5) and "output limit" in end.error
