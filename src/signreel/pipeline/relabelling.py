"""Give clips the label that `curate --label-from` names: the texts on a tier, or a column of their `extra`."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import count

from signreel.datasets.annotations.tiers import matches
from signreel.datasets.cells import cell_text
from signreel.datasets.record import ClipRecord, as_extra, as_name
from signreel.errors import UsageError
from signreel.sets.columns import Row
from signreel.sets.kinds.annotations import TimedAnnotation
from signreel.wording import counted, some

COLUMNS_READ = ("annotations", "times")

_OLD_LABEL = "source_label"
_MOST_NAMES_SHOWN = 20


def relabelled(records: Sequence[ClipRecord], rows: Sequence[Row], name: str) -> tuple[list[ClipRecord], list[str]]:
    """Return the records with their labels from `name`, and notes. Each of the `rows` may have the COLUMNS_READ."""
    tiers = dict.fromkeys(record["tier"] for row in rows for record in row.get("annotations") or ())
    extras = [json.loads(record.extra) for record in records]
    keys = dict.fromkeys(key for extra in extras for key in extra)
    chosen_tiers = {tier for tier in tiers if matches(name, tier)}
    key = name if name in keys else next((key for key in keys if key.casefold() == name.casefold()), None)
    if not chosen_tiers and key is None:
        raise _unknown_name(name, list(tiers), list(keys))

    old_label_key = next(key for key in _old_label_keys() if key not in keys)
    result = []
    for record, row, extra in zip(records, rows, extras, strict=True):
        label = ""
        if _has_any(chosen_tiers, row):
            label = _text_on(chosen_tiers, row)
        elif key is not None:
            label = _text_in(extra, key, record.id)
        result.append(replace(record, label=label, extra=as_extra(extra | {old_label_key: record.label})))

    notes = [f"the labels are from {name!r}, and the old ones are in extra as {old_label_key!r}"]
    if unlabelled := [record.id for record in result if not record.label]:
        advice = "to leave them out, add --where \"label != ''\""
        notes.append(f"{counted(len(unlabelled), 'clip')} got no label ({some(unlabelled)}); {advice}")
    return result, notes


def _old_label_keys() -> Iterator[str]:
    yield _OLD_LABEL
    yield from (f"{_OLD_LABEL}_{number}" for number in count(2))


def _has_any(tiers: set[str], row: Row) -> bool:
    return any(record["tier"] in tiers for record in row.get("annotations") or ())


def _text_on(tiers: set[str], row: Row) -> str:
    """Join the texts that a clip has on the `tiers`, in time order. A sign on both hands' tiers counts once.

    An annotation counts if it overlaps the clip's frames by half of the shorter of the two. So a neighbour that reaches
    a little into the clip does not, and a sentence of which the clip is one sign does.
    """
    times = row["times"]
    start = times[0]
    end = times[-1] + (times[-1] - start) / max(len(times) - 1, 1)  # the last frame lasts as long as the others
    texts = {}
    for annotation in (TimedAnnotation(**record) for record in row["annotations"]):
        shared_seconds = min(annotation.end, end) - max(annotation.start, start)
        shorter_seconds = min(annotation.end - annotation.start, end - start)
        if annotation.tier in tiers and annotation.text and shared_seconds >= shorter_seconds / 2:
            texts[annotation.start, annotation.end, annotation.text] = annotation.text
    return " ".join(texts.values())


def _text_in(extra: dict[str, object], key: str, clip_id: str) -> str:
    try:
        return as_name(cell_text(extra.get(key), "label"))
    except ValueError as error:
        raise UsageError(f"--label-from {key!r}, in the clip {clip_id!r}: {error}") from error


def _unknown_name(name: str, tiers: list[str], keys: list[str]) -> UsageError:
    choices = []
    if tiers:
        choices.append(f"the tiers are {some(tiers, _MOST_NAMES_SHOWN)}")
    if keys:
        choices.append(f"the columns of extra are {some(keys, _MOST_NAMES_SHOWN)}")
    offer = "; ".join(choices) or "SET has neither"
    return UsageError(f"--label-from {name!r} is no tier and no column of extra; {offer}")
