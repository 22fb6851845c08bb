"""Read scenes, which are pictures to use as backgrounds, from the SUN397 image dataset (Xiao et al., 2010).

Its images lie in `<letter>/<class>/`, as in `b/barn/`. A separate download, Partitions.zip, lists the classes and
has ten partitions. Each partition is a list of training images and a list of testing images.

An index list, such as those of the Scene-PHOENIX benchmark, gives each clip a scene by its number in one partition.
"""

import posixpath
from collections.abc import Iterable
from functools import partial

from signreel import storage
from signreel.backgrounds.scene import Collection, SceneImage
from signreel.datasets.sheets import read_text
from signreel.errors import UsageError

_CLASS_LIST = "ClassName.txt"


class Sun397(Collection):
    """The scenes that are listed in `partitions_folder`. The images lie beside that folder or in `nearby_folders`."""

    kind = "SUN397"

    def __init__(self, partitions_folder: str, nearby_folders: Iterable[str]) -> None:
        self._partitions_folder = partitions_folder
        self._class_paths = self._read_paths(_CLASS_LIST)
        self._image_root = self._find_images(nearby_folders)
        self._numbered_paths: dict[int, list[str]] = {}  # by partition

    def scenes(self, *, for_training: bool = False) -> list[SceneImage]:
        """Return the training or the testing scenes of the first partition."""
        paths = self._read_paths("Training_01.txt" if for_training else "Testing_01.txt")
        return [self._scene_at(path) for path in paths]

    def numbered(self, index: int, partition: int | None) -> SceneImage:
        if partition is None:
            raise UsageError("an index list for SUN397 must be named for its partition, as in ..._SUN397_1.txt")
        if partition not in self._numbered_paths:
            self._numbered_paths[partition] = self._paths_as_published(partition)
        return self._scene_at(self._numbered_paths[partition][index])

    def named(self, name: str) -> SceneImage | None:
        is_present = storage.stays_below(name) and storage.find(storage.join(self._image_root, name))
        return self._scene_at(name) if is_present else None

    def _find_images(self, nearby_folders: Iterable[str]) -> str:
        """Return the root folder of the images, which holds the one-letter folders `a/`, `b/` and so on."""
        letters = {class_path.split("/")[0] for class_path in self._class_paths}
        above = posixpath.dirname(self._partitions_folder)
        for folder in (*nearby_folders, above, storage.join(above, "SUN397")):
            if any(storage.find(storage.join(folder, letter)) for letter in letters):
                return folder
        raise UsageError(f"SUN397's images were not found beside {self._partitions_folder}")

    def _read_paths(self, list_name: str) -> list[str]:
        """Return the paths in one of the lists of Partitions.zip, without the slash that each starts with."""
        location = storage.join(self._partitions_folder, list_name)
        if not storage.find(location):
            raise UsageError(f"SUN397's {location} is missing")
        lines = (line.strip() for line in read_text(location).splitlines())
        return [line.lstrip("/") for line in lines if line]

    def _paths_as_published(self, partition: int) -> list[str]:
        """Return a partition's testing images in the order in which Scene-PHOENIX numbers them, class by class.

        Scene-PHOENIX's authors matched paths to a class by prefix, with no closing slash. So the images in `b/barn/`
        are listed twice: under the class `b/bar`, and again under `b/barn`.
        """
        paths_by_class: dict[str, list[str]] = {class_path: [] for class_path in self._class_paths}
        # Looking up each prefix of a path is far quicker than trying all 397 classes on it.
        lengths = {len(class_path) for class_path in self._class_paths}
        for path in self._read_paths(f"Testing_{partition:02d}.txt"):
            prefixes = {path[:length] for length in lengths}
            for class_path in prefixes & paths_by_class.keys():
                paths_by_class[class_path].append(path)
        return [path for class_path in self._class_paths for path in paths_by_class[class_path]]

    def _scene_at(self, path: str) -> SceneImage:
        _letter, _, category = posixpath.dirname(path).partition("/")
        location = storage.join(self._image_root, path)
        return SceneImage(path, category, where=location, fetch=partial(storage.read_bytes, location))
