"""A graph holds the stages that a command needs for the columns that it keeps, and gives each column its key.

A key is a digest of the stage that writes the column and of all the stages behind it, meaning those that it reads from,
directly or not. A rerun keeps a stored column only if its key is unchanged. The table's columns, such as the id and the
label, come from the corpus and not from a stage.
"""

import importlib.metadata
from collections.abc import Collection, Iterable, Sequence
from functools import cached_property

from signreel import storage
from signreel.errors import UsageError
from signreel.sets.columns import COLUMNS, TABLE_COLUMNS, Column
from signreel.stages.base import FOOTAGE, Value
from signreel.stages.node import Node
from signreel.storage.records import digest
from signreel.weights import Model, read_model


class Graph:
    """Knows which stages the `wanted` columns need, and what each of those stages depends on.

    `offered` lists the available stages, each after the stages that it reads from. The first stage opens the clips, and
    is always needed. The clips' paths are relative to `root`.
    """

    def __init__(self, offered: Sequence[Node], wanted: Collection[str], root: str = "") -> None:
        self.offered = list(offered)
        self.root = root
        self._writers: dict[str | Value, Node] = {}
        self._needs: dict[Node, list[Node]] = {}
        self._running: dict[frozenset[str], list[Node]] = {}
        for node in offered:
            self._add(node)

        self.nodes = self.lineage([offered[0], *map(self.writer, wanted)])
        self._declared = COLUMNS | {column.name: column for node in offered for column in node.columns}
        written = [column for node in self.nodes for column in node.columns]
        kept = {column.name for column in written if column.name in wanted or not column.is_optional}
        in_rows = {*kept, *TABLE_COLUMNS, "doubts"}

        # These are the columns of the set's rows, and the key of each one that a stage writes.
        self.columns = [column for column in self._declared.values() if column.name in in_rows]
        self.keys = {column.name: self._key_of(column.name) for column in self.columns if column.name in kept}

    def _add(self, node: Node) -> None:
        """Link a stage to the earlier ones that it reads from, and note what it writes."""
        needs = []
        reads: list[str | Value] = [*node.record.reads, *node.values_read]
        for name in reads:
            if name in self._writers:
                needs.append(self._writers[name])
            elif name not in TABLE_COLUMNS:
                columns = [written for written in self._writers if isinstance(written, str)]
                there = ", ".join([*TABLE_COLUMNS, *columns])
                raise UsageError(f"{node.name} reads {name!r}, which no stage before it writes; there are {there}")
        self._needs[node] = needs
        writes: list[str | Value] = [*node.record.writes, *node.values_written]
        for name in writes:
            if name in self._writers:
                raise UsageError(f"{self._writers[name].name} and {node.name} both write the column {name!r}")
            self._writers[name] = node

    def writer(self, name: str | Value) -> Node:
        """Return the stage that writes a column or a value."""
        return self._writers[name]

    def lineage(self, nodes: Iterable[Node]) -> list[Node]:
        """Return the stages and all those behind them, in the order in which they were offered."""
        found = set(nodes)
        for node in reversed(self.offered):
            if node in found:
                found.update(self._needs[node])
        return [node for node in self.offered if node in found]

    def _key_of(self, column: str) -> str:
        return digest([node.record.digest for node in self.lineage([self.writer(column)])])

    @cached_property
    def key(self) -> str:
        """A key of all the columns and of signreel's version, so that an upgrade tries rejected clips again."""
        return digest(importlib.metadata.version("signreel"), self.keys)

    @cached_property
    def depends_on(self) -> dict[Node, frozenset[str]]:
        """For each stage, the names of all that decides its results: itself, earlier stages, and table columns."""
        depends_on = {}
        for node in self.offered:
            lineage = self.lineage([node])
            stage_names = {behind.name for behind in lineage}
            columns_read = {name for behind in lineage for name in behind.record.reads}
            depends_on[node] = frozenset(stage_names | columns_read.intersection(TABLE_COLUMNS))
        return depends_on

    @cached_property
    def doubts_behind(self) -> dict[str, frozenset[str]]:
        """For each kept column, the doubts (warnings) that its stage and the stages behind it may raise."""
        doubts: dict[str, frozenset[str]] = {}
        for name in self.keys:
            lineage = self.lineage([self.writer(name)])
            doubts[name] = frozenset(doubt for node in lineage for doubt in node.doubts)
        return doubts

    @cached_property
    def table_reads(self) -> tuple[str, ...]:
        """The table's columns, such as the label, that a needed stage reads."""
        columns_read = {name for node in self.nodes for name in node.record.reads}
        return tuple(name for name in TABLE_COLUMNS if name in columns_read)

    def visible_to(self, node: Node) -> dict[str, Column]:
        """Return the columns that a stage may read: those that it lists, and their stages' non-optional columns."""
        names = list(node.record.reads)
        for need in self._needs[node]:
            names.extend(column.name for column in need.columns if not column.is_optional)
        return {name: self._declared[name] for name in names}

    def to_run(self, stored: frozenset[str]) -> list[Node]:
        """Return the stages that may have to run for a clip whose `stored` columns can be reused."""
        if stored not in self._running:  # this is called for every clip, and most have the same columns
            running = {self.writer(name) for name in self.keys if name not in stored}
            for node in reversed(self.nodes):
                if node in running:
                    lacking = self.visible_to(node).keys() - stored - set(TABLE_COLUMNS)
                    running.update(map(self.writer, lacking))
                    running.update(map(self.writer, node.values_read))
            self._running[stored] = [node for node in self.nodes if node in running]
        return self._running[stored]

    def opens_video(self, stored: frozenset[str]) -> bool:
        """Say whether a clip has to be decoded, given that its `stored` columns can be reused."""
        return any(FOOTAGE in node.values_written for node in self.to_run(stored))

    @property
    def optional_columns(self) -> list[str]:
        """The names of the kept columns that `--keep` chooses among."""
        return [column.name for column in self.columns if column.is_optional]

    @property
    def models(self) -> list[Model]:
        """The models of the needed stages, each once."""
        return list(dict.fromkeys(model for node in self.nodes for model in node.models))

    def check_libraries(self) -> None:
        """Raise UsageError if a needed stage lacks a library."""
        for node in self.nodes:
            node.check()

    def read_models(self, folder: storage.PathLike | None = None) -> dict[Model, bytes]:
        """Return the content of each model. The launcher reads them all first, so that workers download nothing."""
        return {model: read_model(model, folder) for model in self.models}
