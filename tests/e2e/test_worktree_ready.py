"""A new worktree runs the project at once."""

import shutil
import signal
from pathlib import Path

import pytest

from rig.projects import INSTALL
from rig.trees import create, files_in, rows, saves, shell, state_of, storage, tool
from rig.world import TOOLS, until


def test_every_tree_on_the_machine_has_ten_ports_of_its_own(w, at_once):
    other = w.root / "other"
    w.git("clone", w.repo, other)
    w.git("config", "--global", "orca.setup", 'echo "$ORCA_SLUG $ORCA_PORT $ORCA_ROOT" > given')
    made = at_once(12, lambda n: Path(tool(w, "create", f"job-{n // 2}", cwd=[w.repo, other][n % 2])))
    given = [(tree / "given").read_text().split() for tree in made]
    assert [(slug, root) for slug, _, root in given] == [(tree.name, str(tree.parents[2])) for tree in made]
    assert len({int(port) + n for _, port, _ in given for n in range(10)}) == 120
    tool(w, "remove", "job-3", "--force")
    tool(w, "restore", "job-3")
    assert str(rows(w)["job-3"]["port"]) == given[6][1]


def test_teardown_runs_before_a_removal_and_only_then(w):
    w.git("config", "orca.writable", w.logs)
    w.git(
        "config",
        "orca.teardown",
        f'echo "$ORCA_SLUG $ORCA_PORT" $(ls *.md) >> {w.logs}/down; test "$ORCA_SLUG" != stuck',
    )
    for slug in ("done", "stuck", "busy"):
        create(w, slug)
    w.write(".orca/worktree/busy/work", "x")
    ports = {slug: row["port"] for slug, row in rows(w).items()}
    said = tool(w, "clean")
    assert "removed done" in said and "kept stuck: the command in `git config orca.teardown` failed" in said
    assert (w.logs / "down").read_text() == f"stuck {ports['stuck']} README.md\ndone {ports['done']} README.md\n"
    assert "its teardown failed" in tool(w, "remove", "stuck", "--force") and set(rows(w)) == {"busy"}


def test_a_setup_that_is_cut_short_runs_again_when_the_spawn_is_retried(w):
    w.git("config", "orca.writable", w.logs)
    w.git(
        "config",
        "orca.setup",
        f"touch half; test -e {w.logs}/go || {{ touch {w.logs}/began; sleep 600; }}; touch ready",
    )
    w.start("claude", "claude", "-n", 0)
    spawn = w.background("orca", "spawn", "work", "--worktree", "job", env=w.as_agent("lead"))
    until((w.logs / "began").exists)
    assert rows(w) == {} and "another command is setting job up" in tool(w, "create", "job", ok=1)
    w.kill(w.courier())
    assert spawn.wait() == 1
    (w.logs / "go").touch()
    w.orca("spawn", "work", "--worktree", "job", by="lead")
    assert "ready" in until(lambda: w.logged("worker-1", "pid"))[0]["files"] and not rows(w)["job"]["dirty"]


@pytest.mark.parametrize("how", ["kill", "stop"])
def test_a_spawn_whose_courier_ends_half_way_leaves_no_tree(w, how):
    w.commit({".gitattributes": "README.md filter=slow\n"})
    slow = f"test -e {w.logs}/go || {{ touch {w.logs}/began; until test -e {w.logs}/go; do sleep 0.1; done; }}; cat"
    shell(w, f"git config filter.slow.smudge '{slow}'; git config orca.trust slow")
    w.start("claude", "claude", "-n", 0)
    spawn = w.background("orca", "spawn", "work", "--worktree", "job", env=w.as_agent("lead"))
    until((w.logs / "began").exists)
    w.kill(w.courier(), signal.SIGKILL) if how == "kill" else w.say("stop", "--yes")
    assert spawn.wait() == 1
    (w.logs / "go").touch()
    assert rows(w) == {} and w.git("branch", "--list", "orca-*") == ""
    assert (create(w) / "README.md").read_text() == "scratch\n"


