import re

from support import YOLO, alive, written_pid

from meles.testing import Call, Reply, call


def test_a_turn_shows_its_calls_diff_todos_and_cost(meles, terminal):
    meles.file("a.py", "x = 1\n")
    todos = Call("TodoWrite", {"todos": [{"content": "Bump x", "status": "in_progress"}]})
    edit = call("Edit", file_path="a.py", old_string="1", new_string="2")
    t = terminal(Reply("Looking.", calls=[todos]), edit, "It is **two** now.", flags=YOLO)
    t.say("Bump it", then="It is two now.")
    t.idle()
    for line in ("» Bump it", "◐ Bump x", "● Edit a.py  +1 -1", "1 - x = 1", "1 + x = 2"):
        assert line in t.text
    assert re.search(r"yolo · .+ · \d+% · \$0\.\d+", t.visible)
    t.type("\x04")
    assert t.exit_code() == 0 and "meles -r " in t.text


def test_the_cost_of_the_last_turn_outlasts_a_shell_line_but_not_the_session(terminal):
    t = terminal("Heard.")
    t.say("Hello", then="Heard.")
    t.idle()
    t.say("!echo $((6*7))", then="  42")
    t.idle()
    t.say("/cost", then="Last turn")
    t.idle()
    [last_turn] = re.findall(r"Last turn +(\$.+ out)", t.text)
    assert re.findall(r"Session +(\$.+ out)", t.text) == [last_turn]

    t.say("/clear", then="This is a new session.")
    t.say("/cost", then=" 0 tokens in")
    t.idle()
    assert re.findall(r"Last turn +(\$.+ out)", t.text)[-1].endswith(" 0 tokens in, 0 out")


def test_long_text_is_printed_once_through_a_resize(terminal):
    lines = [f"line-{number}-end" for number in range(300)]
    t = terminal(Reply("\n".join(lines).replace("\n", " \n"), delay=0.003))
    t.say("Count", then="line-100-end")
    t.resize(70, 24)
    t.until(lines[-1])
    t.idle()
    assert re.findall(r"line-\d+-end", t.text) == lines
    assert not re.search(rb"\x1b\[[23]J|\x1b\[\?1049h", t.raw)


def test_outside_text_is_shown_literally_and_measured_in_cells(terminal):
    wide = "日本語のテキスト" * 6
    echo = call("Bash", command="echo '[/y]'")
    t = terminal(echo, f"[/x] [bold] \x1b[2J \x1b]0;title\x07\n{wide}\nend.", columns=40, ready="suggest")
    t.say("Go", then="end.")
    assert "[/x] [bold] \\x1b[2J" in t.text and "  [/y]" in t.text and not t.screen.title
    assert wide[:20] in t.text.splitlines()


def test_escape_stops_a_command_and_keeps_the_conversation(meles, terminal):
    t = terminal(call("Bash", command="echo $$ > pid; echo working-$((6*7)); sleep 60"), "Fine.", flags=YOLO)
    t.say("First request", then="working-42")
    pid = written_pid(meles.work / "pid")
    t.say("never sent", then="queued: never sent")
    t.type("\x1b")
    t.until("Interrupted.")
    t.until("» never sent")
    assert not alive(pid)
    t.type("\x03")
    t.say("Second", then="Fine.")
    assert "First request" in meles.last.text and "never sent" not in meles.last.text


def test_text_typed_during_a_turn_reaches_the_next_step(meles, terminal):
    t = terminal(call("Bash", command="until [ -e go ]; do sleep .05; done"), "Noted.", flags=YOLO)
    t.say("Start", then="Bash until")
    t.say("use tabs", then="queued: use tabs")
    t.say("/cost", then="Last turn")
    meles.file("go", "")
    t.until("Noted.")
    assert len(meles.service.requests) == 2 and "use tabs" in meles.last.text


def test_a_job_that_ends_wakes_the_model(meles, terminal):
    job = call("Bash", command="until [ -e go ]; do sleep .05; done; echo built-$((6*7))", run_in_background=True)
    t = terminal(job, "Started.", "The build is done.", flags=YOLO)
    t.say("Build", then="1 job · /help")
    meles.file("go", "")
    t.until("The build is done.")
    assert "built-42" in meles.last.text


def test_one_key_goes_on_past_the_step_ceiling(terminal):
    t = terminal(call("Bash", command="ls"), "Finished.", flags=["--max-steps", "1"])
    t.say("Work")
    t.answer("Go on?", "y")
    t.until("Finished.")


def test_a_long_turn_rings_the_bell(terminal):
    t = terminal("Quick.", call("Bash", command="sleep 10.2"), "Slow.", flags=YOLO)
    t.say("One", then="Quick.")
    t.idle()
    assert b"\a" not in t.raw
    t.say("Two", then=lambda: b"\a" in t.raw)


def test_attempts_are_shown_and_a_question_is_not_verified(meles, terminal):
    script = (
        "Just an answer.",
        call("Bash", command="touch wrong"),
        "Done.",
        call("Bash", command="touch right"),
        "Now.",
    )
    t = terminal(*script, flags=[*YOLO, "--verify", "ls right"])
    t.say("Explain", then="Just an answer.")
    t.idle()
    assert "Verify" not in t.text
    t.say("Fix", then="passed verification")
    assert re.search(r"Attempt 1 of 3 \(\$0\.\d+\) failed: `ls right` failed", t.text)


def test_resume_picker_searches_and_shows_the_conversation(meles, terminal):
    for prompt in ("About herons", "About otters"):
        meles.run(f"Said {prompt.lower()}.", prompt=prompt)
    t = terminal("Yes.")
    t.say("/resume", then="2 of 2")
    t.say("heron", then="Said about herons.")
    t.say("Again", then="Yes.")
    assert "herons" in meles.last.text and "otters" not in meles.last.text


def test_rewind_offers_the_prompt_again(meles, terminal):
    t = terminal(call("Write", file_path="made", content="x"), "Made.", flags=YOLO)
    t.say("Make a file", then="Made.")
    t.idle()
    t.say("/rewind", then="turn 1")
    t.type("\r")
    t.until("What goes back?")
    t.type("\r")
    t.until(lambda: "Back before turn 1" in t.text and t.text.count("» Make a file") == 2)
    assert not (meles.work / "made").exists()
