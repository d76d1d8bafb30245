"""Where a one-shot run gets its prompts."""

import asyncio
import os
import select
import sys
from collections.abc import AsyncIterator, Iterator
from concurrent.futures import Future
from threading import Thread

from msgspec import Struct

from meles.core.errors import UsageError
from meles.core.messages import Image, Json
from meles.workspace.files import decode

STDIN = "-"  # in place of a prompt, it stands for all of standard input
MEBIBYTE = 2**20
MAX_INPUT_BYTES = 10 * MEBIBYTE
FIRST_BYTE_SECONDS = 3
NEXT_BYTE_SECONDS = 30


class Prompt(Struct):
    text: str
    images: list[Image] = []
    line: Json | None = None  # the streamed line that it came in


async def read_prompts(argument: str, input_format: str) -> AsyncIterator[Prompt]:
    """Yield the prompt of each turn. `argument` is the one from the command line."""
    if input_format == "text":
        yield Prompt(_read_text_prompt(argument))
        return
    if argument != STDIN:
        yield Prompt(argument)
    streamed = _read_streamed_prompts()
    while (prompt := await _next_in_thread(streamed)) is not None:
        yield prompt


def _read_text_prompt(argument: str) -> str:
    """Return the argument with any piped input after it."""
    parts = []
    if argument != STDIN:
        parts.append(argument)
    if sys.stdin is not None and (argument == STDIN or not sys.stdin.isatty()):
        parts.append(_read_input(may_time_out=argument != STDIN))
    prompt = "\n\n".join(part for part in parts if part.strip())
    if not prompt:
        raise UsageError("The prompt is empty. Give one after -p, or on standard input.")
    return prompt


def _read_input(*, may_time_out: bool) -> str:
    data = bytearray()
    while True:
        seconds = NEXT_BYTE_SECONDS if data else FIRST_BYTE_SECONDS
        if not _wait_for_input(seconds if may_time_out else None):
            warning = f"standard input was silent for {seconds} s, so the rest is not read. `-p -` waits."
            print(f"meles: {warning}", file=sys.stderr)
            break
        chunk = os.read(0, MEBIBYTE)
        if not chunk:
            break
        data += chunk
        if len(data) > MAX_INPUT_BYTES:
            limit = MAX_INPUT_BYTES // MEBIBYTE
            raise UsageError(f"Standard input is longer than {limit} MiB. Name a file in the prompt.")
    if not data:
        return ""
    decoded = decode(bytes(data))
    if not decoded:
        raise UsageError("Standard input is not text. Name the file in the prompt instead.")
    return decoded.text


def _wait_for_input(seconds: float | None) -> bool:
    readable, _, _ = select.select([0], [], [], seconds)
    return bool(readable)


def _read_streamed_prompts() -> Iterator[Prompt]:
    """Yield a prompt for each {"type": "user", "message": {"content": …}} line of standard input."""
    from meles.cli.streamed_input import parse_user_line

    with open(0, "rb", closefd=False) as stdin:
        number = 0
        while line := stdin.readline(MAX_INPUT_BYTES):
            number += 1
            if len(line) == MAX_INPUT_BYTES and not line.endswith(b"\n"):
                raise UsageError(f"Standard input, line {number}: it is longer than {MAX_INPUT_BYTES // MEBIBYTE} MiB.")
            if line.strip():
                yield parse_user_line(line, number)


async def _next_in_thread(prompts: Iterator[Prompt]) -> Prompt | None:
    """Return the next prompt, or None after the last."""
    future: Future[Prompt | None] = Future()

    def read() -> None:
        try:
            future.set_result(next(prompts, None))
        except UsageError as error:
            future.set_exception(error)

    Thread(target=read, daemon=True).start()  # a pool's thread that waits on input would hold up the exit
    return await asyncio.wrap_future(future)
