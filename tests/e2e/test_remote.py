"""Workers on another machine, through a real sshd on loopback."""

import json
import re
from pathlib import Path

import pytest

from rig.host import SSHD, Host
from rig.model import sh
from rig.results import check, script, subjects
from rig.terminal import Terminal
from rig.world import World, settles, stays, until

pytestmark = pytest.mark.skipif(not SSHD, reason="sshd is not installed")


@pytest.fixture
def host(w):
    with World(folder="far away") as far:
        w.start("claude", "claude", "-n", 0)
        yield Host(w, far)
        print(far.describe())


def spawn(w, text, *more):
    return w.orca("spawn", text, "--on", "box", "--name", "far", *more, by="lead")


def there(host, *args):
    """Runs orca as the remote worker."""
    return host.far.run("orca", *args, env={"ORCA_SESSION": "repo", "ORCA_AGENT": "far"}).stdout


def test_a_remote_worker_is_a_worker(w, host):
    task = spawn(w, "<<orca ask lead which>>")
    w.wait_heard("lead", "question from far")
    w.orca("reply", re.search(r"orca reply (\d+)", w.heard("lead"))[1], "<<hold>>", by="lead")
    host.far.wait_heard("far", "reply to #2 from lead]\n<<hold>>")
    w.wait_state("far", "working")
    assert (
        w.agent("far")["host"] == "box"
        and "lead" in there(host, "who")
        and "<<hold>>" in w.say("tail", "far", by="lead")
    )

    large = w.orca("send", "far", "-", stdin="界" * 100_000, by="lead")
    there(host, "done", "REPORTED")
    (host.far.logs / "release").touch()
    w.wait_receipt(large)
    assert Path(re.search(r"Read (\S+)\)", host.far.heard("far"))[1]).read_text() == "界" * 100_000
    assert w.wait_task(task["id"], "done")["report"] == "REPORTED"
    until(lambda: w.agent("far")["closed"])

    follow_up = w.orca("send", "far", "more", by="lead")["purpose"]["task"]["task"]
    w.wait_heard("lead", f"far ended its turn with task {follow_up} still open")
    terminal = Terminal(w, "orca", "attach", "far")
    terminal.sees("far idle")
    host.far.signal("far", 9)
    w.wait_heard("lead", f"task {follow_up} FAILED, report from orca]\nfar was killed")
    w.orca("task", "retry", follow_up, by="lead")
    w.wait_state("far", "idle")
    w.say("close", "far", by="lead")
    assert w.task(follow_up)["state"] == "cancelled"
    assert "ok" in re.search(r".*host box.*", w.say("doctor"))[0]
    w.say("stop", "--yes")
    until(lambda: not host.far.orca("ps")[0]["running"])


def test_work_goes_out_from_an_unpushed_commit_and_comes_home(w, host):
    w.commit({"unpushed": "here first"})
    w.orca("spawn", "<<cp unpushed earlier>><<orca done x>>", "--worktree", "near", by="lead")
    spawn(w, "<<cp earlier made>><<orca done x>>", "--worktree", "job", "--after", 1)
    w.wait_heard("lead", "uncommitted: made")
    until(lambda: w.agent("far")["closed"])
    assert "kept job" in w.say("worktree", "clean")
    w.say("worktree", "merge", "job", by="lead")
    assert (w.repo / "made").read_text() == "here first"
    assert "removed job" in w.say("worktree", "clean") and not (host.far.repo / ".orca").exists()


def test_a_remote_result_is_checked_here_and_sent_back_there(w, host):
    check(w)
    script(
        host.far,
        "Far",
        "echo far > README.md; touch bad; orca done x; touch late",
        "rm bad late",
        "echo both > README.md",
    )
    script(host.far, "Next", "ls > saw")
    first = spawn(w, "Far", "--worktree", "job")["id"]
    assert w.wait_task(first, "done")["returns"] == 1 and "+far" in w.say("diff", first, by="lead")
    w.commit({"README.md": "near\n", "near": "x"})
    assert "conflicts with main" in w.say("land", first, ok=1)
    until(lambda: w.task(first)["landed"])
    w.wait_task(w.orca("task", "add", "Next", "--to", "far", "--land", by="lead")["id"], "done")
    assert subjects(w)[1:] == ["Far", "Next"] and w.git("show", "main:README.md", "main:saw").split()[:3] == [
        "both",
        "README.md",
        "near",
    ]
    until(lambda: w.heard("lead").count("done, report from far") == 3)
    assert "still open" not in w.heard("lead")
    w.say("close", "far")
    assert w.say("worktree", "clean") == "removed job\n" and host.far.git("for-each-ref", "refs/orca/results") == ""


