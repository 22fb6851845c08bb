"""A shard job and its receipt. Both are small JSON files in the set's work folder."""

import hashlib
import json
from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from dataclasses import asdict, dataclass, field
from typing import Any

from signreel import storage
from signreel.clips.task import ClipTask, NeedsFallback, Tasks
from signreel.datasets.record import ClipRecord, printable
from signreel.errors import ClipRejected
from signreel.sets.columns import Row
from signreel.sets.folder import FINGERPRINT_DIGITS, WORK_FOLDER, shard_file
from signreel.sets.manifest import Shard
from signreel.sets.shards import ShardWriter
from signreel.vision.boxes import Box, Size, as_box

Result = Row | NeedsFallback | ClipRejected


def jobs_folder(out: str) -> str:
    return storage.join(out, WORK_FOLDER, "jobs")


def receipts_folder(out: str) -> str:
    return storage.join(out, WORK_FOLDER, "receipts")


def _write(folder: str, fingerprint: str, fields: dict[str, Any]) -> None:
    storage.write_bytes(storage.join(folder, f"{fingerprint}.json"), json.dumps(fields).encode())


def _read(folder: str, fingerprint: str) -> dict[str, Any]:
    return json.loads(storage.read_bytes(storage.join(folder, f"{fingerprint}.json")))


def fingerprint_of(keys: Iterable[str]) -> str:
    return hashlib.sha256(" ".join(keys).encode()).hexdigest()[:FINGERPRINT_DIGITS]


def key_of(recipe: str, task: ClipTask) -> str:
    """Stands for all that decides a clip's row. `recipe` spells out the settings, models and versions."""
    decisive = recipe, task.record.values(), task.fallback_face, task.given
    return hashlib.sha256(ascii(decisive).encode()).hexdigest()[:24]


@dataclass(frozen=True)
class Job:
    """Some clips of one split, which become one shard in each of `outs`."""

    outs: list[str]
    tasks: list[Tasks]  # for each clip, a task for each out
    keys: list[list[str]]  # likewise

    def fingerprint(self, part: int = 0) -> str:
        """That of its shard and receipt in one of its outs."""
        return fingerprint_of(keys[part] for keys in self.keys)

    def save(self) -> tuple[str, str]:
        """Returns the arguments for `read`."""
        tasks = [[(task.record.values(), task.fallback_face, task.given) for task in clip] for clip in self.tasks]
        _write(jobs_folder(self.outs[0]), self.fingerprint(), {"outs": self.outs, "tasks": tasks, "keys": self.keys})
        return self.outs[0], self.fingerprint()

    @classmethod
    def read(cls, out: str, fingerprint: str) -> "Job":
        fields = _read(jobs_folder(out), fingerprint)
        tasks: list[Tasks] = [
            [ClipTask(ClipRecord(*record), face and as_box(face), given) for record, face, given in clip]
            for clip in fields["tasks"]
        ]
        return cls(fields["outs"], tasks, fields["keys"])


@dataclass(frozen=True, slots=True)
class Outcome:
    """What became of one clip: written if it has frames, rejected if it has a reason, else waiting for a face."""

    key: str
    id: str
    split: str
    signer: str | None
    path: str
    frames: int = 0
    frame_size: Size | None = None
    frame_rate: float | None = None
    detected_face: Box | None = None
    doubts: list[str] = field(default_factory=list)
    reason: str | None = None
    detail: str = ""
    label: str = ""  # only if it was not written

    @property
    def is_waiting(self) -> bool:
        return not self.frames and not self.reason

    @classmethod
    def of(cls, key: str, record: ClipRecord, result: Result) -> "Outcome":
        clip = key, record.id, record.split, record.signer, printable(record.path)
        if isinstance(result, ClipRejected):
            return cls(*clip, reason=result.reason.value, detail=printable(result.detail), label=record.label)
        if isinstance(result, NeedsFallback):
            return cls(*clip, frame_size=result.frame_size, label=record.label)
        return cls(
            *clip,
            frames=result["num_frames"],
            frame_size=(result["width"], result["height"]),
            frame_rate=result["source"]["frame_rate"],
            detected_face=result["face_box"] if result["face_origin"] == "detected" else None,
            doubts=result["doubts"],
        )


@dataclass(frozen=True)
class Receipt:
    shard: Shard | None  # None if the job wrote no clip
    outcomes: list[Outcome]
    shard_stamp: str | None = None  # as it was when the receipt was saved

    @property
    def fingerprint(self) -> str:
        return fingerprint_of(outcome.key for outcome in self.outcomes)

    def save(self, out: str) -> None:
        entry = self.shard and storage.find(storage.join(out, self.shard.file))
        _write(receipts_folder(out), self.fingerprint, {**asdict(self), "shard_stamp": entry and entry.stamp})

    @classmethod
    def read(cls, out: str, fingerprint: str) -> "Receipt":
        fields = _read(receipts_folder(out), fingerprint)
        outcomes = [
            Outcome(**{**each, "frame_size": each["frame_size"] and tuple(each["frame_size"])})
            for each in fields["outcomes"]
        ]
        return cls(fields["shard"] and Shard(**fields["shard"]), outcomes, fields["shard_stamp"])


def finish_job(job: Job, answers: Iterable[Sequence[Result] | ClipRejected]) -> list[Receipt]:
    """Write the job's shards and then their receipts. Doing so twice is harmless, and engines do."""
    outcomes: list[list[Outcome]] = [[] for _ in job.outs]
    with ExitStack() as open_shards:
        files = (shard_file(job.tasks[0][0].record.split, job.fingerprint(part)) for part in range(len(job.outs)))
        writers = [open_shards.enter_context(ShardWriter(*place)) for place in zip(job.outs, files, strict=True)]
        for tasks, keys, answer in zip(job.tasks, job.keys, answers, strict=True):
            for part, result in enumerate([answer] * len(tasks) if isinstance(answer, ClipRejected) else answer):
                outcomes[part].append(Outcome.of(keys[part], tasks[part].record, result))
                if isinstance(result, dict):
                    writers[part].add(result)
    receipts = [Receipt(writer.shard, its) for writer, its in zip(writers, outcomes, strict=True)]
    for out, receipt in zip(job.outs, receipts, strict=True):
        receipt.save(out)
    return receipts
