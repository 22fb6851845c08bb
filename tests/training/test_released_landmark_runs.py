"""A run on landmarks that 0.4.0 trained must give the answers that 0.4.0 gave. Never write these samples again.

The project holds no weights, so they are drawn from a seed. Each sample has the run.json that 0.4.0 wrote, the shapes
of its tensors, and the log probabilities that 0.4.0 computed with those weights for the clips below.
"""

import json
from pathlib import Path

import numpy as np
import pytest
import torch
from landmark_sets import row_of

from signreel.sets.loading import Clip
from signreel.sets.run_record import read_run_record
from signreel.training import collate
from signreel.training.landmarks.config import LandmarkConfig
from signreel.training.landmarks.model import LandmarkModel
from signreel.training.vocabulary import Vocabulary

pytestmark = pytest.mark.stack

RUNS = Path(__file__).parents[1] / "released_runs"


def seeded_weights(shapes):
    rng = np.random.RandomState(0)  # NumPy promises never to change this generator
    weights = {}
    for name, shape in shapes.items():
        values = rng.normal(0, shape[-1] ** -0.5, shape)
        is_scale = len(shape) == 1 and not name.endswith(("bias", "mean"))
        weights[name] = torch.tensor(values + is_scale, dtype=torch.float32)
    return weights


def seeded_rows():
    """Return clips of odd and even lengths, of either hand, and with parts that are lost for a while or throughout."""
    rng = np.random.RandomState(0)

    def wandering(frames, points, centre, spread):
        path = rng.normal(0, 6, (frames, 1, 3)).cumsum(0)
        return (
            np.array([*centre, 0]) + rng.normal(0, spread, (points, 3)) + path + rng.normal(0, 1, (frames, points, 3))
        )

    rows = []
    for frames, rate, left_y, missing in [
        (13, 30, 230, []),
        (7, 12, 60, []),
        (5, 20, 700, []),
        (6, 20, 230, ["body", "left_hand"]),
        (1, 25, 230, []),
    ]:
        parts = {
            "body": wandering(frames, 33, (200, 200), 70),
            "face": wandering(frames, 468, (200, 80), 20),
            "right_hand": wandering(frames, 21, (170, 200), 15),
            "left_hand": wandering(frames, 21, (220, left_y), 15),
        }
        parts["right_hand"][2:3] = np.nan
        parts["body"][4:5] = np.nan
        found = {part: points for part, points in parts.items() if part not in missing}
        rows.append(row_of("a", "test", "", "", found, rate))
    return rows


@pytest.mark.parametrize("labels", ["words", "letters", "sentences", "signs"])
def test_a_run_of_0_4_0_gives_the_same_log_probabilities(labels):
    run = RUNS / f"format-1-landmarks-{labels}"
    record = read_run_record(str(run))
    vocabulary = Vocabulary(record.tokens, record.training_task.tokens)
    model = LandmarkModel(LandmarkConfig.of_run(str(run), record), vocabulary)
    model.load_state_dict(seeded_weights(json.loads((run / "tensors.json").read_text())))
    items = [{"points": torch.from_numpy(model.input_spec.arrays(Clip(row))["points"])} for row in seeded_rows()]
    with torch.no_grad():
        outputs = model.eval().infer(collate(items))
    for output, expected in zip(outputs, json.loads((run / "log_probs.json").read_text()), strict=True):
        np.testing.assert_allclose(output.log_probs, expected, rtol=1e-6, atol=2e-4)
