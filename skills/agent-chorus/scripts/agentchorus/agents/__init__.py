"""Programs that answer a prompt.

`agent` is the interface: a call ends in an answer or in one named failure. `choosing` turns what the user wrote into an
agent, and `pool` makes many calls at once within one budget.

There are three kinds of agent. `command` runs any program. `harness_agent` starts a harness as its file under
`harnesses` says, anew for each call; `acp` builds on that for one that stays running, to which it speaks through
`acp_client`. Each runs as an `agent_process`, which withholds tokens from it and bounds its time and
output; `events` finds the JSON in that output.
"""
