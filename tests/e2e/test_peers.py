"""Priority, the room, joining and consent. tests/rules has what needs no pane."""

import json
import re
import sqlite3
from pathlib import Path

import pytest

from rig.model import sh
from rig.wire import Call
from rig.world import stays, until

KINDS = pytest.mark.parametrize("kind", ["claude", "codex"])


def contexts(w, name):
    return [entry["context"] for entry in w.logged(name, "context")]


def turn(w, name):
    """Has the person prompt a fake, and gives what its hook added."""
    before = len(contexts(w, name))
    w.prompt(name, f"turn {before}")
    return until(lambda: contexts(w, name)[before:])[0]


def test_groups_give_a_receipt_each_and_fyi_wakes_nobody(w):
    w.config("urgent = 3")
    w.start("claude", "fake", "-n", 2)
    assert [mail["to"] for mail in w.orca("send", "@workers", "x", "--fyi", by="lead")] == ["worker-1", "worker-2"]
    receipts = w.orca("send", "@all", "aside", "--fyi", by="worker-1")
    assert [(mail["to"], mail["reason"]) for mail in receipts] == [("lead", "fyi"), ("worker-2", "fyi")]
    stays(lambda: not w.heard("lead") and not w.heard("worker-2"), 1.5)
    assert "aside" in turn(w, "lead")
    assert "arrives next turn" in w.say("send", "worker-2", "now", "--priority", 3)
    w.wait_heard("worker-2", "now")


def test_the_person_answers_from_any_shell(w):
    w.start()
    w.orca("ask", "human", "Which?", "--options", "red,blue", by="lead")
    (w.repo / "sub").mkdir()
    assert "1. red, 2. blue" in w.run("orca", "inbox", cwd=w.repo / "sub").stdout and len(w.orca("inbox", "--all")) == 1
    w.orca("ask", "human", "And?", "--default", "carry on", "--deadline", "1s", by="lead")
    w.wait_heard("lead", "DEFAULT from orca]\ncarry on")
    w.say("ask", "human", "x", "--options", "a,b", "--default", "c", by="lead", ok=2)


def test_a_claim_names_those_that_it_overlaps(w):
    w.start("claude", "claude", "-n", 2)
    assert w.say("claim", "src", by="worker-1") == "claimed\n"
    assert "overlaps src (worker-1)" in w.say("claim", "./src/../src/main.rs", by="worker-2")
    assert "overlaps src/main.rs (worker-2)" in w.say("claim", "src", by="worker-1")
    w.say("unclaim", "src", by="worker-2")
    assert w.say("claim", "src", by="worker-1") == w.say("claim", "src2", by="lead") == "claimed\n"


def test_each_worktree_is_a_room_of_its_own(w):
    w.start("claude", "claude", "--worktree")
    w.say("claim", ".", by="lead")
    assert (
        w.run("orca", "claim", "README.md", cwd=w.repo / ".orca/worktree/worker-1", env=w.as_agent("worker-1")).stdout
        == "claimed\n"
    )
    w.orca("send", "@room", "main only", by="lead")
    assert turn(w, "worker-1") == "" and turn(w, "lead") == ""


def test_tail_is_capped_redacted_and_marked(w):
    w.start("claude", "fake")
    for text in ("first", "second", "my token=abcdef123456"):
        w.prompt("lead", text)
        w.wait_heard("lead", text)
    w.say("idle", "-t", "lead")
    tail = w.say("tail", "lead", 2, by="worker-1")
    assert "peer's words" in tail and "2 earlier entries left out, 1 secrets redacted" in tail
    assert "> person: my token=[redacted]" in tail and "FAKEWORDS" in tail and "first" not in tail
    w.draft("worker-1", "password: hunter2000")
    assert "> > password: [redacted]" in w.say("tail", "worker-1", by="lead")


def by_hand(w, kind="claude"):
    """Starts an agent in a pane of the person's, and gives the pane."""
    if w.run("tmux", "-S", w.socket, "has-session", ok=None).returncode:
        w.tmux("new", "-d", "-x", 160, "-y", 50, "-c", w.repo, "sleep", 9999)
    pane = w.tmux("new-window", "-dP", "-F", "#{pane_id}", "-c", w.repo, "sh", "-c", f"{kind}; exec sh")
    w.run("tmux-bridge", "wait", pane, env={"TMUX_BRIDGE_SOCKET": w.socket})
    return pane


