"""A scripted `cmd:` seat for `ask` and `review`. Each run logs its call, and does what `script-agentN.json` says.

That maps a task to a step, or to a list of steps for its calls in turn. A step is the answer, or an object: `say`;
`findings`; `checks` (by title: a verdict, or that with `evidence` and the title it is the `same_as`); `shell` (run
first, and its output logged); `after` (a file to wait for); `exit`.
"""

import _signal
import os
import sys
import time

import quick_json


def checks_for(prompt, wanted):
    import re  # which is slow to load, and most calls check nothing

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


def output_of(line):
    """As `os.popen`, without the time that `subprocess` takes to load."""
    reader, writer = os.pipe()
    shell = os.posix_spawn(
        "/bin/sh",
        ["sh", "-c", line],
        os.environ,
        file_actions=[(os.POSIX_SPAWN_DUP2, writer, 1)],
        setsigdef=[_signal.SIGPIPE, _signal.SIGXFSZ],
    )
    os.close(writer)
    with open(reader) as pipe:
        output = pipe.read()
    os.waitpid(shell, 0)
    return output


def main(folder):
    seat, task = os.environ["AGENT2AGENT_MEMBER"], os.environ["AGENTCHORUS_TASK"]
    number = take_number(folder, f"{seat}-{task}")
    prompt = sys.stdin.buffer.read().decode()
    step = quick_json.read(f"{folder}/script-{seat}.json").get(task, {})
    step = step[number] if isinstance(step, list) else step
    step = {"say": step} if isinstance(step, str) else step
    output = output_of(step["shell"]) if "shell" in step else ""
    with open(f"{folder}/new-{seat}-{number}", "w") as file:
        file.write(
            quick_json.dumps({"seat": seat, "task": task, "prompt": prompt, "cwd": os.getcwd(), "output": output})
        )
    os.rename(file.name, f"{folder}/call-{seat}-{task}-{number}")
    while "after" in step and not os.path.exists(f"{folder}/{step['after']}"):
        time.sleep(0.005)
    usual = {"findings": step.get("findings", [])}
    if task == "check":
        usual = {"checks": list(checks_for(prompt, step["checks"])) if "checks" in step else []}
    sys.stdout.buffer.write(step.get("say", quick_json.dumps(usual)).encode())
    sys.stdout.flush()
    os._exit(step.get("exit", 0))


if __name__ == "__main__":
    main(*sys.argv[1:])
