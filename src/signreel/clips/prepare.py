"""`prepare`'s worker: one clip in, one row out."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from signreel.clips.cropping import cropped_row
from signreel.clips.hand_search import find_hand
from signreel.clips.recipes import RECIPES
from signreel.clips.survey import survey
from signreel.clips.task import Given, NeedsFallback, Tasks
from signreel.clips.work import Work
from signreel.clips.worker import Worker
from signreel.media.frames import Footage, Reader
from signreel.sets.columns import Row
from signreel.vision.detect import BlazePalm, Detector, make_detector
from signreel.vision.flow.stream import load_kernels
from signreel.vision.hands import frame_hand
from signreel.weights import BLAZEFACE, PALM


class _NoDetector:
    input_side = 16

    def detect(self, rgb: np.ndarray) -> np.ndarray:
        return np.empty((0, 4))


class Preparer(Worker):
    def __init__(self, work: Work) -> None:
        super().__init__(work)
        load_kernels()
        self._detector = make_detector(self.settings.face_detector, work.models.get(BLAZEFACE))
        self._palms = BlazePalm(work.models[PALM]) if self.settings.view == "hand" else None

    def rows(self, reader: Reader, tasks: Tasks) -> Sequence[Row | NeedsFallback]:
        return self._rows(Footage(reader), tasks, self._detector, self._palms)

    def rough_rows(self, reader: Reader, tasks: Tasks) -> Sequence[Row | NeedsFallback]:
        """With no detector: dlib's CNN takes seconds for a frame, and a clip's first frames seldom show the hand."""
        return self._rows(Footage(reader), tasks, _NoDetector(), palms=None)

    def _rows(
        self, footage: Footage, tasks: Tasks, faces: Detector, palms: Detector | None
    ) -> Sequence[Row | NeedsFallback]:
        found, rows = survey(footage, faces, RECIPES[self.settings.preset]), []
        for task in tasks:
            if self.settings.hand_scale and not task.given:
                boxes = find_hand(footage, found, palms) if palms else np.array([task.fallback_face])
                task = replace(task, given=Given(box=frame_hand(boxes, self.settings.hand_scale)))
            rows.append(cropped_row(footage, found, task, self.settings))
        return rows
