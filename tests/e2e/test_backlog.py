"""A backlog in, a green branch and a report out."""

import json
import signal
import time

import pytest

from rig.backlog import leaves_nothing, listed, notices, run, states, with_titles
from rig.results import check, checked, files, script, subjects, wait_for
from rig.world import stays, until

BRANCH = "backlog-todo"
LIMIT = "kill -USR2 $PPID # no report"


def detach(w, *options):
    w.team = w.orca("backlog", "TODO.md", "--agent", "claude", "--detach", *options)


def kill_server(w):
    w.run("tmux", "-S", w.orca("ps")[0]["socket"], "kill-server")


def test_each_item_lands_from_a_fresh_conversation_and_tree_and_the_person_is_left_alone(w):
    check(w)
    told = notices(w)
    listed(
        w, {"One": ["echo 1 > one; touch ignored.tmp"], "  Child": ["cp one child"], "Two": ["ls *.tmp || touch two"]}
    )
    w.write(".git/info/exclude", "*.tmp\n")
    w.write("README.md", "the person's edit\n")
    before = w.git("rev-parse", "main"), w.git("status", "--porcelain"), (w.repo / "TODO.md").read_bytes()
    done = w.run("orca", "backlog", "TODO.md", "--agent", "claude")
    assert files(w, BRANCH) == {"one", "child", "two"} and sorted(subjects(w, BRANCH)) == ["Child", "One", "Two"]
    assert before == (w.git("rev-parse", "main"), w.git("status", "--porcelain"), (w.repo / "TODO.md").read_bytes())
    assert w.git("rev-parse", f"{BRANCH}^{{tree}}") in checked(w)
    assert done.stderr.index("Child (after 1)") < done.stderr.index(f"task 2 landed on {BRANCH}")
    assert done.stdout.startswith(f"# 3 of 3 items done on `{BRANCH}`\n\n## Landed\n\n- Task 1: One\n")
    assert done.stdout == w.say("report") and done.stdout.count("the check passed") == 3
    assert [len(w.logged(f"worker-{n}", "reacted")) for n in (1, 2, 3)] == [1, 1, 1]
    assert len(told()) == 1 and "3 of 3 items done" in told()[0]
    leaves_nothing(w)


def test_run_again_it_repeats_nothing_and_follows_the_persons_edits(w):
    fail = "touch half; orca done --failed 'unclear'"
    listed(w, {"One": ["touch one"], "Two": [fail, "touch two"], "  Child": ["touch child"], "  Dropped": []})
    report = run(w, ok=1)
    assert states(report) == {"One": "landed", "Two": "failed", "Child": "waiting", "Dropped": "waiting"}
    assert report["titled"]["Child"]["reason"] == "after task 2: failed" and "half" in w.say("diff", 2)
    assert f"saved as commit {report['titled']['Two']['saved'][:10]}" in w.say("report")
    assert states(run(w, ok=1)) == states(report) and "kept" in w.say("prune")

    # The person merges what has landed, deletes the branch, and rewrites the list.
    w.git("merge", BRANCH)
    w.git("branch", "-d", BRANCH)
    script(w, "New", "test -e one && touch new")
    (w.repo / "TODO.md").write_bytes("\ufeff* New\r\n* [ ] Two\r\n  Like so.\r\n  * [ ] Child\r\n* One\r\n".encode())
    assert states(run(w)) == dict.fromkeys(["One", "Two", "Child", "New"], "landed") | {"Dropped": "cancelled"}
    assert files(w, BRANCH) == {"one", "two", "child", "new"} and len(w.orca("ps")) == 1
    assert "Like so." in w.heard("worker-2-2") and "git apply" in w.heard("worker-2-2")


