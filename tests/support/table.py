"""`convene` and `decide` in process, with scripted seats around a real store."""

import threading

import pytest

from agentchorus.agents.agent import Agent, Answer, Failure
from agentchorus.agents.pool import Budget, CallPool, Limits
from agentchorus.discussion.opening import StartRequest
from agentchorus.discussion.steering import Steering, usage_by_seat
from agentchorus.errors import Refusal
from agentchorus.relay import context_for
from agentchorus.relay.local import LocalRelay
from agentchorus.relay.starting import start
from agentchorus.relay.writing import steer
from agentchorus.runs.commands import convene, decide
from agentchorus.runs.run import Brief, Run, RunOptions, by_seat
from agentchorus.runs.seating import save_state
from agentchorus.store.places import resolve
from agentchorus.usage import Usage
from support import CLOSE, PACKET

PRICE = Usage(input_tokens=100, output_tokens=10, cost_usd=0.1)
LIMITED = Answer(failure=Failure("rate-limit", "it gave up", "429 Too Many Requests"), usage=PRICE)
SKIP = Limits(skip_failed=True)


class Scripted(Agent):
    """Each step is a text, an answer, or a function of the call. The last is repeated."""

    program = "scripted"

    def __init__(self, *steps, name="scripted", usage=PRICE):
        self.steps, self.name, self.usage, self.calls, self.closed = steps, name, usage, [], 0

    def answer(self, call):
        self.calls.append(call)
        step = self.steps[min(len(self.calls), len(self.steps)) - 1]
        step = step(call) if callable(step) else step
        return Answer(step, usage=self.usage) if isinstance(step, str) else step

    def close(self):
        self.closed += 1

    @property
    def tasks(self):
        return [call.env["AGENTCHORUS_TASK"] for call in self.calls]


def by_task(**answers):
    return lambda call: {"answer": "flock.", "turn": "I doubt it.", "propose": CLOSE, "sign": "SIGN: agree", **answers}[
        call.task
    ]


class Log:
    """A reporter that keeps every event. `on` holds what to do at an event."""

    def __init__(self, **on):
        self.events, self.on = [], on

    def __getattr__(self, name):
        def event(*arguments):
            assert threading.current_thread() is threading.main_thread()
            self.events.append((name, *arguments))
            return self.on.get(name, lambda *_: "")(*arguments)

        return event

    def of(self, name):
        return [event[1:] for event in self.events if event[0] == name]


class Table:
    def __init__(self, world, seats, caller=False, **request):
        context = context_for(resolve(world.env, str(world.repo), None, None), world.env)
        request = StartRequest("Which lock?", PACKET, seats + caller, caller=caller, by_operator=True, **request)
        self.relay, self.first = LocalRelay.find(context, start(context, request).state.header.id), 1 + caller
        self.env, self.brief = world.env, Brief("decide", "Which lock?", {}, origin=self.relay.id)
        if caller:
            save_state(f"{self.relay.runtime}/brief.json", vars(self.brief))

    def run(self, *programs, independent=False, signed=False, rounds=None, limits=None, **on):
        """`decide` if the table has a caller, and otherwise `convene`. An early stop is raised."""
        self.log = log = Log(**on)
        self.pool = CallPool(by_seat(programs, self.first), Budget(limits or Limits()), log)
        if self.first == 1:
            run = Run(self.relay, Brief("convene", ""), self.pool, self.env)
            convene(run, log, (), independent=independent, signed=signed)
        else:
            options = RunOptions(self.relay.context, self.env, self.brief, resumes=self.relay.id)
            run, _ = decide(options, StartRequest("Which lock?", PACKET), self.pool, log, rounds)
        self.absent = run.absent()
        if run.stop:
            raise run.stop

    def stopped(self, *programs, **options):
        with pytest.raises(Refusal) as refusal:
            self.run(*programs, **options)
        assert not self.state.header.closed
        return refusal.value

    def steer(self, **wanted):
        steer(self.relay.context, self.relay.location, Steering(**wanted))

    @property
    def state(self):
        return self.relay.status().state

    @property
    def turns(self):
        return self.relay.read().turns[1:]

    @property
    def kinds(self):
        return [f"{turn.author} {turn.record.kind}" for turn in self.turns]

    @property
    def recorded(self):
        return usage_by_seat(self.state.header, self.turns)
