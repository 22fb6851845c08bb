"""Recognises a SOURCE, reads it into clip records, and checks them before any work."""

import posixpath
import shlex
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from itertools import islice

from signreel import storage
from signreel.arguments import check_choice
from signreel.datasets import selection
from signreel.datasets.annotations.clips import ANNOTATION_EXTENSIONS, annotation_files, is_annotation, read_annotated
from signreel.datasets.corpora import LAYOUTS
from signreel.datasets.download import CorpusLayout, Download
from signreel.datasets.folder import check_is_video, read_folder
from signreel.datasets.native_set import read_native_set
from signreel.datasets.patterns import PathPattern
from signreel.datasets.record import ClipRecord, Corpus, uncollected
from signreel.datasets.sheets import NoHeader, Sheet
from signreel.datasets.spans import in_windows, move_spans
from signreel.datasets.splits import Splitter, draw_notes
from signreel.datasets.stamps import stamp
from signreel.datasets.table import TABLE_NAME, likely_path, read_table
from signreel.datasets.workbooks import check_kind
from signreel.errors import UsageError
from signreel.options import SourceOptions
from signreel.sets.folder import MANIFEST
from signreel.sets.manifest import read_manifest
from signreel.wording import commonest, counted

_LARGEST_TABLE_PEEKED_AT = 20 * 10**6
_PLAIN_READERS: dict[str, Callable[[Download], Corpus]] = {
    "folder": read_folder,
    "table": read_table,
    "set": read_native_set,
    "annotations": lambda download: read_annotated(download, annotation_files(download)),
}


@uncollected()
def read_corpus(
    source: storage.PathLike,
    options: SourceOptions | None = None,
    *,
    labels: str | None = None,
    splitter: Splitter | None = None,
    finds_media: bool = True,
) -> Corpus:
    """Without `finds_media`, which costs a look-up for each clip, the records are only good for their names."""
    options = options or SourceOptions()
    pattern, download = PathPattern(options.pattern) if options.pattern else None, _open(source, options)
    corpus = _read(download)
    layout, root, notes = LAYOUTS.get(corpus.layout), corpus.root, corpus.notes
    clips, subfolder = corpus.clips, layout.subfolder if layout else ""
    if pattern:
        clips, unmatched = pattern.apply(clips)
        notes += unmatched
    selection.name_splits(clips)
    _check_ids(download.source, clips)
    notes += _differences(layout, clips) if layout else _unread_files(download, corpus)
    if options.window and clips:
        clips = clips if splitter else selection.selected(clips, options.split, options.limit)  # each is opened
        keeps_labels = pattern is not None and "label" in pattern.names
        stamp(root, clips, subfolder)
        clips = in_windows(root, clips, options.window, options.stride or options.window, keeps_labels=keeps_labels)
        _check_ids(download.source, clips)
    if splitter and clips:
        had_splits = any(clip.split != "train" for clip in clips)
        clips, draw = splitter(clips)
        notes += ["--splits replaces the splits that SOURCE has"] * had_splits + draw_notes(draw, clips)
        corpus = replace(corpus, draw=draw)
    clips = selection.selected(clips, options.split, options.limit)
    if not finds_media:
        return replace(corpus, clips=clips)
    stamp(root, clips, subfolder)
    if layout and layout.set_spans and not options.window:
        layout.set_spans(root, clips)
    if options.shift or options.pad:
        if all(clip.start is None and clip.end is None for clip in clips) and clips:
            raise UsageError("--shift and --pad move spans, and each clip of SOURCE is a whole video")
        move_spans(clips, 0 if corpus.is_shifted else options.shift or 0, options.pad)
    if labels:
        selection.relabel(clips, labels, root)
    is_changed = options.limit or labels or splitter or pattern  # those would have changed which were lost, or how
    corpus = replace(corpus, clips=clips, lost=[] if is_changed else corpus.lost)
    _check_media(download, corpus)
    return corpus


def _open(source: storage.PathLike, options: SourceOptions) -> Download:
    location = storage.locate(source, follow_last_link=False)
    if (entry := storage.find(location)) is None:
        raise UsageError(f"SOURCE {location} does not exist")
    download = Download(location, entry, options)
    if download.media_root and not storage.find(download.media_root):
        raise UsageError(f"--source-root {download.media_root} does not exist")
    if download.is_archive:
        raise _still_packed(download)
    if not entry.is_folder:
        check_kind(location)
    return download


def _still_packed(download: Download) -> UsageError:
    return UsageError(f"SOURCE is still packed; unpack it with: {' && '.join(download.unpack_commands()[:6])}")


def _recognise(download: Download) -> str:
    if files := annotation_files(download):
        layouts = (layout for layout in LAYOUTS.values() if layout.takes_annotations)
        return next((layout.name for layout in layouts if layout.recognises(files)), "annotations")
    if download.options.columns:
        return "table"
    if download.entry.is_folder and storage.find(storage.join(download.source, MANIFEST)):
        with suppress(UsageError):
            read_manifest(download.source)
            return "set"
    found = [name for name, layout in LAYOUTS.items() if layout.recognises(download.files(layout.tables))]
    if len(found) > 1:
        raise UsageError(f"SOURCE holds {' and '.join(found)}; choose one with --corpus")
    if found:
        return found[0]
    return "table" if download.is_file_named(TABLE_NAME) else "folder"


