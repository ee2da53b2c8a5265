"""What a worktree keeps, what counts as its work, and how it follows its repository."""

import json
import shutil
import unicodedata

import pytest

from rig.trees import create, everything, files_in, rows, saves, shell, storage, tool, with_fault
from rig.world import World, until

# Ignored files


@pytest.mark.parametrize("how", [["worktree", "clean"], ["worktree", "remove", "job"], ["stop"]])
def test_ignored_files_are_kept_whatever_their_size(w, how):
    w.commit({".gitignore": "*.ckpt\nresults/\n"})
    w.start("fake", "fake", "-n", 0)
    tree = create(w)
    shell(w, "head -c 11000000 /dev/urandom > model.ckpt; mkdir results; seq 1001 | (cd results; xargs touch)", tree)
    whole = files_in(w, tree)
    assert "with 11.0 MB of ignored files: model.ckpt, results/" in w.say(*how) and not tree.exists()
    assert [(save["bytes"], save["work"], save["kept"]) for save in saves(w)] == [
        (11_000_000, False, ["model.ckpt", "results"])
    ]
    assert "11.0 MB  merged  model.ckpt, results" in tool(w, "list") and rows(w) == {}
    w.git("clean", "-ffdx")
    tool(w, "restore", "job")
    assert files_in(w, tree) == whole and saves(w) == []


EDITS = {
    "nothing": ("true", []),
    "caches": ("mkdir -p deps/__pycache__ .pytest_cache; touch deps/__pycache__/a.pyc .pytest_cache/x", []),
    "a patched dependency": ("cp -p deps/a t; echo b > deps/a; touch -r t deps/a; rm t", ["deps"]),
    "a file beside what set-up made": ("touch built/own", ["built"]),
    "an edited secret": ("echo more >> .env", [".env"]),
}


@pytest.mark.parametrize("edit", EDITS)
def test_only_what_can_be_made_again_is_deleted(w, edit):
    w.commit({".gitignore": ".env\ndeps/\nbuilt/\n.pytest_cache\n", ".worktreeinclude": ".env\ndeps/\n"})
    shell(w, "mkdir deps; echo a > deps/a; echo key > .env; git config orca.setup 'mkdir -p built; touch built/out'")
    tree = create(w)
    shell(w, EDITS[edit][0], tree)
    tool(w, "remove", "job")
    assert [path for save in saves(w) for path in save["kept"]] == EDITS[edit][1]
    until(lambda: not list((storage(w) / "trash").iterdir()))


def test_saves_are_ordered_without_the_clock_and_only_the_person_deletes_them(w):
    w.commit({".gitignore": "out\n"})
    for text in ("first", "second"):
        w.write(create(w) / "out", text)
        tool(w, "remove", "job")
        if text == "first":
            # As a save from a clock that was ahead.
            shell(w, "git update-ref refs/orca/saved/job/9999999999999 refs/orca/saved/job/1")
    tree = w.repo / ".orca/worktree/job"
    for choice, text in (([], "second"), (["--save", 1], "first")):
        tool(w, "restore", "job", *choice)
        assert (tree / "out").read_text() == text
        tool(w, "remove", "job")
    w.start("fake", "fake", "-n", 0)
    assert "only the person" in w.say("worktree", "purge", "job", by="lead", ok=1) and len(saves(w)) == 2
    assert "no save with that number" in tool(w, "purge", "job", "--save", 7, ok=1)
    assert "deleted 5 saves" in tool(w, "purge", "job") and w.git("for-each-ref", "refs/orca") == ""
    assert "nothing is saved" in tool(w, "restore", "job", ok=1)


def test_a_save_keeps_its_lfs_content(w):
    shell(w, "git lfs install; git lfs track '*.bin'; git add -A; git commit -qm lfs")
    shell(w, "git init -q --bare ../far; git remote add origin ../far; git push -q origin main")
    tree = create(w)
    shell(w, "echo old > a.bin; git add .; git commit -qm a; echo new > a.bin; git commit -qam b", tree)
    shell(w, "echo staged > b.bin; git add b.bin; echo later > b.bin", tree)
    tool(w, "remove", "job", "--force")
    shell(w, "git reflog expire --expire=now --all; git lfs prune")
    assert "old" not in shell(w, "find .git/lfs/objects -type f -exec cat {} +")
    tool(w, "restore", "job")
    assert shell(
        w, "cat a.bin b.bin; for v in HEAD~:a.bin :b.bin; do git cat-file --filters $v; done", tree
    ).split() == [
        "new",
        "later",
        "old",
        "staged",
    ]


