"""The main job, with the real Claude Code and Codex."""

import re
import time
from pathlib import Path

import pytest

from rig.model import Hold, sh
from rig.world import stays, until

CHAIN = (
    "tmux-bridge read $ORCA_PEER 5 && tmux-bridge message $ORCA_PEER 'CHAIN-{}' "
    "&& tmux-bridge read $ORCA_PEER 5 && tmux-bridge keys $ORCA_PEER Enter"
)
BOTH_WAYS = pytest.mark.parametrize(("lead", "worker"), [("claude", "codex"), ("codex", "claude")])


@BOTH_WAYS
def test_a_lead_is_woken_by_its_workers_report(real, lead, worker):
    settings = [real.home / ".claude/settings.json", real.home / ".codex/config.toml"]
    before = [path.read_text() for path in settings]
    real.start(lead, worker)
    assert real.model.requests == []

    real.model.on("GO", sh("orca task add --to worker-1 'TASKBODY fix the parser'"), "Handed out.")
    real.model.on("TASKBODY", sh("orca done 'REPORTBODY parser fixed'"), "Reported.")
    real.prompt("lead", "GO")
    woken = real.model.wait("REPORTBODY")
    assert woken.api == lead and "lead of a team" in woken.text
    assert real.wait_task(1, "done")["report"] == "REPORTBODY parser fixed"
    real.wait_screen("lead", "report from worker-1: REPORTBODY")
    until(lambda: {entry.get("state", "delivered") for entry in real.orca("log")} == {"delivered"})

    assert real.model.count("REPORTBODY") == 1 and len(real.model.conversation("REPORTBODY")) == 3
    assert real.git("status", "--porcelain", "--ignored") == ""
    assert settings[0].read_text() == before[0]
    # Codex keeps notes of its own there, such as which tips it has shown.
    assert settings[1].read_text().startswith(before[1]) and "hook" not in settings[1].read_text()


def test_codex_keeps_its_sandbox(real):
    real.start("codex", "codex", "-n", 0)
    attempts = {
        "home": f"touch {real.home}/escaped",
        "team": f"touch {real.team['dir']}/escaped",
        "git": "touch .git/escaped",
        "socket": "tmux list-panes",
        "mail": "orca send human INSIDE",
    }
    script = "; ".join(f"{command} >/dev/null 2>&1; echo {name}=$?" for name, command in attempts.items())
    real.model.on("GO", sh(script))
    real.prompt("lead", "GO")
    assert "home=1\nteam=1\ngit=1\nsocket=1\nmail=0" in real.model.wait("mail=").results[-1]
    assert [mail["body"] for mail in real.orca("inbox")] == ["INSIDE"]


def test_a_sandbox_with_nothing_writable_gets_a_clear_error(real):
    real.start("codex --sandbox read-only", "codex", "-n", 0)
    real.model.on("GO", sh("orca send human INSIDE; echo status=$?"))
    real.prompt("lead", "GO")
    result = real.model.wait("status=").results[-1]
    assert "status=1" in result and "not writable" in result
    assert real.orca("inbox") == []


@BOTH_WAYS
def test_the_bridge_chain_works_unchanged_and_unprompted(real, lead, worker):
    real.start(lead, worker)
    real.model.on("GO", sh(CHAIN.format("DOWN")), "Sent.")
    real.model.on("CHAIN-DOWN", sh(CHAIN.format("UP")), "Answered.")
    real.prompt("lead", "GO")
    assert real.model.wait("CHAIN-DOWN").api == worker
    assert real.model.wait("CHAIN-UP").api == lead
    for name in ("lead", "worker-1"):
        real.wait_state(name, "idle")
    assert not any("tmux-bridge:" in heard.text for heard in real.model.requests)


