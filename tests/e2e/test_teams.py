"""Starting, finding, stopping and deleting teams."""

import json
import shutil
import signal
import sqlite3
from pathlib import Path

import pytest

from rig.world import World, stays, until


def started(w, name):
    return until(lambda: w.logged(name, "pid"))[-1]


def test_a_team_has_labelled_panes_and_its_environment(w):
    w.start("claude", "fake", "-n", 2, "-w", "code", "--", "first", "prompt")
    assert w.tmux("list-panes", "-F", "#{@name}").split() == ["repo-lead", "repo-worker-1", "repo-worker-2"]
    common = {
        "ORCA": "1",
        "ORCA_SESSION": "repo",
        "ORCA_ROOT": str(w.repo),
        "ORCA_WORKTREE": "0",
        "ORCA_WORKFLOW": "code",
    }
    own = {
        "lead": {"ORCA_ROLE": "lead", "ORCA_PEER": "repo-worker-1", "ORCA_WORKERS": "repo-worker-1,repo-worker-2"},
        "worker-2": {"ORCA_ROLE": "worker", "ORCA_PEER": "repo-lead", "ORCA_WORKER_ID": "2"},
    }
    for name, wanted in own.items():
        env = started(w, name)["env"]
        assert {key: value for key, value in env.items() if key.startswith("ORCA")} == common | wanted | {
            "ORCA_AGENT": name
        }
    w.wait_heard("lead", "first prompt")
    assert "orca skills get orca-code" in w.logged("lead", "primer")[0]["primer"]
    assert Path(w.team["dir"]).stat().st_mode & 0o777 == 0o700
    assert [(a["name"], a["role"], a["kind"], a["lead"], a["branch"]) for a in w.orca("who")][1] == (
        "worker-1",
        "worker",
        "fake",
        "lead",
        "main",
    )


def test_orca_again_goes_back_to_the_same_team(w, at_once):
    names = at_once(3, lambda _: w.orca("--lead", "claude", "--worker", "claude", "--detach")["name"])
    assert names == ["repo"] * 3
    w.start()
    (w.repo / "sub").mkdir()
    assert w.run("orca", "--detach", cwd=w.repo / "sub").stdout == "repo\n" and len(w.logged("lead", "pid")) == 1
    assert "orca --new" in w.say("--lead", "fake", "--detach", ok=1)


def test_the_defaults_are_whatever_is_installed(w):
    w.team = w.orca("--detach")
    assert [agent["kind"] for agent in w.orca("who")] == ["claude", "claude"]
    assert "npm install -g @openai/codex" in w.say("--new", "--worker", "codex", "--detach", ok=1)
    assert [team["name"] for team in w.orca("ps")] == ["repo"]


def test_several_teams_in_a_folder_must_be_named(w):
    w.start("fake", "fake")
    assert w.orca("--new", "--lead", "fake", "-n", 0, "--detach")["name"] == "repo-2"
    for command in (["who"], ["stop"], ["--detach"]):
        assert "repo, repo-2" in w.say(*command, ok=1)
    assert len(w.orca("who", "--team", "repo-2")) == 1 and len(w.orca("who", by="lead")) == 2
    assert "only in its own team" in w.say("who", "--team", "repo-2", by="lead", ok=1)


def test_stop_rm_and_prune_keep_what_is_unfinished(w):
    w.start("fake", "fake")
    w.orca("task", "add", "--to", "worker-1", "work")
    assert "is running" in w.say("rm", "repo", ok=1) and "--yes" in w.say("stop", ok=1)
    assert "only the person" in w.say("stop", "--yes", by="lead", ok=1)
    w.say("stop", "--yes")
    until(lambda: not w.processes())
    assert [(team["running"], team["courier_pid"]) for team in w.orca("ps")] == [(False, None)]
    assert w.orca("send", "lead", "later")["reason"] == "exited"
    assert "kept repo" in w.say("prune") and "--force" in w.say("rm", "repo", ok=1)
    w.say("rm", "repo", "--force")
    w.start()
    w.say("stop")
    assert w.say("prune") == "deleted repo\n" and w.orca("ps") == []


def test_panes_stay_readable_as_the_team_grows(w):
    w.start("fake", "fake", "-n", 9)
    panes = [
        line.split()
        for line in w.tmux("list-panes", "-a", "-F", "#{window_index} #{pane_width} #{pane_height}").splitlines()
    ]
    assert len(panes) == 10 and len({window for window, *_ in panes}) == 3
    assert all(int(width) >= 70 and int(height) >= 15 for _, width, height in panes)


@pytest.mark.skipif(not shutil.which("fish"), reason="fish is not installed")
def test_agents_start_when_the_shell_is_fish(w):
    w.env["SHELL"] = shutil.which("fish")
    w.start("claude", "fake '$a (b) \"c\"'")
    assert started(w, "worker-1")["argv"][1:] == ['$a (b) "c"']
    w.wait_receipt(w.orca("send", "lead", "hello"))


def test_long_and_odd_paths():
    with World(folder="d" * 120 + "/C#Sharp #(touch x) it's; " + "e" * 70) as w:
        for name, length in (("TMPDIR", 120), ("XDG_STATE_HOME", 150)):
            w.env[name] = str(w.root / ("t" * length))
            Path(w.env[name]).mkdir()
        w.start()
        w.wait_receipt(w.orca("send", "lead", "hello", by="worker-1"))
        assert started(w, "lead")["cwd"] == str(w.repo)


