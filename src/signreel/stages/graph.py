"""A command's stages: which of them the kept columns need, and the key of each column."""

import importlib.metadata
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property

from signreel import storage
from signreel.errors import UsageError
from signreel.options import KeepOptions
from signreel.sets.columns import COLUMNS, DEFAULT_PARTS, PARTS, TABLE_COLUMNS, Column, is_optional
from signreel.sets.manifest import Manifest
from signreel.settings import Settings
from signreel.stages.base import BaseStage
from signreel.stages.faces import FindFaces
from signreel.stages.landmarks import FindLandmarks
from signreel.stages.motion import MeasureMotion
from signreel.stages.user import UserStage, user_stages
from signreel.stages.view import ChooseView
from signreel.storage.records import digest
from signreel.weights import Model, read_model


def finding_stages(settings: Settings) -> list[BaseStage]:
    """Those that cut nothing: motion, faces, the view and landmarks."""
    rules, noise = settings.rules, (settings.size_noise, settings.position_noise)
    motion = MeasureMotion(rules.prior, rules.flow_side)
    faces = FindFaces(settings.face_detector, rules.search, settings.needs_face, *noise)
    stored_motion = replace(motion, writes_video=settings.image_format == "h264")
    return [stored_motion, faces, ChooseView.of(settings), FindLandmarks()]


class Graph:
    """`offered` is in running order, and the first of them decodes. `wanted` are columns that they write."""

    def __init__(self, offered: Sequence[BaseStage], wanted: Collection[str]) -> None:
        self.offered, self._writers = list(offered), dict[str, BaseStage]()
        self._needs: dict[BaseStage, list[BaseStage]] = {}
        for stage in offered:
            if unknown := [name for name in stage.reads if name not in (*self._writers, *TABLE_COLUMNS)]:
                there = ", ".join([*TABLE_COLUMNS, *self._writers])
                raise UsageError(
                    f"{stage.name} reads {unknown[0]!r}, which no stage before it writes; there are {there}"
                )
            self._needs[stage] = list(dict.fromkeys(self._writers[n] for n in stage.reads if n in self._writers))
            for name in stage.writes:
                if name in self._writers:
                    raise UsageError(f"{self._writers[name].name} and {stage.name} both write the column {name!r}")
                self._writers[name] = stage
        self.stages = self._lineage([offered[0], *(self._writers[name] for name in wanted)])
        declared = COLUMNS | {column.name: column for stage in offered for column in stage.columns}
        stored = {name for stage in self.stages for name in stage.writes if name in wanted or not is_optional(name)}
        self.columns = [column for name, column in declared.items() if name in (*stored, *TABLE_COLUMNS, "doubts")]
        self.keys = {c.name: self._key(self._writers[c.name]) for c in self.columns if c.name in stored}
        for stage in self.stages:
            if isinstance(stage, UserStage):
                beside = (name for need in self._needs[stage] for name in need.writes if not is_optional(name))
                stage.visible = {name: declared[name] for name in (*stage.reads, *beside)}

    @classmethod
    def of(
        cls,
        offered: Sequence[BaseStage],
        options: KeepOptions,
        held: Manifest | None = None,
        *,
        parts: Mapping[str, Sequence[str]] = PARTS,
        default: Sequence[str] = DEFAULT_PARTS,
        own: Sequence[str] | None = None,
    ) -> "Graph":
        """With the user's stages and `--keep`, which may also name a user's column that the set `held` has."""
        keep = [name for text in storage.listed(options.keep) for part in text.split(",") if (name := part.strip())]
        given = user_stages(options.stages)
        given_columns = [name for stage in given for name in stage.writes]
        written = {name for stage in (*offered, *given) for name in stage.writes}
        users = [*_stored_stages(held, set(keep) - written, written), *given] if held else given
        if own is None:  # the users' columns that can be had
            own = [name for stage in (*offered, *users) for name in stage.writes if name not in COLUMNS]
        if unknown := [name for name in keep if name not in (*parts, *own)]:
            raise UsageError(f"--keep takes {', '.join(dict.fromkeys([*parts, *own]))}, not {unknown[0]!r}")
        for stage in users:
            if refused := [name for name in stage.reads if name in PARTS and name not in parts]:
                raise UsageError(f"{stage.name} reads {refused[0]!r}, which this set cannot have")
        # To give a stage is to ask for its columns, unless `keep` chooses among them.
        asked = [*keep, *given_columns * set(keep).isdisjoint(given_columns)] if keep else [*default, *own]
        return cls([*offered, *users], {column for name in asked for column in parts.get(name, [name])})

    def _lineage(self, stages: Iterable[BaseStage]) -> list[BaseStage]:
        """`stages` and all that they need, in running order."""
        found = set(stages)
        for stage in reversed(self.offered):
            found.update(self._needs[stage] if stage in found else ())
        return [stage for stage in self.offered if stage in found]

    def _key(self, stage: BaseStage) -> str:
        return digest([each.record.digest for each in self._lineage([stage])])

    @cached_property
    def key(self) -> str:
        """Of all that it writes. It has signreel's version too, so that an upgrade tries rejected clips again."""
        return digest(importlib.metadata.version("signreel"), self.keys)

    @cached_property
    def depends_on(self) -> dict[BaseStage, list[str]]:
        """For each stage, the stages whose inputs and the table's columns whose values decide what it gives."""
        lineages = {stage: self._lineage([stage]) for stage in self.stages}
        return {
            stage: [name for each in its for name in (each.name, *(n for n in each.reads if n in TABLE_COLUMNS))]
            for stage, its in lineages.items()
        }

    @cached_property
    def table_reads(self) -> tuple[str, ...]:
        return tuple(name for name in TABLE_COLUMNS if any(name in stage.reads for stage in self.stages))

    @property
    def root(self) -> str:
        """Of the clips' paths. It is empty if no stage opens them."""
        return getattr(self.stages[0], "root", "")

    def writer(self, column: str) -> BaseStage:
        return self._writers[column]

    def to_compute(self, stored: Collection[str]) -> tuple[list[BaseStage], set[str]]:
        """The stages that must run if these columns are stored, and the stored columns that they start from."""
        running, loaded = {self._writers[name] for name in self.keys if name not in stored}, set[str]()
        for stage in reversed(self.stages):
            if stage in running and isinstance(stage, UserStage):
                loaded.update(name for name in stage.visible if name in stored)
                running.update(self._writers[n] for n in stage.visible if n in self._writers and n not in stored)
            elif stage in running:
                for need in (self.stages[0], *self._needs[stage]):
                    if need.can_restore and set(need.writes) <= set(stored):
                        loaded.update(need.writes)
                    else:
                        running.add(need)
        return [stage for stage in self.stages if stage in running], loaded

    @property
    def models(self) -> list[Model]:
        return list(dict.fromkeys(model for stage in self.stages for model in stage.models))

    def read_models(self, folder: storage.PathLike | None = None) -> dict[Model, bytes]:
        """In the launcher, so that what is missing stops a run before it starts, and workers download nothing."""
        for stage in self.stages:
            stage.check()
        return {model: read_model(model, folder) for model in self.models}


def _stored_stages(held: Manifest, names: set[str], written: set[str]) -> list[UserStage]:
    """The users' stages that wrote `names` in a set, and those that they read, short of what is `written` now."""
    stages, columns = list[UserStage](), {column.name: column for column in held.columns}
    for record in reversed(held.stages):
        if names.intersection(record.writes) and not any(name in COLUMNS or name in written for name in record.writes):
            stages.insert(0, UserStage(record, [columns.get(name, Column(name)) for name in record.writes]))
            names = names | set(record.reads)
    return stages
