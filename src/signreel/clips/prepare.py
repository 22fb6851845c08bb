"""`prepare`'s worker: one clip in, one row out."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from signreel.clips.cropping import cropped_row
from signreel.clips.hand_search import find_hand
from signreel.clips.recipes import RECIPES
from signreel.clips.survey import survey
from signreel.clips.task import ClipTask, Given, NeedsFallback, Tasks
from signreel.clips.work import Work
from signreel.clips.worker import Worker
from signreel.media.frames import Footage, Reader
from signreel.shards.schema import Row
from signreel.vision.blaze import BlazePalm
from signreel.vision.faces import Detector, make_detector
from signreel.vision.flow import load_kernels
from signreel.vision.hand_box import frame_hand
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
        self._palms = BlazePalm(work.models[PALM]) if self.settings.view == "hand" else _NoDetector()

    def rows(self, reader: Reader, tasks: Tasks) -> Sequence[Row | NeedsFallback]:
        return self._rows(Footage(reader), tasks, self._detector)

    def rough_rows(self, reader: Reader, tasks: Tasks) -> Sequence[Row | NeedsFallback]:
        """With no detector: dlib's CNN takes seconds for a frame, and a clip's first frames seldom show the hand."""
        placed = [self._with_hand(task, partial(np.array, [task.fallback_face])) for task in tasks]
        return self._rows(Footage(reader), placed, _NoDetector())

    def _rows(self, footage: Footage, tasks: Tasks, detector: Detector) -> Sequence[Row | NeedsFallback]:
        found = survey(footage, detector, RECIPES[self.settings.preset])
        placed = (self._with_hand(task, lambda: find_hand(footage, found, self._palms)) for task in tasks)
        return [cropped_row(footage, found, task, self.settings) for task in placed]

    def _with_hand(self, task: ClipTask, hand_boxes: Callable[[], np.ndarray]) -> ClipTask:
        if task.given or not self.settings.hand_scale:
            return task
        return replace(task, given=Given(box=frame_hand(hand_boxes(), self.settings.hand_scale)))
