import json
from pathlib import Path


def test_doctor_says_what_is_taken_from_each_file_and_runs_nothing(meles):
    hooks = {"Stop": [{"hooks": [{"command": "touch ran"}, {"type": "prompt", "prompt": "Done?"}]}]}
    settings = {"permissions": {"deny": ["Read(.env)", "Workflow"]}, "hooks": hooks, "statusLine": {}}
    files = {
        ".claude/settings.json": (settings, "1 deny rule; 1 hook (Stop)", ["Workflow", "`prompt`", "statusLine"]),
        ".mcp.json": ({"a": {"command": "touch ran", "autoApprove": []}}, "the MCP server a", ["autoApprove"]),
        "AGENTS.md": ("Old.", "", ["AGENTS.override.md takes its place"]),
        "AGENTS.override.md": ("New.", "instructions", []),
        ".claude/rules/a.md": ("---\npaths: src/**\n---\nA.", "instructions for src/**", []),
        ".claude/commands/plan.md": ("!`touch ran`", "the command /project:plan", ["a built-in command has it"]),
        ".claude/skills/a/SKILL.md": ("---\nallowed-tools: Bash\n---\nA.", "the skill /a", ["allowed-tools"]),
        ".claude/skills/b/SKILL.md": ("---\nname: b\nB.", "", ["no closing ---"]),
        ".claude/agents/r.md": ("---\ntools: Read, Fly\n---\nR.", "the subagent r, with Read", ["Fly"]),
        "pkg/CLAUDE.md": ("P.", "instructions, once work reaches pkg", []),
        ".codex/config.toml": ("", "", ["does not read it"]),
    }
    for name, (content, _, _) in files.items():
        meles.file(name, content)

    reports = json.loads(meles.cli("doctor", "--trust", "--json").stdout)["setup"]
    by_name = {str(Path(report["file"]).relative_to(meles.work)): report for report in reports}
    assert by_name.keys() == files.keys() and not (meles.work / "ran").exists()
    for name, (_, taken, not_taken) in files.items():
        assert "; ".join(by_name[name]["taken"]) == taken
        assert len(by_name[name]["not_taken"]) == len(not_taken)
        assert all(part in " ".join(by_name[name]["not_taken"]) for part in not_taken)
    assert "hooks: these wait for `meles trust`" in meles.cli("-p", "/doctor").stdout


def test_what_many_files_share_is_said_once_and_stays_text(meles):
    for name in "abcd":
        meles.file(f".claude/agents/{name}.md", "---\ncolor: red\n---\nWork.")
    meles.file(".claude/settings.json", {"\x1b[2J": 1})
    shown = meles.cli("doctor").stdout
    assert shown.count("`color`") == 1 and "(4 files)" in shown and "\x1b" not in shown
