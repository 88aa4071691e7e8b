"""Settings go into JSON and TOML text, and come out again, leaving every other byte."""

import json
import random
import sys
from importlib import import_module

import pytest

from agentchorus.config import Setting, added, is_present, read, removed
from agentchorus.config.syntax import Uncertain

STORE = '/home/a "b"\\c/儲存 🎵'
ROOTS = Setting("grant", "", "toml", ("sandbox_workspace_write", "writable_roots"), STORE, is_item=True)
SERVER = Setting("mcp", "", "toml", ("mcp_servers", "agent-chorus"), {"command": "py", "args": [STORE]}, is_item=False)
HOOK = Setting("hook", "", "jsonc", ("hooks", "Stop"), {"hooks": [{"command": "ours"}]}, is_item=True)
GRANT = Setting("grant", "", "jsonc", ("permissions", "additionalDirectories"), STORE, is_item=True)

TOML = [
    "",
    '# Mine.\nmodel = "x"  # the best\n',
    '[sandbox_workspace_write]\nnetwork_access = true\n\n[mcp_servers.other]\ncommand = "o"\n',
    "[ 'sandbox_workspace_write' ] # why\n\"writable_roots\" = []\n[mcp_servers]\n",
    "[sandbox_workspace_write]\nwritable_roots = ['/a', \"/b]#\"] # two\n",
    '[sandbox_workspace_write]\nwritable_roots = [\n    "/a", # first\n    "/b",\n]\n',
    '[sandbox_workspace_write]\nwritable_roots = [\n\t"/a" # no comma, yet\n\t# "/old",\n]\n',
    "[sandbox_workspace_write]\nwritable_roots = [ # none so far\n]\n",
    'sandbox_workspace_write.network_access = true\nmcp_servers.other.command = "o"\n[tui]\nx = 1\n',
    'sandbox_workspace_write . writable_roots = [ "/a" ]\n',
    'sandbox_workspace_write = { network_access = true }\nmcp_servers = { other = { command = "o" } }\n',
    'sandbox_workspace_write = { writable_roots = ["/a"] }\nmcp_servers = {}\n',
    'note = """\n[sandbox_workspace_write]\nwritable_roots = ["\\""]\n"""\nraw = \'\'\'\n[mcp_servers]\'\'\'\n',
    '# [sandbox_workspace_write]\n[profiles.p.sandbox_workspace_write]\nwritable_roots = ["/p"]\n',
    "[[skills.config]]\nn = 1_000\n[[skills.config]]\nat = 1979-05-27 07:32:00Z\nx = [[-1.5e3], {a.b = 0xff}]\n",
]
JSON = [
    "{}\n",
    '{"model":"x"}',
    '{\n\t"hooks": {},\n\t"permissions": {\n\t\t"allow": ["Bash(ls // /*)"]\n\t}\n}\n',
    '{"hooks": {"Stop": []}, "permissions": {"additionalDirectories": ["/a"]}, "n": [1.50, 1e3, null, "\\u00e9é"]}\n',
    '// Mine.\n{\n    "hooks": { /* none } */\n        "Stop": [\n            {"hooks": []} // old, "kept"\n        ]\n'
    '    } // last\n    // "off": true\n}\n',
    "{\n  // nothing yet\n}\n",
    "{ /* nothing yet */ }",
]


def dressed(text):
    return [text, text.replace("\n", "\r\n"), *(["\ufeff" + text] if text else [])]


@pytest.mark.parametrize(
    ("text", "settings"), [*((text, (ROOTS, SERVER)) for text in TOML), *((text, (HOOK, GRANT)) for text in JSON)]
)
def test_adding_only_inserts_and_removing_gives_back_the_same_bytes(text, settings):
    for original in dressed(text):
        edited, undo = original, []
        for setting in settings:
            assert not is_present(edited, setting)
            edited, keys_found = added(edited, setting)
            undo.append((setting, keys_found))
        assert all(is_present(edited, setting) for setting in settings)
        remaining = iter(edited)
        assert all(character in remaining for character in original)
        if "\r\n" in original:
            assert "\n" not in edited.replace("\r\n", "")
        for setting, keys_found in reversed(undo):
            edited = removed(edited, setting, keys_found)
        assert edited == original


