"""Which names of models may be recorded.

`--model` takes any text, so a name is kept only if it is spelt from the words below and version numbers.
"""

from __future__ import annotations

import re

_FAMILIES = (
    "claude|opus|sonnet|haiku|gpt|codex|o|gemini|gemma|grok|llama|mistral|codestral|devstral|deepseek|qwen|kimi|glm"
)
_VARIANTS = (
    "pro|flash|lite|mini|nano|max|plus|ultra|turbo|small|medium|large|fast|air|"
    "code|coder|chat|instruct|thinking|reasoner|oss|preview|exp|latest"
)
_NUMBER = r"[vrk]?[0-9]{1,3}(?:\.[0-9]{1,2})?[bo]?|20[2-9][0-9](?:[01][0-9][0-3][0-9])?"
_KNOWN = rf"(?:{_FAMILIES})(?:[0-9](?:\.[0-9])?)?(?:[- :](?:{_FAMILIES}|{_VARIANTS}|{_NUMBER})){{0,6}}"


def is_known(name: str) -> bool:
    return bool(re.fullmatch(_KNOWN, name, re.IGNORECASE | re.ASCII))
