"""SUN397 (Xiao et al., 2010): the images in `<letter>/<class>/`, and the files of Partitions.zip."""

import posixpath
from collections.abc import Iterable
from functools import partial

from signreel import storage
from signreel.backgrounds.scene import Collection, SceneImage
from signreel.datasets.sheets import read_text
from signreel.errors import UsageError


class Sun397(Collection):
    kind = "SUN397"

    def __init__(self, partitions: str, nearby_folders: Iterable[str]) -> None:
        self._partitions, self._entries = partitions, dict[int, list[str]]()
        above, letters = posixpath.dirname(partitions), {line.split("/")[0] for line in self._lines("ClassName.txt")}
        for folder in (*nearby_folders, above, storage.join(above, "SUN397")):
            if any(storage.find(storage.join(folder, letter)) for letter in letters):
                self._root = folder
                return
        raise UsageError(f"SUN397's images were not found beside {partitions}")

    def _lines(self, name: str) -> list[str]:
        if not storage.find(location := storage.join(self._partitions, name)):
            raise UsageError(f"SUN397's {location} is missing")
        return [line.strip().lstrip("/") for line in read_text(location).splitlines() if line.strip()]

    def _scene(self, path: str) -> SceneImage:
        location = storage.join(self._root, path)
        return SceneImage(
            path, posixpath.dirname(path).partition("/")[2], location, partial(storage.read_bytes, location)
        )

    def scenes(self, *, for_training: bool = False) -> list[SceneImage]:
        return list(map(self._scene, self._lines("Training_01.txt" if for_training else "Testing_01.txt")))

    def numbered(self, index: int, partition: int | None) -> SceneImage:
        if partition is None:
            raise UsageError("an index list for SUN397 must be named for its partition, as in ..._SUN397_1.txt")
        if partition not in self._entries:
            lines = self._lines(f"Testing_{partition:02d}.txt")
            # As published, with no closing "/": `b/bar` also takes `b/barn/...`, which then comes again.
            classes = self._lines("ClassName.txt")
            self._entries[partition] = [line for name in classes for line in lines if line.startswith(name)]
        return self._scene(self._entries[partition][index])

    def named(self, name: str) -> SceneImage | None:
        return self._scene(name) if storage.stays_below(name) and storage.find(storage.join(self._root, name)) else None