def test_a_merge_that_starts_to_track_a_pattern_with_lfs_writes_content(w):
    w.git("lfs", "install")
    w.commit({".gitattributes": "*.txt text\n"})
    shell(w, "git lfs track '*.bin'; echo content > a.bin", create(w))
    tool(w, "merge", "job")
    assert (w.repo / "a.bin").read_text() == "content\n" and "oid sha256" in w.git("show", "main:a.bin")
    assert w.git("status", "--porcelain") == ""


def test_an_unlocked_git_crypt_repository_works(w):
    shell(
        w,
        "git-crypt init; echo 'secret filter=git-crypt' > .gitattributes; echo one > secret; git add .; git commit -qm s",
    )
    tree = create(w)
    assert (tree / "secret").read_text() == "one\n"
    w.write(tree / "secret", "two")
    tool(w, "merge", "job")
    tool(w, "remove", "job")
    assert (w.repo / "secret").read_text() == "two" and "GITCRYPT" in w.git("cat-file", "blob", "main:secret")
    assert (w.repo / ".git/git-crypt/keys/default").exists()


# Work


def test_what_setup_and_tools_made_is_not_work(w):
    w.commit({"lock": "1\n", "gone": "x"})
    w.git("config", "orca.setup", "echo 2 > lock; rm gone; mkdir gen; touch gen/a gen/b")
    tree = create(w)
    shell(w, "echo 2 > lock; mkdir __pycache__; touch __pycache__/a.pyc .bashrc; chmod 444 .bashrc", tree)
    assert not rows(w)["job"]["dirty"]
    shell(w, "echo edited > gen/a; touch gen/__init__.py", tree)
    w.commit({"lock": "3\n"})
    tool(w, "sync", "job")
    assert (tree / "lock").read_text() == "3\n"
    tool(w, "merge", "job")
    assert w.git("ls-files").split() == ["README.md", "gen/__init__.py", "gen/a", "gone", "lock"]
    assert tool(w, "remove", "job") == "removed job"


def test_a_later_setup_gets_no_credit_for_work(w):
    w.commit({".gitignore": "data/\ndeps/\n"})
    tree = create(w)
    shell(w, "mkdir data; touch data/mine mine", tree)
    assert "no set-up command" in tool(w, "setup", "job", ok=1)
    w.git("config", "orca.setup", "mkdir -p deps; touch deps/a data/a made mine")
    tool(w, "setup", "job")
    tool(w, "merge", "job")
    tool(w, "remove", "job")
    assert w.git("ls-files").split() == [".gitignore", "README.md", "mine"] and saves(w)[0]["kept"] == ["data"]


def test_a_merge_follows_a_renamed_base_and_refuses_without_one(w):
    w.git("switch", "-c", "experiment")
    w.commit({"risky": "x"})
    for slug in ("first", "second"):
        w.write(create(w, slug) / slug, "x")
    shell(w, "git branch -m trial; git branch -m final; git switch -q main")
    assert rows(w)["first"]["base"] == "final" and "merged first into final" in tool(w, "merge", "first")
    w.git("branch", "-D", "final")
    before = everything(w)
    assert "experiment, which is gone" in tool(w, "merge", "second", ok=1) and everything(w) == before
    assert tool(w, "clean").count("kept") == 2
    assert "is not a branch" in tool(w, "merge", "second", "--into", "nope", ok=1)
    assert "merged second into main" in tool(w, "merge", "second", "--into", "main")


def test_a_tree_made_from_another_merges_where_that_one_did(w):
    w.commit({"parent": "x"}, create(w, "parent"))
    w.write(create(w, "child", "--from", "orca-parent") / "child", "x")
    tool(w, "merge", "parent", "--squash")
    tool(w, "remove", "parent")
    assert "merged child into main: 1 file" in tool(w, "merge", "child")


