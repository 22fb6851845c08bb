"""`--splits`: draws train, dev and test so that no signer, and where possible no footage, is in two of them."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import combinations, product

import numpy as np

from signreel import storage
from signreel.datasets.record import ClipRecord, Draw, composed, printable
from signreel.errors import UsageError
from signreel.sets.excerpts import ROUNDING_SECONDS
from signreel.sets.fates import read_lost
from signreel.sets.folder import SPLITS
from signreel.sets.loading import Clips
from signreel.sets.manifest import find_manifest
from signreel.sets.removals import Removals, hashed
from signreel.settings import named_splits, split_shares
from signreel.storage.records import read_record
from signreel.wording import counted, folded, some

_MOST_TRIED_WHOLE = 10  # groups: with so few, every way to deal them is tried


@dataclass(frozen=True)
class Splitter:
    splits: str
    by: str  # signer, recording or clip
    groups: Mapping[str, str] = field(default_factory=dict)  # by hash, the split that an earlier draw gave
    clips: Mapping[str, str] = field(default_factory=dict)  # likewise by id, from a release that recorded no draw
    pad: float = 0  # the seconds by which each span will be widened at both ends
    removals: Removals = field(default_factory=Removals.of)  # a command may go on naming a signer who has withdrawn

    @classmethod
    def of(
        cls, splits: str | None, by: str, out: str | None, *, pad: float = 0, removals: Removals | None = None
    ) -> "Splitter | None":
        """It keeps to the draw that the set in `out` has, if that was asked for in the same way."""
        if splits is None:
            if by != "signer":
                raise UsageError("--split-by goes with --splits")
            return None
        fresh = cls(splits, by, pad=pad, removals=removals or Removals.from_any([out] if out else []))
        if not out or not (held := find_manifest(out)):
            return fresh
        if draw := read_record(storage.join(out, SPLITS), Draw, "delete it to draw the splits anew"):
            return replace(fresh, groups=draw.groups) if (draw.splits, draw.split_by) == (splits, by) else fresh
        if held.settings.splits != splits:
            return fresh
        clips = {row["id"]: row["split"] for row in Clips(out, held).columns("id", "split")}
        return replace(fresh, clips={clip.id: clip.split for clip in read_lost(out, held)} | clips)

    def _name_of(self, clip: ClipRecord) -> str:
        """Of its group."""
        if self.by == "signer":
            return folded(clip.signer or "")
        return clip.id if self.by == "clip" else clip.excerpt.recording or composed(printable(clip.path))

    def key_of(self, clip: ClipRecord) -> str:
        return hashed(self._name_of(clip))

    def _check_has_signers(self, clips: Sequence[ClipRecord]) -> None:
        if self.by == "signer" and (unnamed := [clip.id for clip in clips if not clip.signer]):
            which = "no signers" if len(unnamed) == len(clips) else f"no signer for {some(unnamed)}"
            raise UsageError(
                f"--splits keeps signers apart, but the source names {which}; name them with --pattern or a table's "
                "signer column, or pass --split-by recording or --split-by clip "
                "and accept that one person may be in several splits"
            )

    def _as_named(self, names: Mapping[str, str], clips: Sequence[ClipRecord]) -> dict[str, str]:
        if self.by != "signer":
            raise UsageError(f"--splits {self.splits} names signers, so leave out --split-by")
        signers = {self._name_of(clip): clip.signer or "" for clip in clips}
        if unknown := [name for name in names if name not in signers and not self.removals.covers_signer(name)]:
            raise UsageError(f"--splits names {some(unknown)}, but the signers are {some(sorted(signers.values()), 8)}")
        if signers.keys() <= names.keys() and "train" not in names.values():
            raise UsageError(f"--splits {self.splits} leaves no signer for train")
        return {hashed(name): names.get(name, "train") for name in signers}

    def _by_shares(self, keys: list[str], clips: Sequence[ClipRecord]) -> dict[str, str]:
        shares, sizes = {name: share for name, share in split_shares(self.splits).items() if share}, Counter(keys)
        if len(sizes) < len(shares):
            few = f"--splits {self.splits} needs {counted(len(shares), self.by)}, and the source has {len(sizes)}"
            raise UsageError(f"{few}; give a split a share of 0, or see --split-by")
        earlier = {key: self.clips[c.id] for key, c in zip(keys, clips, strict=True) if c.id in self.clips}
        earlier = {key: split for key, split in {**earlier, **self.groups}.items() if split in shares}
        leaders = _kept_together(sizes, list(self._overlapping(keys, clips)), shares)
        joint_sizes = Counter(leaders[key] for key in keys)
        # A set that was begun with --limit gets the very draw that the whole source would have got.
        dealt = _dealt(joint_sizes, shares, {})
        if any(dealt[leaders[key]] != split for key, split in earlier.items() if key in leaders):
            fixed = {leaders.get(key, key): split for key, split in earlier.items()}
            dealt = fixed | _dealt(joint_sizes, shares, fixed)
        return earlier | {key: dealt[leader] for key, leader in sorted(leaders.items()) if key not in earlier}

    def _overlapping(self, keys: list[str], clips: Sequence[ClipRecord]) -> Iterator[tuple[str, str]]:
        """Yield pairs of groups whose clips share footage, in the order of time."""
        spans = defaultdict(list)
        for key, clip in zip(keys, clips, strict=True):
            start, end = clip.excerpt[1:] if clip.excerpt.recording else (clip.start, clip.end)
            if recording := clip.excerpt.recording or clip.path:
                spans[recording].append(((start or 0) - self.pad, math.inf if end is None else end + self.pad, key))
        for its in spans.values():
            furthest_stop, furthest_key = -math.inf, ""
            for start, stop, key in sorted(its):
                if furthest_stop - start > ROUNDING_SECONDS and key != furthest_key:
                    yield furthest_key, key
                if stop > furthest_stop:
                    furthest_stop, furthest_key = stop, key

    def __call__(self, clips: Sequence[ClipRecord]) -> tuple[list[ClipRecord], Draw]:
        self._check_has_signers(clips)
        keys, names = list(map(self.key_of, clips)), named_splits(self.splits)
        groups = self._as_named(names, clips) if names else self._by_shares(keys, clips)
        drawn = [replace(clip, split=groups[key]) for clip, key in zip(clips, keys, strict=True)]
        return drawn, Draw(self.splits, self.by, groups)


def draw_notes(draw: Draw, clips: Sequence[ClipRecord]) -> list[str]:
    shares, used = {} if named_splits(draw.splits) else split_shares(draw.splits), {clip.split for clip in clips}
    empty = " and ".join(name for name, share in shares.items() if share and name not in used)
    return [f"no clips are in {empty}, since a rerun keeps to its set's draw; a new OUT would draw anew"] * bool(empty)


def _joined(sizes: Mapping[str, int], pairs: Iterable[tuple[str, str]], largest: float, fewest: int) -> dict[str, str]:
    """Join the pairs of groups, into at least `fewest` with at most `largest` clips. Return each one's leader."""
    leaders = {key: key for key in sizes}
    joint_sizes = dict(sizes)

    def leader_of(key: str) -> str:
        while leaders[key] != key:
            leaders[key] = leaders[leaders[key]]
            key = leaders[key]
        return key

    for pair in pairs:
        first, second = sorted(map(leader_of, pair))
        if first != second and len(joint_sizes) > fewest and joint_sizes[first] + joint_sizes[second] <= largest:
            leaders[second] = first
            joint_sizes[first] += joint_sizes.pop(second)
    return {key: leader_of(key) for key in sizes}


