"""Workers on demand, task graphs, questions and failures, with scripted agents."""

import contextlib
import fcntl
import json
import signal
from pathlib import Path

from rig.world import settles, stays, until

DONE = "<<orca done {}>>".format


def woken(w, name="lead"):
    return len(w.logged(name, "submitted"))


def closed(w, name):
    until(lambda: w.agent(name)["closed"], what=f"{name} to close")


def test_a_spawned_worker_reports_closes_and_reopens_for_a_follow_up(w):
    w.start("claude", "claude", "-n", 0)
    assert "task 1 for worker-1: running; end your turn" in w.say("spawn", DONE("first"), "--model", "small", by="lead")
    w.wait_heard("lead", "task 1 done, report from worker-1]\nfirst")
    closed(w, "worker-1")
    until(lambda: len(w.tmux("list-panes", "-a").splitlines()) == 1, what="its pane to go")

    assert "reopens as task" in w.say("send", "worker-1", DONE("second"), by="lead")
    w.wait_heard("lead", "second")
    first, second = (start["argv"] for start in w.logged("worker-1", "pid"))
    assert "small" in first and "--resume" not in first and "small" in second and "--resume" in second
    closed(w, "worker-1")
    assert woken(w) == 2


def test_a_worker_stays_if_kept_or_if_the_person_typed_in_it(w):
    w.start("claude", "claude", "-n", 0)
    for name, more in {"flag": ["--keep-open"], "later": [], "plain": []}.items():
        w.orca("spawn", "<<hold>>" + DONE(name), "--name", name, *more, by="lead")
        w.wait_heard(name, "hold")
    w.say("keep", "later", by="lead")
    w.orca("spawn", "await the person", "--name", "typed", by="lead")
    w.wait_heard("lead", "typed ended its turn")
    w.prompt("typed", DONE("typed"))
    (w.logs / "release").touch()
    until(lambda: w.heard("lead").count("done, report from") == 4)
    closed(w, "plain")
    stays(lambda: [agent["name"] for agent in w.orca("who") if agent["closed"]] == ["plain"])
    assert "not your worker" in w.say("close", "flag", by="later", ok=1)
    before = woken(w)
    w.say("close", "flag", by="lead")
    stays(lambda: w.agent("flag")["closed"] and woken(w) == before)


def test_a_failed_spawn_names_its_stage_and_leaves_nothing(w):
    w.config(
        "max_agents = 3\nmax_depth = 1\nallow = ['broken']\n[profiles.broken]\nkind = 'claude'\nargs = ['--settings', 'missing.json']\n"
    )
    w.start()
    w.git("branch", "orca-taken")

    def state():
        return w.git("for-each-ref"), w.orca("task", "list"), len(w.orca("who")), w.tmux("list-panes", "-a", "-F", "#D")

    before = state()
    for by, args, words in [
        ("lead", ["--agent", "touch x"], "neither a kind nor a profile"),
        ("lead", ["--agent", "codex"], "its checks: codex is not installed"),
        ("lead", ["--name", "worker-1"], "is taken"),
        ("lead", ["--name", "../x"], "cannot be a name"),
        ("lead", ["--model=--yolo"], "not a model"),
        ("lead", ["--after", 99], "no task 99"),
        ("lead", ["--on", "nowhere"], "no host"),
        ("lead", ["--worktree", "taken"], "making the worktree"),
        ("lead", ["--worktree", "fresh", "--agent", "broken"], "opening the pane"),
        ("worker-1", [], "max_depth"),
    ]:
        assert words in w.say("spawn", "work", *args, by=by, ok=1) and state() == before
    w.orca("spawn", "work", "--agent", "fake --burst")
    assert "max_agents" in w.say("spawn", "work", by="lead", ok=1)


