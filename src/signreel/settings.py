"""Define the settings that say how a set was prepared, and the presets that change several of them at once.

A set is a folder of prepared clips, and its manifest file records its settings. A view is the region of the picture
that a set stores. A matte says which pixels belong to the signer, so that the `scenes` command can put a scene, which
is a new background, behind them. A preset reproduces a published paper, or the code that its authors released.
"""

from collections.abc import Collection, Sequence
from dataclasses import asdict, dataclass, fields, replace
from typing import Any, Literal

from signreel.arguments import check_choice
from signreel.errors import UsageError
from signreel.options import ALL_LANDMARK_PARTS, JPEG_QUALITY, MATTES, VIEWS, SetOptions
from signreel.wording import folded

BOXES_VIEW = "boxes"  # the view of a set that the `recrop` command cut to given boxes
BODY_VIEWS = ("signer", "body", "hand")  # the views that are placed by signreel's own rules, and not by a paper's
MATTE_VERSIONS = {"person": 3, "chroma": 3, "masks": 1}  # increment a matte's version whenever its pixels change

# The prior is the motion within the view, which hints at where the hands are. Each kind is a way to compute it.
PriorKind = Literal["steadied", "plain", "min-max"]

_DEFAULT_HAND_SCALE = 2.0  # the side of the square `hand` view, as a multiple of the hand's size
_PAPERS_FLOW_SIDE = 1920  # in pixels; the papers compute flow at full size, but larger frames would need gigabytes
_SPLIT_NAMES = ("train", "dev", "test")
_MOST_FPS = 1000
_LANDMARK_PARTS = ("body", "hands", "contours", "face")


@dataclass(frozen=True)
class FaceSearch:
    """Says which frames are searched for faces, and how the detections are linked from frame to frame."""

    stride: int  # one frame in every `stride` is searched
    least_frames: int  # a short clip is searched more densely, so that at least this many frames are searched
    # The rule that links detections into tubes, each of which follows one face, and that picks the signer's tube.
    linking: Literal["signer", "paper", "released"]


@dataclass(frozen=True)
class Preset:
    """Holds all the rules that `--preset` changes. docs/papers.md has them side by side."""

    view: str
    face_detector: str
    prior: PriorKind
    flow_side: int  # for optical flow, frames are shrunk to at most this many pixels on their long side
    search: FaceSearch
    face_region: int = 3  # the side of the `face` view, as a multiple of the side of the face box
    side_multiple: int | None = None  # the `whole` and `face-scale` views' dimensions are multiples of this
    stretches_zooms: bool = False  # whether `recrop` stretches each box to a square
    # A clip with no face borrows the mean face box of the training clips that have its frame size. If this is set,
    # clips of every split are used, and clips that were cut from the same video are preferred.
    falls_back_by_video: bool = False


PRESETS = {
    None: Preset(
        view="signer",
        face_detector="blazeface",
        prior="steadied",
        flow_side=320,
        search=FaceSearch(stride=12, least_frames=3, linking="signer"),
    ),
    "paper": Preset(
        view="face",
        face_detector="hog",
        prior="plain",
        flow_side=_PAPERS_FLOW_SIDE,
        search=FaceSearch(stride=5, least_frames=1, linking="paper"),
    ),
    "released": Preset(
        view="face",
        face_detector="cnn",
        prior="min-max",
        flow_side=_PAPERS_FLOW_SIDE,
        search=FaceSearch(stride=3, least_frames=3, linking="released"),
        face_region=4,
        side_multiple=32,
        stretches_zooms=True,
        falls_back_by_video=True,
    ),
}


def split_shares(text: str) -> dict[str, float]:
    """Return the shares of train, dev and test, from 0 to 1, that a text such as `80/10/10` gives."""
    try:
        percentages = dict(zip(_SPLIT_NAMES, map(float, text.split("/")), strict=True))
    except ValueError:
        percentages = {}
    if not percentages or min(percentages.values()) < 0 or round(sum(percentages.values()), 6) != 100:
        forms = "percentages of train/dev/test that add up to 100, or signers as in dev=amy,test=bo+cy"
        raise UsageError(f"--splits must be {forms}, not {text!r}")
    return {name: percentage / 100 for name, percentage in percentages.items()}


def named_splits(text: str) -> dict[str, str]:
    """Return each signer's split from a text such as `dev=amy,test=bo+cy`, or {} if the text gives percentages.

    The signers' names are case-folded and stripped of whitespace.
    """
    if "=" not in text:
        return {}
    split_of: dict[str, str] = {}
    for assignment in text.split(","):
        split, _, signers = assignment.partition("=")
        split = split.strip().lower()
        check_choice("a split in --splits", split, _SPLIT_NAMES)
        for signer in map(folded, signers.split("+")):
            if not signer or split_of.get(signer, split) != split:
                raise UsageError(f"--splits must give each split one or more signers of its own, not {text!r}")
            split_of[signer] = split
    return split_of


def listed_names(option: str | Sequence[str]) -> list[str]:
    """Return the names in an option such as `--keep`, splitting each of its texts at commas."""
    text = option if isinstance(option, str) else ",".join(option)
    return [name.strip() for name in text.split(",") if name.strip()]


def landmark_parts(option: str | Sequence[str]) -> str:
    """Return the value of `--landmark-parts` in the one form that a set records. With no names, that is all parts."""
    names = set(listed_names(option))
    if names <= {"all"}:
        return ALL_LANDMARK_PARTS
    for name in names:
        check_choice("each of --landmark-parts", name, _LANDMARK_PARTS)
    if "face" in names:
        names.discard("contours")
    return ",".join(name for name in _LANDMARK_PARTS if name in names)


