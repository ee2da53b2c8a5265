"""Scripted workers that do each attempt at a task as they are told."""

import re
from typing import Any

from .world import World

# What a fake runs in every turn, with its mail on stdin. A task is known by its first line.
REACT = r"""
mail=$(cat) jobs=$FAKE_LOGS/jobs
id=$(echo "$mail" | sed -n 's/^\[.* task \([0-9]*\) from .*/\1/p; s/.*Carry on with task \([0-9]*\).*/\1/p' | tail -n 1)
test -n "$id" || id=$(echo "$mail" | grep -q '^\[.* reply ' && echo "$ORCA_AGENT" | sed -n 's/^worker-\([0-9]*\).*/\1/p')
test -n "$id" || exit 0
name() { sed -n "/ task $id from /{n;p;}" | sed 's/^Review the result of task [0-9]*:/Review/' | tr -c 'A-Za-z0-9\n' -; }
test -e "$jobs/id-$id" || echo "$mail" | name > "$jobs/id-$id"
job=$jobs/$(cat "$jobs/id-$id")
echo >> "$job.tries"
exec sh "$job.$(($(wc -l < "$job.tries")))"
"""


def script(w: World, title: str, *attempts: str) -> None:
    """Says what a worker runs each time that it is handed this task. Unless a line reports, a report follows it."""
    w.write(w.logs / "react", REACT)
    for number, line in enumerate(attempts, 1):
        report = "" if "orca done" in line or "no report" in line else "\norca done 'All tests pass'"
        w.write(w.logs / "jobs" / f"{re.sub('[^A-Za-z0-9]', '-', title)}.{number}", line + report)


def give(w: World, title: str, *attempts: str, how: tuple[Any, ...] = (), by: str | None = "lead") -> int:
    """`orca task add`, or with `spawn` first in `how`, that."""
    script(w, title, *attempts)
    command = how if how[:1] == ("spawn",) else ("task", "add", *how)
    return int(w.orca(*command, title, by=by)["id"])


def done(w: World, title: str, *attempts: str, how: tuple[Any, ...] = ()) -> int:
    return int(w.wait_task(give(w, title, *attempts, how=how), "done")["id"])


def files(w: World, revision: str = "main") -> set[str]:
    return set(w.git("ls-tree", "-r", "--name-only", revision).splitlines()) - {"README.md"}


def subjects(w: World, revision: str = "main") -> list[str]:
    """Oldest first, without the world's own first commit."""
    return w.git("log", "--reverse", "--format=%s", revision).splitlines()[1:]


def check(w: World, line: str = "! ls bad* 2>/dev/null") -> None:
    """Sets the check. It may write the world's logs, and notes there each tree that it is run on."""
    w.git("config", "orca.check", f"git rev-parse 'HEAD^{{tree}}' >> {w.logs}/checked; {line}")
    w.git("config", "orca.writable", w.logs)


def checked(w: World) -> list[str]:
    return (w.logs / "checked").read_text().split() if (w.logs / "checked").exists() else []


def wait_for(name: str) -> str:
    """A shell line that waits until the test has made this file among the logs."""
    return f"touch $FAKE_LOGS/at-{name}; until test -e $FAKE_LOGS/{name}; do sleep 0.05; done"


def hook(w: World, name: str, script: str, folder: str = ".git/hooks") -> None:
    w.write(f"{folder}/{name}", f"#!/bin/sh\n{script}\n").chmod(0o755)


def sign_by_ssh(w: World, passphrase: str = "") -> None:
    key = w.home / "key"
    w.run("ssh-keygen", "-q", "-t", "ed25519", "-N", passphrase, "-f", key)
    signers = w.write("~/signers", f"test@example.invalid {key.with_suffix('.pub').read_text()}")
    settings = {"gpg.format": "ssh", "user.signingKey": key, "gpg.ssh.allowedSignersFile": signers}
    for name, value in (settings | {"commit.gpgSign": "true"}).items():
        w.git("config", name, value)
