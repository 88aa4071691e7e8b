"""A review replayed from model-written answers.

Claude wrote each `model_written/agentN-TASK.txt` in a new conversation, from the real prompt, and they are unedited.
The change that it reviewed left the two `.py.txt` files there. It had three planted faults: a page offset, a caller
outside the diff, and a missing owner check. It also had a query that only looks open to injection.
"""

from pathlib import Path

from support.panel import Panel

FOLDER = Path(__file__).with_name("model_written")


def written(name):
    return (FOLDER / f"{name}.txt").read_text(encoding="utf-8")


def test_the_answers_are_read_without_a_retry_and_each_fault_is_one_finding(world):
    world.commit()
    for name in ("api.py", "orders.py"):
        (world.repo / name).write_text(written(name))
    scripts = ({task: written(f"{seat}-{task}") for task in ("find", "check")} for seat in ("agent2", "agent3"))
    result = Panel(world).script(*scripts).review(code=1)
    assert result["usage"]["calls"] == 4
    assert {(finding["status"], finding["located"]) for finding in result["findings"]} == {("confirmed", True)}
    assert [(one["path"], one["line"], len(one["found_by"]), len(one["duplicates"])) for one in result["findings"]] == [
        ("api.py", 23, 2, 1),
        ("orders.py", 19, 2, 1),
        ("api.py", 15, 2, 1),
        ("orders.py", 24, 1, 0),  # a race that was not planted
    ]
