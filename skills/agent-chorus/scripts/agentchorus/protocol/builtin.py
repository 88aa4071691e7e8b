"""The protocols that need no file. Each one's first line is its summary."""

from __future__ import annotations

_REVIEW = """\
# An author revises until the reviewer says to ship.
protocol review
strict
roles Author, Reviewer

message Patch: text "What changed and where to find it, for review."
message Fix: text "What must change before this can ship, and why."
message Ship: nothing "The latest patch is good as it stands."

loop round {
  Author -> Reviewer: Patch
  choice Reviewer -> Author {
    Fix { continue round }
    Ship { end }
  }
}
"""

_DEBATE = """\
# Two sides argue in rounds until the judge gives a verdict.
protocol debate
strict
roles Proponent, Opponent, Judge

message Argument: text "The case for, with evidence. Answer the last rebuttal, if there is one."
message Rebuttal: text "The case against, with evidence. Answer the last argument."
message Another: text "Call another round: say what both sides must still address."
message Verdict: text "End the debate: which side prevails, and why."

loop round {
  Proponent -> Opponent, Judge: Argument
  Opponent -> Proponent, Judge: Rebuttal
  choice Judge -> Proponent, Opponent {
    Another { continue round }
    Verdict { end }
  }
}
"""

_RATIFY = """\
# A proposal stands only once both other seats accept the same text.
protocol ratify
strict
roles Proposer, First, Second

message Propose: text "The whole proposal. It replaces any earlier one, and both seats answer it afresh."
message Accept: text "Accept the latest proposal exactly as written, and say why."
message Object: text "Refuse the latest proposal, and say what would change your mind."
message Withdraw: text "Give the proposal up, and say why. Nothing is ratified."

Proposer -> First, Second: Propose
loop round {
  choice First -> Proposer, Second {
    Accept {
      choice Second -> Proposer, First {
        Accept { end }
        Object { }
      }
    }
    Object { }
  }
  choice Proposer -> First, Second {
    Propose { continue round }
    Withdraw { end }
  }
}
"""

BUILTIN: dict[str, str] = {"review": _REVIEW, "debate": _DEBATE, "ratify": _RATIFY}
