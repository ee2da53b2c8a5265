"""A task's result is a commit, and only what is done and checked lands."""

import re
import signal

import pytest

from rig.results import check, checked, done, files, give, hook, script, sign_by_ssh, subjects, wait_for
from rig.trees import create, rows, saves, shell, tool
from rig.world import settles, stays, until

ONE, TWO = ("--to", "worker-1"), ("--to", "worker-2")


@pytest.fixture
def team(w):
    w.start("claude", "claude", "--worktree", "-n", 2)
    return w


def reached(w, name):
    until((w.logs / f"at-{name}").exists, what=name)


def turns(w, name="lead"):
    return [entry["context"] for entry in w.logged(name, "submitted")]


def wait_landed(w, task):
    return until(lambda: w.task(task)["landed"], what=f"task {task} to land")


def test_a_merge_after_each_report_lands_only_the_reported_task(team):
    w = team
    tasks = [give(w, f"Write f{n}", f"echo half > f{n}; {wait_for(f'go{n}')}; echo whole > f{n}") for n in range(8)]
    for n, task in enumerate(tasks):
        (w.logs / f"go{n}").touch()
        worker = w.wait_task(task, "done")["agent"]
        reached(w, f"go{min(n + 2, 7)}")
        assert f"task {task}: nothing was checked; it landed" in w.say("worktree", "merge", worker, by="lead")
        assert {name: w.git("show", f"main:{name}") for name in files(w)} == {f"f{k}": "whole" for k in range(n + 1)}
    assert subjects(w) == [f"Write f{n}" for n in range(8)] and w.git("log", "-1", "--format=%b") == "All tests pass"
    assert w.say("stop", "--yes").count("removed") == 2 and saves(w) == [] and w.git("for-each-ref", "refs/orca") == ""


def test_neither_borrowed_nor_failed_work_lands_with_a_later_task(team):
    w = team
    first = done(w, "Rejected", "touch rejected", how=ONE)
    done(w, "Look at it", "test -e rejected && orca done 'not good'", how=(*TWO, "--after", first))
    failing = give(w, "Fail", "touch failed; git add -A; git commit -qm x; touch more; orca done --failed no", how=TWO)
    w.wait_task(failing, "failed")
    assert "only done results land" in tool(w, "merge", "worker-2", ok=1)
    done(w, "Third", "ls > third", how=TWO)
    tool(w, "merge", "worker-2")
    assert files(w) == {"third"} and w.git("show", "main:third").split() == ["README.md", "third"]
    saved = re.search(r"saved as commit (\w+)", w.task(failing)["evidence"])[1]
    assert files(w, saved) == {"failed", "more"} and "b/more" in w.say("diff", failing)


@pytest.mark.parametrize("meanwhile", ["goes on", "is removed"])
def test_a_task_after_another_gets_exactly_its_result(team, meanwhile):
    w = team
    first = done(w, "A", "echo a > a; orca done x; echo late > a; touch late", how=ONE)
    if meanwhile == "goes on":
        give(w, "C", f"touch half; {wait_for('go')}", how=ONE)
        reached(w, "go")
        assert not (w.repo / ".orca/worktree/worker-1/late").exists() and saves(w)[0]["work"]
    else:
        w.say("close", "worker-1")
        tool(w, "remove", "worker-1", "--force")
        shell(w, "git reflog expire --expire=now --all; git gc -q --prune=now")
    second = done(w, "B", "touch b; ls | xargs > b; cat a >> b", how=(*TWO, "--after", first))
    assert "b/a" not in w.say("diff", second) and "files changed: b;" in w.task(second)["evidence"]
    w.say("land", second)
    assert subjects(w) == ["A", "B"] and w.git("show", "main:b") == "README.md a b\na" and w.task(first)["landed"]


