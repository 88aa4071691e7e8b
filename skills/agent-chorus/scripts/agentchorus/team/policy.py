"""The operator's settings: the policies and the gate. Any lane may read them."""

from __future__ import annotations

import re

from ..errors import Refusal
from ..timestamps import parse_span
from . import attribution
from .operations import reads, writes
from .schema import POLICIES

TYPE_CHECKING = False
if TYPE_CHECKING:
    from . import results
    from .ledger import Transaction

_CHOICES = {"self-service": ("off", "on"), "attribution": ("allow", "refuse"), "require-review": ("off", "on")}


@reads
def show(ledger: Transaction) -> results.Policies:
    return {"policy": _all(ledger), "warnings": []}


@writes("policy")
def change(ledger: Transaction, *, name: str, value: str) -> results.Policies:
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


def _all(ledger: Transaction) -> dict[str, str]:
    return {name: ledger.policy(name) for name in POLICIES}


def _checked(name: str, value: str) -> str:
    if name not in POLICIES:
        raise Refusal("invalid", f"there is no policy {name[:40]!r}", f"Choose one of {', '.join(POLICIES)}.")
    if name in _CHOICES:
        if value not in _CHOICES[name]:
            raise Refusal("invalid", f"{name} cannot be {value[:40]!r}", f"Choose {' or '.join(_CHOICES[name])}.")
        return value
    return re.sub(r"\.0$", "", str(parse_span(value)))
