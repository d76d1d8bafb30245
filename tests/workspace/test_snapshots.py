import asyncio
import fcntl
import os
import shutil
import signal
import stat
import subprocess
import sys
import tempfile
import time
from contextlib import asynccontextmanager, suppress
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from meles.core.errors import MelesError
from meles.core.places import Places
from meles.workspace.snapshots import FileChange, Snapshots, SnapshotsOff, prune, scan


@asynccontextmanager
async def acting(snapshots, id):
    """Count what changes in the block as the agent's, as the engine does around a call."""
    await snapshots.look(id)
    window = snapshots.open_window(id)
    yield
    snapshots.close_window(id, window)
    await snapshots.look(id)


class Project:
    def __init__(self, home, state="state"):
        self.home, self.work = home, home / "work"
        self.work.mkdir(exist_ok=True)
        self.env = {"HOME": str(home), "MELES_HOME": str(home / state), "PATH": os.environ["PATH"]}
        self.env |= {"GIT_CONFIG_NOSYSTEM": "1", "EMAIL": "test@example.com", "GIT_AUTHOR_NAME": "Test"}
        self.env |= {"GIT_COMMITTER_NAME": "Test"}
        self.store = home / state / "snapshots/v1"

    def new(self):
        return Snapshots(Places.find(self.work, self.env))

    def sh(self, script):
        return subprocess.check_output(["sh", "-ec", script], cwd=self.work, env=self.env, text=True)

    def turn(self, change, keep=()):
        async def run():
            await snapshots.begin(id)
            for path in keep:
                await snapshots.keep(id, self.work / path)
            async with acting(snapshots, id):
                change() if callable(change) else self.sh(change)
            await snapshots.end(id)

        snapshots, id = self.new(), os.urandom(8).hex()
        asyncio.run(run())
        return id

    def plan(self, *ids, forward=False):
        return asyncio.run(self.new().plan(ids, forward=forward))

    def undo(self, *ids, forward=False):
        plan = self.plan(*ids, forward=forward)
        asyncio.run(self.new().apply(plan))
        return plan

    def killed(self, body):
        """Run code that ends in a kill -9 of its own process."""
        script = (
            "import asyncio, os\nfrom meles.core.places import Places\n"
            "from meles.workspace.snapshots import Snapshots, restore\n"
            f"s, run, die = Snapshots(Places.find()), asyncio.run, lambda: os.kill(os.getpid(), 9)\n{body}"
        )
        return subprocess.run([sys.executable, "-c", script], cwd=self.work, env=self.env).returncode == -signal.SIGKILL


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path)


def picture(root):
    found = {}
    for folder, folders, files in os.walk(root):
        for path in (Path(folder, name) for name in folders + files):
            mode = path.lstat().st_mode
            data = os.readlink(path) if path.is_symlink() else path.read_bytes() if stat.S_ISREG(mode) else None
            found[str(path.relative_to(root))] = mode, data
    return found


NAMES = st.sampled_from(["a", "b", "a.b", os.fsdecode(b"caf\xe9\n *")])
PATHS = st.lists(NAMES, min_size=1, max_size=3).map("/".join)
ACTIONS = st.lists(
    st.one_of(
        st.tuples(st.just("write"), PATHS, st.sampled_from([b"", b"x\r\n", b"y\r\n"]) | st.binary(max_size=20)),
        st.tuples(st.just("chmod"), PATHS, st.sampled_from([0o600, 0o644, 0o755, 0o444, 0o2750])),
        st.tuples(st.sampled_from(["mkdir", "remove", "symlink", "move", "link"]), PATHS, PATHS),
    ),
    max_size=8,
)


def act(root, actions):
    def clear(path):
        shutil.rmtree(path) if path.is_dir() and not path.is_symlink() else path.unlink(missing_ok=True)

    for verb, name, value in actions:
        path = root / name
        for parent in (root / each for each in reversed(Path(name).parents)):
            if parent.is_symlink() or not parent.is_dir():
                clear(parent)
                parent.mkdir()
        if verb in ("mkdir", "remove", "symlink", "link") or (verb == "write" and os.path.isdir(path)):
            clear(path)
        with suppress(OSError):
            match verb:
                case "write":
                    path.write_bytes(value)
                case "chmod":
                    path.chmod(value | 0o700 * path.is_dir())
                case "mkdir":
                    path.mkdir()
                case "symlink":
                    path.symlink_to(value)
                case "move":
                    (root / value).rename(path)
                case "link":
                    os.link(root / value, path)


