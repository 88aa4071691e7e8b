"""What the commands that run seats share: where the programs start, and how a run that stops early is reported."""

from __future__ import annotations

from ..errors import Interruption, Refusal
from ..runners.players import RunContext
from ..runners.runner import Plan, Runner
from .connect import URL_VARIABLE
from .invocation import Invocation


def run_context(call: Invocation) -> RunContext:
    env = {name: value for name, value in call.env.items() if name != URL_VARIABLE}  # a remote relay sets its own
    return RunContext(call.places().root, env)


def run_plan(runner: Runner, plan: Plan, resume: str) -> None:
    """Run the plan. Whatever stops it early names `resume`, but for the run's timeout, which simply returns."""
    details = {"id": runner.relay.id, "resume": resume}
    advice = way_back(runner, resume)
    try:
        runner.run(plan)
    except TimeoutError:
        return
    except Refusal as refusal:
        raise Refusal(refusal.kind, refusal.cause, f"{refusal.remedy}\n{advice}", **details) from None
    except OSError as error:
        remedy = f"Check the disk and the temporary folder.\n{advice}"
        raise Refusal("io", f"a seat could not be run: {error}", remedy, **details) from None
    except KeyboardInterrupt:
        raise Interruption(advice, **details) from None


def way_back(runner: Runner, resume: str) -> str:
    return f"The discussion, #{runner.relay.id}, is still open. To carry on:\nRESUME: {resume}"
