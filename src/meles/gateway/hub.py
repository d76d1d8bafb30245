"""All the chats, and the registry that keeps them."""

import asyncio
import os
import re
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import filelock
from msgspec.structs import replace

from meles.config.layers import Config
from meles.core.errors import MelesError
from meles.core.messages import Json
from meles.core.places import Places
from meles.core.settings import Settings, find_mode
from meles.core.text import well_formed
from meles.engine import RUNTIME_NAMES, Conversation, Grant, Health, Host, check_runtime
from meles.gateway import catch_up, stored
from meles.gateway.chat import Chat, ChatUpdate
from meles.gateway.digest import Digest, make_digest
from meles.gateway.errors import Refusal, blaming
from meles.gateway.live_chat import LiveChat
from meles.providers.connection import Connection
from meles.sessions.log import read_header
from meles.sessions.session import Session
from meles.sessions.store import find_session
from meles.system.ledger import Ledger
from meles.tools.tool import Tool
from meles.workspace.file_index import FileIndex
from meles.workspace.worktree import Worktree

MAX_CHATS = 1000
IDLE_SECONDS = 600
MAX_IDLE_CONVERSATIONS = 32  # each keeps its context in memory and its MCP servers running


class Hub:
    """`configure` returns the settings for a chat's folder."""

    def __init__(self, places: Places, configure: Callable[[Places], Config]) -> None:
        self.places = places
        self.settings: Settings = configure(places).settings
        self.folder = places.folder("state", "transcripts")
        self._configure = configure
        self._lock = filelock.FileLock(self.folder.parent / "lock", thread_local=False)
        try:
            self._lock.acquire(blocking=False)
        except filelock.Timeout:
            raise MelesError(f"Another gateway is using {places.state}. Stop it, or set another MELES_HOME.") from None

        self.stopping = asyncio.Event()  # set when the gateway takes no more connections
        self.ledger = Ledger(places)
        self.embedded_models: dict[str, Connection] = {}
        self.tool_makers: list[Callable[[str], Tool]] = []  # each makes, for a chat's key, a tool that only chats have
        self._file_index = FileIndex(places)  # of the folder in which a file was last looked for
        self._registry = self.folder.parent / "chats.json"
        self._saved = stored.load(self._registry, Chat)
        self.chats = {chat.key: LiveChat(replace(chat), self) for chat in self._saved}
        if "main" not in self.chats:
            self._add(self._new_chat("main", "Main"))

    def find(self, key: str) -> LiveChat:
        if key not in self.chats:
            raise Refusal("not_found", f"There is no chat {key[:80]!r}.")
        return self.chats[key]

    def latest_first(self) -> list[LiveChat]:
        return sorted(self.chats.values(), key=lambda live: live.last_active, reverse=True)

    def make_digest(self, live: LiveChat) -> Digest:
        others = [other for other in self.latest_first() if other is not live]
        for other in others:
            other.catch_up()
        return make_digest(live.chat, live.transcript, [(other.chat, other.transcript) for other in others])

    def tools_for(self, live: LiveChat) -> list[Tool]:
        return [make_tool(live.chat.key) for make_tool in self.tool_makers]

    def share_grant(self, source: LiveChat, grant: Grant) -> None:
        """Pass an "always" on to the project's other open conversations, which have read its settings already."""
        assert source.conversation
        project = source.conversation.places.project
        for live in self.chats.values():
            if live is not source and live.conversation and live.conversation.places.project == project:
                live.conversation.allow(grant)

    async def find_files(self, live: LiveChat, part: str) -> list[str]:
        places = live.conversation.places if live.conversation else Places.find(live.chat.cwd, self.places.env)
        if self._file_index.places.workspace != places.workspace:
            self._file_index = FileIndex(places)
        index = self._file_index
        await index.refresh()
        return index.find(part)

    def check_session_is_free(self, session_id: str) -> None:
        for live in self.chats.values():
            if live.chat.log == session_id:
                raise Refusal("failed", f"That session belongs to the chat {live.chat.name}.")

    def save(self) -> None:
        chats = [live.chat for live in self.chats.values()]
        if chats != self._saved:
            stored.save(self._registry, chats)
            self._saved = [replace(chat) for chat in chats]

    async def create(self, update: ChatUpdate) -> LiveChat:
        if not update.name:
            raise Refusal("bad_request", "A chat needs a name.", field="name")
        slug = re.sub(r"[^a-z0-9]+", "-", update.name.lower())[:30].strip("-") or "chat"
        chat = self._new_chat(f"{slug}-{os.urandom(4).hex()}", update.name)
        if update.session_id:
            session = self._give_session(chat, find_session(self.places, update.session_id))
            if update.model is None and update.runtime in (None, "native"):
                with suppress(MelesError):  # its provider may no longer be set up
                    chat = await self._apply_checked(chat, ChatUpdate(model=session.model))
        chat = await self._apply_checked(chat, update)
        if len(self.chats) >= MAX_CHATS:
            raise Refusal("too_many_chats", f"A gateway holds at most {MAX_CHATS:,} chats, archived ones included.")
        live = self._add(chat)
        if update.session_id:
            catch_up.adopt(live.transcript, live.log)
        return live

    async def update(self, live: LiveChat, update: ChatUpdate) -> None:
        if update.session_id:
            raise Refusal("bad_request", "Only a new chat can adopt a session.")
        if update.archived and live.chat.key == "main":
            raise Refusal("bad_request", "The main chat cannot be archived.")
        wanted = await self._apply_checked(live.chat, update)
        changed: Json = {}
        for name in update.given_fields():
            if getattr(wanted, name) != getattr(live.chat, name):
                changed[name] = getattr(wanted, name)

        changeable_in_a_turn = {"name", "permission_mode"} if live.chat.runtime == "native" else {"name"}
        must_reopen = not changed.keys() <= changeable_in_a_turn
        if must_reopen and live.is_busy:
            raise Refusal("turn_in_progress", "That cannot change during a turn. Wait for it to end, or stop it.")
        if changed.keys() & {"runtime", "cwd", "worktree"}:
            live.chat.session = ""
        before = replace(live.chat)
        for name, value in changed.items():
            setattr(live.chat, name, value)
        self.save()
        if changed.keys() - {"name"}:
            live.add_to_ledger("chat", "person", changed)

        if must_reopen:
            await live.close_conversation()
            if changed.keys() & {"cwd", "worktree", "archived"}:
                await live.leave_worktree(before)
        elif live.conversation and update.permission_mode:
            live.conversation.set_mode(live.chat.permission_mode)

    def open_conversation(
        self,
        chat: Chat,
        host: Host | None = None,
        log: Path | None = None,
        places: Places | None = None,
        *,
        save: bool = True,
    ) -> Conversation:
        """Return a conversation with a chat's folder and settings, and the session in `log` if that exists.

        `places` are those of the chat's worktree, if it is to work there. Without `save`, the log is only read.
        """
        places = places or Places.find(chat.cwd, self.places.env)
        config = self._configure(places)
        config.settings.permissions.default_mode = chat.permission_mode
        config.settings.permissions.additional_directories += chat.added_folders
        if chat.runtime != "native":
            config.settings.model = ""  # the chat's model is one that only that runtime may know
        elif chat.model:
            config.settings.model = chat.model

        if log and log.is_file():
            session = Session.resume(places, log, save=save)
        else:
            session = Session(places)
        try:
            return Conversation(
                places, config, session, can_ask=True, host=host, runtime=chat.runtime, runtime_model=chat.model
            )
        except MelesError:
            session.close()
            raise

    async def tidy(self) -> None:
        """Tell chats of jobs that have ended, and close the conversations that have been idle longest."""
        open_chats = [live for live in self.chats.values() if live.conversation]
        open_chats.sort(key=lambda live: live.last_active, reverse=True)
        for rank, live in enumerate(open_chats):
            live.follow_up_jobs()
            if live.is_busy or live.conversation is None or live.conversation.status().running_jobs:
                continue
            idle_seconds = (stored.now() - live.last_active) / 1000
            if idle_seconds > IDLE_SECONDS or rank >= MAX_IDLE_CONVERSATIONS:
                await live.close_conversation()

    async def stop_turns(self) -> None:
        turns = [live.turn for live in self.chats.values() if live.turn]
        for live in self.chats.values():
            live.abort_for_shutdown()
        await asyncio.gather(*turns, return_exceptions=True)

    async def close(self) -> None:
        await self.stop_turns()
        await asyncio.gather(
            *(live.close_conversation() for live in self.chats.values()),
            *(model.close() for model in self.embedded_models.values()),
        )
        for live in self.chats.values():
            await live.leave_worktree()
        self._lock.release()

    def _new_chat(self, key: str, name: str) -> Chat:
        cwd = well_formed(str(self.places.workspace))
        return Chat(key, name, cwd, stored.now(), permission_mode=self.settings.permissions.default_mode)

    def _give_session(self, chat: Chat, log: Path) -> Session:
        self.check_session_is_free(log.stem)
        session = Session.resume(self.places, log)  # raises if a terminal has it open
        session.close()
        chat.log = log.stem
        if header := read_header(log):
            chat.cwd = header.cwd
        return session

    def _add(self, chat: Chat) -> LiveChat:
        live = LiveChat(chat, self)
        self.chats[chat.key] = live
        self.save()
        return live

    async def _apply_checked(self, before: Chat, update: ChatUpdate) -> Chat:
        """Return a copy of the chat with the update applied. Raise an error if it could not run like that."""
        given = update.given_fields()
        chat = replace(before, **given)
        chat.name = " ".join(chat.name.split())
        chat.permission_mode = find_mode(chat.permission_mode)
        if chat.runtime not in RUNTIME_NAMES:
            raise Refusal("bad_request", f"The runtimes are: {', '.join(RUNTIME_NAMES)}.")
        if given.keys() <= {"name", "archived"}:
            return chat

        with blaming("cwd"):
            chat.cwd = well_formed(str(Places.find(self.places.locate(chat.cwd)).workspace))
        if chat.worktree:
            with blaming("worktree"):
                Worktree(Places.find(chat.cwd, self.places.env), chat.worktree).check()
        health = Health(available=True)
        if update.runtime:
            health = await check_runtime(chat.runtime, self.places, self.settings)
        if not health.available:
            raise Refusal("driver_unavailable", f"{health.error} {health.remediation}".strip(), health=health)
        async with self.open_conversation(chat) as trial:
            if reason := trial.runtime_refusal():
                raise Refusal("driver_unavailable", reason, health=replace(health, error=reason))
        return chat
