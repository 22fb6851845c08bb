"""Build the command line from the commands' options and the table of tasks, and parse it."""

import argparse
import inspect
import os
import sys
from dataclasses import MISSING, Field
from itertools import takewhile
from typing import Any, NoReturn

from signreel import options
from signreel.arguments import Option, Options, declared, may_repeat
from signreel.errors import UsageError
from signreel.tasks import TASKS, task_named
from signreel.wording import some

# Each command's options, in the order of the help. `train` has none of its own, since each task brings its options.
COMMANDS: dict[str, type[Options] | None] = {
    "demo": options.DemoOptions,
    "segment": options.SegmentOptions,
    "prepare": options.PrepareOptions,
    "scenes": options.ScenesOptions,
    "recrop": options.RecropOptions,
    "audit": options.AuditOptions,
    "review": options.ReviewOptions,
    "curate": options.CurateOptions,
    "export": options.ExportOptions,
    "remove": options.RemoveOptions,
    "verify": options.VerifyOptions,
    "report": options.ReportOptions,
    "train": None,
    "evaluate": options.EvaluateOptions,
    "transcribe": options.TranscribeOptions,
    "score": options.ScoreOptions,
}
_SOURCE_AND_OUT = "one SOURCE and one OUT; for several videos, give their folder or a table of them"
# These commands pass unknown flags on to Apache Beam, so argparse cannot report their surplus arguments. `parse` does
# so instead, with these descriptions.
_EXPECTED_ARGUMENTS = {
    "segment": "one VIDEOS and one TABLE; for several videos, give their folder",
    "prepare": _SOURCE_AND_OUT,
    "scenes": _SOURCE_AND_OUT,
    "recrop": "SET, BOXES and OUT",
    "audit": "its SETs, with no option between them",
    "curate": "its SETs and then OUT, with no option between them",
    "export": "one SET and one OUT",
    "remove": "one SET",
    "train": "its SETs and then RUN, with no option between them",
    "evaluate": "RUN and then its SETs, with no option between them",
}


class _Parser(argparse.ArgumentParser):
    """This parser raises UsageError where argparse's own would print its usage and exit."""

    def __init__(self, **keywords: Any) -> None:
        # An abbreviation could swallow one of Beam's flags. An option that is not given is left out of the result,
        # so that the command's function applies its own default.
        super().__init__(allow_abbrev=False, argument_default=argparse.SUPPRESS, **keywords)

    def error(self, message: str) -> NoReturn:
        raise UsageError(f"{message} (see {self.prog} --help)")


class _PrintVersion(argparse.Action):
    """Print the version. Unlike argparse's own action, this looks the version up only when it is asked for."""

    def __call__(self, parser: argparse.ArgumentParser, *_: Any, **__: Any) -> NoReturn:
        import importlib.metadata

        print("signreel", importlib.metadata.version("signreel"))
        parser.exit()


class _StoreOnce(argparse.Action):
    """Store a flag's value, and refuse a second, different value. argparse would silently keep only the last."""

    def __call__(
        self, parser: argparse.ArgumentParser, namespace: argparse.Namespace, value: Any, flag: str | None = None
    ) -> None:
        earlier = getattr(namespace, self.dest, value)
        if earlier != value:
            parser.error(f"{flag} takes one value, and was given both {earlier!r} and {value!r}")
        setattr(namespace, self.dest, value)


def _switch_keywords(field: Field[Any], option: Option) -> dict[str, Any]:
    """Return `add_argument`'s keywords for a flag that takes no value."""
    # The progress bar is off by default in Python calls, but on by default on the command line.
    is_on = field.default or field.name == "progress"
    if is_on:
        return {"help": option.help, "action": "store_false", "default": True}
    return {"help": option.help, "action": "store_true"}