def test_a_new_folders_trust_dialogs_are_the_persons_to_answer(real):
    config = real.home / ".codex/config.toml"
    own = f'sandbox_workspace_write.writable_roots = ["{real.logs}"]'
    config.write_text(
        "\n".join(
            [own]
            + [line for line in config.read_text().splitlines() if not line.startswith(("projects", "sandbox_mode"))]
        )
    )
    real.start("claude", "codex", ready=False)
    real.wait_state("worker-1", "blocked")
    real.model.on("EARLY", sh(f"touch {real.logs}/own && orca done TRUSTED"))
    task = real.orca("task", "add", "--to", "worker-1", "EARLY")
    until(lambda: "worker-1 is at a dialog" in real.say("inbox"))
    stays(lambda: "Trust this folder" in real.screen("worker-1") and not real.model.requests)
    real.answer("worker-1", "Enter")
    assert real.wait_task(task["id"], "done")["report"] == "TRUSTED"


def test_the_persons_own_hooks_and_rules_still_hold(real):
    def hooks(name):
        return {
            "hooks": {"UserPromptSubmit": [{"hooks": [{"type": "command", "command": f"touch {real.logs}/{name}"}]}]}
        }

    target = real.write(
        "~/dotfiles/settings.json",
        hooks("user") | {"permissions": {"defaultMode": "default", "deny": ["Bash(tmux-bridge:*)"]}},
    )
    link = real.home / ".claude/settings.json"
    link.unlink()
    link.symlink_to(target)
    before = target.read_bytes()
    real.start(f"claude --settings {real.write('~/extra.json', hooks('flag'))}", "codex")
    real.model.on("HELLO", sh(CHAIN.format("DENIED")), "Finished.")
    real.wait_receipt(real.orca("send", "lead", "HELLO"))
    real.wait_screen("lead", "Finished.")
    assert (real.logs / "user").exists() and (real.logs / "flag").exists()
    assert link.is_symlink() and target.read_bytes() == before
    assert "CHAIN-DENIED" not in real.say("log")


def test_claude_still_asks_before_anything_that_starts_a_command(real):
    real.start("claude", "codex", "-n", 0)
    real.model.on("GO", sh("orca who"), sh("orca task list"), sh("orca --new --detach --lead 'touch x'"))
    real.prompt("lead", "GO")
    real.wait_state("lead", "blocked")
    assert "orca --new" in real.screen("lead") and len(real.model.requests) == 3


@pytest.mark.parametrize("kind", ["claude", "codex"])
def test_any_body_arrives_unchanged_and_a_large_one_is_readable(real, kind):
    real.start(kind, kind, "-n", 0)
    odd = "!touch pwned\n/clear\n\ttabbed 你好 @README.md #{pane_id} \\"
    real.wait_receipt(real.orca("send", "lead", "-", stdin=odd))
    assert real.model.count(odd) == 1 and not (real.repo / "pwned").exists()

    large = "LARGE " + "".join(f"line {n} 界\n" for n in range(15000))
    assert len(large.encode()) > 200_000
    real.model.on("LARGE", lambda heard: sh("wc -c " + re.search(r"Read (\S+)\)", heard.text)[1]))
    sent = real.orca("send", "lead", "-", stdin=large)
    real.model.wait(f"{len(large.encode())} /")
    assert (Path(real.team["dir"]) / f"agents/lead/answers/body-{sent['id']}.txt").read_text() == large
    assert "over 10 MB" in real.run("orca", "send", "lead", "-", stdin="x" * 10_000_001, ok=1).stderr


@BOTH_WAYS
def test_a_quiet_worker_gives_one_idle_notice_and_a_long_build_none(real, lead, worker):
    real.write("~/.claude/settings.json", {"permissions": {"defaultMode": "default", "allow": ["Bash(sh:*)"]}})
    real.start(lead, worker, "-n", 2)
    wait = f"sh -c 'until test -e {real.logs}/built; do sleep 1; done'"
    real.model.on("BUILD", sh(wait), Hold())
    real.orca("task", "add", "--to", "worker-2", "BUILD")
    until(lambda: time.time() * 1000 - real.agent("worker-1")["last_activity"] > 33_000, 120)
    real.model.on("GO", sh("echo one"), sh("echo two"), "Finished.")
    real.prompt("lead", "GO")
    real.wait_screen("lead", "Finished.")
    assert re.findall(r"\[orca\] idle: (.*?) \(\d+s\)(.?)", real.model.conversation("GO")[-1].text) == [
        ("worker-1", "")
    ]
