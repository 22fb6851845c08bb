"""Guards what RUN holds against a training with other settings."""

import hashlib
from typing import Any

from signreel import storage
from signreel.errors import UsageError
from signreel.reports.run_page import SET_RESULTS
from signreel.sets.folder import REPORT
from signreel.sets.run_record import RUN_CALL, RUN_RECORD, RUN_WEIGHTS, RunRecord
from signreel.storage.records import as_json, parse_record, read_record, write_record
from signreel.training.course import Experiment, work_folder
from signreel.training.examples import truncated_ids


def _call_of(record: RunRecord, experiment: Experiment) -> dict[str, Any]:
    """All that decides the weights, as JSON gives it back."""
    config = dict(record.config)
    sets = [[clips.manifest.fingerprint for clips in each] for each in (experiment.train, experiment.dev)]
    scenes = hashlib.sha256("".join(record.scenes).encode()).hexdigest()
    call = {**config.pop("schedule"), **config, "seed": experiment.args.seed, "sets": sets, "scenes": scenes}
    if truncated := truncated_ids(
        [*experiment.train, *experiment.dev]
    ):  # 0.3.0 used them, so its work cannot be taken up
        call["truncated_clips_left_out"] = len(truncated)
    return parse_record(as_json({"task": record.task, **call}), dict[str, Any], RUN_CALL)


def _stored_call(run: str) -> dict[str, Any]:
    return read_record(storage.join(run, RUN_CALL), dict[str, Any], "delete it, and train with --overwrite") or {}


def _is_done(run: str, call: dict[str, Any], *, overwrite: bool) -> bool:
    """Raises UsageError if RUN holds another training."""
    before, is_finished = _stored_call(run), storage.find(storage.join(run, RUN_RECORD))
    if before == call:
        return bool(is_finished)
    if (before or is_finished) and not overwrite:
        changed = ", ".join([name for name in call if before.get(name) != call[name]][:4]).replace("_", " ")
        raise UsageError(
            f"{run} holds a training with other settings ({changed}); name another RUN, or pass --overwrite"
        )
    return False


def _clear_stale_files(run: str, call: dict[str, Any]) -> None:
    """Clear out what another call left. What this one left stays, to be taken up."""
    if _stored_call(run) != call:
        storage.remove(storage.join(run, RUN_RECORD))
        storage.remove(storage.join(run, SET_RESULTS))
        storage.remove_all(run, lambda name: name == REPORT or bool(RUN_WEIGHTS.fullmatch(name)))
        storage.remove_tree(work_folder(run))
        write_record(storage.join(run, RUN_CALL), call)
