"""The training loop that every model shares. Killed, it goes on from its checkpoint to the same weights."""

import math
import sys
import time
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import torch
from tqdm import tqdm

from signreel import storage
from signreel.errors import SignreelError
from signreel.scoring.metrics import Metric
from signreel.sets.run_record import Epoch
from signreel.storage.records import as_json, parse_record, read_record, write_record
from signreel.training.config import Schedule
from signreel.training.context import DistributedContext
from signreel.training.loader import ExampleDataset
from signreel.training.recognizer import Batch, Recognizer, run_inference
from signreel.training.weights import load_tensors, save_tensors

WEIGHTS = "weights.safetensors"
CHECKPOINT_SECONDS = 300

_CHECKPOINT, _HISTORY = "checkpoint.safetensors", "history.json"
_STATE = "notes.json"  # the tensor of a checkpoint whose bytes are its _TrainerState
_TRAIN_AGAIN = "delete it to train that round again"
_STEPS_BETWEEN_CHECKS = 20  # reading the loss stalls a GPU


@dataclass(frozen=True)
class TrainerArgs:
    """What every training of one run has in common."""

    context: DistributedContext
    metric: Metric
    seed: int
    progress: bool

    def log(self, text: str) -> None:
        if self.progress and self.context.is_main:
            print(text, file=sys.stderr, flush=True)

    def seed_torch(self, *position: int) -> None:
        torch.manual_seed(int(np.random.SeedSequence([self.seed, *position]).generate_state(1)[0]))


@dataclass
class _TrainerState:
    epochs: list[Epoch] = field(default_factory=list)
    step: int = 0
    sums: dict[str, float] = field(default_factory=dict)  # of this epoch's losses and clips
    scaler: dict[str, Any] = field(default_factory=dict)
    processes: int = 1


def read_history(folder: str) -> list[Epoch] | None:
    """The epochs of the training in `folder`, if it has ended."""
    return read_record(storage.join(folder, _HISTORY), list[Epoch], _TRAIN_AGAIN)


def _with_prefix(prefix: str, tensors: Mapping[str, torch.Tensor]) -> dict[str, torch.Tensor]:
    return {prefix + name: tensor for name, tensor in tensors.items()}


def _strip_prefix(prefix: str, tensors: Mapping[str, torch.Tensor]) -> dict[str, torch.Tensor]:
    return {name.removeprefix(prefix): tensor for name, tensor in tensors.items() if name.startswith(prefix)}


