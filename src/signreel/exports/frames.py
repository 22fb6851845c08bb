"""Writes a set's frames and tables in PHOENIX's own layout, for training code that expects it."""

import json
import posixpath
import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress

import numpy as np

from signreel import storage
from signreel.exports import Written, file_name
from signreel.media.images import decode_image, encode_image
from signreel.sets.columns import pictures_in
from signreel.sets.folder import PHOENIX_FRAMES, PHOENIX_TABLES
from signreel.sets.loading import Clip
from signreel.sets.manifest import Manifest, Shard
from signreel.sets.shards import Entry, read_index, read_indexes, read_row, read_rows
from signreel.storage.local import PARTIAL_NAME

SUBFOLDER = ""

_PHOENIX_T = "PHOENIX-2014-T."
_FRAME_FILE = re.compile(rf"images\d{{4,}}\.png|1/[^/]+\.avi_pid0_fn\d{{6}}-0\.png|(1/)?{PARTIAL_NAME.pattern}")
_HEADERS = {False: "id|folder|signer|annotation", True: "name|video|start|end|speaker|orth|translation"}


def check(columns: Collection[str]) -> None:
    """It needs no extra, and `scenes` always keeps frames."""


def _is_2014t(extra: Mapping[str, object]) -> bool:
    return {"video", "translation"} <= extra.keys()


def _table_path(split: str, extra: Mapping[str, object]) -> str:
    prefix = _PHOENIX_T if _is_2014t(extra) else ""
    return f"{PHOENIX_TABLES}/{prefix}{split}.corpus.csv"


def _clip_folder(clip: Entry) -> str:
    return f"{PHOENIX_FRAMES}/{clip.split}/{file_name(clip.id)}"


def _frame_file(clip_id: str, extra: Mapping[str, object], index: int) -> str:
    if _is_2014t(extra):
        return f"images{index + 1:04d}.png"
    video = re.sub(r"_default-\d+$", "", file_name(clip_id))
    return f"1/{video}.avi_pid0_fn{index:06d}-0.png"


def is_in(folder: str, manifest: Manifest) -> bool:
    """Say whether the set was written in this layout too. Some clip's own pixels must lie where it would put them."""
    if not (manifest.settings.swap and storage.find(storage.join(folder, PHOENIX_FRAMES))):
        return False
    for index in read_indexes(folder, manifest.shards):
        for position, clip in enumerate(index.entries):
            location = storage.join(folder, _clip_folder(clip), _frame_file(clip.id, json.loads(clip.extra), 0))
            if storage.find(location):
                frames = pictures_in(read_row(folder, index.shard, position, ["frames"])["frames"])
                with suppress(ValueError):
                    if np.array_equal(decode_image(storage.read_bytes(location)), next(frames.stream())):
                        return True
    return False


def _files_below(folder: str) -> Iterator[str]:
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
    frames = list(filter(_FRAME_FILE.fullmatch, files))
    if frames == files:
        storage.remove_tree(location)
        return
    for file in frames:
        storage.remove(storage.join(location, file))


def paths(source: str, manifest: Manifest) -> list[list[str]]:
    indexes = (read_index(source, shard) for shard in manifest.shards)
    return [list(map(_clip_folder, index.entries)) for index in indexes]


def description_paths(source: str, manifest: Manifest) -> list[str]:
    clips = (clip for shard in manifest.shards for clip in read_index(source, shard).entries)
    return sorted({_table_path(clip.split, json.loads(clip.extra)) for clip in clips})


def _cell(text: str) -> str:
    """The tables have no quoting."""
    return " ".join(text.split()).replace("|", "%7C")


def _write_clip(folder: str, clip: Clip, image_format: str) -> list[str]:
    """Write a clip's frames. Return the name of its table, and its line there."""
    pictures = clip.pictures("frames")
    pngs = pictures.files if image_format == "png" else (encode_image(each, "png") for each in pictures.stream())
    for index, png in enumerate(pngs):
        storage.write_bytes(storage.join(folder, _frame_file(clip.id, clip.extra, index)), png)
    name = file_name(clip.id)
    said = [clip.signer or "unknown", clip.label]
    cells = [name, f"{name}/1/*.png", *said]
    if _is_2014t(clip.extra):
        cells = [name, clip.extra["video"], "-1", "-1", *said, clip.extra["translation"]]
    table = posixpath.basename(_table_path(clip.split, clip.extra))
    return [table, "|".join(_cell(str(cell)) for cell in cells)]


def write(source: str, manifest: Manifest, shard: Shard, out: str, folders: list[str]) -> Written:
    clips, image_format = zip(folders, read_rows(source, shard), strict=True), manifest.settings.image_format
    return Written({}, 0, [_write_clip(storage.join(out, folder), Clip(row), image_format) for folder, row in clips])


def describe(source: str, manifest: Manifest, written: list[Written]) -> dict[str, bytes]:
    tables = defaultdict(list)
    for table, line in (row for each in written for row in each.rows):
        tables[table].append(line)
    return {
        f"{PHOENIX_TABLES}/{table}": "\n".join([_HEADERS[table.startswith(_PHOENIX_T)], *lines, ""]).encode()
        for table, lines in tables.items()
    }
