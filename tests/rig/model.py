"""A mock model on loopback. What it was sent is the truth about delivery."""

import contextlib
import itertools
import json
import os
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

from .wire import APIS, Call, Heard, Json, Used, read_chat, shell_call

# How long a test waits for anything, in seconds.
PATIENCE = float(os.environ.get("ORCA_TEST_PATIENCE", 90))


@dataclass
class Hold:
    """Keeps a turn open until released, streaming text or in silence."""

    streaming: bool = True
    reached: threading.Event = field(default_factory=threading.Event)
    released: threading.Event = field(default_factory=threading.Event)

    def words(self) -> Iterator[str]:
        self.reached.set()
        for n in range(1000):
            if self.released.wait(0.1):
                break
            yield f"tick {n * 7919:x}\n\n"  # Gemini CLI cuts off text that repeats
        yield "released"


@dataclass
class Refuse:
    status: int
    error: Json = field(default_factory=lambda: {"type": "invalid_request_error", "message": "MOCKERROR"})


# Text ends the turn. A function is given the request and chooses the step.
Step = str | Call | Hold | Refuse | Callable[[Heard], Any]


def sh(command: str, escalate: bool = False) -> Call:
    """With `escalate`, Codex asks to leave its sandbox."""
    return Call("shell", {"command": command, "escalate": escalate})


class Model:
    def __init__(self) -> None:
        self.requests: list[Heard] = []
        # With those that are not part of a conversation, such as titles and summaries.
        self.answered: list[Heard] = []
        self._numbers = itertools.count()
        self.headers: dict[str, str] = {}
        self._cues: dict[str, list[Step]] = {}
        self._scripts: dict[str, list[Step]] = defaultdict(list)
        self._news = threading.Condition()
        model = self

        class Handler(BaseHTTPRequestHandler):
            disable_nagle_algorithm = True

            def log_message(self, format: str, *args: Any) -> None:
                pass

            def end_headers(self) -> None:
                for name, value in model.headers.items():
                    self.send_header(name, value)
                super().end_headers()

            def do_GET(self) -> None:
                """Codex's own provider tries a WebSocket first."""
                model._reply(self, 426 if "responses" in self.path else 404, {})

            def do_POST(self) -> None:
                with contextlib.suppress(ConnectionError):
                    model._serve(self)

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self._server.server_port}"
        threading.Thread(target=self._server.serve_forever, args=(0.1,), daemon=True).start()

    def close(self) -> None:
        self._server.shutdown()
        self._server.server_close()

    def on(self, cue: str, *steps: Step) -> None:
        """The first conversation that is told `cue` gets these steps as its next answers."""
        with self._news:
            self._cues[cue] = list(steps)

    def wait(self, text: str, timeout: float = PATIENCE) -> Heard:
        """The first request that holds `text`."""
        checked = 0

        def find() -> Heard | None:
            nonlocal checked
            new, checked = self.requests[checked:], len(self.requests)
            return next((heard for heard in new if text in heard.text), None)

        with self._news:
            if heard := self._news.wait_for(find, timeout):
                return heard
        raise TimeoutError(f"the model was never sent {text!r}")

    def conversation(self, text: str) -> list[Heard]:
        """Every request of the conversation that was first sent `text`."""
        session = self.wait(text).session
        return [heard for heard in self.requests if heard.session == session]

    def count(self, text: str) -> int:
        """How often `text` stands in its conversation now."""
        return self.conversation(text)[-1].text.count(text)

    def saw(self, text: str) -> bool:
        return any(text in heard.text for heard in self.requests)

    def _next_step(self, heard: Heard) -> Any:
        told = "\n".join(text for source, text in heard.items if source == "told")
        with self._news:
            script = self._scripts[heard.session]
            for cue in sorted((cue for cue in self._cues if cue in told), key=told.index):
                script += self._cues.pop(cue)
            step = script.pop(0) if script else "ok"
            self.requests.append(heard)
            self._news.notify_all()
        return step(heard) if callable(step) else step

    def _serve(self, http: BaseHTTPRequestHandler) -> None:
        arrived = time.time()
        body = json.loads(http.rfile.read(int(http.headers["Content-Length"])))
        api = next((api for part, api in APIS.items() if part in http.path), None)
        if api is None or "count_tokens" in http.path:
            side = {"candidates": [{"content": {"role": "model", "parts": [{"text": "{}"}]}}]}
            return self._reply(http, 200, {"input_tokens": 50, "totalTokens": 50, **side})
        kind, read, answer = api
        heard = read(body, http.headers.get("x-session-affinity") or http.headers.get("x-affinity", ""))
        heard.time, heard.api, heard.body = arrived, kind, body
        step = self._next_step(heard) if heard.main else '{"title": "Mock"}'
        if isinstance(step, Call) and step.tool == "shell" and read is read_chat:
            step = shell_call(body, step.args["command"])
        if isinstance(step, Refuse):
            return self._reply(http, step.status, {"type": "error", "error": step.error})
        if isinstance(step, Hold) and not step.streaming:
            step.reached.set()
            step.released.wait(100)
        http.send_response(200)
        http.send_header("Content-Type", "text/event-stream")
        http.end_headers()
        words = step.words() if isinstance(step, Hold) else [str(step)]
        call, number = step if isinstance(step, Call) else None, next(self._numbers)
        heard.used = Used((call.args if call else {}).get("context_used", 100 + number), 10 + number % 7)
        self.answered.append(heard)
        for event in answer(words, call, heard.used):
            http.wfile.write(event.encode())

    @staticmethod
    def _reply(http: BaseHTTPRequestHandler, status: int, document: Json) -> None:
        http.send_response(status)
        http.send_header("Content-Type", "application/json")
        http.end_headers()
        http.wfile.write(json.dumps(document).encode())
