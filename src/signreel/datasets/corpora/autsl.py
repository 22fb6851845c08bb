"""AUTSL (Sincan and Keles, 2020): isolated Turkish signs, as <name>_color.mp4.

The <name>_depth.mp4 beside it is no clip. Its label files have no header, and copies name them in several ways.
"""

import posixpath
import re

from signreel.datasets.download import CorpusLayout, Download
from signreel.datasets.record import Corpus
from signreel.datasets.sheets import Sheet
from signreel.datasets.table import Rows, records_in

_SPLIT = re.compile(r"train|val|test")
_SIGN_LIST = "SignList_ClassId_TR_EN.csv"


def _rows(download: Download, table: str, signs: dict[str, dict[str, str]]) -> Rows:
    for line, row in Sheet(table, ["id", "class_id"], has_header=False):
        path, sign = download.video(f"{row['id']}_color"), signs.get(row["class_id"], {})
        # The challenge's own files are all called ground_truth.csv, so the folders must tell.
        named = (_SPLIT.search(name.lower()) for name in (posixpath.basename(table), *path.split("/")[::-1]))
        split = next((match[0] for match in named if match), "train")
        label = {"label": sign["tr"], "english": sign["en"]} if sign else {"label": row["class_id"]}
        yield line, {**row, **label, "path": path, "split": split, "signer": row["id"].partition("_")[0]}


def _read(download: Download, tables: list[str]) -> Corpus:
    lists = download.nearby(re.escape(_SIGN_LIST))
    signs = {row["classid"]: row for _, row in Sheet(lists[0], ["classid", "tr", "en"])} if lists else {}
    listed = records_in(tables, lambda table: _rows(download, table, signs))
    clips = {(clip.id, clip.label): clip for clip in listed}  # a copy may have one table under two names
    notes = [] if signs else [f"the labels are class numbers, since {_SIGN_LIST} was not found"]
    return Corpus(download.root, list(clips.values()), notes=notes)


AUTSL = CorpusLayout(
    "autsl",
    r"((train|val|validation|test)_(labels|gt)|ground_truth)\.csv",
    _read,
    {"train": 28142, "dev": 4418, "test": 3742},
    signature=r"signer\d+_sample\d+\W+\d",
    names_repeat=True,
)
