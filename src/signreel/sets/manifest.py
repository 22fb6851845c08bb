"""manifest.json: what a set holds and how it was made. A folder without one is not a set. An export has export.json."""

import hashlib
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace

from signreel import storage
from signreel.errors import SignreelError, UsageError
from signreel.options import PublicationOptions
from signreel.sets.columns import Column
from signreel.sets.folder import DATA_FOLDER, EXPORT, MANIFEST, SCENE_LIST, SHARD_NAME, WORK_FOLDER
from signreel.sets.locations import relative_to, resolver
from signreel.settings import BODY_VIEWS, Settings
from signreel.storage.records import DamagedRecord, parse_record, read_record, write_record


@dataclass(frozen=True)
class Shard:
    file: str
    split: str
    clips: int
    frames: int
    bytes: int
    sha256: str

    def __post_init__(self) -> None:
        if not SHARD_NAME.fullmatch(self.file.removeprefix(f"{DATA_FOLDER}/")):
            raise ValueError(f"{self.file!r} is not the name of a shard")


@dataclass(frozen=True)
class Counts:
    planned: int
    written: int
    rejected: int
    frames: int
    splits: dict[str, dict[str, int]]  # for each split: written, rejected, frames
    rejects: dict[str, int]  # by reason
    doubts: dict[str, int]  # by kind

    @classmethod
    def of(cls, splits: dict[str, dict[str, int]], rejects: Counter[str], doubts: Counter[str]) -> "Counts":
        written, rejected, frames = (
            sum(s[name] for s in splits.values()) for name in ("written", "rejected", "frames")
        )
        by_reason, by_kind = (dict(sorted(c.items(), key=lambda pair: (-pair[1], pair[0]))) for c in (rejects, doubts))
        return cls(written + rejected, written, rejected, frames, splits, by_reason, by_kind)


@dataclass(frozen=True)
class Parent:
    """The set that another was made from, as it was then."""

    location: str
    fingerprint: str


@dataclass(frozen=True)
class Curation:
    """What one call of `curate` did."""

    sets: list[str]  # the names of their folders
    where: str | None
    filtered: dict[str, int]  # by split, how many clips `where` left out
    corrected: int  # how many clips a table changed
    splits: str | None
    dropped: list[str]  # columns, as are the next
    added: list[str]
    prefixes_ids: bool


@dataclass(frozen=True)
class StageRecord:
    name: str
    version: int
    digest: str  # of its version, options and models; for a user's stage, of its code too
    reads: list[str]
    writes: list[str]


@dataclass(frozen=True, kw_only=True)
class Manifest:
    format: str = "signreel"
    format_version: int = 3
    settings: Settings
    versions: dict[str, str]
    models: dict[str, str]  # file name: SHA-256
    corpus: str  # the layout that SOURCE was read as
    source_root: str  # this and the parents' locations are stored from the set's folder, and are whole once read
    parent: Parent | None
    counts: Counts
    first_corpus: str = ""  # the same as `corpus`, or the parent's
    columns: list[Column] = field(default_factory=list)  # formats 1 and 2 list neither these nor the stages
    stages: list[StageRecord] = field(default_factory=list)
    merged: list[Parent] = field(default_factory=list)  # its other parents
    curations: list[Curation] = field(default_factory=list)  # its own and its ancestors', the earliest first
    publication: PublicationOptions = field(default_factory=PublicationOptions)
    shards: list[Shard]

    @property
    def parents(self) -> list[Parent]:
        return [self.parent, *self.merged] if self.parent else []

    def filtered_from(self, split: str) -> int:
        """How many clips `curate --where` has left out of it, since the splits were last drawn."""
        count = 0
        for each in self.curations:
            count = count * (not each.splits) + each.filtered.get(split, 0)
        return count

    def relocated(self, place: Callable[[str], str]) -> "Manifest":
        parents = [replace(each, location=place(each.location)) for each in self.parents]
        return replace(self, source_root=place(self.source_root), parent=next(iter(parents), None), merged=parents[1:])

    @property
    def fingerprint(self) -> str:
        """Changes when any row does."""
        return hashlib.sha256(" ".join(shard.sha256 for shard in self.shards).encode()).hexdigest()

    @property
    def view_version(self) -> int:
        """Of the rules that framed its clips. Formats 1 and 2 had the first, and the papers' views never change."""
        versions = (stage.version for stage in self.stages if "view_box" in stage.writes)
        return next(versions, 1) if self.settings.view in BODY_VIEWS else 1

    @property
    def size_bytes(self) -> int:
        return sum(shard.bytes for shard in self.shards)


