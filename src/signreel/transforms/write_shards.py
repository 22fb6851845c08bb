"""The Beam transform that runs shard jobs."""

import apache_beam as beam

from signreel.transforms.crew import Crew
from signreel.transforms.jobs import Job, finish_job


def run_job(saved: tuple[str, str], crew: Crew) -> tuple[str, str]:
    with crew.at_work() as pool:
        try:
            if not pool.is_closed:
                job = Job.read(*saved)
                finish_job(job, pool.map(job.tasks))
        except Exception as error:
            # Beam would print the traceback of every thread that fails, so a launcher in this process is told instead.
            if pool.on_failure is None:
                raise
            pool.on_failure(error)
    return saved


class WriteShards(beam.PTransform):
    """Saved jobs' addresses in, the same out once their shards and receipts are written.

    An element is a whole job, so no pixels cross a shuffle.
    """

    def __init__(self, crew: Crew) -> None:
        super().__init__()
        self._crew = crew

    def expand(self, jobs: beam.PCollection) -> beam.PCollection:
        return jobs | "RunJob" >> beam.Map(run_job, self._crew)
