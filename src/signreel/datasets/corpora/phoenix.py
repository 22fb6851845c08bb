"""RWTH-PHOENIX-Weather 2014 and 2014T: German Sign Language forecasts, as folders of frames.

annotations/manual/[PHOENIX-2014-T.]<split>.corpus.csv
features/fullFrame-210x260px/<split>/<id>/[1/]*.png
"""

import posixpath
from functools import partial

from signreel.datasets.download import CorpusLayout, Download
from signreel.datasets.record import ClipRecord, Corpus
from signreel.datasets.sheets import Sheet
from signreel.datasets.table import Rows, table_records
from signreel.sets.folder import PHOENIX_FRAMES, PHOENIX_TABLES


def _rows(sheet: Sheet, split: str, columns: tuple[str, str, str]) -> Rows:
    for line, row in sheet:
        name, signer, glosses = (row[column] for column in columns)
        # 2014T's table names a `1/` that is not on disk, and its `start` and `end` are always -1.
        path = f"{PHOENIX_FRAMES}/{split}/{name}"
        extra = {column: cell for column, cell in row.items() if column not in (*columns, "start", "end")}
        label = " ".join(glosses.split())
        yield line, {**extra, "id": name, "path": path, "split": split, "signer": signer, "label": label}


def _read(columns: tuple[str, str, str], download: Download, tables: list[str]) -> Corpus:
    root = download.media_root or posixpath.dirname(tables[0]).removesuffix(f"/{PHOENIX_TABLES}")
    clips: list[ClipRecord] = []
    for table in tables:
        split = posixpath.basename(table).lower().split(".")[-3]
        clips += table_records(table, _rows(Sheet(table, columns, is_quoted=False), split, columns))
    return Corpus(root, clips)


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
