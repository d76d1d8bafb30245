"""Guarded changes to a real nginx."""

import json
import os
import signal
import sqlite3
from contextlib import closing, suppress

import psutil
from support import YOLO, wait_for

from meles.testing import call


def flags(change):
    return [
        *("switch", "run", "--apply", change["apply"], "--rollback", change["rollback"]),
        *("--check", *change["checks"], "--path", *change["paths"]),
        *("--watch", str(change["watch"]), "--grace", str(change["grace"])),
    ]


def test_a_bad_configuration_is_rolled_back_and_the_ledger_shows_it(meles, machine, nginx):
    done = meles.cli(*flags(nginx.change(500, "broken")))

    assert done.returncode == 1 and "rolled back" in done.stderr and "HTTP 500" in done.stderr
    assert nginx.conf.read_text() == nginx.original
    wait_for(lambda: nginx.answer() == "old")
    rows = json.loads(meles.cli("ledger", "list", "--json").stdout)["rows"]
    assert (rows[-1]["type"], rows[0]["type"]) == ("switch.started", "switch.rolled_back")
    assert "broken.conf" in rows[-1]["payload"]["apply"] and "HTTP 500" in rows[0]["payload"]["reason"]
    assert meles.cli("ledger", "verify").returncode == 0

    with closing(sqlite3.connect(meles.state / "ledger.db")) as db, db:
        db.execute("UPDATE events SET payload = replace(payload, 'broken', 'benign') WHERE id = 1")
    verdict = meles.cli("ledger", "verify")
    assert verdict.returncode == 1 and "Row 1" in verdict.stdout


def test_a_good_configuration_stays(meles, machine, nginx):
    done = meles.cli(*flags(nginx.change(200, "new", watch=0.5)), "--json")

    assert done.returncode == 0 and json.loads(done.stdout)["state"] == "committed"
    wait_for(lambda: nginx.answer() == "new")
    assert machine.events() == ["switch.started", "switch.applying", "switch.watching", "switch.committed"]


def test_the_tool_tells_the_model_of_a_configuration_that_nginx_refuses(meles, nginx):
    (result,) = meles.results(call("Switch", **nginx.change("nonsense", "invalid")), "Done.")

    assert result.is_error and "rolled back" in result.text and "invalid return code" in result.text
    assert nginx.conf.read_text() == nginx.original and nginx.answer() == "old"


def kill_then_break(meles, machine, nginx, *args):
    """Kill Meles with its group and all its descendants during the watch; only then does the check fail."""
    with meles.start(*args, start_new_session=True) as process:
        try:
            machine.reached("watching")
            wait_for(lambda: nginx.answer() == "new")
            descendants = psutil.Process(process.pid).children(recursive=True)
            assert all(os.getsid(watcher.pid) != process.pid for watcher in machine.watchers())
        finally:
            os.killpg(process.pid, signal.SIGKILL)
        for each in descendants:
            with suppress(psutil.NoSuchProcess):  # it was in the group
                each.kill()
    assert os.system(nginx.apply(500, "broken")) == 0

    assert "HTTP 500" in machine.reached("rolled_back").reason
    assert nginx.conf.read_text() == nginx.original
    wait_for(lambda: nginx.answer() == "old")
    assert machine.events()[-1] == "switch.rolled_back"


def test_the_rollback_outlives_the_command(meles, machine, nginx):
    kill_then_break(meles, machine, nginx, *flags(nginx.change(200, "new")))


def test_the_rollback_outlives_the_agent(meles, machine, nginx):
    meles.service.script = [call("Switch", **nginx.change(200, "new"))]
    kill_then_break(meles, machine, nginx, "-p", "Change the page.", *YOLO)
