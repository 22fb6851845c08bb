"""Builds a corpus in which photos of real hands spell numbers, small and moving beside a real signer.

The signer goes on with a sign of their own, and two other photos hang in the picture.
"""

import csv
from collections import defaultdict
from functools import cache
from pathlib import Path

import cv2
import numpy as np
from framing import labels

from signreel.media.images import decode_image
from signreel.media.video import VideoReader, encode_video

ZOOM = 0.6  # of the 640×480 signer clips
SIZE = (384, 288)
PHOTO_FACES = 1.0
SPLITS = ("train", "dev", "test", "train", "train", "train")


def number(rng: np.random.Generator) -> str:
    """Years, times of day and round prices, so that a language model has something to learn."""
    year, price = rng.integers(1950, 2030), f"{rng.integers(1, 60)}{rng.choice(['00', '50', '99'])}"
    return str(rng.choice([str(year), f"{rng.integers(24):02d}{5 * rng.integers(12):02d}", price]))


def photos_by_split(data: Path) -> dict[str, list[dict[str, Path]]]:
    """For each person who shows all ten digits, a photo of each. Nobody is in two splits."""
    people: defaultdict[str, dict[str, Path]] = defaultdict(dict)
    with (data / "handshapes/people.tsv").open() as table:
        for row in csv.DictReader(table, delimiter="\t"):
            people[row["person"]][row["file"][0]] = data / "handshapes" / row["file"]
    by_split = defaultdict(list)
    for position, photos in enumerate(each for each in people.values() if len(each) == 10):
        by_split[SPLITS[position % len(SPLITS)]].append(photos)
    return by_split


@cache
def signer_frames(path: Path) -> list[np.ndarray]:
    return [frame.rgb(SIZE) for frame in VideoReader(str(path)).read()]


def paste(frame: np.ndarray, photo: Path, side: int, centre: np.ndarray) -> None:
    picture = cv2.resize(decode_image(photo.read_bytes()), (side, side), interpolation=cv2.INTER_AREA)
    placing = np.column_stack([np.eye(2), centre - side / 2])
    cv2.warpAffine(picture, placing, SIZE, frame, borderMode=cv2.BORDER_TRANSPARENT)


def draw(
    text: str, people: list[dict[str, Path]], footage: list[np.ndarray], face: np.ndarray, rng: np.random.Generator
) -> tuple[list[np.ndarray], list[np.ndarray]]:
    """The frames, and the spelling photo's box in each that has it. It is away for a frame between digits."""
    own_photos, *others = (people[index] for index in rng.choice(len(people), 3, replace=False))
    unit, middle, side = face[2] - face[0], (face[:2] + face[2:]) / 2, rng.choice([-1, 1])
    pixels = round(PHOTO_FACES * unit * rng.uniform(0.9, 1.1))
    home = middle + unit * np.array([side * rng.uniform(1.4, 1.9), rng.uniform(0.2, 1.4)])
    hung = [middle + unit * np.array([-side * rng.uniform(1.4, 1.9), down + rng.uniform(0, 0.4)]) for down in (0, 1.6)]
    hung_photos = [other[str(rng.integers(10))] for other in others]
    shown = [each for digit in text for each in [*[digit] * rng.integers(4, 7), None]]
    first, periods, phases = rng.integers(len(footage) - 16), rng.uniform(11, 19, 2), rng.uniform(0, 7, 2)
    frames, boxes = [], []
    for index, digit in enumerate(shown):
        frame = footage[first + index // 2].copy()
        for photo, centre in zip(hung_photos, hung, strict=True):
            paste(frame, photo, pixels, centre)
        if digit:
            centre = home + 0.15 * unit * np.sin(2 * np.pi * index / periods + phases)
            paste(frame, own_photos[digit], pixels, centre)
            boxes.append(np.concatenate([centre - pixels / 2, centre + pixels / 2]))
        frames.append(frame)
    return frames, boxes


def build(data: Path, out: Path, clips: int) -> None:
    """Writes the clips, `hands.csv`, and last of all `clips.csv`."""
    out.mkdir(parents=True, exist_ok=True)
    photos, signers = photos_by_split(data), sorted(labels(data).items())
    rows, hands = ["path,label,split"], ["id,frame,x0,y0,x1,y1"]
    for index in range(clips):
        rng, split = np.random.default_rng(index), SPLITS[index % len(SPLITS)]
        name, (face, _) = signers[rng.integers(len(signers))]
        text = number(rng)
        frames, boxes = draw(text, photos[split], signer_frames(data / f"signers/{name}.mkv"), face * ZOOM, rng)
        (out / f"{index}.mp4").write_bytes(encode_video(frames, 25))
        rows.append(f"{index}.mp4,{text},{split}")
        hands += ["{},{},{:.1f},{:.1f},{:.1f},{:.1f}".format(index, frame, *box) for frame, box in enumerate(boxes)]
    (out / "hands.csv").write_text("\n".join(hands))
    (out / "clips.csv").write_text("\n".join(rows))
