"""Holistic's networks, each from a region of a frame to points in the frame's pixels. Its constants are Holistic's."""

import inspect
import json
import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from importlib.resources import files
from typing import NamedTuple

import cv2
import numpy as np

from signreel.storage.records import digest
from signreel.vision import litert
from signreel.vision.boxes import Box
from signreel.vision.detect import BlazePalm, BlazePerson, sigmoid
from signreel.vision.litert import LiteModel, ModelEditor
from signreel.weights import BODY, FACE_MESH, HAND, HAND_RECROP, PALM, PERSON, Model, edited_model

HAND_MODELS = [BODY, HAND, HAND_RECROP, PALM]
MODELS = [BODY, HAND, HAND_RECROP, FACE_MESH, PALM, PERSON]
LEAST_PRESENCE = 0.5
OUTPUTS = {BODY: (0, 1, 3, 4), HAND: (0, 1, 2)}  # the body's mask would cost 40% of its time
RANGES = files(__package__) / "ranges.json"  # of their layers' values; benchmarks/calibrate.py writes it

_MASK_OUTPUT = 2
_UP = math.pi / 2
_PALM_POINTS = [0, 1, 2, 3, 5, 6, 9, 10, 13, 14, 17, 18]
_PEAK_WINDOW = np.arange(-3, 4)


class Region(NamedTuple):
    """A square, turned clockwise by `angle` about its centre."""

    x: float
    y: float
    side: float
    angle: float = 0

    @classmethod
    def aligned(
        cls, centre: np.ndarray, edge: np.ndarray, direction: float, scale: float, shift: float = 0
    ) -> "Region":
        """Turned so that `edge` lies in `direction` from `centre`, and then shifted down by a share of its side."""
        side, angle = 2 * math.dist(centre[:2], edge[:2]), _turn(centre, edge, direction)
        return cls(
            centre[0] - side * shift * math.sin(angle), centre[1] + side * shift * math.cos(angle), side * scale, angle
        )

    @classmethod
    def around(cls, points: np.ndarray, angle: float, scale: float, shift: float = 0) -> "Region":
        """Of the bounds that `points` have along its own axes."""
        axes = cls(0, 0, 1, angle).axes
        along = points[:, :2] @ axes
        low, high = along.min(axis=0), along.max(axis=0)
        x, y = axes @ ((low + high) / 2 + (0, shift * (high - low)[1]))
        return cls(x, y, scale * float((high - low).max()), angle)

    @property
    def axes(self) -> np.ndarray:
        cos, sin = self.side * math.cos(self.angle), self.side * math.sin(self.angle)
        return np.array([[cos, -sin], [sin, cos]])

    def to_frame(self, side: int) -> np.ndarray:
        """The (2, 3) map from the pixels of a `cut` to the frame's."""
        (a, b), (c, d) = self.axes.tolist()
        return np.array([[a / side, b / side, self.x - (a + b) / 2], [c / side, d / side, self.y - (c + d) / 2]])

    def cut(self, rgb: np.ndarray, side: int, border: int = cv2.BORDER_REPLICATE) -> np.ndarray:
        flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        return cv2.warpAffine(rgb, self.to_frame(side), (side, side), flags=flags, borderMode=border)

    def placed(self, points: np.ndarray, side: int) -> np.ndarray:
        """From the pixels of a `cut` to the frame's. A third coordinate is scaled alike."""
        placed = points * (self.side / side)
        placed[:, :2] = (points[:, :2] / side - 0.5) @ self.axes.T + self[:2]
        return placed

    def strays_from(self, other: "Region") -> float:
        """0 if they are the same, and 1 at about the difference from which a network's points get worse."""
        turn = abs(math.remainder(self.angle - other.angle, math.tau))
        shift = math.dist(self[:2], other[:2]) / other.side
        return max(turn / math.radians(40), shift / 0.2, abs(math.log(self.side / other.side)) / 0.4)


def _turn(start: np.ndarray, end: np.ndarray, direction: float) -> float:
    return direction - math.atan2(start[1] - end[1], end[0] - start[0])


@dataclass(frozen=True)
class Found:
    """One part in one frame."""

    points: np.ndarray  # (N, 3); a body's has 4 more columns: its visibility, and its place in metres
    presence: float
    region: Region  # where to look for it in the frames beside this one
    leftness: float = 0.5  # of a hand: the chance that it is the signer's left, by its looks
    mask: tuple[np.ndarray, Region] | None = None  # of a body: the (256, 256) chance of each pixel of that region


def body_below(face: Box) -> Region:
    """Where a person who stands upright under that face would be."""
    side = face[2] - face[0]
    return Region((face[0] + face[2]) / 2, (face[1] + face[3]) / 2 + 3.6 * side, 12 * side)


def rough_hand(body: np.ndarray, wrist: int) -> Region:
    """Return about where a hand is, by the body's own wrist and knuckles."""
    knuckles = (2 * body[wrist + 4, :2] + body[wrist + 2, :2]) / 3
    return Region.aligned(knuckles, body[wrist], -_UP, 2.7, -0.1)


