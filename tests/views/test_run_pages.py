"""The pages of reviews and builds, as HTML. What a browser does with them is tested under interop/."""

import json
import re

import pytest

from agentchorus.agents.agent import Answer, Failure
from agentchorus.relay.local import LocalRelay
from agentchorus.views.stored import read_stored
from agentchorus.views.web import Frame
from agentchorus.views.web.discussion import decision_page, discussion_page
from support.desk import Seat
from support.inert import HOSTILE, Reading
from support.panel import fault

TEXT = HOSTILE.format(address="http://127.0.0.1")
MARKUP = '</pre></h3></code>"><img src=x>'


class Broken(Seat):
    def answer(self, _call):
        return Answer(failure=Failure("auth", "it is not logged in", "bad key SECRETKEY"))


def page_of(desk, run_id, form="live"):
    live, location = form == "live", LocalRelay.find(desk.context, run_id).location
    stored = read_stored(desk.context, location)
    stored = stored if live else stored.for_sharing()
    page = decision_page(stored) if form == "decision" else discussion_page(stored, live=live)
    return Reading(Frame(live=False).document(page))


@pytest.mark.parametrize("form", ["live", "whole", "decision"])
def test_a_findings_words_and_code_stay_text(desk, form):
    desk.write({"cache.py": f"def get():\n    lock()  # {MARKUP}\n"})
    faults = [fault(f"`{MARKUP}`", evidence=TEXT), fault("Elsewhere", path=MARKUP)]
    review = desk.review(Seat(faults), Seat(check={"Elsewhere": {"verdict": "confirm", "evidence": TEXT}}))
    desk.dismiss("F2", MARKUP)
    page = page_of(desk, review.id, form)
    assert not page.count("script", "img", "iframe", "link") and not page.having("verified")
    assert len(page.having("finding")) == 2 and f"lock()  # {MARKUP}" in page.text


@pytest.mark.parametrize("form", ["live", "whole", "decision"])
def test_only_the_live_page_has_a_failed_programs_words(desk, form):
    page = page_of(desk, desk.review(Seat(), Broken()).id, form)
    assert "auth" in page.text and ("SECRETKEY" in page.text) == (form == "live")


@pytest.mark.parametrize("form", ["markdown", "json"])
def test_no_other_export_has_a_failed_programs_words(desk, world, form):
    exported = world.run("export", "--id", desk.review(Seat(), Broken()).id, "--format", form).out
    assert "auth" in exported and "SECRETKEY" not in exported


def test_an_export_of_a_stopped_review_has_its_findings_and_no_command(desk, world):
    review = desk.review(Seat([fault()]), Seat(), max_calls=2)
    live, shared = (page_of(desk, review.id, form) for form in ("live", "whole"))
    assert all("Stopped, with 1 blocking finding" in page.text for page in (live, shared))
    assert live.having("copy") and not shared.having("copy") and str(world.folder) not in shared.text


def test_a_review_that_stored_no_result_is_shown_as_it_was_reported(desk, world):
    review = desk.review(Seat([fault()]))
    next(world.store.rglob("run.json")).unlink()
    page = page_of(desk, review.id)
    assert re.search("Block Review of.*The lock leaks", page.text, re.DOTALL) and page.having("is-report")


def test_an_export_of_a_stopped_build_has_its_rounds_as_text_and_not_the_failed_programs_words(world, panel):
    reply = json.dumps({"state": "done", "summary": TEXT, "rebuttals": []})
    write = {"say": reply, "shell": f"echo '{MARKUP}' > new.txt"}
    panel.script({"write": write, "fix": {"shell": "echo bad key SECRETKEY >&2", "exit": 1}})
    flags = ("--author", panel.seat, "--gate", "if grep -s img new.txt; then exit 1; fi", "--no-sandbox", "--json")
    stopped = panel.run("build", "Add a lock", *flags, code=2)
    assert "SECRETKEY" in stopped.out
    page = Reading(world.run("export", "--id", stopped.json["id"], "--format", "html").out)
    assert len(page.having("round")) == 2 and "Stopped in round 2" in page.text and MARKUP in page.text
    assert not page.count("script", "img", "iframe", "link") and not page.having("copy")
    assert "SECRETKEY" not in page.text and str(world.folder) not in page.text
    for form in ("markdown", "json"):
        exported = world.run("export", "--id", stopped.json["id"], "--format", form).out
        assert "incomplete" in exported and "SECRETKEY" not in exported and str(world.folder) not in exported
        assert stopped.json["reason"] and "It stopped at" not in exported + page.text  # a cause can name a path


def test_a_review_that_its_build_cut_short_still_shows_what_was_found(world, panel):
    write = {"say": json.dumps({"state": "done", "summary": "Added."}), "shell": "echo more >> cache.py"}
    panel.script({"write": write, "find": {"findings": [fault()]}}, {})
    flags = ("--author", panel.seat, "--gate", "true", "--no-sandbox", "--max-calls", 3)
    panel.run("build", "Add a lock", *flags, code=2)
    [review] = (run["id"] for run in world.run("list", "--json").json["discussions"] if run["kind"] == "review")
    page = Reading(world.run("export", "--id", review, "--format", "html").out)
    assert "Stopped, with 1" in page.text and len(page.having("finding")) == 1


def test_an_export_has_a_findings_lines_only_from_a_file_that_changed(world, panel):
    result = panel.script({"find": {"findings": [fault(), fault(path=".gitignore", line=1)]}}).review(code=1)
    page = Reading(world.run("export", "--id", result["id"], "--format", "html").out)
    assert "lock()" in page.text and len(page.having("excerpt")) == 1