def write_manifest(folder: str, manifest: Manifest) -> None:
    stored = relative_to(folder, MANIFEST, [manifest.source_root, *(each.location for each in manifest.parents)])
    write_record(storage.join(folder, MANIFEST), manifest.relocated(stored.__getitem__))


def read_manifest(folder: str) -> Manifest:
    """Raises UsageError if `folder` is not a set, and SignreelError if it is one that cannot be read."""
    location, is_ours = storage.join(folder, MANIFEST), storage.find(storage.join(folder, WORK_FOLDER))
    if not storage.find(location):
        if not storage.find(folder):
            raise UsageError(f"{folder} does not exist")
        hint = "; a run into it has not finished, or wrote no clip" if is_ours else ""
        if storage.find(storage.join(folder, SCENE_LIST)):
            hint = "; each folder in it is one"
        raise UsageError(f"{folder} is not a set: it has no {MANIFEST}{hint}")
    content = storage.read_bytes(location)
    try:
        manifest = parse_record(content, Manifest, location, "delete it and run prepare again")
    except DamagedRecord as error:
        if is_ours or f'"format": "{Manifest.format}"'.encode() in content:
            raise
        raise UsageError(f"{folder} is not a set: its {MANIFEST} is not signreel's") from error
    manifest = manifest.relocated(resolver(folder, MANIFEST))
    return replace(manifest, first_corpus=manifest.first_corpus or manifest.corpus)  # format 1 has none


def find_manifest(folder: str) -> Manifest | None:
    return read_manifest(folder) if storage.find(storage.join(folder, MANIFEST)) else None


def ancestors(parents: Iterable[Parent]) -> Iterator[tuple[Parent, Manifest | None]]:
    """`parents`, theirs, and so on, each as its child knew it and as it is now: None if it cannot be read."""
    waiting, seen = list(parents), set[Parent]()
    while waiting:
        if (parent := waiting.pop(0)) not in seen:  # two sets may each have been made from the other
            seen.add(parent)
            manifest = None
            with suppress(SignreelError, OSError):
                manifest = read_manifest(parent.location)
            waiting += manifest.parents if manifest else []
            yield parent, manifest


@dataclass(frozen=True)
class Export:
    parent: Parent  # with no fingerprint while the export is unfinished
    clips: int
    size_bytes: int
    sha256: dict[str, str]  # by file
    format: str = "tfrecord"
    unfinished: list[str] = field(default_factory=list)  # the files that it may have while it is being written

    def __post_init__(self) -> None:
        # These files are deleted when the export is made again.
        for name in (*self.sha256, *self.unfinished):
            if not storage.stays_below(name):
                raise ValueError(f"{name!r} is not a file of the export")


def write_export(folder: str, export: Export) -> None:
    (location,) = relative_to(folder, EXPORT, [export.parent.location]).values()
    write_record(storage.join(folder, EXPORT), replace(export, parent=replace(export.parent, location=location)))


def read_export(folder: str) -> Export | None:
    if (export := read_record(storage.join(folder, EXPORT), Export, "delete it and export again")) is None:
        return None
    return replace(export, parent=replace(export.parent, location=resolver(folder, EXPORT)(export.parent.location)))
