"""Export a set as PNG frames and tables, laid out like the PHOENIX corpus, for training code that expects that.

The corpus has two editions, PHOENIX-2014 and PHOENIX-2014T, which name their files and columns differently. A clip's
`extra`, which holds the other columns of its corpus's table, shows which edition the clip is from.

The public functions are those that `signreel.exports` describes. `source` is the set's folder, and `out` the export's.
"""

import json
import posixpath
import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping

import numpy as np

from signreel import storage
from signreel.exports import Written
from signreel.exports.naming import file_name
from signreel.media.images import decode_image, encode_image
from signreel.sets.folder import PHOENIX_FRAMES, PHOENIX_TABLES
from signreel.sets.loading import Clip
from signreel.sets.manifest import Manifest, Shard
from signreel.sets.shards import Entry, read_index, read_indexes, read_row, read_rows
from signreel.storage.local import PARTIAL_NAME

SUBFOLDER = ""

_TABLE_PREFIX_2014T = "PHOENIX-2014-T."
_HEADER_2014 = "id|folder|signer|annotation"
_HEADER_2014T = "name|video|start|end|speaker|orth|translation"
# This matches a frame of either corpus, or a frame that a killed run left half written.
_FRAME_FILE = re.compile(rf"images\d{{4,}}\.png|1/[^/]+\.avi_pid0_fn\d{{6}}-0\.png|(1/)?{PARTIAL_NAME.pattern}")


def check(columns: Collection[str]) -> None:
    """Accept any columns. Only the `scenes` command writes this format, and it always keeps the frames.

    The format needs no optional library.
    """


def _is_2014t(extra: Mapping[str, object]) -> bool:
    return {"video", "translation"} <= extra.keys()


def _table_path(split: str, extra: Mapping[str, object]) -> str:
    prefix = _TABLE_PREFIX_2014T if _is_2014t(extra) else ""
    return f"{PHOENIX_TABLES}/{prefix}{split}.corpus.csv"


def _clip_folder(clip: Entry) -> str:
    return f"{PHOENIX_FRAMES}/{clip.split}/{file_name(clip.id)}"


def _frame_file(clip_id: str, extra: Mapping[str, object], index: int) -> str:
    """Return the path of a frame, relative to its clip's folder."""
    if _is_2014t(extra):
        return f"images{index + 1:04d}.png"
    video = re.sub(r"_default-\d+$", "", file_name(clip_id))
    return f"1/{video}.avi_pid0_fn{index:06d}-0.png"


def _has_first_frame(folder: str, shard: Shard, position: int, clip: Entry) -> bool:
    """Say whether the clip's first frame lies where this layout would put it, with the same pixels as in the shard."""
    location = storage.join(folder, _clip_folder(clip), _frame_file(clip.id, json.loads(clip.extra), 0))
    if not storage.find(location):
        return False
    frames = Clip(read_row(folder, shard, position, ["frames"])).pictures("frames")
    try:
        return np.array_equal(decode_image(storage.read_bytes(location)), next(frames.stream()))
    except ValueError:
        return False


def is_in(folder: str, manifest: Manifest) -> bool:
    """Say whether the set in `folder` also has this export, which it does if any clip's first frame is found there."""
    if not (manifest.settings.swap and storage.find(storage.join(folder, PHOENIX_FRAMES))):
        return False
    return any(
        _has_first_frame(folder, index.shard, position, clip)
        for index in read_indexes(folder, manifest.shards)
        for position, clip in enumerate(index.entries)
    )


def _files_below(folder: str) -> Iterator[str]:
    """Yield the relative path of each file in `folder`, at any depth."""
    for entry in storage.entries(folder):
        if entry.is_folder:
            yield from (f"{entry.name}/{path}" for path in _files_below(storage.join(folder, entry.name)))
        else:
            yield entry.name


def remove(location: str) -> None:
    """Delete a table, or a clip's frames. The clip's folder stays if a user has put files of their own in it."""
    entry = storage.find(location)
    if not (entry and entry.is_folder):
        storage.remove(location)
        return
    files = list(_files_below(location))
    frames = [file for file in files if _FRAME_FILE.fullmatch(file)]
    if frames == files:
        storage.remove_tree(location)
        return
    for file in frames:
        storage.remove(storage.join(location, file))


def paths(source: str, manifest: Manifest) -> list[list[str]]:
    """Return a list for each shard, with the folder of each of its clips."""
    indexes = (read_index(source, shard) for shard in manifest.shards)
    return [[_clip_folder(clip) for clip in index.entries] for index in indexes]


def _png_frames(clip: Clip, image_format: str) -> Iterable[bytes]:
    """Return the clip's frames as PNG files, which they may be already."""
    frames = clip.pictures("frames")
    if image_format == "png":
        return frames.files
    return (encode_image(frame, "png") for frame in frames.stream())


def _cell(value: object) -> str:
    """Return a value on one line and without the separator, since the tables have no quoting."""
    return " ".join(str(value).split()).replace("|", "%7C")


def _table_line(clip: Clip) -> str:
    name = file_name(clip.id)
    signer = clip.signer or "unknown"
    if _is_2014t(clip.extra):
        cells = [name, clip.extra["video"], "-1", "-1", signer, clip.label, clip.extra["translation"]]
    else:
        cells = [name, f"{name}/1/*.png", signer, clip.label]
    return "|".join(map(_cell, cells))


def write(source: str, manifest: Manifest, shard: Shard, out: str, folders: list[str]) -> Written:
    """Write the frames of a shard's clips. The result's `rows` give each clip's table name and its line of text."""
    rows = []
    for folder, row in zip(folders, read_rows(source, shard), strict=True):
        clip = Clip(row)
        for index, png in enumerate(_png_frames(clip, manifest.settings.image_format)):
            storage.write_bytes(storage.join(out, folder, _frame_file(clip.id, clip.extra, index)), png)
        table = posixpath.basename(_table_path(clip.split, clip.extra))
        rows.append([table, _table_line(clip)])
    return Written({}, 0, rows)


def description_paths(source: str, manifest: Manifest) -> list[str]:
    """Return the paths of the splits' tables."""
    clips = (clip for shard in manifest.shards for clip in read_index(source, shard).entries)
    return sorted({_table_path(clip.split, json.loads(clip.extra)) for clip in clips})


def describe(source: str, manifest: Manifest, written: list[Written]) -> dict[str, bytes]:
    """Return the content of each split's table, by its path."""
    lines_by_table = defaultdict(list)
    for receipt in written:
        for table, line in receipt.rows:
            lines_by_table[table].append(line)
    contents = {}
    for table, lines in lines_by_table.items():
        header = _HEADER_2014T if table.startswith(_TABLE_PREFIX_2014T) else _HEADER_2014
        contents[f"{PHOENIX_TABLES}/{table}"] = "\n".join([header, *lines, ""]).encode()
    return contents
