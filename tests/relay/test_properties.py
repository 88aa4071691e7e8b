"""Seeded property tests of the text policy, the rules, and the parsers."""

import random
import unicodedata
from contextlib import suppress

import pytest

from agentchorus import text
from agentchorus.discussion import forms, identity, moves, steering
from agentchorus.discussion.fields import Draft
from agentchorus.discussion.opening import StartRequest, invitation, parse_invitation, prepare
from agentchorus.discussion.steering import Steering
from agentchorus.discussion.transcript import parse
from agentchorus.errors import Refusal
from agentchorus.protocol.compiler import BUILTIN
from agentchorus.relay import context_for, writing
from agentchorus.relay.local import LocalRelay
from agentchorus.relay.starting import start
from agentchorus.store import places
from agentchorus.views.operations import page
from support import CLOSE, PACKET

NOW = "2026-01-01T00:00:00+00:00"
PIECES = [
    *(
        "\n",
        "\n",
        "\n",
        "\n\n",
        "\r\n",
        "\r",
        "\\",
        "\\\\",
        " ",
        "\t",
        "\u2028",
        "\xa0",
        "\ufeff",
        "\x07",
        "\x0c",
        "\x85",
    ),
    *(f"### Turn {number} — agent{seat} — {NOW}" for number in (1, 2, 3) for seat in (1, 2)),
    *("## Discussion", "**Seat:** agent1", '<!-- chorus {"kind":"close"} -->', "-->", "STATUS: Closed", "TURN: 9"),
    *("DECISION: closed", "```", "word", "漢", "🎉", "\x1b[31m", '"key":"k"', "**Move:** Ship"),
]


def opened(**plan):
    return prepare(StartRequest("Subject", PACKET, **plan)).transcript("123456", NOW)


def stored(transcript):
    return b"".join(transcript.parts())


def by_the_policy(sent):
    """The text policy again, written the slow and plain way."""

    def shown(character):
        if unicodedata.category(character) != "Cc" or character in "\n\t":
            return character
        return chr(0x2400 + ord(character)) if character < " " else f"\\x{ord(character):02x}"

    sent = sent.replace("\r\n", "\n").replace("\r", "\n").replace("\x1b[31m", "")
    lines = "".join(map(shown, sent)).split("\n")
    while lines and not lines[0].strip():
        lines.pop(0)
    while lines and not lines[-1].strip():
        lines.pop()
    return "\n".join(lines)


def test_any_text_is_read_back_as_the_policy_says_and_is_always_quoted():
    rng = random.Random(1)
    for _ in range(600):
        sent = "".join(rng.choices(PIECES, k=rng.randint(1, 14)))
        expected = by_the_policy(sent)
        if not expected:
            with pytest.raises(Refusal, match="empty"):
                moves.play(opened(), Draft("message", "agent2", sent).cleaned(), NOW)
            continue
        transcript = parse(stored(moves.play(opened(), Draft("message", "agent2", sent).cleaned(), NOW)))
        transcript = parse(stored(moves.play(transcript, Draft("message", "agent1", "After."), NOW)))
        assert [turn.body for turn in transcript.turns()] == [PACKET, expected, "After."], repr(sent)
        assert (transcript.authors, transcript.header.closed) == (("agent1", "agent2", "agent1"), False)
        _heading, _stamp, *body = "\n".join(page([transcript.turn(2)], 10_000)[0]).splitlines()
        assert all(line.startswith("> ") for line in body), repr(sent)


def test_pages_of_any_size_add_up_to_the_turns():
    rng = random.Random(2)
    for _ in range(40):
        transcript = opened()
        for seat in ("agent2", "agent1", "agent2"):
            body = "x" + "".join(rng.choices(["a", "bc ", "\n", "\u2028", "d" * 90], k=rng.randint(0, 80))) + "y"
            transcript = moves.play(transcript, Draft("message", seat, body), NOW)
        size, after, offset, seen = rng.choice([9, 150, 400, 2000]), 1, 0, ""
        while True:
            lines, rest = page(transcript.turns(after), size, offset)
            assert size < 400 or len("\n".join(lines)) <= size
            seen += "".join(line[2:] for line in "\n".join(lines).splitlines() if line.startswith("> "))
            if rest is None:
                break
            assert (rest.after, rest.offset) > (after, offset)
            after, offset = rest.after, rest.offset
        assert seen == "".join("".join(turn.body.splitlines()) for turn in transcript.turns(1))


class Model:
    """The rules, with none of the product's code."""

    def __init__(self, seats, limit):
        self.seats, self.limit, self.next, self.closed = seats, limit, 2, False
        self.authors, self.given_at, self.seen, self.keys, self.steered = [1], 1, {1: 0}, {}, False

    def post(self, kind, seat, to, message, expect, key):
        """The turn's number, or the kind of refusal."""
        if (seat, key) in self.keys:
            turn, arguments, route = self.keys[seat, key]
            return turn if arguments == (kind, message) and to in (None, route) else "key-conflict"
        if to is None and self.seats == 2 and kind != "close":
            to = 3 - seat
        for refusal, applies in (
            ("invalid", seat > self.seats),
            ("closed", self.closed),
            ("out-of-turn", seat != self.next),
            ("stale", expect not in (None, len(self.authors))),
            ("unread", kind == "close" and self.steered and expect is None),
            ("turn-limit", kind != "close" and 0 < self.limit <= len(self.authors)),
            ("invalid", kind != "close" and (to is None or to == seat or to > self.seats)),
        ):
            if applies:
                return refusal
        self.seen[seat] = expect or self.given_at
        self.authors.append(seat)
        self.next, self.closed, self.given_at, self.steered = to, kind == "close", len(self.authors), False
        if key:
            self.keys[seat, key] = (len(self.authors), (kind, message), to)
        return len(self.authors)

    def operate(self, kind, to=None, limit=None):
        if self.closed or (to or 0) > self.seats:
            return "closed" if self.closed else "invalid"
        self.authors.append(0)
        self.seats += kind == "invite"
        self.steered |= kind == "steer"
        self.limit = self.limit if limit is None else limit
        if to not in (None, self.next):
            self.next, self.given_at, self.steered = to, len(self.authors), False
        return len(self.authors)

    def unread(self, seat):
        return [turn for turn, author in enumerate(self.authors, 1) if turn > self.seen.get(seat, 0) and author != seat]


