"""A backlog under faults, and then what must hold of it. `scripts/night` gives it a small disk of its own."""

import argparse
import collections
import contextlib
import functools
import json
import random
import subprocess
import time
from pathlib import Path
from typing import Any

from rig.backlog import leaves_nothing
from rig.world import World, until

HERE = Path(__file__).parent
# Of every 25 items.
HABITS = ["works"] * 15 + [
    "errs",
    "errs",
    "lies",
    "conflicts",
    "conflicts",
    "clashes",
    "clashes",
    "hangs",
    "dies",
    "asks",
]
# These must land, whatever happens around them.
RELIABLE = {"works", "asks"}
FAULTS = ["courier"] * 4 + ["check"] * 3 + ["commit"] * 3 + ["server", "disk"]
# Items this near to each other in the list touch the same files.
NEIGHBOURS = 12


class Night:
    def __init__(self, w: World, disk: Path, options: argparse.Namespace) -> None:
        self.w, self.disk, self.options, self.chance = w, disk, options, random.Random(options.seed)
        self.habits = [habit for _ in range(0, options.items, len(HABITS)) for habit in self.shuffled(HABITS)][
            : options.items
        ]
        self.faults: collections.Counter[str] = collections.Counter()
        self.own_commits: list[str] = []
        w.write(w.logs / "react", (HERE / "worker.sh").read_text())
        items = "".join(f"- [ ] Item {n} {habit} {n // NEIGHBOURS}\n" for n, habit in enumerate(self.habits))
        self.first = w.commit({"check.sh": (HERE / "check.sh").read_text(), "TODO.md": items})
        w.git("config", "orca.check", "sleep 0.1; sh check.sh")
        w.git("config", "orca.writable", w.logs)

    def shuffled(self, items: list[str]) -> list[str]:
        return self.chance.sample(items, len(items))

    def start(self) -> "subprocess.Popen[str]":
        line = f"orca backlog TODO.md --agent claude --into main -n {self.options.workers} --timeout {self.options.timeout}"
        return self.w.background("sh", "-c", f"exec {line} >>{self.w.logs}/said 2>&1")

    def kill_one(self, *words: str) -> bool:
        found = [pid for pid, argv in self.w.processes().items() if all(word in " ".join(argv) for word in words)]
        return bool(found and self.w.kill(self.chance.choice(found)))

    def commit(self) -> bool:
        name = f"own-{len(self.own_commits)}"
        line = f"echo x > {name} && git add {name} && git commit -qm {name} -- {name}"
        is_done = self.w.run("sh", "-c", line, ok=None).returncode == 0
        self.own_commits += [name] * is_done
        return is_done

    def fill_disk(self) -> bool:
        deadline = time.monotonic() + 3
        with (self.disk / "filler").open("wb", buffering=0) as filler:
            while time.monotonic() < deadline:
                for size in (1 << 20, 1 << 12):
                    with contextlib.suppress(OSError):
                        while filler.write(bytes(size)):
                            pass
                time.sleep(0.05)
        (self.disk / "filler").unlink()
        return True

    def strike(self, fault: str) -> bool:
        """False if there was nothing to strike at this moment."""
        match fault:
            case "courier":
                return self.kill_one("orca courier ")
            case "check":
                return self.kill_one("bwrap", "sh check.sh")
            case "server":
                sockets = self.w.root.glob("tmux-*/orca-*")
                return any(not self.w.run("tmux", "-S", at, "kill-server", ok=None).returncode for at in sockets)
            case "disk":
                return self.fill_disk()
        return self.commit()

    def answer_questions(self) -> None:
        for need in json.loads(self.w.run("orca", "--json", "needs", ok=None).stdout or "[]"):
            if need["kind"] == "question":
                self.w.run("orca", "reply", need["id"], "yes", ok=None)

    def run(self) -> Any:
        """Gives the report. The person answers questions, and runs the command again while anything is open."""
        running, due, reruns, struck_at = self.start(), list[str](), 0, time.monotonic()
        deadline = time.monotonic() + 300 + 4 * self.options.items
        while time.monotonic() < deadline:
            if time.monotonic() > struck_at + self.options.pause:
                due = due or self.shuffled(FAULTS)
                fault = due.pop(0)
                with contextlib.suppress(TimeoutError):
                    self.faults[fault] += until(functools.partial(self.strike, fault), timeout=1)
                self.answer_questions()
                struck_at = time.monotonic()
            if running.poll() is not None:
                report = self.w.orca("report")
                if all(task["state"] in ("done", "failed") for task in report["tasks"]):
                    return report | {"reruns": reruns}
                self.answer_questions()
                running, reruns = self.start(), reruns + 1
            time.sleep(0.2)
        raise TimeoutError(self.w.say("report") + self.w.describe())

    def verify_items(self, report: Any) -> None:
        """Each has landed once, or is in the report as failed, with its work saved."""
        w, page = self.w, self.w.say("report")
        subjects = collections.Counter(w.git("log", "--format=%s", "main").splitlines())
        landed = set(w.git("ls-tree", "--name-only", "main").split())
        assert [task["text"].split()[1] for task in report["tasks"]] == [str(n) for n in range(len(self.habits))]
        for n, (habit, task) in enumerate(zip(self.habits, report["tasks"], strict=True)):
            title, has_landed = task["text"].strip(), bool(task["landed"])
            assert (subjects[title], f"item-{n}" in landed) == (has_landed, has_landed), task
            assert f"- Task {task['id']}: {title}" in page and task["state"] == ("done" if has_landed else "failed"), (
                task
            )
            assert not (has_landed and habit in ("lies", "hangs", "dies")), task
            if has_landed and habit == "conflicts":
                assert str(n) in w.git("show", f"main:shared-{n // NEIGHBOURS}").split(), task
            if not has_landed and (w.logs / f"wrote-{n}").exists():
                assert task["report"] and f"item-{n}" in w.say("diff", task["id"]), task
        assert set(self.own_commits) <= landed and not w.git("status", "--porcelain", "--", ".", ":!own-*")
        unlucky = [
            task
            for habit, task in zip(self.habits, report["tasks"], strict=True)
            if habit in RELIABLE and not task["landed"]
        ]
        assert not unlucky, [(task["text"], task["report"]) for task in unlucky]

    def verify_positions(self) -> int:
        """The branch only ever moved forward, and always to a tree that passes."""
        w, folder = self.w, self.w.root / "position"
        positions = w.git("reflog", "--format=%H", "main").split()[::-1]
        positions = positions[positions.index(self.first) :]
        w.git("clone", "-q", "--no-checkout", ".", folder)
        for earlier, later in zip(positions, positions[1:], strict=False):
            w.run(
                "sh",
                "-ec",
                f"git merge-base --is-ancestor {earlier} {later}; git checkout -qf {later}; sh check.sh",
                cwd=folder,
            )
        w.git("fsck", "--no-dangling")
        return len(positions)

    def verify_nothing_is_left(self) -> None:
        leaves_nothing(self.w)
        share = self.w.home / ".local/share/orca"
        left = [
            path
            for pattern in ("ports/[0-9]*", "worktrees/*/trees/*", "worktrees/*/drafts/*", "worktrees/*/scratch/*/")
            for path in share.glob(pattern)
            if path.suffix != ".lock"
        ]
        assert not left, left


def main() -> None:
    parser = argparse.ArgumentParser(prog="scripts/night")
    parser.add_argument("disk", type=Path)
    for name, default in {"items": 500, "workers": 16, "seed": 1, "timeout": 90, "pause": 3}.items():
        parser.add_argument(f"--{name}", type=float if name == "pause" else int, default=default)
    options, began = parser.parse_args(), time.monotonic()
    with World(disk=options.disk) as w:
        night = Night(w, options.disk, options)
        try:
            report = night.run()
            taken = time.monotonic() - began
            night.verify_items(report)
            positions = night.verify_positions()
            night.verify_nothing_is_left()
        except BaseException:
            print(night.faults, (w.logs / "said").read_text()[-600:], w.describe(), sep="\n")
            raise
    outcomes = collections.Counter(
        (habit, task["state"]) for habit, task in zip(night.habits, report["tasks"], strict=True)
    )
    print(f"{report['items']} in {taken:.0f} s; {positions} positions, all green; run again {report['reruns']} times")
    print(
        f"faults: {dict(night.faults)}\nfailed: { ({habit: n for (habit, state), n in outcomes.items() if state == 'failed'}) }"
    )


main()
