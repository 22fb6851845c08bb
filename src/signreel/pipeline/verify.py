"""`signreel verify`: is a set whole, current, and free of leaks between its splits?"""

import hashlib
import posixpath
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field

from signreel import storage
from signreel.arguments import command
from signreel.errors import Shortfall, SignreelError, UsageError
from signreel.exports import exporter, folder_in, record_of
from signreel.options import EXPORT_FORMATS, VerifyOptions
from signreel.sets.columns import Column, Row, pictures_in
from signreel.sets.fates import Lost, read_lost, rejected
from signreel.sets.folder import EXPORT, MANIFEST, REJECTS, variants_in
from signreel.sets.leaks import leaks_in, twins, unlearnable_labels
from signreel.sets.manifest import Export, Manifest, Parent, Shard, ancestors, read_export, read_manifest
from signreel.sets.metadata import unpublishable
from signreel.sets.ownership import export_kind
from signreel.sets.removals import Removals
from signreel.sets.shards import Entry, columns_of, read_entries, read_index, read_rows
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


_Seen = tuple[bytes, Entry]  # a clip, with a hash of its pixels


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
        pictures = column.codec.pictures(stored) if column.codec and column.codec.pictures else None
        try:
            count = len(stored) if whole.fields and pictures is None else row["num_frames"]
            if (count if pictures is None else sum(1 for _ in pictures.stream())) != row["num_frames"]:
                return f"does not have {row['num_frames']} frames in {whole.name}"
        except (ValueError, OSError):
            return "has an image that does not decode"
    return None


def _check_shard(folder: str, manifest: Manifest, shard: Shard) -> tuple[list[str], list[_Seen]]:
    damage, seen = _file_damage(folder, shard.file, shard.sha256), list[_Seen]()
    if damage:
        return damage, seen
    try:
        columns, entries = columns_of(folder, manifest, shard), read_entries(folder, read_index(folder, shard))
        for entry, row in zip(entries, read_rows(folder, shard), strict=True):
            if fault := _row_damage(row, shard, columns):
                damage.append(f"{shard.file}: the clip {row['id']!r} {fault}")
            shown = (
                pictures_in(row["frames"]).files
                if "frames" in row
                else [as_json([row["source"]["sha256"], row["times"]])]
            )
            pixels = hashlib.sha256(b"".join(shown)).digest()
            seen.append((pixels, entry))
    except SignreelError as error:
        damage.append(str(error))
    return damage, seen


def _count_damage(folder: str, manifest: Manifest, seen: list[Entry]) -> Iterator[str]:
    counts = manifest.counts
    if not storage.find(storage.join(folder, REJECTS)):
        yield f"{REJECTS} is missing"
        return
    rejects, clips = len(rejected(read_lost(folder, manifest))), Counter(clip.split for clip in seen)
    for what, found, stated in (
        ("written clips", len(seen), counts.written),
        ("frames", sum(clip.num_frames for clip in seen), counts.frames),
        ("rejected clips", rejects, counts.rejected),
        ("planned clips", len(seen) + rejects, counts.planned),
        *((f"{name} clips", clips[name], split["written"]) for name, split in counts.splits.items()),
    ):
        if found != stated:
            yield f"{MANIFEST} counts {stated:,} {what}, but there are {found:,}"
    if twice := [clip_id for clip_id, count in Counter(clip.id for clip in seen).items() if count > 1]:
        yield f"more than one clip has the id {some(twice)}"


def _check_ancestors(parents: list[Parent], found: Verification) -> None:
    for parent, manifest in ancestors(parents):
        made = f"it was made from {parent.location}" if parent in parents else f"it goes back to {parent.location}"
        if not manifest:
            found.notes.append(f"{made}, which cannot be read, so it may be stale")
        elif manifest.fingerprint != parent.fingerprint:
            again = "it" if parent in parents else "the sets between, and then this one,"
            found.stale.append(f"{made}, which has changed since; make {again} again")
        elif Removals.read(parent.location).is_unfinished:
            found.stale.append(f"{made}, where signreel remove did not finish; run that again")


def _check_removed(folder: str, manifest: Manifest, clips: list[Entry], found: Verification) -> None:
    known: list[Entry | Lost] = [*clips, *read_lost(folder, manifest)]
    own, inherited = Removals.read(folder), Removals.from_any([folder], manifest.parents)
    if left := [clip.id for clip in known if own.covers(clip)]:
        found.stale.append(f"it still holds {some(left)}, since signreel remove did not finish; run that again")
    elif own.is_unfinished:
        found.stale.append("it may still hold removed clips, since the last command did not finish; run that again")
    elif left := [clip.id for clip in known if inherited.covers(clip)]:
        found.stale.append(f"it holds {some(left)}, removed from a set that it was made from; make it again")


def _check_set(folder: str, found: Verification) -> Manifest:
    manifest, seen = read_manifest(folder), list[_Seen]()
    with ThreadPoolExecutor(_THREADS) as threads:
        for damage, its in threads.map(lambda shard: _check_shard(folder, manifest, shard), manifest.shards):
            found.damage += damage
            seen += its
    clips = [clip for _, clip in seen]
    if not found.damage:
        found.damage += _count_damage(folder, manifest, clips)
    found.clips, found.leaks = len(clips), list(dict.fromkeys([*twins(seen), *leaks_in(clips)]))
    _check_ancestors(manifest.parents, found)
    _check_removed(folder, manifest, clips, found)
    found.notes += [*unlearnable_labels(clips), *([] if found.damage else unpublishable(manifest))]
    return manifest


def _check_export(folder: str, export: Export, found: Verification, held_by: Manifest | None = None) -> None:
    """`held_by` is the set whose folder it lies in."""
    if not export.parent.fingerprint:
        found.stale.append(f"its {export_kind(export.format)} is unfinished; export it again")
    elif not held_by:
        _check_ancestors([export.parent], found)
    elif export.parent.fingerprint != held_by.fingerprint:
        found.stale.append(f"its {export_kind(export.format)} is older than its shards; export it again")
    for name, sha256 in export.sha256.items():
        found.damage += _file_damage(folder, name, sha256)


def _has_tfrecords(folder: str, manifest: Manifest) -> bool:
    files = (file for its in exporter("tfrecord").paths(folder, manifest) for file in its)
    return not {entry.name for entry in storage.entries(folder)}.isdisjoint(files)


def _check(folder: str) -> Verification:
    found = Verification()
    if not storage.find(storage.join(folder, MANIFEST)) and (export := read_export(folder)):
        found.clips = export.clips
        _check_export(folder, export, found)
        return found
    try:
        manifest = _check_set(folder, found)
    except UsageError as error:
        # What is there but no set is damage; a path that leads nowhere is a wrong call.
        raise (SignreelError(str(error)) if storage.find(folder) else error) from None
    for name in EXPORT_FORMATS:
        its_folder = folder_in(folder, name)
        its = found if its_folder == folder else Verification()
        if inside := record_of(name, its_folder, folder):
            _check_export(its_folder, inside, its, manifest)
        elif name == "tfrecord" and _has_tfrecords(folder, manifest):
            its.damage.append(f"it has TFRecord files but no {EXPORT}; delete them, or export it again")
        if its is not found:
            found.add(its, posixpath.basename(its_folder))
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
