"""Sem-Lex (Kezar et al., 2023) has isolated ASL signs, in videos named <video_id>.webm.

Its table lists some videos several times, with the same label or another, and even in different splits.
"""

from signreel.datasets.cells import NumberedRows
from signreel.datasets.corpora.layout import CorpusLayout
from signreel.datasets.download import Download
from signreel.datasets.record import ClipRecord, Corpus, suffix_repeated_ids
from signreel.datasets.sheets import Sheet
from signreel.datasets.table import renamed, table_records
from signreel.sets.folder import split_name
from signreel.wording import counted

_HEADINGS = {"id": "video_id", "signer": "signer_id"}
_SPLIT_PRIORITY = {"dev": 1, "test": 2}  # any other split has 0


def _read(download: Download, tables: list[str]) -> Corpus:
    """List the table's clips without their repeats. A video's second label gets an id of its own."""
    listed_clips = list(table_records(tables[0], _rows(download, tables[0])))
    clips = _without_repeats(listed_clips)
    notes = []
    if repeats := len(listed_clips) - len(clips):
        notes.append(
            f"left out {counted(repeats, 'row')} whose video is listed again, with that label or in a held-out split"
        )
    return Corpus(download.root, suffix_repeated_ids(clips), notes=notes)


def _rows(download: Download, table: str) -> NumberedRows:
    """Yield the table's rows, with the standard column names of `table.py`."""
    for line, row in Sheet(table, ["split", "label", *_HEADINGS.values()]):
        yield line, renamed(row, _HEADINGS) | {"path": download.video(row["video_id"], ".webm")}


def _without_repeats(clips: list[ClipRecord]) -> list[ClipRecord]:
    """Keep each video in one split, and there keep one clip for each of its labels.

    A video that is in several splits stays in test if it is there, or else in dev. Otherwise a model would be tested on
    videos that it was trained on.
    """
    by_rising_priority = sorted(clips, key=lambda clip: _SPLIT_PRIORITY.get(split_name(clip.split), 0))
    splits_by_id = {clip.id: clip.split for clip in by_rising_priority}
    unique_clips: dict[tuple[str, str], ClipRecord] = {}
    for clip in clips:
        if clip.split == splits_by_id[clip.id]:
            unique_clips.setdefault((clip.id, clip.label), clip)
    return list(unique_clips.values())


SEM_LEX = CorpusLayout(
    name="sem-lex",
    tables=r"semlex_metadata\.csv",
    read=_read,
    published_clips={},
    array_order="sem-lex",
)
