"""Measure how many planted copies `audit` finds, and list whatever else it calls a duplicate.

Usage: python benchmarks/duplicates.py SET... The sets hold originals, and the copies that copies.py made of them.
"""

import sys
from collections import Counter
from pathlib import Path

import signreel


def original_of(clip_id: str) -> str:
    """Return the id of a clip's original, given the clip's id with its set's name in front."""
    return clip_id.partition("/")[2].partition("@")[0]


def way_of(clip_id: str) -> str:
    return clip_id.partition("@")[2]


def main(sets: list[str]) -> None:
    ids = [f"{Path(folder).name}/{clip_id}" for folder in sets for clip_id in signreel.load(folder).ids]
    found = set()
    for group in signreel.audit(sets)["duplicates"]:
        originals = {original_of(clip_id) for clip_id in group if not way_of(clip_id)}
        found.update(clip_id for clip_id in group if way_of(clip_id) and original_of(clip_id) in originals)
        if len(set(map(original_of, group))) > 1:
            print("not planted:", group)
    copies = [clip_id for clip_id in ids if way_of(clip_id)]
    found_by_way = Counter(map(way_of, found))
    print("| Copy | Found |\n|---|--:|")
    for way, planted in Counter(map(way_of, copies)).items():
        print(f"| {way} | {found_by_way[way]} of {planted} |")
    print(f"| All, among {len(ids):,} clips | {len(found)} of {len(copies)} |")
    print("missed:", sorted(set(copies) - found))


if __name__ == "__main__":
    main(sys.argv[1:])
