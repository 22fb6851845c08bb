"""Build the graph of stages for `recrop`, which cuts a new view (the stored region) from the clips of a parent set.

The new set inherits every column of the parent that the new view and the new image format do not affect.
"""

from collections.abc import Sequence

from signreel.options import KeepOptions
from signreel.sets import legacy
from signreel.sets.columns import TABLE_COLUMNS, Column
from signreel.sets.loading import Clips
from signreel.sets.manifest import Manifest
from signreel.settings import Settings
from signreel.stages.frames import CutFrames
from signreel.stages.graph import Graph
from signreel.stages.inherit import Inherit
from signreel.stages.keeping import graph_keeping
from signreel.stages.node import Node, built_in_node
from signreel.stages.registry import built_in_stages, columns_of_stage
from signreel.stages.user import user_nodes
from signreel.stages.view import ChooseView


def recropping_graph(
    parent: Clips, root: str, settings: Settings, options: KeepOptions, held: Manifest | None
) -> Graph:
    """Return the graph that cuts new views of the parent's clips from their originals, whose paths start at `root`."""
    given = user_nodes(options.stages, parent.column_names)
    remade = _remade_columns(parent, settings, given)
    inherited = [column for column in parent.stored_columns if column.name not in remade]
    inherited_names = {column.name for column in inherited}
    inherit = Inherit(
        root,
        settings.fps,
        parent=parent.folder,
        inherited=inherited,
        is_early=legacy.has_inexact_spans(parent.manifest),
        is_trimmed=parent.manifest.has_trimmed_clips,
        reads=_table_columns_behind(inherited, parent.manifest),
    )
    # A column's key depends on the order of the stages behind it, and re-cropped sets have these two first.
    stages = built_in_stages(settings)
    in_order = [stages.pop(ChooseView), stages.pop(CutFrames), *stages.values()]
    others = [stage for stage in in_order if inherited_names.isdisjoint(columns_of_stage(stage))]
    offered = [built_in_node(stage) for stage in (inherit, *others)]

    written = {name for node in offered for name in node.record.writes}
    parents_optional = [column.name for column in parent.stored_columns if column.is_optional]
    default = ["frames", *written.intersection(parents_optional)]
    # Keeping `motion` usually keeps the face tracks too. Here the view boxes are given, so no face search is needed.
    kept_with = {"motion": ["view_box"]}
    return graph_keeping(options.keep, offered, given, default=default, root=root, held=held, kept_with=kept_with)


def _remade_columns(parent: Clips, settings: Settings, given: Sequence[Node]) -> set[str]:
    """Return the names of the columns that the new set cannot take from its parent."""
    old_settings = parent.manifest.settings
    old_stages = built_in_stages(old_settings)
    remade = {*columns_of_stage(old_stages[ChooseView]), *columns_of_stage(old_stages[CutFrames])}
    for record in parent.manifest.stages:
        if remade.intersection(record.reads):
            remade.update(record.writes)

    recoded_stages = built_in_stages(old_settings.coded_as(settings.image_format, settings.quality))
    for kind, stage in old_stages.items():
        columns = columns_of_stage(stage)
        has_new_coding = repr(stage) != repr(recoded_stages[kind])
        # A set that kept only the crops has the landmarks' counts, but not the landmarks.
        lacks_a_column = not set(columns).issubset(parent.column_names)
        if has_new_coding or lacks_a_column:
            remade.update(columns)
    # Landmarks need the face tracks (`tubes`), and the stored motion is too coarse to find those tracks with.
    if "tubes" not in parent.column_names:
        remade.add("motion")

    remade.update(name for node in given for name in node.record.writes)
    return remade | {*TABLE_COLUMNS, "doubts"}


def _table_columns_behind(columns: list[Column], manifest: Manifest) -> list[str]:
    """Return which of `label`, `signer`, `split` and `extra` went into making `columns`, directly or not."""
    names = {column.name for column in columns}
    for record in reversed(manifest.stages):
        if names.intersection(record.writes):
            names.update(record.reads)
    return [name for name in TABLE_COLUMNS if name in names and name != "id"]
