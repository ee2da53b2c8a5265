"""The real OpenCode: its permissions, modes and plugin."""

import json
import shutil

import pytest

from rig.model import Refuse, sh
from rig.world import stays, until


def start(real, **settings):
    config = real.home / ".config/opencode/opencode.json"
    real.write(config, json.loads(config.read_text()) | settings)
    real.start("fake", "opencode")


@pytest.mark.parametrize(
    "settings",
    [
        {"permission": {"bash": "ask"}},
        {"permission": "ask"},
        {"permission": {"bash": {"*": "ask", "ls": "allow"}}},
        {"permission": {}, "agent": {"build": {"permission": {"bash": "ask"}}}},
    ],
)
def test_its_own_permissions_still_apply(real, settings):
    start(real, **settings)
    writes = [
        "orca who > written",
        "orca who && orca who > written",
        "(orca who) > written",
        "orca who \\' > written \\'",
    ]
    texts = ["orca send human 'a -> b' 2>&1", "orca send human - <<'EOF'\nit's c -> d\nEOF"]
    real.model.on("GO", *map(sh, [*writes, *texts, "grep orca README.md > written"]))
    real.orca("send", "worker-1", "GO")
    real.wait_state("worker-1", "blocked")
    assert [mail["body"] for mail in real.orca("inbox")][:2] == ["a -> b", "it's c -> d\n"]
    until(lambda: "grep orca README.md > written" in real.say("needs"))
    assert not (real.repo / "written").exists()


def test_a_denied_shell_allows_mail_and_no_change(real):
    start(real, permission={"bash": "deny"})
    real.model.on("GO", sh("orca-worktree create job"), sh("orca send human ALLOWED"))
    real.orca("send", "worker-1", "GO")
    assert until(lambda: real.orca("inbox"))[0]["body"] == "ALLOWED" and not (real.repo / ".orca").exists()


def test_a_long_retry_is_a_usage_limit(real):
    start(real)
    real.model.headers = {"retry-after": "14400"}
    real.model.on("JOB-1", Refuse(429))
    real.orca("task", "add", "--to", "worker-1", "JOB-1", by="lead")
    real.wait_heard("lead", "from orca")
    assert "hit a usage limit" in real.say("show", 3)
    stays(lambda: real.agent("worker-1")["state"] == "limited" and len(real.model.requests) == 1)


def test_a_prompt_that_a_failing_turn_swallows_is_rung_again(real):
    """After an error it says that it is idle, and then takes a snapshot with git before the turn really ends."""
    hold = real.root / "hold"
    slow = f'case "$*" in *opencode/snapshot*) while [ -e {hold} ]; do sleep 0.05; done;; esac'
    real.script("git", f'#!/bin/sh\n{slow}\nexec {shutil.which("git")} "$@"\n')
    start(real)
    real.model.on("MAIL-1", lambda _: hold.touch() or Refuse(400))
    real.orca("send", "worker-1", "MAIL-1")
    until(hold.exists)
    sent = real.orca("send", "worker-1", "MAIL-2")
    real.wait_receipt(sent, "offered")
    stays(lambda: not real.model.saw("MAIL-2"), 0.5)
    hold.unlink()
    real.wait_receipt(sent)
    assert [real.model.wait("MAIL-2").text.count(text) for text in ("MAIL-1", "MAIL-2")] == [1, 1]


def test_opencode_is_rung_in_the_mode_and_session_on_its_screen(real):
    real.start("fake", "opencode")
    real.wait_receipt(real.orca("send", "worker-1", "FIRST"))
    real.say("idle", "-t", "worker-1")
    real.keys("worker-1", "Tab")
    real.wait_screen("worker-1", "┃ Plan ·")
    real.wait_receipt(real.orca("send", "worker-1", "PLANNING"))
    assert "plan mode" in real.model.wait("PLANNING").text.lower()

    real.say("idle", "-t", "worker-1")
    real.prompt("worker-1", "/new")
    real.wait_screen("worker-1", "Ask anything")
    real.model.on("FRESH", "Seen on the screen.")
    real.orca("send", "worker-1", "FRESH")
    real.wait_screen("worker-1", "Seen on the screen.")
    assert "FIRST" not in real.model.wait("FRESH").text and "a worker in a team" in real.model.wait("FRESH").text
