"""What the discussion tools do. The server runs outside every sandbox, so no argument is ever a path or a command."""

from __future__ import annotations

import json
import os
from collections.abc import Callable, Iterator, Mapping, Sequence

from ..discussion.invitations import invitation, parse_invitation
from ..discussion.moves import Draft
from ..discussion.opening import DEFAULT_TURN_LIMIT, StartRequest
from ..discussion.seats import Identity, identity, seat_number
from ..discussion.transcript import Turn
from ..errors import Refusal
from ..hook.notes import bind
from ..hook.sessions import tool_session
from ..relay import posting  # noqa: F401 (loaded now, not during the first hand-off)
from ..relay.context import Context
from ..relay.local import LocalRelay
from ..relay.results import Receipt, Verdict
from ..relay.starting import start
from ..relay.waiting import LocalWatch
from ..text import clean
from ..views.lines import (
    TELEMETRY_NOTICE,
    decision_lines,
    join_lines,
    move_lines,
    receipt_lines,
    sent_notice,
    state_line,
    status_lines,
)
from ..views.turns import DEFAULT_MAX_CHARS, page
from .tools import Request, longest_wait


class Discussions:
    def __init__(self, context: Callable[[], Context], env: Mapping[str, str]) -> None:
        self._env = env
        self._context = context  # asked anew, so that a store configured after the server started is used
        self._found: dict[str, LocalRelay] = {}

    def start(self, request: Request) -> Iterator[str]:
        given, context = request.arguments, self._context()
        plan = StartRequest(
            given["subject"],
            given["packet"],
            given["agents"],
            _identity(request),
            turn_limit=DEFAULT_TURN_LIMIT if given["turn_limit"] is None else given["turn_limit"],
            protocol=_protocol_text(given["protocol"]) if given["protocol"] else None,
        )
        started = start(context, plan)
        state, header = started.state, started.state.header
        yield f"Created XYZ AgentChorus #{header.id}"
        yield f"Relay file: {state.path}"
        yield "You are: agent1"
        if state.protocol:
            yield f"ROLE: {state.protocol.roles['agent1']} in protocol {state.protocol.name}"
        yield f"NEXT: {header.next}"
        if header.next == "agent1":
            yield from move_lines(state)
        if context.telemetry:
            yield TELEMETRY_NOTICE
        yield from _warning_lines([*started.warnings, *self._bind(request, self._relay(header.id), "agent1")])
        yield from (invitation(header, seat) for seat in header.agents[1:])

    def join(self, request: Request) -> Iterator[str]:
        discussion_id, seat, subject = _destination(request)
        relay = self._relay(discussion_id)
        joined = relay.join(seat, _identity(request), subject)
        yield from join_lines(joined)
        yield from _warning_lines(joined.warnings)
        if joined.verdict.decision != "closed":
            yield from _warning_lines(self._bind(request, relay, seat))
        yield from _verdict_lines(request, joined.verdict)

    def read(self, request: Request) -> Iterator[str]:
        given = request.arguments
        reading = self._relay(given["id"]).read(given["agent"], given["after"])
        yield state_line(reading.state.header)
        yield from _turn_lines(request, given["id"], given["agent"], reading.turns, given["offset"] or 0)

    def status(self, request: Request) -> Iterator[str]:
        return status_lines(self._relay(request.arguments["id"]).status())

    def send(self, request: Request) -> Iterator[str]:
        given = request.arguments
        draft = Draft("message", given["agent"], given["message"], given["next_agent"], given["label"] or None)
        if not given["wait"]:
            yield from _receipt_lines(self._post(request, draft))
            return
        watch = self._arm(request)  # first, so that a peer who answers at once already sees this seat listening
        receipt = self._post(request, draft)
        sent = sent_notice(receipt)
        try:
            verdict = _wait(request, watch)
        except Refusal as refusal:
            raise Refusal(refusal.kind, f"{sent}. Then the wait failed: {refusal.cause}", refusal.remedy) from None
        yield from _receipt_lines(receipt)
        if verdict.decision == "timeout":
            yield f"SENT: {sent}"
        yield state_line(verdict.state.header)
        yield from _verdict_lines(request, verdict)

    def wait(self, request: Request) -> Iterator[str]:
        verdict = _wait(request, self._arm(request))
        yield state_line(verdict.state.header)
        yield from _verdict_lines(request, verdict)

    def extend(self, request: Request) -> Iterator[str]:
        given = request.arguments
        draft = Draft("extension", given["agent"], given["question"], given["next_agent"])
        receipt = self._post(request, draft.replace(done_condition=given["done_condition"]))
        yield from _receipt_lines(receipt)
        yield f"EXTENSIONS: {receipt.state.header.extensions}"

    def close(self, request: Request) -> Iterator[str]:
        given = request.arguments
        draft = Draft("close", given["agent"], given["message"], trivial=bool(given["trivial"]))
        return _receipt_lines(self._post(request, draft))

    def _bind(self, request: Request, relay: LocalRelay, seat: str) -> list[str]:
        """Tell the hook whose seat this is. Gives a warning if that failed."""
        session, places = (
            tool_session(request.meta, self._env),
            relay.context.places.replace(store=relay.location.store),
        )
        if session is None or bind(session, relay.id, seat, places, self._env):
            return []
        return [f"no hook will wake you for your turn: cannot write to {places.store}"]

    def _post(self, request: Request, draft: Draft) -> Receipt:
        given = request.arguments
        guarded = draft.replace(
            expect_turn=given["expect_turn"],
            key=given["idempotency_key"] or None,
            check_clean=bool(given["check_clean"]),
        )
        return self._relay(given["id"]).post(guarded)

    def _arm(self, request: Request) -> LocalWatch:
        given = request.arguments
        return request.after_reply.enter_context(self._relay(given["id"]).arm(given["agent"]))

    def _relay(self, discussion_id: str) -> LocalRelay:
        """Searching the stores would be a large part of a hand-off, so each discussion is sought once."""
        relay = self._found.get(discussion_id)
        if relay is None or not os.path.exists(relay.location.path):
            relay = self._found[discussion_id] = LocalRelay.find(self._context(), discussion_id)
        return relay


