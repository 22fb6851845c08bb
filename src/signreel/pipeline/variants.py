"""Which scene each clip gets in each variant: by a draw, by an index list, or as an earlier run listed."""

import hashlib
from collections.abc import Iterable

from signreel.datasets.backgrounds.index_list import IndexList
from signreel.datasets.backgrounds.scene import Collection, SceneImage
from signreel.datasets.record import ClipRecord
from signreel.errors import UsageError
from signreel.shards.scene_list import Listed
from signreel.wording import counted

Choices = dict[str, SceneImage]  # by clip id


def fingerprint_of(classes: list[list[SceneImage]]) -> str:
    return hashlib.sha256(ascii([[scene.name for scene in each] for each in classes]).encode()).hexdigest()[:16]


def drawn(clips: Iterable[ClipRecord], classes: list[list[SceneImage]], seed: int, variant: int) -> Choices:
    """Each class is as likely as any other. A hash does the drawing, so no clip's scene depends on another clip."""

    def draw(clip_id: str) -> SceneImage:
        digest = hashlib.sha256(f"{seed} {variant} {clip_id}".encode()).digest()
        scenes = classes[int.from_bytes(digest[:8]) % len(classes)]
        return scenes[int.from_bytes(digest[8:16]) % len(scenes)]

    return {clip.id: draw(clip.id) for clip in clips}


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
