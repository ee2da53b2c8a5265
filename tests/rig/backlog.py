"""Running a backlog, and reading what came of it."""

import json
from typing import Any

from .results import script
from .world import World, until


def listed(w: World, items: dict[str, list[str]]) -> None:
    """Writes TODO.md. Each title, which may be indented, has what a fake does at each attempt."""
    for title, attempts in items.items():
        script(w, title.strip(), *attempts)
    w.write("TODO.md", "".join(f"{title.removesuffix(title.strip())}- [ ] {title.strip()}\n" for title in items))


def run(w: World, *options: object, ok: int = 0) -> Any:
    """The report, with `titled` for its tasks by first line, and `said` for what went to stderr."""
    done = w.run("orca", "--json", "backlog", "TODO.md", "--agent", "claude", *options, ok=ok)
    return with_titles(json.loads(done.stdout)) | {"said": done.stderr}


def with_titles(report: Any) -> Any:
    return report | {"titled": {task["text"].split("\n")[0]: task for task in report["tasks"]}}


def states(report: Any) -> dict[str, str]:
    return {title: "landed" if task["landed"] else task["state"] for title, task in report["titled"].items()}


def notices(w: World) -> Any:
    """Sets `notify`, and gives a function that reads what it has been told."""
    file = w.write(w.logs / "notices", "")
    w.config(f"notify = ['sh', '-c', 'echo \"$ORCA_NOTICE\" >> {file}']\n")
    return lambda: file.read_text().splitlines()


def leaves_nothing(w: World) -> None:
    until(lambda: not w.processes(), what="every process to end")
    left = w.git("worktree", "list").splitlines()[1:] + w.git("branch", "--list", "orca-*").split()
    assert not left, (left, w.run("orca-worktree", "list").stdout)
