"""How a training clip is augmented on its device: in time, in space, and by background randomization."""

import hashlib
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import torch
from torch.nn import functional

from signreel import storage
from signreel.backgrounds.choosing import by_class, find_collections
from signreel.backgrounds.scene import SceneImage
from signreel.media.images import decode_image
from signreel.training.continuous.config import ContinuousConfig
from signreel.training.recognizer import chance, uniform
from signreel.vision.matte.blend import fit_scene

_CURVE_POINTS = 5
_CURVE_TINT = 0.2
_RAMP = (0.05, 0.3)  # shares of the training: at full strength from the start, CTC never leaves blank


def _recolouring_strength(progress: float) -> float:
    """How far the tiny preset's additions to background randomization have faded in.

    Mixing never changes whether an arm is darker or lighter than the wall, and a new scene does. A pretrained backbone
    copes with that; one trained from nothing must be shown it.
    """
    return min(max((progress - _RAMP[0]) / (_RAMP[1] - _RAMP[0]), 0), 1)


def _scrambled(scene: torch.Tensor, side: int) -> torch.Tensor:
    """An (H, W, 3) scene at `side`: perhaps tiled, turned and negated, with more contrast and its colours reordered."""
    tiles = int(torch.randint(1, 4, ()))
    planes = scene.permute(2, 0, 1)[torch.randperm(3)].float().repeat(1, tiles, tiles)
    planes = functional.interpolate(planes[None], (side, side), mode="bilinear")[0]
    mean = planes.mean()
    scene = ((planes - mean) * uniform(1, 1.8) + mean).permute((2, 1, 0) if chance(0.5) else (1, 2, 0)).contiguous()
    return 255 - scene if chance(0.5) else scene


def _retoned(frames: torch.Tensor, scene: torch.Tensor) -> torch.Tensor:
    """(T, H, W, 3) through two random tone curves: one where `scene` is dark, and one where it is light."""
    if chance(0.15):
        return frames
    points = torch.rand(2, 1, _CURVE_POINTS) + _CURVE_TINT * (torch.rand(2, 3, _CURVE_POINTS) - 0.5)
    dark, light = 255 * points.permute(0, 2, 1)[:, :, None, None].to(frames.device)
    shade = scene.mean(-1, keepdim=True)
    share = (2 * (shade - shade.mean()) / (shade.std() + 5)).sigmoid().expand_as(scene).contiguous()
    # Each pixel's curve is summed segment by segment, over whole planes: looking levels up is several times slower.
    heights, step = torch.lerp(dark, light, share).contiguous(), 255 / (_CURVE_POINTS - 1)
    with torch.autocast(frames.device.type, enabled=False):
        grey = frames @ frames.new_full((3, 3), 1 / 3)
    toned = torch.addcmul(heights[0], frames - grey, uniform(0.3, 1.3) - share * uniform(0, 1.3))
    within = torch.empty_like(grey)
    for segment, slope in enumerate(heights.diff(dim=0) / step):
        toned.addcmul_(torch.sub(grey, segment * step, out=within).clamp_(0, step), slope)
    return toned


def random_crop(images: torch.Tensor, side: int) -> torch.Tensor:
    """Of (..., H, W, 3), mirrored half of the time."""
    top, left = (int(torch.randint(length - side + 1, ())) for length in images.shape[-3:-1])
    crop = images[..., top : top + side, left : left + side, :]
    return crop.flip(-2) if chance(0.5) else crop


def centre_crop(images: torch.Tensor, side: int) -> torch.Tensor:
    top, left = ((length - side) // 2 for length in images.shape[-3:-1])
    return images[..., top : top + side, left : left + side, :]


def retimed(frames: int, least: int, config: ContinuousConfig) -> torch.Tensor:
    """The indices of a clip's frames with some repeated and then some deleted, but never fewer than `least`."""
    indices = torch.arange(frames)
    if chance(config.retiming_chance):
        indices = torch.cat([indices, torch.randperm(frames)[: int(uniform(0, config.repeated) * frames)]]).sort()[0]
    if chance(config.retiming_chance):
        kept = max(len(indices) - int(uniform(0, config.deleted) * len(indices)), least)
        indices = indices[torch.randperm(len(indices))[:kept].sort()[0]]
    return indices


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
            scene = _scrambled(random_crop(scene, int(uniform(0.5, 1) * len(scene))), frames.shape[1])
            mixed.append(
                torch.lerp(frames, torch.lerp(scene, _retoned(frames, scene), weight), _recolouring_strength(progress))
            )
        return mixed
