"""`orca init`, on real projects."""

import pytest

from rig.projects import cargo, npm, python
from rig.terminal import Terminal
from rig.trees import shell


@pytest.mark.parametrize("project", [cargo, npm, python])
def test_what_it_saves_tells_good_work_from_bad(w, project):
    _, file, code = project(w)
    shell(w, "git rm -q --ignore-unmatch .worktreeinclude; git commit -qm plain --allow-empty")
    assert w.orca("init", "--yes")["saved"]
    for slug, number, status in (("odd", 1, 1), ("even", 2, 0)):
        w.run("orca-worktree", "create", slug)
        w.write(f".orca/worktree/{slug}/{file}", code.format(number))
        w.run("orca-worktree", "merge", slug, ok=status)
    assert w.orca("init", "--yes")["includes"] == []


def test_it_saves_only_what_passed_and_only_on_a_yes(w):
    assert "git config orca.check LINE" in w.say("init", ok=1)
    w.commit({"Makefile": "test:\n\tcat .env\n\ttouch ~/out\n", ".gitignore": ".env\n"})
    w.write(".env", "SETTING")
    own = w.write(".worktreeinclude", "\ufeffdata/\r\nlast")
    said = w.say("init", "--yes", ok=1)
    assert "SETTING" in said and "orca.writable" in said and not (w.home / "out").exists()
    w.commit({"Makefile": "test:\n\tcat .env\n"})
    assert "Nothing was saved" in w.say("init") and "orca." not in w.git("config", "--list")
    assert "orca init" in w.say("--lead", "fake", "-n", 0, "--detach") and "orca init" not in w.say("--detach")
    assert "only the person" in w.run("orca", "init", env={"CLAUDE_PID": "1"}, ok=1).stderr

    terminal = Terminal(w, "orca", "init")
    terminal.sees("Save it")
    terminal.press("y", "Enter")
    terminal.sees("status 0")
    assert w.git("config", "orca.check") == "make test" and own.read_bytes().endswith(b"data/\r\nlast\r\n.env\r\n")
