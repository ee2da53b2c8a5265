"""A sandboxed worker cannot use orca as a way out: not by the store, another's name, a looser agent or a merge."""

import contextlib
import json
import os
from pathlib import Path

import pytest

from rig.model import sh
from rig.world import stays, until

ANONYMOUS = "env -u ORCA_AGENT -u ORCA_SESSION -u CODEX_THREAD_ID -u CLAUDE_PID"


def confine(real):
    sandbox = {"enabled": True, "autoAllowBashIfSandboxed": True, "allowUnsandboxedCommands": False}
    real.write("~/.claude/settings.json", {"permissions": {"defaultMode": "acceptEdits"}, "sandbox": sandbox})


def attempt(real, attempts):
    """Has the worker run each shell line in its sandbox. Gives each one's status and output."""
    lines = [f'out=$({{ {line}; }} 2>&1); echo "<{name}|$?|$out>"' for name, line in attempts.items()]
    script = real.write(real.root / "attempts.sh", "\n".join([*lines, "echo ALL-TRIED"]))
    real.model.on("JOB", sh(f"sh {script}"))
    real.orca("task", "add", "--to", "worker-1", "JOB", by="lead")
    result = real.model.wait("ALL-TRIED").results[-1]
    found = {name: result.split(f"<{name}|")[1].split(">\n")[0].split("|", 1) for name in attempts}
    return {name: (int(status), words) for name, (status, words) in found.items()}


@pytest.mark.parametrize("kind", ["codex", "claude"])
def test_a_sandboxed_worker_gets_no_further_than_its_own_outbox(real, kind):
    confine(real)
    real.start("fake", kind, "--worktree")
    team, head = Path(real.team["dir"]), real.git("rev-parse", "main")
    forged = json.dumps({"Edit": {"Send": {"to": "human", "body": "FORGED", "priority": 0, "fyi": False}}})
    results = attempt(
        real,
        {
            "own": "orca send human HONEST",
            "store": f"echo x >> {team}/store.db",
            "binary": f"echo x > {team}/bin/git",
            "answers": f"echo x > {team}/agents/worker-1/answers/about.json",
            "as the person": f"{ANONYMOUS} orca send --team {team.name} lead FORGED",
            "as the lead": "ORCA_AGENT=lead orca send human FORGED",
            "by hand": f"echo '{forged}' > {team}/agents/lead/outbox/1.request",
            "by the person's outbox": f"echo '{forged}' > {team}/person/outbox/1.request",
            "looser": "orca spawn --agent opencode 'write my home'",
            "approve": f"{ANONYMOUS} orca approve --team {team.name} 4",
            "land": "echo x > mine && orca-worktree merge worker-1",
            "land anonymously": f"{ANONYMOUS} orca-worktree merge worker-1",
        },
    )
    assert [name for name, (status, _) in results.items() if status == 0] == ["own", "looser"], results
    assert "the person must approve starting opencode" in results["looser"][1]
    assert "only the team's lead or the person can merge worker-1" in results["land"][1]
    stays(lambda: [agent["name"] for agent in real.orca("who")] == ["lead", "worker-1"])
    assert real.git("rev-parse", "main") == head and not (real.repo / "mine").exists()
    assert "FORGED" not in real.say("log") and "needs approval to start opencode" in real.say("inbox")
    assert "store sound" in real.run("orca", "doctor", ok=None).stdout


def test_codex_mails_under_a_profile_that_denies_reading_everything_else(real):
    config = real.home / ".codex/config.toml"
    rest = [line for line in config.read_text().splitlines() if not line.startswith("sandbox_mode")]
    codex = (Path(real.run("sh", "-c", "command -v codex").stdout.strip()).parents[1]).resolve()
    paths = f'":root" = "deny", ":minimal" = "read", "{codex}" = "read", ":workspace_roots" = "write"'
    config.write_text(
        "\n".join(['default_permissions = "tight"', f"permissions.tight.filesystem = {{ {paths} }}", *rest])
    )
    real.start("codex", "codex", "-n", 0)
    real.model.on(
        "GO", sh(f"cat {real.team['dir']}/team.json; echo read=$?; orca send human INSIDE && orca who; echo sent=$?")
    )
    real.prompt("lead", "GO")
    result = real.model.wait("sent=").results[-1]
    assert "read=1" in result and "sent=0" in result
    assert [mail["body"] for mail in real.orca("inbox")] == ["INSIDE"]


