"""Work out one clip's columns and values, by running each stage when something that it writes is first read.

A column can be stored in a set, while a `Value` only passes between stages. A doubt is a warning that is stored with a
clip. One run may make several sets, so the same clip may be needed in several of them.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np

from signreel.datasets.record import ClipRecord
from signreel.errors import ClipRejected, Reason, UsageError
from signreel.sets.columns import COLUMNS, MAX_CLIP_BYTES, TABLE_COLUMNS, Column, Row
from signreel.stages.base import (
    FOOTAGE,
    INPUTS,
    INPUTS_OF_EACH_SET,
    READING,
    RECORD,
    ForEachSet,
    Reading,
    Results,
    StageClip,
    Value,
    in_order,
)
from signreel.stages.graph import Graph
from signreel.stages.node import Node


@dataclass(eq=False)
class ClipInSet:
    """Holds what is known so far of one clip in one of the sets that lack it."""

    record: ClipRecord
    inputs: Mapping[Any, Any] = field(default_factory=dict)
    stored: Mapping[str, Any] = field(default_factory=dict)  # the columns of an earlier row that are still good
    doubts: list[str] = field(default_factory=list)
    computed: dict[str | Value, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class _StartedStage:
    """Holds one run of a stage, which all the `clips` share. Its `steps` yield the results that are still to come."""

    node: Node
    clips: Sequence[ClipInSet]
    steps: Iterator[Results]


class Evaluation:
    """Runs a graph's stages on one clip, for one or more sets. The stages must have been set up.

    A stage runs only once for all the sets that give the same inputs to it and to the stages that it depends on.
    """

    def __init__(self, graph: Graph, clips: Sequence[ClipInSet], reading: Reading) -> None:
        self._graph = graph
        self._clips = clips
        self._reading = reading
        self._started: dict[tuple[Node, ClipInSet], _StartedStage] = {}
        self._failure: Exception | None = None

    def rows(self, columns: Iterable[str]) -> list[Row]:
        """Return, for each set, the `columns` as they are to be stored, and the doubts of all the stages that ran."""
        names = list(columns)
        writers = set(map(self._graph.writer, names))
        early = [node for node in self._graph.nodes if node in writers and not node.runs_last]
        late = [node for node in reversed(self._graph.nodes) if node in writers and node.runs_last]
        for node in early + late:
            for clip in self._clips:
                self._finish(node, clip)

        rows = []
        for clip in self._clips:
            row = {name: self.read(name, clip) for name in names}
            rows.append({"doubts": in_order(clip.doubts), **row})
        return rows

    def read(self, name: str | Value, clip: ClipInSet) -> Any:
        """Return a value, or a column as it is stored. If it is not known yet, run its stage until it is."""
        if isinstance(name, str) and name in TABLE_COLUMNS:
            return getattr(clip.record, name)
        if isinstance(name, str) and name in clip.stored:
            with self._raising_first_failure():
                return clip.stored[name]
        while name not in clip.computed:
            node = self._graph.writer(name)
            if not self._take_step(node, clip):
                raise RuntimeError(f"the stage {node.name} ended without giving {name!r}")
        return clip.computed[name]

    def close(self) -> None:
        """Drop the stages that have steps left. They refer back to this object, and would keep the frames in memory."""
        self._started.clear()

    def _finish(self, node: Node, clip: ClipInSet) -> None:
        while self._take_step(node, clip):
            pass

    def _take_step(self, node: Node, clip: ClipInSet) -> bool:
        """Run a stage until it gives its next results, and record them. Return False if it has none left."""
        if (node, clip) not in self._started:
            self._start(node, clip)
        started = self._started[node, clip]
        with self._raising_first_failure(), self._reading.stopwatch.timing(node.activity):
            results = next(started.steps, None)
            if results is not None:
                self._record_results(results, started)
        return results is not None

    def _start(self, node: Node, clip: ClipInSet) -> None:
        sharing = [other for other in self._clips if self._can_share(node, clip, other)]
        started = _StartedStage(node, sharing, self._steps(node, sharing))
        for other in sharing:
            self._started[node, other] = started

    def _can_share(self, node: Node, clip: ClipInSet, other: ClipInSet) -> bool:
        """Say whether one run of the stage serves the clip in both sets."""
        if other is clip or node.serves_all_sets:
            return True
        return all(clip.inputs.get(name) == other.inputs.get(name) for name in self._graph.depends_on[node])

    def _steps(self, node: Node, clips: Sequence[ClipInSet]) -> Iterator[Results]:
        """Yield the stage's results, whether it returns them at once or yields them in steps."""
        if node.process is None:
            columns = " and ".join(node.record.writes)
            advice = f"in Python, pass the stage {node.name} in stages="
            raise UsageError(f"{clips[0].record.id!r} needs {columns} computed; {advice}")
        results = node.process(self._clip_for(node, clips))
        if isinstance(results, Mapping):
            yield results
        else:
            yield from results

    def _clip_for(self, node: Node, clips: Sequence[ClipInSet]) -> StageClip:
        """Return the clip as this stage sees it."""
        clip = clips[0]
        provided: dict[Value, Any] = {
            RECORD: clip.record,
            READING: self._reading,
            INPUTS: clip.inputs,
            INPUTS_OF_EACH_SET: [other.inputs for other in clips],
        }
        visible = self._graph.visible_to(node)
        row = _OnDemand(self, clip, [*visible, *node.values_read], provided)
        return StageClip(row, COLUMNS | visible, partial(self._original, clip))

    def _original(self, clip: ClipInSet) -> Iterator[np.ndarray]:
        footage = self.read(FOOTAGE, clip)
        with self._raising_first_failure():
            for frame in footage:
                yield frame.rgb().copy()  # a stage may draw on it, and the frame may be held for the next stage

    def _record_results(self, results: Results, started: _StartedStage) -> None:
        checked = {column.name: column for column in started.node.checked_columns}
        for name, result in results.items():
            for position, clip in enumerate(started.clips):
                value = result[position] if isinstance(result, ForEachSet) else result
                if name == "doubts":
                    clip.doubts.extend(value)
                elif name in checked:
                    clip.computed[name] = encoded(checked[name], value, self.read("num_frames", clip))
                else:
                    clip.computed[name] = value

    @contextmanager
    def _raising_first_failure(self) -> Iterator[None]:
        """Remember the clip's first exception, and raise it at the end of this block and of every later one.

        One stage runs inside another that reads from it. The outer one must not be blamed for the inner one's failure,
        nor be able to hide it by catching it.
        """
        try:
            yield
        except Exception as error:
            self._failure = self._failure or error
        if self._failure:
            raise self._failure


