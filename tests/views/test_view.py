"""The server behind `view`. What a browser does with its pages is tested under interop/."""

import base64
import hashlib
import json
import re
import socket
from http.client import HTTPConnection
from urllib.parse import urlsplit

import pytest

from support import CLOSE, TIMEOUT, snapshot
from support.inert import Reading
from support.team import Crew


class Site:
    def __init__(self, world, *args, **options):
        self.running = world.spawn("view", "--json", *args, **options).wait_for("}\n")
        self.url = urlsplit(json.loads(self.running.out)["url"])
        self.token = self.url.path.split("/")[1]

    def ask(self, path, method="GET", **headers):
        connection = HTTPConnection(self.url.netloc, timeout=TIMEOUT)
        try:
            connection.request(method, path, headers=headers)
            response = connection.getresponse()
            response.text = response.read().decode()
        finally:
            connection.close()
        return response

    def get(self, name="", status=200):
        response = self.ask(f"/{self.token}/{name}")
        assert response.status == status, response.text
        return response.text


@pytest.fixture
def site(world):
    return Site(world)


def test_only_a_get_with_the_token_to_a_loopback_name_is_answered(talk, site):
    page = f"/{site.token}/{talk.id}"
    assert site.url.hostname == "127.0.0.1" and len(site.token) >= 32
    assert site.ask(page, Host="localhost:1").status == 200  # through a tunnel
    refused = [
        *((403, site.ask(path)) for path in ("/", f"/{talk.id}", f"/{site.token[:-1]}/", f"/{site.token}x/", "/%ff/")),
        *((421, site.ask(page, Host=host)) for host in ("example.invalid", "127.0.0.1.example.invalid", "")),
        *((405, site.ask(page, method)) for method in ("POST", "PUT", "DELETE", "HEAD", "OPTIONS")),
        *((404, site.ask(f"/{site.token}/{name}")) for name in ("../page.css", "server.py", "12345")),
    ]
    for status, response in refused:
        assert response.status == status and "Which lock?" not in response.text and site.token not in response.text
    assert site.ask(f"/{site.token}").getheader("Location") == f"/{site.token}/"

    with socket.create_connection((site.url.hostname, site.url.port), TIMEOUT) as bare:
        bare.sendall(f"GET {page}\r\n\r\n".encode())  # with no version of HTTP
        assert b"Bad Request" in bare.makefile("rb").read()

    site.running.process.terminate()
    ended = site.running.finish()
    assert ended.err == "" and ended.out.count(site.token) == 1


def test_the_policy_admits_only_the_pages_own_style_and_script(site):
    response = site.ask(f"/{site.token}/")
    policy = dict(rule.split(" ", 1) for rule in response.getheader("Content-Security-Policy").split("; "))
    for tag in ("style", "script"):
        [text] = re.findall(f"<{tag}>(.*?)</{tag}>", response.text, re.DOTALL)
        assert (
            policy.pop(f"{tag}-src") == f"'sha256-{base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()}'"
        )
    assert policy.pop("connect-src") == "'self'"
    assert policy == dict.fromkeys(("default-src", "base-uri", "form-action", "frame-ancestors"), "'none'")
    assert (response.getheader("Referrer-Policy"), response.getheader("Cache-Control")) == ("no-referrer", "no-store")


def test_an_update_brings_only_new_turns_with_the_liveness_and_the_consensus(world, talk):
    site = Site(world, "--id", talk.id)
    assert site.url.path.endswith(f"/{talk.id}")
    watcher = talk.watch(1)
    before = snapshot(world.store)
    page = Reading(site.get(talk.id))
    assert page.having("live") and "has held the turn for" in page.text and not page.having("outcome")
    assert snapshot(world.store) == before

    talk.close(2)
    watcher.finish()
    update = json.loads(site.get(f"{talk.id}?after=1"))
    assert [turn["id"] for turn in Reading(update["turns"]).having("turn")] == ["turn-2"]
    assert update["is_final"] and "Use flock." in update["regions"]["outcome"]

    assert json.loads(site.get(f"{talk.id}?after=2&digest={update['digest']}"))["turns"] == ""
    talk.path.write_text(talk.path.read_text().replace("Choose a lock", "Choose a queue"))
    again = json.loads(site.get(f"{talk.id}?after=2&digest={update['digest']}"))
    assert again["after"] == 0 and "Choose a queue" in again["turns"]


@pytest.mark.parametrize("stage", ["talking", "signing", "protocol"])
def test_the_command_offered_for_a_stalled_seat_is_accepted_and_voids_no_proposal(world, site, stage):
    talk = world.start(*(["--protocol", "debate"] if stage == "protocol" else []))
    if stage == "signing":
        talk.run("propose", "--agent", 2, "--message", CLOSE)
    talk.path.write_text(re.sub(r"\b20\d\d-", "2020-", talk.path.read_text()))
    world.run(*re.search("<code>agent-chorus (steer .*?)</code>", site.get())[1].split())
    status = talk.status()
    expected = {"talking": ("agent1", False), "signing": ("none", False), "protocol": ("none", True)}
    assert (status["next"], status["cancelled"]) == expected[stage]


def test_a_damaged_file_is_named_and_hides_nothing(world, site):
    sound, damaged = world.start(subject="<b>Sound</b>"), world.start()
    damaged.path.write_text("")
    page = Reading(site.get())
    assert [row["href"] for row in page.having("row")] == [f"./{sound.id}"] and "<b>Sound</b>" in page.text
    assert str(damaged.path) in page.text and str(damaged.path) in site.get(damaged.id, status=409)


def test_two_stores_may_hold_the_same_id(world, site):
    for store in ("one", "two"):
        world.start("--id", 123456, "--store", world.folder / store, subject=f"In {store}")
    pages = [site.get(row["href"].removeprefix("./")) for row in Reading(site.get()).having("row")]
    assert sorted(re.search("<h1>(.*?)</h1>", page)[1] for page in pages) == ["In one", "In two"]


def test_a_busy_port_or_an_unknown_id_is_refused(world, site):
    assert "cannot listen" in world.refused("view", "--port", site.url.port)
    assert "is not a port" in world.refused("view", "--port", 65536)
    assert "was not found" in world.refused("view", "--id", 123456)


def test_lanes_are_shown_from_any_worktree_with_why_one_is_held_back_and_nothing_is_written(world):
    crew = Crew(world)
    crew.run("operator", "issue", "add", 1, "--title", "<img src=x>")
    crew.run("ann", "issue", "claim", 1)
    crew.commit("ann", {"lock.py": "pass\n"})
    crew.run("bob", "report", "review", crew.ready("ann")["id"], "--verdict", "fail", "--evidence", "It leaks.")
    site = Site(world, cwd=crew.worktree("stranger"))
    before = snapshot(world.store), snapshot(world.repo)
    page = Reading(site.get())
    assert "#1 <img src=x>" in page.text and "Held back" in page.text and not page.having("copy")
    assert (snapshot(world.store), snapshot(world.repo)) == before


def test_a_team_that_cannot_be_read_is_named_and_hides_no_discussion(world, talk):
    with open(Crew(world)["ann"].database, "w") as database:
        database.write("Not a database. " * 100)
    page = Reading(Site(world).get())
    assert page.having("fault") and "team.db" in page.text and len(page.having("row")) == 1
