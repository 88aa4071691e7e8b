"""A build, from the top: refuse what cannot work, and then take one step after another until a state is an end."""

from __future__ import annotations

import hashlib
import os
import shlex
from collections.abc import Callable, Mapping
from contextlib import ExitStack, suppress
from typing import TYPE_CHECKING

from ..agents.pool import CallPool
from ..errors import Refusal
from ..process import interrupts_deferred
from ..relay.local import LocalRelay
from ..relay.starting import unused_id
from ..relay.writing import close_by_helper
from ..review.case import ReviewOptions
from ..review.review import review
from ..runs.run import Cancelled, Run, RunOptions, start_request, stored_brief
from ..text import count, one_line, quote
from ..usage import Usage
from ..value import Value
from ..workspace.copies import Copies, open_copies
from ..workspace.scratch import kept_folder
from ..workspace.snapshot import Snapshot, open_snapshot, shown
from . import ENDS, Build, GateRun, Round, author, branch, headline, save_build, stored_build
from .author import SEAT
from .gate import Gate, GateOptions, blockers

if TYPE_CHECKING:
    from .landing import Destination

_FIXES = {"failed": "Make the gate pass", "findings": "Fix what the review found", "clashed": "Merge the base"}
_MORE_ROUNDS = 3  # that the command to go on gives a blocked build


class BuildOptions(Value):
    run: RunOptions
    tasks: tuple[str, ...]  # none if it is resumed
    gate: GateOptions
    reviewing: ReviewOptions  # all that its reviews share. The span is the checkout's HEAD
    as_markdown: Callable[[Build], str]
    as_data: Callable[[Build], Mapping[str, object]]
    branch: str = ""
    most_fixes: int = 3
    allows_failing_base: bool = False
    landing: Destination | None = None
    notes: tuple[str, ...] = ()


def build(options: BuildOptions, authors: CallPool, reviewers: CallPool) -> tuple[Build, str]:
    """The build, and the command that resumes it. `authors` has one seat.

    If something stops the build, the result is what it has, with the cause as its `stop`.
    """
    env = options.run.env
    with ExitStack() as opened:
        snapshot = opened.enter_context(open_snapshot(options.reviewing.span.top, env))
        snapshot.take_commit(options.reviewing.span.head)
        is_confined = bool(options.gate.sandbox.program)
        copies = opened.enter_context(open_copies(snapshot, "", env, for_sandbox=is_confined))
        gate = Gate(options.gate, snapshot, copies, env)
        run = _open(options, gate, authors)

        with run.seated(options.run.resume_flags):
            # The author's copy outlasts a kill. Its path stays the same, which a harness needs to find a conversation.
            name = f"{run.id}-{hashlib.sha256(os.fsencode(run.relay.runtime)).hexdigest()[:8]}"
            kept = Copies(opened.enter_context(kept_folder(env, name)), snapshot, for_sandbox=is_confined)
            builder = _Builder(options, run, reviewers, gate, snapshot, kept)
            with run.until_stopped():
                builder.go_on()
            return builder.stopped() if run.stop else builder.build, run.resume_command


def _open(options: BuildOptions, gate: Gate, authors: CallPool) -> Run:
    request = start_request(options.run, headline(options.run.brief.question))
    if options.run.resumes:
        return Run.open(options.run, request, authors)
    head, task = options.reviewing.span, options.tasks[0]
    into = head.ref.removeprefix("refs/heads/")
    branch.free_name(head.top, options.branch, headline(task))  # so that a bad name is refused before the gate runs
    if options.landing:
        options.landing.check(into)
    if not options.allows_failing_base:
        _require_passing(gate, head.head, authors)
    with interrupts_deferred():
        name = branch.create(head.top, options.branch, headline(task), head.head)
        run = Run.open(options.run, request, authors)
        rounds, command = (Round(0, task, head.head),), options.gate.command
        save_build(run.relay.runtime, Build(run.id, options.tasks, name, into, head.head, head.head, rounds, command))
    return run


