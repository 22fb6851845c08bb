"""Tensors in safetensors files, which unlike pickles can run no code."""

from collections.abc import Mapping

import torch
from torch import nn

from signreel import storage
from signreel.errors import SignreelError


def save_tensors(location: str, tensors: Mapping[str, torch.Tensor]) -> None:
    """As safetensors, which unlike a pickle can run no code."""
    import safetensors.torch

    plain = {name: tensor.detach().cpu().contiguous() for name, tensor in tensors.items()}
    storage.write_bytes(location, safetensors.torch.save(plain))


def load_tensors(location: str) -> dict[str, torch.Tensor]:
    import safetensors.torch

    try:
        return safetensors.torch.load(storage.read_bytes(location))
    except FileNotFoundError as error:
        raise SignreelError(f"{location} is missing") from error
    except safetensors.SafetensorError as error:
        raise SignreelError(f"{location} is damaged, or is not a safetensors file ({error})") from error


def load_weights(model: nn.Module, location: str) -> None:
    try:
        model.load_state_dict(load_tensors(location))
    except RuntimeError as error:
        raise SignreelError(f"{location} does not hold the weights of this run's model") from error