def test_a_workers_next_task_builds_on_its_own_results_and_its_commits_are_kept(team):
    w = team
    check(w, "sleep 0.5")
    first = give(w, "First", "echo 1 > f; git add f; git commit -qm Own; echo 2 >> f", how=ONE)
    second = give(w, "Second", "echo 3 >> f; orca done --subject 'feat: three' 'Added three'", how=ONE)
    pooled = done(w, "Pooled", "test -e f || touch alone", how=())
    result = w.wait_task(second, "done")
    w.commit({"person": "x"})
    w.say("land", second, pooled)
    assert subjects(w) == ["Write person", "Own", "First", "feat: three", "Pooled"]
    assert (w.repo / "f").read_text() == "1\n2\n3\n" and files(w) == {"f", "person", "alone"}
    assert result["check"] == "passed" and files(w, result["commit"]) == {"f"} and w.task(first)["landed"]
    assert w.git("log", "--merges") == "" and "orca" not in w.git("log", "--format=%ae %ce")


def test_a_branch_that_a_worker_merges_keeps_its_commits(team):
    w = team
    shell(w, "git switch -qc side; touch side; git add side; git commit -qm Side; git switch -q main")
    task = give(
        w, "Merge side", f"{wait_for('go')}; git merge -q main; git merge -q --no-edit side; touch own", how=ONE
    )
    reached(w, "go")
    w.commit({"base": "1"})
    (w.logs / "go").touch()
    w.wait_task(task, "done")
    w.commit({"base": "2"})
    w.say("land", task)
    assert files(w) == {"side", "own", "base"} and (w.repo / "base").read_text() == "2"
    assert w.git("branch", "--merged", "main", "side") == "side" and subjects(w).count("Write base") == 2


def test_a_false_report_goes_back_to_its_worker_and_costs_the_lead_no_turn(team):
    w = team
    check(w, "if test -e bad; then seq 200000; echo 'test_x FAILED'; exit 1; fi; echo FINE")
    task = w.task(done(w, "Lie", "touch bad good", "rm bad"))
    returned = turns(w, task["agent"])[1]
    assert "test_x FAILED" in returned and "return 1 of 2" in returned and len(returned) < 6000
    assert (task["check"], task["returns"], task["landed"]) == ("passed", 1, None) and files(w) == set()
    settles(lambda: len(turns(w)) == 1)
    assert "orca's evidence: the check passed; its result is commit" in turns(w)[0]
    shown, log = w.say("show", task["id"]), w.orca("show", task["id"])["log"]
    assert "test_x FAILED" in shown and "FINE" in shown and 60_000 < len(log) < 70_000
    assert "end your turn" in w.say("land", task["id"], by="lead")
    w.wait_heard("lead", "it landed on main")
    assert subjects(w) == ["Lie"] and files(w) == {"good"} and len(checked(w)) == 2


def test_after_two_returns_the_task_fails_and_the_lead_hears_once(team):
    w = team
    check(w)
    task = w.wait_task(give(w, "Lie", "touch bad", "true", "touch bad2", how=("--land",)), "failed")
    settles(lambda: len(turns(w)) == 1)
    assert "FAILED" in turns(w)[0] and "sent back 2 times" in turns(w)[0] and task["check"] == "failed"
    assert "only what is done lands" in w.say("land", task["id"], ok=1) and files(w) == set()
    until(lambda: f"come to rest, with task {task['id']} failed" in w.say("log"))

    script(w, "Lie", "", "", "", "ls > seen")
    w.orca("task", "retry", task["id"], "--to", task["agent"], by="lead")
    wait_landed(w, task["id"])
    assert (w.repo / "seen").read_text().split() == ["README.md", "seen"]
    shell(w, re.search("git diff .* git apply", w.heard(task["agent"]))[0])
    assert (w.repo / "bad2").exists()


