"""MS-ASL (Vaezi Joze and Koller, 2019): isolated signs, as spans of YouTube videos that users fetch themselves."""

import posixpath
import re
from functools import partial
from typing import Any

from signreel.datasets.download import CorpusLayout, Download
from signreel.datasets.record import Corpus, number_repeats, span_id
from signreel.datasets.table import Rows, json_rows, records_in
from signreel.errors import UsageError

_VIDEO_ID = re.compile(r"(?:[?&]v=|youtu\.be/)([\w-]{11})")


def _row(download: Download, entry: dict[str, Any]) -> dict[str, Any]:
    video = _VIDEO_ID.findall(entry["url"])[0]
    start, end = entry.pop("start_time"), entry.pop("end_time")
    y0, x0, y1, x1 = entry.pop("box")
    # Its own `signer` may be -1, `label` is a number, and `start` and `end` count frames.
    own = {"class_id": entry.pop("label"), "start_frame": entry.pop("start"), "end_frame": entry.pop("end")}
    ours = {"id": span_id(video, start, end), "label": entry.pop("text"), "signer": entry.pop("signer_id")}
    box = {"x0": x0, "y0": y0, "x1": x1, "y1": y1} if x0 < x1 and y0 < y1 else {}
    return entry | own | ours | box | {"path": download.video(video), "start": start, "end": end}


def _rows(download: Download, table: str) -> Rows:
    split = posixpath.splitext(table)[0].rpartition("_")[2]
    for number, entry in json_rows(table):
        try:
            yield number, _row(download, entry) | {"split": split}
        except (LookupError, TypeError, ValueError) as error:
            raise UsageError(f"{table}: entry {number} is not one of MS-ASL's ({error!r})") from error


def _read(download: Download, tables: list[str]) -> Corpus:
    return Corpus(download.root, number_repeats(records_in(tables, partial(_rows, download))))


MS_ASL = CorpusLayout("ms-asl", r"MSASL_(train|val|test)\.json", _read, {"train": 16054, "dev": 5287, "test": 4172})
