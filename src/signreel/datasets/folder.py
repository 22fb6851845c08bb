"""Read a folder that holds videos or frame folders at any depth, or read one video. Either is called SOURCE.

Landmark files are read in their place if the user asks for that, or if the folder has nothing else.

A clip's id is its relative path without the extension. Its split is the outermost folder on that path with a name such
as `train` or `test`, or else train. Its label is the name of the innermost other folder, or else the clip's own name.
"""

import posixpath
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass

from natsort import natsorted

from signreel import storage
from signreel.datasets.download import Download, is_own_output
from signreel.datasets.record import ClipRecord, Corpus, as_name, composed, printable
from signreel.errors import ClipRejected, Reason, UsageError
from signreel.media.frame_folder import numbered_images, stamp_of
from signreel.media.landmark_files.base import ARRAY_EXTENSION, POSE_EXTENSION, is_landmark_file
from signreel.media.video import VIDEO_EXTENSIONS, VideoReader, without_media_extension
from signreel.sets.folder import USUAL_SPLITS, WORK_FOLDER, split_name

_SYSTEM_NAMES = frozenset({"__macosx", "thumbs.db", "desktop.ini", "@eadir", "$recycle.bin", "lost+found"})

_Folders = tuple[str, ...]  # the names of the folders on the way down from SOURCE
_Listing = tuple[_Folders, list[storage.DirEntry]]


@dataclass(frozen=True)
class _Recording:
    """A recording is a video, a landmark file or a frame folder that was found below SOURCE."""

    folders: _Folders
    name: str
    stem: str  # a file's name without its extension, or a frame folder's whole name
    stamp: str

    @classmethod
    def of_file(cls, folders: _Folders, entry: storage.DirEntry) -> "_Recording":
        stem, _ = posixpath.splitext(entry.name)
        if is_landmark_file(entry.name):
            stem = without_media_extension(entry.name)
        return cls(folders, entry.name, stem, entry.stamp)

    @classmethod
    def of_frames(cls, folders: _Folders, name: str, images: list[storage.DirEntry]) -> "_Recording":
        return cls(folders, name, name, stamp_of(images))


def read_folder(download: Download) -> Corpus:
    """List the clips below SOURCE in the natural order of their ids. SOURCE may itself be a video or a frame folder."""
    source = download.source
    if not download.entry.is_folder:
        return Corpus(posixpath.dirname(source), _records([_Recording.of_file((), download.entry)]))
    recordings, passed_over = _recordings_below(source, download.landmark_extensions)
    own_images = [] if recordings else numbered_images(storage.entries(source))
    if own_images:
        return Corpus(posixpath.dirname(source), _records([_Recording.of_frames((), download.entry.name, own_images)]))
    if not recordings and not download.landmark_extensions:
        extension = next((extension for extension in (POSE_EXTENSION, ARRAY_EXTENSION) if passed_over[extension]), None)
        if extension:
            recordings, passed_over = _recordings_below(source, [extension])
    return Corpus(source, _records(recordings), passed_over=passed_over)


def _recordings_below(source: str, landmark_extensions: Sequence[str]) -> tuple[list[_Recording], Counter[str]]:
    """Return the files with those extensions, or else the videos and frame folders, and a count of the other files."""
    passed_over = Counter[str]()
    recordings: list[_Recording] = []
    with_clips_below = set[_Folders]()
    listings = (
        _listings_in_store(source) if storage.can_walk(source) else _listings(source, (), {storage.locate(source)})
    )
    for folders, entries in listings:
        has_clips_below = folders in with_clips_below
        found = _recordings_in(folders, entries, landmark_extensions, passed_over, has_clips_below=has_clips_below)
        recordings += found
        if found or has_clips_below:
            with_clips_below.add(folders[:-1])
    return recordings, passed_over


def check_is_video(location: str) -> None:
    """Raise UsageError unless the file that is SOURCE is a video.

    A file that is named as a video is a clip even if it is broken. Any other file must have a frame that decodes.
    """
    if _extension(location) in VIDEO_EXTENSIONS:
        return
    try:
        with closing(VideoReader(location).read()) as frames:
            next(frames)
    except ClipRejected as rejection:
        if rejection.reason in (Reason.UNREADABLE, Reason.NO_VIDEO):
            kinds = "a video, a folder, a table or an annotation file"
            raise UsageError(f"SOURCE {location} is not {kinds} (read as a video: {rejection.detail})") from rejection


def is_visible(entry: storage.DirEntry) -> bool:
    """Say whether a file or folder is the user's own, and neither hidden nor left by an operating system."""
    return _is_visible_name(entry.name)


def _is_visible_name(name: str) -> bool:
    return not name.startswith(".") and name.lower() not in _SYSTEM_NAMES


