"""A small project with a test, and builds of it by scripted `cmd:` agents. See `scripted_reviewer` for a step."""

import json
import re
import shlex
import sys
from pathlib import Path

TASK = "Add double() to calc"
GATE = "python3 -S -B test_calc.py"
CALC = "def add(a, b):\n    return a + b\n"
TEST = (
    "import calc\n\n\ndef test_add():\n    assert calc.add(2, 3) == 5\n\n\nif __name__ == '__main__':\n    test_add()\n"
)
DOUBLE = {"calc.py": CALC + "\n\ndef double(a):\n    return 2 * a\n"}
BROKEN = {"calc.py": DOUBLE["calc.py"].replace("a + b", "a - b")}
FAULT = {"severity": "major", "path": "calc.py", "line": 6, "title": "It is wrong", "evidence": "See line 6."}


def writes(files=None, state="done", summary="I did it.", rebut=None, shell="", **step):
    """An author's step."""
    commands = [
        f'mkdir -p "$(dirname {shlex.quote(name)})"; printf %s {shlex.quote(text)} >{shlex.quote(name)}'
        for name, text in (files or {}).items()
    ]
    rebuttals = [{"id": name, "evidence": evidence} for name, evidence in (rebut or {}).items()]
    reply = json.dumps({"state": state, "summary": summary, "rebuttals": rebuttals})
    return {"shell": "\n".join([*commands, shell]), "say": reply, **step}


class Workshop:
    def __init__(self, world, name="agents", files=None):
        self.world, self.folder = world, world.folder / name
        self.folder.mkdir()
        if not (world.repo / "calc.py").exists():
            world.begin_history({"calc.py": CALC, "test_calc.py": TEST, **(files or {})})
        self.base = world.git("rev-parse", "HEAD")
        script = Path(__file__).with_name("scripted_reviewer.py")
        self.seat = "cmd:" + shlex.join([sys.executable, "-S", str(script), str(self.folder)])
        self.script(write=writes(DOUBLE))

    def script(self, seat="agent2", **steps):
        """The author and the first reviewer are both agent2, each in a discussion of its own."""
        (self.folder / f"script-{seat}.json").write_text(json.dumps(steps))

    def words(self, *args, gate=GATE, sandbox=False):
        seats = ("--author", self.seat, "--seat", self.seat)
        return ["build", *args, *seats, *(["--gate", gate] if gate else []), *([] if sandbox else ["--no-sandbox"])]

    def build(self, *args, task=TASK, code=0, gate=GATE, sandbox=False, **options):
        words = self.words(*([task] if task else []), *args, "--json", gate=gate, sandbox=sandbox)
        return self.world.run(*words, code=code, **options).json

    def resume(self, build_id, *args, **options):
        return self.build("--id", build_id, *args, task=None, **options)

    def start(self, *args, task=TASK):
        return self.world.spawn(*self.words(task, *args, "--json"))

    def has_called(self, task, number=0):
        return (self.folder / f"call-agent2-{task}-{number}").exists()

    def prompt(self, task, number=0):
        return json.loads((self.folder / f"call-agent2-{task}-{number}").read_text())["prompt"]

    def calls(self):
        """How many of each task were begun."""
        tasks = [path.name.split("-")[2] for path in self.folder.glob("taken-*")]
        return {task: tasks.count(task) for task in tasks}

    def file(self, result, name):
        return self.world.execute(["git", "show", f"{result['branch']}:{name}"]).out


def id_in(errors):
    return re.search(r"AgentChorus #(\d{6})", errors)[1]
