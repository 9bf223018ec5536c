"""Fills the tables of docs/commands.md from the parser and the Python interface."""

import argparse
import inspect
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path

from marked_tables import filled, table

import onnx_parity
from onnx_parity.cli.parsers import parsers

PAGE = Path(__file__).parents[1] / "docs" / "commands.md"


def _usage(name: str, parser: argparse.ArgumentParser) -> str:
    positional = (action for action in parser._actions if not action.option_strings)
    forms = {"?": "[{}]", "*": "[{}...]"}
    return " ".join([name, *(forms.get(str(a.nargs), "{}").format(a.metavar) for a in positional)])


def _tables() -> dict[str, str]:
    commands, users = parsers()[1], defaultdict(list)
    for name, parser in commands.items():
        for action in parser._actions:
            if action.option_strings and action.dest != "help":
                flag = f"{action.option_strings[0]} {action.metavar or ''}".strip()
                users[flag, str(action.help)].append(name)
    functions = (getattr(onnx_parity, name) for name in onnx_parity.__all__)
    return {
        "commands": table(
            ["Command", "What it does"],
            [[f"`{_usage(name, own)}`", str(own.description)] for name, own in commands.items()],
        ),
        "flags": table(
            ["Flag", "Meaning", "Commands"],
            [[f"`{flag}`", text, ", ".join(names)] for (flag, text), names in users.items()],
        ),
        "python": table(
            ["Function of `onnx_parity`", "What it does"],
            [
                [f"`{_call(function)}`", " ".join(function.__doc__.split("\n\n")[0].split())]
                for function in filter(inspect.isfunction, functions)
                if function.__doc__
            ],
        ),
    }


def _call(function: Callable[..., object]) -> str:
    own = (p for p in inspect.signature(function).parameters.values() if p.kind != p.VAR_KEYWORD)
    return f"{function.__name__}({', '.join(str(p.replace(annotation=p.empty)) for p in own)})"


def page() -> str:
    return filled(PAGE, _tables())


if __name__ == "__main__":
    PAGE.write_text(page())
