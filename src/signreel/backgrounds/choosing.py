"""Find the scenes that `--backgrounds` names, and look up the scene that `--list` gives each clip.

A scene is a picture that serves as a new background, and a collection is a source of scenes: a folder of images, or the
LSUN or SUN397 dataset. A variant is one copy of the corpus in which each clip has been given a scene.

`--list` is either a list.json that the `scenes` command wrote, or one or more index lists. An index list is a text file
with one scene number for each clip, in the form that the Scene-PHOENIX benchmark published.
"""

import hashlib
import posixpath
import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

from signreel import storage
from signreel.backgrounds.lsun import Lsun
from signreel.backgrounds.scene import Collection, ImageFolder, SceneImage
from signreel.backgrounds.scene_list import Listed
from signreel.backgrounds.sun397 import Sun397
from signreel.datasets.archives import ARCHIVE_NAME
from signreel.datasets.download import Download
from signreel.datasets.record import ClipRecord
from signreel.datasets.sheets import read_text
from signreel.errors import UsageError
from signreel.sets.folder import split_name
from signreel.wording import counted

Choices = dict[str, SceneImage]  # the scene of each clip in one variant, by the clip's id

_PUBLISHED_LIST_NAME = re.compile(
    r"phoenix_(?P<split>train|dev|test)_background_(?P<collection>LSUN|SUN397)_(?P<partition>\d\d?)\.txt", re.IGNORECASE
)
_SCENE_NUMBER = re.compile(r"[0-9]{1,12}")
_LONGEST_VARIANT_NAME = 60
_MOST_UNPACK_COMMANDS = 10

# For each kind of collection that an index list may be for, an error message says that --backgrounds must hold this.
_NEEDED_BACKGROUNDS = {
    "LSUN": "LSUN's LMDBs",
    "SUN397": "SUN397 with its Partitions",
    None: "one collection of scenes",
}


def find_collections(paths: storage.Paths) -> list[Collection]:
    """Recognise the collections in the paths of `--backgrounds`. All LSUN's databases together make one collection."""
    collections: list[Collection] = []
    lsun_folders: list[str] = []
    for location, entry in storage.located(paths, "--backgrounds"):
        download = Download(location, entry)
        lsun_files = download.files(r"data\.mdb")
        sun397_lists = download.files(r"Testing_\d\d\.txt")
        lsun_folders += [posixpath.dirname(file) for file in lsun_files]
        if sun397_lists:
            collections.append(Sun397(posixpath.dirname(sun397_lists[0]), download.media_listings))
        elif not lsun_files:
            collections.append(_image_folder(location, entry, download))
    if lsun_folders:
        collections.append(Lsun(lsun_folders))
    if not collections:
        raise UsageError("--backgrounds is needed: a folder of images, LSUN or SUN397")
    return collections


def _image_folder(location: str, entry: storage.DirEntry, download: Download) -> ImageFolder:
    """Return the images at `location` as a collection. If there are none, raise UsageError and say what to unpack."""
    folder = ImageFolder(location, is_file=not entry.is_folder)
    if not download.is_file_named(ARCHIVE_NAME) and folder.scenes():
        return folder
    message = f"--backgrounds {location} holds no images"
    if commands := download.unpack_commands():
        message += f"; unpack it: {' && '.join(commands[:_MOST_UNPACK_COMMANDS])}"
    raise UsageError(message)


def by_class(collections: list[Collection], *, for_training: bool = False) -> list[list[SceneImage]]:
    """Return the scenes of each class, such as "kitchen", without repeats.

    Classes and scenes are sorted by name, so that their order is the same on any machine.
    """
    scenes_by_class: defaultdict[str, list[SceneImage]] = defaultdict(list)
    for collection in collections:
        for scene in collection.scenes(for_training=for_training):
            scenes_by_class[scene.category].append(scene)
    if not scenes_by_class:
        raise UsageError("--backgrounds holds no images")
    classes = []
    for category in sorted(scenes_by_class):
        distinct_scenes = dict.fromkeys(scenes_by_class[category])
        classes.append(sorted(distinct_scenes, key=lambda scene: scene.name))
    return classes