@settings(max_examples=150)
@given(ACTIONS, st.lists(ACTIONS, min_size=1, max_size=3))
def test_undo_and_redo_restore_any_changes(start, turns):
    with tempfile.TemporaryDirectory() as home:
        project = Project(Path(home))
        act(project.work, [("write", "a/a", b"1"), ("write", "b", b"2"), *start])
        pictures, ids = [picture(project.work)], []
        for actions in turns:
            ids.append(project.turn(lambda actions=actions: act(project.work, actions)))
            pictures.append(picture(project.work))
        for chosen, forward, goal in [(ids, False, 0), (ids, True, -1), (ids[-1:], False, -2), (ids[-1:], True, -1)]:
            assert not project.undo(*chosen, forward=forward).conflicts
            assert picture(project.work) == pictures[goal]


def test_changes_and_diff(project):
    project.sh("printf 'one\\ntwo\\n' > a; echo x > gone; echo s > run")
    first = project.turn("printf 'one\\n2\\n' > a; rm gone; mkdir -p new empty; printf '\\0' > new/$(printf '\\377')")
    second = project.turn("printf 'one\\nthree' > a; chmod 700 run")
    assert asyncio.run(project.new().changes(first)) == [
        FileChange("a", "changed"),
        FileChange("empty/", "created"),
        FileChange("gone", "deleted"),
        FileChange("new/\ufffd", "created"),
    ]
    diff = asyncio.run(project.new().diff([first, second]))
    assert "--- a/a\n+++ b/a\n@@ -1,2 +1,2 @@\n one\n-two\n+three\n\\ No newline at end of file\n" in diff
    assert "new mode 100700" in diff and "Binary files /dev/null and b/new/\ufffd differ" in diff
    long = asyncio.run(project.new().diff([project.turn("seq 30000 > b; seq 30000 > c")]))
    assert len(long) < 201_000 and long.endswith("is cut …]\n")


def test_an_old_file_rewritten_with_its_size_and_time_is_noticed(project):
    project.sh("echo a > f; touch -t 202001010000 f; sleep 0.05")
    assert not project.plan(project.turn("true")).changes
    project.undo(project.turn("echo b > f; touch -t 202001010000 f"))
    assert project.sh("cat f") == "a\n"


def test_ignored_files(project):
    project.sh("printf '.env\\n*.bin\\n/out/\\n' > .gitignore; mkdir out node_modules; echo key > .env; echo 1 > out/o")
    id = project.turn("rm -r .env out; touch node_modules/m; head -c 2000000 /dev/zero | tee big.bin > big.txt")
    plan = project.undo(id)
    assert plan.changes == [FileChange(".env", "created"), FileChange("big.txt", "deleted")]
    assert plan.unsaved == [
        "out/ was deleted but not saved: it is an ignored folder.",
        "big.bin was created but not saved: it is over 1 MB.",
    ]


def test_folders_are_ignored_as_git_ignores_them(project):
    rules = "a/*\n!a/keep/\nb/**\n!b/in\n/top\n**/x/y\n[cd]ir/\n{e,f}\n\\#g  \n# h\nsub/*/deep\n"
    folders = "a/keep a/other b/in b/out top sub/top q/x/y x/z cir eir {e,f} e #g h sub/1/deep sub/1/2/deep sub/cir"
    project.sh("git init -q; mkdir sub; echo '!cir' > sub/.gitignore; echo h > .git/info/exclude")
    (project.work / ".gitignore").write_text(rules)
    files = [project.work / folder / "file" for folder in folders.split()]
    for file in files:
        file.parent.mkdir(parents=True)
    plan = project.plan(project.turn(lambda: [file.touch() for file in files]))
    listed = {name for name in project.sh("git ls-files -o --exclude-standard").split() if name.endswith("file")}
    assert {change.path for change in plan.changes} == listed | {"b/in/file"}  # small, and not in an ignored folder


def test_changing_the_ignore_rules_loses_nothing(project):
    project.sh("mkdir a b; echo 1 | tee a/f > b/f; echo a > .gitignore; sleep 0.05")
    before = picture(project.work)
    plan = project.undo(project.turn("echo b > .gitignore"))
    assert plan.changes == [FileChange(".gitignore", "changed")] and picture(project.work) == before
    assert plan.unsaved == ["a/ was ignored or unreadable for part of the turn. Any change in it then was not saved."]


def test_a_subfolder_obeys_its_repository(project):
    project.sh("git init -q ..; echo out > ../.gitignore; mkdir out")
    assert project.plan(project.turn("touch out/f g")).changes == [FileChange("g", "deleted")]


def test_git_is_left_alone_and_nested_repositories_are_covered(project):
    project.sh(
        "git init -q ../lib; printf 'l\\r\\n' > ../lib/l; git -C ../lib add .; git -C ../lib commit -qm l; git init -q;"
        "git -c protocol.file.allow=always submodule -q add ../lib; git init -q nested; echo n > nested/n;"
        "echo '* text eol=lf filter=bad' > .gitattributes; git config filter.bad.clean false; printf 'a\\r\\n' > a"
    )
    before = picture(project.work)
    project.undo(project.turn("rm a lib/l; echo changed > nested/n"))
    assert picture(project.work) == before