@dataclass(frozen=True)
class Swap:
    """Records how the `scenes` command replaced a set's backgrounds. Scene-PHOENIX is a published benchmark of this."""

    matte: str
    seed: int | None  # None if the scenes were not chosen at random, but by a list of their indices
    backgrounds: str  # a fingerprint of the scenes that there were to choose from
    published_fit: bool  # whether scenes are scaled and cut as in Scene-PHOENIX
    published_blend: bool  # whether the matte is blurred, and the blended pixels are rounded, as in Scene-PHOENIX
    matte_version: int = 1

    def __post_init__(self) -> None:
        check_choice("--matte", self.matte, MATTES)

    @property
    def benchmark(self) -> str | None:
        """The name of the benchmark that the set follows, if any. True Scene-PHOENIX needs its authors' own masks."""
        if not self.published_blend:
            return None
        return "Scene-PHOENIX" if self.matte == "masks" else "Scene-PHOENIX-style"


@dataclass(frozen=True, kw_only=True)
class Settings(SetOptions):
    """The options that determine what a set's rows hold, with every default filled in."""

    view: str = PRESETS[None].view
    face_detector: str = PRESETS[None].face_detector
    landmark_parts: str = ALL_LANDMARK_PARTS
    swap: Swap | None = None
    has_hand_boxes: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        check_choice("--view", self.view, (*VIEWS, BOXES_VIEW))
        if self.fps is not None and not 0 < self.fps <= _MOST_FPS:
            raise UsageError(f"--fps must be above 0 and at most {_MOST_FPS}, not {self.fps}")
        if self.image_format == "png" and self.quality != JPEG_QUALITY:
            raise UsageError("--quality goes with --image-format jpeg or h264; png loses nothing")
        if self.splits is not None and not named_splits(self.splits):
            split_shares(self.splits)
        if self.view != "hand" and (self.hand_scale is not None or self.has_hand_boxes):
            raise UsageError("--hand-scale and --hand-boxes go with --view hand")
        for option, noise in (("--size-noise", self.size_noise), ("--position-noise", self.position_noise)):
            if noise and not self.needs_face:
                raise UsageError(f"{option} moves the face box, so it goes with --view face or face-scale")

    @classmethod
    def of(cls, options: SetOptions, *, has_hand_boxes: bool) -> "Settings":
        """Return the settings that a command's options ask for."""
        given = {field.name: getattr(options, field.name) for field in fields(SetOptions)}
        preset = PRESETS[options.preset]
        given["view"] = options.view or preset.view
        given["face_detector"] = options.face_detector or preset.face_detector
        given["landmark_parts"] = landmark_parts(options.landmark_parts)
        if given["view"] == "hand":
            given["hand_scale"] = options.hand_scale or _DEFAULT_HAND_SCALE
        return cls(**given, has_hand_boxes=has_hand_boxes)

    @classmethod
    def for_scenes(cls, swap: Swap | None, image_format: str, crop_size: int = SetOptions.crop_size) -> "Settings":
        """Return the settings of a set that `scenes` makes."""
        return cls(view="native", image_format=image_format, crop_size=crop_size, swap=swap)

    def coded_as(self, image_format: str | None, quality: int | None) -> "Settings":
        """Return a copy with another image format or quality. None keeps the current value, but PNG resets quality."""
        image_format = image_format or self.image_format
        kept_quality = JPEG_QUALITY if image_format == "png" else self.quality
        return replace(self, image_format=image_format, quality=quality or kept_quality)

    def differences(self, other: "Settings", ignored: Collection[str] = ()) -> list[str]:
        """Describe how these settings differ from `other`, leaving out settings that do not affect the pictures.

        A difference reads like `size 224, not 112`, where 224 is this object's value.
        """
        ours = self._by_name()
        theirs = other._by_name()
        differences = []
        for name in {**ours, **theirs}:
            if name in ignored or ours.get(name) == theirs.get(name):
                continue
            if name == "backgrounds":
                differences.append("other backgrounds")
            else:
                differences.append(f"{name} {ours.get(name)}, not {theirs.get(name)}")
        return differences

    def _by_name(self) -> dict[str, Any]:
        """Return the settings that affect the pictures as one flat dict, which includes the fields of `swap`."""
        settings = asdict(self)
        for name in ("labels", "splits", "split_by"):
            del settings[name]
        swap = settings.pop("swap") or {}
        return {**swap, **settings}

    @property
    def rules(self) -> Preset:
        """The rules of the preset, or signreel's own if there is none."""
        return PRESETS[self.preset]

    def keeps_parts(self, *names: str) -> bool:
        """Say whether the landmarks have all these parts, as `--landmark-parts` names them."""
        kept = set(listed_names(self.landmark_parts))
        if "face" in kept:
            kept.add("contours")
        return kept.issuperset(names)

    @property
    def needs_face(self) -> bool:
        """Whether the view cannot be placed without a face box."""
        return self.view in ("face", "face-scale")

    @property
    def departs_from_preset(self) -> bool:
        """Whether a preset is combined with a detector, size, frame rate or view that its paper did not use."""
        if self.preset is None:
            return False
        has_other_view = self.view in ("signer", "body", "native", BOXES_VIEW)
        has_other_detector = self.face_detector != self.rules.face_detector
        return has_other_view or has_other_detector or self.size != SetOptions.size or self.fps is not None

    @property
    def preparation(self) -> "Settings":
        """A copy for telling whether two sets suit the same model. Settings that do not matter to that are reset."""
        default = Settings()
        shown = replace(self, image_format="jpeg", quality=default.quality, crop_size=default.crop_size, swap=None)
        shown = replace(shown, landmark_parts=default.landmark_parts, measure_every_frame=False)
        if self.view in ("native", "whole"):
            shown = replace(shown, face_detector=default.face_detector)
        if self.view == "native":
            shown = replace(shown, size=default.size)
        return shown
