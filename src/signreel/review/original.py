"""Show a clip's original, which is the whole picture, from a little before the clip to a little after it."""

from contextlib import closing

from signreel import storage
from signreel.datasets.native_set import row_address
from signreel.datasets.originals import open_original
from signreel.datasets.record import ClipRecord, as_on_disk
from signreel.datasets.recordings import with_excerpts
from signreel.errors import ClipRejected, SignreelError
from signreel.media.frames import NOT_THE_ORIGINAL, Span
from signreel.media.landmark_files.base import is_landmark_file
from signreel.review.bundles import as_jpeg, bundle
from signreel.review.catalog import Catalog
from signreel.review.errors import Unplayable
from signreel.sets import legacy
from signreel.sets.loading import Clip
from signreel.vision.boxes import within

_CONTEXT_SECONDS = 2
_MOST_SECONDS = 20  # of a long clip, one request decodes this much
_MOST_FRAMES = 300


def why_no_original(catalog: Catalog, position: int, clip: Clip) -> str:
    """Return a sentence on why a clip's original may not or cannot be shown, or "" if nothing is known against it."""
    entry = catalog.entries[position]
    manifest = catalog.clips.manifest
    if manifest.settings.swap or (catalog.keeps("scene") and clip.scene):
        return "The original is not shown, since this clip's background was swapped."
    if is_landmark_file(entry.path):
        return "The original is a file of landmarks, with no pictures."
    # Whoever was removed may be anywhere in the recording, and not only in the spans that were cut from it.
    removals = catalog.removals
    if entry.excerpt.recording in removals.recordings or removals.recording_once_at(manifest.source_root, entry.path):
        return "The original is not shown, since footage of its recording was removed."
    path = as_on_disk(entry.path)
    address = row_address(path)
    location = storage.join(manifest.source_root, address.shard if address else path)
    if storage.is_local(location) and not storage.find(location):  # an object store is asked only for the pictures
        return f"The original is no longer at {location}."
    return ""


def _check_is_same_recording(catalog: Catalog, position: int) -> None:
    """Refuse a file that has taken the original's place. An old set does not record enough to tell."""
    entry = catalog.entries[position]
    if row_address(entry.path) or legacy.has_stand_in_excerpts([entry]):
        return
    record = ClipRecord(entry.id, "", "", as_on_disk(entry.path))
    (found,) = with_excerpts(catalog.clips.manifest.source_root, [record])
    if found.excerpt.recording not in ("", entry.excerpt.recording):
        raise SignreelError(NOT_THE_ORIGINAL)


def original_bundle(catalog: Catalog, position: int, clip: Clip, side: int, start: float | None) -> bytes:
    """Return a bundle of the original around a clip, from `start` seconds if that is given. Raise Unplayable."""
    if reason := why_no_original(catalog, position, clip):
        raise Unplayable(reason)
    earliest = max(float(clip.times[0]) - _CONTEXT_SECONDS, 0)
    latest = float(clip.times[-1]) + _CONTEXT_SECONDS
    start = earliest if start is None else min(max(start, earliest), float(clip.times[-1]))
    end = min(start + _MOST_SECONDS, latest)
    size = within((clip.width, clip.height), side)

    times: list[float] = []
    files = []
    try:
        _check_is_same_recording(catalog, position)
        root = catalog.clips.manifest.source_root
        # All of the span counts as padding, so that it is no fault if the recording ends within it.
        reader = open_original(root, as_on_disk(clip.source.path), Span(start, end, pad=(end - start) / 2))
        frame_seconds = (end - start) / _MOST_FRAMES
        with closing(reader.read()) as frames:
            for frame in frames:
                if frame.size != (clip.width, clip.height):
                    raise SignreelError(NOT_THE_ORIGINAL)
                if not times or (frame.seconds - start) // frame_seconds > (times[-1] - start) // frame_seconds:
                    times.append(float(frame.seconds))
                    files.append(as_jpeg(frame.rgb(size), side))
    except ClipRejected as rejection:
        if not files:
            raise Unplayable(f"The original cannot be read: {rejection.detail}.") from rejection
    except (SignreelError, OSError) as error:
        raise Unplayable(f"The original cannot be read: {error}.") from error
    return bundle(size, times, files, is_partial=start > earliest or end < latest)
