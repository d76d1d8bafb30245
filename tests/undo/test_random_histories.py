"""Whatever an agent and a user do in turn, no version of the user's own bytes is out of reach."""

import asyncio
import random
import threading
import time

import pytest
from support import YOLO, wait_for
from undo.turns import CLOCK_TICK, bash, commit, files, sh

from meles.core.errors import MelesError
from meles.sessions.session import Session
from meles.sessions.store import find_session
from meles.sessions.undo import plan_redo, plan_undo
from meles.testing import call

PATHS = ["a", "b", "src/c", "src/d", "data/e"]
IGNORED_PATH = "vault/f"  # always ignored, so the agent may move it but is never made to destroy it
STEPS = 14


class History:
    def __init__(self, meles, seed):
        self.meles = meles
        self.chance = random.Random(seed)
        self.versions = 0
        self.places, _ = meles.configure()
        meles.file(".gitignore", "vault/\n")
        for path in [*PATHS, IGNORED_PATH]:
            meles.file(path, self.new_text("user"))
        commit(meles)
        meles.events("Hello.")

    def new_text(self, author):
        self.versions += 1
        return f"{author} {self.versions}"

    def on_disk(self):
        return {text for text in files(self.meles).values() if text.startswith("user")}

    def command(self, author):
        """Return a random change. Nobody overwrites a file by moving another onto it."""
        path = self.chance.choice(PATHS)
        unused = f"src/moved{self.new_text(author).split()[1]}"
        choices = [
            f"mkdir -p $(dirname {path}); echo {self.new_text(author)} > {path}",
            f"mkdir -p $(dirname {path}); echo {self.new_text(author)} > {path}",
            f"rm -f {path}",
            f"mkdir -p src; mv {path} {unused}",
            f"mkdir -p src; mv {IGNORED_PATH} {unused}",
            "git add -A; git commit -qm more",
        ]
        if author == "agent":
            choices += ["echo data/ >> .gitignore; rm -rf data; echo vault/ > .gitignore", "git checkout -q -- ."]
        else:
            choices += [f"echo {path} >> .gitignore", "echo vault/ > .gitignore"]
        return f"({self.chance.choice(choices)}) >/dev/null 2>&1 || true"

    def user_edits(self):
        time.sleep(CLOCK_TICK)
        sh(self.meles, self.command("user"))
        time.sleep(CLOCK_TICK)

    def agent_call(self):
        kind = self.chance.choices(["new", "patch", "look", "command"], weights=[1, 2, 1, 4])[0]
        if kind == "new":
            return call("Write", file_path=f"src/new{self.versions}", content=self.new_text("agent"))
        if kind == "patch":
            path = self.chance.choice(PATHS)
            body = f"*** Delete File: {path}\n*** Add File: {path}\n+{self.new_text('agent')}"
            return call("apply_patch", input=f"*** Begin Patch\n{body}\n*** End Patch")
        if kind == "look":
            return bash("ls src")
        return bash(self.command("agent"))

    def turn(self):
        """The user's versions that the agent destroys must come back with one undo."""
        destroyed = set()
        seen = set()

        def think(request, reply):
            nonlocal seen
            destroyed.update(seen - self.on_disk())
            if not destroyed and self.chance.random() < 0.5:
                self.user_edits()
            seen = self.on_disk()
            return "Done." if destroyed else reply

        replies = [self.agent_call() for _ in range(self.chance.randint(1, 3))]
        self.meles.service.otherwise = "Done."
        script = [lambda request, reply=reply: think(request, reply) for reply in [*replies, "Done."]]
        self.meles.events(*script, session=self.session())
        if destroyed:
            self.restore(plan_undo)
            assert destroyed <= self.on_disk()
            self.restore(plan_redo)

    def killed_turn(self):
        is_dead = threading.Event()
        requests = len(self.meles.service.requests)
        self.meles.service.script = [self.agent_call(), lambda request: is_dead.wait(30) and "Too late."]
        with self.meles.start("-c", "-p", "Work.", *YOLO) as process:
            wait_for(lambda: len(self.meles.service.requests) > requests)
            time.sleep(self.chance.random() * 0.2)
            process.kill()
        is_dead.set()
        time.sleep(0.1)  # for a command that outlives it

    def undo(self):
        """What an undo takes away of the user's must come back with one redo."""
        before = self.on_disk()
        self.restore(plan_undo)
        if not before <= self.on_disk():
            self.restore(plan_redo)
            assert before <= self.on_disk()

    def redo(self):
        before = self.on_disk()
        self.restore(plan_redo)
        if not before <= self.on_disk():
            self.restore(plan_undo)
            assert before <= self.on_disk()

    def session(self):
        return Session.resume(self.places, find_session(self.places, None))

    def restore(self, plan):
        async def run():
            try:
                restore = await plan(session, self.places)
            except MelesError as error:
                assert "There is nothing" in str(error)
                return
            await restore.apply(session)

        session = self.session()
        try:
            asyncio.run(run())
        finally:
            session.close()


@pytest.mark.parametrize("seed", range(6))
def test_the_users_bytes_are_on_disk_or_one_step_away(meles, seed):
    history = History(meles, seed)
    steps = [history.turn, history.user_edits, history.undo, history.redo, history.killed_turn]
    for step in history.chance.choices(steps, weights=[5, 3, 4, 2, 1], k=STEPS):
        step()
