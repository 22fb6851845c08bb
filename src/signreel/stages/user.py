"""A user's own stage, and what runs it among signreel's."""

import inspect
import re
import traceback
import uuid
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import cloudpickle

from signreel.errors import ClipRejected, Reason, SignreelError, UsageError, is_machine_failure
from signreel.sets.columns import COLUMNS, MAX_CLIP_BYTES, TABLE_COLUMNS, Column, Row
from signreel.sets.loading import Clip
from signreel.sets.manifest import StageRecord
from signreel.stages.base import BaseStage, ClipWork
from signreel.stages.fingerprint import NoFingerprint, fingerprint
from signreel.stages.pickling import register_caches
from signreel.storage.records import digest
from signreel.weights import Model

_RESERVED = ("prior", "lengths", "sizes", "class_index", "frame_indices")  # in clips, batches and exports


class Stage:
    """Subclass this to add columns of your own to a set; see docs/stages.md."""

    version = 1  # raise it when its results change through anything but its own code and attributes
    reads: Sequence[str] = ("frames",)
    writes: Sequence[Column] = ()

    def setup(self) -> None:
        """Called once in each worker, before its first clip: the place to load a model."""

    def process(self, clip: Clip) -> Mapping[str, Any]:
        """A value for each column in `writes`. Raise ClipRejected to leave the clip out."""
        raise NotImplementedError


def _fingerprint_or_new(stage: Stage) -> str:
    """A stage that has no fingerprint counts as changed in every run, since its old columns may be stale."""
    try:
        return fingerprint(stage)
    except NoFingerprint as error:
        warnings.warn(
            f"every run computes the columns of {type(stage).__name__} again, since signreel cannot tell whether "
            f"{error} has changed; make such things in the stage's setup()",
            stacklevel=1,
        )
        return uuid.uuid4().hex


class _DeclaredClip(Clip):
    """A stage sees only what its columns are keyed by, or a rerun could keep them when it should not."""

    def _stored(self, name: str) -> Any:
        if name not in self._row:
            raise UsageError(f"a stage reads {name!r}, which is not in its `reads`")
        return self._row[name]


class UserStage(BaseStage):
    """With no `stage`, it stands for one whose columns a set has already: they can be kept, but not computed."""

    opens_video = False

    def __init__(self, record: StageRecord, columns: list[Column], stage: Stage | None = None) -> None:
        self.name, self.version, self.reads, self.writes = record.name, record.version, record.reads, record.writes
        self._record, self._columns, self._stage, self.activity = record, columns, stage, record.name
        self.visible: dict[str, Column] = {}  # the columns that it may read; the graph sets them

    @classmethod
    def of(cls, stage: Stage) -> "UserStage":
        if not isinstance(stage, Stage):
            hint = f"; write {stage.__name__}()" if inspect.isclass(stage) else ""
            raise UsageError(f"stages= takes instances of signreel.Stage, not {stage!r}{hint}")
        name, columns = type(stage).__name__, list(stage.writes) if isinstance(stage.writes, list | tuple) else []
        if not columns or not all(isinstance(column, Column) and not column.codec for column in columns):
            raise UsageError(f"the `writes` of {name} must be a list of one or more signreel.Column")
        if type(stage).process is Stage.process:
            raise UsageError(f"{name} needs a method process(self, clip)")
        for column in columns:
            check_own_name(column.name)
        declared = [stage.reads] if isinstance(stage.reads, str) else stage.reads
        reads = ["id", "times", *(each for n in declared for each in (("motion", "view_box") if n == "prior" else [n]))]
        register_caches()
        try:
            cloudpickle.dumps(stage)
        except Exception as error:
            raise UsageError(
                f"{name} cannot be sent to the workers ({error}); make such things in its setup()"
            ) from None
        decisive = digest(stage.version, reads, columns, _fingerprint_or_new(stage))
        return cls(StageRecord(name, stage.version, decisive, reads, [each.name for each in columns]), columns, stage)

    @property
    def columns(self) -> list[Column]:
        return self._columns

    @property
    def can_run(self) -> bool:
        return self._stage is not None

    @property
    def record(self) -> StageRecord:
        return self._record

    @contextmanager
    def _failing_as(self, failure: Callable[[str], Exception]) -> Iterator[None]:
        try:
            yield
        except (ClipRejected, SignreelError, MemoryError):
            raise
        except Exception as error:
            # The first frame below this module's is the user's own line.
            theirs = next(
                (each for each in traceback.extract_tb(error.__traceback__) if each.filename != __file__), None
            )
            where = f" in {Path(theirs.filename).name}, line {theirs.lineno}" if theirs else ""
            detail = f"{self.name} raised {error!r}{where}"
            if is_machine_failure(error):
                raise SignreelError(f"{detail}; no clip is to blame, so mend that and run again") from error
            raise failure(detail) from error

    def setup(self, read_model: Callable[[Model], bytes]) -> None:
        if self._stage:
            with self._failing_as(SignreelError):
                self._stage.setup()

    def write(self, work: ClipWork) -> Row:
        if self._stage is None:
            cause = f"{work.record.id!r} needs {' and '.join(self.writes)} computed"
            raise UsageError(f"{cause}; in Python, pass the stage {self.name} in stages=")
        table = {name: getattr(work.record, name) for name in TABLE_COLUMNS}
        row = {name: (table | work.row)[name] for name in self.visible}
        with self._failing_as(lambda detail: ClipRejected(Reason.CRASHED, detail)):
            values = self._stage.process(_DeclaredClip(row, COLUMNS | self.visible))
        if not isinstance(values, Mapping):
            raise UsageError(f"{self.name}.process must return a dict of its columns, not {type(values).__name__}")
        if odd := sorted(values.keys() ^ set(self.writes), key=lambda name: name in self.writes):
            what = "returned no {!r}" if odd[0] in self.writes else "returned {!r}, which is not in its `writes`"
            raise UsageError(f"{self.name} {what.format(odd[0])}")
        return encoded(values, self._columns)


def user_stages(stages: Sequence[Stage] | Stage) -> list[UserStage]:
    return list(map(UserStage.of, stages if isinstance(stages, Sequence) else [stages]))


def check_own_name(name: object) -> None:
    if not (isinstance(name, str) and re.fullmatch(r"[A-Za-z]\w{0,63}", name, re.ASCII)):
        raise UsageError(f"{name!r} cannot name a column: use up to 64 letters, digits and _, starting with a letter")
    if name in COLUMNS or name in _RESERVED or hasattr(Clip, name):
        raise UsageError(f"the column name {name!r} is one of signreel's own; choose another")


def encoded(values: Mapping[str, Any], columns: Sequence[Column]) -> Row:
    try:
        row = {column.name: column.encode(values[column.name]) for column in columns if column.name in values}
    except (ValueError, TypeError) as error:
        raise ClipRejected(Reason.CRASHED, str(error)) from error
    if large := [name for name, value in row.items() if getattr(value, "nbytes", 0) > MAX_CLIP_BYTES]:
        raise ClipRejected(Reason.TOO_LARGE, f"its {large[0]} passes 1 GB")
    return row
