"""The landing queue with no team."""

import json

import pytest

from rig.results import check, checked, files, hook, sign_by_ssh, subjects, wait_for
from rig.trees import create, rows, shell, tool
from rig.world import until


def trees(w, *names):
    """A worktree for each file."""
    for name in names:
        w.write(create(w, f"job-{name}") / name, name)
    return [f"job-{name}" for name in names]


def positions(w):
    return w.git("reflog", "--format=%T", "main").split()[:-1]


def test_all_that_wait_are_checked_once_as_a_batch_and_each_subject_says_what_was_done(w):
    check(w)
    assert tool(w, "merge", *trees(w, *"abcdefgh")).count("the check passed") == 8
    assert checked(w) == positions(w) and files(w) == set("abcdefgh")
    assert {"job-a: add a", "Merge branch 'orca-job-h': add h"} <= set(subjects(w))
    assert tool(w, "clean").count("removed") == 8
    until(lambda: not list(w.home.glob(".local/share/orca/worktrees/*/scratch/*/files")))


@pytest.mark.parametrize("at", [0, 3, 7])
def test_a_failure_is_narrowed_down_and_no_tree_is_checked_twice(w, at):
    check(w, "! ls bad || ! echo WHY")
    names = [*"abcdefg"[:at], "bad", *"abcdefg"[at:]]
    done = w.run("orca-worktree", "merge", "--json", *trees(w, *names), ok=1)
    assert [row["landed"] for row in json.loads(done.stdout)] == [name != "bad" for name in names]
    assert files(w) == set("abcdefg") and "WHY" in done.stderr and rows(w)["job-bad"]["dirty"]
    assert len(set(checked(w))) == len(checked(w)) <= 6 and set(positions(w)) <= set(checked(w))


def test_two_that_pass_alone_and_fail_together_land_first_come_first(w):
    check(w, "! test -e a -a -e b")
    assert "job-a was not merged" in tool(w, "merge", *trees(w, "b", "a", "c"), ok=1) and files(w) == {"b", "c"}


def test_a_conflict_with_a_tree_that_fails_does_not_count(w):
    check(w)
    slugs = trees(w, "bad", "good")
    for slug in slugs:
        w.write(f".orca/worktree/{slug}/README.md", slug)
    assert "conflicts" not in tool(w, "merge", *slugs, ok=1) and (w.repo / "README.md").read_text() == "job-good"


def test_a_red_base_blames_nobody_and_a_tree_that_mends_it_is_found(w):
    w.commit({"bad": "x"})
    check(w)
    slugs = trees(w, "a", "b", "c", "d", "bad2")
    assert tool(w, "merge", *slugs, ok=1).count("main is red by itself") == 5
    (w.repo / ".orca/worktree/job-d/bad").unlink()
    assert "job-bad2 was not merged: with it" in tool(w, "merge", *slugs, ok=1) and files(w) == set("abcd")


MEANWHILE = {
    "commits": "touch person; git add person; git commit -qm person",
    "rebases": "touch person; git add person; git commit -q --amend -m rewritten",
}


@pytest.mark.parametrize("does", MEANWHILE)
def test_a_person_who_moves_the_base_during_a_check_loses_nothing(w, does):
    w.commit({"second": "x"})
    slug = trees(w, "a")[0]
    check(w, wait_for("go"))
    merge = w.background("orca-worktree", "merge", slug, "--squash")
    until((w.logs / "at-go").exists)
    shell(w, MEANWHILE[does])
    (w.logs / "go").touch()
    assert merge.wait() == 0 and files(w) == {"a", "second", "person"} and checked(w)[1:] == positions(w)[:1]


def test_commands_that_land_at_once_take_turns(w, at_once):
    check(w, "sleep 0.1")
    slugs = trees(w, *"abcd")
    at_once(4, lambda n: tool(w, "merge", slugs[n]))
    assert files(w) == set("abcd") and sorted(checked(w)) == sorted(positions(w))


