"""The ACP client against a scripted stand-in. interop/test_seats.py runs it against real agents."""

import pytest

from agentchorus.agents import acp_client, agent_process
from agentchorus.agents.agent import Session
from support import is_running, until
from support.agent_output import (
    ANSWER,
    chunk,
    end_turn,
    error,
    greeting,
    opening,
    out,
    permission_request,
    reply,
    result,
    update,
)


def methods(agent):
    return [message.get("method") for message in agent.received]


def tokens(inputs, outputs, **more):
    return {"inputTokens": inputs, "outputTokens": outputs, "totalTokens": inputs + outputs, **more}


def select(category, current, *values):
    options = [{"group": "all", "options": [{"value": value, "name": value.upper()} for value in values]}]
    return {"id": f"the-{category}", "category": category, "currentValue": current, "options": options}


def test_the_answer_is_the_models_last_message_and_nothing_else(agent):
    first = [
        *(chunk("Looking."), update("tool_call"), chunk("Hmm.", "agent_thought_chunk"), update("notice", title="Hi")),
        *(chunk("Use \ud83d"), chunk("Not ours.", session="s-2"), result(99), chunk("\udd12.")),
    ]
    noise = [{"out": "Update available!\n"}, {"err": "log\n" * 100_000}]
    seat = agent.seat(
        "acp:other --acp",
        *(*noise, *opening(), *reply(*first, end_turn(3))),
        *(*reply(chunk(ANSWER), update("tool_call"), end_turn(4)), "hang"),
    )
    one = agent.ask(seat)
    two = agent.ask(seat, one.session)
    assert [(it.text, it.failure, it.session.id) for it in (one, two)] == [
        ("Use 🔒.", None, "s-1"),
        (ANSWER, None, "s-1"),
    ]
    assert methods(agent) == ["initialize", "session/new", "session/prompt", "session/prompt"]
    assert len(agent.starts) == 1 and not {"fs", "terminal"} & agent.received[0]["params"]["clientCapabilities"].keys()


def test_a_new_conversation_shares_the_process_unless_its_folder_differs(agent, tmp_path):
    second = [*reply(result(4, sessionId="s-2")), *reply(chunk("Two.", session="s-2"), end_turn(5))]
    seat = agent.seat("qwen", *opening(), *reply(end_turn(3)), *second, "hang", *opening(), *reply(end_turn(3)))
    agent.ask(seat)
    assert (agent.ask(seat).text, len(agent.starts)) == ("Two.", 1)
    until(lambda: (agent.folder / "taken").stat().st_size == 11, "the hang")
    assert agent.ask(seat, cwd=str(tmp_path)).failure is None
    assert agent.starts[1]["cwd"] == agent.received[-2]["params"]["cwd"] == str(tmp_path)


@pytest.mark.parametrize(
    ("capabilities", "method"),
    [
        ({"loadSession": True}, "session/load"),
        ({"loadSession": True, "sessionCapabilities": {"resume": {}}}, "session/resume"),
    ],
)
def test_an_agent_that_died_between_calls_is_restarted_with_its_session_and_its_mode(agent, capabilities, method):
    restored = reply(chunk("A replay."), result(2, configOptions=[select("mode", "auto", "auto", "default")]))
    again = [*greeting(**capabilities), *restored, *reply(result(3)), *reply(chunk(ANSWER), end_turn(4))]
    seat = agent.seat("qwen", *opening(), *reply(chunk("One."), end_turn(3)), 1, *again)
    session = agent.ask(seat).session
    until(lambda: not is_running(agent.starts[0]["pid"]))
    assert agent.ask(seat, session).text == ANSWER
    assert methods(agent)[3:] == ["initialize", method, "session/set_config_option", "session/prompt"]
    assert agent.received[-2]["params"] == {"sessionId": "s-1", "configId": "the-mode", "value": "default"}


