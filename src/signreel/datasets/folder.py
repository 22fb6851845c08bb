"""A folder of videos or of frame folders, at any depth, or one video.

The id is the relative path without its extension. The split is the outermost folder named for one, else train.
The label is the nearest other folder, else the clip's own name.
"""

import posixpath
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass

from natsort import natsorted

from signreel import storage
from signreel.datasets.download import Download
from signreel.datasets.record import ClipRecord, Corpus, as_name, composed, printable
from signreel.errors import ClipRejected, Reason, UsageError
from signreel.media import video
from signreel.media.frame_folder import numbered_images, stamp_of
from signreel.sets.folder import WORK_FOLDER, split_name

_SPLITS = ("train", "dev", "test")
_SYSTEM_NAMES = frozenset({"__macosx", "thumbs.db", "desktop.ini", "@eadir", "$recycle.bin", "lost+found"})


@dataclass(frozen=True)
class _Found:
    folders: tuple[str, ...]
    name: str
    stem: str
    stamp: str


def read_folder(download: Download) -> Corpus:
    source, entry = download.source, download.entry
    passed_over: Counter[str] = Counter()
    if entry.is_folder:
        root, found = source, list(_walk(source, (), {storage.locate(source)}, passed_over))
        if images := not found and numbered_images(storage.entries(source)):
            root, found = posixpath.dirname(source), [_Found((), entry.name, entry.name, stamp_of(images))]
            passed_over.clear()
    else:
        root, found = posixpath.dirname(source), [_Found((), entry.name, _stem(entry.name), entry.stamp)]
    words = _word_folders(found)
    return Corpus(
        root, natsorted((_record(clip, words) for clip in found), key=lambda clip: clip.id), passed_over=passed_over
    )


def check_is_video(location: str) -> None:
    """For a file given as SOURCE. One that is named as a video is a clip even if broken; others must show a frame."""
    if _extension(location) in video.EXTENSIONS:
        return
    try:
        with closing(video.VideoReader(location).read()) as frames:
            next(frames)
    except ClipRejected as rejection:
        if rejection.reason in (Reason.UNREADABLE, Reason.NO_VIDEO):
            kinds = "a video, a folder, a table or an annotation file"
            raise UsageError(f"SOURCE {location} is not {kinds} (read as a video: {rejection.detail})") from rejection


def is_visible(entry: storage.DirEntry) -> bool:
    return not entry.name.startswith(".") and entry.name.lower() not in _SYSTEM_NAMES


def _stem(name: str) -> str:
    return posixpath.splitext(name)[0]


def _extension(name: str) -> str:
    return posixpath.splitext(name)[1].lower()


def _walk(location: str, folders: tuple[str, ...], above: set[str], passed_over: Counter[str]) -> Iterator[_Found]:
    entries = storage.entries(location)
    if folders and any(entry.name == WORK_FOLDER for entry in entries):
        return  # signreel's own output, such as an OUT inside SOURCE
    entries = list(filter(is_visible, entries))
    videos = [e for e in entries if not e.is_folder and _extension(e.name) in video.EXTENSIONS]
    for entry in videos:
        yield _Found(folders, entry.name, _stem(entry.name), entry.stamp)

    clips_below = False
    for entry in entries:
        # Links are followed, since corpora are often assembled from them, but not round in a circle.
        if entry.is_folder and (target := storage.locate(storage.join(location, entry.name))) not in above:
            for clip in _walk(target, (*folders, entry.name), above | {target}, passed_over):
                clips_below = True
                yield clip

    # Images beside videos are thumbnails, and so is a lone image beside folders of clips.
    images = [] if videos or not folders else numbered_images(entries)
    if len(images) > clips_below:
        yield _Found(folders[:-1], folders[-1], folders[-1], stamp_of(images))
    used = {entry.name for entry in videos or images}
    passed_over.update(_extension(e.name) or "unnamed" for e in entries if not e.is_folder and e.name not in used)


def files_below(folder: str, above: tuple[str, ...] = ()) -> Iterator[str]:
    """At any depth, but for hidden ones and signreel's own output."""
    entries, target = storage.entries(folder), storage.locate(folder)
    if target not in above and not (above and any(entry.name == WORK_FOLDER for entry in entries)):
        for entry in natsorted(filter(is_visible, entries), key=lambda each: each.name):
            location = storage.join(folder, entry.name)
            yield from files_below(location, (*above, target)) if entry.is_folder else [location]


def _word_folders(found: list[_Found]) -> set[tuple[str, ...]]:
    """Folders such as `train` and `test` that are labels: TRAIN is a sign too, in a folder for each word."""
    siblings: defaultdict[tuple[str, ...], set[str]] = defaultdict(set)
    for clip in found:
        if clip.folders:
            siblings[clip.folders[:-1]].add(clip.folders[-1])
    return {
        (*parent, name)
        for parent, names in siblings.items()
        if 2 * sum(split_name(name) in _SPLITS for name in names) < len(names)
        for name in names
    }


def _record(clip: _Found, words: set[tuple[str, ...]]) -> ClipRecord:
    split, names = "train", list(clip.folders)
    for depth, name in enumerate(clip.folders):
        if split_name(name) in _SPLITS and clip.folders[: depth + 1] not in words:
            split = names.pop(depth)
            break
    return ClipRecord(
        id=composed(printable("/".join((*clip.folders, clip.stem)))),
        split=split,
        label=as_name(printable(names[-1] if names else clip.stem)),
        path="/".join((*clip.folders, clip.name)),
        stamp=clip.stamp,
    )
