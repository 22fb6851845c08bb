"""The commands and their options. An option's name is the keyword of the Python function."""

import argparse
from typing import Any, NoReturn

from signreel import settings
from signreel.errors import UsageError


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


def _add_command(commands: Any, name: str, about: str, **options: Any) -> argparse.ArgumentParser:
    return commands.add_parser(name, help=about, description=f"{about[0].upper()}{about[1:]}.", **options)


def _add_quiet(group: Any) -> None:
    group.add_argument("--quiet", dest="progress", action="store_false", default=True, help="show no progress bar")


def _add_run_options(group: Any) -> None:
    group.add_argument("--workers", type=int, metavar="N", help="clips worked on at once (default: one per core)")
    group.add_argument("--models", metavar="DIR", help="read the models from this folder, and download nothing")
    _add_quiet(group)


def _add_source_options(group: Any) -> None:
    group.add_argument("--corpus", metavar="NAME", help="read SOURCE as this layout (default: recognise it)")
    group.add_argument("--source-root", metavar="DIR", help="where a table's or corpus's media is, if not beside it")
    group.add_argument("--split", action="append", metavar="NAME", help="take only this split; may be repeated")
    group.add_argument("--limit", type=int, metavar="N", help="take only N clips, the first of each split")


def _add_relabelling_options(group: Any) -> None:
    group.add_argument("--labels", choices=settings.LABELS, help="label clips by their folder or name, or not at all")
    group.add_argument("--splits", metavar="80/10/10", help="draw train/dev/test splits, keeping signers apart")


def _add_row_options(group: Any) -> None:
    group.add_argument("--view", choices=settings.VIEWS, help="the region kept (default: signer; face with a preset)")
    group.add_argument("--size", type=int, metavar="N", help=f"its side in pixels (default: {settings.DEFAULT_SIZE})")
    group.add_argument("--fps", type=float, metavar="N", help="bring every clip to this frame rate")
    group.add_argument("--preset", choices=settings.PRESETS, help="follow Shi et al. (2019), or their released program")
    group.add_argument(
        "--face-detector",
        choices=settings.FACE_DETECTORS,
        help="hog and cnn need the [dlib] extra (default: blazeface; hog with paper, cnn with released)",
    )
    group.add_argument("--image-format", choices=settings.IMAGE_FORMATS, help="how frames are stored (default: jpeg)")
    group.add_argument("--format", choices=settings.FORMATS, help="tfrecord adds a TFDS dataset to the Parquet set")


def _add_beam_command(commands: Any, name: str, about: str) -> argparse.ArgumentParser:
    epilog = "Any other flag goes to Beam, such as --runner dask or --runner DataflowRunner."
    parser = _add_command(commands, name, about, epilog=epilog)
    parser.set_defaults(beam_args=[])
    return parser


def _add_source(parser: argparse.ArgumentParser) -> Any:
    parser.add_argument("source", metavar="SOURCE", help="a video, a folder, a table, a known corpus or a native set")
    _add_source_options(group := parser.add_argument_group("what is read"))
    return group


def _add_prepare(commands: Any) -> None:
    parser = _add_beam_command(commands, "prepare", "turn videos into a set of training shards")
    _add_relabelling_options(_add_source(parser))
    parser.add_argument("out", metavar="OUT", help="a new or empty folder, or a set to bring up to date")
    _add_row_options(parser.add_argument_group("what the set holds"))
    _add_job_options(parser)


