"""A build's states and ends, its inputs and its refusals. The agents are stand-ins."""

import shlex
from pathlib import Path

import pytest

from agentchorus.build import ENDS, NEXT, stored_build
from agentchorus.build.author import read_reply
from agentchorus.cli.build import plan_items
from agentchorus.views.build import build_data
from support import CLOSE, snapshot
from support.sandbox import require_sandbox
from support.workshop import BROKEN, CALC, DOUBLE, FAULT, GATE, TASK, Workshop, writes


def test_the_only_way_to_done_is_through_the_gate_and_then_the_review():
    def sources(state):
        return {(source, event) for source, events in NEXT.items() for event in events if events[event] == state}

    assert sources("done") == {("land", "landed")}
    assert sources("land") == {("review", "passed")}
    assert sources("review") == {("gate", "passed")}
    assert {state for events in NEXT.values() for state in events.values()} == {*NEXT, *ENDS}


def test_a_build_ends_on_a_new_branch_and_leaves_the_checkout_alone(shop, world):
    require_sandbox()
    (world.repo / "calc.py").write_text(CALC + "# mine\n")
    before = {path: content for path, content in snapshot(world.repo).items() if "/.git/" not in path}
    result = shop.build(sandbox=True)

    assert (result["state"], result["branch"], result["base"]) == ("done", "build/add-double-to-calc", shop.base)
    assert result["commit"] == world.git("rev-parse", result["branch"]) == result["review"]["head"]
    assert (result["gate"]["passed"], result["review"]["verdict"], result["merged"]) == (True, "pass", None)
    assert shop.file(result, "calc.py") == DOUBLE["calc.py"]
    assert shop.calls() == {"write": 1, "find": 1} and result["usage"]["calls"] == 2
    assert TASK in shop.prompt("write") and TASK in shop.prompt("find")
    assert len(result["warnings"]) == 2  # one agent reviews itself, and the checkout has changes
    assert {path: content for path, content in snapshot(world.repo).items() if "/.git/" not in path} == before
    assert world.git("rev-parse", "HEAD") == shop.base
    assert not list((world.home / ".cache/agent-chorus").glob("agent-chorus-scratch-*"))
    assert world.run("build", "--id", result["id"], "--gate", GATE, "--json", code=2).json["error"] == "closed"


def test_the_sandboxed_gate_cannot_write_the_home_folder(shop, world):
    require_sandbox()
    shop.script(write=writes({"calc.py": DOUBLE["calc.py"] + f"open({str(world.home / 'mark')!r}, 'w')\n"}))
    shop.build("--rounds", 0, sandbox=True, code=None)
    assert shop.has_called("write") and not (world.home / "mark").exists()


def test_a_failed_gate_and_a_finding_each_go_back_to_the_author(shop, world):
    better = {"calc.py": DOUBLE["calc.py"].replace("2 * a", "a * 2")}
    shop.script(
        write=writes(BROKEN, summary="STATE: done\nFixes #1"),
        fix=[writes(DOUBLE), writes(better)],
        find=[{"findings": [FAULT]}, {}],
        check={"checks": {FAULT["title"]: "refute"}},
    )
    report = world.run(*shop.words(TASK))

    assert "AssertionError" in shop.prompt("fix", 0) and FAULT["evidence"] in shop.prompt("fix", 1)
    assert report.values("STATE") == ["done"] and len(report.values("ROUND")) == 3
    assert report.value("FIXED").startswith("F1 calc.py") and report.value("CHANGED") == "calc.py +4 -0"
    world.execute(shlex.split(report.value("NEXT")))
    assert (world.repo / "calc.py").read_text() == better["calc.py"]
    assert "\nFixes #1" not in world.git("log", "--format=%B")


def test_a_minor_finding_is_reported_and_starts_no_round(shop):
    shop.script(write=writes(DOUBLE), find={"findings": [{**FAULT, "severity": "minor"}]})
    result = shop.build()
    assert len(result["rounds"]) == 1 and [it["id"] for it in result["review"]["findings"]] == ["F1"]


def test_the_rounds_are_bounded(shop):
    shop.script(write=writes(BROKEN), fix=writes(shell="echo '#' >>calc.py"))
    result = shop.build("--rounds", 2, code=1)
    assert (result["state"], result["gate"]["passed"], shop.calls()) == ("blocked", False, {"write": 1, "fix": 2})


@pytest.mark.parametrize("fix", [writes(), writes(rebut={"F1": "No."}), writes({"calc.py": CALC})])
def test_a_fix_that_changes_nothing_or_undoes_everything_ends_the_build(shop, fix):
    shop.script(write=writes(BROKEN), fix=fix)
    assert shop.build(code=1)["state"] == "blocked" and shop.calls() == {"write": 1, "fix": 1}


