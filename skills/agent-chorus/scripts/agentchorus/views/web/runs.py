"""What leads the page of a run: who it waits for, a review's verdict and findings, or a build's rounds."""

from __future__ import annotations

import re
from html import escape

from ...build import ENDS, Build, GateRun, Round, headline
from ...discussion.steering import unanswered
from ...relay.report import Account, Summary
from ...review import report
from ...review.findings import Finding, Proof
from ...review.result import Review
from ...runs.run import has_debate
from ...text import count, one_line, visible
from ..build import facts, findings_of, next_command
from ..cost import describe_cost
from . import MOODS, banner, copy_box, prose, tag, warning

_OUTPUT_LINES = 15
_STEPS = {
    "write": "the author is writing",
    "fix": "the author is fixing",
    "commit": "committing",
    "gate": "the gate is running",
    "review": "the reviewers are at work",
    "land": "landing",
}


def progress(account: Account, summary: Summary, live: bool) -> str:
    """Empty unless the run has stopped, or waits for answers that nothing else on the page shows."""
    if account.damage:
        return ""
    if summary.is_stopped:
        return banner("warn", "Stopped", _missing(account, summary), _resume(summary, live))
    if summary.is_running and not has_debate(account.turns):
        return banner("busy", "Running", _missing(account, summary))
    return ""


def review_card(account: Account, summary: Summary, review: Review, live: bool) -> str:
    is_judged, blocking = review.is_judged, len(review.blocking)
    dismissed = sum(bool(finding.dismissal) for finding in review.findings)
    if account.status.state.cancelled or not (account.has_ended and is_judged):
        mood, title = "warn", "Cancelled" if account.status.state.cancelled else "Stopped"
        if summary.is_running:
            mood, title = "busy", "Running"
        if review.findings and not is_judged:
            title += f", with {count(len(review.findings), 'unchecked finding')}"
        elif blocking:
            mood, title = "bad", f"{title}, with {count(blocking, 'blocking finding')}"
    elif blocking:
        mood, title = "bad", f"Blocked by {count(blocking, 'finding')}"
    elif review.verdict == "pass":
        mood, title = "good", f"Passed, with {count(dismissed, 'finding')} dismissed" if dismissed else "Passed"
    else:
        mood, title = "warn", "Incomplete, which is no pass"
    sentences = (review.explanation() if is_judged else "", "" if account.has_ended else _missing(account, summary))
    gaps = (warning(key.capitalize(), escape(line)) for key, line in report.gaps(review, is_public=not live))
    return banner(mood, title, " ".join(filter(None, sentences)), "".join(gaps) + _resume(summary, live))


def findings(review: Review) -> str:
    remarks = "".join(_said(label, prose(visible(words))) for label, words in report.remarks(review))
    shown = "".join(_finding(finding, review) for finding in review.findings)
    return shown + (remarks and f'<section class="card">{remarks}</section>')


def build_card(summary: Summary, build: Build, live: bool) -> str:
    result, command = summary.result, ""
    if build.state in ENDS and (build.can_go_on or not summary.is_stopped):
        title = f"{build.state.replace('-', ' ').capitalize()} after {count(len(build.rounds), 'round')}"
        reason = build.reason
        command = copy_box("Next:", next_command(build)) if next_command(build) else _resume(summary, live)
    elif summary.is_running:
        title, reason = f"Round {len(build.rounds)}: {_STEPS[build.state]}", ""
    else:
        how = "Stopped" if summary.is_stopped else "Cancelled"
        title, reason = f"{how} in round {len(build.rounds)}", build.reason
        command = _resume(summary, live)
    below = {"ROUND", "ITEM", *(finding.status.upper() for finding, _ in findings_of(build))}
    lines = [(key.replace("-", " ").capitalize(), line) for key, line in facts(build) if key not in below]
    lines.append(("Cost", describe_cost(build.usage, build.names)))
    table = "".join(f"<dt>{escape(key)}</dt><dd>{escape(line)}</dd>" for key, line in lines)
    return banner(MOODS.get(result, "warn"), title, reason, f"<dl>{table}</dl>{command if live else ''}")


def rounds(summary: Summary, build: Build, live: bool) -> str:
    cards = []
    for number, each in enumerate(build.rounds, 1):
        steps = _steps(each, live)
        if each is build.round and build.state in _STEPS:
            steps.append(tag("busy", _STEPS[build.state]) if summary.is_running else tag("warn", "unfinished"))
        item = headline(each.task) if len(build.tasks) > 1 else ""
        cards.append(
            f'<section id="round-{number}" class="round"><p class="facts"><b>Round {number}</b>{"".join(steps)}'
            f"{escape(item)}</p>{_events(each)}</section>"
        )
    found = "".join(_finding(finding, review) for finding, review in findings_of(build))
    return f'<div class="rows">{"".join(cards)}</div>{found}'


