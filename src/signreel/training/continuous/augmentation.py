"""Augment a training clip on the training device: in time, in space, and by background randomization.

Background randomization blends every frame of a clip with a scene, which is a picture of some other place. Scenes come
in classes, such as "kitchen".
"""

import hashlib
from concurrent.futures import ThreadPoolExecutor

import torch
from torch.nn import functional

from signreel import storage
from signreel.backgrounds.choosing import by_class, find_collections
from signreel.backgrounds.scene import SceneImage
from signreel.training.continuous.config import ContinuousConfig
from signreel.training.draws import chance, uniform, whole_number
from signreel.vision.matte.blend import fit_scene

_READING_THREADS = 4
_MOST_TILES = 3  # a scene is tiled up to this many times across and down
_CURVE_POINTS = 5  # a tone curve has this many control points, from black to white
_CURVE_TINT = 0.2  # how far the curves of red, green and blue may differ, as a share of their range
_UNTONED_CHANCE = 0.15  # the probability that a clip gets no tone curves
# Recolouring fades in between these two shares of the training. If it began at full strength, the model would never
# learn to predict anything but CTC's blank.
_FADE_START = 0.05
_FADE_END = 0.3


def random_crop(images: torch.Tensor, side: int) -> torch.Tensor:
    """Cut one random square of `side` pixels from (..., H, W, 3) `images`, and mirror it half of the time."""
    top, left = (whole_number(0, length - side + 1) for length in images.shape[-3:-1])
    crop = images[..., top : top + side, left : left + side, :]
    return crop.flip(-2) if chance(0.5) else crop


