"""Worktrees are whole or absent, wherever a command is cut short."""

import os
import random
import shutil
import subprocess

import pytest

from rig.trees import files_in, rows, shell, state_of, storage, tool, with_fault
from rig.world import BINARIES, until

SEED = int(os.environ.get("ORCA_SEED", 1))
# One step in so many is tried, and the seed says which. 1 tries them all.
STRIDE = int(os.environ.get("ORCA_STRIDE", 3))
FAULTS = ["kill all", "kill all", "kill orca", "ctrl-c", "full disk"]

PROJECT = """
printf '.env\\ndeps/\\nready\\n*.ckpt\\n' > .gitignore; printf '.env\\ndeps/\\n' > .worktreeinclude
mkdir src deps old; echo 1 > src/a; echo 2 > src/b; echo 3 > old/c; echo 4 > swap; echo key > .env; echo d > deps/d
echo theirs > theirs; git add -A; git commit -qm project
"""
WORK = """
cd "$(orca-worktree create job)"; echo done > committed; git add committed; git commit -qm one
seq 3000 > src/a; rm -r old swap; mkdir -p swap new/deep; echo n > swap/n; echo n > new/deep/n; ln -s src/a link
echo staged > src/b; git add src/b; echo more >> src/b; echo weights > src/model.ckpt; echo own > .env
"""
PERSON = (
    "echo later > later; git add later; git commit -qm later; echo edited > theirs; echo s > staged; git add staged"
)


class Story:
    """A command, what leads up to it, and how things may stand once it has been cut short."""

    before = ""
    command = ()

    def __init__(self, w):
        self.w, self.tree = w, w.repo / ".orca/worktree/job"
        shell(w, PROJECT)
        self.prepare()

    def prepare(self):
        shell(self.w, self.before)

    def note_end(self):
        """Called after the command has run undisturbed."""

    def has_tree(self):
        """Whether it is there. Orca, git and the disk must agree."""
        listed = "job" in rows(self.w)
        marks = "git branch --list orca-job; git worktree list | tail -n +2; ls .orca/worktree 2>/dev/null || true"
        assert len(shell(self.w, marks).splitlines()) == 3 * listed
        litter = f"find .git -name '*.lock' ! -name 'orca*.lock' -o -name 'orca-draft-*' -o -name journal.json; ls {storage(self.w)}/drafts"
        assert self.w.run("sh", "-c", litter, ok=None).stdout == ""
        return listed


class Create(Story):
    before = "git config orca.setup 'cp .env ready'; orca-worktree list"
    command = ("create", "job")

    def note_end(self):
        self.whole = state_of(self.w, self.tree)

    def check(self):
        if not self.has_tree():
            tool(self.w, *self.command)
        assert state_of(self.w, self.tree) == self.whole and "!! ready" in self.whole


class Remove(Story):
    command = ("remove", "job", "--force")

    def prepare(self):
        shell(self.w, WORK)
        self.whole = state_of(self.w, self.tree)

    def check(self):
        if not self.has_tree():
            tool(self.w, "restore", "job")
        assert state_of(self.w, self.tree) == self.whole


class Restore(Remove):
    command = ("restore", "job")

    def prepare(self):
        super().prepare()
        tool(self.w, *Remove.command)


class Clean(Remove):
    command = ("clean",)

    def prepare(self):
        shell(self.w, WORK + "orca-worktree merge job")
        self.whole = state_of(self.w, self.tree)


class Merge(Story):
    command = ("merge", "job")

    def prepare(self):
        shell(self.w, f"({WORK}); {PERSON}")
        self.start, self.work = self.checkout(), files_in(self.w, self.tree)

    def checkout(self):
        return files_in(self.w, self.w.repo) + shell(self.w, "git status -sb; git rev-parse HEAD^{tree}")

    def note_end(self):
        self.end = self.checkout()

    def check_at_once(self):
        assert self.checkout() in (self.start, self.end)

    def check(self):
        assert self.has_tree() and files_in(self.w, self.tree) == self.work
        self.check_at_once()
        tool(self.w, *self.command)
        assert self.checkout() == self.end and not rows(self.w)["job"]["dirty"]


class Sync(Story):
    before = (
        f"({WORK}); git rm -q theirs; mkdir lib; seq 3000 > lib/x; echo 2 >> README.md; git add -A; git commit -qm on"
    )
    command = ("sync", "job")

    def prepare(self):
        super().prepare()
        self.start = self.files()

    def files(self):
        # Each try makes its own commit of the work, and a conflict marker names that.
        markers = "sed -E 's/^(<{7}|>{7}).*/\\1/' src/a"
        listing = [line for line in files_in(self.w, self.tree).splitlines() if "src/a" not in line]
        return listing, shell(self.w, f"cd '{self.tree}'; {markers}")

    def status(self):
        return shell(self.w, f"cd '{self.tree}'; git status -s; git rev-parse HEAD^{{tree}}")

    def note_end(self):
        self.end = self.files(), self.status()

    def check(self):
        assert self.has_tree()
        if self.files() == self.start:
            tool(self.w, *self.command)
        assert (self.files(), self.status()) == self.end


class SyncWithConflict(Sync):
    before = Sync.before + "; echo ours > src/a; git commit -qam clash"


