"""tmux-bridge with no team, on every tmux version at hand."""

import random
import re
import shutil
import signal
from pathlib import Path

import pytest

from rig.model import sh
from rig.world import VERSIONS, World, stays, until

CHAIN = 'tmux-bridge read "$0" 5 >/dev/null && tmux-bridge message "$0" "$1" && tmux-bridge read "$0" 5 >/dev/null && tmux-bridge keys "$0" Enter'


def serve(w):
    """Starts the person's server, with the caller in pane %0."""
    w.tmux("new", "-d", "-s", "main", "-x", 120, "-y", 24, "sleep", 9999, ";", "set", "-g", "remain-on-exit", "on")
    w.env |= {"TMUX": w.tmux("display", "-p", "#{socket_path},#{pid},0"), "TMUX_PANE": "%0"}
    return w


@pytest.fixture(params=VERSIONS)
def w(request):
    with World(tmux=VERSIONS[request.param]) as world:
        yield serve(world)


def bridge(w, *args, ok=0, **how):
    done = w.run("tmux-bridge", *args, ok=ok, **how)
    return done.stderr if ok else done.stdout


def pane(w, *argv, label=None, shows=""):
    target = w.tmux("new-window", "-dP", "-F", "#{pane_id}", "-c", w.repo, "env", *argv)
    if label:
        bridge(w, "name", target, label)
    w.wait_screen(target, shows or ("fake" if argv[0] in ("fake", "claude") else ""))
    return target


def bodies(w, target):
    """What was submitted, with headers taken off and files read."""
    lines = [entry["submitted"] for entry in w.logged(target, "submitted")]
    texts = [re.fullmatch(r"\[tmux-bridge from:\S+ pane:%\d+ at:\S+ [^\]]*\] (.*)", line)[1] for line in lines]
    return [Path(text[5:]).read_bytes().decode() if text.startswith("Read /") else text for text in texts]


def received(w, target):
    return "".join(entry["received"] for entry in w.logged(target, "received"))


def test_the_chain_and_its_header(w):
    target = pane(w, "fake", label="api.v2")
    bridge(w, "name", "%0", "me")
    assert (bridge(w, "resolve", "api.v2"), bridge(w, "id")) == (f"{target}\n", "%0\n")
    bridge(w, "read", "api.v2")
    bridge(w, "msg", "api.v2", "one", "two", "three")
    assert not w.logged(target, "submitted")
    bridge(w, "read", "api.v2")
    bridge(w, "keys", "api.v2", "Enter")
    line = until(lambda: w.logged(target, "submitted"))[0]["submitted"]
    assert re.fullmatch(r"\[tmux-bridge from:me pane:%0 at:main:0\.0 .*\] one two three", line)
    rows = [row.split() for row in bridge(w, "list").splitlines()]
    assert rows[0] == ["TARGET", "SESSION:WIN", "SIZE", "PROCESS", "LABEL", "CWD"]
    assert (rows[2][:2], rows[2][4:]) == ([target, "main:1"], ["api.v2", str(w.repo)])


def test_targets_never_fall_through_to_another_pane(w):
    panes = {
        name: pane(w, "sh", "-c", f"echo is-{n}; sleep 999", shows="is-")
        for n, name in enumerate(["one", "my worker", "1", "你好", "a,b}:c;"])
    }
    for label, target in panes.items():
        bridge(w, "name", target, label)
    w.tmux("new", "-d", "-s", "twin", "-t", "main")
    no_locale = {"LANG": "C", "TMUX": "", "TMUX_BRIDGE_SOCKET": w.socket}
    for n, label in enumerate(panes):
        assert (
            bridge(w, "read", label, env=no_locale) == f"is-{n}\n"
            and bridge(w, "resolve", label) == f"{panes[label]}\n"
        )
    for spelling in (panes["my worker"], "main:2.0", "main:2", "2", "2.0"):
        assert bridge(w, "read", spelling) == "is-1\n"
    for missing in ("my", "on", "%99999", "main:9", "main:2.9", "mai:2.0", "9", "top", "+", "o*", "#{pane_id}"):
        assert re.search(r"no pane matches .* one \(%1\)", bridge(w, "read", missing, ok=1))
    assert "empty" in bridge(w, "resolve", "", ok=1)
    assert "no pane matches" in bridge(w, "type", "%99999", "x", ok=1)
    assert "%1 has the label" in bridge(w, "name", "%2", "one", ok=1)
    w.tmux("set", "-p", "-t", "%2", "@name", "one", ";", "split-window", "-d", "-t", "%4", "sleep 999")
    assert re.search(r"ambiguous.*%1.*%2", bridge(w, "read", "one", ok=1)) and "ambiguous" in bridge(
        w, "read", "main:4", ok=1
    )