def in_tmux(w, pane):
    return {"TMUX": w.tmux("display", "-p", "#{socket_path},#{pid},0"), "TMUX_PANE": pane}


def test_inside_the_persons_tmux(w):
    stale = {
        "ORCA_SESSION": "other",
        "ORCA_AGENT": "worker-9",
        "ORCA_WORKFLOW": "old",
        "API_KEY": "old-key",
        "GONE": "1",
    }
    pane = w.run(
        "tmux", "-S", w.socket, "new", "-dP", "-F", "#{pane_id}", "-x", 200, "-y", 50, "sleep", 999, env=stale
    ).stdout.strip()

    def own_setup():
        return [
            w.tmux(*words)
            for words in (
                ["show", "-g"],
                ["show", "-gw"],
                ["show", "-s"],
                ["show"],
                ["show", "-w", "-t", pane],
                ["list-keys"],
                ["showenv", "-g"],
            )
        ]

    before, env = own_setup(), in_tmux(w, pane) | {"API_KEY": "new-key"}
    w.run("orca", "--lead", "claude", "--worker", "claude", env=env)
    w.team = w.orca("ps")[0]
    assert w.team["socket"] == w.socket and w.tmux("list-windows", "-a", "-F", "#{window_panes}").split() == ["1", "2"]
    w.orca("spawn", "more", "--name", "late", "--keep-open", by="lead")
    for name in ("lead", "late"):
        got = started(w, name)["env"]
        assert (got["ORCA_AGENT"], got["ORCA_SESSION"], got["API_KEY"]) == (name, "repo", "new-key")
        assert "ORCA_WORKFLOW" not in got and "GONE" not in got
    assert not [argv for argv in w.processes().values() if "new-key" in " ".join(argv)]
    assert w.run("grep", "-rl", "-D", "skip", "new-key", w.home, ok=1).stdout == ""

    until(lambda: "idle" in w.tmux("display", "-p", "-t", w.pane("lead"), "#{@orca_status}"))
    assert own_setup() == before
    w.run("orca", "stop", "--yes", env=env)
    assert w.tmux("list-panes", "-a", "-F", "#{pane_id}") == pane and own_setup() == before


def test_identity_never_comes_from_the_pane(w):
    w.start()
    env = in_tmux(w, w.pane("lead"))
    for name in ("lead", "worker-1"):
        assert (
            json.loads(w.run("orca", "send", "human", "x", "--json", env=env | w.as_agent(name)).stdout)["from"] == name
        )
    assert "orca join" in w.run("orca", "send", "lead", "x", env=env | {"CODEX_THREAD_ID": "1"}, ok=1).stderr


@pytest.mark.parametrize("how", ["restart", "respawn"])
def test_a_shell_with_an_agents_old_pane_id_gets_nothing(w, how):
    w.start("fake", "fake", "-n", 0)
    pane = w.pane("lead")
    if how == "restart":
        courier = w.freeze_courier()
        w.tmux("kill-server")
        until(lambda: not w.run("tmux", "-S", w.socket, "new", "-d", "cat", ok=None).returncode)
        w.kill(courier, signal.SIGCONT)
    else:
        w.tmux("respawn-pane", "-k", "-t", pane, "cat")
    sent = w.orca("send", "lead", "hello")
    w.wait_receipt(sent, "exited")
    stays(lambda: "hello" not in w.screen(pane))


def test_a_damaged_or_newer_store_is_named_and_left_as_it_is(w):
    w.start("claude", "claude", "-n", 0)
    w.say("stop")
    store = Path(w.team["dir"]) / "store.db"
    db = sqlite3.connect(store)
    db.execute("PRAGMA user_version = 99")
    db.close()
    sound = store.read_bytes()
    for content, words in [(sound, "upgrade orca"), (b"rubbish " * 1000, "damaged"), (b"", "empty")]:
        store.write_bytes(content)
        for command in (["send", "lead", "x"], ["who"], ["--detach"], ["rm", "repo"], ["doctor"]):
            assert words in w.say(*command, ok=1) or (command, words) == (["doctor"], "damaged")
        assert store.read_bytes() == content


def test_a_full_disk_is_a_clear_error_and_loses_nothing(w):
    w.start("fake", "fake", "-n", 0)
    kept = w.orca("send", "human", "kept", by="lead")
    full = w.run("sh", "-c", "trap '' XFSZ; ulimit -f 400; orca send lead -", stdin="x" * 2_000_000, ok=1)
    assert "nothing was stored; free some disk space" in full.stderr
    assert [entry["id"] for entry in w.orca("log") if "id" in entry] == [kept["id"]]
    w.wait_receipt(w.orca("send", "lead", "afterwards"), "typed")


def test_a_lead_that_dies_at_once_fails_the_start(w):
    assert "has exited" in w.say("--lead", "false", "--worker", "fake", "--detach", ok=1)


def test_prune_keeps_quiet_mail_and_what_a_list_has_landed(w):
    w.start()
    w.orca("send", "worker-1", "for later", "--fyi")
    w.say("stop")
    w.write("TODO.md", "- <<orca done x>>\n")
    w.say("backlog", "TODO.md", "--agent", "claude")
    assert w.say("prune").count("kept ") == 2
    (w.repo / "TODO.md").unlink()
    assert "deleted repo-backlog" in w.say("prune")
