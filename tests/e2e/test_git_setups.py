"""Worktrees in repositories as people configure them."""

import pytest

from rig.trees import create, everything, rows, shell, state_of, tool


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


def test_a_filter_that_the_person_trusts_runs_outside_the_fence(w):
    w.commit({"strip.sh": f"touch {w.logs}/ran; cat\n", "a.txt": "1\n", ".gitattributes": "*.txt filter=strip\n"})
    w.start("claude", "claude", "--worktree")
    w.git("config", "filter.strip.clean", "sh strip.sh")
    for is_trusted in (False, True):
        w.write(".orca/worktree/worker-1/a.txt", str(is_trusted))
        assert "merged" in w.say("worktree", "merge", "worker-1", by="lead")
        assert (w.logs / "ran").exists() == is_trusted
        w.git("config", "orca.trust", "strip")


def test_a_merge_driver_that_has_no_fence_is_not_called_a_conflict(w):
    w.commit({".gitattributes": "*.txt merge=own\n", "a.txt": "1\n2\n3\n4\n5\n"})
    w.git("config", "merge.own.driver", "git merge-file %A %O %B")
    w.script("bwrap", "#!/bin/sh\nexit 1\n")
    w.start("claude", "claude", "--worktree")
    w.write(".orca/worktree/worker-1/a.txt", "one\n2\n3\n4\n5\n")
    w.commit({"a.txt": "1\n2\n3\n4\nfive\n"})
    assert "there is no fence" in w.say("worktree", "merge", "worker-1", by="lead", ok=1)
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


@pytest.fixture
def sparse(w):
    w.commit({"in/f": "1\n", "out/f": "1\n", ".gitignore": ".env\n"})
    w.git("sparse-checkout", "set", "in")
    return create(w)


def test_a_merge_in_a_sparse_checkout_keeps_to_its_cone_and_spares_ignored_files(w, sparse):
    secrets = [w.write(checkout / "out/.env", "mine") for checkout in (w.repo, sparse)]
    shell(w, "echo 2 > in/f; echo new > out/new", sparse)
    tool(w, "merge", "job")
    assert all(secret.exists() for secret in secrets) and w.git("status", "--porcelain") == ""
    git_can_be_asked = w.run("git", "sparse-checkout", "check-rules", ok=None).returncode == 0
    assert w.git("show", "main:out/new") == "new" and (w.repo / "out/new").exists() != git_can_be_asked


def test_a_conflict_outside_the_sparse_cone_is_marked_there(w, sparse):
    w.write(sparse / "out/f", "theirs\n")
    shell(w, "git sparse-checkout add out; echo ours > out/f; git commit -qam ours")
    tool(w, "sync", "job")
    assert "<<<<<<<" in (sparse / "out/f").read_text() and "conflict markers" in tool(w, "merge", "job", ok=1)


def test_a_restored_tree_has_its_branch_its_links_and_its_hidden_edits_as_before(w, sparse):
    shell(
        w,
        "git switch -qc own; mkdir far; ln -s x far/link; git update-index --assume-unchanged in/f; echo secret > in/f",
        sparse,
    )
    before = state_of(w, sparse)
    tool(w, "remove", "job", "--force")
    tool(w, "restore", "job")
    assert state_of(w, sparse) == before


def test_a_rebases_autostash_outlives_its_tree(w):
    w.commit({"other": "1\n"})
    tree = conflicting(w)
    shell(w, "git commit -qam theirs; echo precious > other; ! git rebase --autostash main", tree)
    assert "git stash list" in tool(w, "remove", "job", "--force") and w.git("show", "stash:other") == "precious"


MARKED = {
    "in UTF-16": ("echo 'f text working-tree-encoding=UTF-16LE' > .gitattributes", "f", "iconv -t UTF-16LE"),
    "with a marker of its own": ("true", "f", "sed '$a\\\n\\n\\n\\n<<<<<<< an example'"),
    "with a name that is not UTF-8": ("true", "$(printf 'caf\\351')", "cat"),
}


@pytest.mark.parametrize("case", MARKED)
def test_a_marked_file_is_merged_once_it_is_resolved_and_not_before(w, case):
    setup, name, encode = MARKED[case]
    write = f"write() {{ echo $1 | {encode} > {name}; }}; "
    shell(w, f"{setup}; {write} write first; git add -A; git commit -qm first")
    tree = create(w)
    shell(w, f"{write} write ours; git commit -qam ours; cd {tree}; write theirs")
    assert "are marked" in tool(w, "sync", "job") and "conflict markers" in tool(w, "merge", "job", ok=1)
    shell(w, write + "write both", tree)
    assert "merged" in tool(w, "merge", "job")


def test_a_conflict_in_lfs_is_not_marked_in_its_pointer(w):
    shell(w, "git lfs install; git lfs track a.bin; echo 1 > a.bin; git add -A; git commit -qm a")
    file = w.write(create(w) / "a.bin", "theirs")
    w.commit({"a.bin": "ours"})
    assert "cannot be marked" in tool(w, "sync", "job", ok=1) and file.read_text() == "theirs"


def test_a_submodule_that_the_base_dropped_is_not_work(w, with_submodule):
    shell(w, "git rm -q lib; git commit -qm drop")
    tool(w, "sync", "job")
    assert "nothing that main lacks" in tool(w, "merge", "job") and "removed job" in tool(w, "remove", "job")


def test_a_submodule_bump_that_its_worker_takes_back_is_not_merged(w, with_submodule):
    old = w.git("rev-parse", "HEAD:lib")
    w.commit({"v": "2"}, w.root / "lib")
    shell(
        w,
        f"git -C lib pull -q origin main; git commit -qam bump; git -C lib checkout -q {old}; touch work",
        with_submodule,
    )
    tool(w, "merge", "job")
    assert w.git("rev-parse", "HEAD:lib") == old
