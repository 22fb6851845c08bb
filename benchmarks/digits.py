"""Build a corpus in which photos of real hands spell numbers, small and moving beside a real signer.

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

ZOOM = 0.6  # the 640×480 signer clips are shrunk by this, to SIZE
SIZE = (384, 288)
PHOTO_FACES = 1.0  # a photo's side, in face widths
FPS = 25
SPLITS = ("train", "dev", "test", "train", "train", "train")


def number(rng: np.random.Generator) -> str:
    """Draw a year, a time of day or a round price, so that a language model has something to learn."""
    year = str(rng.integers(1950, 2030))
    price = f"{rng.integers(1, 60)}{rng.choice(['00', '50', '99'])}"
    time_of_day = f"{rng.integers(24):02d}{5 * rng.integers(12):02d}"
    return str(rng.choice([year, time_of_day, price]))


def photos_by_split(data: Path) -> dict[str, list[dict[str, Path]]]:
    """Return each split's people, each as a photo for every digit. Nobody is in two splits."""
    people: defaultdict[str, dict[str, Path]] = defaultdict(dict)
    with (data / "handshapes/people.tsv").open() as table:
        for row in csv.DictReader(table, delimiter="\t"):
            people[row["person"]][row["file"][0]] = data / "handshapes" / row["file"]
    by_split = defaultdict(list)
    with_every_digit = [photos for photos in people.values() if len(photos) == 10]
    for position, photos in enumerate(with_every_digit):
        by_split[SPLITS[position % len(SPLITS)]].append(photos)
    return by_split


@cache
def signer_frames(path: Path) -> list[np.ndarray]:
    """Return the frames of a signer's video, shrunk to SIZE."""
    return [frame.rgb(SIZE) for frame in VideoReader(str(path)).read()]


def paste(frame: np.ndarray, photo: Path, side: int, centre: np.ndarray) -> None:
    """Draw `photo` on `frame`, as a square of `side` pixels around `centre`."""
    picture = cv2.resize(decode_image(photo.read_bytes()), (side, side), interpolation=cv2.INTER_AREA)
    placing = np.column_stack([np.eye(2), centre - side / 2])
    cv2.warpAffine(picture, placing, SIZE, frame, borderMode=cv2.BORDER_TRANSPARENT)


def draw(
    text: str, people: list[dict[str, Path]], footage: list[np.ndarray], face: np.ndarray, rng: np.random.Generator
) -> tuple[list[np.ndarray], list[np.ndarray]]:
    """Return the frames that spell `text`, and the spelling photo's box in each that has it.

    The photo is away for one frame after each digit.
    """
    own_photos, *others = (people[index] for index in rng.choice(len(people), 3, replace=False))
    face_width = face[2] - face[0]
    face_centre = (face[:2] + face[2:]) / 2
    side = rng.choice([-1, 1])
    pixels = round(PHOTO_FACES * face_width * rng.uniform(0.9, 1.1))
    home = face_centre + face_width * np.array([side * rng.uniform(1.4, 1.9), rng.uniform(0.2, 1.4)])
    hung_centres = []
    for down in (0, 1.6):
        offset = np.array([-side * rng.uniform(1.4, 1.9), down + rng.uniform(0, 0.4)])
        hung_centres.append(face_centre + face_width * offset)
    hung_photos = [other[str(rng.integers(10))] for other in others]
    shown_digits: list[str | None] = []
    for digit in text:
        shown_digits += [digit for _ in range(rng.integers(4, 7))]
        shown_digits.append(None)
    first_frame = rng.integers(len(footage) - 16)
    periods = rng.uniform(11, 19, 2)
    phases = rng.uniform(0, 7, 2)

    frames = []
    boxes = []
    for index, digit in enumerate(shown_digits):
        frame = footage[first_frame + index // 2].copy()
        for photo, centre in zip(hung_photos, hung_centres, strict=True):
            paste(frame, photo, pixels, centre)
        if digit:
            centre = home + 0.15 * face_width * np.sin(2 * np.pi * index / periods + phases)
            paste(frame, own_photos[digit], pixels, centre)
            boxes.append(np.concatenate([centre - pixels / 2, centre + pixels / 2]))
        frames.append(frame)
    return frames, boxes


def build(data: Path, out: Path, clips: int) -> None:
    """Write the clips, `hands.csv`, and last of all `clips.csv`."""
    out.mkdir(parents=True, exist_ok=True)
    photos = photos_by_split(data)
    signers = sorted(labels(data).items())
    rows = ["path,label,split"]
    hands = ["id,frame,x0,y0,x1,y1"]
    for index in range(clips):
        rng = np.random.default_rng(index)
        split = SPLITS[index % len(SPLITS)]
        name, (face, _) = signers[rng.integers(len(signers))]
        text = number(rng)
        frames, boxes = draw(text, photos[split], signer_frames(data / f"signers/{name}.mkv"), face * ZOOM, rng)
        (out / f"{index}.mp4").write_bytes(encode_video(frames, FPS))
        rows.append(f"{index}.mp4,{text},{split}")
        hands += ["{},{},{:.1f},{:.1f},{:.1f},{:.1f}".format(index, frame, *box) for frame, box in enumerate(boxes)]
    (out / "hands.csv").write_text("\n".join(hands))
    (out / "clips.csv").write_text("\n".join(rows))
