"""The lines of `--input-format stream-json`."""

import base64
import json

from meles.cli.prompts import Prompt
from meles.core.errors import ToolError, UsageError
from meles.core.messages import Image, Json
from meles.workspace.images import prepare_image


def parse_user_line(data: bytes, number: int) -> Prompt:
    """Return the prompt in a line such as {"type": "user", "message": {"content": …}}."""
    try:
        return _parse(json.loads(data))
    except ToolError as error:
        problem = str(error)
    except (ValueError, LookupError, TypeError, AttributeError):
        problem = "expected a user message with text or images as its content."
    raise UsageError(f"Standard input, line {number}: {problem}")


def _parse(line: Json) -> Prompt:
    if line.get("type") == "control_request":
        raise ToolError("Meles takes no control requests. To steer it from a program, use `meles acp`.")
    content = line["message"]["content"]
    if isinstance(content, str):
        return Prompt(content, line=line)

    texts = []
    images = []
    for block in content:
        kind = block.get("type", "text")
        if kind == "text":
            texts.append(block["text"])
        elif kind == "image":
            images.append(_read_image(block["source"]))
        else:
            raise ToolError(f"Meles takes text and image blocks, not {kind!r}. Name a file for the model to read.")
    return Prompt("\n\n".join(texts), images, line)


def _read_image(source: Json) -> Image:
    if source["type"] != "base64":
        raise ToolError("an image's source must be of the type base64.")
    try:
        image, _ = prepare_image(base64.b64decode(source["data"]))
    except (ToolError, ValueError):
        raise ToolError("an image is damaged, or is not in a known format.") from None
    return image
