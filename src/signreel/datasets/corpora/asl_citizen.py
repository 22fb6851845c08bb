"""ASL Citizen (Desai et al., 2023): isolated signs, in splits/<split>.csv and videos/."""

import posixpath
from functools import partial

from signreel.datasets.download import CorpusLayout, Download
from signreel.datasets.record import Corpus
from signreel.datasets.sheets import Sheet
from signreel.datasets.table import Rows, records_in, renamed
from signreel.media.video import without_video_extension

_COLUMNS = {"signer": "participant id", "id": "video file", "label": "gloss"}


def _rows(download: Download, table: str) -> Rows:
    split = posixpath.splitext(posixpath.basename(table))[0]
    for line, row in Sheet(table, list(_COLUMNS.values())):
        name = without_video_extension(row["video file"])
        yield line, renamed(row, _COLUMNS) | {"id": name, "split": split, "path": download.video(name)}


def _read(download: Download, tables: list[str]) -> Corpus:
    return Corpus(download.root, records_in(tables, partial(_rows, download)))


ASL_CITIZEN = CorpusLayout(
    "asl-citizen",
    r"(train|val|test)\.csv",
    _read,
    {"train": 40154, "dev": 10304, "test": 32941},
    signature=r"Participant ID\W+Video file\W+Gloss",
)
