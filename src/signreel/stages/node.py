"""A node describes one stage to the graph, in the same form for a built-in stage and for a user's."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from signreel.sets.columns import Column, Doubt
from signreel.sets.manifest import StageRecord
from signreel.stages.base import BuiltInStage, ReadModel, Results, StageClip, Value
from signreel.storage.records import digest
from signreel.weights import Model


def _do_nothing(*_: object) -> None:
    pass


@dataclass(frozen=True, eq=False)
class Node:
    """Describes one stage of a graph. The fields that have no comment are as in `BuiltInStage`."""

    record: StageRecord  # the stage's name, its digest and the columns that it reads and writes
    columns: Sequence[Column]
    # This is None if the node is a placeholder for columns that a set already has, which can be kept but not computed.
    process: Callable[[StageClip], Results | Iterator[Results]] | None = None
    setup: Callable[[ReadModel], None] = _do_nothing
    check: Callable[[], None] = _do_nothing
    values_read: Sequence[Value] = ()
    values_written: Sequence[Value] = ()
    checked_columns: Sequence[Column] = ()
    activity: str = ""
    doubts: Sequence[Doubt] = ()
    models: Sequence[Model] = ()
    is_built_in: bool = False
    holds_frames: bool = False
    runs_last: bool = False
    serves_all_sets: bool = False

    @property
    def name(self) -> str:
        return self.record.name

    @property
    def can_run(self) -> bool:
        return self.process is not None


def built_in_node(stage: BuiltInStage) -> Node:
    """Return the node of one of signreel's own stages."""
    columns = [written for written in stage.writes if isinstance(written, Column)]
    model_hashes = [model.sha256 for model in stage.models]
    record = StageRecord(
        name=stage.name,
        version=stage.version,
        digest=digest(stage.version, repr(stage), model_hashes),
        reads=[read.column if isinstance(read, Value) else read for read in stage.reads],
        writes=[column.name for column in columns],
    )
    return Node(
        record=record,
        columns=columns,
        process=stage.process,
        setup=stage.setup,
        check=stage.check,
        values_read=[read for read in stage.reads if isinstance(read, Value)],
        values_written=[written for written in stage.writes if isinstance(written, Value)],
        checked_columns=stage.checked_columns,
        activity=stage.activity,
        doubts=stage.doubts,
        models=stage.models,
        is_built_in=True,
        holds_frames=stage.holds_frames,
        runs_last=stage.runs_last,
        serves_all_sets=stage.serves_all_sets,
    )
