"""Guards what RUN holds against a training with other settings."""

import hashlib
import json
from typing import Any

from signreel import storage
from signreel.errors import UsageError
from signreel.reports.run_page import EXHIBITS
from signreel.sets.folder import REPORT
from signreel.sets.run_record import (
    RUN_CALL,
    RUN_RECORD,
    RUN_WEIGHTS,
    RunRecord,
)
from signreel.training.course import Course, work_folder
from signreel.training.examples import truncated_ids


def call_of(record: RunRecord, course: Course) -> dict[str, Any]:
    """All that decides the weights, as JSON gives it back."""
    recipe = dict(record.recipe)
    sets = [[clips.manifest.fingerprint for clips in each] for each in (course.train, course.dev)]
    scenes = hashlib.sha256("".join(record.scenes).encode()).hexdigest()
    call = {**recipe.pop("schedule"), **recipe, "seed": course.lesson.seed, "sets": sets, "scenes": scenes}
    if truncated := truncated_ids([*course.train, *course.dev]):  # 0.3.0 used them, so its work cannot be taken up
        call["truncated_clips_left_out"] = len(truncated)
    return json.loads(json.dumps({"task": record.task, **call}))


def is_done(run: str, call: dict[str, Any], *, overwrite: bool) -> bool:
    """Raises UsageError if RUN holds another training."""
    location, is_finished = storage.join(run, RUN_CALL), storage.find(storage.join(run, RUN_RECORD))
    before = json.loads(storage.read_bytes(location)) if storage.find(location) else {}
    if before == call:
        return bool(is_finished)
    if (before or is_finished) and not overwrite:
        changed = ", ".join([name for name in call if before.get(name) != call[name]][:4]).replace("_", " ")
        raise UsageError(
            f"{run} holds a training with other settings ({changed}); name another RUN, or pass --overwrite"
        )
    return False


def make_room(run: str, call: dict[str, Any]) -> None:
    """Clear out what another call left. What this one left stays, to be taken up."""
    location, content = storage.join(run, RUN_CALL), json.dumps(call).encode()
    if not storage.find(location) or storage.read_bytes(location) != content:
        storage.remove(storage.join(run, RUN_RECORD))
        storage.remove(storage.join(run, EXHIBITS))
        storage.remove_all(run, lambda name: name == REPORT or bool(RUN_WEIGHTS.fullmatch(name)))
        storage.remove_tree(work_folder(run))
        storage.write_bytes(location, content)