def test_a_night_with_a_question_a_liar_a_conflict_a_death_a_limit_and_a_killed_server(w):
    check(w)
    w.config('[profiles.other]\nkind = "claude"\n')
    after = f"until git cat-file -e {BRANCH}:shared 2>/dev/null; do sleep 0.1; done"
    items = {
        "Asks": ["orca ask lead 'Which colour?' # no report", "touch asked"],
        "Conflicts": [f"touch $FAKE_LOGS/began; {after}; echo b > shared", "echo ab > shared"],
        "Shares": [f"{wait_for('began')}; echo a > shared"],
        "Lies": ["touch bad", "true", "true"],
        "Dies": ["touch dying; kill -9 $PPID # no report"],
        "Mute": ["touch mute # no report"],
        "Limited": [f"touch partial; {LIMIT}", "touch limited"],
        "Cut off": [f"touch early; {wait_for('never')}", "test -e early && touch late"],
    }
    listed(w, items)
    night = w.background("orca", "--json", "backlog", "TODO.md", "--agent", "claude,other")
    until((w.logs / "at-never").exists)
    until(lambda: list(states(with_titles(w.orca("report"))).values()).count("running") == 2)
    kill_server(w)
    report = with_titles(json.loads(night.communicate(timeout=120)[0]))
    failed = dict.fromkeys(["Lies", "Dies", "Mute"], "failed")
    assert night.returncode == 1 and states(report) == dict.fromkeys(items, "landed") | failed | {"Asks": "running"}
    assert files(w, BRANCH) == {"shared", "limited", "early", "late"} and w.git("show", f"{BRANCH}:shared") == "ab"
    for title, why, file in [("Lies", "check", "bad"), ("Dies", "killed", "dying"), ("Mute", "reminder", "mute")]:
        assert why in report["titled"][title]["report"] and file in files(w, report["titled"][title]["saved"])
    assert w.heard("worker-6").count("You have stopped") == 1
    page = w.say("report")
    assert page.index("## Needs you") < page.index("Which colour?") < page.index("## Landed") < page.index("## Failed")

    [need] = w.orca("needs")
    assert (need["kind"], need["agent"]) == ("question", "worker-1")


def test_a_parked_task_gives_up_its_place_and_its_clock_and_goes_on_when_answered(w):
    asks = ["orca ask human 'Which?' # no report", "touch asked"]
    listed(w, {"Asks": asks, "Dialog": ["kill -USR1 $PPID # no report"], "Next": ["touch next"]})
    report = run(w, "-n", 1, "--timeout", 6, ok=1)
    assert states(report) == {"Asks": "running", "Dialog": "running", "Next": "landed"}
    stays(lambda: len(w.orca("needs")) == 2, 6)
    w.say("reply", next(need["id"] for need in report["needs"] if need["kind"] == "question"), "That")
    w.wait_task(1, "done")
    w.say("task", "cancel", 2)
    leaves_nothing(w)
    assert files(w, BRANCH) == {"asked", "next"}


def test_a_timeout_saves_the_work_and_a_retry_wakes_the_team(w):
    listed(w, {"Slow": [f"touch half; {wait_for('never')}", "touch whole"]})
    task = run(w, "--timeout", 4, ok=1)["titled"]["Slow"]
    assert "timed out" in task["report"] and files(w, task["saved"]) == {"half"}
    leaves_nothing(w)
    w.say("task", "retry", task["id"])
    w.wait_task(task["id"], "done")
    assert files(w, BRANCH) == {"whole"}


def test_identical_failures_stop_the_run_tell_the_person_once_and_are_tried_again(w):
    told = notices(w)
    login = 'test -e $FAKE_LOGS/login && touch $ORCA_SLUG || exec orca done --failed "Log in ($$)"\norca done x'
    listed(w, {f"Item {n}": [login, login] for n in range(6)})
    report = run(w, "-n", 1, ok=1)
    assert list(states(report).values()) == ["failed"] * 3 + ["waiting"] * 3
    assert len(told()) == 1 and "Log in" in told()[0] and [need["kind"] for need in report["needs"]] == ["halt"]
    w.write(w.logs / "login", "")
    assert set(states(run(w, "-n", 3)).values()) == {"landed"} and w.orca("needs") == []


