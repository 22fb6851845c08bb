"""Splice a recording whose truth is known from real clips, with titles, dissolves, insets, bystanders and pauses.

Usage: python benchmarks/recordings.py DATA OUT.mp4 SEED SCENES SET... Each SET has landmarks, and its originals too.
A clip signs while its landmarks have a hand above the waist, so that part of the truth is model-labelled. The truth is
written beside the recording, as OUT.json.
"""

import json
import random
import sys
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import cycle, islice
from pathlib import Path

import cv2
import numpy as np

import signreel
from signreel import storage
from signreel.media.frames import Resampled, Span
from signreel.media.video import VideoReader, encode_video
from signreel.segmenting.signing import joined
from signreel.vision.landmarks.body import are_raised

RATE = 25
WIDTH = 1280
HEIGHT = 720
WHOLE = (0, 0, WIDTH, HEIGHT)
LEFT = (0, 0, WIDTH // 2, HEIGHT)
RIGHT = (WIDTH // 2, 0, WIDTH, HEIGHT)
PAUSE_SECONDS = 0.5  # a hand that is down for less than this is between two signs


@dataclass
class Scene:
    """Some frames, with the boxes of those who sign in them and the spans in which they do."""

    frames: list[np.ndarray]
    signing: list[tuple[tuple, float, float]] = field(default_factory=list)


def read_frames(path: str, span: Span, size: tuple[int, int] | None = None) -> list[np.ndarray]:
    return [frame.rgb(size) for frame in Resampled(VideoReader(path, span), RATE).read()]


def pasted(picture: np.ndarray, frame: np.ndarray, box: tuple) -> np.ndarray:
    """Put a frame into a box of the picture, at the box's height. Its sides are cut off if it is too wide."""
    left, top, right, bottom = box
    width = round(frame.shape[1] * (bottom - top) / frame.shape[0])
    frame = cv2.resize(frame, (width, bottom - top), interpolation=cv2.INTER_AREA)
    spare = max(width - (right - left), 0) // 2
    frame = frame[:, spare : spare + right - left]
    left += (right - left - frame.shape[1]) // 2
    picture[top:bottom, left : left + frame.shape[1]] = frame
    return picture


class Studio:
    """Makes scenes of each kind from the clips of some sets."""

    def __init__(self, data: Path, sets: list[str], seed: int) -> None:
        self.random = random.Random(seed)
        self._sets = cycle([signreel.load(folder) for folder in sets])
        people = read_frames(str(next((data / "several-people").iterdir())), Span())
        self._people = people + people[::-1]
        self._photos = [cv2.imread(str(path))[..., ::-1] for path in sorted((data / "scenes").rglob("*.jpg"))]

    def _take(self) -> Scene:
        """Return a random clip, with its first and last frames held for a while if its hands are down in them."""
        clips = next(self._sets)
        clip = clips[self.random.randrange(len(clips))]
        path = storage.join(clips.manifest.source_root, clip.source.path)
        frames = read_frames(path, Span(clip.source.start, clip.source.end))
        is_raised = are_raised(clip.landmarks.body, clip.landmarks.visibility).any(axis=1)
        before = 0 if is_raised[0] else self.random.randrange(2 * RATE)
        after = 0 if is_raised[-1] else self.random.randrange(2 * RATE)
        times = clip.times - clip.times[0] + before / RATE
        half_step = np.median(np.diff(times)) / 2
        raised = [(max(time - half_step, 0), time + half_step) for time in times[is_raised]]
        signing = [(WHOLE, *span) for span in joined(raised, PAUSE_SECONDS)]
        return Scene(frames[:1] * before + frames + frames[-1:] * after, signing)

    def _placed(self, take: Scene, box: tuple, behind: Iterator[np.ndarray]) -> Scene:
        frames = [pasted(picture.copy(), frame, box) for frame, picture in zip(take.frames, behind, strict=False)]
        return Scene(frames, [(box, start, min(end, len(frames) / RATE)) for _, start, end in take.signing])

    def _black(self) -> Iterator[np.ndarray]:
        return cycle([np.zeros((HEIGHT, WIDTH, 3), np.uint8)])

    def _bystanders(self) -> Iterator[np.ndarray]:
        return (cv2.resize(frame, (WIDTH, HEIGHT)) for frame in cycle(self._people))

    def _programme(self) -> Iterator[np.ndarray]:
        """Yield shots of people and pans over photos, with a cut every second or two."""
        while True:
            yield from islice(self._bystanders(), self.random.randrange(RATE, 2 * RATE))
            photo = cv2.resize(self.random.choice(self._photos), (WIDTH + 4 * 2 * RATE, HEIGHT))
            for step in range(self.random.randrange(RATE, 2 * RATE)):
                yield photo[:, 4 * step : 4 * step + WIDTH]

    def alone(self) -> Scene:
        return self._placed(self._take(), WHOLE, self._black())

    def inset(self) -> Scene:
        take = self._take()
        height, width = take.frames[0].shape[:2]
        inset_height = round(WIDTH / 6 * max(height / width, 3 / 4))
        return self._placed(
            take, (WIDTH * 5 // 6 - 30, HEIGHT - 30 - inset_height, WIDTH - 30, HEIGHT - 30), self._programme()
        )

    def beside_a_bystander(self) -> Scene:
        return self._placed(self._take(), RIGHT, self._bystanders())

    def two_signers(self) -> Scene:
        longer, shorter = sorted([self._take(), self._take()], key=lambda take: -len(take.frames))
        shorter.frames += shorter.frames[-1:] * (len(longer.frames) - len(shorter.frames))
        left = self._placed(longer, LEFT, self._black())
        right = self._placed(shorter, RIGHT, iter(left.frames))
        return Scene(right.frames, left.signing + right.signing)

    def title(self) -> Scene:
        card = np.full((HEIGHT, WIDTH, 3), [self.random.randrange(256) for _ in range(3)], np.uint8)
        cv2.putText(card, "Part two", (300, 380), cv2.FONT_HERSHEY_DUPLEX, 5, (255, 255, 255), 8)
        return Scene([card] * 2 * RATE)

    def nobody_signs(self) -> Scene:
        return Scene(list(islice(self._bystanders(), 3 * RATE)))


def spliced(studio: Studio, count: int, truth: dict) -> Iterator[np.ndarray]:
    """Yield the frames of `count` scenes, of which every third begins with a dissolve, and fill in the `truth`."""
    kinds = [studio.alone, studio.alone, studio.inset, studio.title, studio.beside_a_bystander, studio.alone]
    kinds += [studio.inset, studio.nobody_signs, studio.two_signers, studio.alone, studio.alone]
    waiting: list[np.ndarray] = []
    first_waiting = 0
    for number, kind in enumerate(islice(cycle(kinds), count)):
        scene = kind()
        blended = studio.random.randrange(RATE // 3, RATE) if number % 3 == 2 else 0
        start = first_waiting + len(waiting) - blended
        yield from waiting[: len(waiting) - blended]
        for step in range(blended):
            share = (step + 1) / (blended + 1)
            scene.frames[step] = cv2.addWeighted(waiting[step - blended], 1 - share, scene.frames[step], share, 0)
        if number:
            truth["transitions"].append([start / RATE, (start + blended) / RATE])
        for box, since, until in scene.signing:
            truth["signing"].append([kind.__name__, box, start / RATE + since, start / RATE + until])
        waiting = scene.frames
        first_waiting = start
    yield from waiting


def main(data: Path, out: Path, seed: int, count: int, sets: list[str]) -> None:
    truth: dict = {"signing": [], "transitions": []}
    out.write_bytes(encode_video(spliced(Studio(data, sets, seed), count, truth), RATE, crf=26))
    out.with_suffix(".json").write_text(json.dumps(truth))


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve(), Path(sys.argv[2]), int(sys.argv[3]), int(sys.argv[4]), sys.argv[5:])
