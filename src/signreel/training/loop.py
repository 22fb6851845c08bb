"""The training loop that every model shares. Killed, it goes on from its checkpoint to the same weights."""

import json
import math
import sys
import time
from collections import Counter
from dataclasses import asdict, dataclass, field

import numpy as np
import torch
from tqdm import tqdm

from signreel import storage
from signreel.errors import SignreelError
from signreel.scoring.metrics import Metric
from signreel.sets.run_record import Epoch
from signreel.training.examples import Examples
from signreel.training.inference import read_texts
from signreel.training.machine import Machine
from signreel.training.recognizer import Batch, Recognizer
from signreel.training.schedule import Schedule
from signreel.training.tensors import load_tensors, save_tensors, under, with_prefix

WEIGHTS = "weights.safetensors"
CHECKPOINT_SECONDS = 300

_CHECKPOINT, _HISTORY = "checkpoint.safetensors", "history.json"
_STEPS_BETWEEN_CHECKS = 20  # reading the loss stalls a GPU


@dataclass(frozen=True)
class Lesson:
    """What every training of one run has in common."""

    machine: Machine
    metric: Metric
    seed: int
    progress: bool

    def say(self, text: str) -> None:
        if self.progress and self.machine.is_first:
            print(text, file=sys.stderr, flush=True)

    def seed_torch(self, *place: int) -> None:
        torch.manual_seed(int(np.random.SeedSequence([self.seed, *place]).generate_state(1)[0]))


@dataclass
class _Place:
    epochs: list[Epoch] = field(default_factory=list)
    step: int = 0
    sums: dict[str, float] = field(default_factory=dict)  # of this epoch's losses and clips


def finished(folder: str) -> list[Epoch] | None:
    """The epochs of the training in `folder`, if it has ended."""
    if not storage.find(location := storage.join(folder, _HISTORY)):
        return None
    return [Epoch(**epoch) for epoch in json.loads(storage.read_bytes(location))]