def test_a_resumed_teams_trees_are_as_ready_as_they_were(w):
    w.commit({".gitignore": ".venv/\n*.ckpt\n"})
    w.git("config", "orca.setup", "mkdir .venv; echo $ORCA_PORT > .venv/port")
    w.start("claude", "claude", "--worktree", "-n", 2)
    trees = [w.repo / f".orca/worktree/worker-{n}" for n in (1, 2)]
    shell(w, "echo by hand > .venv/extra; echo weights > model.ckpt", trees[1])
    before = [files_in(w, tree) for tree in trees[1:]], w.logged("worker-2", "pid")[0]["env"]["ORCA_PORT"]
    assert w.say("stop").count("removed") == 2
    w.start()
    assert ([files_in(w, tree) for tree in trees[1:]], w.logged("worker-2", "pid")[1]["env"]["ORCA_PORT"]) == before
    assert (trees[0] / ".venv/port").exists() and saves(w) == []


def test_agents_start_in_the_persons_subfolder_with_variables_that_point_into_their_own_checkout(w):
    w.commit({"apps/shop/CLAUDE.md": "x"})
    env = {"VIRTUAL_ENV": f"{w.repo}/.venv", "PATH": f"{w.repo}/.venv/bin:{w.env['PATH']}"}
    w.run("orca", "--lead", "fake", "--worker", "fake", "--worktree", "--detach", cwd=w.repo / "apps/shop", env=env)
    for name, checkout in (("lead", w.repo), ("worker-1", (w.repo / ".orca/worktree/worker-1").resolve())):
        start = until(lambda name=name: w.logged(name, "pid"))[0]
        assert start["cwd"] == f"{checkout}/apps/shop" and start["env"]["VIRTUAL_ENV"] == f"{checkout}/.venv"
        assert start["env"]["PATH"].startswith(f"{checkout}/.venv/bin:") and start["env"]["ORCA_ROOT"] == str(w.repo)
    assert start["env"]["ORCA_SLUG"] == "worker-1"


CHANGES = {
    "nothing": "true",
    "a commit": "git rm -q a.txt; echo n > new; git add new; git commit -qm n",
    "another branch": "git switch -q --detach HEAD~",
    "attributes": "echo '*.txt eol=crlf' > .gitattributes; git add .gitattributes; git commit -qm crlf",
    "config": "git config core.autocrlf true",
    "a sparse checkout": "git sparse-checkout set other",
    "a dependency, with its size and time put back": "cp -p deps/d t; echo e > deps/d; touch -r t deps/d; rm t",
    "a dependency's mode": "chmod 700 deps/d",
    "fewer dependencies": "rm deps/d; mkdir deps/empty",
    "the patterns": "echo .env > .worktreeinclude",
}


@pytest.mark.parametrize("change", CHANGES)
def test_the_spare_tree_is_never_stale(w, change):
    w.commit({".gitignore": ".env\ndeps/\n", ".worktreeinclude": ".env\ndeps/\n"})
    w.commit({"a.txt": "a\n", "sub/b": "b"})
    shell(w, "mkdir deps; echo d > deps/d; echo k > deps/k; echo key > .env")
    w.start("fake", "fake", "--worktree")
    spare = until(lambda: list(storage(w).glob("drafts/*/spare.json")))[0].parent
    inode = (spare / "files/README.md").stat().st_ino
    assert len(w.git("worktree", "list").splitlines()) == 2
    shell(w, CHANGES[change])
    quick = create(w)
    assert change != "nothing" or (quick / "README.md").stat().st_ino == inode
    from_spare = state_of(w, quick), shell(w, "find . | sort", quick)
    w.say("stop")
    assert not list(storage(w).glob("drafts/*"))
    assert (state_of(w, create(w)), shell(w, "find . | sort", quick)) == from_spare