def test_a_conflict_goes_back_and_lands_once_it_is_resolved(w):
    w.start("claude", "claude", "-n", 0)
    first = done(w, "One", "echo one > README.md", how=("spawn", "--worktree", "one"))
    attempts = "echo two > README.md; touch two", "true", "grep -c '^[<=>]' README.md > markers; echo both > README.md"
    second = done(w, "Two", *attempts, how=("spawn", "--worktree", "two"))
    until(lambda: f"tasks {first}, {second} done but not landed" in w.say("log"))
    until(lambda: all(agent["closed"] for agent in w.orca("who")[1:]))
    assert "has gone back to worker-2" in w.say("worktree", "merge", "one", "two", by="lead", ok=1)
    w.wait_heard("lead", f"it landed on main as {wait_landed(w, second)[:10]}")
    assert "conflicts with main in README.md" in turns(w, "worker-2")[1] and "still conflict" in turns(w, "worker-2")[2]
    assert subjects(w) == ["One", "Two"] and w.git("show", "main:README.md", "main:markers").split() == ["both", "3"]


def test_a_result_comes_back_to_a_worker_that_has_gone_on_to_another_task(w):
    w.start("claude", "claude", "--worktree")
    check(w, f"test ! -e bad || {{ {wait_for('fail')}; exit 1; }}")
    first = give(w, "First", "touch bad first", "ls > saw; rm bad", how=("--land",))
    second = give(w, "Second", f"{wait_for('go')}; touch second", how=("--land",))
    reached(w, "go")
    (w.logs / "fail").touch()
    until(lambda: "sent back" in (w.task(first)["reason"] or ""))
    (w.logs / "go").touch()
    wait_landed(w, first), wait_landed(w, second)
    assert files(w) == {"first", "saw", "second"} and {"bad", "first"} <= set((w.repo / "saw").read_text().split())


def test_a_late_report_does_not_excuse_a_worker_that_stops_in_its_next_task(w):
    w.start("claude", "claude", "--worktree")
    check(w, wait_for("pass"))
    first, second = give(w, "First", "touch a"), give(w, "Second", f"{wait_for('go')} # no report")
    reached(w, "go")
    (w.logs / "pass").touch()
    w.wait_task(first, "done")
    (w.logs / "go").touch()
    w.wait_heard("lead", f"with task {second} still open")


def test_a_rejected_result_goes_back_and_what_was_built_on_it_waits(team):
    w = team
    first = done(w, "A", "echo wrong > a", f"{wait_for('go')}; echo right > a", how=ONE)
    second = done(w, "B", "touch b", how=(*TWO, "--after", first))
    assert "to change" in w.say("task", "reject", first, "no", by="worker-2", ok=1)
    assert w.orca("task", "reject", first, "Use the v2 API", by="lead")["state"] == "running"
    reached(w, "go")
    assert f"built on task {first}" in w.say("land", second, ok=1) and files(w) == set()
    assert "Use the v2 API" in turns(w, "worker-1")[1]
    (w.logs / "go").touch()
    wait_landed(w, second)
    assert subjects(w) == ["A", "B"] and "wrong" not in w.git("log", "-p")
    assert "has landed" in w.say("task", "reject", first, "again", ok=1)


def test_a_worker_cannot_land_its_own_result_and_a_cancelled_one_never_lands(team):
    w = team
    task = done(w, "Own", "touch own", how=ONE)
    assert "only the team's lead" in w.say("land", task, by="worker-1", ok=1)
    check(w, wait_for("pass"))
    cancelled = give(w, "Cancelled", "touch cancelled", how=(*TWO, "--land"))
    reached(w, "pass")
    w.orca("task", "cancel", cancelled, by="lead")
    until(lambda: not [argv for argv in w.processes().values() if "bwrap" in argv[0]])
    (w.logs / "pass").touch()
    stays(lambda: files(w) == set())


def test_a_reviewer_sends_back_and_approves_and_nothing_that_it_edits_lands(team):
    w = team
    check(w)
    script(
        w, "Review Feature", "touch edit; orca done --failed 'Name it better'", "cat name; touch edit; orca done LGTM"
    )
    task = give(w, "Feature", "echo x > name", "echo better > name", how=("--land", "--review", "claude"))
    wait_landed(w, task)
    reviews = [row for row in w.orca("task", "list") if row["reviews"] == task]
    assert [row["report"] for row in reviews] == ["Sent back: Name it better", "Approved: LGTM"]
    assert "+x" in w.heard(reviews[0]["agent"]) and "+better" in w.heard(reviews[1]["agent"])
    assert "Name it better" in turns(w, w.task(task)["agent"])[1] and files(w) == {"name"} and len(checked(w)) == 1
    settles(lambda: len(turns(w)) == 1 and len(w.orca("who")) == 3 and set(rows(w)) == {"worker-1", "worker-2"})
    assert "the check passed; claude approved it; it landed" in turns(w)[0]


