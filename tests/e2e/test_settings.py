"""The round trip under the settings that people have."""

import itertools
import json
import os
import shutil
import time

import pytest

from rig.model import Hold, sh
from rig.world import settles, until

# Those that change the screen, the hooks, the environment or the permissions. In each group at most one applies.
CLAUDE = {
    "editor": [{"editorMode": "vim"}],
    "theme": [{"theme": "light-ansi"}, {"env": {"NO_COLOR": "1"}}],
    "screen": [{"tui": "fullscreen"}, {"tui": "default"}],
    "status": [{"statusLine": {"type": "command", "command": "printf '> 1. Yes\\nsecond line'"}}],
    "spinner": [{"spinnerVerbs": {"mode": "replace", "verbs": ["Idle"]}, "prefersReducedMotion": True}],
    "mode": [{"permissions": {"defaultMode": mode}} for mode in ("acceptEdits", "plan", "dontAsk")],
    "hooks": [{"hooks": {"UserPromptSubmit": [{"hooks": [{"type": "command", "command": "echo own; sleep 1"}]}]}}],
    "sandbox": [{"sandbox": {"enabled": True, "allowUnsandboxedCommands": False}}],
    "environment": [{"env": {"CLAUDE_CODE_DISABLE_TERMINAL_TITLE": "1", "CLAUDE_CODE_SHELL_PREFIX": ""}}],
    "output": [{"verbose": True, "outputStyle": "Explanatory", "language": "japanese"}],
}
CODEX = {
    "memories": ["features.memories = true"],
    "effort": ['model_reasoning_effort = "ultra"'],
    "editor": ["tui.vim_mode_default = true"],
    "title": ['tui.terminal_title = ["project"]', "tui.terminal_title = []"],
    "status": ['tui.status_line = ["git-branch"]\ntui.animations = false'],
    "screen": ['tui.alternate_screen = "never"', 'tui.alternate_screen = "always"'],
    "environment": [
        'shell_environment_policy.filters = { PATH = "include", HOME = "include" }',
        'shell_environment_policy.inherit = "core"',
    ],
    "approvals": ['approval_policy = "never"', 'sandbox_mode = "danger-full-access"'],
    "model": ['model = "gpt-5.6-sol"'],
    "history": ['history.persistence = "none"'],
}


def matrix(groups):
    """Each setting alone, and then as few mixtures as hold every pair."""
    alone = [((name, at),) for name, options in groups.items() for at in range(len(options))]
    mixtures = list(
        itertools.product(*([(name, at) for at in range(len(options))] for name, options in groups.items()))
    )
    pairs, chosen = {pair for mixture in mixtures for pair in itertools.combinations(mixture, 2)}, []
    while pairs:
        chosen.append(max(mixtures, key=lambda mixture: len(pairs.intersection(itertools.combinations(mixture, 2)))))
        pairs -= set(itertools.combinations(chosen[-1], 2))
    names = [f"{name}-{at}" for ((name, at),) in alone] + [f"mixture-{n}" for n in range(len(chosen))]
    return pytest.mark.parametrize(
        "settings", [[groups[name][at] for name, at in mixture] for mixture in alone + chosen], ids=names
    )


def round_trip(real):
    """Twice, since the second ring meets the screen that a turn has left."""
    for word in ("JOB-ONE", "JOB-TWO"):
        real.model.on(word, sh("orca done REPORTED"))
        real.wait_task(real.orca("task", "add", "--to", "worker-1", word, by="lead")["id"], "done")
        real.say("idle", "-t", "worker-1")
    assert [real.model.count(text) for text in ("JOB-ONE", "JOB-TWO", "You are worker-1")] == [1, 1, 1]


def configure_codex(real, *lines):
    file, keys = real.home / ".codex/config.toml", [line.split(" = ")[0] for line in lines]
    kept = [line for line in file.read_text().splitlines() if line.split(" = ")[0] not in keys]
    file.write_text("\n".join([*lines, *kept]))


@matrix(CLAUDE)
def test_claude_code(real, settings):
    merged = {"permissions": {"defaultMode": "default"}, "env": {}}
    for setting in settings:
        merged |= setting | {"env": merged["env"] | setting.get("env", {})}
    real.write("~/.claude/settings.json", merged)
    real.start("fake", "claude")
    round_trip(real)


@matrix(CODEX)
def test_codex(real, settings):
    configure_codex(real, *settings)
    real.start("fake", "codex")
    round_trip(real)


def test_codex_with_no_sign_of_work_on_its_screen_is_still_working(real):
    configure_codex(real, "tui.vim_mode_default = true", 'tui.terminal_title = ["project"]')
    real.start("fake", "codex")
    real.model.on("THINK", hold := Hold())
    real.orca("task", "add", "THINK", by="lead")
    until(hold.reached.is_set)
    settles(lambda: real.agent("worker-1")["state"] == "working" and not real.heard("lead"), 13)


def test_a_codex_worker_is_not_offered_a_newer_release(real):
    configure_codex(real, "check_for_update_on_startup = true")
    now = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime())
    real.write("~/.codex/version.json", {"latest_version": "9.0.0", "last_checked_at": now})
    real.start("fake", "codex")
    round_trip(real)


def administer(real, files):
    """Gives everything that is started from now on an /etc with these files."""
    etc = real.root / "etc"
    real.run("cp", "-a", "/etc", etc, ok=None)
    for name, content in files.items():
        real.write(etc / name, content)
    user = [] if os.getuid() == 0 else ["--map-current-user", "--keep-caps"]
    real.prefix = lambda _: ["unshare", "--mount", *user, "sh", "-c", f'mount --bind {etc} /etc && exec "$@"', "sh"]


