"""Run MediaPipe Holistic's networks, each of which takes a region of a frame and gives points in the frame's pixels.

A region is a rotated square of the frame, and a cut is the upright picture of a region that a network is shown. The
scales and shifts of the regions are Holistic's own. `BodyNetwork`, `HandNetworks` and `Networks` each load more
networks than the one before, so that a caller loads only what it needs.
"""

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
from signreel.vision import model_editing
from signreel.vision.boxes import Box, centre, extent
from signreel.vision.detect import BlazePalm, BlazePerson, sigmoid
from signreel.vision.landmarks.body import knuckles
from signreel.vision.landmarks.points import PARTS, WRISTS
from signreel.vision.landmarks.regions import DOWNWARDS, RIGHTWARDS, UPWARDS, Region, turn_for
from signreel.vision.litert import LiteModel
from signreel.weights import BODY, FACE_MESH, HAND, HAND_RECROP, PALM, PERSON, Model, edited_model

HAND_MODELS = [BODY, HAND, HAND_RECROP, PALM]  # what `HandNetworks` loads
MODELS = [BODY, HAND, HAND_RECROP, FACE_MESH, PALM, PERSON]  # what `Networks` loads

# These are the positions of the outputs that are kept. For the body they are its points, presence, heatmaps and points
# in metres. For the hand they are its points, presence and handedness.
OUTPUTS = {BODY: (0, 1, 3, 4), HAND: (0, 1, 2)}
_MASK_OUTPUT = 2  # the mask takes 40% of the body network's time, so it is kept only on request
# This file has the value ranges with which those two networks run in int8. benchmarks/calibrate.py writes it.
RANGES = files(__package__) / "ranges.json"

_LEAST_PRESENCE = 0.5

# These are the sides of the networks' inputs, in pixels.
_BODY_SIDE = 256
_HAND_SIDE = 224
_RECROP_SIDE = 256
_FACE_SIDE = 192

# Beyond a body's 33 points, the network gives two that place the next frame's region, and four that go unused.
_RAW_BODY_POINTS = 39
_BODY_CENTRE = 33
_BODY_TOP = 34
_BODY_REGION_SCALE = 1.25
_HEATMAP_SIDE = 64
_PEAK_OFFSETS = np.arange(-3, 4)  # the cells around a point in which its heatmap's peak is looked for
_LEAST_PEAK = 0.5
# The region of an upright body has these lengths, in face widths.
_CENTRE_BELOW_FACE = 3.6
_BODY_REGION_FACES = 12

_HEAD_POINTS = 11  # a body's first points are those of the nose, eyes, ears and mouth
_LEFT_EYE_OF_BODY = 2
_RIGHT_EYE_OF_BODY = 5
# These are points of the face mesh.
_LEFT_EYE_CORNER = 263
_RIGHT_EYE_CORNER = 33
# These are points of a hand, whose wrist is point 0.
_INDEX_KNUCKLE = 5
_MIDDLE_KNUCKLE = 9
_RING_KNUCKLE = 13
_PALM_POINTS = [0, 1, 2, 3, 5, 6, 9, 10, 13, 14, 17, 18]  # a hand without its fingertips, which would make it jitter
_HAND_UNITS = (1, 1, 0.4)  # the hand network's z is at this share of the scale of its x and y


class BodyMask(NamedTuple):
    """The body network's mask of the person whom it measured."""

    chances: np.ndarray  # (256, 256) float32: the probability that each pixel belongs to that person
    region: Region  # the part of the frame that the mask covers


@dataclass(frozen=True)
class Found:
    """One body, hand or face, as a network found it in one frame."""

    # The points are (N, 3) in the frame's pixels. A body has four more columns: the visibility, and x, y and z in
    # metres.
    points: np.ndarray
    presence: float  # the probability that the part is there at all
    region: Region  # where to look for the part in the next or the previous frame
    leftness: float = 0.5  # for a hand, the probability that it is a left hand, judged by its appearance alone
    mask: BodyMask | None = None


def body_below(face: Box) -> Region:
    """Return the region of a person who stands upright under this face."""
    x, y = centre(face)
    face_width, _ = extent(face)
    return Region(x, y + _CENTRE_BELOW_FACE * face_width, _BODY_REGION_FACES * face_width)


def rough_hand(body: np.ndarray, arm: int) -> Region:
    """Estimate the region of the hand on one arm from the body's wrist and knuckles."""
    return Region.aligned(knuckles(body, arm), body[WRISTS[arm]], DOWNWARDS, scale=2.7, shift=-0.1)


