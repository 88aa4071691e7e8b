"""Answers as models write them. The rules are pure, so these run in process."""

import random

import pytest

from agentchorus.discussion.fields import LegalMove
from agentchorus.discussion.forms import CLOSE as FORM
from agentchorus.discussion.forms import parse_consensus
from agentchorus.errors import Refusal
from agentchorus.runs.answers import is_quoted, read_consensus, read_move, read_route, read_signature
from support import CLOSE

NAMES = {"claude": "agent1", "codex": "agent3"}
MOVES = [
    LegalMove("Fix", (), "text", ""),
    LegalMove("Ship", (), "nothing", ""),
    LegalMove("Score", (), "list(integer)", ""),
]
MOVES.append(LegalMove("File", (), "path", ""))


@pytest.mark.parametrize(
    "line",
    [
        *("NEXT: agent1", "**NEXT:** agent1", "**NEXT**: `agent1`.", "`NEXT: 1`", "next: Agent 1", "### NEXT: agent1"),
        *("NEXT: agent1 (Claude)", "NEXT: claude", "NEXT: Claude Code", "NEXT: Claude (agent1)", "- NEXT: @agent1"),
        *("NEXT: agent one", "NEXT:agent1", "NEXT:\nagent1", "NEXT： agent1", "_NEXT: agent1_", "NEXT: <agent1>"),
    ],
)
def test_a_route_is_read_in_any_spelling_and_before_a_sign_off(line):
    assert vars(read_route(f"My view.\n\n{line}", NAMES)) == {"text": "My view.", "target": "agent1"}
    signed = read_route(f"My view.\n{line}\n\nThanks!\n— Codex", NAMES)
    assert (signed.text, signed.target) == ("My view.\n\nThanks!\n— Codex", "agent1")


@pytest.mark.parametrize(
    ("answer", "text", "target"),
    [
        ("Do you agree? NEXT: agent3", "Do you agree?", "agent3"),
        ("So.\nNEXT: agent3, please check NFS", None, "agent3"),
        ("So.\nNEXT: operator — which region?", None, "operator"),
        ("So.\nNEXT: the user", "So.", "operator"),
        ("NEXT: operator\n1. a?\n2. b?\n3. c?\n4. d?\n5. e?", "1. a?\n2. b?\n3. c?\n4. d?\n5. e?", "operator"),
        ("So.\nNEXT: none", "So.", None),
        ("So.\nNext: agent3 writes the tests.", None, None),
        ("So.\nNext: user testing", None, None),
        ("So.\nNEXT: 2 things remain", None, None),
        ("So.\nNEXT: tests", None, None),
        ("So.\nNEXT: user accounts need a migration", None, None),
        ("- First: admin\n- Next: user\na\nb\nc\nd\ne", None, None),
        ("You wrote:\n> NEXT: agent3", None, None),
        ("The header:\n```\nNEXT: agent3\n```", None, None),
        ("NEXT: agent3\na\nb\nc\nd\ne", None, None),
    ],
)
def test_words_beside_a_route_are_kept_and_a_sentence_is_no_route(answer, text, target):
    assert vars(read_route(answer, NAMES)) == {"text": text or answer, "target": target}


WITH_CODE = CLOSE.replace("Use flock.", "Use flock:\n```python\nflock(fd)\n```\nand\n```\nclose(fd)\n```")


@pytest.mark.parametrize("close", [CLOSE, WITH_CODE], ids=["plain", "with code"])
@pytest.mark.parametrize(
    "form", ["```\n{}\n```", "```markdown\n{}\n```", "````md\n{}\n````", "~~~\n{}\n~~~", "```\n{}"]
)
def test_a_consensus_in_a_fence_is_the_same_consensus(close, form):
    assert read_consensus(form.format(close)) == close and not is_quoted(form.format(close))
    assert read_consensus(f"Here it is:\n\n{form.format(close)}") == f"Here it is:\n\n{close}"


def test_a_consensus_keeps_the_words_and_code_around_its_fence_and_may_be_quoted():
    after = "\nRun:\n```sh\nmake\n```"
    assert read_consensus(f"```\n{CLOSE}\n```{after}") == CLOSE + after
    assert read_consensus("\n".join(f"> {line}" for line in CLOSE.split("\n"))) == CLOSE
    assert read_consensus(WITH_CODE) == WITH_CODE


@pytest.mark.parametrize(
    "attempt",
    [
        CLOSE.replace("### Decision", "### Verdict"),
        CLOSE.partition("\n\n")[2],
        CLOSE.partition("### Recorded")[0],
        f"```\n{CLOSE.partition('### Recorded')[0]}\n```",
        "# Final consensus\nWe use flock.",
        "**Consensus**\n\nWe use flock.",
        FORM.template(),
    ],
)
def test_a_malformed_consensus_is_recognised_as_an_attempt(attempt):
    assert FORM.faults(read_consensus(attempt))


@pytest.mark.parametrize(
    "turn",
    [
        "We are near a consensus.",
        "## Decision\nI would use flock.",
        "## Consensus so far\nflock, but NFS is open.",
        "I object to this part:\n" + "\n".join(f"> {line}" for line in CLOSE.split("\n")),
        f"We must end with this form:\n```\n{FORM.template()}\n```",
    ],
)
def test_an_ordinary_turn_is_no_consensus(turn):
    assert read_consensus(turn) is None


