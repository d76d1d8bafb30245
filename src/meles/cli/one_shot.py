"""`meles -p`: runs a task and reports it as text or JSON."""

import argparse
import asyncio
import json
import signal
import sys
from collections.abc import AsyncIterator
from pathlib import Path
from typing import TYPE_CHECKING

from meles.cli.progress import ProgressLines
from meles.cli.prompts import Prompt, read_prompts
from meles.core.errors import MelesError, UsageError
from meles.core.events import Event, TurnEnded
from meles.core.messages import Block, Json, Note
from meles.core.text import one_line, printable, sentence
from meles.engine import Conversation, Turn, mentioned

if TYPE_CHECKING:
    from meles.cli.answer_schema import AnswerSchema
    from meles.cli.json_output import JsonOutput

EXIT_INTERRUPTED = 130
MAX_CORRECTIONS = 2  # of an answer that does not fit --json-schema


class OneShot:
    """Runs each prompt of the command line and of standard input as a turn."""

    def __init__(
        self, conversation: Conversation, args: argparse.Namespace, schema: "AnswerSchema | None" = None
    ) -> None:
        self._schema = schema
        self._conversation = conversation
        self._args = args
        self._progress = ProgressLines(verbose=args.verbose)
        self._json = _json_output(conversation, args)
        self._has_failed = False
        self._was_signalled = False

    async def run(self) -> int:
        """Run the turns, close the conversation, and return the exit code."""
        typed = self._args.prompt
        if self._args.input_format == "text":
            self._conversation.expect_no_more_turns()
        async with self._conversation:
            try:
                async for prompt in read_prompts(self._args.prompt, self._args.input_format):
                    self._catch_signals()  # not sooner: a signal must be able to end a blocking read of the prompt
                    await self._run_turn(prompt, typed=typed)
                    typed = ""  # any later prompt is streamed input
                    if self._was_signalled:
                        return EXIT_INTERRUPTED
            except asyncio.CancelledError:
                return EXIT_INTERRUPTED
            finally:
                for command in self._conversation.running_commands:
                    message = f"Stopped with the run, while still at work in the background: {one_line(command)}"
                    print(f"meles: {message}", file=sys.stderr)
        return 1 if self._has_failed else 0

    def _catch_signals(self) -> None:
        main_task = asyncio.current_task()

        def stop() -> None:
            was_in_turn = self._conversation.interrupt()
            if main_task and not was_in_turn and not self._was_signalled:
                main_task.cancel()
            self._was_signalled = True

        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            asyncio.get_running_loop().add_signal_handler(number, stop)

    async def _run_turn(self, prompt: Prompt, *, typed: str) -> None:
        """Commands and @file count only in `typed`, the part from the command line. Piped text stays text."""
        conversation = self._conversation
        events: AsyncIterator[Event]
        if _is_slash_command(typed, conversation):
            model = conversation.status().model  # many commands work without one
            if self._json:
                self._json.begin(model.name if model else "")
            events = await self._start_command(prompt.text)
        else:
            model_name = await self._choose_model()
            if self._json:
                self._json.begin(model_name)
                if prompt.line and self._args.replay_user_messages:
                    self._json.replay(prompt.line)
            attached: list[Path | Block] = [*mentioned(typed, conversation.places), *prompt.images]
            if self._schema:
                attached.append(Note(self._schema.instruction))
            events = conversation.send(prompt.text, attached)

        end = await self._follow(events)
        more_fields = await self._fit_answer(end, self._schema) if self._schema else {}
        if self._json:
            self._json.finish(end, more_fields)
        self._progress.handle(end)
        self._finish(end)

    async def _follow(self, events: AsyncIterator[Event]) -> TurnEnded:
        """Report a turn's events, and return its last without reporting it."""
        async for event in events:
            if isinstance(event, TurnEnded):
                end = event
            else:
                if self._json:
                    self._json.handle(event)
                self._progress.handle(event)
        return end

    async def _fit_answer(self, end: TurnEnded, schema: "AnswerSchema") -> Json:
        """Have the answer corrected until it fits the schema. Update `end`, and return further fields of the result."""
        corrections = 0
        while end.outcome == "success":
            try:
                value = schema.parse(end.text)
            except ValueError as error:
                problem = f"The answer does not fit the schema: {sentence(str(error))}"
            else:
                end.text = json.dumps(value, ensure_ascii=False)
                return {"structured_output": value}
            if corrections == MAX_CORRECTIONS:
                end.outcome = "error"
                end.error = problem
                end.text = ""
                return {"subtype": "error_max_structured_output_retries"}
            corrections += 1
            end.go_on_with(await self._ask_read_only(f"{problem} {schema.instruction}"))
        return {}

    async def _ask_read_only(self, request: str) -> TurnEnded:
        """Put a request that may change nothing, so that the evidence of the turn before it still holds."""

        async def work(turn: Turn) -> str:
            return await turn.request_read_only(request)

        return await self._follow(self._conversation.run(work))

    async def _choose_model(self) -> str:
        try:
            model = await self._conversation.set_model()
        except UsageError:
            raise
        except MelesError as error:
            if self._json:  # a script still gets its result object
                self._json.finish(TurnEnded("error", error=str(error)))
            raise
        return model.name

    async def _start_command(self, line: str) -> AsyncIterator[Event]:
        """Return the events of a slash command. A plain reply becomes the answer of a turn."""
        from meles.commands.lines import respond

        reply = await respond(self._conversation, line)
        if isinstance(reply, AsyncIterator):
            return reply

        async def give_reply(turn: Turn) -> str:
            return str(reply)

        return self._conversation.run(give_reply)

    def _finish(self, end: TurnEnded) -> None:
        succeeded = end.outcome == "success"
        if self._args.output_format == "text" and (end.text or succeeded):
            answer = printable(end.text) if sys.stdout.isatty() else end.text
            print(answer, flush=True)
        if end.evidence and self._args.output_format == "text":
            from meles.cli.claims import claims_a_change

            contradicts_answer = end.evidence.verdict == "unchanged" and claims_a_change(end.text)
            if end.evidence.is_worth_showing or contradicts_answer:
                print(printable(end.evidence.summary), file=sys.stderr)
        if succeeded:
            return

        self._has_failed = True
        history = self._conversation.history
        message = end.error
        if end.outcome != "error" and history.path:
            from meles.cli.resume_command import resume_command

            prompt = "'go on'"
            if end.outcome == "unverified" and not self._conversation.settings.verify_command:
                prompt = "/rerun"  # to a new request, the tests that this one broke would count as already failing
            message = f"{sentence(message)} Go on with: {resume_command(self._args, self._conversation)} -p {prompt}"
        print(f"meles: {printable(message)}", file=sys.stderr)


def _json_output(conversation: Conversation, args: argparse.Namespace) -> "JsonOutput | None":
    if args.output_format == "text":
        return None
    from meles.cli.json_output import JsonOutput

    return JsonOutput(conversation, args.output_format, partial=args.include_partial_messages)


def _is_slash_command(line: str, conversation: Conversation) -> bool:
    if not line.startswith("/"):
        return False
    from meles.commands.lines import is_request

    return not is_request(line, conversation)
