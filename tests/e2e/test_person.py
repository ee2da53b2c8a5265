"""What the person sees and drives, with a tmux client attached."""

import json
import re
import signal

import pytest

from rig.results import check, done, files, wait_for
from rig.terminal import Terminal
from rig.world import BINARIES, PROJECT, VERSIONS, World, settles, until


def test_borders_status_line_bell_and_notify(w):
    w.config(f"""notify = ["sh", "-c", 'echo "$ORCA_NOTICE" >> {w.logs}/notices']""")
    terminal = Terminal(w, "orca", "--lead", "claude", "--worker", "claude", size=(160, 30))
    terminal.sees(r"lead idle.*worker-1 idle")
    w.team = w.orca("ps")[0]
    w.socket = w.team["socket"]
    w.orca("task", "add", "--to", "worker-1", "#[bg=red]#(touch ran) %H <<hold>>", by="lead")
    terminal.sees(re.escape("worker-1 working 1: #[bg=red]#(touch ran) %H"))
    assert "\x1b[36m" in terminal.screen("-e") and "for you" not in terminal.screen()

    terminal.tmux("new-window", "sleep 9999", ";", "set", "-g", "bell-action", "any")
    w.orca("ask", "human", "#(touch ran) 100%d sure?", by="lead")
    until(lambda: terminal.tmux("display", "-p", "-t", ":0", "#{window_bell_flag}") == "1\n")
    terminal.tmux("kill-window")
    terminal.sees(re.escape("lead asks: #(touch ran) 100%d sure?"))
    terminal.press("C-b", "g")
    terminal.sees("orca repo: 1 for you")
    terminal.press("q")
    terminal.sees(r"0:repo\S* 1 for you")

    w.kill(w.courier())
    w.orca("reply", 3, "yes")
    w.orca("done", "x", by="worker-1")
    (w.logs / "release").touch()
    until(lambda: "has finished" in (w.logs / "notices").read_text())
    settles(lambda: len((w.logs / "notices").read_text().splitlines()) == 2 and not list(w.root.rglob("ran")))


@pytest.mark.parametrize("size", [(80, 24), (200, 50)])
def test_the_dashboard_by_keys(w, size):
    w.start("claude", "claude", "-n", 2, "--worktree")
    w.write(".orca/worktree/worker-1/README.md", "a new line \x1b]2;pwned\x07\n")
    first = w.orca("task", "add", "--to", "worker-1", "Parser <<hold>>", by="lead")
    gated = w.orca("task", "add", "--gate", "Ship it", by="lead")
    w.orca("task", "add", "--after", first["id"], "Docs", by="lead")
    w.wait_state("worker-1", "working")
    w.orca("ask", "human", "Which \x1b]2;pwned\x07\x1b[2J colour?", "--options", "red,blue", by="lead")
    w.orca("send", "worker-1", "waits")
    w.signal("worker-2", signal.SIGUSR1)
    w.wait_state("worker-2", "blocked")

    top = Terminal(w, "orca", "top", size=size)
    top.sees(
        r"(?s)3 for you.*> ! worker-2 is at a dialog: .*Do you want.*lead asks.*needs approval.*worker-2 +claude +blocked.*worker-1 +claude +working +\d+s .*orca-w"
    )
    for pattern in (r"waiting .* Docs \(after task 1", r"human > worker-1 +queued \(busy\)", r"(?m)esc to cancel *$"):
        top.sees(pattern)
    top.press("j")
    top.sees(r"(?s)1\. red.*2\. blue")
    top.press("2")
    w.wait_heard("lead", "from human]\nblue")
    top.sees(r"(?s)2 for you.*\n> (lead|worker-2) ")
    top.press("g", "j")
    top.sees(f"> ! task {gated['id']} needs approval")
    top.press("a")
    until(lambda: w.task(gated["id"])["reason"] == "no worker is free")

    top.sees("1 for you")
    top.press("g", "j", "j", "j", "d")
    top.sees(r"(?s)diff of worker-1.*\+a new line ␛\]2;pwned")
    top.press("q", "k", "s", "hello lead", "Enter")
    w.wait_heard("lead", "hello lead")
    assert "pwned" not in top.tmux("display", "-p", "#{pane_title}")

    top.press("j", "Enter")
    top.sees("dashboard")
    assert w.tmux("display", "-p", "#{@name}") == "repo-worker-1"
    top.press("C-b", "d")
    top.sees("> worker-1")
    top.press("q")
    top.sees("status 0")


