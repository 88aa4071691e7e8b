"""Mail between lanes and the operator: sending it, reading it, and waiting for it.

Each sees what it sent or received, and fetching marks nothing. `decisions` is the part that every lane may search.
"""

from __future__ import annotations

import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from sqlite3 import Row

from ...errors import Refusal
from ...store import doorbell, locks
from ...text import clean, clean_line, format_time
from ...value import Value
from ..ledger import Result, Transaction, actor_of, notices
from ..ledger.notices import deliver
from ..ledger.place import EVERYONE, HELPER, OPERATOR, Team
from ..lines import excerpt, inline, quoted, some
from ..operations import FULL, LIMIT, Option, consult, looks, prints, reads, writes

# The one query for mail, so the one place that decides who may see it. ?1 is the reader.
_VISIBLE = """
    SELECT {} FROM messages LEFT JOIN deliveries ON message = id AND recipient = ?1
    WHERE (recipient IS NOT NULL OR sender = ?1) AND {}"""
_THREAD = "coalesce(thread, CAST(id AS TEXT))"
_IN_THREAD = Option("thread", "a thread's name, or the id of a message in it")
_AFTER = Option("count", "only messages after this id")


@writes(
    "mail send",
    to=Option("text", "a lane, several with commas between, `all` or `operator`", required=True, word="NAME"),
    text=Option("long", "the message", required=True, word="TEXT", flag="message"),
    reply_to=Option("number", "answer this message, in its thread"),
    thread=_IN_THREAD,
    ack=Option("switch", "ask for an acknowledgement; without one, the message comes back to you"),
    ack_within=Option("seconds", "the same, with this deadline in seconds"),
    decision=Option("switch", "also put it in the log that every lane can search"),
)
def send(
    ledger: Transaction,
    *,
    to: str,
    text: str,
    reply_to: int | None = None,
    thread: str | None = None,
    ack: bool = False,
    ack_within: float | None = None,
    decision: bool = False,
    as_operator: bool = False,
) -> Result:
    if as_operator:
        ledger.actor.as_operator("say")
    elif ledger.actor.is_operator:
        raise Refusal("forbidden", "`team mail send` is for a lane, and this is the main checkout", "Use `team say`.")
    sender, body = ledger.actor.member(), clean(text, "the message")
    recipients, thread = _recipients(ledger, to), _thread_for(ledger, reply_to, thread)
    ack_by = None
    if ack or ack_within:
        ack_by = ledger.now + (ack_within or float(ledger.policy("ack-within")))
    message = deliver(
        ledger, sender, recipients, body, thread=thread, reply_to=reply_to, ack_by=ack_by, decision=decision
    )
    ledger.log("mail_sent", message=message, recipients=recipients, ack=ack_by is not None, decision=decision)
    if ack_by:
        notices.settle_deadlines(ledger)
    awaited = ledger.value("SELECT max(due) FROM deliveries WHERE message = ?", message)
    return {
        "id": message,
        "recipients": recipients,
        "thread": thread or str(message),
        "ack_by": _stamp(ack_by),
        "returned": bool(ack_by and not awaited),
        "warnings": notices.absence_warnings(ledger, recipients),
    }


@prints(send)
def _sent(result: Result) -> Iterator[str]:
    yield f"Sent message {result['id']} to {some(result['recipients'])}"
    if result["returned"]:
        yield "RETURNED: no recipient is running, so do not wait for the acknowledgement. The message stays for them."
    elif result["ack_by"]:
        yield f"ACK-BY: {result['ack_by']}; without one, it comes back to your inbox"


@writes("mail mark", ids=Option("number", "messages that you received", required=True, repeats=True, word="ID"))
def mark(ledger: Transaction, *, ids: Sequence[int], acknowledge: bool = False) -> Result:
    me = ledger.actor.member()
    changes = "read_at = coalesce(read_at, ?1)"
    if acknowledge:
        changes += ", ack_at = coalesce(ack_at, ?1), due = NULL"
    update = f"UPDATE deliveries SET {changes} WHERE message = ?2 AND recipient = ?3"
    for message in ids:
        if _message(ledger, message)["recipient"] is None:
            remedy = "Only a recipient marks it. See `team mail inbox`."
            raise Refusal("forbidden", f"you sent message {message}", remedy)
        ledger.execute(update, ledger.now, message, me)
    ledger.log("mail_acknowledged" if acknowledge else "mail_read", messages=list(ids))
    return {"ids": list(ids), "acknowledged": acknowledge}


@prints(mark)
def _marked(result: Result) -> Iterator[str]:
    yield f"{'Acknowledged' if result['acknowledged'] else 'Marked as read:'} {some(result['ids'])}"


