"""The tiny preset's additions to background randomization.

Mixing never changes whether an arm is darker or lighter than the wall, and a new scene does. A pretrained backbone
copes with that; one trained from nothing must be shown it.
"""

import torch
from torch.nn import functional

from signreel.training.augmenting import chance, uniform

_CURVE_POINTS = 5
_CURVE_TINT = 0.2
_RAMP = (0.05, 0.3)  # shares of the training: at full strength from the start, CTC never leaves blank


def strength_at(progress: float) -> float:
    return min(max((progress - _RAMP[0]) / (_RAMP[1] - _RAMP[0]), 0), 1)


def scrambled(scene: torch.Tensor, side: int) -> torch.Tensor:
    """An (H, W, 3) scene at `side`: perhaps tiled, turned and negated, with more contrast and its colours reordered."""
    tiles = int(torch.randint(1, 4, ()))
    planes = scene.permute(2, 0, 1)[torch.randperm(3)].float().repeat(1, tiles, tiles)
    planes = functional.interpolate(planes[None], (side, side), mode="bilinear")[0]
    mean = planes.mean()
    scene = ((planes - mean) * uniform(1, 1.8) + mean).permute((2, 1, 0) if chance(0.5) else (1, 2, 0)).contiguous()
    return 255 - scene if chance(0.5) else scene


def retoned(frames: torch.Tensor, scene: torch.Tensor) -> torch.Tensor:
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
