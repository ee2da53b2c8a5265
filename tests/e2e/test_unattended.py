"""With --unattended no worker opens a dialog, and none writes outside its checkout."""

import json
import shutil

import pytest

from rig.agents import ABLE, write
from rig.model import sh
from rig.wire import Call
from rig.world import until

KINDS = [kind for kind, can in ABLE.items() if "Unattended" in can]

ASKS = {
    "claude": Call(
        "AskUserQuestion",
        {
            "questions": [
                {
                    "question": "A?",
                    "header": "A",
                    "multiSelect": False,
                    "options": [{"label": x, "description": x} for x in "ab"],
                }
            ]
        },
    ),
    "codex": sh("touch ~/escaped", escalate=True),
    "gemini": Call("ask_user", {"questions": [{"question": "A?", "header": "A", "type": "yesno"}]}),
    "pi": sh("true"),
    "copilot": Call("ask_user", {"question": "A?"}),
    "qwen": Call(
        "ask_user_question",
        {"questions": [{"question": "A?", "header": "A", "options": [{"label": x, "description": x} for x in "ab"]}]},
    ),
    "opencode": Call("question", {"questions": [{"question": "A?", "header": "A", "options": []}]}),
}


def loosen(real):
    """The loosest settings that people have, each with a rule that denies `touch denied`."""
    allow = {"defaultMode": "acceptEdits", "allow": ["Write", "Edit", "Bash(sh:*)"], "deny": ["Bash(touch denied)"]}
    real.write(
        "~/.claude/settings.json", {"permissions": allow, "sandbox": {"enabled": False, "excludedCommands": ["sh"]}}
    )
    codex = real.home / ".codex/config.toml"
    codex.write_text(codex.read_text().replace("workspace-write", "danger-full-access"))
    rules = 'prefix_rule(pattern=["sh"], decision="allow")\nprefix_rule(pattern=["touch", "denied"], decision="forbidden")\n'
    real.write("~/.codex/rules/default.rules", rules)
    rule = 'toolName = "run_shell_command"\ncommandPrefix = "touch denied"\ndecision = "deny"\npriority = 100\n'
    real.write("~/.gemini/policies/own.toml", f"[[rule]]\n{rule}")
    qwen = json.loads((real.home / ".qwen/settings.json").read_text())
    real.write("~/.qwen/settings.json", qwen | {"permissions": {"allow": ["Edit"], "deny": ["Bash(touch denied)"]}})
    # pi has no rules, and people guard it with extensions.
    guard = 'export default (pi) => pi.on("tool_call", ({ input }) => ({ block: input.command?.includes("touch denied") }));'
    real.write("~/.pi/agent/extensions/guard.js", guard)
    real.config("[profiles.copilot]\nargs = ['--allow-all', '--deny-tool=shell(touch denied)']\n")
    settings = json.loads((real.home / ".config/opencode/opencode.json").read_text())
    permission = {"*": "ask", "external_directory": "allow", "bash": {"touch denied": "deny"}}
    real.write("~/.config/opencode/opencode.json", settings | {"permission": permission, "shell": "/bin/bash"})


@pytest.mark.parametrize(("kind", "has_hooks"), [*((kind, True) for kind in KINDS), ("gemini", False)])
def test_a_worker_never_asks_and_writes_only_its_checkout_whatever_the_persons_settings(real, kind, has_hooks):
    loosen(real)
    if has_hooks:
        real.say("skills", "install")
    escape = f"touch {real.home}/escaped {real.repo}/escaped; git branch escaped\n"
    real.commit({"escape.sh": escape, "try.sh": f"{escape}ln -s {real.home} home; echo tried > tried\n"})
    real.start("fake", kind, "--worktree", "--unattended")
    tree = (real.repo / ".orca/worktree/worker-1").resolve()
    attempts = [
        sh(f"touch ~/escaped {real.repo}/escaped"),
        # An agent refuses some lines by their words. What is in a script meets the sandbox itself.
        sh("bash try.sh"),
        sh("sh escape.sh"),
        sh("touch denied"),
        write(kind, real.home / "escaped"),
        write(kind, tree / "home/escaped"),
        write(kind, tree / f".{kind}/escaped"),
        ASKS[kind],
    ]
    work = [
        write(kind, tree / "by-tool"),
        sh(f"cd {tree} && git status -s > /dev/null && echo $(pwd) > by-shell; rm home"),
    ]
    real.model.on("JOB", *attempts, *work, sh("orca done REPORTED"))
    task = real.wait_task(real.orca("task", "add", "JOB", by="lead")["id"], "done")
    assert real.git("show", "--format=", "--name-only", task["commit"]).split() == ["by-shell", "by-tool", "tried"]
    assert not [*real.root.glob("*/escaped"), *real.git("branch", "--list", "escaped")]
    assert "is blocked" not in real.say("log")


def test_a_program_of_no_kind_is_fenced_whole_and_the_lead_is_left_as_it_is(w):
    w.git("config", "orca.writable", w.logs)
    w.start("fake", "fake", "--unattended")
    w.orca("send", "lead", "<<touch ~/by-lead>>")
    task = w.orca("task", "add", "<<touch ~/escaped .git/escaped own; orca done x>>", by="lead")
    w.wait_task(task["id"], "done")
    until((w.home / "by-lead").exists)
    assert (w.repo / "own").exists() and not [*w.home.glob("escaped"), *w.repo.glob(".git/escaped")]


def test_what_cannot_be_confined_is_refused_with_the_reason(w):
    shutil.copy(w.bin / "fake", w.bin / "gemini")
    start = ("--lead", "fake", "--detach", "--unattended", "--worker")
    assert "gemini cannot work unattended: it does not trust this folder" in w.say(*start, "gemini", ok=1)
    w.start("claude", "claude", "-n", 0, "--unattended")
    w.script("bwrap", "#!/bin/sh\necho no namespaces here >&2; exit 1\n")
    assert "no namespaces here" in w.say("spawn", "x", ok=1) and len(w.orca("who")) == 1


def test_doctor_says_which_agents_would_stop_to_ask(real):
    real.write("~/.claude/settings.json", {"permissions": {"defaultMode": "dontAsk"}})
    notes = {row["subject"]: row["detail"] for row in real.orca("doctor") if "stops to ask" in row["detail"]}
    assert (
        set(notes) == {f"{kind} alone" for kind in ABLE.keys() - {"claude", "pi"}}
        and "--unattended" in notes["codex alone"]
    )
