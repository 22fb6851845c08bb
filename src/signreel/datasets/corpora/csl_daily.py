"""CSL-Daily (Zhou et al., 2021) has sentences in Chinese Sign Language, as frame folders or as videos.

A clip is named <sentence>_<signer>_<take>. split_1.txt gives its split, and video_map.txt its glosses and translation.
The release's pickle has those texts too, but it is never loaded, since loading a pickle can run any code.
"""

from signreel.datasets.cells import NumberedRows
from signreel.datasets.corpora.layout import CorpusLayout
from signreel.datasets.download import Download
from signreel.datasets.record import Corpus
from signreel.datasets.sheets import Sheet
from signreel.datasets.table import table_records
from signreel.wording import counted, some

# The published split_1.txt lists a clip that the release lacks, in place of one that it has.
_MISNAMED_CLIP = "S000005_P0004_T00"
_MEANT_CLIP = "S000007_P0003_T00"


def _read(download: Download, tables: list[str]) -> Corpus:
    """List the clips of split_1.txt. If video_map.txt is there, clips that have no glosses in it are left out."""
    video_maps = download.nearby(r"video_map\.txt")
    texts_by_name = _read_texts(video_maps[0]) if video_maps else {}
    clips = list(table_records(tables[0], _rows(download, tables[0], texts_by_name)))
    if not video_maps:
        return Corpus(download.root, clips, notes=["the clips have no labels, since video_map.txt was not found"])
    notes = []
    if unlabelled := [clip.id for clip in clips if not clip.label]:
        notes.append(f"left out {counted(len(unlabelled), 'clip')} that video_map.txt lacks: {some(unlabelled)}")
    return Corpus(download.root, [clip for clip in clips if clip.label], notes=notes)


def _read_texts(video_map: str) -> dict[str, dict[str, str]]:
    """Return the cells that video_map.txt adds to each clip: its label, its translation, and any words and tags."""
    texts_by_name = {}
    for _, row in Sheet(video_map, ["name", "gloss", "char"], is_quoted=False):
        texts = {"label": " ".join(row["gloss"].split()), "translation": "".join(row["char"].split())}
        optional_texts = {column: row[column] for column in ("word", "postag") if column in row}
        texts_by_name[row["name"]] = texts | optional_texts
    return texts_by_name


def _rows(download: Download, table: str, texts_by_name: dict[str, dict[str, str]]) -> NumberedRows:
    """Yield the rows of split_1.txt, with the standard column names of `table.py`.

    The misnamed clip is renamed, unless the table already lists the right name or the wrongly named clip really exists.
    """
    rows = list(Sheet(table, ["name", "split"], is_quoted=False))
    lists_meant_clip = any(row["name"] == _MEANT_CLIP for _, row in rows)
    has_misnamed_clip = _MISNAMED_CLIP in texts_by_name if texts_by_name else download.find_video(_MISNAMED_CLIP)
    needs_mending = not lists_meant_clip and not has_misnamed_clip
    for line, row in rows:
        name = _MEANT_CLIP if needs_mending and row["name"] == _MISNAMED_CLIP else row["name"]
        name_parts = name.split("_")
        signer = name_parts[1] if len(name_parts) > 1 else ""
        cells = {"id": name, "split": row["split"], "signer": signer, "path": download.video(name, extension="")}
        yield line, cells | texts_by_name.get(name, {})


CSL_DAILY = CorpusLayout(
    name="csl-daily",
    tables=r"split_1\.txt",
    read=_read,
    published_clips={"train": 18401, "dev": 1077, "test": 1176},
    signature=r"S\d+_P\d+_T\d+\|",
)
