"""BOBSL (Albanie et al., 2021) has BBC programmes that were interpreted into BSL, in videos named <episode>.mp4.

Each subtitle is a clip. An episode's subtitles may be aligned to the signing by hand, aligned by a model, or timed only
to the audio. The first of these kinds that it has is used. subset2episode.json lists the episodes of each split.
"""

import re
from collections import Counter
from typing import NamedTuple

from signreel import storage
from signreel.datasets.annotations.clips import SUBTITLES_TIER, as_clips, read_document, untimed_notes
from signreel.datasets.annotations.document import ONLY_TIER, Annotation
from signreel.datasets.annotations.overlaps import annotate
from signreel.datasets.corpora.layout import CorpusLayout
from signreel.datasets.download import Download
from signreel.datasets.record import ClipRecord, Corpus, suffix_repeated_ids
from signreel.datasets.sheets import read_text
from signreel.datasets.spans import move_spans
from signreel.errors import UsageError
from signreel.storage.records import parse_record
from signreel.wording import counted, some

# These match the folder of each alignment's subtitles in both of BOBSL's releases. The best alignment is first.
_ALIGNMENT_FOLDERS = {
    "manual": re.compile(r"/(manually.aligned|manual_annotations/signing_aligned_subtitles)$"),
    "automatic": re.compile(r"/auto_sat_aligned$"),
    "audio": re.compile(r"/audio.aligned.heuristic.correction$"),
}
_LAG_SECONDS = 2.7  # how far the signing lags the speech, as the corpus's baseline model assumes
_REMARK = re.compile(r"\[.*\]")  # those who aligned the subtitles marked some with [NOT SURE WHERE] or [INCORRECT]


class _Subtitles(NamedTuple):
    """An episode's subtitles are one file, which has one kind of alignment."""

    alignment: str  # manual, automatic or audio
    file: str


def _read(download: Download, tables: list[str]) -> Corpus:
    """List a clip for each subtitle of each episode, and shift those that follow the audio."""
    subtitles_by_episode = _best_subtitles(download)
    if not subtitles_by_episode:
        raise UsageError(f"{download.folder} has no folder of BOBSL's subtitles; give the release's folder as SOURCE")
    splits_by_episode = _splits_by_episode(tables[0])

    clips = []
    lagging_clips = []
    notes = []
    remark_count = 0
    untimed_by_file = Counter[str]()
    for episode, split in splits_by_episode.items():
        if episode not in subtitles_by_episode:
            continue
        alignment, file = subtitles_by_episode[episode]
        try:
            document = read_document(file)
        except UsageError as fault:
            notes.append(f"left out: {fault}")
            continue
        cues = document.tiers[ONLY_TIER]
        recording = ClipRecord(id=episode, split=split, label="", path=download.video(episode))
        episode_clips = _clips_without_remarks(recording, cues, alignment)
        annotate(episode_clips, {SUBTITLES_TIER: cues}, download.options.pad)
        clips += episode_clips
        if alignment == "audio":
            lagging_clips += episode_clips
        remark_count += len(cues) - len(episode_clips)
        untimed_by_file[file] = document.untimed[ONLY_TIER]

    if remark_count:
        notes.append(f"left out {counted(remark_count, 'subtitle')} with an annotator's remark in brackets")
    if unsubtitled := [episode for episode in splits_by_episode if episode not in subtitles_by_episode]:
        notes.append(f"{counted(len(unsubtitled), 'episode')} had no subtitles: {some(unsubtitled)}")
    if lagging_clips:
        shift = _LAG_SECONDS if download.options.shift is None else download.options.shift
        move_spans(lagging_clips, shift)
        notes.append(f"the audio-aligned subtitles are shifted by {shift:g} s, since signing lags speech; see --shift")
    notes += untimed_notes(untimed_by_file)
    return Corpus(download.root, suffix_repeated_ids(clips), notes=notes, is_shifted=bool(lagging_clips))


def _best_subtitles(download: Download) -> dict[str, _Subtitles]:
    """Return each episode's best subtitles. One release has <episode>.vtt, and the other <episode>/signhd.vtt."""
    best: dict[str, _Subtitles] = {}
    for alignment, folder_pattern in _ALIGNMENT_FOLDERS.items():
        for folder in filter(folder_pattern.search, download.listings):
            for entry in download.listings[folder]:
                episode, _, _ = entry.name.partition(".")
                location = storage.join(folder, entry.name)
                if entry.is_folder:
                    best.setdefault(episode, _Subtitles(alignment, storage.join(location, "signhd.vtt")))
                elif entry.name.endswith(".vtt"):
                    best.setdefault(episode, _Subtitles(alignment, location))
    return best


def _splits_by_episode(table: str) -> dict[str, str]:
    """Read each episode's split from subset2episode.json, which calls the test split `public_test`."""
    episodes_by_subset = parse_record(read_text(table), dict[str, list[str | int]], table)
    splits = {}
    for subset, episodes in episodes_by_subset.items():
        for episode in episodes:
            splits[str(episode)] = subset.removeprefix("public_")
    return splits


def _clips_without_remarks(recording: ClipRecord, cues: list[Annotation], alignment: str) -> list[ClipRecord]:
    """Return a clip for each of an episode's cues, except those that were aligned by hand and have a remark."""
    if alignment == "manual":
        cues = [cue for cue in cues if not _REMARK.search(cue.text)]
    with_alignment = (cue._replace(extra={"alignment": alignment}) for cue in cues)
    return list(as_clips(recording, with_alignment))


BOBSL = CorpusLayout(name="bobsl", tables=r"subset2episode\.json", read=_read, published_clips={})
