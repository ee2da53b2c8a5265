"""A kind is a manifest, and a person can add one."""

import re
from pathlib import Path

import pytest

from rig.agents import ABLE
from rig.model import Hold, sh
from rig.wire import Call
from rig.world import PROJECT, until

# An agent whose hooks are like no other's.
ODD = r"""#!/usr/bin/env bash
test "$1" = --version && exec echo odd 2.1
echo "$@" > "$FAKE_LOGS/argv"
hook=$(sed 's/.*"said":"\([^"]*\)".*/\1/' "$2")
while read -r -e -p '? ' line; do
  printf '{"chat": {"id": "c1"}, "words": "%s"}' "$line" | $hook >> "$FAKE_LOGS/answers"
  echo '{"chat": {"id": "c1"}}' | orca hook odd over
done
"""


def example():
    return re.search(r"```toml\n(.*?)```", (PROJECT / "docs/kinds.md").read_text(), re.S)[1]


def test_the_manifest_in_the_docs_adds_a_kind_with_hooks_of_its_own_form(w):
    w.script("odd", ODD)
    w.write("~/.config/orca/kinds/odd.toml", "\ufeff" + example().replace("\n", "\r\n"))
    w.start("claude", "claude", "-n", 0)
    w.orca("spawn", "--agent", "odd", "--model", "big", "--keep-open", "Hello $(there)")
    until(lambda: (w.logs / "answers").exists() and "Hello $(there)" in (w.logs / "answers").read_text())
    assert (w.logs / "answers").read_text().startswith('{"inject":"[orca] You are worker-1')
    assert (w.logs / "argv").read_text().endswith("hooks.json --brain=big\n")
    w.write("~/.config/orca/kinds/odd.toml", "a typo")
    w.wait_receipt(w.orca("send", "worker-1", "Again"))
    w.write("~/.config/orca/kinds/odd.toml", example())
    assert "2.1, a newer release; tested with 2.0" in w.say("doctor")
    assert "odd cannot work unattended" in w.say("run", "x", "--agent", "odd", "--unattended", ok=1)


def test_a_mistake_in_a_manifest_names_its_line_and_a_running_team_goes_on(w):
    w.start()
    file = w.write(
        "~/.config/orca/kinds/claude.toml",
        "tested = '1'\n\n[[screen.rule]]\nname = 'x'\nstate = 'idle'\nscreen = '('\n",
    )
    assert f"{file}: line 6: " in w.say("spawn", "x", ok=1)
    until(lambda: "claude.toml: line 6" in w.say("needs"))
    w.wait_receipt(w.orca("send", "worker-1", "MAIL"))
    file.write_text("[launch]\nargs = ['--name', 'renamed-{agent}']\n")
    w.orca("spawn", "x")
    assert "renamed-worker-2" in until(lambda: w.logged("worker-2", "argv"))[0]["argv"]


def test_orca_agents_agrees_with_the_table_and_with_the_pinned_releases(real):
    real.say("skills", "install")
    rows = {row["name"]: row for row in real.orca("agents")}
    assert list(rows) == list(ABLE)
    for kind, row in rows.items():
        assert all(
            row[column.lower()] == (column in ABLE[kind]) for column in ("Hooks", "Resume", "Tokens", "Unattended")
        )
        assert (
            row["version"] == row["tested"]
            and f"`{kind}` | {row['tested']} |" in (PROJECT / "docs/agents.md").read_text()
        )


@pytest.mark.parametrize("kind", ["pi", "copilot", "qwen"])
def test_it_leads_a_worker_of_its_kind_in_a_worktree_and_lands_the_result(real, kind):
    real.model.on("BEGIN", sh("orca task add 'JOB'"))
    real.model.on("when finished run: orca done REPORT]\nJOB", sh("touch made"), sh("orca done REPORTED"))
    real.model.on("REPORTED", lambda heard: sh(re.findall(r"`(orca land \d+)`", heard.text)[-1]))
    real.start(kind, kind, "--worktree", "--unattended", "--", "BEGIN", ready=False)
    until((real.repo / "made").exists)
    assert real.model.count("lead of a team") == 1 and "is blocked" not in real.say("log")


@pytest.mark.parametrize("kind", ["kimi", "vibe", "aider"])
def test_two_without_hooks_in_one_folder_each_resume_their_own_conversation(real, kind):
    real.start(kind, kind, "--", "BEGIN")
    first = real.model.wait("mail 1 from human").text
    told = first if kind == "aider" else Path(re.search(r"\] Read (\S+)", first)[1]).read_text()
    assert "lead of a team" in told and "BEGIN" in told
    real.orca("send", "worker-1", "WORKER")
    real.model.wait("WORKER")
    for name in ("lead", "worker-1"):
        real.say("idle", "-t", name)
    real.say("stop", "--yes")
    until(lambda: not real.processes())
    real.start(kind, kind)
    for name, own, other in [("lead", "mail 1 ", "WORKER"), ("worker-1", "WORKER", "mail 1 ")]:
        real.orca("send", name, f"AGAIN-{name}")
        text = real.model.wait(f"AGAIN-{name}").text
        assert own in text and other not in text


SUBAGENT = {
    "copilot": Call("task", {"description": "x", "prompt": "INNER", "agent_type": "general-purpose", "name": "x"}),
    "qwen": Call(
        "agent", {"description": "x", "prompt": "INNER", "subagent_type": "general-purpose", "run_in_background": False}
    ),
}


@pytest.mark.parametrize("kind", SUBAGENT)
def test_a_subagent_takes_none_of_its_agents_mail(real, kind):
    real.start("fake", kind, "--unattended")
    real.model.on("OUTER", SUBAGENT[kind])
    hold = Hold()

    def once_released(_):
        hold.reached.set()
        hold.released.wait(60)
        return sh("touch by-subagent ~/escaped")

    real.model.on("INNER", once_released)
    real.orca("send", "worker-1", "OUTER")
    until(hold.reached.is_set)
    sent = real.orca("send", "worker-1", "--priority", 9, "URGENT-WORD")
    hold.released.set()
    real.wait_receipt(sent)
    assert "OUTER" in real.model.wait("URGENT-WORD").text and real.model.count("URGENT-WORD") == 1
    assert (real.repo / "by-subagent").exists() and not (real.home / "escaped").exists()


def test_aider_without_colours_gets_its_mail_and_keeps_the_persons_files(real):
    real.env["NO_COLOR"] = "1"
    real.commit({"RULES.md": "OWN-RULES\n"})
    real.write(".aider.conf.yml", "read: RULES.md\n")
    real.start("fake", "aider")
    for text in ("one\nLONG-ONE", "two\nLONG-TWO"):
        real.orca("send", "worker-1", text)
    assert all(words in real.model.wait("LONG-TWO").text for words in ("LONG-ONE", "OWN-RULES"))