def ran(w, pane, command):
    """Has the person tell a hand-started fake to run a command."""
    before = len(w.logged(pane, "ran"))
    w.run("tmux-bridge", "wait", pane, env={"TMUX_BRIDGE_SOCKET": w.socket})
    w.prompt(pane, f"<<{command}>>")
    return until(lambda: w.logged(pane, "ran")[before:])[0]["output"]


def test_joining_starts_a_team_and_lead_is_never_guessed(w):
    ann, bob, cyd = (by_hand(w) for _ in range(3))
    assert "for an agent" in w.run("orca", "join", env={"TMUX": f"{w.socket},0,0", "TMUX_PANE": "%0"}, ok=1).stderr
    assert "joined team repo as ann" in ran(w, ann, "orca join ann")
    assert "is taken" in ran(w, bob, "orca join ann") and "orca join" in ran(w, bob, "orca send ann x")
    assert "no lead; name one of repo-ann" in ran(w, ann, "orca send lead x")
    ran(w, bob, "orca join bob --lead")
    ran(w, cyd, "orca join lead")
    assert "several leads; name one of repo-bob, repo-lead" in ran(w, ann, "orca send lead x")

    w.write("job.txt", "<<orca done finished>>")
    ran(w, bob, "orca spawn --agent claude --file job.txt")
    w.wait_heard(bob, "finished")
    w.team = w.orca("ps")[0]
    w.signal(ann, 9)
    w.wait_state("ann", "exited")
    w.say("stop", "--yes")
    assert (
        len(w.tmux("list-panes", "-a").splitlines()) == 4 and not w.tmux("list-panes", "-a", "-F", "#{@orca}").strip()
    )


def test_mail_with_a_joined_peer_waits_for_the_person(w):
    w.start()
    peer = by_hand(w)
    ran(w, peer, "orca join ann")
    approved, refused, expired = (
        w.orca("send", "ann", text, by="lead") for text in ("yes please", "no thanks", "too late")
    )
    assert approved["reason"] == "approval" and "For ann, if you approve: #1 from lead:\nyes please" in w.say("inbox")
    assert "only the person" in ran(w, peer, "orca approve 1") and "only the person" in w.say(
        "standing", "on", by="lead", ok=1
    )
    assert "not of your lead's team" in w.say("note", "ann", "x", by="lead", ok=1)

    db = sqlite3.connect(Path(w.team["dir"]) / "store.db", isolation_level=None)
    db.execute("UPDATE messages SET at = at - 3600000 WHERE id = ?", [expired["id"]])
    assert "yes please" not in w.heard(peer)
    w.say("approve", approved["id"])
    w.say("approve", refused["id"], "--refuse")
    for outcome in ("#1 to ann was approved", "#2 to ann was refused", "#3 to ann expired"):
        w.wait_heard("lead", outcome)
    w.wait_receipt(w.orca("send", "ann", "from the person"), "typed")
    assert re.findall("yes please|no thanks|too late", w.heard(peer)) == ["yes please"]


def test_the_room_is_no_way_round_consent(w):
    w.start()
    peer = by_hand(w)
    ran(w, peer, "orca join ann")
    w.write("post.txt", "BY-THE-PEER")
    assert "#1 to @room: queued (approval)" in ran(w, peer, "orca send @room --file post.txt")
    assert w.orca("send", "@room", "BY-THE-WORKER", by="worker-1")["state"] == "delivered"
    assert re.findall(r"BY-THE-\w+", turn(w, "lead")) == ["BY-THE-WORKER"]
    assert "For @room, if you approve" in w.say("inbox")
    w.say("approve", 1)
    assert [re.findall(r"BY-THE-\w+", turn(w, name)) for name in ("lead", "worker-1")] == [["BY-THE-PEER"]] * 2
    assert "#1 to @room was approved" in ran(w, peer, "orca inbox")


def test_standing_allows_three_replies_until_the_person_types_there(w):
    w.start()
    peer = by_hand(w)
    ran(w, peer, "orca join ann")
    assert "(approval)" in ran(w, peer, "orca send lead unasked")
    w.say("approve", 1, "--refuse")
    w.say("standing", "on")
    assert w.orca("send", "ann", "x", by="worker-1")["reason"] == "approval"

    def answer():
        before = len(w.logged(peer, "ran"))
        w.orca("send", "ann", "<<orca send lead answer>>", by="lead")
        return until(lambda: w.logged(peer, "ran")[before:])[0]["output"]

    assert ["approval" in answer() for _ in range(4)] == [False, False, False, True]
    w.say("approve", [entry for entry in w.orca("log") if "id" in entry][-1]["id"])
    w.draft(peer, "the person is back")
    w.wait_receipt(w.orca("send", "ann", "behind the draft"), "draft")
    w.keys(peer, "Enter")
    assert "approval" not in answer()
    w.say("standing", "off", by="worker-1")
    assert w.orca("send", "ann", "x", by="lead")["reason"] == "approval"


