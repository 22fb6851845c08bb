"""list.json: a benchmark without its pixels, from which `scenes --list` makes and checks it again."""

import json
import re
from dataclasses import asdict, astuple, dataclass

from signreel import storage
from signreel.errors import UsageError
from signreel.sets.folder import DATA_FOLDER, MANIFEST, SCENE_LIST, SHARD_NAME
from signreel.sets.loading import load
from signreel.settings import MOST_VARIANTS, Settings

_FORMAT, _VERSION = "signreel scene list", 1


@dataclass(frozen=True)
class Listed:
    id: str
    scene: str
    scene_sha256: str
    source_sha256: str
    result_sha256: str  # of the frames' RGB bytes, before they are encoded


@dataclass(frozen=True)
class SceneList:
    settings: Settings
    versions: dict[str, str]
    variants: dict[str, list[Listed]]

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
        return cls(clips.manifest.settings, clips.manifest.versions, variants)

    def save(self, location: str) -> None:
        fields = {"format": _FORMAT, "format_version": _VERSION, **asdict(self)}
        storage.write_bytes(location, (json.dumps(fields, indent=1) + "\n").encode())

    @classmethod
    def parse(cls, text: str, location: str) -> "SceneList":
        try:
            fields = json.loads(text)
            if fields["format"] == _FORMAT and fields["format_version"] > _VERSION:
                raise UsageError(f"{location} was written by a later signreel; upgrade to replay it")
            variants = {name: [Listed(**clip) for clip in clips] for name, clips in fields["variants"].items()}
            listed = cls(Settings.from_json(fields["settings"]), dict(fields["versions"]), variants)
            if listed.settings != Settings.for_scenes(listed.settings.swap, listed.settings.image_format):
                raise ValueError("its settings are not those of scenes")
            if not listed.settings.swap or not 0 < len(variants) <= MOST_VARIANTS:
                raise ValueError(f"it must have from 1 to {MOST_VARIANTS} variants")
            for name, clips in variants.items():
                if not re.fullmatch(r"\w[\w-]{0,79}", name):
                    raise ValueError(f"{name[:80]!r} cannot be the name of a variant")
                if not all(isinstance(value, str) for clip in clips for value in astuple(clip)):
                    raise ValueError("its ids, names and hashes must be text")
        except (ValueError, KeyError, TypeError, AttributeError, RecursionError) as error:
            raise UsageError(f"{location} is not a list that signreel scenes wrote ({error!s:.200})") from error
        return listed


def variants_in(folder: str) -> list[str]:
    """The sets in the OUT of `scenes`, listed or not and finished or not; none for any other folder."""

    def has_clips(variant: str) -> bool:
        shards = (SHARD_NAME.fullmatch(entry.name) for entry in storage.entries(storage.join(variant, DATA_FOLDER)))
        return bool(storage.find(storage.join(variant, MANIFEST))) or any(shards)

    if not storage.find(storage.join(folder, SCENE_LIST)) or storage.find(storage.join(folder, MANIFEST)):
        return []
    inside = (storage.join(folder, entry.name) for entry in storage.entries(folder) if entry.is_folder)
    return list(filter(has_clips, inside))
