"""`decide` on the command line, with scripted seats. tests/runs/test_runner.py has its rounds and call bounds."""

import re
import signal

from support import CLOSE, PACKET, until
from support.panel import fault

QUESTION = "Which lock?"
COMMANDS = ("decide", "ask", "review")


def seat(name, **steps):
    return {"answer": f"First view of {name}.", "turn": "I doubt it.", "propose": CLOSE, "sign": "SIGN: agree", **steps}


def resume(world, text, **options):
    return world.execute(["/bin/sh", "-c", re.search(r"(?m)^RESUME: (.*)", text)[1]], cwd="/", **options)


def test_it_prints_the_signed_record_with_each_first_answer_and_leaves_the_checkout_alone(world, panel):
    editing = {"shell": "echo changed > cache.py", "say": f"```markdown\n{CLOSE}\n```"}
    panel.script(seat("a", turn=editing), seat("b", sign="SIGN: dissent\nNFS breaks it.\nCOST: nothing"), seat("c"))
    decided = panel.run("decide", QUESTION)
    record = world.run("export", "--id", re.search(r"#(\d{6})", decided.err)[1], "--decision").out
    assert decided.out.startswith(record) and decided.value("COST").startswith("6 calls, ")
    assert all(words in record for words in ("NFS breaks it.", "view of a.", "view of b.", "view of c.", "Use flock."))
    assert re.findall(r"(?m)^(?:PROPOSED|SIGNED): \S+ (.*)", decided.err) == [
        *("(agent2), in turn 5", "(agent3), with dissent", "(agent4)")
    ]
    assert not any("First view" in call["prompt"] for call in panel.calls("answer"))
    assert world.git("status", "--porcelain") == ""


def test_a_packet_file_takes_material_and_an_absent_seat_is_named_in_json(world, panel):
    (world.repo / "plan.md").write_text("## Goal\nLock the whole cache.")
    panel.script(seat("a"), seat("b", answer={"exit": 1}), seat("c"))
    flags = ("--packet-file", "-", "--file", "plan.md", "--rounds", 0, "--json")
    result = panel.run("decide", *flags, stdin=b"\xef\xbb\xbf" + PACKET.replace("\n", "\r\n").encode()).json
    assert result["signatures"] == {"agent2": "agree", "agent3": "absent", "agent4": "agree"}
    assert (result["subject"], result["consensus"]["decision"]) == ("Choose a lock for the cache.", "Use flock.")
    assert [absence["seat"] for absence in result["absent"]] == ["agent3"] and result["usage"]["calls"] == 5
    assert "> Lock the whole cache." in panel.calls("answer")[0]["prompt"]


def test_an_interrupted_run_is_resumed_without_asking_a_seat_twice(world, panel):
    panel.script(seat("a"), seat("b", answer=[{"after": "never"}, "Late view."]))
    running = panel.spawn("decide", QUESTION, "--rounds", 1)
    panel.wait_for_calls(2)
    until(lambda: "(agent2), held" in running.err)
    running.process.send_signal(signal.SIGTERM)
    stopped = running.finish(130)
    assert "COST: 2 calls" in stopped.err and not stopped.out
    ended = resume(world, stopped.err)
    assert (ended.value("COST")[:7], ended.value("ALL-RUNS")[:7]) == ("5 calls", "7 calls")
    assert "First view of a." in ended.out and "Late view." in ended.out


def test_no_decision_is_no_success(world, panel):
    panel.script(seat("a", answer={"exit": 1}), seat("b", answer=""))
    failed = panel.run("decide", QUESTION, "--json", code=2).json
    assert [absence["failure"] for absence in failed["absent"]] == ["crashed", "no-answer"] and failed["resume"]
    panel.script(seat("a", turn={"after": "never"}), seat("b"))
    running = panel.spawn("decide", "--id", failed["id"], "--json")
    panel.wait_for_calls(1, "turn")
    world.run("steer", "--id", failed["id"], "--close")
    cancelled = running.finish(2).json
    assert (cancelled["error"], cancelled["consensus"], cancelled["usage"]["calls"]) == ("closed", None, 3)


def test_a_dry_run_and_bad_options_create_and_call_nothing(world, panel):
    panel.script(seat("a"), seat("b"))
    assert panel.run("decide", QUESTION, "--dry-run", "--json").json["max_calls"] == 8
    for words, cause in [
        ((), "either a question or --packet-file"),
        ((QUESTION, "--packet-file", "notes.txt"), "either a question or --packet-file"),
        (("--packet-file", "notes.txt"), "`## Goal` is missing"),
    ]:
        assert cause in panel.run("decide", *words, code=2).err
    assert "at least two seats" in world.refused("decide", QUESTION, "--seat", panel.seat)
    assert not panel.calls() and not list(world.store.glob("repositories/*"))


def test_a_stopped_run_keeps_its_packet_and_is_not_resumed_by_convene(world, panel):
    panel.script(seat("a"), seat("b"))
    id_ = panel.run("decide", "--packet-file", "-", "--max-calls", 1, "--json", stdin=PACKET, code=2).json["id"]
    assert panel.run("decide", "--id", id_, "--dry-run", "--json").json["packet"] == PACKET.strip()
    assert "`decide`" in world.refused("convene", "--id", id_, "--seat", panel.seat, "--seat", panel.seat)
    assert len(panel.calls()) == 1


def records(world, id_):
    return [world.run("export", "--id", id_, "--decision", "--format", form).out for form in ("markdown", "html")]


def test_words_beside_an_agreement_are_that_seats_remark(world, panel):
    remark = "Solo en disco local."
    panel.script(seat("a"), seat("b", sign=f"SIGN: agree\n\n{remark}"), seat("c"))
    decided = panel.run("decide", QUESTION, "--rounds", 0, "--json")
    id_, turns = decided.json["id"], decided.json["turns"]
    assert [turn["body"] for turn in turns if turn["remark"]] == [remark] and f"> {remark}" in turns[-1]["body"]
    assert "saved in" not in decided.err
    for view in (*records(world, id_), world.run("export", "--id", id_, "--format", "html").out):
        assert view.index("Use flock.") < re.search(r"Remark of \S+ .?.agent3", view).start() < view.index(remark)
        assert "with a remark" in view and view.count("Remark of") == 1 and "Dissent of" not in view
    data = world.run("export", "--id", id_, "--json").json
    assert (data["dissents"], data["remarks"]) == ([], [{"seat": "agent3", "turn": 6, "text": remark}])


def test_each_commands_record_reads_as_what_it_is(world, panel):
    panel.script(*(seat(name, find={"findings": [fault(severity="minor")]}) for name in "ab"))
    question = "Which lock?\n\n## Scope\n> Or none?"
    decided, asked, reviewed = (panel.run(command, question, "--json").json["id"] for command in COMMANDS)
    for id_ in (decided, asked):
        assert world.run("export", "--id", id_, "--decision", "--json").json["questions"][0]["text"] == question
    assert all("Answer of python" in record and "First answer" not in record for record in records(world, asked))
    for record in records(world, reviewed):
        assert "The lock leaks" in record and "It is never released." in record and "Or none?" in record
        assert "evidence" not in record and "closing turn" not in record


def test_a_proposal_whose_other_signer_is_dropped_is_no_decision(world, panel):
    running = panel.script(seat("a"), seat("b", sign={"after": "never"})).spawn(
        "decide", QUESTION, "--rounds", 0, "--json"
    )
    panel.wait_for_calls(1, "sign")
    world.run("steer", "--id", re.search(r"#(\d{6})", running.err)[1], "--drop", 3)
    assert running.finish(2).json["error"] == "closed"