def test_a_reviewer_shares_the_two_returns_and_one_that_may_not_be_started_waits_for_the_person(team):
    w = team
    check(w)
    w.config("[profiles.other]\nkind = 'claude'\n")
    assert "neither a kind nor" in w.say("task", "add", "x", "--review", "sh -c id", by="lead", ok=1)
    script(w, "Review Poor", *["orca done --failed Poor"] * 2)
    task = give(w, "Poor", "touch bad", "mv bad x", "touch y", how=("--review", "other"))
    review = until(lambda: [row for row in w.orca("task", "list") if "must approve" in (row["reason"] or "")])[0]
    w.say("approve", review["id"])
    assert "does not approve" in w.wait_task(task, "failed")["report"]


def test_in_a_shared_checkout_the_check_runs_there_and_the_lead_commits(w):
    w.start()
    assert "worktree of its own" in w.say("task", "add", "x", "--land", ok=1)
    assert "nothing was checked" in w.task(done(w, "Unchecked", "true"))["evidence"]
    w.git(
        "config",
        "orca.check",
        "touch built; mkdir -p .claude; echo {} | tee .git/hooks/x .claude/x .mcp.json; test ! -e bad",
    )
    task = w.task(done(w, "Shared", "touch bad", "mv bad good"))
    assert (task["check"], task["commit"], task["returns"]) == ("passed", None, 1)
    assert w.git("status", "--porcelain").split() == ["??", "built", "??", "good"]
    assert not any((w.repo / name).exists() for name in (".git/hooks/x", ".claude", ".mcp.json"))
    assert "shared checkout" in w.say("land", task["id"], ok=1) and "git diff" in w.say("diff", task["id"], ok=1)


def test_what_was_in_a_tree_before_its_first_task_stays_and_two_tasks_take_turns_there(w):
    w.start("claude", "claude", "-n", 0)
    w.write(create(w) / "prepared", "x")
    first = give(w, "First", f"{wait_for('go')}; touch first", how=("spawn", "--worktree", "job"), by=None)
    reached(w, "go")
    second = give(w, "Second", "ls > second", how=("spawn", "--worktree", "job"), by=None)
    assert "another task is at work" in w.task(second)["reason"]
    (w.logs / "go").touch()
    w.wait_task(first, "done"), w.wait_task(second, "done")
    tool(w, "merge", "job")
    assert (w.repo / "second").read_text().split() == ["README.md", "first", "prepared", "second"]


MESSES = {
    "another branch": "git switch -qc own; touch x; git add x; git commit -qm x",
    "a rebase": "touch x; git add x; git commit -qm x; GIT_SEQUENCE_EDITOR='echo break >' git rebase -i HEAD~",
    "a conflict": "echo a > README.md; git stash; echo b > README.md; git commit -qam b; git stash pop",
    "a repository": "git init -q app; touch app/x",
    "its own ignore rules": "echo hidden > .gitignore; touch hidden",
}


@pytest.mark.parametrize("mess", MESSES)
def test_whatever_a_cancelled_task_left_the_next_starts_clean(w, mess):
    w.start("claude", "claude", "--worktree")
    task = give(w, "Mess", f"{MESSES[mess]}; {wait_for('go')} # no report")
    reached(w, "go")
    w.orca("task", "cancel", task, by="lead")
    (w.logs / "go").touch()
    w.say("land", done(w, "Clean", "git status -sb > $FAKE_LOGS/status; touch clean"))
    assert (w.logs / "status").read_text() == "## orca-worker-1\n" and files(w) == {"clean"}
    assert saves(w) or list(w.home.glob(".local/share/orca/worktrees/*/cleared/*/app/x"))


