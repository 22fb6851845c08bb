"""Read a SOURCE into clip records, apply the user's options to them, and check them before any work starts.

SOURCE is the folder or file that the user gives a command, and its layout is the kind of thing that it is, such as a
table or one published corpus. A clip's stamp is a short text that changes when the clip's media does.
"""

import posixpath
import shlex
from collections import Counter
from dataclasses import replace

from signreel import storage
from signreel.datasets.annotations.clips import ANNOTATION_EXTENSIONS
from signreel.datasets.archives import as_command_line
from signreel.datasets.corpora import LAYOUTS
from signreel.datasets.corpora.layout import CorpusLayout
from signreel.datasets.download import Download
from signreel.datasets.patterns import PathPattern
from signreel.datasets.recognition import open_source, read_source, still_packed
from signreel.datasets.record import ClipRecord, Corpus, are_landmark_files
from signreel.datasets.selection import name_splits, relabel, selected
from signreel.datasets.sheets import NoHeader, Sheet
from signreel.datasets.spans import in_windows, move_spans
from signreel.datasets.splits import Splitter, draw_notes
from signreel.datasets.stamps import stamp
from signreel.datasets.table import likely_path_column
from signreel.errors import UsageError
from signreel.machine import uncollected
from signreel.media.landmark_files.arrays import unknown_order
from signreel.media.landmark_files.base import ARRAY_EXTENSION, POSE_EXTENSION, Assumptions
from signreel.options import SourceOptions
from signreel.wording import commonest, counted

# Footage often comes with a large table of keypoints for each clip, so only a few small tables are looked into.
_MOST_TABLES_PEEKED_AT = 10
_LARGEST_TABLE_PEEKED_AT = 20 * 10**6  # in bytes


@uncollected()
def read_corpus(
    source: storage.PathLike,
    options: SourceOptions | None = None,
    *,
    labels: str | None = None,
    splitter: Splitter | None = None,
    finds_media: bool = True,
) -> Corpus:
    """List the clips of `source` as the `options` ask, without decoding them. Raise UsageError for a user's mistake.

    `labels` is the value of `--labels`, and a `splitter` assigns new splits. Finding the media costs a look-up for each
    clip. If `finds_media` is false, that is skipped, and only the records' ids, splits and signers should be relied on.
    """
    options = options or SourceOptions()
    pattern = PathPattern(options.pattern) if options.pattern else None
    download = open_source(source, options)
    corpus = _named_clips(download, pattern)
    if download.assumptions != Assumptions():
        for clip in corpus.clips:
            clip.assumptions = download.assumptions
    if options.window and corpus.clips:
        # Cutting windows opens each recording, so select the clips first, unless a splitter needs to see them all.
        if not splitter:
            corpus = _selected(corpus, options)
        keeps_labels = pattern is not None and "label" in pattern.names
        _stamp(corpus, download)
        corpus = _in_windows(corpus, options.window, options.stride, keeps_labels=keeps_labels)
        _check_ids(download.source, corpus.clips)
    if splitter and corpus.clips:
        corpus = _with_drawn_splits(corpus, splitter)
    corpus = _selected(corpus, options)
    if not finds_media:
        return corpus

    _stamp(corpus, download)
    _settle_spans(corpus, options)
    if labels:
        relabel(corpus.clips, labels, corpus.root)
    if options.limit or labels or splitter or pattern:
        # `lost` lists the clips that were rejected when a parent set was made. These options select or rename clips, so
        # that list would no longer match the corpus.
        corpus = replace(corpus, lost=[])
    _check_media(download, corpus)
    _check_landmark_options(download, corpus)
    return corpus


def _named_clips(download: Download, pattern: PathPattern | None) -> Corpus:
    """Return all the clips of SOURCE that match `pattern`, with their ids checked and their splits named."""
    corpus = read_source(download)
    if pattern:
        matched, notes = pattern.apply(corpus.clips)
        corpus = replace(corpus, clips=matched, notes=corpus.notes + notes)
    name_splits(corpus.clips)
    _check_ids(download.source, corpus.clips)
    if corpus.layout in LAYOUTS:
        corpus.notes.extend(_notes_on_counts(LAYOUTS[corpus.layout], corpus.clips))
    elif corpus.layout == "folder":
        corpus.notes.extend(_notes_on_unread_files(download, corpus))
    return corpus


def _selected(corpus: Corpus, options: SourceOptions) -> Corpus:
    """Return the corpus with only the clips that `--split` and `--limit` leave."""
    return replace(corpus, clips=selected(corpus.clips, options.split, options.limit))


def _in_windows(corpus: Corpus, window: float, stride: float | None, *, keeps_labels: bool) -> Corpus:
    """Return the corpus with its clips cut into windows. Without a `stride`, each starts where the last one ends."""
    windows = in_windows(corpus.root, corpus.clips, window, stride or window, keeps_labels=keeps_labels)
    return replace(corpus, clips=windows)


def _with_drawn_splits(corpus: Corpus, splitter: Splitter) -> Corpus:
    """Return the corpus with its splits replaced by those that `splitter` assigns."""
    notes = list(corpus.notes)
    if any(clip.split != "train" for clip in corpus.clips):
        notes.append("--splits replaces the splits that SOURCE has")
    clips, draw = splitter(corpus.clips)
    return replace(corpus, clips=clips, draw=draw, notes=notes + draw_notes(draw, clips))


def _stamp(corpus: Corpus, download: Download) -> None:
    """Find and stamp the media of each clip that has no stamp yet."""
    layout = LAYOUTS.get(corpus.layout)
    stamp(corpus.root, corpus.clips, layout.subfolder if layout else "", download.landmark_extensions)


