"""Hold all that one `review` shows, keep it up to date with the files, and answer the page's questions about it."""

import posixpath
import secrets
import shlex
import threading
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import count
from typing import Any

import numpy as np

from signreel import storage
from signreel.datasets.corrections_file import default_table
from signreel.datasets.prefixes import set_name
from signreel.errors import SignreelError, UsageError
from signreel.reports.doubts import DOUBT_TEXT
from signreel.review.catalog import Catalog
from signreel.review.decisions import Decision, Decisions, Edit, Status
from signreel.review.errors import NotFound
from signreel.review.overlays import SHOWN_LIMBS
from signreel.review.queues import groups_of, queues_of
from signreel.review.views import View, Views
from signreel.sets.answers import read_answers
from signreel.sets.folder import REJECTS, variants_in
from signreel.sets.loading import Clips
from signreel.sets.manifest import Curation, read_manifest

MOST_ROWS = 500

Json = dict[str, Any]


class Session:
    """A session is one set under review, with its table and any run. Call its other methods within `current`."""

    def __init__(self, path: storage.PathLike, table: storage.PathLike | None, run: storage.PathLike | None) -> None:
        self.folder = storage.locate(path)
        self.table = default_table(self.folder) if table is None else storage.locate(table, follow_last_link=False)
        if storage.locate(self.table) == storage.join(self.folder, REJECTS):
            raise UsageError(f"--table {self.table} is a part of the set; name a file of your own")
        self._run = None if run is None else storage.locate(run)
        self._lock = threading.Lock()
        self._take_up(Catalog(self.folder, {}))
        self.decisions.check_can_save()
        out = _curated_folder(self.catalog.clips)
        # Without --prune, the command would be refused when it is run again after more clips were dropped.
        self.command = shlex.join(["signreel", "curate", self.folder, out, "--table", self.table, "--prune"])

    def _take_up(self, catalog: Catalog) -> None:
        self._answers = read_answers(self._run, catalog.clips) if self._run else None
        self.decisions = Decisions(self.table, catalog)
        self.catalog = catalog
        self._start_epoch()

    def _start_epoch(self) -> None:
        """Work out again all that depends on which clips there are. The page then loads everything anew."""
        self._epoch = secrets.token_hex(4)
        self._was_shown = self.decisions.is_shown.copy()
        self._queues = queues_of(self.catalog, self._was_shown, self._answers)
        self.views = Views(self.catalog, self.decisions, self._queues, self._answers or {})

    @contextmanager
    def current(self) -> Iterator[None]:
        """Take up any change of the set or the table, and keep other threads out until the `with` block ends."""
        with self._lock:
            self._refresh_set()
            self.decisions.refresh()
            if not np.array_equal(self.decisions.is_shown, self._was_shown):
                self._start_epoch()
            yield

    def _refresh_set(self) -> None:
        try:
            if not self.catalog.is_current():
                self._take_up(Catalog(self.folder, self.catalog.entries_by_shard))
        except UsageError as error:  # the set has gone, which is no fault of the request's
            raise SignreelError(str(error)) from error

    @property
    def _versions(self) -> Json:
        return {"epoch": self._epoch, "revision": f"{self._epoch}-{self.decisions.version}"}

    def state(self) -> Json:
        """Return how far the review has come, and what tells the page that something has changed."""
        decisions = self.decisions
        counts = np.bincount(decisions.statuses[decisions.is_shown], minlength=len(Status)).tolist()
        return self._versions | {
            "total": sum(counts),
            "statuses": {status.name.lower(): counts[status] for status in Status},
            "changed": int(np.count_nonzero(decisions.is_changed & decisions.is_shown)),
            "command": self.command,
            "problem": decisions.problem,
        }

    def description(self) -> Json:
        """Return what the page must know of the set before it lists any clip."""
        catalog = self.catalog
        queues = []
        for name, queue in self._queues.items():
            queues.append({"name": name, "total": len(queue.items), "hint": "" if queue.items else queue.hint})
        return self.state() | {
            "name": set_name(catalog.clips),
            "folder": self.folder,
            "table": self.table,
            "run": self._run,
            "size": self._typical_size(),
            "has": {name: catalog.keeps(name) for name in ("frames", "landmarks", "motion", "crops")},
            "sorts": self.views.sorts,
            "columns": list(dict.fromkeys([*catalog.columns, *catalog.extra_keys])),
            "doubts": {str(doubt): text._asdict() for doubt, text in DOUBT_TEXT.items()},
            "limbs": SHOWN_LIMBS,
            "queues": queues,
        }

    def _typical_size(self) -> list[int] | None:
        if not (self.catalog.keeps("frames") and self.catalog.keeps("view_size")):
            return None
        try:
            return self.catalog.clips.read(0, ["view_size"]).view_size.tolist()
        except SignreelError:
            return None  # that clip's tile will say what is wrong with it

    def row(self, position: int) -> Json:
        """Return a clip as the page lists it."""
        row = self.decisions.row(position)
        row["answer"] = None
        if answer := (self._answers or {}).get(row["id"]):
            row["answer"] = {"prediction": answer.prediction, "confidence": answer.confidence, "errors": answer.errors}
        return row

    def rows(self, ids: Iterable[str]) -> Json:
        """Return the rows of those of the clips that the set still has."""
        positions = [self.decisions.position_of(clip_id) for clip_id in ids if self.decisions.has(clip_id)]
        return self._versions | {"clips": list(map(self.row, positions))}

    def page(self, view: View, offset: int, limit: int) -> Json:
        """Return some of a view's clips."""
        positions = self.views.listing(view).positions
        rows = []
        for position in positions[offset : offset + limit].tolist():
            row = self.row(position)
            if view.sort:
                row["value"] = self.views.sort_text(view.sort, position)
            rows.append(row)
        return self._versions | {"total": len(positions), "offset": offset, "clips": rows}

    def ids(self, view: View, offset: int, limit: int | None) -> Json:
        """Return the ids of a view's clips."""
        positions = self.views.listing(view).positions[offset:][:limit]
        return {"ids": [self.catalog.entries[position].id for position in positions.tolist()]}

    def queue_page(self, name: str, offset: int, limit: int) -> Json:
        """Return some of a queue's items, each with its groups of clips."""
        if name not in self._queues:
            raise NotFound(f"there is no queue named {name[:80]!r}")
        queue = self._queues[name]
        is_seen = self.decisions.is_seen
        items = []
        for number, item in enumerate(queue.items[offset : offset + limit], start=offset):
            groups = list(groups_of(item, self.catalog, self.decisions))
            for group in groups:
                group["clips"] = list(map(self.row, group["clips"]))
            is_done = bool(is_seen[item.subjects].all())
            items.append(
                {"item": number, "title": item.title, "is_done": is_done, "suggested": item.suggested, "groups": groups}
            )
        first_open = queue.first_open(self.decisions)
        return self._versions | {"total": len(queue.items), "first_open": first_open, "items": items}

    def decide(self, ids: Sequence[str], decision: Decision) -> Json:
        """Save a decision on some clips, and return their new rows and what undoes it."""
        edits = self.decisions.decide(ids, decision)
        return self.rows(ids[:MOST_ROWS]) | self.state() | {"undo": edits, "skipped": 0}

    def undo(self, edits: Sequence[Edit]) -> Json:
        """Take a decision back, and answer as `decide` does."""
        new_edits, skipped = self.decisions.undo(edits)
        ids = list(dict.fromkeys(edit.id for edit in edits))
        return self.rows(ids[:MOST_ROWS]) | self.state() | {"undo": new_edits, "skipped": skipped}


