"""Facts about each harness, which is an agent program such as Claude Code.

Each harness has a file that fills in one `harness.Harness`, and `registry` lists them. `marks` has one entry for each,
by which its agents are recognised. Code outside this package reads these values and never tests a name. A capability
that a harness lacks is None, and a command that needs it refuses with `Harness.require`. `headless` describes a run
without a terminal, and `config` how to find the settings that would keep an installation from working.

Nothing here reads a file or starts a process. No flag or setting here switches a sandbox off. In a copy, a harness is
allowed only what its `Job` names, whatever the user's own settings would allow. `tokens` says which variables no
harness inherits.
"""
