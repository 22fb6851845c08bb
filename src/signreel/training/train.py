"""`signreel train`: checks the call, guards RUN, and has the task's trainer teach."""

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
from signreel.sets.run_record import (
    RUN_KIND,
    RunRecord,
    read_run_record,
    write_run_record,
)
from signreel.settings import TASKS, check_whole
from signreel.training import material
from signreel.training.continuous.trainer import GlossTrainer
from signreel.training.course import Course, work_folder
from signreel.training.examples import complete_examples
from signreel.training.fingerspelling.trainer import SpellingTrainer
from signreel.training.listening import make_cropper
from signreel.training.loop import Lesson
from signreel.training.machine import among_processes
from signreel.training.overrides import Overrides
from signreel.training.pretrained import NO_WEIGHTS, default_source, starting_weights
from signreel.training.recognizer import Vocabulary
from signreel.training.run_guard import call_of, is_done, make_room
from signreel.training.task import Trainer
from signreel.wording import as_lines, counted, duration


@dataclass(frozen=True)
class Trained:
    run: str  # as the caller named it
    record: RunRecord
    seconds: float

    def __str__(self) -> str:
        record, metric = self.record, METRICS[self.record.metric]
        is_spelling = record.task == "fingerspelling"
        stages = {record.name_of(each.ratios): each.dev_errors for each in record.kept_rounds}
        if record.language_model:
            stages["with the language model"] = record.language_model["dev_errors"]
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


def _begin_record(task: str, trainer: Trainer, course: Course, notes: list[str]) -> RunRecord:
    recipe, settings = asdict(trainer.recipe), course.train[0].manifest.settings
    if recipe["weights"] not in (NO_WEIGHTS, default_source(recipe["backbone"])):
        recipe["weights"] = os.path.basename(recipe["weights"].partition("?")[0])  # a run is shared; a path is not
    return RunRecord(
        task=task,
        recipe=recipe,
        metric=trainer.metric,
        settings=settings,
        tokens=course.vocabulary.tokens,
        clips={"train": sum(map(len, course.train)), "dev": sum(map(len, course.dev))},
        fallback_faces=material.fallback_faces(course.train) if settings.needs_face else [],
        scenes=sorted({*trainer.scenes, *(each for clips in course.train for each in material.scenes_in(clips))}),
        versions={name: importlib.metadata.version(name) for name in ("signreel", "torch")},
        notes=trainer.notes + notes + material.leaks(course.train, course.dev),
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
) -> Trained | None:
    """Train on `sets`, or go on doing so, in the folder `run`. The arguments are the command's options.

    Under torchrun, only the first process gets the result.
    """
    started, folder = time.monotonic(), storage.locate(run)
    check_choice("the task", task, TASKS)
    check_whole("--seed", seed, 0)
    overrides = Overrides(preset, backbone, weights, epochs, batch_frames, rate)
    cropper = make_cropper(source_root, workers, beam_args)
    train_sets, dev_sets = material.train_and_dev(sets, dev)
    train_sets, train_notes = material.with_complete_clips(train_sets, "training")
    dev_sets, dev_notes = material.with_complete_clips(dev_sets, "dev")
    check_kind(folder, RUN_KIND)
    trainer: Trainer
    if task == "fingerspelling":
        trainer = SpellingTrainer(overrides, train_sets[0].manifest.settings, cropper, **task_options)
    else:
        trainer = GlossTrainer(overrides, train_sets[0].manifest, **task_options)
    labels = [each.label for each in complete_examples(train_sets)]
    vocabulary = Vocabulary.of(labels, is_letters=task == "fingerspelling")
    with among_processes(device, precision) as machine, ExitStack() as locks:
        course = Course(
            folder, train_sets, dev_sets, vocabulary, Lesson(machine, METRICS[trainer.metric], seed, progress)
        )
        trainer.check(course)
        record = _begin_record(task, trainer, course, train_notes + dev_notes)
        call = call_of(record, course)
        if not machine.once(lambda: is_done(folder, call, overwrite=overwrite)):
            course.starting_weights = machine.once(
                lambda: starting_weights(trainer.recipe.backbone, trainer.recipe.weights)
            )
            machine.once(lambda: bool(locks.enter_context(owning(folder, RUN_KIND))))
            machine.once(lambda: make_room(folder, call))
            for note in record.notes:
                course.lesson.say(f"note: {note}")
            taught = trainer.teach(course, record)
            machine.once(lambda: _commit(folder, taught))
        machine.once(lambda: storage.remove_tree(work_folder(folder)))
        is_first = machine.is_first
    return Trained(os.fspath(run), read_run_record(folder), time.monotonic() - started) if is_first else None
