"""`view` and the HTML export in a real browser: the system's Chromium, headless."""

import json
import re
import shlex
import shutil
import signal
import threading
from http.server import BaseHTTPRequestHandler
from socketserver import TCPServer
from urllib.parse import urlsplit

import pytest
from playwright.sync_api import expect, sync_playwright

from support import CLOSE, TIMEOUT, until
from support.inert import HOSTILE
from support.panel import Panel, fault, start_branch
from support.sandbox import require_sandbox
from support.team import Crew

OFFLINE = ("--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync")
OFFLINE += ("--disable-background-networking", "--disable-component-update")
LONG = "\n\n".join(f"Paragraph {number}." for number in range(60))

expect.set_options(timeout=TIMEOUT * 1000)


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


@pytest.fixture
def panel(world):
    start_branch(world)
    return Panel(world)


def view(world, *args):
    running = world.spawn("view", "--json", *args).wait_for("}\n")
    return running, json.loads(running.out)["url"]


def exported(world, talk):
    talk.run("export", "--output", world.folder / "export.html")
    return (world.folder / "export.html").as_uri()


def finder(*findings, **step):
    return {"find": {"findings": list(findings), **step}}


def open_last(world, page):
    page.goto(view(world)[1])
    page.locator("a.row").first.click()


def copied(page, button):
    page.context.grant_permissions(["clipboard-read", "clipboard-write"])
    page.evaluate("navigator.clipboard.writeText('')")
    button.click()
    return until(lambda: page.evaluate("navigator.clipboard.readText()"))


def test_turns_and_the_consensus_arrive_without_moving_the_page_or_the_selection(world, talk, page):
    talk.send(2, LONG)
    page.goto(view(world, "--id", talk.id)[1])
    reading = page.get_by_text("Paragraph 20.", exact=True)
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
    expect(page.locator("#turn-2 .prose :is(pre, table, ol ul)")).to_have_count(3)


def test_only_the_card_that_every_seat_signed_is_green_and_each_card_fits_a_phone(world, page):
    signed, dissenting, alone = (world.start() for _ in range(3))
    for talk, position in ((signed, ()), (dissenting, ("--dissent", "--message", "It loses writes."))):
        talk.run("propose", "--agent", 2, "--message", CLOSE)
        talk.run("sign", "--agent", 1, *position)
    alone.close(2)
    page.set_viewport_size({"width": 360, "height": 640})
    for talk, title in ((signed, "by all"), (dissenting, "with dissent"), (alone, "one seat alone")):
        page.goto(exported(world, talk))
        expect(page.locator(".outcome h2").first).to_contain_text(title)
        for scheme in ("light", "dark"):
            page.emulate_media(color_scheme=scheme)
            colour = page.locator(".outcome").evaluate("card => getComputedStyle(card).borderTopColor")
            red, green, blue = map(int, re.findall(r"\d+", colour))
            assert (green > max(red, blue) + 30) == (talk is signed)
            assert page.evaluate("document.documentElement.scrollWidth") <= 360


def test_a_stalled_discussion_comes_first_with_remedies_that_work(world, page):
    stalled = world.start("--agents", 3, subject='Stalled "long" ago')
    stalled.path.write_text(re.sub(r"\b20\d\d-", "2020-", stalled.path.read_text()))
    for number in range(11):
        world.start(subject=f"Busy {number}")
    page.goto(view(world, "--store", world.store)[1])
    expect(page.locator(".row")).to_have_count(12)
    expect(page.locator(".row").first).to_contain_text("needs a nudge")

    invitation, command = (copied(page, button) for button in page.get_by_role("button", name="Copy").all())
    assert world.run("join", "--invitation", invitation).value("DECISION") == "take-turn"
    page.locator(".row").first.click()
    expect(page.locator("#stalled")).to_contain_text(command)
    world.run(*shlex.split(command)[1:])
    assert stalled.status()["next"] == "agent3"
    expect(page.locator("#stalled")).to_be_empty()


def test_an_edited_status_is_damage_until_it_is_repaired(world, talk, page):
    talk.send(2)
    talk.send(1)
    sound, url = talk.path.read_text(), view(world)[1]
    talk.path.write_text(sound.replace("STATUS: Open", "STATUS: Closed"))
    for address in (url, url + talk.id):
        page.goto(address)
        expect(page.locator(".fault")).to_contain_text(re.compile("turn 3 did not close it.*doctor", re.DOTALL))
        assert "Closed by" not in page.inner_text("main") and not page.locator(".outcome, #closed .row").count()
    talk.path.write_text(sound)
    expect(page.locator(".tag.open")).to_be_visible()
    expect(page.locator(".fault")).to_have_count(0)

    talk.path.write_text("Not a transcript.")
    page.reload()
    expect(page.locator(".fault")).to_contain_text("doctor")
    talk.path.write_text(sound)
    expect(page.locator(".turn")).to_have_count(3)


