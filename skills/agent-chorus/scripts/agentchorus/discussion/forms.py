"""The two texts that have a required shape: the packet that opens a discussion, and the consensus that closes it."""

from __future__ import annotations

import re
from collections.abc import Container, Iterator, Sequence

from ..errors import Refusal
from ..fences import fence_at, fenced_lines
from ..value import Value
from .transcript import Transcript

CONSENSUS = "Final Consensus & Recommendation"
DECISION = "Decision"
RATIONALE = "Key Invariants & Rationale"
DISSENT = "Recorded Dissent / Falsifiers"
NEXT_ACTIONS = "Recommended Next Actions"

# A new paragraph, list item, table row or bold label; or, within a line, "(1)" or a later sentence's colon.
_NEXT_POINT = r"\n[ \t]*(?:\n|[-*+•] |\d{1,3}[.)] |\*\*|\|)| \(?[1a]\) |\. [^.:\n]{1,80}: "

_MAX_HEADING_CHARS = 200
_NUMBERING = re.compile(r"(?:section )?\(?(?:\d{1,2}(?:\.\d{1,2})*[.):]?|[ivx]{1,4}[.)]|[a-z][.)]) +(?:[-–—] +)?")
_BOLD_LEAD = re.compile(r"(?:\d{1,2}[.)] +)?(\*\*|__)(.{1,80}?)(?::\1|\1:)")
_QUALIFIER = re.compile(r": +| [-–—] +| ?— ?| \(")


class Form(Value):
    name: str
    title: str  # a heading that needs no text of its own, or none
    prompts: dict[str, str]  # each section, in order, with what the template says there
    remedy: str
    is_whole: bool = False  # other headings belong to the section that they stand in

    def heading(self, title: str) -> str:
        return f"### {title}" if self.title and title != self.title else f"## {title}"

    def titles(self) -> list[str]:
        return [self.title, *self.prompts] if self.title else [*self.prompts]

    def template(self) -> str:
        blocks = (block for title in self.titles() for block in (self.heading(title), self.prompts.get(title)))
        return "\n\n".join(filter(None, blocks))

    def sections(self, text: str) -> Sections:
        return find_sections(text, self.titles(), whole=self.is_whole)

    def faults(self, text: str) -> list[str]:
        sections = self.sections(text)
        faults = []
        for title in self.titles():
            content, prompt = sections.content.get(title), self.prompts.get(title)
            if content is None:
                faults.append(
                    f"`{self.heading(title)}` is {'out of order' if title in sections.misplaced else 'missing'}"
                )
            elif prompt and not has_substance(content):
                faults.append(f"`{self.heading(title)}` is empty")
            elif prompt and _holds_prompt(content, prompt):
                faults.append(f"`{self.heading(title)}` still holds the template's text")
        if not sections.content and fence_at(text.split("\n", 1), 0):
            faults.append("all of it is inside a code fence, where a heading is not one")
        return faults

    def check(self, text: str) -> None:
        if faults := self.faults(text):
            listed = "".join(f"\n  - {fault}" for fault in faults)
            raise Refusal("invalid", f"the {self.name} is not complete:{listed}", self.remedy, faults=faults)


PACKET = Form(
    "packet",
    "",
    {
        "Goal": "<Say what this discussion must settle, and why it matters now.>",
        "Scope": "<Say what is up for discussion, and what is not.>",
        "Context and current state": "<Give what a reader new to this work needs to know.>",
        "Evidence and artifacts": "<List the files (path:line), commits and results that bear on it.>",
        "Constraints and safety boundaries": "<Say what participants must keep to, and must not touch.>",
        "Questions for participants": "<Ask the questions, numbered.>",
        "Requested outcome / done condition": "<Say what a finished answer holds.>",
    },
    "Fill in every section, in order, and try again. `start --print-template` prints the form.",
)


class Purpose(Value):
    """What the packet of a one-line command says. The goal is stored, and a record is recognised by it."""

    goal: str
    done: str
    constraint: str = "Edit nothing."


PURPOSES = {
    "ask": Purpose("Answer the operator's question.", "One answer from each seat."),
    "decide": Purpose("Settle the operator's question.", "A decision, with its reasons and any dissent."),
    "review": Purpose("Find the faults in this work.", "Findings with evidence, checked by the other seats."),
    "build": Purpose("Do the operator's task.", "A branch on which the gate and a review pass.", "Edit only the copy."),
}
OPERATOR_ASKS = "The operator asks:\n\n"

CLOSE = Form(
    "close",
    CONSENSUS,
    {
        DECISION: "<State what was agreed.>",
        RATIONALE: "<Give the reasons, and what must stay true.>",
        DISSENT: "- <List each disagreement, and how it ended.>\n- <List each assumption that nobody checked.>",
        NEXT_ACTIONS: "1. <Say who does what next.>",
    },
    "Fill in every section, in order; `close --print-template` prints the form. --trivial is for a cancellation.",
    is_whole=True,
)


class Consensus(Value):
    """A structured close, section by section. Together they hold all of it but the form's own headings."""

    decision: str
    rationale: str
    dissent: str
    next_actions: str
    preface: str = ""  # whatever stands above the decision

    def denies_dissent(self) -> bool:
        """Whether the dissent section says "None", and goes on to list nothing."""
        denial = re.match(r"(?i)[\W\d_]{0,20}(?:disagreements?\W{1,20})?none\b", self.dissent)
        points = re.split(_NEXT_POINT, self.dissent[denial.end() :])[1:] if denial else []
        listed = (point for point in points if point.strip() and not point.rstrip("* \n").endswith(":"))
        return bool(denial) and all(re.search(r"(?i)\bnone\b", point[:60]) for point in listed)