def test_kept_paths_are_covered_anywhere(project):
    project.sh("echo '*' > .gitignore; mkdir out; head -c 2000000 /dev/zero > big; echo o > ../o; ln -s ../o link")
    project.sh("mkdir __pycache__; echo c > __pycache__/c")
    before = picture(project.work)
    paths = ["big", "link", "out/new/f", "../far/f", "__pycache__/c"]
    plan = project.undo(project.turn(f"mkdir out/new ../far; echo x | tee {' '.join(paths)}", keep=paths))
    assert picture(project.work) == before and not plan.unsaved
    assert project.sh("cat ../o") == "o\n" and not (project.home / "far").exists()


def test_a_shell_change_before_a_tool_write_goes_too(project):
    async def run():
        await snapshots.begin("a1")
        async with acting(snapshots, "a1"):
            project.sh("echo shell | tee f > g")
        for name in "fg":
            await snapshots.keep("a1", project.work / name)
        assert len(await snapshots.changes("a1")) == 2
        async with acting(snapshots, "a1"):
            project.sh("echo tool | tee f g > h")
        await snapshots.end("a1")

    snapshots = project.new()
    project.sh("echo first > f")
    asyncio.run(run())
    project.undo("a1")
    assert project.sh("ls; cat f") == "f\nfirst\n"


@pytest.mark.parametrize("limit", ["MAX_FILES", "MAX_TOTAL_BYTES", "FIRST_SECONDS"])
def test_a_huge_folder_turns_snapshots_off_but_not_keeping(project, monkeypatch, limit):
    async def run():
        with pytest.raises(SnapshotsOff, match="Snapshots are off"):
            await snapshots.begin("a1")
        assert not list((project.store / "objects").iterdir())
        await snapshots.keep("a1", project.work / "f")
        async with acting(snapshots, "a1"):
            project.sh("echo new | tee f > g")
        await snapshots.end("a1")

    snapshots = project.new()
    project.sh("echo old > f")
    monkeypatch.setattr(scan, limit, 0)
    asyncio.run(run())
    assert "Shell changes were not covered" in project.undo("a1").unsaved[0]
    assert project.sh("cat f g") == "old\nnew\n"


def test_a_file_that_outgrows_the_limit_comes_back(project):
    project.sh("echo log > .gitignore; echo small > log")
    project.undo(project.turn("head -c 2000000 /dev/zero >> log"))
    assert project.sh("cat log") == "small\n"


def test_later_edits_are_left_alone(project):
    project.sh("echo 0 | tee a b > c")
    first = project.turn("echo 1 | tee a b > c; mkdir new; touch new/theirs")
    project.sh("echo mine > b")
    second = project.turn("echo 2 >> b")
    project.sh("echo mine | tee a > new/mine")
    assert project.undo(first, second).conflicts == ["a", "b"]
    assert project.sh("cat a b c; ls new") == "mine\nmine\n2\n0\nmine\n"


def test_an_edit_after_planning_is_left_alone(project):
    plan = project.plan(project.turn("touch a b"))
    project.sh("echo mine > a")
    with pytest.raises(MelesError, match=r"a \(edited just now\)"):
        asyncio.run(project.new().apply(plan))
    assert project.sh("ls") == "a\n"


def test_nothing_is_written_through_a_link(project):
    project.sh("mkdir d ../outside; echo 0 > d/gone; echo 1 > ../outside/new")
    id = project.turn("rm d/gone; echo 1 > d/new")
    project.sh("rm -r d; ln -s ../outside d")
    assert project.undo(id).conflicts == ["d/gone"]
    assert project.sh("ls ../outside") == "new\n"


def test_hard_links_survive(project):
    project.sh("echo old > a; ln a ../twin; echo other > b")
    project.undo(project.turn("echo new > a; ln -f a b"))
    assert project.sh("cat a ../twin b") == "old\nold\nother\n"
    assert (project.work / "a").samefile(project.home / "twin")


def test_read_only_folders_and_pipes(project):
    project.sh("mkdir d; echo 0 > d/f; chmod 555 d")
    before = picture(project.work)
    plan = project.undo(project.turn("chmod 755 d; rm d/f; chmod 555 d; mkfifo pipe"))
    project.sh("rm pipe")
    assert picture(project.work) == before and "pipe" in plan.unsaved[0]


def test_the_store_is_private_and_not_in_its_own_snapshots(tmp_path):
    project = Project(tmp_path, state="work/state")
    assert project.plan(project.turn("touch f state/log")).changes == [FileChange("f", "deleted")]
    assert not any(mode & 0o077 for mode, _ in picture(project.store).values())