def test_a_suspended_server_is_noticed_and_the_page_catches_up_at_once(world, talk, page):
    running, url = view(world, "--id", talk.id)
    page.clock.install()
    page.goto(url)
    notice = page.get_by_role("status", include_hidden=True)
    page.clock.pause_at(page.evaluate("Date.now()") / 1000 + 30)  # from here, the page's time moves only when told to
    running.process.send_signal(signal.SIGSTOP)
    try:
        suspended = page.evaluate("performance.now()")
        until(lambda: page.clock.run_for(1000) or "Not live" in notice.text_content())
        assert page.evaluate("performance.now()") - suspended <= 10_000
        talk.send(2, "Meanwhile.")
        page.clock.run_for(45_000)
    finally:
        running.process.send_signal(signal.SIGCONT)
    expect(notice).not_to_contain_text("Not live")
    talk.send(1, "And after.")
    page.clock.run_for(2000)
    expect(page.locator("#turn-3")).to_contain_text("And after.")


@pytest.mark.parametrize("more", [0, 2, 3], ids=["shorter", "as long", "longer"])
def test_a_restored_copy_replaces_the_turns_that_are_gone(world, talk, page, more):
    older = talk.path.read_bytes()
    talk.send(2, "Lost.")
    talk.close(1)
    running, url = view(world, "--id", talk.id)
    page.goto(url)
    running.process.send_signal(signal.SIGSTOP)  # so that the page sees none of the steps between
    try:
        talk.path.write_bytes(older)
        for number in range(more):
            talk.send(2 - number % 2, f"New {number}.")
    finally:
        running.process.send_signal(signal.SIGCONT)
    expect(page.locator(".turn:not(#turn-1) > .prose")).to_have_text([f"New {number}." for number in range(more)])
    expect(page.locator(".outcome")).to_have_count(0)


def test_a_turn_reads_as_it_was_written_and_has_a_source_view(world, talk, page):
    code = r"handlers[name](request) in C:\Users\me\.cache"
    text = f"1. one\n3. three\n4. four\n\nSo:\n\n+ fast\n- unsafe\n\n**Call** {code}\n\n见https://example.invalid/a，然后再说。"
    talk.send(2, text)
    page.goto(exported(world, talk))
    turn, prose = page.locator("#turn-2"), page.locator("#turn-2 > .prose")
    drawn = page.context.new_cdp_session(page).send("Accessibility.getFullAXTree")["nodes"]
    markers = [node["name"]["value"].strip() for node in drawn if node.get("role", {}).get("value") == "ListMarker"]
    assert markers == ["1.", "3.", "4."]
    expect(prose.locator("ul li")).to_have_text(["+ fast", "- unsafe"])
    expect(prose).to_contain_text(code)
    expect(prose.locator("a")).to_have_attribute("href", "https://example.invalid/a")

    expect(turn.locator("details pre")).to_be_hidden()
    turn.get_by_text("Source").click()
    assert turn.locator("details pre").inner_text() == text
    expect(prose).to_be_hidden()


def test_a_wide_table_scrolls_on_a_phone_and_shows_that_it_does(world, talk, page):
    talk.send(
        2,
        f"{'|选择锁的方式' * 8}\n{'|-' * 8}\n{'|内核在进程结束时会自动释放这把锁没有残留' * 8}\n\n|a|b|\n|-|-|\n|1|2|",
    )
    page.set_viewport_size({"width": 360, "height": 640})
    page.goto(exported(world, talk))
    wide, narrow = page.locator("#turn-2 table").all()
    assert min(cell.bounding_box()["width"] for cell in wide.locator("td").all()) > 100
    overflow = "table => table.scrollWidth - table.clientWidth"
    assert wide.evaluate(overflow) > 0 == narrow.evaluate(overflow)

    def right_edge_is_shaded(table):
        table.scroll_into_view_if_needed()
        box = table.bounding_box()
        edge = {"x": box["x"] + box["width"] - 6, "y": box["y"] + 1, "width": 4, "height": 2}
        return page.screenshot(clip=edge) != page.screenshot(clip={**edge, "x": edge["x"] - 100})

    assert right_edge_is_shaded(wide) and not right_edge_is_shaded(narrow)


