"""Where a review begins: in forks, merges, first commits and clones."""

import pytest

from agentchorus.errors import Refusal
from agentchorus.review.span import choose_span, pushed_spans
from support.desk import Desk, Seat

USUAL = ("cache.py", "notes.txt")


def paths(desk, **span):
    return desk.review(Seat(), **span).coverage.shown


def advance_main(world, files):
    world.git("checkout", "-q", "main")
    commit = world.commit(files)
    world.git("checkout", "-q", "work")
    return commit


def test_each_end(desk, world):
    desk.write({"staged.py": "staged\n"})
    world.git("add", "staged.py")
    desk.write({"untracked.py": "new\n", "ignored.log": "ignored\n"})
    assert paths(desk) == (*USUAL, "staged.py", "untracked.py")
    assert paths(desk, staged=True) == ("staged.py",)
    assert paths(desk, base="HEAD") == ("staged.py", "untracked.py")
    assert paths(desk, head="work") == USUAL
    assert choose_span(str(world.repo), head=world.git("rev-parse", "work")).branch == "work"


@pytest.mark.parametrize(("ahead", "base"), [("upstream", None), ("origin", None), ("origin", "main")])
def test_what_either_remotes_default_branch_has_is_no_part_of_the_work(desk, world, ahead, base):
    for remote in ("origin", "upstream"):
        world.git("update-ref", f"refs/remotes/{remote}/main", "work" if remote == ahead else "main")
    world.commit({"mine.py": "mine\n"})
    assert paths(desk, base=base) == ("mine.py",)


@pytest.mark.parametrize("staged", [False, True])
def test_a_merge_in_progress_does_not_bring_in_the_other_side(desk, world, staged):
    advance_main(world, {"theirs.py": "theirs\n"})
    world.git("merge", "-q", "--no-commit", "--no-ff", "main")
    assert paths(desk, staged=staged) == USUAL


def test_a_first_commit_is_compared_with_nothing(in_process):
    desk = Desk(in_process)
    desk.write({"a.py": "first\n"})
    in_process.git("add", "a.py")
    assert paths(desk, staged=True) == paths(desk) == ("a.py",)
    in_process.git("commit", "-qm", "Start")
    assert (paths(desk, head="HEAD"), paths(desk)) == (("a.py",), ())


def test_commits_on_main_are_work_until_a_remote_has_them(desk, world):
    world.git("remote", "add", "elsewhere", "../nowhere")
    world.git("update-ref", "refs/remotes/elsewhere/develop", "main")
    world.git("checkout", "-qB", "main", "work")
    assert paths(desk, head="HEAD") == USUAL
    world.git("update-ref", "refs/remotes/elsewhere/main", "main~1")
    assert paths(desk) == USUAL


def test_an_ambiguous_name_is_refused(desk, world):
    world.git("update-ref", "refs/remotes/origin/release", "main")
    world.git("branch", "origin/release")
    with pytest.raises(Refusal, match="refs/remotes/origin/release") as refused:
        paths(desk, base="origin/release")
    assert refused.value.kind == "ambiguous" and paths(desk, base="refs/remotes/origin/release") == USUAL


def test_the_projects_base_is_read_from_the_default_branch_and_not_from_the_work(desk, world):
    world.git("branch", "develop")
    world.commit({".agent-chorus.toml": 'base = "work"\n'})
    assert paths(desk) == (".agent-chorus.toml", *USUAL)
    advance_main(world, {".agent-chorus.toml": 'base = "develop"\n'})
    assert paths(desk) == (".agent-chorus.toml",)


def test_a_shallow_clone_says_how_to_get_its_base(desk, world):
    clone = world.folder / "clone"
    advance_main(world, {"later.py": "later\n"})
    world.git("clone", "-q", "--depth=1", "--no-single-branch", "-b", "main", f"file://{world.repo}", clone)
    world.git("remote", "set-head", "origin", "main", cwd=clone)
    with pytest.raises(Refusal, match="git fetch --unshallow"):
        choose_span(str(clone), head="origin/work")


def test_a_push_begins_at_what_the_remote_has(desk, world):
    pushed, head, none = world.git("rev-parse", "work"), world.commit({"more.py": "more\n"}), "0" * 40
    lines = f"HEAD {head} refs/heads/work {pushed}\n(delete) {none} refs/heads/old {pushed}\n"
    assert [(span.base, span.head) for span in pushed_spans(str(world.repo), "origin", lines)] == [(pushed, head)]
    with pytest.raises(Refusal, match="--head"):
        pushed_spans(str(world.repo), "origin", "anything else\n")


def test_a_push_after_a_merge_of_the_default_branch_leaves_out_its_commits(desk, world):
    pushed = [world.commit({"mine.py": f"{number}\n"}) for number in range(3)][-1]
    theirs = advance_main(world, {"theirs.py": "theirs\n"})
    world.git("update-ref", "refs/remotes/origin/main", theirs)
    world.git("merge", "-q", "--no-edit", "main")
    [span] = pushed_spans(str(world.repo), "origin", f"HEAD {world.git('rev-parse', 'HEAD')} refs/heads/work {pushed}")
    assert span.base == theirs


def test_against_the_empty_tree_the_settings_are_still_the_default_branchs(desk, world):
    empty = world.git("hash-object", "-t", "tree", "/dev/null")
    assert choose_span(str(world.repo), empty).settings == "refs/heads/main"