def test_the_dashboard_lands_sends_back_and_discards_in_any_team(w):
    check(w, "echo CHECKLOG")
    w.start("claude", "claude", "-n", 2, "--worktree")
    done(w, "Parser", "echo first > parser", f"{wait_for('go')}; echo better > parser", how=("--to", "worker-1"))
    junk = done(w, "Junk", "touch junk", how=("--to", "worker-2"))
    top = Terminal(w, "sh", "-c", "cd /; orca top")
    top.sees("2 to land")
    w.say("--new", "--lead", "fake", "-n", 0, "--detach")
    top.sees(r"(?s)orca repo, repo-2:.*repo-2 +lead +fake")
    top.press("Tab", "v")
    top.sees("CHECKLOG")
    top.press("q", "d")
    top.sees(r"\+first")
    assert "\x1b[38;5;2m+first" in top.screen("-e")
    top.press("r", "Make it better", "Enter")
    top.sees(r"> repo +1 sent back")
    (w.logs / "go").touch()
    top.sees(r"> repo +1 done")
    top.press("l")
    top.sees(r"> repo +1 landed")
    top.press("k", "x", "n", "x")
    top.sees(f"Discard task {junk}")
    top.press("y")
    top.sees(f"{junk} cancelled")
    assert files(w) == {"parser"} and w.git("show", "main:parser") == "better"


@pytest.mark.parametrize("tmux", VERSIONS)
def test_a_small_terminal_gets_usable_panes(tmux):
    with World(tmux=VERSIONS[tmux]) as w:
        w.start("claude", "claude", "-n", 4)
        Terminal(w, "orca", size=(80, 24))
        sizes = ("list-panes", "-s", "-F", "#{@name} #{e|>=:#{pane_width},80} #{e|>:#{pane_height},20}")
        wanted = [f"repo-{name} 1 1" for name in ("lead", "worker-1", "worker-2", "worker-3", "worker-4")]
        until(lambda: w.tmux(*sizes).splitlines() == wanted, what="a window each")
        w.wait_receipt(w.orca("send", "worker-2", "STILL THERE"))


def test_a_click_selects_a_pane_and_going_to_a_small_one_zooms_it(w):
    w.start()
    terminal = Terminal(w, "orca", size=(120, 30))
    terminal.sees("lead idle.*worker-1 idle")
    terminal.press("-l", "\x1b[<0;100;10M\x1b[<0;100;10m")
    until(lambda: w.tmux("display", "-p", "#{@name} #{window_zoomed_flag}") == "repo-worker-1 0")
    terminal.press("C-b", "d")
    terminal.sees("status 0")
    Terminal(w, "orca", "attach", "lead", size=(120, 30))
    until(lambda: w.tmux("display", "-p", "#{@name} #{window_zoomed_flag}") == "repo-lead 1")


def test_stop_says_a_line_for_each_tree(w):
    w.commit({".gitignore": "*.pyc\n*.log\n"})
    w.start("claude", "claude", "-n", 3, "--worktree")
    for number in range(30):
        w.write(f".orca/worktree/worker-1/part{number}/__pycache__/a.pyc", "x")
        w.write(f".orca/worktree/worker-2/{number}.log", "x")
        w.write(f".orca/worktree/worker-3/{number}.py", "x")
    said = w.say("stop", "--yes")
    assert len(said.splitlines()) == 4 and max(map(len, said.splitlines())) < 250, said
    assert ".pyc" not in said and "orca close" not in said


def test_with_several_teams_there_is_a_picker(w):
    w.start("fake", "fake")
    w.say("--new", "--lead", "fake", "-n", 0, "--detach")
    terminal = Terminal(w, "orca", "stop", "--yes")
    terminal.sees(r"(?s)1\. repo, running.*2\. repo-2, running.*Which team\?")
    terminal.press("2", "Enter")
    until(lambda: [team["running"] for team in w.orca("ps")] == [True, False])


