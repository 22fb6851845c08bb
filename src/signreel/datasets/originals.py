"""Find and open a clip's original, which is the footage that the clip is cut from.

An original is a video, a frame folder, a landmark file, or a row of a `native` set, which is a set that stores whole
frames. A stamp is a short text that changes when a file does.
"""

import hashlib
from collections.abc import Collection, Generator, Iterator
from contextlib import closing, contextmanager
from dataclasses import asdict, dataclass, replace
from functools import lru_cache
from typing import NamedTuple

from signreel import storage
from signreel.datasets.archives import as_unpacked
from signreel.datasets.listed_media import ListedMedia
from signreel.datasets.native_set import row_address
from signreel.datasets.record import ClipRecord, Corpus, as_on_disk, box_in
from signreel.datasets.stamps import stamp, stamp_at
from signreel.errors import ClipRejected, Reason, SignreelError, UsageError
from signreel.media.frame_folder import FRAME_FOLDER_RATE, ArrayFrame, FrameFolderReader, ImageFrame
from signreel.media.frames import (
    NO_SUCH_FILE,
    NOT_THE_ORIGINAL,
    WHOLE,
    Frame,
    Reader,
    Resampled,
    Span,
    Studio,
    rejecting_unopenable,
)
from signreel.media.landmark_files.base import Assumptions, is_landmark_file
from signreel.media.landmark_files.reader import LandmarkReader
from signreel.media.playback import Playback
from signreel.media.video import VideoReader, measure
from signreel.sets.columns import Doubt, Row
from signreel.sets.excerpts import Excerpt
from signreel.sets.fates import labelled_lost
from signreel.sets.kinds.pictures import pictures_in
from signreel.sets.loading import Clip, Clips
from signreel.sets.manifest import Parent, Shard, read_manifest
from signreel.sets.shards import read_columns, read_index, read_row
from signreel.vision.boxes import Size
from signreel.wording import counted, some

_END_SLACK_SECONDS = 0.02  # a file may end this long before its span's end, and still count as reaching that end
_TRIM_SLACK_SECONDS = 0.1  # a file that was trimmed to its span may be this much longer than the span
_CLIPS_TRIED_IN_A_ROOT = 20
_RECORD_COLUMNS = ["id", "split", "label", "signer", "extra", "source", "width", "height"]


@lru_cache(maxsize=64)
def _listed_shard(folder: str, file: str, stamp: str) -> Shard | None:
    """Return the shard `file` of the set in `folder`, if its manifest lists it.

    `stamp` is only part of the cache's key, so that the manifest is read again once the file has changed.
    """
    return next((shard for shard in read_manifest(folder).shards if shard.file == file), None)


def stored_row(root: str, address: str, columns: Collection[str] | None = None) -> Row:
    """Read the `columns` of a set's row, or all of them. The row's `address` is `<shard>#<row>`, below `root`."""
    shard_path, row_number = row_address(address) or ("", 0)
    # When sets are merged, a row's address starts with its own set's folder, so `root` need not be that folder.
    folder, data_folder, shard_name = storage.join(root, shard_path).rsplit("/", 2)
    file = f"{data_folder}/{shard_name}"
    entry = storage.find(storage.join(folder, file))
    shard = _listed_shard(folder, file, entry.stamp) if entry else None
    if shard is None:
        raise SignreelError(f"{folder} has changed during the run, and no longer has {file}; run it again")
    return read_row(folder, shard, row_number, columns)


class _StoredReader(Reader):
    """This reader gives the frames in a span of a `native` set's row, as other readers give those of a video."""

    def __init__(self, row: Row, span: Span) -> None:
        self.span = span
        self.truncated = row["truncated"]
        self.frame_rate = row["source"]["frame_rate"]
        self.damaged = Doubt.DAMAGED in row["doubts"]
        clip = Clip(row)
        if clip.scene:
            self.studio = Studio(clip.times, clip.face_box, clip.tubes or [], asdict(clip.scene))
        self._pictures = pictures_in(row["frames"])
        self._indices = [index for index, seconds in enumerate(row["times"]) if span.holds(seconds)]
        self._times = [row["times"][index] for index in self._indices]

    def extent(self) -> tuple[int, float]:
        """Return the number of frames and their duration in seconds. The last frame is given the average duration."""
        count = len(self._times)
        if not count:
            return 0, 0
        first_to_last = max(self._times) - min(self._times)
        return count, first_to_last * count / max(count - 1, 1)

    def read(self) -> Generator[Frame]:
        """Yield the frames, and after the last one set `sha256` to the hash of the stored files that held them."""
        if not self._times:
            raise self.span.emptiness()
        if self._pictures.is_video:
            files = self._pictures.files
            yield from map(ArrayFrame, self._pictures.stream(self._indices), self._times)
        else:
            files = [self._pictures.files[index] for index in self._indices]
            for content, seconds in zip(files, self._times, strict=True):
                yield ImageFrame("a frame", content, seconds)
        digest = hashlib.sha256()
        for content in files:
            digest.update(content)
        self.sha256 = digest.hexdigest()


