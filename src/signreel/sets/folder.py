"""Name the files in a set's folder, and the splits that those files are named for."""

import re
import unicodedata

from signreel import storage

MANIFEST = "manifest.json"
REJECTS = "rejects.csv"
CARD = "README.md"
CROISSANT = "croissant.json"
EXPORT = "export.json"
REPORT = "report.html"
SCENE_LIST = "list.json"  # lies beside the sets that `scenes` makes
PHOENIX_FRAMES = "features/fullFrame-210x260px"  # for any size of frame, since training code has this name built in
PHOENIX_TABLES = "annotations/manual"
SPLITS = "splits.json"
DATA_FOLDER = "data"
WORK_FOLDER = ".signreel"  # marks a folder as signreel's own, and holds what lets a run be taken up again
NOTED_SETTINGS = f"{WORK_FOLDER}/settings.json"  # the settings of a run that has not finished

FINGERPRINT_DIGITS = 16
SHARD_NAME = re.compile(rf"\w+-[0-9a-f]{{{FINGERPRINT_DIGITS}}}\.parquet")

_DEV_SPELLINGS = ("val", "valid", "validation")
_USUAL_SPLITS = ("train", "dev", "test")


def split_name(text: str) -> str:
    """Return a split's name as a set spells it. It is part of file names, and Hugging Face allows it no hyphen."""
    name = re.sub(r"\W+", "_", unicodedata.normalize("NFKC", text).lower()).strip("_")
    return "dev" if name in _DEV_SPELLINGS else name


def split_order(split: str) -> tuple[int, str]:
    """Return a key that sorts train, dev and test in that order, and then any other splits by name."""
    rank = _USUAL_SPLITS.index(split) if split in _USUAL_SPLITS else len(_USUAL_SPLITS)
    return rank, split


def shard_file(split: str, fingerprint: str) -> str:
    """Return a shard's path from its set's folder."""
    return f"{DATA_FOLDER}/{split}-{fingerprint[:FINGERPRINT_DIGITS]}.parquet"


def _has_clips(folder: str) -> bool:
    """Say whether the folder is a set, or has shards of a set that is not finished."""
    if storage.find(storage.join(folder, MANIFEST)):
        return True
    return any(SHARD_NAME.fullmatch(entry.name) for entry in storage.entries(storage.join(folder, DATA_FOLDER)))


def variants_in(folder: str) -> list[str]:
    """Return the sets in the OUT of `scenes`, whether or not they are listed or finished. Other folders have none."""
    if not storage.find(storage.join(folder, SCENE_LIST)) or storage.find(storage.join(folder, MANIFEST)):
        return []
    subfolders = [storage.join(folder, entry.name) for entry in storage.entries(folder) if entry.is_folder]
    return [subfolder for subfolder in subfolders if _has_clips(subfolder)]
