"""CSL-Daily (Zhou et al., 2021): Chinese sentences, as frame folders or videos named <sentence>_<signer>_<take>."""

from signreel.datasets.download import CorpusLayout, Download
from signreel.datasets.record import Corpus
from signreel.datasets.sheets import Sheet
from signreel.datasets.table import Rows, table_records
from signreel.wording import counted, some

# The published split_1.txt lists a clip that the release lacks, in place of one that it has.
_MISNAMED, _MEANT = "S000005_P0004_T00", "S000007_P0003_T00"


def _texts(table: str) -> dict[str, dict[str, str]]:
    return {
        row["name"]: {"label": " ".join(row["gloss"].split()), "translation": "".join(row["char"].split())}
        | {name: row[name] for name in ("word", "postag") if name in row}
        for _, row in Sheet(table, ["name", "gloss", "char"], is_quoted=False)
    }


def _rows(download: Download, table: str, texts: dict[str, dict[str, str]]) -> Rows:
    rows = list(Sheet(table, ["name", "split"], is_quoted=False))
    is_mended = any(row["name"] == _MEANT for _, row in rows)
    has_misnamed = _MISNAMED in texts if texts else download.find_video(_MISNAMED)
    for line, row in rows:
        name = _MEANT if row["name"] == _MISNAMED and not (is_mended or has_misnamed) else row["name"]
        signer = "".join(name.split("_")[1:2])
        named = {"id": name, "split": row["split"], "signer": signer, "path": download.video(name, extension="")}
        yield line, named | texts.get(name, {})


def _read(download: Download, tables: list[str]) -> Corpus:
    maps = download.nearby(r"video_map\.txt")
    clips = list(table_records(tables[0], _rows(download, tables[0], _texts(maps[0]) if maps else {})))
    if not maps:  # the release's pickle has them too, but loading one can run any code
        return Corpus(download.root, clips, notes=["the clips have no labels, since video_map.txt was not found"])
    bare = [clip.id for clip in clips if not clip.label]
    notes = [f"left out {counted(len(bare), 'clip')} that video_map.txt lacks: {some(bare)}"] * bool(bare)
    return Corpus(download.root, [clip for clip in clips if clip.label], notes=notes)


CSL_DAILY = CorpusLayout(
    "csl-daily", r"split_1\.txt", _read, {"train": 18401, "dev": 1077, "test": 1176}, signature=r"S\d+_P\d+_T\d+\|"
)