def random_step(rng, model, relay):
    """One command, as (what the model says, how to run it)."""
    anyone = rng.randint(1, model.seats + 1)
    to = rng.choice([None, anyone, rng.randint(1, model.seats)])
    to_seat = to and f"agent{to}"
    kind = rng.choices(["message", "extension", "close", "steer", "invite"], [30, 5, 1, 5, 1])[0]
    if kind == "invite":
        return model.operate(kind), lambda: writing.invite(relay.context, relay.location, None, None)
    if kind == "steer":
        wanted = Steering("Remark.", to_seat, rng.choice([None, None, 0, len(model.authors) + 3]))
        return model.operate(kind, to, wanted.turn_limit), lambda: writing.steer(relay.context, relay.location, wanted)
    seat = rng.choice([model.next or 1] * 3 + [anyone])
    expect = rng.choice([None, None, None, len(model.authors), 1])
    key, message = rng.choice([None, None, "a", "b"]), CLOSE if kind == "close" else rng.choice("xy")
    if kind == "close":
        to = to_seat = None
    draft = Draft(kind, f"agent{seat}", message, to_seat, done_condition="Done.", expect_turn=expect, key=key)
    return model.post(kind, seat, to, message, expect, key), lambda: relay.post(draft)


def test_any_sequence_of_commands_agrees_with_a_model_of_the_rules(world):
    rng, context = random.Random(3), context_for(places.resolve(world.env, str(world.repo)), {})
    outcomes = set()
    for _ in range(16):
        model = Model(rng.randint(2, 4), rng.choice([0, 6, 50]))
        started = start(context, StartRequest("Subject", PACKET, model.seats, turn_limit=model.limit))
        relay = LocalRelay.find(context, started.state.header.id)
        for _ in range(45):
            expected, run = random_step(rng, model, relay)
            try:
                actual = run().turn.number
            except Refusal as refusal:
                actual = refusal.kind
            assert actual == expected
            outcomes.add(actual)
            seat = rng.randint(1, model.seats)
            reading = relay.read(f"agent{seat}")
            assert [turn.number for turn in reading.turns] == model.unread(seat)
            assert reading.state.header.next == ("none" if model.closed else f"agent{model.next}")
    assert outcomes >= {"invalid", "closed", "out-of-turn", "stale", "turn-limit", "key-conflict", 20}


def mutated(rng, data):
    data = bytearray(data)
    for _ in range(rng.randint(1, 3)):
        at = rng.randrange(len(data) + 1)
        insert = rng.choice([b"", b"", rng.randbytes(1), b"9" * 30, rng.choice(PIECES).encode(), data[at - 40 : at]])
        data[at : at + rng.choice([0, 1, 1, 8, 80, 5000])] = insert
    return bytes(data)


@pytest.mark.parametrize("protocol", [None, "review"])
def test_a_mutated_transcript_is_refused_or_reads_and_advances(protocol):

    transcript = opened(protocol=BUILTIN.get(protocol), identity=identity("Lab", "model", None))
    transcript = moves.play(transcript, Draft("message", transcript.header.next, "One.", key="k"), NOW)
    original, rng, advanced = stored(steering.steer(transcript, Steering("Two."), NOW)), random.Random(4), 0
    for _ in range(900):
        with suppress(Refusal):
            before = parse(mutated(rng, original))
            page(before.unread("agent2"), 500)
            draft = Draft("message", before.header.next, "Three.", label=protocol and "Fix", key="other")
            moves.replayed_turn(before, draft)
            after = stored(moves.play(before, draft, NOW).with_identity("agent2", identity("L", "m", "e")))
            bodies = [turn.body for turn in before.turns()]
            advanced += 1
            try:
                assert [turn.body for turn in parse(after).turns()] == [*bodies, "Three."]
            except Refusal as refusal:
                pytest.fail(f"a write turned a readable transcript into a damaged one: {refusal}")
    assert 100 < advanced < 800


def test_mutated_packets_closes_and_invitations_give_a_result_or_a_refusal():
    rng, results = random.Random(5), {"accepted": 0, "refused": 0}
    readers = {
        PACKET: lambda given: prepare(StartRequest("Subject", given)),
        CLOSE: lambda given: forms.CLOSE.check(text.clean(given, "it")),
        invitation(opened().header, "agent2"): parse_invitation,
    }
    for original, read in readers.items():
        for _ in range(400):
            try:
                read(text.decode(mutated(rng, original.encode()), "it"))
                results["accepted"] += 1
            except Refusal as refusal:
                assert refusal.cause and refusal.remedy
                results["refused"] += 1
    assert min(results.values()) > 100
