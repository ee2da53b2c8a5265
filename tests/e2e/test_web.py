"""`orca web`, in real headless Chromium."""

import json
import socket

import pytest
from playwright.sync_api import expect

from rig.browser import SIZES, Tunnel, Web, browse
from rig.model import sh
from rig.results import check, done, files
from rig.world import until

MARKUP = "<img src=x onerror=document.title='pwned'><b>bold</b>"
FORM = """<h2>Which layout?</h2><form action="{trap}"><label><input type=radio name=layout value=grid> Grid</label>
<label><input type=radio name=layout value=list> List</label><label>Note <input name=note></label><button>Choose</button></form>
<script>document.body.append("RAN"); fetch("{trap}")</script><img src="{trap}"><link rel=preconnect href="{trap}">
<style>@import "{trap}"; h2 {{ background: url({trap}) }}</style><a href="{trap}">away</a>"""


@pytest.mark.parametrize("size", SIZES)
def test_questions_forms_and_mail(w, size):
    w.start()
    with socket.create_server(("127.0.0.1", 0)) as trap, browse(Web(w).address, size) as page:
        expect(page.locator("main")).to_have_text("Nothing needs you.")
        w.orca("ask", "human", f"Name? {MARKUP}", by="lead")
        page.get_by_placeholder("Your reply").fill("half a thought")
        w.orca("ask", "human", "Colour?", "--options", f"red,{MARKUP}", by="worker-1")
        page.get_by_role("button", name=MARKUP).click()
        w.wait_heard("worker-1", f"from human]\n{MARKUP}")
        expect(page).to_have_title("(1) Orca")
        page.get_by_role("button", name="Reply").click()
        w.wait_heard("lead", "from human]\nhalf a thought")

        w.orca("ask", "human", "--html", FORM.format(trap=f"http://127.0.0.1:{trap.getsockname()[1]}/"), by="lead")
        inbox = w.say("inbox")
        assert "Which layout?" in inbox and "<form" not in inbox and "RAN" not in inbox
        frame = page.frame_locator("iframe")
        frame.get_by_text("away").click()
        frame.get_by_label("List").check()
        frame.get_by_label("Note").fill("tight & tidy")
        assert "RAN" not in frame.locator("body").inner_text()
        frame.get_by_role("button", name="Choose").click()
        w.wait_heard("lead", "from human]\nlayout: list\nnote: tight & tidy")
        trap.setblocking(False)
        with pytest.raises(BlockingIOError):
            trap.accept()

        page.get_by_role("link", name="Agents").click()
        page.get_by_role("link", name="worker-1").click()
        page.get_by_placeholder("Mail to worker-1").fill("FROM THE PAGE")
        page.get_by_role("button", name="Send").click()
        w.wait_heard("worker-1", "FROM THE PAGE")
        w.draft("worker-1", MARKUP)
        expect(page.locator(".screen")).to_contain_text(MARKUP)
        page.get_by_role("link", name="Mail").click()
        page.get_by_role("link", name="Name?").click()
        expect(page.locator(".words")).to_have_text(f"Name? {MARKUP}")
        assert page.locator("main img, main b").count() == 0


@pytest.mark.parametrize("size", SIZES)
def test_landing_sending_back_and_discarding(w, size):
    check(w, "echo CHECKLOG")
    w.start("claude", "claude", "-n", 2, "--worktree")
    first = done(w, "Parser", f'echo "{MARKUP}" > parser', "echo better > parser", how=("--to", "worker-1"))
    second = done(w, "Junk", "touch junk", how=("--to", "worker-2"))
    with browse(Web(w).address, size) as page:
        page.get_by_role("link", name="Parser").click()
        expect(page.locator(".added")).to_have_text(f"+{MARKUP}")
        expect(page.locator("main")).to_contain_text("CHECKLOG")
        page.get_by_placeholder("What should change?").fill("Make it better")
        page.get_by_role("button", name="Send back").click()
        w.wait_heard("worker-1", "Make it better")
        expect(page.locator(".added")).to_have_text("+better")
        page.get_by_role("button", name="Land").click()
        expect(page.locator(".chip")).to_have_text("landed")
        assert w.task(first)["landed"] and w.git("show", "main:parser") == "better"

        page.get_by_role("link", name="Tasks").click()
        page.get_by_role("link", name="Junk").click()
        page.once("dialog", lambda question: question.accept())
        page.get_by_role("button", name="Discard").click()
        expect(page.locator(".chip")).to_have_text("cancelled")
        page.get_by_role("link", name="Report").click()
        expect(page.locator(".report h2")).to_have_text(["Landed", "Cancelled", "Time and tokens"])
    done(w, "Next", "touch next", how=("--to", "worker-2", "--land"))
    assert files(w) == {"parser", "next"} and "junk" in w.say("diff", second)


