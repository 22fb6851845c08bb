"""`signreel prepare`: reads the corpus and starts the run."""

import os
import time
from collections.abc import Mapping, Sequence

from signreel import storage
from signreel.arguments import command
from signreel.datasets.record import ClipRecord, Corpus
from signreel.options import KeepOptions, PrepareOptions, RunOptions
from signreel.pipeline.forecast import Forecast
from signreel.pipeline.run import Run, Target, check_can_work_on, locate_out, run_command
from signreel.pipeline.summary import Summary
from signreel.sets.ownership import check_kind
from signreel.settings import Settings
from signreel.stages.preparing import preparing_graph, read_source
from signreel.vision.boxes import Box, Size


@command(PrepareOptions)
def prepare(options: PrepareOptions) -> Summary | Forecast | str:
    """Prepare the clips in `source` as a set in `out`. The arguments are the command's options.

    Returns what the command prints: the Summary, or a dry run's Forecast. Raises UsageError for a wrong call, and
    TooManyRejects, which holds the summary, when too little was written.
    """
    started, out = time.monotonic(), locate_out(options.out, options.source, options)
    check_kind(out, "set")
    corpus, settings, graph, inputs = read_source(options.source, options, out)
    check_can_work_on(corpus, options)
    targets, exports = [Target(out, os.fspath(options.out), corpus, inputs)], storage.listed(options.format)
    run = Run("prepare", targets, settings, graph, options, models=options.models, exports=exports, started=started)
    return run_command(run, options)


def prepare_records(
    records: list[ClipRecord],
    out: str,
    settings: Settings,
    keep: Sequence[str],
    options: RunOptions,
    *,
    models: storage.PathLike | None = None,
    faces_by_size: Mapping[Size, Box] | None = None,
) -> Summary:
    """Prepare clips whose paths are absolute as a set in `out`, and return its summary, which may hold a failure."""
    target = Target(out, out, Corpus(out, records, "table"), faces_by_size=faces_by_size)
    graph = preparing_graph(out, settings, KeepOptions(keep=keep))
    (summary,) = Run("prepare", [target], settings, graph, options, models=models).execute()
    return summary
