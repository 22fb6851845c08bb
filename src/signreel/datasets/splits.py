"""Assign clips to train, dev and test for `--splits`, so that no signer, and where possible no footage, is in two.

The clips are first put in groups: the clips of one signer, the clips of one recording, or each clip alone, as
`--split-by` says. A group goes to one split as a whole. It is known by its key, which is the hash of its name. The
resulting assignment of groups to splits is called a draw. A set stores its draw, so that a rerun can keep to it.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

from signreel import storage
from signreel.datasets.dealing import deal, join_overlapping
from signreel.datasets.record import ClipRecord, Draw, composed, printable
from signreel.errors import UsageError
from signreel.sets.excerpts import ROUNDING_SECONDS
from signreel.sets.fates import read_lost
from signreel.sets.folder import SPLITS
from signreel.sets.loading import Clips
from signreel.sets.manifest import Manifest, find_manifest
from signreel.sets.removals import Removals, hashed
from signreel.settings import named_splits, split_shares
from signreel.storage.records import read_record
from signreel.wording import counted, folded, some


@dataclass(frozen=True)
class Splitter:
    """A splitter is called with clips, and gives each its split. It moves no clip that an earlier draw has placed."""

    splits: str  # the value of `--splits`: shares such as `80/10/10`, or names such as `dev=amy,test=bo+cy`
    by: str  # the value of `--split-by`: signer, recording or clip
    groups: Mapping[str, str] = field(default_factory=dict)  # by key, the split that an earlier draw gave each group
    clips: Mapping[str, str] = field(default_factory=dict)  # by id, each clip's split in a set that recorded no draw
    pad: float = 0  # the seconds by which each span will be widened at both ends
    removals: Removals = field(default_factory=Removals.of)  # `splits` may go on naming a signer who was removed

    @classmethod
    def of(
        cls, splits: str | None, by: str, out: str | None, *, pad: float = 0, removals: Removals | None = None
    ) -> "Splitter | None":
        """Return the splitter that the options ask for, or None without `--splits`.

        If the output folder `out` holds a set whose draw was made with the same options, the splitter keeps to it.
        """
        if splits is None:
            if by != "signer":
                raise UsageError("--split-by goes with --splits")
            return None
        removals = removals or Removals.from_any([out] if out else [])
        splitter = cls(splits, by, pad=pad, removals=removals)
        return splitter._keeping_to(out) if out else splitter

    def _keeping_to(self, out: str) -> "Splitter":
        """Return a splitter that knows the earlier draw of the set in `out`, if there is one with the same options."""
        manifest = find_manifest(out)
        if manifest is None:
            return self
        draw = read_record(storage.join(out, SPLITS), Draw, "delete it to draw the splits anew")
        if draw and draw.splits == self.splits and draw.split_by == self.by:
            return replace(self, groups=draw.groups)
        if not draw and manifest.settings.splits == self.splits:
            return replace(self, clips=_splits_by_id(out, manifest))
        return self

    def __call__(self, clips: Sequence[ClipRecord]) -> tuple[list[ClipRecord], Draw]:
        """Return copies of the clips with their new splits, and the draw that says which group went where."""
        if self.by == "signer":
            _check_have_signers(clips)
        keys = [self.key_of(clip) for clip in clips]
        if splits_by_signer := named_splits(self.splits):
            splits_by_key = self._draw_as_named(splits_by_signer, clips)
        else:
            splits_by_key = self._draw_by_shares(keys, clips)
        drawn = [replace(clip, split=splits_by_key[key]) for clip, key in zip(clips, keys, strict=True)]
        return drawn, Draw(self.splits, self.by, splits_by_key)

    def key_of(self, clip: ClipRecord) -> str:
        """Return the key of the clip's group, by which a `Draw` gives the clip's split."""
        return hashed(self._group_name(clip))

    def _group_name(self, clip: ClipRecord) -> str:
        """Return the name of the clip's signer, of its recording or of the clip itself, as `by` asks."""
        if self.by == "signer":
            return folded(clip.signer or "")
        if self.by == "clip":
            return clip.id
        return clip.excerpt.recording or composed(printable(clip.path))

    def _draw_as_named(self, splits_by_signer: Mapping[str, str], clips: Sequence[ClipRecord]) -> dict[str, str]:
        """Return each group's split by its key, when `--splits` names signers. Unnamed signers go to train."""
        if self.by != "signer":
            raise UsageError(f"--splits {self.splits} names signers, so leave out --split-by")
        spellings = {self._group_name(clip): clip.signer or "" for clip in clips}
        absent = [signer for signer in splits_by_signer if signer not in spellings]
        if unknown := [signer for signer in absent if not self.removals.covers_signer(signer)]:
            signers = sorted(spellings.values())
            raise UsageError(f"--splits names {some(unknown)}, but the signers are {some(signers, 8)}")
        names_everyone = spellings.keys() <= splits_by_signer.keys()
        if names_everyone and "train" not in splits_by_signer.values():
            raise UsageError(f"--splits {self.splits} leaves no signer for train")
        return {hashed(signer): splits_by_signer.get(signer, "train") for signer in spellings}

    def _draw_by_shares(self, keys: list[str], clips: Sequence[ClipRecord]) -> dict[str, str]:
        """Return each group's split by its key, when `--splits` gives shares. `keys` has each clip's group key."""
        shares = _shares_above_zero(self.splits)
        sizes = Counter(keys)
        if len(sizes) < len(shares):
            raise UsageError(
                f"--splits {self.splits} needs {counted(len(shares), self.by)}, and the source has {len(sizes)}; "
                "give a split a share of 0, or see --split-by"
            )
        earlier = {key: split for key, split in self._earlier_splits(keys, clips).items() if split in shares}

        # Groups that share footage go to a split together. One of them, the leader, lends its key to them all.
        leaders = join_overlapping(sizes, list(self._overlapping_groups(keys, clips)), shares)
        joint_sizes = Counter(leaders[key] for key in keys)

        # First deal with no group fixed, so that a set that was begun with --limit gets the same draw as the whole
        # source would. The earlier groups are fixed in place only if this deal would move one of them.
        dealt = deal(joint_sizes, shares, fixed={})
        moves_a_group = any(dealt[leaders[key]] != split for key, split in earlier.items() if key in leaders)
        if moves_a_group:
            fixed = {leaders.get(key, key): split for key, split in earlier.items()}
            dealt = fixed | deal(joint_sizes, shares, fixed)
        newly_dealt = {key: dealt[leaders[key]] for key in sorted(leaders) if key not in earlier}
        return earlier | newly_dealt

    def _earlier_splits(self, keys: list[str], clips: Sequence[ClipRecord]) -> dict[str, str]:
        """Return, by key, the split of each group that an earlier run has placed."""
        earlier = {key: self.clips[clip.id] for key, clip in zip(keys, clips, strict=True) if clip.id in self.clips}
        earlier.update(self.groups)
        return earlier

    def _overlapping_groups(self, keys: list[str], clips: Sequence[ClipRecord]) -> Iterator[tuple[str, str]]:
        """Yield pairs of keys whose groups share footage, recording by recording and in the order of time."""
        spans_by_recording = defaultdict(list)
        for key, clip in zip(keys, clips, strict=True):
            timed = clip.excerpt if clip.excerpt.recording else clip
            start = (timed.start or 0) - self.pad
            stop = math.inf if timed.end is None else timed.end + self.pad
            if recording := clip.excerpt.recording or clip.path:
                spans_by_recording[recording].append((start, stop, key))
        for spans in spans_by_recording.values():
            furthest_stop = -math.inf
            furthest_key = ""
            for start, stop, key in sorted(spans):
                if furthest_stop - start > ROUNDING_SECONDS and key != furthest_key:
                    yield furthest_key, key
                if stop > furthest_stop:
                    furthest_stop = stop
                    furthest_key = key


