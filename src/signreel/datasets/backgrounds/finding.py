"""Recognises what `--backgrounds` names."""

import posixpath
from collections import defaultdict

from signreel import storage
from signreel.datasets.backgrounds.folder import ImageFolder
from signreel.datasets.backgrounds.lsun import Lsun
from signreel.datasets.backgrounds.scene import Collection, SceneImage
from signreel.datasets.backgrounds.sun397 import Sun397
from signreel.datasets.download import Download
from signreel.errors import UsageError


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
