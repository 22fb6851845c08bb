"""Which clips a run trains on and is measured on, and what it must remember of them."""

from collections.abc import Iterable
from dataclasses import dataclass

from signreel import storage
from signreel.errors import UsageError
from signreel.options import LANDMARKS_PRESET
from signreel.sets.columns import Doubt
from signreel.sets.loading import Clips, load
from signreel.settings import Settings
from signreel.vision.boxes import mean_boxes
from signreel.wording import counted, some


@dataclass(frozen=True)
class Example:
    clips: Clips
    position: int
    id: str
    label: str
    frames: int
    is_truncated: bool


def examples_in(sets: Iterable[Clips]) -> list[Example]:
    # The doubt says what the `truncated` column does, and is in a shard's index.
    return [
        Example(clips, position, row["id"], row["label"], row["num_frames"], Doubt.TRUNCATED in row["doubts"])
        for clips in sets
        for position, row in enumerate(clips.columns("id", "label", "num_frames", "doubts"))
    ]


def complete_examples(sets: Iterable[Clips]) -> list[Example]:
    """Those that training uses. A truncated clip's label has signs that its frames lack."""
    return [each for each in examples_in(sets) if not each.is_truncated]


def truncated_ids(sets: Iterable[Clips]) -> list[str]:
    return [each.id for each in examples_in(sets) if each.is_truncated]


def check_has_column(clips: Clips, column: str, purpose: str, way_out: str = "") -> None:
    if column not in clips.column_names:
        advice = f"prepare it again with {column} in --keep{way_out}"
        raise UsageError(f"{clips.folder} has no {column}, which {purpose}; {advice}")


def check_has_view(clips: Clips, settings: Settings, others: str) -> None:
    """For a model of pixels, whose other clips were prepared with `settings`."""
    way_out = f", or use --preset {LANDMARKS_PRESET}" * ("landmarks" in clips.column_names)
    check_has_column(clips, "frames", "a model needs", way_out)
    if changes := clips.manifest.settings.preparation.differences(settings.preparation):
        raise UsageError(f"{clips.folder} was prepared with {'; '.join(changes)} as {others}")


def check_share_view(sets: list[Clips]) -> None:
    for clips in sets:
        check_has_view(clips, sets[0].manifest.settings, f"{sets[0].folder} was")


def framing_notes(sets: Iterable[Clips], view_version: int, others: str) -> list[str]:
    """A note, if any of the sets has another version's view. It is no error, since that view cannot be made again."""
    if all(clips.manifest.view_version == view_version for clips in sets):
        return []
    return [f"clips are framed by another version of signreel than {others}, which may cost accuracy"]


def _splits_of(clips: Clips) -> list[str]:
    return list(dict.fromkeys(shard.split for shard in clips.shards))


def train_and_dev(sets: storage.Paths, dev: storage.Paths) -> tuple[list[Clips], list[Clips]]:
    """Each set's `train` split; and the `dev` split, or the only split, of each of `dev`, or else those of `sets`."""
    folders = list(dict.fromkeys(map(storage.locate, storage.listed(sets))))
    if not folders:
        raise UsageError("name at least one SET to train on")
    train, held_out = [load(folder, "train") for folder in folders], []
    for whole in map(load, storage.listed(dev) or folders):
        if "dev" in (splits := _splits_of(whole)) or (dev and len(splits) > 1):
            held_out.append(load(whole.folder, "dev"))
        elif dev and (whole.folder not in folders):
            held_out.append(whole)
    if not held_out:
        advice = (
            "--dev must name another set, or one with a dev split"
            if dev
            else "give --dev SET, or prepare with --splits"
        )
        raise UsageError(f"there are no dev clips to choose the best epoch by; {advice}")
    if not any(row["label"].strip() for clips in held_out for row in clips.columns("label")):
        raise UsageError("the dev clips have no labels")
    return train, held_out


def with_complete_clips(sets: list[Clips], role: str) -> tuple[list[Clips], list[str]]:
    """The sets that have more than truncated clips, and a note on such clips, if there are any."""
    if not (ids := truncated_ids(sets)):
        return sets, []
    note = f"{counted(len(ids), f'truncated {role} clip')} left out: {some(ids)}"
    if not any(each.label.strip() for each in complete_examples(sets)):
        raise UsageError(f"there are no labelled {role} clips, with {note}")
    return [clips for clips in sets if complete_examples([clips])], [note]


def _decoded(clips: Clips) -> dict[str, str]:
    rows = clips.columns("id", "source", "truncated")
    return {row["source"]["sha256"]: row["id"] for row in rows if not row["truncated"]}


def leaks(train: list[Clips], dev: list[Clips]) -> list[str]:
    """A note, if dev clips are training clips too. Several sets make that easy."""
    trained = {sha256 for clips in train for sha256 in _decoded(clips)}
    shared = [clip_id for clips in dev for sha256, clip_id in _decoded(clips).items() if sha256 in trained]
    return [f"dev figures flatter it, since it also trains on {some(shared)}"] if shared else []


def scenes_in(clips: Clips) -> list[str]:
    """The hash of each clip's swapped background, if it has one."""
    return [row["scene"]["sha256"] for row in clips.columns("scene")] if "scene" in clips.column_names else []


def fallback_faces(train: Iterable[Clips]) -> list[tuple[list[int], list[float]]]:
    rows = (row for clips in train for row in clips.columns("width", "height", "face_box", "face_origin"))
    faces = (((row["width"], row["height"]), row["face_box"]) for row in rows if row["face_origin"] == "detected")
    return [(list(size), list(box)) for size, box in mean_boxes(faces).items()]
