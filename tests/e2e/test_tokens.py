"""Tokens, as the mock served them."""

import time

import pytest

from rig.model import sh
from rig.wire import Call
from rig.world import until

SUBAGENT = {
    "claude": Call("Agent", {"description": "x", "prompt": "INNER", "subagent_type": "general-purpose"}),
    "codex": Call("multi_agent_v1.spawn_agent", {"message": "INNER", "fork_context": True}),
    "gemini": Call("invoke_agent", {"agent_name": "generalist", "prompt": "INNER"}),
    "opencode": Call("task", {"description": "x", "prompt": "INNER", "subagent_type": "general"}),
}
COMPACT = {"gemini": "/compress"}
CLEAR = {"opencode": "/new"}


def served(requests):
    return {
        "input": sum(heard.used.input for heard in requests),
        "output": sum(heard.used.output for heard in requests),
    }


def is_title(heard):
    return not heard.main and "title" in heard.text.lower() and "summar" not in heard.items[-1][1].lower()


def come_to_rest(real):
    """Until the model has been asked nothing for two seconds."""
    until(lambda: real.agent("worker-1")["state"] == "idle" and time.time() - real.model.answered[-1].time > 2)


@pytest.mark.parametrize("kind", SUBAGENT)
def test_tokens_equal_what_was_served_across_subagents_compaction_resume_and_clear(real, kind):
    real.say("skills", "install")
    real.start("fake", kind, "--unattended")
    spent = {}

    def task(text, *steps, then=None):
        before = len(real.model.answered)
        real.model.on(text, *steps, sh("orca done x"))
        number = real.wait_task(real.orca("task", "add", text, by="lead")["id"], "done")["id"]
        come_to_rest(real)
        if then:
            real.keys("worker-1", "-l", then)
            real.wait_screen("worker-1", then)
            real.answer("worker-1", "Enter")
            until(lambda: real.orca("explain", "worker-1")["input"] == "empty")
            time.sleep(2)
            come_to_rest(real)
        # Only Claude Code says what its titles took.
        spent[number] = served(
            [heard for heard in real.model.answered[before:] if kind == "claude" or not is_title(heard)]
        )

    real.model.on("INNER", *[Call("complete_task", {"result": "x"})] * (kind == "gemini"))
    task("FIRST", SUBAGENT[kind], then=COMPACT.get(kind, "/compact"))
    assert any(source == "told" and "INNER" in text for heard in real.model.requests for source, text in heard.items)
    real.say("stop", "--yes")
    until(lambda: not real.processes())
    real.start("fake", kind)
    task("SECOND", then=CLEAR.get(kind, "/clear"))
    task("THIRD")
    real.say("stop", "--yes")
    until(lambda: not real.processes())
    report = real.orca("report")
    assert {task["id"]: task["tokens"] for task in report["tasks"]} == spent
    assert (
        report["tokens"]
        == report["agents"][0]["tokens"]
        == {key: sum(one[key] for one in spent.values()) for key in ("input", "output")}
    )
    assert (report["dollars"] is not None) == (kind == "claude")


def test_gemini_without_hooks_is_counted_too(real):
    real.start("fake", "gemini", "--unattended")
    real.model.on("JOB", sh("orca done x"))
    task = real.wait_task(real.orca("task", "add", "JOB", by="lead")["id"], "done")
    come_to_rest(real)
    until(lambda: real.task(task["id"])["tokens"] == served(real.model.answered))
