"""What the tiny backbone is shown. From plain colours it would need far longer than a CPU has to find fingers."""

import torch
from torch.nn import functional

_WINDOW = 5
_CLEAR_LEVELS = 9
_MIDDLE, _RANGE = 120, 100  # so that a backbone's usual normalising suits them


def with_mean(frames: torch.Tensor, chosen: torch.Tensor | slice) -> torch.Tensor:
    """The `chosen` of a clip's frames, and last the mean of them all."""
    return torch.cat([frames[chosen].float(), frames.mean(0, keepdim=True, dtype=torch.float32)])


def detail_planes(frames_and_mean: torch.Tensor) -> torch.Tensor:
    """From (T + 1, H, W, 1) grey, (T, H, W, 3): fine detail, how it differs from the clip's mean, and by how much."""
    grey = frames_and_mean[..., 0]
    padded = functional.pad(grey[None], [_WINDOW // 2] * 4, mode="replicate")[0]
    across: torch.Tensor = sum(padded[:, :, at : at + grey.shape[2]] for at in range(_WINDOW))
    detail = (grey - sum(across[:, at : at + grey.shape[1]] for at in range(_WINDOW)) / _WINDOW**2) / _CLEAR_LEVELS
    own, change = detail[:-1].tanh(), (detail[:-1] - detail[-1]).tanh_()
    return torch.stack([own, change, 2 * change.abs() - 0.5], -1).mul_(_RANGE).add_(_MIDDLE)
