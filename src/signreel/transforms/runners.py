"""Work out which of Beam's runners a command's flags name, and check that the runner can do the job."""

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
_FEW_JOBS = 3  # the most that run without Beam, which is enough for one shard of each split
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
    """Where jobs are to run, and what Beam must be told to run them there."""

    # Dask's workers may share this machine's files, and remote workers never do.
    kind: Literal["local", "dask", "remote"] = "local"
    flags: Sequence[str] = ()  # those that the user gave for Beam
    overrides: dict[str, Any] = field(default_factory=dict)  # Beam's options that signreel sets over the flags
    only_builds_job: bool = False  # whether Dataflow was given --dry_run
    lacks_signreel: bool = False  # whether no flag says how remote workers get signreel

    def is_needed_for(self, jobs: int) -> bool:
        """Say whether that many jobs should run on Beam.

        Beam takes two seconds to start, which is most of a small run. So a few jobs are simply done in turn, unless
        the user gave a flag for Beam.
        """
        return jobs > (0 if self.flags else _FEW_JOBS)

    @hushed()
    def options(self, threads: int) -> Any:
        """Return the `PipelineOptions` for this runner. A local one works on `threads` jobs at a time."""
        from apache_beam.options.pipeline_options import PipelineOptions

        # Locally, Beam's threads only wait on the children; several keep them busy across the end of a shard.
        local = {"runner": _LOCAL_RUNNER, "direct_num_workers": threads} if self.kind == "local" else {}
        return PipelineOptions(list(self.flags), **local, **self.overrides)

    def check_can_reach(self, what: str, locations: Iterable[str]) -> None:
        """Refuse a location on this machine if the workers are remote. `what` names the location in the message."""
        if self.kind != "remote":
            return
        for location in locations:
            if storage.is_local(location):
                raise UsageError(
                    f"{what} {location} is on this machine, where remote workers cannot reach it; use gs:// or s3://"
                )

    def check_has_signreel(self) -> None:
        """Refuse to submit a job to workers on which signreel would not be installed."""
        if self.lacks_signreel and not self.only_builds_job:
            raise UsageError(
                "remote workers need signreel: pass --sdk_container_image, --setup_file or --extra_package"
            )


def _beams_parser() -> argparse.ArgumentParser:
    """Return a parser that knows all of Beam's flags, takes no abbreviations and raises rather than exits."""
    from apache_beam.options.pipeline_options import PipelineOptions

    parsers: list[argparse.ArgumentParser] = []
    PipelineOptions([]).get_all_options(add_extra_args_fn=parsers.append)
    parser = parsers[0]
    parser.allow_abbrev = False
    parser.exit_on_error = False
    return parser


def _check_not_repeated(flags: Sequence[str], known: argparse.Namespace) -> None:
    """Refuse a repeated flag of which Beam would keep only the last value. Those that it gathers in lists pass."""
    names = [flag.removeprefix("--").partition("=")[0] for flag in flags if flag.startswith("--")]
    for name, count in Counter(names).items():
        takes_one_value = type(getattr(known, name, None)) in (str, int, float)
        if count > 1 and takes_one_value:
            raise UsageError(f"--{name} takes one value, and was given {count} times")


def _parse(flags: Sequence[str]) -> argparse.Namespace:
    """Return the values of Beam's flags, and refuse a mistyped flag, of which Beam would only warn."""
    try:
        known, unknown = _beams_parser().parse_known_args(list(flags))
    except argparse.ArgumentError as error:
        raise UsageError(str(error)) from error
    if unknown and not unknown[0].startswith("-"):
        raise UsageError(f"too many arguments: {unknown[0]!r} follows Beam's flags, and is the value of none of them")
    if unknown:
        raise UsageError(f"neither signreel nor Beam knows {unknown[0]}")
    _check_not_repeated(flags, known)
    return known


def _dask_runner(flags: Sequence[str]) -> Runner:
    """Return the runner for Dask, or say that its extra is missing."""
    try:
        import apache_beam.runners.dask.dask_runner  # noqa: F401  # which also makes its flags known
    except (ImportError, AttributeError) as error:
        raise UsageError("--runner dask needs signreel's [dask] extra (pip install 'dask[distributed]')") from error
    known = _parse(flags)
    overrides: dict[str, Any] = {"runner": _DASK_RUNNER}
    if not (known.npartitions or known.partition_size):
        # One job to a task, so that a free worker takes the next and a lost one costs little.
        overrides["partition_size"] = 1
    return Runner("dask", flags, overrides)


def _remote_runner(name: str, flags: Sequence[str]) -> Runner:
    """Return the runner that Beam knows as `name`, such as Dataflow, or say why Beam cannot make it."""
    from apache_beam.runners import create_runner

    known = _parse(flags)
    try:
        create_runner(name)
    except (ValueError, ImportError) as error:
        first_sentence = str(error).partition(". ")[0]
        raise UsageError(f"--runner {name}: {first_sentence}") from error
    ships_signreel = bool(known.sdk_container_image or known.setup_file or known.extra_packages)
    return Runner("remote", flags, only_builds_job=bool(known.dry_run), lacks_signreel=not ships_signreel)


def _runner_name(flags: Sequence[str]) -> str:
    """Return the value of --runner, without importing Beam."""
    parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
    parser.add_argument("--runner", nargs="?", default="direct", const="")
    known, _ = parser.parse_known_args(list(flags))
    return known.runner


def choose_runner(flags: Sequence[str]) -> Runner:
    """Return the runner that Beam's `flags` name, which is the local one by default. Wrong flags are refused."""
    return _runner_for(tuple(flags))


@cache
@hushed()
def _runner_for(flags: tuple[str, ...]) -> Runner:
    if not flags:
        return Runner()
    name = _runner_name(flags)
    class_name = name.rpartition(".")[2]  # Beam also takes a class's whole path
    match class_name.lower().removesuffix("runner"):
        case "direct" | "fnapi":
            _parse(flags)
            return Runner("local", flags)
        case "dask":
            return _dask_runner(flags)
    return _remote_runner(name, flags)
