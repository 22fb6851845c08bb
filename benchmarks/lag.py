"""Measure how well cues are aligned to signing, on simulated recordings whose true spans are known.

Usage: python benchmarks/lag.py [--seed N] [--trials N] [FILE[:TIER]...]. The annotations of each subtitle or ELAN FILE
serve as true spans too. No video is read: the signing is made from the true spans, with a detector's faults.
"""

import argparse
import time
from collections.abc import Callable, Iterator
from functools import partial
from itertools import product
from pathlib import Path
from typing import NamedTuple

import numpy as np

from signreel.datasets.annotations.clips import read_document
from signreel.segmenting.lag import align_cues

LONGEST_LAG = 6  # in seconds, as are all times here
JITTER = 0.5  # each cue's lag differs from the recording's by up to this much
EDGE_ERROR = 0.2  # each end of a stretch of signing is off by up to this much
SHORTEST_PAUSE = 0.25
MISSED_PAUSE_SHARE = 0.1  # of the pauses under a second
INNER_PAUSE_SHARE = 0.2  # of the sentences over two seconds
UNCUED_SHARE = 0.1  # of the sentences
WRONG_LAG = 1  # a lag that is further than this from the truth is wrong

Sentences = Callable[[np.random.Generator], np.ndarray]  # this draws a recording's true spans


class Recording(NamedTuple):
    """A simulated recording has the input of `align_cues`, and the truth."""

    cues: np.ndarray
    signing: np.ndarray
    seconds: float
    lag: float
    true_spans: np.ndarray


def sentences(rng: np.random.Generator, count: int, lengths: tuple, pauses: tuple) -> np.ndarray:
    """Draw the spans of `count` sentences, with lengths and pauses from the given ranges."""
    steps = np.column_stack([rng.uniform(*pauses, count), rng.uniform(*lengths, count)])
    return steps.cumsum().reshape(-1, 2) + rng.uniform(0, 3)


def with_pauses(rng: np.random.Generator, spans: np.ndarray) -> np.ndarray:
    """Return real `spans` with a pause put in before each. Annotators' sentences often abut, pause or no pause."""
    return spans + rng.uniform(0.3, 1.5, (len(spans), 1)).cumsum(axis=0)


def detected(rng: np.random.Generator, spans: np.ndarray) -> np.ndarray:
    """Return the signing that a detector might find in `spans`, with false pauses, missed ones and inexact ends."""
    pieces = []
    for start, end in spans:
        if end - start > 2 and rng.random() < INNER_PAUSE_SHARE:
            pause = rng.uniform(start + 0.5, end - 1)
            pieces += [(start, pause), (pause + rng.uniform(0.3, 0.6), end)]
        else:
            pieces.append((start, end))
    stretches = []
    for start, end in pieces + rng.uniform(-EDGE_ERROR, EDGE_ERROR, (len(pieces), 2)):
        pause = start - stretches[-1][1] if stretches else np.inf
        if pause < SHORTEST_PAUSE or (pause < 1 and rng.random() < MISSED_PAUSE_SHARE):
            stretches[-1][1] = max(end, stretches[-1][1])
        elif end > start:
            stretches.append([max(start, 0), end])
    return np.array(stretches)


def simulate(rng: np.random.Generator, spans: np.ndarray, uncued: float, *, runs_on: bool) -> Recording:
    """Make a recording in which `spans` are signed. If `runs_on`, a cue lasts until the next sentence's is due."""
    lag = rng.uniform(-LONGEST_LAG, LONGEST_LAG)
    cues = spans - lag + rng.uniform(-JITTER, JITTER, (len(spans), 1))
    cues[:, 0] = np.maximum.accumulate(cues[:, 0])
    if runs_on:
        cues[:-1, 1] = cues[1:, 0]
    has_cue = (rng.random(len(spans)) >= uncued) & (cues[:, 1] > cues[:, 0])
    seconds = spans.max() + rng.uniform(EDGE_ERROR, 3)
    return Recording(cues[has_cue], detected(rng, spans), seconds, lag, spans[has_cue])


