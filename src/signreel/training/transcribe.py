"""`signreel transcribe`: raw video in, text out. Clips take the same path as the run's training clips did."""

import posixpath
import re
import sys
import tempfile
from dataclasses import replace

import numpy as np

from signreel import storage
from signreel.arguments import command
from signreel.datasets.corpus import read_corpus
from signreel.datasets.originals import open_record
from signreel.datasets.record import ClipRecord, Corpus, printable
from signreel.errors import Shortfall, UsageError
from signreel.media.video import encode_video
from signreel.options import KeepOptions, RunOptions, TranscribeOptions, ZoomOptions
from signreel.pipeline.run import Run, Target
from signreel.reports.pictures import with_heat, with_skeleton
from signreel.sets.loading import Clip, Clips, load
from signreel.sets.run_record import read_run_record
from signreel.settings import BOXES_VIEW
from signreel.stages.preparing import preparing_graph
from signreel.training.context import local_context
from signreel.training.evaluate import load_predictor
from signreel.training.fingerspelling.zooming import RecropRunner
from signreel.training.task import Prediction, Predictor
from signreel.vision.boxes import as_box, whole_frame, within
from signreel.wording import counted

_SHOWN_SIDE = 960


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


def _prepare(
    records: list[ClipRecord], out: str, predictor: Predictor, options: TranscribeOptions
) -> tuple[Clips | None, list[str]]:
    """The set that they make in `out`, if any came through, and why each of the others did not."""
    record, keep = predictor.record, KeepOptions(keep=predictor.parts)
    if record.settings.view == BOXES_VIEW and "frames" in predictor.parts:
        raise UsageError("this run was trained on boxes given to recrop, which cannot be found in a new video")
    settings = replace(record.settings, swap=None, has_hand_boxes=False, labels=None, splits=None)
    faces = {(width, height): as_box(box) for (width, height), box in record.fallback_faces}
    target = Target(out, out, Corpus(out, records, "table"), faces_by_size=faces)
    graph, how = preparing_graph(out, settings, keep), RunOptions(workers=options.workers, max_rejects=1)
    (made,) = Run("prepare", [target], settings, graph, how, models=options.models).execute()
    return load(out) if made.counts.written else None, [f"{each.id}: {each.detail}" for each in made.rejects]


def _show(location: str, clip: Clip, source: ClipRecord, prediction: Prediction, fps: float | None) -> None:
    width, height = within((clip.width, clip.height), _SHOWN_SIDE)
    size, shown = (max(width // 2 * 2, 2), max(height // 2 * 2, 2)), whole_frame((clip.width, clip.height))

    def drawn(index: int, picture: np.ndarray) -> np.ndarray:
        if prediction.heatmaps:
            return with_heat(picture, shown, prediction.boxes, next(iter(prediction.heatmaps.values()))[index])
        said = [text for place, text in prediction.said if place * clip.num_frames < index + 1]
        return with_skeleton(picture, clip, index, said[-1] if said else "")

    pictures = (drawn(index, frame.rgb(size)) for index, frame in enumerate(open_record("", source, fps).read()))
    storage.write_bytes(location, encode_video(pictures, max(round(fps or clip.source.frame_rate or 25), 1)))


def _shown_names(records: list[ClipRecord], folder: str) -> dict[str, str]:
    if (entry := storage.find(folder)) and not entry.is_folder:
        raise UsageError(f"--show takes a folder, and {folder} is a file; put --show after the videos")
    names = {}
    for number, each in enumerate(records, start=1):
        stem = re.sub(r"[^\w-]+", "_", posixpath.splitext(posixpath.basename(each.id))[0])[:50]
        names[each.id] = storage.join(folder, f"{number}-{stem}.shown.mp4")
    return names


@command(TranscribeOptions)
def transcribe(options: TranscribeOptions) -> Transcripts:
    """Reads `videos` with a trained run, and returns the text of each. The arguments are the command's options.

    If a video cannot be read, it raises NotAllTranscribed, which holds the texts of the others.
    """
    record = read_run_record(folder := storage.locate(options.run))
    records = {each.id: each for each in _records(options.videos)}
    recrop = RecropRunner(ZoomOptions(workers=options.workers))
    predictor = load_predictor(folder, record, local_context(options), recrop)
    shown = _shown_names(list(records.values()), storage.locate(options.show)) if options.show else {}
    texts = Transcripts()
    with tempfile.TemporaryDirectory(prefix="signreel") as scratch:
        clips, failures = _prepare(list(records.values()), storage.locate(scratch), predictor, options)
        if clips:
            for note in predictor.notes(clips):
                print(f"note: {note}", file=sys.stderr)
            if record.failure:
                print(f"warning: {record.failure}", file=sys.stderr)
            for position, prediction in enumerate(predictor.predict(clips, range(len(clips)) if shown else ())):
                texts[name := clips.ids[position]] = prediction.text
                if shown:
                    _show(shown[name], clips[position], records[name], prediction, record.settings.fps)
    texts = Transcripts({name: texts[name] for name in records if name in texts})
    if failures:
        causes = "; ".join(failures[:5])
        raise NotAllTranscribed(f"{counted(len(failures), 'clip')} could not be read ({causes})", texts)
    return texts