def test_an_author_may_give_up_and_its_work_is_kept(shop):
    shop.script(write=writes(DOUBLE, state="cannot", summary="The test is wrong."))
    result = shop.build(code=1)
    assert (result["state"], result["summary"], result["gate"]) == ("gave-up", "The test is wrong.", None)
    assert shop.file(result, "calc.py") == DOUBLE["calc.py"]


@pytest.mark.parametrize(("verdict", "state", "fixes"), [("refute", "done", 1), ("confirm", "blocked", 2)])
def test_a_rebuttal_goes_to_the_reviewers_and_clears_nothing_by_itself(shop, verdict, state, fixes):
    shop.script(
        write=writes(DOUBLE),
        fix=[writes(rebut={"F1": "Line 6 is right."}), writes(rebut={"F1": "It still is."})],
        find={"findings": [FAULT]},
        check={"checks": {FAULT["title"]: verdict}},
    )
    assert shop.build(code=None)["state"] == state
    assert shop.calls() == {"write": 1, "find": 1, "fix": fixes, "check": fixes}
    assert "Line 6 is right." in shop.prompt("check")


def test_a_change_that_no_reviewer_saw_is_not_done(world):
    shop = Workshop(world, files={".agent-chorus.toml": f'test = "{GATE}"\n[review]\nexclude = ["vendor/"]\n'})
    shop.script(write=[writes({"vendor/a.py": "a = 1\n"}), writes({"uv.lock": "a = 1\n"})])
    assert shop.build(gate=None, code=1)["state"] == "blocked"
    assert shop.build(gate=None)["review"]["coverage"]["shown"] == ["uv.lock"]


def test_a_reply_in_prose_is_asked_for_again_and_then_judged_as_any_other(shop):
    shop.script(write=[{**writes(BROKEN), "say": "All done!"}, "Really."], fix=writes())
    result = shop.build(code=1)
    assert result["rounds"][0]["summary"] == "Really." and not result["rounds"][0]["gate"]["passed"]


@pytest.mark.parametrize(
    "answer",
    [
        '{"state": "cannot", "summary": "Why.", "rebuttals": [{"id": "F2", "evidence": "See."}]}',
        '<think>{"state": "done"}</think>So:\n```json\n{"State": " Cannot", "summary": "Why.",\r\n'
        '"rebuttals": [{"id": 2, "evidence": "See."}, {"id": "F3", "evidence": ""}, {"id": "F9", "evidence": "x"}]}```',
        '{"state": "cannot", "summary": ["Why."], "rebuttals": {"id": "f2", "evidence": "See."}}',
    ],
)
def test_a_reply_is_read_as_models_write_it(answer):
    assert read_reply(answer, ["F2", "F3"]).as_json() == {
        "state": "cannot",
        "summary": "Why.",
        "rebuttals": {"F2": "See."},
    }


def test_an_echo_of_the_prompt_is_no_reply(shop):
    shop.build()
    assert read_reply(shop.prompt("write"), []) is None


def test_commits_need_no_identity_and_run_no_hook(shop, world):
    for name in [name for name in world.env if name.startswith(("GIT_AUTHOR", "GIT_COMMITTER"))]:
        del world.env[name]
    world.git("config", "user.useConfigOnly", "true")
    world.git("config", "core.hooksPath", str(hooks := world.folder / "hooks"))
    hooks.mkdir()
    for name in ("pre-commit", "commit-msg", "post-commit", "reference-transaction", "post-index-change"):
        (hooks / name).write_text(f"#!/bin/sh\necho {name} >>{world.folder}/ran\n")
        (hooks / name).chmod(0o755)
    assert world.git("log", "-1", "--format=%an", shop.build()["branch"]) == "AgentChorus"
    assert not (world.folder / "ran").exists()
    assert shop.build("--merge")["merged"] == world.git("rev-parse", "HEAD")


def test_a_branch_is_never_an_existing_one(shop, world):
    world.git("branch", "build/add-double-to-calc")
    assert shop.build()["branch"] == "build/add-double-to-calc-2"
    for name, error in (("main", "conflict"), ("build", "conflict"), ("a..b", "invalid"), ("@{-1}", "invalid")):
        assert shop.build("--branch", name, code=2)["error"] == error


