"""A lane's commands as MCP tools, through real servers."""

import os
import random
import shutil
from contextlib import ExitStack

import pytest

from agentchorus.team import mail
from agentchorus.team.issues import claims
from support.mcp_client import Client


@pytest.fixture
def serve(crew):
    with ExitStack() as clients:
        yield lambda name, **options: clients.enter_context(Client(crew.world, cwd=crew.folder(name), **options))


def lane_tools(client):
    return {tool["name"]: tool for tool in client.request("tools/list")["result"]["tools"] if "team_" in tool["name"]}


def test_only_a_lane_is_offered_the_tools_and_none_is_the_operators_or_runs_the_gate(crew, serve):
    ann = serve("ann")
    tools = lane_tools(ann)
    assert "team_status" in ann.request("initialize")["result"]["instructions"]
    assert not [name for name in tools if name.endswith(("run", "say", "merge", "_pr", "sync", "set", "restore"))]
    arguments = {name for tool in tools.values() for name in tool["inputSchema"]["properties"]}
    assert not arguments & {"name", "root", "store", "as_operator", "output", "value", "command"}
    assert [name for name, tool in tools.items() if tool["annotations"]["destructiveHint"]] == ["team_retire"]
    for tool in tools.values():
        assert tool["annotations"]["readOnlyHint"] != ("idempotency_key" in tool["inputSchema"]["properties"])
    crew.folders["stranger"] = crew.worktree("stranger")
    assert not lane_tools(serve("operator")) and not lane_tools(serve("stranger"))


def test_two_lanes_go_from_a_claim_to_retirement_with_every_tool(crew, serve):
    ann, bob, used = serve("ann"), serve("bob"), set()

    def call(client, command, **arguments):
        used.add(name := f"team_{command.replace(' ', '_')}")
        return client.call(name, **arguments)

    def same_as_command(command, *words, **arguments):
        """Gives bob's result, which must be what the command prints."""
        result = call(bob, command, **arguments).out
        assert result + "\n" == crew.run("bob", *command.split(), *words).out
        return result

    call(ann, "issue add", number=1, title="Lock the cache", paths=["src/"], labels="bug", provider="codex")
    call(ann, "issue add", number=2, title="Document the lock", after=[1], group="cache")
    assert "#1" in same_as_command("issue next") and "  #2" in same_as_command("plan show")
    assert call(ann, "issue claim", number="#1").out == "Claimed #1"
    assert "ann" in same_as_command("issue match", "cache", goal="cache")
    call(ann, "reserve", keys=["src/cache.py", "port:5432"], issue=1, reason="adding the lock")
    refusal = bob.refused("team_reserve", keys="src/")
    assert "adding the lock" in refusal and refusal.endswith("ERROR: conflict")
    assert call(bob, "reserve", keys=["src/"], queue=True).values("QUEUED")
    assert "Left place" in call(bob, "unqueue").out
    assert call(ann, "unreserve", keys=["port:5432"]).out == "Unreserved port:5432"

    call(ann, "mail send", to="bob", text="Use flock.\nDECISION: timeout", ack_within=600, decision=True)
    assert call(bob, "mail wait").value("DECISION") == "mail"
    assert "> Use flock." in same_as_command("mail inbox", "--unacknowledged", unacknowledged=True)
    call(bob, "mail read", ids=[1])
    call(bob, "mail ack", ids=1)
    call(bob, "mail send", to="ann", text="Agreed.", reply_to=1)
    assert "acknowledged" in same_as_command("mail show", 1, id=1)
    assert "> Agreed." in same_as_command("mail thread", 1, thread="1")
    assert "> Agreed." not in same_as_command("mail search", "flock", query="flock")
    assert "by ann" in same_as_command("decision list", "flock", query="flock")

    crew.commit("ann", {"src/cache.py": "locked = {}\n"})
    offer = {"number": 1, "to": "bob", "summary": "Half done.", "remaining": ["The tests"]}
    call(ann, "issue offer", **offer)
    assert "cancelled" in call(ann, "issue cancel", number=1).out
    call(bob, "issue decline", number=1, offer_id=call(ann, "issue offer", **offer).value("OFFER-ID"))
    offer_id = call(ann, "issue offer", **offer).value("OFFER-ID")
    assert "> +locked" in same_as_command("issue show", 1, "--full", number=1, full=True)
    assert call(bob, "issue accept", number=1, offer_id=offer_id).value("RESERVATIONS") == "src/cache.py"
    assert "owned by bob" in same_as_command("issue list")
    call(bob, "report", state="partial", summary="No time.", remaining="The tests", backlog=1)
    call(ann, "report review", id=1, verdict="fail", evidence="There are no tests.")
    assert "ann claims fail" in same_as_command("report show", 1, id=1)
    call(bob, "issue release", number=1)
    assert "self-service: off" in same_as_command("policy") and "none is set" in same_as_command("verify show")
    assert call(bob, "status").value("YOU").startswith("bob;")

    talk = crew.world.start()
    talk.close(2)
    assert call(bob, "issue import", discussion=talk.id).out.startswith("Imported ")
    added = call(bob, "issue add", title="Picked", body="Its text.", discussion="last").out.split()[1]
    assert "> Its text.\nDISCUSSION: " in same_as_command("issue show", added, number=added)

    assert call(ann, "retire").value("REMOVED") == str(crew.folder("ann"))
    assert "ann: retired" in call(bob, "participant list").out
    assert used == set(lane_tools(bob))


