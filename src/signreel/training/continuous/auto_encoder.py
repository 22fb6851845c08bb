"""The disentangling auto-encoder of Jang et al. gives each frame a code, half for the signer and half for the scene.

The query branch, which is the model itself, sees frames that were mixed with a scene. The key branch sees them as they
were. The losses are as the authors' poster gives them.
"""

import copy

import torch
from torch import nn
from torch.nn import functional
from torch.optim.swa_utils import get_ema_multi_avg_fn

from signreel.training.continuous.config import ContinuousConfig


def two_layers(in_width: int, hidden_width: int, out_width: int) -> nn.Sequential:
    """Return two linear layers with a ReLU between them, which is the form of both the encoder and the decoder."""
    return nn.Sequential(nn.Linear(in_width, hidden_width), nn.ReLU(), nn.Linear(hidden_width, out_width))


def halves(codes: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    """Split (N, 2D) `codes` into their (N, D) signer halves and background halves."""
    signer, background = codes.chunk(2, dim=1)
    return signer, background


def similarity_loss(query: torch.Tensor, key: torch.Tensor, margin: float) -> torch.Tensor:
    """Return L_sim for each of N pairs of (N, 2D) codes. It pulls signer halves together, and backgrounds apart."""
    query_halves = query.float().unflatten(1, (2, -1))
    key_halves = key.float().unflatten(1, (2, -1))
    signer_cosine, background_cosine = functional.cosine_similarity(query_halves, key_halves, dim=-1).T
    return 1 - signer_cosine + (background_cosine - margin).clamp(min=0)


def centred(query: torch.Tensor, key: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    """Return the (N, 2D) codes without what all frames of a batch have in common, which would decide both cosines.

    Signer halves lose one shared mean, so that a shift between the branches still counts against them. Background
    halves lose their own, so that such a shift, which the momentum's lag gives for free, earns them nothing.
    """
    width = query.shape[1]
    is_signer = torch.arange(width, device=query.device) < width // 2
    shared_mean = (query.mean(0) + key.mean(0)) / 2
    centred_query = query - torch.where(is_signer, shared_mean, query.mean(0))
    centred_key = key - torch.where(is_signer, shared_mean, key.mean(0))
    return centred_query, centred_key


def _centred_gram(vectors: torch.Tensor) -> torch.Tensor:
    """Return the N×N products of (N, D) `vectors` that have lost their mean, flattened."""
    differences = vectors - vectors.mean(0)
    return (differences @ differences.T).flatten()


def leak_loss(query: torch.Tensor, key: torch.Tensor) -> torch.Tensor:
    """Return how far a batch's background halves follow its signer halves, from 0 to 1.

    The measure is linear CKA (Kornblith et al., 2019). L_sim alone is met just as well by a background half that holds
    the sign, and points the other way in a mixed frame.
    """
    _, background = halves(query.float())
    signer, _ = halves(key.float())
    with torch.autocast(query.device.type, enabled=False):
        return functional.cosine_similarity(_centred_gram(background), _centred_gram(signer), dim=0)


def swapped(query: torch.Tensor, key: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    """Return the (N, 2D) codes, each with its own background half and the other's signer half."""
    query_signer, query_background = halves(query)
    key_signer, key_background = halves(key)
    return torch.cat([key_signer, query_background], dim=1), torch.cat([query_signer, key_background], dim=1)


def reconstruction_loss(rebuilt: torch.Tensor, features: torch.Tensor) -> torch.Tensor:
    """Return one term of L_rec for each of N frames. The `features` are held fixed, or they could shrink to meet it."""
    return (rebuilt.float() - features.detach().float()).abs().mean(1)


class KeyBranch(nn.Module):
    """Only training needs this part of the auto-encoder: the momentum copy of the network, and the decoder."""

    def __init__(self, backbone: nn.Module, encoder: nn.Module, feature_count: int, config: ContinuousConfig) -> None:
        super().__init__()
        self._config = config
        self.copies = copy.deepcopy(nn.ModuleList([backbone, encoder])).requires_grad_(False)
        self.decoder = two_layers(config.dae_width, config.dae_width, feature_count)

    @torch.no_grad()
    def momentum_update(self, backbone: nn.Module, encoder: nn.Module) -> None:
        """Move the copies' weights a little towards those of the `backbone` and the `encoder` that learn."""
        move_towards = get_ema_multi_avg_fn(self._config.momentum)
        move_towards(list(self.copies.parameters()), [*backbone.parameters(), *encoder.parameters()], None)

    def losses(self, originals: torch.Tensor, features: torch.Tensor, codes: torch.Tensor) -> dict[str, torch.Tensor]:
        """Return the (N,) losses of (N, H, W, 3) `originals`, given the `features` and `codes` of the mixed frames."""
        config = self._config
        key_backbone, key_encoder = self.copies
        with torch.no_grad():
            key_features = key_backbone(originals).flatten(1)
            key_codes = key_encoder(key_features)
        rebuilt, key_rebuilt = map(self.decoder, swapped(codes, key_codes))
        compared = centred(codes, key_codes) if config.centres_codes else (codes, key_codes)
        leak = leak_loss(codes, key_codes) if config.decorrelates_halves else 0
        reconstruction = reconstruction_loss(rebuilt, features) + reconstruction_loss(key_rebuilt, key_features)
        return {
            "sim": similarity_loss(*compared, config.margin) + leak,
            "rec": config.reconstruction_weight * reconstruction,
        }
