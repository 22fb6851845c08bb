"""ChicagoFSWild and ChicagoFSWild+ (Shi et al., 2018 and 2019): ASL fingerspelling, as folders of frames.

The table's `filename` is a frame folder below wherever the user unpacked the frames.
"""

from functools import partial

from signreel import storage
from signreel.datasets.download import CorpusLayout, Download
from signreel.datasets.record import ClipRecord, Corpus, number_repeats
from signreel.datasets.sheets import Sheet
from signreel.datasets.table import Rows, media_path, renamed, table_records
from signreel.media.frame_folder import numbered_images

_COLUMNS = {"path": "filename", "label": "label_proc", "split": "partition"}
_SAMPLE_CLIPS = 50


def video_in_id(clip_id: str) -> str | None:
    """Return the source video in an id of the form `<source video>_<start>_<length>_<number>`, or else None."""
    video, *fields = clip_id.rsplit("_", 3)
    return video if len(fields) == 3 else None


def _frames_root(download: Download, clips: list[ClipRecord]) -> str:
    """BBox has the same folders as the frames, but no images in them."""
    sample = [clip.path for clip in clips[:: max(len(clips) // _SAMPLE_CLIPS, 1)]]
    for folder, entries in download.media_listings.items():
        names = {entry.name for entry in entries}
        candidates = (path for path in sample if path.partition("/")[0] in names)
        if any(numbered_images(storage.entries(storage.join(folder, path))) for path in candidates):
            return folder
    return download.root


def _rows(table: str) -> Rows:
    for line, row in Sheet(table, list(_COLUMNS.values())):
        yield line, renamed(row, _COLUMNS) | {"id": row["filename"] and media_path(row["filename"])}


def _read(download: Download, tables: list[str], *, numbers_repeats: bool) -> Corpus:
    clips = list(table_records(tables[0], _rows(tables[0])))
    return Corpus(_frames_root(download, clips), number_repeats(clips) if numbers_repeats else clips)


CHICAGO = CorpusLayout(
    "chicagofswild",
    r"ChicagoFSWild\.csv",
    partial(_read, numbers_repeats=False),
    {"train": 5455, "dev": 981, "test": 868},
    source_video=video_in_id,
)
CHICAGO_PLUS = CorpusLayout(
    "chicagofswild+",
    r"ChicagoFSWildPlus\.csv",
    partial(_read, numbers_repeats=True),  # its training clips have two annotations, and both are used
    {"train": 50402, "dev": 3115, "test": 1715},
    source_video=video_in_id,
)
