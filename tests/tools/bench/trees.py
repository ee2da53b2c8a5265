"""Worktrees, beside worktrunk."""

import json
import os
import random
from pathlib import Path

from rig.trees import create, storage
from rig.world import TOOLS, World, until

from .timing import COUNTER, Arm, Command, medians, table

WT = str(TOOLS / "worktrunk/bin/wt")


def project(w: World, tracked: int, dependencies: int) -> None:
    """Dependencies are 9 KB on average, in folders of about eight."""
    rng = random.Random(1)
    for n in range(tracked):
        w.write(f"d{n % 100}/f{n}", "".join(f"line {line} of {n}\n" for line in range(200)))
    for n in range(dependencies):
        w.write(f"node_modules/p{n // 32}/lib{n // 8 % 4}/f{n}.js", "x" * int(rng.expovariate(1 / 9000)))
    w.write(".gitignore", "node_modules/\n")
    w.write(".worktreeinclude", "node_modules/\n")
    w.git("config", "gc.auto", "0")
    w.git("add", ".")
    w.git("commit", "-qm", "Many files")
    w.git("gc", "-q")


def life(w: World) -> dict[str, dict[str, float]]:
    """Each command starts once what the last one left running has ended, and the disk is written."""

    def settle() -> None:
        until(lambda: not [argv for argv in w.processes().values() if "empty-trash" in argv or "rm" in argv])
        os.sync()

    copy = f"{WT} switch --create peer --no-cd --yes && {WT} -C {w.repo}.peer step copy-ignored"
    arms: dict[str, Arm] = {
        "peer create": Command(w, ["sh", "-c", copy], after=settle),
        "peer remove": Command(w, [WT, "remove", "--yes", "peer"], after=settle),
        "create": Command(w, ["orca-worktree", "create", "job"], after=settle),
        "remove": Command(w, ["orca-worktree", "remove", "job"], after=settle),
    }
    alone = medians(arms, 7)

    def await_spare() -> None:
        until(lambda: list(storage(w).glob("drafts/*/spare.json")))
        settle()

    w.start("fake", "fake", "--worktree")
    await_spare()
    in_team = medians(arms | {"create": Command(w, ["orca-worktree", "create", "job"], after=await_spare)}, 7)
    return {
        "`create`": {"worktrunk": alone["peer create"], "orca": alone["create"]},
        "`create`, with a team": {"worktrunk": in_team["peer create"], "orca": in_team["create"]},
        "`remove`": {"worktrunk": alone["peer remove"], "orca": alone["remove"]},
    }


def ready() -> None:
    for tracked, dependencies in ((50, 300), (2000, 13_000), (20_000, 40_000)):
        with World() as w:
            project(w, tracked, dependencies)
            table(f"{tracked:,} tracked files, {dependencies:,} ignored", life(w))


def listing() -> None:
    with World() as w:
        project(w, 2000, 0)
        trees = [create(w, f"job-{n}") for n in range(100)]
        columns: dict[str, float] = {}
        edits = {"each edits its own file": "d{n}/f{n}", "all edit one file": "d0/f0", "all add one file": "new"}
        for name, file in edits.items():
            for n, tree in enumerate(trees):
                w.run("sh", "-c", "git checkout -q . && git status -s", cwd=tree)
                edit(tree / file.format(n=n), n)
            columns |= medians({name: Command(w, ["orca-worktree", "list"])}, 3)
            listed = json.loads(w.run("orca-worktree", "list", "--json").stdout)
            assert any(row["conflicts"] for row in listed) == name.startswith("all")
        table("`list` of 100 trees", {"": columns})


def edit(file: Path, n: int) -> None:
    lines = file.read_text().splitlines(keepends=True) if file.exists() else []
    lines[n : n + 1] = [f"edit {next(COUNTER)}\n"]
    file.write_text("".join(lines))


def landing() -> None:
    """Eight trees behind a check of 3 s. Each arm has a repository of its own, and starts cold."""
    check = "sleep 3; test ! -e bad"

    def time_of(peer: bool, bad: int | None) -> float:
        with World() as w:
            project(w, 2000, 0)
            w.git("config", "orca.check", check)
            w.commit({".config/wt.toml": f'[pre-merge]\ntest = "{check}"\n'})
            slugs = [f"job-{n}" for n in range(8)]
            for n, slug in enumerate(slugs):
                if peer:
                    w.run(WT, "switch", "--create", slug, "--no-cd", "--yes")
                w.commit({"bad" if n == bad else slug: "x"}, Path(f"{w.repo}.{slug}") if peer else create(w, slug))
            os.sync()
            by_peer = "; ".join(f"{WT} -C {w.repo}.{slug} merge --yes --no-remove" for slug in slugs)
            taken = Command(
                w, ["sh", "-c", (by_peer if peer else f"orca-worktree merge {' '.join(slugs)}") + "; true"]
            )()
            assert w.git("ls-files", "job-*", "bad").split() == [slug for n, slug in enumerate(slugs) if n != bad]
            return taken

    cases = {"all pass": None, "the first fails": 0, "the fifth fails": 4, "the last fails": 7}
    table(
        "Landing 8 trees",
        {name: {"worktrunk": time_of(True, bad), "orca": time_of(False, bad)} for name, bad in cases.items()},
    )
