"""Waking and starting the real agent CLIs, beside the bare floor and hcom."""

import json
import os
import re
import statistics
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from rig.agents import ABLE
from rig.host import Host
from rig.model import Hold
from rig.world import TOOLS, World, until

from .timing import COUNTER, Arm, Command, floor, medians, table, token

HCOM = str(TOOLS / "venv/bin/hcom")
PLAIN = {"claude": ["claude"], "codex": ["codex", "--no-daemon"]}


def wake_arm(w: World, pane: str, wake: Callable[[str], object], plain: bool = False) -> Arm:
    """The time from `wake` to the model's request, or to a plain program's reading the line."""

    def arm() -> float:
        w.run("tmux-bridge", "wait", pane, env={"TMUX_BRIDGE_SOCKET": w.socket})
        time.sleep(0.3)
        text, start = token(), time.time()
        wake(text)
        if not plain:
            return (w.model.wait(text).time - start) * 1000
        return (
            float(
                until(lambda: [entry for entry in w.logged("lead", "submitted") if text in entry["submitted"]])[0]["at"]
                - start
            )
            * 1000
        )

    return arm


def paste(w: World, pane: str, gap: str = "") -> Callable[[str], object]:
    def words(text: str) -> list[str]:
        pause = [";", "run-shell", "-d", gap] if gap else []
        return [
            "tmux",
            "-S",
            w.socket,
            "set-buffer",
            text,
            ";",
            "paste-buffer",
            "-dp",
            "-t",
            pane,
            *pause,
            ";",
            "send-keys",
            "-t",
            pane,
            "Enter",
        ]

    return lambda text: Command(w, words(text))()


def burst(w: World, argv: Callable[[str], list[str]]) -> float:
    """The time for 8 senders x 20 messages to reach the model."""
    batches = [[token() for _ in range(20)] for _ in range(8)]
    start = time.time()
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda batch: [Command(w, argv(text))() for text in batch], batches))
    done = max(w.model.wait(batch[-1]).time for batch in batches)
    assert all(w.model.saw(text) for batch in batches for text in batch)
    time.sleep(3)
    return (done - start) * 1000


def under_hcom(w: World, kind: str) -> tuple[str, str]:
    """Starts an agent under hcom, and gives its pane and hcom's name for it."""
    if not (w.bin / "hcom").exists():
        (w.bin / "hcom").symlink_to(HCOM)
    before = {agent["name"] for agent in json.loads(w.run(HCOM, "list", "--json").stdout)}
    pane = w.tmux("new-window", "-dP", "-F", "#{pane_id}", "-c", w.repo, HCOM, *PLAIN[kind])
    w.run("tmux-bridge", "wait", pane, env={"TMUX_BRIDGE_SOCKET": w.socket})
    time.sleep(3)
    w.prompt(pane, "warm up")
    return pane, until(
        lambda: {agent["name"] for agent in json.loads(w.run(HCOM, "list", "--json").stdout)} - before
    ).pop()


def hcom_hook(w: World) -> Command:
    """Its hook, as the Claude Code under it would call it."""
    pid = next(pid for pid, argv in w.processes().items() if argv[0].endswith("/claude"))
    variables = Path(f"/proc/{pid}/environ").read_text().split("\0")
    env = dict(variable.split("=", 1) for variable in variables if variable.startswith("HCOM"))
    agent = json.loads(w.run(HCOM, "list", "--json").stdout)[0]
    payload = {"hook_event_name": "PreToolUse", "tool_name": "Edit", "tool_input": {"file_path": f"{w.repo}/README.md"}}
    return Command(
        w, [HCOM, "pre"], env, payload | {key: agent[key] for key in ("session_id", "transcript_path")}, pause=0.01
    )


