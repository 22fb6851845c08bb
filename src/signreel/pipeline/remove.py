"""`signreel remove`: takes a signer or some clips out of a set or a run's report, for good."""

import io
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace

from signreel import storage
from signreel.arguments import command
from signreel.backgrounds.scene_list import SceneList
from signreel.datasets.record import ClipRecord, as_on_disk, composed, id_matcher, printable
from signreel.datasets.recordings import with_excerpts
from signreel.datasets.sheets import read_text
from signreel.errors import UsageError
from signreel.exports import exports_in
from signreel.options import RemoveOptions
from signreel.pipeline.purge_run import purge_run
from signreel.sets.excerpts import Timeline
from signreel.sets.fates import Lost, read_lost
from signreel.sets.folder import SCENE_LIST, shard_file, variants_in
from signreel.sets.manifest import Manifest, Shard, read_manifest
from signreel.sets.ownership import locked, owning
from signreel.sets.removals import Removals, recordings_of
from signreel.sets.run_record import RUN_CALL, RUN_RECORD
from signreel.sets.shards import Entry, ShardWriter, columns_of, read_cells, read_entries, read_index, read_schema
from signreel.storage.records import digest, read_cached, write_record
from signreel.transforms.commit import commit, count
from signreel.transforms.engine import BeamLauncher
from signreel.transforms.jobs import Receipt, ShardJob, receipt_of
from signreel.transforms.pool import ChildPool
from signreel.wording import counted, folded, some

Clip = Entry | Lost


@dataclass(frozen=True)
class Removed:
    clips: int
    remaining: int
    notes: list[str]
    is_of_run: bool = False

    def __str__(self) -> str:
        if self.is_of_run:
            return "\n".join([f"removed {counted(self.clips, 'clip')} from the run's report", *self.notes])
        done = f"removed {counted(self.clips, 'clip')}, and {self.remaining:,} remain; reruns will keep them out"
        rest = "SOURCE, your own files, and any copy, export or run that was made from this set, still hold them"
        return "\n".join([done, *self.notes, rest])


def _read_ids(file: storage.PathLike) -> list[str]:
    ((location, _),) = storage.located(file, "--ids")
    if not (ids := [line.strip() for line in io.StringIO(read_text(location), newline=None) if line.strip()]):
        raise UsageError(f"--ids {location} is empty; it should have one id on each line")
    return ids


def _check_known(signers: Sequence[str], ids: list[str], known: Sequence[Clip], earlier: Removals) -> None:
    """A mistyped name must not pass for a withdrawal that was carried out."""
    known_signers, known_ids = sorted({clip.signer for clip in known if clip.signer}), {clip.id for clip in known}
    for signer in signers:
        if folded(signer) not in map(folded, known_signers) and not earlier.covers_signer(signer):
            there = f"it has {some(known_signers, 8)}" if known_signers else "it names no signers, so use --ids"
            raise UsageError(f"the set has no signer {signer!r}; {there}")
    if unknown := [each for each in ids if each not in known_ids and not earlier.covers_id(each)]:
        raise UsageError(f"the set has no clip with the id {some(unknown)}; nothing was removed")


def _unlist(location: str, removals: Removals) -> None:
    listed = SceneList.read(location)
    kept = {name: [clip for clip in its if not removals.covers_id(clip.id)] for name, its in listed.variants.items()}
    replace(listed, variants=kept).save(location)


@dataclass(frozen=True)
class _PurgeJob(ShardJob):
    """Copies some rows of a shard. They keep their keys, so a rerun keeps the new shard."""

    folder: str
    shard: Shard
    kept: list[int]

    @property
    def out(self) -> str:
        return self.folder

    @property
    def clips(self) -> int:
        return len(self.kept)

    def name(self, part: int = 0) -> str:
        return digest(self.shard.sha256, self.kept)

    def carry_out(self, pool: ChildPool | None) -> None:
        folder, shard, index = self.folder, self.shard, read_index(self.folder, self.shard)
        file, schema = shard_file(shard.split, self.name()), read_schema(folder, shard)
        with ShardWriter(folder, file, schema, index.keys) as writer:
            for at in self.kept:
                indexed = {name: getattr(index.entries[at], name) for name in ("media_key", "input_keys", "excerpt")}
                writer.add(read_cells(folder, shard, at), **indexed)
        write_record(self.receipt_location(), Receipt(writer.shard, None, []))
        if pool:
            pool.on_result(self.clips)

    def is_done(self) -> bool:
        shard = (receipt := read_cached(self.receipt_location(), Receipt)) and receipt.shard
        return bool(shard and storage.has_sha256(storage.join(self.folder, shard.file), shard.sha256))


class _Purge:
    """One set, which is owned. Nothing changes before `carry_out`."""

    def __init__(self, folder: str, check_still_ours: Callable[[], None]) -> None:
        self.folder, self._check_still_ours, self._old = folder, check_still_ours, read_manifest(folder)
        self._entries = {shard: read_entries(folder, read_index(folder, shard)) for shard in self._old.shards}
        self._columns = columns_of(folder, self._old)
        self._exports = exports_in(folder, [column.name for column in self._columns])
        self.written, self.lost = [each for its in self._entries.values() for each in its], read_lost(folder, self._old)

    @property
    def source_root(self) -> str:
        return self._old.source_root

    def originals_of(self, ids: set[str]) -> list[ClipRecord]:
        """Formats 1 and 2 do not say which footage a clip is, but their source may."""
        if self._old.format_version >= 3 and all(clip.media_key for clip in self.written):
            return []
        clips = (each for each in self.written if each.id in ids)
        records = [
            ClipRecord(c.id, "", "", as_on_disk(c.path), start=c.excerpt.start, end=c.excerpt.end) for c in clips
        ]
        return with_excerpts(self._old.source_root, records)

    def carry_out(self, removals: Removals, gone: set[str], launch: BeamLauncher) -> list[str]:
        """Returns notes for the user."""
        kept = {shard: [at for at, e in enumerate(its) if e.id not in gone] for shard, its in self._entries.items()}
        jobs = {shard: _PurgeJob(self.folder, shard, its) for shard, its in kept.items() if 0 < len(its) < shard.clips}
        launch([job for job in jobs.values() if not job.is_done()], "remove")
        files = (receipt_of(jobs[shard], Receipt).shard if shard in jobs else shard for shard in kept if kept[shard])
        shards = [read_index(self.folder, shard) for shard in files if shard]
        lost = [clip for clip in self.lost if clip.id not in gone]
        manifest = replace(
            self._old,
            format_version=Manifest.format_version,
            counts=count(shards, lost),
            columns=self._columns,
            shards=[index.shard for index in shards],
        )
        self._check_still_ours()
        return commit(self.folder, manifest, lost, removals, self._exports, launch)


