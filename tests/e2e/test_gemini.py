"""The real Gemini CLI: its policies, modes and gaps in its hooks."""

import json

import pytest

from rig.model import Refuse, sh
from rig.wire import Call
from rig.world import PROJECT, until

PRIMER = "a worker in a team"
DENY_ECHO = '[[rule]]\ntoolName = "run_shell_command"\ncommandPrefix = "echo"\ndecision = "deny"\npriority = 1\n'


def start(real, args=""):
    real.say("skills", "install")
    real.start("fake", f"gemini {args}")


def turn(real, cue, *steps):
    """The last request of a turn that runs these steps."""
    real.model.on(cue, *steps, f"Done with {cue}.")
    real.orca("send", "worker-1", cue)
    real.wait_screen("worker-1", f"Done with {cue}.")
    real.say("idle", "-t", "worker-1")
    return real.model.requests[-1]


def test_geminis_own_policies_still_apply(real):
    real.write("~/.gemini/policies/own.toml", DENY_ECHO)
    real.start("fake", "gemini")
    real.model.on("GO", sh("echo $((6 * 7))"), sh("orca send human ALLOWED"), sh("orca who > written"))
    real.orca("send", "worker-1", "GO")
    real.wait_state("worker-1", "blocked")
    assert "denied by policy" in real.model.requests[-1].results[0] and "ALLOWED" in real.say("inbox")


def test_a_projects_policies_still_apply(real):
    real.write(".gemini/settings.json", {"policyPaths": [str(real.write("deny.toml", DENY_ECHO))]})
    start(real)
    assert "denied by policy" in turn(real, "JOB-1", sh("echo hi")).results[-1]


def test_yolo_mode_gains_no_prompt_and_an_edit_of_a_claimed_file_is_told(real):
    start(real, "--yolo")
    real.say("claim", "README.md", by="lead")
    edit = Call("write_file", {"file_path": str(real.repo / "README.md"), "content": "x"})
    assert "claimed: you are editing README.md (lead)" in turn(real, "JOB-1", sh("orca who 2>&1"), edit).results[-1]


def test_plan_mode_allows_mail_and_no_change(real):
    start(real, "--approval-mode plan")
    turn(real, "JOB-1", sh("orca send human PLANNED"), sh("orca-worktree create job"))
    assert "PLANNED" in real.say("inbox") and not (real.repo / ".orca").exists()


def test_vim_mode_and_a_home_of_its_own(real):
    settings = real.home / ".gemini/settings.json"
    real.write(settings, json.loads(settings.read_text()) | {"general": {"vimMode": True, "enableAutoUpdate": False}})
    real.env["GEMINI_CLI_HOME"] = str(real.root / "other")
    real.run("sh", "-c", 'mkdir "$GEMINI_CLI_HOME" && mv ~/.gemini "$GEMINI_CLI_HOME"')
    start(real)
    assert PRIMER in turn(real, "JOB-1").text


def test_the_primer_comes_once_and_again_after_clear_and_compaction(real):
    start(real)
    real.write("big", "\n".join(f"line {n * 7919:x} of the file" for n in range(900)))
    assert [turn(real, cue).text.count(PRIMER) for cue in ("JOB-1", "JOB-2")] == [1, 1]
    real.prompt("worker-1", "/clear")
    until(lambda: "JOB-2" not in real.screen("worker-1"))
    heard = turn(real, "JOB-3", *(sh(f"cat {'./' * n}big") for n in range(3)))
    assert "JOB-2" not in heard.text and heard.text.count(PRIMER) == 1
    real.model.on("JOB-4", Call("shell", {"command": "cat big", "context_used": 900_000}))
    real.wait_receipt(real.orca("send", "worker-1", "JOB-4"))
    real.wait_screen("worker-1", "Context compressed")
    assert PRIMER not in real.model.requests[-1].text
    assert turn(real, "JOB-5").text.count(PRIMER) == 1


def test_a_lead_without_hooks_is_not_idle_before_its_primer_is_in(real):
    real.start("gemini", "fake", "-n", 0, ready=False)
    real.orca("send", "lead", "MAIL-1")
    assert "lead of a team" in real.model.wait("MAIL-1").text


@pytest.mark.parametrize("sender", ["orca", "tmux-bridge"])
def test_an_enter_that_it_takes_for_a_line_break_is_followed_by_another(real, sender):
    """With no delay before Enter, that happens as it does on a busy machine."""
    box = (
        (PROJECT / "src/kinds/manifests/gemini.toml").read_text().split("[screen.input]")[1].split("enter_delay_ms")[0]
    )
    real.config(f"[screens.gemini.input]{box}enter_delay_ms = 0\n")
    if sender == "orca":
        real.start("fake", "gemini")
        target = "worker-1"
    else:
        target = real.tmux("new", "-dP", "-F", "#{pane_id}", "-x", 120, "-c", real.repo, "env", "gemini")
        real.env["TMUX_BRIDGE_SOCKET"] = real.socket
        real.wait_screen(target, "Type your message")
    for n in range(3):
        real.run(sender, "send", target, f"number-{n}-end")
        assert real.model.count(f"number-{n}-end") == 1


def test_a_subagent_takes_no_urgent_mail(real):
    start(real)

    def meanwhile(_):
        real.orca("send", "worker-1", "MAIL-1", "--priority", 5)
        return sh("echo inner")

    real.model.on("INNER-JOB", meanwhile, Call("complete_task", {"result": "found"}))
    heard = turn(real, "JOB-1", Call("invoke_agent", {"agent_name": "generalist", "prompt": "INNER-JOB"}))
    assert real.model.wait("MAIL-1") is heard and "JOB-1" in heard.text


def test_a_usage_limit_is_told_with_its_menu(real):
    start(real)
    details = [
        {
            "@type": "type.googleapis.com/google.rpc.ErrorInfo",
            "reason": "QUOTA_EXHAUSTED",
            "domain": "cloudcode-pa.googleapis.com",
        },
        {"@type": "type.googleapis.com/google.rpc.RetryInfo", "retryDelay": "3600s"},
    ]
    real.model.on(
        "JOB-1", Refuse(429, {"code": 429, "status": "RESOURCE_EXHAUSTED", "message": "Quota", "details": details})
    )
    real.orca("task", "add", "--to", "worker-1", "JOB-1", by="lead")
    real.wait_heard("lead", "from orca")
    assert "once the person has answered the menu" in real.say("show", 3)
