"""`signreel verify`: is a set whole, current, and free of leaks between its splits?"""

import hashlib
import posixpath
from collections import Counter, defaultdict
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from signreel import storage
from signreel.arguments import command
from signreel.errors import Shortfall, SignreelError, UsageError
from signreel.media.images import decode_image
from signreel.options import VerifyOptions
from signreel.sets.columns import Column, Row, picture_files
from signreel.sets.fates import Removals, read_lost, rejected
from signreel.sets.folder import EXPORT, MANIFEST, POSE_FOLDER, REJECTS, has_tfrecords, variants_in
from signreel.sets.manifest import Export, Manifest, Parent, Shard, read_export, read_manifest
from signreel.sets.shards import columns_of, read_rows
from signreel.storage.records import as_json
from signreel.wording import counted, some

_MOST_LINES = 20  # of each kind
_THREADS = 4


@dataclass
class Verification:
    clips: int = 0
    damage: list[str] = field(default_factory=list)
    stale: list[str] = field(default_factory=list)
    leaks: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    def add(self, other: "Verification", name: str) -> None:
        self.clips += other.clips
        for kind in ("damage", "stale", "leaks", "notes"):
            getattr(self, kind).extend(f"{name}: {text}" for text in getattr(other, kind))

    def __str__(self) -> str:
        lines = [] if self.damage else [f"intact: {counted(self.clips, 'clip')}"]
        for kind, found in (
            ("damaged", self.damage),
            ("stale", self.stale),
            ("leak", self.leaks),
            ("note", self.notes),
        ):
            more = [f"and {len(found) - _MOST_LINES:,} more"] if len(found) > _MOST_LINES else []
            lines += [f"{kind}: {text}" for text in found[:_MOST_LINES] + more]
        return "\n".join(lines)


class VerificationFailed(Shortfall):
    """Its summary is the Verification."""


class _Seen(NamedTuple):
    id: str
    split: str
    signer: str | None
    frames: int
    pixels: bytes  # a hash


def _file_damage(folder: str, name: str, sha256: str) -> list[str]:
    if storage.has_sha256(location := storage.join(folder, name), sha256):
        return []
    return [
        f"{name} does not have the hash that it was written with" if storage.find(location) else f"{name} is missing"
    ]


def _row_damage(row: Row, shard: Shard, columns: list[Column]) -> str | None:
    if row["split"] != shard.split:
        return f"is of the split {row['split']!r}"
    if len(row["times"]) != row["num_frames"]:
        return f"does not have {row['num_frames']} times"
    if lacking := [column.name for column in columns if column.name not in row]:
        return f"lacks the column {lacking[0]}"
    for whole, column, stored in ((each, *leaf) for each in columns for leaf in each.leaves(row[each.name])):
        files = column.codec.files(stored) if column.codec and column.codec.files else None
        if (whole.fields or files is not None) and len(stored if files is None else files) != row["num_frames"]:
            return f"does not have {row['num_frames']} frames in {whole.name}"
        try:
            if len({decode_image(content).shape for content in files or ()}) > 1:
                return "has images of several sizes"
        except ValueError:
            return "has an image that does not decode"
    return None


def _check_shard(folder: str, manifest: Manifest, shard: Shard) -> tuple[list[str], list[_Seen]]:
    damage, seen = _file_damage(folder, shard.file, shard.sha256), list[_Seen]()
    if damage:
        return damage, seen
    try:
        columns = columns_of(folder, manifest, shard)
        for row in read_rows(folder, shard):
            if fault := _row_damage(row, shard, columns):
                damage.append(f"{shard.file}: the clip {row['id']!r} {fault}")
            shown = (
                picture_files(row["frames"]) if "frames" in row else [as_json([row["source"]["sha256"], row["times"]])]
            )
            pixels = hashlib.sha256(b"".join(shown)).digest()
            seen.append(_Seen(row["id"], row["split"], row["signer"], row["num_frames"], pixels))
    except SignreelError as error:
        damage.append(str(error))
    return damage, seen


