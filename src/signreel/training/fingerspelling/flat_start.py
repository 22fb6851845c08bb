"""A start for a backbone with no pretraining: single frames, labelled as if a word's letters were evenly spaced.

From random weights, CTC answers blank for many epochs and teaches the backbone nothing.
"""

import torch
from torch import nn
from torch.nn import functional

from signreel.training.decoding import BLANK
from signreel.training.fingerspelling.model import Speller
from signreel.training.recognizer import Batch, Recognizer


def _one_for_each_letter(frames: int, letters: int) -> torch.Tensor:
    """A clip may begin with its first letter, or with the hand's way up."""
    lead = 0.5 + 0.5 * torch.rand(letters)
    places = torch.arange(letters) + lead + 0.3 * (torch.rand(letters) - 0.5)
    return (places / (letters + 2 * lead - 1) * frames).long().clamp(0, frames - 1)


class FlatStart(Recognizer):
    def __init__(self, speller: Speller) -> None:
        super().__init__(speller.vocabulary)
        self.speller, self.intake = speller, speller.intake

    def losses(self, batch: Batch) -> dict[str, torch.Tensor]:
        words = [self.vocabulary.numbers(label) for label in batch["label"]]
        chosen = list(map(_one_for_each_letter, batch["lengths"].tolist(), map(len, words)))
        features, priors, absent = self.speller.cells(*self.speller.look(batch, chosen))
        attention = (
            self.speller.scores(self.speller.keys(features), None, absent) + (priors + 1e-9).log()
        ).log_softmax(-1)
        # Each cell names a letter, and attention mixes their answers: the few that are right are soon found out.
        log_probs = (attention[..., None] + self.speller.cell_letters(features).float().log_softmax(-1)).logsumexp(2)
        targets = (
            nn.utils.rnn.pad_sequence(list(map(torch.tensor, words)), padding_value=BLANK).to(log_probs.device) - 1
        )
        return {
            "flat": functional.nll_loss(log_probs.flatten(0, 1), targets.flatten(), ignore_index=-1, reduction="sum")
        }

    def kept_weights(self) -> dict[str, torch.Tensor]:
        return self.speller.state_dict()
