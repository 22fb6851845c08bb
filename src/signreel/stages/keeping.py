"""Build a command's graph from `--keep`, the stages that the command offers, and the stages that a user gave."""

from collections.abc import Collection, Mapping, Sequence

from signreel.errors import UsageError
from signreel.sets.columns import COLUMNS, SHARED_NAMES, Column
from signreel.sets.manifest import Manifest
from signreel.settings import listed_names
from signreel.stages import registry
from signreel.stages.base import FOOTAGE
from signreel.stages.graph import Graph
from signreel.stages.node import Node

_ALWAYS_KEPT = ("annotations",)  # like the label, these come from the corpus, so `--keep` does not choose them


def graph_keeping(
    keep: str | Sequence[str],
    offered: Sequence[Node],
    given: Sequence[Node],
    *,
    default: Sequence[str],
    root: str = "",
    held: Manifest | None = None,
    barred: Collection[str] = (),
    kept_with: Mapping[str, Sequence[str]] | None = None,
) -> Graph:
    """Return the graph that makes the columns in `keep`, or those in `default` if `keep` names none.

    `offered` are the command's stages, and `given` are the user's. `held` is the manifest of the set that is already in
    the output folder, and `keep` may also name that set's user columns. `barred` are the columns that this kind of set
    cannot have. `kept_with` maps a column to others that must be kept along with it, and overrides the registry.
    """
    names = listed_names(keep)
    offered = _without_namesakes(offered, given, held)
    always_kept = [name for name in _ALWAYS_KEPT if _is_built_in(name, offered)]
    names = [name for name in names if name not in always_kept]
    written = _columns_written([*offered, *given])
    standing_in = _nodes_of_held_columns(held, set(names).difference(written), written) if held else []
    users = [*standing_in, *given]
    nodes = [*offered, *users]
    _check_names(names, nodes, barred)
    _check_reads(users, barred)

    # Passing a stage asks for its columns, unless `keep` names some of the given stages' columns.
    asked = list(names or default)
    given_columns = _columns_written(given)
    if set(names).isdisjoint(given_columns):
        asked.extend(given_columns)

    companions = {**registry.kept_with(), **(kept_with or {})}
    wanted = {*asked, *always_kept}
    for name in asked:
        wanted.update(other for other in companions.get(name, ()) if other in written)
    return Graph(nodes, wanted, root)


def refuse_original(given: Sequence[Node], why: str) -> None:
    """Raise UsageError if a user's stage reads `original`. `why` tells the user why the command cannot provide it."""
    for node in given:
        if FOOTAGE in node.values_read:
            raise UsageError(f"{node.name} reads 'original', {why}")


def _is_built_in(name: str, nodes: Sequence[Node]) -> bool:
    """Say whether one of the stages writes signreel's own column of that name."""
    return any(column.name == name and not column.is_own for node in nodes for column in node.columns)


def _without_namesakes(offered: Sequence[Node], given: Sequence[Node], held: Manifest | None) -> list[Node]:
    """Leave out a stage of signreel's if the user has a column of their own under its column's name."""
    held_columns = [column.name for column in held.columns if column.is_own] if held else []
    taken = {*held_columns, *_columns_written(given)}.intersection(SHARED_NAMES)
    return [node for node in offered if not (node.is_built_in and taken.intersection(node.record.writes))]


def _columns_written(nodes: Sequence[Node]) -> list[str]:
    return [name for node in nodes for name in node.record.writes]


def _check_names(names: Sequence[str], nodes: Sequence[Node], barred: Collection[str]) -> None:
    """Raise UsageError if `--keep` names a column that it cannot choose."""
    optional = [column.name for node in nodes for column in node.columns if column.is_optional]
    in_row_order = dict.fromkeys([*COLUMNS, *optional])
    choices = [name for name in in_row_order if name in optional and name not in barred]
    for name in names:
        if name not in choices:
            raise UsageError(f"--keep takes {', '.join(choices)}, not {name!r}")


def _check_reads(nodes: Sequence[Node], barred: Collection[str]) -> None:
    for node in nodes:
        for name in node.record.reads:
            if name in barred:
                raise UsageError(f"{node.name} reads {name!r}, which this set cannot have")


def _nodes_of_held_columns(held: Manifest, names: set[str], written: Collection[str]) -> list[Node]:
    """Return a node for each user's stage that wrote one of `names` in `held`, and for those that it read from.

    These nodes cannot run. A stage is left out if any of its columns is in `written`, which lists the columns of the
    stages that can run.
    """
    declared = {column.name: column for column in held.columns}
    needed = set(names)
    nodes: list[Node] = []
    for record in reversed(held.stages):
        is_replaced = any(name in written for name in record.writes)
        # A stage may have run only for the sake of another, and have left no column in the set.
        columns = [declared.get(name) or COLUMNS.get(name) or Column(name) for name in record.writes]
        is_users = all(column.is_own for column in columns)
        if needed.intersection(record.writes) and is_users and not is_replaced:
            nodes.insert(0, Node(record, columns))
            needed.update(record.reads)
    return nodes
