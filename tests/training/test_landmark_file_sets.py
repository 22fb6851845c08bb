"""A set that was made of landmark files trains like any other, and its run reads such files."""

import numpy as np
import pytest
from builders import run_main
from landmark_files import asl_citizen_array, holistic, save_array, write_pose

import signreel
from signreel.errors import UsageError

pytestmark = pytest.mark.stack

SIGNS = {"rain": 0, "sun": 1}


def held(seed):
    return {part: points[1:].repeat(6, axis=0) for part, points in holistic(2, seed).items()}


def test_a_model_that_learnt_from_flat_points_ignores_depth(tmp_path):
    for sign, seed in SIGNS.items():
        for split in ("train", "dev"):
            save_array(tmp_path / "arrays" / split / sign / "a.npy", asl_citizen_array(held(seed)))
        write_pose(tmp_path / f"poses/{sign}.pose", held(seed), size=(640, 480), fps=30)
        flat = {part: points * (1, 1, 0) for part, points in held(seed).items()}
        write_pose(tmp_path / f"flat/{sign}.pose", flat, size=(640, 480), fps=30)
    signreel.prepare(tmp_path / "arrays", tmp_path / "set", landmark_format="asl-citizen", workers=1)
    signreel.train("isolated", tmp_path / "set", tmp_path / "run", epochs=2)

    with_depth, without = (
        signreel.transcribe(tmp_path / "run", tmp_path / name, workers=1) for name in ("poses", "flat")
    )
    assert with_depth == {"rain": "rain", "sun": "sun"}
    np.testing.assert_allclose(list(with_depth.confidences.values()), list(without.confidences.values()), rtol=1e-5)

    signreel.curate(tmp_path / "set", tmp_path / "hands", landmark_parts="hands")
    assert "lacks some of the landmark parts" in run_main("transcribe", tmp_path / "run", tmp_path / "hands").stderr
    signreel.curate(tmp_path / "set", tmp_path / "body", landmark_parts="body")
    with pytest.raises(UsageError, match="no hand has landmarks"):
        signreel.train("isolated", tmp_path / "body", tmp_path / "other")
