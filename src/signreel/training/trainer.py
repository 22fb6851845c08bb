"""Every model is trained by this loop. A killed training resumes from its checkpoint and reaches the same weights."""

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
from signreel.training.batching import BUCKET_CLIPS
from signreel.training.config import Schedule
from signreel.training.context import DistributedContext, PaddedBatch
from signreel.training.loader import ExampleDataset
from signreel.training.recognizer import Recognizer, run_inference
from signreel.training.weights import Weights, load_tensors, save_tensors

CHECKPOINT_SECONDS = 300

_STATE_TENSOR = "notes.json"  # a checkpoint stores its _TrainerState as JSON, in a byte tensor of this name
_TRAIN_AGAIN = "delete it to train that round again"
_STEPS_BETWEEN_CHECKS = 20  # reading the loss stalls a GPU, so it is not read at every step


@dataclass(frozen=True)
class TrainerArgs:
    """The arguments that all the trainings of one run share. A run that zooms in on its clips trains several times."""

    context: DistributedContext
    metric: Metric  # chooses the best epoch
    seed: int
    progress: bool

    def log(self, text: str) -> None:
        """Print a line on standard error, if progress is wanted and this is the first process."""
        if self.progress and self.context.is_main:
            print(text, file=sys.stderr, flush=True)

    def seed_torch(self, *position: int) -> None:
        """Seed PyTorch from the run's seed and a `position` in the training, so a resumed run is reproducible."""
        (seed,) = np.random.SeedSequence([self.seed, *position]).generate_state(1)
        torch.manual_seed(int(seed))


@dataclass
class _TrainerState:
    """How far a training has come. A checkpoint holds it beside the model's and the optimiser's tensors."""

    epochs: list[Epoch] = field(default_factory=list)  # the finished epochs
    step: int = 0  # the steps that are done in the current epoch
    sums: dict[str, float] = field(default_factory=dict)  # the current epoch's total of each loss, and "clips", a count
    scaler: dict[str, Any] = field(default_factory=dict)  # the state of float16's gradient scaler
    processes: int = 1


def best_weights(folder: str) -> str:
    """Return the location of the best epoch's weights in the `folder` of one training."""
    return storage.join(folder, "weights.safetensors")


def _history_location(folder: str) -> str:
    return storage.join(folder, "history.json")


def finished_epochs(folder: str, context: DistributedContext) -> list[Epoch] | None:
    """Return the epochs of the training in `folder`, or None if that training has not ended."""
    return context.on_main(lambda: read_record(_history_location(folder), list[Epoch], _TRAIN_AGAIN))


def _with_prefix(prefix: str, tensors: Mapping[str, torch.Tensor]) -> Weights:
    return {prefix + name: tensor for name, tensor in tensors.items()}


def _under_prefix(prefix: str, tensors: Mapping[str, torch.Tensor]) -> Weights:
    """Return the tensors whose names start with `prefix`, by the rest of their names."""
    return {name.removeprefix(prefix): tensor for name, tensor in tensors.items() if name.startswith(prefix)}


