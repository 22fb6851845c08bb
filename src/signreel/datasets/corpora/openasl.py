"""OpenASL (Shi et al., 2022): sentences, as spans of YouTube videos <yid>.mp4, or as the cut clips <vid>.mp4."""

import re

from signreel.datasets.download import CorpusLayout, Download
from signreel.datasets.record import CORNERS, Corpus
from signreel.datasets.sheets import Sheet, read_text
from signreel.datasets.table import Rows, parse_json, renamed, table_records
from signreel.errors import UsageError

_COLUMNS = {"id": "vid", "label": "raw-text"}
_ID_LENGTH = 11


def _plain(vid: str) -> str:
    """The official script writes its colons as %, and copies on Windows have other characters there."""
    return vid[:_ID_LENGTH] + re.sub(r"[^0-9]", "", vid[_ID_LENGTH:].replace("%3A", ""))


def _boxes(download: Download) -> dict[str, dict[str, float]]:
    for table in download.nearby(r"bbox-v[\d.]+\.json"):
        try:
            boxes = parse_json(read_text(table), table).items()
            return {
                vid: dict(zip(CORNERS, box, strict=True)) for vid, box in boxes if box[0] < box[2] and box[1] < box[3]
            }
        except (AttributeError, LookupError, TypeError, ValueError) as error:
            raise UsageError(f"{table} is not OpenASL's box for each vid ({error!r})") from error
    return {}


def _rows(download: Download, sheet: Sheet) -> Rows:
    boxes, cut = _boxes(download), {_plain(name): name for name in download.media_names}
    for line, row in sheet:
        path = None if download.find_video(row["yid"]) else download.find_video(cut.get(_plain(row["vid"]), ""))
        if path:
            # It is cropped to its box already.
            yield line, renamed(row, _COLUMNS) | {"path": path, "start": None, "end": None}
        else:
            yield line, renamed(row, _COLUMNS) | boxes.get(row["vid"], {}) | {"path": download.video(row["yid"])}


def _read(download: Download, tables: list[str]) -> Corpus:
    sheet = Sheet(tables[0], ["yid", "start", "end", "split", *_COLUMNS.values()])
    return Corpus(download.root, list(table_records(sheet.location, _rows(download, sheet))))


OPENASL = CorpusLayout("openasl", r"openasl-v[\d.]+\.tsv", _read, {})
