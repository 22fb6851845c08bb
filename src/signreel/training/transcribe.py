"""`signreel transcribe` turns raw videos or sets into text with a run, which is the folder of a trained model.

It first prepares the videos in the same way as the run's training clips. A set is read as it is.
"""

import re
import sys
import tempfile
from dataclasses import dataclass, field, replace

from signreel import storage
from signreel.arguments import command
from signreel.datasets.corpus import read_corpus
from signreel.datasets.originals import find_originals
from signreel.datasets.record import ClipRecord, printable
from signreel.errors import Shortfall, SignreelError, UsageError
from signreel.options import RunOptions, TranscribeOptions, ZoomOptions
from signreel.pipeline.prepare import prepare_records
from signreel.sets.answers import confidence_text
from signreel.sets.loading import Clips, load
from signreel.sets.run_record import read_run_record
from signreel.settings import BOXES_VIEW, Settings
from signreel.training.context import local_context
from signreel.training.predictor import Prediction, Predictor, load_predictor
from signreel.training.recropping import RecropRunner
from signreel.training.showing import shown_locations, write_shown_video
from signreel.vision.boxes import as_box
from signreel.vision.landmarks.points import HANDS
from signreel.wording import counted, some

_LOOKING_FPS = 3  # enough frames to tell whether anybody is there
_NAMED_CLIPS = 5  # a message lists at most this many clips


class Transcripts(dict[str, str]):
    """This dict has each clip's text by its name, and prints as the lines that `score` reads.

    Its `confidences` have each text's confidence by the same name, from 0 to 1.
    """

    def __init__(self, *, prints_confidences: bool = False) -> None:
        super().__init__()
        self.confidences: dict[str, float] = {}
        self._prints_confidences = prints_confidences

    def __str__(self) -> str:
        lines = []
        for name, text in self.items():
            cells = [name, text]
            if self._prints_confidences:
                cells.append(confidence_text(self.confidences[name]))
            lines.append("\t".join(cells))
        return "\n".join(lines)


class NotAllTranscribed(Shortfall):
    """Some clips gave no text. The `summary` is the Transcripts of the others."""


@dataclass
class _Inputs:
    """These are the clips to read. A clip's name is its video's path as given, or its id in a folder, table or set."""

    places: dict[str, str] = field(default_factory=dict)  # where each clip is, by its name and in the order given
    videos: dict[str, ClipRecord] = field(default_factory=dict)  # the clips that must first be prepared, by name
    sets: list[Clips] = field(default_factory=list)

    def claim(self, name: str, place: str) -> None:
        """Record that `name` stands for a clip at `place`. Raise UsageError if it stands for another."""
        first_place = self.places.setdefault(name, place)
        if first_place != place:
            raise UsageError(f"{first_place} and {place} would both be named {name!r}; transcribe them apart")


def _on_one_line(name: str) -> str:
    return re.sub(r"[\t\r\n]", " ", name)


def _set_at(path: str) -> Clips | None:
    """Return the set at `path`, or None if that is something else."""
    try:
        return load(path)
    except UsageError:
        return None


def _list_inputs(videos: storage.Paths) -> _Inputs:
    """Return the clips of `videos`, each of which is a set or any SOURCE."""
    inputs = _Inputs()
    for video in dict.fromkeys(storage.listed(videos)):
        clips = _set_at(video)
        if clips is not None:
            inputs.sets.append(clips)
            for clip_id in clips.ids:
                inputs.claim(_on_one_line(clip_id), f"{clip_id!r} of {clips.folder}")
            continue
        corpus = read_corpus(video)
        location = storage.locate(video, follow_last_link=False)
        for clip in corpus.clips:
            path = storage.join(corpus.root, clip.path)
            name = _on_one_line(printable(video) if path == location else clip.id)
            inputs.claim(name, path)
            inputs.videos.setdefault(name, replace(clip, id=name, path=path, split="test"))
    if not inputs.places:
        raise UsageError("name at least one VIDEO")
    return inputs


def _originals_of(inputs: _Inputs, source_roots: storage.Paths) -> dict[str, ClipRecord]:
    """Return the original of every clip by name. Raise UsageError if those of a set cannot be found."""
    originals = dict(inputs.videos)
    for clips in inputs.sets:
        corpus = find_originals(clips, source_roots).corpus
        for clip in corpus.clips:
            originals[_on_one_line(clip.id)] = replace(clip, path=storage.join(corpus.root, clip.path))
    return originals


def _prepare_like_run(
    originals: list[ClipRecord], out: str, predictor: Predictor, options: TranscribeOptions
) -> tuple[Clips | None, list[str]]:
    """Prepare `originals` into `out` as the run's own clips were.

    Return the resulting set, or None if every clip was rejected, and a message for each rejected clip.
    """
    record = predictor.record
    if record.settings.view == BOXES_VIEW and record.model_kind.reads_pixels:
        raise UsageError("this run was trained on boxes given to recrop, which cannot be found in a new video")
    settings = replace(record.settings, swap=None, has_hand_boxes=False, labels=None)
    faces = {(width, height): as_box(box) for (width, height), box in record.mean_faces}
    run_options = RunOptions(workers=options.workers, max_rejects=1)
    summary = prepare_records(
        originals, out, settings, predictor.keep, run_options, models=options.models, faces_by_size=faces
    )
    clips = load(out) if summary.counts.written else None
    return clips, [f"{reject.id}: {reject.detail}" for reject in summary.rejects]


