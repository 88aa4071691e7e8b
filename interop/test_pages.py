"""`view` and the HTML export in a real browser: the system's Chromium, headless."""

import json
import shutil
import threading
from http.server import BaseHTTPRequestHandler
from socketserver import TCPServer

import pytest
from playwright.sync_api import expect, sync_playwright

from support import PATIENCE
from support.inert import HOSTILE

OFFLINE = ("--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync")
OFFLINE += ("--disable-background-networking", "--disable-component-update")
LONG = "\n\n".join(f"Paragraph {number}." for number in range(60))

expect.set_options(timeout=PATIENCE * 1000)


@pytest.fixture(scope="module")
def browser():
    executable = shutil.which("chromium") or shutil.which("chromium-browser")
    if not executable:
        pytest.fail("these tests need Chromium on PATH: install the chromium package")
    with sync_playwright() as playwright:
        launched = playwright.chromium.launch(executable_path=executable, args=OFFLINE)
        yield launched
        launched.close()


@pytest.fixture
def page(browser):
    """A page on which no script may fail, and nothing may run into the policy."""
    opened, errors = browser.new_page(viewport={"width": 1000, "height": 600}), []
    opened.on("pageerror", lambda error: errors.append(error))
    opened.on("console", lambda message: "Content Security" in message.text and errors.append(message.text))
    yield opened
    opened.context.close()
    assert not errors


@pytest.fixture
def outside():
    """A server of the test's own, for a message to point at. It keeps each request's path and referrer."""

    class Recorder(BaseHTTPRequestHandler):
        timeout = 5

        def do_GET(self):
            server.requests.append((self.path, self.headers["Referer"]))
            self.send_response_only(200)
            self.send_header("Content-Type", "text/plain")
            self.end_headers()

    with TCPServer(("127.0.0.1", 0), Recorder) as server:
        server.requests, server.address = [], f"http://127.0.0.1:{server.server_address[1]}"
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def talk(world):
    return world.start()


def view(world, *args):
    running = world.spawn("view", "--json", *args).wait_for("}\n")
    return running, json.loads(running.out)["url"]


def exported(world, talk):
    talk.run("export", "--output", world.folder / "export.html")
    return (world.folder / "export.html").as_uri()


def test_turns_and_the_consensus_arrive_without_moving_the_page_or_the_selection(world, talk, page):
    talk.send(2, LONG)
    page.goto(view(world, "--id", talk.id)[1])
    reading = page.get_by_text("Paragraph 20.")
    reading.scroll_into_view_if_needed()
    reading.select_text()
    top = reading.bounding_box()["y"]

    talk.send(1, "Use **flock**.")
    expect(page.locator("#turn-3 strong")).to_have_text("flock")
    expect(page.get_by_role("status")).to_contain_text("Turn 3 has arrived")
    talk.close(2)
    expect(page.locator(".outcome .decision")).to_contain_text("Use flock.")

    expect(page.locator(".turn")).to_have_count(4)
    expect(page.locator(".lane a")).to_have_count(4)
    assert reading.bounding_box()["y"] == pytest.approx(top, abs=1)
    assert page.evaluate("getSelection().toString()").strip() == "Paragraph 20."


def test_the_list_is_live_and_leads_to_a_page_that_shows_who_is_listening(world, talk, page):
    page.goto(view(world)[1])
    page.get_by_text("Which lock?").select_text()
    holder = page.locator(".pulse")
    expect(holder).not_to_have_text(holder.inner_text())  # its clock goes on beside a selection
    assert page.evaluate("getSelection().toString()") == "Which lock?"
    page.evaluate("getSelection().removeAllRanges()")

    second = world.start(subject="A second one")
    page.get_by_text("A second one").click()
    liveness = page.locator(".lane.c1 .pulse")
    expect(liveness).to_have_text("not listening")
    watcher = second.watch(1)
    expect(liveness).to_have_text("listening")
    watcher.process.kill()
    expect(liveness).to_have_text("its watch has died")


def test_a_page_says_when_it_is_no_longer_live(world, talk, page):
    running, url = view(world, "--id", talk.id)
    page.goto(url)
    sound, notice = talk.path.read_text(), page.get_by_role("status", include_hidden=True)
    talk.path.write_text("")
    expect(notice).to_contain_text(str(talk.path))
    talk.path.write_text(sound)
    expect(notice).to_be_hidden()
    running.stop()
    expect(notice).to_contain_text("has stopped")


@pytest.mark.parametrize("way", ["arriving", "served", "exported"])
def test_a_hostile_message_stays_text(world, talk, page, outside, way):
    if way == "arriving":
        page.goto(view(world, "--id", talk.id)[1])
    talk.send(2, HOSTILE.format(address=outside.address))
    if way != "arriving":
        page.goto(exported(world, talk) if way == "exported" else view(world, "--id", talk.id)[1])

    expect(page.locator("#turn-2")).to_contain_text('<script>document.title = "taken"</script>')
    expect(page.locator(".turn")).to_have_count(2)
    expect(page.locator("main :is(script, img, iframe, link, meta, .verified, [href^=javascript])")).to_have_count(0)
    assert page.title() == f"#{talk.id} Which lock?" and outside.requests == []

    with page.context.expect_page() as opened:
        page.get_by_text("image: pixel").click()
    opened.value.wait_for_load_state()
    assert outside.requests[0] == ("/pixel.png", None)  # only when asked for, and without the token


def test_the_policy_would_stop_markup_that_got_through(world, talk, browser, outside):
    for url in (view(world, "--id", talk.id)[1], exported(world, talk)):
        with browser.new_context() as context:
            page = context.new_page()
            page.goto(url)
            markup = f"""<img src="{outside.address}/pixel.png" onerror="document.title = 'taken'">"""
            page.evaluate(
                """markup => new Promise(done => {
                    document.body.insertAdjacentHTML("beforeend", markup);
                    document.querySelector("img").addEventListener("error", () => done());
                })""",
                markup,
            )
            assert page.title() != "taken" and outside.requests == []


def test_the_export_fits_a_phone_in_light_and_dark(world, page):
    talk = world.start("--model", "m" * 100, subject="s" * 200)
    talk.send(2, f"{'w' * 300}\n\n```\n{'c' * 300}\n```\n\n{'|column' * 30}\n{'|-' * 30}\n\n1. a\n   - b")
    talk.close(1)
    page.set_viewport_size({"width": 360, "height": 640})
    backgrounds = set()
    for url in (view(world)[1], exported(world, talk)):
        page.goto(url)
        for scheme in ("light", "dark"):
            page.emulate_media(color_scheme=scheme)
            assert page.evaluate("document.documentElement.scrollWidth") <= 360
            backgrounds.add(page.evaluate("getComputedStyle(document.body).backgroundColor"))
    assert len(backgrounds) == 2
    expect(page.locator("#turn-2 :is(pre, table, ol ul)")).to_have_count(3)
