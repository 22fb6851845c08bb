"""A set's manifest.json says what the set holds and how it was made. A folder without one is not a set.

An export is a copy of a set in another format, such as TFRecord. Its export.json is also read and written here.
"""

import hashlib
from collections import Counter, deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace

from signreel import storage
from signreel.errors import SignreelError, UsageError
from signreel.options import PublicationOptions
from signreel.sets import legacy
from signreel.sets.columns import Column
from signreel.sets.folder import DATA_FOLDER, EXPORT, MANIFEST, SCENE_LIST, SHARD_NAME, WORK_FOLDER
from signreel.sets.locations import relative_to, resolver
from signreel.settings import BODY_VIEWS, Settings
from signreel.storage.records import DamagedRecord, parse_record, read_record, write_record


@dataclass(frozen=True)
class Shard:
    """A shard is one Parquet file with some of the clips of one split."""

    file: str  # the path, relative to the set's folder
    split: str
    clips: int
    frames: int
    bytes: int
    sha256: str

    def __post_init__(self) -> None:
        if not SHARD_NAME.fullmatch(self.file.removeprefix(f"{DATA_FOLDER}/")):
            raise ValueError(f"{self.file!r} is not the name of a shard")


def _commonest_first(counts: Counter[str]) -> dict[str, int]:
    return dict(sorted(counts.items(), key=lambda pair: (-pair[1], pair[0])))


@dataclass(frozen=True)
class Counts:
    """The numbers of a set's clips. Every planned clip was either written or rejected."""

    planned: int
    written: int
    rejected: int
    frames: int
    splits: dict[str, dict[str, int]]  # for each split, its "written", "rejected" and "frames"
    rejects: dict[str, int]  # the number of clips that were rejected for each reason
    doubts: dict[str, int]  # the number of clips that have each doubt, which is a warning that a clip may be wrong
    landmark_origins: dict[str, int] = field(default_factory=dict)  # the number of clips with each `landmarks_origin`

    @classmethod
    def of(
        cls, splits: dict[str, dict[str, int]], rejects: Counter[str], doubts: Counter[str], origins: Counter[str]
    ) -> "Counts":
        """Add up the splits' counts, and put the commonest reasons and doubts first."""
        written = sum(split["written"] for split in splits.values())
        rejected = sum(split["rejected"] for split in splits.values())
        frames = sum(split["frames"] for split in splits.values())
        planned = written + rejected
        tallies = map(_commonest_first, (rejects, doubts, origins))
        return cls(planned, written, rejected, frames, splits, *tallies)


@dataclass(frozen=True)
class Parent:
    """A parent is a set that another set or an export was made from, as it was at that time."""

    location: str
    fingerprint: str

    @classmethod
    def of(cls, folder: str, manifest: "Manifest") -> "Parent":
        """Return the set in `folder` as the parent of whatever is now made from it."""
        return cls(folder, manifest.fingerprint)


@dataclass(frozen=True)
class Curation:
    """A curation records what one call of `curate` did. That command filters, corrects and merges sets."""

    sets: list[str]  # the names of the folders that it copied from
    where: str | None
    filtered: dict[str, int]  # for each split, how many clips `where` left out
    corrected: int  # how many clips a table of corrections changed
    splits: str | None  # the text of --splits, if it reassigned the clips to splits
    dropped: list[str]  # the columns that it left out
    added: list[str]  # the columns that it computed
    prefixes_ids: bool  # whether it put the name of each clip's set before the clip's id
    dropped_clips: dict[str, int] = field(default_factory=dict)  # for each split, how many clips the table dropped
    cuts_rest: bool = False  # whether it was given --trim
    trimmed_clips: int = 0  # how many clips lost frames, by --trim or by the table
    trimmed_frames: int = 0  # how many frames those clips lost
    label_from: str | None = None  # the text of --label-from
    mixes_rates: bool = False  # whether it merged sets that were made with different values of --fps


@dataclass(frozen=True)
class StageRecord:
    """A stage record says which columns one processing step (a stage) wrote, and which columns it read."""

    name: str
    version: int
    digest: str  # a hash of the stage's version, options and models, and also of its code if it is a user's stage
    reads: list[str]
    writes: list[str]


