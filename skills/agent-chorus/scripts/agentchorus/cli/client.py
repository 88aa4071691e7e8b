"""Call one route of an AgentChorus bridge, and print its JSON. It keeps no token: pass the one that `join` prints.

An agent is better served by agent_chorus.py with --url.
"""

from __future__ import annotations

import argparse
import json
import os
import re
import time

from ..bridge import SECRET_PATTERN, Denial, Fields, credentials_from
from ..bridge.http_client import Link
from ..errors import Refusal
from ..text import clean
from .connect import URL_VARIABLE
from .invocation import (
    DONE,
    INTERRUPTED,
    Console,
    Invocation,
    positive_seconds,
    seat,
    seconds,
    six_digits,
    whole_number,
)

FAILED = 1
DEFAULT_URL = "http://127.0.0.1:8080"
TOKEN_VARIABLE = "AGENTCHORUS_TOKEN"

# Each may stand before the command or after it.
_COMMON = {
    "url": f"the bridge (default: {URL_VARIABLE}, else {DEFAULT_URL})",
    "cf-client-id": "instead of CF_ACCESS_CLIENT_ID",
    "cf-client-secret": "instead of CF_ACCESS_CLIENT_SECRET; `ps` shows it",
    "token-file": f"holds the seat's token; - is stdin (default: {TOKEN_VARIABLE})",
    "token": "the seat's token; `ps` shows it",
}
# The options that go to the bridge as they are.
_FIELDS = ("agent", "after", "expect_subject", "model", "next_agent", "label", "expected_turn", "trivial")


def run() -> int:
    console, env = Console(as_json=False), os.environ
    unset = argparse.Namespace(**{name.replace("-", "_"): None for name in _COMMON})
    call = Invocation(_parser().parse_args(namespace=unset), console, env, ".")
    args = call.args
    call.end_on_signals()
    try:
        credentials = credentials_from(env, args.cf_client_id, args.cf_client_secret)
        link = Link(env.get(URL_VARIABLE) or DEFAULT_URL if args.url is None else args.url, credentials, env)
        with link.understanding():
            return (_poll if args.command == "poll" else _request)(call, link, _token(call))
    except Refusal as refusal:
        console.note(f"agent-chorus: {refusal}")
        if isinstance(refusal, Denial) and refusal.code == "token-required":
            console.note(f"This script takes it from --token-file or {TOKEN_VARIABLE}.")
        return FAILED
    except KeyboardInterrupt as interruption:
        console.note(f"agent-chorus: interrupted. {interruption}".strip())
        return INTERRUPTED


def _request(call: Invocation, link: Link, token: str | None) -> int:
    args = call.args
    fields: dict[str, object] = {name: getattr(args, name, None) for name in _FIELDS}
    path = f"/sessions/{args.id}/{args.command}"
    if args.command in ("send", "close"):
        message = call.text("message")
        fields["message"] = message and clean(message, "the message")
        with link.writing(args.idempotency_key) as key:
            reply = link.request("POST", path, {**fields, "idempotency_key": key}, token)
    elif args.command == "join":  # with a nonce, a join whose reply is lost can be repeated
        reply = link.request("POST", path, {**fields, "nonce": os.urandom(32).hex()}, token)
    else:
        reply = link.request("POST" if args.command == "heartbeat" else "GET", path, fields, token)
    return _say(call, reply)


def _poll(call: Invocation, link: Link, token: str | None) -> int:
    args, session = call.args, f"/sessions/{call.args.id}"
    deadline = time.monotonic() + (args.timeout or float("inf"))
    while True:
        status = link.request("GET", f"{session}/status", {}, token)
        if args.agent not in status.need("agents", list):
            raise Refusal("invalid", f"{args.agent} is not a seat in #{args.id}", "Check --agent against `status`.")
        remaining = deadline - time.monotonic()
        if status.get("status", str) == "Closed":
            return _say(call, status, "DECISION: closed")
        if status.get("next", str) == args.agent:
            return _say(call, status, "DECISION: take-turn")
        if remaining <= 0:
            _say(call, status, "DECISION: timeout")
            return FAILED
        if token:
            link.request("GET", f"{session}/wait", {"agent": args.agent}, token, deadline)
        else:
            time.sleep(min(remaining, args.interval))


def _token(call: Invocation) -> str | None:
    args = call.args
    if args.token is not None:
        call.console.warn(f"`ps` shows --token to other users; prefer --token-file or {TOKEN_VARIABLE}")
    if args.token_file is not None:
        given = call.read(args.token_file, "--token-file")
        in_reply = re.search(r'"capability_token": *"([^"]*)"', given)  # what `join` printed, saved whole
        token = in_reply[1] if in_reply else given.strip()
    elif not (token := (call.env.get(TOKEN_VARIABLE) or args.token or "").strip()):
        return None
    if not re.fullmatch(SECRET_PATTERN, token):
        raise Refusal("invalid", "that is not a token", "Give only the `capability_token` that `join` printed.")
    return token


def _say(call: Invocation, reply: Fields, *before: str) -> int:
    call.console.say(*before, json.dumps(reply.data, indent=2))
    return DONE


def _parser() -> argparse.ArgumentParser:
    common = argparse.ArgumentParser(add_help=False, argument_default=argparse.SUPPRESS)
    for name, meaning in _COMMON.items():
        common.add_argument(f"--{name}", help=meaning)
    parser = argparse.ArgumentParser(
        "agent_chorus_client.py", description=__doc__, parents=[common], allow_abbrev=False
    )
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def command(name: str, summary: str, *, seated: bool = True, writes: bool = False) -> argparse.ArgumentParser:
        options = commands.add_parser(name, help=summary, description=summary, parents=[common], allow_abbrev=False)
        options.add_argument("--id", type=six_digits, required=True)
        if seated:
            options.add_argument("--agent", type=seat, required=True, metavar="N")
        if writes:
            either = options.add_mutually_exclusive_group()
            either.add_argument("--message", metavar="TEXT")
            either.add_argument("--message-file", metavar="PATH", help="- is stdin")
            options.add_argument("--expected-turn", type=whole_number, metavar="N", help="the last turn that you saw")
            options.add_argument("--idempotency-key", metavar="KEY")
        return options

    join = command("join", "take a seat, and get its token")
    join.add_argument("--expect-subject", metavar="TEXT")
    join.add_argument("--model")
    command("status", "who holds the turn", seated=False)
    command("turns", "a page of turns", seated=False).add_argument("--after", type=whole_number, metavar="TURN")
    poll = command("poll", "wait for your turn; with a token, it wakes at once")
    poll.add_argument("--interval", type=positive_seconds, default=5, help="seconds between polls (default 5)")
    poll.add_argument("--timeout", type=seconds, default=300, help="seconds to wait; 0 is for ever (default 300)")
    send = command("send", "write your turn", writes=True)
    send.add_argument("--next-agent", type=seat, metavar="N")
    send.add_argument("--label", help="your move, under a declared protocol")
    command("close", "end the discussion", writes=True).add_argument("--trivial", action="store_true")
    command("heartbeat", "renew your lease")
    return parser