def test_a_renamed_project_keeps_its_turns(project):
    id = project.turn("touch f")
    moved = project.work.rename(project.home / "renamed")
    project.work = project.home
    with pytest.raises(MelesError, match="That turn ran in"):
        project.plan(id)
    project.work = moved
    project.undo(id)
    assert not picture(moved)


def test_a_killed_turn_is_ended_by_its_next_use_or_the_next_turn(project):
    assert project.killed("run(s.begin('a1')); s.open_window('a1'); open('f', 'w'); die()")
    assert "cut short" in project.undo("a1").unsaved[0] and not picture(project.work)
    assert project.killed("run(s.begin('a2')); s.open_window('a2'); open('f', 'w'); die()")
    project.turn("touch later")
    assert project.plan("a2").changes == [FileChange("f", "deleted")]


@pytest.mark.parametrize("moment", range(1, 7))
def test_a_killed_undo_is_finished_by_the_next(project, moment):
    project.sh("mkdir d; echo 0 | tee a d/f e > linked; ln linked ../twin")
    before = picture(project.work)
    id = project.turn("rm -r d e; mkdir e; echo 1 | tee a d e/f > linked")
    assert project.killed(
        "fill, calls = restore._write_file, []\n"
        "def cut(path, data, flags):\n"
        "    calls.append(path)\n"
        f"    fill(path, data[:1] if len(calls) == {moment} else data, flags)\n"
        f"    len(calls) == {moment} and die()\n"
        f"restore._write_file = cut\nrun(s.apply(run(s.plan(['{id}'])))); die()"
    )
    assert project.sh("cat a") in ("0\n", "1\n")
    assert not project.undo(id).conflicts
    assert picture(project.work) == before and project.sh("cat ../twin") == "0\n"


def test_two_agents_share_a_workspace(project):
    async def agent(name):
        snapshots = project.new()
        for number in range(10):
            id = f"{name}{number}"
            await snapshots.begin(id)
            async with acting(snapshots, id):
                (project.work / name).write_text(str(number))
            await snapshots.end(id)
            assert name in [change.path for change in await snapshots.changes(id)]

    async def both():
        await asyncio.gather(agent("a"), agent("b"))

    asyncio.run(both())


def test_begin_can_be_cancelled(project):
    async def run():
        task = asyncio.create_task(snapshots.begin("a1"))
        await asyncio.sleep(0.02)
        task.cancel()
        with pytest.raises(asyncio.CancelledError):
            await task
        with (project.store / "prune.lock").open() as lock:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        await snapshots.keep("a1", project.work / "1")
        async with acting(snapshots, "a1"):
            project.sh("rm 1")
        await snapshots.end("a1")
        return await snapshots.changes("a1")

    snapshots = project.new()
    project.turn("true")
    project.sh("seq 3000 | xargs touch")
    assert asyncio.run(run()) == [FileChange("1", "deleted")]
    shutil.rmtree(project.work)


@pytest.mark.parametrize(("days", "limit"), [(31, 2**30), (3, 0)])
def test_pruning(project, monkeypatch, days, limit):
    old = project.turn("echo secret > f")
    project.turn("echo kept > f")
    then = time.time() - days * prune.DAY
    for path in project.store.rglob("*"):
        os.utime(path, (then, then))
    monkeypatch.setattr(prune, "KEEP_BYTES", limit)
    project.undo(project.turn("rm f"))
    assert project.sh("cat f") == "kept\n"
    assert b"secret\n" not in [data for _, data in picture(project.store).values()]
    with pytest.raises(MelesError, match="no snapshot"):
        project.plan(old)


def test_a_damaged_store_writes_nothing_and_mends_itself(project):
    project.sh("echo old > f")
    id = project.turn("echo new > f; sleep 0.05")
    for path in (project.store / "objects").iterdir():
        path.write_bytes(b"")
    with pytest.raises(MelesError, match="damaged"):
        project.undo(id)
    assert project.sh("ls -A; cat f") == "f\nnew\n"
    project.turn("echo newer > f")
    project.undo(project.turn("rm f"))
    assert project.sh("cat f") == "newer\n"


def test_a_path_is_disowned_for_one_turn(tmp_path):
    project = Project(tmp_path.resolve())
    snapshots, path = project.new(), project.work / "rules"

    async def turn(*disowned):
        await snapshots.begin(id := snapshots.new_id())
        async with acting(snapshots, id):
            path.write_text("same")
        snapshots.disown(disowned)
        await snapshots.end(id)
        changes = await snapshots.changes(id)
        path.unlink()
        return [change.path for change in changes]

    async def both():
        return await turn(path), await turn()

    assert asyncio.run(both()) == ([], ["rules"])
