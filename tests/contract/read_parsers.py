"""Print, as JSON, the arguments of every command of an entry script: `read_parsers.py SCRIPT`.

Help texts show neither defaults nor hidden flags. So each command runs in a forked process, which describes the
argparse parser that is about to read its arguments and then exits. A command that only has subcommands prints a menu.
"""

import argparse
import json
import os
import re
import runpy
import sys

MARK = "parser: "
MENU_ENTRY = re.compile(r"^  ([a-z][a-z-]*)  +\S", re.MULTILINE)


def describe(parser, command):
    commands, arguments, position = {}, [], 0
    for action in parser._actions:
        if isinstance(action, argparse._SubParsersAction):
            for name, subparser in action.choices.items():
                commands.update(describe(subparser, [*command, name]))
        elif not isinstance(action, argparse._HelpAction):
            position += not action.option_strings
            arguments += [argument(action, name) for name in action.option_strings or [f"<{position}>"]]
    for group in parser._mutually_exclusive_groups:
        if group.required:
            names = sorted(name for action in group._group_actions for name in action.option_strings)
            arguments.append({"one_of": names})
    return {" ".join(command): arguments, **commands}


def argument(action, name):
    many = action.nargs in ("*", "+", argparse.REMAINDER)
    has_default = action.nargs != 0 and action.default not in (None, argparse.SUPPRESS, "", [], ())
    return {
        "name": name,
        "takes": "switch" if action.nargs == 0 else "values" if many else "value",
        "repeats": isinstance(action, argparse._AppendAction),
        # Python versions disagree on `required` for a positional that may be left out.
        "required": action.required and action.nargs not in ("?", "*", argparse.REMAINDER),
        "choices": [str(choice) for choice in action.choices or ()],
        "default": action.default if has_default else None,
    }


def output_of(script, command):
    def report(parser, *_arguments, **_options):
        os.write(1, (MARK + json.dumps(describe(parser, command), default=str)).encode())
        os._exit(0)

    reader, writer = os.pipe()
    if not (child := os.fork()):
        try:
            os.dup2(writer, 1)
            argparse.ArgumentParser.parse_args = argparse.ArgumentParser.parse_known_args = report
            sys.argv, sys.path[0] = [script, *command, "--help", *([] if command else ["all"])], os.path.dirname(script)
            runpy.run_path(script, run_name="__main__")
        except Exception:
            sys.excepthook(*sys.exc_info())
        finally:
            sys.stdout.flush()
            os._exit(0)
    os.close(writer)
    with open(reader, encoding="utf-8") as pipe:
        output = pipe.read()
    os.waitpid(child, 0)
    return output


def walk(script, command):
    output = output_of(script, command)
    if output.startswith(MARK):
        return json.loads(output[len(MARK) :])
    return {
        name: arguments
        for entry in MENU_ENTRY.findall(output)
        for name, arguments in walk(script, [*command, entry]).items()
    }


if __name__ == "__main__":
    # Each command imports its own part of the product. Only the standard library is loaded once for all.
    for name in ("typing", "subprocess", "sqlite3", "tempfile", "hashlib", "pkgutil", "http.server", "urllib.request"):
        __import__(name)
    print(json.dumps(walk(sys.argv[1], [])))