def _count_damage(folder: str, manifest: Manifest, seen: list[_Seen]) -> Iterator[str]:
    counts = manifest.counts
    if not storage.find(storage.join(folder, REJECTS)):
        yield f"{REJECTS} is missing"
        return
    rejects, clips = len(rejected(read_lost(folder, manifest))), Counter(clip.split for clip in seen)
    for what, found, stated in (
        ("written clips", len(seen), counts.written),
        ("frames", sum(clip.frames for clip in seen), counts.frames),
        ("rejected clips", rejects, counts.rejected),
        ("planned clips", len(seen) + rejects, counts.planned),
        *((f"{name} clips", clips[name], split["written"]) for name, split in counts.splits.items()),
    ):
        if found != stated:
            yield f"{MANIFEST} counts {stated:,} {what}, but there are {found:,}"
    if twice := [clip_id for clip_id, count in Counter(clip.id for clip in seen).items() if count > 1]:
        yield f"more than one clip has the id {some(twice)}"


def _leaks(seen: list[_Seen]) -> Iterator[str]:
    signers: defaultdict[str, dict[str, None]] = defaultdict(dict)
    twins: defaultdict[bytes, dict[str, str]] = defaultdict(dict)
    for clip in seen:
        twins[clip.pixels].setdefault(clip.split, clip.id)
        if clip.signer:
            signers[clip.signer][clip.split] = None
    for ids in twins.values():
        if len(ids) > 1:
            yield " and ".join(f"{clip_id!r} in {split}" for split, clip_id in ids.items()) + " are identical clips"
    for signer, splits in signers.items():
        if len(splits) > 1:
            yield f"the signer {signer!r} is in {' and '.join(splits)}"


def _check_parent(parent: Parent, found: Verification) -> None:
    with suppress(SignreelError, OSError):
        if read_manifest(parent.location).fingerprint != parent.fingerprint:
            found.stale.append(f"it was made from {parent.location}, which has changed since; make it again")
        return
    found.notes.append(f"it was made from {parent.location}, which cannot be read, so it may be stale")


def _check_set(folder: str, export: Export | None, found: Verification) -> None:
    manifest, seen = read_manifest(folder), list[_Seen]()
    with ThreadPoolExecutor(_THREADS) as threads:
        for damage, clips in threads.map(lambda shard: _check_shard(folder, manifest, shard), manifest.shards):
            found.damage += damage
            seen += clips
    if not found.damage:
        found.damage += _count_damage(folder, manifest, seen)
    found.clips, found.leaks = len(seen), list(_leaks(seen))
    removals = Removals.read(folder)
    if left := [clip.id for clip in seen if removals.covers(clip.id, clip.signer)]:
        found.stale.append(f"it still holds {some(left)}, since signreel remove did not finish; run that again")
    if manifest.parent:
        _check_parent(manifest.parent, found)
    if export and export.parent.fingerprint != manifest.fingerprint:
        found.stale.append("its TFRecord files are older than its shards; export it again")


def _check(folder: str) -> Verification:
    export, found = read_export(folder), Verification()
    if storage.find(storage.join(poses := storage.join(folder, POSE_FOLDER), EXPORT)):
        found.add(replace(_check(poses), clips=0, notes=[]), POSE_FOLDER)
    if export and not storage.find(storage.join(folder, MANIFEST)):
        found.clips = export.clips
        _check_parent(export.parent, found)
    else:
        try:
            _check_set(folder, export, found)
        except UsageError as error:
            # What is there but no set is damage; a path that leads nowhere is a wrong call.
            raise (SignreelError(str(error)) if storage.find(folder) else error) from None
    for name, sha256 in export.sha256.items() if export else ():
        found.damage += _file_damage(folder, name, sha256)
    if not export and has_tfrecords(folder):
        found.damage.append(f"it has TFRecord files but no {EXPORT}; export it again")
    return found


@command(VerifyOptions)
def verify(options: VerifyOptions) -> Verification:
    """Check a set, an export or the OUT of `scenes`. Raises VerificationFailed if it is damaged or stale."""
    variants = variants_in(folder := storage.locate(options.path))
    found = Verification() if variants else _check(folder)
    for variant in variants:
        found.add(_check(variant), posixpath.basename(variant))
    if found.damage or found.stale:
        raise VerificationFailed(f"damaged: {found.damage[0]}" if found.damage else f"stale: {found.stale[0]}", found)
    return found