def _on_peaks(points: np.ndarray, heatmaps: np.ndarray) -> np.ndarray:
    """(N, 2) points of the 256² input, each moved to the centroid of its (64, 64) heatmap nearby, if that is sure."""
    cells = np.floor(points / 4).astype(int)
    xs, ys = cells[:, :1] + _PEAK_WINDOW, cells[:, 1:] + _PEAK_WINDOW
    heat = sigmoid(heatmaps[ys.clip(0, 63)[:, :, None], xs.clip(0, 63)[:, None], np.arange(len(points))[:, None, None]])
    heat *= ((ys >= 0) & (ys < 64))[:, :, None] & ((xs >= 0) & (xs < 64))[:, None]
    is_sure = (heat.max(axis=(1, 2)) >= 0.5) & ((cells >= 0) & (cells < 64)).all(axis=1)
    sums = np.column_stack([(heat.sum(axis=1) * xs).sum(axis=1), (heat.sum(axis=2) * ys).sum(axis=1)])
    return np.where(is_sure[:, None], 4 * sums / heat.sum(axis=(1, 2)).clip(1e-6)[:, None], points)


@cache  # several stages have the body
def quickened(model: Model, content: bytes, more_outputs: tuple[int, ...] = ()) -> bytes:
    outputs, ranges = OUTPUTS[model] + more_outputs, json.loads(RANGES.read_text())[model.name]

    def edit() -> bytes:
        editor = ModelEditor(content, outputs)
        editor.quantize({int(index): its for index, its in ranges.items()})
        return editor.content()

    return edited_model(digest(model.sha256, outputs, ranges, inspect.getsource(litert)), edit)


class BodyNetwork:
    def __init__(self, read_model: Callable[[Model], bytes], *, with_mask: bool = False) -> None:
        self._body = LiteModel(quickened(BODY, read_model(BODY), (_MASK_OUTPUT,) * with_mask))

    def body(self, rgb: np.ndarray, region: Region) -> Found | None:
        raw, presence, heatmaps, world, *masks = self._body(region.cut(rgb, 256))
        if presence.item() < LEAST_PRESENCE:
            return None
        raw = raw.reshape(39, 5)
        points = region.placed(np.column_stack([_on_peaks(raw[:, :2], heatmaps), raw[:, 2]]), 256)
        metres = Region(0, 0, 1, region.angle).placed(world.reshape(39, 3) + np.array([0.5, 0.5, 0]), 1)
        whole = np.column_stack([points, sigmoid(raw[:, 3]), metres])[:33]
        mask = (sigmoid(masks[0][..., 0]), region) if masks else None
        return Found(whole, presence.item(), Region.aligned(points[33], points[34], _UP, 1.25), mask=mask)


class HandNetworks(BodyNetwork):
    def __init__(self, read_model: Callable[[Model], bytes]) -> None:
        super().__init__(read_model)
        self._hand = LiteModel(quickened(HAND, read_model(HAND)))
        self._recrop = LiteModel(read_model(HAND_RECROP))
        self._palms = BlazePalm(read_model(PALM))

    def hand(self, rgb: np.ndarray, region: Region) -> Found | None:
        raw, presence, leftness = self._hand(region.cut(rgb, 224))
        if presence.item() < LEAST_PRESENCE:
            return None
        points = region.placed(raw.reshape(21, 3) / (1, 1, 0.4), 224)
        angle = _turn(points[0], (points[5] + points[13]) / 4 + points[9] / 2, _UP)
        return Found(points, presence.item(), Region.around(points[_PALM_POINTS], angle, 2, -0.1), 1 - leftness.item())

    def recropped(self, rgb: np.ndarray, region: Region) -> Region:
        """From about where a hand is to the region that suits it. It costs a seventh of `hand`."""
        start, end = region.placed(self._recrop(region.cut(rgb, 256))[0].reshape(2, 2), 256)
        return Region.aligned(start, end, -_UP, 1, -0.1)

    def hand_at(self, rgb: np.ndarray, body: np.ndarray, wrist: int) -> Region:
        """By the body's own wrist and knuckles."""
        return self.recropped(rgb, rough_hand(body, wrist))

    def palms(self, rgb: np.ndarray, region: Region) -> list[Region]:
        """The regions of the hands that the palm detector sees in `region`, which is upright."""
        side, found = self._palms.input_side, []
        for palm in self._palms.find(region.cut(rgb, side, cv2.BORDER_CONSTANT)):
            corner, other, wrist, _, knuckle = region.placed(palm[:10].reshape(5, 2), side)
            (x, y), length, angle = (corner + other) / 2, float((other - corner).max()), _turn(wrist, knuckle, _UP)
            found.append(
                Region(x + length / 2 * math.sin(angle), y - length / 2 * math.cos(angle), 2.6 * length, angle)
            )
        return found


class Networks(HandNetworks):
    def __init__(self, read_model: Callable[[Model], bytes]) -> None:
        super().__init__(read_model)
        self._face = LiteModel(read_model(FACE_MESH))
        self._people = BlazePerson(read_model(PERSON))

    def people(self, rgb: np.ndarray) -> list[Region]:
        """The surest first."""
        return [Region.aligned(each[4:6], each[6:8], _UP, 1.25) for each in self._people.find(rgb)]

    def face(self, rgb: np.ndarray, region: Region) -> Found | None:
        raw, logit = self._face(region.cut(rgb, 192))
        if (presence := float(sigmoid(logit).item())) < LEAST_PRESENCE:
            return None
        points = region.placed(raw.reshape(468, 3), 192)
        return Found(points, presence, Region.around(points, _turn(points[33], points[263], 0), 1.5))

    @staticmethod
    def face_on(body: np.ndarray) -> Region:
        """By the body's own eyes, ears and mouth."""
        return Region.around(body[:11], _turn(body[5], body[2], 0), 1.9)
