"""ASL Citizen (Desai et al., 2023) has isolated ASL signs. Its tables are splits/<split>.csv, beside videos/."""

import posixpath
from functools import partial

from signreel.datasets.cells import NumberedRows
from signreel.datasets.corpora.layout import CorpusLayout
from signreel.datasets.download import Download
from signreel.datasets.record import Corpus
from signreel.datasets.sheets import Sheet
from signreel.datasets.table import records_in, renamed
from signreel.media.video import without_media_extension

_HEADINGS = {"signer": "participant id", "id": "video file", "label": "gloss"}


def _read(download: Download, tables: list[str]) -> Corpus:
    """List the clips of all the splits' tables."""
    return Corpus(download.root, records_in(tables, partial(_rows, download)))


def _rows(download: Download, table: str) -> NumberedRows:
    """Yield the rows of one split's table, with the standard column names of `table.py`."""
    split, _ = posixpath.splitext(posixpath.basename(table))
    for line, row in Sheet(table, list(_HEADINGS.values())):
        name = without_media_extension(row["video file"])
        yield line, renamed(row, _HEADINGS) | {"id": name, "split": split, "path": download.video(name)}


ASL_CITIZEN = CorpusLayout(
    name="asl-citizen",
    tables=r"(train|val|test)\.csv",
    read=_read,
    published_clips={"train": 40154, "dev": 10304, "test": 32941},
    signature=r"Participant ID\W+Video file\W+Gloss",
    array_order="asl-citizen",
)
