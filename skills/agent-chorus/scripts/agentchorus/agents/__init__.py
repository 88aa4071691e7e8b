"""Programs that answer a prompt.

`seat` is the interface: a call ends in an answer or in one named failure. Each kind of seat is one class: `command`
runs any program, `headless` a harness's own mode, and `acp` an agent that stays running. That one
speaks the protocol through `acp_client`, and follows each session's updates with `acp_session`. `kinds` chooses
the class from what the user wrote, and `defaults` says which seats to use when they wrote none.

All three run their program through `program`, which bounds its time and its output and keeps its stderr.
`events` finds the JSON in that output, and `metering` turns what it says about usage into the figures of one call.
What is particular to one harness is in that harness's file, under `harnesses`.
"""
