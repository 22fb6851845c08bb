"""One background image, and a collection of them."""

import hashlib
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property

from PIL import Image

from signreel.errors import UsageError
from signreel.media.images import decode_image, image_size
from signreel.shards.schema import StoredScene

_MOST_PIXELS = 80 * 10**6
_MOST_ELONGATION = 50  # its short side is scaled up to the frame's, and the long side with it


@dataclass(frozen=True, slots=True)
class SceneImage:
    name: str  # the same on any machine
    category: str
    where: str  # for messages
    fetch: Callable[[], bytes] = field(compare=False, repr=False)

    def read(self) -> tuple[StoredScene, bytes]:
        """Raises UsageError unless it decodes."""
        try:
            content = self.fetch()
            width, height = image_size(content)
            if width * height > _MOST_PIXELS or max(width, height) > _MOST_ELONGATION * min(width, height):
                raise UsageError(f"the scene {self.where} is {width}×{height}; the limits are 80 megapixels and 50:1")
            decode_image(content, grey=True)
        except FileNotFoundError as error:
            raise UsageError(f"the scene {self.where} is missing") from error
        except (Image.UnidentifiedImageError, Image.DecompressionBombError, ValueError) as error:
            raise UsageError(f"the scene {self.where} is damaged, too large or not an image") from error
        except OSError as error:
            raise UsageError(f"the scene {self.where} cannot be read: {error.strerror or error}") from error
        sha256 = hashlib.sha256(content).hexdigest()
        return StoredScene(name=self.name, category=self.category, sha256=sha256), content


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