def centre_crop(images: torch.Tensor, side: int) -> torch.Tensor:
    """Cut the central square of `side` pixels from (..., H, W, 3) `images`."""
    top, left = ((length - side) // 2 for length in images.shape[-3:-1])
    return images[..., top : top + side, left : left + side, :]


def retimed(frames: int, least: int, config: ContinuousConfig) -> torch.Tensor:
    """Return the frame indices of a clip of this many `frames`, with some repeated and then some deleted at random.

    Deleting never leaves fewer than `least` indices.
    """
    indices = torch.arange(frames)
    if chance(config.retiming_chance):
        shuffled = torch.randperm(frames)
        repeated_count = int(uniform(0, config.repeated) * frames)
        indices = torch.cat([indices, shuffled[:repeated_count]]).sort().values
    if chance(config.retiming_chance):
        deleted_count = int(uniform(0, config.deleted) * len(indices))
        kept_count = max(len(indices) - deleted_count, least)
        kept = torch.randperm(len(indices))[:kept_count].sort().values
        indices = indices[kept]
    return indices


def _scrambled(scene: torch.Tensor, side: int) -> torch.Tensor:
    """Return an (H, W, 3) scene as a square of `side` pixels, with more contrast and with its colours reordered.

    It may also be tiled, transposed and negated.
    """
    tiles = whole_number(1, _MOST_TILES + 1)
    planes = scene.permute(2, 0, 1)[torch.randperm(3)].float().repeat(1, tiles, tiles)
    planes = functional.interpolate(planes[None], (side, side), mode="bilinear")[0]
    mean = planes.mean()
    planes = (planes - mean) * uniform(1, 1.8) + mean
    axes = (2, 1, 0) if chance(0.5) else (1, 2, 0)
    picture = planes.permute(axes).contiguous()
    return 255 - picture if chance(0.5) else picture


def _retoned(frames: torch.Tensor, scene: torch.Tensor) -> torch.Tensor:
    """Put (T, H, W, 3) `frames` through two random tone curves: one where `scene` is dark, and one where it is light.

    Blending in a scene never changes whether an arm is darker or lighter than the wall, but a real change of
    background can. A pretrained backbone copes with that. A backbone trained from scratch must be shown examples.
    """
    if chance(_UNTONED_CHANCE):
        return frames
    curves = torch.rand(2, 1, _CURVE_POINTS) + _CURVE_TINT * (torch.rand(2, 3, _CURVE_POINTS) - 0.5)
    dark_curve, light_curve = 255 * curves.permute(0, 2, 1)[:, :, None, None].to(frames.device)
    shade = scene.mean(-1, keepdim=True)
    lightness = (2 * (shade - shade.mean()) / (shade.std() + 5)).sigmoid().expand_as(scene).contiguous()
    pixel_curves = torch.lerp(dark_curve, light_curve, lightness).contiguous()  # (points, H, W, 3)

    with torch.autocast(frames.device.type, enabled=False):
        grey = frames @ frames.new_full((3, 3), 1 / 3)
    saturation = uniform(0.3, 1.3) - lightness * uniform(0, 1.3)
    toned = torch.addcmul(pixel_curves[0], frames - grey, saturation)

    # The curves are applied by adding up their linear segments over whole images. A lookup is several times slower.
    segment_levels = 255 / (_CURVE_POINTS - 1)
    levels_in_segment = torch.empty_like(grey)
    for segment, slope in enumerate(pixel_curves.diff(dim=0) / segment_levels):
        torch.sub(grey, segment * segment_levels, out=levels_in_segment).clamp_(0, segment_levels)
        toned.addcmul_(levels_in_segment, slope)
    return toned


def _recolouring_strength(progress: float) -> float:
    """Return how far recolouring has faded in, from 0 to 1, when the share `progress` of the training is done."""
    return min(max((progress - _FADE_START) / (_FADE_END - _FADE_START), 0), 1)


def _choose_scenes(paths: storage.Paths, per_class: int) -> list[SceneImage]:
    """Return up to `per_class` training scenes of each class. Raising `per_class` only adds to the scenes chosen."""
    chosen = []
    for scenes in by_class(find_collections(paths), for_training=True):
        shuffled = sorted(scenes, key=lambda scene: hashlib.sha256(scene.name.encode()).digest())
        chosen += shuffled[:per_class]
    return chosen


class BackgroundMixer:
    """A mixer keeps the training scenes in memory and blends them into clips. `hashes` has each file's SHA-256."""

    def __init__(self, paths: storage.Paths, config: ContinuousConfig) -> None:
        self._config = config
        with ThreadPoolExecutor(_READING_THREADS) as threads:
            scenes = list(threads.map(self._read, _choose_scenes(paths, config.per_class)))
        self.hashes = [sha256 for sha256, _ in scenes]
        self._pictures = [picture for _, picture in scenes]

    def _read(self, scene: SceneImage) -> tuple[str, torch.Tensor]:
        """Return the hash of a scene's file, and its picture at the size of the model's frames."""
        content, pixels = scene.decode()
        picture = fit_scene(pixels, (self._config.side, self._config.side), published=False)
        return scene.as_stored(content)["sha256"], torch.from_numpy(picture)

    def mixed(self, clips: list[torch.Tensor], progress: float = 1) -> list[torch.Tensor]:
        """Return w·frame + (1−w)·scene for (T, H, W, 3) `clips`, with a random scene for each clip.

        All the clips share one random weight w. `progress` is the share of the training that is done.
        """
        frame_weight = uniform(self._config.least_frame_weight, self._config.most_frame_weight)
        return [self._mixed_clip(clip.float(), frame_weight, progress) for clip in clips]

    def _mixed_clip(self, frames: torch.Tensor, frame_weight: float, progress: float) -> torch.Tensor:
        side = frames.shape[1]
        picture = self._pictures[whole_number(0, len(self._pictures))].to(frames.device, non_blocking=True)
        if not self._config.recolours:
            return torch.lerp(random_crop(picture, side).float(), frames, frame_weight)
        part = random_crop(picture, int(uniform(0.5, 1) * len(picture)))
        scene = _scrambled(part, side)
        recoloured = torch.lerp(scene, _retoned(frames, scene), frame_weight)
        return torch.lerp(frames, recoloured, _recolouring_strength(progress))
