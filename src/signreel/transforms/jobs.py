"""A job is the unit of work that Beam is given. It writes some files, and then a receipt that says it is done.

Jobs and receipts are small JSON files in a set's work folder. So only their locations pass through Beam, and no pixels
cross a shuffle.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import TypeVar

from signreel import storage
from signreel.errors import SignreelError
from signreel.sets.folder import WORK_FOLDER
from signreel.storage.records import read_record, write_record
from signreel.transforms.pool import ChildPool

T = TypeVar("T")

Progress = Callable[[int], object]  # it is called with the number of clips that have just been done


def no_progress(clips: int) -> None:
    """Ignore the progress of a job that nobody watches."""


def jobs_folder(out: str) -> str:
    """Return the folder that holds the saved jobs of a run into `out`."""
    return storage.join(out, WORK_FOLDER, "jobs")


class Job(ABC):
    """Describes one unit of work. Each subclass is a dataclass that can be stored as JSON."""

    unit = "clips"  # what the progress bar calls the things that `clips` counts

    @property
    @abstractmethod
    def out(self) -> str:
        """The output folder. The job is saved in its work subfolder."""

    @property
    @abstractmethod
    def clips(self) -> int:
        """The number of clips that the job deals with."""

    @property
    @abstractmethod
    def name(self) -> str:
        """A digest of all that decides what the job writes."""

    @property
    @abstractmethod
    def receipt_location(self) -> str:
        """The file that the job writes when it is done."""

    @abstractmethod
    def carry_out(self, pool: ChildPool | None, progress: Progress) -> None:
        """Write the job's files and then its receipt. This must be safe to repeat, since Beam may run a job twice.

        `pool` is None if no job of the run needs a worker.
        """

    def save(self) -> str:
        """Write the job to a file that any machine of the run can read, and return that file's location."""
        location = storage.join(jobs_folder(self.out), f"{self.name}.json")
        write_record(location, self, indent=None)
        return location


def read_receipt(location: str, kind: type[T]) -> T:
    """Return the receipt of a job that should be done by now."""
    receipt = read_record(location, kind)
    if receipt is None:
        raise SignreelError(f"the pipeline ended without writing {location}; run it again")
    return receipt