@reads(
    unread=Option("switch", "only what you have not marked as read"),
    unacknowledged=Option("switch", "only requests that you have not acknowledged"),
    after=_AFTER,
    limit=LIMIT,
    full=FULL,
)
def inbox(
    ledger: Transaction,
    *,
    unread: bool = False,
    unacknowledged: bool = False,
    after: int | None = None,
    thread: str | None = None,
    limit: int | None = None,
    full: bool = False,
) -> Result:
    """Fetching marks nothing. Past the limit, a plain inbox leaves out the oldest and a filtered one the newest."""
    conditions = ["recipient IS NOT NULL AND id > ?2", f"(?3 IS NULL OR {_THREAD} = ?3)"]
    values: list[object] = [after or 0, thread and _thread_name(ledger, thread)]
    if unread:
        conditions.append("id IN (SELECT message FROM deliveries WHERE recipient = ?1 AND read_at IS NULL)")
    if unacknowledged:
        conditions.append("ack_by > ?4 AND ack_at IS NULL")
        values.append(ledger.now)
    ids = _ids(ledger, " AND ".join(conditions), *values)
    return _listing(ledger, ids, limit, full, newest=not (unread or unacknowledged or after is not None))


@reads(id=Option("number", "the message", required=True, word="ID"), full=FULL)
def show(ledger: Transaction, *, id: int, full: bool = False) -> Result:
    return _describe(ledger, id, full)


@prints(show)
def _message_lines(result: Result) -> Iterator[str]:
    if result["received"]:
        facts = [f"from {result['sender']}", result["ts"], _state(result)]
        if result["expired"] and not result["ack_ts"]:
            facts.append(f"its request for an acknowledgement expired at {result['ack_by']}")
        elif result["ack_by"] and not result["ack_ts"]:
            facts.append(f"needs `team mail ack {result['id']}` by {result['ack_by']}")
    else:
        receipts = some(f"{receipt['name']} ({_state(receipt)})" for receipt in result["recipients"])
        facts = [f"to {receipts}", result["ts"]]
    if result["decision"]:
        facts.append("a decision")
    if result["reply_to"]:
        facts.append(f"reply to {result['reply_to']}")
    elif result["thread"] != str(result["id"]):
        facts.append(f"thread {inline(result['thread'])}")
    yield f"MAIL {result['id']}: {', '.join(facts)}"
    yield from quoted(result, "body", f"mail show {result['id']}")


def _state(receipt: Result) -> str:
    if receipt["ack_ts"]:
        return "acknowledged"
    return "read" if receipt["read_ts"] else "unread"


@reads(thread=_IN_THREAD.replace(required=True, word="ID"), limit=LIMIT, full=FULL)
def conversation(ledger: Transaction, *, thread: str, limit: int | None = None, full: bool = False) -> Result:
    name = _thread_name(ledger, thread)
    ids = _ids(ledger, f"{_THREAD} = ?2", name)
    if not ids:
        raise Refusal("not-found", f"you have no mail in thread {name!r}", "See `team mail inbox`.")
    return {"thread": name, **_listing(ledger, ids, limit, full, newest=True)}


@reads(query=Option("words", "words, in any order and letter case", required=True, word="Q"), limit=LIMIT, full=FULL)
def search(ledger: Transaction, *, query: str, limit: int | None = None, full: bool = False) -> Result:
    words = clean_line(query, "the query").casefold().split()
    rows = ledger.rows(_VISIBLE.format("id, body", "1 ORDER BY id"), ledger.actor.reader())
    found = [row["id"] for row in rows if all(word in row["body"].casefold() for word in words)]
    return _listing(ledger, found, limit, full, newest=True)


@prints(inbox, conversation, search)
def _listed(result: Result) -> Iterator[str]:
    for each in result["messages"]:
        yield from _message_lines(each)
    if result["left_out"]:
        yield f"({result['left_out']} more; raise --limit, or narrow it)"
    if not result["messages"]:
        yield "No mail."


def _recipients(ledger: Transaction, to: str) -> list[str]:
    me, names = ledger.actor.name, []
    for name in (name.strip() for name in to.split(",")):
        if name == EVERYONE:
            names += [lane.name for lane in ledger.active_lanes()]
        elif name == HELPER:
            remedy = f"Write to a lane, `{EVERYONE}` or `{OPERATOR}`."
            raise Refusal("invalid", f"`{HELPER}` only sends notices", remedy)
        else:
            names.append(name if name == OPERATOR else ledger.lane(name).name)
    if others := [name for name in dict.fromkeys(names) if name != me]:
        return others
    remedy = f"Name a peer from `team status`, or `{OPERATOR}`."
    raise Refusal("invalid", "the message has no recipient but you", remedy)


def _thread_for(ledger: Transaction, reply_to: int | None, thread: str | None) -> str | None:
    named = None if thread is None else _thread_name(ledger, thread)
    if reply_to is None:
        return named
    inherited = _thread_name(ledger, str(reply_to))
    if named not in (None, inherited):
        raise Refusal("invalid", f"message {reply_to} is in thread {inherited!r}, not {named!r}", "Leave out --thread.")
    return inherited


def _thread_name(ledger: Transaction, given: str) -> str:
    name = clean_line(given, "the thread", 60)
    if not (name.isascii() and name.isdigit() and len(name) < 16):
        return name
    # Someone who was drawn into a thread later knows it by a first message that is not theirs to read.
    return name if _ids(ledger, "thread = ?2", name) else _message(ledger, int(name))["thread"] or str(int(name))