def _require_passing(gate: Gate, base: str, authors: CallPool) -> None:
    """A gate that fails before any edit is usually a broken set-up, on which an author would spend every round."""
    authors.reporter.status("running the gate on the base")
    try:
        on_base = gate.run(base, authors.budget)
    except TimeoutError:
        raise Refusal("bound", "the gate took all of --timeout on the base", "Raise --timeout.") from None
    finally:
        authors.reporter.status("")
    if not on_base.passed:
        ending = quote("\n".join(on_base.output.splitlines()[-20:]) or "(no output)")
        remedy = (
            "The gate runs on a new copy of HEAD, with no network and few ignored files; --no-sandbox lifts the "
            "first, and the project file's `read` the second. If the task is to fix this, add --allow-failing-base."
        )
        cause = f"the gate fails on the base, with status {on_base.status}:\n{ending}"
        raise Refusal("command-failed", cause, remedy, gate=on_base.as_json())


class _Builder:
    """Each state of `NEXT` is a method here, which returns the event."""

    def __init__(
        self, options: BuildOptions, run: Run, reviewers: CallPool, gate: Gate, snapshot: Snapshot, copies: Copies
    ) -> None:
        self._options, self._run, self._gate, self._snapshot, self._copies = options, run, gate, snapshot, copies
        self._top, self._reviewers = snapshot.top, reviewers
        stored = stored_build(run.relay.runtime)
        if not stored:
            cause = f"the state of #{run.id} is missing, damaged or from a later version"
            raise Refusal("damaged", cause, "What it committed is on its branch. Start a new build, from there.")
        if stored.state in ("review", "land", "done"):  # only a gate that this process has run can vouch for the tip
            stored = stored.replace(state="gate")
        if stored.state not in ENDS:
            stored = stored.replace(reason="")

        self._seats = {"author": (run.pool, SEAT)}
        self._seats.update((f"reviewer{number}", (reviewers, seat)) for number, seat in enumerate(reviewers.seats, 1))
        names = {key: pool.label(seat) for key, (pool, seat) in self._seats.items()}
        self.build = stored.replace(
            gate=options.gate.command,
            most_fixes=options.most_fixes,
            names={**stored.names, **names},
            notes=tuple(dict.fromkeys((*stored.notes, *options.notes))),
        )
        self._spent_before = stored.usage
        self._budget = reviewers.budget = run.pool.budget
        self._budget.carry_over(sum(stored.usage.values(), Usage()))
        run.pool.after_call = reviewers.after_call = lambda: self._save(self.build)
        run.folders = {SEAT: copies.folder(SEAT)}
        run.pool.seats[SEAT].keep_rules(self._top, stored.base)

    def go_on(self) -> None:
        try:
            self._tidy_up()  # after a kill
            build = self.build
            if build.can_go_on and self._is_merging():  # the base that it clashed with may have been mended
                clashed = next(each for each in reversed(build.rounds) if each.clash)
                build = build.with_round(task=clashed.task, base=clashed.base)
            if build.can_go_on and not self._differs(build.tip, build.round.base):
                build = build.with_another_round()
            elif build.can_go_on:  # it is judged again first: a finding may have been dismissed, or a tool fixed
                build = build.replace(state="gate", reason="")
            self._save(build)
            if self._options.run.resumes and self._options.landing:
                self._options.landing.check(self.build.into)
            while self.build.state not in ENDS:
                if self._run.read().state.header.closed:
                    raise Cancelled
                self._show_status()
                event = getattr(self, self.build.state)()
                self._save(self.build.after(event))
        except Cancelled:
            raise Refusal("closed", "the operator has cancelled the build", "Its work is on its branch.") from None
        except TimeoutError:
            raise Refusal("bound", "the build has reached its --timeout", "A resumed one has as long again.") from None
        finally:
            self._run.pool.reporter.status("")
            with interrupts_deferred():
                self._tidy_up()
        if self.build.can_go_on:
            words = [word for word in shlex.split(self._run.resume_command) if not word.startswith("--rounds=")]
            rounds = max(self._options.most_fixes, len(self.build.task_rounds) - 1 + _MORE_ROUNDS)
            self._run.resume_command = shlex.join([*words, f"--rounds={rounds}"])
        self._run.save_result(self.build.result, self._options.as_data(self.build))
        if not self.build.can_go_on:
            self._run.close(self._options.as_markdown(self.build))

    def stopped(self) -> Build:
        stop = self._run.stop
        cause = stop.cause.partition("\n")[0].rstrip(":") if isinstance(stop, Refusal) else "it was interrupted"
        if self.build.state not in ENDS:
            with suppress(OSError):  # a store that cannot be written may be why it stopped
                self._save(self.build.replace(reason=f"It stopped at `{self.build.state}`: {cause}."))
        return self.build.replace(stop=stop)

    def write(self) -> str:
        if not self.build.round.reply:
            start = self.build.tip
            if self._is_merging():
                start = branch.merged_tree(self._snapshot, start, self.build.round.base)
                self._snapshot.keep(start)  # a resumed build has another snapshot
            self._copies.make([SEAT], start)
            self._save(self.build.replace(lent=start, kept=os.path.dirname(self._copies.aside)))
            self._copies.put_back(SEAT, self.build.left_out)
            for reply in author.ask(self._run, self.build, self._options.gate.sandbox):
                rebuttals = {**self.build.round.rebuttals, **reply.rebuttals}
                self._save(self.build.with_round(reply=reply.state, summary=reply.summary, rebuttals=rebuttals))
        return "replied"

    fix = write

    def commit(self) -> str:
        self._commit_copy()
        round_ = self.build.round
        if round_.reply == "cannot":
            return "cannot"
        if round_.commit and self._differs(round_.commit, round_.base):
            return "changed"
        if round_.cause == "findings" and round_.rebuttals and not round_.commit:
            return "rebutted"
        return "left-out" if round_.has_left_out else "unchanged"

    def gate(self) -> str:
        build = self.build
        run, restored, protected = self._gate.run(build.tip, self._budget), None, set[bytes]()
        # One item of a plan may disable the tests and break nothing, and the next may then break anything.
        for base in dict.fromkeys((build.round.base, build.base)):
            paths = self._gate.protected(base, build.tip)
            protected.update(paths)
            if run.passed and (restored is None or restored.passed):
                restored = self._gate.run_restored(paths, base, build.tip, self._budget) or restored
        names = tuple(map(shown, sorted(protected)))
        build = build.with_round(review_id="", review=None, clash=None)
        self.build = build.with_round(gate=run, protected=names, restored_gate=restored)
        return "passed" if run.passed else "failed"

    def review(self) -> str:
        # The ID is stored first, so that a review which a kill has left open can always be found and closed.
        self._save(self.build.with_round(review_id=unused_id(self._run.relay.context)))
        build, round_, shared = self.build, self.build.round, self._options.reviewing
        ref = f"refs/heads/{build.branch}"
        brief = self._run.brief.replace(command="review", question="", continues="", parent=build.id)
        options = shared.replace(
            run=RunOptions(shared.run.context, shared.run.env, brief),
            span=shared.span.replace(base=round_.base, head=build.tip, end="commit", branch=build.branch, ref=ref),
            task="\n\n".join(filter(None, (round_.task, self._run.remarks()))),
            description="" if round_.commit else round_.summary,
            own_claims=(*blockers(build), *branch.unresolved(self._snapshot, build.tip, self._conflicts())),
            rebuttals=round_.rebuttals,
            new_id=round_.review_id,
        )
        result = review(options, self._reviewers).replace(unchanged=False)
        self.build = self.build.with_round(review=result, review_id=result.id or "")
        if not result.is_complete:  # first, since a seat that failed has upheld nothing
            absent = "".join(f"\n{it['name']}: {it['failure']}: {it['message']}" for it in result.absent)
            remedy = "Fix the seat, or change its --seat. Only the answers that are missing will be asked for."
            raise Refusal("command-failed", f"the review #{result.id} is incomplete{absent}", remedy)
        if result.blocking:
            upheld = [it.id for each in self.build.task_rounds for it in each.blocking if it.id in each.rebuttals]
            is_stuck = any(it.id in round_.rebuttals and upheld.count(it.id) > 1 for it in result.blocking)
            return "upheld" if is_stuck and not build.ended_by else "findings"
        if result.verdict != "pass" or not result.coverage.shown:
            return "unseen"
        return "item-done" if round_.item + 1 < len(build.tasks) else "passed"

    def land(self) -> str:
        branch.advance(self._top, self.build.branch, self.build.tip)  # it refuses if someone has moved the branch
        if landing := self._options.landing:
            report = self._options.as_markdown(self.build.after("landed"))
            self.build = landing.land(self.build, self._gate_merge, report)
        return "clashed" if self.build.round.clash else "landed"

    def _gate_merge(self, merge: str) -> GateRun:
        """The author's test settings may leave out the tests that the base has gained."""
        run, restored = self._gate.run(merge, self._budget), self.build.round.restored_gate
        if not run.passed or (restored and not restored.passed):  # then the reviewers have accepted those settings
            return run
        base = self._snapshot.read("rev-parse", f"{merge}^").decode().strip()
        return self._gate.run_restored(self._gate.protected(base, merge), base, merge, self._budget) or run

    def _tidy_up(self) -> None:
        """However a run ends, the author's work is on the branch, and no review is left open."""
        self._commit_copy()
        if review_id := self.build.round.review_id:
            try:
                relay = LocalRelay.find(self._run.relay.context, review_id)
            except Refusal:  # it never began
                self.build = self.build.with_round(review_id="")
                return
            brief = stored_brief(relay)
            if not brief or brief.parent == self.build.id:
                with suppress(Refusal):  # it has ended, as it usually has
                    close_by_helper(relay.context, relay.location, "## Review: incomplete\n\nIts build stopped.")

    def _commit_copy(self) -> None:
        """The commit is stored before the branch moves, and the copy goes last, so a kill anywhere loses nothing."""
        if self.build.lent:
            tree = self._copies.take(SEAT, self.build.lent)
            self._set_aside()
            build = self.build
            # Some conflicts, as of a file that one side deleted, are resolved by leaving the file as it was given.
            is_resolved = build.round.reply == "done" and self._conflicts() and self._is_merging()
            if is_resolved or self._differs(tree, build.lent):
                build = self._with_commit(tree)
            self._save(build.replace(lent=""))
        self._copies.remove(SEAT)
        branch.advance(self._top, self.build.branch, self.build.tip)

    def _conflicts(self) -> tuple[str, ...]:
        return tuple(path for each in self.build.rounds if each.clash for path in each.clash.conflicts)

    def _set_aside(self) -> None:
        """Keep what the author wrote and no commit may hold. It is named first, so that a kill cannot hide it."""
        build, aside, found = self.build, self._copies.aside, self._copies.left_out
        if found.keys() - build.left_out.keys():
            build = build.with_round(has_left_out=True)
        left_out = {path: why for path, why in build.left_out.items() if os.path.exists(f"{aside}/{path}")}
        self._save(build.replace(left_out={**left_out, **found}))
        self._copies.set_aside(SEAT)
        self.build = self.build.replace(kept=aside if os.path.isdir(aside) else "")

    def _with_commit(self, tree: str) -> Build:
        build, parents = self.build, [self.build.tip]
        if self._is_merging():
            parents.append(build.round.base)
            build = build.replace(base=build.round.base)
        tip = branch.commit(self._top, tree, parents, _message(build))
        changes = {shown(path): lines for path, lines in branch.changes(self._snapshot, build.base, tip).items()}
        return build.replace(tip=tip, changes=changes).with_round(commit=tip)

    def _is_merging(self) -> bool:
        """Whether the author is given the merge of the tip with a base that has moved."""
        return not branch.contains(self._top, self.build.tip, self.build.round.base)

    def _differs(self, one: str, other: str) -> bool:
        return self._snapshot.tree_of(one) != self._snapshot.tree_of(other)

    def _show_status(self) -> None:
        build = self.build
        item = f"item {build.round.item + 1} of {len(build.tasks)}, " if len(build.tasks) > 1 else ""
        rounds = f"round {len(build.task_rounds)} of {build.most_fixes + 1}"
        self._run.pool.reporter.status(f"{build.state}, {item}{rounds}, {count(self._budget.spent.calls, 'call')}")

    def _save(self, build: Build) -> None:
        usage = dict(self._spent_before)
        for key, (pool, seat) in self._seats.items():
            usage[key] = usage.get(key, Usage()) + pool.usage[seat]
        self.build = build.replace(usage=usage)
        save_build(self._run.relay.runtime, self.build)


def _message(build: Build) -> str:
    round_, name = build.round, one_line(build.names["author"])
    subject = _FIXES.get(round_.cause) or headline(round_.task)
    if not round_.reply:
        return f"{subject}\n\nThis is what {name} had written when it was stopped.\n"
    says = "says" if round_.reply == "done" else "gave up, and says"
    return f"{subject}\n\nThe author, {name}, {says}:\n{quote(round_.summary or '(nothing)')}\n"
