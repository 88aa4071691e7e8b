"""A run's turns, bounds, failures and cost, with scripted seats."""

import json
import shlex
import sys
import time
from contextlib import suppress

import pytest

from agentchorus.agents.agent import Answer, Failure, Session
from agentchorus.agents.choosing import parse_agent
from agentchorus.agents.pool import Limits
from agentchorus.discussion import Identity
from agentchorus.usage import Usage
from agentchorus.views.cost import describe_cost
from support import CLOSE, PROJECT, until
from support.agent_output import opening, permission_request, reply, result, update
from support.table import LIMITED, PRICE, SKIP, Scripted

MALFORMED = CLOSE.replace("### Decision", "### Verdict")


def hang(call):
    while True:
        call.poll()
        time.sleep(0.002)


def test_the_record_holds_every_call_of_every_run_whether_it_failed_or_was_repeated(table):
    talk, one, two = table(2), Scripted(LIMITED, MALFORMED, CLOSE), Scripted("flock.", usage=Usage(input_tokens=7))
    stop = talk.stopped(one, two)
    assert (stop.details["failure"], stop.details["seat"]) == ("rate-limit", "agent1") and "> 429 Too" in stop.cause
    assert len(talk.turns) == 1 and talk.recorded["agent1"].calls == 1
    talk.run(one, two)
    assert talk.pool.usage["agent1"].calls == talk.turns[-1].record.usage["calls"] == 2
    assert talk.recorded["agent1"].replace(seconds=0) == Usage(3, 0, 300, 30, 0.3)
    assert describe_cost(talk.recorded).endswith("307 tokens in, 30 tokens out, $0.30; no price for agent2")
    assert (one.closed, two.closed) == (2, 2)


def test_only_a_lost_session_starts_a_new_conversation(table):
    lost = Answer(failure=Failure("lost-session", "it is gone"))
    talk, seat = table(2), Scripted(Answer("One.", session=Session("s")), LIMITED, lost, CLOSE)
    seat.conversation_key = "scripted"
    talk.stopped(Scripted("Two."), seat)
    talk.run(Scripted("Two."), seat)
    assert [call.session and call.session.id for call in seat.calls] == [None, "s", "s", None]
    assert ["> Choose a lock" in call.prompt for call in seat.calls] == [True, False, False, True]


def test_a_skipped_seat_is_absent_and_the_rest_go_on(table):
    talk, failing = table(3), Scripted(LIMITED)
    talk.run(Scripted("Two.\nNEXT: agent3", name="a"), Scripted("One.", CLOSE), failing, limits=SKIP)
    assert talk.kinds == ["agent2 message", "operator absence", "agent1 message", "agent2 close"]
    assert [absence.as_json() for absence in talk.absent] == [
        {"seat": "agent3", "name": "scripted", "failure": "rate-limit", "message": "it gave up: 429 Too Many Requests"}
    ]
    assert len(failing.calls) == talk.recorded["agent3"].calls == 1


def test_the_last_seat_must_close_and_with_none_left_the_run_stops_and_can_be_resumed(table):
    talk, one, two = table(2), Scripted(LIMITED, CLOSE), Scripted(LIMITED, "SIGN: agree")
    assert "every seat has failed" in talk.stopped(one, two, limits=SKIP).cause
    assert one.tasks == ["propose"] and "No other seat is left" in one.calls[0].prompt
    talk.run(one, two, limits=SKIP)
    assert talk.state.header.closed and not talk.absent


def test_no_call_starts_past_max_calls_not_even_a_repeat(table):
    talk, one, two = table(2), Scripted(MALFORMED), Scripted("flock.")
    assert talk.stopped(one, two, limits=Limits(max_calls=2, skip_failed=True)).kind == "bound"
    assert (len(one.calls), len(two.calls), talk.kinds) == (1, 1, ["agent2 message"])
    talk.run(Scripted(CLOSE), two, limits=Limits(max_calls=1))  # a run that ends at its bound is not stopped


def test_max_cost_counts_failed_calls_and_names_the_seats_that_it_cannot_bound(table):
    talk, free = table(3), Scripted("Free.", name="local", usage=Usage())
    stop = talk.stopped(Scripted("A."), free, Scripted(LIMITED), limits=Limits(max_cost=0.3, skip_failed=True))
    assert "$0.3" in stop.cause and "by local" in stop.cause
    assert sum(talk.recorded.values(), Usage()).cost_usd == 0.3 and len(free.calls) == 2
    assert len([warning for (warning,) in talk.log.of("warn") if "reports no price" in warning]) == 1


def test_a_bound_within_a_blind_round_keeps_its_answers_and_the_rest_are_asked_blind(table):
    talk, seats = table(3), [Scripted(f"View {number}.", CLOSE) for number in (1, 2, 3)]
    talk.stopped(*seats, independent=True, limits=Limits(max_calls=2))
    assert sorted(turn.body for turn in talk.turns) == ["View 1.", "View 2."]
    talk.run(*seats, independent=True)
    assert [seat.tasks.count("answer") for seat in seats] == [1, 1, 1] and "View" not in seats[2].calls[0].prompt
    assert [turn.record.independent for turn in talk.turns] == [True, True, True, False]


def test_an_interrupt_posts_the_finished_blind_answers_and_counts_the_stopped_call(table):
    def interrupt(*lines):
        if lines and lines[0].startswith("ANSWERED"):
            raise KeyboardInterrupt

    talk = table(2)
    with pytest.raises(KeyboardInterrupt):
        talk.run(Scripted("Done."), Scripted(hang), independent=True, say=interrupt)
    assert [turn.body for turn in talk.turns] == ["Done."] and talk.recorded["agent2"].unpriced_calls == 1