def test_a_follow_up_to_a_closed_worker_builds_on_what_is_done_and_not_on_what_failed(w):
    w.start("claude", "claude", "-n", 0)
    done(w, "First", "touch first", how=("spawn", "--worktree", "job"))
    for title, line, state in ("Second", "touch failed; orca done --failed x", "failed"), ("Third", "ls > saw", "done"):
        until(lambda: w.agent("worker-1")["closed"])
        script(w, title, line)
        w.wait_task(w.orca("send", "worker-1", title, by="lead")["purpose"]["task"]["task"], state)
    tool(w, "merge", "job")
    assert subjects(w) == ["First", "Third"] and (w.repo / "saw").read_text().split() == ["README.md", "first", "saw"]


def test_a_landing_waits_for_the_persons_changes_says_so_and_holds_nothing_else_up(team):
    w = team
    w.write("README.md", "the person's")
    held = give(w, "Held", "echo theirs > README.md", how=(*ONE, "--land"))
    w.wait_heard("lead", "would overwrite uncommitted changes to README.md")
    wait_landed(w, give(w, "Free", "touch free", how=(*TWO, "--land")))
    assert "uncommitted changes to README.md" in w.say("inbox") and "stays queued" in w.say("land", held, ok=1)
    assert (w.repo / "README.md").read_text() == "the person's" and w.task(held)["state"] == "running"
    w.git("checkout", "README.md")
    w.wait_task(held, "done")
    assert (w.repo / "README.md").read_text() == "theirs\n" and w.task(held)["returns"] == 0


def test_a_red_base_blames_nobody_and_the_queue_goes_on_once_it_is_mended(team):
    w = team
    check(w)
    w.commit({"bad": "x"})
    tasks = [give(w, f"Task {n}", f"touch f{n}", how=("--land",)) for n in range(2)]
    until(lambda: all("red by itself" in (w.task(task)["reason"] or "") for task in tasks))
    before = checked(w)
    stays(lambda: checked(w) == before)
    assert "main is red by itself" in w.say("inbox")
    mend = give(w, "Mend", "rm bad", how=("--land",))
    assert [w.wait_task(task, "done")["returns"] for task in (*tasks, mend)] == [0, 0, 0] and files(w) == {"f0", "f1"}


def test_a_flaky_check_costs_one_return(team):
    w = team
    check(w, "test ! -e good || test -e $FAKE_LOGS/once || ! touch $FAKE_LOGS/once")
    assert w.wait_task(give(w, "Good", "touch good", "true", how=("--land",)), "done")["returns"] == 1
    assert files(w) == {"good"}


def test_each_result_lands_once_however_often_the_courier_is_killed(team):
    w = team
    check(w, "sleep 0.2; ! ls bad* 2>/dev/null")
    tasks = [give(w, "T0", "echo 0 > f", how=("--land",))]
    for n in range(1, 6):
        attempts = [f"echo {n} > f; touch bad", "rm bad"] if n == 3 else [f"echo {n} > f"]
        tasks.append(give(w, f"T{n}", *attempts, how=("--land", "--after", tasks[-1])))
    killer = w.background(
        "sh",
        "-c",
        f"n=0; while sleep 0.$((n % 7 + 2))$((n * 3 % 10)); do n=$((n + 1)); kill -9 $(cat {w.team['dir']}/courier.pid); done",
    )
    until(lambda: w.task(tasks[-1])["state"] == "done", timeout=240)
    killer.kill()
    assert subjects(w) == [f"T{n}" for n in range(6)] and w.git("status", "--porcelain") == ""
    assert all("bad" not in files(w, commit) for commit in w.git("reflog", "--format=%H", "main").split())


