"""`signreel train`: checks the call, guards RUN, and has the task's trainer fit."""

import importlib.metadata
import os
import time
from contextlib import ExitStack
from dataclasses import asdict, dataclass, fields
from typing import Any

from signreel import storage
from signreel.arguments import check_choice
from signreel.options import TASKS, ContinuousOptions, FingerspellingOptions, ZoomOptions
from signreel.reports.run_page import write_run_report
from signreel.scoring.metrics import METRICS
from signreel.sets.folder import REPORT
from signreel.sets.ownership import check_kind, owning
from signreel.sets.run_record import RUN_KIND, RunRecord, read_run_record, write_run_record
from signreel.training.continuous.trainer import ContinuousTask
from signreel.training.course import Experiment, work_folder
from signreel.training.examples import complete_examples
from signreel.training.fingerspelling.trainer import FingerspellingTask
from signreel.training.fingerspelling.zooming import RecropRunner
from signreel.training.loop import TrainerArgs
from signreel.training.machine import distributed_context
from signreel.training.material import fallback_faces, leaks, scenes_in, train_and_dev, with_complete_clips
from signreel.training.pretrained import NO_WEIGHTS, default_source, pretrained_weights
from signreel.training.recognizer import Vocabulary
from signreel.training.run_guard import _call_of, _clear_stale_files, _is_done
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
        fallback_faces=fallback_faces(experiment.train) if settings.needs_face else [],
        scenes=sorted({*task.scenes, *(each for clips in experiment.train for each in scenes_in(clips))}),
        versions={package: importlib.metadata.version(package) for package in ("signreel", "torch")},
        notes=task.notes + notes + leaks(experiment.train, experiment.dev),
    )


def _commit(run: str, record: RunRecord) -> None:
    write_run_report(run, record)
    write_run_record(run, record)


def _fit(task: Task, experiment: Experiment, record: RunRecord, *, overwrite: bool) -> None:
    """Whatever of the training RUN does not hold yet."""
    run, on_main, call = experiment.run, experiment.args.context.on_main, _call_of(record, experiment)
    with ExitStack() as locks:
        if not on_main(lambda: _is_done(run, call, overwrite=overwrite)):
            experiment.backbone_weights = on_main(lambda: pretrained_weights(task.config.backbone, task.config.weights))
            on_main(lambda: bool(locks.enter_context(owning(run, RUN_KIND))))
            on_main(lambda: _clear_stale_files(run, call))
            for note in record.notes:
                experiment.args.log(f"note: {note}")
            trained = task.fit(experiment, record)
            on_main(lambda: _commit(run, trained))
        on_main(lambda: storage.remove_tree(work_folder(run)))


def _parse(task: str, **keywords: Any) -> tuple[FingerspellingOptions | ContinuousOptions, ZoomOptions]:
    check_choice("the task", task, TASKS)
    if task == "fingerspelling":
        return (options := FingerspellingOptions(**keywords)), options
    # It never zooms and has no flags for that, but one Python call may serve both tasks.
    zoom = {field.name: keywords.pop(field.name) for field in fields(ZoomOptions) if field.name in keywords}
    return ContinuousOptions(**keywords), ZoomOptions(**zoom)


def train(task: str, sets: storage.Paths, run: storage.PathLike, **options: Any) -> TrainResult | None:
    """Train on `sets`, or go on doing so, in the folder `run`. `options` are those of the task's command.

    Under torchrun, only the first process gets the result.
    """
    started, folder = time.monotonic(), storage.locate(run)
    parsed, zoom = _parse(task, sets=sets, run=run, **options)
    recrop = RecropRunner(zoom)
    train_sets, dev_sets = train_and_dev(sets, parsed.dev)
    train_sets, train_notes = with_complete_clips(train_sets, "training")
    dev_sets, dev_notes = with_complete_clips(dev_sets, "dev")
    check_kind(folder, RUN_KIND)
    job: Task
    if isinstance(parsed, FingerspellingOptions):
        job = FingerspellingTask(parsed, train_sets[0].manifest.settings, recrop)
    else:
        job = ContinuousTask(parsed, train_sets[0].manifest)
    labels = [each.label for each in complete_examples(train_sets)]
    vocabulary = Vocabulary.of(labels, is_letters=task == "fingerspelling")
    with distributed_context(parsed) as context:
        args = TrainerArgs(context, METRICS[job.metric], parsed.seed, parsed.progress)
        experiment = Experiment(folder, train_sets, dev_sets, vocabulary, args)
        job.check(experiment)
        _fit(job, experiment, _begin_record(task, job, experiment, train_notes + dev_notes), overwrite=parsed.overwrite)
    return TrainResult(os.fspath(run), read_run_record(folder), time.monotonic() - started) if context.is_main else None
