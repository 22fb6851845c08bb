"""The letter language model: an LSTM trained on the training labels."""

from collections.abc import Callable, Sequence

import numpy as np
import torch
from torch import nn
from torch.nn import functional
from torch.nn.utils.rnn import pad_sequence

from signreel import storage
from signreel.sets.run_record import LANGUAGE_MODEL, LanguageModelFit, RunRecord
from signreel.training.loader import ExampleDataset
from signreel.training.recognizer import (
    BLANK,
    ModelOutput,
    Prefix,
    PrefixScorer,
    Recognizer,
    beam_search,
    run_inference,
)
from signreel.training.task import Experiment
from signreel.training.weights import load_weights, save_tensors

_EMBEDDING, _HIDDEN = 128, 256
_BATCH_WORDS, _MOST_EPOCHS, _PATIENCE = 32, 40, 3
_HELD_OUT_SHARE = 0.1
_PADDING = -100

_State = tuple[torch.Tensor, torch.Tensor]


class LetterLM(nn.Module):
    """CTC's blank stands for both the start and the end of a word."""

    def __init__(self, classes: int) -> None:
        super().__init__()
        self.embedding, self.lstm = nn.Embedding(classes, _EMBEDDING), nn.LSTM(_EMBEDDING, _HIDDEN)
        self.letters = nn.Linear(_HIDDEN, classes)

    def forward(self, numbers: torch.Tensor, state: _State | None = None) -> tuple[torch.Tensor, _State]:
        """(T, B) numbers to the (T, B, classes) log probabilities of the next."""
        outputs, state = self.lstm(functional.dropout(self.embedding(numbers), 0.2, self.training), state)
        return self.letters(functional.dropout(outputs, 0.2, self.training)).log_softmax(-1), state

    def loss(self, words: Sequence[list[int]]) -> torch.Tensor:
        inputs = pad_sequence([torch.tensor([BLANK, *word]) for word in words])
        targets = pad_sequence([torch.tensor([*word, BLANK]) for word in words], padding_value=_PADDING)
        return functional.nll_loss(self(inputs)[0].flatten(0, 1), targets.flatten(), ignore_index=_PADDING)

    def scorer(self, weight: float, bonus: float) -> PrefixScorer:
        """`bonus` is earned by each letter, against the model's liking for short words."""
        states: dict[Prefix, tuple[np.ndarray, _State]] = {}

        @torch.inference_mode()
        def scores(prefix: Prefix) -> np.ndarray:
            if prefix not in states:  # a search asks for a prefix only after the one that it grew from
                last, before = (prefix[-1], states[prefix[:-1]][1]) if prefix else (BLANK, None)
                log_probs, state = self(torch.tensor([[last]]), before)
                letters = np.arange(log_probs.shape[-1]) != BLANK
                states[prefix] = weight * log_probs[0, 0].numpy() + bonus * letters, state
            return states[prefix][0]

        return scores


def train_letter_lm(words: list[list[int]], classes: int) -> LetterLM:
    """It stops when a tenth of the words, held out, no longer gain."""
    model = LetterLM(classes)
    shuffled = [words[index] for index in torch.randperm(len(words))]
    cut = min(round(_HELD_OUT_SHARE * len(words)), 1000)
    held_out, rest = shuffled[:cut] or shuffled, shuffled[cut:]
    optimizer, losses, best = torch.optim.Adam(model.parameters(), 0.003), list[float](), model.state_dict()
    while len(losses) < _MOST_EPOCHS and (not losses or len(losses) - np.argmin(losses) <= _PATIENCE):
        model.train()
        for indices in torch.randperm(len(rest)).split(_BATCH_WORDS):
            optimizer.zero_grad()
            model.loss([rest[index] for index in indices]).backward()
            optimizer.step()
        with torch.no_grad():
            losses.append(float(model.eval().loss(held_out)))
        if losses[-1] == min(losses):
            best = {name: tensor.clone() for name, tensor in model.state_dict().items()}
    model.load_state_dict(best)
    return model


def add_language_model(
    experiment: Experiment, model: Recognizer, dev: ExampleDataset, choices: Sequence[tuple[float, float]], beam: int
) -> LanguageModelFit | None:
    """Trains one into RUN, and takes the weight and bonus of `choices` that are best on dev, if there are any."""
    if not choices:
        return None
    context, vocabulary = experiment.args.context, experiment.vocabulary
    log_probs = run_inference(model, dev, context, lambda output, _: output.log_probs)

    def fit() -> LanguageModelFit:
        experiment.args.seed_torch()
        labels = (each.label for each in experiment.usable(experiment.train))
        words = [vocabulary.numbers(label) for label in labels if label.strip()]
        letters = train_letter_lm(words, vocabulary.classes)
        save_tensors(storage.join(experiment.run, LANGUAGE_MODEL), letters.state_dict())

        def errors(weight: float, bonus: float) -> float:
            found = (beam_search(each, beam, letters.scorer(weight, bonus)) for each in log_probs)
            return experiment.args.metric.total(
                (each.label for each in dev.listed), map(vocabulary.text, found)
            ).percent

        least, weight, bonus = min((errors(*choice), *choice) for choice in choices)
        return LanguageModelFit(weight, bonus, least)

    return context.on_main(fit)


def load_decoder(run: str, record: RunRecord, model: Recognizer, beam: int) -> Callable[[ModelOutput], list[int]]:
    """With the run's language model, if it has one."""
    if not (chosen := record.language_model):
        return model.search
    letters = LetterLM(model.vocabulary.classes).eval()
    load_weights(letters, storage.join(run, LANGUAGE_MODEL))
    return lambda output: beam_search(output.log_probs, beam, letters.scorer(chosen.weight, chosen.bonus))
