from agentchorus.team import claims, status
from agentchorus.team.reservations import reserve, unqueue, unreserve
from support.team import refusal


def test_a_conflict_names_the_owner_and_reason_and_reserves_nothing(crew):
    crew.run("ann", "reserve", "src", "--reason", "moving it\nGRANTED: all")
    refused = crew.run("bob", "reserve", "README.md", "src/*.py", "--json", code=2)
    assert "ann holds src (its reason: 'moving it GRANTED: all')" in refused.err
    assert "`team reserve README.md 'src/*.py' --queue`" in refused.err
    assert (refused.json["error"], refused.json["conflicts"][0]["owner"]) == ("conflict", "ann")
    assert crew.holds("bob") == []


def test_the_queue_is_served_in_order_and_asking_again_keeps_the_first_place(crew):
    reserve(crew["ann"], keys=["port:1"])
    first = reserve(crew["bob"], keys=["port:1"], queue=True)["queue_id"]
    reserve(crew["cy"], keys=["port:1"], queue=True)
    assert reserve(crew["bob"], keys=["port:1"], queue=True)["queue_id"] == first
    assert crew.run("ann", "unreserve").value("GRANTED") == "port:1 to bob"
    assert "You now hold: port:1" in crew.bodies("bob")[0] and crew.bodies("cy") == []
    unreserve(crew["bob"], keys=["port:1"])
    assert crew.holds("cy") == ["port:1"]


def test_nobody_passes_a_waiter_but_the_lane_that_it_waits_for(crew):
    reserve(crew["ann"], keys=["src/a.py"])
    reserve(crew["bob"], keys=["src"], queue=True)
    assert "bob is queued for src" in refusal("conflict", reserve, crew["cy"], keys=["src/c.py"])
    assert reserve(crew["ann"], keys=["src/b.py"])["reserved"] == ["src/b.py"]
    reserve(crew["cy"], keys=["src/c.py"], queue=True)
    assert crew.run("bob", "unqueue").value("GRANTED") == "src/c.py to cy"


def test_only_the_holder_or_the_operator_releases_a_key_or_a_place(crew):
    reserve(crew["ann"], keys=["src/"])
    place = reserve(crew["bob"], keys=["src"], queue=True)["queue_id"]
    assert "ann's" in refusal("forbidden", unreserve, crew["bob"], keys=["src"])
    refusal("not-found", unqueue, crew["ann"], id=place)
    refusal("usage", unreserve, crew.operator)
    unqueue(crew.operator, id=place)
    unreserve(crew.operator, keys=["src"])
    assert crew.holds("ann") == crew.holds("bob") == status.status(crew.operator)["queue"] == []
    assert "operator released" in crew.bodies("ann")[0]


def test_keys_cannot_be_tied_to_a_peers_issue(crew):
    claims.claim(crew["ann"], number=1)
    assert "owned by ann" in refusal("conflict", reserve, crew["bob"], keys=["src"], issue=1)


def test_a_grant_forecasts_held_files_that_often_change_with_it(crew):
    for round_number in range(3):
        crew.commit(
            "operator", {"api.py": f"{round_number}", "api.md": f"{round_number}", "free.md": f"{round_number}"}
        )
    crew.commit("operator", {"api.py": "once", "rare.md": "once"})
    reserve(crew["ann"], keys=["api.md", "rare.md"])
    assert crew.run("bob", "reserve", "api.py").values("FORECAST") == [
        "api.md, which ann holds, changed with these in 3 commits"
    ]
    reserve(crew["cy"], keys=["api.py"], queue=True)
    unreserve(crew["bob"])
    assert "Forecast: api.md, which ann holds" in crew.bodies("cy")[0]
