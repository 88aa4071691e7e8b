"""What `ask`, `decide` and `review` share on the command line: their options, the dry run, and starting the runner."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext

from ..agents.choosing import default_seats, parse_agent, seat_forms
from ..discussion.opening import StartRequest
from ..errors import Refusal
from ..runs.consultation import Brief, Consultation, begin, convened, reopen, seats_of
from ..store.places import is_within
from ..text import clean, one_line, quote, visible
from ..views.lines import TELEMETRY_NOTICE
from ..views.screen import Screen
from ..workspace.snapshot import Snapshot, open_snapshot
from .connect import command_line, context_of, local_relay
from .invocation import DONE, Invocation
from .options import Parser, discussion_id
from .progress import Progress
from .running import add_limits, limit_flags, limits_of, run_context


def add_consulting(parser: Parser) -> None:
    add = parser.add_argument
    add("--seat", action="append", default=[], help=f"repeatable (default: see `seats`). {seat_forms()}")
    add("--file", action="append", default=[], metavar="PATH", help="add this text as material; repeatable; - is stdin")
    add("--dry-run", action="store_true", help="print the seats, the packet and the most calls; call nobody")
    add("--continue", dest="continues", type=discussion_id, metavar="ID", help="follow up on that discussion")
    add("--id", type=discussion_id, help="resume this run, instead of starting one")
    add_limits(parser, turn_timeout=1200, on_failure="skip")


class Consulting:
    """One run of a one-line command. Making this checks the seats and reads the material, and creates nothing."""

    def __init__(self, call: Invocation, command: str, question: str | None) -> None:
        args = call.args
        self.call, self.context, self._run_context = call, context_of(call), run_context(call, command)
        self.words = tuple(args.seat or default_seats(self.context.places, call.env))
        self.seats = seats_of([parse_agent(word, in_copy=True) for word in self.words])
        for program in self.seats.values():
            program.require_installed(self._run_context.cwd, self._run_context.env)
        self._relay = local_relay(call) if args.id else None
        if self._relay is None:
            question = call.read("-", "QUESTION") if question == "-" else question
            asked = "" if question is None else clean(question, "the question")
            self.brief = Brief(command, asked, read_documents(call), args.continues or "")
        elif question is not None or args.file or args.continues:
            cause = "--id resumes a run, which has its question and its material already"
            raise Refusal("usage", cause, f"Give only the seats. To follow it up, use --continue {args.id}.")
        else:
            self.brief = reopen(self._relay, command, self.seats)
        call.end_on_signals()

    def dry_run(self, request: StartRequest, most_calls: int) -> int:
        """`most_calls` leaves out the repeats of malformed answers, which `ask` does not make."""
        bound = self.call.args.max_calls
        most = min(most_calls, bound) if bound else most_calls
        is_exact = most in (0, bound) or self.brief.command == "ask"
        seats = [{"seat": seat, "name": program.name} for seat, program in self.seats.items()]
        lines = (
            *self._seat_lines(),
            f"MOST-CALLS: {most}{'' if is_exact else ', and one more for each answer that cannot be read'}",
            "PACKET:",
            quote(request.packet),
        )
        self.call.console.result({"dry_run": True, "seats": seats, "packet": request.packet, "max_calls": most}, lines)
        return DONE

    @contextmanager
    def open(self, request: StartRequest, snapshot: Snapshot | None = None) -> Iterator[Consultation]:
        """Start the discussion, or resume it. With no `snapshot`, the seats get the work tree as it is."""
        call, progress = self.call, Progress(self.call, to_stderr=True, show_turns=False)
        with nullcontext(snapshot) if snapshot else self._work_tree() as taken:
            relay, verb = self._relay, "Resuming"
            if relay is None:
                (relay, self.brief), verb = begin(self.context, self.brief, request, self.seats), "Created"
            export = command_line(call, relay, "export", None)
            call.console.recovery = f"The run is stored. To print it, with no further calls: {export}"
            notice = [TELEMETRY_NOTICE] if self.context.telemetry else []
            progress.say(f"{verb} XYZ AgentChorus #{relay.id}", *self._seat_lines(), *notice)
            limits = limits_of(call.args)
            with convened(relay, self.brief, self.seats, taken, self._run_context, limits, progress) as consultation:
                yield consultation

    def resume_command(self, consultation: Consultation, *flags: str) -> str:
        """It names the seats again, the default ones too."""
        args, seats = self.call.args, [word for seat in self.words for word in ("--seat", seat)]
        words = (*seats, *flags, *limit_flags(args), *(["--json"] if args.json else []))
        return command_line(self.call, consultation.relay, self.brief.command, None, *words)

    @contextmanager
    def _work_tree(self) -> Iterator[Snapshot | None]:
        if self.context.places.repository is None:
            yield None
            return
        with snapshot_of(self.call) as snapshot:
            snapshot.take_work_tree()
            self.call.console.warn(*map(one_line, snapshot.left_out.values()))
            yield snapshot

    def _seat_lines(self) -> Sequence[str]:
        return [f"SEAT: {seat}: {one_line(word)}" for seat, word in zip(self.seats, self.words)]


def snapshot_of(call: Invocation) -> AbstractContextManager[Snapshot]:
    places = call.places()
    if places.repository is None:
        raise Refusal("not-found", f"{places.root} is not in a Git repository", "Run this in one, or give --root DIR.")
    return open_snapshot(places.repository.top, call.env)


def document_name(call: Invocation, path: str) -> str:
    """As a finding would name it: from the repository's top, if it is inside."""
    full, repository = os.path.realpath(os.path.join(call.cwd, path)), call.places().repository
    name = os.path.relpath(full, repository.top) if repository and is_within(full, repository.top) else path
    return "stdin" if path == "-" else one_line(os.fsencode(name).decode(errors="replace"))


def read_documents(call: Invocation) -> dict[str, str]:
    documents = {}
    for path in call.args.file:
        text = call.read(path, "--file")
        clean(text, f"--file {path}")
        # Not the cleaned text, whose lines may have other numbers.
        documents[document_name(call, path)] = visible(text.replace("\r\n", "\n").replace("\r", "\n")).rstrip("\n")
    return documents


def screen_of(call: Invocation) -> Screen:
    is_plain = not os.isatty(1) or call.env.get("NO_COLOR") or call.env.get("TERM") == "dumb"
    return Screen(None if is_plain else os.get_terminal_size(1).columns or 80)
