"""Which clips a run trains on and is measured on, and what it must remember of them."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from signreel import storage
from signreel.errors import UsageError
from signreel.options import LANDMARKS_PRESET
from signreel.sets.columns import Doubt
from signreel.sets.loading import Clips, load
from signreel.settings import Settings
from signreel.vision.boxes import mean_boxes
from signreel.wording import counted, some

NO_HANDS = "in which nobody was found signing (no hand has landmarks)"


@dataclass(frozen=True)
class Example:
    clips: Clips
    position: int
    id: str
    label: str
    frames: int
    is_truncated: bool
    lacks_hands: bool  # whether it has landmarks, and no hand among them


def _examples_of(clips: Clips) -> Iterator[Example]:
    # The doubt says what the `truncated` column does, and is in a shard's index.
    names = ["id", "label", "num_frames", "doubts"]
    has_landmarks = "landmarks" in clips.column_names
    if has_landmarks:
        names.append("hands_found")
    for position, row in enumerate(clips.columns(*names)):
        is_truncated = Doubt.TRUNCATED in row["doubts"]
        lacks_hands = has_landmarks and not any(row["hands_found"])
        yield Example(clips, position, row["id"], row["label"], row["num_frames"], is_truncated, lacks_hands)


def examples_in(sets: Iterable[Clips]) -> list[Example]:
    return [example for clips in sets for example in _examples_of(clips)]


def complete_examples(sets: Iterable[Clips]) -> list[Example]:
    """Return those that are not truncated. A truncated clip's label has signs that its frames lack."""
    return [each for each in examples_in(sets) if not each.is_truncated]


def truncated_ids(sets: Iterable[Clips]) -> list[str]:
    return [each.id for each in examples_in(sets) if each.is_truncated]


def usable_examples(sets: Iterable[Clips], *, needs_hands: bool) -> list[Example]:
    """Return the complete examples. A model that `needs_hands` has nothing to read in one that lacks them."""
    return [each for each in complete_examples(sets) if not (needs_hands and each.lacks_hands)]


def handless_ids(sets: Iterable[Clips]) -> list[str]:
    """Return the ids of the complete examples in which no hand was found."""
    return [each.id for each in complete_examples(sets) if each.lacks_hands]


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


def with_usable_clips(sets: list[Clips], role: str, *, needs_hands: bool) -> tuple[list[Clips], list[str]]:
    """Return the sets that have usable examples, and notes on the clips that are left out."""
    notes = []
    truncated = truncated_ids(sets)
    if truncated:
        notes.append(f"{counted(len(truncated), f'truncated {role} clip')} left out: {some(truncated)}")
    handless = handless_ids(sets) if needs_hands else []
    if handless:
        notes.append(f"{counted(len(handless), f'{role} clip')} left out, {NO_HANDS}: {some(handless)}")
    if not notes:
        return sets, []
    if not any(each.label.strip() for each in usable_examples(sets, needs_hands=needs_hands)):
        raise UsageError(f"there are no labelled {role} clips, with {'; '.join(notes)}")
    return [clips for clips in sets if usable_examples([clips], needs_hands=needs_hands)], notes


def scenes_in(clips: Clips) -> list[str]:
    """The hash of each clip's swapped background, if it has one."""
    return [row["scene"]["sha256"] for row in clips.columns("scene")] if "scene" in clips.column_names else []


def fallback_faces(train: Iterable[Clips]) -> list[tuple[list[int], list[float]]]:
    rows = (row for clips in train for row in clips.columns("width", "height", "face_box", "face_origin"))
    faces = (((row["width"], row["height"]), row["face_box"]) for row in rows if row["face_origin"] == "detected")
    return [(list(size), list(box)) for size, box in mean_boxes(faces).items()]
