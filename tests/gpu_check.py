"""Check that every preset trains on this machine's GPU, or on its CPU if it has none. `make test-gpu` runs this.

It draws its own clips, and needs no network, no Beam and no pytest. Each training is a real `signreel.train`, whose
steps are watched. The clips are so few that they would be held in memory, so loader workers are forced.
"""

import copy
import csv
import sys
import tempfile
import time
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from unittest.mock import patch

import numpy as np
import torch
from torch.overrides import TorchFunctionMode

import signreel
from signreel.datasets.corpus import read_corpus
from signreel.machine import available_cores
from signreel.media.images import encode_image
from signreel.options import RunOptions
from signreel.pipeline.run import Run
from signreel.pipeline.target import Target
from signreel.settings import Settings
from signreel.stages.decode import Decode
from signreel.stages.keeping import graph_keeping
from signreel.stages.node import built_in_node
from signreel.stages.registry import built_in_stages
from signreel.synthetic.takes import cast, draw_take
from signreel.tasks import TASKS, task_named
from signreel.training import loader
from signreel.training.trainer import Trainer

TOLERANCE = 0.02  # how far the first batch's loss may be from the CPU's in float32, as a share of it

HAS_GPU = torch.cuda.is_available()
TRAINING_CLIPS = 48 if HAS_GPU else 4
FRAMES = 48 if HAS_GPU else 14
LOADER_WORKERS = min(available_cores(), 8)
LABELS = ["a b", "b a"]  # these are three letters, two glosses or one class
SEM_LEX_POINTS = 553

real_step = Trainer.step


class Interrupted(Exception):
    pass


@dataclass
class Watch:
    """Takes a training's steps. It compares the first with the CPU, and times those that do not start an epoch."""

    interrupts_epoch: int | None = None
    epochs_by_step: list[int] = field(default_factory=list)
    loss_gap: float = 0
    frames: int = 0
    waiting_seconds: float = 0
    working_seconds: float = 0
    last_ended: float = 0

    def step(self, trainer, batch):
        epoch = len(trainer._state.epochs)
        if epoch == self.interrupts_epoch:
            raise Interrupted
        if not self.epochs_by_step:
            self.loss_gap = loss_gap(trainer._model, batch, trainer._context)
        self.epochs_by_step.append(epoch)

        started = time.perf_counter()
        real_step(trainer, batch)
        if HAS_GPU:
            torch.cuda.synchronize()
        ended = time.perf_counter()
        if trainer._state.step:
            self.frames += int(batch["lengths"].sum())
            self.waiting_seconds += started - self.last_ended
            self.working_seconds += ended - started
        self.last_ended = ended

    def train(self, *arguments, **options):
        with patch.object(Trainer, "step", lambda trainer, batch: self.step(trainer, batch)):
            return signreel.train(*arguments, **options).record


class DrawnOnCpu(TorchFunctionMode):
    """Has the CPU draw the augmentation's random numbers, since a GPU draws others from the same seed."""

    def __torch_function__(self, function, types, arguments=(), options=None):
        options = dict(options or {})
        if function is torch.randn_like:
            return torch.randn(arguments[0].shape).to(arguments[0])
        if function in (torch.rand, torch.randn):
            device = options.pop("device", "cpu")
            return function(*arguments, **options).to(device)
        return function(*arguments, **options)


def seeded_loss(model, batch):
    with torch.no_grad(), torch.random.fork_rng(devices=[]), DrawnOnCpu():
        torch.default_generator.manual_seed(0)
        return float(sum(model.eval().losses(batch).values()))


def loss_gap(model, batch, context):
    """Return how far a batch's loss is from the CPU's in float32, with the same weights and no dropout."""
    expected = seeded_loss(copy.deepcopy(model).cpu(), batch)
    with context.autocast():
        found = seeded_loss(model, context.to_device(batch))
    return abs(found - expected) / expected


def write_table(folder, extension):
    """List the training clips and two for dev, and return their paths."""
    splits = ["train"] * TRAINING_CLIPS + ["dev"] * 2
    rows = [(f"{number}{extension}", LABELS[number % 2], split) for number, split in enumerate(splits)]
    folder.mkdir()
    with (folder / "clips.csv").open("w", newline="") as file:
        csv.writer(file).writerows([("path", "label", "split"), *rows])
    return [folder / path for path, _, _ in rows]


