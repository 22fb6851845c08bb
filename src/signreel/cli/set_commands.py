"""The options of the commands that make and tend sets."""

import argparse
from typing import Any

from signreel import settings
from signreel.cli.arguments import add_beam_command, add_command, add_models, add_quiet, add_workers

_SOURCE_AND_OUT = "one SOURCE and one OUT; for several videos, give their folder or a table of them"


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
    group.add_argument("--hand-boxes", metavar="PATH", help="for --view hand: a table of boxes, or a BBox folder")
    group.add_argument("--hand-scale", type=float, metavar="N", help="the hand view's side, in hands (default: 2)")
    group.add_argument("--size-noise", type=float, metavar="SIGMA", help="scale each face box at random")
    group.add_argument("--position-noise", type=float, metavar="SIGMA", help="move it at random, in face widths")
    group.add_argument("--image-format", choices=settings.IMAGE_FORMATS, help="how frames are stored (default: jpeg)")
    group.add_argument("--format", choices=settings.FORMATS, help="tfrecord adds a TFDS dataset to the Parquet set")


def _add_source(parser: argparse.ArgumentParser) -> Any:
    parser.add_argument("source", metavar="SOURCE", help="a video, a folder, a table, a known corpus or a native set")
    _add_source_options(group := parser.add_argument_group("what is read"))
    return group


def _add_prepare(commands: Any) -> None:
    parser = add_beam_command(commands, "prepare", "turn videos into a set of training shards", _SOURCE_AND_OUT)
    _add_relabelling_options(_add_source(parser))
    parser.add_argument("out", metavar="OUT", help="a new or empty folder, or a set to bring up to date")
    _add_row_options(parser.add_argument_group("what the set holds"))
    add_models(_add_job_options(parser))


def _add_scenes(commands: Any) -> None:
    parser = add_beam_command(commands, "scenes", "swap the background of every clip", _SOURCE_AND_OUT)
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
    add_models(_add_job_options(parser))


def _add_recrop(commands: Any) -> None:
    parser = add_beam_command(
        commands, "recrop", "cut new views of a set's clips from their originals", "SET, BOXES and OUT"
    )
    parser.add_argument("path", metavar="SET")
    parser.add_argument("boxes", metavar="BOXES", help="a table with id, x0, y0, x1 and y1, in the originals' pixels")
    parser.add_argument("out", metavar="OUT", help="a new or empty folder, or a set to bring up to date")
    parser.add_argument("--size", type=int, metavar="N", help="the views' long side in pixels (default: SET's)")
    parser.add_argument("--source-root", metavar="DIR", help="where the originals are, if they have moved")
    _add_job_options(parser, max_rejects=0)


def _add_job_options(parser: argparse.ArgumentParser, max_rejects: float = settings.DEFAULT_MAX_REJECTS) -> Any:
    run = parser.add_argument_group("how it runs")
    run.add_argument(
        "--dry-run", action="store_true", help="print the plan, missing media, size and time; write nothing"
    )
    add_workers(run)
    add_quiet(run)
    run.add_argument(
        "--shard-clips", type=int, metavar="N", help=f"most clips in a shard (default: {settings.DEFAULT_SHARD_CLIPS})"
    )
    run.add_argument(
        "--max-rejects",
        type=float,
        metavar="SHARE",
        help=f"exit with 1 if a split loses more than this (default: {max_rejects})",
    )
    run.add_argument(
        "--hang-seconds",
        type=int,
        metavar="N",
        help=f"give up on a clip stuck this long in native code (default: {settings.DEFAULT_HANG_SECONDS})",
    )
    run.add_argument("--prune", action="store_true", help="let a rerun drop clips that SOURCE no longer gives")
    run.add_argument("--overwrite", action="store_true", help="replace a set that was made with other settings")
    return run


def _add_demo(commands: Any) -> None:
    parser = add_command(commands, "demo", "draw a small corpus and prepare it")
    parser.add_argument("out", metavar="OUT", help="a new or empty folder")
    parser.add_argument("--clips", type=int, metavar="N", help=f"how many (default: {settings.DEFAULT_DEMO_CLIPS})")
    parser.add_argument("--seed", type=int, metavar="S", help="the same seed draws the same corpus (default: 0)")
    parser.add_argument("--task", choices=settings.TASKS, help="spelled words, or gloss sentences (default: the first)")
    add_workers(parser)
    add_quiet(parser)
    add_models(parser)


def _add_tending(commands: Any) -> None:
    def add(name: str, about: str, also: str | None = None) -> argparse.ArgumentParser:
        parser = add_command(commands, name, about)
        parser.add_argument("path", metavar="SET", help=also)
        return parser

    export = add("export", "write a set as a TFDS dataset")
    export.add_argument("out", metavar="OUT", help="a new or empty folder, or an export to bring up to date")
    export.add_argument("--format", choices=["tfrecord"], help="(default: tfrecord)")
    export.add_argument("--overwrite", action="store_true", help="replace the export of another set")
    add_quiet(export)
    remove = add("remove", "purge a signer or some clips from a set, and keep them out", "or the OUT of scenes")
    remove.add_argument("--signer", action="append", metavar="NAME", help="may be repeated")
    remove.add_argument("--ids", metavar="FILE", help="a file with one clip id on each line")
    add(
        "verify",
        "check that a set is whole and current, and look for leaks between its splits",
        "or an export, or the OUT of scenes",
    )
    add("report", "write the report.html of a set or a run again", "or a RUN")


def add_set_commands(commands: Any) -> None:
    for add in (_add_demo, _add_prepare, _add_scenes, _add_recrop, _add_tending):
        add(commands)
