"""Count and time what one training step of the model on landmarks does, for 64 clips and a large corpus's model.

The counts are taken on PyTorch's `meta` device, which stands in for a GPU: it has no data, so the step runs there as it
would on any device but the CPU. The time is that of a real step on one core.
"""

import time
from collections import Counter

import numpy as np
import torch
from landmark_sets import row_of
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from signreel.options import DeviceOptions
from signreel.scoring.metrics import METRICS
from signreel.sets.loading import Clip
from signreel.tasks.continuous import GLOSSES, ContinuousOptions
from signreel.tasks.fingerspelling import LETTERS
from signreel.training import collate
from signreel.training.context import PaddedBatch, local_context
from signreel.training.landmarks.config import LARGE_CORPUS_CLIPS, configure
from signreel.training.landmarks.model import LandmarkModel
from signreel.training.trainer import Trainer, TrainerArgs
from signreel.training.vocabulary import Vocabulary
from signreel.vision.landmarks.points import PARTS

CLIPS = 64
TIMED_STEPS = 5


class DeviceCounter(TorchDispatchMode):
    """Counts the `operations` on the meta device that are not views, and the `copies` and `blocking copies` to it."""

    def __init__(self) -> None:
        super().__init__()
        self.counts: Counter[str] = Counter()

    def __torch_dispatch__(self, operation, _types, args=(), kwargs=None):
        kwargs = kwargs or {}
        result = operation(*args, **kwargs)
        if operation.is_view or not any(torch.is_tensor(leaf) and leaf.is_meta for leaf in tree_leaves(result)):
            return result
        self.counts["operations"] += 1
        # A GPU takes a single number as it is. Any other tensor on the CPU, such as an index, must be copied to it.
        for leaf in tree_leaves(args):
            if torch.is_tensor(leaf) and leaf.is_cpu and leaf.ndim:
                self.counts["copies" if kwargs.get("non_blocking") else "blocking copies"] += 1
        return result


def random_batch(model: LandmarkModel, label: str, clip_count: int) -> PaddedBatch:
    """Return a batch of clips of two to three seconds, in which every part is seen."""
    rng = np.random.default_rng(0)
    items = []
    for frames in rng.integers(40, 61, clip_count):
        parts = {part: rng.normal(200, 40, (frames, points, 3)) for part, points in PARTS.items()}
        arrays = model.input_spec.arrays(Clip(row_of("", "", label, "", parts, rate=20)))
        items.append({"points": torch.from_numpy(arrays["points"]), "label": label})
    return collate(items)


def device_counts(model: LandmarkModel, batch: PaddedBatch) -> Counter[str]:
    """Move `model` to the meta device, and count its forward pass in training. CTC has no kernel there."""
    model.to("meta").train()
    model.ctc_of_numbers = lambda logits, steps, targets: logits.sum()
    on_device = {**batch, "points": batch["points"].to("meta")}
    with DeviceCounter() as counter:
        model.losses(on_device)
    return counter.counts


def step_ms(trainer: Trainer, batch: PaddedBatch) -> float:
    """Return the least CPU time of a few whole steps."""
    seconds = []
    for _ in range(TIMED_STEPS):
        torch.manual_seed(0)
        started = time.process_time()
        trainer.step(batch)
        seconds.append(time.process_time() - started)
    return 1000 * min(seconds)


if __name__ == "__main__":
    torch.set_num_threads(1)
    args = TrainerArgs(local_context(DeviceOptions(device="cpu")), METRICS["wer"], seed=0, progress=False)
    print("| Labels | Operations | Blocking copies | Other copies | A step on one core, ms |\n|---|--:|--:|--:|--:|")
    for name, kind, label in [("Words", LETTERS, "abc"), ("Sentences", GLOSSES, "a b c")]:
        options = ContinuousOptions("set", "run", preset="landmarks")
        config = configure(options, kind, [3] * LARGE_CORPUS_CLIPS, [3])
        model = LandmarkModel(config, Vocabulary("abc", kind))
        batch = random_batch(model, label, CLIPS)
        milliseconds = step_ms(Trainer(model, config.schedule, "", args), batch)
        counts = device_counts(model, batch)
        cells = [counts["operations"], counts["blocking copies"], counts["copies"], round(milliseconds)]
        print(f"| {name} | {' | '.join(f'{cell:,}' for cell in cells)} |")
