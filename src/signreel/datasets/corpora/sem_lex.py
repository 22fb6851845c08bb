"""Sem-Lex (Kezar et al., 2023): isolated ASL signs, as <video_id>.webm. Its table has some videos several times."""

from signreel.datasets.download import CorpusLayout, Download
from signreel.datasets.record import ClipRecord, Corpus, number_repeats
from signreel.datasets.sheets import Sheet
from signreel.datasets.table import renamed, table_records
from signreel.sets.folder import split_name
from signreel.wording import counted

_COLUMNS = {"id": "video_id", "signer": "signer_id"}
_HELD_OUT = {"dev": 1, "test": 2}


def _read(download: Download, tables: list[str]) -> Corpus:
    sheet = Sheet(tables[0], ["split", "label", *_COLUMNS.values()])
    rows = ((line, renamed(row, _COLUMNS) | {"path": download.video(row["video_id"], ".webm")}) for line, row in sheet)
    listed, clips = list(table_records(sheet.location, rows)), dict[tuple[str, str], ClipRecord]()
    # A video that is in two splits stays in the one that is held out, or a model would be tested on what it has seen.
    splits = {clip.id: clip.split for clip in sorted(listed, key=lambda c: _HELD_OUT.get(split_name(c.split), 0))}
    for clip in (clip for clip in listed if clip.split == splits[clip.id]):
        clips.setdefault((clip.id, clip.label), clip)
    repeats = len(listed) - len(clips)
    note = f"left out {counted(repeats, 'row')} whose video is listed again, with that label or in a held-out split"
    return Corpus(download.root, number_repeats(list(clips.values())), notes=[note] * bool(repeats))


SEM_LEX = CorpusLayout("sem-lex", r"semlex_metadata\.csv", _read, {})
