"""The commands that take in whole discussions: to follow one, export it, check what it cites, or serve its page."""

from __future__ import annotations

import fcntl
import os
import stat
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import takewhile

from ..discussion.transcript import Transcript, Turn
from ..errors import Refusal
from ..evidence import Verification, verify
from ..relay.local import fingerprint
from ..relay.report import Account, account_of, has_process, summary_of
from ..store.doorbell import BACKSTOP_SECONDS, Listener
from ..store.files import save_output
from ..store.places import Location
from ..store.transcripts import load, peek
from ..text import count, one_line
from ..views.operations import reading_data
from ..views.terminal import Coloured, Plain
from .connect import context_of, local_relay
from .invocation import DONE, FAULTS_FOUND, Invocation, Parser, add_id, port, whole_number

_STDOUT = 1

_FORMATS_BY_ENDING = {".html": "html", ".htm": "html", ".json": "json"}


def declare_follow(parser: Parser) -> None:
    """Print a discussion, then each turn as it lands, until it closes. It takes no seat, and no seat can tell.

    If a run stops, it says so with the command that resumes it, and waits on.
    Seats have colours in a terminal, unless NO_COLOR is set.
    With --json it waits for the close, and prints as `read` does.
    """
    add_id(parser)
    parser.add_argument("--after", type=whole_number, default=0, metavar="TURN", help="only the turns after this one")


def run_follow(call: Invocation) -> int:
    call.end_on_signals()
    relay = local_relay(call)
    with Listener(relay.location.bells) as bell:
        versions = _versions(call, relay.location, bell)
        if not call.console.as_json:
            _print_turns(call, (account_of(relay.context, relay.location, version) for version in versions))
        elif any(transcript.header.closed for transcript in versions):
            call.console.result(reading_data(relay.read(after=call.args.after)), ())
    return DONE


def _versions(call: Invocation, location: Location, bell: Listener) -> Iterator[Transcript]:
    """The transcript now and after each change. A run that is killed changes nothing, so its lock is watched too."""
    known, was_stopped, pipe = None, False, _pipe()
    while True:
        # The lock is looked at first: a run that ends writes its last turn, and only then lets go.
        is_running = has_process(location)
        current = is_running, fingerprint(location.path)
        if current != known:
            known, transcript = current, load(location)
            yield transcript
            resume = "" if is_running else summary_of(location, transcript).resume
            if resume and not was_stopped:
                _say_stopped(call, resume)
            was_stopped = bool(resume)
        if not bell.wait(BACKSTOP_SECONDS, pipe):
            return


def _say_stopped(call: Invocation, resume: str) -> None:
    notice = f"STOPPED: the run's process has gone. This waits until it is resumed.\nRESUME: {resume}\n"
    if call.console.as_json:
        call.console.write_errors(notice)
    else:
        call.console.write(_style(call).erase + notice)


def _print_turns(call: Invocation, accounts: Iterable[Account]) -> None:
    known: tuple[Turn, ...] = ()
    reported = None
    try:
        for account in accounts:
            header, style, turns = account.header, _style(call), account.turns
            if account.damage:
                raise account.damage
            kept = sum(1 for _ in takewhile(lambda pair: pair[0] == pair[1], zip(known, turns)))
            if (known, reported) != (turns, header.next):
                if not known:
                    call.console.write(style.title(header))
                elif kept < len(known):
                    call.console.write(style.rewound(kept))
                new = turns[max(kept, call.args.after) :]
                call.console.write("".join(style.turn(turn, header) for turn in new))
                call.console.write((style.ending(account) if header.closed else "") + style.state(header))
                known, reported = turns, header.next
            if header.closed or call.console.lost:
                return
    finally:
        call.console.write(_style(call).erase)


def _style(call: Invocation) -> Plain | Coloured:
    """Asked anew for each turn, since the window may have been resized."""
    columns = call.columns()
    return Coloured(columns) if columns else Plain()


def _pipe() -> int | None:
    """Stdout, if it is the writing end of a pipe: that polls as ready only once its reader has gone."""
    is_write_only = fcntl.fcntl(_STDOUT, fcntl.F_GETFL) & os.O_ACCMODE == os.O_WRONLY
    return _STDOUT if is_write_only and stat.S_ISFIFO(os.fstat(_STDOUT).st_mode) else None


