"""The AskUser tool, with which the model puts a question to the user."""

from typing import Annotated

from msgspec import Meta

from meles.core.events import ask
from meles.core.messages import Json
from meles.core.text import one_line
from meles.permissions.access import Access
from meles.tools.context import current
from meles.tools.tool import deferred_tool


def _question_access(arguments: Json) -> Access:
    return Access("read", one_line(arguments["question"]))


@deferred_tool(name="AskUser", aliases=["AskUserQuestion"], access=_question_access)
async def ask_user(question: str, options: Annotated[list[str], Meta(max_length=9)] = []) -> str:  # noqa: B006
    """Ask the user a question that only they can answer, with short options. They may also answer in words."""
    answer = await ask(current().emit, question, options)
    if isinstance(answer, int):
        return f"The user chose: {options[answer]}"
    if answer:
        return f"The user said: {answer}"
    return "The user gave no answer. Use your own judgement."
