"""`signreel transcribe` turns raw videos into text with a run, which is the folder of a trained model.

It first prepares the videos in the same way as the run's training clips.
"""

import re
import sys
import tempfile
from dataclasses import replace

from signreel import storage
from signreel.arguments import command
from signreel.datasets.corpus import read_corpus
from signreel.datasets.record import ClipRecord, printable
from signreel.errors import Shortfall, SignreelError, UsageError
from signreel.options import RunOptions, TranscribeOptions, ZoomOptions
from signreel.pipeline.prepare import prepare_records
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
    """This dict has each clip's text by its name, and prints as the lines that `score` reads."""

    def __str__(self) -> str:
        return "\n".join(f"{name}\t{text}" for name, text in self.items())


class NotAllTranscribed(Shortfall):
    """Some clips gave no text. The `summary` is the Transcripts of the others."""


def _list_clips(videos: storage.Paths) -> dict[str, ClipRecord]:
    """Return the clips of `videos` by name. That is a video's path as given, or a clip's id in a folder or table."""
    originals: dict[str, ClipRecord] = {}
    for video in dict.fromkeys(storage.listed(videos)):
        corpus = read_corpus(video)
        if corpus.parents:
            raise UsageError(f"{video} is a set; signreel evaluate takes those")
        location = storage.locate(video, follow_last_link=False)
        for clip in corpus.clips:
            path = storage.join(corpus.root, clip.path)
            name = printable(video) if path == location else clip.id
            name = re.sub(r"[\t\r\n]", " ", name)
            first = originals.setdefault(name, replace(clip, id=name, path=path, split="test"))
            if first.path != path:
                raise UsageError(f"{first.path} and {path} would both be named {name!r}; transcribe them apart")
    if not originals:
        raise UsageError("name at least one VIDEO")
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


def _print_caveats(clips: Clips, predictor: Predictor) -> None:
    """Print the predictor's notes on `clips`, and the run's warning if it learnt nothing."""
    for note in predictor.notes(clips):
        print(f"note: {note}", file=sys.stderr)
    if predictor.record.failure:
        print(f"warning: {predictor.record.failure}", file=sys.stderr)


def _transcripts(predictions: dict[str, Prediction], failures: list[str]) -> Transcripts:
    """Return each clip's text, or raise NotAllTranscribed if there are `failures` or a clip had nobody in it."""
    texts = Transcripts()
    handless = []
    for name, prediction in predictions.items():
        if prediction.found_nobody:
            handless.append(name)
        else:
            texts[name] = prediction.text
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
    """Read `videos` with a trained run, and return the text of each. The arguments are the command's options.

    If a video cannot be read, or a model on landmarks finds no hand in it, this raises NotAllTranscribed, which holds
    the texts of the others.
    """
    folder = storage.locate(options.run)
    record = read_run_record(folder)
    originals = _list_clips(options.videos)
    recrop = RecropRunner(ZoomOptions(workers=options.workers))
    predictor = load_predictor(folder, record, local_context(options), recrop)
    shown_videos = shown_locations(list(originals), storage.locate(options.show)) if options.show else {}

    with tempfile.TemporaryDirectory(prefix="signreel") as temporary:
        scratch = storage.locate(temporary)
        clips, failures = _prepare_like_run(
            list(originals.values()), storage.join(scratch, "clips"), predictor, options
        )
        if not clips:
            return _transcripts({}, failures)
        _print_caveats(clips, predictor)
        if record.model_kind.reads_pixels:
            _warn_of_empty_clips(clips, originals, storage.join(scratch, "people"), options)
        with_heatmaps = range(len(clips)) if shown_videos else ()
        predictions = dict(zip(clips.ids, predictor.predict(clips, with_heatmaps), strict=True))
        if shown_videos:
            for name, prediction in predictions.items():
                write_shown_video(shown_videos[name], clips[name], originals[name], prediction, record.settings.fps)
    in_given_order = {name: predictions[name] for name in originals if name in predictions}
    return _transcripts(in_given_order, failures)
