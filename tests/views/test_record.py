"""What the exports, the page, `follow` and the lists say of how a discussion ended."""

import json
import re

import pytest

from agentchorus.discussion import Identity
from agentchorus.discussion.fields import Draft
from agentchorus.discussion.opening import StartRequest
from agentchorus.discussion.steering import Absence, Steering, add_unposted
from agentchorus.fences import fenced_lines
from agentchorus.protocol.compiler import BUILTIN
from agentchorus.relay import context_for, starting, writing
from agentchorus.relay.local import LocalRelay
from agentchorus.relay.report import account_of
from agentchorus.runs.seating import save_state
from agentchorus.store import places, transcripts
from agentchorus.usage import Usage
from agentchorus.views import documents
from agentchorus.views.stored import read_stored
from agentchorus.views.terminal import Coloured
from agentchorus.views.web import Frame
from agentchorus.views.web.discussion import decision_page, discussion_page
from support import CLOSE, PACKET
from support.inert import HOSTILE, Reading


class Held:
    """A discussion that is held in this process."""

    def __init__(self, world, agents=3, **options):
        context = context_for(places.resolve(world.env, str(world.repo)), {})
        self.id = starting.start(context, StartRequest("Which lock?", PACKET, agents, **options)).state.header.id
        self.relay = LocalRelay.find(context, self.id)
        self.at = (context, self.relay.location)

    def post(self, kind, text=None, **fields):
        self.relay.post(Draft(kind, account_of(*self.at).header.next, text, **fields))
        return self

    def page(self):
        return Reading(Frame(live=False).document(discussion_page(read_stored(*self.at), live=False)))

    def mood(self):
        [card] = self.page().having("outcome")
        return re.search(r"is-(\w+)", card["class"])[1]

    def data(self):
        return documents.decision_data(account_of(*self.at))

    def records(self):
        account = account_of(*self.at).for_sharing()
        page = Reading(Frame(live=False).document(decision_page(read_stored(*self.at).for_sharing())))
        return [re.sub(r"\*\*|\\", "", documents.decision_markdown(account)), page.text]

    def views(self):
        """The text of each view that has the turns too, then of the records."""
        account = account_of(*self.at)
        terminal = re.sub(r"\x1b\[[\d;]*m", "", Coloured(80).ending(account))
        return [
            terminal,
            re.sub(r"\*\*|\\", "", documents.discussion_markdown(account)),
            self.page().text,
            *self.records(),
        ]


def test_only_a_text_that_every_seat_signed_is_called_so(world):
    signed = Held(world).post("proposal", CLOSE).post("signature").post("signature")
    alone = Held(world).post("close", CLOSE.replace("Use flock.", "All three agree."))
    assert (signed.mood(), alone.mood()) == ("all", "alone")
    for view in signed.views():
        assert "Signed by all seats" in view and "agent3 agreed in turn 3" in view and "Warning" not in view
    for view in alone.views():
        assert "Written by one seat alone" in view and "agent1 was not asked" in view and "Signed" not in view
        assert "agent3 has never written a turn" in view
    assert all(record.index("Signed by all") < record.index("Choose a lock") for record in signed.records())
    assert signed.data()["consensus"]["next_actions"] == "1. Write it."


def test_a_dissent_stands_under_the_decision_in_its_own_words_and_stays_text(world):
    words = f"It loses writes.\n\n{HOSTILE.format(address='http://127.0.0.1')}"
    held = Held(world).post("proposal", CLOSE).post("signature", words, dissent=True).post("signature")
    assert held.mood() == "dissent" and not held.page().count("script", "img")
    assert all("Signed with dissent" in view and "agent3 dissented in turn 3" in view for view in held.views())
    for record in held.records():
        assert record.index("Use flock.") < record.index("It loses writes.") < record.index("The kernel")
    assert held.data()["dissents"] == [{"seat": "agent3", "turn": 3, "text": words}]
    assert not re.search(r"(?m)^(DECISION|### Turn|<script)", held.records()[0])