def test_mail_to_another_team_waits_for_the_person(w):
    w.start()
    w.run("orca", "--lead", "fake", "-n", 0, "--detach", cwd=w.logs)
    asked = w.orca("ask", "logs/lead", "ready?", by="worker-1")
    stays(lambda: w.receipt(asked) == "approval", 1.5)
    w.say("approve", asked["id"])
    w.wait_receipt(asked, "typed")
    w.wait_heard("lead", "question from repo/worker-1")
    answer = json.loads(
        w.run("orca", "reply", 1, "yes", "--json", env={"ORCA_SESSION": "logs", "ORCA_AGENT": "lead"}).stdout
    )
    w.say("approve", answer["id"], "--team", "logs")
    w.wait_heard("worker-1", f"reply to #{asked['id']} from logs/lead]\nyes")


@KINDS
def test_a_real_agent_is_told_of_a_claim_and_hears_the_person(real, kind):
    real.write("~/.claude/settings.json", {"permissions": {"defaultMode": "acceptEdits"}})
    real.start(kind, "fake")
    real.say("claim", "src", by="worker-1")
    real.orca("send", "@room", "ROOMTALK", by="worker-1")
    edit = {
        "claude": Call("Write", {"file_path": f"{real.repo}/src/new.rs", "content": "x"}),
        "codex": sh("apply_patch <<'E'\n*** Begin Patch\n*** Add File: src/new.rs\n+x\n*** End Patch\nE"),
    }
    real.model.on("GO", edit[kind], sh("orca ask human WHICH --options ALPHA,BETA"), "Asked. token=abcdef123456")
    real.prompt("lead", "GO")
    assert "ROOMTALK" in real.model.wait("[orca] claimed: you are editing src (worker-1)").text
    until(lambda: "WHICH" in real.say("inbox"))
    real.orca("reply", 2, "2")
    real.model.wait("from human]\nBETA")
    assert real.model.count("ROOMTALK") == 1 and "Asked. token=[redacted]" in real.say("tail", "lead")


def test_real_agents_join_by_the_skill_and_need_consent(real):
    real.say("skills", "install")
    real.write("~/.claude/settings.json", {"permissions": {"defaultMode": "default", "allow": ["Bash(orca:*)"]}})
    real.write("~/.profile", f"PATH={real.env['PATH']}")
    claude, codex = by_hand(real), by_hand(real, "codex --no-daemon")
    real.model.on("the person started you by", sh("orca join"), sh("orca spawn JOB"), "Dispatched.")
    real.model.on("]\nJOB", sh("orca done REPORTED"))
    real.prompt(claude, "/orca get it done")
    assert real.model.wait("REPORTED").api == "claude"

    real.model.on("JOIN", sh("orca join ann && orca send lead PEERTEXT", escalate=True))
    real.prompt(codex, "JOIN")
    real.wait_screen(codex, "Would you like to run")
    real.answer(codex, "Enter")
    held = int(re.search(r"#(\d+) to lead: queued \(approval\)", real.model.wait("(approval)").text)[1])
    real.say("approve", held)
    assert real.model.wait("PEERTEXT").api == "claude"
    real.say("standing", "on")
    real.model.on("THIRD", sh("orca send ann FLOWS"))
    real.run("tmux-bridge", "wait", claude, env={"TMUX_BRIDGE_SOCKET": real.socket})
    real.prompt(claude, "THIRD")
    assert real.model.wait("FLOWS").api == "codex"


def test_real_agents_that_only_forward_are_stopped(real):
    real.start("claude", "codex")
    for hop in range(20):
        real.model.on(f"HOP-{hop}-", sh(f"orca send {['worker-1', 'lead'][hop % 2]} HOP-{hop + 1}-"))
    real.prompt("lead", "HOP-0-")
    until(lambda: "only mailing each other" in real.say("log"))
    assert real.model.saw("HOP-12-") and not real.model.saw("HOP-13-")
