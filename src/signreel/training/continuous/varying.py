"""How a training clip is varied: in time, in space, and by background randomization."""

import hashlib
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import torch

from signreel import storage
from signreel.backgrounds.choosing import by_class, find_collections
from signreel.backgrounds.scene import SceneImage
from signreel.media.images import decode_image
from signreel.training.augmenting import chance, uniform
from signreel.training.continuous.recipes import ContinuousConfig
from signreel.training.continuous.recolouring import retoned, scrambled, strength_at
from signreel.vision.matte.blend import fit_scene


def retimed(frames: int, least: int, config: ContinuousConfig) -> torch.Tensor:
    """The indices of a clip's frames with some repeated and then some deleted, but never fewer than `least`."""
    indices = torch.arange(frames)
    if chance(config.retiming_chance):
        indices = torch.cat([indices, torch.randperm(frames)[: int(uniform(0, config.repeated) * frames)]]).sort()[0]
    if chance(config.retiming_chance):
        kept = max(len(indices) - int(uniform(0, config.deleted) * len(indices)), least)
        indices = indices[torch.randperm(len(indices))[:kept].sort()[0]]
    return indices


def random_crop(images: torch.Tensor, side: int) -> torch.Tensor:
    """Of (..., H, W, 3), mirrored half of the time."""
    top, left = (int(torch.randint(length - side + 1, ())) for length in images.shape[-3:-1])
    crop = images[..., top : top + side, left : left + side, :]
    return crop.flip(-2) if chance(0.5) else crop


def centre_crop(images: torch.Tensor, side: int) -> torch.Tensor:
    top, left = ((length - side) // 2 for length in images.shape[-3:-1])
    return images[..., top : top + side, left : left + side, :]


class BackgroundMixer:
    """K scenes of each class, in memory. A smaller K takes some of a larger one's."""

    def __init__(self, paths: storage.Paths, config: ContinuousConfig) -> None:
        def read(scene: SceneImage) -> tuple[str, np.ndarray]:
            stored, content = scene.read()
            return stored["sha256"], fit_scene(decode_image(content), (config.side, config.side), published=False)

        def shuffled(scenes: list[SceneImage]) -> list[SceneImage]:
            return sorted(scenes, key=lambda scene: hashlib.sha256(scene.name.encode()).digest())

        classes = by_class(find_collections(paths), for_training=True)
        with ThreadPoolExecutor(4) as threads:
            read_scenes = list(
                threads.map(read, (each for its in classes for each in shuffled(its)[: config.per_class]))
            )
        self._config, self.hashes = config, [sha256 for sha256, _ in read_scenes]
        self._scenes = [torch.from_numpy(picture) for _, picture in read_scenes]

    def mixed(self, clips: list[torch.Tensor], progress: float = 1) -> list[torch.Tensor]:
        """w·frame + (1−w)·scene, with one w for the batch and one scene for each clip."""
        weight, mixed = uniform(self._config.least_frame_weight, self._config.most_frame_weight), []
        for frames in (clip.float() for clip in clips):
            scene = self._scenes[int(torch.randint(len(self._scenes), ()))].to(frames.device, non_blocking=True)
            if not self._config.recolours:
                mixed.append(torch.lerp(random_crop(scene, frames.shape[1]).float(), frames, weight))
                continue
            scene = scrambled(random_crop(scene, int(uniform(0.5, 1) * len(scene))), frames.shape[1])
            mixed.append(torch.lerp(frames, torch.lerp(scene, retoned(frames, scene), weight), strength_at(progress)))
        return mixed
