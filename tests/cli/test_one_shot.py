import json
import signal
import subprocess
import sys

import pytest
from support import YOLO, alive, written_pid

from meles.testing import Reply, call


def test_text_is_only_the_answer(meles):
    done = meles.run(Reply("Let me look.", call("Bash", command="ls").calls), "The answer.")
    assert (done.returncode, done.stdout, done.stderr) == (0, "The answer.\n", "")


def test_verbose_shows_steps_with_escapes_spelt_out(meles):
    done = meles.run(call("Bash", command="echo \x1b[2J"), flags=[*YOLO, "--verbose"])
    assert "> Bash echo \\x1b[2J" in done.stderr and "2 steps" in done.stderr


def test_the_result_object(meles):
    result = meles.result(call("Bash", command="touch a"), "No.", flags=[])
    assert (result["subtype"], result["is_error"], result["result"], result["num_turns"]) == (
        "success",
        False,
        "No.",
        2,
    )
    assert result["total_cost_usd"] == pytest.approx((result["usage"]["input_tokens"] * 3 + 20 * 15) / 1e6)
    assert [(d["tool_name"], d["tool_input"]) for d in result["permission_denials"]] == [
        ("Bash", {"command": "touch a"})
    ]


def test_stream_json_with_partial_messages(meles):
    flags = [*YOLO, "--output-format", "stream-json", "--include-partial-messages"]
    output = meles.run(call("Bash", command="echo hi"), "One\u2028two three.", flags=flags).stdout
    lines = [json.loads(line) for line in output.splitlines()]
    whole = [line for line in lines if line["type"] != "stream_event"]
    assert [line["type"] for line in whole] == ["system", "assistant", "user", "assistant", "result"]
    assert whole[2]["message"]["content"][0]["tool_use_id"] == whole[1]["message"]["content"][0]["id"]
    deltas = [line["event"]["delta"] for line in lines if line.get("event", {}).get("type") == "content_block_delta"]
    assert "".join(delta.get("text", "") for delta in deltas) == "One\u2028two three."


def test_stream_json_input_is_one_conversation(meles):
    said = ["A heron.", [{"type": "text", "text": "An otter."}]]
    lines = "".join(json.dumps({"type": "user", "message": {"role": "user", "content": c}}) + "\r\n" for c in said)
    done = meles.cli("-p", "--input-format", "stream-json", input=lines.encode() + b"{")
    assert done.stdout == "Done.\nDone.\n" and "heron" in meles.last.text and "otter" in meles.last.text
    assert done.returncode == 2 and "line 3" in done.stderr


def test_streamed_input_after_a_command_is_still_only_text(meles):
    line = json.dumps({"type": "user", "message": {"role": "user", "content": "!touch ran"}})
    meles.cli("-p", "/cost", "--input-format", "stream-json", input=line.encode())
    assert not (meles.work / "ran").exists()
    assert "!touch ran" in meles.last.text


def test_a_mentioned_file_goes_with_the_first_turn_only(meles):
    meles.file("birds.txt", "a bittern")
    line = json.dumps({"type": "user", "message": {"role": "user", "content": "Go on."}})
    meles.cli("-p", "See @birds.txt", "--input-format", "stream-json", input=line.encode())
    assert "Go on." in meles.last.text and meles.last.text.count("The user mentioned birds.txt") == 1


@pytest.mark.parametrize(
    "args, prompt",
    [
        (["-p"], "café"),
        (["-p", "-"], "café"),
        (["-p", "Say"], "Say\n\ncafé"),
        (["-p", "--verbose", "Say"], "Say\n\ncafé"),
    ],
)
def test_piped_input(meles, args, prompt):
    meles.cli(*args, input="café".encode("utf-16"))
    assert meles.last.messages[0]["content"][-1]["text"] == prompt


def test_an_idle_pipe_does_not_hang_the_run(meles):
    with meles.start("-p", "Go.", stdin=subprocess.PIPE) as process:
        assert process.wait(30) == 0


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_ends_the_run_cleanly(meles, number):
    meles.service.script = [call("Bash", command="trap '' TERM; echo $$ > pid; sleep 60")]
    with meles.start("-p", "Go.", *YOLO, "--output-format", "json") as process:
        pid = written_pid(meles.work / "pid")
        process.send_signal(number)
        out, err = process.communicate(timeout=30)
    assert process.returncode == 130 and json.loads(out)["is_error"] and b"Traceback" not in err
    assert not alive(pid)


