"""One contract for every kind: the real CLIs, Gemini CLI also without hooks, and a plain program.

What each is held to is read from the table in docs/agents.md.
"""

import re
from dataclasses import dataclass

import pytest

from rig.agents import ABLE
from rig.model import Hold, Refuse, sh
from rig.terminal import Terminal
from rig.world import World, settles, stays, until

# Their turn ends as any other does, so nothing shows that the person may want to speak first.
GO_ON_AFTER_A_REFUSAL = ("kimi", "vibe", "aider")


@dataclass
class Subject:
    """An agent under test, as worker-1 beside a scripted lead, in a pane without focus."""

    w: World
    name: str

    def __post_init__(self):
        self.plain = self.name == "fake"
        self.can = ABLE.get(self.name, {"Resume", "Tokens", "Reports", "Dialogs"} if not self.plain else {"Reports"})
        self.arrived = "delivered" if "Hooks" in self.can else "typed"
        self.has_channel = "Channel" in self.can

    def told(self, text):
        """Everything in its conversation, once `text` is."""
        if self.plain:
            self.w.wait_heard("worker-1", text)
            return self.w.heard("worker-1")
        return self.w.model.conversation(text)[-1].text

    def will_run(self, cue, command, escalate=False):
        """A text that makes it run a command."""
        self.w.model.on(cue, sh(command, escalate))
        return f"{cue} <<{command}>>" if self.plain else cue

    def send(self, text):
        return self.w.orca("send", "worker-1", text, by="lead")

    def deliver(self, text):
        self.w.wait_receipt(self.send(text), self.arrived)
        self.told(text)
        self.w.say("idle", "-t", "worker-1")


@pytest.fixture(params=[*ABLE, "gemini-bare", "fake"])
def it(real, request):
    if request.param == "gemini":
        real.say("skills", "install")
    real.start("fake", request.param.removesuffix("-bare"))
    # The person has had a look at it, and is back with the lead. Some agents draw themselves differently then.
    Terminal(real, "tmux", "-S", real.socket, "attach", size=(200, 51)).sees("worker-1")
    for name in ("worker-1", "lead"):
        real.tmux("select-pane", "-t", real.pane(name))
    assert real.model.requests == []
    return Subject(real, request.param)


# Starting an agent costs more than any one of these steps, so they share two starts.
def test_mail_and_reports_arrive_once_and_in_order(it, at_once):
    round_trip(it)
    burst(it, at_once)
    copy_mode_and_a_draft(it)


def test_mail_outlasts_an_error_a_dialog_and_a_death(it):
    if not it.plain:
        working_and_an_api_error(it)
    if "Dialogs" in it.can:
        dialog_and_refusal(it)
    death_and_resume(it)


def round_trip(it):
    task = it.w.orca("task", "add", "--to", "worker-1", it.will_run("JOB", "orca done REPORTED"), by="lead")
    if "Reports" not in it.can:
        it.w.wait_state("worker-1", "blocked")
        it.w.answer("worker-1", "Enter")
    assert it.w.wait_task(task["id"], "done")["report"] == "REPORTED"
    it.w.wait_heard("lead", "REPORTED")
    assert it.told("JOB").count("orca done REPORT") >= 1
    if it.name == "aider":
        it.w.wait_screen("worker-1", "Add command output to the chat?")
        it.w.answer("worker-1", "Enter")
    it.w.say("idle", "-t", "worker-1")
    assert "JOB" in it.w.say("tail", "worker-1") and len(it.w.logged("lead", "submitted")) == 1
    served = sum(heard.used.input for heard in it.w.model.requests if heard.used)
    until(lambda: (it.w.task(task["id"])["tokens"]["input"] >= max(served, 1)) == ("Tokens" in it.can))
    assert it.w.orca("report")["tokens"]["input"] <= sum(heard.used.input for heard in it.w.model.answered)


