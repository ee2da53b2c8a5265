"""`orca top` and `orca web`, beside the commands that show the same."""

import json
import os
import time
from collections.abc import Callable
from pathlib import Path

from rig.browser import Web, browse
from rig.results import give
from rig.terminal import Terminal
from rig.world import World, until

from .timing import Arm, Command, floor, medians, table, token

IDLE_SECONDS = 30


def timed(step: Callable[[], object]) -> Arm:
    def arm() -> float:
        start = time.perf_counter()
        step()
        return (time.perf_counter() - start) * 1000

    return arm


def processor_seconds(pid: int) -> float:
    """With its children's."""
    return sum(map(int, Path(f"/proc/{pid}/stat").read_text().rsplit(")", 1)[1].split()[11:15])) / os.sysconf(
        "SC_CLK_TCK"
    )


def at_size(agents: int, tasks: int, lines: int) -> tuple[dict[str, float], str]:
    with World() as w:
        w.config("max_agents = 100\n")
        w.start("claude", "claude", "-n", agents - 2)
        done = give(w, "Large", f"seq {lines} > large", how=("spawn", "--worktree", "large", "--keep-open"))
        w.wait_task(done, "done")
        failed = give(w, "Fails", "orca done --failed no", how=("--to", "worker-1"))
        w.wait_task(failed, "failed")
        for number in range(tasks - 2):
            w.say(
                "task",
                "add",
                "--after",
                failed,
                f"Task {number} of a long list, with a title of the usual length",
                by="lead",
            )
        web, top = Web(w), Terminal(w, "orca", "top", size=(200, 50))
        with browse(web.address) as page:

            def news(shows: Callable[[str], object], times: list[float]) -> Arm:
                def arm() -> float:
                    words = token()
                    taken = timed(lambda: (w.say("send", "human", words, by="lead"), shows(words)))()
                    w.say("inbox")
                    times.append(taken)
                    time.sleep(0.31)
                    return taken

                return arm

            def on_top(text: str) -> None:
                while text not in top.screen():
                    pass

            def diff_in_top() -> float:
                top.press("g", "Tab")
                top.sees("l land")
                start = time.perf_counter()
                top.press("d")
                on_top("diff of task")
                taken = (time.perf_counter() - start) * 1000
                top.press("q")
                top.sees("tasks:")
                return taken

            all_news: list[float] = []
            mail = json.dumps({"do": "send", "to": "lead", "text": "hello"})
            arms: dict[str, Arm] = {
                "one tmux call": floor(w),
                "`needs`": Command(w, ["orca", "needs"]),
                "`report`": Command(w, ["orca", "report"]),
                "`diff`": Command(w, ["orca", "diff", str(done)]),
                "`diff`, by an agent": Command(w, ["orca", "diff", str(done)], w.as_agent("lead")),
                "web: the diff": timed(lambda: web.request(f"/api/repo/diff/{done}")),
                "web: the report": timed(lambda: web.request("/api/repo/report")),
                "web: everything, on opening": timed(lambda: web.request("/api/board")),
                "web: mail": timed(lambda: web.request("/api/repo/act", body=mail)),
                "web: news shows": news(lambda words: page.get_by_text(words).wait_for(), all_news),
                "top: news shows": news(on_top, all_news),
                "top: the diff": diff_in_top,
            }
            times = medians(arms, 10)
            top.press("g")
            pids = [
                until(lambda: [pid for pid, argv in w.processes().items() if argv[:2] == ["orca", "top"]])[0],
                web.process.pid,
            ]
            time.sleep(3)
            before = [processor_seconds(pid) for pid in pids]
            page.wait_for_timeout(IDLE_SECONDS * 1000)
            idle = [
                (processor_seconds(pid) - earlier) / IDLE_SECONDS for pid, earlier in zip(pids, before, strict=True)
            ]
        return times, f"slowest news {max(all_news):.0f} ms; idle, top {idle[0]:.2%} and web {idle[1]:.2%} of a core"


def dashboards() -> None:
    sizes = {
        "3 agents, 10 tasks, 10 lines": at_size(3, 10, 10),
        "64 agents, 1,000 tasks, 100,000 lines": at_size(64, 1000, 100_000),
    }
    table("Dashboards", {name: times for name, (times, _) in sizes.items()})
    print(*(f"\n{name}: {words}" for name, (_, words) in sizes.items()), flush=True)
