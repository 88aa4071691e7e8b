"""Random commands against the operations. Overlap is judged here by the files that a key covers, not by `keys`."""

import itertools
import random
from collections import Counter

import pytest

from agentchorus import git
from agentchorus.errors import Refusal
from agentchorus.team import lanes, ledger, reservations, status
from agentchorus.team.issues import claims, reports

COVERS = {
    "src/": {"a", "b", "m"},
    "src/*.py": {"a", "b"},
    "src/a.py": {"a"},
    "src/b.py": {"b"},
    "**/*.md": {"m", "d"},
    "docs/": {"d"},
    "port:1": {"p"},
}
NAMES = ["ann", "bob", "cy", "di"]


def covered(keys):
    return set().union(*(COVERS[key] for key in keys))


def holdings(state):
    return {lane["name"]: covered(held["key"] for held in lane["reservations"]) for lane in state["lanes"]}


def random_command(chance, state, me):
    number, keys = chance.randint(1, 3), chance.sample(sorted(COVERS), chance.randint(1, 2))
    offer = chance.choice(state["offers"] or [{"issue": number, "offer_id": "none"}])
    answer = {"number": offer["issue"], "offer_id": offer["offer_id"]}
    weighted = [
        (4, claims.claim, {"number": number}),
        (2, claims.release, {"number": number}),
        (2, reports.report, {"state": "partial", "summary": "S", "remaining": ["R"]}),
        (4, claims.offer, {"number": number, "to": chance.choice(NAMES), "summary": "S"}),
        (4, claims.accept, answer),
        (1, claims.decline, answer),
        (1, claims.cancel, {"number": number}),
        (
            8,
            reservations.reserve,
            {"keys": keys, "issue": chance.choice([None, number]), "queue": chance.random() < 0.7},
        ),
        (4, reservations.unreserve, {"keys": keys[: chance.randint(0, 1)]}),
        (1, reservations.unqueue, {}),
        (0.5, lanes.retire, {}),
        (9 * (me == "operator"), lanes.restore, {"name": chance.choice(NAMES)}),
    ]
    return chance.choices(weighted, [weight for weight, *_ in weighted])[0][1:]


def check_state(state, owners):
    held = holdings(state)
    assert {number: lane["name"] for lane in state["lanes"] for number in lane["issues"]} == owners
    assert not any(one & other for one, other in itertools.combinations(held.values(), 2))
    assert all(owners[offer["issue"]] == offer["from"] and offer["to"] in held for offer in state["offers"])
    for place, wish in enumerate(state["queue"]):
        in_the_way = [files for name, files in held.items() if name != wish["lane"]]
        in_the_way += [covered(other["keys"]) for other in state["queue"][:place] if other["lane"] != wish["lane"]]
        assert any(files & covered(wish["keys"]) for files in in_the_way), "it waits for nothing"


def check_order(before, after):
    """Whoever left the queue ahead of an earlier, overlapping wish holds something else that this wish waits for."""
    still, held = {wish["queue_id"]: wish for wish in after["queue"]}, holdings(after)
    assert list(still) == sorted(still)
    for earlier, later in itertools.combinations(before["queue"], 2):
        if earlier["queue_id"] in still and later["queue_id"] not in still and earlier["lane"] != later["lane"]:
            wanted, got = covered(earlier["keys"]), held.get(later["lane"], set()) - holdings(before)[later["lane"]]
            assert not wanted & got or wanted & holdings(before)[later["lane"]]


@pytest.mark.parametrize("seed", range(2))
def test_one_owner_an_issue_no_overlapping_holders_and_queues_in_order(crew, monkeypatch, seed):
    teams = {name: crew[name] for name in [*NAMES, "operator"]}
    # Neither Git nor the disk bears on these invariants. With git failing, retiring keeps each worktree.
    failure = git.attempt(str(crew.world.repo), "no-such-command")
    monkeypatch.setattr(git, "attempt", lambda *_, **__: failure)
    connect = ledger._connect
    monkeypatch.setattr(ledger, "_connect", lambda path: connect(path).execute("PRAGMA synchronous = OFF").connection)

    chance, owners, done, state = random.Random(seed), {}, Counter(), status.status(teams["operator"])
    for _ in range(400):
        me, before = chance.choice(sorted(teams)), state
        operation, arguments = random_command(chance, state, me)
        try:
            result = operation(teams[me], **arguments)
        except Refusal:
            result = None
        state = status.status(teams["operator"])
        if result is None:
            assert (holdings(state), state["queue"]) == (holdings(before), before["queue"])
        elif operation is claims.claim:
            assert owners.setdefault(arguments["number"], me) == me
        elif operation is claims.accept:
            assert me == next(offer["to"] for offer in before["offers"] if offer["issue"] == arguments["number"])
            owners[arguments["number"]] = me
        elif operation is claims.release:
            assert me in (owners.pop(arguments["number"]), "operator")
        elif operation is lanes.retire:
            owners = {number: owner for number, owner in owners.items() if owner != me}
        check_state(state, owners)
        if operation is not claims.accept:
            check_order(before, state)
        if result:
            done.update([operation, *["granted"] * len(result.get("granted", ()))])
    wanted = (claims.claim, claims.release, claims.accept, reservations.reserve, lanes.retire, lanes.restore)
    assert all(done[each] for each in (*wanted, "granted")), done