def test_a_worker_that_dies_before_it_has_seen_its_task_gets_one_more_start(w):
    w.script("shaky", f'#!/bin/sh\nmkdir $FAKE_LOGS/once && exit 1\nexec {w.bin}/claude "$@"\n')
    w.config('[profiles.shaky]\nkind = "claude"\ncommand = ["shaky"]\n')
    listed(w, {"One": ["touch one"]})
    assert "goes back to the backlog: worker-1 exited with status 1" in w.say("backlog", "TODO.md", "--agent", "shaky")


def test_a_reviewer_sends_an_item_back_and_one_that_dies_fails_it(w):
    listed(w, {"One": ["touch one", "touch better"], "Two": ["touch two"]})
    script(w, "Review One", "orca done --failed 'Do better'", "true")
    script(w, "Review Two", "kill -9 $PPID # no report")
    tasks = run(w, "--review", "claude", ok=1)["titled"]
    assert files(w, BRANCH) == {"one", "better"} and "Its review failed" in tasks["Two"]["report"]
    assert "approved by `claude`; sent back once" in w.say("report")
    leaves_nothing(w)


@pytest.mark.parametrize("how", ["interrupt", "stop", "kill everything"])
def test_cut_short_it_goes_on_where_it_was(w, how):
    listed(
        w, {"One": ["touch one"], "Two": [f"touch early; {wait_for('never')}", "touch late"], "Three": ["touch three"]}
    )
    night = w.background("orca", "backlog", "TODO.md", "--agent", "claude", "-n", 1)
    until((w.logs / "at-never").exists)
    if how == "interrupt":
        night.send_signal(signal.SIGINT)
    elif how == "stop":
        w.say("stop", "--yes")
    else:
        until(lambda: not [w.kill(pid) for pid in w.processes()])
    assert "orca backlog TODO.md" in night.communicate(timeout=60)[1] or how == "kill everything"
    until(lambda: not w.processes())
    assert night.returncode and set(states(run(w)).values()) == {"landed"}
    assert subjects(w, BRANCH) == ["One", "Two", "Three"] and files(w, BRANCH) == {"one", "early", "late", "three"}
    leaves_nothing(w)


def test_with_its_branch_deleted_nothing_lands_on_the_persons(w):
    listed(w, {"One": [f"{wait_for('go')}; touch one"]})
    detach(w)
    until((w.logs / "at-go").exists)
    w.git("branch", "-d", BRANCH)
    w.write(w.logs / "go", "")
    until(lambda: "is gone" in w.say("needs"))
    assert not files(w) and states(run(w)) == {"One": "landed"} and not files(w)


def test_stdin_into_a_branch_of_the_persons_beside_their_own_team(w):
    w.start()
    w.git("branch", "release")
    script(w, "One", "touch one")
    for _ in range(2):
        w.run("orca", "backlog", "-", "--agent", "claude", "--into", "release", stdin="1. One\n")
    assert subjects(w, "release") == ["One"] and w.orca("report")["branch"] == "release"
    assert w.orca("--detach")["name"] == w.team["name"]
    # A branch that the person named is moved by landings alone, and another list gets another team.
    w.git("merge", "release")
    w.commit({"unchecked": ""})
    w.run("orca", "backlog", "-", stdin="1. One\n")
    w.run("orca", "backlog", "-", "--agent", "claude", stdin="- <<touch two; orca done x>>\n")
    assert files(w, "release") == {"one"} and files(w, "backlog") == {"one", "unchecked", "two"}


def test_with_every_agent_at_its_limit_the_person_hears_and_the_saved_work_is_not_forgotten(w):
    w.config('[profiles.other]\nkind = "claude"\n[profiles.third]\nkind = "claude"\n')
    listed(w, {"One": [f"touch partial; {LIMIT}", LIMIT, "touch one"]})
    detach(w, "--agent", "other")
    until(lambda: "waits for a usage limit to end" in w.say("needs"))
    w.say("backlog", "TODO.md", "--agent", "third,claude")
    assert "partial" in w.git(*w.heard("worker-1-3").split("run: git ")[1].split(" |")[0].split())


