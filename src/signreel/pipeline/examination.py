"""Have the workers do an audit's reading: measure every clip, compare the likely pairs, and embed the faces."""

from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from signreel import storage, weights
from signreel.auditing.audited_sets import AuditedSets
from signreel.auditing.duplicates import Match, confirmed
from signreel.auditing.shortlist import Pair, shortlist
from signreel.auditing.signers import group_faces
from signreel.auditing.worker import AuditWorker, ComparisonRequest, FaceRequest, Measures, needs_detector
from signreel.errors import ClipRejected
from signreel.sets.audit_files import audit_folder, record_location
from signreel.transforms.auditing import AuditJob, ComparisonJob, MeasureJob
from signreel.transforms.engine import Engine, clip_progress
from signreel.transforms.jobs import jobs_folder
from signreel.transforms.pool import SharedPool
from signreel.vision.boxes import Box
from signreel.wording import counted

_PAIRS_PER_JOB = 256


@dataclass(frozen=True)
class Examined:
    """Holds all that the workers found. The lists of measures and of faces have an item for each clip."""

    measures: list[Measures]
    matches: list[Match]
    faces: list[int | None] | None  # None unless the faces were grouped
    notes: list[str]


def examine(
    audited: AuditedSets, owners: list[str], engine: Engine, *, models: storage.PathLike | None, groups_faces: bool
) -> Examined:
    """Read the sets' clips. `owners` has the folder in which each set's jobs and receipts are kept."""
    needed = [weights.BLAZEFACE] if any(map(needs_detector, audited.sets)) else []
    shared = SharedPool(partial(AuditWorker, engine.place_models(needed, models, owners[0])), engine.workers)
    with shared.opened() as pool, closing(pool):
        examination = _Examination(audited, owners, engine, shared)
        measures = examination.measure()
        matches = examination.find_matches(measures)
        faces = examination.group_faces() if groups_faces else None
    examination.delete_unused_files()
    return Examined(measures, matches, faces, examination.notes())


class _Examination:
    """Hands out the work, and keeps track of the receipts that it uses and of the clips that fail."""

    def __init__(self, audited: AuditedSets, owners: list[str], engine: Engine, shared: SharedPool) -> None:
        self._sets = audited.sets
        self._clips = audited.clips
        self._places = audited.places
        self._owners = owners
        self._engine = engine
        self._shared = shared
        self._failures: dict[int, str] = {}  # why a clip could not be read, by its position
        self._receipts: set[str] = set()

    def measure(self) -> list[Measures]:
        """Return each clip's measures, which are empty if it cannot be read."""
        jobs = []
        for clips, owner in zip(self._sets, self._owners, strict=True):
            first_position = 0
            for shard in clips.shards:
                jobs.append(MeasureJob(owner, clips.folder, shard, first_position))
                first_position += shard.clips
        measures = []
        for position, answer in enumerate(self._answers(jobs, "audit")):
            if isinstance(answer, str):
                self._failures[position] = answer
            measures.append(Measures() if isinstance(answer, str) else answer)
        return measures

    def find_matches(self, measures: list[Measures]) -> list[Match]:
        """Return pairs of clips that show the same footage: not all such pairs, but enough to join each group."""
        originals: dict[bytes, int] = {}
        exact = []
        for position, clip in enumerate(measures):
            original = originals.setdefault(clip.digest, position) if clip.digest else position
            if original != position:
                exact.append(Match(original, position, is_whole=True, is_certain=True))

        # Exact copies are left out of the search, where they would crowd out each other's other neighbours.
        rates = [clip.frame_rate for clip in self._clips]
        distinct = [clip.frames if originals.get(clip.digest) == at else None for at, clip in enumerate(measures)]
        compare = partial(self._compare, measures)
        matches = exact + confirmed(shortlist(distinct, rates), len(measures), compare)

        if any(clip.hands and not clip.frames for clip in measures):
            by_hands = shortlist([clip.hands for clip in measures], rates)
            lacking_frames = [pair for pair in by_hands if not _spaces(pair, measures)]
            matches += confirmed(lacking_frames, len(measures), compare)
        return matches

    def group_faces(self) -> list[int | None]:
        """Return each clip's group of faces, or None if it shows no face.

        This uses no jobs, since their receipts would put the embeddings on a disk.
        """
        embeddings: list[np.ndarray | None] = []
        is_shown = self._engine.shows_progress
        with self._shared.opened() as pool, clip_progress("faces", len(self._places), shown=is_shown) as progress:
            for position, answer in enumerate(pool.map(map(FaceRequest, self._places))):
                if isinstance(answer, ClipRejected):
                    self._failures.setdefault(position, answer.detail)
                embeddings.append(None if isinstance(answer, ClipRejected) else answer)
                progress(1)
        return group_faces(embeddings)

    def delete_unused_files(self) -> None:
        """Delete the jobs, and whatever earlier audits kept that this one had no use for."""
        for owner in self._owners:
            storage.remove_tree(jobs_folder(owner))
            folder = audit_folder(owner)
            for entry in storage.entries(folder):
                location = storage.join(folder, entry.name)
                if location not in self._receipts and location != record_location(owner):
                    storage.remove(location)

    def notes(self) -> list[str]:
        """Return a note on the clips that could not be read, if there were any."""
        if not self._failures:
            return []
        first = min(self._failures)
        count = counted(len(self._failures), "clip")
        return [f"{count} could not be read; the first is {self._clips[first].id!r}: {self._failures[first]}"]

    def _answers(self, jobs: Sequence[AuditJob], title: str) -> Iterator[Any]:
        """Carry out those of the jobs that are not done yet, and yield the answers of them all."""
        lacking = [job for job in jobs if not job.is_done()]
        if lacking:
            with self._shared.opened() as pool:
                self._engine.warm_up(len(lacking), sum(job.clips for job in lacking), pool)
                self._engine.run(lacking, title, self._shared)
        for job in jobs:
            self._receipts.add(job.receipt_location)
            yield from job.answers()

    def _compare(self, measures: list[Measures], pairs: list[Pair]) -> list[Match]:
        """Have the pairs compared, and return those that show the same footage."""
        pairs = sorted(pairs)  # so that a job reads from fewer shards
        requests = []
        for pair in pairs:
            first = self._places[pair.first]
            second = self._places[pair.second]
            requests.append(ComparisonRequest(first, second, pair.alignment, _spaces(pair, measures)))
        fingerprints = [clips.manifest.fingerprint for clips in self._sets]
        jobs = []
        for start in range(0, len(requests), _PAIRS_PER_JOB):
            jobs.append(ComparisonJob(self._owners[0], fingerprints, requests[start : start + _PAIRS_PER_JOB]))

        matches = []
        for pair, request, answer in zip(pairs, requests, self._answers(jobs, "compare"), strict=True):
            if isinstance(answer, str):
                self._failures.setdefault(pair.first, f"{answer}, in it or in {self._clips[pair.second].id!r}")
            elif answer:
                matches.append(Match(pair.first, pair.second, pair.is_whole, is_certain=request.spaces is not None))
        return matches


def _spaces(pair: Pair, measures: list[Measures]) -> tuple[Box, Box] | None:
    """Return the signing spaces of both clips, or None unless both have frames."""
    first = measures[pair.first].space
    second = measures[pair.second].space
    return (first, second) if first and second else None
