"""What an annotation file says, whatever its format."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from signreel import storage
from signreel.datasets.record import composed
from signreel.errors import UsageError
from signreel.wording import byte_size, visible

MAX_FILE_BYTES = 50 * 10**6


class Annotation(NamedTuple):
    start: float  # seconds
    end: float
    text: str
    signer: str | None = None
    extra: Mapping[str, str] = {}


@dataclass
class Document:
    tiers: dict[str, list[Annotation]]  # subtitles have one, with no name
    videos: dict[str, float] = field(default_factory=dict)  # by the path that it gives: the time there of its own 0
    untimed: dict[str, int] = field(default_factory=dict)  # by tier, how many annotations have no usable times
    cameras: dict[str, str] = field(default_factory=dict)  # by tier, a pattern for its video's name, if that is known


def check_size(location: str) -> None:
    if (entry := storage.find(location)) and entry.size > MAX_FILE_BYTES:
        raise UsageError(f"{location} has {byte_size(entry.size)}; the limit is {byte_size(MAX_FILE_BYTES)}")


def one_line(text: str) -> str:
    return composed(" ".join(visible(text).split()))