def notes(real):
    return " ".join(
        row["detail"]
        for row in json.loads(real.run("orca", "--json", "doctor", ok=None).stdout)
        if row["subject"].endswith("settings")
    )


def test_claude_code_without_sideloading_is_rung_by_paste(real):
    administer(real, {"claude-code/managed-settings.json": {"disableSideloadFlags": True}})
    real.start("fake", "claude")
    round_trip(real)
    assert "disableSideloadFlags in /etc/claude-code/managed-settings.json" in notes(real)


@pytest.mark.parametrize("kind", ["claude", "codex"])
def test_with_only_managed_hooks_the_primer_comes_with_the_first_mail(real, kind):
    managed = {"claude-code/managed-settings.json": {"allowManagedHooksOnly": True}}
    administer(real, managed | {"codex/requirements.toml": "allow_managed_hooks_only = true\n"})
    real.start("fake", kind)
    real.model.on("mail waiting", sh("orca inbox"), "Read.", sh("orca inbox"))
    for word in ("JOB-ONE", "JOB-TWO"):
        real.wait_receipt(real.orca("send", "worker-1", word, by="lead"))
        real.model.wait(word)
    assert real.model.count("You are worker-1") == 1 and "keeps orca's hooks out" in notes(real)
    assert "keeps out the hook" in real.say("run", "x", "--agent", kind, "--unattended", ok=1)


def test_an_administrators_rules_for_gemini_hold_wherever_its_settings_are(real):
    rule = '[[rule]]\ntoolName = "run_shell_command"\ncommandPrefix = "echo"\ndecision = "deny"\npriority = 500\n'
    if os.getuid():
        pytest.skip("it reads such settings only if they are root's")
    administer(real, {"firm/settings.json": {"policyPaths": ["/etc/firm/rules.toml"]}, "firm/rules.toml": rule})
    real.env["GEMINI_CLI_SYSTEM_SETTINGS_PATH"] = "/etc/firm/settings.json"
    real.start("fake", "gemini")
    real.model.on("JOB", sh("echo $((6 * 7))"))
    real.orca("send", "worker-1", "JOB")
    assert "denied by policy" in until(lambda: real.model.conversation("JOB")[-1].results)[0]


def test_qwen_keeps_the_systems_defaults_and_asks_about_what_hides_in_an_allowed_command(real):
    defaults = real.write("~/defaults.json", {"permissions": {"deny": ["Bash(echo *)"]}})
    real.env["QWEN_CODE_SYSTEM_DEFAULTS_PATH"] = str(defaults)
    real.start("fake", "qwen")
    real.model.on("JOB", sh("echo x > echoed"), sh("orca send lead $(touch hidden)"))
    real.orca("send", "worker-1", "JOB")
    real.wait_state("worker-1", "blocked")
    assert "orca send" in real.screen("worker-1") and not [*real.repo.glob("hidden"), *real.repo.glob("echoed")]


def test_copilot_asks_about_commands_that_are_not_listed_and_its_settings_stay_as_they_are(real):
    real.start("fake", "copilot")
    real.model.on("JOB", sh("orca send lead 'a > b'"), sh("orca stop"))
    real.orca("send", "worker-1", "JOB")
    real.wait_heard("lead", "a > b")
    real.wait_state("worker-1", "blocked")
    assert not [file for file in real.home.glob(".copilot/*.json") if "experimental" in file.read_text()]


def test_skills_go_where_claude_code_has_been_told_to_look(w):
    w.run("orca", "skills", "install", env={"CLAUDE_CONFIG_DIR": str(w.home / "elsewhere")})
    assert (w.home / "elsewhere/skills/orca/SKILL.md").exists() and not (w.home / ".claude").exists()


STORED = {
    "claude": ".claude/projects",
    "codex": ".codex/sessions",
    "gemini": ".gemini/tmp",
    "opencode": ".local/share/opencode",
}


@pytest.mark.parametrize("kind", STORED)
def test_an_agent_whose_conversation_has_been_deleted_starts_afresh_and_is_told(real, kind):
    real.start("fake", kind)
    real.orca("send", "worker-1", "EARLIER")
    real.model.wait("EARLIER")
    real.say("idle", "-t", "worker-1")
    real.say("stop", "--yes")
    until(lambda: not real.processes())
    shutil.rmtree(real.home / STORED[kind])
    real.start("fake", kind)
    real.orca("send", "worker-1", "LATER")
    real.model.wait("LATER")
    assert real.model.saw("could not be resumed") and not real.heard("lead")


@pytest.mark.parametrize("kind", ["claude", "pi"])
def test_a_screen_that_no_rule_knows_costs_nothing_where_there_is_a_channel(real, kind):
    real.write(
        f"~/.config/orca/kinds/{kind}.toml", '[[screen.rule]]\nname = "new"\nstate = "unknown"\nscreen = "REDRAWN"\n'
    )
    real.start("fake", kind)
    real.model.on("JOB-ONE", "REDRAWN")
    real.orca("send", "worker-1", "JOB-ONE")
    real.wait_state("worker-1", "unknown")
    for word in ("JOB-TWO", "JOB-THREE"):
        real.wait_receipt(real.orca("send", "worker-1", word))
    assert real.model.count("JOB-THREE") == 1 and real.orca("explain", "worker-1")["rule"] == "new"
