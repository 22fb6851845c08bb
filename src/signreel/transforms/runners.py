"""Beam's flags: which runner they name, and whether it can do the job."""

import argparse
import logging
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cache
from typing import Any, Literal

from signreel import storage
from signreel.errors import UsageError

_LOCAL_RUNNER = "FnApiRunner"  # DirectRunner would try to download Prism
_FEW_JOBS = 3  # a shard for each split
_DASK_RUNNER = "apache_beam.runners.dask.dask_runner.DaskRunner"


@contextmanager
def hushed() -> Iterator[None]:
    """Keep Beam's warnings about Google libraries off the terminal, unless the program has set up logging."""
    handler = logging.NullHandler()
    logging.root.addHandler(handler)
    try:
        yield
    finally:
        logging.root.removeHandler(handler)


@dataclass(frozen=True)
class Runner:
    kind: Literal["local", "dask", "remote"] = "local"  # Dask's workers may share this machine's files
    flags: Sequence[str] = ()
    overrides: dict[str, Any] = field(default_factory=dict)
    only_builds_job: bool = False  # Dataflow's --dry_run
    lacks_signreel: bool = False

    def is_needed_for(self, jobs: int) -> bool:
        """Beam takes two seconds to start, which is most of a small run. So a few jobs are simply done in turn."""
        return jobs > (0 if self.flags else _FEW_JOBS)

    @hushed()
    def options(self, threads: int) -> Any:
        from apache_beam.options.pipeline_options import PipelineOptions

        # Locally, Beam's threads only wait on the children; several keep them busy across the end of a shard.
        local = {"runner": _LOCAL_RUNNER, "direct_num_workers": threads} if self.kind == "local" else {}
        return PipelineOptions(list(self.flags), **local, **self.overrides)

    def check_can_reach(self, what: str, locations: Iterable[str]) -> None:
        if self.kind == "remote" and (local := next(filter(storage.is_local, locations), None)):
            raise UsageError(
                f"{what} {local} is on this machine, where remote workers cannot reach it; use gs:// or s3://"
            )

    def check_has_signreel(self) -> None:
        if self.lacks_signreel and not self.only_builds_job:
            raise UsageError(
                "remote workers need signreel: pass --sdk_container_image, --setup_file or --extra_package"
            )


def _parse(flags: Sequence[str]) -> argparse.Namespace:
    """Beam only warns of a flag that it does not know, so a mistyped one would be ignored."""
    from apache_beam.options.pipeline_options import PipelineOptions

    parsers: list[argparse.ArgumentParser] = []
    PipelineOptions([]).get_all_options(add_extra_args_fn=parsers.append)
    parser = parsers[0]
    parser.allow_abbrev = parser.exit_on_error = False
    try:
        known, unknown = parser.parse_known_args(list(flags))
    except argparse.ArgumentError as error:
        raise UsageError(str(error)) from error
    if unknown and not unknown[0].startswith("-"):
        raise UsageError(f"too many arguments: {unknown[0]!r} follows Beam's flags, and is the value of none of them")
    if unknown:
        raise UsageError(f"neither signreel nor Beam knows {unknown[0]}")
    names = Counter(flag.removeprefix("--").partition("=")[0] for flag in flags if flag.startswith("--"))
    for name, count in names.items():
        # Beam gathers some flags in lists. Of the others it keeps only the last value.
        if count > 1 and type(getattr(known, name, None)) in (str, int, float):
            raise UsageError(f"--{name} takes one value, and was given {count} times")
    return known


def _dask_runner(flags: Sequence[str]) -> Runner:
    try:
        import apache_beam.runners.dask.dask_runner  # noqa: F401  # which also makes its flags known
    except (ImportError, AttributeError) as error:
        raise UsageError("--runner dask needs signreel's [dask] extra (pip install 'dask[distributed]')") from error
    known = _parse(flags)
    # One job to a task, so that a free worker takes the next and a lost one costs little.
    partitions = {} if known.npartitions or known.partition_size else {"partition_size": 1}
    return Runner("dask", flags, {"runner": _DASK_RUNNER, **partitions})


def _remote_runner(name: str, flags: Sequence[str]) -> Runner:
    from apache_beam.runners import create_runner

    known = _parse(flags)
    try:
        create_runner(name)
    except (ValueError, ImportError) as error:
        raise UsageError(f"--runner {name}: {str(error).partition('. ')[0]}") from error
    ships_signreel = bool(known.sdk_container_image or known.setup_file or known.extra_packages)
    return Runner("remote", flags, only_builds_job=bool(known.dry_run), lacks_signreel=not ships_signreel)


def choose_runner(flags: Sequence[str]) -> Runner:
    return _runner_for(tuple(flags))


@cache
@hushed()
def _runner_for(flags: tuple[str, ...]) -> Runner:
    if not flags:
        return Runner()
    peek = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
    peek.add_argument("--runner", nargs="?", default="direct", const="")
    name = peek.parse_known_args(list(flags))[0].runner
    match name.rpartition(".")[2].lower().removesuffix("runner"):
        case "direct" | "fnapi":
            _parse(flags)
            return Runner("local", flags)
        case "dask":
            return _dask_runner(flags)
    return _remote_runner(name, flags)
