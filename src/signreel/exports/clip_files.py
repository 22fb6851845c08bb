"""Write a file for each of a shard's clips, as the exports of landmarks do. `source` is the set's folder."""

import hashlib
from collections.abc import Callable, Sequence

from signreel import storage
from signreel.exports import Written
from signreel.sets.loading import Clip
from signreel.sets.manifest import Shard
from signreel.sets.shards import read_row

_COLUMNS_IN_ROWS = ("id", "split", "label", "signer")


def write_clip_files(
    source: str, shard: Shard, out: str, names: list[str], columns: Sequence[str], encode: Callable[[Clip], bytes]
) -> Written:
    """Write what `encode` makes of each clip's `columns` into `out`, under the clip's name in `names`.

    Each of the result's `rows` has a file's name, and its clip's id, split, label and signer.
    """
    rows = []
    hashes = {}
    size_bytes = 0
    for position, name in enumerate(names):
        clip = Clip(read_row(source, shard, position, (*_COLUMNS_IN_ROWS, *columns)))
        content = encode(clip)
        storage.write_bytes(storage.join(out, name), content)
        hashes[name] = hashlib.sha256(content).hexdigest()
        size_bytes += len(content)
        rows.append([name, clip.id, clip.split, clip.label, clip.signer or ""])
    return Written(hashes, size_bytes, rows)
