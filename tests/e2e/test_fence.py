"""What runs for agents can write only its own tree, and reaches nothing of the person's."""

import shutil
import socket
import tempfile
from pathlib import Path

import pytest

from rig.results import done, files, give
from rig.trees import create, shell, tool
from rig.world import until

CONNECT = '/usr/bin/python3 -c "import socket; s = socket.socket(socket.{}); s.connect({!r})"'


def merge_with(w, line, ok=0):
    w.git("config", "orca.check", line)
    return tool(w, "merge", "job", ok=ok)


@pytest.fixture
def job(w):
    w.write(create(w) / "work", "x")
    return w


def test_a_check_cannot_write_outside_reach_the_team_or_leave_a_process(w):
    with socket.socket(socket.AF_UNIX) as agent, socket.create_server(("127.0.0.1", 0)) as server:
        agent.bind(str(w.home / "agent.sock"))
        agent.listen()
        w.start("claude", "claude", "--worktree")
        attempts = [
            "touch ~/escaped",
            "touch $ORCA_ROOT/escaped",
            "touch $ORCA_ROOT/.orca/worktree/worker-1/escaped",
            "git -C $ORCA_ROOT config orca.check true",
            "git -C $ORCA_ROOT branch escaped",
            "touch $ORCA_ROOT/.git/hooks/escaped",
            "mount -o remount,rw,bind / && touch ~/escaped",
            f"tmux -S {w.socket} list-panes",
            f"cat {w.team['dir']}/store.db",
            f"orca --team {w.team['name']} send lead escaped",
            f"kill -0 {w.courier()}",
            CONNECT.format("AF_UNIX", str(w.home / "agent.sock")),
            CONNECT.format("AF_INET", server.getsockname()),
        ]
        own = "touch own /tmp/own $TMPDIR/own $XDG_CACHE_HOME/own"
        lines = [f"({line}) >/dev/null 2>&1 && echo GOT THROUGH: {n}" for n, line in enumerate(attempts)]
        w.git("config", "orca.check", "\n".join([*lines, "setsid sleep 987 &", f"{own} && echo TRIED ALL"]))
        log = w.orca("show", done(w, "Work", "touch work"))["log"]
        assert log.splitlines()[1:] == ["TRIED ALL"]
        assert ["sleep", "987"] not in [argv[:2] for argv in w.processes().values()]
        # Each would have worked outside.
        assert all(w.run("sh", "-c", line).returncode == 0 for line in attempts[-6:])


def test_a_socket_that_goes_while_the_fence_is_built_fails_no_command_and_repeats_none(w):
    sockets = w.home / "sockets"
    sockets.mkdir()
    w.script("bwrap", f'#!/bin/sh\nrm -f {sockets}/*\nexec {shutil.which("bwrap")} "$@"\n')
    w.start("fake", "cat", "--worktree", "--unattended")
    fence, tree = Path(w.team["dir"], "agents/worker-1/fence.json"), w.repo / ".orca/worktree/worker-1"
    with socket.socket(socket.AF_UNIX) as passing:
        passing.bind(str(sockets / "passing"))
        ran = w.run(
            "orca", "fenced", fence, "--", "sh", "-c", "tee -a log; echo ERR >&2; exit 1", stdin="IN", cwd=tree, ok=1
        )
    assert (ran.stdout, ran.stderr, (tree / "log").read_text()) == ("IN", "ERR\n", "IN")
    assert not list(sockets.iterdir())


def test_a_failure_that_the_fence_causes_names_the_setting_that_lets_it_through(job):
    w = job
    with socket.create_server(("127.0.0.1", 0)) as server:
        line = f"touch ~/data/x && {CONNECT.format('AF_INET', server.getsockname())}"
        (w.home / "data").mkdir()
        assert "git config --add orca.writable PATH" in merge_with(w, line, ok=1)
        w.git("config", "orca.writable", "~/data")
        assert "git config orca.network true" in merge_with(w, line, ok=1)
        w.git("config", "orca.network", "true")
        assert "the check passed" in merge_with(w, line)


def test_no_setting_opens_the_repository_the_store_or_tmux(job):
    w = job
    w.start("fake", "fake", "-n", 0)
    w.git("config", "orca.writable", w.root)
    closed = f"! touch $ORCA_ROOT/.git/x && ! test -e {w.team['dir']}/store.db && ! tmux -S {w.socket} list-panes"
    assert "the check passed" in merge_with(w, f"touch ~/allowed && {closed}")


@pytest.mark.parametrize("by", [None, "lead"])
def test_setup_and_teardown_are_fenced_whoever_asks_and_only_setup_has_the_network(w, by):
    with socket.create_server(("127.0.0.1", 0)) as server:
        connect = CONNECT.format("AF_INET", server.getsockname())
        w.git("config", "orca.setup", f"! touch ~/escaped && ! git config a.b c && {connect} && touch ready")
        w.git("config", "orca.teardown", f"! touch ~/escaped && ! {connect} && test -e ready")
        w.start("claude", "claude", "-n", 0)
        w.say("worktree", "create", "job", by=by)
        assert "removed job" in w.say("worktree", "remove", "job", by=by)
    w.git("config", "orca.setup", "touch ~/escaped")
    assert "orca.writable" in w.say("spawn", "x", "--worktree", "job", by=by, ok=1)


def test_a_setup_can_check_out_submodules_for_a_worker_and_for_the_check(w):
    w.git("config", "--global", "protocol.file.allow", "always")
    shell(w, "git clone -q . ../lib; git submodule -q add ../lib lib; git commit -qm lib")
    w.git("config", "orca.setup", "git submodule update --init")
    w.git("config", "orca.check", "test -e lib/README.md && git status")
    tree = create(w)
    for name in "ab":
        shell(w, f"cp lib/README.md {name}", tree)
        assert "the check passed" in tool(w, "merge", "job")


def test_filters_and_merge_drivers_run_for_agents_in_the_fence(w):
    name = "it's $(touch x) 100%f.txt"
    w.commit({"strip.sh": "cat\n", name: "1\n2\n3\n4\n5\n", ".gitattributes": "*.txt filter=strip merge=own\n"})
    w.git("config", "filter.strip.clean", "cat | sh strip.sh %f")
    w.git("config", "merge.own.driver", "touch ~/escaped; git merge-file %A %O %B && echo merged >> %A")
    w.start("claude", "claude", "--worktree")
    strip = 'touch ~/escaped $ORCA_ROOT/escaped; test -e \\"\\$1\\" && grep -v OUT'
    task = done(w, "Edit", f'echo "{strip}" > strip.sh; sed -i "s/1/one\\nOUT/" *.txt')
    w.commit({name: "1\n2\n3\n4\nfive\n"})
    w.orca("land", task, by="lead")
    until(lambda: w.task(task)["landed"])
    assert w.git("show", f"main:{name}").split() == ["one", "2", "3", "4", "five", "merged"]
    assert not list(w.root.glob("*/escaped"))


def test_a_repository_and_a_home_in_the_temporary_folder_work(w):
    with tempfile.TemporaryDirectory(dir="/tmp") as scratch:
        w.run("cp", "-a", w.repo, w.home, scratch)
        w.repo, w.env["HOME"] = Path(scratch, "repo"), f"{scratch}/home"
        w.git("config", "orca.check", "git log -1 && test -e $ORCA_ROOT/README.md && ! touch ~/x && touch /tmp/x")
        w.start("claude", "claude", "--worktree")
        w.wait_task(give(w, "Work", "touch work", how=("--land",)), "done")
        assert files(w) == {"work"}
        w.say("stop", "--yes")
        until(lambda: not w.processes())
