"""AUTSL (Sincan and Keles, 2020) has isolated Turkish signs, each in a video named <signer>_<sample>_color.mp4.

The <signer>_<sample>_depth.mp4 beside it is ignored. The tables give each clip's class number. They have no header,
and copies of the corpus name them in several ways. One more table gives each class its Turkish and English names.
"""

import posixpath
import re
from functools import partial

from signreel.datasets.cells import NumberedRows
from signreel.datasets.corpora.layout import CorpusLayout
from signreel.datasets.download import Download
from signreel.datasets.record import Corpus
from signreel.datasets.sheets import Sheet
from signreel.datasets.table import records_in

_SPLIT = re.compile(r"train|val|test")
_SIGN_LIST = "SignList_ClassId_TR_EN.csv"


def _read(download: Download, tables: list[str]) -> Corpus:
    """List the clips of all the tables, labelled by their signs' names if the list of signs is there."""
    names_by_class = _sign_names(download)
    listed_clips = records_in(tables, partial(_rows, download, names_by_class))
    # A copy of the corpus may have one table under two names.
    unique_clips = {(clip.id, clip.label): clip for clip in listed_clips}
    notes = [] if names_by_class else [f"the labels are class numbers, since {_SIGN_LIST} was not found"]
    return Corpus(download.root, list(unique_clips.values()), notes=notes)


def _sign_names(download: Download) -> dict[str, dict[str, str]]:
    """Return the `label` and `english` cells for each class number, or nothing if the list of signs is missing."""
    sign_lists = download.nearby(re.escape(_SIGN_LIST))
    if not sign_lists:
        return {}
    sheet = Sheet(sign_lists[0], ["classid", "tr", "en"])
    return {row["classid"]: {"label": row["tr"], "english": row["en"]} for _, row in sheet}


def _rows(download: Download, names_by_class: dict[str, dict[str, str]], table: str) -> NumberedRows:
    """Yield the rows of one table, with the standard column names of `table.py`."""
    for line, row in Sheet(table, ["id", "class_id"], has_header=False):
        path = download.video(f"{row['id']}_color")
        signer, _, _ = row["id"].partition("_")
        names = names_by_class.get(row["class_id"], {"label": row["class_id"]})
        yield line, row | names | {"path": path, "split": _split(table, path), "signer": signer}


def _split(table: str, video_path: str) -> str:
    """Return the split that a table's name shows, or else the last split that is named in its video's path.

    The challenge's own tables are all called ground_truth.csv, so there the folders must tell.
    """
    for name in [posixpath.basename(table), *reversed(video_path.split("/"))]:
        if split := _SPLIT.search(name.lower()):
            return split[0]
    return "train"


AUTSL = CorpusLayout(
    name="autsl",
    tables=r"((train|val|validation|test)_(labels|gt)|ground_truth)\.csv",
    read=_read,
    published_clips={"train": 28142, "dev": 4418, "test": 3742},
    signature=r"signer\d+_sample\d+\W+\d",
    names_repeat=True,
)
