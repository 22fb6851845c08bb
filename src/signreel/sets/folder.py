"""Define the names of the files in a set's folder, and how the names of splits are spelled and sorted."""

import re
import unicodedata

from signreel import storage

MANIFEST = "manifest.json"
REJECTS = "rejects.csv"
CARD = "README.md"
CROISSANT = "croissant.json"
EXPORT = "export.json"
REPORT = "report.html"
SCENE_LIST = "list.json"  # in the output folder of the `scenes` command, beside the sets that it makes
# Training code for the PHOENIX corpus has this path hard-coded, so it is used whatever size the frames really have.
PHOENIX_FRAMES = "features/fullFrame-210x260px"
PHOENIX_TABLES = "annotations/manual"
SPLITS = "splits.json"
DATA_FOLDER = "data"
WORK_FOLDER = ".signreel"  # marks a folder as signreel's own, and holds the state for resuming a run
NOTED_SETTINGS = f"{WORK_FOLDER}/settings.json"  # the settings of a run that has not finished

FINGERPRINT_DIGITS = 16
SHARD_NAME = re.compile(rf"\w+-[0-9a-f]{{{FINGERPRINT_DIGITS}}}\.parquet")

_DEV_SPELLINGS = ("val", "valid", "validation")
USUAL_SPLITS = ("train", "dev", "test")


def split_name(text: str) -> str:
    """Normalise a split's name, which must be safe in file names and, for Hugging Face, must have no hyphen."""
    name = re.sub(r"\W+", "_", unicodedata.normalize("NFKC", text).lower()).strip("_")
    return "dev" if name in _DEV_SPELLINGS else name


def split_order(split: str) -> tuple[int, str]:
    """Return a key that sorts train, dev and test in that order, and then any other splits by name."""
    rank = USUAL_SPLITS.index(split) if split in USUAL_SPLITS else len(USUAL_SPLITS)
    return rank, split


def shard_file(split: str, fingerprint: str) -> str:
    """Return a shard's path relative to its set's folder."""
    return f"{DATA_FOLDER}/{split}-{fingerprint[:FINGERPRINT_DIGITS]}.parquet"


def _has_clips(folder: str) -> bool:
    """Say whether the folder is a set, or has shards of a set that is not finished."""
    if storage.find(storage.join(folder, MANIFEST)):
        return True
    return any(SHARD_NAME.fullmatch(entry.name) for entry in storage.entries(storage.join(folder, DATA_FOLDER)))


def variants_in(folder: str) -> list[str]:
    """Return the folders of the sets in an output folder of the `scenes` command, or [] for any other folder.

    Each of these sets is a variant: the same clips, with other backgrounds. Sets that are unfinished, or that list.json
    does not mention, are included.
    """
    if not storage.find(storage.join(folder, SCENE_LIST)) or storage.find(storage.join(folder, MANIFEST)):
        return []
    subfolders = [storage.join(folder, entry.name) for entry in storage.entries(folder) if entry.is_folder]
    return [subfolder for subfolder in subfolders if _has_clips(subfolder)]
