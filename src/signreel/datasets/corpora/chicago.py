"""ChicagoFSWild and ChicagoFSWild+ (Shi et al., 2018 and 2019) have ASL fingerspelling, as folders of frames.

Each has one table. The column `filename` is both a clip's id and the path of its folder of frames, starting from
wherever the user unpacked the frames.
"""

from signreel import storage
from signreel.datasets.cells import NumberedRows
from signreel.datasets.corpora.layout import CorpusLayout
from signreel.datasets.download import Download
from signreel.datasets.record import ClipRecord, Corpus, suffix_repeated_ids
from signreel.datasets.sheets import Sheet
from signreel.datasets.table import media_path, renamed, table_records
from signreel.media.frame_folder import numbered_images

_HEADINGS = {"path": "filename", "label": "label_proc", "split": "partition"}
_SAMPLE_CLIPS = 50  # roughly this many clips are looked for in each folder that might hold the frames


def source_video_of(clip_id: str) -> str | None:
    """Return the source video in an id of the form `<source video>_<start>_<length>_<number>`, or else None."""
    video, *fields = clip_id.rsplit("_", 3)
    return video if len(fields) == 3 else None


def _read(download: Download, tables: list[str]) -> Corpus:
    """Return the table's clips, and find the folder that their paths start from."""
    clips = list(table_records(tables[0], _rows(tables[0])))
    return Corpus(_frames_root(download, clips), clips)


def _read_plus(download: Download, tables: list[str]) -> Corpus:
    """Read ChicagoFSWild+, whose training clips have two annotations each. Both are used, under ids of their own."""
    corpus = _read(download, tables)
    suffix_repeated_ids(corpus.clips)
    return corpus


def _rows(table: str) -> NumberedRows:
    """Yield the table's rows, with the standard column names of `table.py`."""
    for line, row in Sheet(table, list(_HEADINGS.values())):
        clip_id = media_path(row["filename"]) if row["filename"] else ""
        yield line, renamed(row, _HEADINGS) | {"id": clip_id}


def _frames_root(download: Download, clips: list[ClipRecord]) -> str:
    """Return the folder into which the frames were unpacked, or else the download's root.

    A folder qualifies only if a clip's folder in it holds images. The download's folder `BBox` has folders of the same
    names, with text files in them.
    """
    step = max(len(clips) // _SAMPLE_CLIPS, 1)
    sample_paths = [clip.path for clip in clips[::step]]
    for folder, entries in download.media_listings.items():
        names = {entry.name for entry in entries}
        for path in sample_paths:
            top_folder, _, _ = path.partition("/")
            if top_folder in names and numbered_images(storage.entries(storage.join(folder, path))):
                return folder
    return download.root


CHICAGO = CorpusLayout(
    name="chicagofswild",
    tables=r"ChicagoFSWild\.csv",
    read=_read,
    published_clips={"train": 5455, "dev": 981, "test": 868},
    source_video=source_video_of,
)
CHICAGO_PLUS = CorpusLayout(
    name="chicagofswild+",
    tables=r"ChicagoFSWildPlus\.csv",
    read=_read_plus,
    published_clips={"train": 50402, "dev": 3115, "test": 1715},
    source_video=source_video_of,
)
