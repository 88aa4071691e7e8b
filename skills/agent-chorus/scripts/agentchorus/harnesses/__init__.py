"""Facts about each harness, which is an agent program such as Claude Code.

`harness.Harness` holds everything that the rest of the package needs to know about one. Each harness has a file that
fills in that value, and `registry` lists them. Code outside this package reads the value and never tests a name, so a
new harness needs only its own file and a place in that list. A capability that a harness lacks is None, and a
command that needs it refuses with `Harness.require`. `headless` describes a run without a terminal, and `config`
how to find the settings that would keep an installation from working.

Nothing here reads a file or starts a process. The stop hook and `join` load this package on every turn, so it imports
only modules that they have loaded already. No flag or setting here skips an approval or switches a sandbox off.
"""