def test_read_gives_as_many_lines_as_asked(w):
    target = pane(w, "sh", "-c", "seq 200; sleep 999", shows="200")
    assert bridge(w, "read", target, 5).split() == ["196", "197", "198", "199", "200"]
    assert len(bridge(w, "read", target).split()) == 50
    assert "invalid value" in bridge(w, "read", target, "abc", ok=2)


def test_the_guard_belongs_to_one_caller_pane_and_server(w):
    target, other = pane(w, "fake"), {"TMUX_PANE": pane(w, "fake")}
    assert f"run `tmux-bridge read '{target}'`" in bridge(w, "type", target, "x", ok=1)
    bridge(w, "read", target)
    bridge(w, "type", target, "x", env=other, ok=1)
    bridge(w, "type", other["TMUX_PANE"], "x", ok=1)
    bridge(w, "read", target, env=other)
    bridge(w, "type", target, "theirs", env=other)
    bridge(w, "type", "main:1.0", "mine")
    bridge(w, "keys", target, "Enter", ok=1)

    second = {"TMUX_BRIDGE_SOCKET": str(w.root / "tmux-second/s")}
    (w.root / "tmux-second").mkdir()
    w.run("tmux", "-S", second["TMUX_BRIDGE_SOCKET"], "new", "-d", "cat", ";", "neww", "cat")
    bridge(w, "read", target)
    assert "must read" in bridge(w, "type", target, "x", env=second, ok=1)

    ledger = next(Path(w.socket + ".bridge").glob(f"*{target}"))
    ledger.write_text(re.sub(r'"at":(\d+)', lambda at: f'"at":{int(at[1]) - 301_000}', ledger.read_text()))
    assert "must read" in bridge(w, "type", target, "x", ok=1)


def test_type_and_keys_are_raw(w):
    target = pane(w, "fake", "--record")
    texts = [
        ";",
        "a;",
        "{} \\;",
        "-n",
        "-h",
        "--",
        "Enter",
        "#{pane_id}",
        "#(id)",
        "~ $HOME \"'",
        "\t\x03\x1b",
        "x" * 17_000,
    ]
    for text in texts:
        bridge(w, "read", target)
        bridge(w, "type", target, text)
    for keys in (["C-a", ";", "Space"], ["Up", "M-x"]):
        bridge(w, "read", target)
        bridge(w, "keys", target, *keys)
    until(lambda: received(w, target) == "".join(texts) + "\x01; \x1b[A\x1bx")
    for key in ("Entr", "-R", "S-Enter", "C-1"):
        assert "is not a key" in bridge(w, "keys", target, key, ok=2)


def test_any_text_survives(w):
    target = pane(w, "fake")
    texts = [
        "a;",
        "a\\;",
        ";",
        "-n",
        "Enter",
        "#{pane_id}",
        "#(id)",
        "\x1b[201~",
        "a\nb\r\tc\x03",
        "'\"$x`y`",
        "end\\",
        "@file",
    ]
    texts += ["x" * size for size in (1021, 1025, 17_000, 100_000, 1_000_000)] + ["界" * 9000, "界" * 60]
    chance, alphabet = random.Random(7), [*"ab ;\\'\"#{}()$~%@!/:-=\n\r\t\0\x1b\x7f界é🙂\u200b\xa0─", "\x1b[201~"]
    texts += [
        "x" + "".join(chance.choices(alphabet[: chance.choice([21, 99])], k=chance.choice([1, 4, 30])))
        for _ in range(60)
    ]
    for text in texts:
        bridge(w, "send", target, "-", stdin=text)
    assert until(lambda: len(got := bodies(w, target)) == len(texts) and got) == texts
    files = list(Path(w.socket + ".bridge").glob("*.txt"))
    assert {path.stat().st_mode & 0o777 for path in files} == {0o600} and len(files) < len(texts) - 15

    w.run("touch", "-d", "25 hours ago", files[0])
    bridge(w, "send", target, "one\nmore")
    assert not files[0].exists() and files[1].exists()


