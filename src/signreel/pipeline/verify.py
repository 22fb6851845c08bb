"""`signreel verify` checks that a set or an export is whole and current.

It also reports leaks, such as footage that is in both the training and the test split, but those do not make it fail.
An export is a copy of a set in another format. A set's ancestors are the sets that it was made from, directly or not.
"""

import hashlib
import posixpath
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import partial

from signreel import storage
from signreel.arguments import command
from signreel.auditing.record import Verdict
from signreel.errors import Shortfall, SignreelError, UsageError
from signreel.exports import exporter, folder_in, record_of
from signreel.options import EXPORT_FORMATS, VerifyOptions
from signreel.sets.columns import Column, Row
from signreel.sets.fates import Lost, read_lost, rejected
from signreel.sets.folder import EXPORT, MANIFEST, REJECTS, variants_in
from signreel.sets.kinds.pictures import pictures_in
from signreel.sets.leaks import Leaks, twins, unlearnable_labels
from signreel.sets.manifest import Export, Manifest, Parent, Shard, ancestors, read_export, read_manifest
from signreel.sets.metadata import unpublishable
from signreel.sets.ownership import export_kind
from signreel.sets.removals import Removals
from signreel.sets.shards import Entry, read_index, read_rows
from signreel.storage.records import as_json
from signreel.wording import counted, first_few, some

_MOST_LINES = 20  # at most this many findings are printed under each heading
_THREADS = 4

_HashedClip = tuple[bytes, Entry]  # a hash of what a clip shows, and the clip


@dataclass
class Verification:
    """Holds the result of `verify`: how many clips it checked, and a line for each finding."""

    clips: int = 0
    damage: list[str] = field(default_factory=list)
    stale: list[str] = field(default_factory=list)
    leaks: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    audit: list[str] = field(default_factory=list)  # what the set's last audit found, or that it has had none

    def _by_heading(self) -> dict[str, list[str]]:
        return {
            "damaged": self.damage,
            "stale": self.stale,
            "leak": self.leaks,
            "note": self.notes,
            "audit": self.audit,
        }

    def add(self, other: "Verification", name: str = "") -> None:
        """Add another verification's findings. Those of a subfolder get its `name` in front."""
        self.clips += other.clips
        prefix = f"{name}: " if name else ""
        for heading, findings in self._by_heading().items():
            findings.extend(prefix + text for text in other._by_heading()[heading])

    def __str__(self) -> str:
        # "Intact" speaks only of damage. An intact set may still be stale.
        lines = [] if self.damage else [f"intact: {counted(self.clips, 'clip')}"]
        for heading, findings in self._by_heading().items():
            lines += [f"{heading}: {text}" for text in first_few(findings, _MOST_LINES)]
        return "\n".join(lines)

    __repr__ = __str__  # for notebooks


class VerificationFailed(Shortfall):
    """Something is damaged or stale. The error's `summary` is the Verification."""


def _file_damage(folder: str, name: str, sha256: str) -> list[str]:
    """Return a line if the file is missing or has another hash, and otherwise none."""
    location = storage.join(folder, name)
    if storage.has_sha256(location, sha256):
        return []
    if not storage.find(location):
        return [f"{name} is missing"]
    return [f"{name} does not have the hash that it was written with"]


def _frames_damage(row: Row, column: Column) -> str | None:
    """Say what is wrong with a clip's value of a per-frame column, if anything is. This decodes every picture."""
    stored = row[column.name]
    try:
        counts = [0] if stored is None else list(column.kind.frame_counts(stored))
    except (ValueError, OSError):
        return "has an image that does not decode"
    if any(count != row["num_frames"] for count in counts):
        return f"does not have {row['num_frames']} frames in {column.name}"
    return None


def _row_damage(row: Row, shard: Shard, columns: list[Column]) -> str | None:
    """Say what is wrong with a clip, if anything is. The text is to be put after the clip's name."""
    if row["split"] != shard.split:
        return f"is of the split {row['split']!r}"
    if len(row["times"]) != row["num_frames"]:
        return f"does not have {row['num_frames']} times"
    if lacking := [column.name for column in columns if column.name not in row]:
        return f"lacks the column {lacking[0]}"
    faults = (_frames_damage(row, column) for column in columns if column.per_frame)
    return next(filter(None, faults), None)


