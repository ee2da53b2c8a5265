"""Supervision with the real Claude Code and Codex. Each test counts the lead's model requests."""

import re
import time

import pytest

from rig.model import Hold, Refuse, sh
from rig.world import settles, stays, until

BOTH_WAYS = pytest.mark.parametrize(("lead", "worker"), [("claude", "codex"), ("codex", "claude")])


def lead_requests(real):
    return [heard for heard in real.model.requests if "lead of a team" in heard.text]


def reply(text):
    return lambda heard: sh(f"orca reply {re.findall(r'orca reply ([0-9]+)', heard.text)[-1]} {text}")


def test_a_diamond_in_worktrees_ends_merged(real):
    real.config("allow = ['claude']")
    real.write(
        "~/.claude/settings.json", {"permissions": {"defaultMode": "default", "allow": ["Bash(cp:*)", "Bash(touch:*)"]}}
    )
    real.start("codex", "codex", "-n", 0)
    real.write(
        "graph.sh",
        "left=$(orca spawn LEFT --agent claude --worktree left | cut -d' ' -f2)\n"
        "right=$(orca spawn RIGHT --agent codex --worktree right | cut -d' ' -f2)\n"
        "orca spawn JOIN --agent claude --worktree join --after $left,$right\n",
    )
    real.model.on("GO", sh("sh graph.sh"), "Dispatched.")
    real.model.on("]\nLEFT", sh("touch left && orca done made-left"))
    real.model.on("]\nRIGHT", sh("touch right && orca done made-right"))
    real.model.on("]\nJOIN", sh("cp left from-left && cp right from-right && orca done joined-both"))
    real.model.on("joined-both", sh("orca-worktree merge join"), "Merged.")
    real.prompt("lead", "GO")
    real.wait_screen("lead", "Merged.")
    assert all(report in real.model.wait("]\nJOIN").text for report in ("made-left", "made-right"))
    assert real.git("ls-tree", "--name-only", "main").split() == [
        "README.md",
        "from-left",
        "from-right",
        "left",
        "right",
    ]
    until(lambda: sum(agent["closed"] for agent in real.orca("who")) == 3)
    real.wait_state("lead", "idle")
    # Two for the dispatch, at most one for each report, and one after the merge.
    assert len(lead_requests(real)) <= 2 + 3 + 1
    assert real.say("stop").count("removed") == 3


@BOTH_WAYS
def test_a_stop_an_api_error_and_a_death_each_cost_the_lead_one_request(real, lead, worker):
    real.start(lead, worker)
    real.model.on("WORK", "I got bored.")
    real.orca("task", "add", "--to", "worker-1", "WORK", by="lead")
    assert "I got bored." in real.model.wait("ended its turn with task 1 still open").text

    real.model.on("AGAIN", Refuse({"claude": 500, "codex": 400}[worker]))
    real.orca("send", "worker-1", "AGAIN", by="lead")
    assert "MOCKERROR" in real.model.wait("hit an API error with task 1 still open").text

    real.kill_agent("worker-1")
    real.model.wait("task 1 FAILED")
    stays(lambda: len(lead_requests(real)) == 3 and real.task(1)["state"] == "failed")


@BOTH_WAYS
def test_a_question_and_its_answer(real, lead, worker):
    real.start(lead, worker)
    real.model.on("WORK", sh("orca ask lead WHICH-WAY"), "Waiting.")
    real.model.on("WHICH-WAY", reply("GO-LEFT"), "Answered.")
    real.model.on("GO-LEFT", sh("orca done WENT-LEFT"))
    real.orca("task", "add", "--to", "worker-1", "WORK", by="lead")
    real.model.wait("WENT-LEFT")
    stays(lambda: len(lead_requests(real)) == 3 and not real.model.saw("ended its turn"))


@BOTH_WAYS
def test_orca_brings_everything_back_after_the_server_dies(real, lead, worker):
    real.start(lead, worker)
    real.wait_receipt(real.orca("send", "lead", "REMEMBER"))
    real.model.on("WORK", sh("echo started"), hold := Hold())
    real.orca("task", "add", "--to", "worker-1", "WORK", by="lead")
    until(hold.reached.is_set)
    waiting = real.orca("send", "worker-1", "UNDELIVERED", by="lead")
    real.tmux("kill-server")
    until(lambda: not real.orca("ps")[0]["running"] and not real.processes())
    assert real.task(2)["state"] == "running" and real.receipt(waiting) == "exited"

    real.model.on("You were restarted", sh("orca done FINISHED"))
    real.say("--detach")
    assert "REMEMBER" in real.model.wait("FINISHED").text
    assert [real.model.count(word) for word in ("]\nWORK", "UNDELIVERED", "You were restarted")] == [1, 1, 1]
    settles(lambda: len(lead_requests(real)) == 2)


def test_codex_resumes_once_after_its_usage_limit(real):
    real.start("claude", "codex")
    real.model.on("WORK", Refuse(429, {"type": "usage_limit_reached", "resets_at": int(time.time()) + 5}))
    real.model.on("usage limit has reset", sh("orca done FINISHED"))
    real.orca("task", "add", "--to", "worker-1", "WORK", by="lead")
    real.model.wait("worker-1 hit a usage limit")
    real.model.wait("FINISHED", 150)
    settles(lambda: len(lead_requests(real)) == 2 and real.model.count("usage limit has reset") == 1)
