"""`signreel prepare`: reads the corpus and starts the run."""

import os
import time

from signreel import storage
from signreel.arguments import command
from signreel.options import PrepareOptions
from signreel.pipeline.forecast import Forecast
from signreel.pipeline.run import Run, Target, check_can_work_on, locate_out, run_command
from signreel.pipeline.summary import Summary
from signreel.sets.ownership import check_kind
from signreel.stages.preparing import read_source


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