JEST_TEST = """
const http = require("http");
test("serves its own code on its own port", async () => {
  const server = http.createServer((_, response) => response.end(require("./name")));
  await new Promise((resolve, reject) => server.on("error", reject).listen(process.env.ORCA_PORT ?? 0, resolve));
  const fs = require("fs");
  fs.writeFileSync(`${process.env.FAKE_LOGS}/up-${process.env.ORCA_SLUG}`, "");
  while (!["one", "two"].every((slug) => fs.existsSync(`${process.env.FAKE_LOGS}/up-${slug}`)))
    await new Promise((resolve) => setTimeout(resolve, 50));
  const answer = await fetch(`http://localhost:${server.address().port}`).then((response) => response.text());
  server.close();
  expect(answer).toBe(process.env.ORCA_SLUG ?? "main");
}, 80000);
"""


def run_in_two_trees(w, edit, test):
    """Has two workers change the code, and run the tests at the same time. Gives what each saw."""
    w.start("claude", "claude", "-n", 0)
    w.script(
        "job", f"#!/bin/sh\n{edit}\n{test} > {w.logs}/out-$ORCA_SLUG 2>&1 || failed=--failed\norca done x $failed\n"
    )
    tasks = [w.orca("spawn", "<<job>>", "--worktree", slug) for slug in ("one", "two")]
    until(lambda: all(w.task(task["id"])["state"] in ("done", "failed") for task in tasks))
    return [(w.logs / f"out-{slug}").read_text() for slug in ("one", "two")]


def test_an_npm_projects_tests_run_in_two_trees_at_once(w):
    shutil.copytree(TOOLS / "jest/node_modules", w.repo / "node_modules", symlinks=True)
    files = {"package.json": '{"name": "app", "scripts": {"test": "jest"}}', "name.js": 'module.exports = "main";'}
    w.commit(files | {"app.test.js": JEST_TEST, ".gitignore": "node_modules\n", ".worktreeinclude": "node_modules/\n"})
    for output in run_in_two_trees(w, 'sed -i "s/main/$ORCA_SLUG/" name.js', "npm test"):
        assert "1 passed, 1 total" in output
    # The trees' tests would fail here.
    assert "1 passed, 1 total" in w.run("npm", "test").stderr
    assert (w.repo / ".orca/worktree/one/node_modules/jest/package.json").stat().st_nlink == 1
    w.say("stop", "--yes")
    tool(w, "merge", "one")
    assert tool(w, "remove", "one") == "removed one"


@pytest.mark.parametrize("virtualenv", ["copied", "set up"])
def test_a_python_projects_tests_run_in_two_trees_at_once(w, virtualenv):
    build = '[build-system]\nrequires = ["setuptools"]\nbuild-backend = "setuptools.build_meta"\n'
    test = "import os, app\ndef test_name():\n    assert app.NAME == os.environ.get('ORCA_SLUG', 'main')\n"
    files = {
        "pyproject.toml": build + '[project]\nname = "app"\nversion = "1"\n',
        "src/app/__init__.py": "NAME = 'main'\n",
    }
    w.commit(files | {"test_app.py": test, ".gitignore": ".venv/\n"})
    shell(w, INSTALL)
    w.write(".worktreeinclude", ".venv/\n") if virtualenv == "copied" else w.git("config", "orca.setup", INSTALL)
    w.env |= {"VIRTUAL_ENV": f"{w.repo}/.venv", "PATH": f"{w.repo}/.venv/bin:{w.env['PATH']}"}
    for output in run_in_two_trees(w, 'sed -i "s/main/$ORCA_SLUG/" src/app/__init__.py', "pytest"):
        assert "1 passed" in output
    assert "1 passed" in w.run("pytest").stdout
    w.say("stop", "--yes")
    assert "it landed" in tool(w, "merge", "one") and w.git("show", "--format=", "--name-only") == "src/app/__init__.py"
    assert tool(w, "remove", "one") == "removed one"
