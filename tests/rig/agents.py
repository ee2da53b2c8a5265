"""What differs between the real agents."""

import json

from .model import sh
from .wire import Call
from .world import PROJECT, World


def abilities() -> dict[str, set[str]]:
    """For each kind in the table in docs/agents.md, the columns that say yes."""
    table = (PROJECT / "docs/agents.md").read_text().split("\n\n| Kind", 1)[1].split("\n\n")[0]
    heads, _, *rows = [[cell.strip(" `") for cell in line.split("|")] for line in f"| Kind{table}".splitlines()]
    return {row[1]: {head for head, cell in zip(heads, row, strict=True) if cell.startswith("yes")} for row in rows}


ABLE = abilities()


def allow_edits(real: World) -> None:
    """Settings under which each agent edits its own checkout without asking, and nothing else."""
    sandbox = {"enabled": True, "failIfUnavailable": True, "allowUnsandboxedCommands": False}
    real.write("~/.claude/settings.json", {"permissions": {"defaultMode": "acceptEdits"}, "sandbox": sandbox})
    settings = json.loads((real.home / ".gemini/settings.json").read_text())
    settings["general"]["defaultApprovalMode"] = "auto_edit"
    real.write("~/.gemini/settings.json", settings)
    real.say("skills", "install")


def write(kind: str, path: object) -> Call:
    """With the agent's own tool for it."""
    return {
        "claude": Call("Write", {"file_path": str(path), "content": "made\n"}),
        "codex": sh(f"echo made > {path}"),
        "gemini": Call("write_file", {"file_path": str(path), "content": "made\n"}),
        "opencode": Call("write", {"filePath": str(path), "content": "made\n"}),
        "pi": Call("write", {"path": str(path), "content": "made\n"}),
        "copilot": Call("create", {"path": str(path), "file_text": "made\n"}),
        "qwen": Call("write_file", {"file_path": str(path), "content": "made\n"}),
    }[kind]
