"""One drawn clip: who signs what and where, its frames, and the truth about each frame."""

from dataclasses import dataclass

import numpy as np

from signreel.synthetic.figure import Canvas, draw_figure
from signreel.synthetic.glosses import compose, sign
from signreel.synthetic.people import Outfit, Person
from signreel.synthetic.poses import WORDS, Pose, spell, stand
from signreel.synthetic.scenery import SCENES, draw_scene, draw_wall

FRAME_RATE = 25

_WILD_SIZE, _STUDIO_SIZE = (480, 360), (210, 260)
_SPLIT_CYCLE = ("train", "dev", "test", "train", "train", "train")
_CLIPS_PER_PERSON = 4
_BYSTANDER_SHARE = 0.3


@dataclass(frozen=True)
class Take:
    seed: int
    number: int
    split: str
    signer: int
    label: str
    task: str

    @property
    def signer_name(self) -> str:
        return f"signer{self.signer:02d}"

    @property
    def id(self) -> str:
        return f"{self.split}/{self.label}/{self.signer_name}-{self.number:04d}"


@dataclass(frozen=True)
class Drawn:
    frames: np.ndarray  # (T, H, W, 3) uint8 RGB
    alpha: np.ndarray  # (T, H, W) uint8: the signer, without any bystander
    face_boxes: np.ndarray  # (T, 4)
    hand_boxes: np.ndarray  # (T, 4): the signing hand
    has_bystander: bool


def cast(clips: int, seed: int, task: str = "fingerspelling") -> list[Take]:
    """Two thirds are train clips, and nobody is in two splits. More clips add to the same list."""
    rng, takes = np.random.default_rng([seed, 0]), []
    cycle = len(_SPLIT_CYCLE)
    for number in range(clips):
        signer = number // (cycle * _CLIPS_PER_PERSON) * cycle + number % cycle
        label = compose(rng) if task == "continuous" else WORDS[rng.integers(len(WORDS))]
        takes.append(Take(seed, number, _SPLIT_CYCLE[number % cycle], signer, label, task))
    return takes


@dataclass(frozen=True)
class _Setting:
    poses: list[Pose]
    backgrounds: list[np.ndarray]
    place: tuple[float, float]  # of the signer's face
    unit: float  # its width
    has_bystander: bool = False


def _in_the_wild(word: str, person: Person, rng: np.random.Generator) -> _Setting:
    width, height = _WILD_SIZE
    scene = draw_scene(str(rng.choice(list(SCENES))), _WILD_SIZE, rng)
    poses = spell(word, person, rng)
    unit, x, y = rng.uniform(46, 62), rng.uniform(0.36, 0.64) * width, rng.uniform(0.2, 0.32) * height
    if rng.random() >= _BYSTANDER_SHARE:
        return _Setting(poses, [scene] * len(poses), (x, y), unit)
    # On the side away from the spelling hand, and as often larger than the signer as smaller.
    x = width * (0.5 + person.signing_side * rng.uniform(0.1, 0.16))
    bystander, clothes, scale = Person.draw(rng), Outfit.draw(rng), unit * rng.uniform(0.75, 1.25)
    place = width * (0.5 - person.signing_side * rng.uniform(0.3, 0.38)), rng.uniform(0.2, 0.3) * height
    backgrounds = []
    for pose in stand(len(poses), bystander, rng):
        canvas = Canvas(_WILD_SIZE, place, scale)
        draw_figure(canvas, bystander, clothes, pose)
        backgrounds.append(canvas.over(scene))
    return _Setting(poses, backgrounds, (x, y), unit, has_bystander=True)


def _in_the_studio(sentence: str, person: Person, rng: np.random.Generator) -> _Setting:
    poses, place = sign(sentence, person, rng), (_STUDIO_SIZE[0] * rng.uniform(0.47, 0.53), rng.uniform(60, 74))
    return _Setting(poses, [draw_wall(_STUDIO_SIZE, rng)] * len(poses), place, rng.uniform(35, 40))


def draw_take(take: Take) -> Drawn:
    person = Person.draw(np.random.default_rng([take.seed, 1, take.signer]))
    rng = np.random.default_rng([take.seed, 2, take.number])
    outfit = Outfit.draw(rng)
    setting = (_in_the_studio if take.task == "continuous" else _in_the_wild)(take.label, person, rng)
    frames, alphas, boxes = [], [], []
    for pose, background in zip(setting.poses, setting.backgrounds, strict=True):
        canvas = Canvas((background.shape[1], background.shape[0]), setting.place, setting.unit)
        boxes.append(draw_figure(canvas, person, outfit, pose))
        frames.append(canvas.over(background))
        alphas.append(canvas.alpha)
    face_boxes, hand_boxes = np.transpose(boxes, (1, 0, 2))
    return Drawn(np.stack(frames), np.stack(alphas), face_boxes, hand_boxes, setting.has_bystander)
