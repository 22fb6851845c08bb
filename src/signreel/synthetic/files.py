"""Write the demo's files: its corpus, each clip's ground truth, and scenes to use as new backgrounds.

A take is the plan of one clip, from which its frames can be drawn.
"""

import io
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from signreel import storage
from signreel.media.images import encode_image
from signreel.media.video import encode_video
from signreel.synthetic.scenery import SCENES, draw_scene
from signreel.synthetic.takes import FRAME_RATE, SCENE_STREAM, Take, draw_take

TABLE = "corpus/clips.csv"
_HAND_BOXES = "truth/hands.csv"

_SCENES_PER_CLASS = 6
_SCENE_SIZE = (640, 480)
_SCENE_QUALITY = 90


@dataclass(frozen=True)
class DemoFolder:
    """The folder of one demo. It holds corpus/<id>.mp4, truth/<id>.npz and scenes/<class>/<number>.jpg."""

    location: str

    def __call__(self) -> Callable[[Take], None]:
        """Return the function to run on each take. A process pool calls this to set up each of its workers."""
        return self.write_take

    def has(self, take: Take) -> bool:
        """Return whether a take has been drawn already."""
        return storage.find(self._video_location(take)) is not None

    def write_take(self, take: Take) -> None:
        """Draw a take, and write its ground truth and then its video. So a take whose video exists is complete."""
        drawn = draw_take(take)
        truth = io.BytesIO()
        np.savez_compressed(
            truth,
            face_boxes=drawn.face_boxes,
            hand_boxes=drawn.hand_boxes,
            alpha=drawn.alpha,
            label=take.label,
            signer=take.signer_name,
            has_bystander=drawn.has_bystander,
        )
        storage.write_bytes(self._truth_location(take), truth.getvalue())
        storage.write_bytes(self._video_location(take), encode_video(drawn.frames, FRAME_RATE))

    def write_table(self, takes: list[Take]) -> None:
        """Write the corpus's table. Folder names alone would give each clip's split and label, but not its signer."""
        rows = [f"{take.id}.mp4,{take.label},{take.split},{take.signer_name}" for take in takes]
        self._write_csv(TABLE, "path,label,split,signer", rows)

    def write_hand_boxes(self, takes: list[Take]) -> None:
        """Gather the signing hand's boxes from the ground-truth files, and write them as a table for `--hand-boxes`."""
        rows = []
        for take in takes:
            content = storage.read_bytes(self._truth_location(take))
            with np.load(io.BytesIO(content)) as truth:
                for frame, (x0, y0, x1, y1) in enumerate(truth["hand_boxes"]):
                    rows.append(f"{take.id},{frame},{x0:.1f},{y0:.1f},{x1:.1f},{y1:.1f}")
        self._write_csv(_HAND_BOXES, "id,frame,x0,y0,x1,y1", rows)

    def write_scenes(self, seed: int) -> None:
        """Draw a few scenes of each class, and write them as a folder for `--backgrounds`."""
        rng = np.random.default_rng([seed, SCENE_STREAM])
        for kind in SCENES:
            for number in range(_SCENES_PER_CLASS):
                jpeg = encode_image(draw_scene(kind, _SCENE_SIZE, rng), quality=_SCENE_QUALITY)
                storage.write_bytes(storage.join(self.location, "scenes", kind, f"{number}.jpg"), jpeg)

    def _video_location(self, take: Take) -> str:
        return storage.join(self.location, "corpus", f"{take.id}.mp4")

    def _truth_location(self, take: Take) -> str:
        return storage.join(self.location, "truth", f"{take.id}.npz")

    def _write_csv(self, path: str, header: str, rows: list[str]) -> None:
        text = "\n".join([header, *rows]) + "\n"
        storage.write_bytes(storage.join(self.location, path), text.encode())