def _add_scenes(commands: Any) -> None:
    parser = _add_beam_command(commands, "scenes", "swap the background of every clip")
    _add_source(parser)
    parser.add_argument("out", metavar="OUT", help="a new or empty folder; OUT/<variant> becomes a set")
    add = parser.add_argument_group("what the sets hold").add_argument
    add(
        "--backgrounds",
        action="append",
        required=True,
        metavar="PATH",
        help="a folder with a subfolder of images for each class, LSUN or SUN397; may be repeated",
    )
    add("--matte", choices=settings.MATTES, help="how the signer is cut out (default: person; masks with --masks)")
    add("--masks", metavar="DIR", help="a folder of numbered masks, or a video of them, for each clip id")
    add("--variants", type=int, metavar="N", help="how many sets, each with its own draw (default: 1)")
    add("--seed", type=int, metavar="S", help="the same seed draws the same scenes (default: 0)")
    add("--list", action="append", metavar="FILE", help="replay and check a list.json, or replay index lists")
    add("--preset", choices=[settings.SCENE_PHOENIX], help="the published blur and blend, as PNG; needs --list")
    add("--layout", choices=settings.SCENE_LAYOUTS, help="frames adds PHOENIX's folders and tables to each set")
    add("--image-format", choices=settings.IMAGE_FORMATS, help="how frames are stored (default: jpeg)")
    _add_job_options(parser)


def _add_job_options(parser: argparse.ArgumentParser) -> None:
    run = parser.add_argument_group("how it runs")
    run.add_argument(
        "--dry-run", action="store_true", help="print the plan, missing media, size and time; write nothing"
    )
    _add_run_options(run)
    run.add_argument(
        "--shard-clips", type=int, metavar="N", help=f"most clips in a shard (default: {settings.DEFAULT_SHARD_CLIPS})"
    )
    run.add_argument(
        "--max-rejects",
        type=float,
        metavar="SHARE",
        help=f"exit with 1 if a split loses more than this (default: {settings.DEFAULT_MAX_REJECTS})",
    )
    run.add_argument(
        "--hang-seconds",
        type=int,
        metavar="N",
        help=f"give up on a clip stuck this long in native code (default: {settings.DEFAULT_HANG_SECONDS})",
    )
    run.add_argument("--prune", action="store_true", help="let a rerun drop clips that SOURCE no longer gives")
    run.add_argument("--overwrite", action="store_true", help="replace a set that was made with other settings")


def _add_demo(commands: Any) -> None:
    parser = _add_command(commands, "demo", "draw a small fingerspelling corpus and prepare it")
    parser.add_argument("out", metavar="OUT", help="a new or empty folder")
    parser.add_argument("--clips", type=int, metavar="N", help=f"how many (default: {settings.DEFAULT_DEMO_CLIPS})")
    parser.add_argument("--seed", type=int, metavar="S", help="the same seed draws the same corpus (default: 0)")
    _add_run_options(parser)


def _add_set_commands(commands: Any) -> None:
    def add(name: str, about: str) -> argparse.ArgumentParser:
        parser = _add_command(commands, name, about)
        parser.add_argument("path", metavar="SET")
        return parser

    export = add("export", "write a set as a TFDS dataset")
    export.add_argument("out", metavar="OUT", help="a new or empty folder, or an export to bring up to date")
    export.add_argument("--format", choices=["tfrecord"], help="(default: tfrecord)")
    export.add_argument("--overwrite", action="store_true", help="replace the export of another set")
    _add_quiet(export)
    remove = add("remove", "purge a signer or some clips from a set, and keep them out")
    remove.add_argument("--signer", action="append", metavar="NAME", help="may be repeated")
    remove.add_argument("--ids", metavar="FILE", help="a file with one clip id on each line")
    add("verify", "check that a set is whole and current, and look for leaks between its splits")
    add("report", "write a set's report.html again")


def parse(argv: list[str] | None) -> tuple[str, dict[str, Any]]:
    """The command's name, and the keyword arguments for its function."""
    parser = _Parser(prog="signreel", description="Turn sign-language video into training-ready shards.")
    parser.add_argument("--version", action=_Version, nargs=0, help="show the version and exit")
    commands = parser.add_subparsers(dest="command", metavar="COMMAND", required=True)
    for add_command in (_add_demo, _add_prepare, _add_scenes, _add_set_commands):
        add_command(commands)
    parsed, others = parser.parse_known_args(argv)
    options = vars(parsed)
    command = options.pop("command")
    if "beam_args" in options:
        options["beam_args"] = others
    elif others:
        commands.choices[command].error(f"unrecognized arguments: {' '.join(others)}")
    return command, options
