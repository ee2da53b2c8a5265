#!/usr/bin/env python3
"""A scripted terminal program that logs what it is sent, as JSON lines in $FAKE_LOGS/NAME.

Linked as `claude`, it has Claude Code's screen and runs its hooks. Otherwise it is a plain prompt
with no hooks. SIGUSR1 opens or closes a dialog, and SIGUSR2 a usage limit. Between `<<` and `>>`
a message can hold a shell line to run, or `hold` to keep the turn open until $FAKE_LOGS/release exists.
If there is a $FAKE_LOGS/react, each turn runs that, with its mail on stdin.
"""

import codecs
import json
import os
import re
import select
import signal
import subprocess
import sys
import time
import tty
import uuid
from pathlib import Path

LOGS = Path(os.environ["FAKE_LOGS"])
NAME = os.environ.get("ORCA_AGENT") or os.environ["TMUX_PANE"]
IS_CLAUDE = Path(sys.argv[0]).name == "claude"
KEY = re.compile(r"\x1b\[200~(.*?)\x1b\[201~|(?!\x1b\[2)(.)", re.DOTALL)


def log(**entry: object) -> None:
    with (LOGS / NAME).open("a") as file:
        file.write(json.dumps(entry) + "\n")


class Fake:
    def __init__(self) -> None:
        self.box = ""
        self.history = ["fake"]
        self.dialog = self.limit = False
        self.typed_at = 0.0
        self.session = sys.argv[sys.argv.index("--resume") + 1] if "--resume" in sys.argv else str(uuid.uuid4())
        self.transcript = LOGS / f"{self.session}.jsonl"

    def draw(self, working: bool = False) -> None:
        width, height = os.get_terminal_size()
        shown = "[Pasted text]" if self.box and "--swallow" in sys.argv else self.box
        if self.dialog:
            rows, back = ["Do you want to proceed?", " ❯ 1. Yes", "   2. No", "esc to cancel"], 0
        elif IS_CLAUDE:
            text = "❯\xa0" + shown + " "
            box = [text[at : at + width] for at in range(0, len(text), width)]
            limit = ["∷ You've hit your limit · resets soon"] * self.limit
            rows, back = [*limit, "─" * width, *box, "─" * width, "esc to interrupt" * working], 2
        else:
            rows, back = ["> " + shown.replace("\n", "\r\n")], 0
        rows = [line[: width - 1 if IS_CLAUDE else None] for line in self.history[-3:]] + rows
        cursor = f"\x1b[{min(len(rows), height) - back};{len(rows[-3])}H" if back else ""
        os.write(1, ("\x1b[H\x1b[J" + "\r\n".join(rows) + cursor).encode())

    def hook(self, event: str, **fields: object) -> str:
        payload = {"hook_event_name": event, "session_id": self.session, "transcript_path": str(self.transcript)}
        done = subprocess.run(
            ["orca", "hook", "claude"], input=json.dumps(payload | fields).encode(), capture_output=True, check=False
        )
        if done.returncode or not done.stdout:
            return ""
        return str(json.loads(done.stdout)["hookSpecificOutput"]["additionalContext"])

    def submit(self, prompt: str) -> None:
        self.box, turn = "", str(uuid.uuid4())
        self.history.append("· " + " ".join(prompt.split())[:600])
        self.draw(working=True)
        context = self.hook("UserPromptSubmit", prompt=prompt, prompt_id=turn) if IS_CLAUDE else ""
        log(submitted=prompt, context=context, at=time.time())
        if IS_CLAUDE:
            entries = [
                {"uuid": turn, "type": "attachment", "text": context},
                {"uuid": "", "parentUuid": turn, "type": "assistant"},
            ]
            with self.transcript.open("a") as file:
                file.writelines(json.dumps(entry) + "\n" for entry in entries)
        for order in re.findall(r"<<(.+?)>>", prompt + context):
            if order == "hold":
                while not (LOGS / "release").exists():
                    time.sleep(0.02)
            else:
                env = os.environ | ({"CLAUDE_PID": str(os.getpid())} if IS_CLAUDE else {})
                done = subprocess.run(order, shell=True, env=env, capture_output=True, text=True, check=False)
                log(ran=order, status=done.returncode, output=done.stdout + done.stderr)
        if (LOGS / "react").exists():
            done = subprocess.run(["sh", LOGS / "react"], input=context, capture_output=True, text=True, check=False)
            log(reacted=done.returncode, output=done.stdout + done.stderr)
        if IS_CLAUDE:
            self.hook("Stop", prompt_id=turn, last_assistant_message="FAKEWORDS")

    def key(self, pasted: str | None, key: str | None) -> None:
        if self.dialog:
            log(in_dialog=pasted or key)
        elif pasted is not None:
            self.box += pasted + " my words" * ("--type-after-paste" in sys.argv)
            self.dialog = "--dialog-on-paste" in sys.argv and not (LOGS / "release").exists()
        elif key == "\r" and "--swallow" in sys.argv:
            log(ignored=key)
        elif key == "\r" and "--miss-enter" in sys.argv:
            sys.argv.remove("--miss-enter")
        elif key == "\r" and time.time() - self.typed_at < 0.12 and "--burst" in sys.argv:
            self.box += "\n"
        elif key == "\r":
            self.submit(self.box)
        elif key == "\x7f":
            self.box = self.box[:-1]
        elif key:
            self.box, self.typed_at = self.box + key, time.time()

    def run(self) -> None:
        tty.setraw(0)
        os.write(1, b"\x1b[?2004h")
        wake, signals = os.pipe()
        os.set_blocking(signals, False)
        signal.set_wakeup_fd(signals)
        signal.signal(signal.SIGUSR1, lambda *_: None)
        signal.signal(signal.SIGUSR2, lambda *_: setattr(self, "limit", not self.limit))
        signal.signal(signal.SIGWINCH, lambda *_: None)
        log(pid=os.getpid(), argv=sys.argv, env=dict(os.environ), cwd=os.getcwd(), files=os.listdir())
        self.dialog = "--dialog" in sys.argv
        if IS_CLAUDE:
            log(primer=self.hook("SessionStart", source="startup"))
        first = sys.argv[-1] if sys.argv[-2:-1] == ["--"] else ""
        decoder, pending = codecs.getincrementaldecoder("utf-8")("replace"), ""
        while True:
            if first and not self.dialog:
                self.submit(first)
                first = ""
            self.draw()
            if "--stall" in sys.argv and not self.box:
                select.select([0], [], [])
                time.sleep(2)
            # Keys that were sent before a dialog opened do not go to it.
            if 0 not in select.select([0, wake], [], [])[0]:
                self.dialog ^= signal.SIGUSR1 in os.read(wake, 1)
                continue
            received = decoder.decode(os.read(0, 1 << 16))
            if "--record" in sys.argv:
                log(received=received)
            pending += received
            while match := KEY.match(pending):
                pending = pending[match.end() :]
                self.key(match[1], match[2])


if __name__ == "__main__":
    Fake().run()