LOADS = greeting(loadSession=True)
LOADED = [*LOADS, *reply(result(2))]
ADAPTER_ERROR = update("session_info_update", _meta={"codex": {"threadStatus": {"type": "systemError"}}})


@pytest.mark.parametrize(
    ("steps", "kind", "words"),
    [
        ([{"out": "unknown option --acp\n"}, 2], "crashed", "unknown option"),
        (reply(result(1, protocolVersion=2)), "crashed", "version 2"),
        (reply(error(None, "Parse error")), "crashed", "Parse error"),
        (greeting(), "lost-session", "cannot restore"),
        ([*LOADS, *reply(error(2, "Service failure"))], "lost-session", "Service failure"),
        ([*LOADS, *reply(error(2, "Run `other setup`", -32000))], "auth", "other setup"),
        ([*LOADS, *reply(error(2, "Too many requests"))], "rate-limit", "Too many"),
        ([*LOADED, *reply(error(3, "Internal error", data={"details": "429 Slow down"}))], "rate-limit", "Slow down"),
        ([*LOADED, *reply(error(3, "Session not found"))], "lost-session", "not found"),
        ([*LOADED, *reply(error(3, "Context is too large to send safely"))], "lost-session", "too large"),
        ([*LOADED, *reply(error(3, "Request exceeds the model's prompt budget"))], "lost-session", "budget"),
        ([*LOADED, *reply(error(3, "Wait", data={"status": 429}))], "rate-limit", "Wait"),
        ([*LOADED, *reply(error(3, "400 Bad request"))], "crashed", "Bad request"),
        ([*LOADED, *reply(chunk("Half")), {"err": "Out of memory"}, 0], "crashed", "Out of memory"),
        ([*LOADED, *reply(chunk("Half"), result(3, stopReason="max_tokens"))], "no-answer", "max_tokens"),
        ([*LOADED, *reply(chunk("Half"), result(3, stopReason="cancelled"))], "no-answer", "cancelled"),
        ([*LOADED, *reply(chunk("Half"), result(3))], "no-answer", "no reason"),
        ([*LOADED, *reply(chunk("Quota exceeded"), ADAPTER_ERROR, end_turn(3))], "rate-limit", "Quota"),
        ([*LOADED, "read", {"out": out(chunk("Do not"))["out"][:-5] + "\n"}, out(end_turn(3))], "no-answer", "broken"),
        ([*LOADED, "read", {"flood": out(chunk("x" * 50_000))["out"]}], "no-answer", "1 MiB"),
        ([*LOADED, "read", {"flood": out({"id": "x" * 5000, "method": "m"})["out"]}], "crashed", "does not read"),
    ],
)
def test_a_failure_is_named_in_the_agents_words(agent, monkeypatch, steps, kind, words):
    monkeypatch.setattr(acp_client, "_CANCEL_SECONDS", 0.01)
    failure = agent.ask(agent.seat("acp:other", *steps), Session("s-1")).failure
    assert failure.kind == kind and words in failure.describe()


@pytest.mark.parametrize(
    ("script", "limit", "kind", "words"),
    [
        ("read a; read b", "_START_SECONDS", "timeout", "did not speak ACP"),
        ("exec /bin/sleep 600 >&-", "_EXIT_SECONDS", "crashed", "closed its stdout"),
    ],
)
def test_a_program_that_cannot_answer_is_not_waited_for_though_the_call_has_no_timeout(
    agent, monkeypatch, script, limit, kind, words
):
    monkeypatch.setattr(acp_client, limit, 0.01)
    failure = agent.ask(agent.seat(f"acp:/bin/sh -c '{script}'"), timeout=None).failure
    assert failure.kind == kind and words in failure.summary