def working_and_an_api_error(it):
    it.w.model.on("THINK", hold := Hold(streaming=False))
    it.send("THINK")
    until(hold.reached.is_set)
    settles(lambda: it.w.agent("worker-1")["state"] == "working", 2)
    hold.released.set()
    it.w.model.on("FAIL", Refuse(400))
    it.w.say("idle", "-t", "worker-1")
    it.send("FAIL")
    it.w.model.wait("FAIL")
    it.deliver("AFTER")
    # What is typed is the agent's to keep or drop. What a hook gives is offered until it is kept.
    assert it.told("AFTER").count("FAIL") == 1 or "Hooks" not in it.can


def burst(it, at_once):
    each = 20 if "Hooks" in it.can or it.plain else 2
    sent = at_once(8, lambda s: [it.send(f"{s}-{n}-end") for n in range(each)])
    last = max((mail for mails in sent for mail in mails), key=lambda mail: mail["id"])
    it.w.wait_receipt(last, it.arrived)
    got = re.findall(r"\b(\d)-(\d+)-end", it.told(last["body"]))
    for s in range(8):
        assert [int(n) for sender, n in got if int(sender) == s] == list(range(each))
    it.w.say("idle", "-t", "worker-1")


def copy_mode_and_a_draft(it):
    pane = it.w.pane("worker-1")
    it.w.tmux("copy-mode", "-t", pane)
    it.deliver("WARM")
    assert it.told("WARM").count("WARM") == 1 and it.w.tmux("display", "-p", "-t", pane, "#{pane_in_mode}") == "1"
    it.w.tmux("copy-mode", "-q", "-t", pane)
    # A program without screen rules has no box that orca can see.
    if it.plain:
        return
    it.w.draft("worker-1", "half a thought")
    sent = it.send("MAIL")
    it.w.wait_receipt(sent, it.arrived if it.has_channel else "draft")
    stays(lambda: "half a thought" in it.w.screen("worker-1") and not it.w.model.saw("half a thought"), 1.5)
    it.w.keys("worker-1", "Enter")
    it.w.wait_receipt(sent, it.arrived)
    it.deliver("LAST")
    assert [it.told("LAST").count(text) for text in ("half a thought", "MAIL")] == [1, 1]


def dialog_and_refusal(it):
    it.send(it.will_run("RISKY", "touch approved", escalate=True))
    it.w.wait_state("worker-1", "blocked")
    until(lambda: "touch approved" in str([need["detail"] for need in it.w.orca("needs")]))
    sent = it.send("1 yes y MAIL")
    stays(lambda: it.w.receipt(sent) == "dialog" and it.w.agent("worker-1")["state"] == "blocked")
    it.w.answer("worker-1", "C-c" if it.name == "aider" else "Escape")
    stays(lambda: not it.w.model.saw("MAIL") or it.name in GO_ON_AFTER_A_REFUSAL, 6)
    it.w.wait_receipt(sent, it.arrived)
    assert [it.told("MAIL").count(text) for text in ("RISKY", "MAIL")] == [1, 1]
    assert not (it.w.repo / "approved").exists()
    it.w.say("idle", "-t", "worker-1")


def death_and_resume(it):
    it.w.model.on("REMEMBER", "Kept in mind.")
    it.deliver("REMEMBER")
    saved = ["grep", "-rqs", "--exclude=store.db*", "Kept in mind.", it.w.home]
    until(lambda: it.plain or it.w.run(*saved, ok=None).returncode == 0, what="it to save its conversation")
    it.w.kill_agent("worker-1")
    it.w.wait_heard("lead", "from orca")
    sent = it.send("LATER")
    assert sent["reason"] == "exited"
    it.w.say("--detach")
    it.w.wait_receipt(sent, it.arrived)
    assert [it.told("LATER").count(text) for text in ("REMEMBER", "LATER")] == [1, 1]
    until(lambda: "worker-1 was killed" in it.w.say("show", sent["id"] - 1))