def _ids(ledger: Transaction, condition: str, *values: object) -> list[int]:
    return ledger.column(_VISIBLE.format("id", f"{condition} ORDER BY id"), ledger.actor.reader(), *values)


def _message(ledger: Transaction, message: int) -> Row:
    row = ledger.row(_VISIBLE.format("*", "id = ?2"), ledger.actor.reader(), message)
    if row is None:
        raise Refusal("not-found", f"you neither sent nor received a message {message}", "See `team mail inbox`.")
    return row


def _listing(ledger: Transaction, ids: list[int], limit: int | None, full: bool, *, newest: bool) -> Result:
    shown = ids[-limit:] if limit and newest else ids[:limit]
    return {"messages": [_describe(ledger, message, full) for message in shown], "left_out": len(ids) - len(shown)}


def _describe(ledger: Transaction, message: int, full: bool) -> Result:
    row = _message(ledger, message)
    receipts = ledger.rows("SELECT * FROM deliveries WHERE message = ?", message)
    return {
        "id": message,
        "sender": row["sender"],
        "ts": format_time(row["at"]),
        "thread": row["thread"] or str(message),
        "reply_to": row["reply_to"],
        "decision": bool(row["decision"]),
        "ack_by": _stamp(row["ack_by"]),
        "expired": row["ack_by"] is not None and row["ack_by"] <= ledger.now,
        "received": row["recipient"] is not None,
        **_receipt(row),
        "recipients": [{"name": receipt["recipient"], **_receipt(receipt)} for receipt in receipts],
        **excerpt("body", row["body"], full),
    }


def _receipt(row: Row) -> Result:
    return {"read_ts": _stamp(row["read_at"]), "ack_ts": _stamp(row["ack_at"])}


def _stamp(seconds: float | None) -> str | None:
    return None if seconds is None else format_time(seconds)


class Waiting(Value):
    """Numbers and ids only, so that it can be put in a prompt."""

    lane: str
    unread: int
    unacknowledged: int  # requests whose senders still wait
    newest_message: int | None  # among those two
    offers: int
    newest_offer: str | None


@looks(
    thread=_IN_THREAD,
    after=_AFTER,
    timeout=Option("timeout", "stop waiting after so many seconds; 0 is never", default=0),
    limit=LIMIT,
)
def wait(
    team: Team,
    *,
    thread: str | None = None,
    after: int | None = None,
    timeout: float = 0,
    limit: int | None = None,
    interrupt: int | None = None,  # a descriptor that ends the wait when it is readable
) -> Result:
    """Offers and grants come as mail. After a timeout, do other work."""
    deadline = time.monotonic() + (timeout or float("inf"))
    with _listening(team, for_all_mail=thread is None) as bell:
        while True:
            found = inbox(team, unread=True, after=after, thread=thread, limit=limit)
            left = deadline - time.monotonic()
            if found["messages"] or left <= 0:
                return {"decision": "mail" if found["messages"] else "timeout", **found}
            actor_of(team).member()  # no mail comes to a lane that has retired meanwhile
            if not bell.wait(min(left, doorbell.BACKSTOP_SECONDS), interrupt):
                return {"decision": "interrupted", **found}


@prints(wait)
def _waited(result: Result) -> Iterator[str]:
    if result["messages"]:
        yield from _listed(result)
        yield f"Before you wait again: `team mail read {' '.join(str(each['id']) for each in result['messages'])}`"
    yield f"DECISION: {result['decision']}"


def watch(team: Team, interrupt: int) -> Iterator[Waiting]:
    """What waits, now and after every ring, until the lane retires or the descriptor `interrupt` is readable."""
    with _listening(team, for_all_mail=True) as bell:
        while True:
            try:
                lane = actor_of(team).lane
                if lane is None or lane.retired:
                    return
                yield waiting_for(team)
            except Refusal as refusal:
                if refusal.kind != "locked":
                    raise
            if not bell.wait(doorbell.BACKSTOP_SECONDS, interrupt):
                return


@contextmanager
def _listening(team: Team, *, for_all_mail: bool) -> Iterator[doorbell.Listener]:
    me = actor_of(team).member()
    with doorbell.Listener(team.bell(me)) as bell, ExitStack() as held:
        if for_all_mail:
            with suppress(OSError):  # in a read-only store it still waits, though `status` cannot tell
                held.enter_context(locks.shared(team.wake_lock(me)))
        yield bell


def waiting_for(team: Team) -> Waiting:
    return consult(team, _waiting)


def _waiting(ledger: Transaction) -> Waiting:
    me = ledger.actor.reader()
    unread = ledger.column("SELECT message FROM deliveries WHERE recipient = ? AND read_at IS NULL", me)
    awaited = ledger.column("SELECT message FROM deliveries WHERE recipient = ? AND due IS NOT NULL", me)
    offers = ledger.column("SELECT id FROM issues JOIN offers ON id = offer WHERE recipient = ? ORDER BY at DESC", me)
    newest = max(unread + awaited, default=None)
    return Waiting(me, len(unread), len(awaited), newest, len(offers), offers[0] if offers else None)
