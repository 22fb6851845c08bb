"""Chooses the region of a clip that the set keeps, and the size at which it is kept."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from signreel.errors import ClipRejected, Reason
from signreel.sets.columns import Doubt, Row
from signreel.settings import BODY_VIEWS, BOXES_VIEW, Settings
from signreel.stages.base import BaseStage, ClipWork, Results, raised
from signreel.stages.signer_search import detect_in
from signreel.vision import published
from signreel.vision.boxes import Box, as_box, extent, grown, long_side, on_pixels, scaled, whole_frame
from signreel.vision.detect import BlazePalm
from signreel.vision.framing import (
    frame_body,
    frame_hand,
    frame_signer,
    leaves_out,
    raised_hands,
    share_outside,
    signer_tubes,
    signing_hand,
    signing_space,
    with_missed_hands,
)
from signreel.vision.landmarks.networks import BodyNetwork
from signreel.vision.landmarks.poses import Poses
from signreel.vision.views import View
from signreel.weights import BODY, PALM, Model

_HAND_SEARCHES_PER_SECOND = 10
_PALM_REGION = 1.15  # times the `signer` view
_INNER_SHARE = 0.75  # of the `hand` view
_HAND_ON_ITS_WAY = 0.4  # the share of its sightings in which a hand may be outside the `hand` view
_DOUBTFUL_SHARE_OUTSIDE = 0.25


@dataclass(eq=False)
class ChooseView(BaseStage):
    """Its input is the box of the `boxes` view, or of the `hand` view where the user gave the hand."""

    view: str
    size: int
    hand_scale: float | None
    face_region: int
    side_multiple: int | None
    stretches_zooms: bool
    finds_body: bool

    name, version, result = "view", 2, "view"
    activity = "choosing the view"
    writes, doubts = ("view_box", "content_box", "view_size"), (Doubt.HAND_OUTSIDE, Doubt.MOTION_OUTSIDE)

    @classmethod
    def of(cls, settings: Settings) -> "ChooseView":
        rules, hand_scale = settings.rules, settings.hand_scale and float(settings.hand_scale)
        finds_body = settings.view in BODY_VIEWS or (settings.view == "face" and not settings.preset)
        published = rules.face_region, rules.side_multiple, rules.stretches_zooms
        return cls(settings.view, settings.size, hand_scale, *published, finds_body)

    def __post_init__(self) -> None:
        self.reads = ["width"] if self.view in ("whole", "native", BOXES_VIEW) else ["width", "motion", "face_box"]

    @property
    def models(self) -> list[Model]:
        return [BODY] * self.finds_body + [PALM] * (self.view == "hand")

    def setup(self, read_model: Callable[[Model], bytes]) -> None:
        if self.finds_body:
            self._network = BodyNetwork(read_model)
        if self.view == "hand":
            self._palms = BlazePalm(read_model(PALM))

    def _hand_box(self, work: ClipWork, people: list[Poses], signer: Box) -> Box:
        """The detector sees only the signer, since a hand is a few of its pixels in a whole frame."""
        faces, motion = work.need("faces"), work.need("motion")
        if work.is_rough:  # a clip's first frames seldom show the hand
            return frame_hand(np.array([faces.face_box]), self.hand_scale or 1)
        region = grown(signer, _PALM_REGION)
        stride = math.ceil(round(motion.frame_rate) / _HAND_SEARCHES_PER_SECOND) or 1
        detections = work.need("footage").sample(lambda frame: detect_in(region, frame, self._palms), stride)
        for poses in people:
            detections = with_missed_hands(detections, poses)
        if (tube := signing_hand(detections, motion, faces.face_box if faces.tubes else None)) is None:
            raise ClipRejected(Reason.NO_HAND, "no hand was found; give --hand-boxes, or use another view")
        return frame_hand(tube.boxes, self.hand_scale or 1)

    def _by_body(self, work: ClipWork) -> Results:
        footage, faces, motion = work.need("footage"), work.need("faces"), work.need("motion")
        people = [Poses(self._network, footage.cached, tube) for tube in signer_tubes(faces.tubes)]
        box = frame_signer(people, motion, work.record.region(footage.size))
        bodies = [body for poses in people for body in poses.bodies]
        if self.view == "face":
            return {"view": self._by_rule(work), "raised_hands": raised_hands(people)}
        if self.view == "hand":
            box = as_box(work.inputs.get(self.name) or self._hand_box(work, people, box))
        elif self.view == "body" and not work.is_rough:
            if not bodies:
                raise ClipRejected(Reason.NO_BODY, "no face with shoulders under it was found; use another view")
            box = frame_body(bodies)
        return {"view": View.of(box, (self.size, self.size), footage.size), "raised_hands": raised_hands(people)}

    def _by_rule(self, work: ClipWork) -> View:
        frame_size, square = work.need("footage").size, (self.size, self.size)
        match self.view:
            case "face":
                return published.face_view(work.need("faces").face_box, frame_size, self.size, self.face_region)
            case "face-scale":
                return published.face_scale_view(work.need("faces").face_box, frame_size, self.size, self.side_multiple)
            case "whole":
                return published.whole_view(frame_size, self.size, self.side_multiple)
            case "native":
                return View.of(whole_frame(frame_size), frame_size, frame_size)
        box = on_pixels(as_box(work.inputs[self.name]))
        size = scaled((round(extent(box)[0]), round(extent(box)[1])), self.size / long_side(box))
        return View.of(box, square if self.stretches_zooms else size, frame_size)

    def run(self, work: ClipWork) -> Results:
        return self._by_body(work) if self.finds_body else {"view": self._by_rule(work)}

    def write(self, work: ClipWork) -> Row:
        view: View = work.need("view")
        outside = 0.0
        if self.view in ("signer", "body", "face"):  # the hand view is meant to leave motion out
            face = work.need("faces").face_box
            # Until a hand is seen to sign, the signer may be someone else, anywhere in the picture.
            region = signing_space(work.raised_hands, face) or work.record.region(work.need("footage").size)
            outside = share_outside(view.box, work.need("motion"), face, region)
        # The `hand` view is so tight that a hand whose middle is near its edge is cut.
        box, allowed = (grown(view.box, _INNER_SHARE), _HAND_ON_ITS_WAY) if self.view == "hand" else (view.box, 0)
        cuts_hand = work.raised_hands and leaves_out(box, work.raised_hands, work.need("footage").size, allowed)
        doubts = raised({Doubt.HAND_OUTSIDE: cuts_hand, Doubt.MOTION_OUTSIDE: outside > _DOUBTFUL_SHARE_OUTSIDE})
        return {"view_box": view.box, "content_box": view.content, "view_size": list(view.size), "doubts": doubts}

    def restore(self, row: Row) -> Results:
        return {"view": View(as_box(row["view_box"]), as_box(row["content_box"]), tuple(row["view_size"]))}
