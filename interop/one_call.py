"""Make one `Call` inside a rig, in a copy of its repository: `one_call.py SCRIPTS SEAT FIELDS`.

It prints the answer, and which of three files the copy then has. With `"run_tool": true`, it gets the real tool.
The copy has a link named `link` to the home folder, such as no branch and no command can put there.
"""

import json
import os
import sys


def main(scripts, seat, fields):
    sys.path.insert(0, scripts)
    from agentchorus.agents.agent import Call
    from agentchorus.agents.choosing import parse_agent
    from agentchorus.workspace.copies import open_copies
    from agentchorus.workspace.sandbox import open_sandbox
    from agentchorus.workspace.snapshot import open_snapshot

    fields, top, env = json.loads(fields), os.getcwd(), dict(os.environ)
    agent = parse_agent(seat, in_copy=True, effort=fields.pop("effort", ""))
    with open_snapshot(top, env) as snapshot, open_copies(snapshot, "one-call", env, for_sandbox=True) as copies:
        snapshot.take_commit("HEAD")
        copies.make(["seat"])
        folder = copies.folder("seat")
        os.symlink(env["HOME"], f"{folder}/link")
        if fields.get("run_tool"):
            fields["run_tool"] = open_sandbox(top, env).tool_command(folder)
        call = Call("Do your work.", "write", folder, {**env, "PWD": folder}, None, 120, int, len, len)
        try:
            answer = agent.answer(call.replace(**fields))
        finally:
            agent.close()
        assert not answer.failure, answer.failure.describe()
        made = [name for name in ("new.txt", "ran.txt", ".git/new.txt") if os.path.exists(f"{folder}/{name}")]
    print(json.dumps({"text": answer.text, "made": made}))


if __name__ == "__main__":
    main(*sys.argv[1:])