class Trainer:
    """A trainer fits one model, and keeps its checkpoint, its history and its best weights in `folder`."""

    def __init__(
        self, model: Recognizer, schedule: Schedule, folder: str, args: TrainerArgs, bucket_clips: int = BUCKET_CLIPS
    ) -> None:
        self._context = args.context
        self._model = model.to(self._context.device)
        self._schedule = schedule
        self._bucket_clips = bucket_clips
        self._folder = folder
        self._checkpoint = storage.join(folder, "checkpoint.safetensors")
        self._args = args
        self._parameters = [parameter for parameter in model.parameters() if parameter.requires_grad]
        self._optimizer = schedule.make_optimizer(self._parameters)
        self._scaler = torch.GradScaler(args.context.device.type, enabled=args.context.autocast_dtype == torch.float16)
        self._state = _TrainerState()
        self._saved_at = time.monotonic()
        self._unread_sums: Counter[str] = Counter()  # tensors on the device, which are not yet in `_state.sums`

    def fit(self, train: ExampleDataset, dev: ExampleDataset | None, name: str) -> list[Epoch]:
        """Train to the schedule's end, and return every epoch's figures. Progress is shown under `name`.

        The epoch that is kept is the best on `dev`, or the last if there is no `dev`.
        """
        metric = self._args.metric
        if self._context.on_main(lambda: storage.find(self._checkpoint)):
            self._restore_checkpoint()
        for epoch in range(len(self._state.epochs), self._schedule.epochs):
            started = time.monotonic()
            title = f"{name}, epoch {epoch + 1} of {self._schedule.epochs}"
            self._train_epoch(train, title)
            self._context.broadcast(self._model.buffers())
            dev_errors = self._errors_on(dev) if dev else 0
            self._end_epoch(dev_errors)
            figures = f"loss {self._state.epochs[-1].loss:.2f}"
            if dev:
                figures += f", dev {metric.title} {metric.figure(dev_errors):.1f}%"
            self._args.log(f"{title}: {figures}, {time.monotonic() - started:.0f} s")
        self._context.on_main(self._finish)
        return self._state.epochs

    def step(self, batch: PaddedBatch) -> None:
        """Take one optimiser step, with the mean gradient over the clips of every process's `batch`."""
        clip_count = len(batch["label"])
        self._model.train()
        self._optimizer.zero_grad()
        if clip_count:
            with self._context.autocast():
                losses = self._model.losses(self._context.to_device(batch))
            self._scaler.scale(sum(losses.values())).backward()
            self._unread_sums.update({"clips": clip_count, **{name: loss.detach() for name, loss in losses.items()}})
        else:
            self._scaler.scale(torch.zeros((), device=self._context.device))  # a scaler cannot step until it has scaled
        self._average_gradients(clip_count)
        self._scaler.unscale_(self._optimizer)
        if self._schedule.clip_norm:
            torch.nn.utils.clip_grad_norm_(self._parameters, self._schedule.clip_norm, foreach=True)
        self._scaler.step(self._optimizer)
        self._scaler.update()
        self._model.after_step()

    def _average_gradients(self, own_clip_count: int) -> None:
        """Turn this process's summed gradients into their mean over all processes' clips.

        This is done by hand, since DistributedDataParallel cannot cope with a process whose batch is empty.
        """
        for parameter in self._parameters:
            if parameter.grad is None:
                parameter.grad = torch.zeros_like(parameter)
        gradients = [parameter.grad for parameter in self._parameters]
        clip_count = torch.full((), float(own_clip_count), device=self._context.device)
        self._context.all_reduce([*gradients, clip_count])
        torch._foreach_div_(gradients, clip_count)

    def _train_epoch(self, dataset: ExampleDataset, title: str) -> None:
        """Take the steps that the current epoch still lacks."""
        state, schedule = self._state, self._schedule
        epoch = len(state.epochs)
        sampler = dataset.sampler(
            self._context,
            schedule.batch_frames,
            max_clips=schedule.batch_clips,
            bucket_clips=self._bucket_clips,
            seed=self._args.seed,
        )
        sampler.set_epoch(epoch, state.step)
        steps = state.step + len(sampler)
        shows_bar = self._args.progress and self._context.is_main and sys.stderr.isatty()
        batches = dataset.loader(self._context, sampler)
        for batch in tqdm(batches, title, steps, initial=state.step, leave=False, disable=not shows_bar, unit="step"):
            self._args.seed_torch(epoch, state.step, self._context.rank)
            self._set_progress(epoch + state.step / steps)
            with self._context.explaining_out_of_memory():
                self.step(batch)
            state.step += 1
            if state.step % _STEPS_BETWEEN_CHECKS == 0 or state.step == steps:
                self._read_losses()
                if self._context.is_main and time.monotonic() - self._saved_at > CHECKPOINT_SECONDS:
                    self._save_checkpoint()

    def _set_progress(self, epochs_done: float) -> None:
        """Tell the model how far the training has come, and set the learning rate for that point."""
        self._model.progress = epochs_done / self._schedule.epochs
        for group in self._optimizer.param_groups:
            group["lr"] = self._schedule.rate_at(epochs_done)

    def _read_losses(self) -> None:
        """Add every process's latest losses to the epoch's sums, and stop the training if they are not finite."""
        own_sums = {name: float(total) for name, total in self._unread_sums.items()}
        self._unread_sums.clear()
        sums = Counter(self._state.sums)
        for process_sums in self._context.all_gather(own_sums):
            sums.update(process_sums)
        self._state.sums = dict(sums)
        if not all(math.isfinite(total) for total in sums.values()):
            way_out = "train again with a lower --rate, or --precision float32"
            raise SignreelError(f"the loss is no longer a number; {way_out}")

    def _errors_on(self, dev: ExampleDataset) -> float:
        """Return the model's errors on `dev`, in percent."""
        texts = run_inference(self._model, dev, self._context, lambda output, _: self._model.decode(output))
        return self._args.metric.total(dev.labels, texts).percent

    def _end_epoch(self, dev_errors: float) -> None:
        """Record the epoch and write a checkpoint, and save the weights too if they are the best so far."""
        sums = self._state.sums
        mean_losses = {name: total / sums["clips"] for name, total in sums.items() if name != "clips"}
        first_settled = int(self._schedule.unsettled_share * self._schedule.epochs)
        rivals = self._state.epochs[first_settled:]
        is_best = all(dev_errors <= rival.dev_errors for rival in rivals)
        self._state = _TrainerState([*self._state.epochs, Epoch(mean_losses, dev_errors, is_best)])
        if self._context.is_main:
            if is_best:
                save_tensors(best_weights(self._folder), self._model.inference_state_dict())
            self._save_checkpoint()

    def _finish(self) -> None:
        """Write the history, which marks the training as ended, and delete the checkpoint."""
        write_record(_history_location(self._folder), self._state.epochs)
        storage.remove(self._checkpoint)

    def _save_checkpoint(self) -> None:
        tensors = _with_prefix("model.", self._model.state_dict())
        for index, parameter_state in self._optimizer.state_dict()["state"].items():
            tensors |= _with_prefix(f"optimizer.{index}.", parameter_state)
        state = replace(self._state, scaler=self._scaler.state_dict(), processes=self._context.world_size)
        tensors[_STATE_TENSOR] = torch.frombuffer(bytearray(as_json(state)), dtype=torch.uint8)
        save_tensors(self._checkpoint, tensors)
        self._saved_at = time.monotonic()

    def _restore_checkpoint(self) -> None:
        tensors = load_tensors(self._checkpoint)
        state_json = tensors[_STATE_TENSOR].numpy().tobytes() if _STATE_TENSOR in tensors else b""
        state = parse_record(state_json, _TrainerState, self._checkpoint, _TRAIN_AGAIN)
        self._model.load_state_dict(_under_prefix("model.", tensors))
        parameter_states = {}
        for index in range(len(self._parameters)):
            if parameter_state := _under_prefix(f"optimizer.{index}.", tensors):
                parameter_states[index] = parameter_state
        self._optimizer.load_state_dict({**self._optimizer.state_dict(), "state": parameter_states})
        if state.scaler:
            self._scaler.load_state_dict(state.scaler)
        # A different number of processes divides the epoch into different batches, so the epoch then starts again.
        self._state = state if state.processes == self._context.world_size else _TrainerState(state.epochs)
