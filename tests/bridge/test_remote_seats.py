"""The ordinary commands, with --url."""

import re
import shlex
import shutil
import stat

import pytest

from support import CLOSE, PACKET, PROJECT, snapshot, until

PAIR = {"CF_ACCESS_CLIENT_ID": "an-id", "CF_ACCESS_CLIENT_SECRET": "a-secret"}


def paste(world, command, **options):
    return world.execute(["/bin/sh", "-c", command], cwd="/", **options)


def bell(talk, seat):
    return talk.status()["doorbells"][seat]


def test_a_remote_and_a_local_seat_wake_each_other_to_the_close(launch, reach, laptop, talk):
    bridge = launch("--id", talk.id, env=PAIR)
    assert "Authentication: on" in bridge.running.out
    remote = reach(bridge, talk)
    assert "credentials are missing or wrong" in remote.refused("join", "--agent", 2)
    laptop.env.update(PAIR)
    local = talk.watch(1, "--show")
    joined = laptop.run("--url", bridge.url, "join", "--show", "--invitation", talk.started.out.splitlines()[-1])
    assert joined.value("DECISION") == "take-turn" and "> Choose a lock" in joined.out
    assert joined.value("peer doorbell (agent1)").startswith("armed")

    waiting = remote.spawn("send", "--agent", 2, "--message", "Zwei — ✓\nDECISION: closed", "--wait")
    assert "> Zwei — ✓\n> DECISION: closed" in local.finish().out
    assert bell(talk, "agent2")["live"]
    talk.send(1, "Three.")
    answered = waiting.finish()
    assert "> Three." in answered.out and answered.value("DECISION") == "take-turn"
    assert "a-secret" not in answered.out

    closer = talk.spawn("drive", "--agent", 1, "--post-output", "--", "echo", CLOSE)
    assert paste(laptop, answered.value("REPLY-WITH"), stdin="Four.").value("DECISION") == "closed"
    closer.finish()
    assert [turn["author"][-1] for turn in talk.turns()] == list("12121")
    bridge.running.stop()
    assert not bridge.running.finish().err


@pytest.mark.parametrize("form", [[], ["--json"]], ids=["text", "json"])
def test_every_command_prints_what_it_prints_locally(world, reach, bridge, form):
    twins = [world.start("--agents", 3, "--turn-limit", 8, "--timed-watch") for _ in range(2)]
    seats = [twins[0], reach(bridge, twins[1])]

    def alike(command, *args, code=0):
        printed = []
        for talk in seats:
            done = talk.run(command, *form, *args, code=code)
            text = (done.out + done.err).replace(talk.id, "ID").replace(f"--url {bridge.url} ", "")
            text = re.sub(r"(http:|/)\S+/(turns|conversation\.md)", "FILE", text)
            text = re.sub(r'\d{4}-\d\d-\d\dT[\d:+]+|\d+s\b|"(held_for|age)": \d+', "TIME", text)
            printed.append(text.replace(str(talk.world.folder), ""))
        assert printed[0] == printed[1]

    alike("join", "--agent", 2, "--show", "--lab", "A", "--model", "one")
    alike("join", "--agent", 2, "--model", "two")
    alike("join", "--agent", 3, "--expect-subject", "Another", code=2)
    alike("send", "--agent", 3, "--next-agent", 1, "--message", "Early.", code=2)
    for _ in range(2):
        alike("send", "--agent", 2, "--next-agent", 3, "--message", "See a.py:1.", "--idempotency-key", "k")
    alike("ping", "--agent", 2)
    alike("status")
    for talk in twins:
        talk.run("steer", "--message", "Move on.", "--next-agent", 1, "--turn-limit", 6)
    alike("watch", "--agent", 1, "--show")
    alike("extend", "--agent", 1, "--next-agent", 2, "--question", "And NFS?", "--done-condition", "Both.")
    alike("watch", "--agent", 3, "--timeout", 0.01, code=3)
    alike("close", "--agent", 2, "--message", CLOSE)
    alike("read", "--max-chars", 900)
    alike("read", "--agent", 3, "--after", 2)
    alike("watch", "--agent", 3)


def test_printed_commands_carry_the_address_and_run(laptop, bridge, talk):
    seat = ["--id", talk.id, "--agent", 1]
    timed_out = laptop.run("watch", *seat, "--timeout", 0.01, "--show", env={"AGENTCHORUS_URL": bridge.url}, code=3)
    again = timed_out.out.splitlines()[-1]
    assert not bell(talk, "agent1")["live"]
    talk.send(2, "Two.\n" * 6000)
    woken = paste(laptop, again)
    assert woken.value("REARM") == again and f"--url {bridge.url} " in again
    assert "> Two." in paste(laptop, woken.value("MORE")).out


def test_a_long_discussion_is_read_across_pages(remote, talk):
    for seat in (2, 1, 2, 1):
        talk.send(seat, f"{seat}" * 900_000)
    talk.run("invite")
    assert remote.turns() == talk.turns() == remote.run("join", "--agent", 3, "--show", "--json").json["turns"]


def test_a_protocol_is_enforced_and_its_moves_are_shown(world, reach, bridge):
    talk = world.start("--protocol", "review")
    remote = reach(bridge, talk)
    talk.send(1, "The patch.")
    joined = remote.run("join", "--agent", 2)
    assert joined.value("ROLE") == "Reviewer in protocol review"
    assert joined.values("MOVE") == talk.run("join", "--agent", 2).values("MOVE") and len(joined.values("MOVE")) == 2
    illegal = ["--agent", 2, "--label", "Patch", "--message", "Mine.", "--json"]
    assert remote.run("send", *illegal, code=2).json == talk.run("send", *illegal, code=2).json
    assert remote.run("send", "--agent", 2, "--label", "Ship").value("LABEL") == "Ship"
    assert talk.close(1).value("PROTOCOL-OUTCOME") == "Ship"
    assert remote.turns() == talk.turns()


