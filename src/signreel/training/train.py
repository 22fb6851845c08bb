"""`signreel train`: checks the call, guards RUN against a training with other settings, and fits the task."""

import hashlib
import importlib.metadata
import os
import time
from contextlib import ExitStack
from dataclasses import asdict, dataclass, fields, replace
from typing import Any

from msgspec import structs

from signreel import storage
from signreel.arguments import check_choice
from signreel.options import LANDMARKS_PRESET, TASKS, ContinuousOptions, FingerspellingOptions, ZoomOptions
from signreel.reports.run_page import write_run_report
from signreel.scoring.metrics import METRICS
from signreel.sets.folder import REPORT
from signreel.sets.ownership import check_kind, owning
from signreel.sets.run_record import RUN_CALL, RUN_KIND, RunRecord, read_run_record, work_folder, write_run_record
from signreel.storage.records import as_json, parse_record
from signreel.training import splits
from signreel.training.baseline import commonest_answers, likely_causes, shortfall
from signreel.training.context import distributed_context
from signreel.training.continuous.task import ContinuousTask, gloss_metric
from signreel.training.fingerspelling.task import FingerspellingTask
from signreel.training.fingerspelling.zooming import RecropRunner
from signreel.training.footage import dev_leak_notes, footage_of
from signreel.training.landmarks.task import LandmarkTask
from signreel.training.recognizer import Vocabulary
from signreel.training.run_folder import Call, begin_training, check_none_removed, is_done
from signreel.training.task import Experiment, Task
from signreel.training.trainer import TrainerArgs
from signreel.training.weights import NO_WEIGHTS, default_source, pretrained_weights
from signreel.wording import as_lines, counted, duration

# Settings that 0.3.0 did not have, as it behaved. Its runs are the same training, and can be taken up.
_AS_BEFORE = (
    ("zooms_on_hand", False),
    ("repeats", 1),
    ("centres_codes", False),
    ("decorrelates_halves", False),
    ("reconstruction_weight", 1),
)


def _call_of(record: RunRecord, experiment: Experiment) -> Call:
    """All that decides the weights, as JSON gives it back."""
    config = {name: value for name, value in record.config.items() if (name, value) not in _AS_BEFORE}
    sets = [[clips.manifest.fingerprint for clips in each] for each in (experiment.train, experiment.dev)]
    scenes = hashlib.sha256("".join(record.scenes).encode()).hexdigest()
    call = {**config.pop("schedule"), **config, "seed": experiment.args.seed, "sets": sets, "scenes": scenes}
    # 0.3.0 used such clips, so its work cannot be taken up.
    if truncated := splits.truncated_ids([*experiment.train, *experiment.dev]):
        call["truncated_clips_left_out"] = len(truncated)
    # So did 0.4.0 with these.
    handless = splits.handless_ids([*experiment.train, *experiment.dev]) if experiment.needs_hands else []
    if handless:
        call["clips_without_hands_left_out"] = len(handless)
    return parse_record(as_json({"task": record.task, **call}), Call, RUN_CALL)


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
        trainings = len(record.rounds)
        tokens = counted(len(record.tokens), "letter") if is_spelling else f"{len(record.tokens):,} glosses"
        return as_lines(
            [
                ("clips", f"{record.clips['train']:,} train, {record.clips['dev']:,} dev; {tokens}"),
                *(("dev", f"{metric.title} {metric.figure(errors):.1f}%: {name}") for name, errors in stages.items()),
                *(("note", note) for note in record.notes),
                ("time", duration(self.seconds) + f", for {trainings} trainings" * (trainings > 1)),
                ("report", storage.join(self.run, REPORT)),
                ("warning", record.failure or ""),
            ]
        )