@dataclass(frozen=True, kw_only=True)
class Manifest:
    """A manifest describes one set. docs/format.md says what each field means.

    `source_root` and the parents' locations are stored relative to the set's folder, and made absolute when read.
    """

    format: str = "signreel"
    format_version: int = 3
    settings: Settings
    versions: dict[str, str]
    models: dict[str, str]  # the SHA-256 of each model file, by its name
    corpus: str  # the name of the corpus layout in which the input was read
    source_root: str
    parent: Parent | None = None
    counts: Counts
    first_corpus: str = ""  # the `corpus` of the earliest ancestor, or of this set if it has no parent
    columns: list[Column] = field(default_factory=list)
    stages: list[StageRecord] = field(default_factory=list)
    merged: list[Parent] = field(default_factory=list)  # the parents after the first
    curations: list[Curation] = field(default_factory=list)  # this set's and its ancestors', the earliest first
    publication: PublicationOptions = field(default_factory=PublicationOptions)
    shards: list[Shard]

    @property
    def parents(self) -> list[Parent]:
        """All the sets that this set was directly made from."""
        return [self.parent, *self.merged] if self.parent else []

    def with_parents(self, parents: Sequence[Parent]) -> "Manifest":
        """Return the manifest of a set that was made from these sets."""
        return replace(self, parent=parents[0] if parents else None, merged=list(parents[1:]))

    def relocated(self, move: Callable[[str], str]) -> "Manifest":
        """Return the manifest with `move` applied to the locations of its source and its parents."""
        parents = [replace(parent, location=move(parent.location)) for parent in self.parents]
        return replace(self, source_root=move(self.source_root)).with_parents(parents)

    def filtered_from(self, split: str) -> int:
        """Count the clips that `curate` has filtered out of `split` or dropped, since the splits were last drawn."""
        count = 0
        for curation in self.curations:
            if curation.splits:
                count = 0
            count += curation.filtered.get(split, 0) + curation.dropped_clips.get(split, 0)
        return count

    def keeps(self, name: str) -> bool:
        """Say whether the set has signreel's column `name`, and not just a user's column of that name."""
        return any(column.name == name and not column.is_own for column in self.columns)

    @property
    def has_trimmed_clips(self) -> bool:
        """Whether some clips may have fewer frames than their spans do, since `curate` trimmed them."""
        return any(curation.trimmed_clips for curation in self.curations)

    @property
    def has_landmark_files(self) -> bool:
        """Whether some or all of the clips were read from landmark files, and so have no pictures to go back to."""
        return bool(self.counts.landmark_origins)

    @property
    def fingerprint(self) -> str:
        """The fingerprint changes whenever any of the set's rows does."""
        return hashlib.sha256(" ".join(shard.sha256 for shard in self.shards).encode()).hexdigest()

    @property
    def view_version(self) -> int:
        """The version of the rules that chose the view, which is the region that each clip was cropped to.

        A view that follows a published paper, and not signreel's own rules, always has version 1.
        """
        if self.settings.view not in BODY_VIEWS:
            return 1
        return next((stage.version for stage in self.stages if "view_box" in stage.writes), 1)

    @property
    def size_bytes(self) -> int:
        """The size of all the shards together."""
        return sum(shard.bytes for shard in self.shards)


def write_manifest(folder: str, manifest: Manifest) -> None:
    """Write the manifest in the current format, whichever format it was read from."""
    locations = [manifest.source_root, *(parent.location for parent in manifest.parents)]
    relative = relative_to(folder, MANIFEST, locations)
    stored = replace(manifest.relocated(relative.__getitem__), format_version=Manifest.format_version)
    write_record(storage.join(folder, MANIFEST), stored)


def _has_work_folder(folder: str) -> bool:
    return storage.find(storage.join(folder, WORK_FOLDER)) is not None


def _why_no_set(folder: str) -> str:
    """Say what is wrong with a folder that has no manifest."""
    if not storage.find(folder):
        return f"{folder} does not exist"
    message = f"{folder} is not a set: it has no {MANIFEST}"
    if storage.find(storage.join(folder, SCENE_LIST)):
        return f"{message}; each folder in it is one"
    if _has_work_folder(folder):
        return f"{message}; a run into it has not finished, or wrote no clip"
    return message


def read_manifest(folder: str) -> Manifest:
    """Read a set's manifest. Raises UsageError if `folder` is not a set, and SignreelError for a damaged manifest."""
    location = storage.join(folder, MANIFEST)
    if not storage.find(location):
        raise UsageError(_why_no_set(folder))
    content = storage.read_bytes(location)
    try:
        manifest = parse_record(content, Manifest, location, "delete it and run prepare again")
    except DamagedRecord as error:
        if _has_work_folder(folder) or f'"format": "{Manifest.format}"'.encode() in content:
            raise
        raise UsageError(f"{folder} is not a set: its {MANIFEST} is not signreel's") from error
    return legacy.upgraded_manifest(folder, manifest).relocated(resolver(folder, MANIFEST))


def find_manifest(folder: str) -> Manifest | None:
    """Read the manifest in `folder`, or return None if there is none."""
    return read_manifest(folder) if storage.find(storage.join(folder, MANIFEST)) else None


def ancestors(parents: Iterable[Parent]) -> Iterator[tuple[Parent, Manifest | None]]:
    """Yield `parents`, then their parents, and so on, each with its present manifest or None if that cannot be read."""
    waiting = deque(parents)
    seen: set[Parent] = set()
    while waiting:
        parent = waiting.popleft()
        if parent in seen:  # two sets may each have been made from the other
            continue
        seen.add(parent)
        try:
            manifest = read_manifest(parent.location)
        except (SignreelError, OSError):
            yield parent, None
        else:
            waiting.extend(manifest.parents)
            yield parent, manifest


@dataclass(frozen=True)
class Export:
    """An export's record lists its files, and says which set they were made from."""

    parent: Parent  # its fingerprint is empty while the export is unfinished
    clips: int
    size_bytes: int
    sha256: dict[str, str]  # each file's hash, by its path
    format: str = "tfrecord"
    unfinished: list[str] = field(default_factory=list)  # while the export is being written, the files that may exist

    def __post_init__(self) -> None:
        # These files are deleted when the export is made again, so none may lie outside it.
        for name in (*self.sha256, *self.unfinished):
            if not storage.stays_below(name):
                raise ValueError(f"{name!r} is not a file of the export")

    def with_parent_at(self, location: str) -> "Export":
        """Return the record with another location for its set."""
        return replace(self, parent=replace(self.parent, location=location))


def write_export(folder: str, export: Export) -> None:
    """Write the export.json of the export in `folder`."""
    absolute = export.parent.location
    relative = relative_to(folder, EXPORT, [absolute])[absolute]
    write_record(storage.join(folder, EXPORT), export.with_parent_at(relative))


def read_export(folder: str) -> Export | None:
    """Read the export.json in `folder`, or return None if there is none."""
    export = read_record(storage.join(folder, EXPORT), Export, "delete it and export again")
    if export is None:
        return None
    resolve = resolver(folder, EXPORT)
    return export.with_parent_at(resolve(export.parent.location))
