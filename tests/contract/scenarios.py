"""Scripted uses of the product. Each adds what it sees to the facts, and has a golden file of its own name.

A scenario asserts nothing: a step that goes differently changes the facts, and the comparison reports that.
"""

import sys

from contract import commands, one_line, servers
from contract.facts import Facts
from contract.release import HERE, Session
from contract.team_commands import team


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


def _command_line(play, as_json):
    return lambda product, facts: play(Session(product, facts, as_json))


SCENARIOS = {
    "arguments": arguments,
    "tools": servers.tools,
    "tool-calls": servers.tool_calls,
    "tool-calls-signing": one_line.signing_tools,
    "routes": servers.routes,
    "client": servers.client,
    **{
        f"{play.__name__}-{form}": _command_line(play, form == "json")
        for play in (
            commands.discussion,
            commands.protocols,
            commands.runners,
            commands.operating,
            commands.remote,
            team,
            one_line.signing,
            one_line.consulting,
        )
        for form in ("text", "json")
    },
}


def observe(name, product):
    facts = Facts()
    SCENARIOS[name](product, facts)
    return facts
