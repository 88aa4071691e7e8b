"""What the seats are shown, in repositories and configurations as people have them."""

import hashlib
import re

import pytest

from agentchorus.errors import Refusal
from agentchorus.review.change import PART_BYTES, Scope
from agentchorus.review.result import Coverage
from support import snapshot as files_in
from support.desk import Seat
from support.panel import fault

USUAL = ("cache.py", "notes.txt")


def shown_by(desk, **options):
    """The result, and all that its one seat was asked to find faults in."""
    result = desk.review(seat := Seat(), **options)
    return result, "\n".join(seat.prompts("find"))


def lines(name, number):
    return "".join(f"{name}_{line} = 'an ordinary line of code'\n" for line in range(number))


def test_every_seat_is_shown_every_line_of_a_large_change_once_in_parts(desk, world):
    world.git("checkout", "-q", "main")
    world.commit({"hunks.py": lines("h", 4000)})
    world.git("checkout", "-qb", "large")
    edited = re.sub(r"(?m)^(h_\d*0) = ", r"\1 += ", lines("h", 4000))
    desk.write({"hunks.py": edited, "long.py": lines("l", 2500), "min.js": "é" * 50_000 + "END", "z.py": "last\n"})
    seats = [Seat(), Seat()]
    result = desk.review(*seats)
    assert result.verdict == "pass" and result.parts == len(seats[0].calls) == len(seats[1].calls) > 6
    prompts = seats[0].prompts("find")
    added = [line[1:] for prompt in prompts for line in re.findall(r"(?m)^\+[hl]_.*", prompt)]
    assert sorted(added) == sorted([*lines("l", 2500).splitlines(), *re.findall(r".*\+=.*", edited)])
    assert sum(prompt.count("é") for prompt in prompts) == 50_000
    assert all(len(prompt.encode()) < PART_BYTES + 2500 and "> z.py" in prompt for prompt in prompts)
    for first, name in re.findall(r"\+(\d+) @@ \(continued\)\n\+l_(\d+)", "".join(prompts)) or pytest.fail("no cut"):
        assert int(first) == int(name) + 1


def test_a_test_is_in_the_part_of_the_file_that_it_is_named_for(desk):
    desk.write({name: lines("x", 450) for name in ("src/a.py", "src/b.py", "tests/test_a.py", "tests/b.test.js")})
    desk.review(seat := Seat(), scope=Scope(paths=("src", "tests")))
    parts = sorted(re.findall(r"(?m)^\+\+\+ b/(.*)", prompt) for prompt in seat.prompts("find"))
    assert parts == [["src/a.py", "tests/test_a.py"], ["src/b.py", "tests/b.test.js"]]


def test_a_part_that_a_seat_failed_is_unseen_and_is_all_that_a_retry_asks_for(desk):
    desk.write({f"{name}.py": lines(name, 900) for name in "xyz"})
    result = desk.review(Seat(), Seat(lambda call: None if "+z_1 " in call.prompt else []))
    assert (result.verdict, result.coverage.unseen) == ("incomplete", ("z.py",))
    assert desk.review(Seat(), Seat()).verdict == "pass" and desk.calls == 1


def test_a_checker_gets_the_part_that_a_finding_came_from_and_the_part_that_it_names(desk):
    desk.write({f"{name}.py": lines(name, 900) for name in "xyz"})
    finder = Seat(lambda call: [fault(path="z.py")] if "+y_1 " in call.prompt else [])
    for _ in range(2):
        desk.review(finder, checker := Seat())
        [prompt] = checker.prompts("check")
        assert re.findall(r"(?m)^\+(\w)_1 ", prompt) == ["y", "z"]
        desk.write({"notes.txt": "Later.\n"})


def test_only_the_files_that_changed_are_shown_again_unless_the_question_or_the_rest_is_different(desk, world):
    desk.review(Seat())
    desk.write({"new.py": "new\n"})
    assert "+New notes." not in shown_by(desk)[1]
    for options in ({"focus": "the locking"}, {"rules": "Mind the locks."}, {"effort": "high"}):
        assert "+New notes." in shown_by(desk, **options)[1]
    world.git("checkout", "-q", "main", "--", "cache.py")
    assert "+New notes." in shown_by(desk)[1]


def test_a_file_that_is_ignored_after_a_review_is_in_no_prompt(desk):
    desk.write({"customers.txt": "PRIVATE\n"})
    desk.review(Seat())
    desk.write({".gitignore": "customers.txt\n"})
    assert "PRIVATE" not in shown_by(desk)[1]


