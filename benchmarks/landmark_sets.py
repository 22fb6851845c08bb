"""Sets of landmarks alone, in which the hands of real photos spell numbers."""

from collections.abc import Iterable
from itertools import pairwise
from pathlib import Path

import numpy as np

from signreel.datasets.record import Corpus
from signreel.media.images import decode_image
from signreel.options import KeepOptions
from signreel.sets.columns import schema_of
from signreel.sets.folder import shard_file
from signreel.sets.removals import Removals
from signreel.sets.shards import ShardWriter, read_index
from signreel.settings import Settings
from signreel.stages.preparing import preparing_graph
from signreel.storage.records import digest
from signreel.transforms.commit import commit, new_manifest
from signreel.transforms.engine import Engine
from signreel.vision.landmarks.networks import Networks, Region
from signreel.vision.landmarks.points import HANDS, PARTS
from signreel.weights import read_model

SIDE = 400
Person = dict[str, np.ndarray]  # by digit, (21, 3)


def hands_in(people: Iterable[dict[str, Path]]) -> list[Person]:
    """The hand model's points, straight on each photo. A photo in which it sees no hand gives a missing hand."""
    networks = Networks(read_model)

    def points(photo: Path) -> np.ndarray:
        rgb = decode_image(photo.read_bytes())
        found = networks.hand(rgb, Region(rgb.shape[1] / 2, rgb.shape[0] / 2, 1.2 * len(rgb)))
        return found.points if found else np.full((21, 3), np.nan)

    return [{digit: points(photo) for digit, photo in photos.items()} for photos in people]


def spelled(person: Person, rng: np.random.Generator) -> tuple[str, np.ndarray]:
    """A random number, and (T, 21, 3) at 10 frames a second. A doubled digit slides sideways, as a letter does."""
    text, keys, times = "".join(rng.choice(list(person), rng.integers(3, 7))), [], [0]
    for at, digit in enumerate(text):
        slide = 25 * sum(a == b for a, b in pairwise(text[: at + 1]))
        keys += [person[digit] + [slide, 0, 0] + rng.normal(0, 0.5, (21, 3)) for _ in range(2)]
        times += [held := times[-1] + rng.integers(1, 4), held + rng.integers(1, 4)]
    places, hands = np.interp(np.arange(times[-2] + 1), times[:-1], range(len(keys))), np.array(keys)
    share = (places % 1)[:, None, None]
    between = hands[np.floor(places).astype(int)] * (1 - share) + hands[np.ceil(places).astype(int)] * share
    return text, between


def row_of(clip_id: str, split: str, label: str, signer: str, parts: dict[str, np.ndarray], rate: float = 10) -> dict:
    count = len(next(iter(parts.values())))
    found = {
        part: parts.get(part, np.full((count, size, 3), np.nan)).astype(np.float32) for part, size in PARTS.items()
    }
    seen = {part: ~np.isnan(points[:, 0, 0]) for part, points in found.items()}
    others = {"world": found["body"], "visibility": np.ones((count, 33), np.float32)}
    return {
        **{"id": clip_id, "split": split, "label": label, "signer": signer, "extra": "{}", "doubts": []},
        "source": {"path": clip_id, "start": None, "end": None, "frame_rate": rate, "sha256": digest(clip_id)},
        **{"width": SIDE, "height": SIDE, "num_frames": count, "times": np.arange(count) / rate, "truncated": False},
        "landmarks": found | others | {"confidence": {part: its.astype(np.float32) for part, its in seen.items()}},
        **{"face_box": None, "face_origin": "none", "tubes": []},
        "hands_found": [int(seen[hand].sum()) for hand in HANDS],
        "hands_missed": [0, 0],
        "hands_carried": np.zeros((count, len(HANDS)), bool),
    }


def write_set(out: Path, rows: list[dict]) -> Path:
    graph, indexes = preparing_graph(Corpus("", []), Settings(), KeepOptions(keep="landmarks")), []
    for split in dict.fromkeys(row["split"] for row in rows):
        with ShardWriter(str(out), shard_file(split, digest(split)), schema_of(graph.columns)) as writer:
            for row in (row for row in rows if row["split"] == split):
                writer.add(row)
        indexes.append(read_index(str(out), writer.shard))
    manifest = new_manifest(Corpus(str(out), [], "table"), Settings(), graph, indexes, [])
    commit(str(out), manifest, [], Removals.of(), [], Engine(), opens_video=False)
    return out


def single_digit_rows(people: list[Person], split: str, seed: int = 0) -> list[dict]:
    """Each person holds each digit for about a second, in a clip of its own."""
    rng = np.random.default_rng(seed)
    rows = []
    for number, person in enumerate(people):
        for digit, hand in person.items():
            points = hand + rng.normal(0, 0.5, (rng.integers(6, 15), 21, 3))
            rows.append(row_of(f"{split}-{number}-{digit}", split, digit, f"{split}-{number}", {"right_hand": points}))
    return rows


def digit_rows(people: dict[str, list[Person]], clips: dict[str, int], seed: int = 0) -> list[dict]:
    """Every third person is left-handed, and each clip has its own size and place."""
    rng, rows = np.random.default_rng(seed), []
    for split, count in clips.items():
        for number in range(count):
            text, points = spelled(people[split][who := number % len(people[split])], rng)
            points = points * rng.uniform(0.5, 2) + [*rng.uniform(0, 100, 2), 0]
            parts = {"left_hand": points * [-1, 1, 1] + [SIDE, 0, 0]} if who % 3 == 2 else {"right_hand": points}
            rows.append(row_of(f"{split}-{number}", split, text, f"{split}-{who}", parts))
    return rows
