"""`signreel remove` takes a signer or some clips out of a set or out of a training run's report, for good.

The removals are a saved record of what was taken out, which keeps reruns from bringing it back. An excerpt says which
stretch of which recording a clip shows. A variant is one of the sets that `signreel scenes` writes.
"""

import io
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace

from signreel import storage
from signreel.arguments import command
from signreel.backgrounds.scene_list import SceneList
from signreel.datasets.record import ClipRecord, as_on_disk, composed, id_matcher, printable
from signreel.datasets.recordings import with_excerpts
from signreel.datasets.sheets import read_text
from signreel.errors import UsageError
from signreel.options import RemoveOptions
from signreel.pipeline.purge_set import OwnedSet, purge_set
from signreel.pipeline.purge_table import purge_table
from signreel.sets import legacy
from signreel.sets.excerpts import Timeline
from signreel.sets.fates import Lost
from signreel.sets.folder import SCENE_LIST, variants_in
from signreel.sets.manifest import read_manifest
from signreel.sets.ownership import locked, owning
from signreel.sets.removals import Removals, recordings_of
from signreel.sets.run_record import RUN_CALL, RUN_RECORD
from signreel.sets.shards import Entry
from signreel.transforms.engine import Engine
from signreel.wording import counted, folded, some

_NAMED_SIGNERS = 8  # a message lists at most this many

KnownClip = Entry | Lost  # a set knows a clip by its row, or as one that was rejected


@dataclass(frozen=True)
class Removed:
    """Says what `remove` did."""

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

    __repr__ = __str__  # for notebooks


@command(RemoveOptions)
def remove(options: RemoveOptions) -> Removed:
    """Purge the clips of each `signer`, and those named in the file `ids`, from the set or the run at `path`.

    The OUT of `scenes` stands for all its variants, and their list.
    """
    signers = [composed(name) for name in storage.listed(options.signer)]
    ids = _read_ids(options.ids) if options.ids else []
    if not signers and not ids:
        raise UsageError("say what to remove, with --signer NAME or --ids FILE")
    folder = storage.locate(options.path)
    if any(storage.find(storage.join(folder, name)) for name in (RUN_RECORD, RUN_CALL)):
        return _remove_from_run(folder, Removals.of(signers, ids))
    return _remove_from_sets(folder, signers, ids, Engine.of(options))


def _read_ids(file: storage.PathLike) -> list[str]:
    ((location, _),) = storage.located(file, "--ids")
    lines = io.StringIO(read_text(location), newline=None)
    ids = [line.strip() for line in lines if line.strip()]
    if not ids:
        raise UsageError(f"--ids {location} is empty; it should have one id on each line")
    return ids


def _remove_from_run(run: str, removals: Removals) -> Removed:
    """Purge a run's report and crops. A run does not list its clips, so a mistyped name goes unnoticed."""
    from signreel.pipeline.purge_run import purge_run  # imported late, since sets do not need it

    with locked(run):
        removals = removals | Removals.read(run)
        removals.save(run)
        purged = purge_run(run, removals)
    note = "its weights cannot forget: if it was trained on them, delete it and train again without them"
    return Removed(purged, 0, [note], is_of_run=True)


def _remove_from_sets(folder: str, signers: list[str], ids: list[str], engine: Engine) -> Removed:
    """Purge the set in `folder`, or each variant there if it is the OUT of `scenes`."""
    variants = variants_in(folder)
    folders = variants or [folder]
    # The manifests are read first. Otherwise `owning` would claim a folder that is not a set.
    manifests = list(map(read_manifest, folders))
    engine.check_can_work_in(folders)
    engine.refuse_beam_dry_run()

    with ExitStack() as locks:
        sets = [OwnedSet.read(path, locks.enter_context(owning(path, "set"))) for path in folders]
        written = [entry for owned in sets for entry in owned.entries]
        known: list[KnownClip] = [*written, *(clip for owned in sets for clip in owned.lost)]
        ids = list(map(id_matcher({clip.id for clip in known}), ids))
        asked = Removals.of(signers, ids)
        # What was removed from an ancestor set is removed here too. Otherwise this set would count as stale.
        earlier = Removals.from_any(folders, manifests[0].parents)
        _check_known(signers, ids, known, earlier)

        gone_ids = {clip.id for clip in known if asked.covers(clip) or earlier.covers(clip)}
        _check_leaves_some(sets, gone_ids)
        gone = [clip for clip in known if clip.id in gone_ids]
        staying = [clip for clip in known if clip.id not in gone_ids]
        removals = _with_footage(earlier | asked, gone, sets[0])
        sharing = [clip for clip in staying if removals.overlaps(clip.excerpt)]
        removals = removals.with_neighbours([*sharing, *_originals_of(sharing, sets[0])]).with_namesakes(staying)
        notes = _spelling_notes(signers, gone) + _shared_footage_notes(sharing, removals)

        # Every variant is marked before any is changed, so that after a kill no unpurged variant looks purged.
        for owned in sets:
            removals.save(owned.folder, is_unfinished=True)
        if variants:
            _unlist(storage.join(folder, SCENE_LIST), removals)
        staying_ids = {clip.id for clip in staying}
        for owned in sets:
            notes += purge_table(owned.folder, removals, gone_ids, staying_ids)
            notes += purge_set(owned, removals, gone_ids, engine)

    if not variants and manifests[0].settings.swap:
        notes.append("list.json and any other variants still have them; give the OUT of scenes as SET to reach those")
    written_ids = {entry.id for entry in written}
    return Removed(len(written_ids & gone_ids), len(written_ids - gone_ids), notes)