def fingerprint_of(classes: list[list[SceneImage]]) -> str:
    """Return a short hash of the scenes' names, which a set's settings keep as a record of the scenes on offer."""
    names_by_class = [[scene.name for scene in scenes] for scenes in classes]
    return hashlib.sha256(ascii(names_by_class).encode()).hexdigest()[:16]


@dataclass(frozen=True)
class IndexList:
    """A list in Scene-PHOENIX's format: its nth line is the number of the scene for the nth clip of a split."""

    location: str
    indices: list[int]
    variant: str  # the name of the set that the list makes
    # The fields below come from the file's name, so they are None unless it is named like a published list.
    split: str | None = None
    collection: str | None = None  # the kind of collection whose scenes are numbered
    partition: int | None = None  # which of SUN397's ten divisions into training and testing images is meant


def lists_in(folder: str) -> list[str]:
    """Return the locations of the published index lists in `folder`. Raises UsageError if there are none."""
    names = [entry.name for entry in storage.entries(folder) if _PUBLISHED_LIST_NAME.fullmatch(entry.name)]
    if not names:
        raise UsageError(f"--list {folder} holds no list named like phoenix_test_background_LSUN_1.txt")
    return [storage.join(folder, name) for name in names]


def read_index_list(location: str) -> IndexList:
    """Read an index list. If it is named like a published list, its name gives the split, collection and partition."""
    indices = _read_indices(location)
    file_name = posixpath.basename(location)
    published = _PUBLISHED_LIST_NAME.fullmatch(file_name)
    if not published:
        stem, _ = posixpath.splitext(file_name)
        return IndexList(location, indices, variant=split_name(stem)[:_LONGEST_VARIANT_NAME] or "listed")
    split = published["split"].lower()
    collection = published["collection"].upper()
    partition = int(published["partition"])
    variant = f"{split}-{collection.lower()}-{partition}"
    return IndexList(location, indices, variant, split, collection, partition)


def _read_indices(location: str) -> list[int]:
    """Return the number on each line of a file, and skip blank lines."""
    indices = []
    for line_number, line in enumerate(read_text(location).splitlines(), start=1):
        text = line.strip()
        if not text:
            continue
        if not _SCENE_NUMBER.fullmatch(text):
            raise UsageError(f"{location}, line {line_number}: {text[:40]!r} is not the number of a scene")
        indices.append(int(text))
    return indices


def indexed(whole_corpus: list[ClipRecord], listed: IndexList, collections: list[Collection]) -> Choices:
    """Return the scene that an index list gives each clip.

    Lines are matched to clips by position, so `whole_corpus` must contain every clip of the list's split.
    """
    clips = [clip for clip in whole_corpus if listed.split in (None, clip.split)]
    if len(clips) != len(listed.indices):
        list_has = counted(len(listed.indices), "line")
        source_has = counted(len(clips), f"{listed.split} clip" if listed.split else "clip")
        raise UsageError(f"{listed.location} has {list_has}, but SOURCE has {source_has}; it needs one each")

    fitting = [collection for collection in collections if listed.collection in (None, collection.kind)]
    if len(fitting) != 1:
        raise UsageError(f"{listed.location} needs --backgrounds to hold {_NEEDED_BACKGROUNDS[listed.collection]}")
    collection = fitting[0]

    choices = {}
    for clip, index in zip(clips, listed.indices, strict=True):
        try:
            choices[clip.id] = collection.numbered(index, listed.partition)
        except IndexError:
            raise UsageError(f"{listed.location} asks for scene {index}, but --backgrounds has too few") from None
    return choices


def replayed(listed: Iterable[Listed], collections: list[Collection]) -> Choices:
    """Return the scene of each of the `listed` clips, which are the entries of a list.json."""
    return {clip.id: _scene_named(clip.scene, collections) for clip in listed}


def _scene_named(name: str, collections: list[Collection]) -> SceneImage:
    for collection in collections:
        if scene := collection.named(name):
            return scene
    raise UsageError(f"--list needs the scene {name!r}, which --backgrounds does not have")
