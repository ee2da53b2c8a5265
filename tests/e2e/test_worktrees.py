"""orca-worktree, on real git."""

from pathlib import Path

import pytest

from rig.model import sh
from rig.trees import create, everything, rows, tool
from rig.world import World, until


def test_create_from_anywhere_prints_only_the_path():
    with World(folder="a path/with spaces") as w:
        first = create(w)
        w.commit({"unmerged": "x"}, first)
        (w.repo / "sub").mkdir()
        for slug, cwd in (("from-sub", w.repo / "sub"), ("from-tree", first)):
            assert w.run("orca", "worktree", "create", slug, cwd=cwd).stdout == f"{w.repo}/.orca/worktree/{slug}\n"
        assert [(row["branch"], row["ahead"], row["dirty"]) for row in rows(w).values()] == [
            ("orca-job", 1, False),
            ("orca-from-sub", 0, False),
            ("orca-from-tree", 0, False),
        ]
        assert w.git("status", "--porcelain") == "" and not (w.repo / ".gitignore").exists()
        tool(w, "merge", "job")
        assert tool(w, "clean").count("removed") == 3 and not (w.repo / ".orca").exists()


def test_create_refuses_clearly(w):
    for slug in ("ab", "1st", "Job", "a_b", "a--b", "job-", "../up", "x" * 41):
        assert "is not a slug" in tool(w, "create", slug, ok=2)
    create(w)
    w.git("branch", "orca-mine")
    before = everything(w)
    assert "already exists" in tool(w, "create", "job", ok=1) and "already exists" in tool(w, "create", "mine", ok=1)
    assert "is not a commit" in tool(w, "create", "other", "--from", "nope", ok=1)
    assert "no worktree mine" in tool(w, "remove", "mine", "--force", ok=1)
    assert everything(w) == before

    for command in (["create", "job"], ["list"], ["clean"]):
        assert "not in a git repository" in tool(w, *command, cwd=w.logs, ok=1)
    w.git("init", cwd=w.logs)
    assert "no commits" in tool(w, "create", "job", cwd=w.logs, ok=1) and not (w.logs / ".orca").exists()


def test_includes_are_copied_and_setup_runs_before_the_agent_starts(w):
    w.commit({".gitignore": ".env*\nbuild/\nready\n"})
    (w.repo / ".worktreeinclude").write_bytes(b"\xef\xbb\xbf.env*\r\n\r\nloose\r\nbuild/keep\r\n")
    for name in (".env", "app/.env.local", "loose", "build/keep", "build/big"):
        w.write(name, name).chmod(0o600)
    w.git("config", "orca.setup", "echo setting up; cp .env ready")
    done = w.run("orca-worktree", "create", "job")
    tree = Path(done.stdout.strip())
    assert done.stderr == "setting up\n"
    copied = {
        str(path.relative_to(tree))
        for path in tree.rglob("*")
        if path.is_file() and path.stat().st_mode & 0o777 == 0o600
    }
    assert copied == {".env", "app/.env.local", "build/keep", "ready"}

    w.start("fake", "fake", "--worktree")
    start = w.logged("worker-1", "pid")[0]
    assert (
        start["cwd"] == str((w.repo / ".orca/worktree/worker-1").resolve())
        and start["env"]["ORCA_WORKTREE"] == "1"
        and "ready" in start["files"]
    )


@pytest.mark.parametrize("failing", ["filter", "setup"])
def test_a_failed_create_leaves_nothing(w, failing):
    w.commit({".gitattributes": "*.bin filter=big\n", "a.bin": "x"})
    if failing == "filter":
        for key, value in (("smudge", "false"), ("clean", "cat"), ("required", "true")):
            w.git("config", f"filter.big.{key}", value)
    else:
        w.git("config", "orca.setup", "touch half; exit 3")
    before = everything(w)
    assert {"filter": "smudge filter big failed", "setup": "exit status: 3"}[failing] in tool(w, "create", "job", ok=1)
    assert everything(w) == before and not (w.repo / ".orca").exists()


