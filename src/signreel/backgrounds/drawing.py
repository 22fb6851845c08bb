"""The draw of a scene for each clip in each variant, in which no clip gets the same picture twice."""

import hashlib
from collections.abc import Callable, Iterable
from functools import cached_property

from signreel.backgrounds.choosing import Choices
from signreel.backgrounds.scene import SceneImage
from signreel.datasets.record import ClipRecord

_MOST_REDRAWS = 20  # after so many repeats in a row, few pictures are left, and a search is quicker


def _numbers(key: str) -> tuple[int, int]:
    """Return two random numbers that depend on `key` alone."""
    digest = hashlib.sha256(key.encode()).digest()
    return int.from_bytes(digest[:8]), int.from_bytes(digest[8:16])


def _scene_for(key: str, classes: list[list[SceneImage]]) -> SceneImage:
    class_number, scene_number = _numbers(key)
    scenes = classes[class_number % len(classes)]
    return scenes[scene_number % len(scenes)]


def drawn(clips: Iterable[ClipRecord], classes: list[list[SceneImage]], seed: int, variant: int) -> Choices:
    """Return each clip's first draw for a variant, in which each class is as likely as any other.

    A hash does the drawing, so no clip's scene depends on another clip.
    """
    return {clip.id: _scene_for(f"{seed} {variant} {clip.id}", classes) for clip in clips}


class Redraw:
    """Draws again for a clip that was given a picture which it has in an earlier variant.

    Only earlier variants count, so asking for more variants changes none of those that exist.
    `picture_of` gives the same value for two scenes that show the same picture.
    """

    def __init__(self, classes: list[list[SceneImage]], seed: int, picture_of: Callable[[SceneImage], str]) -> None:
        self._classes = classes
        self._seed = seed
        self._picture_of = picture_of

    @cached_property
    def _scenes_that_differ(self) -> list[SceneImage]:
        """One scene for each picture. Finding them reads every scene."""
        by_picture: dict[str, SceneImage] = {}
        for scenes in self._classes:
            for scene in scenes:
                by_picture.setdefault(self._picture_of(scene), scene)
        return list(by_picture.values())

    def _unseen(self, key: str, seen: set[str]) -> SceneImage | None:
        """Return a scene whose picture is not in `seen`, if there is one."""
        for attempt in range(_MOST_REDRAWS):
            scene = _scene_for(f"again {attempt} {key}", self._classes)
            if self._picture_of(scene) not in seen:
                return scene
        scenes = self._scenes_that_differ
        start, _ = _numbers(f"search {key}")
        for step in range(len(scenes)):
            scene = scenes[(start + step) % len(scenes)]
            if self._picture_of(scene) not in seen:
                return scene
        return None

    def without_repeats(self, first_draws: dict[str, Choices]) -> dict[str, Choices]:
        """Return the scenes of variants 1, 2 and so on. A clip has every picture once before it has any twice."""
        choices: dict[str, Choices] = {name: {} for name in first_draws}
        for clip_id in next(iter(first_draws.values())):
            seen: set[str] = set()
            for variant, name in enumerate(first_draws, start=1):
                scene = first_draws[name][clip_id]
                if self._picture_of(scene) in seen:
                    unseen = self._unseen(f"{self._seed} {variant} {clip_id}", seen)
                    if unseen:
                        scene = unseen
                    else:
                        seen.clear()
                seen.add(self._picture_of(scene))
                choices[name][clip_id] = scene
        return choices


def clips_with_repeats(choices: dict[str, Choices], picture_of: Callable[[SceneImage], str]) -> list[str]:
    """Return the ids of the clips that have one picture in several variants."""
    repeated = []
    for clip_id in dict.fromkeys(clip_id for chosen in choices.values() for clip_id in chosen):
        pictures = [picture_of(chosen[clip_id]) for chosen in choices.values() if clip_id in chosen]
        if len(set(pictures)) < len(pictures):
            repeated.append(clip_id)
    return repeated
