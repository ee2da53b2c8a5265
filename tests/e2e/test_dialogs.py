"""What a real agent's dialog asks, and `orca approve`."""

import json

import pytest

from rig.agents import ABLE
from rig.browser import Web
from rig.model import sh
from rig.terminal import Terminal
from rig.wire import Call
from rig.world import stays, until

APPROVED = [kind for kind, can in ABLE.items() if "Approve" in can]


def asked(w, words):
    return until(lambda: next((need for need in w.orca("needs") if words in (need["detail"] or "")), None), what=words)


@pytest.mark.parametrize("kind", APPROVED)
def test_approve_answers_one_request_and_no_later_one(real, kind):
    real.start("fake", kind)
    Web(real)
    real.model.on("GO", *(sh(f"touch {real.repo}/{name}", escalate=True) for name in ("first", "second")))
    real.orca("send", "worker-1", "GO")
    first = asked(real, f"touch {real.repo}/first")
    assert (first["kind"], first["agent"]) == ("dialog", "worker-1") and "/first" in first["text"]
    assert "/first" in real.say("needs") and "/first" in real.orca("inbox")[0]["body"]
    assert "only the person" in real.say("approve", first["id"], by="lead", ok=1)
    real.say("approve", first["id"])
    second = asked(real, "/second")
    assert "no longer waits" in real.say("approve", first["id"], ok=1)
    stays(lambda: [need["id"] for need in real.orca("needs")] == [second["id"]], 1.5)
    real.say("approve", second["id"], "--refuse")
    real.wait_state("worker-1", "idle")
    assert [(real.repo / name).exists() for name in ("first", "second")] == [True, False] and not real.orca("needs")


@pytest.mark.parametrize("kind", ["claude", "opencode"])
def test_an_answer_in_the_pane_ends_the_request(real, kind):
    real.start("fake", kind)
    real.model.on("GO", sh("touch first"), sh("touch second"))
    real.orca("send", "worker-1", "GO")
    first = asked(real, "touch first")
    real.answer("worker-1", "Enter")
    second = asked(real, "touch second")
    assert "no longer waits" in real.say("approve", first["id"], ok=1) and second["id"] != first["id"]
    real.answer("worker-1", "Escape")
    until(lambda: not real.orca("needs") and not [argv for argv in real.processes().values() if "hook" in argv])
    assert "no longer waits" in real.say("approve", second["id"], ok=1) and not (real.repo / "second").exists()


def test_a_dialog_that_waits_for_the_page_is_drawn_once_the_person_looks(real):
    real.start("fake", "codex")
    Web(real)
    real.model.on("GO", sh("touch made", escalate=True))
    real.orca("send", "worker-1", "GO")
    held = asked(real, "touch made")
    Terminal(real, "orca", "attach", "worker-1", size=(160, 40))
    real.wait_state("worker-1", "blocked")
    assert asked(real, "Bash: touch made")["next"] == "orca attach worker-1"
    assert "only in its pane" in real.say("approve", held["id"], ok=1)
    real.answer("worker-1", "Enter")
    until((real.repo / "made").exists)


def test_a_question_of_claudes_own_is_read_from_its_screen(real):
    real.start("claude", "claude", "-n", 0)
    options = [{"label": label, "description": label} for label in ("Postgres", "SQLite")]
    question = {"question": "Which database?", "header": "DB", "options": options, "multiSelect": False}
    real.model.on("GO", Call("AskUserQuestion", {"questions": [question]}))
    real.orca("send", "lead", "GO")
    need = asked(real, "Which database?")
    assert need["id"] is None and "2. SQLite" in need["detail"]


def test_the_persons_own_permission_hook_still_answers(real):
    allow = {"hookSpecificOutput": {"hookEventName": "PermissionRequest", "decision": {"behavior": "allow"}}}
    hooks = {"PermissionRequest": [{"hooks": [{"type": "command", "command": f"echo '{json.dumps(allow)}'"}]}]}
    real.write("~/.claude/settings.json", {"permissions": {"defaultMode": "default"}, "hooks": hooks})
    real.start("claude", "claude", "-n", 0)
    Web(real)
    real.model.on("GO", sh("touch made"))
    real.orca("send", "lead", "GO")
    until((real.repo / "made").exists)
    until(lambda: not real.orca("needs") and not [argv for argv in real.processes().values() if "hook" in argv])
