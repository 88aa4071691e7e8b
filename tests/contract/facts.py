"""What a program may rely on, as sets of short facts, and the text form in which they are stored.

A golden file has a `[subject]` line for each command, tool or route. Each line under it is `aspect = fact fact ...`.
Of keys and lines, it has only those that the release's manual names.
A later version may add facts but not lose any. The aspect `required` is the reverse: it may only lose facts.
"""

import json
import re
import shlex
from collections import defaultdict

# Programs branch on the values of these keys and lines, so the values are facts too.
WORD_KEYS = {"code", "decision", "error", "kind", "state", "status", "outcome", "activity", "event"}
WORD_LINE = re.compile(r"(DECISION|STATE|STATUS|ERROR): [A-Za-z-]+")
LABELLED_LINE = re.compile(r"[A-Za-z][\w-]*( [\w-]+){0,2}:(?= |$)")
FIRST_WORD = re.compile(r"([A-Za-z]+|>|#+)(?=[ .,]|$)")
TYPES = {dict: "object", list: "list", str: "text", bool: "flag", int: "number", float: "number", type(None): "null"}


class Facts:
    def __init__(self):
        self.subjects = defaultdict(lambda: defaultdict(set))

    def add(self, subject, aspect, *facts):
        self.subjects[subject][aspect].update(map(str, facts))

    def add_json(self, subject, value, path="$"):
        """The keys of each object within the value, with their types."""
        if isinstance(value, list):
            for item in value:
                if not isinstance(item, dict):
                    self.add(subject, f"{path}[]", TYPES[type(item)])
                self.add_json(subject, item, f"{path}[]")
        elif isinstance(value, dict):
            for name, item in value.items():
                key = re.sub(r"^agent\d+$", "agentN", name)
                is_word = key in WORD_KEYS and isinstance(item, str) and re.fullmatch(r"[A-Za-z_-]+", item)
                self.add(subject, path, f"{key}={item}" if is_word else f"{key}:{TYPES[type(item)]}")
                self.add_json(subject, item, f"{path}.{key}")

    def add_output(self, subject, text):
        """Output that should be one JSON value, or one on each line."""
        for form, pieces in (("one-value", [text]), ("value-per-line", text.splitlines())):
            try:
                values = [json.loads(piece) for piece in pieces]
            except ValueError:
                continue
            for value in values:
                self.add_json(subject, value)
            if form != "one-value":
                self.add(subject, "form", form)
            return
        self.add_lines(subject, text)

    def add_lines(self, subject, text, aspect="lines"):
        """The label or the first word of each line."""
        for line in map(str.strip, text.splitlines()):
            if start := WORD_LINE.match(line) or LABELLED_LINE.match(line) or FIRST_WORD.match(line):
                self.add(subject, aspect, re.sub(r"\b[0-9a-f]{7,}\b|\d+", "N", start[0]))

    def keep_only_named(self, manual):
        """Drop the JSON keys and leading words that the release's manual does not show as code."""
        code = "\n".join(re.findall(r"(?ms)^```.*?^```|`[^`\n]+\n?[^`\n]*`", manual))
        words = {"agentN", *re.findall(r"\w+", code)}
        for aspects in self.subjects.values():
            for aspect, facts in aspects.items():
                if aspect == "lines":
                    facts &= {fact for fact in facts if fact in (">", "Join") or _is_named_label(fact, code)}
                elif aspect.startswith("$"):
                    is_named = set(re.findall(r"\w+", aspect)) <= words
                    facts &= {fact for fact in facts if is_named and _key(fact) in words | set(TYPES.values())}

    def breaks(self, released):
        """Each way in which these facts break the released ones."""
        found = []
        for subject, aspects in released.subjects.items():
            if subject not in self.subjects:
                found.append(f"[{subject}] is gone")
                continue
            now = self.subjects[subject]
            for aspect, facts in aspects.items():
                if aspect != "required" and (lost := _steady(aspect, facts) - _steady(aspect, now[aspect])):
                    gained = " ".join(sorted(now[aspect] - facts)) or "nothing"
                    found.append(f"[{subject}] {aspect} lost {' '.join(sorted(lost))}, and gained {gained}")
            if demanded := now["required"] - aspects.get("required", set()):
                found.append(f"[{subject}] now requires {' '.join(sorted(demanded))}")
        return found

    def write(self, path):
        sections = [
            f"[{subject}]\n"
            + "".join(
                f"{aspect} = {' '.join(map(_quoted, sorted(facts)))}\n"
                for aspect, facts in sorted(aspects.items())
                if facts
            )
            for subject, aspects in sorted(self.subjects.items())
        ]
        path.write_text("\n".join(sections), encoding="utf-8")

    @classmethod
    def read(cls, path):
        facts = cls()
        for section in path.read_text(encoding="utf-8").split("\n\n"):
            heading, *lines = section.splitlines()
            facts.add(heading[1:-1], "required")
            for line in lines:
                aspect, _, words = line.partition(" = ")
                facts.add(heading[1:-1], aspect, *shlex.split(words))
        return facts


def _key(fact):
    return re.split("[:=]", fact)[0]


def _is_named_label(fact, code):
    """`RECEIPT:` or `Relay file:`. Of `REPORT N:`, only the first word is in the manual."""
    capitals = re.match(r"[A-Z-]{2,}\b", fact)
    return ":" in fact and (capitals[0] if capitals else fact) in code


def _steady(aspect, facts):
    """Whether a seat is still listening can depend on timing, so of a doorbell only the keys are compared."""
    return set(map(_key, facts)) if aspect.endswith("doorbells.agentN") else facts


def _quoted(fact):
    return shlex.quote(fact) if re.search(r"""[\s'"\\]|^$""", fact) else fact
