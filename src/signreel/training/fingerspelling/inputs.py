"""Augment a clip's frames and extract their fine detail, on the training device, for the `tiny` preset's backbone."""

import torch
from torch.nn import functional

from signreel.training.draws import chance, uniform

_BLUR_SIDE = 5  # in pixels; "detail" is a frame minus its blur of this size
_DETAIL_UNIT_LEVELS = 9  # detail is divided by this many grey levels before tanh squashes it
# The planes are scaled and shifted to resemble pixel values, so that a backbone's usual normalisation suits them.
_MIDDLE_LEVEL = 120
_LEVEL_SCALE = 100


def with_mean_frame(frames: torch.Tensor, chosen: torch.Tensor | slice) -> torch.Tensor:
    """Return the `chosen` frames of a (T, H, W, C) clip as floats, followed by the mean of all the clip's frames."""
    return torch.cat([frames[chosen].float(), frames.mean(0, keepdim=True, dtype=torch.float32)])


def _box_blurred(grey: torch.Tensor) -> torch.Tensor:
    """Return the mean of the square around each pixel of (T, H, W) `grey`."""
    _, height, width = grey.shape
    margin = _BLUR_SIDE // 2
    padded = functional.pad(grey[None], (margin, margin, margin, margin), mode="replicate")[0]
    row_sums: torch.Tensor = sum(padded[:, :, left : left + width] for left in range(_BLUR_SIDE))
    return sum(row_sums[:, top : top + height] for top in range(_BLUR_SIDE)) / _BLUR_SIDE**2


def detail_planes(frames_and_mean: torch.Tensor) -> torch.Tensor:
    """Turn (T + 1, H, W, 1) grey frames, the last of which is the clip's mean, into (T, H, W, 3) planes.

    The three planes are the frame's fine detail, its difference from the mean frame's detail, and the magnitude of that
    difference. Given plain colours, the tiny backbone would take far too long on a CPU to learn to find fingers.
    """
    grey = frames_and_mean[..., 0]
    detail = (grey - _box_blurred(grey)) / _DETAIL_UNIT_LEVELS
    frame_detail, mean_detail = detail[:-1], detail[-1]
    change = (frame_detail - mean_detail).tanh_()
    planes = torch.stack([frame_detail.tanh(), change, 2 * change.abs() - 0.5], dim=-1)
    return planes.mul_(_LEVEL_SCALE).add_(_MIDDLE_LEVEL)


def _warped(planes: torch.Tensor, transform: torch.Tensor) -> torch.Tensor:
    """Resample (N, H, W) `planes` through one (1, 2, 3) affine `transform`."""
    grid = functional.affine_grid(transform.to(planes.device), [1, 1, *planes.shape[1:]], align_corners=False)
    return functional.grid_sample(planes[None], grid.float(), padding_mode="border", align_corners=False)[0]


def jittered(frames: torch.Tensor, prior: torch.Tensor | None) -> tuple[torch.Tensor, torch.Tensor | None]:
    """Shift, scale and perhaps mirror (T, H, W, C) `frames` at random, and change their contrast.

    All of the frames get the same change. Their (T, h, w) motion maps, `prior`, are moved to match.
    """
    scale = uniform(0.85, 1.1)
    mirror = -1 if chance(0.5) else 1
    shift_x = uniform(-0.1, 0.1)
    shift_y = uniform(-0.1, 0.1)
    contrast = uniform(0.7, 1.3)
    transform = torch.tensor([[[mirror * scale, 0, shift_x], [0, scale, shift_y]]])

    planes = frames.permute(0, 3, 1, 2).flatten(0, 1).float()
    moved_frames = _warped(planes, transform).unflatten(0, (len(frames), -1)).permute(0, 2, 3, 1)
    moved_prior = None if prior is None else _warped(prior, transform)
    return moved_frames * contrast, moved_prior
