"""Build the graph of stages for `curate`, which copies columns from a set and opens no video.

The graph has a placeholder node, which cannot run, for each stage that made the set. The user's stages follow.
"""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace

from signreel.sets import legacy
from signreel.sets.columns import COLUMNS, Column, Doubt
from signreel.sets.loading import Clips
from signreel.sets.manifest import StageRecord
from signreel.stages.annotations import KeepAnnotations
from signreel.stages.graph import Graph
from signreel.stages.keeping import graph_keeping, refuse_original
from signreel.stages.node import Node, built_in_node

_ONLY_WITH_FRAMES = ("mask", "pixels_sha256")


def copying_graph(clips: Clips, keep: str | Sequence[str], given: Sequence[Node], *, annotated: bool = False) -> Graph:
    """Return the graph that copies the columns in `keep` from a set, and adds those of the user's `given` stages.

    If `annotated`, the graph has the column `annotations` even if this set lacks it, since another to be merged has it.
    """
    refuse_original(given, "but curate opens no video; pass it to prepare or recrop")
    replaced = {name for node in given for name in node.record.writes}
    records = list(_without_replaced(clips.manifest.stages, replaced))
    stored = list(clips.stored_columns)
    if annotated and "annotations" not in {*clips.column_names, *replaced}:
        node = built_in_node(KeepAnnotations())
        records.append(node.record)
        stored += node.columns
    graph = _graph_of(records, stored, keep, given)
    if "frames" in graph.keys:
        return graph
    legacy.check_can_copy(clips.folder, clips.manifest, graph.keys)
    return _graph_of(records, stored, keep, given, dropped=_ONLY_WITH_FRAMES)


def _graph_of(
    records: Sequence[StageRecord],
    stored_columns: Sequence[Column],
    keep: str | Sequence[str],
    given: Sequence[Node],
    dropped: Collection[str] = (),
) -> Graph:
    """Return the graph of a set's stages and the `given` ones, in which nothing writes the `dropped` columns."""
    stored = {column.name: column for column in stored_columns}
    placeholders = []
    for record in records:
        writes = [name for name in record.writes if name not in dropped]
        # A stage may have run only for the sake of another, and have left no column in the set.
        columns = [stored.get(name) or COLUMNS.get(name) or Column(name) for name in writes]
        placeholders.append(Node(replace(record, writes=writes), columns, doubts=tuple(Doubt)))

    written = [name for node in placeholders for name in node.record.writes]
    default = [name for name in written if name in stored]
    never_stored = [name for name in written if name not in stored]
    return graph_keeping(keep, placeholders, given, default=default, barred=never_stored)


def _without_replaced(records: list[StageRecord], replaced: set[str]) -> Iterator[StageRecord]:
    """Yield the stages without the columns that are to be computed again.

    A stage that wrote any `replaced` column is dropped entirely. The exception is the first stage, which writes
    `source`: in a set from `recrop` it also lists inherited user columns, so it loses only the replaced ones.
    """
    for record in records:
        if replaced.isdisjoint(record.writes):
            yield record
        elif "source" in record.writes:
            yield replace(record, writes=[name for name in record.writes if name not in replaced])
