"""`signreel train` checks its arguments, and has a learner train the model into a folder, which is called the run.

It resumes an unfinished run, and refuses a run that was started with other settings unless told to overwrite it.
"""

import hashlib
import importlib.metadata
import os
import pkgutil
import time
from contextlib import ExitStack
from dataclasses import asdict, dataclass, fields, replace
from typing import Any

from msgspec import structs

from signreel import storage
from signreel.arguments import check_choice
from signreel.errors import UsageError
from signreel.options import TrainOptions, ZoomOptions
from signreel.reports.run_page import write_run_report
from signreel.scoring.metrics import METRICS
from signreel.sets.folder import REPORT
from signreel.sets.loading import Clips
from signreel.sets.ownership import check_kind, owning
from signreel.sets.run_record import RUN_CALL, RUN_KIND, RunRecord, read_run_record, work_folder, write_run_record
from signreel.storage.records import as_json, parse_record
from signreel.tasks import TASKS, task_named
from signreel.tasks.task import TrainingTask
from signreel.training import splits
from signreel.training.baseline import commonest_answers, describe_failure, likely_causes
from signreel.training.config import TrainingConfig, flattened
from signreel.training.context import distributed_context
from signreel.training.footage import dev_leak_notes, footage_of
from signreel.training.forecast import warn_if_slow
from signreel.training.learner import Experiment, Learner
from signreel.training.recropping import RecropRunner
from signreel.training.run_folder import TrainingCall, begin_training, check_none_removed, is_done
from signreel.training.splits import Example
from signreel.training.trainer import TrainerArgs
from signreel.training.vocabulary import task_metric
from signreel.training.weights import NO_WEIGHTS, default_source, file_name_of, pretrained_weights
from signreel.wording import as_lines, counted, duration, some


@dataclass(frozen=True)
class TrainResult:
    """`train` returns this, and it prints as the command's summary."""

    run: str  # as the caller named it
    record: RunRecord
    seconds: float

    def __str__(self) -> str:
        record = self.record
        metric = METRICS[record.metric]
        kind = record.training_task.tokens
        tokens = f"{len(record.tokens):,} {kind.singular if len(record.tokens) == 1 else kind.plural}"
        lines = [("clips", f"{record.clips['train']:,} train, {record.clips['dev']:,} dev; {tokens}")]

        dev_errors = {record.round_name(trained.ratios): trained.dev_errors for trained in record.kept_rounds}
        if record.language_model:
            dev_errors["with the language model"] = record.language_model.dev_errors
        for name, errors in dev_errors.items():
            lines.append(("dev", f"{metric.title} {metric.figure(errors):.1f}%: {name}"))

        lines += [("note", note) for note in record.notes]
        time_taken = duration(self.seconds)
        if len(record.rounds) > 1:
            time_taken += f", for {len(record.rounds)} trainings"
        lines += [("time", time_taken), ("report", storage.join(self.run, REPORT)), ("warning", record.failure or "")]
        return as_lines(lines)

    __repr__ = __str__  # for notebooks


def _parse_options(task: TrainingTask, **keywords: Any) -> tuple[TrainOptions, ZoomOptions]:
    """Return the task's options, and the options for cropping clips again when a model zooms in."""
    zoom_keywords = {field.name: keywords[field.name] for field in fields(ZoomOptions) if field.name in keywords}
    if not issubclass(task.options, ZoomOptions):
        # Such a task never zooms and has no flags for that, but one Python call may serve every task.
        keywords = {name: value for name, value in keywords.items() if name not in zoom_keywords}
    options = task.options(**keywords)
    check_choice("--preset", options.preset, list(task.models))
    return options, ZoomOptions(**zoom_keywords)


def _default_preset(task: TrainingTask, sets: list[Clips]) -> str:
    """Return the preset for a call that names none: the task's own, unless only the landmarks of `sets` can be read."""
    preset = task.options.preset
    have_frames = all("frames" in clips.column_names for clips in sets)
    have_landmarks = all("landmarks" in clips.column_names for clips in sets)
    if have_landmarks and not have_frames and "landmarks" in task.models:
        return "landmarks"
    if preset == "landmarks":
        way_out = ", or train on its frames with --preset tiny" if have_frames and "tiny" in task.models else ""
        for clips in sets:
            splits.check_has_column(clips, "landmarks", "this task's default preset needs", way_out)
    return preset


def _learnable_examples(learner: Learner[Any]) -> tuple[list[Example], list[str]]:
    """Return the training examples that the learner's model can learn from, and notes on the others."""
    model = learner.make_model()
    learnable = []
    left_out: dict[str, list[str]] = {"no label": [], "too few frames for their labels": []}
    for example in learner.experiment.usable(learner.experiment.train):
        if model.can_learn_from(example):
            learnable.append(example)
        elif example.label.strip():
            left_out["too few frames for their labels"].append(example.id)
        else:
            left_out["no label"].append(example.id)
    notes = []
    for cause, ids in left_out.items():
        if ids:
            notes.append(f"{counted(len(ids), 'training clip')} left out, with {cause}: {some(ids)}")
    if not learnable:
        raise UsageError(f"nothing is left to train on: {'; '.join(notes)}")
    return learnable, notes


def _without_path(config: TrainingConfig) -> TrainingConfig:
    """Return `config` with the path of a user's own weights cut to the file name, since a run may be shared."""
    if config.weights in (NO_WEIGHTS, default_source(config.backbone)):
        return config
    return replace(config, weights=file_name_of(config.weights))


