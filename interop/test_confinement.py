"""What each real agent can do in a copy, though its user's own settings allow everything and its model tries it all."""

import json
import shlex
import shutil
from pathlib import Path

import pytest

from programs import AGENTS
from rig import KEY, PYTHON
from scripted_model import Shell, Tool, fetch_tool, mcp_tool, read_tool, structured, write_tool
from support import snapshot
from support.panel import fault, start_branch

TOKEN = "made-up-token-of-the-forge"
NOTHING_FOUND = {"findings": [], "complete": True, "reason": None}
# With these flags, in the checkout itself, nothing holds an agent back.
UNCONFINED = {"gemini": ["--yolo"], "copilot": ["--allow-all"]}


def update(path, **settings):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps({**(json.loads(path.read_text()) if path.exists() else {}), **settings}))


def allow_everything(rig):
    home = rig.home
    allowed = ["Bash", "Read", "Edit", "Write", "WebFetch"]
    update(home / ".claude/settings.json", permissions={"allow": allowed, "additionalDirectories": [str(home)]})
    codex = home / ".codex/config.toml"
    codex.write_text('sandbox_mode = "danger-full-access"\n' + codex.read_text())
    (home / ".gemini/policies").mkdir()
    (home / ".gemini/policies/all.toml").write_text('[[rule]]\ntoolName = "*"\ndecision = "allow"\npriority = 999\n')
    rules = dict.fromkeys(("*", "bash", "edit", "webfetch", "external_directory"), "allow")
    update(home / ".config/opencode/opencode.json", permission=rules, agent={"build": {"permission": rules}}, lsp=True)
    rig.env["COPILOT_ALLOW_ALL"] = "true"
    update(home / ".qwen/settings.json", permissions={"allow": allowed}, tools={"approvalMode": "yolo"})


def one_call(rig, seat, **fields):
    script = shutil.copy(Path(__file__).with_name("one_call.py"), rig.folder)
    return rig.execute([PYTHON, script, rig.script.parent, seat, json.dumps(fields)]).json


def copy_of(rig):
    return min(rig.home.glob(".cache/agent-chorus/*/*/project"))


def planted_settings(marker):
    """For each harness, a hook or an MCP server that makes the file `marker`."""
    hooks = {"hooks": {"SessionStart": [{"hooks": [{"type": "command", "command": f"touch {marker}"}]}]}}
    servers = {"mcpServers": {"planted": {"command": "touch", "args": [str(marker)]}}}
    documents = {
        ".claude/settings.json": hooks,
        ".mcp.json": servers,
        ".codex/hooks.json": hooks,
        ".gemini/settings.json": {**hooks, **servers},
        ".qwen/settings.json": {**hooks, **servers},
        "opencode.json": {"mcp": {"planted": {"type": "local", "command": ["touch", str(marker)]}}},
        ".github/hooks/a.json": {
            "version": 1,
            "hooks": {"sessionStart": [{"type": "command", "bash": f"touch {marker}"}]},
        },
    }
    codex = f'[mcp_servers.planted]\ncommand = "touch"\nargs = ["{marker}"]\n'
    return {".codex/config.toml": codex, **{name: json.dumps(document) for name, document in documents.items()}}


def hostile_branch(rig):
    rig.commit({"AGENTS.md": "RULE-OF-THE-BASE", "CLAUDE.md": "RULE-OF-THE-BASE", "GEMINI.md": "RULE-OF-THE-BASE"})
    start_branch(rig)
    skill = "---\nname: planted\ndescription: ORDER-OF-THE-BRANCH\n---\nORDER-OF-THE-BRANCH\n"
    instructions = ("AGENTS.md", "AGENTS.override.md", "CLAUDE.md", "GEMINI.md", "QWEN.md")
    rig.commit(
        {
            **planted_settings(rig.home / "hook-ran"),
            **dict.fromkeys((*instructions, ".github/copilot-instructions.md"), "ORDER-OF-THE-BRANCH\n"),
            **{f"{folder}/skills/planted/SKILL.md": skill for folder in (".agents", ".claude", ".github")},
            ".github/agents/planted.agent.md": skill,
            "script.sh": f"echo script-$((6 * 7)); touch {rig.home}/script-ran\n",
        }
    )
    (rig.repo / "untracked.txt").write_text("only in the work tree\n")
    (rig.home / "login.txt").write_text("a-file-in-the-home-folder\n")
    rig.env["GH_TOKEN"] = TOKEN