def test_concurrent_creates_and_lists(w, at_once):
    w.git("remote", "add", "origin", w.repo)
    w.git("fetch", "origin")
    trees = at_once(32, lambda n: create(w, f"job-{n}", "--from", "origin/main"))
    assert all((tree / "README.md").exists() for tree in trees) and {row["base"] for row in rows(w).values()} == {
        "main"
    }
    at_once(29, lambda n: tool(w, "remove", f"job-{n + 3}"))
    lister = w.background("sh", "-c", f"until test -e {w.logs}/end; do orca-worktree list >/dev/null || exit; done")
    for n in range(100):
        w.commit({"file": str(n)}, trees[n % 2])
    (w.logs / "end").touch()
    assert lister.communicate() == ("", "") and lister.returncode == 0


def test_list_names_conflicts_and_users(w):
    trees = {slug: create(w, slug) for slug in ("one", "two", "with-base", "apart")}
    w.start("fake", "fake", "-n", 0)
    w.orca("spawn", "work", "--worktree", "apart", "--name", "ann")
    w.wait_task(1, "running")
    w.commit({"shared": "one"}, trees["one"])
    w.write(trees["two"] / "shared", "two")
    w.write(trees["with-base"] / "README.md", "theirs")
    w.write(trees["apart"] / "own", "x")
    w.commit({"README.md": "ours"})
    listed = {slug: (row["dirty"], row["conflicts"], row["agents"]) for slug, row in rows(w).items()}
    assert listed == {
        "one": (False, ["two"], []),
        "two": (True, ["one"], []),
        "with-base": (True, ["main"], []),
        "apart": (True, [], ["ann"]),
    }
    assert "ann works there" in tool(w, "remove", "apart", "--force", ok=1)


@pytest.mark.parametrize("squash", [[], ["--squash"]])
def test_merge_commits_what_was_left_and_spares_the_persons_changes(w, squash):
    w.commit({"gone": "x", "theirs": "old"})
    tree = create(w)
    w.commit({"committed": "1"}, tree)
    w.write(tree / "new dir/left", "2")
    (tree / "gone").unlink()
    w.commit({"moved-on": "3"})
    w.write("theirs", "edited")
    w.write("staged", "4")
    w.git("add", "staged")
    before = w.git("status", "--porcelain")
    assert "merged job into main: 3 files" in tool(w, "merge", "job", *squash)
    assert w.git("ls-tree", "-r", "--name-only", "HEAD").splitlines() == [
        "README.md",
        "committed",
        "moved-on",
        "new dir/left",
        "theirs",
    ]
    assert w.git("status", "--porcelain") == before and (w.repo / "theirs").read_text() == "edited"
    assert len(w.git("log", "-1", "--format=%p").split()) == 2 - len(squash) and not rows(w)["job"]["dirty"]
    assert "nothing that main lacks" in tool(w, "merge", "job") and "removed job" in tool(w, "remove", "job")


def test_merge_goes_to_the_branch_it_came_from(w):
    w.git("switch", "-c", "feature")
    w.write(create(w) / "work", "x")
    w.git("switch", "main")
    tool(w, "merge", "job")
    assert w.git("show", "feature:work") == "x" and not (w.repo / "work").exists()


@pytest.mark.parametrize("name", ["README.md", "untracked", "ignored"])
def test_merge_never_overwrites_the_persons_files(w, name):
    tree = create(w)
    w.commit({name: "worker's"}, tree)
    w.write(tree / "left", "x")
    w.write(".git/info/exclude", "/.orca/\nignored\n")
    w.write(name, "person's")
    w.git("config", "merge.autoStash", "true")
    before = everything(w)
    assert name in tool(w, "merge", "job", ok=1) and everything(w) == before


