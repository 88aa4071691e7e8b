"""Scripted uses of the product. Each adds what it sees to the facts, and has a golden file of its own name.

A scenario asserts nothing: a step that goes differently changes the facts, and the comparison reports that.
"""

import json
import shlex
import sys

from contract.facts import Facts
from contract.release import HERE, Session
from support import CLOSE, PACKET
from support.mcp_client import Client

SEAT = "cmd:" + shlex.join([sys.executable, "-S", str(HERE / "stand_in.py"), "seat"])
IDENTITY = "--lab Anthropic --model claude-opus-5 --effort high"


def arguments(product, facts):
    for script, prefix in (("agent_chorus.py", ""), ("agent_chorus_client.py", "client ")):
        reader = [sys.executable, "-S", HERE / "read_parsers.py", product.script(script)[-1]]
        for command, declared in product.world.execute(reader).json.items():
            subject = f"{prefix}{command}".strip()
            facts.add(subject, "required")
            for argument in declared:
                _add_argument(facts, subject, argument)


def _add_argument(facts, subject, argument):
    if "one_of" in argument:
        facts.add(subject, "required", "|".join(argument["one_of"]))
        return
    name, default = argument["name"], argument["default"]
    facts.add(subject, "switches" if argument["takes"] == "switch" else "values", name)
    if argument["repeats"] or argument["takes"] == "values":
        facts.add(subject, "repeatable", name)
    if argument["required"]:
        facts.add(subject, "required", name)
    if default is not None:
        facts.add(subject, "defaults", f"{name}={default:g}" if isinstance(default, float) else f"{name}={default}")
    facts.add(subject, f"choices of {name}", *argument["choices"])


def tools(product, facts):
    world = product.world
    world.commit()
    lane = product.lane("ann")
    world.run("team", "join", "ann", cwd=lane)
    with Client(world, cwd=lane) as client:
        for tool in client.request("tools/list")["result"]["tools"]:
            name, schema = tool["name"], tool["inputSchema"]
            facts.add(name, "required", *schema.get("required", ()))
            facts.add(
                name, "hints", *(f"{hint}={is_so}" for hint, is_so in tool["annotations"].items() if "Hint" in hint)
            )
            for argument, rule in schema["properties"].items():
                facts.add(name, "arguments", *(f"{argument}:{kind}" for kind in _types(rule)))
                facts.add(name, f"choices of {argument}", *rule.get("enum", ()))
                if "default" in rule:
                    facts.add(name, "defaults", f"{argument}={json.dumps(rule['default'])}")


def _types(rule):
    kinds = [rule["type"]] if isinstance(rule["type"], str) else rule["type"]
    for kind in kinds:
        yield from (f"{item}[]" for item in _types(rule["items"])) if kind == "array" else [kind]


def start(run, number, arguments="", command="start", **options):
    env = {"AGENT2AGENT_ID_SEQUENCE": str(number), **options.pop("env", {})}
    return run(command, f"--subject 'Which lock?' --packet-file - {arguments}", stdin=PACKET, env=env, **options)


def discussion(run):
    run.world.commit()
    start(run, 100001, IDENTITY)
    one, two, talk = "--id 100001 --agent 1", "--id 100001 --agent 2", "--id 100001"
    run("join", f"{two} --show {IDENTITY}")
    run("ping", two)
    run("watch", f"{one} --timeout 0.01", case="timed out")
    run("send", f"{one} --message Mine.", case="out of turn")
    run("send", f"{two} --message Old. --expect-turn 7", case="stale")
    run("send", f"{two} --message 'See README.md:1 and gone.py:3.' --expect-turn 1 --idempotency-key k")
    run(
        "send", f"{two} --message 'See README.md:1 and gone.py:3.' --expect-turn 1 --idempotency-key k", case="replayed"
    )
    run("send", f"{two} --message Other. --idempotency-key k", case="key reused")
    run("watch", f"{one} --show")
    run("extend", f"{one} --question 'And NFS?' --done-condition 'A yes or a no.'")
    run("send", f"{two} --message No. --wait --timeout 0.01", case="waited in vain")
    run("steer", f"{talk} --message 'Be brief.' --turn-limit 20")
    run("invite", f"{talk} --agent 3 --reason 'A third view.'")
    run("status", talk)
    run("status", "--id 999999", case="not found")
    run("status", "--id 100001 --unknown", case="usage")
    run("read", talk)
    run("read", f"{talk} --max-chars 100", case="paged")
    run("list")
    run("steer", f"{talk} --next-agent 2")
    run("join", f"{two} --show")
    run("close", f"{two} --message", CLOSE)
    run("send", f"{one} --message Late.", case="closed")
    run("watch", one, case="closed")
    run("follow", talk)
    run("search", "flock")
    run("verify-citations", talk)
    run("export", f"{talk} --format json", case="json", prints_json=True)
    run("export", f"{talk} --format json --decision", case="decision as json", prints_json=True)
    run("export", f"{talk} --output ../talk.html")

    seats = shlex.join(["--seat", SEAT, "--seat", "claude"])
    start(run, 100002, f"{seats} --independent", "convene", env={"ANSWER_agent1": CLOSE})
    start(run, 100003, "--seat cmd:false --seat cmd:false", "convene", case="a seat fails")


def _command_line(play, as_json):
    return lambda product, facts: play(Session(product, facts, as_json))


SCENARIOS = {
    "arguments": arguments,
    "tools": tools,
    **{
        f"{play.__name__}-{form}": _command_line(play, form == "json")
        for play in (discussion,)
        for form in ("text", "json")
    },
}


def observe(name, product):
    facts = Facts()
    SCENARIOS[name](product, facts)
    return facts
