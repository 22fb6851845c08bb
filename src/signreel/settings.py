"""How a set was prepared, as its manifest records it, and all that each preset changes."""

from collections.abc import Collection
from dataclasses import asdict, dataclass, fields, replace
from typing import Any, Literal

from signreel.arguments import check_choice
from signreel.errors import UsageError
from signreel.options import JPEG_QUALITY, MATTES, VIEWS, SetOptions
from signreel.wording import folded

BOXES_VIEW = "boxes"  # of a set made by `recrop`
BODY_VIEWS = ("signer", "body", "hand")  # those that signreel's own rules choose, and not a paper's
MATTE_VERSIONS = {"person": 3, "chroma": 3, "masks": 1}  # raise one with any change to its pixels

PriorKind = Literal["steadied", "plain", "min-max"]

_SETTINGS_OF = {
    ("view_box",): ("view", "size", "hand_scale", "has_hand_boxes", "size_noise", "position_noise"),
    ("crops",): ("crop_size",),
    ("frames", "crops", "motion"): ("image_format",),
    ("frames", "crops"): ("quality",),
}
_HAND_SCALE = 2.0
_SWAP_FLOW_SIDE = 160  # `scenes` stores no motion, and its mattes read it only coarsely
_FULL_SIZE = 1920  # the papers take flow on whole frames; past this it would need gigabytes


@dataclass(frozen=True)
class FaceSearch:
    stride: int
    least_frames: int
    linking: Literal["signer", "paper", "released"]  # how detections become tubes, and which is the signer's


@dataclass(frozen=True)
class Preset:
    """docs/papers.md has these side by side."""

    view: str
    face_detector: str
    prior: PriorKind
    flow_side: int
    search: FaceSearch
    face_region: int = 3  # times the face box
    side_multiple: int | None = None  # of the `whole` and `face-scale` views
    stretches_zooms: bool = False  # to a square
    falls_back_by_video: bool = False  # and takes the fallback face from every split


PRESETS = {
    None: Preset("signer", "blazeface", "steadied", 320, FaceSearch(12, 3, "signer")),
    "paper": Preset("face", "hog", "plain", _FULL_SIZE, FaceSearch(5, 1, "paper")),
    "released": Preset(
        *("face", "cnn", "min-max", _FULL_SIZE, FaceSearch(3, 3, "released")),
        face_region=4,
        side_multiple=32,
        stretches_zooms=True,
        falls_back_by_video=True,
    ),
}


def split_shares(text: str) -> dict[str, float]:
    """`80/10/10` as the shares of train, dev and test."""
    try:
        shares = dict(zip(("train", "dev", "test"), map(float, text.split("/")), strict=True))
    except ValueError:
        shares = {}
    if not shares or min(shares.values()) < 0 or round(sum(shares.values()), 6) != 100:
        forms = "percentages of train/dev/test that add up to 100, or signers as in dev=amy,test=bo+cy"
        raise UsageError(f"--splits must be {forms}, not {text!r}")
    return {name: share / 100 for name, share in shares.items()}


def named_splits(text: str) -> dict[str, str]:
    """`dev=amy,test=bo+cy` as the split of each signer, by their folded name. It is empty for percentages."""
    named: dict[str, str] = {}
    for part in text.split(",") if "=" in text else ():
        split, _, signers = part.partition("=")
        check_choice("a split in --splits", split := split.strip().lower(), ("train", "dev", "test"))
        for signer in map(folded, signers.split("+")):
            if not signer or named.setdefault(signer, split) != split:
                raise UsageError(f"--splits must give each split one or more signers of its own, not {text!r}")
    return named


@dataclass(frozen=True)
class Swap:
    """How `scenes` changed a set's backgrounds."""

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
        """Only the authors' masks make the published benchmark itself."""
        if not self.published_blend:
            return None
        return "Scene-PHOENIX" if self.matte == "masks" else "Scene-PHOENIX-style"


@dataclass(frozen=True, kw_only=True)
class Settings(SetOptions):
    """SetOptions with nothing left open."""

    view: str = PRESETS[None].view
    face_detector: str = PRESETS[None].face_detector
    swap: Swap | None = None
    has_hand_boxes: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        check_choice("--view", self.view, (*VIEWS, BOXES_VIEW))
        if self.fps is not None and not 0 < self.fps <= 1000:
            raise UsageError(f"--fps must be above 0 and at most 1000, not {self.fps}")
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
        given = {field.name: getattr(options, field.name) for field in fields(SetOptions)}
        preset = PRESETS[options.preset]
        given["view"], given["face_detector"] = (
            options.view or preset.view,
            options.face_detector or preset.face_detector,
        )
        if given["view"] == "hand":
            given["hand_scale"] = options.hand_scale or _HAND_SCALE
        return cls(**given, has_hand_boxes=has_hand_boxes)

    @classmethod
    def for_scenes(cls, swap: Swap | None, image_format: str, crop_size: int = SetOptions.crop_size) -> "Settings":
        return cls(view="native", image_format=image_format, crop_size=crop_size, swap=swap)

    def coded_as(self, image_format: str | None, quality: int | None) -> "Settings":
        """What is not given stays, as far as it can."""
        image_format = image_format or self.image_format
        kept = JPEG_QUALITY if image_format == "png" else self.quality
        return replace(self, image_format=image_format, quality=quality or kept)

    def differences(self, other: "Settings", columns: Collection[str] = ()) -> list[str]:
        """Those that change pictures, such as `size 224, not 112`, where this one has 224.

        With `columns`, a setting that none of them was made with may differ.
        """
        unused = [
            name for its, names in _SETTINGS_OF.items() if columns and set(its).isdisjoint(columns) for name in names
        ]

        def flat(settings: Settings) -> dict[str, Any]:
            named = asdict(replace(settings, labels=None, splits=None, split_by="signer"))
            return {**(named.pop("swap") or {}), **named}

        ours, theirs = flat(self), flat(other)
        return [
            "other backgrounds" if name == "backgrounds" else f"{name} {ours.get(name)}, not {theirs.get(name)}"
            for name in {**ours, **theirs}
            if ours.get(name) != theirs.get(name) and name not in unused
        ]

    @property
    def rules(self) -> Preset:
        return replace(PRESETS[None], flow_side=_SWAP_FLOW_SIDE) if self.swap else PRESETS[self.preset]

    @property
    def needs_face(self) -> bool:
        return self.view in ("face", "face-scale")

    @property
    def departs_from_preset(self) -> bool:
        is_published = (self.face_detector, self.size, self.fps) == (self.rules.face_detector, SetOptions.size, None)
        return self.preset is not None and (not is_published or self.view in ("signer", "body", "native", BOXES_VIEW))

    @property
    def preparation(self) -> "Settings":
        """Only what decides the pictures that a model is shown, with what a view ignores at its default."""
        plain = Settings()
        ignored: dict[str, Any] = {"face_detector": plain.face_detector} if self.view in ("native", "whole") else {}
        if self.view == "native":
            ignored["size"] = plain.size
        return replace(
            self, image_format="jpeg", quality=plain.quality, crop_size=plain.crop_size, swap=None, **ignored
        )
