"""List the clips of the set under review, as it is at one moment, with their small columns.

A clip is known by its position in the set. The list comes from the shards' footers, so no row is read for it.
"""

import json
import time
from collections import defaultdict
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa

from signreel import storage
from signreel.auditing.record import read_audit
from signreel.review.names import natural_key, ranks_of
from signreel.sets import legacy, query
from signreel.sets.audit_files import record_location
from signreel.sets.fates import read_lost
from signreel.sets.folder import MANIFEST
from signreel.sets.loading import load
from signreel.sets.manifest import Parent, Shard, ancestors
from signreel.sets.removals import REMOVED, Removals
from signreel.sets.shards import Entry, read_index, read_table

_READS_AT_ONCE = 16  # how many shards are read in parallel from an object store
_LOCAL_READS_AT_ONCE = 4
_REMOTE_CHECK_SECONDS = 1  # an object store is asked no more often than this whether the set has changed


def stamp_of(location: str) -> str:
    """Return a text that changes when the file at `location` does."""
    entry = storage.find(location)
    return entry.stamp if entry else storage.MISSING


class Catalog:
    """A catalog has a set's clips, its removals and its audit. Make a new one when `is_current` turns false."""

    def __init__(self, folder: str, known_entries: Mapping[Shard, list[Entry]]) -> None:
        """Read the set in `folder`. The `known_entries`, from an earlier catalog, need not be read again."""
        # Each stamp is taken before its file is read, so that no change falls between the two.
        own_files = [storage.join(folder, MANIFEST), storage.join(folder, REMOVED), record_location(folder)]
        self._stamps = {location: stamp_of(location) for location in own_files}
        self._trusted_until = 0.0
        self.clips = load(folder)
        manifest = self.clips.manifest
        for parent, parents_manifest in ancestors(manifest.parents):
            if parents_manifest:
                location = storage.join(parent.location, REMOVED)
                self._stamps[location] = stamp_of(location)
        self.removals = Removals.from_any([], [Parent.of(folder, manifest)])
        self.audit = read_audit(folder, manifest)

        with self._threads() as threads:
            listed = threads.map(
                lambda shard: known_entries.get(shard) or read_index(folder, shard).entries, manifest.shards
            )
            self.entries_by_shard = dict(zip(manifest.shards, listed, strict=True))
        self.entries = [entry for entries in self.entries_by_shard.values() for entry in entries]
        self.positions = {entry.id: position for position, entry in enumerate(self.entries)}
        self.known_ids = frozenset([*self.positions, *(clip.id for clip in read_lost(folder, manifest))])

        # The shards still hold removed clips while `remove` runs, and after a removal from an ancestor.
        self.is_removed = np.zeros(len(self), bool)
        if self.removals:
            self.is_removed[:] = [self.removals.covers(entry) for entry in self.entries]

        self.columns = {column.name: column for column in manifest.columns if column.kind.is_small}
        self._arrays: dict[str, pa.Array] = {}
        self._read_ahead: dict[Shard, pa.Table] = {}
        self._ranks: dict[str, np.ndarray] = {}

    def __len__(self) -> int:
        return len(self.entries)

    def _threads(self) -> ThreadPoolExecutor:
        return ThreadPoolExecutor(_LOCAL_READS_AT_ONCE if storage.is_local(self.clips.folder) else _READS_AT_ONCE)

    def is_current(self) -> bool:
        """Say whether the set, its audit and the removals from it and its ancestors are as they were."""
        if time.monotonic() < self._trusted_until:
            return True
        if any(stamp_of(location) != stamp for location, stamp in self._stamps.items()):
            return False
        if not all(map(storage.is_local, self._stamps)):
            self._trusted_until = time.monotonic() + _REMOTE_CHECK_SECONDS
        return True

    def keeps(self, name: str) -> bool:
        """Say whether the set has one of signreel's own columns."""
        return self.clips.manifest.keeps(name)

    @cached_property
    def doubts(self) -> dict[str, np.ndarray]:
        """For each doubt that any clip has, which clips have it."""
        has_doubt: dict[str, np.ndarray] = defaultdict(lambda: np.zeros(len(self), bool))
        for position, entry in enumerate(self.entries):
            for doubt in entry.doubts:
                has_doubt[doubt][position] = True
        return dict(has_doubt)

    @cached_property
    def extra_keys(self) -> list[str]:
        """The keys of `extra`, going by each shard's first and last clip, since parsing all would delay the start."""
        sample = [entry for entries in self.entries_by_shard.values() for entry in (entries[0], entries[-1])]
        keys = (key for entry in sample for key in json.loads(entry.extra or "{}") if key)
        return list({key.lower(): key for key in keys}.values())

    @cached_property
    def extra_fields(self) -> dict[str, pa.Array]:
        """The values of each key of `extra`."""
        return query.extra_fields([entry.extra for entry in self.entries])

    def _is_in_footers(self, name: str) -> bool:
        # A user's column may have the name of one of an entry's other fields, such as `path`.
        if not self.keeps(name) or name not in Entry.__struct_fields__:
            return False
        return all(legacy.indexes_all(entries, [name]) for entries in self.entries_by_shard.values())

    def array(self, name: str) -> pa.Array:
        """Return a small column of every clip. One that the footers lack must be read from all the shards, once."""
        if name in self._arrays:
            return self._arrays[name]
        arrow_type = query.type_of(self.columns[name])

        def values_in(shard: Shard) -> pa.Array:
            table = self._read_ahead.get(shard)
            if table is None or name not in table.column_names:
                table = read_table(self.clips.folder, shard, [name])
            return table[name].cast(arrow_type).combine_chunks()

        if self._is_in_footers(name):
            self._arrays[name] = pa.array([getattr(entry, name) for entry in self.entries], arrow_type)
        else:
            with self._threads() as threads:
                self._arrays[name] = pa.concat_arrays(list(threads.map(values_in, self.clips.shards)))
        return self._arrays[name]

    def read_ahead(self) -> Iterator[None]:
        """Do the slow work of the first condition or sort now, in steps, and yield after each.

        Most of it is to read the small columns that the footers lack. Those with a value for each frame are left out,
        since they may be large, and so is a set in an object store, which would be sent a request for each clip.
        """
        query.evaluate_table("true", query.as_table({"id": self.array("id")}, self.extra_fields))
        yield
        if not storage.is_local(self.clips.folder):
            return
        names = [name for name, column in self.columns.items() if not (column.per_frame or self._is_in_footers(name))]
        for shard in self.clips.shards:
            self._read_ahead[shard] = read_table(self.clips.folder, shard, names).combine_chunks()
            yield

    @cached_property
    def sorts(self) -> list[str]:
        """The columns, and the fields of columns, that the clips can be sorted by."""
        names = []
        for name, column in self.columns.items():
            if name == "extra":
                names += [f"extra.{key}" for key in self.extra_keys]
            elif pa.types.is_struct(column.kind.arrow):
                names += [f"{name}.{field.name}" for field in column.kind.arrow if not pa.types.is_nested(field.type)]
            elif not isinstance(column.dtype, Mapping):
                names.append(name)
        return names

    def sort_values(self, sort: str) -> pa.Array:
        """Return each clip's value for one of the `sorts`."""
        name, _, field = sort.partition(".")
        if name == "extra":
            return next(values for key, values in self.extra_fields.items() if key.lower() == field.lower())
        return self.array(name).field(field) if field else self.array(name)

    def ranks(self, sort: str) -> np.ndarray:
        """Return each clip's rank by one of the `sorts`, or -1 if it has no value. Doubts go by their number."""
        if sort not in self._ranks:
            values = self.sort_values(sort).to_pylist()
            self._ranks[sort] = ranks_of([len(value) if sort == "doubts" else _sort_key(value) for value in values])
        return self._ranks[sort]


def _sort_key(value: Any) -> Any:
    if isinstance(value, str):
        return natural_key(value)
    if isinstance(value, list):
        return tuple(value)
    return value if value == value else None  # NaN is no value
