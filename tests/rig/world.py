"""One throwaway HOME, repository and set of tmux servers, with orca's binaries on PATH."""

import contextlib
import json
import os
import shutil
import signal
import socket
import sqlite3
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

from .model import PATIENCE, Model

T = TypeVar("T")
PROJECT = Path(__file__).resolve().parents[2]
TOOLS = Path(os.environ.get("ORCA_TOOLS", Path.home() / ".cache/orca-test"))
BINARIES = Path(os.environ.get("ORCA_BINARIES", PROJECT / "target/debug"))
AGENTS = Path(os.environ.get("ORCA_AGENTS", TOOLS / "agents")) / "node_modules/.bin"
MORE_AGENTS = TOOLS / "more-agents/bin"
VERSIONS = {"system": Path(shutil.which("tmux") or "tmux")} | {at.parts[-3]: at for at in TOOLS.glob("tmux-*/bin/tmux")}
KEY = "sk-ant-made-up-for-tests-0123456789"
PANE_FACTS = "#{pane_id} #{pane_width}x#{pane_height}, cursor at #{cursor_x},#{cursor_y}#{?cursor_flag,, hidden}"


def until(probe: Callable[[], T], timeout: float = PATIENCE, what: str = "") -> T:
    """Waits for `probe` to give something true."""
    began = time.monotonic()
    while not (value := probe()):
        if (waited := time.monotonic() - began) > timeout:
            raise TimeoutError(f"waited {timeout} s for {what or probe}")
        # Most probes start a process, which takes the processor from what they wait for.
        time.sleep(min(0.03 + waited / 6, 0.4))
    return value


def stays(probe: Callable[[], object], seconds: float = 2.5) -> None:
    """Checks that something does not happen, over more than two of the courier's sweeps."""
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        assert probe()
        time.sleep(0.2)


def settles(probe: Callable[[], object], seconds: float = 2.5) -> None:
    """Waits for something to become true, and checks that it then stays so."""
    until(probe)
    stays(probe, seconds)


def why_no_real_agents() -> str | None:
    if [name for _, name in socket.if_nameindex() if name not in ("lo", "sit0", "tunl0", "ip6tnl0")]:
        return "real agents run only in a network namespace with just loopback; use scripts/test on Linux"
    return None if (AGENTS / "claude").exists() else "the agent CLIs are not installed; run scripts/test"


