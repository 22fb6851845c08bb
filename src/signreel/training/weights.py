"""Read and write a run's files of weights, and fetch a backbone's pretrained weights."""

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

_DEFAULT_SOURCES = {"alexnet": ALEXNET_URL, "resnet18": RESNET_REPOSITORY, "resnet18-half": RESNET_REPOSITORY}
_HASH_IN_NAME = re.compile(r"-([a-f0-9]*)\.")  # torch.hub puts the start of a file's SHA-256 in its name


def save_tensors(location: str, tensors: Mapping[str, torch.Tensor]) -> None:
    """Write `tensors` as a safetensors file, which unlike a pickle can run no code."""
    import safetensors.torch

    plain = {name: tensor.detach().cpu().contiguous() for name, tensor in tensors.items()}
    storage.write_bytes(location, safetensors.torch.save(plain))


def load_tensors(location: str) -> Weights:
    """Return the tensors of a safetensors file, on the CPU."""
    import safetensors.torch

    try:
        return safetensors.torch.load(storage.read_bytes(location))
    except FileNotFoundError as error:
        raise SignreelError(f"{location} is missing") from error
    except safetensors.SafetensorError as error:
        raise SignreelError(f"{location} is damaged, or is not a safetensors file ({error})") from error


def load_weights(model: nn.Module, location: str) -> None:
    """Give `model` the weights in a run's file, which must hold all of them and no others."""
    try:
        model.load_state_dict(load_tensors(location))
    except RuntimeError as error:
        raise SignreelError(f"{location} does not hold the weights of this run's model") from error


def default_source(backbone: str) -> str:
    """Return the source of the ImageNet weights for `backbone`, or NO_WEIGHTS if there are none."""
    return _DEFAULT_SOURCES.get(backbone, NO_WEIGHTS)


def file_name_of(source: str) -> str:
    """Return the last part of a path or a URL, without any query."""
    return os.path.basename(source.partition("?")[0])


def _download(url: str) -> str:
    """Return the path of the file at `url` in PyTorch's cache, downloading it if it is not there yet."""
    name = file_name_of(url)
    known_hash = _HASH_IN_NAME.search(name)
    if not known_hash:  # two URLs may end in the same file name, so a hash of the URL keeps them apart
        name = f"{hashlib.sha256(url.encode()).hexdigest()[:16]}-{name}"
    file = Path(torch.hub.get_dir(), "checkpoints", name)
    if not file.exists():
        file.parent.mkdir(parents=True, exist_ok=True)
        torch.hub.download_url_to_file(url, str(file), known_hash[1] if known_hash else None, progress=False)
    return str(file)


def fetch_weights(source: str) -> str:
    """Return the location of a file that holds the weights `source`. A download is kept in its library's cache."""
    try:
        if source == RESNET_REPOSITORY:
            from huggingface_hub import hf_hub_download

            return hf_hub_download(source, "model.safetensors")
        if source.startswith(("http://", "https://")):
            return _download(source)
        ((location, _),) = storage.located(source, "--weights")
        return location
    except (ImportError, OSError, RuntimeError) as error:
        cause = str(error).strip().partition("\n")[0]
        way_out = f"give --weights a copy of the file, or {NO_WEIGHTS} for a random start"
        raise SignreelError(f"the weights {source} could not be fetched ({cause}); {way_out}") from error


def can_fetch(source: str) -> bool:
    """Try to fetch the weights `source`, and say whether that worked."""
    try:
        fetch_weights(source)
    except SignreelError:
        return False
    return True


def _read_state_dict(location: str) -> Mapping[str, object]:
    """Return the state dict in a safetensors file or a PyTorch file, or {} if the file holds something else."""
    if location.endswith(".safetensors"):
        return load_tensors(location)
    try:
        with warnings.catch_warnings(action="ignore"):
            content = torch.load(io.BytesIO(storage.read_bytes(location)), map_location="cpu", weights_only=True)
    except (RuntimeError, pickle.UnpicklingError, EOFError, KeyError, IndexError, ValueError) as error:
        raise UsageError(f"--weights {location} is damaged, or is not a PyTorch state dict") from error
    return content if isinstance(content, Mapping) else {}


def pretrained_weights(backbone: str, source: str) -> Weights | None:
    """Return the initial weights of `backbone`, or None if `source` is NO_WEIGHTS.

    Weights that cannot be read are an error, so that training never falls back to random weights unnoticed.
    """
    if source == NO_WEIGHTS:
        return None
    stored = _read_state_dict(fetch_weights(source))
    weights = make_backbone(backbone, is_fine=False).pretrained_state()
    for name, expected in weights.items():
        tensor = stored.get(name)
        if isinstance(tensor, torch.Tensor) and tensor.shape == expected.shape:
            weights[name] = tensor
        elif not name.endswith("num_batches_tracked"):
            shape = tuple(expected.shape)
            raise UsageError(f"--weights {source} is not for {backbone}: it has no {name} of shape {shape}")
    return weights
