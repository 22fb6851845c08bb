"""A clip's original, which is a video, a frame folder or a row of a `native` set: finds it and opens it."""

import hashlib
from collections.abc import Collection, Generator, Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, replace
from functools import lru_cache

from signreel import storage
from signreel.datasets.native_set import row_address
from signreel.datasets.record import ClipRecord, Corpus, as_on_disk, box_in
from signreel.datasets.stamps import stamp, stamp_at
from signreel.errors import ClipRejected, Reason, SignreelError, UsageError
from signreel.media.frame_folder import ArrayFrame, FrameFolderReader, ImageFrame
from signreel.media.frames import NO_SUCH_FILE, WHOLE, Frame, Reader, Resampled, Span, Studio, rejecting_unopenable
from signreel.media.playback import Playback
from signreel.media.video import VideoReader
from signreel.sets.columns import Doubt, Row, pictures_in
from signreel.sets.fates import labelled_lost
from signreel.sets.loading import Clip, Clips
from signreel.sets.manifest import Parent, Shard, read_manifest
from signreel.sets.shards import read_columns, read_entries, read_index, read_row
from signreel.vision.boxes import Size
from signreel.wording import counted, some

_TRIM_SLACK_SECONDS = 0.1


@lru_cache(maxsize=64)
def _shard_of(root: str, file: str, stamp: str) -> Shard | None:
    return next((shard for shard in read_manifest(root).shards if shard.file == file), None)


def stored_row(root: str, address: str, columns: Collection[str] | None = None) -> Row:
    """The row at `<shard>#<row>` of the set in `root`."""
    file, index = row_address(address) or ("", 0)
    root, data, name = storage.join(root, file).rsplit("/", 2)  # a merged set's rows name their own set's folder too
    entry = storage.find(storage.join(root, file := f"{data}/{name}"))
    if entry is None or (shard := _shard_of(root, file, entry.stamp)) is None:
        raise SignreelError(f"{root} has changed during the run, and no longer has {file}; run it again")
    return read_row(root, shard, index, columns)


class _StoredReader(Reader):
    def __init__(self, row: Row, span: Span) -> None:
        self.span, self.truncated, self.frame_rate = span, row["truncated"], row["source"]["frame_rate"]
        self.damaged = Doubt.DAMAGED in row["doubts"]
        if (clip := Clip(row)).scene:
            self.studio = Studio(clip.times, clip.face_box, clip.tubes or [], asdict(clip.scene))
        self._pictures = pictures_in(row["frames"])
        self._times = {index: seconds for index, seconds in enumerate(row["times"]) if span.holds(seconds)}

    def extent(self) -> tuple[int, float]:
        count, times = len(self._times), self._times.values()
        return count, (max(times) - min(times)) * count / max(count - 1, 1) if count else 0

    def read(self) -> Generator[Frame]:
        if not self._times:
            raise self.span.emptiness()
        files = self._pictures.files
        if self._pictures.is_video:
            yield from map(ArrayFrame, self._pictures.stream(list(self._times)), self._times.values())
        else:
            files = [files[index] for index in self._times]
            yield from (ImageFrame("a frame", *each) for each in zip(files, self._times.values(), strict=True))
        digest = hashlib.sha256()
        for content in files:
            digest.update(content)
        self.sha256 = digest.hexdigest()


def open_original(root: str, path: str, span: Span = WHOLE, playback: Playback | None = None) -> Reader:
    location = storage.join(root, path)
    with rejecting_unopenable():
        if row_address(path):
            return _StoredReader(stored_row(root, path), span)
        if (entry := storage.find(location)) is None:
            raise ClipRejected(Reason.MISSING, NO_SUCH_FILE)
    return FrameFolderReader(location, span) if entry.is_folder else VideoReader(location, span, playback)


@contextmanager
def blaming_storage(root: str, record: ClipRecord) -> Iterator[None]:
    """Turn a reject into an error if the media is no longer as it was planned: a disk may have gone away."""
    try:
        yield
    except ClipRejected as rejection:
        location = storage.join(root, record.path)
        if root and not row_address(record.path) and record.stamp not in ("", stamp_at(location)):
            raise SignreelError(f"{location} changed or went away during the run; run it again") from rejection
        raise


def open_record(root: str, record: ClipRecord, fps: float | None, playback: Playback | None = None) -> Reader:
    span = Span(record.start, record.end, record.pad)
    if record.may_be_trimmed and record.start and record.end:
        seconds = open_original(root, record.path).extent()[1]
        # An untrimmed file reaches the span's end; a trimmed one is no longer than the span.
        if seconds < record.end - record.pad - 0.02 and seconds <= record.end - record.start + _TRIM_SLACK_SECONDS:
            span = WHOLE
    reader = open_original(root, record.path, span, playback)
    return Resampled(reader, fps) if fps else reader


@dataclass(frozen=True)
class Originals:
    corpus: Corpus
    rows: dict[str, tuple[str, str]]  # by id: its address in the set, and its key
    frame_sizes: dict[str, Size]


def _files(root: str, records: list[ClipRecord]) -> list[ClipRecord]:
    """Stamped copies, in which a set's row is its shard."""
    stamp(root, files := [replace(each, path=(row_address(each.path) or (each.path,))[0]) for each in records])
    return files


def find_originals(clips: Clips, source_roots: storage.Paths = (), only: set[str] | None = None) -> Originals:
    """They are in the first of `source_roots` that has any of them, or else where the set says."""
    if clips.manifest.settings.swap:
        raise UsageError(f"{clips.folder} has swapped backgrounds and no motion; run prepare on it first")
    records, rows, frame_sizes = [], {}, {}
    for shard in clips.shards:
        columns = ["id", "split", "label", "signer", "extra", "source", "width", "height"]
        keys = read_index(clips.folder, shard)
        entries = read_entries(clips.folder, keys)
        for index, row in enumerate(read_columns(clips.folder, shard, columns)):
            if only is None or row["id"] in only:
                source, frame_sizes[row["id"]] = row.pop("source"), (row.pop("width"), row.pop("height"))
                span = {"start": source["start"], "end": source["end"], "excerpt": entries[index].excerpt}
                records.append(ClipRecord(**row, path=as_on_disk(source["path"]), box=box_in(row["extra"]), **span))
                rows[row["id"]] = f"{shard.file}#{index}", keys.row_key(index, clips.column_names)
    roots = [storage.locate(root) for root, _ in storage.located(source_roots, "--source-root")]
    holding = (root for root in roots if any(file.stamp != storage.MISSING for file in _files(root, records[:20])))
    root = next(holding, clips.manifest.source_root)
    files = _files(root, records)
    if missing := [file.path for file in files if file.stamp == storage.MISSING]:
        places = " or ".join(dict.fromkeys([*roots, root]))
        lacking = f"{counted(len(missing), 'original')} of {clips.folder} cannot be found in {places}"
        raise UsageError(f"{lacking} ({some(missing)}); say where they are with --source-root")
    records = [
        replace(record, stamp=file.stamp) if row_address(record.path) else file
        for record, file in zip(records, files, strict=True)
    ]
    lost = labelled_lost(clips.folder, clips.manifest) if only is None or len(records) == len(clips) else []
    parent = Parent(clips.folder, clips.manifest.fingerprint)
    corpus = Corpus(root, records, clips.manifest.corpus, parent, lost=lost, first_layout=clips.manifest.first_corpus)
    return Originals(corpus, rows, frame_sizes)