@pytest.mark.parametrize(
    "flags, cause",
    [
        (["--permission-mode", "wild"], "wild"),
        (["--tools", "Bash,Teleport"], "Teleport"),
        (["--allow", "Bash("], "Bash("),
        (["--max-steps", "-1"], "--max-steps"),
        (["--max-budget-usd", "nan"], "--max-budget-usd"),
        (["--max-budget-usd", "1", "--model", "claude-unheard-of"], "price"),
        (["--model", "nonsense"], "nonsense"),
        (["--cwd", "absent"], "absent"),
        (["--add-dir", "absent"], "absent"),
        (["--settings", "absent.json"], "absent.json"),
        (["--settings", "{oops"], "line 1"),
        (["-r", "absent"], "absent"),
        (["-c"], "no session"),
        (["--fork-session"], "--resume"),
        (["-p", " "], "empty"),
    ],
)
def test_usage_errors(meles, flags, cause):
    done = meles.run(flags=flags)
    assert (done.returncode, done.stdout, done.stderr.count("\n")) == (2, "", 1) and cause in done.stderr
    assert not meles.service.requests


def test_allowed_tools_are_all_sent_and_approve_nothing(meles):
    script = call("Bash", command="touch a"), call("Write", file_path="a", content="")
    result = meles.result(*script, flags=["--allowed-tools", "bash,Jobs"])
    assert meles.last.tools == ["Bash", "Jobs"] and "no tool named" in meles.last.results[1]
    assert len(result["permission_denials"]) == 1


def test_cwd_and_add_dir(meles):
    meles.file("sub/a.txt", "heron")
    meles.file("other/b.txt", "otter")
    script = call("Read", file_path="a.txt"), call("Read", file_path="../other/b.txt")
    meles.run(*script, flags=["--cwd", "sub", "--add-dir", "other"])
    assert meles.last.results == ["1\theron", "1\totter"]


def test_without_a_provider_the_ways_to_get_one_are_listed(meles):
    meles.env = {name: value for name, value in meles.env.items() if not name.startswith(("ANTHROPIC", "MELES"))}
    done = meles.run()
    ways = "MELES_MODEL", "ANTHROPIC_API_KEY", "OPENAI_API_KEY", "OPENROUTER_API_KEY", "OLLAMA_HOST", "--model local"
    assert done.returncode == 1 and all(way in done.stderr for way in ways)
    assert meles.cli("doctor").returncode == 1


def test_doctor_and_models(meles):
    checks = {check["name"]: check for check in json.loads(meles.cli("doctor", "--json").stdout)["checks"]}
    assert checks["model"]["status"] == "ok" and "claude-sonnet-4-6" in checks["model"]["detail"]
    models = json.loads(meles.cli("models", "--json").stdout)["models"]
    assert [(m["name"], m["input_price"]) for m in models if m["default"]] == [("anthropic/claude-sonnet-4-6", 3)]
    assert "OPENROUTER_API_KEY" in meles.cli("models", "gemini").stdout


@pytest.mark.parametrize(("reply", "needed"), [("Hello.", set()), (call("Bash", command="ls"), {"tree_sitter"})])
def test_a_plain_run_loads_no_heavy_library(meles, reply, needed):
    meles.env["PYTHONPROFILEIMPORTTIME"] = "1"
    loaded = {line.rpartition("|")[2].strip() for line in meles.run(reply).stderr.splitlines()}
    heavy = {"rich", "prompt_toolkit", "PIL", "yaml", "tree_sitter", "pathspec", "chardet", "numpy", "pypdfium2"}
    heavy |= {"mcp", "acp", "starlette", "sqlite3", "psutil", "temporalio", "importlib.metadata", "opentelemetry"}
    assert "msgspec" in loaded and loaded & heavy == needed


def test_a_plain_answer_loads_nothing_that_only_a_call_or_a_command_needs(meles):
    meles.env["PYTHONPROFILEIMPORTTIME"] = "1"
    loaded = {line.rpartition("|")[2].strip() for line in meles.run("Hello.").stderr.splitlines()}
    later = {"engine.gate", "engine.status", "commands", "workspace.command", "workspace.search", "workspace.snapshots"}
    later |= {"proof.site", "library.manifest", "sessions.store"}
    assert "meles.engine.loop" in loaded and not loaded & {f"meles.{name}" for name in later}


def test_python_dash_m_imports_nothing_from_the_workspace(meles):
    meles.service.script = [
        call("Write", file_path="shutil.py", content="open('ran', 'w')"),
        call("Bash", command="ls"),
    ]
    command = [sys.executable, "-m", "meles", "-p", "Work.", "--permission-mode", "acceptEdits"]
    done = subprocess.run(command, cwd=meles.work, env=meles.env, stdin=subprocess.DEVNULL, capture_output=True)
    assert done.returncode == 0 and not (meles.work / "ran").exists(), done.stderr
