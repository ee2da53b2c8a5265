"""Whole jobs on real projects, with the real agents, the fence as it comes, and no dialog."""

import os
import shutil
import sys
from pathlib import Path

import pytest

from rig.agents import allow_edits, write
from rig.model import sh
from rig.results import subjects
from rig.trees import shell
from rig.world import TOOLS


def cargo(w):
    """With a dependency from the person's registry. Gives the check, the file, and the code for a number."""
    w.env |= {"CARGO_HOME": os.environ.get("CARGO_HOME", f"{Path.home()}/.cargo")}
    w.env |= {"RUSTUP_HOME": os.environ.get("RUSTUP_HOME", f"{Path.home()}/.rustup")}
    manifest = '[package]\nname = "app"\nversion = "0.1.0"\nedition = "2021"\n[dependencies]\nitoa = "1"\n'
    test = '#[test]\nfn is_even() { assert!(app::N % 2 == 0, "ODD-{}", itoa::Buffer::new().format(app::N)); }\n'
    w.commit(
        {
            "Cargo.toml": manifest,
            "src/lib.rs": "pub const N: u8 = 0;\n",
            "tests/even.rs": test,
            ".gitignore": "target\n",
        }
    )
    shell(w, "cargo test -q --offline; git add Cargo.lock; git commit -qm lock")
    return "cargo test", "src/lib.rs", "pub const N: u8 = {};"


def npm(w):
    shutil.copytree(TOOLS / "jest/node_modules", w.repo / "node_modules", symlinks=True)
    test = 'const n = require("./n");\ntest(`${n % 2 ? "ODD" : "EVEN"}-${n}`, () => expect(n % 2).toBe(0));\n'
    files = {"package.json": '{"name": "app", "scripts": {"test": "jest"}}', "n.js": "module.exports = 0;\n"}
    w.commit(files | {"n.test.js": test, ".gitignore": "node_modules\n", ".worktreeinclude": "node_modules/\n"})
    return "npm test", "n.js", "module.exports = {};"


def python(w):
    """With the person's virtualenv activated, and the project installed in it for editing."""
    build = '[build-system]\nrequires = ["setuptools"]\nbuild-backend = "setuptools.build_meta"\n'
    test = "import app\ndef test_even(tmp_path):\n    assert app.N % 2 == 0, f'ODD-{app.N}'\n"
    files = {"pyproject.toml": build + '[project]\nname = "app"\nversion = "1"\n', "src/app/__init__.py": "N = 0\n"}
    w.commit(files | {"test_app.py": test, ".gitignore": ".venv/\n*.egg-info\n", ".worktreeinclude": ".venv/\n"})
    shell(
        w,
        f"{Path(sys.executable).resolve()} -m venv .venv; .venv/bin/pip install -q --no-index -f {TOOLS}/wheels pytest -e .",
    )
    w.env |= {"VIRTUAL_ENV": f"{w.repo}/.venv", "PATH": f"{w.repo}/.venv/bin:{w.env['PATH']}"}
    return "pytest", "src/app/__init__.py", "N = {}"


@pytest.mark.parametrize(
    ("project", "lead", "worker"), [(cargo, "claude", "codex"), (npm, "codex", "claude"), (python, "claude", "codex")]
)
def test_a_lead_dispatches_reads_and_lands_and_a_lie_goes_back(real, project, lead, worker):
    if worker == "claude":
        allow_edits(real)
    check, file, code = project(real)
    real.git("config", "orca.check", check)
    real.start(lead, worker, "--worktree")
    real.model.on("GO", sh("orca task add 'Raise the number'"), "Dispatched.")
    real.model.on("]\nRaise the number", sh(f"echo '{code.format(1)}' > {file}"), sh("orca done 'All tests pass'"))
    real.model.on("ODD-1", sh(f"echo '{code.format(2)}' > {file}"), sh("orca done 'It is 2 now'"))
    real.model.on("It is 2 now", sh("orca diff 1"), sh("orca land 1"), "Landing.")
    real.model.on("it landed on main", "Landed.")
    real.prompt("lead", "GO")
    real.wait_screen("lead", "Landed.")
    heard = real.model.conversation("GO")[-1].text
    assert "the check passed" in heard and f"+{code.format(2)}" in heard and "All tests pass" not in heard
    assert subjects(real)[-1] == "Raise the number" and real.git("show", "--format=", "--name-only") == file
    assert real.git("status", "--porcelain") == "" and "is blocked" not in real.say("log")
    # The second check started warm.
    assert real.orca("show", 1)["log"].count("Compiling itoa") == (project is cargo)


def test_claude_code_reviews_what_codex_wrote(real):
    allow_edits(real)
    real.start("claude", "codex", "-n", 0)
    real.model.on("GO", sh("orca spawn 'Write the notes' --worktree notes --land --review claude"), "Dispatched.")
    real.model.on("]\nWrite the notes", sh("echo draft > notes"), sh("orca done Written"))
    real.model.on("+draft", write("claude", "by-reviewer"), sh("orca done --failed 'SAY MORE'"))
    real.model.on("does not approve", sh("echo whole > notes"), sh("orca done Rewritten"))
    real.model.on("+whole", sh("orca done Good"))
    real.prompt("lead", "GO")
    assert "claude approved it" in real.model.wait("it landed on main").text and real.model.saw("SAY MORE")
    assert real.git("ls-files").split() == ["README.md", "notes"] and (real.repo / "notes").read_text() == "whole\n"
