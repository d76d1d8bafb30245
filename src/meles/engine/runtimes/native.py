"""Meles's own runtime: its loop, its tools and its providers."""

from meles import __version__
from meles.core.events import Emit, Notice
from meles.core.places import Places
from meles.core.settings import Settings
from meles.engine.harness import Harness
from meles.engine.loop import Loop
from meles.engine.runtimes.runtime import Health
from meles.engine.user_input import deliver_queued
from meles.providers.models import account_secrets


class Native:
    async def health(self, places: Places, settings: Settings) -> Health:
        return Health(True, __version__)

    def refusal(self, harness: Harness) -> str:
        return ""

    async def prepare(self, harness: Harness, emit: Emit) -> None:
        model = await harness.client.open(emit)
        harness.shell.hide(account_secrets(model.name))  # /model or a resumed session may have chosen a cloud
        await harness.toolbox.wait_for_sent_mcp_tools()
        await harness.prompt.read_git()
        harness.prompt.before_turn(model)

    async def attempt(self, harness: Harness, emit: Emit) -> str:
        harness.servers.start()
        return await make_loop(harness).run(harness.settings.max_steps, emit)


def make_loop(harness: Harness) -> Loop:
    async def deliver(emit: Emit) -> bool:
        for warning in harness.new_warnings():
            emit(Notice(warning))
        for note in harness.hooks.take_notes():
            harness.session.tell(note)
        harness.prompt.before_step()
        return await deliver_queued(harness, emit)

    return Loop(harness, deliver)
