"""BOBSL (Albanie et al., 2021): interpreted BBC programmes, as <episode>.mp4 with subtitles of several alignments."""

import re
from collections import Counter

from signreel import storage
from signreel.datasets.annotations.clips import as_clips, read_document, untimed_note
from signreel.datasets.download import CorpusLayout, Download
from signreel.datasets.record import ClipRecord, Corpus, number_repeats
from signreel.datasets.sheets import read_text
from signreel.datasets.spans import move_spans
from signreel.errors import UsageError
from signreel.storage.records import parse_record
from signreel.wording import counted, some

# The folders of both releases, the best first.
_ALIGNMENTS = {
    "manual": r"/(manually.aligned|manual_annotations/signing_aligned_subtitles)$",
    "automatic": r"/auto_sat_aligned$",
    "audio": r"/audio.aligned.heuristic.correction$",
}
_LAG_SECONDS = 2.7  # of the signing behind the speech, as the corpus's baseline takes it
_REMARK = re.compile(r"\[.*\]")  # such as [NOT SURE WHERE] or [INCORRECT], from those who aligned the subtitles


def _subtitles(download: Download) -> dict[str, tuple[str, str]]:
    """By episode, its best alignment and that file."""
    found: dict[str, tuple[str, str]] = {}
    for alignment, pattern in _ALIGNMENTS.items():
        for folder, entries in download.listings.items():
            for entry in entries if re.search(pattern, folder) else ():
                if entry.is_folder or entry.name.endswith(".vtt"):
                    file = storage.join(folder, entry.name, *["signhd.vtt"] * entry.is_folder)
                    found.setdefault(entry.name.partition(".")[0], (alignment, file))
    return found


def _splits(table: str) -> dict[str, str]:
    """By episode. The test split is called `public_test`."""
    subsets = parse_record(read_text(table), dict[str, list[str | int]], table)
    return {str(episode): name.removeprefix("public_") for name, episodes in subsets.items() for episode in episodes}


def _read(download: Download, tables: list[str]) -> Corpus:
    subtitles, clips, notes, untimed = _subtitles(download), list[ClipRecord](), list[str](), Counter[str]()
    if not subtitles:
        raise UsageError(f"{download.folder} has no folder of BOBSL's subtitles; give the release's folder as SOURCE")
    splits, lagging = _splits(tables[0]), list[ClipRecord]()
    remarks = 0
    for episode in (episode for episode in splits if episode in subtitles):
        alignment, file = subtitles[episode]
        try:
            document = read_document(file)
        except UsageError as fault:
            notes.append(f"left out: {fault}")
            continue
        sound = [cue for cue in document.tiers[""] if alignment != "manual" or not _REMARK.search(cue.text)]
        remarks += len(document.tiers[""]) - len(sound)
        cues = (cue._replace(extra={"alignment": alignment}) for cue in sound)
        clips += (its := list(as_clips(ClipRecord(episode, splits[episode], "", download.video(episode)), cues)))
        lagging += its if alignment == "audio" else []
        untimed[file] = document.untimed[""]
    if remarks:
        notes.append(f"left out {counted(remarks, 'subtitle')} with an annotator's remark in brackets")
    if bare := [episode for episode in splits if episode not in subtitles]:
        notes.append(f"{counted(len(bare), 'episode')} had no subtitles: {some(bare)}")
    if lagging:
        move_spans(lagging, lag := _LAG_SECONDS if download.options.shift is None else download.options.shift)
        notes.append(f"the audio-aligned subtitles are shifted by {lag:g} s, since signing lags speech; see --shift")
    return Corpus(download.root, number_repeats(clips), notes=notes + untimed_note(untimed), is_shifted=bool(lagging))


BOBSL = CorpusLayout("bobsl", r"subset2episode\.json", _read, {})
