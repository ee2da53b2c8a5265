"""Each command from its start to its exit, with scripted agents."""

import itertools
import os
import sqlite3
import time
from contextlib import ExitStack
from functools import partial
from pathlib import Path

from rig.world import World

from .timing import COUNTER, Arm, Command, floor, medians, table, token


def fill(w: World, messages: int, state: str = "delivered") -> None:
    """Stores old mail and 1,000 claims."""
    db = sqlite3.connect(Path(w.team["dir"]) / "store.db")
    now = int(time.time() * 1000)
    rows = ((("lead", "human")[n % 2], state, now, f"an old message, number {n} " * 4) for n in range(messages))
    db.executemany(
        """INSERT INTO messages VALUES (NULL, 'worker-1', ?, NULL, ?, 1, 0, 0, 0, 0, ?, NULL, NULL, '"text"', NULL, ?)""",
        rows,
    )
    db.executemany("INSERT INTO claims VALUES (?, 'worker-1')", ((f"{w.repo}/src/{n}.rs",) for n in range(1000)))
    db.commit()
    db.execute("PRAGMA wal_checkpoint(TRUNCATE)")
    db.close()


def command_arms(w: World) -> dict[str, Arm]:
    lead, worker = w.as_agent("lead"), w.as_agent("worker-1")

    def orca(*args: str, env: dict[str, str] = lead, stdin: object = None) -> Command:
        # The pause lets the courier finish what the command set off before the next one is timed.
        return Command(w, ["orca", *args], env, stdin, pause=0.01)

    def hook(event: str, **fields: object) -> Command:
        return orca("hook", "claude", stdin={"hook_event_name": event, "prompt_id": "1", **fields})

    def on_new(make: list[str], use: list[str], env: dict[str, str]) -> Command:
        return Command(
            w,
            lambda: [
                "orca",
                *(word.replace("ID", str(made)) for made in [w.orca(*make, by="lead")["id"]] for word in use),
            ],
            env,
            pause=0.01,
        )

    def settle() -> None:
        for task in w.orca("task", "list"):
            if task["state"] in ("waiting", "running"):
                w.orca("task", "cancel", task["id"])

    def begin() -> list[str]:
        settle()
        w.orca("task", "add", "--to", "worker-1", "work")
        w.run("orca", "inbox", env=worker)
        return ["orca", "done", "finished"]

    edit = {"tool_name": "Edit", "tool_input": {"file_path": f"{w.repo}/src/5.rs"}}
    return {
        "one tmux call": floor(w),
        "hook: prompt": hook("UserPromptSubmit", prompt="hello"),
        "hook: before a tool": hook("PreToolUse", **edit),
        "hook: after a tool": hook("PostToolUse", **edit),
        "hook: stop": hook("Stop", last_assistant_message="ok"),
        "`who`": orca("who"),
        "`send`, durable": orca("send", "worker-1", "hello"),
        "`ask`": orca("ask", "human", "which?", "--deadline", "1s"),
        "`reply`": on_new(["ask", "human", "which?"], ["reply", "ID", "this"], {}),
        "`inbox`": orca("inbox"),
        "`needs`": orca("needs", env={}),
        "`report`": orca("report", env={}),
        "`show`": orca("show", "5"),
        "`log`": orca("log", "-n", "50"),
        "`task add`": orca("task", "add", "--gate", "work"),
        "`task list`": orca("task", "list"),
        "`task cancel`": on_new(["task", "add", "--gate", "work"], ["task", "cancel", "ID"], lead),
        "`task retry`": on_new(["task", "add", "--gate", "work"], ["task", "retry", "ID", "--to", "worker-1"], lead),
        "`approve`": on_new(["task", "add", "--gate", "work"], ["approve", "ID"], {}),
        "`done`, with git evidence": Command(w, begin, worker, pause=0.01),
        "`claim`": orca("claim", "docs"),
        "`unclaim`": orca("unclaim", "docs"),
        "`note`": orca("note", "worker-1", "mind the API"),
        "`tail`": orca("tail", "worker-1"),
        "`explain`": orca("explain", "worker-1", env={}),
        "`ps`": orca("ps"),
        "`skills get`": orca("skills", "get", "orca"),
        "`keep`": orca("keep", "worker-1"),
        "`standing`": orca("standing", "off"),
        "`prune`": orca("prune", env={}),
        "`tmux-bridge read`, within the team": Command(w, ["tmux-bridge", "read", "lead", "5"], worker, pause=0.01),
        "`tmux-bridge send`, within the team": Command(w, ["tmux-bridge", "send", "worker-1", "hi"], lead, pause=0.01),
    }


