"""A seat that is started for each call gives an answer or a named failure. The programs are stand-ins."""

import json
import shlex
import sys
import tracemalloc

import pytest

from agentchorus.agents import agent_process, events, harness_agent
from agentchorus.agents.agent import Session
from agentchorus.usage import Usage
from support.agent_output import (
    ANSWER,
    FINISHED,
    claude_result,
    claude_says,
    codex_events,
    codex_says,
    gemini_result,
    out,
)

EARLIER = Session("s-1", Usage(input_tokens=100, output_tokens=10, cost_usd=0.25))
HOOK = claude_says("user", "Stop hook feedback:\nCheck the notes.", isSynthetic=True)
TOOL = {"type": "user", "message": {"content": [{"type": "tool_result", "content": "ok"}]}}


def figures(answer):
    return answer.usage.input_tokens, answer.usage.output_tokens, answer.usage.cost_usd


def found(*chunks):
    taken = []
    reader = events.EventReader(taken.append)
    for chunk in chunks:
        reader.feed(chunk)
    reader.flush()
    return taken


@pytest.mark.parametrize("indent", [None, 2, "\t"])
@pytest.mark.parametrize("line_break", ["\n", "\r\n"])
def test_an_event_is_found_among_any_notices_however_the_output_is_cut(indent, line_break):
    event = gemini_result('A brace } and a "quote": {"response": "no"}\u2028é')
    befores = ["", "\ufeff", "No newline.", "\x1b[33mwarn\x1b[0m ", "[1] {x}\n" * 50, "Open {\n", '{"cut": \n', "[\n"]
    for before in befores:
        for after in ("", "\n", " Bye.\n", '\n{"level": "info"}'):
            text = before + json.dumps(event, indent=indent, ensure_ascii=False) + after
            data = text.replace("\n", line_break).encode()
            assert event in found(data) and found(*(data[at : at + 3] for at in range(0, len(data), 3))) == found(data)


def test_an_object_inside_a_broken_one_is_no_event():
    assert gemini_result() not in found(b'{"input": ' + json.dumps(gemini_result()).encode() + b', "cut\n')


@pytest.mark.parametrize("name", FINISHED)
@pytest.mark.parametrize("ending", [["hang"], [9], [{"flood": "x" * 1000}]], ids=["hang", "crash", "flood"])
def test_nothing_after_the_result_loses_the_answer(agent, monkeypatch, name, ending):
    monkeypatch.setattr(harness_agent, "GRACE_SECONDS", 0.01)
    printed = out(*FINISHED[name])["out"]
    answer = agent.ask(agent.seat(name, {"out": printed.rstrip() if ending == ["hang"] else printed}, *ending))
    assert (answer.text, answer.failure, answer.session.id, figures(answer)[:2]) == (ANSWER, None, "s-1", (100, 10))


def test_a_program_that_exits_without_waiting_for_a_pipe_to_drain_loses_nothing(agent):
    hasty = "import os; os.read(0, 99); os.set_blocking(1, False); os.write(1, b'x' * 900_000)"
    assert len(agent.ask(agent.seat("cmd:" + shlex.join([sys.executable, "-Sc", hasty]))).text) == 900_000


def test_a_command_may_open_its_stdout_by_name(agent):
    seat = agent.seat("cmd:/bin/sh -c 'echo One.; echo And two. > /dev/stdout; echo Three.'")
    assert agent.ask(seat).text.splitlines() == ["One.", "And two.", "Three."]


def test_the_words_of_an_answer_that_was_cut_off_do_not_name_the_failure(agent):
    printed = json.dumps(gemini_result("Retry on a rate limit."), indent=2).partition("stats")[0]
    answer = agent.ask(agent.seat("gemini", {"out": printed}))
    assert (answer.failure.kind, answer.text) == ("no-answer", printed)


def test_an_answer_is_returned_though_the_run_is_given_up_while_the_program_lingers(agent):
    def give_up():
        if agent.retries:
            raise KeyError

    late_retry = {"type": "system", "subtype": "api_retry", "attempt": 1}
    assert agent.ask(agent.seat("claude", out(claude_result(), late_retry), "hang"), poll=give_up).text == ANSWER


@pytest.mark.parametrize(
    "after",
    [
        [HOOK, claude_says("assistant", "Done."), claude_result("Done.")],
        [HOOK, TOOL, HOOK, claude_result("API Error: 429", is_error=True)],
        [HOOK],
        [claude_result(), claude_result("Done.", origin={"kind": "task-notification"})],
        [claude_result(), claude_result("API Error: 429", is_error=True)],
    ],
)
def test_a_late_remark_or_error_does_not_replace_claudes_answer(agent, after):
    before = [claude_says("assistant", "Looking."), TOOL, claude_says("user", "A skill's text", isSynthetic=True)]
    subagent = claude_says("assistant", "I am a subagent.", parent_tool_use_id="t")
    answer = agent.ask(agent.seat("claude", out(*before, subagent, claude_says("assistant", ANSWER), *after)))
    assert (answer.text, answer.failure) == (ANSWER, None)