def _check_options_fit(download: Download, name: str) -> None:
    options = download.options
    is_annotated = name == "annotations" or (name in LAYOUTS and LAYOUTS[name].takes_annotations)
    if options.source_root and name in ("folder", "set"):
        raise UsageError(f"--source-root says where a table's media is, but SOURCE is a {name}")
    if options.columns and name != "table":
        raise UsageError(f"--columns names a table's columns, but SOURCE is read as {name}")
    if options.annotations and not is_annotated:
        raise UsageError(f"--annotations does not go with --corpus {name}")
    if options.annotations and (download.is_file_named(TABLE_NAME) or is_annotation(download.source)):
        raise UsageError("with --annotations, SOURCE is the videos: their folder, or one of them")
    if (options.tier and not is_annotated) or (name == "annotations" and not annotation_files(download)):
        raise UsageError("say where the annotation files are with --annotations")


def _read(download: Download) -> Corpus:
    name = download.options.corpus.lower() if download.options.corpus else _recognise(download)
    check_choice("--corpus", name, [*_PLAIN_READERS, *LAYOUTS])
    if name == "folder" and not download.entry.is_folder:
        check_is_video(download.source)
    _check_options_fit(download, name)
    corpus = _read_published(download, LAYOUTS[name]) if name in LAYOUTS else _PLAIN_READERS[name](download)
    return replace(corpus, layout=name)


def _read_published(download: Download, layout: CorpusLayout) -> Corpus:
    if not (tables := annotation_files(download) or download.files(layout.tables)) and download.entry.is_folder:
        if download.unpack_commands():
            raise _still_packed(download)
        raise UsageError(f"SOURCE {download.source} holds no table of {layout.name}")
    if layout.takes_annotations or layout.names_repeat:
        return layout.read(download, tables or [download.source])
    shallowest: dict[str, str] = {}
    for table in [table for table in tables if layout.recognises([table])] or tables or [download.source]:
        first = shallowest.setdefault(posixpath.basename(table).lower(), table)
        if first != table and storage.read_bytes(first) != storage.read_bytes(table):
            raise UsageError(f"{first} and {table} differ; give the folder of the one that you mean as SOURCE")
    return layout.read(download, list(shallowest.values()))


def _check_ids(source: str, clips: list[ClipRecord]) -> None:
    first_with: dict[str, ClipRecord] = {}
    for clip in clips:
        if (first := first_with.setdefault(clip.id, clip)) is not clip:
            pair = f"{source}: lines {first.line} and {clip.line}" if clip.line else f"{first.path} and {clip.path}"
            raise UsageError(f"{pair} would both have the id {clip.id!r}; each clip needs its own")


def _differences(layout: CorpusLayout, clips: list[ClipRecord]) -> list[str]:
    counts = Counter(clip.split for clip in clips) + Counter(all=len(clips))
    differences = [
        f"{'it' if split == 'all' else split} has {counts[split]:,} clips, not {published:,}"
        for split, published in layout.published_clips.items()
        if counts[split] != published
    ]
    return [f"this differs from the published {layout.name}: {'; '.join(differences)}"] if differences else []


def _is_table_of_clips(table: str) -> bool:
    """None that is large is looked into."""
    if (entry := storage.find(table)) and entry.size <= _LARGEST_TABLE_PEEKED_AT:
        try:
            return bool(Sheet(table, ["path"]))
        except NoHeader as error:
            return bool(likely_path(error.found))
        except (UsageError, PermissionError):
            pass
    return False


def _unread_files(download: Download, corpus: Corpus) -> list[str]:
    """Only a few tables are looked into: footage often comes with a table of keypoints for each clip."""
    if corpus.layout != "folder":
        return []
    tables = islice(filter(_is_table_of_clips, download.files(r".*\.([ct]sv|xlsx)")[:10]), 1)
    notes = [f"{posixpath.basename(t)} was not read; give it as SOURCE to use its labels and signers" for t in tables]
    if files := sum(corpus.passed_over[extension] for extension in ANNOTATION_EXTENSIONS):
        option = f"--annotations {shlex.quote(download.source)}"
        notes.append(f"passed over {counted(files, 'annotation file')}; for a clip of each annotation, add {option}")
    return notes


def _check_media(download: Download, corpus: Corpus) -> None:
    missing = sum(clip.stamp == storage.MISSING for clip in corpus.clips)
    can_be_packed = corpus.layout in LAYOUTS or not corpus.clips
    commands = download.unpack_commands() if can_be_packed and (missing or not corpus.clips) else []
    if commands and missing == len(corpus.clips):
        raise _still_packed(download)
    if not corpus.clips:
        others = f" (it has {commonest(corpus.passed_over)})" if corpus.passed_over else ""
        if any(corpus.passed_over[extension] for extension in ANNOTATION_EXTENSIONS):
            others += "; give the videos as SOURCE, and this folder with --annotations"
        lacks = "holds no videos and no folders of numbered frames" if corpus.layout == "folder" else "lists no clips"
        raise UsageError(f"SOURCE {download.source} {lacks}{others}")
    if commands:
        corpus.notes.append(f"missing media may still be packed: {' && '.join(commands[:6])}")
    elif missing == len(corpus.clips) and corpus.layout != "folder":
        corpus.notes.append(f"no media was found in {corpus.root}; see --source-root and --corpus")
