"""`signreel evaluate` scores a trained run on each set of clips, and reports any clip that a score leaves out.

A variant is a set in which each clip's background was replaced by a picture, called a scene. A zoom is a closer crop
of a clip, which a fingerspelling model reads in a further round.
"""

import os
import posixpath
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from signreel import storage
from signreel.arguments import check_choice, command
from signreel.backgrounds.scene_list import SceneList
from signreel.datasets.box_tables import read_boxes
from signreel.errors import UsageError
from signreel.options import EvaluateOptions
from signreel.reports.error_analysis import top5_percent, worst_first
from signreel.reports.pictures import heat_strip, skeleton_strip
from signreel.reports.predictions import writing_predictions
from signreel.reports.run_page import Evaluation, SetResult, ShownClip, add_evaluations, seen_note
from signreel.scoring.metrics import METRICS, Errors, Metric, bootstrap_interval
from signreel.scoring.score import Figures
from signreel.sets.answers import Answer, answers_name, clip_keys
from signreel.sets.fates import Lost, labelled_lost
from signreel.sets.folder import REPORT, SCENE_LIST, split_name
from signreel.sets.loading import Clips, load
from signreel.sets.run_record import read_run_record
from signreel.training.baseline import commonest_answers, describe_failure
from signreel.training.context import local_context
from signreel.training.evaluation_table import evaluation_table
from signreel.training.footage import ids_showing
from signreel.training.predictor import Prediction, Predictor, load_predictor
from signreel.training.recropping import RecropRunner
from signreel.training.splits import NO_HANDS, Example, examples_in, scenes_in
from signreel.training.vocabulary import task_metric
from signreel.vision.framing import against_hands
from signreel.wording import counted, some

_PICTURED_CLIPS = 3  # the report has pictures of this many of each set's worst clips


@dataclass(frozen=True)
class _TestSet:
    """The split of one set that is to be scored."""

    name: str  # as the caller gave it
    clips: Clips
    examples: list[Example]
    lost: list[Lost]  # the rejected clips that count as wholly wrong
    planned: int  # the number of clips that the split would have if none had been rejected
    scenes: list[str]  # the hash of each clip's swapped background
    hand_boxes: dict[str, np.ndarray] | None  # each clip's true (N, 4) boxes, by its id

    @property
    def labels(self) -> list[str]:
        return [example.label for example in self.examples]

    @property
    def truncated_ids(self) -> list[str]:
        return [example.id for example in self.examples if example.is_truncated]

    def errors_by_id(self, texts: Sequence[str], metric: Metric) -> dict[str, Errors]:
        """Return the errors of each clip, given the model's `texts` in order, and then of each lost clip."""
        errors = {}
        for example, text in zip(self.examples, texts, strict=True):
            errors[example.id] = metric.errors(example.label, text)
        for clip in self.lost:
            errors[clip.id] = metric.errors(clip.label or "", None)
        return errors


@dataclass(frozen=True)
class _ScoredSet:
    """One set's score: the figures for the caller, each clip's errors, and the `evaluation` that the run keeps."""

    test: _TestSet
    figures: dict[str, Any]
    errors_by_id: dict[str, Errors]
    evaluation: Evaluation


def _named_sets(sets: storage.Paths, split: str) -> Iterator[tuple[str, Clips]]:
    """Yield each set's name and its `split`. The output folder of `signreel scenes` expands to its variants."""
    for name in storage.listed(sets):
        scene_list = storage.join(storage.locate(name), SCENE_LIST)
        if not storage.find(scene_list):
            yield name, load(name, split)
            continue
        variants = [storage.join(name, variant) for variant in SceneList.read(scene_list).variants]
        with_split = [variant for variant in variants if split_name(split) in load(variant).manifest.counts.splits]
        for variant in with_split or variants:  # if none has the split, `load` says so
            yield variant, load(variant, split)


def _read_test_set(name: str, clips: Clips, options: EvaluateOptions) -> _TestSet:
    hand_boxes = None
    if options.hand_boxes:
        hand_boxes = read_boxes(options.hand_boxes, dict.fromkeys(clips.ids), "--hand-boxes")
    lost = [clip for clip in labelled_lost(clips.folder, clips.manifest) if clip.split == clips.split]
    rejected = clips.manifest.counts.splits[clips.split or ""]["rejected"]
    if len(lost) < rejected and not options.allow_missing:
        raise UsageError(f"{clips.folder} lacks its rejected clips' labels; prepare it again, or pass --allow-missing")
    return _TestSet(
        name=name,
        clips=clips,
        examples=examples_in([clips]),
        lost=[] if options.allow_missing else lost,
        planned=len(clips) + max(rejected, len(lost)),
        scenes=scenes_in(clips),
        hand_boxes=hand_boxes,
    )