@pytest.mark.parametrize(
    "earlier",
    [
        [claude_result("", spent=(0, 0), num_turns=0)],
        [claude_says("assistant", "It ended."), HOOK, claude_result("Yes.", origin={"kind": "task-notification"})],
    ],
)
@pytest.mark.parametrize("ending", [[claude_result()], [HOOK, claude_result("Done.")]])
def test_what_a_resumed_claude_says_about_an_old_background_command_is_not_its_answer(agent, earlier, ending):
    start = {"type": "system", "subtype": "init"}
    answer = agent.ask(agent.seat("claude", out(start, *earlier, start, claude_says("assistant", ANSWER), *ending)))
    assert (answer.text, answer.failure) == (ANSWER, None)


@pytest.mark.parametrize("name", ["claude", "codex"])
@pytest.mark.parametrize(("ending", "kind"), [(0, "no-answer"), (1, "crashed")])
def test_a_run_that_never_finished_is_no_answer(agent, name, ending, kind):
    answer = agent.ask(agent.seat(name, out(*FINISHED[name][:-1]), {"err": "Goodbye."}, ending))
    assert (answer.failure.kind, answer.failure.words, answer.text) == (kind, "Goodbye.", ANSWER)


def test_a_remark_after_codexs_answer_does_not_replace_it(agent):
    start, *_, end = codex_events()
    long, tool = ANSWER * 30, {"type": "item.completed", "item": {"type": "command_execution"}}
    said = [codex_says("Looking. " * 30), tool, codex_says(long), codex_says("Done.")]
    assert agent.ask(agent.seat("codex", out(start, *said, end))).text == f"{long}\n\nDone."


def test_an_oversized_event_is_skipped_and_commentary_does_not_stand_in_for_it(agent, monkeypatch):
    monkeypatch.setattr(events, "MAX_EVENT_BYTES", 1000)
    start, *rest = codex_events()
    output = {"type": "item.completed", "item": {"type": "command_execution", "output": "x" * 200_000}}
    seat = agent.seat("codex", out(start, output, *rest), 0, out(*codex_events("x" * 200_000)))
    assert [agent.ask(seat).text, agent.ask(seat).text] == [ANSWER, ""]


def failed_turn(message):
    return [out({"type": "turn.failed", "error": {"message": message}}), 1]


def gemini_error(code):
    report = json.dumps({"session_id": "s-1", "error": {"message": "No.", "code": code}}, indent=2)
    return [{"err": f"Error when talking\n    at send (chunk.js:429:401)\n{report}\n"}, 1]


@pytest.mark.parametrize(
    ("word", "steps", "kind", "words"),
    [
        ("claude", [out(claude_result("Not logged in · Please run /login", is_error=True))], "auth", "/login"),
        ("claude", [out(claude_result("You've hit your session limit", is_error=True))], "rate-limit", "limit"),
        ("claude", [out(claude_result("API Error: 400 No.", is_error=True))], "crashed", "400 No."),
        ("claude", [out(claude_result("Prompt is too long", is_error=True))], "lost-session", "too long"),
        ("claude", [out(claude_result("", subtype="error_max_turns"))], "crashed", "error_max_turns"),
        ("claude", [{"err": "No conversation found with session ID: s-1"}, 1], "lost-session", "No conversation"),
        ("claude", [{"out": "Invalid API key\n"}, 1], "auth", "Invalid API key"),
        ("codex", failed_turn("exceeded retry limit, last status: 429"), "rate-limit", "429"),
        ("codex", failed_turn("Your session has expired. Please sign in again."), "auth", "expired"),
        ("codex", failed_turn("no route to http://127.0.0.1:429/v1 for 1a-401-b2"), "crashed", "no route"),
        ("codex", [{"err": "Error: no rollout found for thread id s-1"}, 1], "lost-session", "no rollout"),
        ("codex", [{"err": "MCP: 401 Unauthorized\nError: no rollout found for s-1"}, 1], "lost-session", "rollout"),
        ("gemini", [{"err": "Using GOOGLE_API_KEY.\nError resuming session: Invalid"}, 42], "lost-session", "Invalid"),
        (
            "codex",
            [out({"type": "error", "message": "429"}, codex_says("Hm")), {"err": "Panic"}, 1],
            "crashed",
            "Panic",
        ),
        ("gemini", gemini_error(429), "rate-limit", "No. (HTTP 429)"),
        ("gemini", gemini_error(400), "crashed", "No. (HTTP 400)"),
        ("gemini", [{"out": '{"a": \udcff\x00' * 99}], "no-answer", ""),
        ("cmd:other", [{"err": 'File "a.py", line 429, in main'}, 1], "crashed", "a.py"),
        ("cmd:other", [{"err": "ran 429 tests"}, 1], "crashed", "429"),
        ("cmd:other", [{"err": "test_login ok\nthe rate limit holds\n1 failed"}, 1], "crashed", "rate limit"),
        ("cmd:other", [{"err": "OSError: Disk quota exceeded"}, 1], "crashed", "quota"),
        ("cmd:other", [{"err": "RateLimitError: Error code: 429\nGiving up."}, 1], "rate-limit", "429"),
        ("claude", [out(claude_result("Check your quota", is_error=True, api_error_status=403))], "auth", "quota"),
        ("cmd:other", [{"out": ANSWER}, {"err": "HTTP 429"}, 1], "rate-limit", "HTTP 429"),
    ],
)
def test_a_failure_is_named_in_the_programs_words(agent, word, steps, kind, words):
    failure = agent.ask(agent.seat(word, *steps), EARLIER).failure
    assert failure.kind == kind and words in failure.words


