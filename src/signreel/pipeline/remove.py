"""`signreel remove`: takes a signer or some clips out of a set, for good."""

import io
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace

from signreel import storage
from signreel.arguments import command
from signreel.backgrounds.scene_list import SceneList
from signreel.datasets.record import composed
from signreel.datasets.sheets import read_text
from signreel.errors import UsageError
from signreel.exports import exports_in
from signreel.options import RemoveOptions
from signreel.sets.fates import Removals, read_lost, rejected
from signreel.sets.folder import SCENE_LIST, shard_file, variants_in
from signreel.sets.loading import Clips
from signreel.sets.manifest import Manifest, read_manifest
from signreel.sets.ownership import owning
from signreel.sets.shards import ShardIndex, ShardWriter, columns_of, read_cells, read_index, read_schema
from signreel.storage.records import digest
from signreel.transforms.commit import commit, count
from signreel.wording import counted, some


@dataclass(frozen=True)
class Removed:
    clips: int
    remaining: int
    notes: list[str]

    def __str__(self) -> str:
        done = f"removed {counted(self.clips, 'clip')}, and {self.remaining:,} remain; reruns will keep them out"
        return "\n".join([done, *self.notes, "SOURCE, and any copy or export of this set, still hold them"])


def _read_ids(file: storage.PathLike) -> list[str]:
    if not storage.find(location := storage.locate(file)):
        raise UsageError(f"--ids {location} does not exist")
    if not (ids := [line.strip() for line in io.StringIO(read_text(location), newline=None) if line.strip()]):
        raise UsageError(f"--ids {location} is empty; it should have one id on each line")
    return ids


def _check_known(signers: Sequence[str], ids: list[str], known: dict[str, str | None], earlier: Removals) -> None:
    """A mistyped name must not pass for a withdrawal that was carried out."""
    known_signers = sorted({signer for signer in known.values() if signer})
    for signer in signers:
        if signer not in known_signers and not earlier.covers("", signer):
            there = f"it has {some(known_signers, 8)}" if known_signers else "it names no signers, so use --ids"
            raise UsageError(f"the set has no signer {signer!r}; {there}")
    if unknown := [each for each in ids if each not in known and not earlier.covers(each, None)]:
        raise UsageError(f"the set has no clip with the id {some(unknown)}; nothing was removed")


def _unlist(location: str, gone: set[str]) -> None:
    listed = SceneList.parse(read_text(location), location)
    kept = {name: [clip for clip in clips if clip.id not in gone] for name, clips in listed.variants.items()}
    replace(listed, variants=kept).save(location)


class _Purge:
    """One set, which is owned. Nothing changes before `carry_out`."""

    def __init__(self, folder: str, check_still_ours: Callable[[], None]) -> None:
        self.folder, self._check_still_ours, self._old = folder, check_still_ours, read_manifest(folder)
        self._shards = [read_index(folder, shard) for shard in self._old.shards]
        self._lost, self._exports = (
            read_lost(folder, self._old),
            exports_in(folder, Clips(folder, self._old).column_names),
        )
        self.written = {entry.id: entry.signer for index in self._shards for entry in index.entries}
        self.signers_by_id = {clip.id: clip.signer for clip in rejected(self._lost)} | self.written

    def _without(self, index: ShardIndex, gone: set[str]) -> ShardIndex | None:
        """The other rows keep their keys, so a rerun keeps the new shard."""
        shard, kept = index.shard, [at for at, entry in enumerate(index.entries) if entry.id not in gone]
        if len(kept) == shard.clips:
            return index
        file = shard_file(shard.split, digest(shard.sha256, kept))
        with ShardWriter(self.folder, file, read_schema(self.folder, shard), index.keys) as writer:
            for at in kept:
                writer.add(
                    read_cells(self.folder, shard, at), index.entries[at].media_key, index.entries[at].input_keys
                )
        return read_index(self.folder, writer.shard) if writer.shard else None

    def carry_out(self, removals: Removals, gone: set[str]) -> list[str]:
        """Returns notes for the user."""
        shards = list(filter(None, (self._without(index, gone) for index in self._shards)))
        lost = [clip for clip in removals.spare(self._lost) if clip.id not in gone]
        manifest = replace(
            self._old,
            format_version=Manifest.format_version,
            counts=count(shards, lost),
            columns=columns_of(self.folder, self._old),
            shards=[index.shard for index in shards],
        )
        self._check_still_ours()
        return commit(self.folder, manifest, lost, self._exports)


@command(RemoveOptions)
def remove(options: RemoveOptions) -> Removed:
    """Purge the clips of each `signer`, and those named in the file `ids`, from the set at `path`.

    The OUT of `scenes` stands for all its variants, and their list.
    """
    signers = [composed(name) for name in ([options.signer] if isinstance(options.signer, str) else options.signer)]
    listed = _read_ids(options.ids) if options.ids else []
    if not signers and not listed:
        raise UsageError("say what to remove, with --signer NAME or --ids FILE")
    folder = storage.locate(options.path)
    variants = variants_in(folder)
    sets = variants or [folder]
    manifests = list(map(read_manifest, sets))  # first, or `owning` would claim a folder that is no set
    with ExitStack() as locks:
        purges = [_Purge(each, locks.enter_context(owning(each, "set"))) for each in sets]
        known = {clip_id: signer for purge in purges for clip_id, signer in purge.signers_by_id.items()}
        spelled = {composed(clip_id): clip_id for clip_id in known}
        listed = [each if each in known else spelled.get(composed(each), each) for each in listed]
        earlier = Removals.from_any(sets)
        _check_known(signers, listed, known, earlier)
        removals = earlier | Removals.of(signers, listed)
        gone = {clip_id for clip_id, its_signer in known.items() if removals.covers(clip_id, its_signer)}
        for purge in purges:
            if purge.written.keys() <= gone:
                raise UsageError(f"that is every clip of {purge.folder}; delete the folder instead")
        for purge in purges:
            # The ids are kept too: the same clips may come back from a SOURCE that names no signers.
            (removals | Removals.of(ids=gone)).save(purge.folder)
        notes = [note for purge in purges for note in purge.carry_out(removals, gone)]
        if variants:
            _unlist(storage.join(folder, SCENE_LIST), gone)
    if not variants and manifests[0].settings.swap:
        notes.append("list.json and any other variants still have them; give the OUT of scenes as SET to reach those")
    written = {clip_id for purge in purges for clip_id in purge.written}
    return Removed(len(written & gone), len(written - gone), notes)