def region_of_hand(points: np.ndarray) -> Region:
    """Return the region in which the network best measures a hand that has about these `points`."""
    middle_of_knuckles = (points[_INDEX_KNUCKLE] + points[_RING_KNUCKLE]) / 4 + points[_MIDDLE_KNUCKLE] / 2
    angle = turn_for(points[0], middle_of_knuckles, UPWARDS)
    return Region.around(points[_PALM_POINTS], angle, scale=2, shift=-0.1)


def _moved_to_peaks(points: np.ndarray, heatmaps: np.ndarray) -> np.ndarray:
    """Move each of the body's (N, 2) points to the centroid of its heatmap nearby, if that has a clear peak there.

    The points are in the pixels of the network's input, and the `heatmaps` are (64, 64, N) logits.
    """

    def is_on_map(cells: np.ndarray) -> np.ndarray:
        return (cells >= 0) & (cells < _HEATMAP_SIDE)

    cell_side = _BODY_SIDE // _HEATMAP_SIDE
    cells = np.floor(points / cell_side).astype(int)
    columns = cells[:, :1] + _PEAK_OFFSETS
    rows = cells[:, 1:] + _PEAK_OFFSETS
    logits = heatmaps[
        rows.clip(0, _HEATMAP_SIDE - 1)[:, :, None],
        columns.clip(0, _HEATMAP_SIDE - 1)[:, None, :],
        np.arange(len(points))[:, None, None],
    ]
    heat = sigmoid(logits)  # (N, 7, 7)
    heat *= is_on_map(rows)[:, :, None] & is_on_map(columns)[:, None, :]
    weighted_columns = (heat.sum(axis=1) * columns).sum(axis=1)
    weighted_rows = (heat.sum(axis=2) * rows).sum(axis=1)
    totals = heat.sum(axis=(1, 2)).clip(1e-6)
    centroids = cell_side * np.column_stack([weighted_columns, weighted_rows]) / totals[:, None]
    has_peak = (heat.max(axis=(1, 2)) >= _LEAST_PEAK) & is_on_map(cells).all(axis=1)
    return np.where(has_peak[:, None], centroids, points)


@cache  # several stages of the pipeline load the body network
def quickened(model: Model, content: bytes, more_outputs: tuple[int, ...] = ()) -> bytes:
    """Return the `content` of the body or hand network with most layers in int8, and only the outputs that we use."""
    outputs = OUTPUTS[model] + more_outputs
    ranges = json.loads(RANGES.read_text())[model.name]

    def edit() -> bytes:
        editor = model_editing.ModelEditor(content, outputs)
        editor.quantize({int(tensor): extremes for tensor, extremes in ranges.items()})
        return editor.content()

    return edited_model(digest(model.sha256, outputs, ranges, inspect.getsource(model_editing)), edit)


class BodyNetwork:
    """The network that measures a body. If `with_mask` is set, it also gives the person's mask."""

    def __init__(self, read_model: Callable[[Model], bytes], *, with_mask: bool = False) -> None:
        more_outputs = (_MASK_OUTPUT,) if with_mask else ()
        self._body = LiteModel(quickened(BODY, read_model(BODY), more_outputs))

    def body(self, rgb: np.ndarray, region: Region) -> Found | None:
        """Return the body in a region of a frame, or None if there is none."""
        raw, presence, heatmaps, raw_metres, *mask_logits = self._body(region.cut(rgb, _BODY_SIDE))
        if presence.item() < _LEAST_PRESENCE:
            return None
        raw = raw.reshape(_RAW_BODY_POINTS, 5)  # x, y, z, and the logits of visibility and presence
        points_in_cut = np.column_stack([_moved_to_peaks(raw[:, :2], heatmaps), raw[:, 2]])
        points = region.placed(points_in_cut, _BODY_SIDE)
        visibility = sigmoid(raw[:, 3])
        # The points in metres only need rotating, which `placed` does for a region of side 1. It expects points
        # relative to the corner of the cut, while these are relative to its middle.
        metres_from_corner = raw_metres.reshape(_RAW_BODY_POINTS, 3) + np.array([0.5, 0.5, 0])
        metres = Region(0, 0, 1, region.angle).placed(metres_from_corner, 1)
        return Found(
            points=np.column_stack([points, visibility, metres])[: PARTS["body"]],
            presence=presence.item(),
            region=Region.aligned(points[_BODY_CENTRE], points[_BODY_TOP], UPWARDS, _BODY_REGION_SCALE),
            mask=BodyMask(sigmoid(mask_logits[0][..., 0]), region) if mask_logits else None,
        )


