"""manifest.json: what a set holds and how it was made. A folder without one is not a set."""

import hashlib
import json
from collections import Counter
from dataclasses import asdict, dataclass

from signreel import storage
from signreel.errors import SignreelError, UsageError
from signreel.sets.folder import DATA_FOLDER, MANIFEST, SCENE_LIST, SHARD_NAME, WORK_FOLDER
from signreel.settings import Settings

FORMAT = "signreel"
FORMAT_VERSION = 2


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
        by_reason, by_kind = (
            dict(sorted((+c).items(), key=lambda pair: (-pair[1], pair[0]))) for c in (rejects, doubts)
        )
        return cls(written + rejected, written, rejected, frames, splits, by_reason, by_kind)


@dataclass(frozen=True)
class Parent:
    """The set that another was made from, as it was then."""

    location: str
    fingerprint: str


@dataclass(frozen=True)
class Manifest:
    settings: Settings
    versions: dict[str, str]
    models: dict[str, str]  # file name: SHA-256
    corpus: str  # the layout that SOURCE was read as
    source_root: str
    parent: Parent | None
    counts: Counts
    shards: list[Shard]
    first_corpus: str  # the same as `corpus`, or the parent's

    @property
    def fingerprint(self) -> str:
        """Changes when any row does."""
        return hashlib.sha256(" ".join(shard.sha256 for shard in self.shards).encode()).hexdigest()

    @property
    def size_bytes(self) -> int:
        return sum(shard.bytes for shard in self.shards)


def write_manifest(folder: str, manifest: Manifest) -> None:
    fields = {"format": FORMAT, "format_version": FORMAT_VERSION, **asdict(manifest)}
    storage.write_bytes(storage.join(folder, MANIFEST), (json.dumps(fields, indent=1) + "\n").encode())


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
    try:
        fields = json.loads(storage.read_bytes(location))
        is_ours = is_ours or fields["format"] == FORMAT
        if fields["format_version"] > FORMAT_VERSION and is_ours:
            raise SignreelError(f"{folder} is in set format {fields['format_version']}; upgrade signreel to read it")
        return Manifest(
            settings=Settings.from_json(fields["settings"]),
            versions=fields["versions"],
            models=fields["models"],
            corpus=fields["corpus"],
            source_root=fields["source_root"],
            parent=fields["parent"] and Parent(**fields["parent"]),
            counts=Counts(**fields["counts"]),
            shards=[Shard(**shard) for shard in fields["shards"]],
            first_corpus=fields.get("first_corpus", fields["corpus"]),  # format 1 has none
        )
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        if is_ours:
            raise SignreelError(f"{location} is damaged ({error}); delete it and run prepare again") from error
        raise UsageError(f"{folder} is not a set: its {MANIFEST} is not signreel's") from error
