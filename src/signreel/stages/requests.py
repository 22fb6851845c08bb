"""Define the requests that the launcher, which starts a run, sends to a worker, and the answers that come back.

A key is a digest of all that decides something, so a rerun can reuse whatever has an unchanged key.
"""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import msgspec

from signreel.datasets.native_set import media_key
from signreel.datasets.record import ClipRecord
from signreel.errors import ClipRejected
from signreel.sets.columns import Row
from signreel.sets.manifest import Shard
from signreel.sets.shards import read_row
from signreel.settings import listed_names
from signreel.stages.annotations import KeepAnnotations
from signreel.stages.graph import Graph
from signreel.stages.landmarks import none_carried
from signreel.stages.trimming import Trim, TrimmedRow
from signreel.storage.records import digest
from signreel.vision.landmarks.points import as_landmarks, with_only

_NO_COLUMNS: frozenset[str] = frozenset()


class Stored(msgspec.Struct, frozen=True, omit_defaults=True, gc=False):
    """Says where an earlier row of a clip is, and which of its columns are still good."""

    folder: str
    shard: Shard
    position: int
    columns: frozenset[str]
    doubts: tuple[str, ...]  # the warnings that were raised while those columns were made
    trim: Trim | None = None  # set if only some of the row's frames are wanted
    landmark_parts: str | None = None  # set if only these parts of its landmarks are wanted
    has_no_carried_hands: bool = False  # set if its hands are not wanted, or if it lacks the column `hands_carried`
    given: dict[str, Any] | None = None  # values for those of the `columns` that the row lacks, or has otherwise

    def edits(self, names: Collection[str]) -> Row:
        """Return those of the columns `names` that are not just copied from the row, whether whole or trimmed."""
        edits = {name: value for name, value in (self.given or {}).items() if name in names}
        if self.landmark_parts and "landmarks" in names:
            whole = as_landmarks(self._read("landmarks"))
            edits["landmarks"] = vars(with_only(whole, listed_names(self.landmark_parts)))
        if self.has_no_carried_hands and "hands_carried" in names:
            edits["hands_carried"] = none_carried(self._read("num_frames"))
        return edits

    def _read(self, name: str) -> Any:
        row = self.trimmed([name]) if self.trim else read_row(self.folder, self.shard, self.position, [name])
        return row[name]

    def trimmed(self, names: Collection[str]) -> TrimmedRow:
        """Return the columns `names` of a row that has a `trim`, as they are once it is cut."""
        assert self.trim
        return TrimmedRow(self.folder, self.shard, self.position, names, self.trim)


class ClipRequest(msgspec.Struct, frozen=True, omit_defaults=True, gc=False):
    """Asks for one clip's row in one set. A worker gets a list of these: the same clip for each set that lacks it."""

    record: ClipRecord
    inputs: dict[str, Any] | None = None  # by the name of the stage that each is for
    stored: Stored | None = None
    graph_key: str = ""
    table_reads: tuple[str, ...] = ()  # the corpus's columns, such as the label, that some stage reads
    input_keys: dict[str, str] | None = None  # the digest of each stage's input
    # This is set for a row that is copied to another shard of its set, whose record lacks what the media key is made
    # from.
    kept_media_key: str | None = None

    @classmethod
    def of(
        cls, graph: Graph, record: ClipRecord, inputs: dict[str, Any] | None = None, stored: Stored | None = None
    ) -> "ClipRequest":
        """Return the request for the row that `graph` makes of a clip."""
        given = inputs or {}
        if record.annotations is not None:
            given = {**given, KeepAnnotations.name: record.annotations}
        input_keys = None
        if given:
            input_keys = {node.name: digest(given[node.name]) for node in graph.nodes if node.name in given}
        return cls(record, inputs, stored, graph.key, graph.table_reads, input_keys or None)

    @property
    def media_key(self) -> str:
        """The key of the clip's original, span and box."""
        return media_key(self.record) if self.kept_media_key is None else self.kept_media_key

    @property
    def key(self) -> str:
        """A key of all that decides the row. It is worked out on demand, since planning a new set never uses it."""
        table_values = [getattr(self.record, name) for name in self.table_reads]
        return digest(self.graph_key, self.media_key, self.input_keys, table_values)

    @property
    def stored_columns(self) -> frozenset[str]:
        """The columns that need not be computed."""
        return self.stored.columns if self.stored else _NO_COLUMNS


@dataclass(frozen=True)
class SpanRequests:
    """Asks for several spans of one recording, in time order, so that they can share a decoder."""

    clips: Sequence[Sequence[ClipRequest]]


class Prepared(list[Row]):
    """Holds one clip's new columns for each set, and the seconds that each activity took."""

    def __init__(self, rows: Iterable[Row], seconds: Mapping[str, float] | None = None) -> None:
        super().__init__(rows)
        self.seconds = dict(seconds or {})


Answer = Prepared | ClipRejected


def stored_in_all(requests: Sequence[ClipRequest]) -> frozenset[str]:
    """Return the columns of a clip that every one of the sets has already."""
    if not requests[0].stored:
        return _NO_COLUMNS
    return frozenset.intersection(*(request.stored_columns for request in requests))
