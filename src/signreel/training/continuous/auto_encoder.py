"""The disentangling auto-encoder of Jang et al. gives each frame a code, half for the signer and half for the scene.

The query branch, which is the model itself, sees frames that were blended with a scene (a background picture). The key
branch, a slowly updated copy of it, sees the original frames. `query` and `key` are the codes from the two branches.
The similarity loss L_sim and the reconstruction loss L_rec follow the authors' poster.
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
    """Subtract the batch's mean from the (N, 2D) codes. Otherwise that mean would dominate both cosines in L_sim.

    Signer halves are centred on the mean of both branches, so that an offset between the branches is still penalised.
    Background halves are centred on their own branch's mean, so that such an offset is not rewarded: it arises anyway,
    because the key branch lags behind.
    """
    width = query.shape[1]
    is_signer = torch.arange(width, device=query.device) < width // 2
    shared_mean = (query.mean(0) + key.mean(0)) / 2
    centred_query = query - torch.where(is_signer, shared_mean, query.mean(0))
    centred_key = key - torch.where(is_signer, shared_mean, key.mean(0))
    return centred_query, centred_key


def _centred_gram(vectors: torch.Tensor) -> torch.Tensor:
    """Subtract the mean from (N, D) `vectors`, and return their N×N dot products, flattened."""
    differences = vectors - vectors.mean(0)
    return (differences @ differences.T).flatten()


def leak_loss(query: torch.Tensor, key: torch.Tensor) -> torch.Tensor:
    """Return how strongly a batch's background halves correlate with its signer halves, from 0 to 1.

    The measure is linear CKA (Kornblith et al., 2019). L_sim alone would be satisfied by a background half that encodes
    the signing too, as long as that half pointed in the opposite direction for a blended frame.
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
    """Return one branch's term of L_rec for each of N frames.

    No gradient flows to `features`. Otherwise the backbone could lower the loss by shrinking them.
    """
    return (rebuilt.float() - features.detach().float()).abs().mean(1)


class KeyBranch(nn.Module):
    """The parts that only training needs: momentum copies of the backbone and the encoder, and the decoder."""

    def __init__(self, backbone: nn.Module, encoder: nn.Module, feature_count: int, config: ContinuousConfig) -> None:
        super().__init__()
        self._config = config
        self.copies = copy.deepcopy(nn.ModuleList([backbone, encoder])).requires_grad_(False)
        self.decoder = two_layers(config.dae_width, config.dae_width, feature_count)

    @torch.no_grad()
    def momentum_update(self, backbone: nn.Module, encoder: nn.Module) -> None:
        """Move the copies' weights a little towards the weights of the query branch's `backbone` and `encoder`."""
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
