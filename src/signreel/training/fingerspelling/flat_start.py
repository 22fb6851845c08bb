"""A start for a backbone with no pretraining: single frames, labelled as if a word's letters were evenly spaced.

From random weights, CTC answers blank for many epochs and teaches the backbone nothing.
"""

import torch
from torch import nn
from torch.nn import functional

from signreel.training.decoding import BLANK
from signreel.training.fingerspelling.model import FingerspellingModel
from signreel.training.recognizer import Batch, Recognizer


def _one_for_each_letter(frames: int, letters: int) -> torch.Tensor:
    """A clip may begin with its first letter, or with the hand's way up."""
    lead = 0.5 + 0.5 * torch.rand(letters)
    places = torch.arange(letters) + lead + 0.3 * (torch.rand(letters) - 0.5)
    return (places / (letters + 2 * lead - 1) * frames).long().clamp(0, frames - 1)


class FlatStart(Recognizer):
    """A start for a backbone with no pretraining: single frames, labelled as if a word's letters were evenly spaced.

    From random weights, CTC answers blank for many epochs and gives the backbone nothing to learn.
    """

    _PREFIX = "speller"  # of the model's tensors in a checkpoint; run format 1 fixes it

    def __init__(self, model: FingerspellingModel) -> None:
        super().__init__(model.vocabulary)
        self.input_spec = model.input_spec
        self.add_module(self._PREFIX, model)

    def losses(self, batch: Batch) -> dict[str, torch.Tensor]:
        model = self.get_submodule(self._PREFIX)
        words = [self.vocabulary.numbers(label) for label in batch["label"]]
        chosen = list(map(_one_for_each_letter, batch["lengths"].tolist(), map(len, words)))
        features, priors, absent = model.cells(*model.extract_features(batch, chosen))
        attention = (model.scores(model.keys(features), None, absent) + (priors + 1e-9).log()).log_softmax(-1)
        # Each cell names a letter, and attention mixes their answers: the few that are right are soon found out.
        log_probs = (attention[..., None] + model.cell_letters(features).float().log_softmax(-1)).logsumexp(2)
        targets = (
            nn.utils.rnn.pad_sequence(list(map(torch.tensor, words)), padding_value=BLANK).to(log_probs.device) - 1
        )
        return {
            "flat": functional.nll_loss(log_probs.flatten(0, 1), targets.flatten(), ignore_index=-1, reduction="sum")
        }

    def inference_state_dict(self) -> dict[str, torch.Tensor]:
        return self.get_submodule(self._PREFIX).state_dict()
