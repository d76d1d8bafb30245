"""Replaces old tool output in the context by pointers to files, when that costs less than to go on sending it.

A change to the history makes the service write its cache anew, so this is done rarely, and to much output at once.
"""

import os
from pathlib import Path

from meles.core.events import Emit, Notice
from meles.core.messages import Message, ToolResult
from meles.core.places import Places
from meles.core.text import count, one_line, well_formed
from meles.engine.window import tokens, tokens_used, usable
from meles.providers.habits import signs_whole_history
from meles.providers.models import Model
from meles.providers.prices import Rate
from meles.sessions.records import Cleared
from meles.sessions.session import Session

# The end of the context stays as it is: this many tokens, and this many steps.
RECENT_TOKENS = 20_000
RECENT_STEPS = 5
MIN_FREED_TOKENS = 40_000  # to spare a compaction
MIN_FREED_TO_SAVE = 80_000  # merely to save money, since the model may miss what goes
MIN_RESULT_TOKENS = 400  # a smaller result is hardly worth a pointer
POINTER_TOKENS = 80
PAYBACK_STEPS = 8
KEPT_TOOLS = {"Skill", "Agent", "AskUser", "ToolSearch", "TodoWrite"}  # what these return does not go stale
USUAL_RATE = Rate(0, input=1, output=5, cache_read=0.1, cache_write=1.25)  # for a model whose price is unknown


def clear_stale_output(session: Session, model: Model, places: Places, steps_left: int | None, emit: Emit) -> None:
    """Clear if it soon pays for itself, or spares a compaction. `steps_left` is None if there is no limit."""
    used = tokens_used(session)
    if used < RECENT_TOKENS + MIN_FREED_TOKENS:
        return
    stale = _stale_results(session.messages)
    freed = sum(tokens(result) - POINTER_TOKENS for result in stale)
    if freed < MIN_FREED_TOKENS:
        return
    kept = sum(map(tokens, session.messages)) - freed
    spares_compaction = used > usable(model.window) and used - freed < usable(model.window) * 0.7
    saves_money = freed >= MIN_FREED_TO_SAVE and _pays_back(freed, kept, model, steps_left)
    if not spares_compaction and not saves_money:
        return

    try:
        pointers = {result.call_id: _save(result, places.spill) for result in stale}
    except OSError:
        return  # with nowhere to keep the output, it stays in the context
    files = _files_only_read_in(stale, session, places)
    session.add(Cleared(pointers, files, drops_thinking=signs_whole_history(model)))
    emit(Notice(f"Moved {count(len(stale), 'old result')}, about {freed:,} tokens, out of the context and into files."))


def _stale_results(messages: list[Message]) -> list[ToolResult]:
    stale = []
    later_tokens = 0
    later_steps = 0
    for message in reversed(messages):
        if later_tokens >= RECENT_TOKENS and later_steps >= RECENT_STEPS:
            stale += [result for result in message.results if _can_go(result)]
            continue
        later_tokens += tokens(message)
        if message.role == "assistant":
            later_steps += 1
    return stale


def _can_go(result: ToolResult) -> bool:
    return result.tool not in KEPT_TOOLS and not result.denial and tokens(result) >= MIN_RESULT_TOKENS


def _pays_back(freed: int, kept: int, model: Model, steps_left: int | None) -> bool:
    """Return whether the next steps save more on the freed tokens than it costs to cache the kept ones again."""
    rate = model.rates[0] if model.rates else USUAL_RATE
    steps = PAYBACK_STEPS if steps_left is None else min(steps_left, PAYBACK_STEPS)
    return steps * freed * rate.cache_read > kept * (rate.cache_write - rate.cache_read)


def _save(result: ToolResult, folder: Path) -> str:
    """Write a result to a file, and return the text that takes its place."""
    from meles.workspace.output import new_spill_file

    path = new_spill_file(folder)
    path.write_bytes(result.text.encode())
    pointer = f"[Old output, moved to {path}. Use Grep or Read on it, or make the call again."
    if result.images:
        pointer += " Its images are not in that file."
    last_line = result.text.rstrip().rpartition("\n")[2]  # often a tally or an exit code
    return well_formed(f"{pointer} Its last line: {one_line(last_line)}]")


def _files_only_read_in(stale: list[ToolResult], session: Session, places: Places) -> list[str]:
    """Return the real paths of the files that the model will have to read again before it may overwrite them."""
    stale_ids = {result.call_id for result in stale}
    latest_reads = {
        result.target: result.call_id
        for message in session.messages
        for result in message.results
        if result.tool == "Read" and not result.is_error
    }
    targets = [target for target, call_id in latest_reads.items() if call_id in stale_ids]
    return [well_formed(os.path.realpath(places.locate(target))) for target in targets]
