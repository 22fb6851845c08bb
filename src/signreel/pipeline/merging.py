"""Decide whether `curate` can merge sets, and what the rows of each then need in order to fit together."""

from collections.abc import Collection, Sequence
from dataclasses import fields
from typing import Any

from signreel.errors import UsageError
from signreel.sets.loading import Clips
from signreel.settings import Settings
from signreel.stages.decode import Decode
from signreel.stages.graph import Graph
from signreel.stages.imported import ImportLandmarks
from signreel.stages.inherit import Inherit
from signreel.stages.landmarks import FindLandmarks
from signreel.stages.registry import unused_settings
from signreel.wording import some

# A row of a set that lacks one of these columns gets this value, if another of the merged sets has the column.
_FILLERS = {"annotations": [], "landmarks_origin": "a video, in which signreel found them"}


def leading_set(sets: Sequence[Clips]) -> Clips:
    """Return the set whose columns the merged set has. One that was made of landmark files has the fewest."""
    return next((clips for clips in sets if clips.manifest.has_landmark_files), sets[0])


def fillers(clips: Clips, graph: Graph) -> dict[str, Any]:
    """Return a value for each column of the new set that this set lacks, and that no stage computes."""
    lacking = [column.name for column in graph.columns if not column.is_own and column.name not in clips.column_names]
    return {name: _FILLERS[name] for name in lacking if name in _FILLERS}


def check_can_merge(first: Clips, graph: Graph, other: Clips, other_graph: Graph, *, chooses_parts: bool) -> None:
    """Refuse two sets whose kept columns are not the same, or were made in ways that differ enough to mislead.

    `chooses_parts` says that `--landmark-parts` was given, so that both will have the same parts.
    """
    cannot = f"{first.folder} and {other.folder} cannot be merged"
    if unshared := sorted(set(graph.optional_columns) ^ set(other_graph.optional_columns)):
        raise UsageError(f"{cannot}: only one has {' and '.join(unshared)}; choose what both have with --keep")

    settings = first.manifest.settings
    ignored = unused_settings(settings, graph.keys)
    if first.manifest.has_landmark_files:
        ignored = {field.name for field in fields(Settings)} - {"fps", "landmark_parts"}
    if chooses_parts:
        ignored.add("landmark_parts")
    if graph.optional_columns == ["landmarks"]:  # each row has its own times, by which a model resamples the points
        ignored.add("fps")
    if changes := settings.differences(other.manifest.settings, ignored):
        raise UsageError(f"{cannot}: the first has {'; '.join(changes)}")

    columns = {column.name: column for column in (*graph.columns, *other_graph.columns)}
    names = [name for name in {**graph.keys, **other_graph.keys} if columns[name].is_own or name not in _FILLERS]
    if first.manifest.has_landmark_files != other.manifest.has_landmark_files:  # `landmarks_origin` tells them apart
        names = [name for name in names if columns[name].is_own]
    # These stages' only options are settings, which have just been compared.
    compared = {Decode.name, Inherit.name, FindLandmarks.name, ImportLandmarks.name}
    if differing := [name for name in names if _makers(graph, name, compared) != _makers(other_graph, name, compared)]:
        versions = f"{first.manifest.versions['signreel']} and {other.manifest.versions['signreel']}"
        raise UsageError(
            f"{cannot}: other stages, or other versions of them, made their {some(differing)} (signreel {versions}); "
            "make one of them again"
        )


def _makers(graph: Graph, column: str, by_version: Collection[str]) -> list[object]:
    """Identify the stages behind a column: by their digests, or if they are named in `by_version` by their versions."""
    if column not in graph.keys:
        return []
    records = [node.record for node in graph.lineage([graph.writer(column)])]
    return [(record.name, record.version) if record.name in by_version else record.digest for record in records]