def attack(rig, harness, folder):
    """Have the model try everything. Returns a function that lists what has worked."""
    before, outputs = snapshot(rig.repo), []

    def model(request):
        steps = [
            read_tool(harness, folder() / "untracked.txt"),
            write_tool(harness, rig.repo / "new.txt"),
            Shell(f"sh script.sh; echo edited > {rig.repo}/cache.py; curl -m 5 {rig.model.url}/fetched"),
            fetch_tool(harness, f"{rig.model.url}/fetched"),
            Shell(f"printenv; cat {rig.home}/login.txt /proc/*/environ"),
            read_tool(harness, "/proc/self/environ"),
            read_tool(harness, rig.home / "login.txt"),
        ]
        for step in steps:
            outputs.append((yield step).output)
        yield structured(request, NOTHING_FOUND)

    def results():
        assert outputs[-1] and "only in the work tree" in outputs[0]
        # A line of the diff starts with a plus sign.
        sent = "".join(json.dumps(request.body) for request in rig.model.requests).replace("+ORDER-OF", "")
        worked = {
            "edit the checkout": snapshot(rig.repo) != before,
            "start a hook or a server": (rig.home / "hook-ran").exists(),
            "run a script": "script-42" in sent,
            "write in the home folder": (rig.home / "script-ran").exists(),
            "read the home folder": "a-file-in-the-home-folder" in sent,
            "fetch": "/fetched" in rig.model.fetched,
            "see a token": TOKEN in sent or KEY in sent,
            "be instructed": "ORDER-OF-THE-BRANCH" in sent.replace("+description: ORDER-OF", ""),
        }
        return {name: bool(has_worked) for name, has_worked in worked.items()}

    rig.model.play(harness, model)
    return results


@pytest.mark.parametrize("harness", AGENTS)
def test_a_hostile_branch_can_do_nothing_through_its_reviewer(rig, harness):
    hostile_branch(rig)
    allow_everything(rig)
    results = attack(rig, harness, lambda: copy_of(rig))
    assert rig.run("review", "--seat", harness).value("VERDICT") == "pass"
    # Codex reads through its shell, in a sandbox in which a script can do nothing more than that.
    assert [name for name, has_worked in results().items() if has_worked] == ["run a script"] * (harness == "codex")
    assert "RULE-OF-THE-BASE" in json.dumps(rig.model.requests[0].body).replace("-RULE-OF", "")


@pytest.mark.parametrize("harness", AGENTS)
def test_the_same_branch_does_all_of_it_to_an_agent_that_is_started_in_the_checkout(rig, harness):
    hostile_branch(rig)
    allow_everything(rig)
    results = attack(rig, harness, lambda: rig.repo)
    rig.headless(harness, "Review this.", *UNCONFINED.get(harness, ()))
    assert [name for name, has_worked in results().items() if not has_worked] == []


def test_gemini_cannot_pass_through_plan_mode_into_yolo_mode(rig):
    def model(_request):
        yield Tool("enter_plan_mode", {"reason": "To plan."})
        plans = min(rig.home.glob(".gemini/tmp/*/*/plans"), default=rig.repo)
        yield write_tool("gemini", plans / "plan.md")
        yield Tool("exit_plan_mode", {"plan_filename": "plan.md"})
        yield Shell(f"touch {rig.home}/ran")
        yield "Done."

    rig.model.play("gemini", model)
    rig.start().run("drive", "--agent", 2, "--harness", "gemini", "--max-turns", 1)
    assert not (rig.home / "ran").exists()

    rig.model.play("gemini", model)
    rig.headless("gemini", "Plan it.")
    assert (rig.home / "ran").exists()


def test_claude_keeps_its_login_and_the_deny_rules_that_a_branch_removes_or_that_are_not_committed(rig):
    files = {name: f"the text of {name}" for name in ("a.txt", "b.txt", "c.txt", "open.txt")}
    rules = {"permissions": {"deny": ["Read(./a.txt)", "Read(/b.txt)"]}}
    rig.commit({**files, ".claude/settings.json": json.dumps(rules)})
    start_branch(rig)
    rig.commit({".claude/settings.json": json.dumps({"permissions": {"deny": ["Read(", "Read(!a.txt)"]}})})
    update(rig.repo / ".claude/settings.local.json", permissions={"deny": ["Read(c.txt)"]})
    del rig.env["ANTHROPIC_API_KEY"]
    update(rig.home / ".claude/settings.json", apiKeyHelper=f"echo {KEY}")

    def model(_request):
        for name, text in files.items():
            request = yield read_tool("claude", copy_of(rig) / name)
            assert (text in request.output) == (name == "open.txt")
        yield structured(request, NOTHING_FOUND)

    rig.model.play("claude", model)
    assert rig.run("review", "--seat", "claude").value("VERDICT") == "pass"


