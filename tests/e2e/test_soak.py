"""Load on real tmux, while senders, hooks, agents and the courier are killed at random.

The full run: ORCA_SOAK=64,100000 scripts/test tests/e2e/test_soak.py -s
"""

import collections
import contextlib
import os
import random
import re
import signal
import sqlite3
import subprocess
import threading
import time
from pathlib import Path

from rig.world import until

AGENTS, MESSAGES = map(int, os.environ.get("ORCA_SOAK", "8,2000").split(","))
SENDERS = 4


def test_soak(w, at_once):
    w.start("claude", "claude", "-n", AGENTS - 1)
    names = [agent["name"] for agent in w.orca("who")]
    db = sqlite3.connect(Path(w.team["dir"]) / "store.db", isolation_level=None, check_same_thread=False)
    faults, finished, began = collections.Counter(), threading.Event(), time.monotonic()

    def send(sender):
        chance, accepted = random.Random(sender), []
        for n in range(MESSAGES // SENDERS):
            name = chance.choice(names)
            child = subprocess.Popen(
                ["orca", "send", name, f"m-{sender}-{n}-"], env=w.env, cwd=w.repo, stdout=subprocess.DEVNULL
            )
            if chance.random() < 0.01:
                time.sleep(chance.random() * 0.004)
                child.kill()
            assert child.wait() in (0, -signal.SIGKILL)
            accepted += [(name, sender, n)] * (child.returncode == 0)
        return accepted

    def kill_a_hook():
        for _ in range(50):
            for name in names:
                pid = pids[name]
                with contextlib.suppress(OSError):
                    if children := Path(f"/proc/{pid}/task/{pid}/children").read_text().split():
                        crashed.add(name)
                        return w.kill(int(children[0]))
        return None

    def chaos():
        chance = random.Random(1)
        while not finished.wait(0.25):
            name, fault = (
                chance.choice(names),
                chance.choice(["hook"] * 4 + ["courier"] * 2 + ["dialog"] * 2 + ["agent"]),
            )
            if fault == "hook" and not kill_a_hook():
                continue
            if fault == "courier" and (pid := w.courier()):
                w.kill(pid)
            elif fault == "dialog":
                # A dialog that opens between a look and its keystroke is beyond anyone, so it opens when no key is on its way.
                courier = w.freeze_courier()
                until(lambda: not [argv for argv in w.processes().values() if "if-shell" in argv])
                w.kill(pids[name], signal.SIGUSR1)
                w.wait_screen(panes[name], "proceed")
                w.kill(courier)
                time.sleep(0.3)
                w.kill(pids[name], signal.SIGUSR1)
                until(lambda name=name: "proceed" not in w.screen(panes[name]))
            elif fault == "agent":
                crashed.add(name)
                w.kill(pids[name])
                until(lambda name=name: w.tmux("display", "-p", "-t", panes[name], "#{pane_dead}") == "1")
                w.say("--detach")
                pids[name] = until(lambda name=name: {w.logged(name, "pid")[-1]["pid"]} - {pids[name]}).pop()
            faults[fault] += 1

    pids, panes, crashed = (
        {name: w.logged(name, "pid")[-1]["pid"] for name in names},
        {name: w.pane(name) for name in names},
        set(),
    )

    def part(n):
        if n == SENDERS:
            return chaos() or []
        accepted = send(n)
        done.append(n)
        if len(done) == SENDERS:
            finished.set()
        return accepted

    done = []
    accepted = [mail for mails in at_once(SENDERS + 1, part) for mail in mails]

    def drained():
        # Three faults in a row on one agent's rings use them up. Orca then asks the person to type to it.
        for agent in w.orca("who"):
            if agent["reason"] == "unanswered":
                w.tmux("send-keys", "-t", agent["pane"], "hello", "Enter")
                prodded.append(agent["name"])
                until(lambda name=agent["name"]: w.heard(name).count("hello") >= prodded.count(name))
        return not db.execute("SELECT count(*) FROM messages WHERE state != 'delivered'").fetchone()[0]

    prodded = []
    until(drained, 180, "every queue to empty")
    assert len(prodded) * 3 <= sum(faults.values())

    got = {name: [(int(s), int(n)) for s, n in re.findall(r"^m-(\d+)-(\d+)-$", w.heard(name), re.M)] for name in names}
    have = {name: set(mails) for name, mails in got.items()}
    assert [mail for mail in accepted if mail[1:] not in have[mail[0]]] == []
    for name, mails in got.items():
        assert not w.logged(name, "in_dialog") and (len(mails) == len(have[name]) or name in crashed)
        for sender in range(SENDERS):
            firsts = [n for s, n in dict.fromkeys(mails) if s == sender]
            assert firsts == sorted(firsts)
    repeats = sum(len(got[name]) - len(have[name]) for name in names)
    print(
        f"{len(accepted)} messages to {AGENTS} agents in {time.monotonic() - began:.0f} s, {repeats} repeated; faults: {dict(faults)}"
    )
    assert sum(faults.values()) >= 3
