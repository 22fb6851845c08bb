"""Random changes to a training clip, made on its device. One draw serves all of a clip's frames."""

import torch
from torch.nn import functional


def chance(probability: float) -> bool:
    return bool(torch.rand(()) < probability)


def uniform(low: float, high: float) -> float:
    return low + (high - low) * float(torch.rand(()))


def jittered(frames: torch.Tensor, prior: torch.Tensor | None) -> tuple[torch.Tensor, torch.Tensor | None]:
    """(T, H, W, C) frames and their (T, h, w) prior: shifted, scaled, perhaps mirrored, and with another contrast."""
    scale, mirror = uniform(0.85, 1.1), -1 if chance(0.5) else 1
    placing = torch.tensor([[[mirror * scale, 0, uniform(-0.1, 0.1)], [0, scale, uniform(-0.1, 0.1)]]])

    def moved(planes: torch.Tensor) -> torch.Tensor:
        grid = functional.affine_grid(placing.to(planes.device), [1, 1, *planes.shape[1:]], align_corners=False)
        return functional.grid_sample(planes[None], grid.float(), padding_mode="border", align_corners=False)[0]

    planes = moved(frames.permute(0, 3, 1, 2).flatten(0, 1).float()).unflatten(0, (len(frames), -1))
    return planes.permute(0, 2, 3, 1) * uniform(0.7, 1.3), None if prior is None else moved(prior)