def _with_footage(removals: Removals, gone: Sequence[Clip], staying: Sequence[Clip], purge: _Purge) -> Removals:
    """Add the footage of the clips that go, where it lies, and which of the clips that stay share it."""
    originals = purge.originals_of({clip.id for clip in gone})
    removals = removals.with_clips([*gone, *originals])
    sharing = {clip.id for clip in staying if removals.overlaps(clip.excerpt)}
    removals = removals.with_neighbours([*staying, *purge.originals_of(sharing)]).with_namesakes(staying)
    of_originals = ((printable(clip.path), clip.excerpt.recording) for clip in originals)
    return removals.with_paths(purge.source_root, [*recordings_of(gone), *of_originals])


def _remarks(signers: list[str], gone: Sequence[Clip], kept: Sequence[Entry], removals: Removals) -> list[str]:
    remarks = []
    named = {folded(name) for name in signers}
    spellings = {clip.signer for clip in gone if clip.signer and folded(clip.signer) in named}.difference(signers)
    if spellings:
        remarks.append(f"that includes {some(sorted(spellings), 8)}, which differs only in case or spacing")
    footage = Timeline(removals.excerpts)
    shared_seconds = {
        clip.id: sum(part.seconds for part in footage.parts_of(clip.excerpt))
        for clip in kept
        if footage.overlaps(clip.excerpt)
    }
    if sharing := sorted(shared_seconds, key=shared_seconds.__getitem__, reverse=True):
        remarks.append(f"some of the same footage stays in {some(sharing)}; remove that too if it must go")
    return remarks


def _remove_from_sets(folder: str, signers: list[str], listed: list[str], options: RemoveOptions) -> Removed:
    variants = variants_in(folder)
    sets = variants or [folder]
    manifests = list(map(read_manifest, sets))  # first, or `owning` would claim a folder that is no set
    (launch := BeamLauncher(options, sets)).check_submits()
    with ExitStack() as locks:
        purges = [_Purge(each, locks.enter_context(owning(each, "set"))) for each in sets]
        written = [clip for purge in purges for clip in purge.written]
        known: list[Clip] = [*written, *(clip for purge in purges for clip in purge.lost)]
        listed = list(map(id_matcher({clip.id for clip in known}), listed))
        # What was removed from an ancestor goes too, or the set would be stale for holding it.
        earlier, asked = Removals.from_any(sets, manifests[0].parents), Removals.of(signers, listed)
        _check_known(signers, listed, known, earlier)
        gone_ids = {clip.id for clip in known if asked.covers(clip) or earlier.covers(clip)}
        gone, kept = [clip for clip in known if clip.id in gone_ids], [c for c in written if c.id not in gone_ids]
        for purge in purges:
            if all(clip.id in gone_ids for clip in purge.written):
                raise UsageError(f"that is every clip of {purge.folder}; delete the folder instead")
        staying = [clip for clip in known if clip.id not in gone_ids]
        removals = _with_footage(earlier | asked, gone, staying, purges[0])
        notes = _remarks(signers, gone, kept, removals)
        for purge in purges:
            removals.save(purge.folder, is_unfinished=True)
        if variants:
            _unlist(storage.join(folder, SCENE_LIST), removals)
        notes += [note for purge in purges for note in purge.carry_out(removals, gone_ids, launch)]
    if not variants and manifests[0].settings.swap:
        notes.append("list.json and any other variants still have them; give the OUT of scenes as SET to reach those")
    return Removed(len({c.id for c in written} & gone_ids), len({clip.id for clip in kept}), notes)


def _remove_from_run(run: str, removals: Removals) -> Removed:
    """A run does not list its clips, so no name can be checked."""
    notes = ["its weights cannot forget: if it was trained on them, delete it and train again without them"]
    with locked(run):
        removals = removals | Removals.read(run)
        removals.save(run)
        purged = purge_run(run, removals)
    return Removed(purged, 0, notes, is_of_run=True)


@command(RemoveOptions)
def remove(options: RemoveOptions) -> Removed:
    """Purge the clips of each `signer`, and those named in the file `ids`, from the set or the run at `path`.

    The OUT of `scenes` stands for all its variants, and their list.
    """
    signers = [composed(name) for name in ([options.signer] if isinstance(options.signer, str) else options.signer)]
    listed = _read_ids(options.ids) if options.ids else []
    if not signers and not listed:
        raise UsageError("say what to remove, with --signer NAME or --ids FILE")
    folder = storage.locate(options.path)
    if any(storage.find(storage.join(folder, name)) for name in (RUN_RECORD, RUN_CALL)):
        return _remove_from_run(folder, Removals.of(signers, listed))
    return _remove_from_sets(folder, signers, listed, options)
