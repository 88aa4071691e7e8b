"""What the golden files leave out: the first and last lines that scripts cut out, and the causes of refusals."""

from support import CLOSE, PACKET
from support.mcp_client import Client


def ends(outcome):
    """The leading word of the first line and of the last."""
    lines = outcome.out.splitlines()
    return lines[0].split()[0], lines[-1].split()[0]


def test_each_command_of_a_seat_begins_and_ends_as_released(talk):
    assert ends(talk.started) == ("Created", "Join")
    assert ends(talk.run("join", "--agent", 2, "--show")) == ("XYZ", "DECISION:")
    assert ends(talk.run("watch", "--agent", 2, "--show")) == ("STATE:", "REARM:")
    sender = talk.spawn("send", "--agent", 2, "--message", "Two.", "--wait").wait_for("STATE: ")
    assert ends(talk.send(1, "Three.")) == ("Recorded", "Join")
    assert ends(sender.finish()) == ("Recorded", "REPLY-WITH:")
    assert ends(talk.close(2)) == ("Closed", "RECEIPT:")
    assert ends(talk.run("watch", "--agent", 1)) == ("STATE:", "DECISION:")


def test_a_wait_that_reaches_the_turn_limit_ends_with_the_command_to_close(world):
    talk = world.start("--turn-limit", 3)
    sender = talk.spawn("send", "--agent", 2, "--message", "Two.", "--wait").wait_for("STATE: ")
    talk.send(1, "Three.")
    assert ends(sender.finish()) == ("Recorded", "CLOSE-WITH:")


def test_each_tool_of_a_seat_begins_and_ends_as_released(world, talk):
    with Client(world) as client:
        assert ends(client.call("start", subject="Which cache?", packet=PACKET)) == ("Created", "Join")
        assert ends(client.call("join", id=talk.id, agent=1)) == ("XYZ", "WAIT-WITH:")
        assert ends(client.call("join", id=talk.id, agent=2)) == ("XYZ", "DECISION:")
        assert ends(client.call("wait", id=talk.id, agent=2)) == ("STATE:", "DECISION:")
        talk.send(2, "Two.")
        assert ends(client.call("close", id=talk.id, agent=1, message=CLOSE)) == ("Closed", "RECEIPT:")


def test_refusals_name_their_cause_as_released(world, talk):
    causes = {
        ("steer", "--id", talk.id, "--close", "--next-agent", 1): "a closed discussion has no next seat or limit",
        ("team", "issue", "claim", 1): "`team issue claim` is a lane's, and the main checkout is the operator",
        ("team", "mail", "send", "ann", "Hi."): "`team mail send` is a lane's, and this is the main checkout",
    }
    for words, cause in causes.items():
        assert world.refused(*words).startswith(f"agent-chorus: {cause}\n")