def _check_known(signers: Sequence[str], ids: list[str], known: Sequence[KnownClip], earlier: Removals) -> None:
    """Refuse a name that the set never had. A mistyped one must not look like a successful removal."""
    known_signers = sorted({clip.signer for clip in known if clip.signer})
    for signer in signers:
        if folded(signer) not in map(folded, known_signers) and not earlier.covers_signer(signer):
            there = "it names no signers, so use --ids"
            if known_signers:
                there = f"it has {some(known_signers, _NAMED_SIGNERS)}"
            raise UsageError(f"the set has no signer {signer!r}; {there}")
    known_ids = {clip.id for clip in known}
    if unknown := [clip_id for clip_id in ids if clip_id not in known_ids and not earlier.covers_id(clip_id)]:
        raise UsageError(f"the set has no clip with the id {some(unknown)}; nothing was removed")


def _check_leaves_some(sets: Sequence[OwnedSet], gone_ids: set[str]) -> None:
    for owned in sets:
        if all(entry.id in gone_ids for entry in owned.entries):
            raise UsageError(f"that is every clip of {owned.folder}; delete the folder instead")


def _with_footage(removals: Removals, gone: Sequence[KnownClip], owned: OwnedSet) -> Removals:
    """Return the removals with the `gone` clips' footage added, and the paths of its recordings."""
    originals = _originals_of(gone, owned)
    of_originals = [(printable(clip.path), clip.excerpt.recording) for clip in originals]
    removals = removals.with_clips([*gone, *originals])
    return removals.with_paths(owned.manifest.source_root, [*recordings_of(gone), *of_originals])


def _originals_of(clips: Sequence[KnownClip], owned: OwnedSet) -> list[ClipRecord]:
    """Return the clips with excerpts read from their original files, or nothing if the set's rows have true ones."""
    if not legacy.has_stand_in_excerpts(owned.entries):
        return []
    ids = {clip.id for clip in clips}
    records = []
    for entry in owned.entries:
        if entry.id in ids:
            path = as_on_disk(entry.path)
            records.append(ClipRecord(entry.id, "", "", path, start=entry.excerpt.start, end=entry.excerpt.end))
    return with_excerpts(owned.manifest.source_root, records)


def _spelling_notes(signers: list[str], gone: Sequence[KnownClip]) -> list[str]:
    """Return a note on the other spellings of the signers' names that are removed too, if there are any."""
    folded_names = set(map(folded, signers))
    spellings = {clip.signer for clip in gone if clip.signer and folded(clip.signer) in folded_names}
    if others := sorted(spellings.difference(signers)):
        return [f"that includes {some(others, _NAMED_SIGNERS)}, which differs only in case or spacing"]
    return []


def _shared_footage_notes(sharing: Sequence[KnownClip], removals: Removals) -> list[str]:
    """Return a note on the rows among `sharing`, which show removed footage. Those that show most come first."""
    footage = Timeline(removals.excerpts)
    rows = [clip for clip in sharing if isinstance(clip, Entry)]
    seconds = {row.id: sum(part.seconds for part in footage.parts_of(row.excerpt)) for row in rows}
    if ids := sorted(seconds, key=seconds.__getitem__, reverse=True):
        return [f"some of the same footage stays in {some(ids)}; remove that too if it must go"]
    return []


def _unlist(location: str, removals: Removals) -> None:
    """Take the removed clips out of the list of scenes at `location`."""
    scene_list = SceneList.read(location)
    variants = {}
    for name, clips in scene_list.variants.items():
        variants[name] = [clip for clip in clips if not removals.covers_id(clip.id)]
    replace(scene_list, variants=variants).save(location)
