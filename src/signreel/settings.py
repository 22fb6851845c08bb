"""A set's settings say how it was prepared, and its manifest records them. A preset changes several at once."""

from collections.abc import Collection
from dataclasses import asdict, dataclass, fields, replace
from typing import Any, Literal

from signreel.arguments import check_choice
from signreel.errors import UsageError
from signreel.options import JPEG_QUALITY, MATTES, VIEWS, SetOptions
from signreel.wording import folded

BOXES_VIEW = "boxes"  # the view of a set that `recrop` made
BODY_VIEWS = ("signer", "body", "hand")  # the views that signreel's own rules choose, and not a paper's
MATTE_VERSIONS = {"person": 3, "chroma": 3, "masks": 1}  # raise one with any change to its pixels

PriorKind = Literal["steadied", "plain", "min-max"]

_HAND_SCALE = 2.0  # the side of the `hand` view, in hands, if none is given
_FULL_SIZE = 1920  # the papers take flow on whole frames; past this side it would need gigabytes
_SPLIT_NAMES = ("train", "dev", "test")
_MOST_FPS = 1000


@dataclass(frozen=True)
class FaceSearch:
    """Says in which frames faces are looked for, and how they are joined up."""

    stride: int  # every so many frames are searched
    least_frames: int  # but no fewer than this in a short clip
    linking: Literal["signer", "paper", "released"]  # how detections become tubes, and which is the signer's


@dataclass(frozen=True)
class Preset:
    """Holds all the rules that `--preset` changes. docs/papers.md has them side by side."""

    view: str
    face_detector: str
    prior: PriorKind
    flow_side: int  # flow is computed on frames that are no longer than this
    search: FaceSearch
    face_region: int = 3  # the side of the `face` view, as a multiple of the face box's
    side_multiple: int | None = None  # the sides of the `whole` and `face-scale` views are multiples of this
    stretches_zooms: bool = False  # whether `recrop` stretches each box to a square
    # Whether a clip with no face first takes the mean face of its own video, and takes faces from every split.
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
        flow_side=_FULL_SIZE,
        search=FaceSearch(stride=5, least_frames=1, linking="paper"),
    ),
    "released": Preset(
        view="face",
        face_detector="cnn",
        prior="min-max",
        flow_side=_FULL_SIZE,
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
    """Return the split of each signer that a text such as `dev=amy,test=bo+cy` names. Percentages name nobody.

    The signers' names are folded, so that case and spacing do not count.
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


@dataclass(frozen=True)
class Swap:
    """Records how `scenes` changed a set's backgrounds."""

    matte: str
    seed: int | None  # None if an index list chose the scenes
    backgrounds: str  # a fingerprint of the scenes that there were to choose from
    published_fit: bool  # whether scenes are scaled and cut as in Scene-PHOENIX
    published_blend: bool  # and whether the matte is blurred and the result rounded as there
    matte_version: int = 1

    def __post_init__(self) -> None:
        check_choice("--matte", self.matte, MATTES)

    @property
    def benchmark(self) -> str | None:
        """The name of the benchmark that the set follows, if any. Only the authors' masks make the published one."""
        if not self.published_blend:
            return None
        return "Scene-PHOENIX" if self.matte == "masks" else "Scene-PHOENIX-style"


@dataclass(frozen=True, kw_only=True)
class Settings(SetOptions):
    """These are the options that decide a set's rows, with every default filled in."""

    view: str = PRESETS[None].view
    face_detector: str = PRESETS[None].face_detector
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
        if given["view"] == "hand":
            given["hand_scale"] = options.hand_scale or _HAND_SCALE
        return cls(**given, has_hand_boxes=has_hand_boxes)

    @classmethod
    def for_scenes(cls, swap: Swap | None, image_format: str, crop_size: int = SetOptions.crop_size) -> "Settings":
        """Return the settings of a set that `scenes` makes."""
        return cls(view="native", image_format=image_format, crop_size=crop_size, swap=swap)

    def coded_as(self, image_format: str | None, quality: int | None) -> "Settings":
        """Return the settings with another image format or quality. What is None stays, but PNG takes no quality."""
        image_format = image_format or self.image_format
        kept_quality = JPEG_QUALITY if image_format == "png" else self.quality
        return replace(self, image_format=image_format, quality=quality or kept_quality)

    def differences(self, other: "Settings", ignored: Collection[str] = ()) -> list[str]:
        """Describe each setting that differs and changes pictures, as in `size 224, not 112` where this one has 224."""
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
        """Return the settings that change pictures, with those of the swap among them."""
        settings = asdict(self)
        for name in ("labels", "splits", "split_by"):
            del settings[name]
        swap = settings.pop("swap") or {}
        return {**swap, **settings}

    @property
    def rules(self) -> Preset:
        """The rules of the preset, or signreel's own if there is none."""
        return PRESETS[self.preset]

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
        """The settings with all that does not decide what a model is shown put back to its default."""
        default = Settings()
        shown = replace(self, image_format="jpeg", quality=default.quality, crop_size=default.crop_size, swap=None)
        if self.view in ("native", "whole"):
            shown = replace(shown, face_detector=default.face_detector)
        if self.view == "native":
            shown = replace(shown, size=default.size)
        return shown
