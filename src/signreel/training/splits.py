"""Choose the clips that a run trains on and is measured on, and check that their sets suit its model."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from signreel import storage
from signreel.errors import UsageError
from signreel.sets.columns import Doubt
from signreel.sets.loading import Clips, load
from signreel.settings import Settings
from signreel.vision.boxes import mean_boxes
from signreel.wording import counted, some

PIXEL_COLUMNS = ("frames", "motion")  # the columns that a model of pixels may read, as values of --keep
NO_HANDS = "in which nobody was found signing (no hand has landmarks)"


@dataclass(frozen=True)
class Example:
    """An example is one clip of a set, with what can be known of it without decoding it."""

    clips: Clips  # the set, or the split of it, that holds the clip
    position: int  # the clip's index in `clips`
    id: str
    label: str
    frames: int
    is_truncated: bool
    lacks_hands: bool  # whether the clip has landmarks, and no hand among them


def _examples_of(clips: Clips) -> Iterator[Example]:
    # `doubts` lists the warnings about a clip. It is read instead of the `truncated` column, which says the same,
    # because it is in each shard's index.
    names = ["id", "label", "num_frames", "doubts"]
    has_landmarks = "landmarks" in clips.column_names
    if has_landmarks:
        names.append("hands_found")
    for position, row in enumerate(clips.columns(*names)):
        is_truncated = Doubt.TRUNCATED in row["doubts"]
        lacks_hands = has_landmarks and not any(row["hands_found"])
        yield Example(clips, position, row["id"], row["label"], row["num_frames"], is_truncated, lacks_hands)


def examples_in(sets: Iterable[Clips]) -> list[Example]:
    """Return every clip of `sets` as an example, in order."""
    return [example for clips in sets for example in _examples_of(clips)]


def complete_examples(sets: Iterable[Clips]) -> list[Example]:
    """Return the examples that are not truncated. A truncated clip's label has signs that its frames lack."""
    return [example for example in examples_in(sets) if not example.is_truncated]


def usable_examples(sets: Iterable[Clips], *, needs_hands: bool) -> list[Example]:
    """Return the complete examples, leaving out those without hands if the model `needs_hands`."""
    return [example for example in complete_examples(sets) if not (needs_hands and example.lacks_hands)]


def truncated_ids(sets: Iterable[Clips]) -> list[str]:
    """Return the ids of the truncated clips."""
    return [example.id for example in examples_in(sets) if example.is_truncated]


def handless_ids(sets: Iterable[Clips]) -> list[str]:
    """Return the ids of the complete examples in which no hand was found."""
    return [example.id for example in complete_examples(sets) if example.lacks_hands]


def check_has_column(clips: Clips, column: str, purpose: str, way_out: str = "") -> None:
    """Refuse a set that lacks `column`. `purpose` is a phrase like "a model needs", and `way_out` is more advice."""
    if column not in clips.column_names:
        advice = f"prepare it again with {column} in --keep{way_out}"
        raise UsageError(f"{clips.folder} has no {column}, which {purpose}; {advice}")


def check_has_landmarks(clips: Clips) -> None:
    """Refuse a set without landmarks. Its frames may have any crop, as landmarks are in the original video's pixels."""
    check_has_column(clips, "landmarks", "the landmarks preset needs")


def check_has_view(clips: Clips, settings: Settings, others: str) -> None:
    """Refuse a set whose frames are missing, or were not prepared with `settings`.

    `others` ends the message by saying which clips have those settings, as in "this run's clips were".
    """
    way_out = ", or use --preset landmarks" if "landmarks" in clips.column_names else ""
    check_has_column(clips, "frames", "a model needs", way_out)
    if changes := clips.manifest.settings.preparation.differences(settings.preparation):
        raise UsageError(f"{clips.folder} was prepared with {'; '.join(changes)} as {others}")


def check_share_view(sets: list[Clips]) -> None:
    """Refuse `sets` unless all have frames that were prepared alike."""
    for clips in sets:
        check_has_view(clips, sets[0].manifest.settings, f"{sets[0].folder} was")


