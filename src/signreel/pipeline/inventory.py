"""An inventory lists the shards and rejected clips in an output folder, from its set and from any unfinished run.

A file's stamp is its size and modification time. A receipt is the small file in which a finished job records its shard,
that shard's stamp, and the clips that it rejected.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property, partial

from signreel import storage
from signreel.datasets.native_set import media_key
from signreel.datasets.record import ClipRecord
from signreel.sets.fates import read_lost
from signreel.sets.folder import DATA_FOLDER, WORK_FOLDER
from signreel.sets.manifest import Shard, find_manifest
from signreel.sets.shards import Entry, ShardIndex, read_indexes
from signreel.storage.records import read_cached, write_record
from signreel.transforms.sharding import Receipt, receipts_folder


@dataclass(frozen=True, slots=True)
class HeldRow:
    """Points to one row of a shard in the output folder."""

    index: ShardIndex
    position: int

    @property
    def entry(self) -> Entry:
        return self.index.entries[self.position]


class Inventory:
    """Reads what the folder `out` holds. It reads only a shard's footer, unless the file's stamp has changed."""

    def __init__(self, out: str) -> None:
        self.out = out
        self.manifest = find_manifest(out)
        self._stamps_location = storage.join(out, WORK_FOLDER, "shards.json")
        # This has each shard's stamp from the last time that its file was known to match its hash.
        self.stamps: dict[Shard, str | None] = {}

        listed = self.manifest.shards if self.manifest else []
        lost = read_lost(out, self.manifest) if self.manifest else []
        for receipt in self._receipts():
            lost += receipt.lost
            if receipt.shard:
                self.stamps[receipt.shard] = receipt.stamp

        self.lost = {clip.key: clip for clip in lost if clip.key}
        self.committed = read_indexes(out, listed)
        self.uncommitted = sorted(self.stamps.keys() - set(listed), key=lambda shard: shard.file)

    def _receipts(self) -> Iterator[Receipt]:
        """Yield the saved stamps and the jobs' receipts. An unreadable file is skipped, and its work is redone."""
        yield from read_cached(self._stamps_location, list[Receipt]) or ()
        folder = receipts_folder(self.out)
        locations = [storage.join(folder, file.name) for file in storage.entries(folder)]
        yield from filter(None, storage.in_parallel(folder, partial(read_cached, kind=Receipt), locations))

    def save_stamps(self, shards: list[Shard]) -> None:
        """Record the stamps of these shards, which spares the next run from hashing them."""
        write_record(self._stamps_location, [Receipt(shard, self.stamps.get(shard), []) for shard in shards])

    @cached_property
    def sound(self) -> list[ShardIndex]:
        """The shards that a run may reuse: their rows have keys, and their files are as they were written."""
        files = storage.entries(storage.join(self.out, DATA_FOLDER))
        stamps_now = {f"{DATA_FOLDER}/{file.name}": file.stamp for file in files}

        def is_sound(shard: Shard) -> bool:
            is_untouched = stamps_now.get(shard.file, storage.MISSING) == self.stamps.get(shard)
            if not is_untouched and not storage.has_sha256(storage.join(self.out, shard.file), shard.sha256):
                return False
            self.stamps[shard] = stamps_now[shard.file]
            return True

        committed = [index for index in self.committed if index.keys and is_sound(index.shard)]
        return committed + read_indexes(self.out, filter(is_sound, self.uncommitted))

    def rows_of(self, records: Iterable[ClipRecord]) -> list[list[HeldRow]]:
        """Return, for each clip, the reusable rows that show its footage: those with its id, or else with one other."""
        wanted = [(record.id, media_key(record)) for record in records]
        rows: dict[str, dict[str, list[HeldRow]]] = {key: {} for _, key in wanted}
        for index in self.sound:
            for position, entry in enumerate(index.entries):
                if entry.media_key in rows:
                    rows[entry.media_key].setdefault(entry.id, []).append(HeldRow(index, position))
        return [rows[key].get(clip_id) or next(iter(rows[key].values()), []) for clip_id, key in wanted]
