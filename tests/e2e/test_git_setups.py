"""Worktrees in repositories as people configure them."""

import pytest

from rig.trees import create, everything, rows, shell, tool


def conflicting(w):
    tree = create(w)
    w.write(tree / "README.md", "theirs\n")
    w.commit({"README.md": "ours\n"})
    return tree


@pytest.fixture
def with_submodule(w):
    """A worktree in which the submodule `lib` is checked out."""
    w.git("config", "--global", "protocol.file.allow", "always")
    shell(w, "git clone -q . ../lib; git submodule -q add ../lib lib; git commit -qm lib")
    tree = create(w)
    w.git("submodule", "update", "--init", cwd=tree)
    return tree


def test_a_merge_does_not_undo_a_submodule_bump(w, with_submodule):
    bumped = w.commit({"v": "2"}, w.root / "lib")
    shell(w, "git -C lib pull -q; git commit -qam bump")
    w.write(with_submodule / "work", "x")
    tool(w, "sync", "job")
    assert not rows(w)["job"]["dirty"]
    tool(w, "merge", "job")
    assert (w.git("rev-parse", "HEAD:lib"), w.git("show", "HEAD:work")) == (bumped, "x")


def test_a_submodule_that_a_worker_rolls_back_is_work(w, with_submodule):
    old = w.git("rev-parse", "HEAD:lib")
    w.commit({"v": "2"}, w.root / "lib")
    shell(w, "git -C lib pull -q; git commit -qam bump")
    shell(w, f"git submodule -q update --init; git -C lib checkout -q {old}", create(w, "later"))
    tool(w, "merge", "later")
    assert w.git("rev-parse", "HEAD:lib") == old


def test_a_submodule_commit_is_merged_only_once_it_is_pushed(w, with_submodule):
    made = w.commit({"v": "2"}, with_submodule / "lib")
    assert "exist only in job" in tool(w, "merge", "job", ok=1)
    w.git("push", "origin", "HEAD:refs/heads/new", cwd=with_submodule / "lib")
    tool(w, "merge", "job")
    assert w.git("rev-parse", "HEAD:lib") == made


def test_an_agents_request_runs_no_filter_that_the_person_has_not_trusted(w):
    w.commit({"strip.sh": "cat\n", "a.txt": "1\n", ".gitattributes": "*.txt filter=strip\n"})
    w.git("config", "filter.strip.clean", "sh strip.sh")
    w.start("claude", "claude", "--worktree")
    w.write(".orca/worktree/worker-1/strip.sh", f"touch {w.logs}/ran; cat\n")
    w.write(".orca/worktree/worker-1/a.txt", "2\n")
    assert "git config --add orca.trust strip" in w.say("worktree", "merge", "worker-1", by="lead", ok=1)
    assert not (w.logs / "ran").exists()
    w.git("config", "--add", "orca.trust", "strip")
    assert "merged" in w.say("worktree", "merge", "worker-1", by="lead") and (w.logs / "ran").exists()


def test_an_untrusted_merge_driver_is_not_called_a_conflict(w):
    w.commit({".gitattributes": "*.txt merge=own\n", "a.txt": "1\n2\n3\n4\n5\n"})
    w.git("config", "merge.own.driver", "git merge-file %A %O %B")
    w.start("claude", "claude", "--worktree")
    w.write(".orca/worktree/worker-1/a.txt", "one\n2\n3\n4\n5\n")
    w.commit({"a.txt": "1\n2\n3\n4\nfive\n"})
    assert "orca.trust own" in w.say("worktree", "merge", "worker-1", by="lead", ok=1)
    assert "merged" in tool(w, "merge", "worker-1")


@pytest.mark.parametrize("staged", ["", "; git add -A"])
@pytest.mark.parametrize("swap", ["rm a; mkdir a; echo n > a/n", "rm -r d; echo n > d", "mv d e; ln -s e d"])
def test_files_folders_and_links_that_swap_places_are_saved_and_merged(w, swap, staged):
    w.commit({"a": "a", "d/x": "x"})
    tree = create(w)
    shell(w, swap + staged, tree)
    listing = ["sh", "-c", "find a d e -type f -o -type l | sort"]
    wanted = w.run(*listing, cwd=tree).stdout
    for args in (["remove", "job", "--force"], ["restore", "job"], ["merge", "job"]):
        tool(w, *args)
    assert w.run(*listing).stdout == wanted


SAVES = {
    "a lossy filter": "git config filter.f.clean 'sed /^OUT/d'; echo '* filter=f' > .git/info/attributes",
    "line ends": "git config core.autocrlf input; git config core.safecrlf true",
    "a sparse checkout": "git sparse-checkout set other",
}


@pytest.mark.parametrize("setup", SAVES)
def test_a_save_comes_back_byte_for_byte(w, setup):
    w.commit({".gitignore": ".env\n"})
    shell(w, SAVES[setup])
    tree, content = create(w), b"code\r\nOUT results\n"
    files = [w.write(tree / name, "") for name in ("new/book", ".env", 'odd "name\n')]
    for file in files:
        file.write_bytes(content)
    tool(w, "remove", "job", "--force")
    tool(w, "restore", "job")
    assert [file.read_bytes() for file in files] == [content] * 3


def test_sync_does_not_overwrite_an_ignored_file(w):
    w.write(".git/info/exclude", "local.cfg\n")
    tree = conflicting(w)
    w.write(tree / "local.cfg", "precious")
    shell(w, "echo theirs > local.cfg; git add -f local.cfg; git commit -qm cfg")
    assert "would overwrite the ignored local.cfg" in tool(w, "sync", "job", ok=1)
    assert (tree / "local.cfg").read_text() == "precious"


def test_a_sync_in_progress_comes_back_with_its_worktree(w):
    tree = conflicting(w)
    tool(w, "sync", "job")
    tool(w, "remove", "job", "--force")
    tool(w, "restore", "job")
    assert "still has conflict markers" in tool(w, "merge", "job", ok=1)
    w.write(tree / "README.md", "both\n")
    tool(w, "merge", "job")
    assert w.git("show", "main:README.md") == "both"


def test_markers_are_never_merged_whatever_their_size_or_the_index_says(w):
    w.commit({".gitattributes": "*.md conflict-marker-size=32\n"})
    w.git("config", "rerere.enabled", "true")
    tree = conflicting(w)
    assert "marked in README.md" in tool(w, "sync", "job")
    w.git("add", "-A", cwd=tree)
    before = everything(w)
    assert "still has conflict markers" in tool(w, "merge", "job", ok=1) and everything(w) == before


@pytest.mark.parametrize("setup", ["config branch.main.mergeOptions --squash", "init --separate-git-dir ../elsewhere"])
def test_a_merge_moves_the_branch(w, setup):
    w.git(*setup.split())
    w.write(create(w) / "work", "x")
    tool(w, "merge", "job")
    assert (w.git("show", "main:work"), w.git("status", "--porcelain")) == ("x", "")


@pytest.mark.parametrize("bare", [".git", ".bare"])
def test_checkouts_beside_a_bare_repository_share_its_worktrees(w, bare):
    w.commit({".gitignore": ".env\n", ".worktreeinclude": ".env\n"})
    shell(w, f"git clone -q --bare . ../p/{bare}; cd ../p/{bare}; git worktree add ../main; git worktree add ../other")
    w.write(w.root / "p/main/.env", "secret")
    tree = tool(w, "create", "job", cwd=w.root / "p/main")
    w.run("cp", ".env", "work", cwd=tree)
    tool(w, "merge", "job", cwd=w.root / "p/other")
    assert (w.root / "p/main/work").read_text() == "secret"