def test_a_timeout_cancels_the_prompt_and_what_then_ends_the_turn_is_no_answer(agent, monkeypatch):
    monkeypatch.setattr(agent_process, "time", type("Clock", (), {"monotonic": lambda: 100.0 * len(agent.retries)}))
    monkeypatch.setattr(acp_client, "_CANCEL_SECONDS", 60)
    log = {"err": 'level=ERROR message="stream error" id=1 small=false mode=primary error.error="Slow down"\n'}
    seat = agent.seat(
        "opencode", *opening(), *reply(chunk("Half")), log, *reply(end_turn(3, usage=tokens(9, 1))), "hang"
    )
    answer = agent.ask(seat, timeout=50)
    assert (answer.failure.kind, answer.failure.words, answer.usage.input_tokens) == ("timeout", "Slow down", 9)
    assert methods(agent)[-1] == "session/cancel" and not is_running(agent.starts[0]["pid"])


def test_no_permission_is_given_and_a_turn_that_this_cuts_short_is_asked_to_go_on(agent):
    refused = [
        *reply(chunk("I will clean up."), permission_request("allow_once", "reject_always", "reject_once")),
        *reply(permission_request("allow_always", "reject_always")),
        *reply({"id": 0, "method": "fs/write_text_file", "params": {}}),
        *reply(chunk("Info: Operation cancelled by user"), end_turn(3, usage=tokens(100, 10))),
    ]
    answer = agent.ask(
        agent.seat("copilot", *opening(), *refused, *reply(chunk(ANSWER), end_turn(4, usage=tokens(250, 25))))
    )
    assert (answer.text, answer.failure, answer.usage.input_tokens) == (ANSWER, None, 250)
    rejected, cancelled, unknown, reminder = agent.received[3:]
    assert rejected["result"]["outcome"] == {"outcome": "selected", "optionId": "the-reject_once"}
    assert cancelled["result"]["outcome"] == {"outcome": "cancelled"} and unknown["error"]["code"] == -32601
    assert reminder["method"] == "session/prompt" and len(agent.retries) == 1


def test_an_agent_that_insists_on_a_permission_gives_no_answer(agent):
    asks = [step for n in range(3, 9) for step in (*reply(chunk("Wait."), permission_request()), *reply(end_turn(n)))]
    failure = agent.ask(agent.seat("qwen", *opening(), *asks)).failure
    assert (failure.kind, failure.words) == ("no-answer", "rm -r src")


@pytest.mark.parametrize(
    ("chunks", "wrote", "kind", "text"),
    [
        (["Error: 400 No."], 0, "crashed", ""),
        (["Error: Out of sorts"], 0, "crashed", ""),
        (["Half an ans", "Error: 429 No."], 5, "rate-limit", "Half an ans"),
        (["Half", "Info: Request failed. Retrying...", "Use ", "flock."], 5, None, ANSWER),
        (["Warning: One server did not start.", "See ", "Info: the log."], 5, None, "See Info: the log."),
        (["Error: the lock is never taken."], 5, None, "Error: the lock is never taken."),
    ],
)
def test_copilots_notices_and_errors_are_not_its_answer(agent, chunks, wrote, kind, text):
    seat = agent.seat("acp:copilot --acp", *opening(), *reply(*map(chunk, chunks), end_turn(3, usage=tokens(9, wrote))))
    answer = agent.ask(seat)
    assert (answer.failure and answer.failure.kind, answer.text) == (kind, text)


def opencode_turn(number, price):
    usage = {"inputTokens": 60, "cachedReadTokens": 40, "outputTokens": 7, "thoughtTokens": 3, "totalTokens": 110}
    return [update("usage_update", cost={"amount": price, "currency": "USD"}), end_turn(number, usage=usage)]


QWEN_REQUEST = chunk("", _meta={"usage": tokens(50, 5, cachedReadTokens=20, thoughtTokens=2)})
SUBAGENT = chunk("I am a subagent.", _meta={"parentToolCallId": "t"})