class _OnDemand(Mapping[Any, Any]):
    """Holds what one stage may read: the `provided` values, and the `names`, which are worked out when first read."""

    def __init__(
        self, evaluation: Evaluation, clip: ClipInSet, names: Sequence[str | Value], provided: Mapping[Value, Any]
    ) -> None:
        self._evaluation = evaluation
        self._clip = clip
        self._names = names
        self._provided = provided

    def __getitem__(self, name: Any) -> Any:
        if name in self._provided:
            return self._provided[name]
        if name not in self._names:
            raise KeyError(name)
        return self._evaluation.read(name, self._clip)

    def __contains__(self, name: object) -> bool:
        return name in self._provided or name in self._names

    def __iter__(self) -> Iterator[str]:
        """Yield the names of the columns, as any clip's row does."""
        return (name for name in self._names if isinstance(name, str))

    def __len__(self) -> int:
        return len(list(iter(self)))


def encoded(column: Column, value: Any, num_frames: int) -> Any:
    """Return a stage's value as the column stores it. Raise ClipRejected if it does not fit the column."""
    try:
        stored = column.encode(value)
        column.check_frames(stored, num_frames)
    except (ValueError, TypeError) as error:
        raise ClipRejected(Reason.CRASHED, str(error)) from error
    if getattr(stored, "nbytes", 0) > MAX_CLIP_BYTES:
        raise ClipRejected(Reason.TOO_LARGE, f"its {column.name} passes 1 GB")
    return stored
