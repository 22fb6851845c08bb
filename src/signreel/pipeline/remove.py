"""`signreel remove`: takes a signer or some clips out of a set, for good."""

import io
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace

from signreel import storage
from signreel.backgrounds.scene_list import SceneList, variants_in
from signreel.datasets.record import composed
from signreel.datasets.sheets import read_text
from signreel.errors import UsageError
from signreel.pipeline.purge import Purge
from signreel.sets.fates import Removals
from signreel.sets.folder import SCENE_LIST
from signreel.sets.manifest import read_manifest
from signreel.sets.ownership import owning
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


def remove(path: storage.PathLike, *, signer: str | Sequence[str] = (), ids: storage.PathLike | None = None) -> Removed:
    """Purge the clips of each `signer`, and those named in the file `ids`, from the set at `path`.

    The OUT of `scenes` stands for all its variants, and their list.
    """
    signers = [composed(name) for name in ([signer] if isinstance(signer, str) else signer)]
    listed = _read_ids(ids) if ids else []
    if not signers and not listed:
        raise UsageError("say what to remove, with --signer NAME or --ids FILE")
    folder = storage.locate(path)
    variants = variants_in(folder)
    sets = variants or [folder]
    manifests = list(map(read_manifest, sets))  # first, or `owning` would claim a folder that is no set
    with ExitStack() as locks:
        purges = [Purge(each, locks.enter_context(owning(each, "set"))) for each in sets]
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
