"""The real agents in worktrees that are outside the checkout."""

import pytest

from rig.agents import allow_edits, write
from rig.model import sh
from rig.trees import rows, tool
from rig.world import until

KINDS = ["claude", "codex", "gemini", "opencode"]


@pytest.mark.parametrize("kind", KINDS)
def test_a_running_worker_is_sent_into_a_new_tree_with_no_dialog(real, kind):
    allow_edits(real)
    real.start("fake", kind)
    tree = real.say("worktree", "create", "job", by="lead").strip()
    sandboxed = kind in ("claude", "codex")
    # Claude Code would ask before it ran the second.
    by_shell = [sh(f"cd {tree} && touch by-shell")] * sandboxed + [sh("touch $HOME/escaped")] * (kind == "codex")
    real.model.on("JOB", write(kind, f"{tree}/file"), *by_shell, sh("orca done REPORTED"))
    real.wait_task(real.orca("task", "add", "--to", "worker-1", f"JOB: work in {tree}", by="lead")["id"], "done")
    real.say("worktree", "merge", "job", by="lead")
    assert real.git("ls-files").split() == ["README.md", *["by-shell"] * sandboxed, "file"]
    assert not (real.home / "escaped").exists()


@pytest.mark.parametrize("kind", KINDS)
def test_a_worker_starts_in_its_trees_subfolder_and_resumes_there(real, kind):
    allow_edits(real)
    real.commit({f"apps/shop/{name}.md": "SHOP-RULES" for name in ("CLAUDE", "AGENTS", "GEMINI")})
    real.run("orca", "--lead", "fake", "--worker", kind, "--worktree", "--detach", cwd=real.repo / "apps/shop")
    real.start("fake", kind)
    tree = (real.repo / ".orca/worktree/worker-1").resolve()
    real.model.on("JOB", write(kind, tree / "at-the-top"), sh("orca done REPORTED"))
    real.wait_task(real.orca("task", "add", "JOB", by="lead")["id"], "done")
    assert "SHOP-RULES" in real.model.wait("JOB").text
    real.say("idle", "-t", "worker-1")
    tool(real, "merge", "worker-1")
    assert (real.repo / "at-the-top").exists() and "removed worker-1" in real.say("stop", "--yes")
    real.start("fake", kind)
    real.orca("send", "worker-1", "AGAIN", by="lead")
    assert "JOB" in real.model.wait("AGAIN").text


@pytest.mark.parametrize("kind", KINDS)
def test_a_team_resumes_in_a_renamed_repository(real, kind):
    allow_edits(real)
    real.start(kind, "fake", "-n", 0)
    real.wait_receipt(real.orca("send", "lead", "BEFORE"))
    real.say("idle", "-t", "lead")
    real.say("stop", "--yes")
    # Claude Code writes its list of trusted folders as it ends.
    until(lambda: not real.processes())
    before, real.repo = real.repo, real.repo.rename(real.root / "renamed")
    for name in (".claude.json", ".codex/config.toml", ".gemini/trustedFolders.json"):
        real.write(f"~/{name}", (real.home / name).read_text().replace(str(before), str(real.repo)))
    real.start(kind, "fake", "-n", 0)
    real.orca("send", "lead", "AFTER")
    assert ("BEFORE" in real.model.wait("AFTER").text) == (kind in ("claude", "codex"))


def test_the_placeholders_of_claude_codes_sandbox_are_not_work(real):
    allow_edits(real)
    real.start("fake", "claude", "--worktree")
    tree = real.repo / ".orca/worktree/worker-1"
    real.model.on("JOB", sh(f"echo x > file; orca done REPORTED; until test -e {real.logs}/go; do sleep 0.1; done"))
    task = real.wait_task(real.orca("task", "add", "JOB", by="lead")["id"], "done")
    assert (tree / ".mcp.json").exists() and "files changed: file;" in task["evidence"]
    tool(real, "merge", "worker-1")
    assert real.git("ls-files").split() == ["README.md", "file"] and not rows(real)["worker-1"]["dirty"]
    (real.logs / "go").touch()
    until(lambda: real.agent("worker-1")["state"] == "idle")
