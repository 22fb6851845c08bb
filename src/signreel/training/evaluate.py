"""`signreel evaluate`: a run's score on each set, with nothing left out in silence."""

import os
import posixpath
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from signreel import storage
from signreel.arguments import check_choice, command
from signreel.backgrounds.scene_list import SceneList
from signreel.datasets.box_tables import read_boxes
from signreel.errors import UsageError
from signreel.options import EvaluateOptions
from signreel.reports.pictures import heat_strip, skeleton_strip
from signreel.reports.run_page import Sample, SetResult, add_set_results, evaluation_table, seen_note
from signreel.scoring.metrics import METRICS, Errors, Metric, bootstrap_interval
from signreel.scoring.score import Figures
from signreel.sets.fates import Lost, labelled_lost
from signreel.sets.folder import REPORT, SCENE_LIST, split_name
from signreel.sets.loading import Clips, load
from signreel.sets.run_record import RunRecord, read_run_record
from signreel.training.baseline import commonest_answers, shortfall
from signreel.training.context import DistributedContext, local_context
from signreel.training.continuous.task import ContinuousPredictor
from signreel.training.fingerspelling.task import FingerspellingPredictor
from signreel.training.fingerspelling.zooming import RecropRunner
from signreel.training.footage import showing
from signreel.training.landmarks.task import LandmarkPredictor
from signreel.training.splits import NO_HANDS, examples_in, scenes_in, truncated_ids
from signreel.training.task import Prediction, Predictor
from signreel.vision.framing import against_hands
from signreel.wording import counted, some

_WITH_HEATMAPS, _LISTED = 3, 12  # clips of each set, in the report


@dataclass(frozen=True)
class _TestSet:
    name: str
    clips: Clips
    lost: list[Lost]  # those that are counted as deleted
    planned: int
    truncated: list[str]
    scenes: list[str]
    hands: dict[str, np.ndarray] | None


def _named_sets(sets: storage.Paths, split: str) -> Iterator[tuple[str, Clips]]:
    """The OUT of `scenes` stands for those of its variants that have the split."""
    for name in storage.listed(sets):
        if not storage.find(listed := storage.join(storage.locate(name), SCENE_LIST)):
            yield name, load(name, split)
            continue
        variants = [storage.join(name, each) for each in SceneList.read(listed).variants]
        having = [each for each in variants if split_name(split) in load(each).manifest.counts.splits]
        yield from ((each, load(each, split)) for each in having or variants)


def _test_set(name: str, clips: Clips, hands: dict[str, np.ndarray] | None, *, allow_missing: bool) -> _TestSet:
    lost = [clip for clip in labelled_lost(clips.folder, clips.manifest) if clip.split == clips.split]
    rejected = clips.manifest.counts.splits[clips.split or ""]["rejected"]
    if len(lost) < rejected and not allow_missing:
        raise UsageError(f"{clips.folder} lacks its rejected clips' labels; prepare it again, or pass --allow-missing")
    planned = len(clips) + max(rejected, len(lost))
    return _TestSet(
        name, clips, [] if allow_missing else lost, planned, truncated_ids([clips]), scenes_in(clips), hands
    )


def _figures(errors: list[Errors], metric: Metric) -> dict[str, Any]:
    total = sum(errors, Errors())
    interval = sorted(map(metric.figure, bootstrap_interval(errors)))
    return {metric.key: metric.figure(total.percent), **asdict(total), "interval": interval}


def _hand_figures(test: _TestSet, predictions: list[Prediction]) -> dict[str, Any]:
    if not test.hands:
        return {}
    known = (
        (each.boxes[-1], test.hands[i]) for i, each in zip(test.clips.ids, predictions, strict=True) if i in test.hands
    )
    ious, misses = map(np.concatenate, zip(*(against_hands(*pair) for pair in known), strict=True))
    return {"hand_iou": float(ious.mean()), "hand_miss_rate": float(misses.mean()), "hand_frames": len(ious)}


def _notes(test: _TestSet, predictor: Predictor, left_out: int, handless: list[str]) -> list[str]:
    notes, seen = predictor.notes(test.clips), set(predictor.record.scenes)
    if test.lost:
        notes.append(f"every token of {counted(len(test.lost), 'rejected clip')} counts as deleted")
    if left_out:
        notes.append(f"this leaves out {counted(left_out, 'rejected clip')}, so it is not the whole split's score")
    if filtered := test.clips.manifest.filtered_from(test.clips.split or ""):
        notes.append(f"signreel curate filtered out {counted(filtered, 'clip')}, and this does not count them")
    if test.truncated:
        clips = counted(len(test.truncated), "truncated clip")
        notes.append(f"this scores {clips} against the whole label: {some(test.truncated)}")
    if handless:
        notes.append(f"every token counts as deleted for {counted(len(handless), 'clip')} {NO_HANDS}: {some(handless)}")
    if shared := sum(scene in seen for scene in test.scenes):
        notes.append(f"the scene of {counted(shared, 'clip')} was also a training scene")
    if test.clips.split in ("train", "dev"):
        notes.append(
            f"a run {'learns from' if test.clips.split == 'train' else 'is chosen on'} {test.clips.split} clips"
        )
    if (swap := test.clips.manifest.settings.swap) and swap.benchmark == "Scene-PHOENIX-style":
        notes.append("it is Scene-PHOENIX-style, with other masks than the published benchmark")
    return notes


