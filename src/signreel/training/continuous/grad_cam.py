"""Grad-CAM (Selvaraju et al., 2017): where in each frame the signer's and the background's features come from."""

import numpy as np
import torch

from signreel.training.continuous.model import ContinuousModel
from signreel.training.continuous.varying import centre_crop


def grad_cams(model: ContinuousModel, frames: torch.Tensor) -> dict[str, np.ndarray]:
    """(T, h, w) maps over the centre crop of a clip's (T, H, W, 3) frames. Each explains the length of its vector."""
    with torch.no_grad():
        maps = torch.cat([model.backbone(part) for part in centre_crop(frames, model.config.crop).split(64)])
    codes, cams = model.codes(maps.requires_grad_()), {}
    for name, part in zip(("signer", "background"), codes.chunk(2 if model.encoder else 1, 1), strict=False):
        # A model that centres its clips reads only how each frame's signer vector differs from their mean.
        is_centred = model.config.centres_clips and name == "signer"
        vectors, sources = (each - each.mean(0).detach() if is_centred else each for each in (part, maps))
        (gradient,) = torch.autograd.grad(vectors.norm(dim=1).sum(), maps, retain_graph=True)
        # An encoder weighs each place differently, so the gradient is not averaged over the map as it is for a pool.
        cams[f"{name} features"] = (gradient * sources).sum(1).relu().detach().cpu().numpy()
    return cams