def test_an_answer_that_comes_too_late_is_not_paid_for_again_by_the_next_run(table):
    def late(call):
        talk.steer(next="agent1", message="Not now.")
        with suppress(Exception):
            hang(call)
        return Answer("Late.", usage=PRICE, session=Session("s-1", PRICE + PRICE))

    talk, two = table(2), Scripted(Answer("flock.", usage=PRICE, session=Session("s-1", PRICE)), late, CLOSE)
    two.conversation_key = "scripted"
    talk.stopped(Scripted("Why?", LIMITED), two)
    talk.run(Scripted("Go on."), two)
    assert two.calls[-1].session.totals.cost_usd == 0.2


def test_what_an_acp_agent_reported_before_it_was_stopped_is_counted(table, tmp_path):
    price = update("usage_update", cost={"amount": 0.25, "currency": "USD"})
    cancelled = result(3, stopReason="cancelled", usage={"inputTokens": 9, "outputTokens": 1})
    steps = [*opening(), *reply(price, permission_request()), "read", *reply(cancelled)]
    (tmp_path / "script.json").write_text(json.dumps(steps))
    seat = parse_agent(
        "acp:" + shlex.join([sys.executable, str(PROJECT / "tests/support/standin_agent.py"), str(tmp_path)])
    )

    def interrupt():
        if (tmp_path / "log").exists() and "outcome" in (tmp_path / "log").read_text():
            raise KeyboardInterrupt

    talk = table(2)
    with pytest.raises(KeyboardInterrupt):
        talk.run(Scripted(hang), seat, tick=interrupt)
    assert talk.recorded["agent2"].cost_usd == 0.25 and talk.log.of("ended")[0][1] == "stopped"


def test_a_seat_that_is_dropped_in_a_blind_round_is_stopped_and_not_waited_for(table):
    talk, slow = table(3), Scripted(hang)

    def drop(_call):
        until(lambda: slow.calls)
        talk.steer(drop="agent3")
        return "Mine."

    talk.run(Scripted(drop), Scripted("Ours.", CLOSE), slow, independent=True)
    assert len(slow.calls) == 1 and talk.state.header.closed and not talk.absent


def test_a_seat_that_fails_just_as_it_is_dropped_does_not_stop_the_run(table):
    def fail(_call):
        talk.steer(drop="agent1")
        return LIMITED

    talk = table(3)
    talk.run(Scripted(fail), Scripted("Ours.", CLOSE), Scripted("Theirs."), independent=True)
    assert talk.state.header.closed and talk.recorded["agent1"].calls == 1


def test_a_malformed_consensus_is_asked_for_again_with_its_faults_and_never_posted(table):
    talk, seat = table(2), Scripted(MALFORMED)
    stop = talk.stopped(Scripted(MALFORMED), seat)
    assert stop.details["failure"] == "no-answer" and not talk.turns
    assert len(seat.calls) == 2 and "`### Decision` is missing" in seat.calls[1].prompt


@pytest.mark.parametrize(("again", "kind"), [("No:\n```\n{}\n```", "message"), ("{}", "close")])
def test_a_consensus_in_a_fence_among_other_words_is_asked_for_once_more(table, again, kind):
    talk, seat = table(2), Scripted(f"No:\n```\n{CLOSE}\n```", again.format(CLOSE))
    talk.run(seat, Scripted("flock.", CLOSE))
    assert talk.kinds[1] == f"agent1 {kind}" and len(seat.calls) == 2


def test_a_seat_is_routed_to_by_the_name_of_its_program_unless_two_have_it(table):
    talk = table(4)
    seats = [Scripted("A.\nNEXT: claude", name="claude"), Scripted("B.\nNEXT: Gemini\n\nThanks", name="codex")]
    seats += [Scripted(CLOSE, name="claude"), Scripted("C.\nNEXT: claude", name="gemini")]
    talk.run(*seats)
    assert [turn.record.next for turn in talk.turns] == ["agent4", "agent1", "agent3", "none"]


@pytest.mark.parametrize("reply", ["Europe.", ""])
def test_a_question_for_the_operator_gets_the_reply_or_the_news_that_nobody_is_there(table, reply):
    talk, other = table(2), Scripted(CLOSE)
    talk.run(other, Scripted(f"{CLOSE}\nWhich region?\nNEXT: operator"), reply=lambda _check: reply)
    [(author, question)] = talk.log.of("question")
    assert author == "scripted (agent2)" and question.endswith("Which region?")
    assert talk.kinds == ["agent2 message", *["operator steer"] * bool(reply), "agent1 close"]
    assert ("> Europe." in other.calls[0].prompt, "nobody is there" in other.calls[0].prompt) == (
        bool(reply),
        not reply,
    )


def test_a_reply_from_another_terminal_ends_the_wait_for_one(table):
    def wait(poll):
        talk.steer(message="Europe.")
        until(poll)

    talk, other = table(2), Scripted(CLOSE)
    talk.run(other, Scripted("Which region?\nNEXT: operator"), reply=wait)
    assert "> Europe." in other.calls[0].prompt and "nobody is there" not in other.calls[0].prompt


def test_a_program_that_replaces_another_is_not_credited_to_it_but_keeps_an_identity_given_by_hand(table):
    talk, failing = table(2), Scripted(LIMITED)
    failing.identity, failing.conversation_key = Identity("Anthropic", "opus", "high"), "claude"
    talk.stopped(Scripted("No."), failing)
    talk.stopped(Scripted(LIMITED), Scripted("Use flock."))
    talk.relay.join("agent2", Identity("Meta", "llama"))
    talk.run(Scripted("No."), Scripted(CLOSE))
    assert [turn.stamp for turn in talk.turns if turn.author == "agent2"] == [
        *("agent2 · unknown lab · unknown model · effort default", "agent2 · Meta · llama · effort default")
    ]
