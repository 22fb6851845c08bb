"""Groups clips into shard jobs, keeping every earlier job whose inputs and shard are unchanged."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

from signreel import storage
from signreel.clips.task import ClipTask, Tasks
from signreel.sets.folder import DATA_FOLDER
from signreel.transforms.jobs import Job, Receipt, key_of, receipts_folder


@dataclass(frozen=True)
class Plan:
    done: dict[str, list[Receipt]]  # by out
    jobs: list[Job]


def sound_receipts(out: str) -> Iterator[Receipt]:
    stamps = {f"{DATA_FOLDER}/{entry.name}": entry.stamp for entry in storage.entries(storage.join(out, DATA_FOLDER))}
    for entry in storage.entries(receipts_folder(out)):
        try:
            receipt = Receipt.read(out, entry.name.removesuffix(".json"))
        except (FileNotFoundError, ValueError, KeyError, TypeError):
            continue  # half written, or of another release: its job is done again
        shard = receipt.shard
        if shard is None or stamps.get(shard.file, storage.MISSING) == receipt.shard_stamp:
            yield receipt
        elif storage.has_sha256(storage.join(out, shard.file), shard.sha256):
            yield receipt  # it was only copied or touched


def plan(tasks_by_out: dict[str, list[ClipTask]], recipe: str, shard_clips: int) -> Plan:
    """A clip that several sets lack is in one job, so it is decoded once."""
    done: dict[str, list[Receipt]] = {out: [] for out in tasks_by_out}
    lacking: defaultdict[str, list[tuple[str, str, ClipTask]]] = defaultdict(list)
    for out, tasks in tasks_by_out.items():
        unplaced = {key_of(recipe, task): task for task in tasks}
        for receipt in sound_receipts(out):
            if all(outcome.key in unplaced for outcome in receipt.outcomes):
                done[out].append(receipt)
                for outcome in receipt.outcomes:
                    del unplaced[outcome.key]
        for key, task in unplaced.items():
            lacking[task.record.id].append((out, key, task))
    alike = defaultdict(list)
    for clip in lacking.values():
        alike[clip[0][2].record.split, *(out for out, _, _ in clip)].append(clip)
    groups = (clips[at : at + shard_clips] for clips in alike.values() for at in range(0, len(clips), shard_clips))
    return Plan(done, [_job(group) for group in groups])


def _job(clips: list[list[tuple[str, str, ClipTask]]]) -> Job:
    tasks: list[Tasks] = [[task for _, _, task in clip] for clip in clips]
    return Job([out for out, _, _ in clips[0]], tasks, [[key for _, key, _ in clip] for clip in clips])
