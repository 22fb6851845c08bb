"""Google's two Kaggle contests on ASL, of isolated signs and of fingerspelling, are published only as landmarks.

Each has a table train.csv, whose paths lead to Parquet files. A file of fingerspelling holds many sequences, and that
contest has a second table, supplemental_metadata.csv.
"""

import posixpath
from functools import partial

from signreel import storage
from signreel.datasets.cells import NumberedRows
from signreel.datasets.corpora.layout import CorpusLayout
from signreel.datasets.download import Download
from signreel.datasets.record import ClipRecord, Corpus
from signreel.datasets.sheets import Sheet
from signreel.datasets.stamps import look_up_paths
from signreel.datasets.table import records_in, renamed
from signreel.errors import ClipRejected, UsageError
from signreel.media.frames import rejecting_unopenable
from signreel.media.landmark_files.kaggle import sequence_frames
from signreel.sets.fates import unescaped
from signreel.wording import counted, some

_HEADINGS = {"id": "sequence_id", "signer": "participant_id"}


def _rows(label_heading: str, table: str) -> NumberedRows:
    """Yield the rows of one split's table, with the standard column names of `table.py`."""
    split, _ = posixpath.splitext(posixpath.basename(table))
    headings = _HEADINGS | {"label": label_heading}
    for line, row in Sheet(table, ["path", *headings.values()]):
        standard = renamed(row, headings)
        yield line, standard | {"split": split.removesuffix("_metadata"), "label": unescaped(standard["label"])}


def _read_signs(download: Download, tables: list[str]) -> Corpus:
    """List the isolated signs, each of which is a file."""
    return Corpus(download.root_beside(tables[0]), records_in(tables, partial(_rows, "sign")))


def _read_fingerspelling(download: Download, tables: list[str]) -> Corpus:
    """List the sequences of fingerspelling, each as the span of its file that has its frames."""
    if download.options.shift or download.options.pad:
        raise UsageError("--shift and --pad would reach into other sequences, which follow each other in these files")
    root = download.root_beside(tables[0])
    listed = records_in(tables, partial(_rows, "phrase"))
    frames_by_path = look_up_paths(root, (clip.path for clip in listed), partial(_sequences_at, root))

    clips = []
    absent_ids = []
    for clip in listed:
        frames_by_id = frames_by_path[clip.path]
        if frames_by_id is None:  # the run will reject the clip, and say what is wrong with its file
            clips.append(clip)
        elif clip.id in frames_by_id:
            clips.append(_at_frames(clip, frames_by_id[clip.id], download.assumptions.frame_rate))
        else:
            absent_ids.append(clip.id)
    notes = []
    if absent_ids:
        notes.append(f"left out {counted(len(absent_ids), 'sequence')} with no frame in its file: {some(absent_ids)}")
    return Corpus(root, clips, notes=notes)


def _sequences_at(root: str, path: str) -> dict[str, range] | None:
    try:
        with rejecting_unopenable():
            return sequence_frames(storage.join(root, path))
    except ClipRejected:
        return None


def _at_frames(clip: ClipRecord, frames: range, frame_rate: float) -> ClipRecord:
    clip.start = frames.start / frame_rate
    clip.end = frames.stop / frame_rate
    return clip


KAGGLE_SIGNS = CorpusLayout(
    name="kaggle-signs",
    tables=r"(train|dev|test)\.csv",  # signreel's own export has a table for each split
    read=_read_signs,
    published_clips={},
    signature=r"path\W+participant_id\W+sequence_id\W+sign\b",
)
KAGGLE_FINGERSPELLING = CorpusLayout(
    name="kaggle-fingerspelling",
    tables=r"(train|supplemental_metadata)\.csv",
    read=_read_fingerspelling,
    published_clips={},
    signature=r"path\W+file_id\W+sequence_id\W+participant_id\W+phrase",
)
