"""Store what a run answered for each clip that `evaluate` scored, and read it back without PyTorch.

A run is the folder that `train` writes. Its work folder has one file of answers for each split of each set.
"""

import time
from collections.abc import Callable, Collection, Iterator

import msgspec

from signreel import storage
from signreel.sets.folder import WORK_FOLDER
from signreel.sets.loading import Clips
from signreel.sets.run_record import read_run_record
from signreel.sets.shards import read_index
from signreel.storage.records import digest, read_record, write_record

_EXTENSION = ".json"


class Answer(msgspec.Struct, frozen=True, omit_defaults=True, gc=False):
    """An answer is a run's text for one clip, and how it compares with the label that the clip had at the time."""

    id: str
    signer: str | None
    label: str
    prediction: str
    confidence: float  # from 0 to 1
    errors: int  # the substitutions, deletions and insertions
    tokens: int  # how many letters, glosses or signs the label has
    # If there are errors, each token of the label with the prediction's token in its place. None stands for no token.
    pairs: tuple[tuple[str | None, str | None], ...] = ()
    top5: tuple[str, ...] = ()  # for isolated signs, the likeliest classes in order
    is_in_top5: bool = False
    was_read: bool = True  # False if the clip was rejected, or the model found nobody in it
    clip_key: str = ""  # as `clip_keys` gives it; empty for a rejected clip


class _AnswerFile(msgspec.Struct, frozen=True):
    written_at: float  # in seconds since the epoch
    answers: list[Answer]


def confidence_text(confidence: float) -> str:
    """Return a confidence as tables give it. Six significant digits keep apart those that are near 0 or 1."""
    return f"{confidence:.6g}"


def answers_folder(run: str) -> str:
    """Return the folder of all the answers that `run` has stored."""
    return storage.join(run, WORK_FOLDER, "answers")


def answers_name(clips: Clips) -> str:
    """Return the name under which a run stores its answers for one split of one set."""
    return digest(clips.folder, clips.split)


def stored_names(run: str) -> list[str]:
    """Return the name of each file of answers that `run` has."""
    files = [entry.name for entry in storage.entries(answers_folder(run))]
    return [file.removesuffix(_EXTENSION) for file in files if file.endswith(_EXTENSION)]


def _location(run: str, name: str) -> str:
    return storage.join(answers_folder(run), name + _EXTENSION)


def _read_file(run: str, name: str) -> _AnswerFile:
    stored = read_record(_location(run, name), _AnswerFile, "delete it, and evaluate again")
    return stored or _AnswerFile(0, [])


def stored_answers(run: str, name: str) -> list[Answer]:
    """Return the answers that `run` stores under `name`, or none if it has no such file."""
    return _read_file(run, name).answers


def store_answers(run: str, name: str, answers: list[Answer]) -> None:
    """Store `answers` under `name`, in place of any earlier ones."""
    write_record(_location(run, name), _AnswerFile(time.time(), answers), indent=None)


def keep_only_answers(run: str, names: Collection[str]) -> None:
    """Delete the files of answers that `run` stores under any other name than `names`."""
    storage.remove_all(answers_folder(run), lambda file: file.removesuffix(_EXTENSION) not in names)


def drop_answers(run: str, name: str, is_unwanted: Callable[[Answer], bool]) -> set[str]:
    """Take the unwanted answers out of those that `run` stores under `name`, and return their clips' ids."""
    stored = _read_file(run, name)
    dropped_ids = {answer.id for answer in stored.answers if is_unwanted(answer)}
    if dropped_ids:
        kept = [answer for answer in stored.answers if answer.id not in dropped_ids]
        write_record(_location(run, name), _AnswerFile(stored.written_at, kept), indent=None)
    return dropped_ids


def clip_keys(clips: Clips) -> Iterator[str]:
    """Yield a key for each clip, in order, which stands for its id, its footage and any scene behind it.

    A key stays the same when its set is moved, and when `curate` relabels the clip or gives it another split.
    """
    for shard in clips.shards:
        index = read_index(clips.folder, shard)
        for position, entry in enumerate(index.entries):
            yield digest(entry.id, index.row_key(position, ()))


def read_answers(run: storage.PathLike, clips: Clips) -> dict[str, Answer]:
    """Return the latest answer of `run` for each of `clips` that it was evaluated on, by the clip's id.

    Raise UsageError if `run` is not a trained run.
    """
    folder = storage.locate(run)
    read_run_record(folder)
    wanted_keys = set(clip_keys(clips))
    answers = {}
    written_at: dict[str, float] = {}
    for name in stored_names(folder):
        stored = _read_file(folder, name)
        for answer in stored.answers:
            if answer.clip_key in wanted_keys and stored.written_at >= written_at.get(answer.id, 0):
                answers[answer.id] = answer
                written_at[answer.id] = stored.written_at
    return answers
