"""signreel's own export of `.pose` files has a table, clips.csv, with each file's id, split, label and signer."""

from signreel.datasets.cells import NumberedRows
from signreel.datasets.corpora.layout import CorpusLayout
from signreel.datasets.download import Download
from signreel.datasets.record import Corpus
from signreel.datasets.sheets import Sheet
from signreel.datasets.table import records_in, renamed, unescaped_row


def _read(download: Download, tables: list[str]) -> Corpus:
    """List the clips of the export."""
    return Corpus(download.root_beside(tables[0]), records_in(tables, _rows))


def _rows(table: str) -> NumberedRows:
    """Yield the table's rows, with the standard column names of `table.py`."""
    for line, row in Sheet(table, ["file"]):
        yield line, renamed(unescaped_row(row), {"path": "file"})


POSE_EXPORT = CorpusLayout(
    name="pose-export",
    tables=r"clips\.csv",
    read=_read,
    published_clips={},
    signature=r"file,id,split,label,signer\s+[^,]+\.pose,",
)