def test_a_program_that_takes_a_quick_enter_for_a_newline(w):
    target = pane(w, "fake", "--burst")
    for n in range(100):
        bridge(w, "send", target, f"m{n}")
    assert until(lambda: len(got := bodies(w, target)) == 100 and got) == [f"m{n}" for n in range(100)]


def test_a_known_agent_that_misses_enter_gets_another(w):
    target = pane(w, "claude", "--miss-enter")
    bridge(w, "send", target, "once")
    assert until(lambda: bodies(w, target)) == ["once"]


def test_a_program_that_stops_reading(w):
    target = pane(w, "fake", "--stall")
    bridge(w, "send", target, "once")
    assert until(lambda: bodies(w, target)) == ["once"]


@pytest.mark.parametrize("program", ["fake", "claude"])
def test_concurrent_chains_take_turns(w, at_once, program):
    target = pane(w, program)
    # Two senders share each pane, as an agent's parallel tool calls do.
    senders = [{"TMUX_PANE": pane(w, "sleep", "999")} for _ in range(4)]
    at_once(8, lambda s: [w.run("sh", "-c", CHAIN, target, f"s{s}-{n}", env=senders[s % 4]) for n in range(8)])
    got = until(lambda: len(got := bodies(w, target)) == 64 and got)
    for s in range(8):
        assert [body for body in got if body.startswith(f"s{s}-")] == [f"s{s}-{n}" for n in range(8)]


def test_many_senders_and_panes_leave_the_persons_buffers_alone(w, at_once):
    targets = [pane(w, "fake") for _ in range(4)]
    w.tmux("set-buffer", "the person's")
    at_once(8, lambda s: [bridge(w, "send", target, f"{s} for {target}") for target in targets])
    for target in targets:
        assert sorted(until(lambda t=target: len(got := bodies(w, t)) == 8 and got)) == [
            f"{s} for {target}" for s in range(8)
        ]
    assert w.tmux("list-buffers", "-F", "#{buffer_sample}") == "the person's"


def test_a_message_that_is_never_sent_holds_nobody_up_for_long(w):
    target, other = pane(w, "claude"), {"TMUX_PANE": pane(w, "sleep", "999")}
    bridge(w, "read", target)
    bridge(w, "message", target, "abandoned")
    bridge(w, "read", target, env=other)
    assert "another caller's message" in bridge(w, "keys", target, "Enter", env=other, ok=1)
    bridge(w, "send", target, "next", env=other)
    bridge(w, "read", target)
    assert "no longer in the box" in bridge(w, "keys", target, "Enter", ok=1)
    assert until(lambda: bodies(w, target)) == ["next"]


@pytest.mark.parametrize("program", ["fake", "claude"])
def test_enter_goes_only_if_the_box_holds_just_the_message(w, program):
    target = pane(w, program)
    bridge(w, "read", target)
    bridge(w, "message", target, "ours")
    w.draft(target, " and the person's")
    bridge(w, "read", target)
    assert "Enter was not pressed" in bridge(w, "keys", target, "Enter", ok=1)
    assert not w.logged(target, "submitted")


def test_dialogs_and_drafts_of_a_hand_started_agent(w):
    target = pane(w, "sh", "-c", "claude; true", shows="fake")
    bridge(w, "read", target)
    w.signal(target, signal.SIGUSR1)
    w.wait_screen(target, "proceed")
    assert "a dialog has opened" in bridge(w, "keys", target, "Enter", ok=1)
    assert "shows a dialog" in bridge(w, "send", target, "1", ok=1) and not w.logged(target, "in_dialog")
    assert "(blocked)" in bridge(w, "wait", target, "--timeout", 1, ok=1)
    bridge(w, "read", target)
    bridge(w, "keys", target, "2")
    assert until(lambda: w.logged(target, "in_dialog")) == [{"in_dialog": "2"}]

    w.signal(target, signal.SIGUSR1)
    bridge(w, "wait", target)
    w.draft(target, "a draft")
    assert "has a draft" in bridge(w, "send", target, "hello", ok=1)

    for program in ("claude", "fake"):
        late = pane(w, program, "--dialog-on-paste")
        assert "must not be submitted" in bridge(w, "send", late, "hello", ok=1) and not w.logged(late, "in_dialog")