@pytest.mark.parametrize(
    ("name", "first", "second", "price"),
    [
        ("opencode", opencode_turn(3, 0.1), opencode_turn(4, 0.3), 0.2),
        ("copilot", [end_turn(3, usage=tokens(70, 7))], [end_turn(4, usage=tokens(170, 17))], None),
        ("qwen", [QWEN_REQUEST, end_turn(3)], [QWEN_REQUEST, SUBAGENT, QWEN_REQUEST, end_turn(4)], None),
    ],
)
def test_usage_is_that_of_the_call(agent, name, first, second, price):
    seat = agent.seat(name, *opening(), *reply(*first), *reply(chunk(ANSWER), *second))
    answer = agent.ask(seat, agent.ask(seat).session)
    usage = answer.usage
    assert (answer.text, usage.input_tokens, usage.output_tokens, usage.cost_usd) == (ANSWER, 100, 10, price)


def test_what_follows_the_result_by_a_moment_belongs_to_the_call(agent, monkeypatch):
    monkeypatch.setattr(acp_client, "_QUIET_SECONDS", 60)  # its exit ends the wait
    price, result_ = opencode_turn(3, 0.1)
    # The reply to a request proves that the result had been read before the last chunk was sent.
    early = reply(chunk("Drop it"), result_, {"id": 0, "method": "ping"})
    answer = agent.ask(agent.seat("acp:other", *opening(), *early, *reply(chunk(" after a backup."), price)))
    assert (answer.text, answer.usage.cost_usd) == ("Drop it after a backup.", 0.1)


@pytest.mark.parametrize("name", ["opencode", "acp:other"])
def test_a_later_answer_is_waited_for_if_its_agent_is_known_to_be_late(agent, monkeypatch, name):
    first = reply(chunk("One."), end_turn(3), *([chunk(" Late.")] if name != "opencode" else []))
    second = [*reply(chunk("Drop it"), end_turn(4), {"id": 0, "method": "ping"}), *reply(chunk(" after a backup."))]
    seat = agent.seat(name, *opening(), *first, *second)
    session = agent.ask(seat).session
    monkeypatch.setattr(acp_client, "_QUIET_SECONDS", 60)  # its exit ends the wait
    assert agent.ask(seat, session=session).text == "Drop it after a backup."


@pytest.mark.parametrize("id_", ["model", "engine"])
def test_an_option_needs_no_category(agent, id_):
    option = {**select(None, "small", "small", "large"), "id": id_}
    seat = agent.seat("opencode:large", *opening(configOptions=[option]), *reply(result(3)), *reply(end_turn(4)))
    assert agent.ask(seat).failure is None
    assert agent.received[2]["params"] == {"sessionId": "s-1", "configId": id_, "value": "large"}


@pytest.mark.parametrize(
    ("options", "offer", "fails"),
    [
        ({"effort": "high"}, [], False),
        ({"own_effort": "high"}, [], True),
        ({"effort": "hihg"}, [select("thought_level", "low", "low", "high")], True),
    ],
)
def test_an_effort_is_left_out_only_if_it_is_the_runs_and_the_session_has_none(agent, options, offer, fails):
    seat = agent.seat("qwen", *opening(configOptions=offer), *reply(end_turn(3)), **options)
    assert bool(agent.ask(seat).failure) == fails


def test_an_unknown_agent_is_started_again_in_a_folder_that_was_made_anew(agent, tmp_path):
    turn, copy = [*opening(), *reply(end_turn(3)), "hang"], tmp_path / "copy"
    seat = agent.seat("acp:other", *turn, *turn)
    copy.mkdir()
    agent.ask(seat, cwd=str(copy))
    until(lambda: (agent.folder / "taken").stat().st_size == len(turn), "the hang")
    copy.rmdir()
    copy.mkdir()
    assert (agent.ask(seat, cwd=str(copy), timeout=20).failure, len(agent.starts)) == (None, 2)


