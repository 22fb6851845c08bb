"""The choices that decide what a set's rows hold."""

from dataclasses import asdict, dataclass, replace
from typing import Any

from signreel.arguments import check_choice
from signreel.errors import UsageError

VIEWS = ("signer", "face", "face-scale", "whole", "hand", "native")
BOXES_VIEW = "boxes"  # of a set made by `recrop`
PRESETS = ("paper", "released")
FACE_DETECTORS = ("blazeface", "hog", "cnn")
IMAGE_FORMATS = ("jpeg", "png")
LABELS = ("folder", "stem", "none")
FORMATS = ("parquet", "tfrecord")
MATTES = ("person", "chroma", "masks")
SCENE_LAYOUTS = ("shards", "frames")
TASKS = ("fingerspelling", "continuous")
METRIC_NAMES = ("letters", "letters-released", "wer", "phoenix")
TRAINING_PRESETS = ("paper", "released", "tiny")
BACKBONES = ("alexnet", "resnet18", "tiny")
CONTINUOUS_MODELS = ("vac", "baseline")
PRECISIONS = ("auto", "mixed", "float32")
SCENE_PHOENIX = "scene-phoenix"

DEFAULT_SIZE = 224
DEFAULT_SHARD_CLIPS = 64  # a loader parses a shard's whole footer to read one clip
DEFAULT_HAND_SCALE = 2.0
DEFAULT_MAX_REJECTS = 0.5
DEFAULT_HANG_SECONDS = 60
DEFAULT_DEMO_CLIPS = 24
MOST_VARIANTS = 100

_PRESET_DETECTORS = {"paper": "hog", "released": "cnn"}


def check_whole(option: str, value: object, least: int, most: int | None = None) -> None:
    if not isinstance(value, int) or value < least or (most is not None and value > most):
        bounds = f"of at least {least}" if most is None else f"from {least} to {most}"
        raise UsageError(f"{option} must be a whole number {bounds}, not {value!r}")


def check_number(option: str, value: object, least: float, most: float) -> None:
    if not isinstance(value, int | float) or not least <= value <= most:
        raise UsageError(f"{option} must be a number from {least:g} to {most:g}, not {value!r}")


def check_workers(workers: int | None) -> None:
    if workers is not None:
        check_whole("--workers", workers, 1, 1024)


def split_shares(text: str) -> dict[str, float]:
    """`80/10/10` as the shares of train, dev and test."""
    try:
        shares = dict(zip(("train", "dev", "test"), map(float, text.split("/")), strict=True))
    except ValueError:
        shares = {}
    if not shares or min(shares.values()) < 0 or round(sum(shares.values()), 6) != 100:
        raise UsageError(f"--splits must be percentages of train/dev/test that add up to 100, not {text!r}")
    return {name: share / 100 for name, share in shares.items()}


@dataclass(frozen=True)
class Swap:
    """How `scenes` changed a set's backgrounds."""

    matte: str
    seed: int | None  # None if an index list chose the scenes
    backgrounds: str  # a fingerprint of the scenes that there were to choose from
    published_fit: bool  # whether scenes are scaled and cut as in Scene-PHOENIX
    published_blend: bool  # and whether the matte is blurred and the result rounded as there

    def __post_init__(self) -> None:
        check_choice("--matte", self.matte, MATTES)

    @property
    def benchmark(self) -> str | None:
        """Only the authors' masks make the published benchmark itself."""
        if not self.published_blend:
            return None
        return "Scene-PHOENIX" if self.matte == "masks" else "Scene-PHOENIX-style"


@dataclass(frozen=True)
class Settings:
    view: str = "signer"
    size: int = DEFAULT_SIZE
    preset: str | None = None
    face_detector: str = "blazeface"
    image_format: str = "jpeg"
    fps: float | None = None
    labels: str | None = None
    splits: str | None = None
    swap: Swap | None = None
    hand_scale: float | None = None  # set for the hand view alone
    has_hand_boxes: bool = False
    size_noise: float = 0
    position_noise: float = 0

    def __post_init__(self) -> None:
        if self.preset is not None:
            check_choice("--preset", self.preset, PRESETS)
        check_choice("--view", self.view, VIEWS if self.view != BOXES_VIEW else [BOXES_VIEW])
        check_whole("--size", self.size, 16, 2048)
        check_choice("--face-detector", self.face_detector, FACE_DETECTORS)
        check_choice("--image-format", self.image_format, IMAGE_FORMATS)
        if self.fps is not None and not 0 < self.fps <= 1000:
            raise UsageError(f"--fps must be above 0 and at most 1000, not {self.fps}")
        if self.labels is not None:
            check_choice("--labels", self.labels, LABELS)
        if self.splits is not None:
            split_shares(self.splits)
        if self.view != "hand" and (self.hand_scale is not None or self.has_hand_boxes):
            raise UsageError("--hand-scale and --hand-boxes go with --view hand")
        if self.hand_scale is not None:
            check_number("--hand-scale", self.hand_scale, 1, 8)
        for option, noise in (("--size-noise", self.size_noise), ("--position-noise", self.position_noise)):
            check_number(option, noise, 0, 4)
            if noise and not self.needs_face:
                raise UsageError(f"{option} moves the face box, so it goes with --view face or face-scale")

    @classmethod
    def from_json(cls, fields: dict[str, Any]) -> "Settings":
        swap = fields.get("swap")
        return cls(**{**fields, "swap": swap and Swap(**swap)})

    @classmethod
    def for_scenes(cls, swap: Swap | None, image_format: str) -> "Settings":
        return cls(view="native", image_format=image_format, swap=swap)

    def differences(self, other: "Settings") -> list[str]:
        """Such as `size 224, not 112`, where this one has 224."""

        def flat(settings: Settings) -> dict[str, Any]:
            fields = asdict(settings)
            return {**(fields.pop("swap") or {}), **fields}

        ours, theirs = flat(self), flat(other)
        return [
            "other backgrounds" if name == "backgrounds" else f"{name} {ours.get(name)}, not {theirs.get(name)}"
            for name in {**ours, **theirs}
            if ours.get(name) != theirs.get(name)
        ]

    @classmethod
    def resolve(
        cls, *, view: str | None, preset: str | None, face_detector: str | None, fps: float | None, **others: Any
    ) -> "Settings":
        """Fill in the view and the detector, whose defaults depend on the preset."""
        if view is not None:
            check_choice("--view", view, VIEWS)
        if view == "hand" and others.get("hand_scale") is None:
            others["hand_scale"] = DEFAULT_HAND_SCALE
        return cls(
            view=view or ("face" if preset else cls.view),
            preset=preset,
            face_detector=face_detector or _PRESET_DETECTORS.get(preset or "", cls.face_detector),
            fps=None if fps is None else float(fps),
            **others,
        )

    @property
    def needs_face(self) -> bool:
        return self.view in ("face", "face-scale")

    @property
    def departs_from_preset(self) -> bool:
        if self.preset is None:
            return False
        published = (_PRESET_DETECTORS[self.preset], DEFAULT_SIZE)
        return (
            (self.face_detector, self.size) != published
            or self.view in ("signer", "native", BOXES_VIEW)
            or bool(self.fps)
        )

    @property
    def preparation(self) -> "Settings":
        """Only what decides the pictures that a model is shown, with what a view ignores at its default."""
        plain = Settings()
        ignored: dict[str, Any] = {"face_detector": plain.face_detector} if self.view in ("native", "whole") else {}
        if self.view == "native":
            ignored["size"] = plain.size
        return replace(self, image_format="jpeg", labels=None, splits=None, swap=None, **ignored)