def resident_mb(w: World, is_own: Callable[[list[str]], bool]) -> float:
    sizes = (
        re.search(r"VmRSS:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())
        for pid, argv in w.processes().items()
        if is_own(argv)
    )
    return sum(int(size[1]) for size in sizes if size) / 1024


def wake_one(kind: str) -> dict[str, float]:
    with World(real=True) as w:
        w.say("skills", "install")
        w.start(kind, kind, "-n", 0)
        pane, plain = w.pane("lead"), kind == "fake"
        # A bare paste is not safe until the first turn is over.
        w.wait_receipt(w.orca("send", "lead", "warm up"), "typed" if plain else "delivered")
        bare = wake_arm(w, pane, paste(w, pane, "0.08" if kind == "gemini" else ""), plain)
        return medians(
            {
                "a bare paste": bare,
                "`orca send`": wake_arm(w, pane, lambda text: Command(w, ["orca", "send", "lead", text])(), plain),
            },
            10,
        )


def wake() -> None:
    table(
        "From sending to the model's request",
        {kind: wake_one(kind) for kind in [*(kind for kind, can in ABLE.items() if "Hooks" in can), "fake"]},
    )


def against_hcom(kind: str) -> tuple[dict[str, float], dict[str, float], dict[str, float]]:
    # hcom writes hooks into the agents' global settings, so each tool has a HOME of its own.
    with World(real=True) as ours, World(real=True) as theirs:
        ours.start(kind, kind, "-n", 0)
        theirs.tmux("new", "-d", "-x", 200, "-y", 50, "cat")
        pane, name = under_hcom(theirs, kind)

        def orca_send(text: str) -> list[str]:
            return ["orca", "send", "lead", text]

        def hcom_send(text: str) -> list[str]:
            return [HCOM, "send", f"@{name}", "--from", "bench", "--", text]

        hcom_wake = wake_arm(theirs, pane, lambda text: Command(theirs, hcom_send(text))())
        waking = medians(
            {
                "hcom": hcom_wake,
                "orca": wake_arm(ours, ours.pane("lead"), lambda text: Command(ours, orca_send(text))()),
            },
            15,
        )
        bursts = medians({"hcom": lambda: burst(theirs, hcom_send), "orca": lambda: burst(ours, orca_send)}, 3)
        theirs.model.on("BUSY", Hold())
        theirs.prompt(pane, "BUSY")
        theirs.model.wait("BUSY")
        arms: dict[str, Arm] = {"one tmux call": floor(theirs), "`hcom list`": Command(theirs, [HCOM, "list"])}
        if kind == "claude":
            arms["its hook before a tool, without its shell"] = hcom_hook(theirs)
        return waking, bursts, medians(arms | {"`hcom send`": Command(theirs, hcom_send("x"), pause=0.01)}, 40)


def hcom() -> None:
    results = {kind: against_hcom(kind) for kind in PLAIN}
    for index, title in enumerate(["Waking an idle agent", "160 messages at once reach the model", "hcom's commands"]):
        table(title, {kind: result[index] for kind, result in results.items()})


def supervise_one(kind: str) -> dict[str, float]:
    with World(real=True) as w:
        w.start("claude", kind, "-n", 0)

        def bare() -> float:
            text, start = token(), time.time()
            pane = w.tmux("new-window", "-dP", "-F", "#{pane_id}", "-c", w.repo, *PLAIN[kind], text)
            elapsed = w.model.wait(text).time - start
            w.tmux("kill-pane", "-t", pane)
            time.sleep(1)
            return elapsed * 1000

        def spawn() -> float:
            text, start = token(), time.time()
            w.model.on(text, Hold(streaming=False))
            spawned.append(w.orca("spawn", text, by="lead"))
            return (w.model.wait(text).time - start) * 1000

        def death() -> float:
            time.sleep(1 + next(COUNTER) % 7 / 7)
            start = time.time()
            w.kill_agent(spawned[-1]["agent"])
            elapsed = w.model.wait(f"task {spawned[-1]['id']} FAILED").time - start
            w.say("close", spawned[-1]["agent"])
            time.sleep(1)
            return elapsed * 1000

        spawned: list[dict[str, str]] = []
        return medians({"starting it bare with a prompt": bare, "`spawn`": spawn, "death": death}, 20)


def supervision() -> None:
    results = {kind: supervise_one(kind) for kind in PLAIN}
    deaths = [result.pop("death") for result in results.values()]
    table("To the model's first request", results)
    print(f"\nA worker's death reaches an idle lead's model in {statistics.mean(deaths):.0f} ms.")


def remote() -> None:
    with World(real=True) as near, World(real=True) as far:
        Host(near, far)
        near.start("fake", "codex", "-n", 0)
        for name, more in (("here", []), ("there", ["--on", "box"])):
            near.orca("spawn", "hello", "--name", name, "--handoff", *more, by="lead")
        far.socket = far.orca("ps")[0]["socket"]
        near.wait_state("there", "idle")

        def send_to(name: str) -> Callable[[str], object]:
            return lambda text: Command(near, ["orca", "send", name, text])()

        arms = {
            "a local worker": wake_arm(near, near.pane("here"), send_to("here")),
            "a remote one": wake_arm(far, near.pane("there"), send_to("there")),
        }
        table("Waking, over ssh on loopback", {"codex": medians(arms, 20)})


def footprint() -> None:
    with World(real=True) as w:
        w.start("claude", "codex", "-n", 3)
        for mail in w.orca("send", "@all", "hello"):
            w.wait_receipt(mail)
        print(
            f"\nResident memory with 4 agents: orca {resident_mb(w, lambda argv: argv[0] == 'cat' or argv[0].endswith('orca')):.1f} MB",
            end="",
        )
    with World(real=True) as w:
        w.tmux("new", "-d", "-x", 200, "-y", 50, "cat")
        for kind in ("claude", "codex", "codex", "codex"):
            under_hcom(w, kind)
        print(f", hcom {resident_mb(w, lambda argv: argv[0].endswith('hcom')):.1f} MB.")
    with World() as w:
        w.start("claude", "claude", "-n", 15)
        time.sleep(3)
        pids = [w.courier(), int(w.tmux("display", "-p", "#{pid}"))]

        def cpu() -> float:
            ticks = (Path(f"/proc/{pid}/stat").read_text().rsplit(") ", 1)[1].split()[11:15] for pid in pids)
            return sum(int(tick) for four in ticks for tick in four) / os.sysconf("SC_CLK_TCK")

        before = cpu()
        time.sleep(50)
        print(
            f"Idle CPU with 16 agents (the courier, its tmux calls and the tmux server): {(cpu() - before) * 2:.2f}% of a core."
        )