@pytest.mark.parametrize(
    "text", [*TOML, "[sandbox_workspace_write.later]\nx = 1\n", 'model = "no final newline" # nor here']
)
def test_pythons_own_toml_parser_reads_the_edit(text):
    tomllib = import_module("tomllib" if sys.version_info >= (3, 11) else "tomli")  # pytest brings the latter
    expected = tomllib.loads(text)
    expected.setdefault("sandbox_workspace_write", {}).setdefault("writable_roots", []).append(STORE)
    expected.setdefault("mcp_servers", {})["agent-chorus"] = SERVER.value
    assert tomllib.loads(added(added(text, ROOTS)[0], SERVER)[0]) == expected


def test_random_json_in_any_layout_gains_just_the_setting():
    chance = random.Random(4)

    def table(depth):
        keys = chance.sample(["hooks", "a", "//", 'q"', "é"], chance.randrange(4) if depth else 0)
        return {key: table(depth - 1) if key == "hooks" else chance.choice([1, "]}", [], [{}], None]) for key in keys}

    for _ in range(100):
        data = table(3)
        text = json.dumps(data, indent=chance.choice([None, 0, 2, "\t"]), ensure_ascii=chance.random() < 0.5)
        edited, keys_found = added(text, HOOK)
        data.setdefault("hooks", {})["Stop"] = [HOOK.value]
        assert json.loads(edited) == data
        assert removed(edited, HOOK, keys_found) == text


@pytest.mark.parametrize(
    ("setting", "text", "cause"),
    [
        (ROOTS, 'a = 1\nmodel = "open\n', "line 2"),
        (ROOTS, "model = gpt\n", "expected a value"),
        (ROOTS, "[a]\n[a]\n", "defined twice"),
        (ROOTS, "a = 1\na.b = 2\n", "defined twice"),
        (ROOTS, 'path = "C:\\Users"\n', "unknown escape"),
        (ROOTS, 'path = "C:\\data1"\n', "unknown escape"),
        (ROOTS, '[sandbox_workspace_write]\nwritable_roots = "/a"\n', "holds something else"),
        (ROOTS, "[[sandbox_workspace_write]]\n", "not a table"),
        (ROOTS, "[[sandbox_workspace_write.writable_roots]]\n", "not written as one value"),
        (SERVER, '[mcp_servers.agent-chorus]\ncommand = "theirs"\n', "holds something else"),
        (HOOK, '{"a": 1,}', "expected a key"),
        (HOOK, '{"hooks": {}, "hooks": {}}', "same key twice"),
        (HOOK, "[]", "top level"),
        (HOOK, '{"hooks": null}', "not a table"),
        (HOOK, "{} {}", "end of the file"),
        (HOOK, "{ /* open", "expected a key"),
        (HOOK, '{"a":' + "[" * 5000, "nested too deeply"),
        (HOOK.replace(syntax="json"), "{ // no comments here\n}", "line 1"),
    ],
    ids=lambda value: value[:30] if isinstance(value, str) else "",
)
def test_what_is_not_certain_is_not_edited(setting, text, cause):
    with pytest.raises(Uncertain, match=cause):
        added(text, setting)


@pytest.mark.parametrize(
    ("text", "left"),
    [
        ('["ours", "/b"]', '["/b"]'),
        ('["/a", "ours", "/b"]', '["/a", "/b"]'),
        ('[\n  "/a", # mine\n  "ours"]', '[\n  "/a" # mine\n  ]'),
        ('[\n  "ours", # why\n]', "[\n  # why\n]"),
    ],
)
def test_removal_keeps_what_the_user_has_put_around_a_setting(text, left):
    start = "[sandbox_workspace_write]\nwritable_roots = "
    assert removed(start + text, ROOTS.replace(value="ours"), 0) == start + left


def test_a_hook_with_a_tuned_timeout_is_still_the_same_hook():
    tuned = '{"hooks": {"Stop": [{"hooks": [{"command": "theirs"}]}, {"hooks": [{"command": "ours", "timeout": 1}]}]}}'
    assert is_present(tuned, HOOK)
    assert read(removed(tuned, HOOK, 0), "json", HOOK.keys) == [{"hooks": [{"command": "theirs"}]}]