class Trainer:
    """Leaves the weights of the epoch that is best on dev in `folder`; with no dev clips, the last."""

    def __init__(self, model: Recognizer, schedule: Schedule, folder: str, args: TrainerArgs) -> None:
        self._model, self._schedule, self._folder, self._args = model, schedule, folder, args
        self._context = args.context
        self._parameters = [each for each in model.to(self._context.device).parameters() if each.requires_grad]
        self._optimizer = schedule.make_optimizer(self._parameters)
        self._scaler = torch.GradScaler(args.context.device.type, enabled=args.context.autocast_dtype == torch.float16)
        self._state, self._saved_at = _TrainerState(), time.monotonic()
        self._pending_losses: Counter[str] = Counter()  # tensors on the device, not yet in `_state.sums`

    def _save(self) -> None:
        tensors = _with_prefix("model.", self._model.state_dict())
        for index, state in self._optimizer.state_dict()["state"].items():
            tensors |= _with_prefix(f"optimizer.{index}.", state)
        saved = replace(self._state, scaler=self._scaler.state_dict(), processes=self._context.world_size)
        tensors[_STATE] = torch.frombuffer(bytearray(as_json(saved)), dtype=torch.uint8)
        save_tensors(storage.join(self._folder, _CHECKPOINT), tensors)
        self._saved_at = time.monotonic()

    def _restore(self) -> None:
        tensors = load_tensors(location := storage.join(self._folder, _CHECKPOINT))
        content = tensors[_STATE].numpy().tobytes() if _STATE in tensors else b""
        saved = parse_record(content, _TrainerState, location, _TRAIN_AGAIN)
        self._model.load_state_dict(_strip_prefix("model.", tensors))
        states = {index: _strip_prefix(f"optimizer.{index}.", tensors) for index in range(len(self._parameters))}
        self._optimizer.load_state_dict(
            {**self._optimizer.state_dict(), "state": {i: s for i, s in states.items() if s}}
        )
        if saved.scaler:
            self._scaler.load_state_dict(saved.scaler)
        # With another number of processes the epoch's batches are others, so it starts again.
        self._state = saved if saved.processes == self._context.world_size else _TrainerState(saved.epochs)

    def step(self, batch: Batch) -> None:
        """Gradients are summed by hand, since DistributedDataParallel cannot sit out a process's empty batch."""
        context, clips = self._context, len(batch["label"])
        self._model.train()
        self._optimizer.zero_grad()
        if clips:
            with context.autocast():
                losses = self._model.losses(context.to_device(batch))
            self._scaler.scale(sum(losses.values())).backward()
            self._pending_losses.update({"clips": clips, **{name: loss.detach() for name, loss in losses.items()}})
        else:
            self._scaler.scale(torch.zeros((), device=context.device))  # it wants to have been used
        for parameter in self._parameters:
            if parameter.grad is None:
                parameter.grad = torch.zeros_like(parameter)
        gradients, count = [each.grad for each in self._parameters], torch.full((), float(clips), device=context.device)
        context.all_reduce([*gradients, count])
        for gradient in gradients:
            gradient.div_(count)
        self._scaler.unscale_(self._optimizer)
        if self._schedule.clip_norm:
            torch.nn.utils.clip_grad_norm_(self._parameters, self._schedule.clip_norm, foreach=True)
        self._scaler.step(self._optimizer)
        self._scaler.update()
        self._model.after_step()

    def _sync_losses(self) -> None:
        sums = Counter(self._state.sums)
        for pending in self._context.all_gather({name: float(total) for name, total in self._pending_losses.items()}):
            sums.update(pending)
        self._state.sums, self._pending_losses = dict(sums), Counter()
        if not all(map(math.isfinite, sums.values())):
            raise SignreelError(
                "the loss is no longer a number; train again with a lower --rate, or --precision float32"
            )

    def _train_epoch(self, examples: ExampleDataset, title: str) -> None:
        state, schedule, context, args = self._state, self._schedule, self._context, self._args
        sampler = examples.sampler(context, schedule.batch_frames, max_clips=schedule.batch_clips, seed=args.seed)
        sampler.set_epoch(epoch := len(state.epochs), state.step)
        steps, is_shown = state.step + len(sampler), args.progress and context.is_main and sys.stderr.isatty()
        batches = examples.loader(context, sampler)
        for batch in tqdm(batches, title, steps, initial=state.step, leave=False, disable=not is_shown, unit="step"):
            args.seed_torch(epoch, state.step, context.rank)
            epochs_done = epoch + state.step / steps
            self._model.progress = epochs_done / schedule.epochs
            for group in self._optimizer.param_groups:
                group["lr"] = schedule.rate_at(epochs_done)
            with context.reporting_oom():
                self.step(batch)
            state.step += 1
            if state.step % _STEPS_BETWEEN_CHECKS == 0 or state.step == steps:
                self._sync_losses()
                if context.is_main and time.monotonic() - self._saved_at > CHECKPOINT_SECONDS:
                    self._save()

    def _validate(self, dev: ExampleDataset) -> float:
        texts = run_inference(self._model, dev, self._context, lambda output, _: self._model.decode(output))
        return self._args.metric.total((each.label for each in dev.listed), texts).percent

    def _end_epoch(self, dev_errors: float) -> None:
        sums = self._state.sums
        settled = self._state.epochs[int(self._schedule.unsettled_share * self._schedule.epochs) :]
        is_best = dev_errors <= min((epoch.dev_errors for epoch in settled), default=math.inf)
        losses = {name: total / sums["clips"] for name, total in sums.items() if name != "clips"}
        self._state = _TrainerState([*self._state.epochs, Epoch(losses, dev_errors, is_best)])
        if self._context.is_main:
            if is_best:
                save_tensors(storage.join(self._folder, WEIGHTS), self._model.inference_state_dict())
            self._save()

    def _finish(self) -> None:
        write_record(storage.join(self._folder, _HISTORY), self._state.epochs)
        storage.remove(storage.join(self._folder, _CHECKPOINT))

    def fit(self, train: ExampleDataset, dev: ExampleDataset | None, name: str) -> list[Epoch]:
        context, metric = self._context, self._args.metric
        if context.on_main(lambda: storage.find(storage.join(self._folder, _CHECKPOINT))):
            self._restore()
        while (number := len(self._state.epochs) + 1) <= self._schedule.epochs:
            started, title = time.monotonic(), f"{name}, epoch {number} of {self._schedule.epochs}"
            self._train_epoch(train, title)
            context.broadcast(self._model.buffers())
            self._end_epoch(errors := self._validate(dev) if dev else 0)
            figures = f"loss {self._state.epochs[-1].loss:.2f}"
            if dev:
                figures += f", dev {metric.title} {metric.figure(errors):.1f}%"
            self._args.log(f"{title}: {figures}, {time.monotonic() - started:.0f} s")
        context.on_main(self._finish)
        return self._state.epochs