class World:
    def __init__(
        self, real: bool = False, folder: str = "repo", tmux: Path | None = None, disk: Path | None = None
    ) -> None:
        """HOME and the repository are on `disk`, if that is given."""
        assert not (real and why_no_real_agents()), why_no_real_agents()
        # Codex's sandbox may write anywhere in /tmp, which would hide a missing grant.
        self.root = Path(tempfile.mkdtemp(prefix="orca", dir="/var/tmp")).resolve()
        self.home, self.repo = ((disk or self.root) / name for name in ("home", folder))
        self.bin, self.logs = self.root / "bin", self.root / "logs"
        for path in (self.home, self.repo, self.bin, self.logs, self.root / "tmp", self.root / "run"):
            path.mkdir(mode=0o700, parents=True)
        self.socket = str(self.root / "person")
        self.children: list[subprocess.Popen[str]] = []
        self.model = Model()
        # For commands that run as another user or in other namespaces: what comes before each, given its folder.
        self.prefix: Callable[[Path], list[str]] | None = None
        fake = (Path(__file__).parent / "fake.py").read_text().split("\n", 1)[1]
        for name in ["fake"] if real else ["fake", "claude"]:
            self.script(name, f"#!{os.path.realpath(sys.executable)} -SE\n{fake}")
        if tmux:
            (self.bin / "tmux").symlink_to(tmux)
        folders = [self.bin, BINARIES, *([AGENTS, MORE_AGENTS] if real else []), *os.get_exec_path()]
        self.env = {
            "HOME": str(self.home),
            "PATH": os.pathsep.join(map(str, folders)),
            "TMPDIR": str(self.root / "tmp"),
            "TMUX_TMPDIR": str(self.root),
            "XDG_RUNTIME_DIR": str(self.root / "run"),
            "FAKE_LOGS": str(self.logs),
            "LANG": "C.UTF-8",
            "TERM": "xterm-256color",
            "SHELL": "/bin/sh",
            "GIT_CONFIG_NOSYSTEM": "1",
        }
        self.write("~/.gitconfig", "[user]\nname = Test\nemail = test@example.invalid\n[init]\ndefaultBranch = main\n")
        self.git("init")
        self.commit({"README.md": "scratch\n"})
        if real:
            self._point_agents_at_model()
            self._point_more_agents_at_model()

    def _point_agents_at_model(self) -> None:
        url, repo = self.model.url, str(self.repo)
        self.env |= dict.fromkeys(["ANTHROPIC_API_KEY", "GEMINI_API_KEY", "MOCK_KEY"], KEY)
        self.env |= dict.fromkeys(["ANTHROPIC_BASE_URL", "GOOGLE_GEMINI_BASE_URL"], url)
        offline = [
            "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC",
            "OPENCODE_DISABLE_AUTOUPDATE",
            "OPENCODE_DISABLE_MODELS_FETCH",
        ]
        self.env |= dict.fromkeys(offline, "1") | {"npm_config_offline": "true", "SHELL": "/bin/bash"}
        self.env |= {"CLAUDE_CODE_TMPDIR": self.env["TMPDIR"], "CLAUDE_CODE_MAX_RETRIES": "0"}
        trust = {
            # Two that start at once would each make one up, and the mock tells conversations apart by it too.
            "userID": "0" * 64,
            "projects": {repo: {"hasTrustDialogAccepted": True}},
            "customApiKeyResponses": {"approved": [KEY[-20:]]},
        }
        self.write("~/.claude.json", {"hasCompletedOnboarding": True, "hasSeenAutoDefaultNudge": True, **trust})
        self.write("~/.claude/settings.json", {"permissions": {"defaultMode": "default"}})
        self.write(
            "~/.codex/config.toml",
            'model = "mock"\nmodel_provider = "mock"\ncheck_for_update_on_startup = false\n'
            'sandbox_mode = "workspace-write"\napproval_policy = "on-request"\n'
            f'model_providers.mock = {{ name = "mock", base_url = "{url}/v1", env_key = "MOCK_KEY", wire_api = "responses" }}\n'
            f'projects."{repo}".trust_level = "trusted"\n',
        )
        quiet = {
            "general": {"enableAutoUpdate": False, "enableAutoUpdateNotification": False},
            "privacy": {"usageStatisticsEnabled": False},
        }
        auth = {"security": {"auth": {"selectedType": "gemini-api-key"}}, "model": {"name": "gemini-2.5-flash"}}
        self.write("~/.gemini/settings.json", quiet | auth)
        self.write("~/.gemini/trustedFolders.json", {repo: "TRUST_FOLDER"})
        provider = {
            "npm": "@ai-sdk/openai-compatible",
            "options": {"baseURL": f"{url}/v1", "apiKey": KEY},
            "models": {"mock": {}},
        }
        opencode = {"model": "mock/mock", "provider": {"mock": provider}, "enabled_providers": ["mock"]}
        self.write("~/.config/opencode/opencode.json", opencode | {"permission": {"bash": "ask"}})

    def _point_more_agents_at_model(self) -> None:
        url, repo = f"{self.model.url}/v1", str(self.repo)
        self.env |= {"PI_OFFLINE": "1", "COPILOT_OFFLINE": "true", "COPILOT_AUTO_UPDATE": "false"}
        self.env |= dict.fromkeys(["COPILOT_PROVIDER_BASE_URL", "KIMI_MODEL_BASE_URL"], url)
        self.env |= dict.fromkeys(["COPILOT_PROVIDER_API_KEY", "KIMI_MODEL_API_KEY"], KEY)
        self.env |= {"COPILOT_MODEL": "mock", "KIMI_MODEL_NAME": "mock", "KIMI_MODEL_PROVIDER_TYPE": "openai"}
        pi = {"baseUrl": url, "api": "openai-completions", "apiKey": KEY, "models": [{"id": "mock"}]}
        self.write("~/.pi/agent/models.json", {"providers": {"mock": pi}})
        self.write("~/.pi/agent/settings.json", {"defaultProvider": "mock", "defaultModel": "mock"})
        self.write("~/.copilot/config.json", {"trustedFolders": [repo]})
        self.env["KIMI_CODE_TRUST_WORKSPACE"] = "1"
        self.write("~/.qwen/.env", f"OPENAI_BASE_URL={url}\nOPENAI_API_KEY={KEY}\nOPENAI_MODEL=mock\n")
        quiet = {"general": {"enableAutoUpdate": False}, "privacy": {"usageStatisticsEnabled": False}}
        qwen = {"security": {"auth": {"selectedType": "openai"}}, "tools": {"approvalMode": "default"}}
        self.write("~/.qwen/settings.json", quiet | qwen)
        self.write(
            "~/.vibe/config.toml",
            'active_model = "mock"\nenable_update_checks = false\nenable_telemetry = false\n'
            f'[[providers]]\nname = "mock"\napi_base = "{url}"\napi_key_env_var = "MOCK_KEY"\napi_style = "openai"\n'
            '[[models]]\nname = "mock"\nprovider = "mock"\nalias = "mock"\n',
        )
        aider = {"model": "openai/gpt-4o", "openai-api-base": url, "openai-api-key": KEY}
        aider |= dict.fromkeys(["check-update", "analytics", "show-release-notes", "gitignore"], "false")
        self.write("~/.aider.conf.yml", "".join(f"{name}: {value}\n" for name, value in aider.items()))

    def __enter__(self) -> "World":
        return self

    def __exit__(self, *_: object) -> None:
        for child in self.children:
            child.kill()
            child.wait()
        for path in [self.socket, *self.root.glob("tmux-*/*")]:
            self.run("tmux", "-S", path, "kill-server", ok=None)
        # Only what this world started has its HOME.
        until(lambda: not [self.kill(pid) for pid in self.processes()], what="its processes to end")
        self.model.close()
        shutil.rmtree(self.root, ignore_errors=True)

    def processes(self) -> dict[int, list[str]]:
        found = {}
        for proc in Path("/proc").glob("[0-9]*"):
            with contextlib.suppress(OSError):
                if f"FAKE_LOGS={self.logs}".encode() in (proc / "environ").read_bytes().split(b"\0"):
                    found[int(proc.name)] = (proc / "cmdline").read_text(errors="replace").split("\0")
        return found

    @staticmethod
    def kill(pid: int, number: int = signal.SIGKILL) -> int:
        with contextlib.suppress(ProcessLookupError):
            os.kill(pid, number)
        return pid

    # Files

    def write(self, name: str | Path, content: object) -> Path:
        path = self.home / str(name)[2:] if str(name).startswith("~/") else self.repo / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(content if isinstance(content, str) else json.dumps(content))
        return path

    def script(self, name: str, text: str) -> Path:
        path = self.write(self.bin / name, text)
        path.chmod(0o755)
        return path

    def config(self, text: str) -> None:
        self.write("~/.config/orca/config.toml", text)

    # Commands

    def run(
        self,
        *argv: object,
        ok: int | None = 0,
        stdin: str = "",
        cwd: Path | None = None,
        env: dict[str, str] | None = None,
    ) -> "subprocess.CompletedProcess[str]":
        """Runs a command, which must exit with `ok` unless that is None."""
        words, cwd = [str(word) for word in argv], cwd or self.repo
        done = subprocess.run(
            [*self.prefix(cwd), *words] if self.prefix else words,
            input=stdin.encode(),
            cwd=cwd if os.path.exists(cwd) else self.root,
            env=self.env | (env or {}),
            capture_output=True,
            timeout=180,
            check=False,
        )
        out, err = (stream.decode(errors="replace") for stream in (done.stdout, done.stderr))
        assert ok in (None, done.returncode), (
            f"{[word[:200] for word in words]} exited {done.returncode}: {out[-2000:]}{err}"
        )
        return subprocess.CompletedProcess(words, done.returncode, out, err)

    def background(self, *argv: object, env: dict[str, str] | None = None) -> "subprocess.Popen[str]":
        words, pipe = [str(word) for word in argv], subprocess.PIPE
        child = subprocess.Popen(
            words,
            cwd=self.repo,
            env=self.env | (env or {}),
            stdin=subprocess.DEVNULL,
            stdout=pipe,
            stderr=pipe,
            text=True,
        )
        self.children.append(child)
        return child

    def git(self, *args: object, cwd: Path | None = None) -> str:
        return self.run("git", *args, cwd=cwd).stdout.strip()

    def commit(self, files: dict[str, str], cwd: Path | None = None) -> str:
        for name, content in files.items():
            self.write((cwd or self.repo) / name, content)
        self.git("add", "--", *files, cwd=cwd)
        self.git("commit", "-m", f"Write {', '.join(files)[:40]}", cwd=cwd)
        return self.git("rev-parse", "HEAD", cwd=cwd)

    def tmux(self, *args: object, stdin: str = "") -> str:
        return self.run("tmux", "-u", "-S", self.socket, *args, stdin=stdin).stdout.removesuffix("\n")

    def as_agent(self, name: str | None) -> dict[str, str]:
        return {"ORCA_SESSION": self.team["name"], "ORCA_AGENT": name} if name else {}

    def orca(self, *args: object, by: str | None = None, stdin: str = "") -> Any:
        """The JSON that a command prints, run as the person or `by` an agent."""
        return json.loads(self.run("orca", "--json", *args, stdin=stdin, env=self.as_agent(by)).stdout)

    def say(self, *args: object, by: str | None = None, ok: int = 0) -> str:
        """What a command prints on both streams."""
        done = self.run("orca", *args, env=self.as_agent(by), ok=ok)
        return done.stdout + done.stderr

    # A team

    def start(self, lead: str = "claude", worker: str = "claude", *more: object, ready: bool = True) -> None:
        self.team = self.orca("--lead", lead, "--worker", worker, "--detach", *more)
        self.socket = self.team["socket"]
        for agent in self.orca("who") if ready else []:
            self.wait_state(agent["name"], "idle")

    def agent(self, name: str) -> Any:
        return next(agent for agent in self.orca("who") if agent["name"] == name)

    def task(self, number: int) -> Any:
        return next(task for task in self.orca("task", "list") if task["id"] == number)

    def wait_state(self, name: str, state: str) -> None:
        until(lambda: self.agent(name)["state"] == state, what=f"{name} to be {state}")

    def wait_task(self, number: int, state: str) -> Any:
        until(lambda: self.task(number)["state"] == state, what=f"task {number} to be {state}")
        return self.task(number)

    def receipt(self, sent: Any) -> str:
        """A message's state, or while it is queued for a reason, that reason."""
        shown = self.orca("show", sent["id"])
        return str(shown["reason"] or shown["state"])

    def wait_receipt(self, sent: Any, wanted: str = "delivered") -> None:
        until(lambda: self.receipt(sent) == wanted, what=f"#{sent['id']} to be {wanted}")

    def pane(self, name: str) -> str:
        return name if name.startswith("%") else str(self.agent(name)["pane"])

    def screen(self, name: str) -> str:
        return self.tmux("capture-pane", "-p", "-t", self.pane(name))

    def wait_screen(self, name: str, text: str) -> None:
        until(lambda: "".join(text.split()) in "".join(self.screen(name).split()), what=f"{name} to show {text!r}")

    def keys(self, name: str, *keys: str) -> None:
        self.tmux("send-keys", "-t", self.pane(name), *keys)

    def draft(self, name: str, text: str) -> None:
        """Puts the person's words in an agent's box."""
        self.tmux(
            "set-buffer", "-b", "person", "--", text, ";", "paste-buffer", "-dp", "-b", "person", "-t", self.pane(name)
        )
        self.wait_screen(name, text)

    def prompt(self, name: str, text: str) -> None:
        """Submits the person's words."""
        if name.startswith("%") or self.agent(name)["kind"] != "gemini":
            self.draft(name, text)
        else:
            # After a paste, Gemini CLI takes Enter for a line break until a timer has run, and nothing shows when.
            self.keys(name, "-l", text)
            self.wait_screen(name, f"> {text}")
        time.sleep(0.1)  # An Enter right behind the last key is a line break too.
        self.keys(name, "Enter")

    def answer(self, name: str, key: str) -> None:
        """Presses the person's key at a dialog that is on the screen."""
        # Against typing ahead, Claude Code ignores Enter for 150 ms, and Codex drops its input after drawing one.
        time.sleep(1)
        self.keys(name, key)

    def kill_agent(self, name: str) -> None:
        os.killpg(int(self.tmux("display", "-p", "-t", self.pane(name), "#{pane_pid}")), signal.SIGKILL)

    def courier(self) -> int:
        return int(next(team for team in self.orca("ps") if team["name"] == self.team["name"])["courier_pid"] or 0)

    def end_courier(self) -> None:
        """Kills the courier, and whatever would start another."""
        parts = (["hook"], ["keeper"], ["courier"])
        until(lambda: not [self.kill(pid) for pid, argv in self.processes().items() if argv[1:2] in parts])
        until(lambda: not self.courier())

    def freeze_courier(self) -> int:
        """Stops the courier at a moment when it does not hold the store, and gives its pid."""
        with contextlib.closing(sqlite3.connect(Path(self.team["dir"]) / "store.db", timeout=60)) as db:
            db.execute("BEGIN IMMEDIATE")

            def frozen() -> int:
                pid = self.courier()
                if pid not in self.processes():
                    return 0
                return pid * (") T " in Path(f"/proc/{self.kill(pid, signal.SIGSTOP)}/stat").read_text())

            return until(frozen)

    # Fakes

    def logged(self, name: str, key: str) -> list[Any]:
        """The entries that have `key` in a fake's log."""
        lines = (self.logs / name).read_text().split("\n")[:-1] if (self.logs / name).exists() else []
        return [entry for entry in map(json.loads, lines) if key in entry]

    def heard(self, name: str) -> str:
        """All that a fake was given, typed or by hook."""
        return "\n".join(f"{entry['submitted']}\n{entry['context']}" for entry in self.logged(name, "submitted"))

    def wait_heard(self, name: str, text: str) -> None:
        until(lambda: text in self.heard(name), what=f"{name} to hear {text!r}")

    def signal(self, name: str, number: int) -> None:
        os.kill(self.logged(name, "pid")[-1]["pid"], number)

    def describe(self) -> str:
        """Screens, log and requests, for a failed test."""
        screens = []
        for server in {self.socket, *map(str, self.root.glob("tmux-*/orca-*"))}:
            tmux = ["tmux", "-u", "-S", server]
            for pane in self.run(*tmux, "list-panes", "-a", "-F", PANE_FACTS, ok=None).stdout.splitlines()[:4]:
                rows = self.run(*tmux, "capture-pane", "-p", "-t", pane.split()[0], ok=None).stdout.splitlines()
                screens.append("\n".join([f"--- {pane}", *[row for row in rows if row.strip()][-22:]]))
        state = [self.run("orca", *args, ok=None).stdout for args in (["who"], ["log", "-n", "14"])]
        logs = [path.read_text()[-1500:] for path in self.home.glob(".local/state/orca/*/courier.log")]
        requests = [f"{heard.api}: {heard.items[-1][1][-300:]!r}" for heard in self.model.requests[-6:]]
        return "\n".join(screens + state + logs + requests)
