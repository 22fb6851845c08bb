"""Writes a set's frames and tables in PHOENIX's own layout, for training code that expects it."""

import re
from collections import defaultdict
from collections.abc import Collection

from signreel import storage
from signreel.exports import Written, file_name
from signreel.media.images import encode_image
from signreel.sets.folder import PHOENIX_FRAMES, PHOENIX_TABLES
from signreel.sets.loading import Clip
from signreel.sets.manifest import Manifest, Shard
from signreel.sets.shards import read_index, read_rows

SUBFOLDER = ""

_PHOENIX_T = "PHOENIX-2014-T."
_HEADERS = {False: "id|folder|signer|annotation", True: "name|video|start|end|speaker|orth|translation"}


def check(columns: Collection[str]) -> None:
    """It needs no extra, and `scenes` always keeps frames."""


def found_in(folder: str) -> list[str]:
    splits = (f"{PHOENIX_FRAMES}/{each.name}" for each in storage.entries(storage.join(folder, PHOENIX_FRAMES)))
    clips = [f"{s}/{each.name}" for s in splits for each in storage.entries(storage.join(folder, s)) if each.is_folder]
    tables = (each.name for each in storage.entries(storage.join(folder, PHOENIX_TABLES)))
    return clips + [f"{PHOENIX_TABLES}/{name}" for name in tables if name.endswith(".corpus.csv")]


def paths(source: str, manifest: Manifest) -> list[list[str]]:
    indexes = (read_index(source, shard) for shard in manifest.shards)
    return [[f"{PHOENIX_FRAMES}/{clip.split}/{file_name(clip.id)}" for clip in index.entries] for index in indexes]


def _cell(text: str) -> str:
    """The tables have no quoting."""
    return " ".join(text.split()).replace("|", "%7C")


def _write_clip(folder: str, clip: Clip, image_format: str) -> list[str]:
    """Returns the name of its table, and its line there."""
    name, is_2014t = file_name(clip.id), {"video", "translation"} <= clip.extra.keys()
    pictures = clip.pictures("frames")
    for index, png in enumerate(
        pictures.files if image_format == "png" else (encode_image(each, "png") for each in pictures.stream())
    ):
        video = re.sub(r"_default-\d+$", "", name)
        file = f"images{index + 1:04d}.png" if is_2014t else f"1/{video}.avi_pid0_fn{index:06d}-0.png"
        storage.write_bytes(storage.join(folder, file), png)
    said = [clip.signer or "unknown", clip.label]
    cells = [name, f"{name}/1/*.png", *said]
    if is_2014t:
        cells = [name, clip.extra["video"], "-1", "-1", *said, clip.extra["translation"]]
    return [f"{_PHOENIX_T * is_2014t}{clip.split}.corpus.csv", "|".join(_cell(str(cell)) for cell in cells)]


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