def _settle_spans(corpus: Corpus, options: SourceOptions) -> None:
    """Set any spans for which a published corpus must open its media, and then apply `--shift` and `--pad`."""
    layout = LAYOUTS.get(corpus.layout)
    if layout and layout.set_spans and not options.window:
        layout.set_spans(corpus.root, corpus.clips)
    if not (options.shift or options.pad):
        return
    if corpus.clips and not any(clip.has_span for clip in corpus.clips):
        raise UsageError("--shift and --pad move spans, and each clip of SOURCE is a whole video")
    shift = 0 if corpus.is_shifted else options.shift
    move_spans(corpus.clips, shift or 0, options.pad)


def _check_ids(source: str, clips: list[ClipRecord]) -> None:
    """Raise UsageError if two clips have the same id."""
    first_by_id: dict[str, ClipRecord] = {}
    for clip in clips:
        first = first_by_id.setdefault(clip.id, clip)
        if first is not clip:
            pair = f"{source}: lines {first.line} and {clip.line}" if clip.line else f"{first.path} and {clip.path}"
            raise UsageError(f"{pair} would both have the id {clip.id!r}; each clip needs its own")


def _notes_on_counts(layout: CorpusLayout, clips: list[ClipRecord]) -> list[str]:
    """Return a note if the user's copy of a published corpus has more or fewer clips than its makers state."""
    counts = Counter(clip.split for clip in clips)
    counts["all"] = len(clips)
    differences = []
    for split, published_count in layout.published_clips.items():
        if counts[split] != published_count:
            subject = "it" if split == "all" else split
            differences.append(f"{subject} has {counts[split]:,} clips, not {published_count:,}")
    if not differences:
        return []
    return [f"this differs from the published {layout.name}: {'; '.join(differences)}"]


def _notes_on_unread_files(download: Download, corpus: Corpus) -> list[str]:
    """Return notes if a folder of videos also holds a table of clips or annotation files, which were not read."""
    notes = []
    tables = download.files(r".*\.([ct]sv|xlsx)")[:_MOST_TABLES_PEEKED_AT]
    if table := next(filter(_is_table_of_clips, tables), None):
        notes.append(f"{posixpath.basename(table)} was not read; give it as SOURCE to use its labels and signers")
    if count := corpus.passed_over[POSE_EXTENSION]:
        notes.append(f"passed over {counted(count, '.pose file')}; to read those instead, add --landmark-format pose")
    if count := _annotation_files_passed_over(corpus):
        option = f"--annotations {shlex.quote(download.source)}"
        notes.append(f"passed over {counted(count, 'annotation file')}; for a clip of each annotation, add {option}")
    return notes


def _is_table_of_clips(table: str) -> bool:
    """Say whether a table is small enough to look into, and has a column that seems to hold paths."""
    entry = storage.find(table)
    if entry is None or entry.size > _LARGEST_TABLE_PEEKED_AT:
        return False
    try:
        columns = Sheet(table, ["path"]).columns
    except NoHeader as error:
        columns = error.found
    except (UsageError, PermissionError):
        return False
    return likely_path_column(columns) is not None


def _annotation_files_passed_over(corpus: Corpus) -> int:
    return sum(corpus.passed_over[extension] for extension in ANNOTATION_EXTENSIONS)


def _check_media(download: Download, corpus: Corpus) -> None:
    """Raise UsageError if there are no clips, or if all their media is still packed. Add a note on missing media."""
    if not corpus.clips:
        if download.unpack_commands():
            raise still_packed(download)
        raise _no_clips(download, corpus)
    missing_count = sum(clip.stamp == storage.MISSING for clip in corpus.clips)
    is_all_missing = missing_count == len(corpus.clips)
    may_be_packed = missing_count and corpus.layout in LAYOUTS
    commands = download.unpack_commands() if may_be_packed else []
    if commands and is_all_missing:
        raise still_packed(download)
    if commands:
        corpus.notes.append(f"missing media may still be packed: {as_command_line(commands)}")
    elif is_all_missing and corpus.layout != "folder":
        corpus.notes.append(f"no media was found in {corpus.root}; see --source-root and --corpus")


def _check_landmark_options(download: Download, corpus: Corpus) -> None:
    """Raise UsageError for arrays of unknown order, and for an option about landmark files if there are none."""
    options = download.options
    if not are_landmark_files(corpus.clips):
        if options.assume_size or options.assume_fps or options.landmark_format:
            raise UsageError("--landmark-format, --assume-size and --assume-fps go with landmark files, not videos")
    elif not download.assumptions.array_order and all(map(_is_array, corpus.clips)):
        raise UsageError(unknown_order())


def _is_array(clip: ClipRecord) -> bool:
    return clip.path.lower().endswith(ARRAY_EXTENSION)


def _no_clips(download: Download, corpus: Corpus) -> UsageError:
    """Return the error for a SOURCE with no clips, which says what it holds instead."""
    lack = "holds no videos and no folders of numbered frames" if corpus.layout == "folder" else "lists no clips"
    if download.landmark_extensions and corpus.layout == "folder":
        lack = f"holds no {' or '.join(download.landmark_extensions)} files"
    message = f"SOURCE {download.source} {lack}"
    if corpus.passed_over:
        message += f" (it has {commonest(corpus.passed_over)})"
    if _annotation_files_passed_over(corpus):
        message += "; give the videos as SOURCE, and this folder with --annotations"
    return UsageError(message)
