"""RWTH-PHOENIX-Weather 2014 and 2014T: German Sign Language forecasts, as folders of frames.

annotations/manual/[PHOENIX-2014-T.]<split>.corpus.csv
features/fullFrame-210x260px/<split>/<id>/[1/]*.png
"""

import posixpath
from functools import partial

from signreel.datasets.download import CorpusLayout, Download
from signreel.datasets.record import Corpus
from signreel.datasets.sheets import Sheet
from signreel.datasets.table import Rows, records_in
from signreel.sets.folder import PHOENIX_FRAMES, PHOENIX_TABLES


def _rows(columns: tuple[str, str, str], table: str) -> Rows:
    split = posixpath.basename(table).lower().split(".")[-3]
    for line, row in Sheet(table, columns, is_quoted=False):
        name, signer, glosses = (row[column] for column in columns)
        # 2014T's table names a `1/` that is not on disk, and its `start` and `end` are always -1.
        path = f"{PHOENIX_FRAMES}/{split}/{name}"
        extra = {column: cell for column, cell in row.items() if column not in (*columns, "start", "end")}
        label = " ".join(glosses.split())
        yield line, {**extra, "id": name, "path": path, "split": split, "signer": signer, "label": label}


def _read(columns: tuple[str, str, str], download: Download, tables: list[str]) -> Corpus:
    root = download.media_root or posixpath.dirname(tables[0]).removesuffix(f"/{PHOENIX_TABLES}")
    return Corpus(root, records_in(tables, partial(_rows, columns)))


PHOENIX = CorpusLayout(
    "phoenix-2014",
    r"(train|dev|test)\.corpus\.csv",
    partial(_read, ("id", "signer", "annotation")),
    {"train": 5672, "dev": 540, "test": 629},
    subfolder="1",
)
PHOENIX_T = CorpusLayout(
    "phoenix-2014t",
    r"PHOENIX-2014-T\.(train|dev|test)\.corpus\.csv",
    partial(_read, ("name", "speaker", "orth")),
    {"train": 7096, "dev": 519, "test": 642},
    subfolder="1",
)