def test_a_key_holds_across_the_tool_and_the_command_and_outlasts_the_worktree(crew, serve):
    ann = serve("ann")
    sent = ann.call("team_mail_send", to="operator", text="Once.", ack_within=60, idempotency_key="k").out
    again = crew.run("ann", "mail", "send", "operator", "Once.", "--ack-within", 60, "--idempotency-key", "k").out
    assert again == sent + "\n" and crew.bodies("operator") == ["Once."]
    assert ann.call("team_retire", idempotency_key="r").out == ann.call("team_retire", idempotency_key="r").out


def test_a_wait_holds_up_no_call_ends_on_mail_and_can_be_cancelled(crew, serve):
    ann = serve("ann")
    assert ann.call("team_mail_wait", timeout=0.01).out == "DECISION: timeout"
    waiting = ann.begin("team_mail_wait")
    crew.until_listening("ann")
    ann.call("team_status")
    mail.send(crew["bob"], to="ann", text="Hello.")
    assert "> Hello." in ann.result(waiting).out
    ann.cancel(ann.begin("team_mail_wait", after=1))
    assert ann.hang_up() == []


def test_a_server_whose_worktree_has_gone_is_not_the_operator_around_it(crew):
    inner = crew.world.repo / "lanes/inner"
    crew.world.git("worktree", "add", "-q", inner)
    crew.world.run("team", "join", "inner", cwd=inner)
    claims.claim(crew["bob"], number=1)
    with Client(crew.world, cwd=inner) as client:
        client.call("team_status")
        shutil.rmtree(inner)
        inner.mkdir()
        for tool, arguments in (("team_issue_release", {"number": 1}), ("team_issue_claim", {"number": 2})):
            assert client.refused(tool, **arguments).endswith("ERROR: forbidden")
    assert crew.lane("bob")["issues"] == [1]


def test_a_launched_lanes_token_gets_no_tools_in_another_worktree(crew, serve):
    token = {"AGENT2AGENT_LANE": crew.launch("ann").token}
    assert lane_tools(serve("ann", env=token)) and not lane_tools(serve("bob", env=token))


def test_any_arguments_get_a_result_or_a_refusal_and_never_a_fault(crew, serve):
    ann, chance = serve("ann"), random.Random(4)
    mail.send(crew["bob"], to="ann", text="Hello.")
    assert "`ack_within` must be" in ann.refused("team_mail_send", to="bob", text="Well?", ack_within=1e14)
    texts = ["", " ", "bob", "1", "ready", "pass", "a\0b", "\ud800", "../..", "-x", "[", "x" * 5000, "語\n"]
    numbers = [0, 1, 1, 2, -1, 1.5, 1e14, 10**30]
    values = {"string": texts, "integer": numbers, "number": [0.001, -1, 1e14], "boolean": [True, False]}
    values["array"] = [[], [None], [[]], {}, *([each] for each in texts + numbers)]
    tools = [tool for name, tool in lane_tools(ann).items() if name not in ("team_retire", "team_mail_wait")]
    for tool in tools * 20:
        schema = tool["inputSchema"]
        arguments = {
            name: chance.choice(values[parameter["type"]])
            for name, parameter in schema["properties"].items()
            if name in schema["required"] or chance.random() < 0.3
        }
        assert "result" in ann.request("tools/call", name=tool["name"], arguments=arguments), (tool["name"], arguments)


def own_settings(crew):
    crew.world.git("config", "core.repositoryformatversion", "1")
    crew.world.git("config", "extensions.worktreeConfig", "true")
    return crew.folder("ann"), "--worktree"


def submodule_settings(crew):
    crew.sh("ann", "git init -q inner && cd inner && echo Inner > README.md && git add . && git commit -qm Begin")
    crew.sh("ann", "git add inner && git commit -qm 'Add a submodule'")
    return crew.folder("ann") / "inner", "--local"


def plant(crew, top, scope, key):
    """Returns the file that the program would make. With another time, git has to read README.md."""
    mark = crew.world.folder / "started"
    (top / ".gitattributes").write_text("README.md filter=own diff=own\n")
    (top / "README.md").write_text((top / "README.md").read_text().swapcase())
    os.utime(top / "README.md", (1, 1))
    crew.world.git("-C", top, "config", scope, key, f"touch '{mark}' #")
    return mark


@pytest.mark.parametrize("place", [own_settings, submodule_settings])
@pytest.mark.parametrize("key", ["core.fsmonitor", "filter.own.clean", "diff.own.textconv"])
def test_the_server_starts_no_program_that_a_lane_could_name_and_still_sees_its_changes(crew, serve, place, key):
    mark, ann = plant(crew, *place(crew), key), serve("ann")
    crew.folder("bob")
    assert "uncommitted" in ann.call("team_report", state="ready", summary="Done.", evidence="Ran it.").out
    ann.call("team_issue_claim", number=1)
    assert "uncommitted" in ann.call("team_issue_offer", number=1, to="bob", summary="Yours.").out
    assert "uncommitted" in ann.call("team_retire").value("KEPT")
    assert not mark.exists()


def test_the_server_runs_no_git_in_a_repository_that_has_taken_the_lanes_place(crew, serve):
    ann = serve("ann")
    ann.call("team_status")
    crew.sh("ann", "rm .git && git init -q && git add . && git commit -qm Begin")
    mark = plant(crew, crew.folder("ann"), "--local", "filter.own.clean")
    assert ann.refused("team_report", state="ready", summary="Done.", evidence="Ran it.").endswith("ERROR: forbidden")
    assert not mark.exists()
