"""How a run comes to a signed decision, in `convene --signed` and `decide`, with scripted seats."""

import pytest

from agentchorus.relay.report import account_of
from agentchorus.runs.commands import most_calls
from agentchorus.views.documents import decision_data, decision_markdown
from support import CLOSE
from support.table import LIMITED, SKIP, Scripted, by_task


def test_a_signed_run_closes_only_when_each_seat_has_signed_the_last_proposal(table):
    revised = CLOSE.replace("Use flock.", "Use fcntl.")
    talk, one = table(3), Scripted("SIGN: revise\nStep 1 is wrong.", "I agree.", "**SIGN: dissent**\nNFS.")
    talk.run(one, Scripted(CLOSE, f"```\n{revised}\n```"), Scripted("SIGN: agree", revised), signed=True)
    assert talk.kinds == [
        *("agent2 proposal", "agent3 signature", "agent1 message"),
        *("agent2 proposal", "agent3 signature", "agent1 signature", "agent2 close"),
    ]
    assert dict(talk.state.signatures) == {"agent1": "dissent", "agent2": "agree", "agent3": "agree"}
    assert "Use fcntl." in talk.turns[-1].body and one.tasks == ["sign"] * 3


@pytest.mark.parametrize("answer", ["SIGN: agree, if NFS is tested", f"SIGN: agree\n{CLOSE}\n2. And more.", "Fine."])
def test_an_unclear_answer_is_never_counted_as_a_signature(table, answer):
    talk = table(2, turn_limit=1)
    assert talk.stopped(Scripted(answer), Scripted(CLOSE), signed=True).details["failure"] == "no-answer"
    assert talk.kinds == ["agent2 proposal"]


def test_a_signature_composed_while_the_operator_spoke_is_not_posted(table):
    def sign_late(_call):
        talk.steer(message="Mind NFS.")
        return "SIGN: agree"

    talk, one = table(2), Scripted(sign_late, "SIGN: agree", CLOSE)
    talk.run(one, Scripted(CLOSE, "SIGN: agree"), signed=True)
    assert talk.kinds == ["agent2 proposal", "operator steer", "agent1 proposal", "agent2 signature", "agent1 close"]
    assert "no proposal is open" in one.calls[2].prompt


@pytest.mark.parametrize("rounds", [0, 2])
@pytest.mark.parametrize(
    "answers",
    [{}, {"turn": "Wrong.\nNEXT: agent2"}, {"turn": CLOSE, "sign": None}],
    ids=["debating", "routing to one seat", "proposing against each other"],
)
def test_decide_makes_no_more_calls_than_it_says_and_its_own_words_are_few(table, rounds, answers):
    def step(call):
        if call.task == "sign" and answers.get("sign", "") is None:
            may_amend = "voids this one" in call.prompt
            return CLOSE.replace("flock", call.env["AGENT2AGENT_MEMBER"]) if may_amend else "SIGN: dissent\nNo."
        return by_task(**answers)(call)

    talk, seats = table(3, caller=True, turn_limit=0), [Scripted(step) for _ in range(3)]
    talk.run(*seats, rounds=rounds)
    assert max(len(seat.calls) for seat in seats) == most_calls(1, rounds)
    assert set(talk.state.signatures) == {"agent2", "agent3", "agent4"} and talk.state.header.closed
    for call in (call for seat in seats for call in seat.calls):
        ours = [line for line in call.prompt.split("\n") if not line.startswith((">", "Turn ", "**Seat:**"))]
        assert len("\n".join(ours)) <= 2000 and "use the agent-chorus skill" not in call.prompt


def test_decide_goes_on_without_a_failed_signer_and_never_counts_it_as_agreeing(table):
    talk = table(3, caller=True)
    seats = [Scripted(by_task()), Scripted(by_task()), Scripted(by_task(sign=LIMITED))]
    talk.run(*seats, rounds=0, limits=SKIP)
    assert dict(talk.state.signatures) == {"agent2": "agree", "agent3": "agree", "agent4": "absent"}
    assert talk.state.header.closed and talk.recorded["agent4"].calls == 2


@pytest.mark.parametrize("words", ["I agree with none of this.", "I agree.", f"I will not sign this:\n\n{CLOSE}"])
def test_an_answer_without_a_marker_is_asked_for_once_more_and_is_then_a_turn(table, words):
    talk, seat = table(2), Scripted(words, words, "SIGN: agree")
    talk.run(seat, Scripted(CLOSE), signed=True)
    assert talk.kinds[:2] == ["agent2 proposal", "agent1 message"] and len(seat.calls) == 3


def test_words_beside_an_agreement_are_recorded_and_not_judged(table):
    talk, seat = table(2), Scripted("I found nothing wrong.\nSIGN: agree")
    talk.run(seat, Scripted(CLOSE), signed=True)
    assert talk.turns[1].body == "I found nothing wrong." and talk.turns[1].record.remark and len(seat.calls) == 1


@pytest.mark.parametrize("task", ["answer", "turn", "sign"])
def test_one_signer_makes_no_decision_and_the_run_can_be_resumed(table, task):
    talk, first = table(2, caller=True), Scripted(by_task())
    assert talk.stopped(first, Scripted(by_task(**{task: LIMITED})), rounds=1, limits=SKIP).kind == "command-failed"
    talk.run(first, Scripted(by_task()), rounds=1, limits=SKIP)
    assert dict(talk.state.signatures) == {"agent2": "agree", "agent3": "agree"} and first.tasks.count("answer") == 1


OBJECTION = "It skips rows."


@pytest.mark.parametrize(
    ("rounds", "steps"),
    [
        (0, [OBJECTION]),
        (0, [OBJECTION, "As I said."]),
        (0, [OBJECTION, LIMITED]),
        (1, [f"SIGN: dissent\n{OBJECTION}", LIMITED]),
        (1, [f"SIGN: revise\n{OBJECTION}", LIMITED]),
    ],
    ids=["in plain words", "once", "before a failure", "in a dissent", "in a turn"],
)
def test_the_objection_of_a_seat_that_is_then_absent_is_in_the_record(table, rounds, steps):
    talk, others = table(3, caller=True), ["SIGN: revise\nAnd the index?"] * rounds
    seats = [Scripted("A.", CLOSE), Scripted("B.", *steps), Scripted("C.", *others, "SIGN: agree")]
    talk.run(*seats, rounds=rounds, limits=SKIP)
    account = account_of(talk.relay.context, talk.relay.location)
    [unsigned] = decision_data(account)["unsigned"]
    assert unsigned["seat"] == "agent3" and OBJECTION in unsigned["text"]
    assert OBJECTION in decision_markdown(account) and OBJECTION in talk.turns[-1].body


def test_a_consensus_that_is_written_before_the_others_have_spoken_must_be_signed(table):
    talk = table(2)
    talk.run(Scripted("SIGN: dissent\nNFS."), Scripted(CLOSE))
    assert dict(talk.state.signatures) == {"agent1": "dissent", "agent2": "agree"}


def test_decide_asks_again_for_an_empty_first_answer_and_says_who_debates_and_for_how_long(table):
    talk, slow = table(2, caller=True), Scripted("", by_task())
    talk.run(slow, Scripted(by_task()), rounds=2, limits=SKIP)
    assert slow.tasks == ["answer", "answer", "turn", "turn", "propose"]
    first, last = (call.prompt for call in slow.calls[2:4])
    assert "The seats are agent2, agent3." in first and "turn 1 of at most 2" in first and "turn 2 of at most 2" in last
    assert "`join" not in first
