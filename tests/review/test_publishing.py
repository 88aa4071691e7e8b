"""Pull requests, through a stand-in for `gh`, and the forms that a forge takes."""

import json

from agentchorus.review.report import MAX_MARKDOWN_CHARS, markdown
from agentchorus.views.review import review_sarif
from support import snapshot
from support.desk import Seat
from support.hub import Hub
from support.panel import fault

THEIRS = {"cache.py": "def get():\n    steal()\n    return 1\n"}


def test_a_pull_request_is_reviewed_against_its_own_base_and_a_rerun_repeats_no_comment(world, panel):
    hub = Hub(world)
    head = hub.open(7, THEIRS, body="Only a tidy-up.")
    before = snapshot(world.repo / "cache.py"), world.git("for-each-ref"), world.git("status", "--short")
    faults = [fault(), fault("Off the diff", path="notes.txt", line=1)]
    result = panel.script({"find": {"findings": faults}}).review("--pr", 7, "--post", code=1)
    prompt = panel.calls()[0]["prompt"]
    assert result["head"] == head and "+    steal()" in prompt and "> Only a tidy-up." in prompt and result["posted"]
    assert before == (snapshot(world.repo / "cache.py"), world.git("for-each-ref"), world.git("status", "--short"))
    [posted] = hub.reviews
    assert [(it["path"], it["line"]) for it in posted["comments"]] == [("cache.py", 2)] and "Off the" in posted["body"]

    panel.review("--pr", 7, "--post", code=1)
    assert len(hub.reviews) == 1
    elsewhere = {"AGENT2AGENT_HOME": str(world.folder / "ci")}
    panel.script({"find": {"findings": [fault("In other words")]}}).review("--pr", 7, "--post", code=1, env=elsewhere)
    assert hub.reviews[1]["comments"] == [] and "In other words" in hub.reviews[1]["body"]


def test_a_pull_requests_address_is_never_a_focus_and_its_code_is_not_run_unasked(world, panel):
    world.git("checkout", "-q", "main")
    world.commit({".agent-chorus.toml": 'test = "true"\n'})
    hub = Hub(world)
    head = hub.open(7, THEIRS)
    panel.script({"find": {"findings": [{**fault(), "proof": "false"}]}})
    result = panel.review(hub.state["pulls"]["7"]["html_url"], code=1)
    assert (result["head"], result["findings"][0]["proof"]["result"]) == (head, "not-run")
    assert panel.review("acme/cache#7", code=1)["head"] == head
    assert panel.review(f"as in {hub.state['pulls']['7']['html_url']}", code=2)["error"] == "ambiguous"


def test_posting_needs_a_pull_request_and_a_token_is_in_no_form(world, panel):
    assert panel.script({}).review("--post", code=2)["error"] == "usage"
    world.env["GH_TOKEN"] = "ghp_made_up_value_123"
    panel.script({"find": {"findings": [fault("It is ghp_made_up_value_123", evidence="ghp_made_up_value_123")]}})
    for form in ("markdown", "sarif"):
        assert "value" not in panel.run("review", "--format", form, code=1).out


def test_markdown_fits_in_a_comment_and_says_what_it_cut(desk):
    faults = [fault(f"Fault {number} " + "x" * 200, evidence="It goes wrong. " * 60) for number in range(400)]
    result = desk.review(Seat(faults))
    for kept in (400, 100):
        text = markdown(result.replace(findings=result.findings[:kept]), "1 call")
        assert len(text) <= MAX_MARKDOWN_CHARS and "Cut to fit" in text and text.count("```") % 2 == 0
        assert (text.count("\n### ") == kept) == (kept == 100)


def test_sarif_has_only_the_open_findings_each_with_a_file_and_a_line(desk):
    desk.review(Seat([fault("Dismissed"), fault("No line", line=None, path="notes.txt"), fault("No file", path="")]))
    desk.dismiss("F2")
    [run] = json.loads(json.dumps(review_sarif(desk.review(Seat()))))["runs"]
    places = [result["locations"][0]["physicalLocation"] for result in run["results"]]
    assert [(it["artifactLocation"]["uri"], it["region"]["startLine"]) for it in places] == [
        ("cache.py", 1),
        ("notes.txt", 1),
    ]
