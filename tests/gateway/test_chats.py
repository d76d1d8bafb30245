import json
from concurrent.futures import ThreadPoolExecutor

import pytest
from gateway.client import send, until
from support import alive, wait_for, written_pid
from websockets.exceptions import InvalidStatus

from meles.testing import Reply, call


def test_the_token_the_host_and_the_origin(gateway, meles):
    bad = [
        {"Authorization": ""},
        {"Authorization": "Bearer é"},
        {"Host": "evil.test"},
        {"Origin": "http://127.0.0.1:1"},
    ]
    assert [gateway.http("GET", "/chats", **headers)[0] for headers in bad] == [401, 401, 403, 403]
    for options in ({"additional_headers": {}}, {"origin": "http://evil.test"}, {"origin": "null"}):
        with pytest.raises(InvalidStatus):
            gateway.socket(**options)
    assert not gateway.request("GET", "/login?token=wrong")[0].getheader("set-cookie")
    cookie = gateway.request("GET", f"/login?token={gateway.token}")[0].getheader("set-cookie")
    assert "HttpOnly" in cookie and "strict" in cookie
    assert gateway.http("GET", "/chats", Authorization="", Cookie=cookie.split(";")[0], Origin=gateway.url)[0] == 200

    token = gateway.token
    gateway.kill()
    gateway.start("--settings", '{"gateway": {"allowedHosts": ["meles.test"]}}')
    assert gateway.token == token and (meles.state / "state/token").stat().st_mode & 0o777 == 0o600
    assert gateway.http("GET", "/chats", Host="meles.test", Origin="https://meles.test")[0] == 200


def test_bad_requests_are_named(gateway):
    cases = [
        ("POST", "/chats", b"{", 400),
        ("POST", "/chats", b'{"name": "\xff"}', 400),
        ("POST", "/chats", {"name": " "}, 400),
        ("POST", "/chats", {"name": "a", "cwd": "absent"}, 400),
        ("POST", "/chats", {"name": "a", "cwd": "a\0"}, 400),
        ("POST", "/chats", {"name": "a", "model": "nonsense"}, 400),
        ("POST", "/chats", {"name": "a", "permisionMode": "yolo"}, 400),
        ("POST", "/chats", {"name": "a" * 2**20}, 413),
        ("PATCH", "/chats/main", {"permissionMode": "wild"}, 400),
        ("PATCH", "/chats/main", {"runtime": "openclaw"}, 422),
        ("DELETE", "/chats/main", None, 400),
        ("POST", "/chats/main/turns", {"text": ""}, 400),
        ("GET", "/sessions/default/main/transcript?since=x", None, 400),
        ("GET", "/chats/absent", None, 404),
        ("GET", "/absent", None, 404),
        ("PUT", "/chats", None, 405),
    ]
    for *request, status in cases:
        got, body = gateway.http(*request)
        assert got == status and body["error"] and body["message"], request[:2]
    assert [(chat["key"], chat["runtime"]) for chat in gateway.get("/chats")["chats"]] == [("main", "native")]


def test_rename_search_and_archive(gateway):
    one, two = gateway.chat("One"), gateway.chat("Two")
    gateway.turn(one, "About herons")
    gateway.http("PATCH", f"/chats/{two}", {"name": "日本"})

    def keys(query=""):
        return [chat["key"] for chat in gateway.get(f"/chats{query}")["chats"]]

    assert (keys(), keys("?q=HERON"), keys("?q=%E6%97%A5")) == ([one, two, "main"], [one], [two])
    gateway.http("DELETE", f"/chats/{one}")
    assert one not in keys() and one in keys("?archived=1") and gateway.turn(one, "Hi")["error"] == "archived"
    gateway.http("PATCH", f"/chats/{one}", {"archived": False})
    assert gateway.turn(one, "Again")["ok"] and "herons" in gateway.meles.last.text


def test_each_chat_has_its_folder_mode_and_model(gateway, meles):
    meles.file("sub/x", "")
    key = gateway.chat(cwd="sub", model="haiku")
    gateway.turn(key, "Go", call("Bash", command="pwd; echo $MELES_GATEWAY_TOKEN"))
    assert meles.last.results == [str(meles.work / "sub")] and "haiku" in meles.last.body["model"]
    for line in ("/mode plan", "/model opus", "/clear"):
        assert gateway.turn(key, line)["ok"]
    gateway.kill()
    gateway.start()
    gateway.turn(key, "Next")
    assert "opus" in meles.last.body["model"] and "Read-only" in meles.last.text and "pwd" not in meles.last.text


