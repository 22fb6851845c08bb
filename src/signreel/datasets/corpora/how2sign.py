"""How2Sign (Duarte et al., 2021) has ASL sentences, which are spans of long videos named <VIDEO_NAME>.mp4.

Each split has a table of the spans as they were re-aligned to the signing.
"""

import posixpath

from signreel.datasets.cells import NumberedRows
from signreel.datasets.corpora.layout import CorpusLayout
from signreel.datasets.download import Download
from signreel.datasets.record import ClipRecord, Corpus
from signreel.datasets.sheets import Sheet
from signreel.datasets.table import table_records

_HEADINGS = {"id": "sentence_name", "label": "sentence", "start": "start_realigned", "end": "end_realigned"}


def _read(download: Download, tables: list[str]) -> Corpus:
    """List the clips of all the splits' tables."""
    clips: list[ClipRecord] = []
    for table in tables:
        sheet = Sheet(table, ["video_name", *_HEADINGS.values()])
        clips += table_records(table, _rows(download, sheet), sheet.delimiter)
    return Corpus(download.root, clips)


def _rows(download: Download, sheet: Sheet) -> NumberedRows:
    """Yield the rows of one split's table, with the standard column names of `table.py`.

    All other columns keep the corpus's upper-case names.
    """
    stem, _ = posixpath.splitext(sheet.location)
    split = stem.split("_")[-1]
    for line, row in sheet:
        standard = {name: row.pop(heading) for name, heading in _HEADINGS.items()}
        extra = {column.upper(): cell for column, cell in row.items()}
        yield line, extra | standard | {"split": split, "path": download.video(row["video_name"])}


HOW2SIGN = CorpusLayout(
    name="how2sign",
    tables=r"how2sign_realigned_(train|val|test)\.[ct]sv",
    read=_read,
    published_clips={"train": 31165, "dev": 1741, "test": 2357},
)
