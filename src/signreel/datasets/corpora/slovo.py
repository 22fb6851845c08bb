"""Slovo (Kapitanov et al., 2023) has isolated Russian signs, in videos named <attachment_id>.mp4.

The table's `begin` and `end` count frames in the videos of the full release. The trimmed release has videos with the
same names that are already cut to those frames.
"""

import json

from signreel.datasets.cells import NumberedRows
from signreel.datasets.corpora.layout import CorpusLayout
from signreel.datasets.download import Download
from signreel.datasets.record import ClipRecord, Corpus
from signreel.datasets.sheets import Sheet
from signreel.datasets.spans import recording_lengths
from signreel.datasets.table import renamed, table_records
from signreel.wording import counted

_HEADINGS = {"id": "attachment_id", "label": "text", "signer": "user_id", "split": "train"}
_SPLIT_BY_TRAIN_CELL = {"true": "train", "false": "test"}
_SLACK_FRAMES = 2  # a video's length may be off by this many frames from what the table implies


def _read(download: Download, tables: list[str]) -> Corpus:
    """List the table's clips as whole videos. `_set_spans` later gives spans to those whose videos are not trimmed."""
    clips = list(table_records(tables[0], _rows(download, tables[0])))
    train_signers = {clip.signer for clip in clips if clip.split == "train"}
    test_signers = {clip.signer for clip in clips if clip.split == "test"}
    notes = []
    if shared := train_signers & test_signers:
        notes.append(
            f"the published train and test splits share {counted(len(shared), 'signer')}; --splits keeps them apart"
        )
    return Corpus(download.root, clips, notes=notes)


def _rows(download: Download, table: str) -> NumberedRows:
    """Yield the table's rows, with the standard column names of `table.py`.

    `begin` and `end` become `begin_frame` and `end_frame`, since they are not times in seconds.
    """
    sheet = Sheet(table, list(_HEADINGS.values()))
    for line, row in sheet:
        frame_cells = {"begin_frame": row.pop("begin", ""), "end_frame": row.pop("end", "")}
        try:
            split = _SPLIT_BY_TRAIN_CELL[row["train"].lower()]
            frames = {column: int(float(cell)) for column, cell in frame_cells.items() if cell}
        except (KeyError, ValueError, OverflowError):
            raise sheet.fault(line, "train must be True or False, and begin and end numbers of frames") from None
        yield line, renamed(row, _HEADINGS) | frames | {"split": split, "path": download.video(row["attachment_id"])}


def _set_spans(root: str, clips: list[ClipRecord]) -> None:
    """Set the start and the end of each clip whose video is not trimmed, in seconds at that video's own frame rate."""
    frames_by_id = {}
    for clip in clips:
        extra = json.loads(clip.extra)
        if "begin_frame" in extra and "end_frame" in extra:
            frames_by_id[clip.id] = extra["begin_frame"], extra["end_frame"]
    clips_with_frames = [clip for clip in clips if clip.id in frames_by_id]
    lengths_by_path = recording_lengths(root, clips_with_frames)
    for clip in clips_with_frames:
        if clip.path not in lengths_by_path:
            continue
        begin_frame, end_frame = frames_by_id[clip.id]
        seconds, frame_rate = lengths_by_path[clip.path]
        frame_count = seconds * frame_rate
        reaches_end = frame_count > end_frame - _SLACK_FRAMES
        is_longer_than_span = frame_count > end_frame - begin_frame + _SLACK_FRAMES
        if reaches_end and is_longer_than_span:
            clip.start = begin_frame / frame_rate
            clip.end = end_frame / frame_rate


SLOVO = CorpusLayout(
    name="slovo",
    tables=r"annotations\.[ct]sv",
    read=_read,
    published_clips={"train": 15300, "test": 5100},
    signature=r"attachment_id.*user_id",
    set_spans=_set_spans,
)