def test_a_twin_has_a_process_of_its_own(agent):
    turn = [*opening(), *reply(end_turn(3)), "hang"]
    seat = agent.seat("qwen", *turn, *turn)
    agent.ask(seat)
    until(lambda: (agent.folder / "taken").stat().st_size == len(turn), "the hang")
    clone = seat.clone()
    agent.ask(clone)
    clone.close()
    assert [is_running(start["pid"]) for start in agent.starts] == [True, False]


@pytest.mark.parametrize(
    ("tool", "may_edit", "is_granted"),
    [
        ({"kind": "edit", "locations": [{"path": "src/new.py"}]}, True, True),
        ({"kind": "edit", "locations": [{"path": "src/new.py"}]}, False, False),
        ({"kind": "edit", "locations": [{"path": "../new.py"}]}, True, False),
        ({"kind": "edit", "locations": [{"path": "../agent-2/new.py"}]}, True, False),
        ({"kind": "edit", "locations": [{"path": "link/new.py"}]}, True, False),
        ({"kind": "edit", "locations": [{"path": "~/new.py"}]}, True, False),
        ({"kind": "edit", "locations": [{"path": ".GIT/config"}]}, True, False),
        ({"kind": "edit", "content": [{"type": "diff", "path": "a/.qwen/settings.json"}]}, True, False),
        ({"kind": "edit", "rawInput": {"files": [{"filePath": "a.py", "movePath": "/a.py"}]}}, True, False),
        ({"kind": "edit"}, True, False),
        ({"kind": "execute", "locations": [{"path": "a.py"}]}, True, False),
        ({"kind": "read", "locations": [{"path": "a.py"}]}, False, True),
        ({"kind": "search", "rawInput": {"path": "/"}}, False, False),
        ({"kind": "search", "rawInput": {"query": "anything on the web"}}, False, False),
        ({"kind": "search", "rawInput": {"path": "."}}, False, True),
    ],
)
def test_a_tool_is_permitted_only_inside_the_folder(agent, tool, may_edit, is_granted):
    (agent.folder / "link").symlink_to(agent.folder.parent)
    request = permission_request("allow_always", "allow_once", "reject_once")
    request["params"]["toolCall"]["toolCallId"] = "t"
    asks = reply(update("tool_call", toolCallId="t", **tool), request)
    agent.ask(agent.seat("acp:other", *opening(), *asks, *reply(chunk(ANSWER), end_turn(3))), may_edit=may_edit)
    assert agent.received[3]["result"]["outcome"]["optionId"] == ("the-allow_once" if is_granted else "the-reject_once")


def test_the_model_and_the_effort_are_chosen_from_what_the_session_offers(agent):
    offer = opening(configOptions=[select("model", "a/one", "a/one", "a/two")])
    changed = reply(result(3, configOptions=[select("thought_level", "low", "low", "high")]))
    seat = agent.seat("opencode:a/two", *offer, *changed, *reply(result(4)), *reply(end_turn(5)), own_effort="HIGH")
    assert agent.ask(seat).failure is None
    assert [message["params"]["value"] for message in agent.received[2:4]] == ["a/two", "high"]


def test_a_model_that_is_not_offered_is_never_replaced_by_another(agent):
    answer = agent.ask(agent.seat("opencode:a/six", *opening(configOptions=[select("model", "a/one", "a/one")])))
    assert "does not offer the model a/six:\n> It offers a/one" in answer.failure.describe()


@pytest.mark.parametrize(("word", "model"), [("acp:other", "Goose default"), ("opencode", "")])
def test_an_unknown_agent_that_reports_no_model_is_recorded_by_the_name_that_it_gives(agent, word, model):
    hello = reply(result(1, protocolVersion=1, agentInfo={"name": "Goose"}))
    seat = agent.seat(word, *hello, *reply(result(2, sessionId="s-1")), *reply(chunk(ANSWER), end_turn(3)), "hang")
    assert agent.ask(seat).model == model
