"""A scripted `cmd:` seat for `ask` and `review`. Each run logs its call, and does what `script-agentN.json` says.

That maps a task to a step, or to a list of steps for its calls in turn. A step is the answer, or an object: `say`;
`findings`; `checks` (by title: a verdict, or that with `evidence` and the title it is the `same_as`); `shell` (run
first, and its output logged); `after` (a file to wait for); `exit`.
"""

import json
import os
import re
import sys
import time


def checks_for(prompt, wanted):
    ids = {title: finding_id for finding_id, title in re.findall(r"(?m)^(F\d+): (.*) \[", prompt)}
    for title, check in wanted.items():
        check = {"verdict": check} if isinstance(check, str) else check
        if title in ids:
            yield {"evidence": "I traced it.", **check, "id": ids[title], "same_as": ids.get(check.get("same_as"))}


def take_number(folder, name):
    """A seat's calls for several parts run at once."""
    number = 0
    while True:
        try:
            os.close(os.open(f"{folder}/taken-{name}-{number}", os.O_CREAT | os.O_EXCL))
        except FileExistsError:
            number += 1
        else:
            return number


def main(folder):
    seat, task = os.environ["AGENT2AGENT_MEMBER"], os.environ["AGENTCHORUS_TASK"]
    number = take_number(folder, f"{seat}-{task}")
    prompt = sys.stdin.buffer.read().decode()
    with open(f"{folder}/script-{seat}.json") as file:
        step = json.load(file).get(task, {})
    step = step[number] if isinstance(step, list) else step
    step = {"say": step} if isinstance(step, str) else step
    output = os.popen(step["shell"]).read() if "shell" in step else ""
    with open(f"{folder}/new-{seat}-{number}", "w") as file:
        json.dump({"seat": seat, "task": task, "prompt": prompt, "cwd": os.getcwd(), "output": output}, file)
    os.rename(file.name, f"{folder}/call-{seat}-{task}-{number}")
    while "after" in step and not os.path.exists(f"{folder}/{step['after']}"):
        time.sleep(0.005)
    usual = {"findings": step.get("findings", []), "checks": list(checks_for(prompt, step.get("checks", {})))}
    key = "checks" if task == "check" else "findings"
    sys.stdout.buffer.write(step.get("say", json.dumps({key: usual[key]})).encode())
    sys.exit(step.get("exit", 0))


if __name__ == "__main__":
    main(*sys.argv[1:])
