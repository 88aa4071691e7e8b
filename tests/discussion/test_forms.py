import re

import pytest

from agentchorus.discussion import forms
from agentchorus.errors import Refusal
from support import CLOSE, PACKET

HEADING = re.compile(r"^(#+) (.*)$", re.MULTILINE)
STYLES = {
    "upper case": lambda m: m[0].upper(),
    "one level": lambda m: f"# {m[2]}",
    "deep": lambda m: f"##{m[0]}",
    "no space": lambda m: m[1] + m[2],
    "closed": lambda m: f"{m[0]} ##",
    "indented": lambda m: f"  {m[0]}  ",
    "bold": lambda m: f"**{m[2]}**",
    "bold with a colon": lambda m: f"**{m[2]}:**",
    "bold in a heading": lambda m: f"{m[1]} **{m[2]}**",
    "numbered": lambda m: f"{m[1]} 3. {m[2]}",
    "numbered bold": lambda m: f"2) **{m[2]}**:",
    "colon": lambda m: f"{m[0]}:",
    "bare": lambda m: f"{m[2]}:",
    "underlined": lambda m: f"{m[2]}\n------",
    "and": lambda m: m[0].replace("&", "and"),
    "ampersand": lambda m: m[0].replace(" and ", " & "),
    "tight slash": lambda m: m[0].replace(" / ", "/"),
    "no-break spaces": lambda m: m[0].replace(" ", "\xa0"),
    "emoji": lambda m: f"{m[1]} ✅ {m[2]}",
}


@pytest.mark.parametrize("style", STYLES)
def test_headings_match_as_people_type_them(style):
    assert forms.PACKET.faults(HEADING.sub(STYLES[style], PACKET)) == []
    assert forms.parse_consensus(HEADING.sub(STYLES[style], CLOSE)) == forms.parse_consensus(CLOSE)


def test_a_remark_in_a_heading_is_kept_with_its_section():
    assert forms.PACKET.faults(HEADING.sub(r"\g<0> (in brief)", PACKET)) == []
    consensus = forms.parse_consensus(CLOSE.replace("### Decision", "### **Decision (provisional)**"))
    assert consensus.decision == "(provisional)\n\nUse flock."


def test_any_other_heading_in_a_close_stays_in_its_section():
    close = CLOSE.replace("Falsifiers\n", "Falsifiers\n## Findings\n").replace("NFS.", "NFS.\n### Minority\nNo.")
    consensus = forms.parse_consensus("Draft 2.\n" + close.replace("### Decision", "On Linux.\n### Decision"))
    assert consensus.dissent.startswith("## Findings\n") and consensus.dissent.endswith("### Minority\nNo.")
    assert consensus.preface == "Draft 2.\n\nOn Linux."


def test_titles_extra_sections_and_sub_headings_may_stand_between():
    packet = "# A brief\n\n" + PACKET.replace("## Goal\n", "## Goal\n### Scope\n").replace(
        "## Questions", "## Aside\nMore.\n\n## Questions"
    )
    assert forms.PACKET.faults(packet) == []


def test_text_may_follow_a_bold_heading_on_its_line():
    close = re.sub(r"### (.*)\n", r"**\1:** ", CLOSE)
    assert forms.parse_consensus(close).decision == "Use flock."


@pytest.mark.parametrize("mark", [": ", " — ", "—", " - "])
def test_text_may_follow_a_heading_after_a_colon_or_a_dash(mark):
    close = CLOSE.replace("### Decision\n", f"### Decision{mark}").replace(
        "Recommendation", f"Recommendation{mark}locks"
    )
    assert forms.parse_consensus(close) == forms.parse_consensus(CLOSE).replace(preface="locks")


def test_a_qualified_heading_neither_fills_a_section_nor_hides_a_plain_one():
    assert forms.PACKET.faults(PACKET.replace("Scope\nThe cache only.", "Scope (to be filled in)"))
    assert forms.PACKET.faults("# Goal: a title\n" + PACKET.replace("Choose a lock for the cache.", ""))


def test_all_faults_are_reported_at_once():
    packet = PACKET.replace("Choose a lock for the cache.", "<!-- later -->\n## Notes\nNot the goal.")
    packet = packet.replace("## Scope", "## Range").replace("Which lock?", "<Ask the\nquestions, numbered.>")
    packet = "## Evidence and artifacts\nEarly.\n" + packet.replace("## Evidence and artifacts", "## More")
    with pytest.raises(Refusal) as refused:
        forms.PACKET.check(packet)
    assert refused.value.details["faults"] == [
        "`## Goal` is empty",
        "`## Scope` is missing",
        "`## Evidence and artifacts` is out of order",
        "`## Questions for participants` still holds the template's text",
    ]


@pytest.mark.parametrize("fence", ["```", "~~~~"])
def test_a_heading_in_a_code_fence_is_not_one(fence):
    fenced = PACKET.replace("## Scope", f"{fence}md\n## Scope\n{fence}")
    assert forms.PACKET.faults(fenced) == ["`## Scope` is missing"]
    assert "code fence" in forms.PACKET.faults(f"{fence}\n{PACKET}\n{fence}")[-1]


@pytest.mark.parametrize("form", [forms.PACKET, forms.CLOSE], ids=["packet", "close"])
def test_every_section_of_a_template_is_refused(form):
    assert len(form.faults(form.template())) == len(form.prompts)


@pytest.mark.parametrize(
    ("dissent", "denied"),
    [
        ("None.", True),
        ("- **none** at all", True),
        ("None: all three\nagree.", True),
        ("None.\n\n**Assumptions:**\n- None.", True),
        ("Nonetheless", False),
        ("None remain.\n- agent2 withdrew A.\n- agent3 withdrew B.", False),
        ("None remain. Two were settled: A and B.", False),
        ("None remain, after (1) A and (2) B.", False),
        ("None.\n**Assumptions:** nobody checked NFS.", False),
    ],
)
@pytest.mark.parametrize("label", ["", "**Disagreements:**\n"])
def test_dissent_that_begins_with_none(label, dissent, denied):
    assert forms.Consensus("d", "r", label + dissent, "n").denies_dissent() == denied