def _error_figures(clip_errors: Iterable[Errors], metric: Metric) -> dict[str, Any]:
    """Return the metric's figure over all the clips, with its 95% interval and the counts behind it."""
    errors = list(clip_errors)
    total = sum(errors, Errors())
    interval = sorted(metric.figure(bound) for bound in bootstrap_interval(errors))
    return {metric.key: metric.figure(total.percent), **asdict(total), "interval": interval}


def _figure_by_round(test: _TestSet, predictions: list[Prediction], metric: Metric) -> list[float]:
    """Return the metric's figure after each number of zooms, with no language model."""
    figures = []
    for texts in zip(*(prediction.by_round for prediction in predictions), strict=True):
        total = sum(test.errors_by_id(texts, metric).values(), Errors())
        figures.append(metric.figure(total.percent))
    return figures


def _hand_figures(test: _TestSet, predictions: list[Prediction]) -> dict[str, Any]:
    """Return how well the box of each clip's last zoom covers its true hand boxes, if those were given."""
    if not test.hand_boxes:
        return {}
    ious = []
    miss_rates = []
    for example, prediction in zip(test.examples, predictions, strict=True):
        if example.id in test.hand_boxes:
            clip_ious, clip_miss_rates = against_hands(prediction.boxes[-1], test.hand_boxes[example.id])
            ious.append(clip_ious)
            miss_rates.append(clip_miss_rates)
    return {
        "hand_iou": float(np.concatenate(ious).mean()),
        "hand_miss_rate": float(np.concatenate(miss_rates).mean()),
        "hand_frames": sum(map(len, ious)),
    }


def _counting_notes(test: _TestSet, handless_ids: list[str]) -> list[str]:
    """Return notes on the clips that are left out of the score, or that count in a special way."""
    notes = []
    if test.lost:
        notes.append(f"every token of {counted(len(test.lost), 'rejected clip')} counts as deleted")
    if left_out := test.planned - len(test.clips) - len(test.lost):
        notes.append(f"this leaves out {counted(left_out, 'rejected clip')}, so it is not the whole split's score")
    if filtered := test.clips.manifest.filtered_from(test.clips.split or ""):
        notes.append(f"signreel curate filtered out {counted(filtered, 'clip')}, and this does not count them")
    if truncated := test.truncated_ids:
        clip_count = counted(len(truncated), "truncated clip")
        notes.append(f"this scores {clip_count} against the whole label: {some(truncated)}")
    if handless_ids:
        clip_count = counted(len(handless_ids), "clip")
        notes.append(f"every token counts as deleted for {clip_count} {NO_HANDS}: {some(handless_ids)}")
    return notes


def _comparison_notes(test: _TestSet, training_scenes: set[str]) -> list[str]:
    """Return notes on anything that makes the score incomparable with a published score."""
    notes = []
    if shared := sum(scene in training_scenes for scene in test.scenes):
        notes.append(f"the scene of {counted(shared, 'clip')} was also a training scene")
    if test.clips.split == "train":
        notes.append("a run learns from train clips")
    if test.clips.split == "dev":
        notes.append("a run is chosen on dev clips")
    swap = test.clips.manifest.settings.swap
    if swap and swap.benchmark == "Scene-PHOENIX-style":
        notes.append("it is Scene-PHOENIX-style, with other masks than the published benchmark")
    return notes


def _caveats(test: _TestSet, predictions: list[Prediction], predictor: Predictor) -> dict[str, Any]:
    """Return the counts and the notes that a reader needs in order to trust the set's score."""
    record = predictor.record
    seen = None if record.footage is None else len(ids_showing(record.footage, test.examples))
    pairs = zip(test.examples, predictions, strict=True)
    handless_ids = [example.id for example, prediction in pairs if prediction.found_nobody]
    notes = []
    if seen and test.clips.split != "train":  # the train split has a note of its own
        notes.append(seen_note(seen, len(test.clips)))
    notes += predictor.notes(test.clips)
    notes += _counting_notes(test, handless_ids)
    notes += _comparison_notes(test, set(record.scenes))
    nobody_found = None if record.model_kind.reads_pixels else len(handless_ids)
    return {"seen_in_training": seen, "nobody_found": nobody_found, "notes": notes}