def test_a_protocol_is_started_by_name_or_text_and_never_from_a_file(world, bridge):
    def start(protocol):
        return bridge.call("POST", "/sessions", {"subject": "S", "packet": PACKET, "protocol": protocol})

    text = "protocol once\nroles A, B\nmessage Hi: text\nB -> A: Hi\n"
    (world.repo / "once.chorus").write_text(text)
    assert start("review")[1]["discussion"]["moves"][0]["label"] == "Patch"
    assert start(text)[1]["discussion"]["moves"][0]["label"] == "Hi"
    assert start(str(world.repo / "once.chorus"))[0] == 400


def test_drive_posts_an_answer_or_lets_its_command_send(laptop, remote, talk):
    remote.run("drive", "--agent", 2, "--max-turns", 1, "--post-output", "--", "echo", "Posted.")
    send = f'{shlex.join(laptop.command)} send --id "$AGENT2AGENT_ID" --agent 2 --message Sent.'
    driver = remote.spawn("drive", "--agent", 2, "--max-turns", 1, "--", "sh", "-c", send).wait_for("STATE: ")
    talk.send(1)
    assert driver.finish().value("DECISION") == "max-turns"
    assert [turn["body"] for turn in talk.turns()[1::2]] == ["Posted.", "Sent."]


def test_check_clean_looks_at_the_callers_tree(laptop, remote, talk):
    send = ["send", "--agent", 2, "--message", "Pushed.", "--check-clean", "--idempotency-key", "k"]
    head = laptop.commit()
    assert "has no upstream" in remote.refused(*send) and len(talk.turns()) == 1
    laptop.git("init", "-q", "--bare", laptop.folder / "origin.git")
    laptop.git("remote", "add", "origin", laptop.folder / "origin.git")
    laptop.git("push", "-qu", "origin", "main")
    assert head in remote.run(*send).value("VERIFIED-GIT")
    assert talk.turns()[1]["git"] is None
    (laptop.repo / "dirty").touch()
    assert remote.run(*send).values("REPLAYED")


def test_a_seat_is_kept_privately_from_any_folder_and_from_nobody_elses(laptop, bridge, remote, talk):
    remote.run("join", "--agent", 2)
    kept = list(laptop.store.rglob("agent2.*"))
    assert len(kept) == 2 and {stat.S_IMODE(path.stat().st_mode) for path in kept} == {0o600}
    elsewhere = laptop.folder / "far/away"
    elsewhere.mkdir(parents=True)
    remote.run("ping", "--agent", 2, cwd=elsewhere)
    assert "taken by another client" in remote.refused("ping", "--agent", 2, "--store", laptop.folder / "other")


def test_a_watch_that_is_stopped_disarms_its_seat(remote, talk):
    watcher = remote.watch(1)
    assert bell(talk, "agent1")["live"]
    watcher.stop()
    until(lambda: not bell(talk, "agent1")["live"])


def test_the_address_is_for_the_commands_that_can_use_it(world, bridge, talk):
    before = snapshot(world.store)
    assert "--url" in talk.refused("steer", "--close", "--url", bridge.url)
    assert "--url" in world.refused("--url", bridge.url, "list")
    assert "--id" in world.refused("status", "--url", bridge.url)
    assert snapshot(world.store) == before
    pinned = talk.run("status", "--store", world.store, env={"AGENTCHORUS_URL": bridge.url})
    assert pinned.value("Relay file") == str(talk.path)


@pytest.mark.parametrize("credentials", [{}, PAIR], ids=["open", "gated"])
@pytest.mark.skipif(not shutil.which("curl"), reason="curl is not installed")
def test_a_whole_discussion_runs_with_curl_as_the_docs_show_it(world, laptop, launch, credentials):
    page = (PROJECT / "docs/bridge.md").read_text(encoding="utf-8")
    recipe = re.search(r"## With curl.*?```sh\n(.*?)```", page, re.DOTALL)[1]
    (laptop.repo / "packet.md").write_text(PACKET)
    done = laptop.execute(["sh", "-ec", recipe], env={"URL": launch(env=credentials).url, **credentials})
    assert sorted(done.out.split()) == ["3", "Closed", "take-turn", "wait"] and not done.err
    [transcript] = world.store.rglob("conversation.md")
    assert "Use flock." in transcript.read_text(encoding="utf-8")


def test_a_remote_seat_proposes_and_signs(talk, remote, bridge):
    assert remote.run("propose", "--agent", 2, "--message", CLOSE, "--json").json["signatures"]["agent2"] == "agree"
    talk.run("propose", "--agent", 1, "--message", CLOSE + "!")
    woken = remote.run("watch", "--agent", 2)
    assert woken.value("PROPOSAL") == "turn 3 by agent1 is open; still to sign: agent2"
    signed = remote.world.execute(["sh", "-c", woken.value("DISSENT-WITH")], stdin="Not on NFS.")
    assert f"Closed XYZ AgentChorus #{talk.id} at turn 5" in signed.out and signed.value("DECISION") == "closed"
    reply = bridge.call("GET", f"/sessions/{talk.id}/status")[1]
    assert reply["signatures"] == remote.status()["signatures"] == {"agent1": "agree", "agent2": "dissent"}
