"""Filter, count and sort the clips for the page. All of it goes by the clips' values as the table corrects them."""

import heapq
from collections.abc import Callable, Mapping
from functools import reduce
from typing import Any, Literal, NamedTuple

import msgspec
import numpy as np
import pyarrow as pa
from cachetools import LRUCache

from signreel.errors import UsageError
from signreel.review.catalog import Catalog
from signreel.review.decisions import Decisions, Status
from signreel.review.names import Names, natural_key, ranks_of, searchable
from signreel.review.queues import Queue
from signreel.sets import query
from signreel.sets.answers import Answer
from signreel.sets.folder import split_order

_MOST_CHOICES = 200
_MOST_COMPLETIONS = 20
_MOST_CONDITION_SECONDS = 10
_KEPT_RESULTS = 16  # how many orders, and how many answers to conditions and searches, are kept
_ANSWER_SORTS = ("confidence", "errors")


class View(msgspec.Struct, frozen=True):
    """A view says which clips are listed, and in what order. A clip must have one of the values of each filter."""

    label: tuple[str, ...] = ()
    signer: tuple[str, ...] = ()
    split: tuple[str, ...] = ()
    doubt: tuple[str, ...] = ()
    status: tuple[Literal["unseen", "proposed", "kept", "dropped", "changed"], ...] = ()
    text: str = ""
    where: str = ""
    queue: str = ""
    item: int | None = None
    sort: str = ""
    group: Literal["", "label"] = ""
    snapshot: str = ""  # while this stays the same, so does the order, whatever is decided meanwhile


class Listing(NamedTuple):
    """A listing is the clips of a view at one moment."""

    positions: np.ndarray
    groups: list[tuple[str, int]]  # if the view is grouped, each label with its number of clips, in order


