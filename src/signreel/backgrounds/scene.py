"""Define a scene, which is a picture that serves as a new background, and a collection, which is a source of scenes.

The simplest collection, a folder of images, is here too.
"""

import hashlib
import posixpath
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import cached_property, partial

import numpy as np
from PIL import Image

from signreel import storage
from signreel.datasets.folder import is_visible
from signreel.datasets.record import composed, printable
from signreel.errors import UsageError
from signreel.media.frame_folder import FRAME_EXTENSIONS
from signreel.media.images import decode_image, image_size

_MOST_PIXELS = 80 * 10**6
# A scene is scaled up until it covers the frame, so a very narrow scene would become huge.
_MOST_ELONGATION = 50  # the long side divided by the short side
_SCENES_READ_AT_ONCE = 4

# HEIC and HEIF cannot be decoded. They are listed so that such photos cause an error, and are not silently skipped.
_SCENE_EXTENSIONS = (*FRAME_EXTENSIONS, ".avif", ".gif", ".jfif", ".heic", ".heif")


@dataclass(frozen=True, slots=True)
class SceneImage:
    """One scene, whose image is not read until it is needed."""

    name: str  # the scene's name in its collection, which is the same on any machine
    category: str  # the scene's class, such as "kitchen"
    where: str  # where the image is on this machine, for messages
    fetch: Callable[[], bytes] = field(compare=False, repr=False)  # returns the bytes of the image's file

    def decode(self) -> tuple[bytes, np.ndarray]:
        """Return the file's bytes and its (H, W, 3) uint8 RGB pixels, or raise UsageError if it does not decode."""
        try:
            content = self.fetch()
            self._check_size(*image_size(content))
            return content, decode_image(content)
        except FileNotFoundError as error:
            raise UsageError(f"the scene {self.where} is missing") from error
        except (Image.UnidentifiedImageError, Image.DecompressionBombError, ValueError) as error:
            raise UsageError(f"the scene {self.where} is damaged, too large or not an image") from error
        except OSError as error:
            raise UsageError(f"the scene {self.where} cannot be read: {error.strerror or error}") from error

    def _check_size(self, width: int, height: int) -> None:
        is_too_large = width * height > _MOST_PIXELS
        is_too_narrow = max(width, height) > _MOST_ELONGATION * min(width, height)
        if is_too_large or is_too_narrow:
            raise UsageError(f"the scene {self.where} is {width}×{height}; the limits are 80 megapixels and 50:1")

    def as_stored(self, content: bytes) -> dict[str, str]:
        """Return what a set's `scene` column holds for this scene, given the `content` of its file."""
        return {"name": self.name, "category": self.category, "sha256": hashlib.sha256(content).hexdigest()}


class SceneHashes:
    """Keeps the hashes of scenes' files and of their pixels. Each scene is decoded once, when it is first asked for."""

    def __init__(self) -> None:
        self.stored: dict[SceneImage, dict[str, str]] = {}  # the `scene` column of each scene that has been read
        self._pixel_hashes: dict[SceneImage, str] = {}

    def picture_of(self, scene: SceneImage) -> str:
        """Return a hash of a scene's pixels, which is the same for any copy, whatever its name, format or metadata."""
        if scene not in self._pixel_hashes:
            content, pixels = scene.decode()
            self.stored[scene] = scene.as_stored(content)
            self._pixel_hashes[scene] = f"{pixels.shape} {hashlib.sha256(pixels.data).hexdigest()}"
        return self._pixel_hashes[scene]

    def read_all(self, scenes: Iterable[SceneImage]) -> None:
        """Decode and hash the scenes, several at a time. Raises UsageError for the first that does not decode."""
        distinct_scenes = dict.fromkeys(scenes)
        with ThreadPoolExecutor(_SCENES_READ_AT_ONCE) as threads:
            list(threads.map(self.picture_of, distinct_scenes))


class Collection(ABC):
    """A source of scenes that `--backgrounds` can name."""

    kind: str  # "folder", "LSUN" or "SUN397"

    @abstractmethod
    def scenes(self, *, for_training: bool = False) -> list[SceneImage]:
        """Return the scenes to pick from. `for_training` selects the training split, if the collection has splits."""

    @abstractmethod
    def numbered(self, index: int, partition: int | None) -> SceneImage:
        """Return the scene with the number `index`, as a list of scene numbers counts them, or raise IndexError.

        `partition` matters only to SUN397, which has ten different lists of testing images.
        """

    def named(self, name: str) -> SceneImage | None:
        """Return the scene that has this name, or None if the collection has none."""
        return self._scenes_by_name.get(name)

    @cached_property
    def _scenes_by_name(self) -> dict[str, SceneImage]:
        return {scene.name: scene for scene in self.scenes()}


class ImageFolder(Collection):
    """A folder with a subfolder of images for each class. If `is_file` is set, `location` is a single image instead.

    Images that lie in the folder itself form a class that is named after the folder.
    """

    kind = "folder"

    def __init__(self, location: str, *, is_file: bool) -> None:
        self._location = location
        self._is_file = is_file

    def scenes(self, *, for_training: bool = False) -> list[SceneImage]:
        return self._sorted_scenes

    def numbered(self, index: int, partition: int | None) -> SceneImage:
        return self._sorted_scenes[index]

    @cached_property
    def _sorted_scenes(self) -> list[SceneImage]:
        if self._is_file:
            return [_scene_in_file(self._location, subfolders=())]
        scenes = _scenes_below(self._location, subfolders=(), ancestors={storage.locate(self._location)})
        return sorted(scenes, key=lambda scene: scene.name)


def _scenes_below(folder: str, subfolders: tuple[str, ...], ancestors: set[str]) -> Iterator[SceneImage]:
    """Yield a scene for each image in `folder` or below it.

    `subfolders` is the path from the top of the collection to `folder`. Symbolic links are followed, except to any of
    the `ancestors`, since that would loop for ever.
    """
    for entry in filter(is_visible, storage.entries(folder)):
        location = storage.join(folder, entry.name)
        if entry.is_folder:
            target = storage.locate(location)
            if target not in ancestors:
                yield from _scenes_below(location, (*subfolders, entry.name), ancestors | {target})
        elif entry.name.lower().endswith(_SCENE_EXTENSIONS):
            yield _scene_in_file(location, subfolders)


def _scene_in_file(location: str, subfolders: tuple[str, ...]) -> SceneImage:
    """Return the scene of one image file. Its class is its `subfolders`, or else the name of its folder."""
    folder, file_name = posixpath.split(location)
    category = composed(printable("/".join(subfolders) or posixpath.basename(folder)))
    name = f"{category}/{composed(printable(file_name))}"
    return SceneImage(name, category, where=location, fetch=partial(storage.read_bytes, location))
