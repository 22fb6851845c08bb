"""An LSTM language model of letters. It learns from the training labels, and helps to score CTC's beam search."""

import math
from collections.abc import Callable, Sequence

import numpy as np
import torch
from torch import nn
from torch.nn import functional
from torch.nn.utils.rnn import pad_sequence

from signreel import storage
from signreel.sets.run_record import LANGUAGE_MODEL, LanguageModelFit, RunRecord
from signreel.training.decoding import Prefix, PrefixScorer, beam_search
from signreel.training.learner import Experiment
from signreel.training.loader import ExampleDataset
from signreel.training.recognizer import ModelOutput, Recognizer, run_inference
from signreel.training.vocabulary import BLANK
from signreel.training.weights import load_weights, save_tensors

_EMBEDDING_WIDTH = 128
_HIDDEN_WIDTH = 256
_DROPOUT = 0.2
_RATE = 0.003
_BATCH_WORDS = 32
_MOST_EPOCHS = 40
_PATIENCE = 3  # training stops after this many epochs without improvement
_HELD_OUT_SHARE = 0.1
_MOST_HELD_OUT_WORDS = 1000
_PADDING = -100  # a target that the loss ignores

_LstmState = tuple[torch.Tensor, torch.Tensor]


class LetterLM(nn.Module):
    """This model predicts a word's next letter. CTC's blank stands for both the start and the end of the word."""

    def __init__(self, classes: int) -> None:
        super().__init__()
        self.embedding = nn.Embedding(classes, _EMBEDDING_WIDTH)
        self.lstm = nn.LSTM(_EMBEDDING_WIDTH, _HIDDEN_WIDTH)
        self.letters = nn.Linear(_HIDDEN_WIDTH, classes)

    def forward(self, numbers: torch.Tensor, state: _LstmState | None = None) -> tuple[torch.Tensor, _LstmState]:
        """Return the (T, B, classes) log probabilities of what follows (T, B) `numbers`, and the LSTM's last state."""
        embedded = functional.dropout(self.embedding(numbers), _DROPOUT, self.training)
        outputs, last_state = self.lstm(embedded, state)
        logits = self.letters(functional.dropout(outputs, _DROPOUT, self.training))
        return logits.log_softmax(-1), last_state

    def loss(self, words: Sequence[list[int]]) -> torch.Tensor:
        """Return the mean cross-entropy of each letter of `words`, and of each word's end."""
        inputs = pad_sequence([torch.tensor([BLANK, *word]) for word in words])
        targets = pad_sequence([torch.tensor([*word, BLANK]) for word in words], padding_value=_PADDING)
        log_probs, _ = self(inputs)
        return functional.nll_loss(log_probs.flatten(0, 1), targets.flatten(), ignore_index=_PADDING)

    def scorer(self, weight: float, bonus: float) -> PrefixScorer:
        """Return a scorer for one search. Each letter adds `bonus`, to offset the model's bias to short words."""
        scores: dict[Prefix, np.ndarray] = {}
        states: dict[Prefix, _LstmState] = {}
        is_letter = np.arange(self.letters.out_features) != BLANK

        @torch.inference_mode()
        def score_next(prefix: Prefix) -> np.ndarray:
            if prefix not in scores:
                last_letter = prefix[-1] if prefix else BLANK
                # A search asks for a prefix only after the prefix that it grew from.
                state_before = states[prefix[:-1]] if prefix else None
                log_probs, states[prefix] = self(torch.tensor([[last_letter]]), state_before)
                scores[prefix] = weight * log_probs[0, 0].numpy() + bonus * is_letter
            return scores[prefix]

        return score_next


def train_letter_lm(words: list[list[int]], classes: int) -> LetterLM:
    """Train a language model on `words`, until its loss on a held-out part of them stops improving."""
    model = LetterLM(classes)
    shuffled = [words[index] for index in torch.randperm(len(words))]
    held_out_count = min(round(_HELD_OUT_SHARE * len(words)), _MOST_HELD_OUT_WORDS)
    held_out = shuffled[:held_out_count] or shuffled
    training_words = shuffled[held_out_count:]
    optimizer = torch.optim.Adam(model.parameters(), _RATE)

    best_state = model.state_dict()
    best_loss = math.inf
    best_epoch = 0
    for epoch in range(_MOST_EPOCHS):
        model.train()
        for indices in torch.randperm(len(training_words)).split(_BATCH_WORDS):
            optimizer.zero_grad()
            model.loss([training_words[index] for index in indices]).backward()
            optimizer.step()
        with torch.no_grad():
            loss = float(model.eval().loss(held_out))
        if loss <= best_loss:
            best_state = {name: tensor.clone() for name, tensor in model.state_dict().items()}
        if loss < best_loss:
            best_loss, best_epoch = loss, epoch
        if epoch - best_epoch >= _PATIENCE:
            break
    model.load_state_dict(best_state)
    return model


def add_language_model(
    experiment: Experiment, model: Recognizer, dev: ExampleDataset, choices: Sequence[tuple[float, float]], beam: int
) -> LanguageModelFit | None:
    """Train a language model, save it in the run, and return the (weight, bonus) of `choices` that does best on `dev`.

    With no `choices`, the run gets no language model.
    """
    if not choices:
        return None
    context, vocabulary = experiment.args.context, experiment.vocabulary
    dev_log_probs = run_inference(model, dev, context, lambda output, _: output.log_probs)

    def dev_errors(language_model: LetterLM, weight: float, bonus: float) -> float:
        texts = []
        for log_probs in dev_log_probs:
            texts.append(vocabulary.text(beam_search(log_probs, beam, language_model.scorer(weight, bonus))))
        return experiment.args.metric.total(dev.labels, texts).percent

    def fit() -> LanguageModelFit:
        experiment.args.seed_torch()
        words = [vocabulary.numbers(label) for label in experiment.train_labels if label.strip()]
        language_model = train_letter_lm(words, vocabulary.classes)
        save_tensors(storage.join(experiment.run, LANGUAGE_MODEL), language_model.state_dict())
        errors, weight, bonus = min((dev_errors(language_model, *choice), *choice) for choice in choices)
        return LanguageModelFit(weight, bonus, errors)

    return context.on_main(fit)


def load_decoder(run: str, record: RunRecord, model: Recognizer, beam: int) -> Callable[[ModelOutput], list[int]]:
    """Return a function that finds the tokens in an output of `model`, with the run's language model if it has one."""
    chosen = record.language_model
    if not chosen:
        return model.search
    language_model = LetterLM(model.vocabulary.classes).eval()
    load_weights(language_model, storage.join(run, LANGUAGE_MODEL))
    return lambda output: beam_search(output.log_probs, beam, language_model.scorer(chosen.weight, chosen.bonus))
