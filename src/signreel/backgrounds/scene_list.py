"""Write, read and check list.json, with which a benchmark of swapped backgrounds can be shared without its pixels.

The `scenes` command cuts the signer out with a matte, and puts a scene, which is a new background, behind them. Each
copy of the corpus that it makes in this way is a variant, and is stored as a set.

The list records each clip's scene in each variant, with hashes of the inputs and of the result. Replaying a list means
making the same sets again from one's own copies of the corpus and the scenes, as `scenes --list` does. A parameter that
is called `replay` is the list that is being replayed.
"""

import re
from collections import defaultdict
from collections.abc import Container, Iterator, Mapping
from dataclasses import dataclass, replace
from itertools import chain

from signreel.backgrounds.scene import SceneImage
from signreel.datasets.sheets import read_text
from signreel.errors import SignreelError, UsageError
from signreel.options import MOST_VARIANTS
from signreel.sets.loading import Clips, load
from signreel.sets.removals import Removals
from signreel.settings import MATTE_VERSIONS, Settings, Swap
from signreel.storage.records import DamagedRecord, parse_record, write_record
from signreel.wording import counted, some

_VARIANT_NAME = re.compile(r"\w[\w-]{0,79}")  # strict, since it becomes a folder's name and the list is untrusted
_MOST_VERSIONS_NAMED = 8

_ChoicesByVariant = Mapping[str, Mapping[str, SceneImage]]  # for each variant's name, each clip's scene by its id


@dataclass(frozen=True)
class Listed:
    """What the list says of one clip in one variant."""

    id: str
    scene: str  # the scene's name in its collection
    scene_sha256: str  # the hash of the scene's file
    source_sha256: str  # the hash of the footage that the clip was decoded from
    result_sha256: str  # the hash of the new frames' RGB bytes, before they were encoded


@dataclass(frozen=True, kw_only=True)
class SceneList:
    """The content of a list.json."""

    format: str = "signreel scene list"
    format_version: int = 1
    settings: Settings
    versions: dict[str, str]  # the versions of signreel and of the libraries that the sets were made with
    variants: dict[str, list[Listed]]

    def __post_init__(self) -> None:
        if not _are_settings_of_scenes(self.settings):
            raise ValueError("its settings are not those of scenes")
        if not 0 < len(self.variants) <= MOST_VARIANTS:
            raise ValueError(f"it must have from 1 to {MOST_VARIANTS} variants")
        for name in self.variants:
            if not _VARIANT_NAME.fullmatch(name):
                raise ValueError(f"{name[:80]!r} cannot be the name of a variant")

    @property
    def swap(self) -> Swap:
        """The settings with which the backgrounds were swapped."""
        assert self.settings.swap
        return self.settings.swap

    @classmethod
    def of(cls, sets: dict[str, str]) -> "SceneList":
        """Build the list for the sets that `scenes` has made. `sets` gives the folder of each variant by its name."""
        variants = {}
        for name, folder in sets.items():
            clips = load(folder)
            variants[name] = list(_listed_clips(clips))
        manifest = clips.manifest  # all the variants have the same settings and versions
        return cls(settings=manifest.settings, versions=manifest.versions, variants=variants)

    @classmethod
    def read(cls, location: str) -> "SceneList":
        """Read a list.json, or raise UsageError."""
        return cls.parse(read_text(location), location)

    @classmethod
    def parse(cls, text: str, location: str) -> "SceneList":
        """Parse the `text` of the list.json at `location`, or raise UsageError."""
        try:
            return parse_record(text, cls, location)
        except DamagedRecord as error:
            cause = f"{error.__cause__!s:.200}"
            raise UsageError(f"{location} is not a list that signreel scenes wrote ({cause})") from error
        except SignreelError as error:  # a later release of signreel wrote the list
            raise UsageError(str(error)) from error

    def save(self, location: str) -> None:
        """Write the list as a JSON file."""
        write_record(location, self)


def _are_settings_of_scenes(settings: Settings) -> bool:
    """Return whether `scenes` could have made a set with these settings."""
    if not settings.swap:
        return False
    of_scenes = Settings.for_scenes(settings.swap, settings.image_format, settings.crop_size)
    return settings == of_scenes.coded_as(None, settings.quality)


