"""Where the work under review begins and ends. Nothing here reads a file of that work."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from fnmatch import fnmatchcase

from .. import git
from ..errors import Refusal
from ..project import read_project
from ..value import Value

_REMOTES = ("upstream", "origin")
_USUAL_BRANCHES = ("main", "master", "trunk")


class Span(Value):
    top: str
    base: str  # a commit, or the empty tree
    head: str  # empty before the first commit
    end: str  # where the files come from: work-tree, index or commit
    branch: str  # whose earlier reviews count; a commit that is the tip of no branch stands for itself
    settings: str  # the commit whose project file applies; empty if there is none
    ref: str = ""  # the branch's full name


def choose_span(
    top: str, base: str | None = None, head: str | None = None, *, staged: bool = False, config: str = ""
) -> Span:
    """From the options as the user gave them. `config` stands in for the project file."""
    span = span_to(top, head, staged=staged)
    heads = [span.head] if span.head else []
    if head is None and (merging := git.ask(top, "rev-parse", "-q", "--verify", "MERGE_HEAD^{commit}")):
        heads.append(merging)
    if base is not None:
        if re.fullmatch("[0-9a-f]{40,}", base) and base == _empty_tree(top):
            return span.replace(base=base, settings=next(iter(_default_tips(top, config)), ""))
        return _from_nearest(span, heads, [_commit(top, "--base", base), *_remote_copies(top, base)], base)
    if not heads:
        return span.replace(base=_empty_tree(top))
    tips = _default_tips(top, config)
    if staged and (len(heads) == 1 or not tips):
        return span
    if not tips:
        cause = "there is no default branch to compare with: no origin/HEAD, main, master or trunk"
        remedy = "Name the branch with --base REF. `--base HEAD` reviews the uncommitted work."
        raise Refusal("not-found", cause, remedy)
    # A commit is not its own base: the work is what no remote has. With no remote, only a first commit is work.
    is_own_base = head is not None and tips == [span.ref] and span.ref.startswith("refs/heads/")
    if is_own_base and (git.run(top, "remote") or not git.ask(top, "rev-parse", "-q", "--verify", f"{span.head}^")):
        return _beyond(span, ["--remotes"])
    return _from_nearest(span, heads, tips, tips[0])


def span_to(top: str, head: str | None = None, *, staged: bool = False) -> Span:
    """A span that begins at its own head."""
    if head is None:
        commit = git.ask(top, "rev-parse", "-q", "--verify", "HEAD^{commit}") or ""
        ref = git.ask(top, "symbolic-ref", "-q", "HEAD") or ""
    else:
        commit = _commit(top, "--head", head)
        ref = git.ask(top, "rev-parse", "--symbolic-full-name", head) or ""
        if not ref.startswith("refs/"):  # a hook is given the tip as an object's name
            listed = git.run(top, "for-each-ref", f"--points-at={commit}", "--format=%(HEAD)%(refname)", "refs/heads")
            ref = min(listed.split("\n"), key=lambda line: not line.startswith("*"))[1:]
    end = "index" if staged else "work-tree"
    if head is not None:
        end = "commit"
    return Span(top, commit or _empty_tree(top), commit, end, ref.removeprefix("refs/heads/") or commit, commit, ref)


def pull_request_span(top: str, number: int, head: str, base: str) -> Span:
    span = Span(top, head, head, "commit", f"pull request {number}", base)
    return _from_nearest(span, [head], [base], "its base")


def pushed_spans(top: str, remote: str, lines: str, config: str = "") -> list[Span]:
    """What a remote lacks of each branch or tag that git names to a pre-push hook."""
    branches, tags = {}, set()  # each branch's commit, with the one that the remote has
    for line in filter(str.strip, lines.split("\n")):
        fields = re.fullmatch(r".+ ([0-9a-f]{40,}) (\S+) ([0-9a-f]{40,})\s*", line)
        if not fields:
            cause = f"--pre-push reads the lines that git gives that hook, not {line[:80]!r}"
            raise Refusal("invalid", cause, "To review a commit by hand, use --head REF.")
        pushed, target, theirs = fields.groups()
        commit = git.ask(top, "rev-parse", "-q", "--verify", f"{pushed}^{{commit}}")  # none for a deletion
        if commit and target.startswith("refs/heads/"):
            branches[commit] = theirs
        elif commit and target.startswith("refs/tags/"):
            tags.add(commit)
    if tags:  # one on a commit that goes along with another needs no review of its own
        tags &= set(git.run(top, "merge-base", "--independent", *branches, *tags).split())

    spans, tips = [], _default_tips(top, config)
    on_remotes = [tip for tip in tips if tip.startswith("refs/remotes/")]
    for commit in (*branches, *sorted(tags - branches.keys())):
        known = [f"--remotes={remote}", *on_remotes]
        if commit in branches and git.ask(top, "cat-file", "-e", branches[commit]) is not None:
            known.append(branches[commit])
        span = _beyond(span_to(top, commit), known, tips)
        if span.base != span.head:
            spans.append(span.replace(settings=on_remotes[0] if on_remotes else span.settings))
    return spans


def check_focus(span: Span, focus: str) -> None:
    """Whoever types `review other-branch` means that branch, and must not get a pass for different work."""
    if not re.fullmatch(r"[^-\s:][^\s:]*", focus) or focus == span.branch:
        return
    if git.ask(span.top, "rev-parse", "--revs-only", focus, "--"):
        remedy = "Choose the work with --head REF and --base REF. If it is a focus, say it in more than one word."
        raise Refusal("usage", f"{focus!r} names commits in this repository, but the argument is a focus", remedy)


def _from_nearest(span: Span, heads: Sequence[str], tips: Sequence[str], name: str) -> Span:
    """Given several heads, as during a merge, git finds the base that their merge would have."""
    bases = {tip: base for tip in tips if heads and (base := git.ask(span.top, "merge-base", tip, *heads))}
    if not bases:
        remedy = "Name another with --base REF."
        if git.ask(span.top, "rev-parse", "--is-shallow-repository") == "true":
            remedy = "This clone is shallow: run `git fetch --unshallow`."
        raise Refusal("invalid", f"the work has no commit in common with {name.removeprefix('refs/remotes/')}", remedy)
    base = _nearest(span.top, bases.values(), heads)
    return span.replace(base=base, settings=next(tip for tip in bases if bases[tip] == base))


def _beyond(span: Span, known: Sequence[str], tips: Sequence[str] = ()) -> Span:
    listed = git.run(span.top, "rev-list", "--boundary", span.head, "--not", *known, "--").split()
    if not listed:
        return span
    if edges := [name[1:] for name in listed if name.startswith("-")]:
        # After a merge of the default branch, any other edge would bring in other people's work.
        merged = [base for tip in tips if (base := git.ask(span.top, "merge-base", tip, span.head)) in edges]
        base = _nearest(span.top, filter(None, merged or edges), [span.head])
        return span.replace(base=base, settings=base)
    return span.replace(base=_empty_tree(span.top), settings="")


def _nearest(top: str, bases: Iterable[str], heads: Sequence[str]) -> str:
    distinct = list(dict.fromkeys(bases))
    if len(distinct) == 1:
        return distinct[0]
    return min(distinct, key=lambda base: int(git.run(top, "rev-list", "--count", *heads, f"^{base}", "--")))


def _default_tips(top: str, config: str) -> list[str]:
    """The branch that the project file names, or else the default one, as `upstream` and `origin` have it.

    A remote's comes before a local one, so that commits on `main` that are not yet pushed are reviewed.
    """
    groups = [[f"refs/remotes/{remote}/{name}" for name in ("HEAD", *_USUAL_BRANCHES)] for remote in (*_REMOTES, "*")]
    groups.append([f"refs/heads/{name}" for name in _USUAL_BRANCHES])
    present = _refs(top, *(pattern for group in groups for pattern in group))
    firsts = [next((name for it in group for name in present if fnmatchcase(name, it)), "") for group in groups]
    tips = list(filter(None, firsts[:2])) or list(filter(None, firsts))[:1]
    named = read_project(top, tips[0] if tips else "", config=config).base
    if not named:
        return tips
    on_remotes = [f"refs/remotes/{remote}/{named}" for remote in _REMOTES]
    for wanted in (on_remotes, [f"refs/remotes/{named}"], [f"refs/heads/{named}"]):
        if found := [name for name in wanted if name in _refs(top, name)]:
            return found
    cause = f"the project file's base, {named}, is no branch here"
    raise Refusal("not-found", cause, "Fetch it, or name another with --base REF.")


def _remote_copies(top: str, name: str) -> list[str]:
    """A local branch may be behind them, and what they have is no part of the work."""
    copies = [f"refs/remotes/{remote}/{name}" for remote in _REMOTES]
    present = _refs(top, f"refs/heads/{name}", *copies)
    return [copy for copy in copies if copy in present] if f"refs/heads/{name}" in present else []


def _commit(top: str, flag: str, name: str) -> str:
    commit = None if name.startswith(("-", "^")) else git.ask(top, "rev-parse", "-q", "--verify", f"{name}^{{commit}}")
    if not commit:
        raise Refusal("not-found", f"{flag} {name!r} is not a commit in {top}", "Check the name, or fetch it first.")
    stem = re.split(r"[~^@]", name)[0]
    readings = [f"refs/{kind}/{stem}" for kind in ("tags", "heads", "remotes")]
    meanings = {ref: oid for ref, oid in _refs(top, *readings).items() if ref in readings} if stem else {}
    if len(set(meanings.values())) > 1:
        raise Refusal("ambiguous", f"{flag} {name!r} can mean {' or '.join(meanings)}", "Give the full name.")
    return commit


def _refs(top: str, *patterns: str) -> dict[str, str]:
    listed = git.run(top, "for-each-ref", "--format=%(refname) %(objectname)", *patterns)
    return dict(line.split(" ") for line in listed.split("\n") if line)


def _empty_tree(top: str) -> str:
    return git.run(top, "hash-object", "-t", "tree", "--stdin")