def test_a_worker_leads_its_own_workers_and_waits_for_them_in_peace(w):
    w.start()
    w.write("sub.txt", "<<hold>>" + DONE("inner"))
    w.orca("task", "add", "--to", "worker-1", "<<orca spawn --name sub --file sub.txt>>", by="lead")
    w.wait_heard("sub", "hold")
    assert w.agent("sub")["lead"] == "worker-1" and w.orca("send", "lead", "x", "--fyi", by="sub")["to"] == "worker-1"
    stays(lambda: not woken(w))
    (w.logs / "release").touch()
    w.wait_heard("worker-1", "inner")


def test_run_prints_the_report_and_exits_by_its_outcome(w):
    w.start("claude", "claude", "-n", 0)
    assert w.run("orca", "run", DONE("fine")).stdout == "fine\n"
    assert w.run("orca", "run", DONE("--failed broken"), ok=1).stdout == "broken\n"
    assert w.orca("inbox") == []


def test_a_handoff_expects_no_report(w):
    w.start("claude", "claude", "-n", 0)
    w.orca("spawn", "yours now", "--handoff", by="lead")
    w.wait_heard("worker-1", "No report is expected")
    stays(lambda: not woken(w) and not w.agent("worker-1")["closed"], 4)


def test_a_dependant_gets_reports_and_does_not_start_after_a_failure(w):
    w.start("claude", "fake", "-n", 2)
    first, second = (w.orca("task", "add", text, by="lead") for text in ("one", "two"))
    third = w.orca("task", "add", "three", "--after", f"{first['id']},{second['id']}", by="lead")
    assert [(task["agent"], task["state"]) for task in (first, second, third)] == [
        ("worker-1", "running"),
        ("worker-2", "running"),
        (None, "waiting"),
    ]
    w.wait_heard("worker-1", "one")
    w.wait_heard("worker-2", "two")
    w.orca("done", "REPORT-ONE", by="worker-1")
    assert w.orca("done", "--failed", "could not", by="worker-2")["state"] == "failed"
    w.wait_heard("lead", f"task {second['id']} FAILED")
    assert f"tasks {third['id']} wait" in w.heard("lead")
    settles(lambda: w.task(third["id"])["reason"] == f"after task {second['id']}: failed", 1)

    w.orca("task", "retry", second["id"], "--to", "worker-2", by="lead")
    until(lambda: w.heard("worker-2").count("two") == 2)
    w.orca("done", "REPORT-TWO", by="worker-2")
    worker = w.wait_task(third["id"], "running")["agent"]
    w.wait_heard(worker, "Read /")
    text = Path(w.logged(worker, "submitted")[-1]["submitted"].split("Read ")[-1]).read_text()
    assert "REPORT-ONE" in text and "REPORT-TWO" in text


def test_a_report_carries_evidence_and_clean_up_keeps_the_work(w):
    w.start("claude", "claude", "-n", 0)
    w.write(w.run("orca-worktree", "create", "rival").stdout.strip() + "/file", "theirs")
    w.orca("spawn", "<<echo mine | tee file>>" + DONE("all committed"), "--worktree", "job", by="lead")
    w.wait_heard(
        "lead", "worktree job: files changed: file; commits: 0; uncommitted: file; conflicts with rival (file)"
    )
    w.orca("spawn", "<<touch a b; git add a; git commit -m a>>" + DONE("shared"), by="lead")
    w.wait_heard("lead", "shared checkout, since the task began: files changed: ")
    assert "a, b; commits: " in w.heard("lead") and "uncommitted: b" in w.heard("lead")
    assert "kept job" in w.say("stop", "--yes") and (w.repo / ".orca/worktree/job/file").exists()


def test_a_dead_workers_task_fails_and_a_retry_starts_it_again(w):
    w.start()
    task = w.orca("task", "add", "--to", "worker-1", "<<hold>>", by="lead")
    w.wait_heard("worker-1", "hold")
    w.kill_agent("worker-1")
    w.wait_heard("lead", "task 1 FAILED, report from orca]\nworker-1 was killed")
    assert "settles nothing" in w.say("done", "late", by="worker-1", ok=1)
    (w.logs / "release").touch()
    w.orca("task", "retry", task["id"], by="lead")
    until(lambda: len(w.logged("worker-1", "pid")) == 2 and woken(w) == 2)


