"""Weights in files: a run's own, and a backbone's pretrained ones."""

import hashlib
import io
import os
import pickle
import re
import warnings
from collections.abc import Mapping
from pathlib import Path

import torch
from torch import nn

from signreel import storage
from signreel.errors import SignreelError, UsageError
from signreel.training.backbones import make_backbone

NO_WEIGHTS = "none"
ALEXNET_URL = "https://download.pytorch.org/models/alexnet-owt-7be5be79.pth"
RESNET_REPOSITORY = "timm/resnet18.a1_in1k"

Weights = dict[str, torch.Tensor]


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


def default_source(backbone: str) -> str:
    sources = {"alexnet": ALEXNET_URL, "resnet18": RESNET_REPOSITORY, "resnet18-half": RESNET_REPOSITORY}
    return sources.get(backbone, NO_WEIGHTS)


def _fetch(source: str) -> str:
    """A file that holds them: a download stays in PyTorch's or Hugging Face's cache."""
    try:
        if source == RESNET_REPOSITORY:
            from huggingface_hub import hf_hub_download

            return hf_hub_download(source, "model.safetensors")
        if not source.startswith(("http://", "https://")):
            return next(storage.located(source, "--weights"))[0]
        name = os.path.basename(source.partition("?")[0])
        known_hash = re.search(r"-([a-f0-9]*)\.", name)  # as torch.hub names its files
        # Only a name with a hash in it can be told from another address's file of the same name.
        prefix = "" if known_hash else f"{hashlib.sha256(source.encode()).hexdigest()[:16]}-"
        if not (file := Path(torch.hub.get_dir(), "checkpoints", prefix + name)).exists():
            file.parent.mkdir(parents=True, exist_ok=True)
            torch.hub.download_url_to_file(source, str(file), known_hash and known_hash[1], progress=False)
        return str(file)
    except (OSError, RuntimeError) as error:
        cause = str(error).strip().partition("\n")[0]
        way_out = f"give --weights a copy of the file, or {NO_WEIGHTS} for a random start"
        raise SignreelError(f"the weights {source} could not be fetched ({cause}); {way_out}") from error


def can_fetch(source: str) -> bool:
    try:
        return bool(_fetch(source))
    except SignreelError:
        return False


def _read(location: str) -> object:
    if location.endswith(".safetensors"):
        return load_tensors(location)
    try:
        with warnings.catch_warnings(action="ignore"):
            return torch.load(io.BytesIO(storage.read_bytes(location)), map_location="cpu", weights_only=True)
    except (RuntimeError, pickle.UnpicklingError, EOFError, KeyError, IndexError, ValueError) as error:
        raise UsageError(f"--weights {location} is damaged, or is not a PyTorch state dict") from error


def pretrained_weights(backbone: str, source: str) -> Weights | None:
    """They are read or the run stops, so a random start is never silent."""
    if source == NO_WEIGHTS:
        return None
    held, weights = _read(_fetch(source)), make_backbone(backbone, is_fine=False).pretrained_state()
    for name, own in weights.items():
        tensor = held.get(name) if isinstance(held, Mapping) else None
        if isinstance(tensor, torch.Tensor) and tensor.shape == own.shape:
            weights[name] = tensor
        elif not name.endswith("num_batches_tracked"):
            raise UsageError(f"--weights {source} is not for {backbone}: it has no {name} of shape {tuple(own.shape)}")
    return weights