def _value_keywords(field: Field[Any], option: Option, types: tuple[Any, ...]) -> dict[str, Any]:
    """Return `add_argument`'s keywords for a flag that takes a value of one of `types`."""
    number_type = next((kind for kind in types if kind in (int, float)), None)
    help_text = str(option.help)
    if may_repeat(types):
        help_text += "; may be repeated"
    if field.default not in (MISSING, None, ()) and "(default" not in help_text:
        help_text += f" (default: {field.default})"
    keywords = {
        "help": help_text,
        "action": "append" if may_repeat(types) else _StoreOnce,
        "type": number_type,
        "choices": option.choices or None,
        "metavar": option.metavar or ("N" if number_type else None),
        "required": field.default is MISSING,
    }
    if option.bare:
        keywords |= {"nargs": "?", "const": option.bare}
    return keywords


def _as_heading(options_class: type) -> str:
    """Return the docstring of `options_class` in argparse's style, which has no capital and no full stop."""
    text = str(options_class.__doc__).removesuffix(".")
    return text[0].lower() + text[1:]


def add_command(commands: Any, name: str, options_class: type[Options]) -> argparse.ArgumentParser:
    """Add the command `name` to the subparsers `commands`, and return its parser."""
    parser = commands.add_parser(name, help=_as_heading(options_class), description=options_class.__doc__)
    if hasattr(options_class, "beam_args"):
        parser.epilog = "Any other flag goes to Beam, such as --runner dask or --runner DataflowRunner."
        parser.set_defaults(beam_args=[])
    # An inherited option is listed under the heading of the class that first declared it.
    group_by_name: dict[str, Any] = {}
    for base in reversed(options_class.__mro__[1:]):
        group = parser.add_argument_group(_as_heading(base))
        for inherited in inspect.get_annotations(base):
            group_by_name.setdefault(inherited, group)
    for field, option, types in declared(options_class):
        if field.kw_only:
            keywords = _switch_keywords(field, option) if bool in types else _value_keywords(field, option, types)
            group_by_name.get(field.name, parser).add_argument(option.flag_for(field), dest=field.name, **keywords)
        else:
            nargs = "+" if may_repeat(types) else None
            parser.add_argument(field.name, nargs=nargs, metavar=option.metavar or field.name.upper(), help=option.help)
    return parser


def _add_train(commands: Any) -> None:
    """Add `train` to the subparsers `commands`, with a command under it for each task."""
    parser = commands.add_parser("train", help="train a recogniser on sets")
    tasks = parser.add_subparsers(dest="task", metavar="TASK", required=True)
    for name in TASKS:
        add_command(tasks, name, task_named(name).options)


def _without_video_as_folder(words: list[str]) -> list[str]:
    """Rewrite `transcribe ... --show FILE` so that FILE is read as a video, and not as the folder for --show."""
    for index, word in enumerate(words[:-1]):
        if word == "--show" and os.path.isfile(words[index + 1]):
            return [words[0], "--show=.", *words[1:index], *words[index + 1 :]]
    return words


def parse(argv: list[str] | None) -> tuple[str, dict[str, Any]]:
    """Return the name of the command in `argv`, and the keyword arguments for its function."""
    parser = _Parser(prog="signreel", description="Turn sign-language video into a set that you can train on.")
    parser.epilog = "To try it without footage, run: signreel demo out/demo"
    parser.add_argument("--version", action=_PrintVersion, nargs=0, help="show the version and exit")
    commands = parser.add_subparsers(dest="command", metavar="COMMAND", required=True)
    for name, options_class in COMMANDS.items():
        if options_class:
            add_command(commands, name, options_class)
        else:
            _add_train(commands)

    words = sys.argv[1:] if argv is None else argv
    if words[:1] == ["transcribe"]:
        words = _without_video_as_folder(words)
    parsed, unknown = parser.parse_known_args(words)
    keywords = vars(parsed)
    command = keywords.pop("command")
    if "beam_args" in keywords:
        if extra := list(takewhile(lambda word: not word.startswith("-"), unknown)):
            raise UsageError(f"too many arguments ({some(extra)}): {command} takes {_EXPECTED_ARGUMENTS[command]}")
        keywords["beam_args"] = unknown
    elif unknown:
        commands.choices[command].error(f"unrecognized arguments: {' '.join(unknown)}")
    return command, keywords