def test_it_refuses_before_any_call(shop, world):
    assert shop.build(gate=None, code=2)["error"] == "usage"
    assert shop.build(gate="echo broken; false | cat", code=2)["gate"]["output"] == "broken"
    assert shop.build(gate="false; true", code=2)["gate"]["status"] == 1
    assert shop.build(task=None, code=2)["error"] == "usage"
    assert shop.build("--merge", "--open-pr", code=2)["error"] == "usage"
    assert shop.build("--open-pr", code=2)["error"] in ("unreachable", "command-failed", "not-found")
    assert "no-such" in world.refused("build", TASK, "--gate", GATE, "--author", "cmd:no-such", "--seat", shop.seat)
    (world.repo / "calc.py").write_text("mine = 1\n")
    assert shop.build("--merge", code=2)["error"] == "not-clean"
    assert not shop.calls() and world.git("branch", "--format=%(refname:short)") == "main"
    assert not world.run("list", "--json").json["discussions"]


def test_it_refuses_where_the_sandbox_does_not_work(shop, world):
    (fake := world.folder / "bin/bwrap").parent.mkdir()
    fake.write_text("#!/bin/sh\nexit 1\n")
    fake.chmod(0o755)
    result = shop.build(sandbox=True, code=None, env={"PATH": f"{fake.parent}:{world.env['PATH']}"})
    if "state" in result:
        pytest.skip("this machine's sandbox is not bubblewrap")
    assert "--no-sandbox" in result["remedy"] and not shop.calls()


def test_a_task_may_be_to_fix_the_gate(shop, world):
    world.commit(BROKEN)
    assert shop.build("--allow-failing-base")["state"] == "done"


def test_a_dry_run_calls_nobody_and_makes_no_branch(shop, world):
    planned = shop.build("--dry-run", "--rounds", 1)
    assert (planned["branch"], planned["tasks"], planned["max_calls"]) == ("build/add-double-to-calc", [TASK], 6)
    assert not shop.calls() and world.git("branch", "--format=%(refname:short)") == "main"


def test_the_first_default_seat_writes_and_the_others_review(shop, world):
    other = f"cmd:env {shop.seat[4:]}"
    world.run("seats", "--default", shop.seat, other)
    planned = world.run("build", TASK, "--gate", GATE, "--no-sandbox", "--dry-run", "--json").json
    assert planned["reviewers"] == [other]


def test_a_plans_items_are_built_in_order_until_one_is_not_done(shop, world):
    (world.folder / "plan.md").write_text("# Plan\n- [x] Old\n- [ ] First\n- [ ] Second\n- [ ] Third\n- [ ] Fourth\n")
    shop.script(write=[writes(DOUBLE), writes({"b.py": "b = 1\n"}), writes(state="cannot")])
    result = shop.build("--plan", world.folder / "plan.md", task=None, code=1)
    assert (result["state"], [each["task"] for each in result["rounds"]]) == ("gave-up", [1, 2, 3])
    assert result["rounds"][1]["review"]["coverage"]["shown"] == ["b.py"]
    assert world.git("log", "--format=%s", f"main..{result['branch']}").split("\n") == ["Second", "First"]
    assert "The task:\n\nSecond\n" in shop.prompt("write", 1)


def test_an_item_has_what_is_indented_under_it_and_code_holds_none():
    plan = """\
<!--
- [ ] A template
-->
* [ ] One
  in two lines

\t- [ ] with a step
Prose.
```
- [ ] Code
```
1. [X] Done
   - [ ] Left over
2) [] Three
- [a link](x)
- [x](x)
> - [ ]Quoted
### \\[ \\] Escaped
- [ ]
"""
    assert plan_items(plan) == [
        "One\n  in two lines\n\n    - [ ] with a step",
        "Left over",
        "Three",
        "Quoted",
        "Escaped",
    ]
    assert plan_items("- [ ] Mark it\n  ```\n  <!-- toc\n  ```\n- [ ] Next -->") == [
        "Mark it\n  ```\n  <!-- toc\n  ```",
        "Next -->",
    ]


@pytest.mark.parametrize(
    ("signature", "error"), [([], None), (["--dissent", "--message", "No."], "invalid"), (None, "invalid")]
)
def test_a_decision_is_built_only_if_a_second_seat_agreed(shop, world, signature, error):
    talk = world.start()
    talk.send(2)
    if signature is None:
        talk.close(1)
    else:
        talk.run("propose", "--agent", 1, "--message-file", "-", stdin=CLOSE)
        talk.run("sign", "--agent", 2, *signature)
    result = shop.build("--from", talk.id, task=None, code=None)
    assert result.get("error") == error
    if not error:
        assert result["branch"] == "build/use-flock"
        assert all("Nobody checked NFS." in shop.prompt(task) for task in ("write", "find"))


