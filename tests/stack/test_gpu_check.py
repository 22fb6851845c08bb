"""`make test-gpu` passes where only its stated libraries are installed, and no model is cached."""

import importlib.metadata
import os
import subprocess
import sysconfig
import tomllib
import venv
from pathlib import Path

import pytest
from packaging.requirements import Requirement

from signreel.tasks import TASKS, task_named

pytestmark = pytest.mark.stack

ROOT = Path(__file__).parents[2]
USUALLY_THERE = ["numba", "numpy", "opencv-python-headless", "pyarrow", "torch"]


def with_requirements(name):
    """Yield an installed distribution, and all those that it needs."""
    distribution = importlib.metadata.distribution(name)
    yield distribution
    for requirement in map(Requirement, distribution.requires or ()):
        if not requirement.marker or requirement.marker.evaluate({"extra": ""}):
            yield from with_requirements(requirement.name)


def environment_with(names, folder):
    """Return the Python of a new environment, with links to this one's signreel and to just these distributions."""
    venv.create(folder, symlinks=True)
    packages = Path(sysconfig.get_path("purelib", "venv", {"base": folder}))
    distributions = [distribution for name in names for distribution in with_requirements(name)]
    tops = {file.parts[0] for distribution in distributions for file in distribution.files} - {"..", "__pycache__"}
    for top in tops:
        (packages / top).symlink_to(Path(sysconfig.get_path("purelib"), top))
    (packages / "signreel.pth").write_text(str(ROOT / "src"))
    return folder / "bin/python"


def test_the_check_passes_with_its_own_libraries_alone(tmp_path):
    group = tomllib.loads((ROOT / "pyproject.toml").read_text())["dependency-groups"]["gpu"]
    python = environment_with([*USUALLY_THERE, *(Requirement(line).name for line in group)], tmp_path / "environment")
    environment = {**os.environ, "XDG_CACHE_HOME": str(tmp_path / "cache")}
    command = ["make", "test-gpu", f"GPU_PYTHON={python}"]
    done = subprocess.run(command, cwd=ROOT, env=environment, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    for task in TASKS:
        assert done.stdout.count(f"| {task} |") == len(task_named(task).models)
    assert not (tmp_path / "cache").exists()
