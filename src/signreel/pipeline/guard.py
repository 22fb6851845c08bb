"""These checks keep a run from losing what OUT holds, and from bringing back what `remove` took out.

OUT is the run's output folder, and `held` is the inventory of what is already there.
"""

import posixpath
from collections.abc import Collection
from dataclasses import dataclass, replace

from signreel import storage
from signreel.datasets.native_set import media_key
from signreel.datasets.record import Corpus, printable
from signreel.datasets.withdrawals import apply_removals
from signreel.errors import RETRIED_REASONS, Reason, SignreelError, UsageError
from signreel.media.video import without_media_extension
from signreel.options import RunOptions
from signreel.pipeline.inventory import Inventory
from signreel.sets.fates import Lost
from signreel.sets.folder import NOTED_SETTINGS
from signreel.sets.manifest import Manifest
from signreel.sets.removals import Removals
from signreel.sets.shards import Entry
from signreel.settings import Settings
from signreel.stages.graph import Graph
from signreel.stages.registry import unused_settings
from signreel.storage.records import read_cached, write_record
from signreel.wording import counted, some

# No setting causes these rejections, so --overwrite does not permit dropping a stored clip for one of them.
_ACCIDENTS = (*RETRIED_REASONS, Reason.MISSING, Reason.UNREADABLE, Reason.NO_VIDEO, Reason.CHANGED)


@dataclass(frozen=True)
class Admitted:
    """Says what a run may write into OUT, and what it must not lose."""

    corpus: Corpus  # without the removed clips and frames
    removals: Removals
    protected_ids: list[str]  # the clips that OUT holds, and that the run is not allowed to drop


def admit(
    held: Inventory, corpus: Corpus, settings: Settings, graph: Graph, removals: Removals, options: RunOptions
) -> Admitted:
    """Take the `removals` out of the corpus. Raise UsageError if a run on the rest would lose what OUT holds."""
    # A shard that is gone or unreadable has nothing to lose.
    entries = [entry for index in held.committed for entry in index.entries]
    admission = apply_removals(corpus.root, corpus.clips, removals, {entry.excerpt.recording for entry in entries})
    if not admission.allowed:
        raise UsageError(f"every clip of SOURCE was taken out of {held.out} with signreel remove")
    notes = corpus.notes + admission.notes
    allowed = replace(corpus, clips=admission.allowed, notes=notes, lost=removals.allowed(corpus.lost))

    is_other_source = _is_other_source(held.manifest, entries, corpus)
    if not options.overwrite:
        _check_settings(held, settings)
        if is_other_source:
            _check_has_only_moved(held, entries, corpus)
    if not options.prune:
        _check_keeps_columns(held, graph)

    protected_ids = []
    if not (options.prune or (options.overwrite and is_other_source)):
        removed_by_name = set(admission.named)
        protected_ids = [entry.id for entry in admission.removals.allowed(entries) if entry.id not in removed_by_name]
    if protected_ids:
        _check_keeps_clips(held.out, protected_ids, allowed, set(admission.overlapping))
    return Admitted(allowed, admission.removals, protected_ids)


def note_settings(out: str, settings: Settings) -> None:
    """Record a run's settings before it starts, so that its shards are guarded even if it never finishes."""
    # The splits are left out, since they affect no picture and may name a signer who is later removed.
    write_record(storage.join(out, NOTED_SETTINGS), replace(settings, splits=None))


def check_can_commit(
    held: Inventory,
    admitted: Admitted,
    rejects: list[Lost],
    failure: str | None,
    options: RunOptions,
    *,
    has_clips: bool,
) -> None:
    """Raise if the run's result must not replace the set in OUT. `failure` says why it has too many rejects, if so."""
    left_as_it_was = SignreelError(f"{failure}; {held.out} is left as it was")
    if failure and held.manifest and (options.overwrite or options.prune):
        raise left_as_it_was

    protected_ids = set(admitted.protected_ids)
    dropped = [clip for clip in rejects if clip.id in protected_ids]
    if options.overwrite:
        dropped = [clip for clip in dropped if clip.reason in _ACCIDENTS]
    if dropped:
        retry = ", or run it again to retry them" if dropped[0].reason in RETRIED_REASONS else ""
        ids = [clip.id for clip in dropped]
        raise _refusal_to_drop(held.out, ids, "would now be rejected", f"{retry} ({dropped[0].detail})")

    if failure and held.manifest and not has_clips:
        raise left_as_it_was