class HandNetworks(BodyNetwork):
    """The networks that measure a body, and that find and measure hands."""

    def __init__(self, read_model: Callable[[Model], bytes]) -> None:
        super().__init__(read_model)
        self._hand = LiteModel(quickened(HAND, read_model(HAND)))
        self._recrop = LiteModel(read_model(HAND_RECROP))
        self._palms = BlazePalm(read_model(PALM))

    def hand(self, rgb: np.ndarray, region: Region) -> Found | None:
        """Return the hand in a region of a frame, or None if there is none."""
        raw, presence, rightness = self._hand(region.cut(rgb, _HAND_SIDE))
        if presence.item() < _LEAST_PRESENCE:
            return None
        points = region.placed(raw.reshape(-1, 3) / _HAND_UNITS, _HAND_SIDE)
        return Found(points, presence.item(), region_of_hand(points), leftness=1 - rightness.item())

    def hand_region(self, rgb: np.ndarray, body: np.ndarray, arm: int) -> Region:
        """Return the region of the hand on one arm of a `body`. A small network refines `rough_hand`'s estimate."""
        rough_region = rough_hand(body, arm)
        raw = self._recrop(rough_region.cut(rgb, _RECROP_SIDE))[0]
        middle, edge = rough_region.placed(raw.reshape(2, 2), _RECROP_SIDE)
        return Region.aligned(middle, edge, DOWNWARDS, scale=1, shift=-0.1)

    def palms(self, rgb: np.ndarray, region: Region) -> list[Region]:
        """Return the regions of the hands that the palm detector sees in an upright `region` of a frame."""
        cut_side = self._palms.input_side
        hand_regions = []
        for palm in self._palms.find(region.cut(rgb, cut_side, cv2.BORDER_CONSTANT)):
            points = region.placed(palm[:10].reshape(5, 2), cut_side)
            top_left, bottom_right, wrist, _, middle_knuckle = points
            palm_x, palm_y = (top_left + bottom_right) / 2
            palm_side = float((bottom_right - top_left).max())
            angle = turn_for(wrist, middle_knuckle, UPWARDS)
            # The whole hand's middle is half a palm towards the fingers.
            x = palm_x + palm_side / 2 * math.sin(angle)
            y = palm_y - palm_side / 2 * math.cos(angle)
            hand_regions.append(Region(x, y, 2.6 * palm_side, angle))
        return hand_regions


class Networks(HandNetworks):
    """All of Holistic's networks, including those that find people and measure faces."""

    def __init__(self, read_model: Callable[[Model], bytes]) -> None:
        super().__init__(read_model)
        self._face = LiteModel(read_model(FACE_MESH))
        self._people = BlazePerson(read_model(PERSON))

    def people(self, rgb: np.ndarray) -> list[Region]:
        """Return the regions of the bodies that the person detector sees in a frame, most confident first."""
        regions = []
        for person in self._people.find(rgb):
            between_hips, above_head = person[4:8].reshape(2, 2)
            regions.append(Region.aligned(between_hips, above_head, UPWARDS, _BODY_REGION_SCALE))
        return regions

    def face(self, rgb: np.ndarray, region: Region) -> Found | None:
        """Return the face in a region of a frame, or None if there is none."""
        raw, presence_logit = self._face(region.cut(rgb, _FACE_SIDE))
        presence = sigmoid(presence_logit).item()
        if presence < _LEAST_PRESENCE:
            return None
        points = region.placed(raw.reshape(-1, 3), _FACE_SIDE)
        angle = turn_for(points[_RIGHT_EYE_CORNER], points[_LEFT_EYE_CORNER], RIGHTWARDS)
        return Found(points, presence, Region.around(points, angle, scale=1.5))

    def face_on(self, rgb: np.ndarray, body: np.ndarray) -> Found | None:
        """Return the face on a `body`, if it shows one. The network runs once to find the region, and again in it."""
        angle = turn_for(body[_RIGHT_EYE_OF_BODY], body[_LEFT_EYE_OF_BODY], RIGHTWARDS)
        first_look = self.face(rgb, Region.around(body[:_HEAD_POINTS], angle, scale=1.9))
        return self.face(rgb, first_look.region) if first_look else None
