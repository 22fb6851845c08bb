"""MS-ASL (Vaezi Joze and Koller, 2019) has isolated ASL signs, which are spans of YouTube videos.

Its tables are MSASL_<split>.json. Users fetch the videos themselves, under names that hold their YouTube ids.
"""

import posixpath
import re
from functools import partial
from typing import Any

from signreel.datasets.cells import NumberedRows
from signreel.datasets.corpora.layout import CorpusLayout
from signreel.datasets.download import Download
from signreel.datasets.json_and_parquet import json_rows
from signreel.datasets.record import Corpus, span_id, suffix_repeated_ids
from signreel.datasets.sheets import read_text
from signreel.datasets.table import records_in
from signreel.errors import UsageError

_YOUTUBE_ID = re.compile(r"(?:[?&]v=|youtu\.be/)([\w-]{11})")


def _read(download: Download, tables: list[str]) -> Corpus:
    """List the clips of all the splits' tables. A span that is listed twice gives two clips with different ids."""
    clips = records_in(tables, partial(_rows, download))
    return Corpus(download.root, suffix_repeated_ids(clips))


def _rows(download: Download, table: str) -> NumberedRows:
    """Yield the entries of one split's table, as rows with the standard column names of `table.py`."""
    stem, _ = posixpath.splitext(table)
    split = stem.split("_")[-1]
    for number, entry in json_rows(table, read_text(table)):
        try:
            row = _row(download, entry)
        except (LookupError, TypeError, ValueError) as error:
            raise UsageError(f"{table}: entry {number} is not one of MS-ASL's ({error!r})") from error
        yield number, row | {"split": split}


def _row(download: Download, entry: dict[str, Any]) -> dict[str, Any]:
    """Return one entry as a row. Several of the entry's own fields have standard names, but mean something else."""
    youtube_id = _YOUTUBE_ID.findall(entry["url"])[0]
    start = entry.pop("start_time")
    end = entry.pop("end_time")
    y0, x0, y1, x1 = entry.pop("box")
    cells = {
        "class_id": entry.pop("label"),
        "start_frame": entry.pop("start"),
        "end_frame": entry.pop("end"),
        "id": span_id(youtube_id, start, end),
        "label": entry.pop("text"),
        "signer": entry.pop("signer_id"),  # the entry's own `signer` may be -1
        "path": download.video(youtube_id),
        "start": start,
        "end": end,
    }
    if x0 < x1 and y0 < y1:
        cells |= {"x0": x0, "y0": y0, "x1": x1, "y1": y1}
    return entry | cells


MS_ASL = CorpusLayout(
    name="ms-asl",
    tables=r"MSASL_(train|val|test)\.json",
    read=_read,
    published_clips={"train": 16054, "dev": 5287, "test": 4172},
)
