"""The operator's settings: the policies and the gate. Any lane may read them."""

from __future__ import annotations

import re

from ..errors import Refusal
from ..text import clean
from ..timestamps import format_time
from . import attribution, settings
from .events import parse_span
from .requests import reads, writes

TYPE_CHECKING = False
if TYPE_CHECKING:
    from .ledger import Result, Transaction

_CHOICES = {"self-service": ("off", "on"), "attribution": ("allow", "refuse")}


@reads
def show(ledger: Transaction) -> Result:
    return {"policy": _all(ledger), "warnings": []}


@writes("policy")
def change(ledger: Transaction, *, name: str, value: str) -> Result:
    ledger.caller.as_operator("policy KEY VALUE")
    value, warnings = _checked(name, value), []
    ledger.insert("settings", name=name, value=value)
    if (name, value) == ("attribution", "allow"):
        attribution.remove_hook(ledger.team)
    elif name == "attribution":
        attribution.install_hook(ledger.team)
        if fault := attribution.hook_fault(ledger.team):
            warnings.append(f"{fault[0]}. To add the check, run: {fault[1]}")
    ledger.log("policy_set", name=name, value=value)
    return {"policy": _all(ledger), "warnings": warnings}


@writes("verify set")
def set_gate(ledger: Transaction, *, command: str) -> Result:
    ledger.caller.as_operator("verify set")
    command = clean(command, "the gate's command")
    ledger.insert("settings", name="gate", value=command)
    ledger.log("gate_set")
    return {"command": command, "last_run": None}


@reads
def show_gate(ledger: Transaction) -> Result:
    last = ledger.row("SELECT * FROM gate_runs ORDER BY id DESC LIMIT 1")
    about = last and {name: last[name] for name in ("lane", "head", "base", "status", "output")}
    return {"command": settings.gate(ledger), "last_run": last and about and {**about, "ts": format_time(last["at"])}}


def _all(ledger: Transaction) -> dict[str, str]:
    return {name: settings.policy(ledger, name) for name in settings.POLICIES}


def _checked(name: str, value: str) -> str:
    if name not in settings.POLICIES:
        raise Refusal("invalid", f"there is no policy {name[:40]!r}", f"Choose one of {', '.join(settings.POLICIES)}.")
    if name in _CHOICES:
        if value not in _CHOICES[name]:
            raise Refusal("invalid", f"{name} cannot be {value[:40]!r}", f"Choose {' or '.join(_CHOICES[name])}.")
        return value
    return re.sub(r"\.0$", "", str(parse_span(value)))
