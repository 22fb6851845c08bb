"""OpenASL (Shi et al., 2022) has ASL sentences, which are spans of YouTube videos.

In its table, `yid` is the video's YouTube id, and `vid` is that id followed by the span's times. A user may have the
long videos, <yid>.mp4, or the clips that the official script cuts and crops from them, <vid>.mp4.
"""

import re

from signreel.datasets.cells import NumberedRows
from signreel.datasets.corpora.layout import CorpusLayout
from signreel.datasets.download import Download
from signreel.datasets.json_and_parquet import parse_json
from signreel.datasets.record import CORNERS, Corpus
from signreel.datasets.sheets import Sheet, read_text
from signreel.datasets.table import renamed, table_records
from signreel.errors import UsageError

_HEADINGS = {"id": "vid", "label": "raw-text"}
_YOUTUBE_ID_LENGTH = 11


def _read(download: Download, tables: list[str]) -> Corpus:
    """List the clips of the one table, which has all the splits."""
    sheet = Sheet(tables[0], ["yid", "start", "end", "split", *_HEADINGS.values()])
    return Corpus(download.root, list(table_records(sheet.location, _rows(download, sheet))))


def _rows(download: Download, sheet: Sheet) -> NumberedRows:
    """Yield the table's rows, with the standard column names of `table.py`.

    A clip that the official script has cut is used only if its long video is missing.
    """
    boxes_by_vid = _read_boxes(download)
    names_by_plain_vid = {_plain_vid(name): name for name in download.media_names}
    for line, row in sheet:
        cut_clip = None
        if not download.find_video(row["yid"]):
            cut_clip = download.find_video(names_by_plain_vid.get(_plain_vid(row["vid"]), ""))
        if cut_clip:  # it is already cut to its span and cropped to its box
            footage = {"path": cut_clip, "start": None, "end": None}
            yield line, renamed(row, _HEADINGS) | footage
        else:
            box = boxes_by_vid.get(row["vid"], {})
            yield line, renamed(row, _HEADINGS) | box | {"path": download.video(row["yid"])}


def _plain_vid(vid: str) -> str:
    """Return a `vid`, or a cut clip's name, with all but the digits removed from the times after the YouTube id.

    The official script writes the times' colons as % in a file's name, and copies on Windows have other characters.
    """
    youtube_id, times = vid[:_YOUTUBE_ID_LENGTH], vid[_YOUTUBE_ID_LENGTH:]
    return youtube_id + re.sub(r"[^0-9]", "", times.replace("%3A", ""))


def _read_boxes(download: Download) -> dict[str, dict[str, float]]:
    """Return the corners of the signer's box for each `vid` that has one, or nothing if the boxes' file is missing."""
    files = download.nearby(r"bbox-v[\d.]+\.json")
    if not files:
        return {}
    boxes_by_vid = {}
    try:
        for vid, box in parse_json(read_text(files[0]), files[0]).items():
            has_area = box[0] < box[2] and box[1] < box[3]
            if has_area:
                boxes_by_vid[vid] = dict(zip(CORNERS, box, strict=True))
    except (AttributeError, LookupError, TypeError, ValueError) as error:
        raise UsageError(f"{files[0]} is not OpenASL's box for each vid ({error!r})") from error
    return boxes_by_vid


OPENASL = CorpusLayout(name="openasl", tables=r"openasl-v[\d.]+\.tsv", read=_read, published_clips={})
