"""Chooses the region of a clip that the set keeps, and the size at which it is kept."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from signreel.errors import ClipRejected, Reason
from signreel.sets.columns import Doubt, Row
from signreel.settings import BOXES_VIEW, Settings
from signreel.stages.base import BaseStage, ClipWork, Results, raised
from signreel.stages.faces import detect_in
from signreel.vision import published
from signreel.vision.boxes import Box, as_box, extent, long_side, on_pixels, scaled, whole_frame
from signreel.vision.detect import BlazePalm
from signreel.vision.framing import frame_hand, frame_signer, share_outside, signing_hand
from signreel.vision.views import View
from signreel.weights import PALM, Model

_HAND_STRIDE = 3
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

    name, version, result = "view", 1, "view"
    writes, doubts = ("view_box", "content_box", "view_size"), (Doubt.MOTION_OUTSIDE,)

    @classmethod
    def of(cls, settings: Settings) -> "ChooseView":
        rules, hand_scale = settings.rules, settings.hand_scale and float(settings.hand_scale)
        return cls(
            settings.view, settings.size, hand_scale, rules.face_region, rules.side_multiple, rules.stretches_zooms
        )

    def __post_init__(self) -> None:
        self.reads = ["width"] if self.view in ("whole", "native", BOXES_VIEW) else ["width", "motion", "face_box"]

    @property
    def models(self) -> list[Model]:
        return [PALM] * (self.view == "hand")

    def setup(self, read_model: Callable[[Model], bytes]) -> None:
        if self.models:
            self._palms = BlazePalm(read_model(PALM))

    def _hand_box(self, work: ClipWork) -> Box:
        """The detector sees only the signer, since a hand is a few of its pixels in a whole frame."""
        faces, motion = work.need("faces"), work.need("motion")
        if work.is_rough:  # a clip's first frames seldom show the hand
            return frame_hand(np.array([faces.face_box]), self.hand_scale or 1)
        region = frame_signer(faces.tubes, motion)
        detections = work.need("footage").sample(lambda frame: detect_in(region, frame, self._palms), _HAND_STRIDE)
        if (tube := signing_hand(detections, motion, faces.face_box if faces.tubes else None)) is None:
            raise ClipRejected(Reason.NO_HAND, "no hand was found; give --hand-boxes, or use another view")
        return frame_hand(tube.boxes, self.hand_scale or 1)

    def _chosen(self, work: ClipWork) -> View:
        frame_size, square, given = work.need("footage").size, (self.size, self.size), work.inputs.get(self.name)
        match self.view:
            case "signer":
                return View.of(frame_signer(work.need("faces").tubes, work.need("motion")), square, frame_size)
            case "face":
                return published.face_view(work.need("faces").face_box, frame_size, self.size, self.face_region)
            case "face-scale":
                return published.face_scale_view(work.need("faces").face_box, frame_size, self.size, self.side_multiple)
            case "hand":
                return View.of(as_box(given or self._hand_box(work)), square, frame_size)
            case "whole":
                return published.whole_view(frame_size, self.size, self.side_multiple)
            case "native":
                return View.of(whole_frame(frame_size), frame_size, frame_size)
        box = on_pixels(as_box(work.inputs[self.name]))
        size = scaled((round(extent(box)[0]), round(extent(box)[1])), self.size / long_side(box))
        return View.of(box, square if self.stretches_zooms else size, frame_size)

    def run(self, work: ClipWork) -> Results:
        return {"view": self._chosen(work)}

    def write(self, work: ClipWork) -> Row:
        view: View = work.need("view")
        may_leave_out = self.view in ("signer", "face")  # the hand view is meant to
        outside = share_outside(view.box, work.need("motion"), work.need("faces").face_box) if may_leave_out else 0
        doubts = raised({Doubt.MOTION_OUTSIDE: outside > _DOUBTFUL_SHARE_OUTSIDE})
        return {"view_box": view.box, "content_box": view.content, "view_size": list(view.size), "doubts": doubts}

    def restore(self, row: Row) -> Results:
        return {"view": View(as_box(row["view_box"]), as_box(row["content_box"]), tuple(row["view_size"]))}
