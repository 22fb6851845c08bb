"""lost.json: the labels of the clips that were rejected on the way to a set, so that a score can count them."""

import json
from collections.abc import Iterable
from typing import NamedTuple

from signreel import storage
from signreel.errors import SignreelError

LOST = "lost.json"


class Lost(NamedTuple):
    id: str
    split: str
    label: str
    signer: str | None


def write_lost(folder: str, clips: Iterable[Lost]) -> None:
    if listed := [clip._asdict() for clip in clips]:
        storage.write_bytes(storage.join(folder, LOST), json.dumps(listed, indent=1).encode())
    else:
        storage.remove(storage.join(folder, LOST))


def read_lost(folder: str) -> list[Lost]:
    if not storage.find(location := storage.join(folder, LOST)):
        return []
    try:
        return [Lost(**fields) for fields in json.loads(storage.read_bytes(location))]
    except (ValueError, TypeError) as error:
        raise SignreelError(f"{location} is damaged ({error}); make the set again") from error
