"""Turn the next actions of a discussion's decision into issues."""

from __future__ import annotations

import hashlib
from itertools import islice

from ..discussion.forms import decision_of
from ..errors import Refusal
from ..store import catalog, transcripts
from . import issues, lanes
from .actions import Action, split_actions
from .ledger import read
from .operations import prepares

TYPE_CHECKING = False
if TYPE_CHECKING:
    from . import results
    from .ledger import Transaction
    from .operations import Change
    from .place import Team

MAX_ACTIONS = 200


@prepares("issue import")
def import_actions(team: Team, *, discussion: str) -> Change[results.Imported]:
    """One issue for each action. An action that has its issue already is left as it is, even if that has ended."""
    read(team, lambda ledger: ledger.caller.member())
    source, actions = issues.find_discussion(team, discussion), _actions(team, discussion)

    def change(ledger: Transaction) -> results.Imported:
        ledger.caller.member()
        numbers, added = [], []
        for position, action in enumerate(actions, 1):
            # With the text's digest, because a removed discussion's ID can be given to a new one.
            key = f"{source['id']}/{position}/{hashlib.sha256(action.text.encode()).hexdigest()[:16]}"
            number = ledger.value("SELECT number FROM issues WHERE action = ?", key)
            if number is None:
                number = issues.next_local_number(ledger)
                ledger.insert(
                    "issues", number=number, title=action.title, body=action.text, discussion=source, action=key
                )
                ledger.log("issue_added", issue=number, discussion=source["id"])
                added.append(number)
            numbers.append(number)
        stopped = lanes.stopped(ledger)
        described = [issues.describe(ledger, issues.get(ledger, number), stopped) for number in numbers]
        return {"discussion": source, "issues": described, "added": added, "warnings": _doubts(source)}

    return change


def _doubts(source: results.Discussion) -> list[str]:
    """A decision that no longer stands is still imported, since its actions may, but never silently."""
    name, outcome = f"discussion #{source['id']}", source["outcome"]
    if source["superseded_by"]:
        return [f"{name} is superseded by #{source['superseded_by']}, so check that these issues still stand"]
    if outcome:
        return [f"the outcome of {name} is recorded as {outcome['result']}, so check that these issues still stand"]
    return []


def _actions(team: Team, discussion: str) -> list[Action]:
    transcript = transcripts.load(catalog.find(team.places, discussion))
    name, one_by_one = f"discussion #{transcript.header.id}", f"`team issue add --title T --discussion {discussion}`"
    if not transcript.header.closed:
        remedy = f"Import it after it closes, or record one issue now: {one_by_one}."
        raise Refusal("conflict", f"{name} is still open, so it has no decision", remedy)
    consensus = decision_of(transcript)
    if consensus is None:
        cause = f"{name} ended without a decision: it was cancelled, superseded or closed without the form"
        raise Refusal("invalid", cause, f"See `read --id {discussion}`, and record its work with {one_by_one}.")
    actions = list(islice(split_actions(consensus.next_actions), MAX_ACTIONS + 1))
    if len(actions) > MAX_ACTIONS:
        cause = f"{name} has more than {MAX_ACTIONS} next actions, which is the limit"
        raise Refusal("too-large", cause, f"Record those that you need with {one_by_one}.")
    return actions