def _begin_record(task_name: str, metric_name: str, learner: Learner[Any], unusable_notes: list[str]) -> RunRecord:
    """Return the run's record as it stands before any round has been trained."""
    experiment = learner.experiment
    manifest = experiment.train[0].manifest
    reads_pixels = experiment.model_kind.reads_pixels
    learnable, unlearnable_notes = _learnable_examples(learner)
    footage = footage_of(learnable)

    notes = [*learner.notes, *unlearnable_notes, *unusable_notes]
    if reads_pixels:
        notes += splits.framing_notes(experiment.sets, manifest.view_version, "the first set's")
    notes += dev_leak_notes(footage, experiment.usable(experiment.dev))
    scenes = set(learner.scenes)
    for clips in experiment.train:
        scenes.update(splits.scenes_in(clips))

    record = RunRecord(
        task=task_name,
        config=asdict(_without_path(learner.config)),
        metric=metric_name,
        settings=replace(manifest.settings, splits=None),  # --splits may name signers, who may withdraw consent
        tokens=experiment.vocabulary.tokens,
        clips={"train": sum(map(len, experiment.train)), "dev": sum(map(len, experiment.dev))},
        mean_faces=splits.mean_faces(experiment.train) if reads_pixels and manifest.settings.needs_face else [],
        scenes=sorted(scenes),
        versions={package: importlib.metadata.version(package) for package in ("signreel", "torch")},
        notes=notes,
        view_version=manifest.view_version,
        commonest=commonest_answers(experiment.train_labels, experiment.args.metric),
        footage=footage,
    )
    labels = [label for label in experiment.train_labels if label.strip()]
    return structs.replace(record, notes=[*experiment.task.label_notes(labels, record.is_isolated), *notes])


def _call_of(record: RunRecord, experiment: Experiment) -> TrainingCall:
    """Return every setting that affects the run's weights, in the form in which it is read back from JSON."""
    call = {
        "task": record.task,
        **flattened(record.config),
        "seed": experiment.args.seed,
        "sets": [[clips.manifest.fingerprint for clips in sets] for sets in (experiment.train, experiment.dev)],
        "scenes": hashlib.sha256("".join(record.scenes).encode()).hexdigest(),
    }
    # Leaving clips out changes the weights too, so an earlier training that did learn from them must not be resumed.
    if truncated := splits.truncated_ids(experiment.sets):
        call["truncated_clips_left_out"] = len(truncated)
    handless = [] if experiment.model_kind.reads_pixels else splits.handless_ids(experiment.sets)
    if handless:
        call["clips_without_hands_left_out"] = len(handless)
    return parse_record(as_json(call), TrainingCall, RUN_CALL)


def _finish_run(record: RunRecord, experiment: Experiment) -> None:
    """Write the report and then the record, with a warning if the run has learnt nothing."""
    metric = experiment.args.metric
    if failure := describe_failure(record.dev_errors, experiment.dev_labels, record.commonest, metric):
        causes = likely_causes(record, experiment.train, experiment.dev, metric)
        record = structs.replace(record, failure=f"on dev this run does {failure}. Likely causes: {causes}")
    write_run_report(experiment.run, record)
    write_run_record(experiment.run, record)


def _train_what_is_missing(learner: Learner[Any], record: RunRecord) -> None:
    """Start or resume the training unless the run is finished, and then delete its checkpoints and other work files."""
    experiment, config = learner.experiment, learner.config
    run, on_main = experiment.run, experiment.args.context.on_main
    call = _call_of(record, experiment)
    with ExitStack() as locks:

        def claim_run() -> None:
            locks.enter_context(owning(run, RUN_KIND))
            begin_training(run, call)

        if not on_main(lambda: is_done(run, call, overwrite=experiment.options.overwrite)):
            on_main(lambda: check_none_removed(run, experiment.sets))
            on_main(lambda: warn_if_slow(learner))
            backbone_weights = on_main(lambda: pretrained_weights(config.backbone, config.weights))
            on_main(claim_run)
            for note in record.notes:
                experiment.args.log(f"note: {note}")
            trained = learner.fit(record, backbone_weights)
            on_main(lambda: _finish_run(trained, experiment))
        on_main(lambda: storage.remove_tree(work_folder(run)))


def train(task: str, sets: storage.Paths, run: storage.PathLike, **options: Any) -> TrainResult | None:
    """Train on `sets`, or go on doing so, in the folder `run`. `options` are those of the task's command.

    Under torchrun, only the first process gets the result.
    """
    started = time.monotonic()
    folder = storage.locate(run)
    check_choice("the task", task, list(TASKS))
    training_task = task_named(task)
    parsed, zoom_options = _parse_options(training_task, sets=sets, run=run, **options)
    recrop = RecropRunner(zoom_options)
    train_sets, dev_sets = splits.train_and_dev(sets, parsed.dev)
    if "preset" not in options:
        parsed = replace(parsed, preset=_default_preset(training_task, [*train_sets, *dev_sets]))
    model_kind = training_task.models[parsed.preset]

    needs_hands = not model_kind.reads_pixels
    train_sets, train_notes = splits.with_usable_clips(train_sets, "training", needs_hands=needs_hands)
    dev_sets, dev_notes = splits.with_usable_clips(dev_sets, "dev", needs_hands=needs_hands)
    check_kind(folder, RUN_KIND)
    metric_name = training_task.default_metric(parsed.preset, train_sets[0].manifest.first_corpus)

    with distributed_context(parsed) as context:
        args = TrainerArgs(context, task_metric(training_task, metric_name), parsed.seed, parsed.progress)
        experiment = Experiment(folder, training_task, model_kind, parsed, train_sets, dev_sets, args, recrop)
        learner = pkgutil.resolve_name(model_kind.learner)(experiment)
        _train_what_is_missing(learner, _begin_record(task, metric_name, learner, train_notes + dev_notes))
    if not context.is_main:
        return None
    return TrainResult(os.fspath(run), read_run_record(folder), time.monotonic() - started)