def _names_showing_nobody(originals: list[ClipRecord], out: str, options: TranscribeOptions) -> list[str]:
    """Find the landmarks of `originals` as a set in `out`, and return the names of those with no body and no hand."""
    run_options = RunOptions(workers=options.workers, max_rejects=1)
    settings = Settings(fps=_LOOKING_FPS)
    summary = prepare_records(originals, out, settings, ["landmarks"], run_options, models=options.models)
    if not summary.counts.written:
        return []
    names = []
    for clip in load(out):
        if clip.landmarks and not any(clip.landmarks.found(part).any() for part in ("body", *HANDS)):
            names.append(clip.id)
    return names


def _warn_of_empty_clips(clips: Clips, originals: dict[str, ClipRecord], out: str, options: TranscribeOptions) -> None:
    """Print a warning for the clips in which no face, body or hand is found, using `out` as a scratch folder.

    It is only a warning, since a model that reads pixels may understand a signer whom the detectors miss.
    """
    rows = clips.columns("id", "face_origin")
    faceless = [originals[row["id"]] for row in rows if row["face_origin"] != "detected"]
    if not faceless:
        return
    try:
        names = _names_showing_nobody(faceless, out, options)
    except SignreelError as error:  # the landmark model may be missing offline, and only this check needs it
        print(f"note: it is not known whether every clip shows a person, since {error}", file=sys.stderr)
        return
    if names:
        print(f"warning: nobody was found in {some(names, _NAMED_CLIPS)}, so that text means nothing", file=sys.stderr)


def _prepare_videos(
    videos: dict[str, ClipRecord], scratch: str, predictor: Predictor, options: TranscribeOptions
) -> tuple[list[Clips], list[str]]:
    """Prepare `videos` in the folder `scratch`. Return their set, if any can be read, and a message for each other."""
    if not videos:
        return [], []
    clips, failures = _prepare_like_run(list(videos.values()), storage.join(scratch, "clips"), predictor, options)
    if not clips:
        return [], failures
    if predictor.record.model_kind.reads_pixels:
        _warn_of_empty_clips(clips, videos, storage.join(scratch, "people"), options)
    return [clips], failures


def _print_caveats(sets: list[Clips], predictor: Predictor) -> None:
    """Print the predictor's notes on `sets`, and the run's warning if it learnt nothing."""
    for note in dict.fromkeys(note for clips in sets for note in predictor.notes(clips)):
        print(f"note: {note}", file=sys.stderr)
    if sets and predictor.record.failure:
        print(f"warning: {predictor.record.failure}", file=sys.stderr)


def _transcripts(predictions: dict[str, Prediction], failures: list[str], *, prints_confidences: bool) -> Transcripts:
    """Return each clip's text, or raise NotAllTranscribed if there are `failures` or a clip had nobody in it."""
    texts = Transcripts(prints_confidences=prints_confidences)
    handless = []
    for name, prediction in predictions.items():
        if prediction.found_nobody:
            handless.append(name)
        else:
            texts[name] = prediction.text
            texts.confidences[name] = prediction.confidence
    causes = []
    if failures:
        causes.append(f"{counted(len(failures), 'clip')} could not be read ({'; '.join(failures[:_NAMED_CLIPS])})")
    if handless:
        causes.append(f"nobody was found signing in {some(handless, _NAMED_CLIPS)}: no hand has landmarks")
    if causes:
        raise NotAllTranscribed("; ".join(causes), texts)
    return texts


@command(TranscribeOptions)
def transcribe(options: TranscribeOptions) -> Transcripts:
    """Read `videos` or sets with a trained run, and return each clip's text. The arguments are the command's options.

    The result is a dict, whose attribute `confidences` has the confidence of each text.

    If a video cannot be read, or a model on landmarks finds no hand in it, this raises NotAllTranscribed, which holds
    the texts of the others.
    """
    folder = storage.locate(options.run)
    record = read_run_record(folder)
    inputs = _list_inputs(options.videos)
    recrop = RecropRunner(ZoomOptions(workers=options.workers, source_root=options.source_root))
    predictor = load_predictor(folder, record, local_context(options), recrop)
    for clips in inputs.sets:
        predictor.check(clips)
    shown_videos = {}
    originals = {}
    if options.show:
        shown_videos = shown_locations(list(inputs.places), storage.locate(options.show))
        originals = _originals_of(inputs, options.source_root)

    predictions = {}
    with tempfile.TemporaryDirectory(prefix="signreel") as scratch:
        prepared, failures = _prepare_videos(inputs.videos, storage.locate(scratch), predictor, options)
        sets = [*inputs.sets, *prepared]
        _print_caveats(sets, predictor)
        for clips in sets:
            for clip_id, prediction in zip(clips.ids, predictor.predict(clips), strict=True):
                name = _on_one_line(clip_id)
                predictions[name] = prediction
                if shown_videos:
                    clip = clips[clip_id]
                    heatmap = next(iter(predictor.heatmaps(clip, prediction).values()), None)
                    fps = clips.manifest.settings.fps
                    write_shown_video(shown_videos[name], clip, originals[name], prediction, heatmap, fps)
    in_given_order = {name: predictions[name] for name in inputs.places if name in predictions}
    return _transcripts(in_given_order, failures, prints_confidences=options.confidence)