@pytest.mark.parametrize("program", ["fake", "claude"])
def test_copy_mode_and_synchronized_panes(w, program):
    target = pane(w, program, "--burst", "--record")
    sibling = w.tmux("split-window", "-dP", "-F", "#{pane_id}", "-t", target, "fake", "--record")
    w.wait_screen(sibling, "fake")
    w.tmux("set", "-w", "-t", target, "synchronize-panes", "on")
    pane(w, "-u", "TMUX", "tmux", "-S", w.socket, "new", "-t", "main", shows="main-1")
    w.tmux("copy-mode", "-t", target)
    w.run("sh", "-c", CHAIN, target, "hello")
    assert until(lambda: bodies(w, target)) == ["hello"]
    assert w.tmux("display", "-p", "-t", target, "#{pane_in_mode}#{pane_synchronized}") == "11"
    w.tmux("copy-mode", "-q", "-t", target)
    bridge(w, "read", target)
    bridge(w, "keys", target, "Up")
    until(lambda: received(w, target).endswith("\x1b[A"))
    assert not received(w, sibling)


@pytest.mark.parametrize("shell", [name for name in ("bash", "sh", "fish") if shutil.which(name)])
def test_a_shell_never_runs_a_message(w, shell):
    target = pane(w, shell)
    until(lambda: w.screen(target).strip())
    assert "shell prompt" in bridge(w, "send", target, "done; touch marker", ok=1)
    # A shell that cannot be seen as one, as behind ssh, cannot parse the line.
    shutil.copy(shutil.which(shell), w.bin / "hidden")
    hidden = pane(w, "hidden")
    until(lambda: w.screen(hidden).strip())
    w.run("tmux-bridge", "send", hidden, "done; touch marker && `touch marker` > marker", ok=None)
    w.wait_screen(hidden, "marker")
    stays(lambda: not (w.repo / "marker").exists(), 0.5)

    w.run(
        "sh",
        "-c",
        'tmux-bridge read $0 && tmux-bridge type $0 "touch typed" && tmux-bridge read $0 && tmux-bridge keys $0 Enter',
        target,
    )
    until((w.repo / "typed").exists)


def test_a_job_under_a_shell_gets_a_message_only_if_it_reads(w):
    target = pane(w, "PS1=ready>", "sh", shows="ready>")
    w.keys(target, f"cat > got; sh -c 'until test -e {w.logs}/go; do sleep 0.1; done'", "Enter")
    until(lambda: ["cat", ""] in w.processes().values())
    bridge(w, "send", target, "first")
    w.keys(target, "C-d")
    until(lambda: ["sleep", "0.1", ""] in w.processes().values())
    assert "taken back" in bridge(w, "send", target, "second", ok=1)
    w.keys(target, "echo AHEAD$?", "Enter")
    w.wait_screen(target, "AHEAD$?")
    assert "has not read" in bridge(w, "send", target, "third", ok=1)
    (w.logs / "go").touch()
    w.wait_screen(target, "AHEAD0")
    assert (w.repo / "got").read_text().endswith("] first\n") and "error" not in w.screen(target)


def test_dead_and_input_off_panes_are_refused(w):
    dead, off = pane(w, "true"), pane(w, "fake")
    until(lambda: w.tmux("display", "-p", "-t", dead, "#{pane_dead}") == "1")
    w.tmux("select-pane", "-d", "-t", off)
    for target in (dead, off):
        for command in ("send", "message", "type", "keys"):
            bridge(w, "read", target)
            assert "dead or takes no input" in bridge(w, command, target, "x", ok=1)
    assert "has exited" in bridge(w, "wait", dead, ok=1)


def test_wait(w):
    busy = pane(
        w, "sh", "-c", f"echo '> '; while test ! -e {w.logs}/go; do date +%N; sleep 0.3; done; echo FINISHED; sleep 999"
    )
    assert "not still" in bridge(w, "wait", busy, "--timeout", 3, ok=1)
    (w.logs / "go").touch()
    bridge(w, "wait", busy, "--for", "^FINI.*D$")
    bridge(w, "wait", busy)
    assert "no pane matches" in bridge(w, "wait", "nobody", ok=1)

    agent = pane(w, "claude")
    bridge(w, "send", agent, "<<hold>>")
    assert "(working)" in bridge(w, "wait", agent, "--timeout", 3, ok=1)
    (w.logs / "release").touch()
    bridge(w, "wait", agent)


