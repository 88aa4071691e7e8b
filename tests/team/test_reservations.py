from agentchorus.team import issues, status
from agentchorus.team.issues import claims, planning
from agentchorus.team.reservations import keys, reserve, unqueue, unreserve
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


def test_two_unicode_forms_of_a_name_are_one_file(crew):
    composed, decomposed = "docs/caf\u00e9.md", "docs/cafe\u0301.md"
    reserve(crew["ann"], keys=[decomposed], reason="writing it")
    for key in (composed, "docs/caf?.md", "docs/*\u00e9.md"):
        assert "ann holds" in refusal("conflict", reserve, crew["bob"], keys=[key])
    place = reserve(crew["bob"], keys=[composed], queue=True)["queue_id"]
    assert reserve(crew["bob"], keys=[decomposed], queue=True)["queue_id"] == place
    reserve(crew["ann"], keys=[composed])
    assert crew.lane("ann")["reservations"] == [{"key": decomposed, "issue": None, "reason": "writing it"}]
    assert unreserve(crew["ann"], keys=[composed])["granted"][0]["lane"] == "bob"


def test_case_is_ignored_in_paths_only_and_only_where_git_ignores_it(crew):
    crew.world.git("config", "core.ignorecase", "false")
    reserve(crew["ann"], keys=["README.md", "src/", "db:test"])
    reserve(crew["bob"], keys=["readme.md"])
    refusal("not-found", unreserve, crew["ann"], keys=["SRC"])
    crew.world.git("config", "core.ignorecase", "yes")
    assert unreserve(crew["bob"], keys=["Readme.md"])["reservations_released"] == ["readme.md"]
    for key in ("readme.MD", "SRC/new.py", "read*.md"):
        assert "ann holds" in refusal("conflict", reserve, crew["bob"], keys=[key])
    reserve(crew["bob"], keys=["db:TEST"])
    issues.add(crew.operator, number=1, title="Docs", paths=["Readme.md"])
    assert planning.next_issues(crew["bob"])["issues"][0]["reasons"] == ["likely collides with ann's README.md"]


def test_a_key_that_turns_out_to_be_a_file_frees_those_who_waited_for_a_folder(crew):
    reserve(crew["ann"], keys=["Makefile"])
    reserve(crew["bob"], keys=["**/*.py"], queue=True)
    (crew.folder("ann") / "Makefile").touch()
    reserve(crew["ann"], keys=["Makefile"])
    assert crew.holds("bob") == ["**/*.py"]


def test_no_command_compares_every_key_with_every_other(crew, monkeypatch):
    files = {name: [f"{name}/{number}.py" for number in range(100)] for name in ("ann", "bob", "cy")}
    for name, paths in files.items():
        claims.claim(crew[name], number=len(status.status(crew.operator)["lanes"]))
        reserve(crew[name], keys=paths, issue=crew.lane(name)["issues"][0])
    for number in range(10, 30):
        issues.add(crew.operator, number=number, title="More", paths=[f"new/{number}.py"])
    compared, overlap = [], keys.overlap
    monkeypatch.setattr(keys, "overlap", lambda *pair: compared.append(pair) or overlap(*pair))
    for name in ("bob", "cy"):
        reserve(crew[name], keys=files["ann"], queue=True)
    planning.next_issues(crew["bob"])
    assert unreserve(crew["ann"])["granted"][0]["lane"] == "bob"
    assert claims.release(crew.operator, number=3)["reservations_released"]
    assert len(compared) < 20 * 300
