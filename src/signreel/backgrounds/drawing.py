"""Pick a random scene for each clip in each variant, and avoid giving a clip the same picture twice.

A scene is an image that serves as a new background, and a variant is one copy of the corpus with a scene behind each
clip. Two scenes are the same picture if they have the same pixels. To "draw" here always means to pick at random.

The random numbers are hashes of the seed, the variant and the clip's id. So no clip's scene depends on another clip,
and a part of a corpus gets the same scenes as it does in the whole.
"""

import hashlib
from collections import defaultdict
from collections.abc import Callable, Iterable
from functools import cached_property
from itertools import chain

from signreel.backgrounds.choosing import Choices
from signreel.backgrounds.scene import SceneImage
from signreel.datasets.record import ClipRecord

_MOST_REDRAWS = 20  # after this many repeats in a row, few unused pictures are left, so a search is quicker


def _random_numbers(key: str) -> tuple[int, int]:
    """Return two random numbers that depend on `key` alone."""
    digest = hashlib.sha256(key.encode()).digest()
    return int.from_bytes(digest[:8]), int.from_bytes(digest[8:16])


def _scene_for(key: str, classes: list[list[SceneImage]]) -> SceneImage:
    """Draw a class, such as "kitchen", and then a scene in it, so that a small class is as likely as a large one."""
    class_number, scene_number = _random_numbers(key)
    scenes = classes[class_number % len(classes)]
    return scenes[scene_number % len(scenes)]


def drawn(clips: Iterable[ClipRecord], classes: list[list[SceneImage]], seed: int, variant: int) -> Choices:
    """Return each clip's first draw for one variant. `Redraw` replaces any that the clip has in an earlier variant."""
    return {clip.id: _scene_for(f"{seed} {variant} {clip.id}", classes) for clip in clips}


class Redraw:
    """Draws another scene for a clip whose first draw is a picture that it already has in an earlier variant.

    Only earlier variants are compared, so asking for more variants does not change the existing ones.
    `picture_of` gives the same value for two scenes that show the same picture.
    """

    def __init__(self, classes: list[list[SceneImage]], seed: int, picture_of: Callable[[SceneImage], str]) -> None:
        self._classes = classes
        self._seed = seed
        self._picture_of = picture_of

    def without_repeats(self, first_draws: dict[str, Choices]) -> dict[str, Choices]:
        """Return `first_draws` with each repeat replaced. Its keys are the variants' names, in order."""
        choices: dict[str, Choices] = {name: {} for name in first_draws}
        first_variant = next(iter(first_draws.values()))
        for clip_id in first_variant:
            first_scenes = [draws[clip_id] for draws in first_draws.values()]
            for name, scene in zip(first_draws, self._scenes_of_clip(clip_id, first_scenes), strict=True):
                choices[name][clip_id] = scene
        return choices

    def _scenes_of_clip(self, clip_id: str, first_scenes: list[SceneImage]) -> list[SceneImage]:
        """Return one clip's scene in each variant. A picture is repeated only once all have been used."""
        scenes = []
        seen_pictures: set[str] = set()
        for variant, scene in enumerate(first_scenes, start=1):
            if self._picture_of(scene) in seen_pictures:
                if unseen := self._unseen(f"{self._seed} {variant} {clip_id}", seen_pictures):
                    scene = unseen
                else:
                    seen_pictures.clear()
            seen_pictures.add(self._picture_of(scene))
            scenes.append(scene)
        return scenes

    def _unseen(self, key: str, seen_pictures: set[str]) -> SceneImage | None:
        """Return a random scene whose picture has not been seen, or None if all have been."""
        for attempt in range(_MOST_REDRAWS):
            scene = _scene_for(f"again {attempt} {key}", self._classes)
            if self._picture_of(scene) not in seen_pictures:
                return scene
        scenes = self._distinct_scenes
        start, _ = _random_numbers(f"search {key}")
        for step in range(len(scenes)):
            scene = scenes[(start + step) % len(scenes)]
            if self._picture_of(scene) not in seen_pictures:
                return scene
        return None

    @cached_property
    def _distinct_scenes(self) -> list[SceneImage]:
        """One scene for each different picture. Finding them decodes every scene, so it is left until it is needed."""
        scene_by_picture: dict[str, SceneImage] = {}
        for scene in chain.from_iterable(self._classes):
            scene_by_picture.setdefault(self._picture_of(scene), scene)
        return list(scene_by_picture.values())


def clips_with_repeats(choices: dict[str, Choices], picture_of: Callable[[SceneImage], str]) -> list[str]:
    """Return the ids of the clips that have the same picture in several variants."""
    pictures_by_clip = defaultdict(list)
    for chosen in choices.values():
        for clip_id, scene in chosen.items():
            pictures_by_clip[clip_id].append(picture_of(scene))
    return [clip_id for clip_id, pictures in pictures_by_clip.items() if len(set(pictures)) < len(pictures)]