def commands() -> None:
    with ExitStack() as stack:
        teams = {}
        for agents, messages in itertools.product((2, 64), (100, 1_000_000)):
            w = stack.enter_context(World())
            w.start("claude", "claude", "-n", agents - 1)
            fill(w, messages)
            # With a draft in each box, nothing wakes, and the command alone is timed.
            for name in ("lead", "worker-1"):
                w.draft(name, "a draft")
            teams[f"{agents} agents, {messages:,} messages"] = command_arms(w)
        times = medians({f"{team}/{name}": arm for team, arms in teams.items() for name, arm in arms.items()}, 40)
        table("Command", {team: {name: times[f"{team}/{name}"] for name in arms} for team, arms in teams.items()})


def close_newest(w: World) -> list[str]:
    return ["orca", "close", w.orca("who")[-1]["name"]]


def teams() -> None:
    """Commands that open and close panes."""
    columns = {}
    for agents in (2, 64):
        with World() as w:
            w.config("max_agents = 100\n")
            w.start("claude", "claude", "-n", agents - 1)
            lead, alone = w.as_agent("lead"), ["--new", "--lead", "claude", "-n", "0", "--detach"]
            arms: dict[str, Arm] = {
                "one tmux call": floor(w),
                "`spawn`": Command(w, lambda: ["orca", "spawn", "x", "--handoff"], lead, pause=0.3),
                "`close`": Command(w, partial(close_newest, w), lead, pause=0.1),
                "`orca`, until its lead is idle": Command(w, ["orca", *alone], pause=0.1),
                "`stop`": Command(w, ["orca", "stop", "--yes", "--team", "repo-2"]),
                "`rm`": Command(w, ["orca", "rm", "repo-2"]),
                "`completions`": Command(w, ["orca", "completions", "zsh"]),
            }
            columns[f"{agents} agents"] = medians(arms, 10)
    table("Command", columns)


