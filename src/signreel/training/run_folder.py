"""Tell whether a run's folder holds the training that is asked for, and which of its files signreel may replace.

A run's "call" is the dict of settings that its training was started with. A model is trained once on the clips as they
are and once more for each zoom, which is a closer crop, and the run has a file of weights for each of these rounds.
"""

from collections.abc import Iterable
from typing import Any

from signreel import storage
from signreel.errors import UsageError
from signreel.reports.run_page import delete_set_results
from signreel.sets import legacy_runs
from signreel.sets.folder import REPORT
from signreel.sets.loading import Clips
from signreel.sets.removals import Removals
from signreel.sets.run_record import LANGUAGE_MODEL, RUN_CALL, RUN_RECORD, RunRecord, round_file, work_folder
from signreel.storage.records import read_cached, read_record, write_record
from signreel.wording import counted, some

TrainingCall = dict[str, Any]  # every setting that affects a run's weights, as it is read back from JSON

_NAMED_CHANGES = 4  # an error message lists at most this many changed settings


def _stored_call(run: str, new_call: TrainingCall) -> TrainingCall:
    """Return the call that `run` was started with, in a form to compare with `new_call`, or {} if it has none."""
    stored = read_record(storage.join(run, RUN_CALL), TrainingCall, "delete it, and train with --overwrite")
    return legacy_runs.with_later_settings(stored, new_call) if stored else {}


def _file_names(zooms: int, *, has_language_model: bool) -> set[str]:
    """Return the file names of the report and the weights of a run with this many `zooms`."""
    names = {round_file(count) for count in range(zooms + 1)}
    names.add(REPORT)
    if has_language_model:
        names.add(LANGUAGE_MODEL)
    return names


def _files_of_call(call: TrainingCall) -> set[str]:
    """Return the file names that `call` may write. A search for zoom ratios is assumed to zoom as often as it may."""
    ratios = call.get("ratios", [])
    zooms = call["most_zooms"] if ratios is None else len(ratios)
    return _file_names(zooms, has_language_model=bool(call.get("language_model")))


def _own_files(run: str, stored_call: TrainingCall) -> set[str]:
    """Return the names of signreel's own files in `run`, from its record if it is finished, or else from its call."""
    record = read_cached(storage.join(run, RUN_RECORD), RunRecord)
    if record:
        return _file_names(len(record.ratios), has_language_model=record.language_model is not None)
    return _files_of_call(stored_call) if stored_call else set()


def is_done(run: str, call: TrainingCall, *, overwrite: bool) -> bool:
    """Say whether `run` has finished `call`. Raise UsageError if it holds a different training, unless `overwrite`."""
    stored_call = _stored_call(run, call)
    is_finished = bool(storage.find(storage.join(run, RUN_RECORD)))
    if stored_call == call:
        return is_finished
    if (stored_call or is_finished) and not overwrite:
        changed = [name.replace("_", " ") for name in call if stored_call.get(name) != call[name]]
        named = ", ".join(changed[:_NAMED_CHANGES])
        raise UsageError(f"{run} holds a training with other settings ({named}); name another RUN, or pass --overwrite")
    return False


def check_none_removed(run: str, sets: Iterable[Clips]) -> None:
    """Refuse clips that were removed from `run`, since training would put their pictures and ids back into it."""
    removals = Removals.read(run)
    if not removals:
        return
    for clips in sets:
        rows = clips.columns("id", "signer")
        count = sum(removals.covers_signer(row["signer"]) or removals.covers_id(row["id"]) for row in rows)
        if count:
            raise UsageError(
                f"{clips.folder} still holds {counted(count, 'clip')} that signreel remove took out of {run}; "
                "remove them from the set too, or name another RUN"
            )


def begin_training(run: str, call: TrainingCall) -> None:
    """Clear out what another call left in `run`, and record this call. What this call left stays, to be resumed."""
    stored_call = _stored_call(run, call)
    if stored_call == call:
        return
    own_files = _own_files(run, stored_call)
    new_files = sorted(_files_of_call(call) - own_files)
    in_the_way = [name for name in new_files if storage.find(storage.join(run, name))]
    if in_the_way:
        raise UsageError(
            f"this training would replace {some(in_the_way)} in {run}, which signreel has no record of writing; "
            "move that away, or name another RUN"
        )
    # The order matters. If the process is killed at any point, either the record or the call still tells which old
    # files are signreel's, and no later call mistakes the half-deleted run for a finished training.
    if storage.find(storage.join(run, RUN_RECORD)):
        storage.remove(storage.join(run, RUN_CALL))
    storage.remove_tree(work_folder(run))
    delete_set_results(run)
    storage.remove_all(run, lambda name: name in own_files)
    storage.remove(storage.join(run, RUN_RECORD))
    write_record(storage.join(run, RUN_CALL), call)
