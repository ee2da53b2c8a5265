"""Profiles, and what is particular to one kind or release."""

import pytest

from rig.model import Hold, Refuse, sh
from rig.world import TOOLS, stays, until


def test_profiles(w):
    w.config("""
lead = "chief"
worker = "mine"
[profiles.chief]
kind = "claude"
model = "big"
args = ["--effort", "high"]
env = { FLAVOUR = "mint" }
instructions = "Answer in haiku."
skills = ["review"]
[profiles.mine]
command = ["./my-agent", "--record"]
screen.input.prompt = '^> '
screen.rule = [
  { name = "asks", state = "blocked", screen = "proceed" },
  { name = "ready", state = "idle", input = true },
]
""")
    (w.repo / "my-agent").symlink_to(w.bin / "fake")
    assert "needs the skill review" in w.say("--detach", ok=1) and w.orca("ps") == []
    w.write(".claude/skills/review/SKILL.md", "x")
    w.team = w.orca("--detach")
    w.socket = w.team["socket"]
    for name in ("lead", "worker-1"):
        w.wait_state(name, "idle")
    start = w.logged("lead", "pid")[0]
    assert start["argv"][1:3] == ["--effort", "high"] and "big" in start["argv"] and start["env"]["FLAVOUR"] == "mint"
    assert "Answer in haiku." in w.logged("lead", "primer")[0]["primer"]

    w.draft("worker-1", "a draft")
    sent = w.orca("send", "worker-1", "hello")
    w.wait_receipt(sent, "draft")
    w.keys("worker-1", "Enter")
    w.wait_receipt(sent, "typed")
    assert (
        w.orca("explain", "worker-1", "--save", "shot.ansi")["rule"]
        == w.orca("explain", "--kind", "mine", "--file", "shot.ansi")["rule"]
        == "ready"
    )
    listed = {agent["name"]: (agent["installed"], agent["hooks"]) for agent in w.orca("agents")}
    assert (listed["chief"], listed["mine"], listed["codex"]) == ((True, True), (True, False), (False, True))


def test_a_config_mistake_stops_everything_with_its_line(w):
    w.config("lead = 'claude'\n\n[profiles.x]\nmodle = 'y'\n")
    for command in ("--detach", "agents", "doctor"):
        assert "config.toml: line 4: unknown field `modle`" in w.say(command, ok=1)


def test_a_shell_script_is_an_agent_with_no_profile(w):
    w.write("my-agent", '#!/bin/sh\nwhile read -r line; do orca done "got ${line##*] }"; done\n').chmod(0o755)
    w.start("claude", "./my-agent")
    assert w.wait_task(w.orca("task", "add", "this", by="lead")["id"], "done")["report"] == "got this"


@pytest.mark.parametrize("lead", ["gemini", "opencode"])
def test_all_four_kinds_finish_one_graph(real, lead):
    real.config("allow = ['claude', 'gemini', 'opencode']")
    real.start(lead, "codex", "-n", 0)
    others = [kind for kind in ("claude", "codex", "gemini", "opencode") if kind != lead]

    def last_spawn(_):
        earlier = ",".join(str(task["id"]) for task in real.orca("task", "list"))
        return sh(f"orca spawn JOB-{others[2]} --agent {others[2]} --after {earlier}")

    real.model.on(
        "GO", *(sh(f"orca spawn JOB-{kind} --agent {kind}") for kind in others[:2]), last_spawn, "Dispatched."
    )
    for kind in others:
        real.model.on(f"JOB-{kind}", sh(f"orca done DID-{kind}"))
    if "gemini" in others:
        real.say("skills", "install")
    real.prompt("lead", "GO")
    until(lambda: [task["state"] for task in real.orca("task", "list")] == ["done"] * 3)
    until(lambda: all(f"DID-{kind}" in real.model.conversation("GO")[-1].text for kind in others))
    assert "lead of a team" in real.model.wait("GO").text


@pytest.mark.parametrize("kind", ["gemini", "opencode"])
def test_urgent_mail_and_esc(real, kind):
    real.say("skills", "install")
    real.start("fake", kind)

    def interrupt(_):
        real.orca("send", "worker-1", "URGENT", "--priority", 5)
        return sh("orca who")

    real.model.on("GO", interrupt, Hold())
    real.orca("send", "worker-1", "GO")
    assert "URGENT" in real.model.wait("URGENT").results[-1]
    real.wait_screen("worker-1", "tick")
    real.keys("worker-1", "Escape")
    if kind == "opencode":
        real.wait_screen("worker-1", "esc again")
        real.keys("worker-1", "Escape")
    real.wait_receipt(real.orca("send", "worker-1", "LATER"))
    assert [real.model.wait("LATER").text.count(text) for text in ("\nGO\n", "URGENT")] == [1, 1]


@pytest.mark.parametrize("kind", ["gemini", "opencode"])
def test_mail_outlives_an_api_error(real, kind):
    real.say("skills", "install")
    real.start("fake", kind)
    real.model.on("MAIL", Refuse(400))
    real.wait_receipt(real.orca("send", "worker-1", "MAIL"))
    real.wait_receipt(real.orca("send", "worker-1", "LATER"))
    assert real.model.wait("LATER").text.count("MAIL") == 1


@pytest.mark.parametrize(("agent", "copy"), [("gemini --yolo", "gemini -p"), ("opencode", "opencode run")])
def test_a_copy_started_in_a_tool_call_takes_no_mail(real, agent, copy):
    config = real.home / ".config/opencode/opencode.json"
    config.write_text(config.read_text().replace('"ask"', '"allow"'))
    real.say("skills", "install")
    real.start("fake", agent)

    def start_a_copy(_):
        real.orca("send", "worker-1", "MAIL-1")
        return sh(f"{copy} INNER-JOB")

    real.model.on("OUTER-JOB", start_a_copy)
    real.orca("send", "worker-1", "OUTER-JOB")
    assert "OUTER-JOB" in real.model.wait("MAIL-1").text
    assert any("INNER-JOB" in heard.text and "OUTER-JOB" not in heard.text for heard in real.model.requests)


def test_an_older_claude_code_gets_mail_and_its_dialogs_stay_unanswered(real):
    real.start("fake", str(TOOLS / "agents-old/node_modules/.bin/claude"))
    real.model.on("RISKY", sh("touch approved"))
    real.orca("send", "worker-1", "RISKY")
    real.wait_state("worker-1", "blocked")
    sent = real.orca("send", "worker-1", "MAIL")
    stays(lambda: real.receipt(sent) == "dialog")
    real.answer("worker-1", "Escape")
    real.wait_receipt(sent)
    assert [real.model.count(text) for text in ("RISKY", "MAIL")] == [1, 1] and not (real.repo / "approved").exists()
