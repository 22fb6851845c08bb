"""Warn before a training that would keep a CPU busy for hours or days, by timing the model on a few of its frames."""

import math
import sys
import time
from collections.abc import Sequence
from typing import Any

import torch

from signreel.training.batching import collate
from signreel.training.context import DistributedContext, PaddedBatch
from signreel.training.learner import Experiment, Learner
from signreel.training.recognizer import Recognizer
from signreel.training.splits import Example
from signreel.wording import duration

LONG_SECONDS = 3600  # a training that takes at least this long gets the warning

# A model's work goes roughly with the size of its input, so this is about 16 frames for the published models, and a
# whole batch for the small ones.
_SAMPLE_BYTES = 3.7e6
_MOST_SAMPLE_SECONDS = 10  # no CPU should take longer over one sample, so a short enough training need not be timed
_LEAST_RELIABLE_SECONDS = 1  # much of a shorter first timing may be PyTorch's setting up, so it is taken again


def _sample(model: Recognizer, examples: Sequence[Example], frames: int) -> PaddedBatch:
    """Return a batch of the first `frames` frames of `examples`, or of them all if they have fewer."""
    dataset = model.dataset(examples)
    one_token = model.vocabulary.tokens[-1]  # a clip's own label may not fit into what is left of the clip
    items = []
    for index, example in enumerate(examples):
        item = {name: value[:frames] if torch.is_tensor(value) else value for name, value in dataset[index].items()}
        items.append(item | {"label": one_token})
        frames -= example.frames
        if frames <= 0:
            break
    return collate(items)


def _seconds_to_learn(model: Recognizer, batch: PaddedBatch, context: DistributedContext) -> float:
    """Return how long the forward and the backward pass over `batch` take."""
    started = time.perf_counter()
    with context.autocast():
        losses = model.train().losses(batch)
    torch.stack(list(losses.values())).sum().backward()
    return time.perf_counter() - started


def _faster_ways(experiment: Experiment) -> str:
    """Return the advice on how to train sooner."""
    if not experiment.model_kind.reads_pixels or "landmarks" not in experiment.task.models:
        return "use a GPU, or fewer --epochs"
    advice = "use a GPU, or --preset landmarks, which is made for a CPU"
    if all("landmarks" in clips.column_names for clips in experiment.sets):
        return advice
    advice += " and needs sets prepared with landmarks in --keep"
    if experiment.options.preset != "tiny" and "tiny" in experiment.task.models:
        advice += ", or --preset tiny on these frames"
    return advice


def warn_if_slow(learner: Learner[Any]) -> None:
    """Print a warning if the learner's training is on a CPU and would take long, even if progress is not wanted."""
    experiment = learner.experiment
    context = experiment.args.context
    if context.device.type != "cpu":
        return
    model = learner.make_model()
    examples = experiment.learnable(model, experiment.train)
    corpus_frames = sum(example.frames for example in examples)
    frames = corpus_frames * learner.config.least_passes / context.world_size
    sample_frames = math.ceil(_SAMPLE_BYTES / model.input_spec.frame_bytes)
    if frames / sample_frames * _MOST_SAMPLE_SECONDS < LONG_SECONDS:
        return

    batch = _sample(model, examples, sample_frames)
    sample_seconds = _seconds_to_learn(model, batch, context)
    if sample_seconds < _LEAST_RELIABLE_SECONDS:
        sample_seconds = _seconds_to_learn(model, batch, context)
    frames_per_second = min(sample_frames, corpus_frames) / sample_seconds
    seconds = frames / frames_per_second
    if seconds >= LONG_SECONDS:
        forecast = f"on this CPU the {learner.config.preset} preset needs about {duration(seconds)} or more in all"
        measured = f"at {frames_per_second:,.1f} frames a second"
        print(f"warning: {forecast}, {measured}; {_faster_ways(experiment)}", file=sys.stderr, flush=True)
