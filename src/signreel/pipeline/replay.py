"""Checks a run of `scenes` against the list that it replays."""

from collections import defaultdict
from collections.abc import Container, Mapping

from signreel.backgrounds.choosing import Choices
from signreel.backgrounds.scene import SceneImage
from signreel.backgrounds.scene_list import SceneList
from signreel.errors import UsageError
from signreel.sets.columns import StoredScene
from signreel.sets.fates import Removals
from signreel.wording import counted, some


def check_has_clips(replay: SceneList, ids: Container[str], removals: Removals) -> None:
    listed = dict.fromkeys(clip.id for clips in replay.variants.values() for clip in clips)
    if lacking := [each for each in listed if each not in ids and not removals.covers(each, None)]:
        raise UsageError(f"--list has {counted(len(lacking), 'clip')} that SOURCE lacks: {some(lacking)}")


def check_scenes(replay: SceneList, choices: dict[str, Choices], read: Mapping[SceneImage, StoredScene]) -> None:
    for name, chosen in choices.items():
        for clip in replay.variants[name]:
            if clip.id in chosen and read[chosen[clip.id]]["sha256"] != clip.scene_sha256:
                raise UsageError(f"the scene {chosen[clip.id].where} is not the image that --list was made with")


def mismatch(replay: SceneList, made: SceneList, choices: dict[str, Choices], removals: Removals) -> str | None:
    """Why the result is not the listed one, if it is not."""
    causes: defaultdict[str, dict[str, None]] = defaultdict(dict)
    for name, chosen in choices.items():
        results = {clip.id: clip for clip in made.variants.get(name, [])}
        for clip in replay.variants[name]:
            if clip.id not in chosen or removals.covers(clip.id, None):
                continue
            if (result := results.get(clip.id)) is None:
                causes["rejected"][clip.id] = None
            elif result.result_sha256 != clip.result_sha256:
                same_source = result.source_sha256 == clip.source_sha256
                causes["with another matte" if same_source else "with other footage"][clip.id] = None
    if not causes:
        return None
    found = "; ".join(f"{counted(len(ids), 'clip')} {cause} ({some(ids)})" for cause, ids in causes.items())
    versions = [f"{name} {was}" for name, was in replay.versions.items() if made.versions.get(name) != was]
    return f"the pixels are not the listed ones: {found}" + f"; it was made with {some(versions, 8)}" * bool(versions)
