"""Recognises a SOURCE, reads it into clip records, and checks them before any work."""

import posixpath
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace

from signreel import storage
from signreel.arguments import check_choice
from signreel.datasets import selection
from signreel.datasets.chicago import CHICAGO, CHICAGO_PLUS
from signreel.datasets.download import CorpusLayout, Download
from signreel.datasets.folder import check_is_video, read_folder
from signreel.datasets.how2sign import HOW2SIGN
from signreel.datasets.native_set import read_native_set
from signreel.datasets.phoenix import PHOENIX, PHOENIX_T
from signreel.datasets.record import ClipRecord, Corpus
from signreel.datasets.sheets import Sheet
from signreel.datasets.splits import Splitter, draw_notes
from signreel.datasets.stamps import stamped
from signreel.datasets.table import TABLE_NAME, read_table
from signreel.datasets.wlasl import WLASL
from signreel.errors import UsageError
from signreel.sets.folder import MANIFEST
from signreel.sets.manifest import read_manifest
from signreel.wording import commonest

LAYOUTS = {layout.name: layout for layout in (CHICAGO, CHICAGO_PLUS, PHOENIX, PHOENIX_T, HOW2SIGN, WLASL)}
_LARGEST_TABLE_PEEKED_AT = 20 * 10**6
_PLAIN_READERS: dict[str, Callable[[Download], Corpus]] = {
    "folder": read_folder,
    "table": read_table,
    "set": read_native_set,
}


def read_corpus(
    source: storage.PathLike,
    *,
    layout: str | None = None,
    media_root: storage.PathLike | None = None,
    labels: str | None = None,
    splitter: Splitter | None = None,
    only_splits: str | Sequence[str] = (),
    limit: int | None = None,
    finds_media: bool = True,
) -> Corpus:
    """Without `finds_media`, which costs a look-up for each clip, the records are only good for their names."""
    download = _open(source, media_root)
    name = layout.lower() if layout else _recognise(download)
    check_choice("--corpus", name, [*_PLAIN_READERS, *LAYOUTS])
    if name == "folder" and not download.entry.is_folder:
        check_is_video(download.source)
    if media_root and name in ("folder", "set"):
        raise UsageError(f"--source-root says where a table's media is, but SOURCE is a {name}")
    corpus = _read_published(download, LAYOUTS[name]) if name in LAYOUTS else _PLAIN_READERS[name](download)
    clips, notes = selection.with_split_names(corpus.clips), list(corpus.notes)
    corpus.clips.clear()  # a million records should not be held twice
    _check_ids(download.source, clips)
    if name in LAYOUTS:
        notes += _differences(LAYOUTS[name], clips)
    elif name == "folder":
        notes += _unused_tables(download)
    if splitter and clips:
        had_splits = any(clip.split != "train" for clip in clips)
        clips, draw = splitter(clips)
        notes += ["--splits replaces the splits that SOURCE has"] * had_splits + draw_notes(draw, clips)
        corpus = replace(corpus, draw=draw)
    if clips and (only_splits or limit):
        clips = selection.selected(clips, only_splits, limit)
    if not finds_media:
        return replace(corpus, layout=name, clips=clips)
    clips = stamped(corpus.root, clips, LAYOUTS[name].subfolder if name in LAYOUTS else "")
    if labels:
        clips = selection.relabelled(clips, labels, corpus.root)
    lost = [] if limit or labels or splitter else corpus.lost  # those would have changed which, or their labels
    corpus = replace(corpus, layout=name, clips=clips, notes=notes, lost=lost)
    _check_media(download, corpus)
    return corpus


def _open(source: storage.PathLike, media_root: storage.PathLike | None) -> Download:
    location, root = storage.locate(source, follow_last_link=False), media_root and storage.locate(media_root)
    if (entry := storage.find(location)) is None:
        raise UsageError(f"SOURCE {location} does not exist")
    if root and not storage.find(root):
        raise UsageError(f"--source-root {root} does not exist")
    download = Download(location, entry, root or None)
    if download.is_archive:
        raise _still_packed(download)
    if download.is_file_named(r".*\.(xlsx?|ods|numbers)"):
        raise UsageError(f"{location} is a workbook; save it as CSV in UTF-8, and give that")
    return download


def _still_packed(download: Download) -> UsageError:
    return UsageError(f"SOURCE is still packed; unpack it with: {' && '.join(download.unpack_commands()[:6])}")


def _recognise(download: Download) -> str:
    if download.entry.is_folder and storage.find(storage.join(download.source, MANIFEST)):
        with suppress(UsageError):
            read_manifest(download.source)
            return "set"
    found = [name for name, layout in LAYOUTS.items() if download.files(layout.tables)]
    if len(found) > 1:
        raise UsageError(f"SOURCE holds {' and '.join(found)}; choose one with --corpus")
    if found:
        return found[0]
    return "table" if download.is_file_named(TABLE_NAME) else "folder"


def _read_published(download: Download, layout: CorpusLayout) -> Corpus:
    tables = download.files(layout.tables)
    if not tables and download.entry.is_folder:
        if download.unpack_commands():
            raise _still_packed(download)
        raise UsageError(f"SOURCE {download.source} holds no table of {layout.name}")
    shallowest: dict[str, str] = {}
    for table in tables or [download.source]:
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


def _unused_tables(download: Download) -> list[str]:
    """Only a few are looked into, and no large ones: footage often comes with a table of keypoints for each clip."""
    for table in download.files(r".*\.[ct]sv")[:10]:
        if not (entry := storage.find(table)) or entry.size > _LARGEST_TABLE_PEEKED_AT:
            continue
        with suppress(UsageError, PermissionError):
            Sheet(table, ["path"])
            return [f"{posixpath.basename(table)} was not read; give it as SOURCE to use its labels and signers"]
    return []


def _check_media(download: Download, corpus: Corpus) -> None:
    missing = sum(clip.stamp == storage.MISSING for clip in corpus.clips)
    can_be_packed = corpus.layout in LAYOUTS or not corpus.clips
    commands = download.unpack_commands() if can_be_packed and (missing or not corpus.clips) else []
    if commands and missing == len(corpus.clips):
        raise _still_packed(download)
    if not corpus.clips:
        others = f" (it has {commonest(corpus.passed_over)})" if corpus.passed_over else ""
        lacks = "holds no videos and no folders of numbered frames" if corpus.layout == "folder" else "lists no clips"
        raise UsageError(f"SOURCE {download.source} {lacks}{others}")
    if commands:
        corpus.notes.append(f"missing media may still be packed: {' && '.join(commands[:6])}")
    elif missing == len(corpus.clips) and corpus.layout != "folder":
        corpus.notes.append(f"no media was found in {corpus.root}; see --source-root and --corpus")