STORIES = [Create, Remove, Restore, Clean, Merge, Sync, SyncWithConflict]


def rewinder(w, *folders):
    """Notes how these folders are, and gives a function that puts them back so."""
    shell(w, "; ".join(f"cp -a {folder} {w.logs}/copy{n}" for n, folder in enumerate(folders)))

    def rewind():
        until(lambda: not [argv for argv in w.processes().values() if argv[0] != "sleep"])
        steps = (
            f"find {folder} -mindepth 1 -delete; cp -a {w.logs}/copy{n}/. {folder}" for n, folder in enumerate(folders)
        )
        shell(w, "; ".join(steps))

    return rewind


@pytest.mark.parametrize("story", STORIES)
def test_a_command_that_is_cut_short_at_any_step_loses_nothing(w, story):
    story, rng = story(w), random.Random(SEED)
    until(lambda: not w.processes())
    rewind = rewinder(w, w.repo, w.home)
    rewind()
    code, steps = with_fault(w, "", None, "orca-worktree", *story.command)
    assert code == 0 and steps > 20
    story.note_end()
    cut_short = 0
    for step in range(1 + SEED % STRIDE, steps + 1, STRIDE):
        rewind()
        fault = rng.choice(FAULTS)
        cut_short += with_fault(w, fault, step, "orca-worktree", *story.command)[0] != 0
        try:
            if fault == "ctrl-c" and hasattr(story, "check_at_once"):
                story.check_at_once()
            story.check()
        except AssertionError as error:
            raise AssertionError(f"{fault} at step {step} of {steps}, with seed {SEED}") from error
    assert cut_short > steps / STRIDE / 2


@pytest.fixture
def small_disk(w):
    """A tmpfs that only this world's commands see."""
    disk = w.root / "disk"
    disk.mkdir()
    mount = f"mount -t tmpfs -o size=4m small {disk}; echo mounted; exec sleep infinity"
    holder = w.background("unshare", "--map-root-user", "--mount", "sh", "-ec", mount)
    assert holder.stdout.readline() == "mounted\n"
    enter = ["nsenter", f"--target={holder.pid}", "--user", "--mount", "--preserve-credentials"]
    w.run(*enter, "cp", "-a", w.repo, disk)
    w.repo, w.prefix = disk / "repo", lambda cwd: [*enter, "env", f"--chdir={cwd}"]
    yield disk
    w.prefix = None


@pytest.mark.parametrize("story", STORIES)
def test_a_full_disk_loses_nothing(w, small_disk, story):
    story = story(w)
    assert storage(w).parent == small_disk
    rewind = rewinder(w, w.repo, storage(w))
    tool(w, *story.command)
    story.note_end()
    refused = 0
    for pages in range(200):
        rewind()
        shell(w, f"head -c {pages * 4096} /dev/zero > ../room; ! cat /dev/zero > ../filler; rm ../room")
        done = w.run("orca-worktree", *story.command, ok=None)
        shell(w, "rm ../filler")
        story.check()
        if done.returncode == 0 and "kept job" not in done.stdout:
            break
        refused += 1
    # Removing is how room is made, so it works with none.
    assert refused < 200 and (refused == 0) == isinstance(story, Remove) ^ isinstance(story, Restore)


def test_edits_made_after_a_killed_merge_are_not_overwritten_by_its_finish(w):
    story = Merge(w)
    rewind, start = rewinder(w, w.repo, w.home), w.git("rev-parse", "HEAD")
    for step in reversed(range(with_fault(w, "", None, "orca-worktree", "merge", "job")[1])):
        rewind()
        with_fault(w, "kill all", step, "orca-worktree", "merge", "job")
        if (w.repo / "src/a").read_text() == "1\n":
            break
    assert w.git("rev-parse", "HEAD") != start
    w.write("src/a", "the person's")
    assert story.has_tree() and (w.repo / "src/a").read_text() == "the person's"
    assert w.git("status", "--porcelain").split() == ["M", "src/a", "A", "staged", "M", "theirs"]


@pytest.mark.parametrize("story", STORIES)
def test_a_user_who_is_not_root_can_do_it_all_with_read_only_folders(w, story):
    if os.geteuid() == 0:
        for name in ("orca", "orca-worktree"):
            shutil.copy(BINARIES / name, w.bin)
        subprocess.run(["chown", "-R", "65534:65534", w.root], check=True)
        w.prefix = lambda _: ["setpriv", "--reuid=65534", "--regid=65534", "--clear-groups"]
    story = story(w)
    tool(w, *story.command)
    story.note_end()
    story.check()
    tree = w.repo / ".orca/worktree/job"
    shell(
        w,
        f"cd {tree}; touch ready; for d in deps/mod src/sealed.ckpt; do mkdir $d; echo x > $d/x; chmod -R a-w $d; done; chmod a-w src",
    )
    whole = files_in(w, tree)
    tool(w, "remove", "job", "--force")
    tool(w, "restore", "job")
    assert files_in(w, tree) == whole
    tool(w, "remove", "job", "--force")
    tool(w, "purge", "job")
    until(lambda: not shell(w, f"cd {storage(w)}; find trees drafts kept trash -mindepth 1"))
