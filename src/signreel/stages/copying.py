"""`curate`'s stages: those that a set was made with stand for its columns, and a user's may add more."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from signreel.errors import UsageError
from signreel.options import KeepOptions
from signreel.sets.columns import COLUMNS, PARTS, TABLE_COLUMNS, Column, Doubt
from signreel.sets.loading import Clips
from signreel.sets.manifest import StageRecord
from signreel.stages.graph import Graph
from signreel.stages.user import UserStage, user_stages
from signreel.storage.records import digest


class _Copied(UserStage):
    doubts = tuple(Doubt)


def _records(clips: Clips, columns: Sequence[Column]) -> list[StageRecord]:
    """Formats 1 and 2 record no stages, and nor does a step of a user's own pipeline."""
    manifest = clips.manifest
    written = {*TABLE_COLUMNS, "doubts", *(name for stage in manifest.stages for name in stage.writes)}
    others = [column.name for column in columns if column.name not in written]
    unrecorded = StageRecord("stored", 1, digest(manifest.versions["signreel"], others), [], others)
    return [*manifest.stages, *[unrecorded] * bool(others)]


def _without_replaced(records: list[StageRecord], replaced: set[str]) -> Iterator[StageRecord]:
    """A user's stage goes whole if it is given again. `recrop` records users' columns along with signreel's own."""
    for record in records:
        if replaced.isdisjoint(record.writes):
            yield record
        elif not COLUMNS.keys().isdisjoint(record.writes):
            yield replace(record, writes=[name for name in record.writes if name not in replaced])


def copying_graph(clips: Clips, options: KeepOptions) -> Graph:
    columns = {column.name: column for column in clips.stored_columns}
    replaced = {name for stage in user_stages(options.stages) for name in stage.writes}
    records = list(_without_replaced(_records(clips, list(columns.values())), replaced))
    parts = {part: names for part, names in PARTS.items() if part in columns}

    def graph_without(*unwanted: str) -> Graph:
        stages = []
        for record in records:
            # A stage may have run for the sake of another, and have left no column of its own.
            writes = [name for name in record.writes if name not in unwanted]
            declared = [columns.get(name) or COLUMNS.get(name) or Column(name) for name in writes]
            stages.append(_Copied(replace(record, writes=writes), declared))
        own = [name for name in columns if name not in COLUMNS]
        return Graph.of(stages, options, parts=parts, default=list(parts), own=[*own, *replaced])

    graph = graph_without()
    if "frames" not in graph.keys and "motion" in graph.keys and "view_size" not in columns:
        raise UsageError(f"{clips.folder} is of an early format, whose motion cannot be kept without its frames")
    return graph if "frames" in graph.keys else graph_without("mask", "pixels_sha256")
