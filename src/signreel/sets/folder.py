"""The names in a set's folder."""

import re
import unicodedata

from signreel import storage

MANIFEST = "manifest.json"
REJECTS = "rejects.csv"
CARD = "README.md"
CROISSANT = "croissant.json"
EXPORT = "export.json"
REPORT = "report.html"
SCENE_LIST = "list.json"  # beside the sets that `scenes` makes
PHOENIX_FRAMES = "features/fullFrame-210x260px"  # whatever their size, since training code has the name built in
PHOENIX_TABLES = "annotations/manual"
SPLITS = "splits.json"
DATA_FOLDER = "data"
WORK_FOLDER = ".signreel"  # marks a folder as signreel's own, and holds what lets a run be taken up again
NOTED_SETTINGS = f"{WORK_FOLDER}/settings.json"  # those of a run that has not finished

FINGERPRINT_DIGITS = 16
SHARD_NAME = re.compile(rf"\w+-[0-9a-f]{{{FINGERPRINT_DIGITS}}}\.parquet")

_DEV_SPELLINGS = ("val", "valid", "validation")


def split_name(text: str) -> str:
    """A split's name in a set. It is part of file names, and Hugging Face cannot load one with a hyphen."""
    name = re.sub(r"\W+", "_", unicodedata.normalize("NFKC", text).lower()).strip("_")
    return "dev" if name in _DEV_SPELLINGS else name


def split_order(split: str) -> tuple[int, str]:
    return {"train": 0, "dev": 1, "test": 2}.get(split, 3), split


def shard_file(split: str, fingerprint: str) -> str:
    return f"{DATA_FOLDER}/{split}-{fingerprint[:FINGERPRINT_DIGITS]}.parquet"


def variants_in(folder: str) -> list[str]:
    """The sets in the OUT of `scenes`, listed or not and finished or not; none for any other folder."""

    def has_clips(variant: str) -> bool:
        shards = (SHARD_NAME.fullmatch(entry.name) for entry in storage.entries(storage.join(variant, DATA_FOLDER)))
        return bool(storage.find(storage.join(variant, MANIFEST))) or any(shards)

    if not storage.find(storage.join(folder, SCENE_LIST)) or storage.find(storage.join(folder, MANIFEST)):
        return []
    inside = (storage.join(folder, entry.name) for entry in storage.entries(folder) if entry.is_folder)
    return list(filter(has_clips, inside))