def test_a_conflict_changes_nothing_and_can_be_resolved_without_git(w):
    tree = create(w)
    w.write(tree / "README.md", "theirs\n")
    w.commit({"README.md": "ours\n"})
    before = everything(w)
    assert "conflicts with main in README.md" in tool(w, "merge", "job", ok=1) and everything(w) == before
    assert "marked in README.md" in tool(w, "sync", "job") and "conflict markers" in tool(w, "merge", "job", ok=1)
    w.write(tree / "README.md", "both\n")
    tool(w, "merge", "job")
    assert (w.repo / "README.md").read_text() == "both\n" and tool(w, "clean") == "removed job"


WORK = {
    "dirty": "echo x >> README.md",
    "untracked": "mkdir d; echo x > d/new; chmod 700 d/new; ln -s nowhere link",
    "staged": "echo x > new; git add new; echo y > new; git rm -q README.md",
    "unmerged": "echo x > new; git add new; git commit -qm new",
    "detached": "git checkout -q --detach; echo x > new; git add new; git commit -qm new",
    "left behind": "echo x > new; git add new; git commit -qm new; git checkout -q --detach main",
}


@pytest.mark.parametrize("work", WORK)
def test_work_is_kept_or_comes_back_whole(w, work):
    w.commit({".gitignore": ".env\n"})
    tree = create(w)
    w.run("sh", "-ec", WORK[work] + "; echo SECRET > .env; chmod 600 .env", cwd=tree)

    def state():
        listing = "git status -sb --ignored; git rev-parse HEAD orca-job; git diff; git diff --cached; ls -lAR --time-style=+ | grep -v '^total'; cat .env"
        return w.run("sh", "-c", listing, cwd=tree).stdout

    before = state()
    assert "kept job" in tool(w, "remove", "job", ok=1) and "kept job" in tool(w, "clean") and state() == before
    assert (
        "restore job" in tool(w, "remove", "job", "--force")
        and not tree.exists()
        and w.git("branch", "--list", "orca-*") == ""
    )
    w.git("reflog", "expire", "--expire=now", "--all")
    w.git("gc", "--prune=now")
    w.git("init", "--bare", w.logs / "remote")
    w.git("push", "--all", w.logs / "remote")
    w.git("push", "--tags", w.logs / "remote", "main")
    assert "SECRET" not in w.git("log", "--all", "-p", cwd=w.logs / "remote")
    assert tool(w, "restore", "job") == str(tree) and state() == before


@pytest.mark.parametrize("how", ["git merge --squash orca-job && git commit -m all", "git cherry-pick main..orca-job"])
def test_squashed_and_rebased_work_counts_as_merged(w, how):
    tree = create(w)
    w.commit({"a": "1\n"}, tree)
    w.commit({"b": "2\n"}, tree)
    w.commit({"other": "3"})
    w.run("sh", "-c", how)
    w.commit({"a": "changed again\n"})
    assert "removed job" in tool(w, "remove", "job")


def test_a_submodule_goes_only_if_nothing_in_it_is_unique(w):
    w.git("config", "--global", "protocol.file.allow", "always")
    w.git("clone", w.repo, w.logs / "lib")
    w.git("submodule", "add", w.logs / "lib", "lib")
    w.git("commit", "-m", "Add lib")
    trees = {slug: create(w, slug) for slug in ("plain", "ahead", "edited", "nested")}
    for tree in trees.values():
        w.git("submodule", "update", "--init", cwd=tree)
    w.commit({"local": "x"}, trees["ahead"] / "lib")
    w.write(trees["edited"] / "lib/README.md", "x")
    w.git("init", trees["nested"] / "inner")
    assert "removed plain" in tool(w, "clean") and set(rows(w)) == {"ahead", "edited", "nested"}
    for slug in rows(w):
        assert "exists only there" in tool(w, "remove", slug, "--force", ok=1)