def test_an_open_proposal_is_shown_until_it_is_voided(world):
    held = Held(world).post("proposal", CLOSE).post("signature")
    assert held.mood() == "proposed" and "agent1 has yet to sign" in held.page().text
    assert not held.post("message", "No.", next="agent2").page().having("outcome")


def test_absent_and_dropped_seats_and_the_cost_are_shown_and_no_price_is_made_up(world):
    held = Held(world, agents=4).post("proposal", CLOSE, usage=Usage(2, 30.0, 900, 100, 0.25).as_json())
    transcripts.update(held.relay.location, lambda old: add_unposted(old, {"agent3": Usage(1, 5.0, unpriced_calls=1)}))
    writing.mark_absent(*held.at, Absence("agent3", "codex", "rate-limit", "<b>Slow down</b>"))
    writing.steer(*held.at, Steering(drop="agent4"))
    assert held.post("signature").mood() == "present"
    for view in held.views():
        for part in ("by the seats present", "agent3 was absent (rate-limit)", "agent4 was dropped"):
            assert part in view
        assert "3 calls, 35.0s, 900 tokens in, 100 tokens out, $0.25; no price for agent3" in view
    assert not any("Slow down" in record for record in held.records())
    data = held.data()
    assert data["usage"]["seats"]["agent3"]["cost_usd"] is None and data["absent"][0]["failure"] == "rate-limit"


def test_the_operators_packet_is_not_credited_to_a_program(world):
    held = Held(world, agents=2, by_operator=True, identity=Identity("Lab", "idle")).post("close", CLOSE)
    for record in held.records():
        assert "Lab · idle · wrote no turn" in record and "agent1 has written nothing but the packet" in record
    assert "c0" in held.page().having("turn")[0]["class"] and "### Turn 1 — operator" in held.views()[1]


@pytest.mark.parametrize("is_decided", [False, True], ids=["ask", "decide"])
def test_a_callers_record_has_each_first_answer_and_a_report_is_no_decision(world, is_decided):
    held = Held(world, caller=True)
    writing.post_round(*held.at, {"agent2": "Take fcntl.", "agent3": "Take a folder."})
    if is_decided:
        assert held.post("proposal", CLOSE).post("signature").mood() == "all"
    else:
        save_state(f"{held.relay.runtime}/brief.json", {"command": "ask"})
        writing.close_by_helper(*held.at, "Two seats answered.")
        assert not any(re.search("(?i)consensus|deci[sd]|signed|cancel|agent1", view) for view in held.views())
        assert held.data()["consensus"] is None and "Two seats answered." in held.records()[1]
        assert not world.run("search", "answered", "--json").json["matches"][0]["is_decision"]
    assert all("Take fcntl." in record and "Take a folder." in record for record in held.records())
    assert [answer["author"] for answer in held.data()["first_answers"]] == ["agent2", "agent3"]


def test_a_protocols_outcome_leads_and_a_withdrawal_does_not_look_like_a_ratification(world):
    ratify, moods = BUILTIN["ratify"], []
    for labels in (["Propose", "Accept", "Accept"], ["Propose", "Object", "Withdraw"]):
        held = Held(world, protocol=ratify)
        for label in labels:
            held.post("message", "Because.", label=label)
        moods.append(held.post("close", CLOSE).mood())
        assert all(
            view.index(f"Protocol outcome: {labels[-1]}") < view.index("one seat alone") for view in held.views()
        )
        assert held.data()["consensus"]["preface"] == ""
    assert moods == ["protocol", "failed"]
    world.commit()
    for command in (["follow", "--id", held.id], ["status", "--id", held.id], ["team", "decision", "list"]):
        assert "PROTOCOL-OUTCOME: Withdraw\nSIGNATURES: " in world.run(*command).out


