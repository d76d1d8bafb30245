"""Queries, checks and apps."""

import asyncio
import json
import os
import shutil
import signal
import socket
import subprocess

import pytest
from support import alive, wait_for, written_pid

from meles.core.errors import MelesError, UsageError
from meles.system import apps, checks, commands, host, log_files, queries


def ask(machine, query, **options):
    return asyncio.run(queries.ask(machine.places, query, **options))


def check(machine, spec):
    return asyncio.run(checks.run_check(spec, cwd=machine.places.workspace, env=machine.places.env))


def test_without_systemd_its_queries_say_so_and_the_rest_work(meles, machine):
    health = json.loads(meles.cli("system", "--json").stdout)
    assert health["failed_units"] is None and health["memory"]["total"] > 0 and health["disks"][0]["mount"] == "/"
    for query in ("services", "logs"):
        with pytest.raises(MelesError, match="systemd is not running"):
            ask(machine, query)
    with socket.create_server(("127.0.0.1", 0)) as server:
        port = server.getsockname()[1]
        assert (port, os.getpid()) in [(each.port, each.pid) for each in ask(machine, "ports", match=str(port)).items]
    assert os.getpid() in [each.pid for each in ask(machine, "processes", match=str(os.getpid())).items]


@pytest.mark.skipif(not shutil.which("dpkg-query"), reason="needs dpkg")
def test_packages_come_with_versions(machine):
    assert any(line.startswith("dpkg 1.") for line in ask(machine, "packages", match="dpkg").items)


def test_failed_units_come_first_and_are_warned_of(machine):
    machine.boot(db="active", web="failed")
    assert [each.unit for each in asyncio.run(host.services(machine.places))] == ["web.service", "db.service"]
    assert "web.service has failed." in ask(machine, "health").warnings


def test_journal_fields_of_every_shape_become_plain_lines(machine):
    machine.boot(["first", list(b"\x1b[2Jraw\xff"), None, ["one", "two"]])
    lines = ask(machine, "logs", unit="web", match="$(a).*").items

    assert [line.partition("web: ")[2] for line in lines] == ["first", "\\x1b[2Jraw\ufffd", "[too large]", "one two"]
    assert {"--unit=web.service", r"--grep=\$\(a\)\.\*"} < set(machine.calls()[-1])
    machine.boot()
    assert ask(machine, "logs", match="absent").items == []


def test_a_log_file_is_searched_from_its_end_within_bounds(meles, machine, monkeypatch):
    monkeypatch.setattr(log_files, "SEARCHED_BYTES", 20_000)
    meles.file("log", "early error\n" + "fine\n" * 5000 + "x" * 5000 + " ERROR one\nerror two\n\nlast\n")

    found = ask(machine, "logs", file="log", match="error")
    assert [line[-9:] for line in found.items] == ["ERROR one", "error two"] and len(found.items[0]) <= 1000
    assert "Only the last" in found.note
    assert ask(machine, "logs", file="log", limit=3).items == ["error two", "", "last"]
    os.mkfifo(meles.work / "pipe")
    with pytest.raises(UsageError, match="not a file"):
        ask(machine, "logs", file="pipe")


def test_each_kind_of_check(machine, monkeypatch):
    machine.boot(db="active", web="failed")
    monkeypatch.setattr(checks, "NETWORK_SECONDS", 0.3)
    with socket.create_server(("127.0.0.1", 0)) as silent:
        port = silent.getsockname()[1]
        assert check(machine, f"port:{port}") == check(machine, f"port:127.0.0.1:{port}") == checks.PASSED
        assert "no answer in" in check(machine, f"http://127.0.0.1:{port}/é?a=b").problem
    assert "refused" in check(machine, f"port:127.0.0.1:{port}").problem
    assert check(machine, "unit:db").passed
    assert check(machine, "unit:web") == checks.CheckResult(passed=False, problem="unit:web: failed")
    assert check(machine, "true").passed
    assert check(machine, "echo why; exit 3").problem.endswith("exit code 3: why")