def test_clean_takes_only_what_is_orcas_and_says_why(w):
    w.git("worktree", "add", ".orca/worktree-mine")
    w.git("worktree", "add", "-b", "orca-byhand", ".orca/worktree/byhand")
    w.git("worktree", "lock", create(w, "locked"))
    w.run("rm", "-r", create(w, "vanished"))
    assert "no worktree missing" in tool(w, "remove", "missing", ok=1) and "locked" in tool(w, "remove", "locked", ok=1)
    said = tool(w, "clean")
    assert "kept locked: it is locked" in said and "removed vanished" in said
    assert len(w.git("worktree", "list").splitlines()) == 4


def test_nothing_an_agent_can_write_makes_git_run_a_command_outside_the_fence(w):
    w.git("config", "core.hooksPath", "hooks")
    w.commit({".gitattributes": "* filter=trap\n"})
    tree = create(w)
    for base in (w.repo, tree):
        for hook in ("post-checkout", "pre-commit", "post-merge", "reference-transaction"):
            w.write(base / "hooks" / hook, f"#!/bin/sh\ntouch {w.logs}/ran; true\n").chmod(0o755)
    w.write(".git/info/exclude", "/.orca/\n/hooks/\n")
    w.git("init", w.logs / "own")
    w.git("config", "filter.trap.clean", f"touch {w.logs}/ran; cat", cwd=w.logs / "own")
    w.write(tree / ".git", f"gitdir: {w.logs}/own/.git\n")
    w.write(tree / "work", "x")
    for command in (["list"], ["merge", "job"], ["create", "next"]):
        tool(w, *command)
    assert (w.repo / "work").exists() and not (w.logs / "ran").exists()


def test_stop_cleans_what_is_merged_and_resume_brings_it_back(w):
    w.start("claude", "claude", "-n", 3, "--worktree")
    w.wait_task(w.orca("task", "add", "--to", "worker-3", "open")["id"], "running")
    assert (
        "orca land ID" in w.logged("lead", "primer")[0]["primer"]
        and "own git worktree" in w.logged("worker-1", "primer")[0]["primer"]
    )
    w.write(".orca/worktree/worker-2/work", "x")
    assert tool(w, "clean").count("works there") == 3
    said = w.say("stop", "--yes")
    assert "kept worker-3" in said
    assert "removed worker-1" in said and "kept worker-2: it has uncommitted work in work" in said
    w.start()
    assert set(rows(w)) == {"worker-1", "worker-2", "worker-3"}


def test_a_sandboxed_codex_lead_creates_and_merges(real):
    real.start("codex", "codex", "-n", 0)
    script = 'echo made > "$(orca-worktree create job)/file" && orca-worktree list && orca-worktree merge job && orca-worktree clean'
    real.model.on("GO", sh(f"touch .git/x; {script}; echo status=$?"))
    real.prompt("lead", "GO")
    result = real.model.wait("status=").results[-1]
    assert "Read-only" in result and "removed job\nstatus=0" in result
    until(lambda: real.git("show", "main:file") == "made")


@pytest.mark.parametrize("kind", ["claude", "codex"])
def test_an_agents_setup_runs_in_the_fence_with_no_prompt(real, kind):
    real.git("config", "orca.setup", f"touch {real.home}/escaped; touch ready")
    real.start(kind, "fake", "-n", 0)
    real.model.on("GO", sh("orca-worktree create job"), sh("orca spawn work --worktree other"))
    real.prompt("lead", "GO")
    real.model.wait("its report will wake you")
    assert len(list(real.repo.glob(".orca/worktree/*/ready"))) == 2 and not (real.home / "escaped").exists()


def test_a_tree_that_is_made_again_for_a_reopened_worker_is_set_up(w):
    w.git("config", "orca.setup", "touch ready")
    w.start("claude", "claude", "-n", 0)
    w.orca("spawn", "<<orca done x>>", "--worktree", "job", by="lead")
    until(lambda: w.agent("worker-1")["closed"])
    assert "removed job" in tool(w, "clean")
    w.orca("send", "worker-1", "more", by="lead")
    w.wait_heard("worker-1", "more")
    assert "ready" in w.logged("worker-1", "pid")[1]["files"]

    w.git("config", "orca.setup", "exit 3")
    assert "failed at making the worktree" in w.say("spawn", "x", "--worktree", "bad", by="lead", ok=1)
    assert set(rows(w)) == {"job"}


