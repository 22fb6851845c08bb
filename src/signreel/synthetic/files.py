"""The demo's files: corpus/<id>.mp4, truth/<id>.npz and scenes/<class>/<n>.jpg."""

import io
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from signreel import storage
from signreel.media.images import encode_image
from signreel.media.video import encode_video
from signreel.synthetic.scenery import SCENES, draw_scene
from signreel.synthetic.takes import FRAME_RATE, Take, draw_take

_TABLE = "corpus/clips.csv"
_SCENES_PER_CLASS = 6
_SCENE_SIZE = (640, 480)


@dataclass(frozen=True)
class Studio:
    out: str

    def __call__(self) -> Callable[[Take], None]:
        """The worker for a child process."""
        return self.write_take

    def _video(self, take: Take) -> str:
        return storage.join(self.out, "corpus", f"{take.id}.mp4")

    def _truth(self, take: Take) -> str:
        return storage.join(self.out, "truth", f"{take.id}.npz")

    def has(self, take: Take) -> bool:
        return storage.find(self._video(take)) is not None

    def write_take(self, take: Take) -> None:
        drawn, truth = draw_take(take), io.BytesIO()
        np.savez_compressed(
            truth,
            face_boxes=drawn.face_boxes,
            hand_boxes=drawn.hand_boxes,
            alpha=drawn.alpha,
            label=take.label,
            signer=take.signer_name,
            has_bystander=drawn.has_bystander,
        )
        storage.write_bytes(self._truth(take), truth.getvalue())
        storage.write_bytes(self._video(take), encode_video(drawn.frames, FRAME_RATE))

    def write_table(self, takes: list[Take]) -> str:
        """Folders cannot say who signs, so the corpus has a table too. Returns its path from `out`."""
        lines = ["path,label,split,signer", *(f"{t.id}.mp4,{t.label},{t.split},{t.signer_name}" for t in takes)]
        storage.write_bytes(storage.join(self.out, _TABLE), "".join(f"{line}\n" for line in lines).encode())
        return _TABLE

    def write_hand_boxes(self, takes: list[Take]) -> None:
        """The true boxes again, as the table that `--hand-boxes` takes."""
        lines = ["id,frame,x0,y0,x1,y1\n"]
        for take in takes:
            with np.load(io.BytesIO(storage.read_bytes(self._truth(take)))) as truth:
                boxes = enumerate(truth["hand_boxes"])
                lines += ["{},{},{:.1f},{:.1f},{:.1f},{:.1f}\n".format(take.id, frame, *box) for frame, box in boxes]
        storage.write_bytes(storage.join(self.out, "truth", "hands.csv"), "".join(lines).encode())

    def write_scenes(self, seed: int) -> None:
        rng = np.random.default_rng([seed, 3])
        for kind in SCENES:
            for number in range(_SCENES_PER_CLASS):
                scene = encode_image(draw_scene(kind, _SCENE_SIZE, rng), quality=90)
                storage.write_bytes(storage.join(self.out, "scenes", kind, f"{number}.jpg"), scene)