def make_pixel_set(source, out):
    """Prepare drawn clips whole. `prepare` would also look for their faces, which takes a model."""
    pictures = [encode_image(frame, quality=90) for frame in draw_take(cast(1, seed=0)[0]).frames]
    for number, folder in enumerate(write_table(source, "")):
        folder.mkdir()
        for position in range(FRAMES):
            (folder / f"{position}.jpg").write_bytes(pictures[(number + position) % len(pictures)])
    corpus = read_corpus(source / "clips.csv")
    settings = Settings(view="whole")
    stages = [Decode(corpus.root, None, False), *built_in_stages(settings).values()]
    nodes = [built_in_node(stage) for stage in stages]
    graph = graph_keeping(
        (), nodes, [], default=["frames", "motion"], root=corpus.root, kept_with={"motion": ["view_box"]}
    )
    Run("prepare", [Target(str(out), str(out), corpus)], settings, graph, RunOptions()).execute()


def make_landmark_set(source, out):
    rng = np.random.default_rng(0)
    for path in write_table(source, ".npy"):
        moves = rng.normal(0, 0.005, (FRAMES, SEM_LEX_POINTS, 3))
        np.save(path, rng.uniform(0.2, 0.8, (SEM_LEX_POINTS, 3)) + moves.cumsum(axis=0))
    signreel.prepare(source / "clips.csv", out, landmark_format="sem-lex")


def options_for(task, preset):
    # Most CPUs have no instructions for bfloat16, and would take minutes for a step of the papers' large networks.
    is_mixed = HAS_GPU or preset in ("tiny", "landmarks")
    options = {"preset": preset, "epochs": 1, "precision": "mixed" if is_mixed else "float32"}
    if preset != "landmarks":
        options["weights"] = "none"
    if preset != "landmarks" and task == "fingerspelling":
        options["ratios"] = "none"
    if preset == "tiny" and not HAS_GPU:
        options["batch_frames"] = 2 * FRAMES
    return options


def check_presets(work):
    print("| Task | Preset | Precision | Steps | Frames a second | Waiting for clips | Loss against the CPU's |")
    print("|---|---|---|--:|--:|--:|--:|")
    for task in TASKS:
        for preset, model_kind in task_named(task).models.items():
            watch = Watch()
            options = options_for(task, preset)
            clips = work / ("pixels" if model_kind.reads_pixels else "landmarks")
            watch.train(task, clips, work / f"{task}-{preset}", **options)
            seconds = watch.waiting_seconds + watch.working_seconds
            figures = f"{watch.frames / seconds:,.0f} | {watch.waiting_seconds / seconds:.0%} | {watch.loss_gap:.2%}"
            print(
                f"| {task} | {preset} | {options['precision']} | {len(watch.epochs_by_step)} | {figures} |", flush=True
            )
            assert watch.loss_gap <= TOLERANCE, f"the loss is more than {TOLERANCE:.0%} from the CPU's"


def check_zoom(work):
    options = {**options_for("fingerspelling", "paper"), "ratios": "0.7"}
    record = signreel.train("fingerspelling", work / "pixels", work / "zoomed", **options).record
    assert [trained.ratios for trained in record.rounds] == [[], [0.7]]
    print("a zoom cropped the clips again, and trained on the crops")


def check_resuming(work):
    options = {**options_for("continuous", "tiny"), "epochs": 2}
    whole = Watch().train("continuous", work / "pixels", work / "whole", **options)
    with suppress(Interrupted):
        Watch(interrupts_epoch=1).train("continuous", work / "pixels", work / "resumed", **options)
    watch = Watch()
    resumed = watch.train("continuous", work / "pixels", work / "resumed", **options)
    assert set(watch.epochs_by_step) == {1}
    gap = abs(resumed.rounds[0].epochs[-1].loss / whole.rounds[0].epochs[-1].loss - 1)
    assert gap <= TOLERANCE, f"a resumed training's last loss is {gap:.1%} from that of one that was not stopped"
    print(f"a stopped training resumed, and its last loss was {gap:.2%} from that of one that was not stopped")


def main():
    started = time.monotonic()
    device = torch.cuda.get_device_name() if HAS_GPU else "the CPU, since PyTorch sees no GPU"
    print(f"PyTorch {torch.__version__} on {device}, with {LOADER_WORKERS} loader workers")
    with (
        tempfile.TemporaryDirectory(prefix="signreel") as folder,
        patch.object(loader, "_CACHE_BYTES", 0),
        patch.object(loader.ExampleDataset, "_worker_count", return_value=LOADER_WORKERS),
    ):
        work = Path(folder).resolve()
        make_pixel_set(work / "frames", work / "pixels")
        make_landmark_set(work / "arrays", work / "landmarks")
        check_presets(work)
        check_zoom(work)
        check_resuming(work)
    assert "apache_beam" not in sys.modules
    print(f"all passed in {time.monotonic() - started:.0f} s")


if __name__ == "__main__":
    main()