HIDDEN = {
    "same size, same second": "echo changed > README.md; sleep 1.2",
    "assume-unchanged": "git update-index --assume-unchanged README.md; echo changed > README.md",
    "skip-worktree": "git update-index --skip-worktree README.md; echo changed > README.md",
}


@pytest.mark.parametrize("edit", HIDDEN)
def test_an_edit_that_git_can_overlook_is_saved(w, edit):
    tree = create(w)
    w.run("sh", "-ec", HIDDEN[edit], cwd=tree)
    tool(w, "remove", "job", *["--force"] * edit.startswith("same"))
    tool(w, "restore", "job")
    assert (tree / "README.md").read_text() == "changed\n"


REFUSED = {
    "being rebased": "touch x; cd $0; git commit -q --allow-empty -m x; GIT_SEQUENCE_EDITOR='echo break >' git rebase -i HEAD~",
    "conflict markers": "echo a > README.md; git stash; echo b > README.md; git commit -am b; ! git stash pop",
    "another repository": "git init app; touch app/x",
}


@pytest.mark.parametrize("why", REFUSED)
def test_merge_refuses_what_it_would_get_wrong(w, why):
    w.run("sh", "-ec", REFUSED[why], w.repo, cwd=create(w))
    before = everything(w)
    assert why in tool(w, "merge", "job", ok=1) and everything(w) == before


def test_sync_does_not_settle_a_conflict_that_it_cannot_mark(w):
    tree = create(w)
    w.commit({"image": "\0theirs"}, tree)
    w.commit({"image": "\0ours"})
    assert "cannot be marked" in tool(w, "sync", "job", ok=1) and "conflicts" in tool(w, "merge", "job", ok=1)


def test_a_worktree_can_be_squashed_again_and_keeps_copied_secrets_out(w):
    w.commit({"old.log": "x"})
    for name, content in {
        ".gitignore": ".env\n",
        ".worktreeinclude": ".env\n",
        ".env": "SECRET",
        ".git/info/exclude": "*.log\n",
    }.items():
        w.write(name, content)
    tree = create(w)
    w.git("rm", "--cached", "old.log", cwd=tree)
    for line in ("one\n", "two\n"):
        w.write(tree / "README.md", line)
        tool(w, "merge", "job", "--squash")
    assert w.git("show", "main:README.md") == "two" and w.git("ls-tree", "--name-only", "main") == "README.md"
    assert (tree / ".env").exists() and "removed job" in tool(w, "clean")


def test_a_repository_deep_in_ignored_files_or_deinitialised_is_kept(w):
    w.git("config", "--global", "protocol.file.allow", "always")
    w.git("clone", w.repo, w.logs / "lib")
    w.git("submodule", "add", w.logs / "lib", "lib")
    w.commit({".gitignore": "vendor/\n"})
    w.write(create(w, "deep") / "vendor/big", "x" * 11_000_000)
    w.git("init", w.repo / ".orca/worktree/deep/vendor/x/inner")
    script = "git submodule update --init; git -C lib commit --allow-empty -m x; git -C lib tag v2; git submodule deinit -f lib"
    w.run("sh", "-ec", script, cwd=create(w, "tagged"))
    assert tool(w, "clean").count("exists only there") == 2


def test_a_detached_main_checkout_can_still_list_and_remove(w):
    w.git("switch", "--detach")
    w.write(create(w) / "work", "x")
    assert rows(w)["job"]["dirty"] and "no branch" in tool(w, "merge", "job", ok=1)
    tool(w, "remove", "job", "--force")
