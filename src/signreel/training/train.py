"""`signreel train`: checks the call, guards RUN, and has the task's trainer fit."""

import importlib.metadata
import os
import time
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import asdict, dataclass
from typing import Any

from signreel import storage
from signreel.arguments import check_choice
from signreel.reports.run_page import write_run_report
from signreel.scoring.metrics import METRICS
from signreel.sets.folder import REPORT
from signreel.sets.ownership import check_kind, owning
from signreel.sets.run_record import RUN_KIND, RunRecord, read_run_record, write_run_record
from signreel.settings import TASKS, check_whole
from signreel.training import material
from signreel.training.continuous.trainer import ContinuousTask
from signreel.training.course import Experiment, work_folder
from signreel.training.examples import complete_examples
from signreel.training.fingerspelling.trainer import FingerspellingTask
from signreel.training.listening import make_recrop_runner
from signreel.training.loop import TrainerArgs
from signreel.training.machine import distributed_context
from signreel.training.overrides import Overrides
from signreel.training.pretrained import NO_WEIGHTS, default_source, pretrained_weights
from signreel.training.recognizer import Vocabulary
from signreel.training.run_guard import call_of, clear_stale_files, is_done
from signreel.training.task import Task
from signreel.wording import as_lines, counted, duration


@dataclass(frozen=True)
class TrainResult:
    run: str  # as the caller named it
    record: RunRecord
    seconds: float

    def __str__(self) -> str:
        record, metric = self.record, METRICS[self.record.metric]
        is_spelling = record.task == "fingerspelling"
        stages = {record.name_of(each.ratios): each.dev_errors for each in record.kept_rounds}
        if record.language_model:
            stages["with the language model"] = record.language_model.dev_errors
        tokens = counted(len(record.tokens), "letter") if is_spelling else f"{len(record.tokens):,} glosses"
        return as_lines(
            [
                ("clips", f"{record.clips['train']:,} train, {record.clips['dev']:,} dev; {tokens}"),
                *(("dev", f"{metric.title} {metric.figure(errors):.1f}%: {name}") for name, errors in stages.items()),
                *(("note", note) for note in record.notes),
                ("time", f"{duration(self.seconds)}, {counted(len(record.rounds), 'training')}"),
                ("report", storage.join(self.run, REPORT)),
            ]
        )


def _begin_record(name: str, task: Task, experiment: Experiment, notes: list[str]) -> RunRecord:
    config, settings = asdict(task.config), experiment.train[0].manifest.settings
    if config["weights"] not in (NO_WEIGHTS, default_source(config["backbone"])):
        config["weights"] = os.path.basename(config["weights"].partition("?")[0])  # a run is shared; a path is not
    return RunRecord(
        task=name,
        config=config,
        metric=task.metric,
        settings=settings,
        tokens=experiment.vocabulary.tokens,
        clips={"train": sum(map(len, experiment.train)), "dev": sum(map(len, experiment.dev))},
        fallback_faces=material.fallback_faces(experiment.train) if settings.needs_face else [],
        scenes=sorted({*task.scenes, *(each for clips in experiment.train for each in material.scenes_in(clips))}),
        versions={package: importlib.metadata.version(package) for package in ("signreel", "torch")},
        notes=task.notes + notes + material.leaks(experiment.train, experiment.dev),
    )


def _commit(run: str, record: RunRecord) -> None:
    write_run_report(run, record)
    write_run_record(run, record)


def train(
    task: str,
    sets: storage.Paths,
    run: storage.PathLike,
    *,
    preset: str = "paper",
    dev: storage.Paths = (),
    backbone: str | None = None,
    weights: storage.PathLike | None = None,
    epochs: int | None = None,
    batch_frames: int | None = None,
    rate: float | None = None,
    seed: int = 0,
    device: str = "auto",
    precision: str = "auto",
    source_root: storage.Paths = (),
    workers: int | None = None,
    beam_args: Sequence[str] = (),
    overwrite: bool = False,
    progress: bool = False,
    **task_options: Any,
) -> TrainResult | None:
    """Train on `sets`, or go on doing so, in the folder `run`. The arguments are the command's options.

    Under torchrun, only the first process gets the result.
    """
    started, folder = time.monotonic(), storage.locate(run)
    check_choice("the task", task, TASKS)
    check_whole("--seed", seed, 0)
    overrides = Overrides(preset, backbone, weights, epochs, batch_frames, rate)
    recrop = make_recrop_runner(source_root, workers, beam_args)
    train_sets, dev_sets = material.train_and_dev(sets, dev)
    train_sets, train_notes = material.with_complete_clips(train_sets, "training")
    dev_sets, dev_notes = material.with_complete_clips(dev_sets, "dev")
    check_kind(folder, RUN_KIND)
    trainer: Task
    if task == "fingerspelling":
        trainer = FingerspellingTask(overrides, train_sets[0].manifest.settings, recrop, **task_options)
    else:
        trainer = ContinuousTask(overrides, train_sets[0].manifest, **task_options)
    labels = [each.label for each in complete_examples(train_sets)]
    vocabulary = Vocabulary.of(labels, is_letters=task == "fingerspelling")
    with distributed_context(device, precision) as context, ExitStack() as locks:
        experiment = Experiment(
            folder, train_sets, dev_sets, vocabulary, TrainerArgs(context, METRICS[trainer.metric], seed, progress)
        )
        trainer.check(experiment)
        record = _begin_record(task, trainer, experiment, train_notes + dev_notes)
        call = call_of(record, experiment)
        if not context.on_main(lambda: is_done(folder, call, overwrite=overwrite)):
            experiment.pretrained_weights = context.on_main(
                lambda: pretrained_weights(trainer.config.backbone, trainer.config.weights)
            )
            context.on_main(lambda: bool(locks.enter_context(owning(folder, RUN_KIND))))
            context.on_main(lambda: clear_stale_files(folder, call))
            for note in record.notes:
                experiment.args.log(f"note: {note}")
            trained = trainer.fit(experiment, record)
            context.on_main(lambda: _commit(folder, trained))
        context.on_main(lambda: storage.remove_tree(work_folder(folder)))
        is_main = context.is_main
    return TrainResult(os.fspath(run), read_run_record(folder), time.monotonic() - started) if is_main else None
