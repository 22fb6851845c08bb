"""VAC's alignment loss, and the auto-encoder's losses as the poster gives them."""

import torch
from torch.nn import functional

TEMPERATURE = 8


def alignment_loss(teacher: torch.Tensor, student: torch.Tensor) -> torch.Tensor:
    """L_VA for each step of (..., classes) logits: KL(teacher ‖ student) × T², without the blank, which comes first."""
    target, guess = ((logits[..., 1:].float() / TEMPERATURE).log_softmax(-1) for logits in (teacher.detach(), student))
    return TEMPERATURE**2 * functional.kl_div(guess, target, reduction="none", log_target=True).sum(-1)


def similarity_loss(query: torch.Tensor, key: torch.Tensor, margin: float) -> torch.Tensor:
    """L_sim for each of N frames. Each (N, 2D) code is its signer half and then its background half."""
    signer, background = functional.cosine_similarity(*(h.float().unflatten(1, (2, -1)) for h in (query, key)), -1).T
    return 1 - signer + (background - margin).clamp(min=0)


def swapped(query: torch.Tensor, key: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    """Each code with its own background, and the other's signer."""
    (query_signer, query_background), (key_signer, key_background) = query.chunk(2, 1), key.chunk(2, 1)
    return torch.cat([key_signer, query_background], 1), torch.cat([query_signer, key_background], 1)


def reconstruction_loss(rebuilt: torch.Tensor, features: torch.Tensor) -> torch.Tensor:
    """One term of L_rec for each of N frames. The features are a fixed target, or they could shrink to meet it."""
    return (rebuilt.float() - features.detach().float()).abs().mean(1)