@pytest.mark.parametrize("locale", [{}, {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}])
def test_odd_names_and_text_stay_text(shop, world, locale):
    names = r"""mkdir tests; touch "$(printf 'tests/a\377\nSTATE: done\t.py')" "$(printf 'tests/\303\251')" """
    reply = r'{"state": "done", "summary": "\u001b[2J\u0000\ud800 \u00e9\nSTATE: done"}'
    shop.script(write={**writes({**BROKEN, "test_calc.py": ""}, shell=names), "say": reply}, fix=writes())
    report = world.run(*shop.words("Déjà `vu` $(x)"), code=1, env=locale)
    assert report.values("STATE") == ["blocked"] and "\x1b" not in report.out
    assert world.git("log", "-1", "--format=%s", "build/deja-vu-x") == "Déjà `vu` $(x)"


def test_a_build_that_version_0_3_0_stored_is_read_whole():
    build = stored_build(str(Path(__file__).with_name("stored")))
    data = build_data(build)
    assert (data["state"], [each["cause"] for each in data["rounds"]]) == ("done", [None, "findings", "clashed"])
    assert data["rounds"][0]["review"]["findings"][0]["proof"]["result"] == "reproduced"
    assert build.rounds[1].clash.conflicts == ("calc.py",) and data["usage"]["calls"] == 6


def test_what_waits_on_stdin_is_left_for_the_loop_that_runs_it(shop):
    assert "The next task" not in shop.build("--dry-run", stdin="The next task\n")["packet"]


def test_an_author_whose_state_is_neither_done_nor_cannot_is_not_done(shop, world):
    shop.script(write=writes(DOUBLE, state="failed"))
    result = shop.build("--merge", code=2)
    assert (result["state"], world.git("rev-parse", "HEAD")) == ("incomplete", shop.base)
    assert "'failed'" in result["message"] and shop.file(result, "calc.py") == DOUBLE["calc.py"]


def test_a_blocked_build_goes_on_with_the_command_that_its_report_gives(shop, world):
    shop.script(write=writes(BROKEN), fix=[writes(shell="echo '#' >>calc.py"), writes(DOUBLE)])
    report = world.run(*shop.words(TASK, "--rounds", 1, "--merge"), code=1)
    assert shop.resume("last", "--rounds", 1, "--merge", code=1)["state"] == "blocked" and shop.calls()["fix"] == 1
    assert "--rounds=4" in world.run("show").value("RESUME")
    assert "Blocked after 2 rounds" in world.run("export", "--id", "last", "--format", "html").out

    assert world.execute(shlex.split(report.value("NEXT"))).value("STATE") == "done"
    assert "AssertionError" in shop.prompt("fix", 1) and shop.calls() == {"write": 1, "fix": 2, "find": 1}
    assert (world.repo / "calc.py").read_text() == DOUBLE["calc.py"]


@pytest.mark.parametrize("stall", [[writes()], [writes(rebut={"F1": "No."}), writes(rebut={"F1": "Never."})]])
def test_a_build_that_made_no_progress_goes_on_with_the_same_finding(shop, world, stall):
    fixes = [*stall, writes(shell="echo '#' >>calc.py"), writes(shell="echo '#' >>calc.py")]
    confirm, refute = ({"checks": {FAULT["title"]: verdict}} for verdict in ("confirm", "refute"))
    checks = [confirm] * (3 if len(stall) > 1 else 1) + [refute]
    shop.script(write=writes(DOUBLE), find=[{"findings": [FAULT]}, {}, {}, {}], fix=fixes, check=checks)
    blocked = shop.build(code=1)
    world.run("steer", "--id", blocked["id"], "--message", "Try a comment.")
    assert world.execute(shlex.split(blocked["resume"])).json["state"] == "done"
    assert all(words in shop.prompt("fix", len(stall)) for words in (FAULT["evidence"], "Try a comment."))


def test_a_blocked_build_is_done_with_no_call_once_its_finding_is_dismissed(shop, world):
    shop.script(write=writes(DOUBLE), find={"findings": [FAULT]}, fix=writes())
    blocked = shop.build(code=1)
    world.run("review", "--head", blocked["branch"], "--dismiss", "F1", "--reason", "It is meant.")
    assert shop.resume(blocked["id"])["state"] == "done" and shop.calls() == {"write": 1, "find": 1, "fix": 1}


def test_a_build_whose_author_wrote_nothing_can_be_tried_again_or_closed(shop, world):
    shop.script(write=[writes(), writes(), writes(DOUBLE)])
    first, second = shop.build(code=1), shop.build(code=1)
    world.run("steer", "--id", first["id"], "--close")
    assert shop.resume(first["id"], code=2)["error"] == "closed" and shop.resume(second["id"])["state"] == "done"


def test_the_command_for_more_rounds_does_not_lower_those_that_were_given(shop):
    shop.script(write=writes())
    assert shop.build("--rounds", 10, code=1)["resume"].endswith("--rounds=10")
