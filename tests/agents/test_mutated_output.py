"""Whatever a program prints, a call ends in an answer or a named failure. A fake process keeps this quick."""

import copy
import json
import random
from typing import get_args

import pytest

from agentchorus.agents import agent_process
from agentchorus.agents.agent import FailureKind, Session
from agentchorus.harnesses.registry import HARNESSES
from support.agent_output import ANSWER, FINISHED, chunk, end_turn, permission_request, result, update

CASES = 300
ODD_VALUES = [None, True, -1, 10**30, 1e999, float("nan"), "", "\ud800\0", "--flag", [], [[None]], {}, {"a": {}}]
ODD_BYTES = [b"\n", b"\r", b"\0", b"\xff", b"{", b"}", b'"', b"\\", b'{"a":' * 5000, b"9" * 5000, b"\n{\n", b"\n[\n"]
USAGE = {"inputTokens": 9, "outputTokens": 3, "totalTokens": 14, "cachedReadTokens": 2}
MODEL = {"id": "m", "category": "model", "currentValue": "a", "options": [{"value": "a", "name": "A"}]}
# What an ACP agent prints after each request.
EXCHANGES = [
    [result(1, protocolVersion=1, agentCapabilities={"loadSession": True})],
    [result(2, sessionId="s-1", configOptions=[MODEL], modes={"availableModes": [{"id": "plan"}]})],
    [
        *(chunk("Looking."), update("tool_call"), permission_request("reject_once")),
        *(
            chunk(ANSWER, messageId="m", _meta={"usage": USAGE}),
            update("usage_update", cost={"amount": 1, "currency": "USD"}),
        ),
        end_turn(3, usage=USAGE),
    ],
]


def places_in(value):
    for key in range(len(value)) if isinstance(value, list) else value if isinstance(value, dict) else ():
        yield value, key
        yield from places_in(value[key])


def mutated(events, chance):
    events = copy.deepcopy(events)
    for _ in range(chance.randrange(3)):
        if places := list(places_in(events)):
            holder, key = chance.choice(places)
            if chance.random() < 0.3:
                del holder[key]
            else:
                holder[key] = copy.deepcopy(chance.choice(ODD_VALUES))
    data = "".join(json.dumps(event, indent=chance.choice([None, None, 1])) + "\n" for event in events).encode()
    for _ in range(chance.choice([0, 0, 1, 3])):
        at, length = chance.randrange(len(data) + 1), chance.choice([0, 1, 20, 10**6])
        data = data[:at] + chance.choice([b"", *ODD_BYTES]) + data[at + length :]
    return data


def fake_process(outputs, status, chance):
    class Child:
        """It prints the next output after each request, in pieces, and exits when it has nothing to print."""

        backlog, unread, is_mute = 0, 0, False

        def __init__(self, *_, on_output, **__):
            self.on_output, self.pending = on_output, b""

        def send(self, data, last=False):
            if outputs and (last or b'"method": "' in data):
                self.pending += outputs.pop(0)

        def pump(self, _seconds=0):
            if not self.pending:
                return status
            size = chance.choice([7, 100, 10**6])
            piece, self.pending = self.pending[:size], self.pending[size:]
            return self.on_output(piece)

    return Child


@pytest.mark.parametrize("word", [*HARNESSES, "acp:other"])
def test_mutated_output_gives_an_answer_or_a_named_failure(agent, monkeypatch, word):
    seat, outcomes = agent.seat(word), set()
    for seed in range(CASES):
        chance = random.Random(f"{word} {seed}")
        exchanges = [FINISHED[word]] if word in FINISHED else EXCHANGES
        harmed = chance.choice([0, *[len(exchanges) - 1] * 2, len(exchanges) // 2])
        outputs = [
            mutated(events, chance) if index == harmed else "".join(f"{json.dumps(it)}\n" for it in events).encode()
            for index, events in enumerate(exchanges)
        ]
        monkeypatch.setattr(agent_process, "Child", fake_process(list(outputs), chance.choice([0, 1, -9]), chance))
        answer = agent.ask(seat, chance.choice([None, Session("s-1")]))
        seat.close()

        figures = [it for it in (answer.usage.input_tokens, answer.usage.output_tokens, answer.usage.cost_usd) if it]
        assert all(0 < figure < 10**13 for figure in figures), seed
        if answer.failure:
            assert answer.failure.kind in get_args(FailureKind) and answer.failure.describe().encode(), seed
        else:
            assert answer.text.encode() is not None and "jsonrpc" not in answer.text, seed
            ending = {"claude": b"result", "codex": b"turn.completed", "gemini": b"response"}.get(word, b"end_turn")
            assert ending in outputs[-1], seed
        outcomes.add(answer.failure.kind if answer.failure else answer.text)
    assert {ANSWER, "crashed", "no-answer"} <= outcomes
