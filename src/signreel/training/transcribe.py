"""`signreel transcribe`: raw video in, text out. Clips take the same path as the run's training clips did."""

import re
import sys
import tempfile
from dataclasses import replace

from signreel import storage
from signreel.arguments import command
from signreel.datasets.corpus import read_corpus
from signreel.datasets.record import ClipRecord, Corpus, printable
from signreel.errors import Shortfall, SignreelError, UsageError
from signreel.options import KeepOptions, RunOptions, TranscribeOptions, ZoomOptions
from signreel.pipeline.run import Run, Target
from signreel.sets.loading import Clips, load
from signreel.sets.run_record import read_run_record
from signreel.settings import BOXES_VIEW, Settings
from signreel.stages.preparing import preparing_graph
from signreel.training.context import local_context
from signreel.training.evaluate import load_predictor
from signreel.training.fingerspelling.zooming import RecropRunner
from signreel.training.showing import show, shown_locations
from signreel.training.task import Predictor
from signreel.vision.boxes import as_box
from signreel.vision.landmarks.points import HANDS
from signreel.wording import counted, some

_LOOKING_FPS = 3  # enough to tell whether anybody is there
_NAMED_CLIPS = 5  # in a message


class Transcripts(dict[str, str]):
    """Each clip's text, by its name. It prints as the lines that `score` reads."""

    def __str__(self) -> str:
        return "\n".join(f"{name}\t{text}" for name, text in self.items())


class NotAllTranscribed(Shortfall):
    """Its summary is the other clips' Transcripts."""


def _records(videos: storage.Paths) -> list[ClipRecord]:
    """A clip that is named alone goes by the name given, and a folder's or a table's clips by their ids."""
    records: dict[str, ClipRecord] = {}
    for video in dict.fromkeys(storage.listed(videos)):
        corpus, location = read_corpus(video), storage.locate(video, follow_last_link=False)
        if corpus.parent:
            raise UsageError(f"{video} is a set; signreel evaluate takes those")
        for clip in corpus.clips:
            path = storage.join(corpus.root, clip.path)
            name = re.sub(r"[\t\r\n]", " ", printable(video) if path == location else clip.id)
            if records.setdefault(name, replace(clip, id=name, path=path, split="test")).path != path:
                raise UsageError(f"{records[name].path} and {path} would both be named {name!r}; transcribe them apart")
    if not records:
        raise UsageError("name at least one VIDEO")
    return list(records.values())


def _make_set(
    target: Target, settings: Settings, parts: tuple[str, ...], options: TranscribeOptions
) -> tuple[Clips | None, list[str]]:
    """Return the set that the target's clips make, if any came through, and why each of the others did not."""
    out = target.out
    graph = preparing_graph(out, settings, KeepOptions(keep=parts))
    how = RunOptions(workers=options.workers, max_rejects=1)
    (made,) = Run("prepare", [target], settings, graph, how, models=options.models).execute()
    return load(out) if made.counts.written else None, [f"{each.id}: {each.detail}" for each in made.rejects]


def _prepare(
    records: list[ClipRecord], out: str, predictor: Predictor, options: TranscribeOptions
) -> tuple[Clips | None, list[str]]:
    """Prepare the clips into `out` as the run's own were."""
    record = predictor.record
    if record.settings.view == BOXES_VIEW and "frames" in predictor.parts:
        raise UsageError("this run was trained on boxes given to recrop, which cannot be found in a new video")
    settings = replace(record.settings, swap=None, has_hand_boxes=False, labels=None, splits=None)
    faces = {(width, height): as_box(box) for (width, height), box in record.fallback_faces}
    target = Target(out, out, Corpus(out, records, "table"), faces_by_size=faces)
    return _make_set(target, settings, predictor.parts, options)


def _showing_nobody(clips: Clips, records: dict[str, ClipRecord], out: str, options: TranscribeOptions) -> list[str]:
    """Return the names of the clips in which no face, body or hand is found. It works in the folder `out`."""
    faceless = [records[row["id"]] for row in clips.columns("id", "face_origin") if row["face_origin"] != "detected"]
    if not faceless:
        return []
    target = Target(out, out, Corpus(out, faceless, "table"))
    looked_at, _ = _make_set(target, Settings(fps=_LOOKING_FPS), ("landmarks",), options)
    return [
        clip.id
        for clip in looked_at or ()
        if clip.landmarks and not any(clip.landmarks.found(part).any() for part in ("body", *HANDS))
    ]


def _warn_of_empty_clips(clips: Clips, records: dict[str, ClipRecord], out: str, options: TranscribeOptions) -> None:
    """A model of pixels may read a signer whom the detectors miss, so its text is given, with a warning."""
    try:
        names = _showing_nobody(clips, records, out, options)
    except SignreelError as error:  # such a run needs no landmark model, and a machine that is offline may have none
        print(f"note: it is not known whether every clip shows a person, since {error}", file=sys.stderr)
        return
    if names:
        print(f"warning: nobody was found in {some(names, _NAMED_CLIPS)}, so that text means nothing", file=sys.stderr)


def _shortfall(failures: list[str], without_hands: list[str]) -> str:
    causes = []
    if failures:
        causes.append(f"{counted(len(failures), 'clip')} could not be read ({'; '.join(failures[:_NAMED_CLIPS])})")
    if without_hands:
        causes.append(f"nobody was found signing in {some(without_hands, _NAMED_CLIPS)}: no hand has landmarks")
    return "; ".join(causes)


@command(TranscribeOptions)
def transcribe(options: TranscribeOptions) -> Transcripts:
    """Reads `videos` with a trained run, and returns the text of each. The arguments are the command's options.

    If a video cannot be read, or a model on landmarks finds no hand in it, this raises NotAllTranscribed, which holds
    the texts of the others.
    """
    record = read_run_record(folder := storage.locate(options.run))
    records = {each.id: each for each in _records(options.videos)}
    recrop = RecropRunner(ZoomOptions(workers=options.workers))
    predictor = load_predictor(folder, record, local_context(options), recrop)
    shown = shown_locations(list(records.values()), storage.locate(options.show)) if options.show else {}
    predictions = {}
    with tempfile.TemporaryDirectory(prefix="signreel") as temporary:
        scratch = storage.locate(temporary)
        clips, failures = _prepare(list(records.values()), storage.join(scratch, "clips"), predictor, options)
        if clips:
            for note in predictor.notes(clips):
                print(f"note: {note}", file=sys.stderr)
            if record.failure:
                print(f"warning: {record.failure}", file=sys.stderr)
            if not record.is_of_landmarks:
                _warn_of_empty_clips(clips, records, storage.join(scratch, "people"), options)
            with_heatmaps = range(len(clips)) if shown else ()
            predictions = dict(zip(clips.ids, predictor.predict(clips, with_heatmaps), strict=True))
            if shown:
                for name, prediction in predictions.items():
                    show(shown[name], clips[name], records[name], prediction, record.settings.fps)
    in_order = {name: predictions[name] for name in records if name in predictions}
    texts = Transcripts({name: each.text for name, each in in_order.items() if not each.found_nobody})
    without_hands = [name for name, each in in_order.items() if each.found_nobody]
    if failures or without_hands:
        raise NotAllTranscribed(_shortfall(failures, without_hands), texts)
    return texts
