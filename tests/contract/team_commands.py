"""A scenario for every `team` command.

Every write has a key and, between them, every option that is hashed into a stored key. So the same scenario makes the
stored team whose retries must replay.
"""

import itertools
import re

from contract.commands import start


class Member:
    """Runs `team` commands in the folder of a lane, or of the operator."""

    def __init__(self, run, folder):
        self._run, self.folder, self._keys = run, folder, itertools.count(1)

    def reads(self, command, arguments="", **options):
        return self._run(f"team {command}", arguments, cwd=self.folder, **options)

    def writes(self, command, arguments="", **options):
        return self.reads(command, f"--idempotency-key {self.folder.name}-{next(self._keys)} {arguments}", **options)

    def offers(self, arguments):
        """Returns the offer's ID."""
        printed = self.writes("issue offer", arguments).out
        return re.search(r'(?:"offer_id": "|OFFER-ID: )(\w+)', printed)[1]


def team(run):
    world = run.world
    world.commit({"README.md": "A project.\n", "src/cache.py": "cache = {}\n"})
    run.product.add_origin()
    start(run, 100005)
    operator = Member(run, world.repo)
    ann, bob, dee = (Member(run, run.product.worktree(name)) for name in ("ann", "bob", "dee"))
    ann.writes("join", "ann --provider claude")
    bob.writes("join", "bob")
    dee.writes("join", "dee")
    _issues(operator, ann, bob)
    _mail(operator, ann, bob)
    _integration(world, operator, ann, bob)

    (dee.folder / "notes.txt").write_text("This file keeps the worktree.\n")
    dee.writes("retire", case="worktree kept")
    operator.writes("run", "cy --provider codex --credentials second -- true")
    operator.writes("retire", "cy")
    operator.writes("participant restore", "cy")
    operator.reads("participant list")
    operator.reads("events export", prints_json=True)
    operator.reads("events export", "--since 7d --output ../events.jsonl", case="to a file")
    operator.writes("policy", "attribution refuse")
    operator.reads("check-refs")


def _issues(operator, ann, bob):
    operator.writes("issue sync")
    operator.writes("issue add", "1 --title 'Lock the cache' --path src/cache.py")
    operator.writes(
        "issue add", "2 --title 'Test it' --label tests --after 1 --path tests/ --provider codex --group v1"
    )
    ann.reads("issue next")
    ann.writes("issue claim", "1 --take-orphaned")
    bob.writes("issue claim", "1", case="owned by a peer")
    ann.writes("reserve", "src/cache.py port:5432 --issue 1 --reason 'adding the lock'")
    bob.writes("reserve", "src/cache.py", case="held by a peer")
    bob.writes("reserve", "src/cache.py --queue", case="queued")
    bob.reads("issue match", "'cache lock'")
    offer = ann.offers("1 --to bob --summary Half. --remaining 'The rest.' --discussion 100005")
    ann.writes("report", "--state partial --summary Half. --issue 1 --remaining 'The rest.' --backlog 2")
    bob.reads("status")
    bob.reads("issue list", "--all")
    bob.reads("issue show", "1 --full")
    bob.reads("plan show")
    operator.reads("top", "--once")
    bob.writes("unqueue", "1")
    bob.writes("issue decline", f"1 --offer-id {offer}")
    ann.offers("1 --to bob --summary Again.")
    ann.writes("issue cancel", "1")
    bob.writes("issue accept", f"1 --offer-id {ann.offers('1 --to bob --summary Yours.')}")
    bob.reads("issue show", "1", case="handed off")
    bob.writes("unreserve", "port:5432")
    bob.writes("report", "--state blocked --summary Stuck. --remaining All.")
    bob.writes("issue release", "1")


def _mail(operator, ann, bob):
    sent = ann.writes("mail send", "bob 'Use flock.' --thread locks --ack --ack-within 3600 --decision").out
    message = re.search(r'(?:"id": |Sent message )(\d+)', sent)[1]
    bob.reads("mail wait", "--thread locks --timeout 30")
    bob.reads("mail inbox")
    bob.writes("mail read", message)
    bob.writes("mail ack", message)
    bob.writes("mail send", f"ann Agreed. --reply-to {message}")
    operator.writes("say", "all 'Merge by noon.'")
    ann.reads("mail show", message)
    ann.reads("mail thread", "locks")
    ann.reads("mail search", "flock")
    ann.reads("mail wait", "--thread other --timeout 0.01", case="timed out")
    ann.reads("decision list")


def _integration(world, operator, ann, bob):
    ann.writes("issue claim", "1")
    world.commit({"src/cache.py": "cache = {}  # locked\n"}, cwd=ann.folder)
    ann.writes("report", "--state ready --summary Done. --evidence 'Tests pass.'")
    bob.writes("report", "review 3 --verdict pass --evidence 'I ran them.'", case="review")
    bob.reads("report", "show 3", case="show")
    ann.writes("verify set", "true", case="not the operator")
    operator.writes("verify set", "false")
    operator.writes("participant merge", "ann", case="the gate fails")
    operator.reads("verify show")
    operator.writes("verify set", "true")
    operator.reads("policy")
    operator.writes("participant pr", "ann")
    operator.reads("participant merge", "ann --preview", case="preview")
    operator.writes("participant merge", "ann")
