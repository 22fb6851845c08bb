"""The jobs of an audit measure a shard's clips, or compare some pairs of clips. Their receipts are their results."""

from abc import abstractmethod
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, ClassVar

import msgspec

from signreel import storage
from signreel.auditing.audited_sets import ClipAt
from signreel.auditing.worker import VERSION, ComparisonRequest, MeasureRequest, Measures
from signreel.errors import ClipRejected, SignreelError
from signreel.sets.audit_files import audit_folder, measures_name
from signreel.sets.manifest import Shard
from signreel.storage.records import digest
from signreel.transforms.jobs import Job, Progress
from signreel.transforms.pool import ChildPool


@dataclass(frozen=True)
class AuditJob(Job):
    """Sends requests to the workers, and keeps their answers. In place of an answer, a text says why there is none."""

    owner: str  # the set's folder, or a temporary one if that cannot be written

    _ANSWERS: ClassVar[Any]  # the type of the receipt

    @abstractmethod
    def _requests(self) -> Iterable[Any]:
        """Return what the workers are asked."""

    @property
    def out(self) -> str:
        return self.owner

    @property
    def receipt_location(self) -> str:
        return storage.join(audit_folder(self.owner), self.name)

    def carry_out(self, pool: ChildPool | None, progress: Progress) -> None:
        assert pool
        answers = []
        for answer in pool.map(self._requests()):
            answers.append(answer.detail if isinstance(answer, ClipRejected) else answer)
            progress(1)
        storage.write_bytes(self.receipt_location, msgspec.msgpack.encode(answers))

    def _stored_answers(self) -> list[Any] | None:
        try:
            return msgspec.msgpack.decode(storage.read_bytes(self.receipt_location), type=self._ANSWERS)
        except (FileNotFoundError, msgspec.DecodeError):
            return None

    def is_done(self) -> bool:
        """Say whether an earlier audit left every answer. A clip that failed is tried again, as it may be mended."""
        answers = self._stored_answers()
        return answers is not None and not any(isinstance(answer, str) for answer in answers)

    def answers(self) -> list[Any]:
        """Return the finished job's answers, in the order of its requests."""
        answers = self._stored_answers()
        if answers is None:
            raise SignreelError(f"the pipeline ended without writing {self.receipt_location}; run it again")
        return answers


@dataclass(frozen=True)
class MeasureJob(AuditJob):
    """Measures the clips of one shard of the set in `folder`."""

    folder: str
    shard: Shard
    first_position: int  # of the shard's first clip in the set

    _ANSWERS = list[Measures | str]

    @property
    def clips(self) -> int:
        return self.shard.clips

    @property
    def name(self) -> str:
        return measures_name(self.shard, VERSION)

    def _requests(self) -> Iterable[MeasureRequest]:
        return (MeasureRequest(ClipAt(self.folder, self.first_position + row)) for row in range(self.shard.clips))


@dataclass(frozen=True)
class ComparisonJob(AuditJob):
    """Finds out, for each of some pairs of clips, whether they show the same footage."""

    fingerprints: list[str]  # of the sets, since a request knows a clip only by its position
    pairs: list[ComparisonRequest]

    unit = "pairs"
    _ANSWERS = list[bool | str]

    @property
    def clips(self) -> int:
        return len(self.pairs)

    @property
    def name(self) -> str:
        return f"pairs-{digest(VERSION, self.fingerprints, self.pairs)}.msgpack"

    def _requests(self) -> Iterable[ComparisonRequest]:
        return self.pairs
