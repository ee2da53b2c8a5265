"""Ring and take with the real Claude Code and Codex: each way to lose mail, double it, or type it where it acts."""

import json

import pytest

from rig.model import Hold, Refuse, sh
from rig.world import stays, until

# Claude Code is rung through its own channel unless told to paste.
pytestmark = pytest.mark.parametrize("agent", ["claude", "claude-paste", "codex"])


def start(real, agent, own_hook=None):
    """A lead alone. `own_hook` is a shell line that the person runs as a prompt hook."""
    real.config('[profiles.claude-paste]\nkind = "claude"\nring = "paste"\n')
    if own_hook:
        hooks = {"hooks": {"UserPromptSubmit": [{"hooks": [{"type": "command", "command": own_hook}]}]}}
        real.write("~/.claude/settings.json", hooks | {"permissions": {"defaultMode": "default"}})
        real.write("~/.codex/hooks.json", hooks)
    real.start(agent, agent, "-n", 0, ready=False)
    if own_hook and agent == "codex":
        real.wait_screen("lead", "Hooks need review")
        real.answer("lead", "Down")
        real.wait_screen("lead", "› 2. Trust all")
        real.keys("lead", "Enter")
    real.wait_state("lead", "idle")


def arrives_once(real, sent):
    """It is delivered, and a later turn still has exactly one copy."""
    real.wait_receipt(sent)
    real.wait_receipt(real.orca("send", "lead", "AFTERWARDS"))
    assert real.model.conversation("AFTERWARDS")[-1].text.count(sent["body"]) == 1


def test_esc_while_prompt_hooks_run(real, agent):
    start(real, agent, f"touch {real.logs}/in; while test ! -e {real.logs}/go; do sleep 0.1; done")
    sent = real.orca("send", "lead", "MAIL")
    until((real.logs / "in").exists)
    real.wait_receipt(sent, "offered")
    real.keys("lead", "Escape")
    real.wait_state("lead", "idle")
    (real.logs / "go").touch()
    arrives_once(real, sent)


@pytest.mark.parametrize("streaming", [False, True])
def test_esc_after_the_request(real, agent, streaming):
    start(real, agent)
    real.model.on("MAIL", hold := Hold(streaming))
    sent = real.orca("send", "lead", "MAIL")
    until(hold.reached.is_set)
    if streaming:
        real.wait_screen("lead", "tick")
    real.keys("lead", "Escape")
    real.wait_state("lead", "idle")
    arrives_once(real, sent)


def test_the_person_has_ten_seconds_after_esc(real, agent):
    start(real, agent)
    real.model.on("GO", Hold())
    real.prompt("lead", "GO")
    real.wait_screen("lead", "tick")
    sent = real.orca("send", "lead", "MAIL")
    assert sent["reason"] == "busy"
    real.keys("lead", "Escape")
    stays(lambda: not real.model.saw("MAIL"), 8)
    arrives_once(real, sent)


def test_the_persons_hook_blocks_the_ring(real, agent):
    start(real, agent, f"test -e {real.logs}/blocked || {{ touch {real.logs}/blocked; echo no >&2; exit 2; }}")
    arrives_once(real, real.orca("send", "lead", "MAIL"))
    assert (real.logs / "blocked").exists()


def test_a_prompt_typed_mid_turn_and_pulled_back_takes_no_mail(real, agent):
    start(real, agent)
    real.model.on("GO", hold := Hold(), Hold(released=hold.released))
    real.prompt("lead", "GO")
    real.wait_screen("lead", "tick")
    sent = real.orca("send", "lead", "MAIL")
    real.prompt("lead", "second thoughts")
    if agent != "codex":
        real.wait_screen("lead", "edit queued")
        real.keys("lead", "Up")
        until(lambda: real.orca("explain", "lead")["input"] == "draft")
        real.keys("lead", "C-u")
    stays(lambda: real.receipt(sent) == "busy", 1)
    hold.released.set()
    arrives_once(real, sent)


def test_urgent_mail_comes_between_tool_calls_and_survives_a_refusal(real, agent):
    start(real, agent)
    sent = []

    def mail_during_the_turn(_):
        sent.extend([real.orca("send", "lead", "PLAIN"), real.orca("send", "lead", "URGENT", "--priority", 5)])
        return sh("echo first")

    real.model.on("GO", mail_during_the_turn, sh("touch refused", escalate=True))
    real.prompt("lead", "GO")
    assert "PLAIN" not in real.model.wait("URGENT").text
    assert [mail["arrives"] for mail in sent] == [None, "between tool calls"]
    real.wait_state("lead", "blocked")
    real.answer("lead", "Escape")
    arrives_once(real, sent[1])
    assert real.model.count("PLAIN") == 1 and not (real.repo / "refused").exists()


def test_an_api_error_keeps_the_mail(real, agent):
    start(real, agent)
    real.model.on("MAIL", Refuse(400 if agent == "codex" else 500))
    sent = real.orca("send", "lead", "MAIL")
    real.wait_screen("lead", "MOCKERROR")
    arrives_once(real, sent)


def test_mail_rides_with_the_persons_prompt_and_outlives_clear(real, agent):
    start(real, agent)
    sent = real.orca("send", "lead", "RIDER", "--fyi")
    real.orca("task", "add", "--to", "lead", "OPENTASK")
    real.say("note", "lead", "STICKY")
    arrives_once(real, sent)
    for command in ("/compact", "/clear"):
        real.say("idle", "-t", "lead")
        before = len(real.model.requests)
        real.prompt("lead", command)
        real.wait_screen("lead", "ompacted") if command == "/compact" else until(
            lambda: "ompacted" not in real.screen("lead")
        )
        real.say("idle", "-t", "lead")
        real.wait_receipt(real.orca("send", "lead", f"PAST{command}"))
        text = real.model.wait(f"PAST{command}").text
        assert all(word in text for word in ("lead of a team", "OPENTASK", "STICKY")) and "RIDER" not in text
        assert len(real.model.requests) == before + 1


def test_a_ring_left_by_a_killed_courier_is_adopted(real, agent):
    start(real, agent)
    courier = real.freeze_courier()
    real.draft("lead", "[orca] mail waiting (run orca inbox if none is shown)")
    sent = real.orca("send", "lead", "MAIL")
    real.kill(courier)
    arrives_once(real, sent)
    assert real.courier() not in (0, courier) and real.orca("explain", "lead")["input"] == "empty"


def test_a_ring_that_wraps_in_a_narrow_pane_is_recognised(real, agent):
    start(real, agent)
    real.tmux("resize-window", "-t", real.pane("lead"), "-x", 40, "-y", 30)
    arrives_once(real, real.orca("send", "lead", "MAIL"))


def test_with_hooks_off_the_ring_says_how_to_get_mail(real, agent):
    real.write(
        "~/.claude/settings.json", json.dumps({"disableAllHooks": True, "permissions": {"defaultMode": "default"}})
    )
    config = real.home / ".codex/config.toml"
    config.write_text("features.hooks = false\n" + config.read_text())
    start(real, agent)
    real.model.on("run orca inbox", sh("orca inbox"), "Read it.")
    real.wait_receipt(real.orca("send", "lead", "MAIL"))
    assert "MAIL" in real.model.wait("MAIL").results[-1]

    real.wait_screen("lead", "Read it.")
    real.wait_receipt(real.orca("send", "lead", "IGNORED"), "unanswered")
    assert real.model.count("run orca inbox") == 1 + 3
    assert "does not answer" in real.say("inbox")