class TrimmedReader(Reader):
    """This reader gives only those frames of another that lie in the span `kept`, as a trimmed clip has them.

    It still reads all of the other's span. Only then are the hash and any resampled times those that the set stores.
    """

    def __init__(self, source: Reader, kept: Span) -> None:
        self._source = source
        self._kept = kept
        self.span = source.span
        self.studio = source.studio

    def extent(self) -> tuple[int, float]:
        """Return the frames and seconds of the whole span, which are at least those that are kept."""
        return self._source.extent()

    def read(self) -> Generator[Frame]:
        """Yield the frames that are kept, and after the last one take over what the other reader has found out."""
        has_frames = False
        with closing(self._source.read()) as frames:
            for frame in frames:
                if self._kept.holds(frame.seconds):
                    has_frames = True
                    yield frame
        if not has_frames:
            raise ClipRejected(Reason.CHANGED, NOT_THE_ORIGINAL)
        self.truncated = self._source.truncated
        self.damaged = self._source.damaged
        self.frame_rate = self._source.frame_rate
        self.footage_end = self._source.footage_end
        self.sha256 = self._source.sha256


def open_original(
    root: str, path: str, span: Span = WHOLE, playback: Playback | None = None, assumptions: Assumptions | None = None
) -> Reader:
    """Return a reader for a span of the original at `path` from `root`.

    A `playback` lets the spans of one video share a decoder. Raise ClipRejected if the original cannot be opened.
    """
    location = storage.join(root, path)
    with rejecting_unopenable():
        if row_address(path):
            return _StoredReader(stored_row(root, path), span)
        entry = storage.find(location)
    if entry is None:
        raise ClipRejected(Reason.MISSING, NO_SUCH_FILE)
    if entry.is_folder:
        return FrameFolderReader(location, span)
    if is_landmark_file(path):
        return LandmarkReader(location, entry, span, assumptions or Assumptions())
    return VideoReader(location, span, playback)


def open_record(root: str, record: ClipRecord, fps: float | None, playback: Playback | None = None) -> Reader:
    """Return a reader for a clip's frames, at `fps` frames a second or else at the original's own rate."""
    span = WHOLE if _is_trimmed(root, record) else Span(record.start, record.end, record.pad)
    reader = open_original(root, record.path, span, playback, record.assumptions)
    return Resampled(reader, fps) if fps else reader


def _is_trimmed(root: str, record: ClipRecord) -> bool:
    """Say whether a clip's file has already been cut to the clip's span.

    Such a file ends before the span's end time, and lasts no longer than the span does.
    """
    if not (record.may_be_trimmed and record.start and record.end):
        return False
    _, seconds = open_original(root, record.path, assumptions=record.assumptions).extent()
    ends_early = seconds < record.end - record.pad - _END_SLACK_SECONDS
    return ends_early and seconds <= record.end - record.start + _TRIM_SLACK_SECONDS


class RecordingLength(NamedTuple):
    """A recording's length is the duration of a whole video, frame folder or landmark file, with its frame rate."""

    seconds: float
    frame_rate: float


def recording_length(root: str, record: ClipRecord, *, trusts_header: bool = False) -> RecordingLength | None:
    """Measure the whole of a clip's original. Raise ClipRejected if it cannot be opened.

    A video is measured by its last packets, unless the caller `trusts_header`, which is quicker and less exact.
    Return None for a set's row, and for a video whose header is trusted and states no length.
    """
    reader = open_original(root, record.path, assumptions=record.assumptions)
    if isinstance(reader, LandmarkReader):
        return RecordingLength(*reader.measure())
    if isinstance(reader, FrameFolderReader):
        return RecordingLength(reader.footage_end, FRAME_FOLDER_RATE)
    if not isinstance(reader, VideoReader):
        return None
    if not trusts_header:
        return RecordingLength(*measure(storage.join(root, record.path)))
    frames, seconds = reader.extent()
    return RecordingLength(seconds, frames / seconds) if seconds else None