def test_a_check_that_hangs_is_stopped_and_the_others_land(w):
    check(w, "test ! -e bad || sleep 600")
    w.git("config", "orca.deadline", "2s")
    assert "stopped after 2s (`git config orca.deadline`)" in tool(w, "merge", *trees(w, "a", "bad"), ok=1)
    assert files(w) == {"a"}
    until(lambda: not w.processes())


def test_a_killed_merge_takes_its_check_along_and_the_next_lands(w):
    check(w, wait_for("go"))
    merge = w.background("orca-worktree", "merge", *trees(w, "a"))
    until((w.logs / "at-go").exists)
    merge.kill()
    until(lambda: not w.processes())
    (w.logs / "go").touch()
    assert "merged" in tool(w, "merge", "job-a")


@pytest.mark.parametrize("jobs", [None, 1, 3])
def test_how_many_checks_run_at_once_is_a_setting(w, jobs):
    check(w, "echo $ORCA_SLUG >> $FAKE_LOGS/slots; sleep 0.5; ! ls bad")
    shell(w, f"git config orca.checkJobs {jobs}" if jobs else "true")
    tool(w, "merge", *trees(w, "a", "b", "c", "bad"), ok=1)
    assert len(set((w.logs / "slots").read_text().split())) == (jobs or 2)


def test_a_check_starts_warm_and_clean_and_is_set_up_again_only_for_new_dependencies(w):
    w.commit({".gitignore": "build/\n.env\n", ".worktreeinclude": ".env\n", "package.json": "1"})
    w.write(".env", "secret")
    slugs = trees(w, "a", "b", "c")
    w.write(".orca/worktree/job-c/package.json", "2")
    w.git("config", "orca.setup", "echo up >> $FAKE_LOGS/life; cp package.json made")
    w.git("config", "orca.teardown", "test $ORCA_SLUG != check-1 || echo down >> $FAKE_LOGS/life")
    sound = "test ! -e litter && grep -q scratch README.md && cmp made package.json && test -e .env && git status -s"
    mess = "touch litter; echo x > README.md; git config core.fsmonitor 'touch ~/escaped'"
    check(w, f"{sound} && mkdir -p build && echo run >> build/runs && cp build/runs $FAKE_LOGS && {{ {mess}; }}")
    for slug in slugs:
        tool(w, "merge", slug)
    assert (w.logs / "runs").read_text().split() == ["run"] * 3 and not (w.home / "escaped").exists()
    tool(w, "clean")
    assert (w.logs / "life").read_text().split() == ["up", "down", "up", "down"]


def test_python_does_not_take_a_changed_file_for_the_one_that_it_compiled(w):
    w.commit({"value.py": "X = 0\n", ".gitignore": "__pycache__\n"})
    w.git("config", "orca.check", "/usr/bin/python3 -c 'import value; assert value.X < 4'")
    tree = create(w)
    for n in range(1, 5):
        w.write(tree / "value.py", f"X = {n}\n")
        tool(w, "merge", "job", ok=n // 4)


def test_commit_hooks_and_signing_hold_for_a_merge(w):
    sign_by_ssh(w)
    hook(w, "pre-commit", "! git diff --cached --name-only | grep secret && sed -i s/a/A/ a && git add a")
    hook(w, "commit-msg", 'grep -q "^feat: " "$1" || ! echo NOT CONVENTIONAL')
    slugs = trees(w, "a", "secret")
    shell(w, "touch person; git add person; git commit -qnm person")
    said = tool(w, "merge", *slugs, ok=1)
    assert said.count("a commit hook failed") == 2 and "NOT CONVENTIONAL" in said and files(w) == {"person"}
    tool(w, "merge", "job-a", "-m", "feat: a")
    assert (w.repo / "a").read_text() == "A" and w.git("log", "-3", "--format=%G?").split() == ["G"] * 3
    assert tool(w, "remove", "job-a") == "removed job-a"


def test_a_key_that_wants_a_passphrase_stops_a_merge_and_does_not_hang_it(w):
    sign_by_ssh(w, passphrase="locked")
    done = w.run("setsid", "-w", "orca-worktree", "merge", *trees(w, "a"), ok=1)
    assert "the person must unlock it" in done.stderr and files(w) == set() and rows(w)["job-a"]["dirty"]
