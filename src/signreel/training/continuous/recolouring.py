"""The tiny preset's additions to background randomization.

Mixing never changes whether an arm is darker or lighter than the wall, and a new scene does. A pretrained backbone
copes with that; one trained from nothing must be shown it.
"""

import torch
from torch.nn import functional

from signreel.training.augmenting import chance, uniform

_CURVE_POINTS = 5
_CURVE_TINT = 0.2
_RAMP = (0.08, 0.3)  # shares of the training: at full strength from the start, CTC never leaves blank


def strength_at(progress: float) -> float:
    return min(max((progress - _RAMP[0]) / (_RAMP[1] - _RAMP[0]), 0), 1)


def scrambled(scene: torch.Tensor, side: int) -> torch.Tensor:
    """An (H, W, 3) scene at `side`, with its colours in another order, and perhaps turned and negated."""
    planes = functional.interpolate(scene.permute(2, 0, 1)[None].float(), (side, side), mode="bilinear")[0]
    scene = planes[torch.randperm(3)].permute((2, 1, 0) if chance(0.5) else (1, 2, 0))
    return 255 - scene if chance(0.5) else scene


def retoned(frames: torch.Tensor, scene: torch.Tensor) -> torch.Tensor:
    """(T, H, W, 3) through two random tone curves: one where `scene` is dark, and one where it is light."""
    if chance(0.15):
        return frames
    points = torch.rand(2, 1, _CURVE_POINTS) + _CURVE_TINT * (torch.rand(2, 3, _CURVE_POINTS) - 0.5)
    dark, light = 255 * functional.interpolate(points, 256, mode="linear", align_corners=True).mT.to(frames.device)
    grey, shade = frames.mean(-1), scene.mean(-1, keepdim=True)
    share, levels = (2 * (shade - shade.mean()) / (shade.std() + 5)).sigmoid(), grey.long()
    toned = torch.lerp(functional.embedding(levels, dark), functional.embedding(levels, light), share)
    return toned.add_(frames - grey[..., None], alpha=uniform(0, 1.2))