def parse_consensus(text: str) -> Consensus | None:
    if CLOSE.faults(text):
        return None
    found = CLOSE.sections(text)
    opening, decision, rationale, dissent, next_actions = (
        _paragraphs(found.remarks.get(title, ""), found.content[title]) for title in CLOSE.titles()
    )
    return Consensus(decision, rationale, dissent, next_actions, _paragraphs(found.before, opening))


def decision_of(transcript: Transcript) -> Consensus | None:
    """None while a discussion is open, and if it was cancelled, superseded or closed without the form."""
    last = transcript.last_turn()
    if last.record.kind != "close" or last.record.trivial:
        return None
    if last.record.proposal:  # the closing turn also lists the signatures
        return parse_consensus(transcript.turn(last.record.proposal).body)
    return parse_consensus(last.closing_text)


def _paragraphs(*texts: str) -> str:
    return "\n\n".join(filter(None, texts))


def _holds_prompt(content: str, prompt: str) -> bool:
    unwrapped = " ".join(content.split())
    return any(sentence in unwrapped for sentence in re.findall(r"<(.+?)>", prompt))


class SectionHeading(Value):
    line: int
    name: str  # see `comparable`
    level: int  # 0 if it has no `#`s
    rest: str = ""  # text after it on its own line, as in `**Goal:** choose a lock`
    remark: str = ""  # in brackets after it, as in `## Scope (writes only)`; it fills no section
    is_qualified: bool = False  # by a remark, or as in `### Decision: flock`


class Sections(Value):
    content: dict[str, str]  # of the titles that were found in order
    misplaced: tuple[str, ...]  # found, but only out of order
    remarks: dict[str, str]  # of the headings that have one
    before: str  # the text above the first section


def find_sections(text: str, titles: Sequence[str], *, whole: bool = False) -> Sections:
    """A section ends at the next heading of its rank. With `whole`, only the next title ends it, so no text is lost."""
    lines = text.split("\n")
    wanted = {comparable(title): title for title in titles}
    headings = [heading for heading in _headings(lines, wanted) if heading.level or heading.name in wanted]
    found: list[tuple[str, int]] = []
    misplaced = []
    for name, title in wanted.items():
        matches = [index for index, heading in enumerate(headings) if heading.name == name]
        later = [index for index in matches if not found or index > found[-1][1]]
        if later:
            found.append((title, min(later, key=lambda index: _rank(headings[index]))))
        elif matches:
            misplaced.append(title)
    content = {}
    for (title, index), (_, following) in zip(found, [*found[1:], ("", len(headings))]):
        heading = headings[index]
        ends = (other.line for other in headings[index + 1 : following] if 0 < other.level <= heading.level)
        next_title = headings[following].line if following < len(headings) else len(lines)
        end = next_title if whole else next(ends, next_title)
        body = lines[heading.line + 1 : end]
        is_underlined = body and not body[0].strip("-= ")
        content[title] = "\n".join([heading.rest, *(body[1:] if is_underlined else body)]).strip()
    remarks = {title: headings[index].remark for title, index in found if headings[index].remark}
    before = "\n".join(lines[: headings[found[0][1]].line] if found else lines).strip()
    return Sections(content, tuple(misplaced), remarks, before)


def opens_with(text: str, title: str) -> bool:
    first = next(_headings(text.split("\n", 1)[:1], [comparable(title)]), None)
    return first is not None and first.name == comparable(title)


def has_substance(content: str) -> bool:
    """Whether a section says anything, apart from sub-headings, rules and comments."""
    first, *others = content.split("<!--")
    uncommented = first + "".join(other.partition("-->")[2] for other in others)
    lines = (line.strip() for line in uncommented.split("\n"))
    return any(line.strip("-=*_ ") and not _level(line) for line in lines)


def comparable(title: str) -> str:
    words = re.sub(r"[*_`#:]", " ", title.lower().replace("&amp;", "&")).replace("&", " and ").replace("/", " / ")
    name = " ".join(words.split())
    numbering = _NUMBERING.match(name)
    name = name[numbering.end() :] if numbering else name
    return name.strip("".join(character for character in name if not character.isalnum()))


def _rank(heading: SectionHeading) -> tuple[bool, bool, int]:
    """A real heading wins over a bare word, a plain one over a qualified one, and a section over a sub-heading."""
    return not heading.level, heading.is_qualified, heading.level


def _headings(lines: list[str], wanted: Container[str]) -> Iterator[SectionHeading]:
    """Every line outside a code fence that could be a heading."""
    fenced = fenced_lines(lines)
    for number, raw in enumerate(lines):
        line = "" if number in fenced else raw.strip()
        if lead := _BOLD_LEAD.match(line):
            yield SectionHeading(number, comparable(lead[2]), 0, line[lead.end() :])
        elif 4 <= len(line) <= _MAX_HEADING_CHARS and not line.startswith(("- ", "* ", "+ ", ">", "|")):
            yield _heading(number, line, wanted)


def _heading(number: int, line: str, wanted: Container[str]) -> SectionHeading:
    name, level = comparable(line), _level(line)
    for mark in _QUALIFIER.finditer(line) if level and name not in wanted else ():
        if (lead := comparable(line[: mark.start()])) in wanted:
            if "(" in mark[0]:
                return SectionHeading(
                    number, lead, level, remark=line[mark.start() :].strip(" #*_:"), is_qualified=True
                )
            return SectionHeading(number, lead, level, line[mark.end() :], is_qualified=True)
    return SectionHeading(number, name, level)


def _level(line: str) -> int:
    hashes = len(line) - len(line.lstrip("#"))
    return hashes if hashes <= 6 and line[hashes : hashes + 1].isspace() else 0
