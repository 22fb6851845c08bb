"""RWTH-PHOENIX-Weather 2014 and 2014T have weather forecasts in German Sign Language, as folders of frames.

Both are laid out like this, where only 2014T has the first part in brackets, and only 2014 has the second:

    annotations/manual/[PHOENIX-2014-T.]<split>.corpus.csv
    features/fullFrame-210x260px/<split>/<id>/[1/]*.png
"""

import posixpath
from functools import partial
from typing import NamedTuple

from signreel.datasets.cells import NumberedRows
from signreel.datasets.corpora.layout import CorpusLayout
from signreel.datasets.download import Download
from signreel.datasets.record import Corpus
from signreel.datasets.sheets import Sheet
from signreel.datasets.table import records_in
from signreel.errors import UsageError
from signreel.sets.folder import PHOENIX_FRAMES, PHOENIX_TABLES


class _Headings(NamedTuple):
    """The two releases give different headings to the same three columns."""

    id: str
    signer: str
    glosses: str


def _read(headings: _Headings, download: Download, tables: list[str]) -> Corpus:
    """List the clips of one release's tables. Their paths start in the folder that holds `annotations`."""
    release_folder = posixpath.dirname(tables[0]).removesuffix(f"/{PHOENIX_TABLES}")
    return Corpus(download.media_root or release_folder, records_in(tables, partial(_rows, headings)))


def _rows(headings: _Headings, table: str) -> NumberedRows:
    """Yield the rows of one split's table, with the standard column names of `table.py`."""
    split = _split_of(table)
    not_extra = {*headings, "start", "end"}  # 2014T's `start` and `end` are always -1
    for line, row in Sheet(table, headings, is_quoted=False):
        extra = {column: cell for column, cell in row.items() if column not in not_extra}
        standard = {
            "id": row[headings.id],
            # The table's own path is not used, since in 2014T it includes a folder `1/` that is not on disk.
            "path": f"{PHOENIX_FRAMES}/{split}/{row[headings.id]}",
            "split": split,
            "signer": row[headings.signer],
            "label": " ".join(row[headings.glosses].split()),
        }
        yield line, extra | standard


def _split_of(table: str) -> str:
    """Return the split in a table's name, which ends in `<split>.corpus.csv`."""
    name_parts = posixpath.basename(table).lower().split(".")
    if len(name_parts) < 3:
        raise UsageError(f"the name of {table} does not say its split; name it as PHOENIX does, such as dev.corpus.csv")
    return name_parts[-3]


PHOENIX = CorpusLayout(
    name="phoenix-2014",
    tables=r"(train|dev|test)\.corpus\.csv",
    read=partial(_read, _Headings(id="id", signer="signer", glosses="annotation")),
    published_clips={"train": 5672, "dev": 540, "test": 629},
    subfolder="1",
)
PHOENIX_T = CorpusLayout(
    name="phoenix-2014t",
    tables=r"PHOENIX-2014-T\.(train|dev|test)\.corpus\.csv",
    read=partial(_read, _Headings(id="name", signer="speaker", glosses="orth")),
    published_clips={"train": 7096, "dev": 519, "test": 642},
    subfolder="1",
)
