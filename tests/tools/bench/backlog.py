"""A backlog from the command to its report, beside the time that its work and its last check take."""

import contextlib
import time
from pathlib import Path

from rig.world import World

# Items take turns at these, so that the project is no larger after a long list than after a short one.
FILES = 50


def night(w: World, items: int, work: str, check: str) -> tuple[float, float]:
    """Its time in ms, and the most memory in kB that the courier and the command had between them."""
    w.git("config", "orca.check", check)
    w.write(
        "TODO.md",
        "".join(f"- [ ] Item {n} <<{work}; echo {n} > item-{n % FILES}; orca done x>>\n" for n in range(items)),
    )
    began, peaks = time.perf_counter(), {"courier": 0, "backlog": 0}
    running = w.background("sh", "-c", f"exec orca backlog TODO.md --agent claude -n 4 > {w.logs}/said 2>&1")
    pids = {"backlog": running.pid}
    while running.poll() is None:
        with contextlib.suppress(OSError, IndexError, StopIteration):
            pids["courier"] = int(next(w.home.glob(".local/state/orca/*/courier.pid")).read_text())
            for name, pid in pids.items():
                peaks[name] = int(Path(f"/proc/{pid}/status").read_text().split("VmHWM:")[1].split()[0])
        time.sleep(0.05)
    taken = (time.perf_counter() - began) * 1000
    assert running.returncode == 0, (w.logs / "said").read_text()[-3000:]
    assert len(w.git("ls-tree", "--name-only", "backlog-todo").split()) == min(items, FILES) + 1
    assert int(w.git("rev-list", "--count", "main..backlog-todo")) == items
    return taken, sum(peaks.values())


def backlog() -> None:
    with World() as w:
        taken, _ = night(w, 32, "sleep 5", "sleep 1")
    print(f"\n32 items of 5 s on 4 workers, behind a 1 s check: {taken / 41_000:.2f}x the ideal 41 s", flush=True)


def long_backlog() -> None:
    with World() as short, World() as long:
        (few, small), (many, large) = night(short, 100, "true", "true"), night(long, 1000, "true", "true")
    print(f"\n100 items: {few / 100:.0f} ms each, {small / 1000:.1f} MB")
    print(f"1,000 items: {many / 10 / few:.2f}x the time each, {large / small:.2f}x the memory", flush=True)