def test_a_trees_branch_and_folder_are_read_from_git(w):
    w.start("fake", "fake", "-n", 0)
    w.orca("spawn", "x", "--worktree", "job", "--name", "ann")
    tree = w.repo / ".orca/worktree/job"
    w.git("branch", "-m", "fix/parser", cwd=tree)
    w.commit({"work": "x"}, tree)
    assert rows(w)["job"]["branch"] == w.agent("ann")["branch"] == "fix/parser"
    w.orca("spawn", "y", "--worktree", "helper", by="ann")
    assert rows(w)["helper"]["base"] == "fix/parser"
    w.wait_heard("ann", "task 1")
    w.say("done", "x", by="ann")
    w.say("close", "ann")
    w.git("worktree", "move", tree.resolve(), w.root / "elsewhere")
    tool(w, "merge", "job")
    assert (w.repo / "work").exists() and tree.resolve() == w.root / "elsewhere"
    tool(w, "remove", "job")
    assert not (w.root / "elsewhere").exists() and w.git("branch", "--list", "fix/*") == "fix/parser"


def test_a_folder_that_realpath_spells_otherwise_is_merged(w):
    w.commit({"docs/a": "1", "docs/b": "1"})
    w.write(create(w) / "docs/a", "2")
    assert with_fault(w, "respell", None, "orca-worktree", "merge", "job")[0] == 0
    assert [w.git("show", f"main:docs/{name}") for name in "ab"] == ["2", "1"]


def test_a_repository_under_a_path_that_git_spells_otherwise_works():
    decomposed, composed = (unicodedata.normalize(form, "café") for form in ("NFD", "NFC"))
    with World(folder=f"{decomposed}/{decomposed}") as w:
        for folder in (w.repo, w.repo.parent):
            folder.with_name(composed).symlink_to(folder)
        respell = f"""for word; do shift; set -- "$@" "$(printf %s "$word" | sed s/{decomposed}/{composed}/g)"; done"""
        w.script("git", f'#!/bin/sh\n{respell}\nexec {shutil.which("git")} "$@"\n')
        w.write(create(w) / "work", "x")
        tool(w, "merge", "job")
        assert (w.repo / "work").exists() and tool(w, "clean") == "removed job"