class Views:
    """Answers for any view of one catalog."""

    def __init__(
        self, catalog: Catalog, decisions: Decisions, queues: Mapping[str, Queue], answers: Mapping[str, Answer]
    ) -> None:
        self._catalog = catalog
        self._decisions = decisions
        self._queues = queues
        self._answers = answers
        self._listings = LRUCache[View, Listing](_KEPT_RESULTS)
        self._matches = LRUCache[tuple[str, str, int], np.ndarray](_KEPT_RESULTS)
        self.sorts = list(dict.fromkeys([*catalog.sorts, *(_ANSWER_SORTS if answers else ())]))

    def listing(self, view: View) -> Listing:
        """Return the view's clips in order."""
        if view in self._listings:
            return self._listings[view]
        positions = self._in_queue(view) if view.queue else np.arange(len(self._catalog))
        is_listed = _all_of(*self._filters(view).values())
        positions = self._sorted(positions[is_listed[positions]], view.sort)
        listing = self._grouped(positions) if view.group else Listing(positions, [])
        if view.snapshot:
            self._listings[view] = listing
        return listing

    def _in_queue(self, view: View) -> np.ndarray:
        if view.queue not in self._queues:
            raise UsageError(f"there is no queue named {view.queue[:80]!r}")
        queue = self._queues[view.queue]
        if view.item is None:
            return queue.subjects
        is_known = 0 <= view.item < len(queue.items)
        return np.array(queue.items[view.item].subjects if is_known else [], np.int64)

    def _filters(self, view: View) -> dict[str, np.ndarray]:
        """Return which clips pass each of the view's filters, by the filter's name."""
        filters = {"shown": self._decisions.is_shown}
        for column, names in self._decisions.names.items():
            if chosen := getattr(view, column):
                filters[column] = names.among(chosen)
        for name, choices in (("doubt", self._doubts()), ("status", self._statuses())):
            if chosen := getattr(view, name):
                nobody = np.zeros(len(self._catalog), bool)
                filters[name] = reduce(np.logical_or, (choices.get(choice, nobody) for choice in chosen))
        if text := view.text.strip():
            filters["text"] = self._matching(self._decisions.containing, text)
        if where := view.where.strip():
            filters["where"] = self._matching(self._meeting, where)
        if view.queue:
            filters["queue"] = np.zeros(len(self._catalog), bool)
            filters["queue"][self._in_queue(view)] = True
        return filters

    def _doubts(self) -> dict[str, np.ndarray]:
        has_any = reduce(np.logical_or, self._catalog.doubts.values(), np.zeros(len(self._catalog), bool))
        return {"any": has_any, "none": ~has_any, **dict(sorted(self._catalog.doubts.items()))}

    def _statuses(self) -> dict[str, np.ndarray]:
        choices = {status.name.lower(): self._decisions.statuses == status for status in Status}
        return choices | {"unseen": ~self._decisions.is_seen, "changed": self._decisions.is_changed}

    def _matching(self, match: Callable[[str], np.ndarray], text: str) -> np.ndarray:
        """Return `match(text)`. The page asks for a view's clips and its counts apart, so the result is kept."""
        key = (match.__name__, text, self._decisions.version)
        if key not in self._matches:
            self._matches[key] = match(text)
        return self._matches[key]

    def _meeting(self, where: str) -> np.ndarray:
        """Say of each clip whether it meets a condition. Only the columns that the condition names are read."""
        columns = [column for column in self._catalog.columns.values() if column.name != "extra"]
        named = {column.name for column in query.named_in(where, columns)}
        arrays = {}
        for column in columns:
            if column.name not in named:
                arrays[column.name] = pa.nulls(len(self._catalog))
            elif column.name in self._decisions.names:
                arrays[column.name] = self._corrected_array(column.name)
            else:
                arrays[column.name] = self._catalog.array(column.name)
        table = query.as_table(arrays, self._catalog.extra_fields)

        # A condition could otherwise quote a removed clip's values in its error.
        is_shown = self._decisions.is_shown
        answers = query.evaluate_table(where, table.filter(is_shown), _MOST_CONDITION_SECONDS)
        meets = np.zeros(len(self._catalog), bool)
        meets[is_shown] = answers.fill_null(False).to_numpy()
        return meets

    def _corrected_array(self, column: str) -> pa.Array:
        names = self._decisions.names[column]
        values = [name or None for name in names.names] if column == "signer" else names.names
        return pa.array(values, pa.string()).take(names.codes)

    def _sorted(self, positions: np.ndarray, sort: str) -> np.ndarray:
        """Sort by a column, which has `-` in front for descending order. Clips with no value come last."""
        if not sort:
            return positions
        ranks = self._ranks(sort.removeprefix("-"))[positions]
        return positions[np.lexsort((-ranks if sort.startswith("-") else ranks, ranks < 0))]

    def _ranks(self, sort: str) -> np.ndarray:
        if sort not in self.sorts:
            raise UsageError(f"the clips cannot be sorted by {sort[:80]!r}")
        if sort == "split":
            names = self._decisions.names[sort]
            return ranks_of(list(map(split_order, names.names)))[names.codes]
        if sort in self._decisions.names:
            names = self._decisions.names[sort]
            return np.where(names.among([""]), -1, names.ranks()[names.codes])
        if sort in self._catalog.sorts:
            return self._catalog.ranks(sort)
        return ranks_of([self._answered(sort, position) for position in range(len(self._catalog))])

    def _answered(self, field: str, position: int) -> float | None:
        answer = self._answers.get(self._catalog.entries[position].id)
        return getattr(answer, field) if answer else None

    def sort_text(self, sort: str, position: int) -> str:
        """Return a clip's value for a sort, in a few words."""
        sort = sort.removeprefix("-")
        if sort in self._decisions.names:
            return self._decisions.names[sort][position]
        if sort in self._catalog.sorts:
            return as_text(self._catalog.sort_values(sort)[position].as_py())
        return as_text(self._answered(sort, position))

    def _grouped(self, positions: np.ndarray) -> Listing:
        labels = self._decisions.names["label"]
        positions = positions[np.argsort(labels.ranks()[labels.codes[positions]], kind="stable")]
        counts = labels.counts(positions)
        codes = np.argsort(labels.ranks())
        codes = codes[counts[codes] > 0]
        names = [labels.names[code] for code in codes.tolist()]
        return Listing(positions, list(zip(names, counts[codes].tolist(), strict=True)))

    def counts(self, view: View) -> dict[str, Any]:
        """Return each filter's choices, with the number of clips that each would give beside the other filters."""
        filters = self._filters(view)

        def passing_others(name: str) -> np.ndarray:
            return _all_of(*(passes for other, passes in filters.items() if other != name))

        counts = {}
        for column, names in self._decisions.names.items():
            counts[column] = self._name_choices(names, passing_others(column), getattr(view, column))
        counts["split"]["choices"].sort(key=lambda choice: split_order(choice[0]))
        for name, choices in (("doubt", self._doubts()), ("status", self._statuses())):
            passes = passing_others(name)
            counted = [(choice, int(np.count_nonzero(has & passes))) for choice, has in choices.items()]
            counts[name] = {"choices": counted, "more": 0}
        return counts

    def _name_choices(self, names: Names, passes: np.ndarray, chosen: tuple[str, ...]) -> dict[str, Any]:
        counts = names.counts(passes)
        present = np.flatnonzero(counts)
        commonest = present[np.argsort(-counts[present], kind="stable")[:_MOST_CHOICES]]
        choices = dict.fromkeys(chosen, 0)
        choices |= {names.names[code]: int(counts[code]) for code in [*commonest, *names.codes_of(chosen)]}
        more = len(present) - np.count_nonzero(list(choices.values()))
        return {"choices": sorted(choices.items(), key=lambda choice: natural_key(choice[0])), "more": int(more)}

    def completions(self, column: str, text: str) -> list[tuple[str, int]]:
        """Return the names that contain `text`, with their counts: an equal one, those that start so, and the rest."""
        names = self._decisions.names[column]
        counts = names.counts(self._decisions.is_shown).tolist()
        wanted = searchable(text.strip())
        found = []
        for name, form, count in zip(names.names, names.searchable(), counts, strict=True):
            if name and count and wanted in form:
                found.append((name != text, form != wanted, not form.startswith(wanted), -count, name))
        return [(name, -count) for *_, count, name in heapq.nsmallest(_MOST_COMPLETIONS, found)]


def _all_of(*passes: np.ndarray) -> np.ndarray:
    return reduce(np.logical_and, passes)


def as_text(value: Any) -> str:
    """Return a stored value of a small column as the page shows it."""
    if value is None:
        return ""
    if isinstance(value, float):
        return f"{value:.6g}"
    if isinstance(value, list):
        return ", ".join(map(as_text, value))
    return str(value)
