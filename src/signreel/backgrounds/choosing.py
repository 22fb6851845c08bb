"""The scenes that `--backgrounds` names, and which of them an index list or a list.json gives each clip."""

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
from signreel.datasets.download import Download
from signreel.datasets.record import ClipRecord
from signreel.datasets.sheets import read_text
from signreel.errors import UsageError
from signreel.sets.folder import split_name
from signreel.wording import counted

_PUBLISHED_NAME = re.compile(r"phoenix_(train|dev|test)_background_(LSUN|SUN397)_(\d\d?)\.txt", re.IGNORECASE)

Choices = dict[str, SceneImage]  # by clip id


def find_collections(paths: storage.Paths) -> list[Collection]:
    collections, databases = list[Collection](), list[str]()
    for location, entry in storage.located(paths, "--backgrounds"):
        download = Download(location, entry)
        lmdbs, partitions = download.files(r"data\.mdb"), download.files(r"Testing_\d\d\.txt")
        databases += map(posixpath.dirname, lmdbs)
        if partitions:
            collections.append(Sun397(posixpath.dirname(partitions[0]), download.media_listings))
        if not lmdbs and not partitions:
            collections.append(ImageFolder(location, is_file=not entry.is_folder))
            if download.is_archive or not collections[-1].scenes():
                commands = " && ".join(download.unpack_commands()[:10])
                raise UsageError(
                    f"--backgrounds {location} holds no images" + f"; unpack it: {commands}" * bool(commands)
                )
    if not collections and not databases:
        raise UsageError("--backgrounds is needed: a folder of images, LSUN or SUN397")
    return collections + ([Lsun(databases)] if databases else [])


def by_class(collections: list[Collection], *, for_training: bool = False) -> list[list[SceneImage]]:
    """In an order that depends only on their names."""
    classes: defaultdict[str, dict[SceneImage, None]] = defaultdict(dict)
    for collection in collections:
        for scene in collection.scenes(for_training=for_training):
            classes[scene.category][scene] = None
    if not classes:
        raise UsageError("--backgrounds holds no images")
    return [sorted(classes[name], key=lambda scene: scene.name) for name in sorted(classes)]


@dataclass(frozen=True)
class IndexList:
    """As Scene-PHOENIX published them: line i is the number of the scene for row i of a split's table."""

    location: str
    indices: list[int]
    variant: str
    # These are known only from a published list's name.
    split: str | None = None
    collection: str | None = None
    partition: int | None = None


def lists_in(folder: str) -> list[str]:
    names = [entry.name for entry in storage.entries(folder) if _PUBLISHED_NAME.fullmatch(entry.name)]
    if not names:
        raise UsageError(f"--list {folder} holds no list named like phoenix_test_background_LSUN_1.txt")
    return [storage.join(folder, name) for name in names]


def read_index_list(location: str) -> IndexList:
    indices, name = [], posixpath.basename(location)
    for number, line in enumerate(read_text(location).splitlines(), start=1):
        if not re.fullmatch(r"[0-9]{0,12}", text := line.strip()):
            raise UsageError(f"{location}, line {number}: {text[:40]!r} is not the number of a scene")
        indices += [int(text)] if text else []
    if not (match := _PUBLISHED_NAME.fullmatch(name)):
        return IndexList(location, indices, split_name(posixpath.splitext(name)[0])[:60] or "listed")
    split, collection, partition = match[1].lower(), match[2].upper(), int(match[3])
    return IndexList(location, indices, f"{split}-{collection.lower()}-{partition}", split, collection, partition)


def fingerprint_of(classes: list[list[SceneImage]]) -> str:
    return hashlib.sha256(ascii([[scene.name for scene in each] for each in classes]).encode()).hexdigest()[:16]


def indexed(whole_corpus: list[ClipRecord], listed: IndexList, collections: list[Collection]) -> Choices:
    clips = [clip for clip in whole_corpus if listed.split in (None, clip.split)]
    if len(clips) != len(listed.indices):
        has = f"SOURCE has {counted(len(clips), f'{listed.split} clip' if listed.split else 'clip')}"
        raise UsageError(f"{listed.location} has {counted(len(listed.indices), 'line')}, but {has}; it needs one each")
    fitting = [collection for collection in collections if listed.collection in (None, collection.kind)]
    if len(fitting) != 1:
        wanted = {"LSUN": "LSUN's LMDBs", "SUN397": "SUN397 with its Partitions", None: "one collection of scenes"}
        raise UsageError(f"{listed.location} needs --backgrounds to hold {wanted[listed.collection]}")
    choices = {}
    for clip, index in zip(clips, listed.indices, strict=True):
        try:
            choices[clip.id] = fitting[0].numbered(index, listed.partition)
        except IndexError:
            raise UsageError(f"{listed.location} asks for scene {index}, but --backgrounds has too few") from None
    return choices


def replayed(listed: Iterable[Listed], collections: list[Collection]) -> Choices:
    def find(name: str) -> SceneImage:
        for collection in collections:
            if scene := collection.named(name):
                return scene
        raise UsageError(f"--list needs the scene {name!r}, which --backgrounds does not have")

    return {clip.id: find(clip.scene) for clip in listed}