@pytest.mark.parametrize("spec", ["", "port:", "port:0", "port:99999", "port:a:b", "unit:-x", "unit:a;b", "http://"])
def test_bad_checks_are_refused(spec):
    with pytest.raises(UsageError):
        checks.validate(spec)


def test_a_command_that_floods_and_never_ends_is_bounded(meles):
    result = asyncio.run(commands.run_shell("yes", meles.env, cwd=meles.work, timeout=0.2))
    assert not result.succeeded
    assert result.outcome == "no end after 0.2 s"
    assert 0 < len(result.output) <= 4096


@pytest.mark.skipif(not shutil.which("systemd-analyze"), reason="needs systemd-analyze")
@pytest.mark.parametrize("user", [False, True])
def test_systemd_accepts_a_unit_made_of_awkward_text(tmp_path, user):
    folder = tmp_path / "50% 'odd' é"
    folder.mkdir()
    command = "echo \"$HOME\" '%h' \\ ; true\nExecStartPre=/bin/false\n\\"
    text = apps.unit_text("web", command, folder, {"A": 'x "y" %i\nUser=root'}, "" if user else "daemon", user)
    file = tmp_path / apps.unit_of("web")
    file.write_text(text)

    env = {"PATH": os.environ["PATH"], "HOME": str(tmp_path), "XDG_RUNTIME_DIR": str(tmp_path)}
    flags = ["--user"] if user else []
    done = subprocess.run(["systemd-analyze", *flags, "verify", file], env=env, capture_output=True, text=True)

    assert done.returncode == 0 and file.name not in done.stdout + done.stderr, done.stderr
    assert not any(line.startswith(("ExecStartPre", "User=root")) for line in text.splitlines())


def test_an_app_that_does_not_stay_up_gives_way_to_the_earlier_one(meles, machine, monkeypatch):
    machine.boot()
    monkeypatch.setattr(apps, "SETTLE_SECONDS", 0)
    file = meles.home / ".config/systemd/user/meles-app-web.service"
    assert meles.cli("system", "app", "deploy", "web", "--command", "serve", "--env", "A=b", "--user").returncode == 0
    good = file.read_text()
    bad = apps.unit_text("web", "exit 1", meles.work, {}, "", True)

    with pytest.raises(MelesError, match="earlier version is back"):
        asyncio.run(apps.deploy(machine.places, meles.env, "test", "web", bad, True))
    assert file.read_text() == good and 'Environment="A=b"' in good
    assert asyncio.run(apps.list_apps(machine.places, True)) == [apps.App("web", "active", str(file))]

    asyncio.run(apps.remove(machine.places, meles.env, "test", "web", True))
    assert not file.exists()
    assert machine.events() == ["app.deploy", "app.deploy", "app.deploy.failed", "app.remove"]
    file.write_text("[Unit]\n")
    with pytest.raises(MelesError, match="leaves it alone"):
        asyncio.run(apps.remove(machine.places, meles.env, "test", "web", True))


@pytest.mark.parametrize("loop_passes", range(10))
def test_an_interrupt_that_comes_as_a_program_ends_is_kept(meles, loop_passes):
    async def interrupt_as_it_ends():
        task = asyncio.create_task(
            commands.run_shell("echo $$ >pid; exec sleep 30", meles.env, cwd=meles.work, timeout=30)
        )
        pid = await asyncio.to_thread(written_pid, meles.work / "pid")
        os.kill(pid, signal.SIGKILL)
        wait_for(lambda: not alive(pid))  # this blocks the loop, which has yet to hear of it
        for _ in range(loop_passes):
            await asyncio.sleep(0)
        was_running = task.cancel()
        await asyncio.wait([task])
        assert task.cancelled() == was_running

    asyncio.run(interrupt_as_it_ends())