def _score(test: _TestSet, predictor: Predictor, metric: Metric) -> tuple[dict[str, Any], dict[str, Errors], SetResult]:
    """The set's figures, each clip's errors, and what the report shows of it."""
    clips, planned, record = test.clips, test.planned, predictor.record
    shown = np.unique(np.linspace(0, len(clips) - 1, _LISTED).astype(int)).tolist()
    predictions = predictor.predict(clips, with_heatmaps := shown[:: -(-len(shown) // _WITH_HEATMAPS)])
    labels, signers = zip(*(row.values() for row in clips.columns("label", "signer")), strict=True)
    deleted = {clip.id: metric.errors(clip.label or "", None) for clip in test.lost}

    def errors_of(texts: Sequence[str]) -> dict[str, Errors]:
        return {**dict(zip(clips.ids, map(metric.errors, labels, texts), strict=True)), **deleted}

    errors = errors_of([each.text for each in predictions])
    figures = {**_figures(list(errors.values()), metric), "scored": len(clips), "planned": planned}
    figures["truncated"] = len(test.truncated)
    if record.task == "fingerspelling":
        rounds = (errors_of(texts).values() for texts in zip(*(each.by_round for each in predictions), strict=True))
        by_round = [metric.figure(sum(each, Errors()).percent) for each in rounds]
        figures |= {"zooms": len(record.ratios), "by_round": by_round, **_hand_figures(test, predictions)}
    if all(each.N == 1 for each in errors.values()):
        figures["accuracy"] = 100 * float(np.mean([not each.count for each in errors.values()]))
    seen = None if record.footage is None else len(showing(record.footage, examples_in([clips])))
    handless = [clip_id for clip_id, each in zip(clips.ids, predictions, strict=True) if each.found_nobody]
    figures["seen_in_training"] = seen
    figures["nobody_found"] = len(handless) if record.is_of_landmarks else None
    figures["notes"] = _notes(test, predictor, planned - len(errors), handless)
    if seen and clips.split != "train":  # the train split has a note of its own
        figures["notes"].insert(0, seen_note(seen, len(clips)))
    # A run of 0.3.0 recorded no answers, so the set's own commonest stand in.
    answers = record.commonest or commonest_answers(labels, metric)
    scored = sum((errors[clip_id] for clip_id in clips.ids), Errors())
    if scored.N and (how := shortfall(scored.percent, labels, answers, metric)):
        figures["warning"] = f"it does {how}"

    def sample(at: int) -> Sample:
        each, picture = predictions[at], None
        if at in with_heatmaps:
            picture = heat_strip(clips[at], each.boxes, each.heatmaps) if each.heatmaps else skeleton_strip(clips[at])
        return Sample.of(clips.ids[at], signers[at], metric.pairs(labels[at], each.text), picture, list(each.heatmaps))

    summary = f"{clips.split}: {metric.title} {figures[metric.key]:.1f}%, {len(clips):,} of {planned:,} clips scored"
    name = "/".join(clips.folder.split("/")[-2:])
    notes = [*figures["notes"], figures["warning"]] if "warning" in figures else figures["notes"]
    return figures, errors, SetResult(name, summary, notes, list(map(sample, shown)), seen, len(clips))


def _add_means(
    tests: list[_TestSet], figures: dict[str, Any], errors: dict[str, dict[str, Errors]], metric: Metric
) -> None:
    """Sets with swapped backgrounds whose names differ only in a final number are variants of one benchmark."""
    groups = defaultdict(list)
    for test in tests:
        if test.scenes and (match := re.fullmatch(r"(.*\D)\d+", posixpath.normpath(test.name))):
            groups[f"{match[1]}*"].append(test.name)
    for group, names in groups.items():
        if len(names) < 2:
            continue
        pooled: defaultdict[str, Errors] = defaultdict(Errors)  # by clip, since its variants are not independent
        for clip_id, its in (pair for name in names for pair in errors[name].items()):
            pooled[clip_id] += its
        mean = float(np.mean([figures[name][metric.key] for name in names]))
        together = {**_figures(list(pooled.values()), metric), metric.key: mean, "name": group}
        for name in names:
            figures[name]["variants"] = together


def load_predictor(run: str, record: RunRecord, context: DistributedContext, recrop: RecropRunner) -> Predictor:
    """Opens a finished run, of either task."""
    if record.is_of_landmarks:
        return LandmarkPredictor(run, record, context)
    if record.task == "continuous":
        return ContinuousPredictor(run, record, context)
    return FingerspellingPredictor(run, record, context, recrop)


@command(EvaluateOptions)
def evaluate(options: EvaluateOptions) -> Figures:
    """Scores a trained run, and returns a dict of figures for each set. The arguments are the command's options."""
    record, hand_boxes = read_run_record(folder := storage.locate(options.run)), options.hand_boxes
    fitting = [name for name, each in METRICS.items() if each.is_accuracy == (record.task == "fingerspelling")]
    check_choice("--metric", metric := options.metric or record.metric, fitting)
    predictor = load_predictor(folder, record, local_context(options), RecropRunner(options, keeps_crops=True))
    if hand_boxes and not isinstance(predictor, FingerspellingPredictor):
        raise UsageError("--hand-boxes measures the zooms of a fingerspelling run")
    tests = []
    for name, clips in dict(_named_sets(options.sets, options.split)).items():
        predictor.check(clips)
        hands = read_boxes(hand_boxes, dict.fromkeys(clips.ids), "--hand-boxes") if hand_boxes else None
        tests.append(_test_set(name, clips, hands, allow_missing=options.allow_missing))
    figures, errors, results = {}, {}, []
    for test in tests:
        figures[test.name], errors[test.name], result = _score(test, predictor, METRICS[metric])
        figures[test.name] |= {"metric": metric, "notes": [*figures[test.name]["notes"], *record.notes]}
        results.append(result)
    _add_means(tests, figures, errors, METRICS[metric])
    report = storage.join(os.fspath(options.run), REPORT) if add_set_results(folder, record, results) else None
    return Figures(figures, evaluation_table(figures, METRICS[metric], record, report), json=options.json)
