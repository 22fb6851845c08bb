"""Decide which frames of each clip `curate` keeps, from the times in a table of corrections and from `--trim`."""

from signreel.datasets.corrections import Correction
from signreel.errors import UsageError
from signreel.sets.loading import Clips
from signreel.sets.shards import read_row
from signreel.stages.requests import Stored
from signreel.stages.trimming import Trim, has_arms, read_arms
from signreel.vision.framing.rest import signing_frames


def check_can_find_rest(clips: Clips) -> None:
    """Raise UsageError unless the set has the landmarks that `--trim` goes by."""
    if not has_arms(clips.manifest):
        lack = "lacks the body's or the hands'" if clips.manifest.keeps("landmarks") else "has none"
        raise UsageError(
            f"--trim goes by landmarks, and {clips.folder} {lack}; prepare it again with landmarks in --keep, "
            "or give trim_start and trim_end in a --table"
        )


def choose_trim(stored: Stored, correction: Correction | None, *, cuts_rest: bool) -> Trim | None:
    """Return the frames of a row that stay, or None if all do. A person's time decides its end of the clip."""
    start = correction.trim_start if correction else None
    end = correction.trim_end if correction else None
    if start is None and end is None and not cuts_rest:
        return None
    row = read_row(stored.folder, stored.shard, stored.position, ["times", "width", "height"])
    times = row["times"]

    kept = correction.kept_frames(times) if correction else range(len(times))
    first, stop = kept.start, kept.stop
    if correction and first >= stop:
        span = f"from {times[0]:.6g} s to {times[-1]:.6g} s"
        raise UsageError(f"{correction.where}: the trim leaves no frame of the clip, whose frames are {span}")

    if cuts_rest:
        landmarks = read_arms(stored.folder, stored.shard, stored.position)
        signing = signing_frames(landmarks, times, (row["width"], row["height"]))
        # If the person has chosen only frames that look like rest, they know better.
        if signing.start < stop and first < signing.stop:
            first = signing.start if start is None else first
            stop = signing.stop if end is None else stop
    return Trim(first, stop) if stop - first < len(times) else None