def test_a_long_closed_discussion_has_labelled_dates_turn_numbers_and_a_link_to_its_close(world, page):
    talk = world.start("--turn-limit", 0)
    for number in range(2, 60):
        talk.send(2 - number % 2)
    talk.close(2)
    page.goto(exported(world, talk))
    expect(page.locator(".facts span:has(time)")).to_have_text([re.compile("^started 2"), re.compile("^closed 2")])
    for width in (360, 1000):
        page.set_viewport_size({"width": width, "height": 600})
        numbers = page.locator(".ruler text")
        assert {"1", "30", "60"} <= set(numbers.all_text_contents())
        boxes = [number.bounding_box() for number in numbers.all()]
        assert all(one["x"] + one["width"] < other["x"] for one, other in zip(boxes, boxes[1:]))
    page.locator(".outcome").get_by_role("link", name="turn 60").first.click()
    expect(page.locator("#turn-60")).to_be_in_viewport()


def test_a_reviews_verdict_is_on_its_row_and_heads_its_page(world, panel, page):
    scripts = {"Pass": finder(), "Incomplete": {"find": {"exit": 1}}, "Block": finder(fault())}
    ids = {}
    for verdict, script in scripts.items():
        world.commit({"notes.txt": verdict})
        ids[verdict] = panel.script(script).review(code=None)["id"]
    url = view(world)[1]
    for verdict, review in ids.items():
        page.goto(url)
        row = page.locator(".row", has_text=review)
        expect(row.locator(".result")).to_have_text(verdict)
        row.click()
        expect(page.get_by_role("heading", level=1)).to_contain_text(f"{verdict} Review of")
        assert page.title().startswith(verdict)


def test_a_copied_nudge_goes_once_it_is_run(world, talk, page):
    talk.path.write_text(re.sub(r"\b20\d\d-", "2020-", talk.path.read_text()))
    page.goto(view(world, "--id", talk.id)[1])
    world.run(*shlex.split(copied(page, page.get_by_role("button", name="Copy").last))[1:])
    expect(page.locator("main")).not_to_contain_text("needs a nudge")


def test_seats_sign_beside_a_selected_word_of_the_proposal(world, page):
    talk = world.start("--agents", 3)
    talk.run("propose", "--agent", 2, "--message", CLOSE)
    page.goto(view(world, "--id", talk.id)[1])
    page.locator(".outcome .rationale p").select_text()
    talk.run("sign", "--agent", 3, "--dissent", "--message", "It loses writes.")
    expect(page.locator(".signers")).to_contain_text("agent3 dissented")
    talk.run("sign", "--agent", 1)
    expect(page.locator(".lead h2")).to_have_text("Signed with dissent")
    assert page.evaluate("getSelection().toString()").strip() == "The kernel releases it."


@pytest.mark.parametrize("part", ["Use flock.", "The kernel releases it."], ids=["above it", "below it"])
def test_a_long_proposal_stays_put_when_a_dissent_arrives(world, page, part):
    talk = world.start("--agents", 3)
    talk.run("propose", "--agent", 2, "--message", CLOSE.replace(part, LONG))
    page.set_viewport_size({"width": 390, "height": 600})
    page.goto(view(world, "--id", talk.id)[1])
    reading = page.locator(".outcome").get_by_text("Paragraph 55.", exact=True)
    reading.evaluate("paragraph => paragraph.scrollIntoView()")
    page.evaluate("scrollBy(0, -300)")
    top = reading.bounding_box()["y"]
    talk.run("sign", "--agent", 3, "--dissent", "--message", "It loses writes.\n\n" * 10)
    expect(page.locator(".objection")).to_contain_text("It loses writes.")
    assert reading.bounding_box()["y"] == pytest.approx(top, abs=1)


def test_an_interrupted_ask_says_who_is_missing_and_its_command_resumes_it(world, panel, page):
    running = panel.script({"answer": "Take flock."}, {"answer": {"say": "Take none.", "after": "go"}}).spawn(
        "ask", "Why?"
    )
    running.wait_for("Take flock.")
    open_last(world, page)
    expect(page.locator(".lead h2")).to_have_text("Running")
    assert "the turn" not in page.inner_text("main")
    running.process.send_signal(signal.SIGINT)
    running.finish(code=None)
    expect(page.locator(".lead h2")).to_have_text("Stopped")
    expect(page.locator(".lead .note")).to_have_text(re.compile(r"^No answer from \S+ \(agent3\)\.$"))
    assert not re.search("the turn|nudge|identity unrecorded", page.inner_text("main"))
    panel.release("go")
    world.execute(shlex.split(copied(page, page.get_by_role("button", name="Copy"))))
    expect(page.locator(".result")).to_have_text("Answered")
    expect(page.locator(".turn > .prose")).to_have_text(["Take flock.", "Take none."])
    expect(page.locator(".lead")).to_have_count(0)


