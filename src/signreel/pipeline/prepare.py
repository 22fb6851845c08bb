"""`signreel prepare` reads a corpus, and runs the stages on its clips to make a set."""

import os
import time
from collections.abc import Mapping, Sequence

from signreel import storage
from signreel.arguments import command
from signreel.datasets.record import ClipRecord, Corpus
from signreel.options import KeepOptions, PrepareOptions, RunOptions
from signreel.pipeline.fallback import passes_of_prepare
from signreel.pipeline.forecast import Forecast
from signreel.pipeline.run import Run, check_can_work_on, locate_out, run_command
from signreel.pipeline.summary import Summary
from signreel.pipeline.target import Target
from signreel.sets.ownership import check_kind
from signreel.settings import Settings
from signreel.stages.preparing import preparing_graph, read_source
from signreel.vision.boxes import Box, Size


@command(PrepareOptions)
def prepare(options: PrepareOptions) -> Summary | Forecast | str:
    """Prepare the clips in `source` as a set in `out`. The arguments are the command's options.

    It returns what the command prints: the Summary, or a dry run's Forecast. It raises UsageError for a wrong call, and
    TooManyRejects, which holds the summary, when too little was written.
    """
    started = time.monotonic()
    out = locate_out(options.out, options.source, options)
    check_kind(out, "set")
    preparation = read_source(options.source, options, out)
    check_can_work_on(preparation.corpus, options)
    run = Run(
        "prepare",
        [Target(out, os.fspath(options.out), preparation.corpus, preparation.inputs)],
        preparation.settings,
        preparation.graph,
        options,
        passes=passes_of_prepare(preparation.settings),
        models=options.models,
        exports=storage.listed(options.format),
        started=started,
    )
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
    """Prepare clips whose paths are absolute as a set in `out`, and return its summary, which may hold a failure.

    A clip with no face borrows the box for its frame size from `faces_by_size`, if that is given.
    """
    target = Target(out, out, Corpus(out, records, "table"))
    graph = preparing_graph(target.corpus, settings, KeepOptions(keep=keep))
    passes = passes_of_prepare(settings, faces_by_size)
    (summary,) = Run("prepare", [target], settings, graph, options, passes=passes, models=models).execute()
    return summary