def _wait(request: Request, watch: LocalWatch) -> Verdict:
    return watch.wait(longest_wait(request), interrupt=request.interrupt)


def _identity(request: Request) -> Identity:
    return identity(request.arguments["lab"], request.arguments["model"], request.arguments["effort"])


def _destination(request: Request) -> tuple[str, str, str | None]:
    given = request.arguments
    if not given["invitation"]:
        if not (given["id"] and given["agent"]):
            raise Refusal("usage", "nothing says which seat to join", "Pass `invitation`, or both `id` and `agent`.")
        return given["id"], given["agent"], None
    found = parse_invitation(clean(given["invitation"], "the invitation"), given["agent"])
    if given["id"] not in (None, found.id):
        raise Refusal("usage", f"the invitation is to #{found.id}, not #{given['id']}", "Leave `id` out.")
    return found.id, found.seat, found.subject


def _protocol_text(name_or_text: str) -> str:
    from ..protocol.builtin import BUILTIN

    if name_or_text.strip() in BUILTIN:
        return BUILTIN[name_or_text.strip()]
    if len(name_or_text.split()) < 2:
        cause = f"{name_or_text[:80]!r} is not a built-in protocol, and no file is opened here"
        raise Refusal("not-found", cause, f"Pass the protocol's whole text, or one of: {', '.join(BUILTIN)}.")
    clean(name_or_text, "the protocol")  # for its refusals only: trimmed, its lines would have other numbers
    return name_or_text


def _verdict_lines(request: Request, verdict: Verdict) -> Iterator[str]:
    discussion_id = verdict.state.header.id
    # After a timeout the same turns would only be given again by the next wait.
    if verdict.decision != "timeout":
        yield from _turn_lines(request, discussion_id, verdict.seat, verdict.unread)
    yield from decision_lines(verdict)
    if verdict.decision in ("wait", "timeout"):
        yield f"WAIT-WITH: {_call('wait', discussion_id, verdict.seat)}"


def _turn_lines(
    request: Request, discussion_id: str, seat: str | None, turns: Sequence[Turn], offset: int = 0
) -> Iterator[str]:
    max_chars = request.arguments.get("max_chars")
    lines, rest = page(turns, max_chars or DEFAULT_MAX_CHARS, offset)
    yield from lines
    if rest:
        yield f"MORE: {_call('read', discussion_id, seat, after=rest.after, offset=rest.offset, max_chars=max_chars)}"


def _receipt_lines(receipt: Receipt) -> Iterator[str]:
    yield from receipt_lines(receipt)
    yield from _warning_lines(receipt.warnings)
    header = receipt.state.header
    if receipt.next in header.others(receipt.turn.author):
        yield invitation(header, receipt.next)


def _warning_lines(warnings: Sequence[str]) -> Iterator[str]:
    return (f"WARNING: {warning}" for warning in warnings)


def _call(tool: str, discussion_id: str, seat: str | None, **others: int | None) -> str:
    arguments = {"id": discussion_id, "agent": seat and seat_number(seat), **others}
    return f"{tool} {json.dumps({name: value for name, value in arguments.items() if value is not None})}"