def _content_hash(row: Row) -> bytes:
    """Hash what a clip shows: its frames, or if it has none, the hash of its video and its frames' times."""
    if "frames" in row:
        content = b"".join(pictures_in(row["frames"]).files)
    else:
        content = as_json([row["source"]["sha256"], row["times"]])
    return hashlib.sha256(content).digest()


def _check_shard(folder: str, columns: list[Column], shard: Shard) -> tuple[list[str], list[_HashedClip]]:
    """Return a line for each fault in a shard, and each clip that could be read with the hash of its content."""
    damage = _file_damage(folder, shard.file, shard.sha256)
    if damage:
        return damage, []
    hashed_clips = []
    try:
        for entry, row in zip(read_index(folder, shard).entries, read_rows(folder, shard), strict=True):
            if fault := _row_damage(row, shard, columns):
                damage.append(f"{shard.file}: the clip {row['id']!r} {fault}")
            hashed_clips.append((_content_hash(row), entry))
    except SignreelError as error:
        damage.append(str(error))
    return damage, hashed_clips


def _wrong_counts(folder: str, manifest: Manifest, clips: list[Entry]) -> Iterator[str]:
    """Yield a line for each of the manifest's counts that is wrong, and one if any id repeats."""
    if not storage.find(storage.join(folder, REJECTS)):
        yield f"{REJECTS} is missing"
        return
    stated = manifest.counts
    rejects = len(rejected(read_lost(folder, manifest)))
    comparisons = [
        ("written clips", stated.written, len(clips)),
        ("frames", stated.frames, sum(clip.num_frames for clip in clips)),
        ("rejected clips", stated.rejected, rejects),
        ("planned clips", stated.planned, len(clips) + rejects),
    ]
    clips_by_split = Counter(clip.split for clip in clips)
    for split, counts in stated.splits.items():
        comparisons.append((f"{split} clips", counts["written"], clips_by_split[split]))
    for what, stated_count, true_count in comparisons:
        if stated_count != true_count:
            yield f"{MANIFEST} counts {stated_count:,} {what}, but there are {true_count:,}"
    clips_by_id = Counter(clip.id for clip in clips)
    if repeated := [clip_id for clip_id, count in clips_by_id.items() if count > 1]:
        yield f"more than one clip has the id {some(repeated)}"


def _check_ancestors(parents: list[Parent]) -> Verification:
    """Check that the sets which something was made from, and their ancestors, are still as they were."""
    result = Verification()
    for ancestor, manifest in ancestors(parents):
        if ancestor in parents:
            origin = f"it was made from {ancestor.location}"
            remedy = "make it again"
        else:
            origin = f"it goes back to {ancestor.location}"
            remedy = "make the sets between, and then this one, again"
        if not manifest:
            result.notes.append(f"{origin}, which cannot be read, so it may be stale")
        elif manifest.fingerprint != ancestor.fingerprint:
            result.stale.append(f"{origin}, which has changed since; {remedy}")
        elif Removals.read(ancestor.location).is_unfinished:
            result.stale.append(f"{origin}, where signreel remove did not finish; run that again")
    return result


def _removed_clips_still_there(folder: str, manifest: Manifest, clips: list[Entry]) -> list[str]:
    """Return a line if the set may hold clips that were removed from it or from an ancestor, and otherwise none."""
    # A rejected clip counts too, since lost.json has its id and its signer.
    known: list[Entry | Lost] = [*clips, *read_lost(folder, manifest)]
    own = Removals.read(folder)
    if still_there := [clip.id for clip in known if own.covers(clip)]:
        return [f"it still holds {some(still_there)}, since signreel remove did not finish; run that again"]
    if own.is_unfinished:
        return ["it may still hold removed clips, since the last command did not finish; run that again"]
    inherited = Removals.from_any([folder], manifest.parents)
    if still_there := [clip.id for clip in known if inherited.covers(clip)]:
        return [f"it holds {some(still_there)}, removed from a set that it was made from; make it again"]
    return []


