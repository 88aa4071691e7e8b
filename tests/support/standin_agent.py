"""A stand-in for an agent's program that follows a script: `standin_agent.py FOLDER ARGUMENTS...`.

FOLDER/script.json is a list of steps. Each start of the program goes on from the step at which the last one ended.
A step is `"read"` (a line of stdin, which is logged), `"hang"`, an exit status, or an object with the text to print:
`out`, `err`, `spate` (repeated for 30 MB) or `flood` (repeated for ever).
FOLDER/log has a line for each start and for each line read.
"""

import _signal
import os
import sys

import quick_json

SPATE_BYTES = 30_000_000


def read(path):
    with open(path) as file:
        return file.read()


def main(folder, *arguments):
    def log(entry):
        with open(f"{folder}/log", "a") as file:
            print(quick_json.dumps(entry), file=file)

    named = [word.partition("=")[2] for word in arguments] + list(os.environ.values())
    files = {
        os.path.basename(path): read(path)
        for path in named
        if path.endswith((".json", ".toml")) and os.path.isfile(path)
    }
    log({"pid": os.getpid(), "cwd": os.getcwd(), "arguments": arguments, "env": dict(os.environ), "files": files})
    steps = quick_json.read(f"{folder}/script.json")
    with open(f"{folder}/taken", "ab", buffering=0) as taken:
        for step in steps[taken.tell() :]:
            taken.write(b".")
            if step == "read":
                log({"read": sys.stdin.buffer.readline().decode()})
            elif step == "hang":
                _signal.pause()
            elif isinstance(step, int):
                os._exit(step)
            else:
                [(stream, text)] = step.items()
                pipe = sys.stderr.buffer if stream == "err" else sys.stdout.buffer
                data = text.encode(errors="surrogateescape")
                for _ in range(SPATE_BYTES // len(data) if stream == "spate" else 1):
                    pipe.write(data)
                while stream == "flood":
                    pipe.write(data)
                pipe.flush()


if __name__ == "__main__":
    main(*sys.argv[1:])
