"""Writes a set's frames and tables in PHOENIX's own layout, for training code that expects it."""

import re
from collections import defaultdict
from collections.abc import Callable, Collection
from dataclasses import dataclass

from signreel import storage
from signreel.exports import file_name
from signreel.media.images import decode_image, encode_image
from signreel.sets.folder import PHOENIX_FRAMES, PHOENIX_TABLES, WORK_FOLDER
from signreel.sets.loading import Clip
from signreel.sets.manifest import Manifest
from signreel.sets.shards import read_rows
from signreel.storage.records import read_record, write_record

_NOTES = f"{WORK_FOLDER}/frames"  # for each shard whose frames are written, its table rows
_HEADERS = {False: "id|folder|signer|annotation", True: "name|video|start|end|speaker|orth|translation"}


@dataclass(frozen=True)
class _Written:
    path: str
    is_2014t: bool
    line: str


def check(columns: Collection[str]) -> None:
    """It needs no extra, and `scenes` always keeps frames."""


def is_in(folder: str) -> bool:
    return storage.find(storage.join(folder, _NOTES)) is not None


def _cell(text: str) -> str:
    """The tables have no quoting."""
    return " ".join(text.split()).replace("|", "%7C")


def _write_clip(folder: str, clip: Clip, image_format: str) -> _Written:
    name, is_2014t = file_name(clip.id), {"video", "translation"} <= clip.extra.keys()
    path = f"{PHOENIX_FRAMES}/{clip.split}/{name}"
    storage.remove_tree(storage.join(folder, path))
    for index, content in enumerate(clip.encoded_frames):
        video = re.sub(r"_default-\d+$", "", name)
        file = f"images{index + 1:04d}.png" if is_2014t else f"1/{video}.avi_pid0_fn{index:06d}-0.png"
        png = content if image_format == "png" else encode_image(decode_image(content), "png")
        storage.write_bytes(storage.join(folder, path, file), png)
    said = [clip.signer or "unknown", clip.label]
    cells = [name, f"{name}/1/*.png", *said]
    if is_2014t:
        cells = [name, clip.extra["video"], "-1", "-1", *said, clip.extra["translation"]]
    return _Written(path, is_2014t, "|".join(_cell(str(cell)) for cell in cells))


def write(source: str, manifest: Manifest, folder: str, advance: Callable[[int], None]) -> None:
    current = {f"{shard.sha256}.json" for shard in manifest.shards}
    storage.write_bytes(storage.join(folder, _NOTES, "begun"), b"")
    storage.remove_all(storage.join(folder, _NOTES), lambda name: name.endswith(".json") and name not in current)
    tables, paths = defaultdict(list), set()
    for shard in manifest.shards:
        note = storage.join(folder, _NOTES, f"{shard.sha256}.json")
        clips = read_record(note, list[_Written], "delete it")
        if not clips or not all(storage.find(storage.join(folder, clip.path)) for clip in clips):
            clips = [_write_clip(folder, Clip(row), manifest.settings.image_format) for row in read_rows(source, shard)]
            write_record(note, clips)
        for clip in clips:
            tables[shard.split, clip.is_2014t].append(clip.line)
            paths.add(clip.path)
        advance(shard.clips)
    for split in storage.entries(storage.join(folder, PHOENIX_FRAMES)):
        for entry in storage.entries(storage.join(folder, PHOENIX_FRAMES, split.name)):
            if entry.is_folder and (path := f"{PHOENIX_FRAMES}/{split.name}/{entry.name}") not in paths:
                storage.remove_tree(storage.join(folder, path))
    storage.remove_all(storage.join(folder, PHOENIX_TABLES), lambda name: name.endswith(".corpus.csv"))
    for (split_name, is_2014t), lines in tables.items():
        table = storage.join(folder, PHOENIX_TABLES, f"{'PHOENIX-2014-T.' * is_2014t}{split_name}.corpus.csv")
        storage.write_bytes(table, "".join(f"{line}\n" for line in (_HEADERS[is_2014t], *lines)).encode())
