"""A layout tells signreel how to recognise one published corpus by its files, and how to read it."""

import posixpath
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from signreel import storage
from signreel.datasets.download import Download
from signreel.datasets.record import ClipRecord, Corpus

_MOST_TABLES_PEEKED_AT = 5
_PEEKED_BYTES = 4096


@dataclass(frozen=True)
class CorpusLayout:
    """Each module in this package defines a layout, and `LAYOUTS` lists them all."""

    name: str  # the value of `--corpus` that chooses it
    tables: str  # a regular expression for the file names by which the corpus is recognised
    # This lists the clips, given the download and the files that `tables` matched. It decodes nothing.
    read: Callable[[Download, list[str]], Corpus]
    published_clips: dict[str, int]  # how many clips its makers state, by split or under "all"
    subfolder: str = ""  # the name of a folder, inside each clip's folder, that may hold the frames
    signature: str = ""  # a regular expression that must occur near a table's start, for tables with a common name
    names_repeat: bool = False  # whether tables of one name in several folders are different tables, and not copies
    takes_annotations: bool = False  # whether its tables are annotation files, which `--annotations` may name
    array_order: str | None = None  # the order of the points in the .npy files that its makers publish or describe
    # This sets any starts and ends that require opening the media. It is given the root, and only the selected clips.
    set_spans: Callable[[str, list[ClipRecord]], None] | None = None
    # This returns the name of the video that a clip was cut from, given the clip's id.
    source_video: Callable[[str], str | None] | None = None

    def recognises(self, files: Sequence[str]) -> bool:
        """Say whether any of the `files` is a table of this corpus, by its name and by its signature."""
        table_name = re.compile(self.tables, re.IGNORECASE)
        tables = [file for file in files if table_name.fullmatch(posixpath.basename(file))]
        if not self.signature:
            return bool(tables)
        signature = re.compile(self.signature, re.IGNORECASE)
        return any(signature.search(_start_of(table)) for table in tables[:_MOST_TABLES_PEEKED_AT])


def _start_of(table: str) -> str:
    """Return the ASCII text at the start of a file in any encoding, or "" if the file cannot be read."""
    try:
        with storage.open_file(table, read_ahead=False) as file:
            start = file.read(_PEEKED_BYTES)
    except OSError:
        return ""
    return start.replace(b"\0", b"").decode("latin-1")  # UTF-16 has a zero byte beside each ASCII character
