"""Measure how well `audit --faces` groups clips by signer, on each set apart and on all of them together.

Usage: python benchmarks/signers.py SET... [--table FILE], where the sets or the table name the true signers. With no
SET, it measures how the time and the memory of grouping grow, on made-up embeddings.
"""

import argparse
import csv
import math
import random
import resource
import time
from collections import Counter
from collections.abc import Hashable, Iterable, Sequence
from pathlib import Path

import numpy as np

import signreel
from signreel.auditing.audited_sets import ClipAt
from signreel.auditing.signers import group_faces
from signreel.auditing.worker import AuditWorker, FaceRequest

# These are the clips of each person in the test data's signers/. They are model-labelled, mainly by the clothes.
CLIPS_BY_PERSON = {
    "skull": "again brother help no student yes".split(),
    "grey": "bird milk please sorry thanks".split(),
    "yellow": "book learn school walk".split(),
    "print": "eat night sister".split(),
    "checks": "hungry want".split(),
}
PERSON_BY_CLIP = {clip: person for person, clips in CLIPS_BY_PERSON.items() for clip in clips}


def pairs_within(keys: Iterable[Hashable]) -> int:
    return sum(math.comb(count, 2) for count in Counter(keys).values())


def recall_and_precision(people: Sequence[Hashable], groups: Sequence[Hashable | None]) -> tuple[float, float]:
    """Score the pairs of clips that share a group against those that share a person. A clip with no group is alone."""
    grouped = [(person, group) for person, group in zip(people, groups, strict=True) if group is not None]
    right_pairs = pairs_within(grouped)
    true_pairs = pairs_within(people)
    found_pairs = pairs_within(group for _, group in grouped)
    return right_pairs / true_pairs if true_pairs else 1, right_pairs / found_pairs if found_pairs else 1


def embedding_at(worker: AuditWorker, folder: Path, position: int) -> np.ndarray | None:
    """Return the embedding of a set's clip, just as the command makes it."""
    return worker(FaceRequest(ClipAt(str(folder.resolve()), position)))


def made_up_embeddings(people: Sequence[int], seed: int = 0) -> list[np.ndarray]:
    """Return an embedding for each clip. As with real faces, one person's are 0.3 apart, and others' 0.7."""
    generator = np.random.default_rng(seed)
    faces = generator.standard_normal((max(people) + 1, 128), np.float32) * 0.04
    return list(faces[list(people)] + generator.standard_normal((len(people), 128), np.float32) * 0.019)


def show_row(name: str, people: Sequence[Hashable], embeddings: Sequence[np.ndarray | None], seconds: float) -> None:
    groups = group_faces(embeddings)
    recall, precision = recall_and_precision(people, groups)
    counts = f"{len(people)} | {groups.count(None)} | {len(set(people))} | {len(set(groups) - {None})}"
    print(f"| {name} | {counts} | {recall:.2f} | {precision:.2f} | {1000 * seconds / len(people):.0f} |")


def measure_sets(folders: Sequence[Path], people_by_id: dict[str, str], sample: int | None) -> None:
    """Print a row for each set, and one for them all. Two sets are taken to have no person in common."""
    worker = AuditWorker(models=None)
    all_people: list[tuple[Path, str]] = []
    all_embeddings: list[np.ndarray | None] = []
    all_seconds = 0.0
    print("| Set | Clips | With no face | People | Groups | Recall | Precision | CPU ms a clip |")
    print("|---|--:|--:|--:|--:|--:|--:|--:|")
    for folder in folders:
        clips = signreel.load(folder)
        known = {row["id"]: people_by_id.get(row["id"], row["signer"]) for row in clips.columns("id", "signer")}
        ids = [clip_id for clip_id, person in known.items() if person]
        ids = random.Random(0).sample(ids, min(sample or len(ids), len(ids)))
        if not ids:
            raise SystemExit(f"neither {folder} nor --table names the signer of any of its clips")
        started = time.process_time()
        embeddings = [embedding_at(worker, folder, clips.position_of(clip_id)) for clip_id in ids]
        seconds = time.process_time() - started
        people = [(folder, known[clip_id]) for clip_id in ids]
        show_row(folder.name, people, embeddings, seconds)
        all_people += people
        all_embeddings += embeddings
        all_seconds += seconds
    show_row("Together", all_people, all_embeddings, all_seconds)


def measure_growth() -> None:
    print("| Clips | People | Recall | Precision | CPU s | Peak of this process, MB |")
    print("|--:|--:|--:|--:|--:|--:|")
    for clip_count, person_count in [(10_000, 1_000), (100_000, 10_000)]:
        people = [number % person_count for number in range(clip_count)]
        embeddings = made_up_embeddings(people)
        started = time.process_time()
        groups = group_faces(embeddings)
        seconds = time.process_time() - started
        recall, precision = recall_and_precision(people, groups)
        peak_mb = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1000
        print(f"| {clip_count:,} | {person_count:,} | {recall:.2f} | {precision:.2f} | {seconds:.1f} | {peak_mb:.0f} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("sets", nargs="*", type=Path, metavar="SET", help="the clips of one source")
    parser.add_argument("--table", type=Path, metavar="FILE", help="a CSV file with the `id` and `signer` of clips")
    parser.add_argument("--sample", type=int, metavar="N", help="take only N clips of each set, at random")
    options = parser.parse_args()
    if not options.sets:
        measure_growth()
        return
    people_by_id = dict(PERSON_BY_CLIP)
    if options.table:
        with options.table.open(newline="", encoding="utf-8") as file:
            people_by_id |= {row["id"]: row["signer"] for row in csv.DictReader(file)}
    measure_sets(options.sets, people_by_id, options.sample)


if __name__ == "__main__":
    main()
