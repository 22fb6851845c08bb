"""Slovo (Kapitanov et al., 2023): isolated Russian signs, as <attachment_id>.mp4.

`begin` and `end` count frames in the full release's videos. Those of the trimmed release are cut already.
"""

import json

from signreel.datasets.download import CorpusLayout, Download
from signreel.datasets.record import ClipRecord, Corpus
from signreel.datasets.sheets import Sheet
from signreel.datasets.spans import measured
from signreel.datasets.table import Rows, renamed, table_records
from signreel.wording import counted

_COLUMNS = {"id": "attachment_id", "label": "text", "signer": "user_id", "split": "train"}
_SPLITS = {"true": "train", "false": "test"}
_SLACK_FRAMES = 2


def _rows(download: Download, sheet: Sheet) -> Rows:
    for line, row in sheet:
        try:
            split = _SPLITS[row["train"].lower()]
            frames = {f"{name}_frame": int(float(cell)) for name in ("begin", "end") if (cell := row.pop(name, ""))}
        except (KeyError, ValueError, OverflowError):
            raise sheet.fault(line, "train must be True or False, and begin and end numbers of frames") from None
        yield line, renamed(row, _COLUMNS) | frames | {"split": split, "path": download.video(row["attachment_id"])}


def _read(download: Download, tables: list[str]) -> Corpus:
    clips = list(table_records(tables[0], _rows(download, Sheet(tables[0], list(_COLUMNS.values())))))
    shared = set.intersection(*({clip.signer for clip in clips if clip.split == name} for name in _SPLITS.values()))
    note = f"the published train and test splits share {counted(len(shared), 'signer')}; --splits keeps them apart"
    return Corpus(download.root, clips, notes=[note] * bool(shared))


def _set_spans(root: str, clips: list[ClipRecord]) -> None:
    frames = {
        clip.id: (its["begin_frame"], its["end_frame"])
        for clip in clips
        if {"begin_frame", "end_frame"} <= (its := json.loads(clip.extra)).keys()
    }
    lengths = measured(root, spanned := [clip for clip in clips if clip.id in frames])
    for clip in (clip for clip in spanned if clip.path in lengths):
        (begin, end), (seconds, rate) = frames[clip.id], lengths[clip.path]
        if seconds * rate > max(end - _SLACK_FRAMES, end - begin + _SLACK_FRAMES):
            clip.start, clip.end = begin / rate, end / rate


SLOVO = CorpusLayout(
    "slovo",
    r"annotations\.[ct]sv",
    _read,
    {"train": 15300, "test": 5100},
    signature=r"attachment_id.*user_id",
    set_spans=_set_spans,
)
