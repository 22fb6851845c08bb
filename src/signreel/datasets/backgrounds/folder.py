"""A folder with a subfolder of images for each class. Images at its top are of a class named after it."""

import posixpath
from collections.abc import Iterator
from functools import cached_property, partial

from signreel import storage
from signreel.datasets.backgrounds.scene import Collection, SceneImage
from signreel.datasets.folder import is_visible
from signreel.datasets.record import composed, printable
from signreel.media.frame_folder import EXTENSIONS

_IMAGE_EXTENSIONS = (*EXTENSIONS, ".avif", ".gif", ".jfif", ".heic", ".heif")  # the last two, to be told they fail


def _scene(location: str, folders: tuple[str, ...]) -> SceneImage:
    folder, file = posixpath.split(location)
    category = composed(printable("/".join(folders) or posixpath.basename(folder)))
    return SceneImage(
        f"{category}/{composed(printable(file))}", category, location, partial(storage.read_bytes, location)
    )


def _walk(location: str, folders: tuple[str, ...], above: set[str]) -> Iterator[SceneImage]:
    for entry in filter(is_visible, storage.entries(location)):
        below = storage.join(location, entry.name)
        if not entry.is_folder and entry.name.lower().endswith(_IMAGE_EXTENSIONS):
            yield _scene(below, folders)
        elif entry.is_folder and (target := storage.locate(below)) not in above:
            yield from _walk(below, (*folders, entry.name), above | {target})


class ImageFolder(Collection):
    kind = "folder"

    def __init__(self, location: str, *, is_file: bool) -> None:
        self._location, self._is_file = location, is_file

    @cached_property
    def _all(self) -> list[SceneImage]:
        if self._is_file:
            return [_scene(self._location, ())]
        return sorted(_walk(self._location, (), {storage.locate(self._location)}), key=lambda scene: scene.name)

    def scenes(self, *, for_training: bool = False) -> list[SceneImage]:
        return self._all

    def numbered(self, index: int, partition: int | None) -> SceneImage:
        return self._all[index]
