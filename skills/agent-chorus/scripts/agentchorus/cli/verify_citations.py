"""Check that the files, lines and commits that each author cites exist in the discussion's repository."""

from __future__ import annotations

from collections.abc import Iterator

from ..evidence.citations import Verification, verify
from ..text import count, one_line
from .connect import local_relay
from .console import DONE, FAULTS_FOUND
from .invocation import Invocation
from .options import Parser, add_id


def declare(parser: Parser) -> None:
    add_id(parser)
    parser.add_argument("--format", choices=("text", "json"), default="text", help="json is the same as --json")


def run(call: Invocation) -> int:
    call.console.as_json = call.console.as_json or call.args.format == "json"
    relay = local_relay(call)
    found = verify(relay.context, relay.location)
    status = "FAIL" if found.having("unresolvable") else "PASS"
    data = {"id": relay.id, "discussion_id": relay.id, "status": status, **_data(found)}
    call.console.result(data, _lines(relay.id, found, status))
    return DONE if status == "PASS" else FAULTS_FOUND


def _data(found: Verification) -> dict[str, object]:
    totals = found.totals()
    agents: dict[str, dict[str, list[str]]] = {
        author: {"verified": [], "unresolvable": [], "unchecked": []} for author in found.authors
    }
    for cited in found.citations:
        agents[cited.author][cited.result].append(cited.text)
    return {
        "total_citations": totals["total"],
        "verified_count": totals["verified"],
        "unresolvable_count": totals["unresolvable"],
        "unchecked_count": len(found.having("unchecked")),
        "files_count": totals["files_total"],
        "commits_count": totals["commits_total"],
        "repository_root": found.work_trees[-1],
        "work_trees": list(found.work_trees),
        "agents": agents,
        "citations": [
            {
                "author": cited.author,
                "turn": cited.turn,
                "text": cited.text,
                "kind": cited.kind,
                "result": cited.result,
                "detail": cited.detail,
            }
            for cited in found.citations
        ],
    }


def _lines(discussion_id: str, found: Verification, status: str) -> Iterator[str]:
    yield f"Citations in XYZ AgentChorus #{discussion_id}, checked against {one_line(' and '.join(found.work_trees))}"
    for author in found.authors:
        failed = found.having("unresolvable", author)
        yield f"{author}: {len(found.having('verified', author))} verified, {len(failed)} unresolvable"
        for cited in (*failed, *found.having("unchecked", author)):
            mark = "UNRESOLVABLE" if cited.result == "unresolvable" else "unchecked"
            yield f"  {mark}: {one_line(cited.text)} (turn {cited.turn}) — {one_line(cited.detail)}"
    totals = found.totals()
    yield (
        f"TOTAL: {count(totals['total'], 'citation')} ({count(totals['files_total'], 'file')}, "
        f"{count(totals['commits_total'], 'commit')}), {totals['unresolvable']} unresolvable"
    )
    yield f"STATUS: {status}"