@contextmanager
def blaming_storage(root: str, record: ClipRecord) -> Iterator[None]:
    """Turn a ClipRejected into an error that stops the run, if the clip's media has changed since it was listed.

    The fault may then lie with the storage and not with the clip, as when a disk has been unplugged. So it does if the
    media could not be opened and now can, as while an object store restarts.
    """
    try:
        yield
    except ClipRejected as rejection:
        if not (root and record.stamp) or row_address(record.path):
            raise
        location = storage.join(root, record.path)
        storage.refresh(location)
        stamp_now = stamp_at(location)
        if stamp_now == storage.FORBIDDEN and ListedMedia([location]).stamp_of(location) == record.stamp:
            raise  # the store answers, and forbids just this clip
        if stamp_now != record.stamp:
            raise SignreelError(f"{location} changed or went away during the run; run it again") from rejection
        # The type must be exact, since an Unpackable is a PermissionError that a rerun would only meet again.
        could_not_open = rejection.reason == Reason.MISSING or type(rejection.__cause__) is PermissionError
        is_reachable_now = stamp_now not in (storage.MISSING, storage.FORBIDDEN)
        if could_not_open and is_reachable_now and not storage.is_local(location):
            raise SignreelError(f"{location} could not be reached for a while; run it again") from rejection
        raise


@dataclass(frozen=True)
class Originals:
    """The originals of a set's clips, listed as a corpus, allow those clips to be cut again."""

    corpus: Corpus
    rows: dict[str, tuple[str, str]]  # by id, the address of the clip's row in the set, and that row's digest
    frame_sizes: dict[str, Size]  # by id, the width and height of the original's frames


def find_originals(clips: Clips, source_roots: storage.Paths = (), only: set[str] | None = None) -> Originals:
    """Find the originals of a set's clips, or of the clips whose ids are in `only`. Raise UsageError if any is missing.

    They are taken from the first of `source_roots` that has any of them, or else from where the set says they are.
    """
    manifest = clips.manifest
    if manifest.settings.swap:
        raise UsageError(f"{clips.folder} has swapped backgrounds and no motion; run prepare on it first")
    if manifest.has_landmark_files:
        raise UsageError(f"{clips.folder} was made of landmark files, so it has no pictures to go back to")
    records = []
    rows = {}
    frame_sizes = {}
    for shard in clips.shards:
        index = read_index(clips.folder, shard)
        for number, row in enumerate(read_columns(clips.folder, shard, _RECORD_COLUMNS)):
            if only is None or row["id"] in only:
                records.append(_record_of(row, index.entries[number].excerpt))
                rows[row["id"]] = f"{shard.file}#{number}", index.row_key(number, clips.column_names)
                frame_sizes[row["id"]] = row["width"], row["height"]

    root, records = _locate(clips, records, source_roots)
    has_every_clip = only is None or len(records) == len(clips)
    corpus = Corpus(
        root,
        records,
        manifest.corpus,
        parents=[Parent.of(clips.folder, manifest)],
        lost=labelled_lost(clips.folder, manifest) if has_every_clip else [],
        first_layout=manifest.first_corpus,
    )
    return Originals(corpus, rows, frame_sizes)


def _record_of(row: Row, excerpt: Excerpt) -> ClipRecord:
    """Return the record from which a set's row was made, without its stamp."""
    source = row["source"]
    return ClipRecord(
        id=row["id"],
        split=row["split"],
        label=row["label"],
        path=as_on_disk(source["path"]),
        signer=row["signer"],
        extra=row["extra"],
        start=source["start"],
        end=source["end"],
        excerpt=excerpt,
        box=box_in(row["extra"]),
    )


def _locate(clips: Clips, records: list[ClipRecord], source_roots: storage.Paths) -> tuple[str, list[ClipRecord]]:
    """Return the root that holds the originals of a set's `records`, and copies of the records with their stamps."""
    given_roots = [as_unpacked(storage.locate(root), "--source-root")[0] for root in storage.listed(source_roots)]
    roots_with_media = (root for root in given_roots if _holds_any(root, records[:_CLIPS_TRIED_IN_A_ROOT]))
    root = next(roots_with_media, clips.manifest.source_root)
    files = _stamped_files(root, records)
    if missing := [file.path for file in files if file.stamp == storage.MISSING]:
        places = " or ".join(dict.fromkeys([*given_roots, root]))
        raise UsageError(
            f"{counted(len(missing), 'original')} of {clips.folder} cannot be found in {places} ({some(missing)}); "
            "say where they are with --source-root"
        )
    stamped = []
    for record, file in zip(records, files, strict=True):
        is_row = row_address(record.path)
        stamped.append(replace(record, stamp=file.stamp) if is_row else file)
    return root, stamped


def _holds_any(root: str, records: list[ClipRecord]) -> bool:
    """Say whether `root` holds the original of any of the records."""
    return any(file.stamp != storage.MISSING for file in _stamped_files(root, records))


def _stamped_files(root: str, records: list[ClipRecord]) -> list[ClipRecord]:
    """Return stamped copies of the records. In the copy of a record that names a set's row, the path is the shard's."""
    files = []
    for record in records:
        address = row_address(record.path)
        files.append(replace(record, path=address.shard if address else record.path))
    stamp(root, files)
    return files
