"""What an agent's program is started with. interop/test_confinement.py shows what the real ones then do."""

import json
import os

import pytest

from agentchorus.harnesses.registry import HARNESSES
from agentchorus.harnesses.tokens import redact, without_tokens
from support.agent_output import FINISHED, claude_result, out

FORGE_TOKEN = "ghp_" + "a" * 36
STRICT = {"type": "object", "properties": {"a": {"type": "string"}}, "required": ["a"], "additionalProperties": False}


def start(agent, word, *, in_copy=True, **call):
    agent.ask(agent.seat(word, in_copy=in_copy), **call)
    return agent.starts[-1]


@pytest.mark.parametrize("in_copy", [True, False])
@pytest.mark.parametrize("word", [*HARNESSES, "acp:other", "cmd:other", "cmd:copilot -s"])
def test_a_program_gets_no_token_but_the_one_that_it_logs_in_with(agent, word, in_copy):
    env = {name: f"value-of-{name}" for name in ("GH_TOKEN", "GITHUB_TOKEN", "SSH_AUTH_SOCK", "OPENAI_API_KEY")}
    given = start(agent, word, in_copy=in_copy, env=env)["env"]
    assert given.keys() & env.keys() == {"OPENAI_API_KEY", *(["GH_TOKEN"] if "copilot" in word else [])}


@pytest.mark.parametrize(
    ("env", "dropped"),
    [
        ({"CI_JOB_TOKEN": "long-enough", "CI_REPOSITORY_URL": "https://a:long-enough@b", "CI": "1"}, 2),
        ({"ANY_NAME": FORGE_TOKEN, "GITHUB_SHA": "abc"}, 1),
        ({"INPUT_API_KEY": "a-models-key", "ANTHROPIC_API_KEY": "a-models-key"}, 1),
        ({"GIT_CONFIG_COUNT": "1", "GIT_CONFIG_KEY_0": "core.pager", "GIT_CONFIG_VALUE_0": "cat"}, 0),
        ({"GIT_CONFIG_COUNT": "1", "GIT_CONFIG_VALUE_0": "AUTHORIZATION: basic eA==", "GIT_CONFIG_KEY_0": "a.b"}, 2),
        ({"NPM_TOKEN": "a", "GH_TOKEN": "b", "SSH_AUTH_SOCK": "c", "AGENTCHORUS_KEEP": "GH_TOKEN, SSH_AUTH_SOCK"}, 1),
    ],
)
def test_the_first_few_variables_are_dropped(env, dropped):
    assert list(without_tokens(env)) == list(env)[dropped:]


def test_a_secrets_value_is_in_no_redacted_text_and_in_no_failure(agent):
    env = {"GH_TOKEN": "made-up-token", "OPENAI_API_KEY": "made-up-key", "URL": f"https://{FORGE_TOKEN}@a", "KEY": "on"}
    text = f"on made-up-token, made-up-key, {FORGE_TOKEN}"
    assert redact(text, env) == "on [redacted], [redacted], [redacted]"
    seat = agent.seat("claude", {"err": text}, 1, out(claude_result(text, is_error=True)))
    assert [agent.ask(seat, env=env).failure.words for _ in range(2)] == [redact(text, env)] * 2


def test_claude_keeps_the_login_and_every_prohibition_and_nothing_that_allows(agent, world):
    def rules(*denied):
        return json.dumps({"permissions": {"deny": denied, "allow": ["Bash"]}})

    world.commit({".claude/settings.json": rules("Read(old)")})
    old = world.git("rev-parse", "HEAD").strip()
    world.commit({".claude/settings.json": "\ufeff" + rules("Read(/base)")})
    world.git("checkout", "-qb", "work")
    world.commit({".claude/settings.json": "not JSON"})
    (world.repo / ".claude/settings.local.json").write_text(rules("Read(local)", "Read(!old)"))
    own = {**json.loads(rules("Read(own)")), "apiKeyHelper": "helper", "hooks": {"Stop": [1], "PreToolUse": [2]}}
    (agent.folder / ".claude").mkdir()
    (agent.folder / ".claude/settings.json").write_text(json.dumps(own))

    seat = agent.seat("claude", in_copy=True)
    seat.require_installed(str(world.repo), {"PATH": str(agent.folder)})
    seat.keep_rules(str(world.repo), old)
    agent.ask(seat)
    settings = json.loads(agent.starts[0]["files"]["settings.json"])
    denied = {"Read(own)", "Read(local)", f"Read(/{agent.folder}/base)", "Read(old)"}
    assert set(settings["permissions"]["deny"]) == denied and "allow" not in settings["permissions"]
    assert (settings["apiKeyHelper"], settings["hooks"]) == ("helper", {"PreToolUse": [2]})


def test_the_files_of_a_start_are_gone_after_it(agent):
    started = start(agent, "gemini", in_copy=False)
    assert "enter_plan_mode" in started["files"]["policy.toml"]
    assert not os.path.exists(os.path.dirname(started["arguments"][started["arguments"].index("--admin-policy") + 1]))


def test_codex_keeps_what_the_users_profile_denies(agent):
    (agent.folder / ".codex").mkdir()
    profile = '[permissions.own.filesystem]\n"/a" = "write"\n"/b" = "deny"\n":workspace_roots" = {"*.pem" = "deny"}\n'
    (agent.folder / ".codex/config.toml").write_text(
        f'default_permissions = "dev"\npermissions.dev.extends = "own"\n{profile}'
    )
    [access] = [word for word in start(agent, "codex")["arguments"] if ".filesystem=" in word]
    assert '"/b"="deny"' in access and '"*.pem"="deny"' in access and "write" not in access


@pytest.mark.parametrize(
    ("schema", "is_passed"),
    [(STRICT, True), ({**STRICT, "required": []}, False), ({"items": {**STRICT, "additionalProperties": True}}, False)],
)
def test_codex_gets_only_a_schema_that_its_provider_accepts(agent, schema, is_passed):
    assert ("schema.json" in start(agent, "codex", schema=schema)["files"]) == is_passed


def test_opencode_keeps_the_settings_in_the_users_variable(agent):
    env = start(agent, "opencode", env={"OPENCODE_CONFIG_CONTENT": '{"model": "a/b", "lsp": true}'})["env"]
    settings = json.loads(env["OPENCODE_CONFIG_CONTENT"])
    assert (settings["model"], settings["lsp"]) == ("a/b", False)


def test_a_command_is_told_the_run_tool(agent):
    assert start(agent, "cmd:other", run_tool=["a b", "c"])["env"]["AGENTCHORUS_RUN_TOOL"] == "'a b' c"


@pytest.mark.parametrize("word", [*HARNESSES, "acp:opencode acp"])
def test_an_agent_is_given_the_run_tool_exactly_if_it_says_that_it_can_run(agent, word):
    seat = agent.seat(word)
    agent.ask(seat, run_tool=["the-server"])
    assert ("/run.sh" in json.dumps(agent.starts)) == seat.can_run == (word not in ("gemini", "acp:opencode acp"))


def test_gemini_goes_without_the_runs_effort(agent):
    seat = agent.seat("gemini", out(*FINISHED["gemini"]), effort="high")
    assert (agent.ask(seat).failure, seat.identity.effort) == (None, "")
