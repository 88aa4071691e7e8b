"""How a lane's command becomes a tool. The server's folder says which lane calls; no argument can."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Iterator
from typing import TYPE_CHECKING

from ..store.places import find_work_tree
from ..team import issues, waiting
from ..team.place import Team
from ..views.team import issues as issue_lines
from ..views.team import mail as mail_lines
from .tools import Parameter, Request, Tool, longest_wait, text

if TYPE_CHECKING:
    from ..team.ledger import Result

    Operation = Callable[..., Result]
    Lines = Callable[[Result], Iterable[str]]

PAGE = 20
_KEY = text("A repeat with this key gives the first result.")


class Lane:
    def __init__(self, team: Team) -> None:
        self._team = team

    def reads(self, command: str, description: str, operation: Operation, lines: Lines, /, **taken: Parameter) -> Tool:
        """`taken` are the operation's own keywords."""

        def run(request: Request) -> Iterator[str]:
            result = self._call(operation, request)
            yield from lines(result)
            yield from (f"WARNING: {warning}" for warning in result.get("warnings", ()))

        return Tool(f"team_{command.replace(' ', '_')}", description, taken, run, read_only=True)

    def writes(self, command: str, description: str, operation: Operation, lines: Lines, /, **taken: Parameter) -> Tool:
        tool = self.reads(command, description, operation, lines, **taken, idempotency_key=_KEY)
        return tool.replace(read_only=False)

    def show_issue(self, request: Request) -> Iterable[str]:
        return issue_lines.shown(self._call(issues.show, request), with_diff=bool(request.arguments["full"]))

    def wait(self, request: Request) -> Iterable[str]:
        limits = {"timeout": longest_wait(request), "interrupt": request.interrupt, "limit": PAGE}
        return mail_lines.waited(self._call(waiting.wait, request, **limits))

    def _call(self, operation: Operation, request: Request, **fixed: object) -> Result:
        given = {name: value for name, value in request.arguments.items() if value is not None}
        team = self._team.replace(key=given.pop("idempotency_key", None) or None)
        # If the worktree has gone or is another's now, the caller is nobody: never whoever the folder has become.
        if not os.path.isdir(team.cwd) or find_work_tree(team.cwd) != team.here:
            team = team.replace(here=None)
        return operation(team, **{**given, **fixed})