def _failure_on(test: _TestSet, errors_by_id: dict[str, Errors], answers: list[str], metric: Metric) -> str | None:
    """Return a message if the model does no better on the scored clips than a constant answer, and otherwise None."""
    total = sum((errors_by_id[example.id] for example in test.examples), Errors())
    if not total.N:
        return None
    # If the run recorded no constant answers, the commonest answers in the set's own labels are used.
    return describe_failure(total.percent, test.labels, answers or commonest_answers(test.labels, metric), metric)


def _answer(
    clip_id: str,
    signer: str | None,
    label: str,
    prediction: Prediction | None,
    errors: Errors,
    metric: Metric,
    clip_key: str = "",
) -> Answer:
    """Return the record of one clip's answer. A rejected clip has no `prediction`."""
    text = prediction.text if prediction else None
    top5 = prediction.top5 if prediction else ()
    return Answer(
        id=clip_id,
        signer=signer,
        label=label,
        prediction=text or "",
        confidence=prediction.confidence if prediction else 0,
        errors=errors.count,
        tokens=errors.N,
        pairs=tuple(metric.pairs(label, text)) if errors.count else (),
        top5=top5,
        is_in_top5=bool(top5) and metric.reference(label) in map(metric.hypothesis, top5),
        was_read=prediction is not None and not prediction.found_nobody,
        clip_key=clip_key,
    )


def _answers(
    test: _TestSet, predictions: list[Prediction], errors_by_id: dict[str, Errors], metric: Metric
) -> list[Answer]:
    """Return the answer for each clip in order, and then an empty one for each lost clip."""
    signers = [row["signer"] for row in test.clips.columns("signer")]
    answers = []
    for example, signer, key, prediction in zip(
        test.examples, signers, clip_keys(test.clips), predictions, strict=True
    ):
        answers.append(_answer(example.id, signer, example.label, prediction, errors_by_id[example.id], metric, key))
    for clip in test.lost:
        answers.append(_answer(clip.id, clip.signer, clip.label or "", None, errors_by_id[clip.id], metric))
    return answers


def _pictured_clips(
    clips: Clips, predictions: list[Prediction], answers: list[Answer], predictor: Predictor, metric: Metric
) -> list[ShownClip]:
    """Return the few worst clips, each with a picture of what the model saw."""
    positions = sorted(range(len(clips)), key=lambda position: worst_first(answers[position]))
    shown_clips = []
    for position in positions[:_PICTURED_CLIPS]:
        clip, prediction = clips[position], predictions[position]
        heatmaps = predictor.heatmaps(clip, prediction)
        picture = None
        if heatmaps:
            picture = heat_strip(clip, prediction.boxes, heatmaps)
        elif clip.landmarks:
            picture = skeleton_strip(clip)
        pairs = metric.pairs(clip.label, prediction.text)
        shown_clips.append(ShownClip.of(clip.id, clip.signer, pairs, picture, list(heatmaps)))
    return shown_clips


def _set_result(test: _TestSet, figures: dict[str, Any], shown_clips: list[ShownClip], metric_name: str) -> SetResult:
    """Return what the run's report shows of a scored set."""
    clips = test.clips
    metric = METRICS[metric_name]
    parts = [f"{metric.title} {figures[metric.key]:.1f}%"]
    if "top5_accuracy" in figures:
        parts.append(f"top-5 accuracy {figures['top5_accuracy']:.1f}%")
    parts.append(f"{len(clips):,} of {test.planned:,} clips scored")
    notes = list(figures["notes"])
    if "warning" in figures:
        notes.append(figures["warning"])
    return SetResult(
        name="/".join(clips.folder.split("/")[-2:]),
        summary=f"{clips.split}: {', '.join(parts)}",
        notes=notes,
        samples=shown_clips,
        seen_in_training=figures["seen_in_training"],
        scored=len(clips),
        split=clips.split or "",
        metric=metric_name,
    )