class Training:
    """Leaves the weights of the epoch that is best on dev in `folder`; with no dev clips, the last."""

    def __init__(self, model: Recognizer, schedule: Schedule, folder: str, lesson: Lesson) -> None:
        self._model, self._schedule, self._folder, self._lesson = model, schedule, folder, lesson
        self._machine = lesson.machine
        self._parameters = [each for each in model.to(self._machine.device).parameters() if each.requires_grad]
        self._optimizer = schedule.make_optimizer(self._parameters)
        self._scaler = torch.GradScaler(self._machine.device.type, enabled=self._machine.half_type == torch.float16)
        self._place, self._saved_at = _Place(), time.monotonic()
        self._unread: Counter[str] = Counter()  # tensors on the device, not yet in `_place.sums`

    def _save(self) -> None:
        tensors = with_prefix("model.", self._model.state_dict())
        for index, state in self._optimizer.state_dict()["state"].items():
            tensors |= with_prefix(f"optimizer.{index}.", state)
        notes = {**asdict(self._place), "scaler": self._scaler.state_dict(), "processes": self._machine.world_size}
        save_tensors(storage.join(self._folder, _CHECKPOINT), tensors, notes)
        self._saved_at = time.monotonic()

    def _restore(self) -> None:
        tensors, notes = load_tensors(storage.join(self._folder, _CHECKPOINT))
        self._model.load_state_dict(under("model.", tensors))
        states = {index: under(f"optimizer.{index}.", tensors) for index in range(len(self._parameters))}
        self._optimizer.load_state_dict(
            {**self._optimizer.state_dict(), "state": {i: s for i, s in states.items() if s}}
        )
        if notes["scaler"]:
            self._scaler.load_state_dict(notes["scaler"])
        self._place = _Place([Epoch(**epoch) for epoch in notes["epochs"]])
        if notes["processes"] == self._machine.world_size:  # or the epoch's batches are others, and it starts again
            self._place.step, self._place.sums = notes["step"], notes["sums"]

    def step(self, batch: Batch) -> None:
        """Gradients are summed by hand, since DistributedDataParallel cannot sit out a process's empty batch."""
        machine, clips = self._machine, len(batch["label"])
        self._model.train()
        self._optimizer.zero_grad()
        if clips:
            with machine.autocast():
                losses = self._model.losses(machine.put(batch))
            self._scaler.scale(sum(losses.values())).backward()
            self._unread.update({"clips": clips, **{name: loss.detach() for name, loss in losses.items()}})
        else:
            self._scaler.scale(torch.zeros((), device=machine.device))  # it wants to have been used
        for parameter in self._parameters:
            if parameter.grad is None:
                parameter.grad = torch.zeros_like(parameter)
        gradients, count = [each.grad for each in self._parameters], torch.full((), float(clips), device=machine.device)
        machine.add_up([*gradients, count])
        torch._foreach_div_(gradients, count)
        self._scaler.unscale_(self._optimizer)
        if self._schedule.clip_norm:
            torch.nn.utils.clip_grad_norm_(self._parameters, self._schedule.clip_norm, foreach=True)
        self._scaler.step(self._optimizer)
        self._scaler.update()
        self._model.after_step()

    def _read_losses(self) -> None:
        sums = Counter(self._place.sums)
        for unread in self._machine.gather({name: float(total) for name, total in self._unread.items()}):
            sums.update(unread)
        self._place.sums, self._unread = dict(sums), Counter()
        if not all(map(math.isfinite, sums.values())):
            raise SignreelError(
                "the loss is no longer a number; train again with a lower --rate, or --precision float32"
            )

    def _train_epoch(self, examples: Examples, title: str) -> None:
        place, schedule, machine, lesson = self._place, self._schedule, self._machine, self._lesson
        sampler = examples.sampler(machine, schedule.batch_frames, max_clips=schedule.batch_clips, seed=lesson.seed)
        sampler.set_epoch(epoch := len(place.epochs), place.step)
        steps, is_shown = place.step + len(sampler), lesson.progress and machine.is_first and sys.stderr.isatty()
        batches = examples.loader(machine, sampler)
        for batch in tqdm(batches, title, steps, initial=place.step, leave=False, disable=not is_shown, unit="step"):
            lesson.seed_torch(epoch, place.step, machine.rank)
            epochs_done = epoch + place.step / steps
            self._model.progress = epochs_done / schedule.epochs
            for group in self._optimizer.param_groups:
                group["lr"] = schedule.rate_at(epochs_done)
            with machine.minding_memory():
                self.step(batch)
            place.step += 1
            if place.step % _STEPS_BETWEEN_CHECKS == 0 or place.step == steps:
                self._read_losses()
                if machine.is_first and time.monotonic() - self._saved_at > CHECKPOINT_SECONDS:
                    self._save()

    def _measure(self, dev: Examples) -> float:
        texts = read_texts(self._model, dev, self._machine)
        return self._lesson.metric.total((each.label for each in dev.listed), texts).percent

    def _end_epoch(self, dev_errors: float) -> None:
        sums = self._place.sums
        settled = self._place.epochs[int(self._schedule.unsettled_share * self._schedule.epochs) :]
        is_best = dev_errors <= min((epoch.dev_errors for epoch in settled), default=math.inf)
        losses = {name: total / sums["clips"] for name, total in sums.items() if name != "clips"}
        self._place = _Place([*self._place.epochs, Epoch(losses, dev_errors, is_best)])
        if self._machine.is_first:
            if is_best:
                save_tensors(storage.join(self._folder, WEIGHTS), self._model.kept_weights())
            self._save()

    def _finish(self) -> None:
        storage.write_bytes(storage.join(self._folder, _HISTORY), json.dumps(asdict(self._place)["epochs"]).encode())
        storage.remove(storage.join(self._folder, _CHECKPOINT))

    def run(self, train: Examples, dev: Examples | None, name: str) -> list[Epoch]:
        machine, metric = self._machine, self._lesson.metric
        if machine.once(lambda: storage.find(storage.join(self._folder, _CHECKPOINT))):
            self._restore()
        while (number := len(self._place.epochs) + 1) <= self._schedule.epochs:
            started, title = time.monotonic(), f"{name}, epoch {number} of {self._schedule.epochs}"
            self._train_epoch(train, title)
            machine.follow_first(self._model.buffers())
            self._end_epoch(errors := self._measure(dev) if dev else 0)
            figures = (
                f"loss {self._place.epochs[-1].loss:.2f}"
                + f", dev {metric.title} {metric.figure(errors):.1f}%" * bool(dev)
            )
            self._lesson.say(f"{title}: {figures}, {time.monotonic() - started:.0f} s")
        machine.once(self._finish)
        return self._place.epochs
