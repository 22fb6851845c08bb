"""Tensors in safetensors files, which unlike pickles can run no code."""

import json
from collections.abc import Mapping
from typing import Any

import torch
from torch import nn

from signreel import storage
from signreel.errors import SignreelError

_NOTES = "notes.json"


def save_tensors(location: str, tensors: Mapping[str, torch.Tensor], notes: Any = None) -> None:
    import safetensors.torch

    plain = {name: tensor.detach().cpu().contiguous() for name, tensor in tensors.items()}
    if notes is not None:
        plain[_NOTES] = torch.frombuffer(bytearray(json.dumps(notes).encode()), dtype=torch.uint8)
    storage.write_bytes(location, safetensors.torch.save(plain))


def load_tensors(location: str) -> tuple[dict[str, torch.Tensor], Any]:
    """The tensors, and the notes that were saved with them."""
    import safetensors.torch

    try:
        tensors = safetensors.torch.load(storage.read_bytes(location))
    except FileNotFoundError as error:
        raise SignreelError(f"{location} is missing") from error
    except safetensors.SafetensorError as error:
        raise SignreelError(f"{location} is damaged, or is not a safetensors file ({error})") from error
    notes = tensors.pop(_NOTES, None)
    return tensors, None if notes is None else json.loads(notes.numpy().tobytes())


def load_weights(model: nn.Module, location: str) -> None:
    try:
        model.load_state_dict(load_tensors(location)[0])
    except RuntimeError as error:
        raise SignreelError(f"{location} does not hold the weights of this run's model") from error


def with_prefix(prefix: str, tensors: Mapping[str, torch.Tensor]) -> dict[str, torch.Tensor]:
    return {prefix + name: tensor for name, tensor in tensors.items()}


def under(prefix: str, tensors: Mapping[str, torch.Tensor]) -> dict[str, torch.Tensor]:
    return {name.removeprefix(prefix): tensor for name, tensor in tensors.items() if name.startswith(prefix)}