def files_below(folder: str, ancestors: tuple[str, ...] = ()) -> Iterator[str]:
    """Yield the visible files below `folder` at any depth, in natural order, except signreel's own output.

    `ancestors` are the real locations of the folders above this one, which are used to detect a cycle of links.
    """
    entries = storage.entries(folder)
    real_location = storage.locate(folder)
    if real_location in ancestors or (ancestors and is_own_output(entries)):
        return
    for entry in natsorted(filter(is_visible, entries), key=lambda entry: entry.name):
        location = storage.join(folder, entry.name)
        if entry.is_folder:
            yield from files_below(location, (*ancestors, real_location))
        else:
            yield location


def _extension(name: str) -> str:
    """Return a file's extension in lower case, with its dot."""
    return posixpath.splitext(name)[1].lower()


def _listings(location: str, folders: _Folders, ancestors: set[str]) -> Iterator[_Listing]:
    """Yield the entries of each folder below the one at `location`, and last its own, without any output of signreel's.

    Links are followed, since corpora are often assembled from them. `ancestors` are the real locations of this folder
    and of those above it, and a link back to one of them is not followed.
    """
    entries = storage.entries(location)
    if folders and is_own_output(entries):
        return
    for entry in entries:
        if entry.is_folder and is_visible(entry):
            real_location = storage.locate(storage.join(location, entry.name))
            if real_location not in ancestors:
                yield from _listings(real_location, (*folders, entry.name), ancestors | {real_location})
    yield folders, entries


def _listings_in_store(source: str) -> Iterator[_Listing]:
    """Yield what `_listings` would. Each clip may have a folder, and a request for each would take too long."""
    outputs = set[_Folders]()

    def is_footage(folders: list[str], file: storage.DirEntry) -> bool:
        if WORK_FOLDER in folders[1:]:  # a store lists this before the output's other files
            outputs.add(tuple(folders[: folders.index(WORK_FOLDER, 1)]))
        is_output = any(tuple(folders[: len(output)]) == output for output in outputs)
        return not is_output and all(map(_is_visible_name, folders))

    return storage.walk(source, is_footage)


def _recordings_in(
    folders: _Folders,
    entries: list[storage.DirEntry],
    landmark_extensions: Sequence[str],
    passed_over: Counter[str],
    *,
    has_clips_below: bool,
) -> list[_Recording]:
    """Return a folder's videos, or else the folder if it holds frames. Count its other files in `passed_over`.

    With `landmark_extensions`, only the files that have them are returned.
    """
    files = [entry for entry in entries if is_visible(entry) and not entry.is_folder]
    videos = [file for file in files if _extension(file.name) in (landmark_extensions or VIDEO_EXTENSIONS)]
    recordings = [_Recording.of_file(folders, file) for file in videos]

    # Images beside videos are thumbnails, and so is a lone image beside folders of clips.
    images = numbered_images(files) if folders and not (videos or landmark_extensions) else []
    fewest_frames = 2 if has_clips_below else 1
    if len(images) >= fewest_frames:
        recordings.append(_Recording.of_frames(folders[:-1], folders[-1], images))

    media_names = {file.name for file in videos or images}
    passed_over.update(_extension(file.name) or "unnamed" for file in files if file.name not in media_names)
    return recordings


def _records(recordings: list[_Recording]) -> list[ClipRecord]:
    """Return a record for each recording, in the natural order of their ids."""
    label_folders = _label_folders(recordings)
    records = (_record(recording, label_folders) for recording in recordings)
    return natsorted(records, key=lambda record: record.id)


def _label_folders(recordings: list[_Recording]) -> set[_Folders]:
    """Return the folders that are labels even if they are named like splits, since TRAIN and TEST are signs too.

    The folders that directly hold clips are grouped by their parent. If fewer than half of the folders in a group are
    named like splits, all of that group's folders are labels.
    """
    names_by_parent = defaultdict[_Folders, set[str]](set)
    for recording in recordings:
        if recording.folders:
            names_by_parent[recording.folders[:-1]].add(recording.folders[-1])
    label_folders = set[_Folders]()
    for parent, names in names_by_parent.items():
        named_like_splits = sum(split_name(name) in USUAL_SPLITS for name in names)
        if named_like_splits < len(names) / 2:
            label_folders.update((*parent, name) for name in names)
    return label_folders


def _record(recording: _Recording, label_folders: set[_Folders]) -> ClipRecord:
    """Return a recording's record, with the id, the split and the label that its path gives."""
    folders = recording.folders
    split = "train"
    other_folders = list(folders)
    for depth, name in enumerate(folders):
        if split_name(name) in USUAL_SPLITS and folders[: depth + 1] not in label_folders:
            split = other_folders.pop(depth)
            break
    label = other_folders[-1] if other_folders else recording.stem
    return ClipRecord(
        id=composed(printable("/".join((*folders, recording.stem)))),
        split=split,
        label=as_name(printable(label)),
        path="/".join((*folders, recording.name)),
        stamp=recording.stamp,
    )