def test_a_busy_chat_and_a_repeated_request(gateway, meles):
    key = gateway.chat()
    meles.service.script = [call("Bash", command="echo $$ >> pid; until [ -e go ]; do sleep .05; done"), "First."]
    ask = "POST", f"/chats/{key}/turns", {"text": "Go", "requestId": "r1"}
    with ThreadPoolExecutor() as pool:
        first = pool.submit(gateway.http, *ask)
        written_pid(meles.work / "pid")
        again = pool.submit(gateway.http, *ask)
        assert gateway.http(*ask[:2], {"text": "Other"})[0] == 409
        assert gateway.http("PATCH", f"/chats/{key}", {"model": "haiku"})[0] == 409
        meles.file("go", "")
    assert first.result() == again.result() and first.result()[1]["text"] == "First."
    gateway.kill()
    gateway.start()
    assert gateway.http(*ask) == first.result() and len(meles.service.requests) == 2


def test_a_restart_marks_the_broken_turn(gateway, meles):
    key = gateway.chat()
    meles.service.script = [call("Bash", command="echo $$ > pid; echo busy; sleep 60")]
    with gateway.socket() as socket:
        send(socket, "chat", key, text="Remember heron")
        seen, pid = until(socket, "tool_output")[-1]["seq"], written_pid(meles.work / "pid")
        gateway.kill()
    with (meles.state / f"state/transcripts/{key}.jsonl").open("a") as file:
        file.write('{"type":"tool_res')
    gateway.start()
    wait_for(lambda: not alive(pid))
    with gateway.socket() as socket:
        send(socket, "subscribe", key, since=seen)
        assert until(socket, "done")[-2]["code"] == "gateway_restarted"
    assert gateway.turn(key, "Which word?")["ok"] and "heron" in meles.last.text
    assert [row["role"] for row in gateway.rows(key)] == ["user", "tool", "assistant", "user", "assistant"]
    assert gateway.rows(key, gateway.rows(key)[-2]["seq"]) == gateway.rows(key)[-1:]


def test_a_request_that_waits_for_a_turn_is_answered_when_the_gateway_is_stopped(gateway, meles):
    meles.service.script = [call("Bash", command="trap '' TERM; echo $$ > pid; sleep 60")]
    key = gateway.chat()
    with ThreadPoolExecutor() as pool:
        waiting = pool.submit(gateway.http, "POST", f"/chats/{key}/turns", {"text": "Wait"})
        pid = written_pid(meles.work / "pid")
        gateway.process.terminate()
        status, result = waiting.result()
    gateway.process.wait()
    assert (status, result["ok"]) == (200, False) and "The gateway stopped during this turn" in result["error"]
    assert not alive(pid) and "Traceback" not in gateway.log.read_text()


def test_a_lost_session_is_seeded_from_the_transcript(gateway, meles):
    gateway.turn("main", "Remember heron", "Noted well.")
    gateway.kill()
    for log in (meles.state / "sessions").iterdir():
        log.unlink()
    gateway.start()
    for text in ("Which word?", "And again?"):
        gateway.turn("main", text)
        assert meles.last.text.count("Noted well.") == 1 and "recap" in meles.last.text


@pytest.mark.parametrize("content", ["{", "[]", '{"version": 1, "chats": [{"key": "../x"}]}', '{"version": 2}', ""])
def test_a_damaged_registry_is_reported_and_kept(meles, content):
    path = meles.file("../home/.meles/state/chats.json", content)
    done = meles.cli("serve", "--port", "0")
    assert done.returncode == 2 and "chats.json" in done.stderr and path.read_text() == content


def test_one_gateway_to_a_home(gateway, meles):
    assert "Another gateway" in meles.cli("serve", "--port", "0").stderr


def test_a_terminal_session_is_adopted(gateway, meles):
    session = meles.result(Reply("Look.", calls=call("Bash", command="touch made").calls), "Made.", prompt="Heron")[
        "session_id"
    ]
    key = gateway.chat(sessionId=session[:8])
    assert [row.get("text") or row["target"] for row in gateway.rows(key)] == ["Heron", "touch made", "Made."]
    gateway.turn(key, "More")
    assert "touch made" in json.dumps(meles.last.messages)
    assert "delete  made" in gateway.turn(key, "/undo")["text"] and not (meles.work / "made").exists()


def test_an_adopted_session_keeps_its_model(gateway, meles):
    session = meles.result(flags=["--model", "anthropic/claude-haiku-4-5"])["session_id"]
    gateway.turn(gateway.chat(sessionId=session), "More")
    assert meles.last.body["model"] == "claude-haiku-4-5"


def test_the_agent_adds_to_the_memory_of_all(gateway, meles):
    gateway.turn("main", "Hello")
    gateway.turn(gateway.chat(), "Note it", call("Remember", text="the server is heron"))
    gateway.turn("main", "Which server?")
    assert "the server is heron" in meles.last.text


def test_a_rewind_is_not_undone_by_a_recap_and_sessions_are_not_shared(gateway, meles):
    key = gateway.chat()
    gateway.turn(key, "the heron \ud83d", call("Bash", command="touch a"))
    gateway.turn(key, "/rewind 1 conversation")
    assert gateway.turn(key, "![shot](a.png) what is this?")["text"] == "Done." and "heron" not in meles.last.text
    [log] = (meles.state / "sessions").iterdir()
    assert "belongs to the chat Work" in gateway.turn("main", f"/resume {log.stem}")["error"]
