"""The loop: ask the model, run its calls, repeat."""

import asyncio
import time
from collections.abc import Awaitable, Callable

from meles.core.errors import MelesError
from meles.core.events import Emit, Event, Notice, Replied, Retrying, TextDelta
from meles.core.messages import Message, Text, ToolCall, Usage
from meles.core.text import one_line
from meles.engine import repeats
from meles.engine.clearing import clear_stale_output
from meles.engine.harness import Harness
from meles.engine.meter import Stopped, step_limit_reached
from meles.engine.window import tokens_used, usable
from meles.providers.errors import ProviderError

LAST_STEPS = 3
FEW_STEPS_LEFT = f"Only {LAST_STEPS} steps are left. Leave the work in a sound state, and say what remains to be done."
BLANK = "Your reply was empty. Go on with the task, or give your answer."


class Loop:
    """One attempt by the native runtime.

    `deliver` adds to the session whatever has happened since the last step, and returns whether the user spoke.
    """

    def __init__(self, harness: Harness, deliver: Callable[[Emit], Awaitable[bool]]) -> None:
        self._harness = harness
        self._session = harness.session
        self._client = harness.client
        self._hooks = harness.hooks
        self._meter = harness.meter
        self._deliver = deliver
        self._stop_event = "SubagentStop" if harness.is_subagent else "Stop"
        self._was_sent_back = False
        self._repeats = repeats.Repeats()

    async def run(self, max_steps: int, emit: Emit) -> str:
        """Work until the model answers, and return the answer. A `max_steps` of 0 means no limit."""
        answer = ""  # may span several replies, if they are cut off
        blank_replies = 0
        cut_replies = 0  # in a row
        step = 0
        while not max_steps or step < max_steps:
            step += 1
            await self._deliver(emit)
            if max_steps > 2 * LAST_STEPS and max_steps - step + 1 == LAST_STEPS:
                self._session.tell(FEW_STEPS_LEFT)
            self._clear_stale_output(max_steps - step + 1 if max_steps else None, emit)
            reply = await self._step(emit)
            if reply.stop == "refusal":
                raise Stopped("error", "The model refused this request. Reword it, or try another model.")

            answer = "" if reply.calls else answer + reply.text
            if reply.stop == "length":
                cut_replies += 1
                await self._after_cut_off(reply, cut_replies, answer, emit)
                continue
            cut_replies = 0
            if reply.calls:
                blank_replies = 0
                await self._run_calls(reply.calls, emit)
                continue

            blank_replies = 0 if answer.strip() else blank_replies + 1
            if reply.stop == "pause":
                continue
            if blank_replies > 1:
                raise Stopped("error", "The model gave an empty reply twice.")
            if blank_replies:
                self._session.tell(BLANK)
            elif await self._must_go_on(answer, emit):
                answer = ""
            else:
                return answer
        raise step_limit_reached(max_steps)

    def _clear_stale_output(self, steps_left: int | None, emit: Emit) -> None:
        if self._harness.context.settings.clear_old_output:
            clear_stale_output(self._session, self._client.model, self._harness.places, steps_left, emit)

    async def _after_cut_off(self, reply: Message, times_in_a_row: int, answer: str, emit: Emit) -> None:
        from meles.engine import cut_offs

        # The last call is marked as incomplete, and only gets an error.
        await self._harness.gate.run_all(reply.calls, emit)
        if times_in_a_row >= cut_offs.STOP_AFTER:
            raise Stopped("error", cut_offs.GIVING_UP, answer)
        if advice := cut_offs.advice(reply, times_in_a_row):
            self._session.tell(advice)

    async def _run_calls(self, calls: list[ToolCall], emit: Emit) -> None:
        results = await self._harness.gate.run_all(calls, emit)
        self._repeats.add(calls, results)
        if self._repeats.count >= repeats.STOP_AFTER:
            raise Stopped("error", f"Stopped: the model keeps repeating the same {calls[0].name} call.")
        if self._repeats.count >= repeats.WARN_AFTER:
            self._session.tell(repeats.WARNING)

    async def _must_go_on(self, answer: str, emit: Emit) -> bool:
        """Return whether the user has said more since the answer began, or a hook sends the model back to work."""
        user_spoke = await self._deliver(emit)
        if user_spoke:
            return True
        hooks_said = await self._hooks.run(
            self._stop_event, emit, stop_hook_active=self._was_sent_back, last_assistant_message=answer
        )
        if hooks_said.block:
            emit(Notice(f"A hook sent the model back to work: {one_line(hooks_said.block, 300)}"))
            self._session.tell(f"You may not stop yet. A hook says: {hooks_said.block}")
        self._was_sent_back = bool(hooks_said.block)
        return self._was_sent_back

    async def _step(self, emit: Emit) -> Message:
        """Return the model's next reply. If the provider refuses the history, mend it once and ask again."""
        self._meter.check()
        await self._make_room(emit)
        mended = set()
        while True:
            try:
                return await self._ask(emit)
            except ProviderError as error:
                if error.kind == "overflow" and self._shorten_unanswered(emit):
                    emit(Retrying(str(error), 0))
                    continue
                if error.kind in mended or error.kind not in ("overflow", "stale_thinking"):
                    raise
                mended.add(error.kind)
                emit(Retrying(str(error), 0))
                if error.kind == "overflow":
                    await self.compact(emit)
                elif self._session.prefix:
                    self._session.add(self._session.prefix)  # starting it anew drops all thinking for good

    async def _ask(self, emit: Emit) -> Message:
        assert self._session.prefix
        streamed: list[str] = []

        def watch(event: Event) -> None:
            if isinstance(event, TextDelta):
                streamed.append(event.text)
            elif isinstance(event, Retrying):
                streamed.clear()
            emit(event)

        started = time.monotonic()
        try:
            reply = await self._client.reply(self._session.prefix, self._session.messages, watch)
        except asyncio.CancelledError:
            if streamed:
                said = Text("".join(streamed))
                self._session.add(Message("assistant", [said], self._client.model.name, "interrupted"))
            raise
        finally:
            self._meter.add_wait(time.monotonic() - started)
        self._session.add(reply)
        self._meter.add(reply.usage or Usage(), reply.model)
        self._meter.steps += 1
        emit(Replied(reply))
        return reply

    async def _make_room(self, emit: Emit) -> None:
        window = self._client.model.window
        if tokens_used(self._session) > window:
            self._shorten_unanswered(emit)
        if tokens_used(self._session) <= usable(window):
            return
        from meles.engine.compaction import fixed_part, has_history

        if has_history(self._session) and fixed_part(self._session) < usable(window) * 0.8:
            await self.compact(emit)
            self._meter.check()
        used = tokens_used(self._session)
        if used > window:
            raise MelesError(
                f"The request needs about {used:,} tokens, and the context window of {self._client.model.name} holds "
                f"{window:,}. Shorten the prompt or the instruction files, or raise the contextWindow setting."
            )

    def _shorten_unanswered(self, emit: Emit) -> bool:
        was_shortened = self._session.shorten_unanswered()
        if was_shortened:
            emit(Notice("An earlier request that did not fit is cut short for the model. The log keeps all of it."))
        return was_shortened

    async def compact(self, emit: Emit, focus: str = "", trigger: str = "auto") -> None:
        from meles.engine.compaction import compact

        await self._hooks.run("PreCompact", emit, trigger, trigger=trigger, custom_instructions=focus)
        usage = await compact(self._session, self._client, emit, focus)
        self._meter.add(usage, self._client.model.name)
        await self._hooks.run("PostCompact", emit, trigger, trigger=trigger)
        if self._stop_event == "Stop":  # a subagent has no session start
            reminder = await self._hooks.start_session(emit, "compact")
            if reminder and reminder != self._session.notes.get("SessionStart"):  # the compaction has kept that note
                self._session.tell(reminder)
