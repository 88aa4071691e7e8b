"""Reviews in the test's own process, with real git and a real store. Only the agents are stand-ins."""

import json
import re

from agentchorus.agents.agent import Agent, Answer, Failure
from agentchorus.agents.pool import Budget, CallPool, Limits
from agentchorus.relay import context_for
from agentchorus.review.case import ReviewOptions
from agentchorus.review.review import review
from agentchorus.review.rulings import Rulings
from agentchorus.review.span import choose_span
from agentchorus.runs.run import Brief, RunOptions, by_seat
from agentchorus.store.places import resolve


class Seat(Agent):
    """`find` is its findings, and `check` its verdict on every finding or by title. Either may be a function of the
    call, a whole answer in text, or None to crash."""

    name = program = "script"

    def __init__(self, find=(), check="unsure"):
        self.steps, self.calls = {"find": find, "check": check}, []

    def answer(self, call):
        self.calls.append(call)
        step = self.steps[call.task]
        step = step(call) if callable(step) else step
        if step is None:
            return Answer(failure=Failure("crashed", "it crashed"))
        if call.task == "find":
            return Answer(step if isinstance(step, str) else json.dumps({"findings": list(step)}))
        if isinstance(step, str) and step not in ("confirm", "refute", "unsure"):
            return Answer(step)
        listed = re.findall(r"(?m)^(F\d+): (.*) \[", call.prompt)
        ids, checks = {title: name for name, title in listed}, []
        for name, title in listed:
            check = step if isinstance(step, str) else step.get(title, "unsure")
            check = {"verdict": check} if isinstance(check, str) else check
            checks.append({"id": name, "evidence": "I traced it.", **check, "same_as": ids.get(check.get("same_as"))})
        return Answer(json.dumps({"checks": checks}))

    def prompts(self, task):
        return [call.prompt for call in self.calls if call.task == task]


class Silence:
    def __getattr__(self, _name):
        return lambda *_, **__: None


class Desk:
    def __init__(self, world):
        self.world, self.calls = world, 0

    @property
    def context(self):
        return context_for(resolve(self.world.env, str(self.world.repo)), self.world.env)

    def review(self, *seats, base=None, head=None, staged=False, focus="", max_calls=None, **options):
        span = choose_span(str(self.world.repo), base, head, staged=staged)
        words, brief = ("script",) * len(seats), Brief("review", focus)
        with CallPool(by_seat(seats), Budget(Limits(max_calls=max_calls, skip_failed=True)), Silence()) as agents:
            result = review(
                ReviewOptions(RunOptions(self.context, self.world.env, brief), span, words, **options), agents
            )
        self.calls = agents.budget.spent.calls
        return result

    def dismiss(self, finding_id, reason="Accepted."):
        return Rulings(self.context, choose_span(str(self.world.repo))).dismiss([finding_id], reason)

    def write(self, files):
        for name, content in files.items():
            (path := self.world.repo / name).parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content.encode() if isinstance(content, str) else content)


def standing(result):
    """The verdict, and each finding's status."""
    return result.verdict, {finding.id: finding.status for finding in result.findings}
