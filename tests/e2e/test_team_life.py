"""A running team outlives mistakes, cleaners and upgrades, and says so when it cannot deliver."""

import json
import os
import shutil
import signal
from pathlib import Path

import pytest

from rig.world import BINARIES, TOOLS, stays, until

RELEASED = TOOLS / "released-0.1/bin"
NAMES = ["orca", "tmux-bridge", "orca-worktree"]


def mail_flows(w, text):
    w.wait_receipt(w.orca("send", "worker-1", text, by="lead"))
    assert w.heard("worker-1").count(text) == 1


def install(w, source, folder):
    """Puts a copy of orca first on PATH, as a package manager would."""
    target = w.root / folder
    target.mkdir(exist_ok=True)
    for name in NAMES:
        shutil.copy(source / name, target / "new")
        (target / "new").rename(target / name)
    w.env["PATH"] = f"{target}:{w.env['PATH']}"
    return target


def test_a_typo_in_the_config_stops_no_mail_and_the_person_is_told(w):
    w.config("[profiles.mine]\nkind = 'claude'")
    w.start("mine", "mine")
    w.config("[profiles.mine]\nknid = 'claude'")
    w.kill(w.courier())
    mail_flows(w, "AFTER-THE-TYPO")
    for command in ("ps", "who", "inbox", "doctor"):
        until(
            lambda command=command: (
                "line 2: unknown field `knid`" in (d := w.run("orca", command, ok=None)).stdout + d.stderr
            )
        )
    w.config("[profiles.mine]\nkind = 'claude'")
    until(lambda: w.orca("ps")[0]["fault"] is None)


def test_a_team_without_a_courier_says_so_everywhere(w):
    w.start()
    w.end_courier()
    assert "stalled" in w.say("ps") and "no mail is delivered" in w.say("who")
    assert "no mail is delivered" in w.say("doctor", ok=1) and "no mail is delivered" in w.say("inbox")


def test_a_stop_that_is_cut_short_leaves_a_team_that_can_run(w):
    w.start()
    courier = w.freeze_courier()
    stopping = w.background("orca", "stop", "--yes")
    until((Path(w.team["dir"]) / "stop").exists)
    stopping.send_signal(signal.SIGINT)
    stopping.wait()
    w.kill(courier)
    w.say("--detach")
    mail_flows(w, "AFTER-THE-STOP")


@pytest.mark.parametrize("has_courier", [True, False])
def test_a_deleted_socket_is_made_again_and_no_second_team_starts(w, has_courier):
    w.start()
    if not has_courier:
        w.end_courier()
    shutil.rmtree(Path(w.socket).parent)
    w.say("--detach")
    mail_flows(w, "AFTER-THE-CLEANER")
    assert [len(w.logged(name, "pid")) for name in ("lead", "worker-1")] == [1, 1]


def test_mail_flows_when_the_installed_orca_is_replaced_and_deleted(w):
    old = install(w, BINARIES, "v1")
    w.start()
    install(w, BINARIES, "v2")
    shutil.rmtree(old)
    w.kill(w.courier())
    mail_flows(w, "AFTER-THE-UPGRADE")
    w.say("--detach")
    mail_flows(w, "ON-THE-NEW-ONE")
    assert (Path(w.team["dir"]) / "bin/orca").samefile(w.root / "v2/orca")


def test_saved_sessions_are_not_restored_into_the_teams_server(w):
    # As tmux-continuum does it: the option is read while the config loads, and the script's path a second later.
    restore = w.script("restore", f"#!/bin/sh\ntmux kill-session -t {w.repo.name}\n")
    plugin = w.script(
        "continuum",
        f'#!/bin/sh\n(sleep 1; "$(tmux show -gqv @resurrect-restore-script-path)"; touch {w.logs}/ran) >/dev/null 2>&1 &\n',
    )
    w.write(
        "~/.tmux.conf", f"set -g @continuum-restore on\nset -g @resurrect-restore-script-path {restore}\nrun {plugin}\n"
    )
    w.start()
    until((w.logs / "ran").exists)
    mail_flows(w, "AFTER-THE-PLUGIN")


def test_mail_between_teams_waits_out_an_outage_and_replies_find_their_way(w):
    w.start()
    first, other = w.team, w.orca("--new", "--lead", "claude", "-n", 0, "--detach")
    there = {"ORCA_SESSION": other["name"], "ORCA_AGENT": "lead"}
    for _ in range(3):
        w.say("send", "--team", other["name"], "--fyi", "lead", "so that the ids differ")
    asked = w.orca("ask", f"{other['name']}/lead", "WHICH-PORT", by="lead")
    record = Path(other["dir"]) / "team.json"
    record.rename(record.with_suffix(".away"))
    w.say("approve", "--team", first["name"], asked["id"])
    stays(lambda: w.orca("show", "--team", first["name"], asked["id"])["state"] == "queued")
    record.with_suffix(".away").rename(record)
    w.wait_heard("lead", "WHICH-PORT")
    reply = json.loads(w.run("orca", "--json", "reply", 4, "PORT-EIGHTY", env=there).stdout)
    w.say("approve", "--team", other["name"], reply["id"])
    w.wait_heard("lead", f"reply to #{asked['id']} from {other['name']}/lead")


@pytest.mark.skipif(not RELEASED.exists(), reason="release 0.1 is not built; run scripts/test in a whole clone")
@pytest.mark.parametrize("how", ["in place", "old courier dies first", "into a new folder"])
def test_an_upgrade_from_the_first_release_under_a_running_team(w, how):
    old = install(w, RELEASED, "v1")
    w.start()
    mail_flows(w, "BEFORE")
    running = w.orca("task", "add", "--to", "worker-1", "UNDER-WAY", by="lead")
    approved, closed = (
        w.orca("task", "add", "--gate", "--after", running["id"], text, by="lead") for text in ("YES", "NOT-YET")
    )
    w.say("inbox")
    w.say("approve", approved["id"])
    w.wait_heard("worker-1", "UNDER-WAY")
    courier = w.courier()

    install(w, BINARIES, "v2" if how == "into a new folder" else "v1")
    if how == "into a new folder":
        shutil.rmtree(old)
    elif how == "old courier dies first":
        os.kill(courier, signal.SIGKILL)
        until((Path(w.team["dir"]) / "store.db").exists)
    w.run("orca", "who", env={"ONE_WORKERS_KEY": "x"})
    mail_flows(w, "AFTER")
    assert b"ONE_WORKERS_KEY" not in Path(f"/proc/{until(w.courier)}/environ").read_bytes()
    w.wait_heard("worker-1", f"You were restarted. Carry on with task {running['id']}")
    w.say("done", "finished", by="worker-1")
    w.wait_task(approved["id"], "running")
    assert "gate" in w.task(closed["id"])["reason"] and w.heard("worker-1").count("BEFORE") == 1
    # Each agent is started again in its conversation, with a folder of its own.
    until(lambda: all((Path(w.team["dir"]) / "agents" / name / "outbox").exists() for name in ("lead", "worker-1")))
    assert "store sound" in w.say("doctor") and courier not in w.processes()