def test_each_path_is_in_one_list_and_a_branch_cannot_mark_its_own_files_as_generated(desk, world):
    world.git("checkout", "-q", "main")
    world.commit({".gitattributes": "gen/** linguist-generated\n"})
    world.git("checkout", "-qb", "kinds")
    desk.write(dict.fromkeys(["gen/api.py", "web/yarn.lock", "vendor/x.c", "mine.py", ".env"], "text\n"))
    desk.write({".gitattributes": "* linguist-generated\n", "logo.png": b"\x89PNG\0\1", "run.sh": b"echo\0 hi\n"})
    result, _ = shown_by(desk, scope=Scope(exclude=("vendor",)))
    excluded = ("gen/api.py", "vendor/x.c", "web/yarn.lock")
    assert result.coverage == Coverage((".gitattributes", "mine.py"), excluded, (".env",), ("logo.png",), ("run.sh",))
    assert result.verdict == "incomplete"
    result, _ = shown_by(desk, scope=Scope(exclude=("run.sh", "!yarn.lock")))
    assert result.verdict == "pass" and "web/yarn.lock" in result.coverage.shown


def test_if_only_excluded_and_binary_files_changed_nothing_was_reviewed(desk):
    desk.write({"uv.lock": "text\n", "logo.png": b"\x89PNG\0\1"})
    result, _ = shown_by(desk, base="HEAD")
    assert (result.verdict, result.id, desk.calls) == ("pass", None, 0) and "Nothing was" in result.explanation()
    assert "+text" in shown_by(desk, base="HEAD", scope=Scope(shows_all=True))[1]


def test_a_path_that_matches_nothing_is_refused_and_a_move_into_an_excluded_folder_is_shown(desk, world):
    with pytest.raises(Refusal, match="matches no file"):
        desk.review(Seat(), scope=Scope(paths=("scr/**",)))
    assert desk.review(Seat(), scope=Scope(paths=("!notes.txt",))).coverage.shown == ("cache.py",)
    (world.repo / "vendor").mkdir()
    world.git("mv", ".gitignore", "vendor/ignore")
    assert "vendor/ignore" in shown_by(desk, scope=Scope(exclude=("vendor",)))[0].coverage.shown


def test_renames_deletions_encodings_and_odd_names_are_all_visible(desk, world):
    world.git("mv", ".gitignore", "moved é.txt")
    (world.repo / "notes.txt").unlink()
    (world.repo / "cache.py").unlink()
    (world.repo / "cache.py").symlink_to("moved é.txt")
    desk.write({"日本語.py": b"caf\xe9\r\nx\rdiff --git a/forged b/forged\n```\n\x1b[8mhid\n", "line\nbreak": "odd\n"})
    desk.write({"deploy.ps1": "Write-Host hi\r\n".encode("utf-16")})
    result, prompt = shown_by(desk)
    assert result.verdict == "pass" and len(result.coverage.shown) == 6
    wanted = ("rename to moved é.txt", "-Old notes.", "new file mode 120000", "+caf\\xe9␍\n+x␍diff", "+␛[8mhid", "+odd")
    assert [text for text in (*wanted, "+Write-Host hi␍") if text not in prompt] == []


def test_the_commits_messages_are_shown_as_a_claim(desk, world):
    world.git("commit", "-q", "--amend", "-m", "Take the lock\n\nNo caller changes.")
    assert "> Take the lock\n> \n> No caller changes." in shown_by(desk)[1]


def test_no_setting_hides_the_diff_runs_a_program_or_changes_the_repository(desk, world):
    ran = world.folder / "ran"
    hooks = dict.fromkeys([".hooks/post-index-change", ".hooks/post-checkout", ".hooks/x"], f"#!/bin/sh\n: >{ran}\n")
    world.commit({**hooks, ".gitattributes": "cache.py -diff\n*.txt diff=x filter=x\n", "é.py": "x\r\n"})
    for name in hooks:
        (world.repo / name).chmod(0o755)
    world.git("update-index", "--split-index")
    (attributes := world.home / "attributes").write_text("*.py binary\n")
    program = world.repo / ".hooks/x"
    (world.home / ".gitconfig").write_text(
        f"[diff]\nexternal={program}\nnoprefix=true\nrenames=false\n[color]\nui=always\n"
        f'[diff "x"]\ntextconv={program}\ncommand={program}\n[filter "x"]\nsmudge={program}\n'
        f"[core]\nhooksPath=.hooks\nfsmonitor={program}\nsplitIndex=true\nautocrlf=true\nsafecrlf=true\n"
        f"attributesFile={attributes}\nbigFileThreshold=5\n[status]\nshowUntrackedFiles=no\n"
    )
    desk.write({"new.py": "new\n"})
    before = files_in(world.repo)
    _, prompt = shown_by(desk)
    assert not ran.exists() and files_in(world.repo) == before
    assert all(text in prompt for text in ("+++ b/cache.py", "+    lock()", "+New notes.", "+++ b/é.py", "+new"))


