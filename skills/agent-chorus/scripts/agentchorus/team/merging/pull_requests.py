"""Push a branch and open its pull request: a lane's, or any other."""

from __future__ import annotations

import json
from collections.abc import Iterator, Sequence

from ... import forge, git
from ...errors import Refusal
from ...harnesses.tokens import redact
from ...text import fence_for, one_line
from .. import issues, policy, reservations
from ..ledger import Change, Result, Transaction, read
from ..ledger.place import Team
from ..operations import Option, Write, acts, prints
from . import candidate
from .candidate import Candidate
from .gate import try_merge, verdict_line


def check_publishable(team: Team) -> None:
    """Refuse now what `publish_branch` would refuse for want of `gh` or of a remote."""
    forge.require_gh(team.env)
    if git.ask(team.checkout, "remote", "get-url", "origin") is None:
        raise Refusal("unreachable", "there is no remote `origin` to push to", "Run `git remote add origin URL`.")


def publish_branch(
    team: Team,
    *,
    commit: str,
    branch: str,
    base: str,
    title: str,
    body: str,
    labels: Sequence[str] = (),
    milestone: str | None = None,
) -> Result:
    """Push `commit` as `branch`, never by force, and open its pull request. One that is open gets the new body."""
    top, env = team.checkout, team.env
    title, body = one_line(redact(title, env))[:200], forge.postable(body, env)
    if policy.refuses_credit(team):
        policy.refuse_credit(f"{title}\n{body}", "the pull request", "Report again without that line.")
    head = forge.Head(forge.fork_owner(top, env), branch)
    url = forge.open_pull_request(top, env, head)
    pushed = git.attempt(top, "push", "-q", "--no-follow-tags", "origin", f"{commit}:refs/heads/{branch}")
    if pushed.returncode:
        cause = f"git cannot push {branch} to origin: {git.reason(pushed)}"
        raise Refusal("unreachable", cause, "Fix what git reports, then repeat. This command never forces a push.")
    if url:
        forge.rewrite_body(top, env, url, body)
        return {"url": url, "reused": True, "warnings": []}
    url, warnings = forge.create_pull_request(top, env, head, base, title, body, labels, milestone)
    return {"url": url, "reused": False, "warnings": warnings}


@acts(name=Option("text", "the lane", required=True, word="NAME"))
def publish(team: Team, *, name: str) -> Result:
    """It is never pushed by force."""
    return Write(team, "participant pr", {"name": name}).prepare_and_commit(lambda: _publish(team, name))


@prints(publish)
def _published(result: Result) -> Iterator[str]:
    yield f"{'Updated' if result['reused'] else 'Opened'} the pull request of {result['lane']}: {result['url']}"
    yield verdict_line(result["gate"])


def _publish(team: Team, name: str) -> Change:
    self_service = read(team, lambda ledger: _is_self_service(ledger, name))
    check_publishable(team)
    work = candidate.examine(team, name)
    branch = _branch(team, work, self_service)
    if self_service:
        _refuse_unless_fit(team, work)
    gate = try_merge(team, work)[1] if work.gate else None
    read(team, lambda ledger: candidate.refuse_unreviewed(ledger, work))  # a verdict may have come meanwhile
    if self_service:
        _refuse_unless_fit(team, work)  # a peer may have reserved something while the gate ran
    published = publish_branch(
        team,
        commit=work.head,
        branch=branch,
        base=work.base_branch,
        title=_title(work),
        body="\n\n".join(_sections(work, gate)) + "\n",
        labels=list(dict.fromkeys(label for claim in work.claims for label in json.loads(claim["labels"]))),
        milestone=next((claim["group"] for claim in work.claims if claim["group"]), None),
    )

    def change(ledger: Transaction) -> Result:
        ledger.log("lane_published", lane=work.lane.name, head=work.head, url=published["url"])
        return {"lane": work.lane.name, "branch": branch, "head": work.head, "gate": gate, **published}

    return change


def _is_self_service(ledger: Transaction, name: str) -> bool:
    if ledger.actor.member() != ledger.lane(name, even_retired=True).name:
        ledger.actor.as_operator("participant pr")
        return False
    if ledger.policy("self-service") != "on":
        raise _not_for_a_lane("the self-service policy is off", "Ask the operator: `team mail send operator TEXT`.")
    return True


def _branch(team: Team, work: Candidate, self_service: bool) -> str:
    lane, branch = work.lane, work.branch
    if self_service and branch != lane.branch:
        raise _not_for_a_lane(f"you are not on your own branch, {lane.branch}", f"Run `git switch {lane.branch}`.")
    default = (git.ask(team.checkout, "symbolic-ref", "-q", "refs/remotes/origin/HEAD") or "").split("/", 3)[-1]
    if branch is None or branch in (work.base_branch, default):
        cause = f"lane {lane.name} is on {branch or 'no branch'}, which cannot be a pull request's"
        raise Refusal("invalid", cause, "Put its work on a branch of its own: `git switch -c NAME`.")
    if not work.commits:
        raise Refusal("invalid", f"{branch} has no commit that {work.base_branch} lacks", "Commit the work first.")
    return branch


def _refuse_unless_fit(team: Team, work: Candidate) -> None:
    if not work.report or work.report["state"] != "ready":
        remedy = "Run `team report --state ready --summary TEXT --evidence TEXT`."
        raise _not_for_a_lane("your newest report is not a ready one", remedy)
    if objection := read(team, lambda ledger: candidate.objection(ledger, work)):
        raise _not_for_a_lane(objection.cause, objection.remedy)
    if work.gate is None:
        raise _not_for_a_lane("no gate is set", "Ask the operator to run `team verify set COMMAND`.")
    reserved = read(team, reservations.Holdings)
    for path in work.paths:
        if held := reserved.holder(path, besides=work.lane.name):
            cause = f"you changed {one_line(path)}, and {held.lane} holds {held.key}"
            raise Refusal("conflict", cause, f"Settle it first: `team mail send {held.lane} TEXT`.", owner=held.lane)


def _not_for_a_lane(why: str, remedy: str) -> Refusal:
    return Refusal("forbidden", f"you may not publish your lane: {why}", remedy)


def _title(work: Candidate) -> str:
    if len(work.claims) == 1 and work.claims[0]["title"]:
        return str(work.claims[0]["title"])
    return work.report["summary"].splitlines()[0] if work.report else f"Work of lane {work.name}"


def _sections(work: Candidate, gate: Result | None) -> Iterator[str]:
    if numbers := [claim["number"] for claim in work.claims if not issues.is_local(claim["number"])]:
        yield "## Issues"
        done = work.ready.keys() - work.unchanged
        yield "\n".join(f"- {'Closes' if number in done else 'Part of'} #{number}" for number in numbers)
    if report := work.report:
        yield f"## Report\n\nThe lane claims that this is **{report['state']}**, as of {report['head']}."
        yield _fenced(report["summary"])
        for heading, text in (("Evidence", report["evidence"]), ("Remaining", "\n".join(report["remaining"]))):
            if text:
                yield f"{heading}:\n\n{_fenced(text)}"
        for review in report["reviews"]:
            yield f"Reviewer `{review['reviewer']}` claims **{review['verdict']}**:\n\n{_fenced(review['evidence'])}"
    if gate:
        yield f"## Gate\n\nPassed on {gate['head']} merged into {gate['base']}.\n\n{_fenced(gate['command'])}"
    else:
        yield "## Gate\n\nNone is set."


def _fenced(text: str) -> str:
    """Inside a fence, a peer's words close no issue and mention nobody."""
    fence = fence_for(text, 3)
    return f"{fence}text\n{text}\n{fence}"
