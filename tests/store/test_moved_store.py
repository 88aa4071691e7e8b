"""`install` chooses a new store. What the one beside the checkout holds must still be found."""

from support.panel import fault


def test_discussions_reviews_and_dismissals_are_found_after_install(world, panel):
    talk = world.start()
    panel.script({"find": {"findings": [fault()]}}).review(code=1)
    world.run("review", "--dismiss", "F1", "--reason", "One writer.")

    store = world.run("install", "--harness", "opencode", "--json").json["steps"][0]["path"]
    assert store != str(world.store)

    talk.send(2)
    assert talk.id in [entry["id"] for entry in world.run("list", "--json").json["discussions"]]
    assert [finding["status"] for finding in panel.review()["findings"]] == ["dismissed"]