def _is_other_source(old: Manifest | None, entries: list[Entry], corpus: Corpus) -> bool:
    """Say whether the set in OUT seems to have been made from a different corpus."""
    if old and not _has_same_origin(old, corpus):
        return True
    return _only_ids_agree(entries, corpus)


def _has_same_origin(old: Manifest, corpus: Corpus) -> bool:
    """Say whether the set and the corpus share a parent set or, if neither has parents, a source folder."""
    if old.parents or corpus.parents:
        locations = {parent.location for parent in old.parents}
        return any(parent.location in locations for parent in corpus.parents)
    return old.source_root == corpus.root


def _only_ids_agree(entries: list[Entry], corpus: Corpus) -> bool:
    """Say whether the corpus shares ids but no files with the set, as a second filming of a word list would."""
    held_paths = {without_media_extension(entry.path) for entry in entries if entry.path}
    if corpus.parents or not held_paths:
        return False
    held_ids = {entry.id for entry in entries}
    paths = (without_media_extension(printable(clip.path)) for clip in corpus.clips)
    return held_paths.isdisjoint(paths) and not held_ids.isdisjoint(clip.id for clip in corpus.clips)


def _check_settings(held: Inventory, settings: Settings) -> None:
    """Refuse settings that differ from those of OUT's set, or of an unfinished run there, which may be days of work."""
    before = None
    ignored: Collection[str] = ()
    if held.manifest:
        before = held.manifest.settings
        ignored = unused_settings(before, [column.name for column in held.manifest.columns])
    elif held.uncommitted:
        before = read_cached(storage.join(held.out, NOTED_SETTINGS), Settings)

    changes = before.differences(settings, ignored) if before else []
    if changes:
        raise UsageError(f"{held.out} was made with {'; '.join(changes)}; name another OUT, or pass --overwrite")


def _check_has_only_moved(held: Inventory, entries: list[Entry], corpus: Corpus) -> None:
    """Refuse a corpus from elsewhere that matches none of the set's rows. One that has only moved still matches."""
    if not held.manifest or not entries:
        return
    held_media = {entry.media_key for entry in entries}
    if not held_media.isdisjoint(map(media_key, corpus.clips)):
        return

    if parents := [posixpath.basename(parent.location) for parent in held.manifest.parents]:
        origin = f"was made from {some(parents)}"
    else:
        origin = f"was made from other files, in {held.manifest.source_root}"
    if corpus.curation:
        raise UsageError(
            f"the last folder is OUT, and {held.out} is a set that {origin}; "
            "to merge it, add a new OUT after it, or to replace it, pass --overwrite"
        )
    raise UsageError(f"{held.out} {origin}; name another OUT, or pass --overwrite")


def _check_keeps_columns(held: Inventory, graph: Graph) -> None:
    if not held.manifest or not held.committed:
        return
    optional = [column.name for column in held.manifest.columns if column.is_optional]
    if dropped := [name for name in optional if name not in graph.keys]:
        wanted = ",".join(dict.fromkeys([*optional, *graph.optional_columns]))
        holds = f"{held.out} holds {' and '.join(dropped)}, which this run would drop"
        raise UsageError(f"{holds}; pass --keep {wanted}, or --prune")


def _check_keeps_clips(out: str, protected_ids: list[str], corpus: Corpus, overlapping: set[str]) -> None:
    """Refuse a run that lacks a protected clip. `overlapping` are the clips left out for showing removed frames."""
    present = {clip.id for clip in corpus.clips if clip.stamp != storage.MISSING}
    lacking = [clip_id for clip_id in protected_ids if clip_id not in present]
    if showing_removed := [clip_id for clip_id in lacking if clip_id in overlapping]:
        raise _refusal_to_drop(out, showing_removed, "would now show frames that signreel remove took out")
    if lacking:
        raise _refusal_to_drop(out, lacking, "this run would lack")


def _refusal_to_drop(out: str, ids: list[str], why: str, more_advice: str = "") -> UsageError:
    clips = counted(len(ids), "clip")
    return UsageError(f"{out} holds {clips} that {why} ({some(ids)}); pass --prune to drop them{more_advice}")
