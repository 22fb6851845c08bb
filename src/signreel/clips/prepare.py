"""`prepare`'s worker: one clip in, one row out."""

from collections.abc import Sequence

import numpy as np

from signreel.clips.cropping import cropped_row
from signreel.clips.recipes import RECIPES
from signreel.clips.survey import survey
from signreel.clips.task import NeedsFallback, Tasks
from signreel.clips.work import Work
from signreel.clips.worker import Opening, Worker
from signreel.media.frames import Footage, Reader
from signreel.shards.schema import Row
from signreel.vision.faces import make_detector
from signreel.weights import BLAZEFACE


class _NoDetector:
    input_side = 16

    def detect(self, rgb: np.ndarray) -> np.ndarray:
        return np.empty((0, 4))


class Preparer(Worker):
    def __init__(self, work: Work) -> None:
        super().__init__(work)
        self._detector = make_detector(self.settings.face_detector, work.models.get(BLAZEFACE))

    def rows(self, reader: Reader, tasks: Tasks) -> Sequence[Row | NeedsFallback]:
        # dlib's CNN takes seconds for a frame, and a size can be judged without it.
        detector = _NoDetector() if isinstance(reader, Opening) and not reader.is_timed else self._detector
        footage = Footage(reader)
        found = survey(footage, detector, RECIPES[self.settings.preset])
        return [cropped_row(footage, found, task, self.settings) for task in tasks]