def _missing(account: Account, summary: Summary) -> str:
    header = account.header
    if has_debate(account.turns):
        return f"{header.name(header.next)} is next."
    names = ", ".join(map(header.name, unanswered(header, account.turns)))
    if names and summary.is_running:
        return f"Asked: {names}. Their answers will appear together, so that none can read another's first."
    return names and f"No answer from {names}."


def _resume(summary: Summary, live: bool) -> str:
    """The command names paths of this machine, so a file goes without."""
    return copy_box("To carry on:", summary.resume) if live and summary.resume else ""


def _steps(round_: Round, live: bool) -> list[str]:
    def gate(name: str, run: GateRun) -> str:
        return tag("good", f"{name} passed") if run.passed else tag("bad", f"{name} failed")

    steps = []
    if round_.reply:
        steps.append(tag("", f"commit {round_.commit[:7]}") if round_.commit else tag("", "no change"))
    if round_.reply == "cannot":
        steps.append(tag("bad", "gave up"))
    if round_.gate:
        steps.append(gate("gate", round_.gate))
    if round_.restored_gate:
        steps.append(gate("gate with the base's protected files", round_.restored_gate))
    if round_.review:
        steps.append(tag(MOODS[round_.review.verdict], f"review: {round_.review.verdict}"))
    if round_.clash:
        steps.append(tag("bad", "does not merge"))
    if live and round_.review_id.isdecimal():
        steps.append(f'<a href="./{round_.review_id}">review #{round_.review_id}</a>')
    return steps


def _events(round_: Round) -> str:
    """What the author said in a round, and what sent the work back."""
    said = [("the author says", prose(visible(round_.summary)))]
    said += ((f"the author disputes {name}", prose(visible(words))) for name, words in round_.rebuttals.items())
    for run in (round_.gate, round_.restored_gate, round_.clash.gate if round_.clash else None):
        if run and not run.passed:
            said.append(("the gate's output ends", _code("\n".join(run.output.splitlines()[-_OUTPUT_LINES:]))))
    if round_.clash:
        said.append(("conflicts", _code("\n".join(round_.clash.conflicts))))
    titles = (f"<div><b>{finding.id}</b> {escape(one_line(finding.claim.title))}</div>" for finding in round_.blocking)
    said.append(("blocked by", "".join(titles)))
    return "".join(_said(label, content) for label, content in said if content)


def _code(text: str) -> str:
    # A browser drops a line break that directly follows <pre>.
    return text and f'<pre class="code">\n{escape(visible(text))}</pre>'


def _finding(finding: Finding, review: Review) -> str:
    """One that is settled is folded away, but for its title and any reason for dismissing it."""
    claim, name = finding.claim, finding.id if finding.numbers[0] else ""
    place = claim.place + (" (not located)" if name and not claim.located else "")
    title = re.sub(r"`([^`]+)`", r"<code>\1</code>", escape(one_line(claim.title)))
    status = tag("proved" if finding.is_open and finding.is_reproduced else "", report.status_words(finding))
    head = (
        f'<p class="facts"><b>{name}</b>{tag("severity", claim.severity)}{status}<code>{escape(place)}</code></p>'
        f'<h3 dir="auto">{title}</h3>'
    )
    testimony = list(report.testimony(finding, review))
    said = [_said(label, prose(visible(words))) for label, words, _ in testimony]
    if finding.proof:  # which follows the finder's evidence
        said[1] = _said(testimony[1][0], _proof(finding.proof))
    if finding.dismissal:
        head += said.pop()
    body = _excerpt(finding) + "".join(said)
    anchor = name and f' id="{name}"'
    if finding.is_open:
        return f'<article{anchor} class="finding {escape(claim.severity)}"><header>{head}</header>{body}</article>'
    return f'<details{anchor} class="finding"><summary>{head}</summary>{body}</details>'


def _excerpt(finding: Finding) -> str:
    lines = []
    for number, line in finding.excerpt:
        kind = "mark" if number == finding.claim.line else "span"
        lines.append(f'<{kind} data-line="{escape(str(number))}"><code>{escape(line)}\n</code></{kind}>')
    return f'<pre class="excerpt">{"".join(lines)}</pre>' if lines else ""


def _proof(proof: Proof) -> str:
    script = f"<details><summary>The script</summary>{_code(proof.script)}</details>"
    return _code(proof.output if proof.fails else "") + script


def _said(label: str, content: str) -> str:
    return f'<div class="said"><small>{escape(one_line(label))}</small>{content}</div>'