@pytest.mark.parametrize(
    ("answer", "label", "payload", "left_out"),
    [
        ("LABEL: Fix\nRename it.", "Fix", "Rename it.", False),
        ("Here is my move.\n\n**LABEL:** fix\n\nRename it.", "Fix", "Rename it.", True),
        ("Rename it.\n\nLABEL: Fix", "Fix", "Rename it.", False),
        ("LABEL: Fix — Rename it.", "Fix", "Rename it.", False),
        (f"{'Why. ' * 50}\nLABEL: Fix\nSee above.", "Fix", f"{'Why. ' * 50}\n\nSee above.", False),
        ("```\nLABEL: Fix\nRename it.\n```", "Fix", "Rename it.", False),
        ("LABEL: Ship\nLooks good to me!", "Ship", "", True),
        ("LABEL: `Ship` to Author", "Ship", "", False),
        ("LABEL: Score\n```json\n[1,\n\n2]\n```", "Score", "[1,\n\n2]", False),
        ("LABEL: Score\n[1, 2]\n\nThose are out of five.", "Score", "[1, 2]", True),
        ("LABEL: Score\none and two", "Score", "one and two", False),
        ("LABEL: File\n`src/a.py`", "File", "src/a.py", False),
        ("LABEL: Approve\nFine.", "Approve", "Fine.", False),
        ("Label: the button needs one.", None, "Label: the button needs one.", False),
    ],
)
def test_a_move_is_read_with_words_and_fences_around_it(answer, label, payload, left_out):
    assert vars(read_move(answer, MOVES)) == {"label": label, "payload": payload, "left_out": left_out}


@pytest.mark.parametrize(
    ("answer", "agrees", "words"),
    [
        ("SIGN: agree", True, ""),
        ("**SIGN: Agree.**", True, ""),
        ("```\nSIGN: agree\n```", True, ""),
        ("`SIGN: agree`\n\nThanks.", True, "Thanks."),
        ("I checked it.\n\nSign: I agree", True, "I checked it."),
        ("SIGN: dissent\nNFS breaks it.", False, "NFS breaks it."),
        ("SIGN: dissent — NFS breaks it.\n\nSee man flock.", False, "NFS breaks it.\n\nSee man flock."),
        ("NFS breaks it.\nSIGN: dissent", False, "NFS breaks it."),
        ("NFS breaks it. SIGN: dissent", False, "NFS breaks it."),
        ("The race condition is gone. **SIGN: agree**", True, "The race condition is gone."),
        ("SIGN: agree. No further objections or concerns.", True, "No further objections or concerns."),
        ("I found nothing wrong, but who knows?\nSIGN: agree", True, "I found nothing wrong, but who knows?"),
        ("SIGN: agree\nCaveat: NFS.", True, "Caveat: NFS."),
        ("SIGN: dissent -1 is a valid `fd`", False, "-1 is a valid `fd`"),
    ],
)
def test_a_signature_is_read_with_its_words(answer, agrees, words):
    assert vars(read_signature(answer)) == {"position": "agree" if agrees else "dissent", "words": words}


@pytest.mark.parametrize(
    "answer",
    [
        *("SIGN: disagree", "SIGN: do not agree", "SIGN: agree|dissent", "SIGN: agree or dissent", "SIGN: dissent"),
        *("SIGN: agree, but drop step 2", "SIGN: I agree with none of this", "SIGN: agree?"),
        *("SIGN: agree\nOn reflection:\nSIGN: dissent\nNo.", "SIGN: agree with reservations", "SIGN: agreement is off"),
        "`SIGN: agree` would be wrong here.",
    ],
)
def test_a_signature_that_could_mean_either_is_refused(answer):
    with pytest.raises(Refusal):
        read_signature(answer)


@pytest.mark.parametrize(
    "answer", ["I will not write SIGN: agree.", "You said:\n> SIGN: agree", "No. You want:\n```\nSIGN: agree\n```\nNo."]
)
def test_a_mention_is_no_signature(answer):
    assert read_signature(answer) is None


@pytest.mark.parametrize("form", ["No:\n```\n{}\n```", "```\n{}\n```\nNein.", "Look:\n~~~\n{}"])
def test_a_fenced_consensus_among_other_words_may_be_a_quotation(form):
    assert is_quoted(form.format(CLOSE)) and is_quoted(form.format(WITH_CODE))


def test_a_line_of_many_routes_is_read_once():
    assert read_route("So. NEXT: nobody knows. " * 5000, NAMES).target is None


def test_no_mix_of_markers_and_fences_breaks_a_reader_or_loses_a_consensus():
    pieces = [
        "```",
        "~~~md",
        "> ",
        "- ```",
        "NEXT:",
        "LABEL: Score",
        "SIGN:",
        "agree",
        "agent1",
        "\n",
        "\n",
        "\n",
        "[",
        "*",
    ]
    rng = random.Random(12)
    for _ in range(1500):
        text = "".join(rng.choices([*pieces, CLOSE + "\n"], k=rng.randint(1, 12)))
        read_route(text, NAMES), read_move(text, MOVES), read_move(text, MOVES[:1])
        try:
            read_signature(text)
        except Refusal as refusal:
            assert refusal.kind == "invalid"
        if parse_consensus(text):
            assert read_consensus(text) == text