def test_a_stopped_teams_result_lands_too(w):
    w.start("claude", "claude", "--worktree")
    task = done(w, "Parser", "touch parser")
    w.say("stop", "--yes")
    assert Web(w).request("/api/repo/act", body=json.dumps({"do": "land", "id": task}))[0] == 200
    until(lambda: files(w) == {"parser"})


@pytest.mark.parametrize("size", SIZES)
def test_a_real_dialog_is_allowed_once(real, size):
    real.start("claude", "claude", "-n", 0)
    real.model.on("GO", sh("touch first"), sh("touch second"), "FINISHED")
    with browse(Web(real).address, size) as page:
        real.orca("send", "lead", "GO")
        page.locator(".need", has_text="Bash: touch first").get_by_role("button", name="Allow once").click()
        page.locator(".need", has_text="Bash: touch second").get_by_role("button", name="Refuse").click()
        real.model.wait("The person refused this.")
        expect(page.locator("main")).to_have_text("Nothing needs you.")
    assert [(real.repo / name).exists() for name in ("first", "second")] == [True, False]


def test_the_page_says_when_the_server_is_lost_and_catches_up(w):
    w.start()
    web = Web(w)
    tunnel = Tunnel(web)
    w.orca("ask", "human", "BEFORE", by="lead")
    with browse(tunnel.address) as page:
        page.get_by_placeholder("Your reply").fill("KEPT")
        tunnel.cut()
        expect(page.get_by_role("status")).to_have_text("Reconnecting…")
        page.get_by_role("button", name="Reply").click()
        expect(page.get_by_role("alert")).to_contain_text("did not answer")
        w.orca("send", "human", "MEANWHILE", by="worker-1")
        tunnel.is_up = True
        expect(page.locator("main")).to_contain_text("MEANWHILE")
        page.get_by_role("button", name="Reply").first.click()
        w.wait_heard("lead", "KEPT")

        web.process.kill()
        web.process.wait()
        again = Web(w, "--port", web.port)
        expect(page.get_by_role("status")).to_have_text("Open the new address")
        page.goto(again.address)
        expect(page.locator("main")).to_contain_text("MEANWHILE")


def test_every_request_needs_the_token_which_is_nowhere_else(w):
    w.start()
    gated = w.orca("task", "add", "--gate", "x", by="lead")["id"]
    web, approval = (
        Web(w, "--port", 0, "--host", "desk.example"),
        json.dumps({"do": "approve", "id": gated, "yes": True}),
    )
    own = {"Authorization": f"Bearer {web.token}"}
    for path in ("/", "/api/board", "/api/repo/report", "/frame/repo/1", "/nothing"):
        assert web.request(path, {})[0] == 401
    for headers, status in (
        ({}, 401),
        (own | {"Origin": "http://localhost:1"}, 403),
        (own | {"Host": "a.example"}, 403),
    ):
        assert web.request("/api/repo/act", headers, approval)[0] == status
    assert w.task(gated)["state"] == "waiting" and web.request("/api/board", own | {"Host": "desk.example"})[0] == 200
    assert web.request("/api/..%2Frepo/report")[0] == 404 and web.request("/api/repo/act", body="{")[0] == 400

    stored = [path for path in w.root.rglob("*") if path.is_file() and "bin" not in path.parts]
    assert not [path for path in stored if web.token.encode() in path.read_bytes()]
    assert web.token not in str(w.processes())
    with pytest.raises(ConnectionRefusedError):
        socket.create_connection(("127.0.0.2", web.port))
    assert "only the person" in w.say("web", by="lead", ok=1) and "another" in w.say("web", "--port", web.port, ok=1)


def test_html_is_only_for_the_person_and_is_bounded(w):
    w.start()
    assert "only for the person" in w.say("send", "worker-1", "--html", "<b>x</b>", by="lead", ok=2)
    assert "10,000 tags" in w.say("send", "human", "--html", "<i>" * 10_001, by="lead", ok=1)
    deep = w.orca("send", "human", "--html", "<div>" * 9_000 + "DEEP", by="lead")
    web = Web(w)
    status, page = web.request(json.loads(web.request(f"/api/repo/frame/{deep['id']}")[1]), {})
    assert status == 200 and "DEEP" in page and deep["body"] == "DEEP"