def test_what_became_of_a_decision_is_shown_wherever_the_decision_is(world):
    world.commit()
    old = Held(world, agents=2).post("proposal", CLOSE).post("signature")
    commands = [["list"], ["search", "use flock"], ["team", "decision", "list"], ["follow", "--id", old.id]]
    world.run("outcome", "--id", old.id, "--result", "superseded", "--note", "NFS <broke> it")
    assert old.mood() == "ended" and all("broke> it" in record for record in old.records())
    for view in (*old.views(), *(world.run(*command).out for command in commands)):
        assert re.search("(?i)outcome: superseded", view) and re.search("(?i)signed by all seats", view)

    before = world.run("read", "--id", old.id).out.partition("STATE:")[0]
    new = world.start("--supersedes", old.id, subject="Again")
    assert world.run("read", "--id", old.id).out.startswith(before)
    for view in (*old.views(), *(world.run(*command).out for command in commands)):
        assert re.search(rf"(?i)superseded[ -]by:? #?{new.id}", view)
    expected = {"superseded_by": new.id, "outcome": {"result": "superseded", "note": "NFS <broke> it"}}
    listed, found, logged = (world.run(*command, "--json").json for command in commands[:3])
    for entry in (old.data(), listed["discussions"][-1], found["matches"][0], logged["decisions"][0]):
        assert expected.items() <= entry.items()


def test_an_index_that_cannot_be_read_is_named_and_hides_no_decision(world, talk):
    talk.close(2)
    (world.store / "telemetry_index.db").write_text("Not a database, though long enough to be read as one. " * 5)
    for command in (["list"], ["search", "flock"], ["export", "--id", talk.id, "--decision"]):
        done = world.run(*command)
        assert talk.id in done.out and "recorded outcomes are not shown" in done.out + done.err


def test_an_edited_status_is_never_shown_as_a_close(world, talk):
    talk.send(2, CLOSE)
    talk.path.write_text(talk.path.read_text().replace("STATUS: Open", "STATUS: Closed"))
    fault = "turn 2 did not close it"
    assert fault in talk.refused("export", "--decision") and fault in talk.refused("follow")
    assert fault in world.run("list").value("DAMAGED")
    whole = talk.run("export").out
    assert fault in whole and "Use flock." in whole and "Closed by" not in whole
    assert fault in json.loads(talk.run("export", "--json").out)["damage"]


@pytest.mark.parametrize("opening", ["```py", "~~~~", " ```", "   ```", "2. ```"])
def test_a_fence_that_was_left_open_ends_with_its_text(world, opening):
    proposal, words = f"{CLOSE}\n{opening}\n   lock()", f"It breaks:\n{opening}\n   here()"
    held = Held(world).post("proposal", proposal).post("signature", words, dissent=True).post("signature")
    account = account_of(*held.at)
    assert [turn.body for turn in account.turns[1:3]] == [proposal, words] and held.mood() == "dissent"
    with open(held.relay.location.path, encoding="utf-8") as file:
        stored = file.read()
    for text in (stored, account.turns[-1].body):
        lines = text.split("\n")
        assert not any(re.match("### Turn|## Signatures|- agent", lines[number]) for number in fenced_lines(lines))
    assert "> **Signatures — Recorded by the Helper**" in documents.discussion_markdown(account)


def test_piped_views_say_that_the_operator_wrote_a_convened_packet(world):
    held = Held(world, agents=2, by_operator=True, identity=Identity("Lab", "idle")).post("close", CLOSE)
    for command in ("read", "follow"):
        heading = re.search(r"(?m)^Turn 1 — .*", world.run(command, "--id", held.id).out)[0]
        assert heading.endswith("[packet; written by the operator, not by agent1]")


@pytest.mark.parametrize("form", ["html", "markdown", "json"])
@pytest.mark.parametrize("part", [(), ("--decision",)], ids=["whole", "decision"])
def test_an_export_has_the_kind_of_a_failure_and_not_the_programs_error(world, form, part):
    held = Held(world)
    writing.mark_absent(*held.at, Absence("agent3", "codex", "rate-limit", "bad key SECRETKEY"))
    held.post("close", CLOSE)
    exported = world.run("export", "--id", held.id, "--format", form, *part).out
    assert "rate-limit" in exported and "SECRETKEY" not in exported


def test_the_operator_still_sees_the_programs_error(world):
    held = Held(world)
    writing.mark_absent(*held.at, Absence("agent3", "codex", "rate-limit", "Slow down"))
    assert "Slow down" in Reading(Frame(live=True).document(discussion_page(read_stored(*held.at), live=True))).text
