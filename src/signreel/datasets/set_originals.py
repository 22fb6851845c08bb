"""A set's clips as records that lead back to their originals."""

from dataclasses import dataclass, replace

from signreel import storage
from signreel.datasets.native_set import row_address
from signreel.datasets.record import ClipRecord, Corpus, as_on_disk
from signreel.datasets.stamps import stamped
from signreel.errors import UsageError
from signreel.shards.loading import Clips
from signreel.shards.lost import read_lost
from signreel.shards.manifest import Parent
from signreel.shards.parquet import read_columns
from signreel.vision.boxes import Size
from signreel.wording import counted, some


@dataclass(frozen=True)
class Originals:
    corpus: Corpus
    rows: dict[str, list[str]]  # by id: its address in the set, and its shard's hash
    frame_sizes: dict[str, Size]


def _file_of(path: str) -> str:
    return (row_address(path) or (path,))[0]


def find_originals(clips: Clips, source_roots: storage.Paths = (), only: set[str] | None = None) -> Originals:
    """They are in the first of `source_roots` that has any of them, or else where the set says."""
    if clips.manifest.settings.swap:
        raise UsageError(f"{clips.folder} has swapped backgrounds and no motion; run prepare on it first")
    records, rows, frame_sizes = [], {}, {}
    for shard in clips.shards:
        columns = ["id", "split", "label", "signer", "extra", "source", "width", "height"]
        for index, row in enumerate(read_columns(clips.folder, shard, columns)):
            if only is None or row["id"] in only:
                source, frame_sizes[row["id"]] = row.pop("source"), (row.pop("width"), row.pop("height"))
                records.append(
                    ClipRecord(**row, path=as_on_disk(source["path"]), start=source["start"], end=source["end"])
                )
                rows[row["id"]] = [f"{shard.file}#{index}", shard.sha256]
    roots = [storage.locate(root) for root, _ in storage.located(source_roots, "--source-root")]
    files = [replace(record, path=_file_of(record.path)) for record in records]
    holding = (root for root in roots if any(file.stamp != storage.MISSING for file in stamped(root, files[:20])))
    root = next(holding, clips.manifest.source_root)
    files = stamped(root, files)
    if missing := [file.path for file in files if file.stamp == storage.MISSING]:
        lacking = (
            f"{counted(len(missing), 'original')} of {clips.folder} cannot be found in {' or '.join({*roots, root})}"
        )
        raise UsageError(f"{lacking} ({some(missing)}); say where they are with --source-root")
    records = [
        replace(record, stamp=file.stamp) if row_address(record.path) else file
        for record, file in zip(records, files, strict=True)
    ]
    lost = read_lost(clips.folder) if only is None or len(records) == len(clips) else []
    parent = Parent(clips.folder, clips.manifest.fingerprint)
    return Originals(Corpus(root, records, clips.manifest.corpus, parent, lost=lost), rows, frame_sizes)
