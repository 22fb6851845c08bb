"""What only training needs of the disentangling auto-encoder: the momentum branch and the decoder."""

import copy

import torch
from torch import nn

from signreel.training.continuous.losses import reconstruction_loss, similarity_loss, swapped
from signreel.training.continuous.recipes import ContinuousConfig


def two_layers(before: int, between: int, after: int) -> nn.Sequential:
    return nn.Sequential(nn.Linear(before, between), nn.ReLU(), nn.Linear(between, after))


class KeyBranch(nn.Module):
    def __init__(self, backbone: nn.Module, encoder: nn.Module, features: int, config: ContinuousConfig) -> None:
        super().__init__()
        self._config = config
        self.copies = copy.deepcopy(nn.ModuleList([backbone, encoder])).requires_grad_(False)
        self.decoder = two_layers(config.dae_width, config.dae_width, features)

    @torch.no_grad()
    def momentum_update(self, backbone: nn.Module, encoder: nn.Module) -> None:
        leaders = [*backbone.parameters(), *encoder.parameters()]
        torch._foreach_lerp_(list(self.copies.parameters()), leaders, 1 - self._config.momentum)

    def losses(self, originals: torch.Tensor, features: torch.Tensor, codes: torch.Tensor) -> dict[str, torch.Tensor]:
        """For each frame, given the query branch's `features` and `codes` of the mixed ones."""
        with torch.no_grad():
            key_features = self.copies[0](originals).flatten(1)
            key_codes = self.copies[1](key_features)
        rebuilt, key_rebuilt = map(self.decoder, swapped(codes, key_codes))
        return {
            "sim": similarity_loss(codes, key_codes, self._config.margin),
            "rec": reconstruction_loss(rebuilt, features) + reconstruction_loss(key_rebuilt, key_features),
        }
