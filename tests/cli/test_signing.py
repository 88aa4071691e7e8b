"""`propose` and `sign` as real commands: what they print, a kill, and seats that run the released version."""

import signal
import sys

from agentchorus.discussion.fields import Draft
from agentchorus.discussion.opening import StartRequest
from agentchorus.discussion.steering import Absence, add_unposted
from agentchorus.discussion.transcript import parse
from agentchorus.relay import context_for, writing
from agentchorus.relay.local import LocalRelay
from agentchorus.relay.starting import start
from agentchorus.store import transcripts
from agentchorus.store.places import resolve
from agentchorus.usage import Usage
from support import CLOSE, PACKET, PROJECT


def context_of(world):
    return context_for(resolve(world.env, str(world.repo)), world.env)


def test_seats_reach_a_signed_decision_with_the_commands_that_are_printed(world):
    talk = world.start("--agents", 3)
    proposer = talk.spawn("propose", "--agent", 2, "--wait", "--message", CLOSE).wait_for("STATE: ")
    assert "PROPOSAL: turn 2 by agent2 is open; still to sign: agent1, agent3" in proposer.out
    assert "CLOSE-WARNING: agent3 has never written a turn" in proposer.out
    third = talk.run("watch", "--agent", 3)
    assert "> Use flock." in third.out and third.out.splitlines()[-1].startswith("REARM: ")
    assert third.values("REPLY-WITH") and third.values("CLOSE-WARNING")
    assert talk.status()["signatures"] == {"agent1": "unasked", "agent2": "agree", "agent3": "unasked"}
    dissenter = world.spawn(f"echo 'Not on NFS.' | {third.value('DISSENT-WITH')}", command=["sh", "-c"])
    dissenter.wait_for("STATE: ")
    assert "agent3 has never written" not in dissenter.out
    last = world.execute(["sh", "-c", talk.run("join", "--agent", 1).value("SIGN-WITH")])
    assert f"Closed XYZ AgentChorus #{talk.id} at turn 5" in last.out
    summary = "agent1=agree, agent2=agree, agent3=dissent — signed with dissent from agent3"
    for ended in (proposer.finish(), dissenter.finish()):
        assert (ended.value("DECISION"), ended.values("SIGNATURES")[-1]) == ("closed", summary)
    for command in ("status", "read", "export"):
        assert talk.run(command, "--json").json["signatures"] == {
            "agent1": "agree",
            "agent2": "agree",
            "agent3": "dissent",
        }


def test_the_output_points_to_propose_and_says_who_listens_and_what_was_signed(talk):
    assert not talk.run("join", "--agent", 2).values("LISTENING")
    watcher = talk.spawn("watch", "--agent", 1).wait_for("STATE: ")
    joined = talk.run("join", "--agent", 2)
    proposed = talk.world.execute(["sh", "-c", joined.value("PROPOSE-WITH").replace(" --wait", "")], stdin=CLOSE)
    assert joined.value("LISTENING").startswith("agent1 ") and proposed.value("LISTENING").startswith("agent1 ")
    watcher.finish()
    signed = talk.run("sign", "--agent", 1, "--wait")
    assert signed.value("RECEIPT") == "agent1 wrote turn 3 — agrees to turn 2 — closed"
    assert "[close; the helper's copy of the proposal in turn 2, with the signatures]" in signed.out


def test_no_command_is_offered_that_the_turn_limit_and_a_protocol_together_refuse(world):
    talk = world.start("--protocol", "review", "--turn-limit", 1)
    joined = talk.run("join", "--agent", talk.status()["next"])
    assert "-WITH: " not in joined.out and "--turn-limit" in joined.value("PROTOCOL")


def test_a_dropped_seat_is_told_to_stop_and_an_edited_decision_is_not_exported(world):
    talk = world.start("--agents", 3)
    talk.run("steer", "--drop", 2)
    assert "Stop" in talk.refused("send", "--agent", 2, "--message", "Me too.")
    talk.run("propose", "--agent", 3, "--message", CLOSE)
    talk.run("sign", "--agent", 1)
    talk.path.write_bytes(talk.path.read_bytes().replace(b"Use flock.", b"Use mkdir.", 1))
    assert "was edited" in talk.refused("export", "--decision") and "DAMAGED: " in world.run("list").out


