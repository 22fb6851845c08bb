"""Name the files of an export, which is a copy of a set in another format.

A file that holds one clip is named after the clip's id. A file that holds a whole shard, which is one of the set's
Parquet files, is named after the shard's split and its number within that split.
"""

import hashlib
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from urllib.parse import quote

from signreel.sets.manifest import Manifest

_MAX_NAME_CHARS = 120
_CHARS_KEPT_BEFORE_HASH = 100


def _with_hash(name: str, clip_id: str) -> str:
    return f"{name[:_CHARS_KEPT_BEFORE_HASH]}-{hashlib.sha256(clip_id.encode()).hexdigest()[:16]}"


def file_name(clip_id: str) -> str:
    """Return a clip's id as a safe file name: percent-encoded where needed, and shortened if it is too long."""
    name = re.sub(r"^\.|\.$", "%2E", quote(clip_id, safe=""))
    return _with_hash(name, clip_id) if len(name) > _MAX_NAME_CHARS else name


def distinct_file_names(clip_ids: Iterable[str]) -> Iterator[str]:
    """Yield a file name for each id, such that no two collide on a file system that ignores case."""
    taken = set()
    for clip_id in clip_ids:
        name = file_name(clip_id)
        if name.lower() in taken:
            name = _with_hash(name, clip_id)
        taken.add(name.lower())
        yield name


def numbered(manifest: Manifest) -> Iterator[tuple[str, int, int]]:
    """Yield each shard's split, its number within that split, and how many shards the split has."""
    totals = Counter(shard.split for shard in manifest.shards)
    seen: Counter[str] = Counter()
    for shard in manifest.shards:
        yield shard.split, seen[shard.split], totals[shard.split]
        seen[shard.split] += 1