def test_answers_that_were_written_side_by_side_are_drawn_so_and_to_scale(world, panel, page):
    panel.script(*[{"answer": "Yes."}] * 3).run("ask", "Why?")
    [path], seconds = world.store.rglob("conversation.md"), [20, 21, 15]
    taken = iter(seconds)
    path.write_text(re.sub(r'"seconds":[\d.]+', lambda _: f'"seconds":{next(taken)}', path.read_text()))
    open_last(world, page)
    expect(page.locator(".lane text")).to_have_text(["20.0s", "21.0s", "15.0s"])
    boxes = [bar.bounding_box() for bar in page.locator(".lane rect").all()]
    assert len({box["x"] for box in boxes}) == 1
    assert [21 * box["width"] / boxes[1]["width"] for box in boxes] == pytest.approx(seconds, abs=0.1)


def test_a_dismissal_reaches_the_open_page(world, panel, page):
    panel.script(finder(fault())).review(code=1)
    open_last(world, page)
    expect(page.locator("h1 .result")).to_have_text("Block")
    world.run("review", "--dismiss", "F1", "--reason", "The caller releases it.")
    expect(page.locator("h1 .result")).to_have_text("Pass")
    expect(page.locator(".lead h2")).to_contain_text("1 finding dismissed")
    expect(page.locator("#F1").get_by_text("The caller releases it.")).to_be_visible()


@pytest.mark.parametrize("end", ["Cancelled", "Stopped", "killed"])
def test_a_review_that_ends_after_a_blocker_was_found_says_so(world, panel, page, end):
    running = panel.script(finder(fault(severity="blocker")), {"check": {"after": "never"}}).spawn("review")
    panel.wait_for_calls(1, "check")
    open_last(world, page)
    expect(page.locator(".finding.blocker")).to_contain_text("The lock leaks")
    if end == "Cancelled":
        world.run("steer", "--id", page.url[-6:], "--close")
    else:
        running.process.send_signal(signal.SIGINT if end == "Stopped" else signal.SIGKILL)
    running.finish(code=None)
    panel.release("never")
    expected = "Stopped, with 1 unchecked finding" if end == "killed" else f"{end}, with 1 blocking finding"
    expect(page.locator(".lead h2")).to_have_text(expected)
    expect(page.locator(".finding.blocker")).to_contain_text("The lock leaks")
    expect(page.get_by_role("button", name="Copy")).to_have_count(0 if end == "Cancelled" else 1)


def test_a_review_reads_on_a_phone_with_its_code_and_proof(world, panel, page):
    require_sandbox()
    evidence = "Every caller after the first waits for ever, since nothing releases it. " * 4
    proof = "! grep -q ' lock' cache.py || { echo never released; exit 1; }"
    world.commit({"cache.py": f"def get():\n    lock()  # {'wide ' * 40}\n    return 1\n"})
    found = finder({**fault(evidence=evidence), "proof": proof})
    review = panel.script(found, {"check": {"checks": {"The lock leaks": "confirm"}}}).review("--run", code=1)["id"]
    world.run("export", "--id", review, "--output", world.folder / "review.html")
    page.set_viewport_size({"width": 390, "height": 700})
    for url in (view(world, "--id", review)[1], (world.folder / "review.html").as_uri()):
        page.goto(url)
        finding = page.locator("#F1")
        expect(finding.locator("mark")).to_be_in_viewport()
        expect(finding.locator("mark")).to_contain_text("lock()")
        expect(finding.locator(".prose p")).to_have_text([evidence, "I traced it."])
        expect(finding.locator(".code").first).to_have_text("never released")
        finding.get_by_text("The script").click()
        assert proof in finding.inner_text()
        assert page.evaluate("[...document.querySelectorAll('html, #F1 *')].every(it => it.scrollWidth <= 390)")
        assert not re.search(r'"findings"|## Goal|identity unrecorded', page.inner_text("main"))
        page.locator("#turn-2").get_by_text("Show").click()
        assert '"findings"' in page.inner_text("main")


