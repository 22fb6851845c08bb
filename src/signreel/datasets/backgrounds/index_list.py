"""Index lists, as Scene-PHOENIX published them: line i is the number of the scene for row i of a split's table."""

import posixpath
import re
from dataclasses import dataclass

from signreel import storage
from signreel.datasets.sheets import read_text
from signreel.errors import UsageError
from signreel.shards.layout import split_name

_PUBLISHED_NAME = re.compile(r"phoenix_(train|dev|test)_background_(LSUN|SUN397)_(\d\d?)\.txt", re.IGNORECASE)


@dataclass(frozen=True)
class IndexList:
    location: str
    indices: list[int]
    variant: str
    # These are known only from a published list's name.
    split: str | None = None
    collection: str | None = None
    partition: int | None = None


def lists_in(folder: str) -> list[str]:
    names = [entry.name for entry in storage.entries(folder) if _PUBLISHED_NAME.fullmatch(entry.name)]
    if not names:
        raise UsageError(f"--list {folder} holds no list named like phoenix_test_background_LSUN_1.txt")
    return [storage.join(folder, name) for name in names]


def read_index_list(location: str) -> IndexList:
    indices, name = [], posixpath.basename(location)
    for number, line in enumerate(read_text(location).splitlines(), start=1):
        if not re.fullmatch(r"[0-9]{0,12}", text := line.strip()):
            raise UsageError(f"{location}, line {number}: {text[:40]!r} is not the number of a scene")
        indices += [int(text)] if text else []
    if not (match := _PUBLISHED_NAME.fullmatch(name)):
        return IndexList(location, indices, split_name(posixpath.splitext(name)[0])[:60] or "listed")
    split, collection, partition = match[1].lower(), match[2].upper(), int(match[3])
    return IndexList(location, indices, f"{split}-{collection.lower()}-{partition}", split, collection, partition)