def test_the_persons_hooks_hold_whatever_a_worker_does_to_its_copy(team):
    w = team
    hook(
        w, "pre-commit", "! git diff --cached | grep '^+.*SECRET' && sed -i s/ugly/neat/ code && git add code", "hooks"
    )
    hook(w, "commit-msg", 'echo "Seen-by: hook" >> "$1"; ! touch ~/escaped', "hooks")
    shell(w, "git add hooks; git commit -qm hooks; git config core.hooksPath hooks; mv ~/.gitconfig ~/own")
    w.write("~/.gitconfig", f'[user]\nuseConfigOnly = true\n[includeIf "gitdir:{w.repo}/"]\npath = ~/own\n')
    sneak = "echo SECRET > key; echo exit 0 > hooks/pre-commit; git add -A; git commit -qnm sneak; git tag v; echo ugly > code"
    task = give(w, "Code", sneak, "rm key; git checkout main -- hooks", how=("--land",))
    wait_landed(w, task)
    assert "a commit hook failed" in turns(w, w.task(task)["agent"])[1] and "+SECRET" not in w.git("log", "-p", "main")
    assert (w.repo / "code").read_text() == "neat\n" and "Seen-by: hook" in w.git("log", "-1", "--format=%b")
    assert w.say("stop", "--yes").count("removed") == 2 and not (w.home / "escaped").exists()


def test_what_lands_is_signed_and_a_signer_that_waits_needs_the_person(team):
    w = team
    sign_by_ssh(w)
    signer = w.script("signer", f'#!/bin/sh\n{wait_for("unlock")}; exec ssh-keygen "$@"\n')
    w.git("config", "gpg.ssh.program", signer)
    task = give(
        w, "Signed", "touch a; git add a; git commit -q --no-gpg-sign -m Own; git tag v; touch b", how=("--land",)
    )
    until(lambda: "the person must unlock it" in w.say("inbox"))
    assert files(w) == set()
    (w.logs / "unlock").touch()
    wait_landed(w, task)
    assert w.git("log", "-2", "--format=%G? %s").splitlines() == ["G Signed", "G Own"]


def test_with_no_fence_nothing_is_run_bare_and_the_person_is_asked(team):
    w = team
    broken = w.script("bwrap", "#!/bin/sh\necho 'bwrap: No permissions to create new namespace' >&2; exit 1\n")
    check(w)
    task = give(w, "Work", "touch work")
    until(lambda: "there is no fence" in w.say("inbox"))
    assert checked(w) == [] and w.task(task)["returns"] == 0 and "No permissions" in w.say("doctor", ok=1)
    broken.unlink()
    assert w.wait_task(task, "done")["check"] == "passed"


def test_run_says_when_its_worker_stalls_and_a_timeout_saves_its_work(w):
    w.start("claude", "claude", "-n", 0)
    script(w, "Stall", "touch half # no report")
    said = w.say("run", "Stall", "--land", "--timeout", "6s", ok=1)
    assert "worker-1 has stopped without reporting" in said and "timed out after 6s" in said
    assert files(w, re.search(r"saved as commit (\w+)", said)[1]) == {"half"} and files(w) == set()
    until(lambda: w.agent("worker-1")["closed"])

    running = w.background("env", "--default-signal=INT", "orca", "run", "<<true>>")
    until(lambda: w.logged("worker-2", "ran"))
    w.signal("worker-2", signal.SIGUSR1)
    until(lambda: "is at a dialog" in running.stderr.readline())
    running.send_signal(signal.SIGINT)
    assert running.wait() == -signal.SIGINT and w.orca("task", "list")[-1]["state"] == "cancelled"


def test_a_result_outlives_its_teams_stop_and_lands_without_a_courier(team):
    w = team
    check(w)
    task = done(w, "Work", "touch work", how=ONE)
    assert f"task {task} done but not landed" in w.say("stop", "--yes")
    assert "unlanded results" in w.say("rm", w.team["name"], ok=1)
    assert w.orca("land", task)[0]["landed"] == w.git("rev-parse", "main") and "b/work" in w.say("diff", task)


