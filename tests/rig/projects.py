"""Small real projects, whose test wants an even number."""

import os
import shutil
import sys
from pathlib import Path

from .trees import shell
from .world import TOOLS, World

# A virtualenv with pytest and the project. Giving it a pip of its own would take longer than all the rest.
INSTALL = (
    f"{Path(sys.executable).resolve()} -m venv --without-pip .venv && "
    f"{sys.executable} -m pip --python .venv install -q --no-compile --no-index -f {TOOLS}/wheels pytest -e ."
)


def cargo(w: World) -> tuple[str, str, str]:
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


def npm(w: World) -> tuple[str, str, str]:
    shutil.copytree(TOOLS / "jest/node_modules", w.repo / "node_modules", symlinks=True)
    test = 'const n = require("./n");\ntest(`${n % 2 ? "ODD" : "EVEN"}-${n}`, () => expect(n % 2).toBe(0));\n'
    files = {"package.json": '{"name": "app", "scripts": {"test": "jest"}}', "n.js": "module.exports = 0;\n"}
    w.commit(files | {"n.test.js": test, ".gitignore": "node_modules\n", ".worktreeinclude": "node_modules/\n"})
    return "npm test", "n.js", "module.exports = {};"


def python(w: World) -> tuple[str, str, str]:
    """With the person's virtualenv activated, and the project installed in it for editing."""
    build = '[build-system]\nrequires = ["setuptools"]\nbuild-backend = "setuptools.build_meta"\n'
    test = "import app\ndef test_even(tmp_path):\n    assert app.N % 2 == 0, f'ODD-{app.N}'\n"
    files = {"pyproject.toml": build + '[project]\nname = "app"\nversion = "1"\n', "src/app/__init__.py": "N = 0\n"}
    w.commit(files | {"test_app.py": test, ".gitignore": ".venv/\n*.egg-info\n", ".worktreeinclude": ".venv/\n"})
    shell(w, INSTALL)
    w.env |= {"VIRTUAL_ENV": f"{w.repo}/.venv", "PATH": f"{w.repo}/.venv/bin:{w.env['PATH']}"}
    return "pytest", "src/app/__init__.py", "N = {}"