def _kept_together(
    sizes: Mapping[str, int], overlapping: list[tuple[str, str]], shares: Mapping[str, float]
) -> dict[str, str]:
    """Return, for each group, the first of the groups that are to be dealt with it."""
    leaders = _joined(sizes, overlapping, math.inf, 1)
    if len(set(leaders.values())) >= len(shares):
        return leaders
    # Too few would be left to fill the splits. Long stretches at least overlap only at their ends.
    return _joined(sizes, overlapping, min(shares.values()) * sum(sizes.values()), len(shares))


def _cost(counts: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """Of (..., splits) numbers of clips. An empty split costs more than any miss."""
    return ((counts - targets) ** 2).sum(axis=-1) + (counts == 0).sum(axis=-1) * 4 * targets.sum() ** 2


def _improve(places: np.ndarray, sizes: np.ndarray, counts: np.ndarray, targets: np.ndarray) -> bool:
    """Moves one group, or swaps two, if that brings `counts` nearer to `targets`."""
    for pair in combinations(range(len(targets)), 2):
        given, taken = (np.unique(np.append(sizes[places == split], 0)) for split in pair)
        step = np.eye(len(targets), dtype=int)[pair[1]] - np.eye(len(targets), dtype=int)[pair[0]]
        costs = _cost(counts + np.subtract.outer(given, taken)[..., None] * step, targets)
        if costs.min() < _cost(counts, targets):
            row, column = np.unravel_index(costs.argmin(), costs.shape)
            leaving, coming = (
                np.flatnonzero((places == split) & (sizes == size))[:1]
                for split, size in zip(pair, (given[row], taken[column]), strict=True)
            )
            places[leaving], places[coming] = pair[1], pair[0]
            counts += (given[row] - taken[column]) * step
            return True
    return False


def _dealt(sizes: Mapping[str, int], shares: Mapping[str, float], fixed: Mapping[str, str]) -> dict[str, str]:
    """Each group's split. Groups come in the order of their hashes, so that size plays no part in who is tested on."""
    names, free = list(shares), sorted(sizes.keys() - fixed.keys())
    targets, lengths = np.array(list(shares.values())) * sum(sizes.values()), np.array([sizes[k] for k in free], int)
    counts = np.array([sum(sizes.get(key, 0) for key, split in fixed.items() if split == name) for name in names])
    if len(free) <= _MOST_TRIED_WHOLE:
        ways = np.array(list(product(range(len(names)), repeat=len(free))), int)
        places = ways[_cost(counts + lengths @ np.eye(len(names), dtype=int)[ways], targets).argmin()]
    else:
        lacking = np.maximum(targets - counts, 0)
        places = np.searchsorted(np.cumsum(lacking) / lacking.sum(), (np.cumsum(lengths) - lengths / 2) / lengths.sum())
        counts += np.bincount(places, lengths, len(names)).astype(int)
        while _improve(places, lengths, counts, targets):
            pass
    return {key: names[place] for key, place in zip(free, places.tolist(), strict=True)}
