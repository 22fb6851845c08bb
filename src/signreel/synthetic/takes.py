"""Plan the demo's clips, and draw each one's frames together with their ground truth.

A take is the plan of one clip: who signs what. A word is fingerspelled in front of a varied scene, sometimes with a
bystander, as in the ChicagoFSWild corpus. A sentence of glosses, which are the names of signs, is signed in front of a
plain studio wall, as in the PHOENIX corpus.
"""

from dataclasses import dataclass

import numpy as np

from signreel.synthetic.figure import Canvas, draw_figure
from signreel.synthetic.glosses import random_sentence, sign
from signreel.synthetic.people import Character, Outfit
from signreel.synthetic.poses import WORDS, Pose, spell, stand
from signreel.synthetic.scenery import SCENES, draw_scene, draw_wall

FRAME_RATE = 25

# Labels, characters, takes and scenes each have their own stream of random numbers, so that asking for more clips does
# not change the earlier clips.
_LABEL_STREAM = 0
_CHARACTER_STREAM = 1
_TAKE_STREAM = 2
SCENE_STREAM = 3

_WILD_SIZE = (480, 360)
_STUDIO_SIZE = (210, 260)
_SPLITS_OF_A_GROUP = ("train", "dev", "test", "train", "train", "train")  # the split of each signer in a group
_CLIPS_PER_SIGNER = 4
_BYSTANDER_SHARE = 0.3


@dataclass(frozen=True)
class Take:
    """The plan of one clip, from which the same pixels can always be drawn."""

    seed: int
    number: int  # the clip's place among all the demo's clips
    split: str
    signer: int
    label: str
    task: str  # "fingerspelling" or "continuous"

    @property
    def signer_name(self) -> str:
        """The signer as the corpus's table names them."""
        return f"signer{self.signer:02d}"

    @property
    def id(self) -> str:
        """The clip's id, which is also its video's path in the corpus, without the extension."""
        return f"{self.split}/{self.label}/{self.signer_name}-{self.number:04d}"


@dataclass(frozen=True)
class Drawn:
    """A take's frames, and the ground truth for each of them. Boxes are in pixels."""

    frames: np.ndarray  # (T, H, W, 3) uint8 RGB
    alpha: np.ndarray  # (T, H, W) uint8: how much of each pixel the signer covers; a bystander is not included
    face_boxes: np.ndarray  # (T, 4): the signer's face
    hand_boxes: np.ndarray  # (T, 4): the signing hand
    has_bystander: bool


def cast(clips: int, seed: int, task: str = "fingerspelling") -> list[Take]:
    """Plan as many takes as `clips` says. Two thirds are for training, and nobody signs in two splits.

    A group of signers take turns until each has signed a few clips, and then the next group starts. A longer list
    begins with the same takes as a shorter one.
    """
    rng = np.random.default_rng([seed, _LABEL_STREAM])
    group_size = len(_SPLITS_OF_A_GROUP)
    takes = []
    for number in range(clips):
        group = number // (group_size * _CLIPS_PER_SIGNER)
        place_in_group = number % group_size
        signer = group * group_size + place_in_group
        label = random_sentence(rng) if task == "continuous" else WORDS[rng.integers(len(WORDS))]
        takes.append(Take(seed, number, _SPLITS_OF_A_GROUP[place_in_group], signer, label, task))
    return takes


@dataclass(frozen=True)
class _Staging:
    """How the signer moves in one clip, where they stand, and what is behind them in each frame."""

    poses: list[Pose]
    backgrounds: list[np.ndarray]
    face_centre: tuple[float, float]  # in pixels
    face_width: float  # in pixels
    has_bystander: bool = False


def _in_the_wild(word: str, signer: Character, rng: np.random.Generator) -> _Staging:
    """Stage a fingerspelled word in front of a scene."""
    width, height = _WILD_SIZE
    scene_kind = str(rng.choice(list(SCENES)))
    scene = draw_scene(scene_kind, _WILD_SIZE, rng)
    poses = spell(word, signer, rng)
    face_width = rng.uniform(46, 62)
    face_x = rng.uniform(0.36, 0.64) * width
    face_y = rng.uniform(0.2, 0.32) * height

    has_bystander = rng.random() < _BYSTANDER_SHARE
    if has_bystander:
        face_x = width * (0.5 + signer.signing_side * rng.uniform(0.1, 0.16))  # the signer makes room
        backgrounds = _with_bystander(scene, len(poses), -signer.signing_side, face_width, rng)
    else:
        backgrounds = [scene] * len(poses)
    return _Staging(poses, backgrounds, (face_x, face_y), face_width, has_bystander)


def _with_bystander(
    scene: np.ndarray, frames: int, side: int, signer_face_width: float, rng: np.random.Generator
) -> list[np.ndarray]:
    """Return frames of `scene` with a bystander on one `side`, which is -1 for the left and 1 for the right.

    The bystander is as likely to be larger than the signer as to be smaller.
    """
    width, height = _WILD_SIZE
    bystander = Character.random(rng)
    outfit = Outfit.random(rng)
    face_width = signer_face_width * rng.uniform(0.75, 1.25)
    face_x = width * (0.5 + side * rng.uniform(0.3, 0.38))
    face_y = rng.uniform(0.2, 0.3) * height
    backgrounds = []
    for pose in stand(frames, bystander, rng):
        canvas = Canvas(_WILD_SIZE, (face_x, face_y), face_width)
        draw_figure(canvas, bystander, outfit, pose)
        backgrounds.append(canvas.over(scene))
    return backgrounds


def _in_the_studio(sentence: str, signer: Character, rng: np.random.Generator) -> _Staging:
    """Stage a sentence of glosses in front of a plain wall."""
    width, _ = _STUDIO_SIZE
    poses = sign(sentence, signer, rng)
    face_x = width * rng.uniform(0.47, 0.53)
    face_y = rng.uniform(60, 74)
    wall = draw_wall(_STUDIO_SIZE, rng)
    face_width = rng.uniform(35, 40)
    return _Staging(poses, [wall] * len(poses), (face_x, face_y), face_width)


def draw_take(take: Take) -> Drawn:
    """Draw a take's frames, and note where the signer, their face and their signing hand are in each."""
    signer = Character.random(np.random.default_rng([take.seed, _CHARACTER_STREAM, take.signer]))
    rng = np.random.default_rng([take.seed, _TAKE_STREAM, take.number])
    outfit = Outfit.random(rng)
    if take.task == "continuous":
        staging = _in_the_studio(take.label, signer, rng)
    else:
        staging = _in_the_wild(take.label, signer, rng)

    frames = []
    alphas = []
    face_boxes = []
    hand_boxes = []
    for pose, background in zip(staging.poses, staging.backgrounds, strict=True):
        height, width, _ = background.shape
        canvas = Canvas((width, height), staging.face_centre, staging.face_width)
        face_box, hand_box = draw_figure(canvas, signer, outfit, pose)
        frames.append(canvas.over(background))
        alphas.append(canvas.alpha)
        face_boxes.append(face_box)
        hand_boxes.append(hand_box)
    return Drawn(np.stack(frames), np.stack(alphas), np.array(face_boxes), np.array(hand_boxes), staging.has_bystander)
