"""A job of `segment` has the workers watch a few spans of recordings, and keeps what they saw in a file for each."""

from dataclasses import dataclass

import msgspec

from signreel import storage
from signreel.errors import ClipRejected, Reason
from signreel.segmenting.sightings import Observations
from signreel.segmenting.worker import VERSION, WatchRequest
from signreel.storage.records import digest
from signreel.transforms.jobs import Job, Progress
from signreel.transforms.pool import ChildPool


class Unwatched(msgspec.Struct, array_like=True, tag=True):
    """Says why a span could not be watched."""

    reason: Reason
    detail: str


def answers_folder(owner: str) -> str:
    """Return the folder that has a file for each span that was watched."""
    return storage.join(owner, "spans")


def answer_location(owner: str, request: WatchRequest) -> str:
    """Return where the answer to a request is kept. That stays the same if the recordings' folder is moved."""
    name = digest(VERSION, request.path, request.stamp, request.start, request.end)
    return storage.join(answers_folder(owner), f"{name}.msgpack")


def read_answer(owner: str, request: WatchRequest) -> Observations | Unwatched | None:
    """Return the answer that a job has left, or None if there is none that can be read."""
    try:
        return msgspec.msgpack.decode(
            storage.read_bytes(answer_location(owner, request)), type=Observations | Unwatched
        )
    except (FileNotFoundError, msgspec.DecodeError):
        return None


@dataclass(frozen=True)
class WatchJob(Job):
    """Watches some spans. Its receipt is the answer for the last of them."""

    owner: str
    requests: list[WatchRequest]

    unit = "spans"

    @property
    def out(self) -> str:
        return self.owner

    @property
    def clips(self) -> int:
        return len(self.requests)

    @property
    def name(self) -> str:
        return digest(VERSION, self.requests)

    @property
    def receipt_location(self) -> str:
        return answer_location(self.owner, self.requests[-1])

    def carry_out(self, pool: ChildPool | None, progress: Progress) -> None:
        assert pool
        for request, answer in zip(self.requests, pool.map(self.requests), strict=True):
            kept = Unwatched(answer.reason, answer.detail) if isinstance(answer, ClipRejected) else answer
            storage.write_bytes(answer_location(self.owner, request), msgspec.msgpack.encode(kept))
            progress(1)