def test_a_builds_rounds_arrive_live(world, panel, page):
    def reply(summary, shell, **step):
        return {"say": json.dumps({"state": "done", "summary": summary, "rebuttals": []}), "shell": shell, **step}

    script = {
        "write": reply("I added it.", "echo broken > new.txt", after="write"),
        "fix": [
            reply("I mended it.", "echo sound > new.txt"),
            reply("I released it.", "echo free > new.txt", after="fix"),
        ],
        "find": [{"findings": [fault(path="new.txt", line=1)], "after": "find"}, {}],
        "check": {"checks": {"The lock leaks": "refute"}},
    }
    gate = "if grep -s broken new.txt; then exit 1; fi"
    running = panel.script(script).spawn("build", "Add a lock", "--author", panel.seat, "--gate", gate, "--no-sandbox")
    panel.wait_for_calls(1, "write")
    page.set_viewport_size({"width": 390, "height": 700})
    open_last(world, page)
    heading, rounds = page.locator(".lead h2"), page.locator(".round")
    expect(heading).to_have_text("Round 1: the author is writing")
    panel.release("write")
    expect(heading).to_have_text("Round 2: the reviewers are at work")
    expect(rounds.nth(0)).to_contain_text(re.compile("gate failed.*I added it.*broken", re.DOTALL))
    panel.release("find")
    expect(heading).to_have_text("Round 3: the author is fixing")
    expect(rounds.nth(1)).to_contain_text(re.compile("gate passed.*review: block.*F1 The lock leaks", re.DOTALL))
    expect(page.locator("article#F1 mark")).to_have_text("sound")
    panel.release("fix")
    running.finish()
    expect(page.get_by_role("heading", level=1)).to_have_text("Done Add a lock")
    expect(page.locator("details#F1")).to_contain_text("fixed")
    assert page.evaluate("document.documentElement.scrollWidth") <= 390

    rounds.nth(1).get_by_role("link").click()
    expect(page.get_by_role("link", name="part of build")).to_be_visible()
    page.get_by_role("link", name="All discussions").click()
    expect(page.locator(".row")).to_have_text([re.compile("Add a lock.*6 calls.*Done")])


def test_the_list_says_which_lane_has_what_and_which_can_merge(world, page):
    crew = Crew(world)
    for number, (name, title) in enumerate({"ann": "Add a lock", "bob": "Write the manual"}.items(), 1):
        crew.run("operator", "issue", "add", number, "--title", title)
        crew.run(name, "issue", "claim", number)
        crew.commit(name, {f"{name}.txt": title})
    page.goto(view(world)[1])
    ann, bob = page.locator("#lane-ann"), page.locator("#lane-bob")
    expect(bob).to_contain_text("#2 Write the manual")
    crew.ready("ann")
    expect(ann).to_contain_text(re.compile("#1 Add a lock.*Ready to merge"))
    assert not re.search("merge", bob.inner_text()) and "None yet" not in page.inner_text("main")
    world.run(*shlex.split(copied(page, page.get_by_role("button", name="Copy")))[1:])
    expect(ann).not_to_contain_text(re.compile("Add a lock|merge"))


def test_the_list_and_the_page_tell_the_same_local_time(world, talk, browser):
    talk.close(2)
    talk.path.write_text(re.sub(r"20\d\d-\d\d-\d\dT\d\d:\d\d", "2020-01-01T23:30", talk.path.read_text()))
    with browser.new_context(timezone_id="Asia/Tokyo", locale="en-US") as context:
        page = context.new_page()
        page.goto(view(world)[1])
        assert "2020-01-01" not in page.inner_text(".row")
        expect(page.locator(".row time")).to_have_text("Jan 2, 2020, 8:30 AM")
        page.locator(".row").click()
        expect(page.locator(".facts time").last).to_have_text("Jan 2, 2020, 8:30 AM")


def test_a_row_keeps_the_focus_when_another_arrives_and_when_it_closes(world, talk, page):
    page.goto(view(world)[1])
    row = page.locator(".row", has_text=talk.id)
    row.focus()
    world.start(subject="A second one")
    expect(page.locator(".row")).to_have_count(2)
    expect(row).to_be_focused()
    talk.close(2)
    expect(page.locator("#closed .row")).to_be_focused()


def test_after_a_restart_the_old_tab_says_where_the_new_address_is(world, talk, page):
    running, url = view(world)
    page.goto(url)
    running.stop()
    expect(page.get_by_role("status")).to_contain_text(re.compile("has stopped.*new address", re.DOTALL))
    view(world, "--port", urlsplit(url).port)
    expect(page.get_by_role("status")).to_contain_text(re.compile("was restarted.*new address", re.DOTALL))
