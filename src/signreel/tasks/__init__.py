"""The table of training tasks. Each task has a module of its own in this package.

A task says how its labels are read and scored, which options it takes, and which models can learn it. The command line
imports every task to build its help, so nothing in this package may import PyTorch or anything else that is large.
"""

import importlib

from signreel.tasks.task import TrainingTask

# Each task's name, and the module that describes it in a TrainingTask named TASK.
TASKS = {
    "fingerspelling": "signreel.tasks.fingerspelling",
    "continuous": "signreel.tasks.continuous",
    "isolated": "signreel.tasks.isolated",
}


def task_named(name: str) -> TrainingTask:
    """Return the task that `TASKS` lists under `name`."""
    return importlib.import_module(TASKS[name]).TASK