def test_log_follows_and_a_closed_pipe_is_quiet(w):
    w.start("fake", "fake")
    follower = w.background("orca", "log", "--follow", "--json")
    w.orca("send", "human", "FOLLOWED", by="lead")
    assert next(entry for entry in map(json.loads, follower.stdout) if "body" in entry)["body"] == "FOLLOWED"
    big = w.orca("send", "human", "-", stdin="line\n" * 200_000, by="lead")
    assert w.run("bash", "-o", "pipefail", "-c", f"orca show {big['id']} | head -1").stderr == ""


def test_colour_and_control_characters_on_a_terminal(w):
    w.start("fake", "fake")
    w.orca("send", "human", "\x1b]2;pwned\x07", by="lead")
    coloured, plain = (
        Terminal(w, "orca", "who"),
        Terminal(w, "NO_COLOR=1", "sh", "-c", "orca who; orca inbox; orca show 1; sleep 99"),
    )
    coloured.sees("worker-1")
    plain.sees("(?s)pwned.*pwned")
    assert "\x1b[" in coloured.screen("-e") and "\x1b[" not in plain.screen("-e")


def test_doctor_gives_each_problem_its_fix(w):
    w.start()
    assert re.search(r"ok +team repo +running", w.say("doctor"))
    w.end_courier()
    assert "courier is not running, so no mail is delivered; run `orca --team repo --detach`" in w.say("doctor", ok=1)
    w.say("--team", "repo", "--detach")
    w.say("doctor")
    w.config("notify = ['no-such-program']")
    assert "correct `notify`" in w.say("doctor", ok=1)


def test_doctor_names_another_orca_that_comes_first(w):
    (w.bin / "orca").symlink_to(BINARIES / "orca")
    assert "screen reader" not in w.say("doctor")
    (w.bin / "orca").unlink()
    other = w.script("orca", "#!/bin/sh\n")
    assert f"`orca` runs {other}" in w.run(BINARIES / "orca", "doctor").stdout


def test_skills_install_has_an_exact_undo(w):
    own = w.write("~/.claude/skills/orca-code/SKILL.md", "my own")
    before = set(w.home.rglob("*"))
    said = w.say("skills", "install")
    written = {path for path in set(w.home.rglob("*")) - before if path.is_file() and ".local" not in path.parts}
    assert all(f"wrote {path}" in said for path in written) and f"kept your own {own}" in said
    assert (
        (w.home / ".agents/skills/orca/SKILL.md").read_text()
        == w.say("skills", "get", "orca")
        == (PROJECT / "skills/orca/SKILL.md").read_text()
    )
    w.say("skills", "install")
    w.say("skills", "uninstall")
    assert {path for path in w.home.rglob("*") if ".local" not in path.parts} == before and own.read_text() == "my own"


def test_conventions(w):
    for program in ("orca", "tmux-bridge", "orca-worktree"):
        assert re.fullmatch(rf"{program} \d+\.\d+\.\d+\n", w.run(program, "--version").stdout)
        assert "Examples:" in w.run(program, "--help").stdout
        w.run(program, "nonsense", ok=2)
    assert "complete -F _tmux__bridge" in w.run(
        "bash", "-c", "source <(orca completions bash); complete -p tmux-bridge"
    ).stdout.replace("-o bashdefault -o default -o nosort ", "")
    w.say("man", w.logs)
    assert {"orca.1", "orca-send.1", "tmux-bridge.1", "orca-worktree.1"} <= {path.name for path in w.logs.iterdir()}
    assert re.search(r"(?s)For you.*  web .*For a lead.*  land .*For a worker.*  done ", w.say("--help"))
    assert "orca -- PROMPT" in w.say("fix the bug", ok=2)
    assert w.say("who", ok=1) == "orca: this folder has no team; run `orca` to start one, or name one with --team\n"


@pytest.mark.parametrize("attended", [False, True])
def test_the_demo_runs_and_leaves_nothing(w, attended):
    if attended:
        terminal = Terminal(w, "orca", "demo", size=(160, 45))
        terminal.sees("sent back")
        terminal.sees("The demo has finished")
    else:
        said = w.say("demo")
        assert "scripted" in said and "4 of 4 items done" in said and said.count("sent back once") == 1
    until(lambda: not [argv for argv in w.processes().values() if argv[0].endswith("orca")])
    assert w.orca("ps") == [] and not list((w.root / "tmp").iterdir())
