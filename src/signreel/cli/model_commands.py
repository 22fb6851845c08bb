"""The options of the commands that train and use models."""

import argparse
from typing import Any

from signreel import settings
from signreel.cli.arguments import add_beam_command, add_command, add_models, add_quiet, add_workers


def _add_device(group: Any) -> None:
    group.add_argument("--device", metavar="NAME", help="auto, cpu, cuda or cuda:N (default: auto)")
    group.add_argument("--precision", choices=settings.PRECISIONS, help="auto is mixed on a GPU, and float32 on a CPU")


def _add_cropping(group: Any) -> None:
    group.add_argument(
        "--source-root", action="append", metavar="DIR", help="where the originals are, if moved; may be repeated"
    )
    add_workers(group)


def _add_json(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print the figures as JSON")


def _add_training(parser: argparse.ArgumentParser) -> Any:
    """Returns the group for how it runs."""
    parser.add_argument("sets", nargs="+", metavar="SET", help="their train splits are trained on")
    parser.add_argument("run", metavar="RUN", help="a new or empty folder, or a run to go on with")
    add = parser.add_argument_group("what is trained").add_argument
    add("--preset", choices=settings.TRAINING_PRESETS, help="tiny is for a CPU (default: paper)")
    add(
        "--dev",
        action="append",
        metavar="SET",
        help="choose the best epoch on this set (default: the SETs' dev splits)",
    )
    add("--backbone", choices=settings.BACKBONES, help="(default: the preset's)")
    add("--weights", metavar="FILE", help="the backbone's, as a file or URL; or none (default: ImageNet's, downloaded)")
    add("--epochs", type=int, metavar="N", help="in each training (default: the preset's)")
    add("--batch-frames", type=int, metavar="N", help="most frames in a batch, in each process (default: the preset's)")
    add("--rate", type=float, metavar="R", help="the first learning rate (default: the preset's)")
    add("--seed", type=int, metavar="S", help="(default: 0)")
    _add_device(run := parser.add_argument_group("how it runs"))
    run.add_argument("--overwrite", action="store_true", help="replace a run that has other settings")
    add_quiet(run)
    return run


def _add_train(commands: Any) -> None:
    tasks = add_command(commands, "train", "train a recogniser on sets").add_subparsers(
        dest="task", metavar="TASK", required=True
    )
    takes = "its SETs and then RUN, with no option between them"
    parser = add_beam_command(tasks, "fingerspelling", "letters, with iterative attention (Shi et al., 2019)", takes)
    _add_cropping(_add_training(parser))
    add = parser.add_argument_group("attention and zooms").add_argument
    add("--ratios", metavar="0.7,0.7", help="of the zooms; or search, or none (default: the preset's)")
    add("--max-zooms", type=int, metavar="N", help="where a search stops at the latest (default: 8)")
    add("--no-attention", dest="attention", action="store_false", help="average the feature map; no prior, no zooms")
    add("--no-prior", dest="prior", action="store_false", help="attend without the motion prior")
    add("--no-language-model", dest="language_model", action="store_false", help="decode with CTC alone")

    parser = add_command(tasks, "continuous", "glosses, with VAC and the additions of Jang et al. (2022)")
    _add_training(parser)
    add = parser.add_argument_group("the method").add_argument
    add("--model", choices=settings.CONTINUOUS_MODELS, help="baseline has only the CTC loss (default: vac)")
    add(
        "--backgrounds", action="append", metavar="PATH", help="mix each clip with one of these scenes; may be repeated"
    )
    add("--per-class", type=int, metavar="K", help="most scenes of each class (default: 1000)")
    add("--dae", action="store_true", help="add the disentangling auto-encoder")


def _add_evaluate(commands: Any) -> None:
    parser = add_beam_command(
        commands, "evaluate", "score a run on sets", "RUN and then its SETs, with no option between them"
    )
    parser.add_argument("run", metavar="RUN")
    parser.add_argument("sets", nargs="+", metavar="SET", help="a set, or the OUT of scenes")
    parser.add_argument("--split", metavar="NAME", help="(default: test)")
    parser.add_argument(
        "--allow-missing", action="store_true", help="leave rejected clips out, in place of counting them"
    )
    parser.add_argument("--metric", choices=settings.METRIC_NAMES, help="(default: the run's)")
    parser.add_argument("--hand-boxes", metavar="PATH", help="measure the last zoom against a table or a BBox folder")
    _add_json(parser)
    _add_device(parser)
    _add_cropping(parser)


def _add_transcribe(commands: Any) -> None:
    parser = add_command(commands, "transcribe", "read the signing in videos")
    parser.add_argument("run", metavar="RUN")
    parser.add_argument(
        "videos", nargs="+", metavar="VIDEO", help="a video or a folder of frames; or a folder or table of them"
    )
    parser.add_argument(
        "--show", nargs="?", const=".", metavar="DIR", help="write videos of where the model looks (default DIR: here)"
    )
    _add_device(parser)
    add_workers(parser)
    add_models(parser)


def _add_score(commands: Any) -> None:
    parser = add_command(commands, "score", "score any recogniser's output")
    parser.add_argument("reference", metavar="REFERENCE", help="STM, a corpus's table, or lines of id<TAB>text")
    parser.add_argument("hypothesis", metavar="HYPOTHESIS", help="CTM, or any of those")
    parser.add_argument("--metric", choices=settings.METRIC_NAMES, required=True, help="phoenix is the official WER")
    _add_json(parser)


def add_model_commands(commands: Any) -> None:
    for add in (_add_train, _add_evaluate, _add_transcribe, _add_score):
        add(commands)
