"""Every way through a protocol, played on transcripts as they are stored."""

import json
import random
from pathlib import Path

import pytest

from agentchorus.discussion import protocol_moves
from agentchorus.discussion.fields import Draft
from agentchorus.discussion.moves import play
from agentchorus.discussion.opening import StartRequest, prepare
from agentchorus.discussion.transcript import parse
from agentchorus.errors import Refusal
from agentchorus.protocol.compiler import BUILTIN, load_table
from support import CLOSE, PACKET, PROJECT

NOW = "2026-01-01T00:00:00+00:00"
ROWS = map(json.loads, Path(__file__).with_name("verdicts.jsonl").read_text().splitlines())
GENERATED = [row["text"] for row in ROWS if row["ok"]]
SHIPPED = [*BUILTIN.values(), (PROJECT / "examples/coding/coding.protocol").read_text()]
EXAMPLES = {"nothing": None, "list": "[]", "record": '{"path": "a.py", "content": "x"}'}


def opened(protocol):
    return prepare(StartRequest("Subject", PACKET, protocol=protocol, turn_limit=0)).transcript("123456", NOW)


def attempt(transcript, draft):
    """The transcript as it would be read back after the move; None if the move is refused."""
    try:
        played = play(transcript, draft.cleaned(), NOW)
    except Refusal:
        return None
    return parse(b"".join(played.parts()))


def moved(transcript, seat, label, payload):
    return attempt(transcript, Draft("message", seat, EXAMPLES.get(payload.partition("(")[0], "word"), label=label))


def steps_to_end(table):
    distance = {state: 0 for step in table.steps.values() for state in step.branches.values()}
    distance = {state: 0 for state in distance if state not in table.steps}
    for _ in table.steps:
        for state, step in table.steps.items():
            if known := [distance[following] for following in step.branches.values() if following in distance]:
                distance[state] = 1 + min(known)
    return distance


@pytest.mark.parametrize("seed", range(4))
def test_a_random_walk_is_never_refused_can_always_end_and_allows_no_other_move(seed):
    rng = random.Random(seed)
    for text in [*SHIPPED, *rng.sample(GENERATED, 8)]:
        table, transcript = load_table(text), opened(text)
        distance, wandering = steps_to_end(table), rng.randrange(8)
        while moves := protocol_moves.standing(transcript).moves:
            due, legal = transcript.header.next, {move.label: move for move in moves}
            for label in table.messages.keys() - legal.keys():
                assert not any(moved(transcript, due, label, payload) for payload in ("text", "nothing"))
            for seat in transcript.header.others(due):
                assert not moved(transcript, seat, moves[0].label, moves[0].payload)
            assert not attempt(transcript, Draft("close", due, CLOSE))

            state = table.start
            for turn in transcript.turns(after=1):
                state = table.steps[state].branches[turn.record.label]
            branches = table.steps[state].branches
            assert legal.keys() == branches.keys()
            wandering -= 1
            label = rng.choice(moves).label if wandering > 0 else min(legal, key=lambda name: distance[branches[name]])
            transcript = moved(transcript, due, label, legal[label].payload)
            assert transcript, f"{label} was refused under\n{text}"
        *_, last_move = transcript.turns()
        *_, close = attempt(transcript, Draft("close", transcript.header.next, CLOSE)).turns()
        assert close.record.outcome == last_move.record.label


def test_no_sequence_of_seat_commands_is_ratified_without_both_acceptances():
    """Every command of every seat, from every state that up to eight of them can reach."""
    commands = [
        draft
        for seat in ("agent1", "agent2", "agent3")
        for draft in (
            *(Draft("message", seat, "Accept", label=label) for label in ("Propose", "Accept", "Object", "Withdraw")),
            Draft("message", seat, "LABEL: Accept"),
            Draft("extension", seat, "Accept", done_condition="Accept"),
            Draft("close", seat, CLOSE),
            Draft("close", seat, CLOSE, trivial=True),
        )
    ]
    reached, outcomes = {(): opened(BUILTIN["ratify"])}, set()
    for _ in range(8):
        following = {}
        for history, transcript in reached.items():
            for draft in commands:
                if not (after := attempt(transcript, draft)):
                    continue
                record = after.turn(after.header.turn).record
                if draft.kind != "close":
                    following[(*history, (draft.seat, record.label)) if draft.kind == "message" else history] = after
                    continue
                both_accepted = history[-3:] == (("agent1", "Propose"), ("agent2", "Accept"), ("agent3", "Accept"))
                assert (record.outcome == "Accept") == both_accepted, history
                outcomes.add(record.outcome)
        reached = following
    assert outcomes == {"Accept", "Withdraw", "aborted"}
