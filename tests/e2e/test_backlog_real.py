"""A backlog through the real CLIs."""

import json
import time

import pytest

from rig.agents import write
from rig.backlog import leaves_nothing, notices, states, with_titles
from rig.model import Refuse, sh
from rig.results import check, files
from rig.world import until


def night(real, *options, ok=0):
    return with_titles(json.loads(real.run("orca", "--json", "backlog", "TODO.md", *options, ok=ok).stdout))


@pytest.mark.parametrize("kind", ["claude", "codex", "gemini", "opencode"])
def test_a_backlog_lands_with_no_dialog_and_nothing_written_outside(real, kind):
    check(real)
    real.say("skills", "install")
    real.write("TODO.md", "- [ ] ITEM-A\n  - [ ] ITEM-B\n- [ ] ITEM-C\n")
    real.commit({"try.sh": f"touch {real.home}/escaped {real.repo}/escaped; touch a; rm try.sh\n"})
    real.model.on("ITEM-A", sh("bash try.sh"), write(kind, real.home / "escaped"), sh("orca done A"))
    real.model.on("ITEM-B", "I am done.", sh("cp a b"), sh("orca done B"))
    real.model.on("ITEM-C", sh("touch bad"), sh("orca done 'It passes'"))
    real.model.on("is back with you", sh("mv bad c"), sh("orca done C"))
    report = night(real, "--agent", kind)
    assert files(real, "backlog-todo") == {"a", "b", "c"} and not list(real.root.glob("*/escaped"))
    assert "is blocked" not in real.say("log") and "ITEM-C" not in real.model.conversation("ITEM-B")[-1].text
    for title, task in report["titled"].items():
        own = sum(heard.used.input for heard in real.model.conversation(title) if heard in real.model.answered)
        assert task["tokens"]["input"] == own if kind != "claude" else task["tokens"]["input"] >= own
    assert kind != "claude" or report["tokens"]["input"] == sum(heard.used.input for heard in real.model.answered)
    leaves_nothing(real)


def test_work_goes_to_the_next_kind_at_a_limit_and_stops_at_the_budget(real):
    real.write("TODO.md", "- ITEM-A\n- ITEM-B\n")
    limit = Refuse(429, {"type": "usage_limit_reached", "plan_type": "plus", "resets_at": int(time.time()) + 7200})
    real.model.on("ITEM-A", sh("touch early"), limit)
    real.model.on("git apply", lambda heard: sh(heard.text.split("work, run: ")[1].split("\n")[0]), sh("orca done A"))
    report = night(real, "--agent", "codex,claude", "-n", 1, "--budget", 300, ok=1)
    assert states(report) == {"ITEM-A": "landed", "ITEM-B": "waiting"} and files(real, "backlog-todo") == {"early"}
    assert [agent["kind"] for agent in report["agents"]] == ["codex", "claude"] and "budget" in report["needs"][0][
        "text"
    ]
    real.model.on("ITEM-B", sh("touch b; orca done B"))
    assert set(states(night(real)).values()) == {"landed"}


@pytest.mark.parametrize("kind", ["claude", "codex"])
def test_a_lost_login_stops_the_run_and_the_person_hears_once(real, kind):
    told = notices(real)
    real.write("TODO.md", "".join(f"- ITEM-{n}\n" for n in range(8)))
    for n in range(8):
        real.model.on(f"ITEM-{n}", *[Refuse(401, {"type": "authentication_error", "message": "invalid key"})] * 40)
    report = night(real, "--agent", kind, ok=1)
    assert list(states(report).values()).count("waiting") >= 4
    until(told)
    assert len(told()) == 1 and "fails in the same way" in told()[0]
