"""One background image, a collection of them, and the plainest collection: a folder."""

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
_MOST_ELONGATION = 50  # its short side is scaled up to the frame's, and the long side with it

_IMAGE_EXTENSIONS = (*FRAME_EXTENSIONS, ".avif", ".gif", ".jfif", ".heic", ".heif")  # the last two, to be told they fail


@dataclass(frozen=True, slots=True)
class SceneImage:
    name: str  # the same on any machine
    category: str
    where: str  # for messages
    fetch: Callable[[], bytes] = field(compare=False, repr=False)

    def decode(self) -> tuple[bytes, np.ndarray]:
        """Return the file and its (H, W, 3) RGB pixels, or raise UsageError if it does not decode."""
        try:
            content = self.fetch()
            width, height = image_size(content)
            if width * height > _MOST_PIXELS or max(width, height) > _MOST_ELONGATION * min(width, height):
                raise UsageError(f"the scene {self.where} is {width}×{height}; the limits are 80 megapixels and 50:1")
            return content, decode_image(content)
        except FileNotFoundError as error:
            raise UsageError(f"the scene {self.where} is missing") from error
        except (Image.UnidentifiedImageError, Image.DecompressionBombError, ValueError) as error:
            raise UsageError(f"the scene {self.where} is damaged, too large or not an image") from error
        except OSError as error:
            raise UsageError(f"the scene {self.where} cannot be read: {error.strerror or error}") from error

    def as_stored(self, content: bytes) -> dict[str, str]:
        """Return the value of the `scene` column, for this scene's file."""
        return {"name": self.name, "category": self.category, "sha256": hashlib.sha256(content).hexdigest()}

    def read(self) -> tuple[dict[str, str], bytes]:
        """Return the value of the `scene` column and the file, or raise UsageError if it does not decode."""
        content, _ = self.decode()
        return self.as_stored(content), content


class SceneHashes:
    """The hashes of scenes' files and of their pixels. Each scene is decoded once, when it is first asked for."""

    def __init__(self) -> None:
        self.stored: dict[SceneImage, dict[str, str]] = {}  # the `scene` column of each that has been read
        self._pictures: dict[SceneImage, str] = {}

    def picture_of(self, scene: SceneImage) -> str:
        """Return a hash of the pixels, which a copy shares whatever its name, format or metadata."""
        if scene not in self._pictures:
            content, pixels = scene.decode()
            self.stored[scene] = scene.as_stored(content)
            self._pictures[scene] = f"{pixels.shape} {hashlib.sha256(pixels.data).hexdigest()}"
        return self._pictures[scene]

    def read_all(self, scenes: Iterable[SceneImage]) -> None:
        """Decode several scenes at a time, and raise UsageError for the first that cannot be."""
        with ThreadPoolExecutor(4) as threads:
            list(threads.map(self.picture_of, dict.fromkeys(scenes)))


class Collection(ABC):
    kind: str

    @abstractmethod
    def scenes(self, *, for_training: bool = False) -> list[SceneImage]:
        """Those to draw from. A collection that is split keeps its training scenes apart."""

    @abstractmethod
    def numbered(self, index: int, partition: int | None) -> SceneImage:
        """The one that an index list means. Raises IndexError."""

    @cached_property
    def _by_name(self) -> dict[str, SceneImage]:
        return {scene.name: scene for scene in self.scenes()}

    def named(self, name: str) -> SceneImage | None:
        return self._by_name.get(name)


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
    """It has a subfolder of images for each class. Images at its top are of a class named after it."""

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
