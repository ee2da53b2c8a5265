"""Whole jobs on real projects, with the real agents, the fence as it comes, and no dialog."""

import pytest

from rig.agents import allow_edits, write
from rig.model import sh
from rig.projects import cargo, npm, python
from rig.results import subjects


@pytest.mark.parametrize(
    ("project", "lead", "worker"), [(cargo, "claude", "codex"), (npm, "codex", "claude"), (python, "claude", "codex")]
)
def test_a_lead_dispatches_reads_and_lands_and_a_lie_goes_back(real, project, lead, worker):
    if worker == "claude":
        allow_edits(real)
    check, file, code = project(real)
    real.git("config", "orca.check", check)
    real.start(lead, worker, "--worktree")
    real.model.on("GO", sh("orca task add 'Raise the number'"), "Dispatched.")
    real.model.on("]\nRaise the number", sh(f"echo '{code.format(1)}' > {file}"), sh("orca done 'All tests pass'"))
    real.model.on("ODD-1", sh(f"echo '{code.format(2)}' > {file}"), sh("orca done 'It is 2 now'"))
    real.model.on("It is 2 now", sh("orca diff 1"), sh("orca land 1"), "Landing.")
    real.model.on("it landed on main", "Landed.")
    real.prompt("lead", "GO")
    real.wait_screen("lead", "Landed.")
    heard = real.model.conversation("GO")[-1].text
    assert "the check passed" in heard and f"+{code.format(2)}" in heard and "All tests pass" not in heard
    assert subjects(real)[-1] == "Raise the number" and real.git("show", "--format=", "--name-only") == file
    assert real.git("status", "--porcelain") == "" and "is blocked" not in real.say("log")
    # The second check started warm.
    assert real.orca("show", 1)["log"].count("Compiling itoa") == (project is cargo)


def test_claude_code_reviews_what_codex_wrote(real):
    allow_edits(real)
    real.start("claude", "codex", "-n", 0)
    real.model.on("GO", sh("orca spawn 'Write the notes' --worktree notes --land --review claude"), "Dispatched.")
    real.model.on("]\nWrite the notes", sh("echo draft > notes"), sh("orca done Written"))
    real.model.on("+draft", write("claude", "by-reviewer"), sh("orca done --failed 'SAY MORE'"))
    real.model.on("does not approve", sh("echo whole > notes"), sh("orca done Rewritten"))
    real.model.on("+whole", sh("orca done Good"))
    real.prompt("lead", "GO")
    assert "claude approved it" in real.model.wait("it landed on main").text and real.model.saw("SAY MORE")
    assert real.git("ls-files").split() == ["README.md", "notes"] and (real.repo / "notes").read_text() == "whole\n"