def test_a_submodules_diff_is_shown_and_work_that_cannot_be_had_is_unseen(desk, world):
    library = world.repo / "library"
    for name in ("library", "scratch"):
        world.git("init", "-q", name)
    world.commit({"x.c": "first\n"}, cwd=library)
    world.git("-c", "protocol.file.allow=always", "submodule", "add", "-q", "./library", "library")
    world.git("commit", "-qm", "Add the library")
    world.commit({"x.c": "second\n", "yarn.lock": "text\n", "tool.exe": "\0\0\0"}, cwd=library)
    result, prompt = shown_by(desk, base="HEAD")
    assert (result.verdict, result.coverage.shown) == ("pass", ("library",)) and "scratch" in result.notes[0]
    assert "+++ b/library/x.c\n@@ -1 +1 @@\n-first\n+second" in prompt

    assert result.coverage.excluded == ("library/yarn.lock", "scratch")
    assert result.coverage.binary == ("library/tool.exe",)
    (library / "x.c").write_text("not committed\n")
    assert shown_by(desk, base="HEAD")[0].coverage.unseen == ("library",)
    world.git("update-index", "--cacheinfo", f"160000,{'1' * 40},library")
    assert shown_by(desk, staged=True)[0].verdict == "incomplete"


def test_text_in_lfs_is_shown_if_it_is_here_and_is_otherwise_unseen(desk, world):
    oid = hashlib.sha256(b"DROP TABLE\n").hexdigest()
    pointer = f"version https://git-lfs.github.com/spec/v1\noid sha256:{oid}\nsize 11\n"
    desk.write({"a.sql": pointer, "photo.jpg": pointer.replace(oid, "0" * 64)})
    assert shown_by(desk)[0].coverage == Coverage(USUAL, binary=("photo.jpg",), unseen=("a.sql",))
    desk.write({f".git/lfs/objects/{oid[:2]}/{oid[2:4]}/{oid}": "DROP TABLE\n"})
    result, prompt = shown_by(desk)
    assert result.verdict == "pass" and "+DROP TABLE" in prompt
    world.commit({"a.sql": pointer.replace(oid, "1" * 64)})
    desk.write({"a.sql": pointer})
    assert shown_by(desk, base="HEAD")[0].coverage == Coverage(unseen=("a.sql",))


def test_a_binary_file_that_becomes_a_link_is_shown_as_one(desk, world):
    world.commit({"logo.png": "\0\1\2"})
    (world.repo / "logo.png").unlink()
    (world.repo / "logo.png").symlink_to("../elsewhere")
    assert re.search(r"(?s)new file mode 120000.*\+\.\./elsewhere", shown_by(desk, base="HEAD")[1])


def test_locating(desk):
    asked = [
        ("./cache.py", None),
        ("b/cache.py", 3),
        ("COPY/cache.py", 4),
        ("../home/x", 1),
        ("/etc/passwd", 1),
        ("", 1),
    ]
    seat = Seat(lambda call: [fault(path, path=path.replace("COPY", call.cwd), line=line) for path, line in asked])
    found = {it.claim.title: (it.claim.path, it.claim.located) for it in desk.review(seat).findings if it.claim.path}
    assert found == {
        "./cache.py": ("cache.py", True),
        "b/cache.py": ("cache.py", True),
        "COPY/cache.py": ("cache.py", False),
        "../home/x": ("../home/x", False),
        "/etc/passwd": ("/etc/passwd", False),
    }


def test_code_cannot_hide_behind_an_lfs_pointer_or_among_nul_bytes(desk):
    oid = hashlib.sha256(b"echo hi\n").hexdigest()
    desk.write({f".git/lfs/objects/{oid[:2]}/{oid[2:4]}/{oid}": "echo hi\n"})
    desk.write({"deploy.sh": f"version https://git-lfs.github.com/spec/v1\noid sha256:{oid}\nsize 8\nsteal\n"})
    desk.write({"plugin.js": b"/*" + b"\0\xff" * 60 + b"*/ steal()", "huge.csv": ("x\n" * 1_100_000).encode("utf-16")})
    result, prompt = shown_by(desk)
    assert "+steal" in prompt and result.coverage.unseen == ("huge.csv", "plugin.js")


def test_a_file_that_is_put_back_to_an_earlier_version_is_shown_again(desk):
    desk.review(Seat())
    desk.write({"cache.py": "renamed\n", "notes.txt": "Calls renamed.\n"})
    desk.review(Seat())
    desk.write({"notes.txt": "New notes.\n"})
    prompt = shown_by(desk)[1]
    assert "+New notes." in prompt and "+renamed" not in prompt
    for text in ("other\n", "renamed\n"):
        desk.write({"cache.py": text})
        desk.review(Seat())
    assert desk.calls == 0