def _curated_folder(clips: Clips) -> str:
    """Return an OUT for `curate` beside the set, which is free or holds only what this set and a table gave."""
    folder = clips.folder
    parent, name = posixpath.split(folder)
    stem = f"{parent}-{name}" if variants_in(parent) else folder  # a set among the variants would count as one
    candidates = (f"{stem}-reviewed" if number == 1 else f"{stem}-reviewed-{number}" for number in count(1))
    return next(out for out in candidates if not storage.find(out) or _is_only_corrected(out, clips))


def _is_only_corrected(out: str, clips: Clips) -> bool:
    """Say whether `out` is a set that `curate` made from `clips` with no option but a table."""
    try:
        manifest = read_manifest(out)
    except (SignreelError, OSError):
        return False
    if [parent.location for parent in manifest.parents] != [clips.folder]:
        return False
    # Every set inherits its parent's curations, and only `curate` adds one.
    if len(manifest.curations) <= len(clips.manifest.curations):
        return False
    if manifest.settings.landmark_parts != clips.manifest.settings.landmark_parts:
        return False

    last = manifest.curations[-1]
    return last == Curation(
        sets=last.sets,
        where=None,
        filtered={},
        corrected=last.corrected,
        splits=None,
        dropped=[],
        added=[],
        prefixes_ids=False,
        dropped_clips=last.dropped_clips,
        trimmed_clips=last.trimmed_clips,
        trimmed_frames=last.trimmed_frames,
    )