def draw_notes(draw: Draw, clips: Sequence[ClipRecord]) -> list[str]:
    """Return a note for the summary if a split has a share but none of the clips."""
    if named_splits(draw.splits):
        return []
    filled = {clip.split for clip in clips}
    empty = [split for split in _shares_above_zero(draw.splits) if split not in filled]
    if not empty:
        return []
    return [f"no clips are in {' and '.join(empty)}, since a rerun keeps to its set's draw; a new OUT would draw anew"]


def _shares_above_zero(splits: str) -> dict[str, float]:
    """Return the share of each split that should get clips, from a value of `--splits` such as `90/0/10`."""
    return {split: share for split, share in split_shares(splits).items() if share}


def _splits_by_id(folder: str, manifest: Manifest) -> dict[str, str]:
    """Return the split of every clip of the set in `folder`, whether it was written or rejected."""
    written = {row["id"]: row["split"] for row in Clips(folder, manifest).columns("id", "split")}
    rejected = {clip.id: clip.split for clip in read_lost(folder, manifest)}
    return rejected | written


def _check_have_signers(clips: Sequence[ClipRecord]) -> None:
    """Raise UsageError if a clip names no signer, since one person could then land in every split."""
    if unnamed := [clip.id for clip in clips if not clip.signer]:
        lack = "no signers" if len(unnamed) == len(clips) else f"no signer for {some(unnamed)}"
        raise UsageError(
            f"--splits keeps signers apart, but the source names {lack}; name them with --pattern or a table's "
            "signer column, or let `signreel audit --faces` propose them for a set that was prepared without --splits, "
            "or pass --split-by recording or --split-by clip and accept that one person may be in several splits"
        )