def _score(test: _TestSet, predictor: Predictor, metric_name: str) -> _ScoredSet:
    """Run the model on every clip of `test`, and score its answers."""
    metric = task_metric(predictor.record.training_task, metric_name)
    predictions = predictor.predict(test.clips)
    errors_by_id = test.errors_by_id([prediction.text for prediction in predictions], metric)
    answers = _answers(test, predictions, errors_by_id, metric)

    figures = _error_figures(errors_by_id.values(), metric)
    figures |= {"scored": len(test.clips), "planned": test.planned, "truncated": len(test.truncated_ids)}
    if by_round := _figure_by_round(test, predictions, metric):
        figures |= {"zooms": len(predictor.record.ratios), "by_round": by_round}
    figures |= _hand_figures(test, predictions)
    if all(errors.N == 1 for errors in errors_by_id.values()):
        figures["accuracy"] = 100 * float(np.mean([errors.count == 0 for errors in errors_by_id.values()]))
    if predictor.record.is_isolated:
        figures["top5_accuracy"] = top5_percent(answers)
    figures |= _caveats(test, predictions, predictor)
    if failure := _failure_on(test, errors_by_id, predictor.record.commonest, metric):
        figures["warning"] = f"it does {failure}"

    shown_clips = _pictured_clips(test.clips, predictions, answers, predictor, metric)
    result = _set_result(test, figures, shown_clips, metric_name)
    return _ScoredSet(test, figures, errors_by_id, Evaluation(answers_name(test.clips), result, answers))


def _variant_groups(scored_sets: list[_ScoredSet]) -> dict[str, list[_ScoredSet]]:
    """Group the variants whose names differ only in a final number. A group's key has `*` in place of the number."""
    groups = defaultdict(list)
    for scored in scored_sets:
        numbered = re.fullmatch(r"(.*\D)\d+", posixpath.normpath(scored.test.name))
        if numbered and scored.test.scenes:
            groups[f"{numbered[1]}*"].append(scored)
    return {name: variants for name, variants in groups.items() if len(variants) > 1}


def _mean_figures(variants: list[_ScoredSet], metric: Metric) -> dict[str, Any]:
    """Return the mean score of one benchmark's `variants`. The bootstrap resamples a clip's variants together."""
    pooled: defaultdict[str, Errors] = defaultdict(Errors)
    for variant in variants:
        for clip_id, errors in variant.errors_by_id.items():
            pooled[clip_id] += errors
    mean = float(np.mean([variant.figures[metric.key] for variant in variants]))
    return _error_figures(pooled.values(), metric) | {metric.key: mean}


@command(EvaluateOptions)
def evaluate(options: EvaluateOptions) -> Figures:
    """Score a trained run, and return a dict of figures for each set. The arguments are the command's options."""
    folder = storage.locate(options.run)
    record = read_run_record(folder)
    metric_name = options.metric or record.metric
    check_choice("--metric", metric_name, record.training_task.metrics)
    metric = task_metric(record.training_task, metric_name)
    predictor = load_predictor(folder, record, local_context(options), RecropRunner(options, keeps_crops=True))
    if options.hand_boxes and not predictor.can_zoom:
        raise UsageError("--hand-boxes measures the zooms of a fingerspelling run")

    # Every set is checked before the first is scored.
    tests = []
    for name, clips in dict(_named_sets(options.sets, options.split)).items():
        predictor.check(clips)
        tests.append(_read_test_set(name, clips, options))
    with ExitStack() as stack:
        write_table = None
        if options.predictions is not None:
            write_table = stack.enter_context(
                writing_predictions(folder, options.predictions, is_isolated=record.is_isolated)
            )
        scored_sets = [_score(test, predictor, metric_name) for test in tests]
        has_report = add_evaluations(folder, record, [scored.evaluation for scored in scored_sets])
        if write_table:
            write_table({scored.test.name: scored.evaluation.answers for scored in scored_sets})

    figures_by_set = {}
    for scored in scored_sets:
        notes = [*scored.figures["notes"], *record.notes]
        figures_by_set[scored.test.name] = scored.figures | {"metric": metric_name, "notes": notes}
    for group_name, variants in _variant_groups(scored_sets).items():
        mean = _mean_figures(variants, metric) | {"name": group_name}
        for variant in variants:
            figures_by_set[variant.test.name]["variants"] = mean

    report = storage.join(os.fspath(options.run), REPORT) if has_report else None
    return Figures(figures_by_set, evaluation_table(figures_by_set, metric, record, report), json=options.json)
