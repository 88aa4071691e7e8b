"""The pool of agents, in process, with scripted agents."""

import threading
import time

import pytest

from agentchorus.agents.agent import Answer, Failure, Session
from agentchorus.agents.pool import CALLS_AT_ONCE, Budget, CallPool, Limits, Request
from agentchorus.discussion import Identity
from agentchorus.errors import Refusal
from agentchorus.usage import Usage
from support import until
from support.table import Log, Scripted

LOST = Answer(failure=Failure("lost-session", "it is gone"))


def pool_of(*agents, **limits):
    return CallPool({f"agent{n}": agent for n, agent in enumerate(agents, 1)}, Budget(Limits(**limits)), Log())


def submit(pool, seat="agent1", times=1, **fields):
    for part in range(times):
        pool.submit(Request(seat, seat, "answer", "Well?\n", "/", {}, part, **fields))


def hang(call):
    while True:
        call.poll()
        time.sleep(0.002)


def test_a_seat_takes_several_calls_at_once_and_no_more():
    together = threading.Barrier(CALLS_AT_ONCE, timeout=30)
    pool = pool_of(Scripted(lambda _: str(together.wait())))
    submit(pool, times=2 * CALLS_AT_ONCE)
    assert sorted(outcome.request.part for outcome in pool.outcomes()) == list(range(2 * CALLS_AT_ONCE))
    steps = [{"started": 1, "ended": -1}.get(event[0], 0) for event in pool.reporter.events]
    assert max(sum(steps[:end]) for end in range(len(steps))) == CALLS_AT_ONCE


@pytest.mark.parametrize("limit", [{"max_calls": 2}, {"max_cost": 0.2}, {"max_tokens": 220}])
def test_no_call_starts_at_a_bound(limit):
    pool = pool_of(agent := Scripted("Yes."), **limit)
    submit(pool)
    with pytest.raises(Refusal) as stop:
        for outcome in pool.outcomes():
            if len(agent.calls) < 5:
                pool.submit(outcome.request)
    assert stop.value.kind == "bound" and len(agent.calls) == pool.usage["agent1"].calls == 2


def test_pools_that_share_a_budget_share_its_bound():
    first = pool_of(Scripted("Yes."), max_calls=1)
    second = CallPool(first.seats, first.budget, first.reporter)
    submit(first)
    submit(second)
    assert len(list(first.outcomes())) == 1
    with pytest.raises(Refusal):
        next(second.outcomes())


@pytest.mark.parametrize("limit", [{"max_cost": 1}, {"max_tokens": 1}])
def test_a_seat_that_a_bound_cannot_hold_is_named_once(limit):
    pool = pool_of(Scripted("Yes.", usage=Usage()), **limit)
    submit(pool, times=3)
    assert len(list(pool.outcomes())) == 3 and len(pool.reporter.of("warn")) == 1


def test_an_answer_that_was_paid_for_comes_before_the_interrupt():
    def finish_anyway(call):
        with pytest.raises(Exception, match=r"^$"):
            hang(call)
        return "Late."

    def interrupt():
        raise KeyboardInterrupt

    pool, seen = pool_of(Scripted(finish_anyway), Scripted(hang)), []
    submit(pool)
    submit(pool, "agent2")
    with pytest.raises(KeyboardInterrupt):
        seen.extend((outcome.how, outcome.answer.text) for outcome in pool.outcomes(interrupt))
    assert seen == [("answered", "Late."), ("stopped", "")] and pool.budget.spent.calls == 2


def test_a_withdrawn_seat_is_stopped_and_its_waiting_calls_never_start():
    pool = pool_of(slow := Scripted(hang), Scripted(lambda _: until(lambda: slow.calls) and "Yes."))
    submit(pool, times=CALLS_AT_ONCE + 1)
    submit(pool, "agent2")
    outcomes = pool.outcomes()
    assert next(outcomes).how == "answered"
    pool.withdraw("agent1")
    assert [outcome.how for outcome in outcomes] == ["stopped"] * CALLS_AT_ONCE


def test_a_lost_conversation_is_begun_afresh_with_the_whole_prompt_and_what_was_wrong():
    pool = pool_of(agent := Scripted(LOST, "Yes."))
    request = Request("agent1", "one", "turn", "New.\n", "/", {}, session=Session("s"), whole_prompt="Old. New.\n")
    pool.submit(request.repeated("Maybe.", "it is vague"))
    assert [outcome.how for outcome in pool.outcomes()] == ["answered"] and pool.usage["agent1"].calls == 2
    again = agent.calls[1]
    assert again.session is None and again.prompt.startswith("Old. New.") and "> it is vague" in again.prompt


def test_without_a_whole_prompt_a_lost_conversation_is_a_failure():
    pool = pool_of(Scripted(LOST, "Yes."))
    submit(pool, session=Session("s"))
    assert [outcome.how for outcome in pool.outcomes()] == ["lost-session"]


def test_a_fault_in_one_call_is_raised_and_ends_the_others():
    threads = threading.active_count()
    with pool_of(slow := Scripted(hang), Scripted(lambda _: 1 / 0)) as pool:
        submit(pool)
        submit(pool, "agent2")
        with pytest.raises(ZeroDivisionError):
            list(pool.outcomes())
    assert threading.active_count() == threads and slow.closed == 1


def test_a_label_has_only_what_tells_seats_apart():
    agents = [Scripted(name=name) for name in ("claude", "codex", "codex", "seat", "seat")]
    agents[1].identity, agents[2].identity = Identity(model="gpt-9"), Identity(model="codex default")
    pool = pool_of(*agents)
    labels = ["claude", "codex (gpt-9)", "codex (default)", "seat (agent4)", "seat (agent5)"]
    assert [pool.label(seat) for seat in pool.seats] == labels
