"""Captures each real CLI's main screens into FOLDER/KIND/, or only those of the kinds named, in the form of tests/fixtures/screens."""

import sys
import time
from pathlib import Path

from rig.agents import ABLE
from rig.model import Hold, Refuse, sh
from rig.world import World, until


def capture(kind: str, folder: Path) -> None:
    """Waits on the model and on fixed pauses, since the screen rules are what is in doubt."""
    with World(real=True) as w:
        w.start("fake", kind, ready=False)
        w.tmux("break-pane", "-s", w.pane("worker-1"), ";", "resize-window", "-x", 120, "-y", 40)

        def save(name: str, pause: float = 3) -> None:
            time.sleep(pause)
            w.say("explain", "worker-1", "--save", folder / kind / f"latest-{name}.ansi")

        save("idle-fresh", 20)
        w.model.on("Think", hold := Hold())
        w.draft("worker-1", "Think")
        save("idle-draft")
        w.keys("worker-1", "Enter")
        until(hold.reached.is_set)
        save("working")
        hold.released.set()
        save("idle-after-turn")
        w.model.on("Fail", Refuse(400))
        w.prompt("worker-1", "Fail")
        save("api-error", 5)
        if "Dialogs" not in ABLE[kind]:
            return
        w.model.on("Write", sh("touch file", escalate=True))
        w.prompt("worker-1", "Write")
        save("permission-dialog", 5)


if __name__ == "__main__":
    for name in sys.argv[2:] or ABLE:
        capture(name, Path(sys.argv[1]).resolve())
