"""Recognise what kind of SOURCE the user gave, check that the options fit it, and pass it to that kind's reader.

SOURCE is the folder or file that a command reads clips from, and its kind is called its layout. A layout is `folder`,
`table`, `set` or `annotations`, or the name of a published corpus.
"""

import posixpath
from collections.abc import Callable
from dataclasses import replace

from signreel import storage
from signreel.arguments import check_choice
from signreel.datasets.annotations.clips import annotation_files, is_annotation, read_annotated
from signreel.datasets.archives import as_command_line, as_unpacked
from signreel.datasets.corpora import LAYOUTS
from signreel.datasets.corpora.layout import CorpusLayout
from signreel.datasets.download import Download
from signreel.datasets.folder import check_is_video, read_folder
from signreel.datasets.native_set import read_native_set
from signreel.datasets.record import Corpus
from signreel.datasets.table import TABLE_NAME, read_table
from signreel.datasets.workbooks import refuse_other_workbooks
from signreel.errors import UsageError
from signreel.media.landmark_files.base import is_landmark_file
from signreel.options import SourceOptions
from signreel.sets.folder import MANIFEST
from signreel.sets.manifest import read_manifest

# These functions read the layouts that are not published corpora.
_GENERAL_READERS: dict[str, Callable[[Download], Corpus]] = {
    "folder": read_folder,
    "table": read_table,
    "set": read_native_set,
    "annotations": lambda download: read_annotated(download, annotation_files(download)),
}


def open_source(source: storage.PathLike, options: SourceOptions) -> Download:
    """Wrap SOURCE in a `Download`. Raise UsageError if it does not exist, or is a kind of file that cannot be read."""
    location = storage.locate(source, follow_last_link=False)
    download = Download(*as_unpacked(location, "SOURCE"), options)
    if not download.entry.is_folder:
        refuse_other_workbooks(download.source)
    return download


def read_source(download: Download) -> Corpus:
    """List the clips of SOURCE, in the layout that `--corpus` names or else in the one that its files show."""
    chosen_layout = download.options.corpus
    layout = chosen_layout.lower() if chosen_layout else _recognise(download)
    check_choice("--corpus", layout, [*_GENERAL_READERS, *LAYOUTS])
    if layout == "folder" and not download.entry.is_folder and not is_landmark_file(download.source):
        check_is_video(download.source)
    _check_options_fit(download, layout)
    if layout in LAYOUTS:
        download.assume_array_order(LAYOUTS[layout].array_order)
        return replace(_read_published(download, LAYOUTS[layout]), layout=layout)
    return replace(_GENERAL_READERS[layout](download), layout=layout)


def still_packed(download: Download) -> UsageError:
    """Return the error that tells the user how to unpack SOURCE."""
    commands = download.unpack_commands()
    has_whole_archive = bool(download.files(r".*\.(zip|tar)")) and not download.nearby(r".*\.z01")
    can_be_source = has_whole_archive and not storage.archive_of(download.source)
    advice = "give a zip or tar file itself as SOURCE or --source-root, or " if can_be_source else ""
    return UsageError(f"SOURCE is still packed; {advice}unpack it with: {as_command_line(commands)}")


def _recognise(download: Download) -> str:
    """Return the name of the layout that the options and the files of SOURCE point to."""
    if files := annotation_files(download):
        annotated_layouts = [layout for layout in LAYOUTS.values() if layout.takes_annotations]
        return next((layout.name for layout in annotated_layouts if layout.recognises(files)), "annotations")
    if download.options.columns:
        return "table"
    if _is_set(download):
        return "set"
    published = [name for name, layout in LAYOUTS.items() if layout.recognises(download.files(layout.tables))]
    if len(published) > 1:
        raise UsageError(f"SOURCE holds {' and '.join(published)}; choose one with --corpus")
    if published:
        return published[0]
    return "table" if download.is_file_named(TABLE_NAME) else "folder"


def _is_set(download: Download) -> bool:
    """Say whether SOURCE is a set. A folder of videos may hold an unrelated file that is named like a manifest."""
    if not download.entry.is_folder or not storage.find(storage.join(download.source, MANIFEST)):
        return False
    try:
        read_manifest(download.source)
    except UsageError:
        return False
    return True


def _check_options_fit(download: Download, layout: str) -> None:
    """Raise UsageError for an option that the reader of `layout` would ignore, or that it needs and was not given."""
    options = download.options
    takes_annotations = layout == "annotations" or (layout in LAYOUTS and LAYOUTS[layout].takes_annotations)
    if options.source_root and layout in ("folder", "set"):
        raise UsageError(f"--source-root says where a table's media is, but SOURCE is a {layout}")
    if options.columns and layout != "table":
        raise UsageError(f"--columns names a table's columns, but SOURCE is read as {layout}")
    if options.annotations and not takes_annotations:
        raise UsageError(f"--annotations does not go with --corpus {layout}")
    if options.annotations and (download.is_file_named(TABLE_NAME) or is_annotation(download.source)):
        raise UsageError("with --annotations, SOURCE is the videos: their folder, or one of them")
    if (options.tier and not takes_annotations) or (layout == "annotations" and not annotation_files(download)):
        raise UsageError("say where the annotation files are with --annotations")


def _read_published(download: Download, layout: CorpusLayout) -> Corpus:
    """Find a published corpus's tables and read them. If SOURCE is a file, it is the table, whatever its name."""
    tables = annotation_files(download) or download.files(layout.tables)
    if not tables and download.entry.is_folder:
        if download.unpack_commands():
            raise still_packed(download)
        raise UsageError(f"SOURCE {download.source} holds no table of {layout.name}")
    if not tables:
        return layout.read(download, [download.source])
    if layout.takes_annotations or layout.names_repeat:
        return layout.read(download, tables)
    recognised = [table for table in tables if layout.recognises([table])]
    return layout.read(download, _without_copies(recognised or tables))


def _without_copies(tables: list[str]) -> list[str]:
    """Return the first table with each file name. Raise UsageError if two tables with one name differ in content."""
    first_by_name: dict[str, str] = {}
    for table in tables:
        first = first_by_name.setdefault(posixpath.basename(table).lower(), table)
        if first != table and storage.read_bytes(first) != storage.read_bytes(table):
            raise UsageError(f"{first} and {table} differ; give the folder of the one that you mean as SOURCE")
    return list(first_by_name.values())
