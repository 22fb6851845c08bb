"""`prepare`'s worker: one clip in, one row out."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from signreel.clips.cropping import cropped_row
from signreel.clips.hand_search import find_hand
from signreel.clips.recipes import RECIPES
from signreel.clips.survey import Survey, survey
from signreel.clips.task import ClipTask, Given, NeedsFallback, Tasks
from signreel.clips.work import Work
from signreel.clips.worker import Opening, Worker
from signreel.media.frames import Footage, Reader
from signreel.shards.schema import Row
from signreel.vision.blaze import BlazePalm
from signreel.vision.faces import make_detector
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
        self._palms = BlazePalm(work.models[PALM]) if self.settings.view == "hand" else None

    def rows(self, reader: Reader, tasks: Tasks) -> Sequence[Row | NeedsFallback]:
        # dlib's CNN takes seconds for a frame, and a size can be judged without it.
        detector = _NoDetector() if isinstance(reader, Opening) and not reader.is_timed else self._detector
        footage = Footage(reader)
        found = survey(footage, detector, RECIPES[self.settings.preset])
        return [cropped_row(footage, found, self._with_hand(task, footage, found), self.settings) for task in tasks]

    def _with_hand(self, task: ClipTask, footage: Footage, found: Survey) -> ClipTask:
        if not (self._palms and self.settings.hand_scale) or task.given:
            return task
        # A clip's first frames, from which its size is judged, seldom show the hand.
        is_sample = isinstance(footage.reader, Opening) and not footage.reader.is_timed
        boxes = np.array([task.fallback_face]) if is_sample else find_hand(footage, found, self._palms)
        return replace(task, given=Given(box=frame_hand(boxes, self.settings.hand_scale)))