def iou(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Return the intersection over union of each pair of spans."""
    shared = np.minimum(first[:, 1], second[:, 1]) - np.maximum(first[:, 0], second[:, 0])
    whole = np.maximum(first[:, 1], second[:, 1]) - np.minimum(first[:, 0], second[:, 0])
    return np.maximum(shared, 0) / whole


def measure(rng: np.random.Generator, draw: Sentences, trials: int, uncued: float, *, runs_on: bool) -> list[str]:
    """Return the cells of one row of the table."""
    hits = []
    hits_with_lag = []
    counts = dict.fromkeys(["no evidence", "wrong", "unrelated", "never pauses"], 0)
    cpu_seconds = 0
    for _ in range(trials):
        recording = simulate(rng, draw(rng), uncued, runs_on=runs_on)
        started = time.process_time()
        alignment = align_cues(recording.cues, recording.signing, recording.seconds)
        cpu_seconds += time.process_time() - started
        is_hit = iou(alignment.spans, recording.true_spans) > 0.5
        hits.extend(is_hit)
        if alignment.lag is None:
            counts["no evidence"] += 1
        else:
            hits_with_lag.extend(is_hit)
            counts["wrong"] += abs(alignment.lag - recording.lag) > WRONG_LAG

        unrelated = unrelated_signing(rng, recording.seconds)
        counts["unrelated"] += align_cues(recording.cues, unrelated, recording.seconds).lag is not None
        unbroken = unbroken_signing(rng, recording.seconds)
        counts["never pauses"] += align_cues(recording.cues, unbroken, recording.seconds).lag is not None
    shares = [np.mean(hits), np.mean(hits_with_lag or [np.nan]), *(count / trials for count in counts.values())]
    return [*(f"{share:.1%}" for share in shares), f"{1000 * cpu_seconds / trials:.0f}"]


def unrelated_signing(rng: np.random.Generator, seconds: float) -> np.ndarray:
    """Return the signing of other sentences, which fill a recording of `seconds`."""
    signing = detected(rng, sentences(rng, round(seconds / 3), (1.5, 6), (0.3, 1.5)))
    return np.minimum(signing[signing[:, 0] < seconds], seconds)


def unbroken_signing(rng: np.random.Generator, seconds: float) -> np.ndarray:
    """Return signing that never pauses, but that the detector loses for 0.3 s about twice a minute."""
    losses = np.unique(rng.integers(1, seconds - 1, round(seconds / 30)))
    return np.column_stack([np.append(0, losses + 0.3), np.append(losses, seconds)])


def kinds(files: list[str], trials: int) -> Iterator[tuple[str, Sentences, int]]:
    """Yield each kind of recording with its name and its number of trials."""
    yield "30 s, 7 sentences", partial(sentences, count=7, lengths=(1.5, 5), pauses=(0.3, 1.5)), trials
    yield "30 s, 10 signs", partial(sentences, count=10, lengths=(0.8, 3), pauses=(0.5, 1.5)), trials
    yield "1 min, 14 sentences", partial(sentences, count=14, lengths=(1.5, 5), pauses=(0.3, 1.5)), trials
    yield "5 min, 70 sentences", partial(sentences, count=70, lengths=(1.5, 6), pauses=(0, 1)), trials // 4
    yield "2 h, 2,000 sentences", partial(sentences, count=2000, lengths=(1, 5), pauses=(0, 1.2)), max(trials // 50, 1)
    yield "10 regular signs", partial(sentences, count=10, lengths=(1.9, 2.1), pauses=(0.9, 1.1)), trials
    yield "200 regular signs", partial(sentences, count=200, lengths=(2, 2), pauses=(1, 1)), trials // 4
    yield "100 short regular signs", partial(sentences, count=100, lengths=(0.7, 0.8), pauses=(1, 1.1)), trials // 4
    for file in files:
        location, _, tier = file.partition(":")
        spans = np.array([(cue.start, cue.end) for cue in read_document(location).tiers[tier]])
        name = f"{Path(location).name}, {len(spans)} sentences"
        yield name, lambda _, spans=spans: spans, trials // 4
        yield f"{name}, pauses put in", partial(with_pauses, spans=spans), trials // 4


def main() -> None:
    """Print a Markdown table with a row for each kind of recording and each way of timing the cues."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="*")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--trials", type=int, default=300)
    arguments = parser.parse_args()
    rng = np.random.default_rng(arguments.seed)
    print(
        "| Recording | Cues | IoU over 0.5 | The same, where a lag was found | No evidence | Wrong lag "
        "| Lag for unrelated signing | Lag for unbroken signing | CPU ms |"
    )
    print("|---" * 9 + "|")
    for name, draw, trials in kinds(arguments.files, arguments.trials):
        # Regular signs have no solution if the first or the last lacks a cue, so they are measured with all cues too.
        uncued_shares = (UNCUED_SHARE, 0) if "regular" in name else (UNCUED_SHARE,)
        for uncued, runs_on in product(uncued_shares, (False, True)):
            cues = f"{1 - uncued:.0%}, {'run on' if runs_on else 'as signed'}"
            cells = [name, cues, *measure(rng, draw, trials, uncued, runs_on=runs_on)]
            print(f"| {' | '.join(cells)} |")


if __name__ == "__main__":
    main()