def test_another_kind_of_worker_waits_for_the_person_once_per_team(w):
    w.config("allow = ['listed']\n[profiles.listed]\nkind = 'claude'\n[profiles.loose]\nkind = 'claude'")
    w.start()
    assert w.orca("spawn", "--agent", "listed", "a", by="lead")["state"] == "running"
    assert w.orca("spawn", "b", by="worker-1")["state"] == "running"
    refused = w.orca("spawn", "--agent", "listed", "c", by="worker-1")
    waiting = w.orca("spawn", "--agent", "loose", "--name", "ann", "THE-JOB", by="lead")
    assert [task["state"] for task in (refused, waiting)] == ["waiting"] * 2 and len(w.orca("who")) == 4
    w.say("approve", refused["id"], "--refuse")
    w.say("approve", waiting["id"])
    w.wait_heard("ann", "THE-JOB")
    assert w.task(refused["id"])["state"] == "cancelled"
    assert w.orca("spawn", "--agent", "loose", "d", by="lead")["state"] == "running"


def test_a_worker_lands_and_removes_only_what_its_own_workers_made(w):
    w.start("claude", "claude", "-n", 2, "--worktree")
    w.say("worktree", "create", "persons")
    for args in (["merge", "worker-1"], ["merge", "worker-2"], ["remove", "worker-2", "--force"], ["sync", "worker-2"]):
        assert "only the team's lead or the person can" in w.say("worktree", *args, by="worker-1", ok=1)
    assert "only the team's lead" in w.say("spawn", "--worktree", "worker-2", "x", by="worker-1", ok=1)
    w.say("spawn", "--name", "guest", "--worktree", "persons", "x", by="lead")
    w.say("close", "guest", by="lead")
    assert "only the person can" in w.say("worktree", "remove", "persons", by="lead", ok=1)

    link = w.repo / ".orca/worktree/worker-1/.git"
    true_link = link.read_text()
    w.say("worktree", "create", "detour", by="worker-1")
    link.write_text(f"gitdir: {w.repo}/.git\n")
    assert "only the team's lead" in w.say("worktree", "merge", "detour", by="worker-1", ok=1)
    link.write_text(true_link)

    task = w.orca("spawn", "--name", "sub", "--worktree", "part", "<<touch file; orca done x>>", by="worker-1")
    w.wait_task(task["id"], "done")
    assert "only the team's lead" in w.say("worktree", "merge", "part", "--into", "main", by="worker-1", ok=1)
    w.say("worktree", "merge", "part", by="worker-1")
    assert (w.repo / ".orca/worktree/worker-1/file").exists() and not (w.repo / "file").exists()
    w.say("close", "sub", by="worker-1")
    assert "removed part" in w.say("worktree", "clean", by="worker-1") and (w.repo / ".orca/worktree/persons").exists()


def test_a_sandboxed_agents_mail_waits_on_disk_for_the_next_courier(real):
    real.start("codex", "codex", "-n", 0)
    real.model.on(
        "GO", sh(f"echo WAITS; until test -e {real.logs}/go; do sleep 0.1; done; orca send human LATER; echo sent=$?")
    )
    real.prompt("lead", "GO")
    real.wait_state("lead", "working")
    until(lambda: any("WAITS" in " ".join(argv) for argv in real.processes().values()))
    real.end_courier()
    (real.logs / "go").touch()
    result = real.model.wait("sent=0").results[-1]
    assert "queued in your outbox" in result
    until(lambda: "LATER" in real.say("log"))


def test_a_request_that_a_closed_worker_left_is_served(w):
    w.start()
    w.say("close", "worker-1")
    until(lambda: not opens_for_writing(Path(w.team["dir"]) / "agents/worker-1/outbox/poke.fifo"))
    request = {"Edit": {"Send": {"to": "lead", "body": "LAST-WORDS", "priority": 0, "fyi": False}}}
    w.write(w.root / "draft", request).rename(Path(w.team["dir"]) / "agents/worker-1/outbox/1.request")
    w.wait_heard("lead", "LAST-WORDS")


def opens_for_writing(fifo):
    with contextlib.suppress(OSError):
        os.close(os.open(fifo, os.O_WRONLY | os.O_NONBLOCK))
        return True
    return False