def _listed_clips(clips: Clips) -> Iterator[Listed]:
    for row in clips.columns("id", "scene", "source", "pixels_sha256"):
        yield Listed(
            id=row["id"],
            scene=row["scene"]["name"],
            scene_sha256=row["scene"]["sha256"],
            source_sha256=row["source"]["sha256"],
            result_sha256=row["pixels_sha256"],
        )


def with_current_matte(settings: Settings) -> Settings:
    """Return a copy of a list's settings, with the matte's version changed to the one in this release of signreel."""
    assert settings.swap
    swap = replace(settings.swap, matte_version=MATTE_VERSIONS[settings.swap.matte])
    return replace(settings, swap=swap)


def matte_change(replay: SceneList) -> str | None:
    """Say how this release's matte differs from the one that the list was made with, or return None if it does not."""
    swap = replay.swap
    current_version = MATTE_VERSIONS[swap.matte]
    if swap.matte_version == current_version:
        return None
    return (
        f"--list was made with version {swap.matte_version} of the {swap.matte} matte, "
        f"and version {current_version} gives other pixels"
    )


def check_can_replay(replay: SceneList) -> None:
    """Raise UsageError if this release of signreel cannot reproduce the pixels that the list was made with."""
    if change := matte_change(replay):
        release = replay.versions.get("signreel", "of that time")
        raise UsageError(
            f"{change}; replay it with signreel {release:.20}, "
            f"or add --matte {replay.swap.matte} for its scenes with the new matte"
        )


def check_has_clips(replay: SceneList, ids: Container[str], removals: Removals) -> None:
    """Raise UsageError if the list has clips that are not among the corpus's `ids` and not in `removals`."""
    listed_ids = dict.fromkeys(clip.id for clip in chain.from_iterable(replay.variants.values()))
    lacking = [clip_id for clip_id in listed_ids if clip_id not in ids and not removals.covers_id(clip_id)]
    if lacking:
        raise UsageError(f"--list has {counted(len(lacking), 'clip')} that SOURCE lacks: {some(lacking)}")


def check_scenes(replay: SceneList, choices: _ChoicesByVariant, stored: Mapping[SceneImage, dict[str, str]]) -> None:
    """Raise UsageError if a chosen scene is not the listed image. `stored` has each scene's `scene` column."""
    for name, chosen in choices.items():
        for clip in replay.variants[name]:
            scene = chosen.get(clip.id)
            if scene and stored[scene]["sha256"] != clip.scene_sha256:
                raise UsageError(f"the scene {scene.where} is not the image that --list was made with")


def mismatch(replay: SceneList, made: SceneList, choices: _ChoicesByVariant, removals: Removals) -> str | None:
    """Say how the sets that were `made` differ from those of the list that was replayed, or return None if they do not.

    Only the clips in `choices` are compared, and clips in `removals` are skipped.
    """
    has_same_matte = matte_change(replay) is None
    ids_by_difference = defaultdict(list)
    for name, chosen in choices.items():
        made_by_id = {clip.id: clip for clip in made.variants.get(name, [])}
        for listed in replay.variants[name]:
            if listed.id not in chosen or removals.covers_id(listed.id):
                continue
            if difference := _difference(listed, made_by_id.get(listed.id), has_same_matte):
                ids_by_difference[difference].append(listed.id)
    if not ids_by_difference:
        return None

    findings = []
    for difference, ids in ids_by_difference.items():
        distinct_ids = dict.fromkeys(ids)  # a clip may differ in several variants
        findings.append(f"{counted(len(distinct_ids), 'clip')} {difference} ({some(distinct_ids)})")
    other_versions = [
        f"{package} {version}" for package, version in replay.versions.items() if made.versions.get(package) != version
    ]
    if other_versions:
        findings.append(f"it was made with {some(other_versions, _MOST_VERSIONS_NAMED)}")
    return f"the pixels are not the listed ones: {'; '.join(findings)}"


def _difference(listed: Listed, made: Listed | None, has_same_matte: bool) -> str | None:
    """Say how one clip differs from the list, if it does. Different pixels are expected if the matte has changed."""
    if made is None:
        return "rejected"
    if made.result_sha256 == listed.result_sha256:
        return None
    if made.source_sha256 != listed.source_sha256:
        return "with other footage"
    return "with another matte" if has_same_matte else None
