"""The names in a set's folder."""

import re
import unicodedata

MANIFEST = "manifest.json"
REJECTS = "rejects.csv"
CARD = "README.md"
CROISSANT = "croissant.json"
REPORT = "report.html"
SCENE_LIST = "list.json"  # beside the sets that `scenes` makes
DATA_FOLDER = "data"
WORK_FOLDER = ".signreel"  # marks a folder as signreel's own, and holds what lets a run be taken up again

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
    return f"{DATA_FOLDER}/{split}-{fingerprint}.parquet"
