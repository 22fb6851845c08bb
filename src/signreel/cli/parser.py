"""Parses a command line. An option's name is the keyword of the Python function."""

import argparse
from itertools import takewhile
from typing import Any, NoReturn

from signreel.cli.model_commands import add_model_commands
from signreel.cli.set_commands import add_set_commands
from signreel.errors import UsageError
from signreel.wording import some


class _Parser(argparse.ArgumentParser):
    def __init__(self, **options: Any) -> None:
        # An abbreviation could swallow one of Beam's flags. What is not given is left to the function's default.
        super().__init__(allow_abbrev=False, argument_default=argparse.SUPPRESS, **options)

    def error(self, message: str) -> NoReturn:
        raise UsageError(f"{message} (see {self.prog} --help)")


class _Version(argparse.Action):
    def __call__(self, parser: argparse.ArgumentParser, *_: Any, **__: Any) -> NoReturn:
        import importlib.metadata

        print("signreel", importlib.metadata.version("signreel"))
        parser.exit()


def parse(argv: list[str] | None) -> tuple[str, dict[str, Any]]:
    """The command's name, and the keyword arguments for its function."""
    parser = _Parser(prog="signreel", description="Turn sign-language video into training-ready shards.")
    parser.add_argument("--version", action=_Version, nargs=0, help="show the version and exit")
    commands = parser.add_subparsers(dest="command", metavar="COMMAND", required=True)
    add_set_commands(commands)
    add_model_commands(commands)
    parsed, others = parser.parse_known_args(argv)
    options = vars(parsed)
    command = options.pop("command")
    if takes := options.pop("takes", None):
        if extra := list(takewhile(lambda word: not word.startswith("-"), others)):
            raise UsageError(f"too many arguments ({some(extra)}): {command} takes {takes}")
        options["beam_args"] = others
    elif others:
        commands.choices[command].error(f"unrecognized arguments: {' '.join(others)}")
    return command, options