def test_doctor_explains_a_stale_environment(w):
    target = pane(w, "fake")
    assert "problem" not in bridge(w, "doctor")
    assert "TMUX_PANE names %99999" in bridge(w, "send", target, "x", env={"TMUX_PANE": "%99999"}, ok=1)
    for env in ({"TMUX_PANE": "%99999"}, {"TMUX": f"{w.root}/gone,1,0"}):
        assert "$TMUX is stale" in w.run("tmux-bridge", "doctor", env=env, ok=1).stdout
    for other in set(VERSIONS.values()) - {(w.bin / "tmux").readlink()}:
        assert (
            "version mismatch"
            in w.run(
                "tmux-bridge", "doctor", env={"PATH": f"{other.parent}:{w.env['PATH']}".replace(str(w.bin), "")}, ok=1
            ).stdout
        )


def test_towards_a_team_messages_are_mail_and_keys_are_refused(w):
    w.start("claude --record", "claude")
    worker, lead = w.as_agent("worker-1") | {"TMUX": f"{w.root}/unreachable,1,0"}, w.pane("lead")
    for n, target in enumerate(["repo-lead", "lead", lead]):
        w.run("sh", "-c", CHAIN, target, f"chain-{n}", env=worker)
        for args in (["keys", target, "Enter"], ["keys", target, "y"], ["type", target, "y"]):
            bridge(w, "read", target, env=worker)
            assert "in your team" in bridge(w, *args, env=worker, ok=1)
    assert "in your team" in bridge(w, "type", "main:1.0", "y", env=w.as_agent("worker-1"), ok=1)
    assert "must read" in bridge(w, "message", "repo-worker-1", "x", env=w.as_agent("lead"), ok=1)
    w.run("sh", "-c", CHAIN, "repo-lead", "by the person")
    w.wait_heard("lead", "from human]\nby the person")
    assert re.findall(r"from worker-1\]\n(.*)", w.heard("lead")) == ["chain-0", "chain-1", "chain-2"]
    assert "chain" not in received(w, "lead")


@pytest.mark.parametrize("version", VERSIONS)
def test_the_chain_into_a_hand_started_codex(real, version):
    (real.bin / "tmux").symlink_to(VERSIONS[version])
    target = pane(serve(real), "codex", "--no-daemon", shows="Ask Codex")
    for n in range(30):
        bridge(real, "wait", target)
        real.run("sh", "-c", CHAIN, target, f"number-{n}-end")
        real.model.wait(f"number-{n}-end")
    assert real.model.count("[tmux-bridge from:") == 30

    real.model.on("ESCALATE", sh("touch approved", escalate=True))
    bridge(real, "wait", target)
    bridge(real, "send", target, "ESCALATE")
    real.wait_screen(target, "Would you like to run")
    assert "shows a dialog" in real.run("sh", "-c", CHAIN, target, "yes please", ok=1).stderr
    stays(lambda: "Would you like to run" in real.screen(target) and not (real.repo / "approved").exists(), 1)
    assert not (real.home / ".codex/rules").exists()


def test_a_plain_programs_draft_or_question_is_not_submitted(w):
    asking = pane(w, "sh", "-c", "printf 'Overwrite? [Y/n] '; read answer; touch answered", shows="Overwrite")
    drafted = pane(w, "fake")
    w.draft(drafted, "my draft ")
    for target in (asking, drafted):
        assert "a draft or a question" in bridge(w, "send", target, "hello", ok=1)


def test_raw_input_respects_a_hold_and_its_owner_can_cancel_it(w):
    target, other = pane(w, "fake"), {"TMUX_PANE": pane(w, "sleep", "999")}
    bridge(w, "read", target)
    bridge(w, "message", target, "x")
    bridge(w, "read", target, env=other)
    assert "another caller's message" in bridge(w, "type", target, "y", env=other, ok=1)
    for args in (["keys", target, *["BSpace"] * 200], ["type", target, "raw"], ["keys", target, "Enter"]):
        bridge(w, "read", target)
        bridge(w, *args)
    assert until(lambda: w.logged(target, "submitted"))[0]["submitted"] == "raw"
