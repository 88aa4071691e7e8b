"""A stand-in for an agent's program that follows a script: `standin_agent.py FOLDER ARGUMENTS...`.

FOLDER/script.json is a list of steps. Each start of the program goes on from the step at which the last one ended.
A step is `"read"` (a line of stdin, which is logged), `"hang"`, an exit status, or an object with one of `out`, `err`
and `flood`, which is the text to print. FOLDER/log has a line for each start and for each line read.
"""

import json
import os
import signal
import sys
from pathlib import Path


def main(folder, *arguments):
    def log(entry):
        with open(f"{folder}/log", "a") as file:
            print(json.dumps(entry), file=file)

    named = [word.partition("=")[2] for word in arguments] + list(os.environ.values())
    files = {
        os.path.basename(path): Path(path).read_text()
        for path in named
        if path.endswith((".json", ".toml")) and os.path.isfile(path)
    }
    log({"pid": os.getpid(), "cwd": os.getcwd(), "arguments": arguments, "env": dict(os.environ), "files": files})
    with open(f"{folder}/script.json") as file:
        steps = json.load(file)
    with open(f"{folder}/taken", "ab", buffering=0) as taken:
        for step in steps[taken.tell() :]:
            taken.write(b".")
            if step == "read":
                log({"read": sys.stdin.buffer.readline().decode()})
            elif step == "hang":
                signal.pause()
            elif isinstance(step, int):
                os._exit(step)
            else:
                [(stream, text)] = step.items()
                pipe = sys.stderr.buffer if stream == "err" else sys.stdout.buffer
                while pipe.write(text.encode(errors="surrogateescape")) and stream == "flood":
                    pass
                pipe.flush()


if __name__ == "__main__":
    main(*sys.argv[1:])
