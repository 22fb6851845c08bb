"""list.json: a benchmark without its pixels, from which `scenes --list` makes and checks it again."""

import re
from collections import defaultdict
from collections.abc import Container, Mapping
from dataclasses import dataclass, replace

from signreel.backgrounds.scene import SceneImage
from signreel.datasets.sheets import read_text
from signreel.errors import SignreelError, UsageError
from signreel.options import MOST_VARIANTS
from signreel.sets.loading import load
from signreel.sets.removals import Removals
from signreel.settings import MATTE_VERSIONS, Settings
from signreel.storage.records import DamagedRecord, parse_record, write_record
from signreel.wording import counted, some


@dataclass(frozen=True)
class Listed:
    id: str
    scene: str
    scene_sha256: str
    source_sha256: str
    result_sha256: str  # of the frames' RGB bytes, before they are encoded


@dataclass(frozen=True, kw_only=True)
class SceneList:
    format: str = "signreel scene list"
    format_version: int = 1
    settings: Settings
    versions: dict[str, str]
    variants: dict[str, list[Listed]]

    def __post_init__(self) -> None:
        if not self.settings.swap or self.settings != Settings.for_scenes(
            self.settings.swap, self.settings.image_format, self.settings.crop_size
        ).coded_as(None, self.settings.quality):
            raise ValueError("its settings are not those of scenes")
        if not 0 < len(self.variants) <= MOST_VARIANTS:
            raise ValueError(f"it must have from 1 to {MOST_VARIANTS} variants")
        for name in self.variants:
            if not re.fullmatch(r"\w[\w-]{0,79}", name):
                raise ValueError(f"{name[:80]!r} cannot be the name of a variant")

    @classmethod
    def of(cls, sets: dict[str, str]) -> "SceneList":
        """From each variant's folder."""
        variants = {}
        for name, folder in sets.items():
            clips = load(folder)
            variants[name] = [
                Listed(
                    row["id"],
                    row["scene"]["name"],
                    row["scene"]["sha256"],
                    row["source"]["sha256"],
                    row["pixels_sha256"],
                )
                for row in clips.columns("id", "scene", "source", "pixels_sha256")
            ]
        return cls(settings=clips.manifest.settings, versions=clips.manifest.versions, variants=variants)

    def save(self, location: str) -> None:
        write_record(location, self)

    @classmethod
    def read(cls, location: str) -> "SceneList":
        return cls.parse(read_text(location), location)

    @classmethod
    def parse(cls, text: str, location: str) -> "SceneList":
        try:
            return parse_record(text, cls, location)
        except SignreelError as error:
            cause = f"{location} is not a list that signreel scenes wrote ({error.__cause__!s:.200})"
            raise UsageError(cause if isinstance(error, DamagedRecord) else str(error)) from error


def with_current_matte(settings: Settings) -> Settings:
    """Return a list's settings with this release's version of its matte."""
    assert settings.swap
    return replace(settings, swap=replace(settings.swap, matte_version=MATTE_VERSIONS[settings.swap.matte]))


def matte_change(replay: SceneList) -> str | None:
    """Say how this release's matte differs from the one that the list was made with, if it does."""
    swap = replay.settings.swap
    assert swap
    ours = MATTE_VERSIONS[swap.matte]
    if swap.matte_version == ours:
        return None
    made_with = f"--list was made with version {swap.matte_version} of the {swap.matte} matte"
    return f"{made_with}, and version {ours} gives other pixels"


def check_can_replay(replay: SceneList) -> None:
    """Raise UsageError if this release cannot give the list's pixels."""
    if change := matte_change(replay):
        assert replay.settings.swap
        release = f"signreel {replay.versions.get('signreel', 'of that time'):.20}"
        for_scenes = f"add --matte {replay.settings.swap.matte} for its scenes with the new matte"
        raise UsageError(f"{change}; replay it with {release}, or {for_scenes}")


def check_has_clips(replay: SceneList, ids: Container[str], removals: Removals) -> None:
    listed = dict.fromkeys(clip.id for clips in replay.variants.values() for clip in clips)
    if lacking := [each for each in listed if each not in ids and not removals.covers_id(each)]:
        raise UsageError(f"--list has {counted(len(lacking), 'clip')} that SOURCE lacks: {some(lacking)}")


def check_scenes(
    replay: SceneList, choices: Mapping[str, Mapping[str, SceneImage]], read: Mapping[SceneImage, dict[str, str]]
) -> None:
    for name, chosen in choices.items():
        for clip in replay.variants[name]:
            if clip.id in chosen and read[chosen[clip.id]]["sha256"] != clip.scene_sha256:
                raise UsageError(f"the scene {chosen[clip.id].where} is not the image that --list was made with")


def mismatch(
    replay: SceneList, made: SceneList, choices: Mapping[str, Mapping[str, SceneImage]], removals: Removals
) -> str | None:
    """Why the result is not the listed one, if it is not. With another version of the matte, only footage counts."""
    has_same_matte = matte_change(replay) is None
    causes: defaultdict[str, dict[str, None]] = defaultdict(dict)
    for name, chosen in choices.items():
        results = {clip.id: clip for clip in made.variants.get(name, [])}
        for clip in replay.variants[name]:
            if clip.id not in chosen or removals.covers_id(clip.id):
                continue
            if (result := results.get(clip.id)) is None:
                causes["rejected"][clip.id] = None
            elif result.result_sha256 != clip.result_sha256:
                if result.source_sha256 != clip.source_sha256:
                    causes["with other footage"][clip.id] = None
                elif has_same_matte:
                    causes["with another matte"][clip.id] = None
    if not causes:
        return None
    found = "; ".join(f"{counted(len(ids), 'clip')} {cause} ({some(ids)})" for cause, ids in causes.items())
    versions = [f"{name} {was}" for name, was in replay.versions.items() if made.versions.get(name) != was]
    return f"the pixels are not the listed ones: {found}" + f"; it was made with {some(versions, 8)}" * bool(versions)
