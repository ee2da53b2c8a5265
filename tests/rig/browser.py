"""`orca web`, and headless Chromium on its page."""

import contextlib
import os
import shutil
import socket
import threading
import urllib.error
import urllib.parse
import urllib.request
from collections.abc import Iterator

from playwright.sync_api import Page, ViewportSize, expect, sync_playwright

from .model import PATIENCE
from .world import World

SIZES = {"phone": ViewportSize(width=390, height=844), "desktop": ViewportSize(width=1280, height=800)}
QUIET = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]
expect.set_options(timeout=PATIENCE * 1000)


class Web:
    def __init__(self, w: World, *options: object) -> None:
        self.process = w.background("orca", "web", *(options or ("--port", 0)))
        assert self.process.stdout
        self.address = self.process.stdout.readline().strip()
        parts = urllib.parse.urlsplit(self.address)
        self.port, self.token = parts.port or 0, parts.query.removeprefix("token=")

    def request(self, path: str, headers: dict[str, str] | None = None, body: str | None = None) -> tuple[int, str]:
        """With the token, unless other headers are given."""
        own = {"Authorization": f"Bearer {self.token}"} if headers is None else headers
        data = body.encode() if body else None
        request = urllib.request.Request(
            f"http://127.0.0.1:{self.port}{path}", data, own | {"Content-Type": "application/json"}
        )
        try:
            with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request) as response:
                return response.status, response.read().decode()
        except urllib.error.HTTPError as error:
            return error.code, error.read().decode()


class Tunnel:
    """Forwards another port to the server's, as `ssh -L` does, and can be cut."""

    def __init__(self, web: Web) -> None:
        self.web, self.listener, self.is_up = web, socket.create_server(("127.0.0.1", 0)), True
        self.address = web.address.replace(f":{web.port}/", f":{self.listener.getsockname()[1]}/")
        self.connections: list[socket.socket] = []
        threading.Thread(target=self._accept, daemon=True).start()

    def _accept(self) -> None:
        while True:
            with contextlib.suppress(OSError):
                near = self.listener.accept()[0]
                self.connections.append(near)
                if not self.is_up:
                    near.close()
                    continue
                far = socket.create_connection(("127.0.0.1", self.web.port))
                for ends in ((near, far), (far, near)):
                    threading.Thread(target=self._copy, args=ends, daemon=True).start()

    @staticmethod
    def _copy(source: socket.socket, sink: socket.socket) -> None:
        with contextlib.suppress(OSError):
            while data := source.recv(1 << 16):
                sink.sendall(data)
            sink.shutdown(socket.SHUT_RDWR)

    def cut(self) -> None:
        self.is_up = False
        for connection in self.connections:
            with contextlib.suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)


@contextlib.contextmanager
def browse(address: str, size: str = "phone") -> Iterator[Page]:
    """The page must throw no error, and never be wider than the screen."""
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=os.environ.get("CHROMIUM") or shutil.which("chromium"), args=QUIET
        )
        page = browser.new_page(viewport=SIZES[size], is_mobile=size == "phone", has_touch=size == "phone")
        errors: list[Exception] = []
        page.set_default_timeout(PATIENCE * 1000)
        page.on("pageerror", lambda error: errors.append(error))
        page.goto(address)
        yield page
        assert not errors and page.evaluate("document.documentElement.scrollWidth") <= SIZES[size]["width"]