def declare_export(parser: Parser) -> None:
    """A discussion, or with --decision a short record of what it decided, as one self-contained file.

    Whatever a peer wrote stays inert text: no raw HTML, script links or remote images.
    """
    add_id(parser)
    parser.add_argument(
        "--format", choices=("html", "markdown", "json"), help="default: by the extension of --output, else markdown"
    )
    parser.add_argument("--decision", action="store_true", help="only the signatures, question, consensus and seats")
    parser.add_argument("--output", default="-", metavar="FILE", help="write this file instead of stdout")


def run_export(call: Invocation) -> int:
    from ..views.results import exported  # not above: it loads all of `review` and `build`
    from ..views.stored import read_stored

    args, relay = call.args, local_relay(call)
    stored = read_stored(relay.context, relay.location).for_sharing()
    account = stored.account
    if args.decision and not (stored.build and stored.build.can_go_on):
        account.require_closed()
    call.console.warn(*account.warnings, *([account.damage.cause] if account.damage else []))
    usual = "json" if args.json and args.output == "-" else "markdown"
    form = args.format or _FORMATS_BY_ENDING.get(os.path.splitext(args.output)[1].lower(), usual)
    content = exported(stored, form, args.decision)
    if args.output != "-":
        path = os.path.normpath(os.path.join(call.cwd, args.output))
        if os.path.realpath(path).endswith(".md") and "AGENT2AGENT-ID" in peek(path):
            cause = f"{path} is a transcript, which an export would destroy"
            raise Refusal("invalid", cause, "Choose another --output.")
        save_output(path, content)
        call.console.committed = True
        call.console.result({"id": relay.id, "format": form, "output": path}, [f"Exported #{relay.id}: {path}"])
    elif args.json and form != "json":
        call.console.result({"id": relay.id, "format": form, "content": content}, ())
    else:
        call.console.write(content)
    return DONE


def declare_verify_citations(parser: Parser) -> None:
    """Check that the files, lines and commits that each author cites exist in the discussion's repository."""
    add_id(parser)
    parser.add_argument("--format", choices=("text", "json"), default="text", help="json is the same as --json")


def run_verify_citations(call: Invocation) -> int:
    call.console.as_json = call.console.as_json or call.args.format == "json"
    relay = local_relay(call)
    found = verify(relay.context, relay.location)
    status = "FAIL" if found.having("unresolvable") else "PASS"
    data = {"id": relay.id, "discussion_id": relay.id, "status": status, **_citation_data(found)}
    call.console.result(data, _citation_lines(relay.id, found, status))
    return DONE if status == "PASS" else FAULTS_FOUND


def _citation_data(found: Verification) -> dict[str, object]:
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
        "citations": [cited.as_json() for cited in found.citations],
    }


def _citation_lines(discussion_id: str, found: Verification, status: str) -> Iterator[str]:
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


def declare_view(parser: Parser) -> None:
    """Serve the discussions, reviews, builds and lanes as a live, read-only page on this machine, until Ctrl-C.

    Whoever has the printed address can read them, so keep it to yourself. It is new each time.
    """
    add_id(parser, required=False)
    parser.add_argument("--all", action="store_true", help="list every repository's discussions, in every store")
    parser.add_argument("--port", type=port, default=0, help="on 127.0.0.1 (default: any free one)")


def run_view(call: Invocation) -> int:
    from ..web import Viewer  # not above: the pages load all of `review` and `build`

    call.end_on_signals()
    page = local_relay(call).id if call.args.id else ""
    viewer = Viewer(context_of(call), call.env, call.args.all, call.args.port)
    # Ctrl-C is how this command is meant to end.
    with viewer, suppress(KeyboardInterrupt):
        url = viewer.url + page
        call.console.result({"url": url}, [f"VIEW: {url}", "Open that address in a browser. Ctrl-C stops serving it."])
        if not call.console.lost:  # without its address, nobody could ever reach it
            viewer.serve_forever()
    return DONE
