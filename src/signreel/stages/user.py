"""Check a stage that a user wrote, work out its key from its code, and report its failures in the user's terms.

The key is a digest of the stage. A rerun computes the stage's columns again only if the key has changed.
"""

import inspect
import re
import traceback
import uuid
import warnings
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import cloudpickle

from signreel.errors import ClipRejected, Reason, SignreelError, UsageError, is_machine_failure
from signreel.sets.columns import COLUMNS, SHARED_NAMES, Column
from signreel.sets.loading import Clip
from signreel.sets.manifest import StageRecord
from signreel.stages.base import FOOTAGE, ORIGINAL, ReadModel, Results, Stage, StageClip
from signreel.stages.fingerprint import NoFingerprint, fingerprint
from signreel.stages.node import Node
from signreel.stages.pickling import register_caches
from signreel.storage.records import digest

# Clips, batches and exports already use these names for things that are not columns.
_RESERVED_NAMES = ("prior", "lengths", "sizes", "class_index", "frame_indices")
_ALWAYS_READ = ("id", "times")
_COLUMNS_OF_THE_PRIOR = ("motion", "view_box")  # a clip's `prior` is its motion, cropped to its view box


def user_nodes(stages: Sequence[Stage] | Stage, held_columns: Collection[str] = ()) -> list[Node]:
    """Return a node for each stage that a user gave as `stages=`. `held_columns` are the set's existing columns."""
    if not isinstance(stages, Sequence):
        stages = [stages]
    nodes = []
    known_columns = set(held_columns)
    for stage in stages:
        node = _node_of(stage, known_columns)
        nodes.append(node)
        known_columns.update(node.record.writes)
    return nodes


def check_own_name(name: object) -> None:
    """Raise UsageError unless a user may give this name to a column."""
    if not (isinstance(name, str) and re.fullmatch(r"[A-Za-z]\w{0,63}", name, re.ASCII)):
        raise UsageError(f"{name!r} cannot name a column: use up to 64 letters, digits and _, starting with a letter")
    if (name in COLUMNS and name not in SHARED_NAMES) or name in _RESERVED_NAMES or hasattr(Clip, name):
        raise UsageError(f"the column name {name!r} is one of signreel's own; choose another")


def _node_of(stage: Stage, known_columns: Collection[str]) -> Node:
    _check_stage(stage)
    name = type(stage).__name__
    columns = list(stage.writes)
    writes = [column.name for column in columns]
    reads = _names_read(stage)
    declarations = [column.declaration for column in columns]
    stage_digest = digest(stage.version, reads, declarations, _fingerprint_or_new(stage))

    # Reading `original` means reading the footage, unless the set or an earlier stage has a column of that name.
    reads_footage = ORIGINAL in reads and (ORIGINAL not in known_columns or ORIGINAL in writes)
    if reads_footage:
        reads = [FOOTAGE.column if read == ORIGINAL else read for read in reads]

    caller = _Caller(stage, name, writes)
    return Node(
        record=StageRecord(name, stage.version, stage_digest, reads, writes),
        columns=columns,
        process=caller.process,
        setup=caller.setup,
        values_read=[FOOTAGE] if reads_footage else [],
        checked_columns=columns,
        activity=name,
    )


def _check_stage(stage: Stage) -> None:
    """Raise UsageError if the stage is not written as docs/stages.md asks."""
    if not isinstance(stage, Stage):
        hint = f"; write {stage.__name__}()" if inspect.isclass(stage) else ""
        raise UsageError(f"stages= takes instances of signreel.Stage, not {stage!r}{hint}")
    name = type(stage).__name__
    columns = stage.writes if isinstance(stage.writes, list | tuple) else []
    if not columns or not all(isinstance(column, Column) and column.is_declarable for column in columns):
        raise UsageError(f"the `writes` of {name} must be a list of one or more signreel.Column")
    if type(stage).process is Stage.process:
        raise UsageError(f"{name} needs a method process(self, clip)")
    for column in columns:
        check_own_name(column.name)
    register_caches()
    try:
        cloudpickle.dumps(stage)
    except Exception as error:
        raise UsageError(f"{name} cannot be sent to the workers ({error}); make such things in its setup()") from None


def _names_read(stage: Stage) -> list[str]:
    """Return the stage's `reads` plus the columns that every stage gets, with `prior` replaced by its two columns."""
    declared = [stage.reads] if isinstance(stage.reads, str) else stage.reads
    names = list(_ALWAYS_READ)
    for name in declared:
        if name == "prior":
            names.extend(_COLUMNS_OF_THE_PRIOR)
        else:
            names.append(name)
    return names


def _fingerprint_or_new(stage: Stage) -> str:
    """Return a hash of the stage's code and attributes, or if that fails a random text, so that it always reruns."""
    try:
        return fingerprint(stage)
    except NoFingerprint as error:
        warnings.warn(
            f"every run computes the columns of {type(stage).__name__} again, since signreel cannot tell whether "
            f"{error} has changed; make such things in the stage's setup()",
            stacklevel=1,
        )
        return uuid.uuid4().hex


@dataclass(frozen=True)
class _Caller:
    """Calls a user's stage, and turns what goes wrong in it into a message that names the user's own line."""

    stage: Stage
    name: str
    writes: list[str]

    def setup(self, read_model: ReadModel) -> None:
        with self._failing_as(SignreelError):
            self.stage.setup()

    def process(self, clip: StageClip) -> Results:
        with self._failing_as(partial(ClipRejected, Reason.CRASHED)):
            results = self.stage.process(clip)
        if not isinstance(results, Mapping):
            raise UsageError(f"{self.name}.process must return a dict of its columns, not {type(results).__name__}")
        for name in results:
            if name not in self.writes:
                raise UsageError(f"{self.name} returned {name!r}, which is not in its `writes`")
        for name in self.writes:
            if name not in results:
                raise UsageError(f"{self.name} returned no {name!r}")
        return results

    @contextmanager
    def _failing_as(self, failure: Callable[[str], Exception]) -> Iterator[None]:
        """Raise `failure` in place of an exception from the user's code, unless the machine is to blame."""
        try:
            yield
        except (ClipRejected, SignreelError, MemoryError):
            raise
        except Exception as error:
            detail = f"{self.name} raised {error!r}{_users_line(error)}"
            if is_machine_failure(error):
                raise SignreelError(f"{detail}; no clip is to blame, so mend that and run again") from error
            raise failure(detail) from error


def _users_line(error: Exception) -> str:
    """Return where the user's code was when it failed, which is the traceback's first frame outside this module."""
    for frame in traceback.extract_tb(error.__traceback__):
        if frame.filename != __file__:
            return f" in {Path(frame.filename).name}, line {frame.lineno}"
    return ""