def test_the_printed_proposal_does_not_pass_over_a_remark_that_was_not_shown(talk):
    talk.run("steer", "--message", "Mind NFS.")

    def propose(*flags):
        printed = talk.run("join", "--agent", 2, *flags).value("PROPOSE-WITH").replace(" --wait", "")
        return talk.world.execute(["sh", "-c", printed], stdin=CLOSE, code=None)

    assert "Mind NFS." in propose().err and propose("--show").code == 0


def test_a_refusal_names_the_next_command_and_writes_nothing(talk):
    before = talk.path.read_bytes()
    assert "`propose`" in talk.refused("sign", "--agent", 2)
    assert "`propose --print-template`" in talk.refused("propose", "--agent", 2, "--message", "Flock.")
    assert "`watch`" in talk.refused("propose", "--agent", 1, "--message", CLOSE)
    assert talk.path.read_bytes() == before
    talk.run("propose", "--agent", 2, "--message", CLOSE)
    assert talk.send(1, "Not yet.").value("VOIDED") == "the proposal in turn 2, and its signatures"


def test_a_kill_at_each_system_call_of_the_last_signature_and_a_keyed_retry_give_one_close(talk):
    relay = LocalRelay.find(context_of(talk.world), talk.id)
    relay.post(Draft("proposal", "agent2", CLOSE))
    before, outcomes = talk.path.read_bytes(), set()

    def sign(number, fault):
        talk.path.write_bytes(before)
        faulty = [sys.executable, "-S", PROJECT / "tests/support/faulty.py", "_commit", number, fault]
        return talk.world.execute([*faulty, "sign", "--id", talk.id, "--agent", 1, "--idempotency-key", "k"], code=None)

    for number in range(1, len(sign(0, "").err.split()) + 1):
        assert sign(number, "kill").code == -signal.SIGKILL
        is_closed = parse(talk.path.read_bytes()).header.closed
        assert is_closed or talk.path.read_bytes() == before
        retry = relay.post(Draft("signature", "agent1", key="k"))
        assert (retry.turn.number, retry.next, retry.replayed) == (3, "none", is_closed)
        assert [turn.record.kind for turn in relay.read().turns] == ["packet", "proposal", "signature", "close"]
        outcomes.add(is_closed)
    assert outcomes == {False, True}


def test_a_released_seat_reads_a_proposal_and_voids_it_by_answering(talk, released):
    def old(command, *args):
        return talk.world.execute([*released, command, "--id", talk.id, *args])

    talk.run("propose", "--agent", 2, "--message", CLOSE)
    assert "[proposal]" in old("join", "--agent", 1, "--show", "--model", "old").out
    old("send", "--agent", 1, "--message", "I agree.\nSIGN: agree")
    assert talk.status()["signatures"] == {} and "voided" in talk.refused("sign", "--agent", 2)
    talk.run("propose", "--agent", 2, "--message", CLOSE)
    talk.run("sign", "--agent", 1, "--dissent", "--message", "Not on NFS.")
    assert old("watch", "--agent", 2).value("DECISION") == "closed" and "Not on NFS." in old("read").out
    assert "Use flock." in old("export", "--decision").out and not old("status", "--json").json["cancelled"]


def test_the_release_reads_a_callers_discussion_with_absences_usage_and_a_report(world, released):
    context = context_of(world)
    started = start(context, StartRequest("Safe?", PACKET, 4, caller=True))
    relay = LocalRelay.find(context, started.state.header.id)
    writing.mark_absent(context, relay.location, Absence("agent2", "codex", "auth", "Log in."))
    assert world.run("steer", "--id", relay.id, "--drop", 4).value("DROPPED") == "agent4"
    writing.post_round(context, relay.location, {"agent3": "Yes."}, {"agent3": Usage(1, 2.5)})
    writing.close_by_helper(context, relay.location, "agent3 says yes.")
    transcripts.update(relay.location, lambda old: add_unposted(old, {"agent2": Usage(1)}))
    for command in (world.command, released):
        read = world.execute([*command, "read", "--id", relay.id, "--json"]).json
        assert [turn["kind"] for turn in read["turns"]] == ["packet", "absence", "steer", "message", "report"]
        assert (read["status"], read["cancelled"], read.get("signatures", {})) == ("Closed", False, {})
        world.execute([*command, "export", "--id", relay.id])
