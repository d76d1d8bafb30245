"""Making outside text safe to store, send and show."""

import re
import time
from collections.abc import Iterable, Sequence

CONTROL = r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]"


def well_formed(text: str) -> str:
    """Join surrogate pairs and replace lone ones, which UTF-8 cannot hold."""
    return text if text.isascii() else text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def printable(text: str) -> str:
    """Spell out control characters, so that a terminal shows them and does not obey them."""
    if text.isprintable():
        return text
    return re.sub(CONTROL, lambda match: ascii(match[0])[1:-1], well_formed(text).replace("\r\n", "\n"))


def one_line(text: str, width: int = 100) -> str:
    line = printable(" ".join(text[: width * 20].split()))
    return line if len(line) <= width else line[: width - 1] + "…"


def sentence(text: str) -> str:
    """Return the text with a full stop at its end, so that another sentence can follow."""
    return text if text.endswith((".", "!", "?", "…")) else f"{text}."


def clip(text: str, limit: int) -> str:
    """Keep the head and the tail of a text that is too long."""
    if len(text) <= limit:
        return text
    head_length = limit // 3
    head = text[:head_length]
    tail = text[-(limit - head_length) :]
    return f"{head}\n[… {len(text) - limit:,} characters cut …]\n{tail}"


def fenced(text: str, language: str = "") -> str:
    """Return the text in a Markdown code block that it cannot close."""
    longest_run = max((len(run) for run in re.findall("`+", text)), default=0)
    fence = "`" * max(3, longest_run + 1)
    return f"{fence}{language}\n{text.rstrip()}\n{fence}"


def plain_markdown(text: str, width: int = 300) -> str:
    """Return one line of Markdown that shows the text as it is."""
    return re.sub(r"[\\`*_\[\]<>&#|@~]", r"\\\g<0>", one_line(text, width))


def closest(word: str, known: Iterable[str], limit: int = 1, likeness: float = 0.6) -> list[str]:
    """Return the known words that a mistyped word may have meant."""
    from difflib import get_close_matches

    return get_close_matches(word, known, limit, likeness)


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def aligned(rows: Sequence[Sequence[str]]) -> list[str]:
    """Return the lines of a plain table, with its columns lined up."""
    cells = [[one_line(cell, 300) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return ["  ".join(map(str.ljust, row, widths)).rstrip() for row in cells]


def timestamp(seconds: float) -> str:
    """Format a moment in local time. It is clamped, because a damaged record may hold any number."""
    return time.strftime("%F %T", time.localtime(max(0, min(seconds, 1e11))))


def ago(then: float) -> str:
    seconds = time.time() - then
    for unit, size in (("day", 86400), ("hour", 3600), ("minute", 60)):
        if seconds >= size:
            return f"{count(int(seconds // size), unit)} ago"
    return "just now"


def dollars(cost: float | None) -> str:
    if cost is None:
        return "cost unknown"
    return f"${cost:.4f}" if 0 < cost < 0.1 else f"${cost:.2f}"
