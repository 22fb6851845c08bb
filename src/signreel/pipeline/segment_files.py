"""Write the files of `segment`: the table, its page and the ELAN files. None that a person has edited is replaced."""

import codecs
import hashlib
import os
import posixpath
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from signreel import storage
from signreel.datasets.annotations.elan_writing import BoxedAnnotation, elan_document
from signreel.datasets.record import CORNERS, printable, span_id
from signreel.errors import UsageError
from signreel.segmenting.segments import Recording, Segment
from signreel.sets.fates import as_csv
from signreel.storage.records import read_cached, write_record


class SegmentFiles:
    """Knows where the files go, and by their hashes which of them are still as `segment` wrote them."""

    def __init__(self, table: storage.PathLike) -> None:
        self.table = storage.locate(table)
        stem, extension = posixpath.splitext(self.table)
        if extension.lower() != ".csv":
            raise UsageError(f"TABLE is the file to write, and its name must end in .csv, unlike {os.fspath(table)}")
        self.page = f"{stem}.html"
        self._folder, name = posixpath.split(self.table)
        # It is hidden, so that it may lie among the videos.
        self.work_folder = storage.join(self._folder, f".{name}.signreel")
        self._hashes_location = storage.join(self.work_folder, "written.json")

    def check_can_replace(self, *, overwrite: bool) -> None:
        """Raise UsageError if the table or the page would replace something else than `segment`'s own."""
        hashes = self._hashes()
        for location in (self.table, self.page):
            entry = storage.find(location)
            if entry and entry.is_folder:
                raise UsageError(f"{location} is a folder; give another TABLE")
            if not overwrite and not _is_free(location, hashes):
                raise UsageError(f"{location} is not as segment wrote it; give another TABLE, or pass --overwrite")

    def write(self, root: str, recordings: Sequence[Recording], page: bytes, elan: str | None) -> list[str]:
        """Write all the files, and return those ELAN files that are left as they are, since someone has edited them."""
        earlier_hashes = self._hashes()
        contents = {self.table: self._table_content(root, recordings), self.page: page}
        edited = []
        for recording in recordings:
            if not elan or not recording.was_watched:
                continue
            location = storage.join(elan, f"{recording.record.id}.eaf")
            if _is_free(location, earlier_hashes):
                contents[location] = _elan_content(root, recording, location)
            else:
                edited.append(location)

        # The hashes come first, so that every file is still known as ours if the command is killed among them.
        hashes = earlier_hashes | {hashlib.sha256(content).hexdigest() for content in contents.values()}
        write_record(self._hashes_location, sorted(hashes))
        for location, content in contents.items():
            storage.write_bytes(location, content)
        return edited

    def _hashes(self) -> set[str]:
        return set(read_cached(self._hashes_location, list[str]) or [])

    def _path_from_table(self, video: str) -> str:
        """Return a video's path as the table gives it, so that a table and its videos can be moved together."""
        if not (storage.is_local(video) and storage.is_local(self.table)):
            return video
        try:
            return os.path.relpath(video, self._folder).replace(os.sep, "/")
        except ValueError:  # on Windows, they may lie on different drives
            return video

    def _table_content(self, root: str, recordings: Sequence[Recording]) -> bytes:
        rows = []
        for recording in recordings:
            path = printable(self._path_from_table(storage.join(root, recording.record.path)))
            rows += [_row(recording, segment, path) for segment in recording.segmentation.segments]
        columns = ["id", "path", "start", "end", "person", *CORNERS]
        if any(recording.has_cues for recording in recordings):
            columns.append("label")
        if any(row["signer"] for row in rows):
            columns.append("signer")
        if any(row["split"] != "train" for row in rows):
            columns.append("split")
        content = as_csv([columns, *([str(row[column]) for column in columns] for row in rows)])
        # Excel reads UTF-8 only after a byte-order mark. Scripts trip over the mark, so plain ASCII goes without it.
        return content if content.isascii() else codecs.BOM_UTF8 + content


def _is_free(location: str, hashes: set[str]) -> bool:
    """Say whether there is nothing at `location`, or a file with one of these hashes."""
    entry = storage.find(location)
    if entry is None:
        return True
    return not entry.is_folder and storage.sha256_of(location) in hashes


def _tier_of(segment: Segment) -> str:
    return f"person{segment.person}"


def _row(recording: Recording, segment: Segment, path: str) -> dict[str, Any]:
    """Return a segment's cells. A cue keeps the id that `prepare --annotations` gives it, whatever lag is found."""
    cue = segment.cue
    own_id = f"{span_id(recording.record.id, segment.start, segment.end)}#{_tier_of(segment)}"
    return {
        "id": cue.id if cue else own_id,
        "path": path,
        "start": segment.start,
        "end": segment.end,
        "person": segment.person,
        **dict(zip(CORNERS, segment.box, strict=True)),
        "label": cue.label if cue else "",
        "signer": (cue and cue.signer) or "",
        "split": recording.record.split,
    }


def _elan_content(root: str, recording: Recording, location: str) -> bytes:
    tiers = defaultdict[str, list[BoxedAnnotation]](list)
    for segment in sorted(recording.segmentation.segments, key=lambda segment: segment.person):
        text = segment.cue.label if segment.cue else ""
        tiers[_tier_of(segment)].append(BoxedAnnotation(segment.start, segment.end, text, segment.box))
    return elan_document(storage.join(root, recording.record.path), location, tiers or {"person1": []})