def test_a_first_call_has_no_session_to_lose(agent):
    assert (
        agent.ask(agent.seat("claude", out(claude_result("Prompt is too long", is_error=True)))).failure.kind
        == "crashed"
    )


@pytest.mark.parametrize(
    ("name", "step", "words"),
    [
        ("claude", out({"subtype": "api_retry", "attempt": 2, "error": "rate_limit"}), "rate_limit, attempt 2"),
        ("codex", out({"type": "error", "message": "Reconnecting...\x1b[2J\n1/5"}), "Reconnecting...␛[2J 1/5"),
        ("gemini", {"err": "Attempt 1 failed. Retrying with backoff...\n"}, "Attempt 1 failed. Retrying"),
    ],
)
def test_a_retry_is_reported_while_it_runs_and_explains_the_timeout(agent, monkeypatch, name, step, words):
    clock = type("Clock", (), {"monotonic": staticmethod(lambda: 100.0 * len(agent.retries))})
    monkeypatch.setattr(agent_process, "time", clock)
    failure = agent.ask(agent.seat(name, step, "hang"), timeout=50).failure
    assert (agent.retries, failure.kind, failure.words) == ([words], "timeout", words)


@pytest.mark.parametrize("word", ["codex", "cmd:other"])
@pytest.mark.parametrize("flood", ["x", "y\n", json.dumps(codex_says("Again.")) + "\n", '{"a": [\n "', "{\n"])
def test_a_flood_is_stopped_in_bounded_memory(agent, monkeypatch, word, flood):
    monkeypatch.setattr(agent_process, "_MAX_BYTES", 10**7 if flood == "x" else 10**5)
    monkeypatch.setattr(events, "MAX_EVENT_BYTES", 10**5)
    tracemalloc.start()
    try:
        failure = agent.ask(agent.seat(word, {"spate": flood * 1000}, "hang")).failure
        assert tracemalloc.get_traced_memory()[1] < 6 * 10**6
    finally:
        tracemalloc.stop()
    assert (failure.kind, failure.error) == ("no-answer", "too-large")


@pytest.mark.parametrize(
    ("name", "printed", "session", "expected"),
    [
        ("claude", [claude_result(spent=(40, 4), totals=(200, 30), price=0.75)], EARLIER, (100, 20, 0.5)),
        ("claude", [claude_result("400", spent=(0, 0), is_error=True)], EARLIER, (0, 0, 0)),
        ("claude", [claude_result(spent=(300, 30), totals=(300, 30), price=0.75)], EARLIER, (300, 30, 0.75)),
        ("claude", [claude_result(spent=(40, 4), totals=(200, 30))], Session("s-1"), (40, 4, None)),
        ("claude", [claude_result(price=float("nan"))], None, (100, 10, None)),
        ("codex", codex_events(totals=(250, 25)), EARLIER, (150, 15, None)),
        ("codex", codex_events(totals=(100, 10)), EARLIER, (100, 10, None)),
        ("codex", codex_events(totals=(-1, "10")), None, (None, None, None)),
        ("gemini", [gemini_result()], EARLIER, (100, 10, None)),
    ],
    ids=["totals", "failed", "restarted", "unknown start", "no price", "thread", "per call", "nonsense", "gemini"],
)
def test_usage_is_that_of_the_call_and_never_a_guess(agent, name, printed, session, expected):
    assert figures(agent.ask(agent.seat(name, out(*printed)), session)) == expected


def test_a_price_that_the_first_call_did_not_report_is_counted_with_the_next(agent):
    second = claude_result(totals=(200, 20), price=0.5)
    seat = agent.seat("claude", out(claude_says("assistant", ANSWER), HOOK), 1, out(second))
    first = agent.ask(seat)
    assert [figures(first), figures(agent.ask(seat, first.session))] == [(None, None, None), (200, 20, 0.5)]


def test_a_command_is_the_file_that_was_checked_in_whichever_folder_it_runs(agent, tmp_path):
    seat = agent.seat("cmd:./other", {"out": ANSWER})
    seat.require_installed(str(agent.folder), {})
    assert agent.ask(seat, cwd=str(tmp_path)).text == ANSWER