def _begin_record(name: str, task: Task, experiment: Experiment, notes: list[str]) -> RunRecord:
    config, manifest = asdict(task.config), experiment.train[0].manifest
    settings, sets = manifest.settings, [*experiment.train, *experiment.dev]
    if task.sees_view:
        notes = notes + splits.framing_notes(sets, manifest.view_version, "the first set's")
    labels = [each.label for each in experiment.usable(experiment.train)]
    footage = footage_of(experiment.trained_on)
    if config["weights"] not in (NO_WEIGHTS, default_source(config["backbone"])):
        config["weights"] = os.path.basename(config["weights"].partition("?")[0])  # a run is shared; a path is not
    return RunRecord(
        task=name,
        config=config,
        metric=task.metric,
        settings=replace(settings, splits=None),  # --splits may name signers, who may withdraw
        tokens=experiment.vocabulary.tokens,
        clips={"train": sum(map(len, experiment.train)), "dev": sum(map(len, experiment.dev))},
        fallback_faces=splits.fallback_faces(experiment.train) if settings.needs_face and task.sees_view else [],
        scenes=sorted(set(task.scenes).union(*map(splits.scenes_in, experiment.train))),
        versions={package: importlib.metadata.version(package) for package in ("signreel", "torch")},
        notes=task.notes + notes + dev_leak_notes(footage, experiment.usable(experiment.dev)),
        view_version=manifest.view_version,
        commonest=commonest_answers(labels, experiment.args.metric),
        footage=footage,
    )


def _judged(record: RunRecord, experiment: Experiment) -> RunRecord:
    labels, metric = [each.label for each in experiment.usable(experiment.dev)], experiment.args.metric
    if not (how := shortfall(record.dev_errors, labels, record.commonest, metric)):
        return record
    causes = likely_causes(record, experiment.train, experiment.dev, metric)
    return structs.replace(record, failure=f"on dev this run does {how}. Likely causes: {causes}")


def _commit(run: str, record: RunRecord) -> None:
    write_run_report(run, record)
    write_run_record(run, record)


def _fit(task: Task, experiment: Experiment, record: RunRecord, *, overwrite: bool) -> None:
    """Whatever of the training RUN does not hold yet."""
    run, on_main, call = experiment.run, experiment.args.context.on_main, _call_of(record, experiment)
    with ExitStack() as locks:
        if not on_main(lambda: is_done(run, call, overwrite=overwrite)):
            on_main(lambda: check_none_removed(run, [*experiment.train, *experiment.dev]))
            experiment.backbone_weights = on_main(lambda: pretrained_weights(task.config.backbone, task.config.weights))
            on_main(lambda: bool(locks.enter_context(owning(run, RUN_KIND))))
            on_main(lambda: begin_training(run, call))
            for note in record.notes:
                experiment.args.log(f"note: {note}")
            trained = task.fit(experiment, record)
            on_main(lambda: _commit(run, _judged(trained, experiment)))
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
    train_sets, dev_sets = splits.train_and_dev(sets, parsed.dev)
    needs_hands = parsed.preset == LANDMARKS_PRESET
    train_sets, train_notes = splits.with_usable_clips(train_sets, "training", needs_hands=needs_hands)
    dev_sets, dev_notes = splits.with_usable_clips(dev_sets, "dev", needs_hands=needs_hands)
    check_kind(folder, RUN_KIND)
    labels = [each.label for each in splits.usable_examples(train_sets, needs_hands=needs_hands)]
    vocabulary = Vocabulary.of(labels, is_letters=task == "fingerspelling")
    job: Task
    if parsed.preset == LANDMARKS_PRESET:
        metric = "letters" if vocabulary.is_letters else gloss_metric(train_sets[0].manifest)
        job = LandmarkTask(parsed, train_sets, dev_sets, vocabulary, metric)
    elif isinstance(parsed, FingerspellingOptions):
        job = FingerspellingTask(parsed, train_sets, dev_sets, recrop)
    else:
        job = ContinuousTask(parsed, train_sets, dev_sets)
    with distributed_context(parsed) as context:
        args = TrainerArgs(context, METRICS[job.metric], parsed.seed, parsed.progress)
        experiment = Experiment(folder, train_sets, dev_sets, vocabulary, args, needs_hands)
        job.check(experiment)
        _fit(job, experiment, _begin_record(task, job, experiment, train_notes + dev_notes), overwrite=parsed.overwrite)
    return TrainResult(os.fspath(run), read_run_record(folder), time.monotonic() - started) if context.is_main else None
