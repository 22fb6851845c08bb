"""Stages such as a user would write."""

import os
import signal

import numpy as np

import signreel
from signreel.errors import ClipRejected, Reason


class Energy(signreel.Stage):
    reads = ("motion",)
    writes = (signreel.Column("energy", "float32", (None,), "Each frame's mean speed."),)

    def __init__(self, gain=1):
        self.gain = gain

    def process(self, clip):
        return {"energy": self.gain * clip.motion.mean(axis=(1, 2))}


class Peak(signreel.Stage):
    reads = ("energy",)
    writes = (signreel.Column("peak", "int32"),)

    def process(self, clip):
        return {"peak": clip["energy"].argmax()}


class Shouted(signreel.Stage):
    reads = ("label",)
    writes = (signreel.Column("shouted", "string"),)

    def process(self, clip):
        return {"shouted": clip.label.upper()}


class EveryKind(signreel.Stage):
    writes = (
        signreel.Column("brightness", "float32"),
        signreel.Column("is_long", "bool"),
        signreel.Column("colours", "float16", (None, 3)),
        signreel.Column("corner", "uint8", (None, 2, 2, 3)),
        signreel.Column("nothing", "int64", (None, 4)),
        signreel.Column("tags", "string", (None,)),
    )

    def process(self, clip):
        return {
            "brightness": clip.frames.mean(),
            "is_long": clip.num_frames > 3,
            "colours": clip.frames.mean(axis=(1, 2)),
            "corner": clip.frames[:, :2, :2],
            "nothing": [],
            "tags": [clip.id, "ü"],
        }


class Faulty(signreel.Stage):
    """Does to each clip what its id says."""

    writes = (signreel.Column("count", "uint8"),)

    def process(self, clip):
        if clip.id == "segfault":
            os.kill(os.getpid(), signal.SIGSEGV)
        if clip.id == "filtered":
            raise ClipRejected(Reason.FILTERED, "not wanted")
        return {"count": {"fine": 1, "large": 300, "shaped": np.ones(2), "empty": None}[clip.id]}


class Corner(signreel.Stage):
    """Keeps 4×4 pixels of each frame of the original."""

    reads = ("original",)
    writes = (signreel.Column("corner", "uint8", (None, 4, 4, 3), per_frame=True),)

    def process(self, clip):
        return {"corner": [frame[40:44, 30:34].copy() for frame in clip.original]}
