"""How2Sign (Duarte et al., 2021): ASL sentences, as re-aligned spans of long videos named <VIDEO_NAME>.mp4."""

import posixpath

from signreel.datasets.download import CorpusLayout, Download
from signreel.datasets.record import ClipRecord, Corpus
from signreel.datasets.sheets import Sheet
from signreel.datasets.table import Rows, table_records

_COLUMNS = {"id": "sentence_name", "label": "sentence", "start": "start_realigned", "end": "end_realigned"}


def _rows(sheet: Sheet, split: str, download: Download) -> Rows:
    for line, row in sheet:
        named = {ours: row.pop(theirs) for ours, theirs in _COLUMNS.items()}
        extra = {column.upper(): cell for column, cell in row.items()}
        yield line, {**extra, **named, "split": split, "path": download.video(row["video_name"])}


def _read(download: Download, tables: list[str]) -> Corpus:
    clips: list[ClipRecord] = []
    for table in tables:
        split = posixpath.splitext(table)[0].rpartition("_")[2]
        sheet = Sheet(table, ["video_name", *_COLUMNS.values()])
        clips += table_records(table, _rows(sheet, split, download), sheet.delimiter)
    return Corpus(download.root, clips)


HOW2SIGN = CorpusLayout(
    "how2sign",
    r"how2sign_realigned_(train|val|test)\.[ct]sv",
    _read,
    {"train": 31165, "dev": 1741, "test": 2357},
)