def test_every_death_is_told_with_its_exit_status(w):
    # Debian's tmux misses about one status in ten by itself.
    w.script("quitter", '#!/bin/sh\nuntil [ -e "$FAKE_LOGS/release" ]; do sleep 0.05; done\nexit 3\n')
    w.config("max_agents = 32\n")
    w.start("claude", "quitter", "-n", 24, ready=False)
    w.write(w.logs / "release", "")
    until(lambda: w.heard("lead").count("from orca]") == 24)
    assert w.heard("lead").count("exited with status 3") == 24


def test_a_usage_limit_holds_mail_tells_once_and_resumes_once(w):
    w.start("claude", "claude --record")
    w.orca("task", "add", "--to", "worker-1", "<<hold>>", by="lead")
    w.wait_heard("worker-1", "hold")
    w.signal("worker-1", signal.SIGUSR2)
    (w.logs / "release").touch()
    w.wait_heard("lead", "worker-1 hit a usage limit")
    keys = w.logged("worker-1", "received")
    sent = w.orca("send", "worker-1", DONE("finished"), by="lead")
    w.kill(w.courier())
    stays(lambda: w.receipt(sent) == "limited" and w.logged("worker-1", "received") == keys)
    w.signal("worker-1", signal.SIGUSR2)
    w.wait_heard("lead", "finished")
    stays(lambda: woken(w) == 2 and w.heard("worker-1").count("usage limit has reset") == 1)


def test_no_request_starts_a_command_or_reaches_another_pane(w):
    w.start("claude", "claude")
    bystander = w.tmux("new-window", "-dP", "-F", "#{pane_id}", "fake", "--record")
    folder = Path(w.team["dir"]) / "agents/worker-1"
    worker = {"program": "touch ran", "keep_open": False}
    jobs = [
        {"Spawn": {"text": "x", "worker": worker, "after": [], "handoff": False}},
        {"Look": {"name": bystander, "lines": 1}},
        {"Close": {"name": "lead"}},
        {"Worktree": {"Create": {"slug": "../x"}}},
        {"Worktree": {"Purge": {"slug": "any"}}},
        "rubbish",
    ]
    with contextlib.ExitStack() as waiting:
        for number, job in enumerate(jobs):
            # The lock says that its asker waits for the answer.
            request = waiting.enter_context(w.write(folder / "outbox/draft", {"Job": job}).open())
            fcntl.flock(request, fcntl.LOCK_EX)
            (folder / "outbox/draft").rename(folder / f"outbox/{number}.request")
        answers = [folder / f"answers/answer-{number}" for number in range(len(jobs))]
        until(lambda: all(answer.exists() for answer in answers))
    assert all("Err" in json.loads(answer.read_text()) for answer in answers)
    assert not w.logged(bystander, "received") and not (w.repo / "ran").exists()
    w.wait_receipt(w.orca("send", "lead", "the courier carries on", by="worker-1"))


def test_the_person_hears_of_a_dead_lead_and_nobody_can_ask_it(w):
    w.start()
    w.kill_agent("lead")
    w.wait_state("lead", "exited")
    assert "cannot answer" in w.say("ask", "lead", "hello?", by="worker-1", ok=1)
    w.orca("send", "lead", "news", by="worker-1")
    until(lambda: "lead has exited, so its mail waits" in w.say("log"))


def test_a_question_answered_by_the_report_costs_no_further_turn(w):
    w.start("claude", "claude", "-n", 0)
    w.orca("spawn", "<<hold>><<orca inbox>>" + DONE("with the answer"), by="lead")
    w.wait_heard("worker-1", "hold")
    w.orca("ask", "worker-1", "how far?", by="lead")
    (w.logs / "release").touch()
    closed(w, "worker-1")
    settles(lambda: woken(w) == 1)
