"""Plant wrong labels in sets of isolated signs, and see how near the top of `audit`'s list they come.

Usage: python benchmarks/labels.py [SET...] [--digits DATA] [--scale]. The sets need landmarks. See --help.
"""

import argparse
import csv
import math
import time
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
from landmark_sets import Person, hands_in, row_of

import signreel
from signreel.auditing.labels import SUSPECT_SCORE, LabelledClip, judge_labels
from signreel.auditing.sign_features import sign_features
from signreel.vision.landmarks.points import as_landmarks

PLANTED_SHARE = 0.05
READ_SHARE = 0.1  # how much of the list a person reads
Clips = Sequence[LabelledClip]


def clips_of_set(path: Path) -> Clips:
    return [
        LabelledClip(clip.label, clip.signer, sign_features(clip.landmarks, clip.times), footage)
        for footage, clip in enumerate(signreel.load(path))
    ]


def people_with_digits(data: Path) -> list[Person]:
    """Return the hands of every second person in the photos. The method was tuned on the others."""
    photos: defaultdict[str, dict[str, Path]] = defaultdict(dict)
    with (data / "handshapes/people.tsv").open() as table:
        for row in csv.DictReader(table, delimiter="\t"):
            photos[row["person"]][row["file"][0]] = data / "handshapes" / row["file"]
    return hands_in(list(photos.values())[1::2])


def clips_of_digits(people: Sequence[Person]) -> Clips:
    """Return a clip for each photo, with no body. Every third person is made left-handed."""
    clips: list[LabelledClip] = []
    for number, person in enumerate(people):
        for digit, points in person.items():
            held = points[None]
            parts = {"left_hand": held * [-1, 1, 1]} if number % 3 == 2 else {"right_hand": held}
            row = row_of("", "", digit, "", parts)
            features = sign_features(as_landmarks(row["landmarks"]), row["times"])
            clips.append(LabelledClip(digit, str(number), features, len(clips)))
    return clips


def with_wrong_labels(clips: Clips, rng: np.random.Generator) -> tuple[Clips, set[int]]:
    """Give some clips another of the set's labels, and return all the clips with the positions of those."""
    labels = sorted({clip.label for clip in clips})
    planted = rng.choice(len(clips), max(1, round(PLANTED_SHARE * len(clips))), replace=False).tolist()
    changed = list(clips)
    for position in planted:
        others = [label for label in labels if label != clips[position].label]
        changed[position] = replace(clips[position], label=others[rng.integers(len(others))])
    return changed, set(planted)


def table_row(name: str, sets: Sequence[Clips], seeds: int) -> str:
    """Pool the results of some sets of like size. A planted label that could not be judged counts as missed."""
    planted_count = early = suspect = restored = 0
    for number, clips in enumerate(sets):
        for seed in range(seeds):
            changed, planted = with_wrong_labels(clips, np.random.default_rng([number, seed]))
            ranked = judge_labels(changed).ranked
            found = [entry for entry in ranked if entry.position in planted]
            planted_count += len(planted)
            early += sum(entry.position in planted for entry in ranked[: math.floor(READ_SHARE * len(clips))])
            suspect += sum(entry.score > SUSPECT_SCORE for entry in found)
            restored += sum(entry.suggested == clips[entry.position].label for entry in found)
    clip_count = sum(map(len, sets))
    doubted = sum(entry.score > SUSPECT_SCORE for clips in sets for entry in judge_labels(clips).ranked)
    shares = " | ".join(f"{count / planted_count:.1%}" for count in (early, suspect, restored))
    return f"| {name} | {clip_count:,} | {planted_count:,} | {shares} | {doubted} ({doubted / clip_count:.1%}) |"


def made_up_clips(source: Clips, count: int, labels: int) -> Clips:
    """Return many clips, for timing only. Each label is one of the real clips, changed a little, and then jittered."""
    rng = np.random.default_rng(0)
    real = np.array([np.frombuffer(clip.features, np.int8) for clip in source if clip.features])
    signs = real[rng.integers(len(real), size=labels)] + rng.normal(0, 4, (labels, real.shape[1]))
    clips = []
    for number in range(count):
        levels = signs[number % labels] + rng.normal(0, 3, real.shape[1])
        features = levels.clip(-127, 127).astype(np.int8).tobytes()
        clips.append(LabelledClip(str(number % labels), str(rng.integers(50)), features, number))
    return clips


def print_growth(source: Clips) -> None:
    """Print the CPU time for 100,000 clips, and how many times that for 10,000 it is."""
    for labels in (10, 2000):
        seconds = []
        for count in (10_000, 100_000):
            clips = made_up_clips(source, count, labels)
            started = time.process_time()
            judge_labels(clips)
            seconds.append(time.process_time() - started)
        print(f"{labels:,} labels: {seconds[1]:.0f} s for 100,000 clips, {seconds[1] / seconds[0]:.1f} times 10,000's")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sets", nargs="*", type=Path, metavar="SET", help="a set whose labels are taken to be right")
    parser.add_argument("--digits", type=Path, metavar="DATA", help="the test data's folder, for its photos of digits")
    parser.add_argument("--seeds", type=int, default=40, help="how many times errors are planted in each set")
    parser.add_argument("--scale", action="store_true", help="also time 100,000 clips, made from the first set's")
    options = parser.parse_args()
    sources = {path.name: [clips_of_set(path)] for path in options.sets}
    if options.digits:
        people = people_with_digits(options.digits)
        fours = [people[start : start + 4] for start in range(0, len(people) - 3, 4)]
        sources[f"digits, {len(people)} people"] = [clips_of_digits(people)]
        sources["digits, four people at a time"] = [clips_of_digits(four) for four in fours]
    if not sources:
        parser.error("give a SET or --digits")
    print("| Set | Clips | Planted | In the first 10% | Suspect | True label suggested | Suspect with none planted |")
    print("|---|--:|--:|--:|--:|--:|--:|")
    for name, sets in sources.items():
        print(table_row(name, sets, options.seeds))
    for name, sets in sources.items():
        for note in judge_labels(sets[0]).notes:
            print(f"{name}: {note}")
    if options.scale:
        print_growth(next(iter(sources.values()))[0])


if __name__ == "__main__":
    main()
