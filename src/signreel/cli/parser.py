"""Builds the command line from the commands' options, and parses one."""

import argparse
import inspect
from dataclasses import MISSING, Field
from itertools import takewhile
from typing import Any, NoReturn

from signreel import options
from signreel.arguments import Option, declared, may_repeat
from signreel.errors import UsageError
from signreel.wording import some

_COMMANDS: dict[str, Any] = {
    "demo": options.DemoOptions,
    "prepare": options.PrepareOptions,
    "scenes": options.ScenesOptions,
    "recrop": options.RecropOptions,
    "curate": options.CurateOptions,
    "export": options.ExportOptions,
    "remove": options.RemoveOptions,
    "verify": options.VerifyOptions,
    "report": options.ReportOptions,
    "train": {"fingerspelling": options.FingerspellingOptions, "continuous": options.ContinuousOptions},
    "evaluate": options.EvaluateOptions,
    "transcribe": options.TranscribeOptions,
    "score": options.ScoreOptions,
}
_SOURCE_AND_OUT = "one SOURCE and one OUT; for several videos, give their folder or a table of them"
# A command that hands unknown flags to Beam must say itself when it gets too many arguments.
_ARGUMENTS = {
    "prepare": _SOURCE_AND_OUT,
    "scenes": _SOURCE_AND_OUT,
    "recrop": "SET, BOXES and OUT",
    "curate": "its SETs and then OUT, with no option between them",
    "export": "one SET and one OUT",
    "remove": "one SET",
    "train": "its SETs and then RUN, with no option between them",
    "evaluate": "RUN and then its SETs, with no option between them",
}


class _Parser(argparse.ArgumentParser):
    def __init__(self, **keywords: Any) -> None:
        # An abbreviation could swallow one of Beam's flags. What is not given is left to the function's default.
        super().__init__(allow_abbrev=False, argument_default=argparse.SUPPRESS, **keywords)

    def error(self, message: str) -> NoReturn:
        raise UsageError(f"{message} (see {self.prog} --help)")


class _Version(argparse.Action):
    def __call__(self, parser: argparse.ArgumentParser, *_: Any, **__: Any) -> NoReturn:
        import importlib.metadata

        print("signreel", importlib.metadata.version("signreel"))
        parser.exit()


class _Once(argparse.Action):
    """Stores a value, and refuses a second that differs, which argparse would take in place of the first."""

    def __call__(
        self, parser: argparse.ArgumentParser, namespace: argparse.Namespace, value: Any, flag: str | None = None
    ) -> None:
        earlier = getattr(namespace, self.dest, value)
        if earlier != value:
            parser.error(f"{flag} takes one value, and was given both {earlier!r} and {value!r}")
        setattr(namespace, self.dest, value)


def _flag_keywords(field: Field[Any], option: Option, types: tuple[Any, ...], *, repeats: bool) -> dict[str, Any]:
    if bool in types:
        is_on = field.default or field.name == "progress"  # a person wants the bar, and a program does not
        return {"action": "store_false", "default": True} if is_on else {"action": "store_true"}
    number = next((kind for kind in types if kind in (int, float)), None)
    shows_default = field.default not in (MISSING, None, ()) and "(default" not in str(option.help)
    return {
        "type": number,
        "choices": option.choices or None,
        "metavar": option.metavar or (number and "N"),
        "required": field.default is MISSING,
        "help": f"{option.help}{'; may be repeated' * repeats}{f' (default: {field.default})' * shows_default}",
        "action": "append" if repeats else _Once,
        **({"nargs": "?", "const": option.bare} if option.bare else {}),
    }


def _lower_first(text: str) -> str:
    return text[0].lower() + text[1:]


def _add_command(commands: Any, name: str, kind: Any) -> None:
    if isinstance(kind, dict):
        tasks = commands.add_parser(name, help="train a recogniser on sets")
        commands = tasks.add_subparsers(dest="task", metavar="TASK", required=True)
        for task, its_kind in kind.items():
            _add_command(commands, task, its_kind)
        return
    parser = commands.add_parser(name, help=_lower_first(kind.__doc__), description=f"{kind.__doc__}.")
    if hasattr(kind, "beam_args"):
        parser.epilog = "Any other flag goes to Beam, such as --runner dask or --runner DataflowRunner."
        parser.set_defaults(beam_args=[])
    groups = {base: parser.add_argument_group(_lower_first(str(base.__doc__))) for base in reversed(kind.__mro__[1:])}
    for field, option, types in declared(kind):
        repeats = may_repeat(types)
        if not field.kw_only:
            nargs = "+" if repeats else None
            parser.add_argument(field.name, nargs=nargs, metavar=option.metavar or field.name.upper(), help=option.help)
            continue
        group = next((each for base, each in groups.items() if field.name in inspect.get_annotations(base)), parser)
        keywords = {"help": option.help, **_flag_keywords(field, option, types, repeats=repeats)}
        group.add_argument(option.flag_for(field), dest=field.name, **keywords)


def parse(argv: list[str] | None) -> tuple[str, dict[str, Any]]:
    """The command's name, and the keyword arguments for its function."""
    parser = _Parser(prog="signreel", description="Turn sign-language video into a set that you can train on.")
    parser.epilog = "To try it without footage, run: signreel demo out/demo"
    parser.add_argument("--version", action=_Version, nargs=0, help="show the version and exit")
    commands = parser.add_subparsers(dest="command", metavar="COMMAND", required=True)
    for name, kind in _COMMANDS.items():
        _add_command(commands, name, kind)
    parsed, others = parser.parse_known_args(argv)
    keywords = vars(parsed)
    command = keywords.pop("command")
    if "beam_args" in keywords:
        if extra := list(takewhile(lambda word: not word.startswith("-"), others)):
            raise UsageError(f"too many arguments ({some(extra)}): {command} takes {_ARGUMENTS[command]}")
        keywords["beam_args"] = others
    elif others:
        commands.choices[command].error(f"unrecognized arguments: {' '.join(others)}")
    return command, keywords