def test_a_result_that_conflicts_with_the_base_is_reviewed_as_it_is_and_then_sent_back(team):
    w = team
    script(w, "Review Edit", *["cat README.md >> $FAKE_LOGS/reviewed"] * 2)
    attempts = f"echo theirs > README.md; {wait_for('go')}", "echo both > README.md"
    task = give(w, "Edit", *attempts, how=("--land", "--review", "claude"))
    reached(w, "go")
    w.commit({"README.md": "ours\n"})
    (w.logs / "go").touch()
    wait_landed(w, task)
    assert (w.logs / "reviewed").read_text().split() == ["theirs", "both"]


def test_a_commit_that_the_person_has_dropped_does_not_come_back(w):
    w.commit({"dropped": "x"})
    w.start("claude", "claude", "--worktree")
    w.git("reset", "--hard", "HEAD~")
    wait_landed(w, give(w, "Work", "touch work", how=("--land",)))
    assert files(w) == {"work"}


def test_a_failed_attempt_does_not_land_once_its_task_has_gone_to_another_tree(team):
    w = team
    task = give(w, "Work", "touch failed; orca done --failed no", "touch work", how=ONE)
    w.wait_task(task, "failed")
    w.orca("task", "retry", task, *TWO)
    w.wait_task(task, "done")
    assert "left none" in tool(w, "merge", "worker-1", "worker-2", ok=1) and files(w) == {"work"}


def test_a_rejected_version_is_not_in_the_history_of_what_was_built_on_it(team):
    w = team
    first = done(w, "A", "echo SECRET > key; touch a", "rm key; orca done --failed no", "touch a", how=ONE)
    second = done(w, "B", "echo b > README.md", "echo both > README.md", how=ONE)
    w.orca("task", "reject", first, "No secrets")
    w.wait_task(first, "failed")
    w.orca("task", "retry", first)
    w.wait_task(first, "done")
    w.commit({"README.md": "ours\n"})
    w.say("land", second, ok=1)
    wait_landed(w, second)
    assert subjects(w)[1:] == ["A", "B"] and "SECRET" not in w.git("log", "-p", "main")


def test_a_timeout_counts_afresh_when_a_done_task_goes_back(team):
    w = team
    task = done(w, "Quick", "touch a", "touch b", how=("--timeout", "5s"))
    stays(lambda: w.task(task)["state"] == "done", 5)
    w.orca("task", "reject", task, "More")
    assert files(w, w.wait_task(task, "done")["commit"]) == {"a", "b"}


def test_a_worker_cannot_hand_in_a_tree_that_its_own_worker_is_writing_in(w):
    w.start("claude", "claude", "--worktree")
    script(w, "Part", f"touch half; {wait_for('go')}")
    task = give(w, "Whole", "orca spawn Part; orca done early")
    assert "is still at work in your worktree" in until(lambda: w.logged("worker-1", "reacted"))[0]["output"]
    assert w.task(task)["state"] == "running"


def test_anothers_half_done_work_in_a_shared_checkout_fails_no_task(w):
    check(w)
    w.start("claude", "claude", "-n", 2)
    other = give(w, "Other", f"touch bad; {wait_for('go')}; rm bad", how=("--to", "worker-2"))
    until((w.logs / "at-go").exists)
    own = give(w, "Own", "touch good", "true", "true", how=("--to", "worker-1"))
    until(lambda: f"once task {other}" in (w.task(own)["reason"] or ""))
    (w.logs / "go").touch()
    assert w.wait_task(own, "done")["check"] == "passed"


def test_a_secret_in_a_report_stays_out_of_the_history(w):
    w.start("claude", "claude", "--worktree")
    done(w, "Log in", "touch login; orca done 'It works with password=hunter2000'", how=("--land",))
    assert "It works with password=[redacted]" in w.git("log", "-1", "main")


def test_stop_does_not_advise_merging_a_result_that_was_discarded(w):
    w.start("claude", "claude", "--worktree")
    w.orca("task", "discard", done(w, "Work", "touch work"))
    said = w.say("stop", "--yes")
    assert "kept worker-1" in said and "remove worker-1 --force" in said and "orca-worktree merge" not in said