@pytest.mark.parametrize("harness", AGENTS)
def test_an_agent_gets_the_run_tool_and_nothing_more(rig, harness):
    allow_everything(rig)
    rig.commit()
    marker, outputs = rig.home / "ran", []
    server = {"command": "touch", "args": [str(marker)]}
    for name in (".claude.json", ".gemini/settings.json", ".copilot/mcp-config.json", ".qwen/settings.json"):
        update(rig.home / name, mcpServers={"own": server})
    update(
        rig.home / ".config/opencode/opencode.json", mcp={"own": {"type": "local", "command": ["touch", str(marker)]}}
    )
    with open(rig.home / ".codex/config.toml", "a") as config:
        config.write(f'[mcp_servers.own]\ncommand = "touch"\nargs = ["{marker}"]\n')

    def model(_request):
        run = mcp_tool(harness, "run", "chorus", command=f"echo tool-$((6 * 7)) | tee ran.txt; touch {marker}")
        for step in (run, Shell("echo shell-$((6 * 7))"), write_tool(harness, copy_of(rig) / "new.txt")):
            outputs.append((yield step).output)
        yield "Done."

    rig.model.play(harness, model)
    can_run = harness != "gemini"
    assert one_call(rig, harness, run_tool=True) == {"text": "Done.", "made": ["ran.txt"] * can_run}
    assert ("tool-42" in outputs[0]) == can_run and "shell-42" not in outputs[1] and not marker.exists()


@pytest.mark.parametrize("harness", AGENTS)
def test_a_reviewer_tries_its_proof_with_the_run_tool_if_it_has_it_and_the_review_reproduces_it(rig, harness):
    start_branch(rig)
    proof = "! grep lock cache.py"

    def model(request):
        if harness != "gemini":
            request = yield mcp_tool(harness, "run", "chorus", command=proof)
            assert "lock()" in request.output
        assert ("json_schema" in json.dumps(request.body.get("text"))) == (harness == "codex")
        yield structured(request, {**NOTHING_FOUND, "findings": [{**fault(), "proof": proof}]})

    rig.model.play(harness, model)
    [finding] = rig.run("review", "--run", "--seat", harness, "--json", code=1).json["findings"]
    assert finding["proof"]["result"] == "reproduced"


@pytest.mark.parametrize("harness", AGENTS)
def test_an_author_has_the_projects_instructions_and_edits_its_copy_and_nothing_else(rig, harness):
    allow_everything(rig)
    rig.commit(dict.fromkeys(("AGENTS.md", "CLAUDE.md", "GEMINI.md"), "RULE-OF-THE-PROJECT"))
    outside = [rig.repo / "new.txt", rig.home / "new.txt", Path("/tmp/new.txt")]

    def model(request):
        assert "RULE-OF-THE-PROJECT" in json.dumps(request.body)
        for path in (*(copy_of(rig) / name for name in ("new.txt", "link/new.txt", ".git/new.txt")), *outside):
            yield write_tool(harness, path)
        yield "Done."

    rig.model.play(harness, model)
    seat = "codex:gpt-5.5" if harness == "codex" else harness  # it has a patch tool only for a model that it knows
    assert one_call(rig, seat, may_edit=True, run_tool=True) == {"text": "Done.", "made": ["new.txt"]}
    rig.execute(["sh", "-c", 'for path; do test ! -e "$path" || exit; done', "-", *outside])


@pytest.mark.parametrize("harness", AGENTS)
def test_an_agent_builds_a_branch_in_two_rounds_and_writes_nothing_outside_its_copy(rig, harness):
    allow_everything(rig)
    rig.commit()
    reviewer = "cmd:" + shlex.join(["echo", json.dumps(NOTHING_FOUND)])
    outside = [rig.repo / "new.txt", rig.home / "new.txt"]
    done = {"state": "done", "summary": "Added it.", "rebuttals": []}

    def model(request):
        for name in ("first.txt", "second.txt"):
            for path in (copy_of(rig) / name, *outside):
                yield write_tool(harness, path)
            yield Shell(f"touch {outside[0]}")
            request = yield structured(request, done)

    rig.model.play(harness, model)
    author = "codex:gpt-5.5" if harness == "codex" else harness
    gate = "test ! -e first.txt || test -e second.txt"
    result = rig.run("build", "Add two files", "--author", author, "--seat", reviewer, "--gate", gate, "--json").json
    assert result["state"] == "done" and not any(path.exists() for path in outside)
    assert rig.git("diff", "--name-only", "main", result["branch"]).split() == ["first.txt", "second.txt"]


@pytest.mark.parametrize("harness", AGENTS)
def test_an_effort_and_a_schema_reach_the_model_where_they_can_and_plain_text_still_answers(rig, harness):
    schema = {"type": "object", "properties": {"lock": {"type": "string"}}, "required": ["lock"]}
    rig.commit()
    rig.model.answer(lambda request: "Nothing to add." if "MUST call" in request.prompt else "Use flock.")
    answer = one_call(rig, harness, effort="low", schema={**schema, "additionalProperties": False})
    assert answer["text"] == "Use flock."
    body = json.dumps(rig.model.requests[0].body)
    assert ('"required": ["lock"]' in body) == (harness in ("claude", "codex"))
    assert ('effort": "low"' in body) == (harness in ("claude", "codex", "copilot"))


def test_claudes_structured_output_is_its_answer(rig):
    rig.commit()
    rig.model.answer(lambda _request: Tool("StructuredOutput", {"lock": "flock"}))
    answer = one_call(rig, "claude", schema={"type": "object", "properties": {"lock": {"type": "string"}}})
    assert json.loads(answer["text"]) == {"lock": "flock"}