def test_bad_input_is_refused_at_once_and_leaves_nothing(w):
    for text, options, wanted in [
        ("# Tonight\nFix things.\n", [], "- [ ] Fix the parser"),
        ("- x\n" * 1001, [], "more than 1000"),
        ("- x\n", ["--agent", "nobody"], "not a kind"),
        ("- x\n", ["--agent", "claude", "--review", "nobody"], "not a kind"),
        ("- x\n", ["--agent", "claude", "--into", "a..b"], "cannot be the name of a branch"),
    ]:
        w.write("TODO.md", text)
        began = time.monotonic()
        assert wanted in w.say("backlog", "TODO.md", *options, ok=1) and time.monotonic() - began < 30
    assert "missing.md" in w.say("backlog", "missing.md", ok=1) and "500k" in w.say(
        "backlog", "-", "--budget", "x", ok=2
    )
    assert w.orca("ps") == [] and w.git("branch", "--format=%(refname:short)") == "main"


def test_the_report_of_a_team_with_a_lead(w):
    w.start()
    gated = w.orca("task", "add", "--gate", "<b>Deploy</b>", by="lead")
    w.wait_task(
        w.orca("task", "add", "<<orca done --failed 'password: hunter22 is wrong'>>", by="lead")["id"], "failed"
    )
    page = w.say("report", by="lead")
    assert f"orca approve {gated['id']}" in page and "`<b>Deploy</b>`" in page and "  password: [redacted] is" in page
    assert [(need["kind"], need["id"]) for need in w.orca("needs")] == [("approval", gated["id"])]


def test_run_needs_no_team_and_keeps_one_only_for_work_that_has_not_landed(w):
    check(w)

    def alone(name, *options):
        return w.run("orca", "run", f"<<touch {name}; orca done Made>>", "--agent", "claude", *options).stdout

    assert alone("here") == "Made\n" and (w.repo / "here").exists()
    alone("lands", "--land", "--unattended")
    leaves_nothing(w)
    assert files(w) == {"lands"} and w.orca("ps") == []
    w.say("land", json.loads(alone("aside", "--worktree", "aside", "--json"))["id"])
    assert files(w) == {"lands", "aside"}


def test_run_with_no_team_says_when_its_worker_stalls_and_cancels_when_interrupted(w):
    waiting = w.background("orca", "run", "Nothing", "--agent", "claude")
    assert next(line for line in waiting.stderr if "stopped without reporting" in line)
    waiting.send_signal(signal.SIGINT)
    assert "cancelled" in waiting.communicate(timeout=60)[1] and w.orca("ps") == []
    leaves_nothing(w)


def test_a_plain_program_with_rules_is_told_its_task_again_and_leaves_its_last_screen(w):
    program = w.script(
        "plain",
        "#!/bin/sh\nwhile printf '> '; read -r line; do echo \"$line\" >> $FAKE_LOGS/lines\n"
        "case $line in *Asks) orca ask human which;; *) echo LOST;; esac; done\n",
    )
    rules = "screen.input = { prompt = '^> ' }\nscreen.rule = [{ name = 'ready', state = 'idle', input = true }]"
    w.config(f"[profiles.plain]\ncommand = ['{program}']\n{rules}\n")
    w.git("config", "orca.writable", w.logs)
    w.write("TODO.md", "- Asks\n")
    w.say("backlog", "TODO.md", "--agent", "plain", ok=1)
    w.say("stop", "--yes")
    w.say("backlog", "TODO.md", ok=1)
    w.say("reply", w.orca("needs")[0]["id"], "this")
    assert "LOST" in w.wait_task(1, "failed")["report"]
    lines = (w.logs / "lines").read_text()
    assert "\x1b" not in lines and lines.index("Carry on with task 1") < lines.index("reply to")
