"""`--merge` and `--open-pr`: the team's merge and pull request, with nothing that the author wrote run as the user.

Git would start the user's hooks, merge drivers and filters among the author's files, outside the sandbox. Even one that
is not itself in the tree runs what is, as `make lint` or `npm install` does. So here they are turned off.
"""

from __future__ import annotations

import os
import re
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from .. import git
from ..errors import Refusal
from ..team.ledger.place import Team
from ..team.merging import check_mergeable, merge_commit
from ..team.merging.pull_requests import check_publishable, publish_branch
from ..value import Value
from ..workspace.checks import CheckRun
from . import Build, Clash, GateRun
from .branch import missing_identity

# These filters load nothing from the folder in which they run.
_SELF_CONTAINED = re.compile(r'"?(/[^\s"]*/)?git[- ](lfs|crypt)"? (clean|smudge|filter-process)( --skip)?( --)?( %f)?')


class Destination(Value):
    team: Team
    merges: bool  # if not, it opens a pull request

    def check(self, into: str) -> None:
        """Nobody should come back to find that the last step could never have worked."""
        if not into:
            cause = "the build begins on a detached HEAD, so there is no branch to bring it into"
            raise Refusal("not-clean", cause, "Check out a branch, or leave out --merge and --open-pr.")
        if not self.merges:
            check_publishable(self.team)
            return
        self._refuse_filter_in_use()
        with self._plain_git():
            check_mergeable(self.team, into)

    def land(self, build: Build, run_gate: Callable[[str], GateRun], report: str) -> Build:
        """The build with its merge or its pull request, or else with a clash."""
        with self._plain_git():
            if self.merges:
                return self._merge(build, run_gate)
            if git.entries(self.team.checkout, "ls-files", "-z", ":(attr:filter=lfs)") and shutil.which("git-lfs"):
                git.run(self.team.checkout, "lfs", "push", "origin", build.tip)  # as its hook would have done
            pull = publish_branch(
                self.team, commit=build.tip, branch=build.branch, base=build.into, title=build.title, body=report
            )
        return build.replace(pull_request=pull["url"], notes=(*build.notes, *pull["warnings"]))

    def _merge(self, build: Build, run_gate: Callable[[str], GateRun]) -> Build:
        runs: list[GateRun] = []

        def gate(merge: str) -> CheckRun:
            runs.append(run_gate(merge))
            return CheckRun(runs[-1].status, runs[-1].output)

        resume = f"build --id {build.id}"
        ended = merge_commit(
            self.team, commit=build.tip, branch=build.branch, into=build.into, gate=gate, resume=resume
        )
        if ended.commit:
            return build.replace(merged=ended.commit)
        return build.with_round(clash=Clash(ended.base, tuple(ended.conflicts), runs[-1] if ended.gate else None))

    def _other_filters(self) -> set[str]:
        """Those that may run what is in the tree, as `python -m NAME` does. Git starts them at its top."""
        commands = self._settings(r"^filter\..*\.(clean|smudge|process)$")
        return {key.rpartition(".")[0] for key, line in commands.items() if not _SELF_CONTAINED.fullmatch(line)}

    def _refuse_filter_in_use(self) -> None:
        """A checkout needs the filters that its files use, so those cannot be turned off."""
        for key in sorted(self._other_filters()):
            if git.entries(self.team.checkout, "ls-files", "-z", f":(attr:filter={key.removeprefix('filter.')})"):
                cause = f"a merge would start git's {key} as you, among the author's files"
                raise Refusal("forbidden", cause, "Leave out --merge, and merge the branch once you have read it.")

    @contextmanager
    def _plain_git(self) -> Iterator[None]:
        """Through the environment, which reaches every git that the team's code starts."""
        drivers = (f"{name}=git merge-file %A %O %B" for name in self._settings(r"^merge\..*\.driver$"))
        off = ("clean=", "smudge=", "process=", "required=false")
        filters = (f"{key}.{setting}" for key in self._other_filters() for setting in off)
        settings = ("core.hooksPath=/dev/null", "core.fsmonitor=false", *drivers, *filters)
        quoted = ("'" + setting.replace("'", r"'\''") + "'" for setting in settings)
        before = dict(os.environ)
        parameters = " ".join((before.get("GIT_CONFIG_PARAMETERS", ""), *quoted)).strip()
        added = {"GIT_CONFIG_PARAMETERS": parameters, **missing_identity(self.team.checkout)}
        os.environ.update(added)
        try:
            yield
        finally:
            for name in added.keys() - before.keys():
                del os.environ[name]
            os.environ.update(before)

    def _settings(self, pattern: str) -> dict[str, str]:
        listed = git.ask(self.team.checkout, "config", "-z", "--get-regexp", pattern) or ""
        return {name: value for name, _, value in (entry.partition("\n") for entry in listed.split("\0") if entry)}