def _check_set(folder: str, manifest: Manifest) -> Verification:
    """Check a set's own files and its ancestors, and not the exports in its folder."""
    result = Verification()
    hashed_clips: list[_HashedClip] = []
    with ThreadPoolExecutor(_THREADS) as threads:
        for damage, in_shard in threads.map(partial(_check_shard, folder, manifest.columns), manifest.shards):
            result.damage += damage
            hashed_clips += in_shard
    clips = [clip for _, clip in hashed_clips]
    result.clips = len(clips)
    if not result.damage:
        result.damage += _wrong_counts(folder, manifest, clips)
    verdict = Verdict.of(folder, manifest, clips)
    result.leaks = list(dict.fromkeys([*twins(hashed_clips), *Leaks.among(clips).lines, *verdict.leaks]))
    result.add(_check_ancestors(manifest.parents))
    result.stale += _removed_clips_still_there(folder, manifest, clips)
    result.notes += unlearnable_labels(clips)
    if not result.damage:
        result.notes += unpublishable(manifest)
        result.audit = verdict.lines
    return result


def _check_export(folder: str, export: Export, enclosing_set: Manifest | None = None) -> Verification:
    """Check an export's files, and that it is current. `enclosing_set` is the set in whose folder it lies, if any."""
    result = Verification()
    if not export.parent.fingerprint:
        result.stale.append(f"its {export_kind(export.format)} is unfinished; export it again")
    elif not enclosing_set:
        result.add(_check_ancestors([export.parent]))
    elif export.parent.fingerprint != enclosing_set.fingerprint:
        result.stale.append(f"its {export_kind(export.format)} is older than its shards; export it again")
    for name, sha256 in export.sha256.items():
        result.damage += _file_damage(folder, name, sha256)
    return result


def _has_tfrecords(folder: str, manifest: Manifest) -> bool:
    """Say whether the set's folder has any of the files that its TFRecord export would have."""
    present = {entry.name for entry in storage.entries(folder)}
    return any(not present.isdisjoint(files) for files in exporter("tfrecord").paths(folder, manifest))


def _check_exports_in(folder: str, manifest: Manifest) -> Verification:
    """Check the exports that lie in a set's own folder."""
    result = Verification()
    for name in EXPORT_FORMATS:
        export_folder = folder_in(folder, name)
        if export := record_of(name, export_folder, folder):
            result.add(_check_export(export_folder, export, manifest), exporter(name).SUBFOLDER)
        elif name == "tfrecord" and _has_tfrecords(folder, manifest):
            result.damage.append(f"it has TFRecord files but no {EXPORT}; delete them, or export it again")
    return result


def _check_folder(folder: str) -> Verification:
    """Check a set with the exports in its folder, or an export that stands alone."""
    has_manifest = storage.find(storage.join(folder, MANIFEST))
    export = None if has_manifest else read_export(folder)
    if export:
        result = _check_export(folder, export)
        result.clips = export.clips
        return result
    try:
        manifest = read_manifest(folder)
    except UsageError as error:
        if storage.find(folder):  # the user named a real folder, so this is a failed check and not a usage error
            raise SignreelError(str(error)) from None
        raise
    result = _check_set(folder, manifest)
    result.add(_check_exports_in(folder, manifest))
    return result


@command(VerifyOptions)
def verify(options: VerifyOptions) -> Verification:
    """Check a set, an export, or all the variants that `scenes` wrote into one folder.

    It raises VerificationFailed if anything is damaged or stale, and SignreelError if the folder is none of those.
    """
    folder = storage.locate(options.path)
    variants = variants_in(folder)
    result = Verification() if variants else _check_folder(folder)
    for variant in variants:
        result.add(_check_folder(variant), posixpath.basename(variant))
    if result.damage:
        raise VerificationFailed(f"damaged: {result.damage[0]}", result)
    if result.stale:
        raise VerificationFailed(f"stale: {result.stale[0]}", result)
    return result