def framing_notes(sets: Iterable[Clips], view_version: int, others: str) -> list[str]:
    """Return a note if any set's frames were cropped by a version of signreel's method other than `view_version`.

    This is not an error, because an older version's cropping cannot be reproduced. `others` says, for the note, which
    clips have `view_version`.
    """
    if all(clips.manifest.view_version == view_version for clips in sets):
        return []
    return [f"clips are framed by another version of signreel than {others}, which may cost accuracy"]


def _split_names(clips: Clips) -> set[str]:
    return {shard.split for shard in clips.shards}


def _own_dev_splits(folders: list[str]) -> list[Clips]:
    """Return the `dev` split of each of the training sets that has one."""
    dev_sets = [load(folder, "dev") for folder in folders if "dev" in _split_names(load(folder))]
    if not dev_sets:
        raise UsageError("there are no dev clips to choose the best epoch by; give --dev SET, or prepare with --splits")
    return dev_sets


def _given_dev_splits(dev: storage.Paths, training_folders: list[str]) -> list[Clips]:
    """Return the `dev` split of each set given as --dev.

    A set whose only split has another name is used whole, unless it is also a training set.
    """
    dev_sets = []
    for whole in map(load, storage.listed(dev)):
        splits = _split_names(whole)
        if "dev" in splits or len(splits) > 1:
            dev_sets.append(load(whole.folder, "dev"))
        elif whole.folder not in training_folders:
            dev_sets.append(whole)
    if not dev_sets:
        advice = "--dev must name another set, or one with a dev split"
        raise UsageError(f"there are no dev clips to choose the best epoch by; {advice}")
    return dev_sets


def train_and_dev(sets: storage.Paths, dev: storage.Paths) -> tuple[list[Clips], list[Clips]]:
    """Return the `train` split of each of `sets`, and the dev clips by which the best epoch is chosen."""
    folders = list(dict.fromkeys(storage.locate(name) for name in storage.listed(sets)))
    if not folders:
        raise UsageError("name at least one SET to train on")
    train_sets = [load(folder, "train") for folder in folders]
    dev_sets = _given_dev_splits(dev, folders) if dev else _own_dev_splits(folders)
    if not any(row["label"].strip() for clips in dev_sets for row in clips.columns("label")):
        raise UsageError("the dev clips have no labels")
    return train_sets, dev_sets


def with_usable_clips(sets: list[Clips], role: str, *, needs_hands: bool) -> tuple[list[Clips], list[str]]:
    """Return the sets that have usable examples, and notes on the clips left out. `role` is "training" or "dev"."""
    notes = []
    truncated = truncated_ids(sets)
    if truncated:
        notes.append(f"{counted(len(truncated), f'truncated {role} clip')} left out: {some(truncated)}")
    handless = handless_ids(sets) if needs_hands else []
    if handless:
        notes.append(f"{counted(len(handless), f'{role} clip')} left out, {NO_HANDS}: {some(handless)}")
    if not notes:
        return sets, []
    if not any(example.label.strip() for example in usable_examples(sets, needs_hands=needs_hands)):
        raise UsageError(f"there are no labelled {role} clips, with {'; '.join(notes)}")
    return [clips for clips in sets if usable_examples([clips], needs_hands=needs_hands)], notes


def scenes_in(clips: Clips) -> list[str]:
    """Return the hash of each clip's swapped background, or nothing if the set has no such backgrounds."""
    if "scene" not in clips.column_names:
        return []
    return [row["scene"]["sha256"] for row in clips.columns("scene")]


def mean_faces(sets: Iterable[Clips]) -> list[tuple[list[int], list[float]]]:
    """Return each frame size in `sets`, with the mean box of the faces that were detected in frames of that size."""
    faces = []
    for clips in sets:
        for row in clips.columns("width", "height", "face_box", "face_origin"):
            if row["face_origin"] == "detected":
                faces.append(((row["width"], row["height"]), row["face_box"]))
    return [(list(size), list(box)) for size, box in mean_boxes(faces).items()]