def at_size(n: int) -> dict[str, float]:
    with World() as w:
        w.start("claude", "claude")
        for name in ("lead", "worker-1"):
            w.draft(name, "a draft")
        lead, body = w.as_agent("lead"), w.write(w.root / "tmp/body", "a line of text 界\n" * (50 * n))
        for _ in range(n * 9 // 10):
            w.say("task", "add", "--gate", "work", by="lead")
        fill(w, 100 * n, "queued")
        pane = w.tmux("set", "-g", "history-limit", 10**6, ";", "new-window", "-dP", f"seq {100 * n}; cat")
        prompt = {"hook_event_name": "UserPromptSubmit", "prompt": "hello"}
        commands: dict[str, tuple[list[str], dict[str, str]]] = {
            "`send` of n KB": (["orca", "send", "human", "--file", str(body)], lead),
            "`send` behind 100n queued messages": (["orca", "send", "lead", "hello"], {}),
            "`inbox` with those queued": (["orca", "inbox"], lead),
            "`task add` beside 0.9n open tasks": (["orca", "task", "add", "--gate", "work"], lead),
            "`task list` of those": (["orca", "task", "list"], lead),
            "`who` with those": (["orca", "who"], lead),
            "`tmux-bridge read` of 100n lines": (
                ["tmux-bridge", "read", pane, str(100 * n)],
                {"TMUX_BRIDGE_SOCKET": w.socket},
            ),
        }
        arms: dict[str, Arm] = {name: Command(w, argv, env, pause=0.05) for name, (argv, env) in commands.items()}
        hook = Command(w, ["orca", "hook", "claude"], lead, prompt, pause=0.05)
        return medians({"one tmux call": floor(w), **arms, "the prompt hook with all that": hook}, 10)


def large() -> None:
    table("Large inputs", {f"n = {n:,}": at_size(n) for n in (10, 100, 1000)})


def bridge() -> None:
    with World() as w:
        w.tmux("new", "-d", "-x", 120, "-y", 40, "cat")
        for n in range(63):
            w.tmux("new-window", "cat", ";", "set", "-p", "@name", f"pane-{n}")
        w.env |= {"TMUX": f"{w.socket},0,0", "TMUX_PANE": "%0"}
        read, message, keys = (
            Command(w, ["tmux-bridge", verb, "pane-30", last])
            for verb, last in (("read", "5"), ("message", "hi"), ("keys", "Enter"))
        )
        arms: dict[str, Arm] = {
            "one tmux call": floor(w),
            "`read`": read,
            "the four-command chain": lambda: read() + message() + read() + keys(),
        }
        arms |= {
            "`send`": Command(w, ["tmux-bridge", "send", "pane-30", "hi"]),
            "`list`": Command(w, ["tmux-bridge", "list"]),
            "`resolve`": Command(w, ["tmux-bridge", "resolve", "pane-30"]),
            "`name`": Command(w, ["tmux-bridge", "name", "%5", "pane-4"]),
            "`read` and `type`": lambda: read() + Command(w, ["tmux-bridge", "type", "pane-30", "x\n"])(),
        }
        table("tmux-bridge", {"64 panes": medians(arms, 100)})


def worktrees() -> None:
    with World() as w:
        for n in range(20_000):
            w.write(f"d{n % 200}/f{n}", f"{n} " * 400)
        w.git("add", ".")
        w.git("commit", "-qm", "Many files")
        bare = Command(w, lambda: ["git", "worktree", "add", "-q", "-b", token(), str(w.root / token())], after=os.sync)
        create = Command(w, lambda: ["orca-worktree", "create", f"job-{next(COUNTER)}"], after=os.sync)
        table("20,000 files", {"": medians({"`git worktree add`": bare, "`create`": create}, 15)})
        trees = sorted(w.repo.glob(".orca/worktree/*"))
        for n, tree in enumerate(trees[:8]):
            w.commit({f"d1/new{n}": "x"}, tree)
            w.write(tree / f"d{n}/f{n}", "edited")
        statuses = [Command(w, ["git", "-C", str(tree), "status", "--porcelain"]) for tree in trees]
        arms: dict[str, Arm] = {"16 `git status` in a row": lambda: sum(status() for status in statuses)}
        table(
            "16 worktrees, half with work", {"": medians(arms | {"`list`": Command(w, ["orca-worktree", "list"])}, 7)}
        )

        def on_edited(*argv: str) -> Command:
            def edit() -> list[str]:
                w.write(trees[-1] / "d1/f1", token())
                return list(argv)

            return Command(w, edit, after=os.sync)

        slug = trees[-1].name
        by_hand = f"cd {trees[-1]} && git add -A && git commit -qm x && cd {w.repo} && git merge -q orca-{slug}"
        arms = {"`git add`, `commit` and `merge`": on_edited("sh", "-c", by_hand)}
        arms["`merge`"] = on_edited("orca-worktree", "merge", slug)
        arms["`sync`"] = on_edited("orca-worktree", "sync", slug)
        table("One edited file", {"": medians(arms, 7)})
        scratch = str(w.root / "scratch")
        arms = {
            "`git worktree add`": Command(w, ["git", "worktree", "add", "-qd", scratch], after=os.sync),
            "`git worktree remove`": Command(w, ["git", "worktree", "remove", scratch], after=os.sync),
            "`remove --force`": on_edited("orca-worktree", "remove", slug, "--force"),
            "`restore`": Command(w, ["orca-worktree", "restore", slug], after=os.sync),
        }
        table("Removing and restoring", {"": medians(arms, 5)})