def test_while_the_link_is_down_nothing_fails_and_mail_queues_at_both_ends(w, host):
    task = spawn(w, "<<hold>>", "--keep-open", "--worktree", "job")
    host.far.wait_heard("far", "hold")
    host.down()
    w.wait_state("far", "unknown")
    sent = w.orca("send", "far", "OUTWARD", by="lead")
    there(host, "done", "HOMEWARD")
    (host.far.logs / "release").touch()
    settles(lambda: w.receipt(sent) == "link" and w.task(task["id"])["state"] == "running" and not w.heard("lead"))
    assert "cannot fetch" in w.say("worktree", "sync", "job", ok=1)
    host.up()
    w.wait_receipt(sent)
    w.wait_heard("lead", "HOMEWARD")


def test_a_thousand_messages_survive_twenty_cuts(w, host):
    spawn(w, "<<orca done ready>>", "--keep-open")
    w.wait_heard("lead", "ready")
    for n in range(500):
        w.orca("send", "far", f"out-{n}-")
        there(host, "send", "lead", f"home-{n}-")
        if n % 25 == 12:
            host.cut()
    for world, name, word in ((host.far, "far", "out"), (w, "lead", "home")):
        world.wait_heard(name, f"{word}-499-")
        assert re.findall(rf"{word}-(\d+)-", world.heard(name)) == [str(n) for n in range(500)]


def test_a_host_is_not_trusted_and_must_have_the_same_version(w, host):
    w.orca("spawn", "<<hold>>", "--name", "near", by="lead")
    spawn(w, "<<hold>>")
    w.wait_state("far", "working")

    def mail(number, sender, purpose="text"):
        flags = {"status": "queued", "wake": True, "urgent": False, "open": False, "hops": 0, "looped": False, "at": 0}
        route = {"id": number, "from": sender, "to": {"Party": "lead"}}
        return {"Mail": route | flags | {"purpose": purpose, "body": f"BODY-{number}"}}

    closed = {"state": "exited", "closed": True, "delivery": "Hooks", "in_turn": False, "awaited_by": []}
    report = {"report": {"task": 1, "attempt": 1, "failed": False, "evidence": ""}}
    records = [
        mail(901, "human"),
        mail(902, "near"),
        mail(903, "far", report),
        {"Agents": [{"name": "near", "role": "worker", "kind": "x", "session": closed}]},
        mail(904, "far"),
    ]
    host.far.write(
        host.far.logs / "records", "a login banner\n" + "".join(json.dumps(record) + "\n" for record in records)
    )
    host.far.script("orca", f"#!/bin/sh\ncat {host.far.logs}/records; exec cat >/dev/null\n")
    host.cut()
    w.wait_heard("lead", "BODY-904")
    assert re.findall(r"BODY-\d+", w.heard("lead")) == ["BODY-903", "BODY-904"]
    assert w.task(1)["state"] == "running" and not w.agent("near")["closed"]

    host.far.script(
        "orca", f'#!/bin/sh\nshift 2; exec {w.run("sh", "-c", "command -v orca").stdout.strip()} link 0.0.0 "$@"\n'
    )
    assert "install the same version on both" in w.say("spawn", "x", "--on", "box", ok=1) and len(w.orca("who")) == 3


def test_a_claude_lead_and_a_remote_sandboxed_codex_finish_and_merge(real):
    with World(real=True) as far:
        Host(real, far)
        real.start("claude", "codex", "-n", 0)
        real.model.on("GO", sh("orca spawn JOB --on box --worktree job"), "Dispatched.")
        far.model.on("]\nJOB", sh("echo remote > made; touch ~/escaped; orca done REPORTED"))
        real.model.on("REPORTED", sh("orca-worktree merge job"), "Merged.")
        real.prompt("lead", "GO")
        real.wait_screen("lead", "Merged.")
        assert real.git("show", "main:made") == "remote" and not (far.home / "escaped").exists()


def test_a_refused_login_is_not_tried_over_and_over(w, host):
    spawn(w, "<<hold>>")
    w.wait_state("far", "working")
    w.script("ssh", f"#!/bin/sh\necho tried >> {w.logs}/logins; echo 'Permission denied (publickey).' >&2; exit 255\n")
    host.cut()
    until(lambda: "box refuses the login" in w.say("log"))
    stays(lambda: (w.logs / "logins").read_text() == "tried\n")
