"""Calls to orca-worktree."""

import json
from pathlib import Path
from typing import Any

from .world import PROJECT, World

FAULTS = PROJECT / "target/debug/examples/libfaults.so"


def tool(w: World, *args: object, ok: int = 0, **how: Any) -> str:
    done = w.run("orca-worktree", *args, ok=ok, **how)
    return (done.stderr if ok else done.stdout).strip()


def create(w: World, slug: str = "job", *args: object) -> Path:
    return Path(tool(w, "create", slug, *args))


def rows(w: World) -> dict[str, Any]:
    return {row["slug"]: row for row in json.loads(tool(w, "list", "--json"))}


def everything(w: World) -> object:
    """All that a failed command must leave as it was."""
    trees = [w.repo, *w.repo.glob(".orca/worktree/*")]
    return (
        [files_in(w, tree) for tree in trees],
        w.git("for-each-ref"),
        w.git("worktree", "list"),
        [w.git("status", "--porcelain", cwd=tree) for tree in trees],
    )


def saves(w: World) -> list[Any]:
    return list(json.loads(tool(w, "list", "--saved", "--json")))


def shell(w: World, script: str, cwd: Path | None = None) -> str:
    return w.run("sh", "-ec", script, cwd=cwd).stdout


def storage(w: World) -> Path:
    return Path(json.loads(shell(w, "cat .git/orca/storage.json")))


def files_in(w: World, folder: Path) -> str:
    """The mode, path and content of every file and link."""
    find = r"find . \( -name .git -o -name .orca \) -prune -o"
    return shell(w, rf"cd '{folder}'; {find} ! -type d -printf '%m %p %l\n' -type f -exec cksum {{}} + | sort")


def state_of(w: World, folder: Path) -> str:
    """Files, index and branch."""
    git = "git --no-optional-locks status -sb --ignored; git rev-parse HEAD; git ls-files --stage"
    return files_in(w, folder) + shell(w, f"cd '{folder}'; {git}")


def with_fault(w: World, fault: str, at: int | None, *argv: object) -> tuple[int, int]:
    """Runs a command under tests/rig/faults.rs. Gives its exit code, and the steps that it took."""
    steps = w.write(w.logs / "steps", "")
    env = {"LD_PRELOAD": str(FAULTS), "FAULT": fault, "FAULT_AT": str(at), "FAULT_STEPS": str(steps)}
    done = w.run("setsid", "env", "--default-signal=INT", *argv, env=env, ok=None)
    return done.returncode, steps.stat().st_size