def test_a_hundred_trees_that_edit_one_file_are_listed_truly_and_leave_no_objects(w, at_once):
    w.commit({"file": "".join(f"{n}\n" for n in range(200)), "log": "", ".gitattributes": "log merge=union\n"})
    trees = at_once(100, lambda n: create(w, f"job-{n}"))
    for n, tree in enumerate(trees):
        lines = (tree / "file").read_text().splitlines()
        lines[n // 2 * 4] = f"by {n}"
        w.write(tree / "file", "\n".join(lines) + "\n")
    for n in (0, 2):
        w.write(trees[n] / "log", f"by {n}\n")
        w.write(trees[n + 4] / "added", f"by {n}\n")
    objects = w.git("count-objects")
    wanted = {f"job-{n}": {f"job-{n ^ 1}"} for n in range(100)}
    wanted["job-4"].add("job-6")
    wanted["job-6"].add("job-4")
    assert {slug: set(row["conflicts"]) for slug, row in rows(w).items()} == wanted
    assert w.git("count-objects") == objects


# Where trees live


def test_trees_are_outside_the_checkout_and_outlive_git_clean(w):
    tree = create(w)
    w.write(tree / "work", "x")
    assert tree.is_symlink() and not tree.resolve().is_relative_to(w.repo)
    w.git("clean", "-ffdx")
    assert rows(w)["job"]["dirty"] and (tree / "work").exists()


def test_a_renamed_repository_keeps_its_trees_and_its_team(w):
    w.git("config", "--global", "protocol.file.allow", "always")
    shell(w, "git clone -q . ../lib; git submodule -q add ../lib lib; git commit -qm lib")
    w.start("claude", "claude", "--worktree")
    shell(w, "git submodule -q update --init; touch work", w.repo / ".orca/worktree/worker-1")
    name = w.team["name"]
    w.say("stop")
    w.repo = w.repo.rename(w.root / "renamed")
    assert "in its new place" in w.run("orca", "--team", name, "--detach", cwd=w.logs, ok=1).stderr
    w.git("clean", "-ffdx")
    w.start()
    assert (w.team["name"], w.team["root"]) == (name, str(w.repo))
    assert shell(w, "git status -s; git -C lib status -s", w.repo / ".orca/worktree/worker-1") == "?? work\n"
    w.git("worktree", "prune")
    assert "merged" in w.say("worktree", "merge", "worker-1", by="lead") and (w.repo / "work").exists()


def test_a_copy_of_a_repository_leaves_the_originals_trees_alone(w):
    tree = create(w)
    w.write(tree / "work", "x")
    copy = shutil.copytree(w.repo, w.root / "copy", symlinks=True)
    tool(w, "remove", "job", "--force", cwd=copy)
    tool(w, "create", "job", cwd=copy)
    assert w.git("status", "--porcelain", cwd=tree) == "?? work" and not (copy / ".orca/worktree/job/work").exists()


@pytest.fixture
def old_tree(w):
    """A worktree as release 0.1 made it."""
    w.commit({".gitignore": "out\n"})
    tree = w.repo / ".orca/worktree/job"
    w.git("worktree", "add", "-b", "orca-job", tree)
    w.write(".git/info/exclude", "/.orca/\n")
    record = {"slug": "job", "base": "refs/heads/main", "start": w.git("rev-parse", "HEAD"), "host": None, "copied": []}
    w.write(".git/worktrees/job/orca.json", record)
    shell(w, "echo x > work; echo y > out", tree)
    return tree


@pytest.mark.parametrize("renamed", [False, True])
def test_a_tree_of_the_first_release_keeps_working(w, old_tree, renamed):
    if renamed:
        w.repo = w.repo.rename(w.root / "renamed")
    tree = w.repo / ".orca/worktree/job"
    assert rows(w)["job"]["dirty"] and rows(w)["job"]["port"] and not tree.is_symlink()
    assert w.git("status", "--porcelain", cwd=tree) == "?? work"
    for command in ("sync", "merge", "remove", "restore"):
        tool(w, command, "job")
    assert (w.repo / "work").exists() and (tree / "out").read_text() == "y\n" and tree.is_symlink()


def test_a_save_of_the_first_release_is_restored(w):
    head = w.commit({".gitignore": ".env\n"})
    index = w.git("commit-tree", "HEAD^{tree}", "-p", head, "-m", "index")
    files = shell(w, "echo key > .env; touch work; git add -f .; git write-tree; git reset -q --hard").strip()
    manifest = {"base": "refs/heads/main", "head": head, "tip": head, "branch": "refs/heads/orca-job", "index": index}
    manifest |= {"merging": None, "modes": [[".env", 0o100600], ["work", 0o100644]]}
    saved = w.git("commit-tree", files, "-p", index, "-p", head, "-m", json.dumps(manifest))
    w.git("update-ref", "refs/orca/saved/job/1767000000000", saved)
    assert saves(w)[0]["work"]
    tree = w.repo / tool(w, "restore", "job")
    assert shell(w, "git status -s --ignored; stat -c %a .env", tree).split() == ["??", "work", "!!", ".env", "600"]


def test_a_repository_on_a_file_system_of_its_own_works(w, old_tree):
    """Its storage can then be neither beside it nor on the same device."""
    script = f"""
        cp -a . ../copy; mount -t tmpfs own .; cd "$PWD"; cp -a ../copy/. .
        echo x > "$(orca-worktree create next)/more"
        orca-worktree merge job; orca-worktree sync next; orca-worktree merge next; orca-worktree clean
        orca-worktree restore job; ls -A .orca/worktree; cat work more {old_tree}/out"""
    said = w.run("unshare", "--map-root-user", "--mount", "sh", "-ec", script).stdout
    assert said.split()[-4:] == ["job", "x", "x", "y"]
